"""The paper's kernels: direct statistical, direct fit, and reconstructed by its own procedure."""

import numpy as np
import pandas as pd
import pytest

import impaqmd
from impaqmd.errors import FitError
from support.known import assert_true, column

NAMES = ["m", "pt"]


def kernel(b):
    """Of the form of Eqs. 11 and 12, with degrees 2 and 1."""
    c = (np.asarray(b)[:, None] / 12) ** 2
    mean = [70, 22] * np.exp(-np.array([1.2, 1.6]) * c - 0.6 * c**2)
    return mean, np.array([[16, 3.5], [3.5, 1.7]]) * np.exp(-c[..., None] * [[1, 1.3], [1.3, 1.5]])


def draw(b, seed=0):
    mean, covariance = kernel(b)
    z = np.random.default_rng(seed).normal(size=(len(b), 2, 1))
    x = mean + (np.linalg.cholesky(covariance) @ z)[..., 0]
    return pd.DataFrame({"b": b, "m": x[:, 0], "pt": x[:, 1]})


@pytest.fixture(scope="module")
def geometric():
    return draw(12 * np.sqrt(np.random.default_rng(1).random(60_000)))


@pytest.fixture(scope="module")
def paper(geometric):
    options = {"observables": NAMES, "complete": True, "b_max": 12, "truth": "b"}
    return impaqmd.reconstruct(geometric, method="paper", **options)


def test_papers_method_prefers_the_fewest_parameters_that_fit(geometric, paper):
    assert len(paper.fits) == 25
    assert all(fit.accepted == (fit.converged and fit.chi2_reduced < 2) for fit in paper.fits)
    assert [fit.degrees for fit in paper.fits if fit.preferred] == [(2, 1)]
    assert (paper.blur.value, paper.band["included"]) == (0, ["models"])
    np.testing.assert_array_equal(paper.classifier.scale, geometric[NAMES].max())
    mean, covariance = kernel(12 * np.sqrt(paper.kernel.centrality))
    np.testing.assert_allclose(paper.kernel.mean, mean, rtol=0.04)
    np.testing.assert_allclose(paper.kernel.covariance[0], covariance[0], rtol=0.15)
    assert_true(paper, width=0.2)


def test_papers_method_shows_its_best_fit_where_it_accepts_none(geometric):
    with pytest.raises(FitError, match="no fit has a reduced chi-square under 2") as error:
        impaqmd.reconstruct(
            geometric, observables=NAMES, complete=True, method="paper", degrees=(1, 1)
        )
    assert len(error.value.result.classes) == 5


@pytest.mark.parametrize("direct", [impaqmd.direct_statistics, impaqmd.direct_fit])
@pytest.mark.parametrize("fixed", [True, False])
def test_direct_kernels_and_their_classes(direct, fixed, geometric, paper):
    found = direct(draw(np.repeat(np.arange(13.0), 5000)) if fixed else geometric, NAMES, bins=12)
    mean, covariance = kernel(found.b)
    many = found.events >= 2000
    np.testing.assert_allclose(found.mean, mean, rtol=0.012)
    np.testing.assert_allclose(found.covariance[many], covariance[many], rtol=0.15)
    np.testing.assert_allclose(
        found.amplitude[many], 0.5 / np.pi / np.linalg.det(covariance[many]) ** 0.5, rtol=0.1
    )
    if direct is impaqmd.direct_fit:
        assert np.mean(found.chi2_reduced) == pytest.approx(1, abs=0.15)
    means = [found.distribution(paper.selection(k), 12).mean for k in range(5)]
    np.testing.assert_allclose(means, column(paper, "true_b_mean"), atol=0.06)


def test_direct_fit_sees_a_shape_that_is_not_gaussian():
    skewed = np.random.default_rng(2).gamma(3, size=(20_000, 2))
    table = pd.DataFrame(skewed, columns=NAMES).assign(b=5.0)
    assert impaqmd.direct_fit(table, NAMES).chi2_reduced[0] > 5
