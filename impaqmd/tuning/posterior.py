"""The posterior of parameters with a flat prior, given some means and an emulator of them.

    chi2(x) = (emulated(x) - measured)^T C^-1 (emulated(x) - measured)

C is the sum of the emulator's covariance and all others. Parameters run from 0 to 1 here.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, softmax

from impaqmd.tuning.emulator import Array, Emulator

_UNCORRELATED = 0.1  # This share of an emulated mean's variance is its own, as its fit is.
_SURVIVORS = 0.5  # Each stage of the sampling keeps this effective share of the draws.
_ACCEPTANCE = 0.3  # The share of accepted moves that their length aims at.
_MIXING = 3.0  # Draws move until they remember exp(-_MIXING / 2) of where they were.
_MOST_MOVES = 200  # In one stage.
_FOLDS = 4  # The check fits this many emulators,
_HELD_OUT = 10  # each without this many points, or without an eighth of a small design.
_CHECK_DRAWS = 300  # They place a truth in its posterior to 3%.


class MeansLikelihood:
    """From the `outputs` (points, means) at a `design`, whose statistical covariance is `noise`."""

    def __init__(self, design: Array, outputs: Array, noise: Array) -> None:
        self.design, self.outputs, self.noise = design, outputs, noise
        ranges = dict.fromkeys(map(str, range(design.shape[1])), (0, 1))
        self.emulator = fit = Emulator(ranges, design, outputs)
        # A left-out point is missed by its own noise, and by the emulator's error. That is at
        # least the noise which the fit has taken in.
        variance = np.maximum(fit.error**2 - noise.diagonal(), fit.leverage * fit.error**2)
        alike = (_correlation(fit.misses.T @ fit.misses) + _correlation(noise)) / 2
        alike = (1 - _UNCORRELATED) * alike + _UNCORRELATED * np.eye(len(alike))
        self.covariance = np.sqrt(np.outer(variance, variance)) * alike
        """That of the emulator's error."""
        widened = variance + fit.error**2 * len(variance) / len(design)
        self.cautious = np.sqrt(np.outer(widened, widened)) * alike
        """The same, widened so that the noise in many means' slopes does not pass for knowledge."""

    def posterior(
        self, measured: Array, covariance: Array, draws: int, random: np.random.Generator
    ) -> Array:
        """Shape (draws, parameters). The `covariance` holds all errors but the emulator's."""
        whitening = whitening_of(covariance + self.cautious)

        def chi2(x: Array) -> Array:
            return np.square((self.emulator.predict(x) - measured) @ whitening).sum(axis=1)

        return sample(chi2, draws, self.design.shape[1], random)

    def held_out_ranks(self, covariance: Array, random: np.random.Generator) -> Array:
        """Fit design points as if they were data, each with an emulator that has not seen it.

        They get errors of this `covariance` on top of their noise. The result, of shape (points,
        parameters), is the share of each posterior that lies below the truth.
        """
        points, ranks = len(self.design), []
        order = random.permutation(points)[: _FOLDS * min(_HELD_OUT, points // 8)]
        for held in np.split(order, _FOLDS):
            others = np.delete(np.arange(points), held)
            blind = MeansLikelihood(self.design[others], self.outputs[others], self.noise)
            for truth, means in zip(self.design[held], self.outputs[held], strict=True):
                mock = random.multivariate_normal(means, covariance, check_valid="ignore")
                draws = blind.posterior(mock, covariance + self.noise, _CHECK_DRAWS, random)
                ranks.append((draws < truth).mean(axis=0))
        return np.array(ranks)


def sample(
    chi2: Callable[[Array], Array], draws: int, dimensions: int, random: np.random.Generator
) -> Array:
    """Draws from exp(-chi2 / 2) in the unit cube, by sequential Monte Carlo.

    Draws from the prior are weighted by a rising power of the likelihood, and resampled and moved
    at each stage. So no start has to be guessed, and several modes get their due shares. They move
    in probits z, where the prior is Gaussian and has no walls, by Crank-Nicolson steps about their
    own mean and covariance (Cotter, Roberts, Stuart and White, Statistical Science 28, 424).
    """
    z, power, step = random.normal(size=(draws, dimensions)), 0.0, 1.0
    misfit = chi2(ndtr(z))

    def spare_survivors(rise: float) -> float:
        return float(1 / np.sum(softmax(-rise * misfit / 2) ** 2) - _SURVIVORS * draws)

    while power < 1:
        rise = 1 - power
        if spare_survivors(rise) < 0:
            rise = brentq(spare_survivors, 0, rise, xtol=1e-300, rtol=1e-3, maxiter=1000)
        chosen = random.choice(draws, draws, p=softmax(-rise * misfit / 2))
        z, misfit, power = z[chosen], misfit[chosen], power + rise
        centre, shape = z.mean(axis=0), np.linalg.cholesky(np.atleast_2d(np.cov(z.T)))
        white, mixed = np.linalg.solve(shape, (z - centre).T).T, 0.0
        for _ in range(_MOST_MOVES):
            new_white = np.sqrt(1 - step**2) * white + step * random.normal(size=z.shape)
            new_z = centre + new_white @ shape.T
            new_misfit = chi2(ndtr(new_z))
            cost = power * (new_misfit - misfit)
            cost += np.sum(new_z**2 - z**2 - new_white**2 + white**2, axis=1)
            moves = cost / 2 < random.exponential(size=draws)
            for old, new in (z, new_z), (white, new_white), (misfit, new_misfit):
                old[moves] = new[moves]
            mixed += moves.mean() * step**2
            step = min(step * np.exp(moves.mean() - _ACCEPTANCE), 1)
            if mixed > _MIXING:
                break
    return ndtr(z)


def whitening_of(covariance: Array) -> Array:
    """The matrix that turns rows with this covariance into independent ones of unit variance."""
    return np.linalg.inv(np.linalg.cholesky(covariance)).T


def _correlation(covariance: Array) -> Array:
    errors = np.sqrt(np.diag(covariance)).clip(1e-150)
    return covariance / np.outer(errors, errors)
