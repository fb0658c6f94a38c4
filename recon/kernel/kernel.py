"""The fluctuation kernel P(X | b), as a table of means and covariances against b.

Equation numbers here and in the rest of `recon` are those of "Bayesian reconstruction of impact
parameter distributions from two observables for intermediate energy heavy ion collisions".
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Family
from impaqmd.recon.kernel.families import cumulative
from impaqmd.recon.kernel.geometry import Distribution, Geometry, node_weights, nodes
from impaqmd.report import Printable, Section

Selection = Callable[[Mapping[str, Array]], Array]  # From observables by name to which pass.
_PRINTED_CENTRALITIES = np.array([0, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8])
_MOST_LEVELS = 4096  # Of the first observable: far finer than any kernel is wide.
_DRAWS = 500_000  # Pairs of draws in an acceptance, which is then good to about 0.1%.
_BLOCK = 4096  # Events at once, so that their posteriors stay in the processor's cache.


class PosteriorTables(NamedTuple):
    """All that P(node | X) is computed from, here and in the exported C++ header."""

    lowest: Array  # Each observable is clipped to the range from here to `highest`.
    highest: Array
    borders: Array  # Between the levels of the first observable.
    possible: Array  # Shape (levels, nodes): whether the node can give the level at all.
    log_first: Array  # Shape (levels, nodes): the logarithm of P(level | node) P(node).
    log_widths: Array  # At each node, the sum of the logarithms of the later observables' widths.
    residuals: list[Array]
    """For each later observable, the matrix of shape (observables + 1, nodes) that takes
    (X - mean[0], 1) to its distance from its regression, in units of sqrt(2) widths."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Kernel(Printable):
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
        rows = np.unique(np.abs(self.centrality - _PRINTED_CENTRALITIES[:, None]).argmin(axis=1))
        labels = ["centrality", *(f"{c:.1%}" for c in self.centrality[rows])]
        table = spread_table(labels, self.names, self.mean[rows], self.covariance[rows])
        text = f"Mean ± standard deviation at fixed b. {self.names[0]} has a {self.family} shape."
        return [Section("Fluctuation kernel", [text], table)]

    @cached_property
    def regressions(self) -> Array:
        return to_regressions(self.mean, self.covariance)

    def below(self, edges: Array) -> Array:
        """P(x1 < edge | c_b), of shape (edges, nodes), without the `correction`."""
        return cumulative(self.family, edges, self.mean[:, 0], self.covariance[:, 0, 0])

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

        The first observable is summed over. The others are drawn, always from the same seed, in
        pairs on either side of their regression.
        """
        levels, table = self._level_table
        level, node = np.nonzero(table > 1e-9)
        size, random = len(self.names), np.random.default_rng(0)
        draws = 1 if size == 1 else 2 * (_DRAWS // len(level) + 1)
        level, node = np.repeat(level, draws), np.repeat(node, draws)
        x, chain = [levels[level]], self.regressions
        for k in range(1, size):
            z = np.outer(random.standard_normal(len(level) // 2), [1, -1]).ravel()
            value = chain[k, node] + z * np.exp(chain[size + k] / 2)[node]
            for j, slope in enumerate(chain[slope_columns(size, k)]):
                value += slope[node] * (x[j] - chain[j, node])
            x.append(np.rint(value) if self.integer and self.integer[k] else value)
        passed = selection(dict(zip(self.names, x, strict=True)))
        return np.bincount(node, table[level, node] * passed, len(self.mean)) / draws

    def posteriors(
        self, values: Array, *, later_power: float | None = None, kind: type = np.float32
    ) -> Iterator[Array]:
        """P(node | X) for events of shape (events, observables), some thousands at a time.

        With a `later_power`, the later observables' likelihood is raised to that power, and in the
        pooled periphery left out. Only the first one's spectrum is matched there, so the others
        would claim a precision never fitted.
        """
        tables, power = self.posterior_tables, 1.0 if later_power is None else later_power
        log_widths = power * tables.log_widths[:, None]
        log_first: Array = (tables.log_first.T - log_widths).astype(kind, "C")
        residuals = [(matrix.T * np.sqrt(power)).astype(kind) for matrix in tables.residuals]
        values = np.clip(values.T, tables.lowest[:, None], tables.highest[:, None], order="C")
        level = np.searchsorted(tables.borders, values[0])
        first_alone = self.pooled(values[0]) & (later_power is not None)
        centred: Array = np.ones((len(self.names) + 1, len(level)), kind)
        centred[:-1] = values - self.mean[0, :, None]
        centred *= ~first_alone
        # Events run along the rows. If they come sorted, a block needs only some of the nodes.
        for start in range(0, len(level), _BLOCK):
            at = slice(start, start + _BLOCK)
            used = np.flatnonzero(tables.possible[level[at].min() : level[at].max() + 1].any(0))
            near = slice(used[0], used[-1] + 1)
            p: Array = np.zeros((len(self.mean), len(level[at])), kind)
            log_p = np.take(log_first[near], level[at], axis=1, out=p[near], mode="clip")
            if first_alone[at].any():
                log_p += log_widths[near].astype(kind) * first_alone[at]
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

    @cached_property
    def posterior_tables(self) -> PosteriorTables:
        levels, table = self._level_table
        possible, factor = table > 1e-13, np.linalg.cholesky(self.covariance)
        log_table = np.where(possible, np.log(np.maximum(table, 1e-13)), -1e4)
        whitening = np.linalg.inv(factor)[:, 1:] / np.sqrt(2)
        offsets = whitening @ (self.mean[0] - self.mean)[..., None]
        return PosteriorTables(
            *self._support,
            borders=(levels[1:] + levels[:-1]) / 2,
            possible=possible,
            log_first=log_table + np.log(node_weights(len(self.mean))),
            log_widths=np.log(np.linalg.diagonal(factor)[:, 1:]).sum(axis=1),
            residuals=list(np.dstack([whitening, offsets]).transpose(1, 2, 0)),
        )

    @property
    def levels(self) -> Array:
        """The values of the first observable that a posterior tells apart. It takes the nearest."""
        return self._level_table[0]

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
        """The lowest and the highest value that each observable can take, for a skewed kernel."""
        width = np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))
        return (self.mean - 6 * width).min(axis=0), (self.mean + 8 * width).max(axis=0)

    @cached_property
    def _level_table(self) -> tuple[Array, Array]:
        """Finely spaced values of the first observable, and P(value | c_b) at each node."""
        low, high = (float(end[0]) for end in self._support)
        if self.family != "gaussian":
            low = max(low, 0.0)
        if self.integer and self.integer[0] and high - low < _MOST_LEVELS:
            levels = np.arange(np.floor(low), high + 1)
        else:
            levels = np.linspace(low, high, _MOST_LEVELS)
        edges = np.concatenate([[-np.inf], (levels[1:] + levels[:-1]) / 2, [np.inf]])
        table = np.maximum(np.diff(self.below(edges), axis=0), 0)
        possible = table.max(axis=1) > 1e-10
        levels, table = levels[possible], table[possible]
        if self.correction is not None:
            points, *factors = self.correction
            table *= np.exp([np.interp(levels, points, row) for row in factors]).T
        return levels, table / table.sum(axis=0)


def spread_table(
    labels: Sequence[str], names: Sequence[str], mean: Array, covariance: Array
) -> list[list[str]]:
    """A header and rows of text: a column of `labels`, then each observable's mean and width."""
    widths = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    rows = [list(map("{:.4g} ± {:.2g}".format, *pair)) for pair in zip(mean, widths, strict=True)]
    return [[label, *row] for label, row in zip(labels, [names, *rows], strict=True)]


