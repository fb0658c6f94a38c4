"""Means, their covariance and its propagation, against many repetitions of the experiment."""

import numpy as np
import pytest

from impaqmd import Estimate
from impaqmd.recon.analysis.means import Column, Part, Profile

FORMULAE = {
    "transport ratio": lambda x, y, z: (2 * x - y - z) / (y - z),
    "double ratio": lambda x, y, z: x[0] / x[1] / (y[0] / y[1]),
    "isoscaling": lambda x, y, z: np.log(y / z) * [1, 2, 3] + x**2,
    "shares": lambda x, y, z: x / x.sum(),
}


@pytest.mark.parametrize("name", FORMULAE)
@pytest.mark.parametrize("seed", range(2))
def test_a_formula_has_the_covariance_of_its_repetitions(name, seed):
    random, formula = np.random.default_rng(seed), FORMULAE[name]
    values = random.uniform(1, 2, (3, 3)) + np.array([[0], [2], [4]])
    common, own = random.normal(0, 0.002, (2, 3, 3, 4))
    inputs = [
        Estimate(values[k], {"scale": common[k], f"statistics: {k}": own[k]}) for k in range(3)
    ]
    draws = random.normal(size=(3000, 4, 4))
    moved = values + np.einsum("kin,dn->dki", common, draws[:, 0])
    moved += np.einsum("kin,dkn->dki", own, draws[:, 1:])
    scatter = np.atleast_2d(np.cov([formula(*x) for x in moved], rowvar=False))
    estimate = formula(*inputs)
    np.testing.assert_allclose(estimate.value, formula(*values))
    np.testing.assert_allclose(estimate.covariance(), scatter, atol=0.08 * scatter.max())
    parts = estimate.covariance("statistical") + estimate.covariance("systematic")
    np.testing.assert_allclose(parts, estimate.covariance())
    np.testing.assert_allclose(np.hypot(estimate.statistical, estimate.systematic), estimate.error)


def test_joined_and_interpolated_values_keep_their_correlations():
    one = Estimate([1, 3], {"scale": [[0.1], [0.3]]})
    both = Estimate.joined([one, Estimate(5, {"statistics": [0.2]})])
    np.testing.assert_allclose(both.covariance(), [[0.01, 0.03, 0], [0.03, 0.09, 0], [0, 0, 0.04]])
    between = one.interpolated(np.array([0, 2]), [1, 2, 3])
    np.testing.assert_allclose([between.value, between.error], [[2, 3, np.nan], [0.2, 0.3, np.nan]])
    assert not (one - one).error.any() and list(one > 2) == [False, True]


@pytest.mark.parametrize("seed", range(5))
def test_batches_give_what_numpy_gives_for_all_events(seed):
    random = np.random.default_rng(seed)
    size, offset = random.integers(1, 100), random.choice([0, 1e9])
    group, weights = random.integers(size, size=9000, dtype=np.int8), random.random(9000)
    values = offset + np.where(random.random(9000) < 0.1, np.nan, random.normal(size=9000))
    edges, b = offset + np.linspace(-2, 2, 9), random.random(9000)
    profile = Profile([Column("y", "", edges)], size + 1)
    for at in np.split(np.arange(9000), np.sort(random.integers(9000, size=4))):
        profile.add(group[at], Part(at, [values[at]], weights[at], at, b[at]))
    means = profile.means()
    mean, std, mean_b = means.mean[0], means.std[0], means.b[0]
    for k in range(size):
        y, w, x = (x[(group == k) & np.isfinite(values)] for x in (values - offset, weights, b))
        assert mean[k] - offset == pytest.approx(np.average(y, weights=w), abs=1e-6)
        assert std[k] ** 2 == pytest.approx(np.cov(y, aweights=w))
        assert mean_b[k] == pytest.approx(np.average(x, weights=w))
        expected = np.histogram(y, edges - offset, weights=w)[0]
        np.testing.assert_allclose(means.distributions[0][k, 1:-1], expected, atol=1e-9)
    assert np.isnan(mean[size]) and means.events[0, size] == 0


def test_the_covariance_is_that_of_weighted_means_with_missing_values():
    random, count = np.random.default_rng(0), 200_000
    counts = random.multinomial(random.poisson(5, count), [0.7, 0.3])
    energy = np.where(random.random(count) < 0.3, np.nan, random.normal(counts.sum(axis=1)))
    edges = np.arange(3.0)
    profile = Profile([Column("h", "", edges, True), Column("energy", "", edges)], 2000)
    rows = np.arange(count)
    profile.add(rows // 100, Part(rows, [counts, energy], random.random(count), rows))
    means = profile.means()
    scatter = np.cov(means.mean)
    np.testing.assert_allclose(means.covariance.mean(axis=0), scatter, atol=0.05 * scatter.max())
    assert scatter[0, 2] > 0.3 * scatter.max()
