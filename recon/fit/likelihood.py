"""One kernel fitted to the spectrum: the Poisson likelihood of Eq. 9, and its minimum.

Fisher scoring with exact derivatives does the descent. MINUIT confirms the minimum and gives the
covariance, in variables that the Fisher matrix has made independent.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from iminuit import Minuit

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Family
from impaqmd.recon.fit.goodness import Goodness, deviance
from impaqmd.recon.kernel.geometry import node_weights, nodes
from impaqmd.recon.kernel.parametrisation import Curves
from impaqmd.recon.spectrum.window import Spectrum

_MOST_STEPS = 80  # Of one descent, which usually needs about ten. By hand.
_TOLERANCE = 0.05  # The distance to the minimum, in chi-square, at which a descent stops.
_STALLED_STEPS = 12  # It also stops when these gain under 5 tolerances, as at a binomial's kink.
_STRAYS = 1e-3  # Events expected in every cell, so that a stray one has a finite cost.
_MOST_TURN = 0.3  # Widths of the kernel by which its mean may turn back on a plateau. By hand.
_LEAST_SPAN = 1.5  # Widths by which the mean must move over the fitted range. By hand.


@dataclass(frozen=True)
class Likelihood:
    """The cost of a kernel's parameters, the last of which is the pile-up share if there is one."""

    spectrum: Spectrum
    family: Family
    curves: Curves
    chi2_scale: float = 1.0  # A factor, below 1 where the data are more precise than any model.
    later_scale: float = 1.0
    """A further factor on the part that the later observables add to the first one's. Below 1, a
    later observable that is far from Gaussian cannot bend the fit of the first."""

    @cached_property
    def prior(self) -> Array:
        """The inverse variance of each parameter's prior."""
        return self.join(self.curves.prior_widths**-2, pile_up=1.0)

    @property
    def has_pile_up(self) -> bool:
        return self.spectrum.pile_up is not None

    def join(self, shape: Array, pile_up: float) -> Array:
        return np.append(shape, pile_up) if self.has_pile_up else shape

    def split(self, parameters: Array) -> tuple[Array, float]:
        return (parameters[:-1], parameters[-1]) if self.has_pile_up else (parameters, 0.0)

    @np.errstate(all="ignore")  # Unphysical trial parameters give a cost that is not finite.
    def expected(self, parameters: Array) -> tuple[Array, Array]:
        """Eq. 9: the content of each fitted cell, and its derivatives by the parameters."""
        spectrum, (shape, pile_up) = self.spectrum, self.split(parameters)
        p, score = spectrum.cells.with_scores(self.family, self.curves.regressions(shape))
        p *= node_weights(self.curves.count)
        score *= p[:, None]
        by_regressions = self.curves.derivatives(shape).reshape(len(shape), -1)
        share, slopes = p.sum(axis=1), score.reshape(len(p), -1) @ by_regressions.T
        if (pairs := spectrum.pile_up) is not None:
            slopes = np.column_stack([(1 - pile_up) * slopes, pairs - share])
            share += pile_up * (pairs - share)
        # The fitted cells are scaled to hold as many events as they do in the data.
        share, slopes = share[spectrum.fitted], slopes[spectrum.fitted]
        slopes -= np.outer(share / share.sum(), slopes.sum(axis=0))
        factor = spectrum.contents[spectrum.fitted].sum() / share.sum()
        return factor * share + _STRAYS / spectrum.precision[spectrum.fitted], factor * slopes

    def cost(self, parameters: Array, expected: Array) -> float:
        """The weighted Poisson chi-square, and that of the priors."""
        contents, weights = self._weighted_contents
        cost = weights @ deviance(contents, self._rows(expected)) + self.prior @ parameters**2
        return float(cost) if np.isfinite(cost) else np.inf

    def expand(self, parameters: Array) -> tuple[float, Array, Array]:
        """The cost, half its gradient, and the Fisher matrix, which stands for half its Hessian."""
        expected, slopes = self.expected(parameters)
        contents, weights = self._weighted_contents
        rows, slopes = self._rows(expected), self._rows(slopes)
        weighted = slopes.T * (weights / rows)
        gradient = weighted @ (rows - contents) + self.prior * parameters
        return self.cost(parameters, expected), gradient, weighted @ slopes + np.diag(self.prior)

    def _rows(self, cells: Array) -> Array:
        """A row for each fitted cell; then, if they count for more, one for each of their bins."""
        if self.later_scale == 1:
            return cells
        bins = self.spectrum.cells.bin[self.spectrum.fitted]
        return np.concatenate([cells, np.add.reduceat(cells, np.unique_all(bins).indices)])

    @cached_property
    def _weighted_contents(self) -> tuple[Array, Array]:
        """The content of each row, and its weight in the cost."""
        contents = np.maximum(self.spectrum.contents[self.spectrum.fitted], 0)
        precision = self.spectrum.precision[self.spectrum.fitted]
        padded = contents + _STRAYS / precision
        precision = self._rows(padded) / self._rows(padded / precision)
        is_cell = np.arange(len(precision)) < len(contents)
        scales = self.chi2_scale * np.where(is_cell, self.later_scale, 1 - self.later_scale)
        return self._rows(contents), scales * precision


