"""How the kernel's mean and covariance depend on c_b: Eqs. 11 and 12.

The polynomials are written in the Legendre basis, which spans the same curves as the paper's powers
and keeps the fit well conditioned. A set of curves maps parameters of shape (..., parameters) to
regressions (see `kernel.to_regressions`) of shape (..., columns, nodes).
"""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.legendre import legvander

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.kernel.geometry import node_weights, nodes
from impaqmd.recon.kernel.kernel import from_regressions

Degrees = tuple[int, int]  # Of the polynomials for the means, and for the covariances.
_BENDING = 1.2
"""The prior on the higher terms of a falling first observable's mean is this over the cube of their
degree. It keeps the fits of a weak knee from bending every way. Set on the blur's runs."""


@dataclass(frozen=True)
class Curves:
    """Eq. 11, and a covariance that is always positive definite and grows with the means.

    A spectrum shows the fluctuations across its ridge everywhere, but those along it only at the
    knee. So the first observable's variance is its mean times a constant, and the slopes of the
    others on it are held near constants. The polynomials of Eq. 12 act on the rest.
    """

    degrees: Degrees
    count: int  # The number of nodes.
    reach: float  # The centrality up to which the spectrum is fitted.
    scale: tuple[float, ...]  # The size of each observable.
    exponential: tuple[bool, ...]  # Which means follow Eq. 11. The others are plain polynomials.
    _: KW_ONLY
    first_degree: int = 0  # Of a polynomial on the first observable's variance too.
    plateau: float | None = None  # A centrality from which on every curve is constant.
    saturating: bool = False
    """For a first observable that rises or may be negative: whether its variance follows the slope
    of its mean, and vanishes where that saturates, as a bounded sum does. Else it is constant."""

    @property
    def size(self) -> int:
        return len(self.scale)

    @property
    def column_degrees(self) -> list[int]:
        """The degree of the polynomial behind each column of the regressions."""
        n, m = self.degrees
        slopes = self.size * (self.size - 1) // 2
        return [n] * self.size + [self.first_degree] + [m] * (self.size - 1 + slopes)

    @cached_property
    def prior_widths(self) -> Array:
        """Of a Gaussian about 0 on each parameter: narrower for higher terms. By hand."""
        on_first = np.tril_indices(self.size, -1)[1] == 0
        linear = [3.0] * self.size + [0.3] + [1.0] * (self.size - 1)
        linear += [0.05 if first else 0.3 for first in on_first]
        columns = zip(linear, self.column_degrees, strict=True)
        widths = np.concatenate([[10.0, *width / np.arange(1, n + 1) ** 2] for width, n in columns])
        if self.exponential[0]:
            widths[2 : self.degrees[0] + 1] = _BENDING / np.arange(2, self.degrees[0] + 1) ** 3
        return widths

    def regressions(self, parameters: Array) -> Array:
        return self._to_regressions(np.tensordot(parameters, self._design, 1))

    def derivatives(self, parameters: Array) -> Array:
        """d regressions / d parameters, exact to rounding, by a step along the imaginary axis."""
        return self.regressions(parameters + 1e-30j * np.eye(len(parameters))).imag * 1e30

    def continued(self, parameters: Array, ranks: Array, means: Array) -> Array:
        """The regressions, with the means beyond `reach` bent to follow the measured ones.

        `means`, of shape (observables, ranks), are those of the events at each rank.
        """
        c, polynomials = nodes(self.count) ** 2, np.tensordot(parameters, self._design, 1)
        for row, measured in zip(polynomials, self._mean_polynomials(means), strict=False):
            change = measured - np.interp(ranks, c, row)
            change -= np.interp(self.reach, ranks, change)
            row += np.clip(np.interp(c, ranks, change), -2, 2) * (c > self.reach)
        return self._to_regressions(polynomials)

    def nearest(self, regressions: Array) -> Array:
        """The parameters whose curves come closest to regressions with any number of nodes."""
        given = nodes(regressions.shape[1])
        target = np.array([np.interp(nodes(self.count), given, row) for row in regressions])
        weight = np.sqrt(node_weights(self.count)) * (nodes(self.count) ** 2 < self.reach)
        design = (self._design * weight).reshape(len(self._design), -1)
        normal = design @ design.T + np.diag(1e-6 / self.prior_widths**2)
        return np.linalg.solve(normal, design @ (self._from_regressions(target) * weight).ravel())

    @cached_property
    def _design(self) -> Array:
        """What each parameter adds to the polynomials: shape (parameters, columns, nodes).

        Beyond `reach`, those of the means go on straight, and the others stay constant.
        """
        t = nodes(self.count) ** 2 / self.reach
        if self.plateau is not None:
            t = 1 - np.maximum(1 - t * self.reach / self.plateau, 0) ** 2
        order = np.arange(max(self.column_degrees) + 1)
        held = legvander(2 * np.minimum(t, 1) - 1, order[-1]).T
        straight = held + np.outer(order * (order + 1), np.maximum(t - 1, 0))
        own, rows = np.eye(len(self.column_degrees))[:, :, None], []
        for k, degree in enumerate(self.column_degrees):
            rows.extend(own[k] * (straight if k < self.size else held)[: degree + 1, None])
        return np.array(rows)

    def _means(self, polynomials: Array) -> Array:
        """Eq. 11, of shape (..., observables, nodes)."""
        means, log = polynomials[..., : self.size, :], np.array(self.exponential)[:, None]
        return np.exp(means, out=means.copy(), where=log) * np.array(self.scale)[:, None]

    def _mean_polynomials(self, regressions: Array) -> Array:
        """The reverse of `_means`."""
        means = regressions[: self.size] / np.array(self.scale)[:, None]
        return np.where(np.array(self.exponential)[:, None], np.log(np.maximum(means, 1e-4)), means)

    def _to_regressions(self, polynomials: Array) -> Array:
        log_unit, slope_unit = self._units(polynomials[..., : self.size, :])
        variances = polynomials[..., self.size : 2 * self.size, :] + log_unit
        slopes = polynomials[..., 2 * self.size :, :] * slope_unit
        return np.concatenate([self._means(polynomials), variances, slopes], axis=-2)

    def _from_regressions(self, regressions: Array) -> Array:
        means = self._mean_polynomials(regressions)
        log_unit, slope_unit = self._units(means)
        variances = regressions[self.size : 2 * self.size] - log_unit
        return np.vstack([means, variances, regressions[2 * self.size :] / slope_unit])

    def _units(self, mean_polynomials: Array) -> tuple[Array, Array]:
        """The natural sizes, at each node, of the logarithmic variances and of the slopes."""
        log_scale = np.log(self.scale)[:, None]
        growth = mean_polynomials * np.array(self.exponential)[:, None]
        if self.saturating:
            slope = np.gradient(mean_polynomials[..., 0, :], nodes(self.count) ** 2, axis=-1)
            growth[..., 0, :] = np.log(slope**2 + 0.1**2) / 2
        later, earlier = np.nonzero(np.tri(self.size, k=-1))  # Of each slope.
        log_width = log_scale + growth / 2
        return 2 * log_scale + growth, np.exp(log_width[..., later, :] - log_width[..., earlier, :])


