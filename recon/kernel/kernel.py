"""The fluctuation kernel P(X | b), as a table of means and covariances against b.

Equation numbers here and in the rest of `recon` are those of "Bayesian reconstruction of impact
parameter distributions from two observables for intermediate energy heavy ion collisions".
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Family
from impaqmd.recon.kernel.families import cumulative
from impaqmd.recon.kernel.geometry import Distribution, Geometry, node_weights, nodes
from impaqmd.report import Report, Section

Selection = Callable[[Mapping[str, Array]], Array]
"""Takes the observables by name, and says which events pass."""

_SHOWN = np.array([0, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8])  # The centralities that are printed.
_LEVELS = 4096
"""The first observable is resolved into at most this many values."""
_BLOCK = 4096
"""Events handled at once, so that their posteriors stay in the processor's cache."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Kernel(Report):
    """P(X | c_b) at the centralities `c_b = geometry.nodes(n) ** 2`.

    The first observable follows `family`. The others are Gaussian about a linear regression on
    those before them, so that the family "gaussian" is Eq. 10.

    >>> mean = 220 * np.exp(-4 * nodes(100)[:, None] ** 2)
    >>> kernel = Kernel(names=("n",), family="gamma", mean=mean, covariance=1.2 * mean[:, None])
    >>> round(kernel.distribution(lambda x: x["n"] >= 150, Geometry(b_max=14.7)).mean)
    3
    """

    names: tuple[str, ...]
    family: Family
    mean: Array
    """Shape (nodes, observables)."""
    covariance: Array
    """Shape (nodes, observables, observables)."""
    integer: tuple[bool, ...] = ()
    """Which observables are counts. Default: none."""
    correction: Array | None = None
    """A row of rising values of the first observable; then the logarithm of a factor on P(x1 | c_b)
    there, in a row for each node or in one for all. It makes the kernel give back the measured
    spectrum, pooled part and all, and the b of the classes."""
    border: float | None = None
    """Where the pooled periphery starts. A `correction` with one row of factors starts there."""

    @property
    def centrality(self) -> Array:
        """c_b at each node."""
        return nodes(len(self.mean)) ** 2

    def summary(self) -> Sequence[Section]:
        """Each observable's mean and standard deviation at some centralities."""
        rows = np.unique(np.abs(self.centrality - _SHOWN[:, None]).argmin(axis=1))
        first = ["centrality", *(f"{c:.1%}" for c in self.centrality[rows])]
        table = spread_table(first, self.names, self.mean[rows], self.covariance[rows])
        text = f"Mean ± standard deviation at fixed b. {self.names[0]} has a {self.family} shape."
        return [Section("Fluctuation kernel", [text], table)]

    @cached_property
    def local(self) -> Array:
        """The same table as regressions: see `to_local`."""
        return to_local(self.mean, self.covariance)

    def resolution(self, centrality: float) -> float:
        """The width of one event's posterior near a centrality, in units of b_max."""
        slope = np.gradient(self.mean, nodes(len(self.mean)), axis=0)
        information = np.vecdot(slope, np.linalg.solve(self.covariance, slope[..., None])[..., 0])
        return float(max(np.interp(centrality, self.centrality, information), 1.0) ** -0.5)

    def distribution(self, selection: Selection, geometry: Geometry) -> Distribution:
        """Eq. 18: P(b | selection)."""
        return geometry.distribution(self.acceptance(selection))

    def acceptance(self, selection: Selection) -> Array:
        """P(selection | c_b) at each node: the integral in the numerator of Eq. 18.

        The first observable is summed over. The others are drawn, always from the same seed.
        """
        levels, table = self._table
        level, node = np.nonzero(table > 1e-9)
        draws = 1 if len(self.names) == 1 else 2 * (500_000 // len(level) + 1)
        level, node = np.repeat(level, draws), np.repeat(node, draws)
        size, random = len(self.names), np.random.default_rng(0)
        x = [levels[level]]
        for k in range(1, size):
            z = np.outer(random.standard_normal(len(level) // 2), [1, -1]).ravel()
            value = self.local[k, node] + z * np.exp(self.local[size + k] / 2)[node]
            for j, slope in enumerate(self.local[slope_columns(size, k)]):
                value += slope[node] * (x[j] - self.local[j, node])
            x.append(np.rint(value) if self.integer and self.integer[k] else value)
        passed = selection(dict(zip(self.names, x, strict=True)))
        return np.bincount(node, table[level, node] * passed, len(self.mean)) / draws

    def posteriors(
        self, values: Array, *, trust: float | None = None, kind: type = np.float32
    ) -> Iterator[Array]:
        """P(node | X) for events of shape (events, observables), some thousands at a time.

        With a `trust`, the later observables' likelihood is raised to that power, and in the pooled
        periphery left out. Only the first one's spectrum is matched there, so the others would
        claim a precision never fitted.
        """
        size, power = len(self.names), 1.0 if trust is None else trust
        levels, table = self._table
        normalisation = power * self.local[size + 1 : 2 * size].sum(0)[:, None] / 2
        prior = np.log(node_weights(len(self.mean)))[:, None] - normalisation
        possible = table > 1e-13
        log_first = np.where(possible.T, np.log(np.maximum(table.T, 1e-13)), -1e4) + prior
        log_first, normalisation = log_first.astype(kind, "C"), normalisation.astype(kind)
        borders = (levels[1:] + levels[:-1]) / 2
        residuals = [(matrix.T * np.sqrt(power)).astype(kind) for matrix in self._residuals]
        values = np.clip(values.T, *(end[:, None] for end in self._support), order="C")
        level, pooled = np.searchsorted(borders, values[0]), self.pooled(values[0])
        centred: Array = np.ones((size + 1, len(level)), kind)
        centred[:size] = values - self.mean[0, :, None]
        if trust is not None:
            centred *= ~pooled
        # Events run along the rows. If they come sorted, a block needs only some of the nodes.
        for start in range(0, len(level), _BLOCK):
            at = slice(start, start + _BLOCK)
            used = np.flatnonzero(possible[level[at].min() : level[at].max() + 1].any(axis=0))
            near = slice(used[0], used[-1] + 1)
            p: Array = np.zeros((len(self.mean), len(level[at])), kind)
            log_p = np.take(log_first[near], level[at], axis=1, out=p[near], mode="clip")
            if trust is not None and pooled[at].any():
                log_p += normalisation[near] * pooled[at]
            for residual in residuals:
                distance = residual[near] @ centred[:, at]
                log_p -= np.square(distance, out=distance)
            log_p -= log_p.max(axis=0)
            np.exp(np.maximum(log_p, -40, out=log_p), out=log_p)
            log_p *= 1 / log_p.sum(axis=0)
            yield p.T

    def mean_centrality(self, values: Array, kind: type = np.float32) -> Array:
        """The posterior mean of c_b for each event, summed in numbers of this `kind`."""
        centrality: Array = self.centrality.astype(kind)
        parts = [p @ centrality for p in self.posteriors(values, kind=kind)]
        return np.concatenate([np.zeros(0), *parts])

    @property
    def levels(self) -> Array:
        """The values of the first observable that a posterior tells apart. It takes the nearest."""
        return self._table[0]

    def pooled(self, first: Array) -> Array:
        """Which values of the first observable lie in the pooled periphery."""
        rising, border = self.mean[-1, 0] > self.mean[0, 0], self.border
        if self.correction is not None and len(self.correction) == 2:
            border = self.correction[0, 0 if rising else -1]
        if border is None:
            return np.zeros(len(first), bool)
        return first > border if rising else first < border

    @cached_property
    def _support(self) -> tuple[Array, Array]:
        width = np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))
        return (self.mean - 6 * width).min(axis=0), (self.mean + 8 * width).max(axis=0)

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """Finely spaced values of the first observable, and P(value | c_b) at each node."""
        low, high = (float(end[0]) for end in self._support)
        low = low if self.family == "gaussian" else max(low, 0.0)
        if self.integer and self.integer[0] and high - low < _LEVELS:
            levels = np.arange(np.floor(low), high + 1)
        else:
            levels = np.linspace(low, high, _LEVELS)
        edges = np.concatenate([[-np.inf], (levels[1:] + levels[:-1]) / 2, [np.inf]])
        below = cumulative(self.family, edges, self.mean[:, 0], self.covariance[:, 0, 0])
        table = np.maximum(np.diff(below, axis=0), 0)
        possible = table.max(axis=1) > 1e-10
        levels, table = levels[possible], table[possible]
        if self.correction is not None:
            points, *factors = self.correction
            table *= np.exp([np.interp(levels, points, row) for row in factors]).T
        return levels, table / table.sum(axis=0)

    @cached_property
    def _residuals(self) -> list[Array]:
        """Matrices that take (X - mean[0], 1) to each later observable's residual / sqrt(2)."""
        size, matrices = len(self.names), []
        for k in range(1, size):
            rows = np.zeros((size + 1, len(self.mean)))
            rows[:k], rows[k] = -self.local[slope_columns(size, k)], 1
            rows[size] = -(rows[:size] * (self.mean - self.mean[0]).T).sum(axis=0)
            matrices.append(rows / np.sqrt(2 * np.exp(self.local[size + k])))
        return matrices


def spread_table(
    first: Sequence[str], names: Sequence[str], mean: Array, covariance: Array
) -> list[list[str]]:
    """A header and rows of text: the `first` column, then each observable's mean and width."""
    widths = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    rows = [
        names,
        *(list(map("{:.4g} ± {:.2g}".format, *x)) for x in zip(mean, widths, strict=True)),
    ]
    return [[cell, *row] for cell, row in zip(first, rows, strict=True)]


def slope_columns(size: int, k: int) -> slice:
    """Where a local table holds the slopes of observable k on those before it."""
    start = 2 * size + k * (k - 1) // 2
    return slice(start, start + k)


def to_local(mean: Array, covariance: Array) -> Array:
    """A kernel as a chain of regressions, of shape (columns, nodes).

    The columns are the means, the logarithms of each observable's variance given those before it,
    and its slopes on them. Any such numbers stand for a positive definite covariance.
    """
    factor = np.linalg.cholesky(covariance)
    width = np.diagonal(factor, axis1=1, axis2=2)
    slopes = -np.linalg.inv(factor / width[:, None, :])
    return np.hstack([mean, 2 * np.log(width), slopes[:, *np.tril_indices(mean.shape[1], -1)]]).T


def from_local(local: Array, size: int) -> tuple[Array, Array]:
    """The means and covariances of a local table of `size` observables."""
    chain = np.tile(np.eye(size), (local.shape[1], 1, 1))
    chain[:, *np.tril_indices(size, -1)] = -local[2 * size :].T
    factor = np.linalg.inv(chain) * np.exp(local[size : 2 * size] / 2).T[:, None, :]
    return local[:size].T, factor @ factor.transpose(0, 2, 1)
