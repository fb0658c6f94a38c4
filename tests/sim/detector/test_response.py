"""Cells, identification and resolution, against geometry, statistics and the Bethe formula."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import cumulative_trapezoid

import impaqmd
from impaqmd.cli import main
from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.sim.base.particles import EventBatch, Particles
from impaqmd.sim.detector.acceptance import PRESETS, Detector
from impaqmd.sim.detector.apparatus import Apparatus, observe_batch
from support.manual import run_page

BEAM = impaqmd.Beam.named("40Ca", "124Sn", 100)
RUN = {"projectile": "40Ca", "target": "58Ni", "energy": 60, "events": 96, "seed": 4}


def through(detector, z, a, energy, theta, phi=0.0, *, each=1, events=1):
    """What is seen of particles with these MeV/u and laboratory angles, `each` in an event."""
    given = np.broadcast_arrays(z, a, energy, theta, phi)
    z, a, energy, theta, phi = (np.tile(x, events) for x in given)
    mass, kinetic = np.where(a > 0, a * MASS, 139.57), energy * np.maximum(a, 1)
    p, theta, phi = np.sqrt(kinetic * (kinetic + 2 * mass)), np.radians(theta), np.radians(phi)
    unit = np.c_[np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)]
    lab = Particles(np.arange(0, len(z) + 1, each), a, z, mass, p[:, None] * unit)
    if isinstance(detector, dict) and "arrays" not in detector:
        detector = {"arrays": [detector]}
    batch = EventBatch.of(lab.boosted(-BEAM.cm_rapidity))
    return observe_batch(batch, Apparatus(BEAM, Detector.load(detector), seed=1))


def in_lab(seen):
    lab = seen.particles.boosted(BEAM.cm_rapidity)
    px, py, pz = lab.momentum.T
    angles = {
        "theta": np.arctan2(np.hypot(px, py), pz),
        "phi": np.arctan2(py, px),
        "horizontal": np.arctan2(px, pz),
        "vertical": np.arctan2(py, np.hypot(px, pz)),
    }
    frame = pd.DataFrame({name: np.degrees(x) for name, x in angles.items()})
    return frame.assign(z=lab.z, a=lab.a, kinetic=lab.energy - lab.mass, event=lab.event)


def isotropic(count):
    random = np.random.default_rng(0)
    return np.degrees(np.arccos(random.uniform(-1, 1, count))), random.uniform(0, 360, count)


def test_hits_are_the_occupied_cells_of_a_classical_urn():
    phi = np.random.default_rng(0).uniform(0, 360, 10 * 5000)
    ring = {"theta": [10, 30], "cells": 12, "absent": [2, 7]}
    seen = through(ring, 1, 1, 30, 20, phi, each=10)
    assert seen.columns["hits"].mean() == pytest.approx(10 * (1 - (11 / 12) ** 10), abs=0.06)
    np.testing.assert_array_equal(seen.columns["hits"], seen.columns["multiplicity"])


def test_a_shared_cell_reports_its_heaviest_particle_with_all_that_stopped():
    cell = {"cells": 1, "punch_through": {"p": 100}}
    seen = through(cell, [1, 2, 1, 0], [1, 4, 1, 1], [50, 10, 120, 5], 20, each=4)
    assert seen.columns["hits"].tolist() == [1]
    assert in_lab(seen)[["z", "a", "kinetic"]].to_numpy() == pytest.approx(np.array([[2, 4, 90]]))


def test_cells_stand_still_while_the_plane_turns():
    ring = {"theta": [10, 30], "phi": [-45, 315], "cells": 4, "cell_width": 60, "absent": [2, 3, 4]}
    seen = through(ring, 1, 1, 30, 12, events=6000)
    plane = (np.degrees(seen.plane) + 180) % 360 - 180
    assert stats.kstest(plane, stats.uniform(-180, 360).cdf).pvalue > 1e-3
    np.testing.assert_array_equal(seen.columns["hits"], np.abs(plane) < 30)
    lab, (low, high) = in_lab(seen), np.cos(np.radians([30, 10]))
    cos = np.cos(np.radians(lab.theta))
    assert stats.kstest(cos, stats.uniform(low, high - low).cdf).pvalue > 1e-3
    assert stats.kstest(lab.phi, stats.uniform(-30, 60).cdf).pvalue > 1e-3
    assert lab.kinetic.to_numpy() == pytest.approx(30)


def test_a_wall_is_numbered_row_by_row_from_the_top():
    wall = {"horizontal": [20, 80], "vertical": [-20, 40], "cells": [2, 3], "cell_width": [24, 10]}
    wall["absent"] = [1, 2, 4, 5, 6]
    angles = isotropic(60_000)
    drawn = through(wall, 1, 1, 30, *angles)
    exact = through(wall | {"angular_resolution": 0}, 1, 1, 30, *angles)
    for lab in in_lab(drawn), in_lab(exact):
        assert [lab.horizontal.min(), lab.horizontal.max()] == pytest.approx([65, 75], abs=0.3)
        assert [lab.vertical.min(), lab.vertical.max()] == pytest.approx([13, 37], abs=0.6)
    assert in_lab(exact).theta.to_numpy() == pytest.approx(angles[0][exact.columns["hits"] > 0])


@pytest.mark.parametrize(
    ("name", "cells", "share"),
    [("microball", 58, 0.62), ("indra", 336, 0.90), ("indra-fazia", 192 + 240, 0.90)],
)
def test_presets_have_their_cells_and_solid_angle(name, cells, share):
    detector, count = Detector.load(name), 40_000
    covered = sum(array.solid_angle for array in detector.arrays) / (4 * math.pi)
    assert detector.cells == cells
    assert covered == pytest.approx(share, abs=0.015)
    hits = through(detector, 1, 1, 30, *isotropic(count)).columns["hits"]
    assert hits.mean() == pytest.approx(covered, abs=0.008)
    assert Detector.load(detector.as_dict()) == detector
    assert f"{cells} cells" in repr(detector)


def test_an_isotopes_threshold_comes_before_its_charges():
    array = {"thresholds": {1: 4, "d": 2, "He3": 7, 3: 9}}
    z, a = np.array([(1, 1), (1, 2), (1, 3), (2, 3), (2, 4), (3, 7), (6, 12), (-1, 0)]).T
    least = np.array([4, 2, 4, 7, 4, 9, 9, 4])
    assert through(array, z, a, least * 1.001, 20).columns["multiplicity"].all()
    assert not through(array, z, a, least * 0.999, 20).columns["multiplicity"].any()


@pytest.mark.parametrize(("z", "a"), [(1, 1), (1, 2), (1, 3), (2, 3), (2, 4), (3, 7), (6, 12)])
@pytest.mark.parametrize(("theta", "cm"), [(8, 13.8), (80, 4.8)])
def test_indra_is_punched_through_where_the_bethe_formula_says(z, a, theta, cm):
    energy = np.geomspace(1, 1000, 2000)
    gamma2 = (1 + energy / 931.5) ** 2
    beta2 = 1 - 1 / gamma2
    loss = 0.3071 * 0.4157 * 4.51 * z**2 / beta2 * (np.log(1.022e6 * (gamma2 - 1) / 553) - beta2)
    most = np.interp(cm, cumulative_trapezoid(a / loss, energy, initial=0), energy)
    slow, fast = (through("indra", z, a, most * k, theta, events=20) for k in (0.92, 1.02))
    assert (
        slow.columns["hits"].sum()
        == fast.columns["hits"].sum()
        == slow.columns["multiplicity"].sum()
        > 10
    )
    assert not fast.columns["multiplicity"].any()


def test_limits_of_identification():
    array = {"cells": 1, "thresholds": 1, "charge_thresholds": 2, "mass_thresholds": 5}
    array |= {"charge_limit": 20, "mass_limit": 4}
    z, a, energy = np.array(
        [(1, 3, 1.5), (21, 45, 9), (1, 3, 3), (1, 3, 6), (4, 7, 6), (5, 8, 6), (20, 48, 6)]
    ).T
    seen = through(array, z.astype(int), a.astype(int), energy, 20)
    lab = in_lab(seen)
    assert seen.columns["hits"].all()
    assert lab.event.tolist() == [2, 3, 4, 5, 6]
    assert lab.a.tolist() == [1, 3, 7, 11, 42]
    assert seen.particles.resolved.tolist() == [False, True, True, False, False]
    assert lab.kinetic.to_numpy() == pytest.approx((a * energy)[2:])


def test_resolutions_are_independent_normal_errors():
    array = {"energy_resolution": {1: 0.2, 3: 0.05}, "angular_resolution": 1.5}
    seen = through(array | {"charge_resolution": {10: 2}}, 30, 64, 10, 90, events=5000)
    lab = in_lab(seen)
    sideways = (lab.phi - np.degrees(seen.plane) + 180) % 360 - 180
    errors = [(lab.kinetic / 640 - 1) / 0.05, (lab.theta - 90) / 1.5, sideways / 1.5]
    assert min(stats.kstest(x, "norm").pvalue for x in errors) > 1e-3
    assert np.corrcoef([*errors, lab.z]) == pytest.approx(np.eye(4), abs=0.05)
    assert [lab.z.mean(), lab.z.std()] == pytest.approx([30, math.sqrt(4 + 1 / 12)], abs=0.1)
    np.testing.assert_array_equal(seen.particles.resolved, lab.z == 30)


def test_only_fazia_fires_the_trigger_of_indra_fazia():
    detector = Detector.load("indra-fazia").as_dict() | {"trigger": {"hits": 1, "z_max": 2}}
    forward = through(detector, 2, 4, 30, [5, 50], each=2, events=200)
    assert 100 < forward.recorded.sum() < 200
    assert forward.columns["hits"][forward.recorded].max() == 2
    assert not through(detector, 2, 4, 30, 50, events=200).recorded.any()


def test_the_response_does_not_depend_on_how_a_run_is_split():
    whole = impaqmd.simulate(**RUN, acceptance="indra", seen=True, workers=1)
    part = RUN | {"events": 41, "first_event": 55}
    later = impaqmd.simulate(**part, acceptance="indra", seen=True, workers=2)
    pd.testing.assert_frame_equal(later, whole[55:].reset_index(drop=True), check_exact=True)
    true = impaqmd.simulate(**RUN, fragments=True)
    again = impaqmd.observe(true, acceptance="indra")
    pd.testing.assert_frame_equal(again, whole[again.columns], check_exact=True)


def test_seen_particles_give_their_columns_and_pass_no_second_detector():
    events = impaqmd.simulate(**RUN, acceptance="indra-fazia", seen=True)
    assert events.seen_z.map(np.sum).tolist() == events.z_total.tolist()
    assert not any(name.startswith("fragment_") for name in events)
    assert events.seen_resolved[0].dtype == bool
    again = impaqmd.observe(events)
    assert again.hits.equals(events.hits)
    np.testing.assert_allclose(again.et_light, events.et_light, rtol=1e-5)
    with pytest.raises(InputError, match="own detector saw"):
        impaqmd.observe(events, acceptance="microball")
    with pytest.raises(InputError, match="--seen needs a detector"):
        impaqmd.simulate(**RUN, seen=True)


def test_a_preset_can_be_copied_and_a_run_through_it_repeated(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in PRESETS:
        (tmp_path / name).mkdir()  # such as a result
        main(["info", name])
        text = capsys.readouterr().out
        (tmp_path / "copy.toml").write_text(text)
        assert Detector.load("copy.toml") == Detector.load(name.upper())
        (tmp_path / "copy.toml").write_text(text.replace("# [trigger]\n# ", "[trigger]\n"))
        assert Detector.load("copy.toml").trigger
    for number, acceptance in enumerate(["indra", "copy.toml"]):
        first = impaqmd.simulate(**RUN, acceptance=acceptance, output=f"{number}.parquet")
        (tmp_path / "run.toml").write_text(impaqmd.describe(first))
        main(["simulate", "--config", "run.toml", "-o", "again.parquet", "--overwrite"])
        pd.testing.assert_frame_equal(*map(impaqmd.read_events, (first, "again.parquet")))


def test_the_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = run_page("docs/guides/detectors.md", most_events=200)
    assert page["events"].hits.min() >= 5
