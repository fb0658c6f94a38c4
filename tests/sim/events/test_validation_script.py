"""The validation script runs from end to end, and writes the tables that the manual quotes."""

import pandas as pd

import samples
import validate_physics

FIGURES = samples.ROOT / "figures" / "validation"


def test_a_quick_run_writes_tables_and_figures(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "FOLDER", tmp_path / "samples")
    validate_physics.main(["--quick", "-o", str(tmp_path), "nuclei", "energy", "flow", "medium"])
    for name in ("nuclei", "energy", "flow", "medium"):
        quick, full = (pd.read_csv(x / f"{name}.csv") for x in (tmp_path, FIGURES))
        assert (list(quick.columns), len(quick)) == (list(full.columns), len(full))
    quick, full = (pd.read_csv(x / "energy.csv") for x in (tmp_path, FIGURES))
    assert (quick["95th_percentile"] < 2 * full["99th_percentile"]).all()
    assert (tmp_path / "nuclei.png").read_bytes().startswith(b"\x89PNG")
