import numpy as np
import pytest
from scipy.stats import rankdata

from impaqmd.recon.base.statistics import Profile, Ranks, group_means, histogram, subsample


@pytest.mark.parametrize("seed", range(5))
def test_batches_give_what_numpy_gives_for_all_events(seed):
    random = np.random.default_rng(seed)
    size, offset = random.integers(1, 100), random.choice([0, 1e9])
    group, weights = random.integers(size, size=9000, dtype=np.int8), random.random(9000)
    values = offset + np.where(random.random(9000) < 0.1, np.nan, random.normal(size=9000))
    edges = offset + np.linspace(-2, 2, 9)
    profile = Profile(1, size + 1, [edges])
    for at in np.split(np.arange(9000), np.sort(random.integers(9000, size=4))):
        profile.add(group[at], values[None, at], weights[at])
    for k in range(size):
        y, w = (x[(group == k) & np.isfinite(values)] for x in (values - offset, weights))
        assert profile.mean[0, k] - offset == pytest.approx(np.average(y, weights=w), abs=1e-6)
        assert profile.std[0, k] ** 2 == pytest.approx(np.cov(y, aweights=w))
        expected = np.histogram(y, edges - offset, weights=w)[0]
        np.testing.assert_allclose(profile.histograms[0][k, 1:-1], expected, atol=1e-9)
    assert np.isnan(profile.mean[0, size]) and profile.events[0, size] == 0


def test_the_error_is_the_scatter_of_weighted_means():
    random = np.random.default_rng(0)
    profile = Profile(1, 2000)
    profile.add(np.arange(100_000) // 50, random.normal(size=(1, 100_000)), random.random(100_000))
    assert np.sqrt(np.mean(profile.error**2)) == pytest.approx(profile.mean.std(), rel=0.05)


def test_a_weight_ranks_like_so_many_copies_of_the_event():
    random = np.random.default_rng(1)
    values, copies = random.poisson(20, 300), random.integers(1, 5, 300)
    repeated = np.repeat(values, copies)
    ranks = Ranks.of(values, copies)
    np.testing.assert_allclose(ranks.rank(repeated), (rankdata(repeated) - 0.5) / len(repeated))
    np.testing.assert_allclose(Ranks.of(repeated).ranks, ranks.ranks)
    np.testing.assert_allclose(ranks.value(ranks.rank(values)), values)


def test_histograms_and_means_agree_with_numpy_across_blocks():
    random = np.random.default_rng(2)
    i, j = random.integers(5, size=(2, 300_000))
    weights, values = random.random((2, 300_000))
    expected = np.histogram2d(i, j, np.arange(7) - 0.5, weights=weights)[0]
    np.testing.assert_allclose(histogram((i, j), (6, 6), weights), expected)
    means = group_means(i, values, weights, 6)
    assert means[2] == pytest.approx(np.average(values[i == 2], weights=weights[i == 2]))
    assert np.isnan(means[5])


@pytest.mark.parametrize("size", [1, 99, 100, 101, 12_345])
def test_a_subsample_spans_the_rows_and_is_not_too_long(size):
    rows = subsample(np.arange(size), 100)
    assert min(size, 50) <= len(rows) <= 100 and rows[-1] >= 0.97 * (size - 1)
