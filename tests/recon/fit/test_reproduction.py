"""The Bayesian paper's tables and figures, at the smallest size."""

import os
import subprocess
import sys

import pandas as pd

from support.places import ROOT

SCRIPT = ROOT / "scripts" / "reproduce_bayesian.py"


def test_quick_reproduction_makes_every_table_and_figure(tmp_path):
    environment = os.environ | {"IMPAQMD_SAMPLES": str(tmp_path / "samples")}
    subprocess.run([sys.executable, SCRIPT, "--quick", "-o", tmp_path], env=environment, check=True)
    made = {path.name for path in tmp_path.iterdir()}
    assert made >= {f"fig{k}.png" for k in range(1, 11)} | {f"table{k}.csv" for k in (1, 2, 3)}
    worst = pd.read_csv(tmp_path / "comparison.csv").query("classes == 5").groupby("method")
    assert worst.worst_mean_error.max()["default"] < 0.6
    assert worst.worst_width_error.max()["default"] < worst.worst_width_error.max()["sharp cut"]