@dataclass(frozen=True, eq=False)
class KernelFit:
    """A minimum of a likelihood."""

    likelihood: Likelihood
    parameters: Array
    covariance: Array
    cost: float
    converged: bool

    @cached_property
    def regressions(self) -> Array:
        return self.likelihood.curves.regressions(self.likelihood.split(self.parameters)[0])

    @property
    def pile_up(self) -> float:
        return float(self.likelihood.split(self.parameters)[1])

    @property
    def knee(self) -> float:
        """The first observable's mean at b = 0."""
        return float(self.regressions[0, 0])

    @property
    def singles(self) -> Array:
        """The share of single collisions that falls into each bin of the first observable."""
        cells, weights = self.likelihood.spectrum.cells, node_weights(self.likelihood.curves.count)
        return cells.by_bin(cells.probabilities(self.likelihood.family, self.regressions) @ weights)

    @property
    def first_widths(self) -> Array:
        """The first observable's standard deviation at each node."""
        return np.exp(self.regressions[self.likelihood.curves.size] / 2)

    @property
    def freedom(self) -> float:
        """The degrees of freedom of the cost, in which the later observables may count less."""
        spectrum, curves = self.likelihood.spectrum, self.likelihood.curves
        first_parameters = curves.column_degrees[0] + curves.column_degrees[curves.size] + 2
        first = len(spectrum.cells.bin_centre[spectrum.fitted]) - 1 - first_parameters
        every = len(spectrum.contents[spectrum.fitted]) - 1 - len(self.parameters)
        return max(first + self.likelihood.later_scale * (every - first), 1)

    @property
    def excess(self) -> float:
        """The factor, 1 or more, by which the cost exceeds what the errors explain."""
        misfit = self.cost - self.likelihood.prior @ self.parameters**2
        return max(1.0, misfit / self.freedom) if np.isfinite(misfit) else 1.0

    @cached_property
    def goodness(self) -> Goodness:
        """Over the cells, which tile all the observables."""
        spectrum = self.likelihood.spectrum
        beyond_limit = (int(spectrum.limited), 0)
        return Goodness(
            contents=np.pad(spectrum.contents[spectrum.fitted], beyond_limit),
            expected=np.pad(self.likelihood.expected(self.parameters)[0], beyond_limit),
            precision=spectrum.precision,
            parameters=len(self.parameters),
            pooled=spectrum.pooled,
        )

    @cached_property
    def first_goodness(self) -> Goodness:
        """Over the bins of the first observable alone."""
        by_bin, cells = self.likelihood.spectrum.cells.by_bin, self.goodness
        weights = cells.expected + 1e-300
        return replace(
            cells,
            contents=by_bin(cells.contents),
            expected=by_bin(cells.expected),
            precision=by_bin(weights * cells.precision) / by_bin(weights),
            slack=self.likelihood.spectrum.slack,
        )

    @property
    def is_monotonic(self) -> bool:
        """Whether the first observable's mean keeps its direction, save for a plateau."""
        away = self.regressions[0] * np.sign(self.likelihood.spectrum.cells.edges[-1])
        return bool(np.all(np.maximum.accumulate(away) - away < _MOST_TURN * self.first_widths))

    @property
    def is_flat(self) -> bool:
        """Whether that mean moves so little that the kernel's width makes the whole spectrum."""
        curves = self.likelihood.curves
        far = np.interp(curves.reach, nodes(curves.count) ** 2, self.regressions[0])
        span = (far - self.knee) * np.sign(self.likelihood.spectrum.cells.edges[-1])
        return bool(span < _LEAST_SPAN * self.first_widths[0])


