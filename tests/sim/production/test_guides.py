"""The guides to generating, writing and reading events run as they stand."""

import numpy as np
import pandas as pd
import pytest

import impaqmd
from support.manual import run_page


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_generating_events():
    page = run_page("docs/guides/simulating.md", most_events=200)
    assert 2000 < page["sigma"] < 3200 and 0 < np.median(page["kinetic"]) < 4 * 120
    assert impaqmd.read_events("all.parquet").event.tolist() == [*range(200), *range(1000, 1200)]


def test_output_formats():
    page = run_page("docs/guides/output-formats.md", most_events=200)
    assert sum(1 if code < 10**9 else code // 10 % 1000 for code in page["codes"]) == 80
    again = impaqmd.read_events("again.parquet")
    pd.testing.assert_frame_equal(again, impaqmd.read_events("ca.root")[again.columns])


def test_other_codes():
    run_page("docs/guides/other-codes.md")
    largest = impaqmd.read_events("fragments.parquet").z_max
    assert largest[:20].mean() < 8 and largest[-20:].mean() > 18
