"""The guide from a tree of particles to a paper runs as it stands, and finds the truth."""

import runpy
import tarfile

import numpy as np
import pandas as pd
import pytest
import yaml

import impaqmd
from support.manual import run_page
from support.places import ROOT


def test_three_trees_become_a_paper(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "mock_trees.py"))["main"](2000)
    variables = run_page("docs/guides/paper.md", most_events=1500)

    # The model sly4 has the physics of the trees, and knows its b and which particles are real.
    truth = impaqmd.read_events("sly4.parquet").query("multiplicity >= 5")
    rings = truth.dropna(subset="nz").query("2.5 < b < 8.5").groupby((truth.b - 0.5) // 2)
    true = rings.nz.agg(["mean", "sem"])
    mixed = variables["means"]["mixed"].means("nz", rings.b.mean())
    assert np.all(abs(mixed.value - true["mean"]) < 3.5 * np.hypot(mixed.error, true["sem"]))
    ratio = variables["ratio"]
    # Isospin is exchanged less and less toward the periphery, and never more than evens it out.
    assert np.all((ratio.value > -3 * ratio.error) & (ratio.value < 1 + 3 * ratio.error))
    assert ratio.value[-1] > ratio.error[-1] and ratio.error[-1] < 0.3
    ranking = pd.read_csv("comparison/ranking.csv")
    assert list(ranking.simulation) == ["sly4", "stiff"] and ranking.p_value[0] > 1e-3

    with tarfile.open("hepdata.tar.gz") as archive:
        charges = yaml.safe_load(archive.extractfile("charge_class_0.yaml"))
    assert len(charges["independent_variables"][0]["values"]) == 20
    protons = charges["dependent_variables"][0]["values"][0]["value"]
    assert protons == pytest.approx(impaqmd.load("comparison").means("charge").value[0, 0], 0.01)
    assert (tmp_path / "comparison" / "column_1.pdf").is_file()
    assert tarfile.is_tarfile("flow.tar.gz") and len(pd.read_csv("flow/flow.csv")) == 5
