"""Rules of the fit that ordinary spectra do not need."""

import numpy as np
import pytest

import impaqmd
from support.known import B_MAX, WHOLE, assert_true, column, events, ours

ONE = WHOLE | {"observables": "n"}


def test_more_is_pooled_where_the_periphery_defeats_the_kernel():
    """The mean bends at 55% centrality. In measured data, that would pass for a second gain."""
    table = events(100_000)
    table["n"] *= np.exp(-6 * np.maximum((table.b / B_MAX) ** 2 - 0.55, 0) ** 1.2)
    result = impaqmd.reconstruct(ours(table), observables="multiplicity", blur=0, truth="b")
    assert result.diagnostics.reach < 0.6
    assert_true(result, mean=0.15, width=0.2)


def test_no_more_is_pooled_for_a_misfit_that_is_everywhere():
    """Every even count has lost 13% of its events."""
    table = events(30_000, knee=14, fano=0.25, shape="count")
    kept = (table.n % 2 == 1) | (np.random.default_rng(1).random(len(table)) < 0.87)
    assert impaqmd.reconstruct(table[kept], **ONE).diagnostics.reach > 0.6


def test_too_few_bins_end_the_pooling_and_not_the_fit():
    """Even counts are too rare, so every share is tried, though the smallest fills too few bins."""
    table = events(30_000, knee=8, fano=0.25, shape="count")
    kept = (table.n % 2 == 1) | (np.random.default_rng(1).random(len(table)) < 0.87)
    assert impaqmd.reconstruct(table[kept], **ONE).diagnostics.reach > 0.5


def test_a_bounded_sum_gets_a_variance_that_vanishes_with_its_slope():
    table = events(30_000)
    missing = np.random.default_rng(1).gamma(125 * np.exp(-3 * (table.b / B_MAX) ** 2), 0.8)
    result = impaqmd.reconstruct(table.assign(n=100 - missing), rising="n", **ONE)
    assert_true(result, mean=0.15, width=0.27)


def test_a_count_is_not_narrower_than_poisson_in_the_periphery():
    table = events(30_000, knee=40, fano=0.3, shape="count")
    kernel = impaqmd.reconstruct(table, **ONE).kernel
    fano = kernel.covariance[:, 0, 0] / kernel.mean[:, 0]
    assert fano[0] < 0.5 and fano[-1] > 0.99


def test_collisions_beyond_an_upper_limit_keep_their_share(table):
    result = impaqmd.reconstruct(table, upper=215, **ONE)
    assert result.classes[0].percentiles[0] == pytest.approx(100 * (table.n > 215).mean(), rel=0.2)


def test_the_statistical_band_stops_shrinking():
    """Forty times the events would make it 6.3 times narrower."""
    options = ONE | {"truth": None, "cuts": [150], "kernel": "gamma", "degrees": (3, 0)}
    n, edges = events(2_000_000).n, np.arange(0, 320, 2.5)
    results = (impaqmd.reconstruct(np.histogram(x, edges), **options) for x in (n[:50_000], n))
    few, many = (r.classes[0].band_terms["b_mean"]["statistics"][0] for r in results)
    assert 2 < few / many < 4


def test_classes_side_by_side_across_the_ridge_have_wider_bands(table):
    """The second observable is nearly all noise, so K-means parts the events along it."""
    noisy = table[:20_000].assign(pt=np.random.default_rng(1).normal(table.n[:20_000] / 50, 10))
    result = impaqmd.reconstruct(noisy, observables=["n", "pt"], **WHOLE)
    doubt = [terms["b_mean"]["correlation"][0] for terms in column(result, "band_terms")]
    assert max(doubt) > 0.03