def slope_columns(size: int, k: int) -> slice:
    """Where the regressions of `size` observables hold the slopes of the kth on those before it."""
    start = 2 * size + k * (k - 1) // 2
    return slice(start, start + k)


def to_regressions(mean: Array, covariance: Array) -> Array:
    """A kernel as a chain of regressions, of shape (columns, nodes).

    The columns are the means, the logarithms of each observable's variance given those before it,
    and its slopes on them. Any such numbers stand for a positive definite covariance.
    """
    factor = np.linalg.cholesky(covariance)
    width = np.diagonal(factor, axis1=1, axis2=2)
    slopes = -np.linalg.inv(factor / width[:, None, :])
    return np.hstack([mean, 2 * np.log(width), slopes[:, *np.tril_indices(mean.shape[1], -1)]]).T


def from_regressions(regressions: Array, size: int) -> tuple[Array, Array]:
    """The means and covariances that the regressions of `size` observables stand for."""
    chain = np.tile(np.eye(size), (regressions.shape[1], 1, 1))
    chain[:, *np.tril_indices(size, -1)] = -regressions[2 * size :].T
    factor = np.linalg.inv(chain) * np.exp(regressions[size : 2 * size] / 2).T[:, None, :]
    return regressions[:size].T, factor @ factor.transpose(0, 2, 1)
