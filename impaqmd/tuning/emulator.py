"""A design of simulations, and a polynomial in its parameters that stands in for the generator.

Each point of a design may have few events, since the fit averages their noise. Ridge regression
keeps only as much detail as an output's noise allows, so there may be fewer points than terms. An
output depends mostly on a few parameters, and is curved mostly in those. So a first fit finds its
slopes, and a second shrinks the terms of the other parameters harder. That halves the error.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.stats import qmc
from sklearn.linear_model import RidgeCV

Array: TypeAlias = NDArray[np.float64]
Ranges: TypeAlias = Mapping[str, tuple[float, float]]  # The lowest and highest of each parameter.
_PENALTIES = np.logspace(-6, 4, 21)  # Each output takes the one that best predicts left-out points.
_CURVATURE = 0.2  # The expected size of a term, over that of one whose degree is lower by one.
_LEAST_RELEVANCE = 0.1  # Of a parameter without a slope, where the steepest has 1.


def draw_design(ranges: Ranges, points: int, seed: int) -> pd.DataFrame:
    """A row for each point, and a column for each parameter.

    The points are a scrambled Sobol sequence, which fills the ranges evenly wherever it is stopped.
    A longer design of the same seed starts with the shorter one.
    """
    sequence = qmc.Sobol(len(ranges), seed=seed).random_base2((points - 1).bit_length())
    low, high = np.transpose(list(ranges.values()))
    return pd.DataFrame(qmc.scale(sequence[:points], low, high), columns=list(ranges))


class Emulator:
    """Fitted to finite `outputs` (points, outputs) at a `design` (points, parameters).

    Its terms are those of a quadratic, and each parameter's cube.

    Attributes:
        misses: Shape (points, outputs): each point, less its prediction by all the others.
        error: The rms of each output's misses. It includes the noise of one point.
        leverage: For each output, the share of that error's square that the fit takes from noise.
    """

    def __init__(self, ranges: Ranges, design: ArrayLike, outputs: ArrayLike) -> None:
        self._low, self._high = np.transpose(list(ranges.values()))
        each = range(len(ranges))
        pairs = [[(k, degree), (k, 0)] for degree in (1, 2, 3) for k in each]
        pairs += [[(j, 1), (k, 1)] for j, k in combinations(each, 2)]
        self._parameters, self._degrees = np.transpose(pairs)  # Of the two factors of each term.
        terms, outputs = self._terms(design), np.asarray(outputs, float)
        sizes = _CURVATURE ** (self._degrees.sum(axis=0) - 1)
        first = RidgeCV(_PENALTIES, alpha_per_target=True).fit(terms * sizes, outputs)
        slopes = np.abs(np.atleast_2d(first.coef_)[:, : len(ranges)]) + 1e-300
        relevance = np.hypot(slopes / slopes.max(axis=1, keepdims=True), _LEAST_RELEVANCE)
        sizes = sizes * (relevance[:, self._parameters] ** (self._degrees > 0)).prod(axis=1)
        fits = zip(*map(_ridge, [terms] * len(sizes), sizes, outputs.T), strict=True)
        self._intercepts, self._coefficients, leverages = (np.transpose(part) for part in fits)
        self.misses = (outputs - self.predict(design)) / (1 - leverages)
        self.error = np.sqrt(np.mean(self.misses**2, axis=0))
        self.leverage = leverages.mean(axis=0)

    def predict(self, parameters: ArrayLike) -> Array:
        """Shape (rows, outputs), for each row of `parameters`."""
        return self._terms(parameters) @ self._coefficients + self._intercepts

    def _terms(self, parameters: ArrayLike) -> Array:
        """Products of Legendre polynomials, each with unit variance over the ranges."""
        x = 2 * (np.atleast_2d(parameters) - self._low) / (self._high - self._low) - 1
        legendre = np.polynomial.legendre.legvander(x, 3) * np.sqrt([1, 3, 5, 7])
        return legendre[:, self._parameters, self._degrees].prod(axis=1)


def _ridge(terms: Array, sizes: Array, output: Array) -> tuple[float, Array, Array]:
    """The intercept, the coefficients with these expected `sizes`, and each point's leverage."""
    fit = RidgeCV(_PENALTIES).fit(terms * sizes, output)
    vectors, singular, _ = np.linalg.svd((terms - terms.mean(axis=0)) * sizes, full_matrices=False)
    leverage = 1 / len(terms) + vectors**2 @ (singular**2 / (singular**2 + fit.alpha_))
    return fit.intercept_, fit.coef_ * sizes, leverage
