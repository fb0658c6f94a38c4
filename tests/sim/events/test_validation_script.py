"""The validation script runs from end to end, and writes the tables that the manual quotes."""

import pandas as pd

import samples
import validate_physics


def test_a_quick_run_writes_tables_and_figures(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "FOLDER", tmp_path / "samples")
    validate_physics.main(["--quick", "-o", str(tmp_path), "nuclei", "energy", "flow", "medium"])
    for name in ("nuclei", "energy", "flow", "medium"):
        quick, full = (
            pd.read_csv(folder / f"{name}.csv")
            for folder in (tmp_path, samples.ROOT / "figures" / "validation")
        )
        assert (list(quick.columns), len(quick)) == (list(full.columns), len(full))
    assert pd.read_csv(tmp_path / "energy.csv")["99th_percentile"].max() < 0.6
    assert (tmp_path / "nuclei.png").read_bytes().startswith(b"\x89PNG")
