"""The mathematics, against SciPy's distributions and against brute force."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import impaqmd
from impaqmd.recon.fit.likelihood import Likelihood
from impaqmd.recon.kernel.families import cumulative
from impaqmd.recon.kernel.geometry import Geometry, nodes
from impaqmd.recon.kernel.kernel import Kernel, from_regressions, to_regressions
from impaqmd.recon.kernel.parametrisation import Curves, PaperCurves
from impaqmd.recon.read.data import Events
from impaqmd.recon.spectrum.cells import spaced_bounds, tile
from impaqmd.recon.spectrum.measured import measure_spectrum
from impaqmd.recon.spectrum.window import Window, pile_up_shares, pooled_spectrum
from support import known

quick = settings(max_examples=25, deadline=None, derandomize=True)


@pytest.mark.parametrize(
    ("family", "reference"),
    [
        ("gaussian", stats.norm(20, 3)),
        ("gamma", stats.gamma(14, scale=1.5)),
        ("gamma", stats.gamma(0.7, scale=9)),
        ("discrete", stats.binom(25, 0.8)),
        ("discrete", stats.poisson(17)),
        ("discrete", stats.nbinom(6, 0.3)),
    ],
)
def test_families_are_the_textbook_distributions(family, reference):
    edges = np.array([-np.inf, *np.arange(-1.5, 90), np.inf])
    ours = cumulative(family, edges, np.array([reference.mean()]), np.array([reference.var()]))
    np.testing.assert_allclose(ours[:, 0], reference.cdf(edges), atol=1e-7)


@quick
@given(st.integers(1, 4), st.integers(0, 1000))
def test_any_regressions_table_is_a_positive_definite_covariance(size, seed):
    regressions = np.random.default_rng(seed).normal(size=(size * (size + 3) // 2, 5))
    mean, covariance = from_regressions(regressions, size)
    assert np.all(np.linalg.eigvalsh(covariance) > 0)
    np.testing.assert_allclose(to_regressions(mean, covariance), regressions, atol=1e-6)


def test_cells_hold_what_the_gaussian_puts_in_them():
    mean = np.array([50.0, 20.0, 5.0])
    covariance = np.array([[16.0, 6.0, -3.0], [6.0, 4.0, -1.0], [-3.0, -1.0, 2.0]])
    values = np.random.default_rng(1).multivariate_normal(mean, covariance, 200_000)
    sample = measure_spectrum(Events(names=("x", "y", "z"), values=values), [False] * 3)
    cells = tile(sample, spaced_bounds(sample, 0, sample.axes[0].size, 30, 10), 5, 20)
    p = cells.probabilities("gaussian", to_regressions(mean[None], covariance[None]))[:, 0]
    assert p.sum() == pytest.approx(1)
    expected = p * len(values)
    assert np.mean((cells.contents - expected) ** 2 / expected) < 1.2


@pytest.mark.parametrize(
    ("family", "names", "paper"),
    [
        ("gamma", ["n", "pt", "forward"], False),
        ("discrete", ["n"], False),
        ("gaussian", ["n", "pt"], True),
    ],
)
def test_gradient_is_the_slope_of_the_cost(family, names, paper):
    table = known.events(20_000, knee=60).round({"n": 0})
    rising = [name == "forward" for name in names]
    sample = measure_spectrum(Events(names=tuple(names), values=table[names].to_numpy()), rising)
    window = Window(sample, 0, sample.axes[0].size, 1.0)
    spectrum = pooled_spectrum(window, 0.7)
    spectrum = replace(spectrum, pile_up=pile_up_shares(window, spectrum.cells))
    rings = table.groupby((table.b / known.B_MAX * 8).astype(int))[names]
    regressions = to_regressions(
        rings.mean().to_numpy(), np.array([ring.cov() for _, ring in rings])
    )
    shape = ((3, 2), 48, 0.7, tuple(table[names].max()), tuple(not r for r in rising))
    curves = (PaperCurves if paper else Curves)(*shape)
    likelihood = Likelihood(spectrum, family, curves, 0.8, 1.0 if paper else 0.3)
    at = np.append(curves.nearest(regressions), 0.01)
    steps = 1e-6 * np.eye(len(at))
    slope = [(likelihood.expand(at + x)[0] - likelihood.expand(at - x)[0]) / 2e-6 for x in steps]
    np.testing.assert_allclose(
        2 * likelihood.expand(at)[1], slope, rtol=2e-3, atol=1e-4 * max(slope)
    )


def test_blur_is_a_gaussian_step_of_the_impact_parameter_vector():
    random, blur = np.random.default_rng(2), 0.7
    b = 10 * np.sqrt(random.random(1_000_000))
    effective = np.hypot(b + random.normal(0, blur, len(b)), random.normal(0, blur, len(b)))
    c = stats.rankdata(effective) / len(b)
    for centre in (0.0, 0.3, 1.0):
        weights = np.exp(-(((c - centre) / 0.1) ** 2))
        ours = Geometry(10, blur).distribution(np.exp(-(((nodes(64) ** 2 - centre) / 0.1) ** 2)))
        assert ours.mean == pytest.approx(np.average(b, weights=weights), abs=0.01)
        assert ours.std == pytest.approx(np.sqrt(np.cov(b, aweights=weights)), abs=0.01)


@quick
@given(st.floats(0, 2), st.floats(0.1, 0.9))
def test_blurred_classes_sum_to_the_prior(blur, border):
    geometry, central = Geometry(10, blur), stats.norm.cdf((border - nodes(48) ** 2) / 0.08)
    parts = [geometry.distribution(acceptance) for acceptance in (central, 1 - central)]
    total = sum(part.fraction * part.density for part in parts)
    np.testing.assert_allclose(total, geometry.prior, atol=1e-5)


def test_table_of_the_mpd_note():
    """Tables 4 and 24 of the MPD collaboration's centrality note of March 2021."""
    c = nodes(100) ** 2
    mean = 219.67 * np.exp(-4.26 * c + 2.08 * c**2 - 3.97 * c**3)[:, None]
    kernel = Kernel(names=("n",), family="gamma", mean=mean, covariance=1.17 * mean[:, None])
    geometry, cuts = Geometry(np.sqrt(685 / np.pi)), [np.inf, 152, 107, 75, 51, 34]
    published = [(3.02, 1.13), (5.39, 0.73), (6.99, 0.61), (8.30, 0.56), (9.42, 0.52)]
    for high, low, expected in zip(cuts, cuts[1:], published, strict=False):
        ours = kernel.distribution(lambda x, a=low, z=high: (x["n"] >= a) & (x["n"] < z), geometry)
        assert (ours.mean, ours.std) == pytest.approx(expected, abs=0.01)


def test_kernels_print_as_short_tables(result, table):
    direct = impaqmd.direct_fit(table[:5000], ["n"], bins=30)
    for held, expected in (result.kernel, result.knee), (direct, direct.mean[0, 0]):
        assert len(repr(held)) < 1000
        assert f"{expected:.4g} ± " in repr(held)
        assert "<table" in held._repr_html_()