@dataclass(frozen=True)
class PaperCurves(Curves):
    """Eqs. 11 and 12 as they stand, for one or two observables."""

    sign: float = 1.0  # Of the covariance of the two observables.

    @property
    def column_degrees(self) -> list[int]:
        return [self.degrees[0]] * self.size + [self.degrees[1]] * (2 * self.size - 1)

    @cached_property
    def prior_widths(self) -> Array:
        """These only keep a fit from running away."""
        return np.full(sum(self.column_degrees) + len(self.column_degrees), 30.0)

    def _to_regressions(self, polynomials: Array) -> Array:
        rows = list(np.moveaxis(self._means(polynomials), -2, 0))
        log_11, *rest = np.moveaxis(polynomials[..., self.size :, :], -2, 0)
        rows.append(log_11 + 2 * np.log(self.scale[0]))
        if rest:
            log_22, log_12 = rest
            # Eq. 12 allows correlations above 1, which are rounded off just below it.
            free = 1 - np.exp(2 * log_12 - log_11 - log_22)
            free = (free + np.sqrt(free**2 + 1e-4)) / 2
            rows.append(log_22 + np.log(free) + 2 * np.log(self.scale[1]))
            rows.append(self.sign * np.exp(log_12 - log_11) * self.scale[1] / self.scale[0])
        return np.stack(rows, axis=-2)

    def _from_regressions(self, regressions: Array) -> Array:
        covariance = from_regressions(regressions, self.size)[1] / np.outer(self.scale, self.scale)
        elements = [(0, 0), (1, 1), (0, 1)][: 2 * self.size - 1]
        logs = [np.log(np.abs(covariance[:, i, j]) + 1e-12) for i, j in elements]
        return np.vstack([self._mean_polynomials(regressions), *logs])