def descend(likelihood: Likelihood, start: Array, pile_up: float = 0.0) -> KernelFit:
    """Go from the kernel nearest to `start` to the minimum, by damped Fisher scoring."""
    parameters = likelihood.join(likelihood.curves.nearest(start), pile_up)
    damping, converged = 1e-4, False
    # A kernel that has shrunk to a point has a singular Fisher matrix.
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        cost, gradient, fisher = likelihood.expand(parameters)
        if not np.isfinite(cost + fisher.sum()):
            raise np.linalg.LinAlgError
        costs: list[float] = []
        for _ in range(_MOST_STEPS):
            if len(costs) >= _STALLED_STEPS and costs[-_STALLED_STEPS] - cost <= 5 * _TOLERANCE:
                break
            costs.append(cost)
            # The share of pile-up is held at 0 while the gradient would make it negative.
            free = np.ones(len(parameters), bool)
            free[-1] = not (likelihood.has_pile_up and parameters[-1] <= 0 and gradient[-1] > 0)
            slope, curvature = gradient[free], fisher[np.ix_(free, free)]
            if converged := bool(slope @ np.linalg.solve(curvature, slope) < _TOLERANCE):
                break
            step = -np.linalg.solve(curvature + damping * np.diag(np.diag(curvature)), slope)
            trial = parameters.copy()
            trial[free] += step
            if likelihood.has_pile_up:
                trial[-1] = max(trial[-1], 0)
            new_cost, new_gradient, new_fisher = likelihood.expand(trial)
            gain = (cost - new_cost) / -(2 * slope @ step + step @ curvature @ step)
            if gain > 0 and np.isfinite(new_fisher.sum()):
                parameters, cost, gradient, fisher = trial, new_cost, new_gradient, new_fisher
                damping *= max(0.1, 1 - (2 * gain - 1) ** 3)
            else:
                damping = max(5 * damping, 1e-7)
        return KernelFit(likelihood, parameters, np.linalg.inv(fisher), cost, converged)
    return KernelFit(likelihood, parameters, np.diag(1 / likelihood.prior), np.inf, False)


def refit(fit: KernelFit, **changes: Any) -> KernelFit:
    """Descend from a fit's kernel, in its likelihood with some fields changed."""
    return descend(replace(fit.likelihood, **changes), fit.regressions, fit.pile_up)


def polish(fit: KernelFit) -> KernelFit:
    """Let MINUIT finish a descent, judge it, and give the covariance."""
    if not np.isfinite(fit.cost):
        return fit
    likelihood, size = fit.likelihood, len(fit.parameters)
    values, vectors = np.linalg.eigh(fit.covariance)
    whiten = vectors * np.sqrt(np.abs(values))

    @cache
    def expand(*at: float) -> tuple[float, Array, Array]:
        """The cost, its gradient and its Hessian. Where it has no value, a wall stands in."""
        z = np.array(at)
        cost, gradient, fisher = likelihood.expand(fit.parameters + whiten @ z)
        if not np.isfinite(cost + fisher.sum()):
            return fit.cost + 1e3 * (1 + z @ z), 2e3 * z, 2e3 * np.eye(size)
        return cost, 2 * gradient @ whiten, 2 * whiten.T @ fisher @ whiten

    slope, curvature = (lambda z: expand(*z)[1]), (lambda z: expand(*z)[2])
    minuit = Minuit(lambda z: expand(*z)[0], np.zeros(size), grad=slope, hessian=curvature)
    minuit.strategy, minuit.errors = 0, 1.0
    minuit.tol = 500 * 5 * _TOLERANCE  # MIGRAD's goal is 0.002 tol
    with np.errstate(all="ignore"):
        minuit.migrad(ncall=60, iterate=1)
    if minuit.covariance is None or minuit.fval is None or minuit.fval > fit.cost + _TOLERANCE:
        return fit
    parameters = fit.parameters + whiten @ np.array(minuit.values)
    covariance = whiten @ np.array(minuit.covariance) @ whiten.T
    return KernelFit(likelihood, parameters, covariance, minuit.fval, minuit.valid)
