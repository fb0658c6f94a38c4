"""The machine-learning paper's tables and figures, at the smallest size."""

import os
import subprocess
import sys

import pandas as pd

from samples import ROOT


def test_quick_reproduction_makes_every_table_and_figure(tmp_path):
    environment = os.environ | {"IMPAQMD_SAMPLES": str(tmp_path / "samples")}
    # The second network then reuses the first one's compiled steps.
    environment["JAX_COMPILATION_CACHE_DIR"] = str(tmp_path / "jax")
    script = ROOT / "scripts" / "reproduce_learning.py"
    subprocess.run([sys.executable, script, "--quick", "-o", tmp_path], env=environment, check=True)
    made = {path.name for path in tmp_path.iterdir()}
    assert made >= {f"fig{k}.png" for k in range(1, 8)} | {
        "table2.csv",
        "table4.csv",
        "methods.png",
    }
    errors = pd.read_csv(tmp_path / "errors.csv").query("training == test")
    assert errors.groupby("model").error.max()["best"] < 0.8  # A guess is off by 1.75 fm.
