"""The collision term: cross-sections, angles, rates in a box and Pauli blocking."""

import numpy as np
import pytest
from scipy import stats

import impaqmd
from impaqmd.constants import HBAR, MASS
from impaqmd.jit import entry
from impaqmd.sim.base.lanes import get, put
from impaqmd.sim.transport import crosssections
from impaqmd.sim.transport.collisions import deflect, scattering_cosine
from validation import box


def tables_of(name, factor=1.0):
    return crosssections.tables(name, impaqmd.FORCES["optical"], 2.0, factor)


@entry
def _cross_section(tables, like, p_lab, u):
    return crosssections.touching_distance2(tables, like, p_lab, u) * np.pi * 10


@entry
def _scatter(q, steepness, backward, out):
    stream = np.ones(1, np.uint64)
    for k in range(out.shape[1]):
        put(out, k, deflect(stream, get(q, 0), scattering_cosine(stream, steepness, backward)))


@pytest.mark.parametrize(
    ("p_lab", "like", "unlike"),
    [(100, 60, 180), (300, 62.3, 183.7), (600, 23.6, 47.2), (762, 23.5, 36.0), (9000, 13.8, 13.8)],
)
def test_free_cross_sections_are_cugnons(p_lab, like, unlike):
    tables = tables_of("free")
    found = [_cross_section(tables, kind, float(p_lab), 1.0) for kind in (1, 0)]
    assert found == pytest.approx([like, unlike], abs=0.06)


@pytest.mark.parametrize(
    ("name", "u", "factor"),
    [
        ("reduced", 1.0, 0.8),
        ("reduced", 6.0, 0.0),
        ("fu3fp1", 0.0, 1.0),
        ("fu3fp1", 1.0, 0.94),
        ("fu3fp1-q", 1.0, 0.44),
    ],
)
def test_medium_factor_of_a_first_collision_at_270_mev(name, u, factor):
    medium, free = (_cross_section(tables_of(n), 0, 762.0, u) for n in (name, "free"))
    assert medium / free == pytest.approx(factor, abs=0.006)


@pytest.mark.parametrize("like", [0, 1])
@pytest.mark.parametrize("p_lab", [50.0, 400.0, 700.0, 1500.0])
def test_the_fitted_cross_section_is_free_in_vacuum_and_falls_with_density(like, p_lab):
    free = _cross_section(tables_of("free"), like, p_lab, 0.0)
    fitted = [_cross_section(tables_of("fitted"), like, p_lab, u) for u in (0.0, 0.5, 1.0, 3.0)]
    assert fitted[0] == pytest.approx(free) and (np.diff(fitted) < 0).all()
    assert _cross_section(tables_of("fitted", 0.7), like, p_lab, 1.0) == pytest.approx(
        0.7 * fitted[2]
    )


