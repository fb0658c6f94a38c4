"""The guide's commands and Python run as they stand, and give what it says."""

import pandas as pd
import pytest

from support.linear import coverage, error
from support.manual import run_page


def test_the_guide_finds_the_b_of_other_physics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = run_page("docs/guides/learning.md")
    found = pd.read_parquet("b.parquet")
    assert error(found, made["data"]) < 0.9  # A guess is off by 1.8 fm.
    assert coverage(found, made["data"]) == pytest.approx(0.68, abs=0.08)
    assert len(made["classes"].distributions) == 3
