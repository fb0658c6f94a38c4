import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from impaqmd.constants import MASS
from impaqmd.nuclide import Nuclide
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.detector.observables import COLUMNS
from impaqmd.sim.setup.beam import Beam
from support.particle_lists import compute_observables

BEAM = Beam(Nuclide(20, 48), Nuclide(50, 124), 270)
KINDS = [(1, 0), (2, 0), (1, 1), (2, 1), (3, 1), (4, 1), (2, 2), (3, 2), (4, 2), (7, 3), (50, 21)]


def fragments(events):
    rows = np.array([row for event in events for row in event], float).reshape(-1, 5)
    a, z = rows[:, :2].T.astype(np.int16)
    return Particles.of_nuclei(np.cumsum([0, *map(len, events)]), a, z, rows[:, 2:])


def plainly(event):
    """The definitions, a fragment at a time."""
    rows = []
    for a, z, px, py, pz in (row for row in event if row[1]):
        e = math.sqrt((a * MASS) ** 2 + px**2 + py**2 + pz**2)
        y = math.log((e + pz) / (e - pz)) / 2
        row = {"a": a, "z": z, "p": np.array([px, py, pz]), "pt": math.hypot(px, py), "y": y}
        rows.append(row | {"m": a * MASS, "t": e - a * MASS, "y0": y / BEAM.projectile_rapidity})

    def erat(chosen):
        along = sum(f["p"][2] ** 2 / (2 * f["m"] + f["t"]) for f in chosen)
        return sum(f["pt"] ** 2 / (2 * f["m"] + f["t"]) for f in chosen) / along if along else 0

    light = [f for f in rows if f["z"] <= 2]
    dthe = [f for f in rows if (f["a"], f["z"]) in [(2, 1), (3, 1), (3, 2), (4, 2)]]
    protons = [f for f in rows if f["a"] == 1]
    mid = [f for f in protons if abs(f["y0"]) <= 0.5]
    charges = sorted([0, 0, *(f["z"] for f in rows)])
    q = sum((np.sign(f["y"]) * f["p"][:2] for f in rows), np.zeros(2))
    return {
        "multiplicity": len(rows),
        "pt_total": sum(f["pt"] for f in light) / 1000,
        "et_light": sum(f["pt"] ** 2 / (2 * f["m"]) for f in light),
        "z_max": charges[-1],
        "z_second": charges[-2],
        "z_bound": sum(z for z in charges if z >= 2),
        "z_total": sum(charges),
        "n_imf": sum(3 <= z <= 20 for z in charges),
        "n_dthe": len(dthe),
        "pt_dthe": sum(f["pt"] for f in dthe) / 1000 / (len(dthe) or 1),
        "n_protons_mid": len(mid),
        "pt_protons_mid": sum(f["pt"] for f in mid) / 1000 / (len(mid) or 1),
        "erat": erat(protons),
        "erat_charged": min(erat(rows), 10),
        "z_forward": sum(f["z"] for f in rows if f["y0"] > 0.5),
        "z_backward": sum(f["z"] for f in rows if f["y"] < -BEAM.cm_rapidity / 2),
        "flow_vector": np.linalg.norm(q) / 1000,
    }


momenta = st.integers(-900, 900)
fragment = st.builds(lambda k, *p: (*k, *p), st.sampled_from(KINDS), momenta, momenta, momenta)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.lists(fragment, max_size=14), min_size=1, max_size=4))
def test_columns_follow_their_definitions_and_not_the_chunk(events):
    together = compute_observables(fragments(events), BEAM)
    assert [*together, "hits"] == list(COLUMNS)
    for k, event in enumerate(events):
        for name, value in plainly(event).items():
            assert together[name][k] == pytest.approx(value, rel=1e-9, abs=1e-12), name
        for name, alone in compute_observables(fragments([event]), BEAM).items():
            assert alone[0] == together[name][k] and np.isfinite(alone[0]), name


def test_shapes_of_a_sphere_a_tilted_rod_and_nothing():
    sphere = [(1, 1, *(200 * sign * axis)) for axis in np.eye(3) for sign in (1, -1)]
    rod = [(4, 2, 0, 100 * sign, 100 * 3**0.5 * sign) for sign in (1, -1)]
    found = compute_observables(fragments([sphere, rod, []]), BEAM)
    assert found["sphericity"] == pytest.approx([1, 0, 0], abs=1e-12)
    assert found["flow_angle"][1:] == pytest.approx([30, 0])


def test_one_particle_across_the_beam_does_not_decide_the_mean_ratio():
    events = fragments([[(4, 2, 500, 0, 1e-3)], [(4, 2, 500, 0, 250)]])
    assert compute_observables(events, BEAM)["erat_charged"] == pytest.approx([10, 4])


def random_events(count, size, seed):
    rng = np.random.default_rng(seed)
    a, z = np.array(KINDS, np.int16)[rng.integers(len(KINDS), size=count * size)].T
    return Particles.of_nuclei(
        np.arange(count + 1) * size, a, z, rng.normal(0, 450, (count * size, 3))
    )


def test_no_column_knows_the_reaction_plane():
    particles = random_events(5, 40, 1)
    turned = compute_observables(particles.rotated(np.arange(5.0)), BEAM, spectrum=True)
    for name, column in compute_observables(particles, BEAM, spectrum=True).items():
        np.testing.assert_allclose(turned[name], column, rtol=1e-9, err_msg=name)


def test_spectrum_is_the_histogram_of_charged_particles():
    events = random_events(2, 500, 2)
    p, a, charged = events.momentum[500:], events.a[500:], events.z[500:] > 0
    y0 = (
        np.arctanh(p[:, 2] / np.hypot(a * MASS, np.linalg.norm(p, axis=1)))
        / BEAM.projectile_rapidity
    )
    right = np.histogram2d(np.hypot(*p.T[:2]), y0, 30, [(0, 1000), (-2, 2)], weights=charged)[0]
    found = compute_observables(events, BEAM, spectrum=True)["spectrum"][1]
    np.testing.assert_array_equal(found.reshape(30, 30), right)
