"""The fast mean field against a plain float64 one, and that one against its own definition."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import impaqmd
from impaqmd import FORCES
from support import plain_qmd

EVERY_TERM = {
    "logarithmic": replace(FORCES["iq2"], t_md=1.57, md_iso=0.3, b_s=-20),
    "rational": replace(FORCES["iq2"], c_md=70, md_iso=-15, b_s=12),
}


def assert_matches(r, p, protons, force, variance, tolerance=1e-3, **options):
    fast = impaqmd.mean_field(r, p, protons, force, variance, **options)
    dp_dt, dr_dt = plain_qmd.motion(r, p, protons, force, variance)
    # Every component, against the typical force; 0.3 MeV/fm stands in where all is far apart.
    typical = max(np.sqrt((dp_dt**2).sum(axis=1).mean()), 0.3)
    np.testing.assert_allclose(fast.dp_dt, dp_dt, rtol=0, atol=tolerance * typical)
    np.testing.assert_allclose(fast.dr_dt, dr_dt, rtol=0, atol=1e-5)
    exact = plain_qmd.potential(r, p, protons, force, variance)
    assert fast.potential == pytest.approx(exact, rel=1e-4, abs=2e-3 * len(r))


def test_three_nucleons_give_the_independently_computed_values():
    r, p = [[0, 0, 0], [1.5, 0, 0], [0, 2, 0]], [[0, 0, 0], [200, 0, 0], [0, 0, 0]]
    field = impaqmd.mean_field(r, p, 2, replace(FORCES["iq2"], t_md=1.57), 2.0)
    assert field.potential == pytest.approx(-9.050241, rel=1e-4)
    assert field.dp_dt[0] == pytest.approx([0.717622, 1.930222, 0], rel=1e-4, abs=1e-9)
    assert field.dr_dt[0] == pytest.approx([-0.00330575, 0, 0], rel=1e-4, abs=1e-9)


@pytest.mark.parametrize("force", EVERY_TERM.values(), ids=EVERY_TERM)
def test_the_plain_equations_of_motion_are_the_gradient_of_the_plain_energy(force):
    rng = np.random.default_rng(1)
    state = rng.normal(0, [[[2]], [[120]]], (2, 9, 3))
    gradient = np.zeros_like(state)
    for index in np.ndindex(state.shape):
        step = np.zeros_like(state)
        step[index] = 1e-4
        up, down = (plain_qmd.hamiltonian(*(state + s), 4, force, 1.7) for s in (step, -step))
        gradient[index] = (up - down) / 2e-4
    dp_dt, dr_dt = plain_qmd.motion(*state, 4, force, 1.7)
    np.testing.assert_allclose([-dp_dt, dr_dt], gradient, atol=1e-6)


@pytest.mark.parametrize("name", FORCES)
def test_forces_match_throughout_a_collision(name):
    beam = impaqmd.Beam.named("132Sn", "124Sn", 120)
    generator = impaqmd.Generator(beam, impaqmd.Model(force=name), seed=1)
    history = generator.history([0], 4.0, [0, 30, 70, 200])
    for r, p in zip(history.r[0], history.p[0], strict=True):
        assert_matches(r, p, 100, FORCES[name], FORCES[name].variance(132, 124))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    protons=st.integers(0, 40),
    neutrons=st.integers(1, 40),
    spread=st.floats(1, 30),
    force=st.sampled_from([*FORCES.values(), *EVERY_TERM.values()]),
    variance=st.floats(0.8, 2.5),
    seed=st.integers(0, 2**32),
)
def test_forces_match_for_any_cloud(protons, neutrons, spread, force, variance, seed):
    rng = np.random.default_rng(seed)
    r, p = rng.normal(0, [[[spread]], [[150]]], (2, protons + neutrons, 3))
    # Far from the others, a dropped pair is not small beside the little force that is left.
    assert_matches(r, p, protons, force, variance, tolerance=1e-3 if spread < 3 else 2e-2)


def test_nucleons_at_equal_z_or_on_one_spot_are_all_counted():
    r = np.random.default_rng(2).normal(0, 2, (40, 3)).round(0)
    r[1] = r[0] + 1e-3
    r += np.arange(40)[:, None] * [1e-3, 0, 0]
    assert_matches(r, np.zeros((40, 3)), 21, FORCES["iq2"], 1.7)
    r[1] = r[0]
    assert np.isfinite(impaqmd.mean_field(r, 0 * r, 21, FORCES["iq2"], 1.7).dp_dt).all()


def test_the_heaviest_system_fits():
    r, p = np.random.default_rng(3).normal(0, [[[3.5]], [[150]]], (2, 476, 3))
    r[:, 2] *= 0.3  # every pair within the window
    assert_matches(r, p, 184, FORCES["sm"], 2.0)


@pytest.mark.parametrize(
    ("r", "protons"), [(np.zeros((500, 3)), 1), (np.zeros((2, 3)), 3), (np.full((2, 3), np.nan), 1)]
)
def test_a_state_that_does_not_fit_is_refused(r, protons):
    with pytest.raises(impaqmd.ImpaqmdError, match="r and p must"):
        impaqmd.mean_field(r, r, protons, FORCES["iq2"], 2.0)
