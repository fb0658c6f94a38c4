"""The comparison with measured data: its scoring on events made by hand, and a tiny whole run."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import impaqmd
import validate_physics
from impaqmd.constants import MASS
from validation.measured import data, models
from validation.measured.scoring import Sample, in_laboratory, predict, score

BEAM = impaqmd.Beam.named("12C", "12C", 100)


def by_hand(*fragments):
    """Four events of 1,000 mb, from each fragment's event, Z, A, MeV/u, theta and phi [degrees]."""
    f = pd.DataFrame(fragments, columns=["event", "z", "a", "e", "theta", "phi"])
    p, theta, phi = f.a * np.sqrt(f.e * (f.e + 2 * MASS)), np.radians(f.theta), np.radians(f.phi)
    pt = p * np.sin(theta)
    f = f.assign(px=pt * np.cos(phi), py=pt * np.sin(phi), pz=p * np.cos(theta))
    return Sample(BEAM, in_laboratory(f), 4, 1000.0)


def value(sample, observable, **cells):
    point = data.NO_LIMITS | {"observable": observable, "z": 1, "a": 1} | cells
    return predict(sample, SimpleNamespace(**point))


def test_cross_sections_and_yields_of_events_made_by_hand():
    sample = by_hand(
        (0, 6, 12, 99, 1, 0),
        (1, 6, 11, 95, 2, 0),
        (1, 6, 12, 1, 80, 0),  # the target, which is no survivor
        (2, 1, 1, 50, 70, 0),
        (2, 1, 1, 30, 70, 0),
        (3, 1, 1, 50, 20, 0),
    )
    ring = {"x_lo": 60, "x_hi": 90}  # pi sr
    assert value(sample, "reaction") == 750
    assert value(sample, "charge_changing") == 500
    assert value(sample, "production", z=6, a=np.nan, e_lo=25) == 500
    assert value(sample, "production", z=3, a=7) == 125  # half a count
    assert value(sample, "multiplicity") == 0.75
    assert value(sample.first(3), "multiplicity") == pytest.approx(2 / 3)
    assert value(sample, "angles", **ring) == pytest.approx(500 / np.pi)
    assert value(sample, "spectrum", **ring, e_lo=40, e_hi=60) == pytest.approx(250 / np.pi / 20)


def test_flow_mirrors_the_backward_half():
    sample = by_hand((0, 1, 1, 100, 20, 60), (1, 1, 1, 20, 90, 180))
    assert value(sample, "v1") == pytest.approx((0.5 + 1) / 2)
    assert value(sample, "v2") == pytest.approx((-0.5 + 1) / 2)
    assert value(sample, "v1", x_lo=0.95) == pytest.approx(1)


def test_a_crystal_fires_once_and_only_over_its_threshold():
    sample = by_hand(
        *[(0, 1, 1, 50, 20, phi) for phi in (0, 0, 180)],
        (1, 2, 4, 4.1, 20, 0),
        (2, 2, 4, 3.9, 20, 0),
        (3, 0, 1, 50, 20, 0),
        (3, 1, 1, 50, 90, 0),  # between two rings
    )
    assert sample.hits.tolist() == [2, 1, 0, 0]
    assert value(sample, "hits", x_lo=375) == pytest.approx(1.5)


def test_a_fragment_at_rest_in_the_projectile_has_the_beam_energy():
    at_rest = pd.DataFrame([{"event": 0, "z": 2, "a": 4, "px": 0, "py": 0, "pz": 0}])
    assert in_laboratory(at_rest, BEAM.rapidity)["energy"][0] == pytest.approx(100)


def test_the_factor_and_the_bias():
    points = pd.DataFrame({"observable": "spectrum", "value": [1.0, 8.0]})
    assert score(pd.Series([2.0, 1.0]), points) == pytest.approx((4, 0.5))
    assert score(pd.Series([2.0, 1.0]), points.assign(observable="v2")) == pytest.approx((5, -3))


def test_a_tiny_run_scores_every_set_beside_geant4(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "scaled", lambda events, size: 16)
    validate_physics.main(["-o", str(tmp_path), "measured"])
    table = pd.read_csv(tmp_path / "measured.csv", index_col="set")
    assert table["points"].to_dict() == data.POINTS["set"].value_counts().to_dict()
    assert np.isfinite(table[["factor", "bias"]]).all(axis=None)
    assert table.loc[["reaction_takechi", "central_au_fopi"], "factor"].max() < 2
    assert table["geant4_factor"].count() == 7
    stored = models.with_geant4(data.POINTS)["geant4"].notna()
    assert stored.equals(data.POINTS["observable"].isin(models.COMPARED))
    assert (tmp_path / "measured.png").read_bytes().startswith(b"\x89PNG")
