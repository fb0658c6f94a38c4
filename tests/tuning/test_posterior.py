"""The sampler against exact posteriors, and the likelihood on a generator that is a formula."""

import numpy as np
import pytest
from scipy import stats

from impaqmd.tuning.emulator import draw_design
from impaqmd.tuning.posterior import MeansLikelihood, sample


def test_a_narrow_correlated_gaussian_and_a_free_parameter():
    random = np.random.default_rng(1)
    root = 0.01 * random.normal(size=(9, 9))
    inverse = np.linalg.inv(root)
    draws = sample(lambda x: np.square((x[:, :9] - 0.4) @ inverse).sum(axis=1), 2000, 10, random)
    white = (draws[:, :9] - 0.4) @ inverse
    assert white.mean(axis=0) == pytest.approx(0, abs=0.12)
    assert np.cov(white.T) == pytest.approx(np.eye(9), abs=0.15)
    assert stats.kstest(draws[:, 9], "uniform").statistic < 0.05


def test_two_modes_get_their_shares_and_an_edge_cuts_off():
    def chi2(x):
        modes = stats.norm.logpdf(x[:, :1], [0.2, 0.8], [0.01, 0.03]) + np.log([0.3, 0.7])
        return -2 * np.logaddexp(*modes.T) + ((x[:, 1] - 1.1) / 0.05) ** 2

    draws = sample(chi2, 4000, 2, np.random.default_rng(2))
    assert np.mean(draws[:, 0] < 0.5) == pytest.approx(0.3, abs=0.05)
    exact = stats.truncnorm(-22, -2, 1.1, 0.05)
    assert stats.kstest(draws[:, 1], exact.cdf).statistic < 0.04


def means_of(x):
    x = np.atleast_2d(x)
    mixing = np.random.default_rng(0).normal(size=(x.shape[1], 8))
    return np.exp(0.4 * (x - 0.5) @ mixing)


def likelihood_of(seed, stated=0.02):
    design = draw_design(dict.fromkeys("abcd", (0, 1)), 80, seed).to_numpy()
    outputs = means_of(design) + np.random.default_rng(seed).normal(0, 0.02, (80, 8))
    return MeansLikelihood(design, outputs, stated**2 * np.eye(8))


def test_exact_data_get_the_errors_of_the_emulator():
    """They are the only ones here, so the pulls show whether they are right."""
    random, pulls = np.random.default_rng(3), []
    for seed in range(6):
        likelihood = likelihood_of(seed)
        for truth in random.random((4, 4)):
            draws = likelihood.posterior(means_of(truth)[0], np.zeros((8, 8)), 200, random)
            pulls.append((draws.mean(axis=0) - truth) / draws.std(axis=0))
    assert 0.7 < np.std(pulls) < 1.25


@pytest.mark.parametrize(("stated", "low", "high"), [(0.02, 0.55, 0.8), (-1, 0, 0.5)])
def test_held_out_points_show_whether_intervals_hold(stated, low, high, monkeypatch):
    if stated < 0:  # A sampler whose intervals are half as wide as they should be.
        narrow = lambda chi2, *rest: sample(lambda x: 4 * chi2(x), *rest)  # noqa: E731
        monkeypatch.setattr("impaqmd.tuning.posterior.sample", narrow)
    ranks = likelihood_of(4).held_out_ranks(0.01**2 * np.eye(8), np.random.default_rng(5))
    assert ranks.shape == (40, 4)
    assert low < np.mean(abs(ranks - 0.5) < 0.34) < high