@pytest.mark.parametrize("direction", [(0, 0, 1), (0, 0, -1), (0.6, -0.64, 0.48)])
@pytest.mark.parametrize(("steepness", "backward"), [(0.0, 0.5), (3.0, 0.0), (6.0, 0.3)])
def test_angles_follow_exp_bt_at_a_uniform_azimuth(direction, steepness, backward):
    axis, out = np.array(direction, float), np.empty((3, 20_000))
    _scatter(200 * axis[:, None].copy(), steepness, backward, out)
    np.testing.assert_allclose(np.linalg.norm(out, axis=0), 200, rtol=1e-9)

    def forward(cosine):
        return np.expm1((steepness + 1e-9) * (cosine + 1) / 2) / np.expm1(steepness + 1e-9)

    def cumulative(cosine):
        return (1 - backward) * forward(cosine) + backward * (1 - forward(-cosine))

    assert stats.kstest(axis @ out / 200, cumulative).pvalue > 1e-3
    across = np.linalg.svd(axis[None])[2][1:] @ out
    assert stats.kstest(np.arctan2(*across), stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 1e-3


@pytest.mark.parametrize(("temperature", "published"), [(0, 114.0), (5, 117.8)])
def test_the_box_starts_at_the_exact_rate(temperature, published):
    rng = np.random.default_rng(1)
    assert box.exact_rate(rng, box.momenta(rng, temperature, 200_000)) == pytest.approx(
        published, rel=0.005
    )
    # 600 steps hold 34,000 collisions, so the rate has an error of 0.55%.
    rates = [box.run(rng, temperature, None, 0.5, 0.5).collisions[0] for _ in range(600)]
    assert np.mean(rates) == pytest.approx(published, rel=0.02)


def test_the_box_conserves_energy_and_momentum_and_relaxes_to_boltzmann():
    rng = np.random.default_rng(2)
    r, p = 20 * rng.random((1280, 3)), box.momenta(rng, 0, 1280)
    after = impaqmd.box_cascade(r, p, 640, side=20, cross_section=40, steps=100).p
    np.testing.assert_allclose(after.sum(axis=0), p.sum(axis=0), atol=0.05)
    assert box.kinetic(after).sum() == pytest.approx(box.kinetic(p).sum(), rel=1e-6)
    gaussian = stats.norm(0, after.std()).cdf
    assert stats.kstest((after - after.mean(axis=0)).ravel(), gaussian).pvalue > 1e-3
    assert stats.kurtosis(p.ravel()) < -0.7 < -0.25 < stats.kurtosis(after.ravel())


def test_blocking_lets_through_what_the_wigner_rule_says():
    """An independent estimate: pairs at one spot, weighted by speed, scattered isotropically."""
    rng, variance = np.random.default_rng(3), 2.0
    passed, weights = [], []
    for _ in range(12):
        r, p = 20 * rng.random((1280, 3)), box.momenta(rng, 5, 1280)
        dr = (r[:, None] - r + 10) % 20 - 10
        r2 = (dr**2).sum(axis=-1)
        for i, j in zip(*np.nonzero(np.triu(r2 < 4 / np.pi, 1)), strict=True):
            q = box.isotropic(rng, np.linalg.norm([p[i] - p[j]], axis=1) / 2)[0]
            final = p.copy()
            final[i], final[j] = (p[i] + p[j]) / 2 + q, (p[i] + p[j]) / 2 - q
            free = 1.0
            for k in (i, j):
                same = slice(0, 640) if k < 640 else slice(640, 1280)
                dp2 = ((final[same] - final[k]) ** 2).sum(axis=1)
                terms = np.exp(-r2[k, same] / (2 * variance) - 2 * variance * dp2 / HBAR**2)
                free *= 1 - min(4 * (terms.sum() - 1), 1)
            passed.append(free)
            weights.append(np.linalg.norm(q) / MASS)
    runs = [box.run(rng, 5, "wigner", 0.5, 0.5) for _ in range(200)]
    leak = sum(run.collisions[0] for run in runs) / sum(run.attempts[0] for run in runs)
    # Both have a statistical error near 0.005.
    assert leak == pytest.approx(np.average(passed, weights=weights), abs=0.025)


def test_averaged_blocking_is_near_that_of_a_fermi_gas():
    rng = np.random.default_rng(4)

    def passed(temperature):
        runs = [box.run(rng, temperature, "averaged", 0.5, 0.5) for _ in range(150)]
        return sum(run.collisions[0] for run in runs) / sum(run.attempts[0] for run in runs)

    assert passed(0) < 0.08  # The statistical error is 0.003, and perfect blocking gives 0.
    assert passed(20) == pytest.approx(0.40, abs=0.05)  # The Fermi-Dirac distribution gives 0.40.


def test_a_box_with_more_encounters_in_a_step_than_can_be_queued_is_refused():
    rng = np.random.default_rng(1)
    r, p = rng.uniform(0, 8, (1280, 3)), rng.normal(0, 300, (1280, 3))
    with pytest.raises(impaqmd.InputError, match="too many collisions in one step"):
        impaqmd.box_cascade(r, p, 640, side=8, cross_section=200, steps=1, dt=5)
