import numpy as np
import pytest
from scipy.stats import rankdata

from impaqmd.recon.base.statistics import Ranks, group_means, histogram, subsample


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
