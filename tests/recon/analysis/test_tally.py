import numpy as np
import pytest

from impaqmd.recon.analysis.tally import Tally


@pytest.mark.parametrize("seed", range(5))
def test_batches_give_what_numpy_gives_for_all_events(seed):
    random = np.random.default_rng(seed)
    size, offset = random.integers(1, 100), random.choice([0, 1e9])
    group, weights = random.integers(size, size=9000, dtype=np.int8), random.random(9000)
    values = offset + np.where(random.random(9000) < 0.1, np.nan, random.normal(size=9000))
    edges = offset + np.linspace(-2, 2, 9)
    tally = Tally(1, size + 1, [edges])
    for at in np.split(np.arange(9000), np.sort(random.integers(9000, size=4))):
        tally.add(group[at], values[None, at], weights[at])
    for k in range(size):
        y, w = (x[(group == k) & np.isfinite(values)] for x in (values - offset, weights))
        assert tally.mean[0, k] - offset == pytest.approx(np.average(y, weights=w), abs=1e-6)
        assert tally.std[0, k] ** 2 == pytest.approx(np.cov(y, aweights=w))
        expected = np.histogram(y, edges - offset, weights=w)[0]
        np.testing.assert_allclose(tally.histograms[0][k, 1:-1], expected, atol=1e-9)
    assert np.isnan(tally.mean[0, size]) and tally.events[0, size] == 0


def test_the_error_is_the_scatter_of_weighted_means():
    random = np.random.default_rng(0)
    tally = Tally(1, 2000)
    tally.add(np.arange(100_000) // 50, random.normal(size=(1, 100_000)), random.random(100_000))
    assert np.sqrt(np.mean(tally.error**2)) == pytest.approx(tally.mean.std(), rel=0.05)
