"""Weighted means of columns in groups of events, as ROOT's TProfile has, with their covariance."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csc_array

from impaqmd.files.names import find_column
from impaqmd.recon.analysis.estimate import Estimate, own_name
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import histogram

FEWEST_EVENTS = 30  # With fewer, the error of a mean is too uncertain to judge by.
_FEWEST_COUNTS = 10  # Likewise for the counts that the smaller sample should have in a bin.
_BLOCK = 1 << 19  # Values that are summed at a time: 4 MB, which stay in a core's cache.


class Column(NamedTuple):
    """A number for each event, or a histogram. Its means have one row, or one for each bin."""

    name: str
    unit: str
    edges: Array  # Of the histogram, or of the distribution of the number.
    is_histogram: bool = False

    @property
    def rows(self) -> int:
        return len(self.edges) - 1 if self.is_histogram else 1


class Part(NamedTuple):
    """Some events, or the filled bins of a histogram."""

    rows: Array  # Their places in their table.
    columns: list[Array]  # A value is NaN where the event is not to count in that column.
    weights: Array
    observables: Array  # Shape (events, observables), corrected as the result asks.
    b: Array | float = np.nan  # True in a simulation, and estimated in data [fm].
    variances: Array | None = None  # Of the weights, if they are not their squares.


@dataclass(frozen=True, kw_only=True, eq=False)
class Means:
    """Arrays have the shape (rows, groups), and are NaN where a group is empty."""

    columns: list[Column]
    mean: Array
    std: Array
    weight: Array  # Of the events that have a value.
    events: Array  # How many unweighted events they are worth: infinitely many without errors.
    b: Array  # Their mean b [fm].
    hidden_b: Array  # In a simulation, the part of it that their observables do not show.
    covariance: Array  # The statistical one, of shape (groups, rows, rows).
    distributions: list[Array]  # Each column's weight in its bins, with under- and overflow.
    doubts: Sequence[Estimate] = ()  # In classes: their mean b, variance of b and share of bias.
    response: Sequence[Array] = ()  # How a simulation's means change with each of the `doubts`.
    notes: list[str] = field(default_factory=list)

    @property
    def error(self) -> Array:
        """The standard error of each mean."""
        return np.sqrt(np.einsum("kjj->jk", self.covariance).clip(0)) + 0 * self.mean

    def column(self, name: str) -> Column:
        """The one that a user means by this `name`."""
        columns = {column.name: column for column in self.columns}
        return columns[find_column(name, columns, "this comparison")]

    def first_row(self, column: Column) -> int:
        return sum(x.rows for x in takewhile(lambda x: x.name != column.name, self.columns))

    def judged_against(self, other: "Means") -> Array:
        """Which means have enough events in both to be compared."""
        fewer, columns = np.minimum(self.events, other.events), self.columns
        is_bin = np.repeat([x.is_histogram for x in columns], [x.rows for x in columns])[:, None]
        is_sparse = is_bin & (np.maximum(self.mean, other.mean) * fewer < _FEWEST_COUNTS)
        return (fewer >= FEWEST_EVENTS) & ~is_sparse

    def estimate(self, name: str | None = None) -> Estimate:
        """The means of a column, or of all. A simulation's systematic errors are those of b."""
        at: int | slice = slice(None)
        if name is not None:
            row = self.first_row(column := self.column(name))
            at = slice(row, row + column.rows) if column.is_histogram else row
        roots = self._roots[:, at]
        scatter = block_diag(*roots).reshape(*roots.shape[:-1], self.mean.size)
        shifts = {own_name("statistics", self.mean): np.moveaxis(scatter, 0, -2)}
        for response, doubt in zip(self.response, self.doubts, strict=False):
            shifts |= (response[at] * doubt).shifts
        return Estimate(self.mean[at], shifts)

    @cached_property
    def _roots(self) -> Array:
        """The square root of each group's covariance."""
        scale = np.where(self.error > 0, self.error, 1).T[:, :, None]  # Sizes may differ vastly.
        sizes, axes = np.linalg.eigh(self.covariance / scale / scale.mT)
        return scale * axes * np.sqrt(sizes.clip(0))[:, None]


class Profile:
    """The sums that give `Means`, filled a part at a time.

    A `brief` one has no covariance and no distributions, which would be large for many groups.
    """

    def __init__(self, columns: Sequence[Column], groups: int, *, brief: bool = False) -> None:
        self._columns, self._brief = list(columns), brief
        self._column_of = np.repeat(np.arange(len(columns)), [x.rows for x in columns])
        rows = len(self._column_of)
        self._origin = np.full(rows, np.nan)  # It is taken off, so that squares keep their digits.
        self._counts = np.zeros((4, groups, len(columns)))  # Of `add`'s factors.
        self._powers = np.zeros((2, groups, rows))  # Of weight * value, and weight * value^2.
        size = 0 if brief else rows + len(columns)
        self._products = np.zeros((groups, size, size))
        self._distributions = [np.zeros((groups, len(x.edges) + 1)) for x in columns]

    def add(self, group: Array, part: Part, hidden_b: Array | float = np.nan) -> None:
        weights, size = part.weights, _BLOCK // len(self._origin)
        variances = weights**2 if part.variances is None else part.variances
        factors = np.array([weights, variances, weights * part.b, weights * hidden_b])
        for at in (slice(start, start + size) for start in range(0, len(group), size)):
            values = np.column_stack([x[at] for x in part.columns]).astype(float, copy=False)
            self._add_block(group[at].astype(np.intp), values, factors[:, at])

    def _add_block(self, group: Array, values: Array, factors: Array) -> None:
        first_rows = np.unique(self._column_of, return_index=True)[1]
        finite, groups = np.isfinite(values), len(self._products)
        valued = finite[:, first_rows].astype(float)
        for k, column in enumerate(self._columns):
            if not (self._brief or column.is_histogram):
                table = self._distributions[k]
                bins = np.searchsorted(column.edges, values[:, first_rows[k]], "right")
                table += histogram((group, bins), table.shape, factors[0] * valued[:, k])
        for row in np.flatnonzero(np.isnan(self._origin) & finite.any(axis=0)):
            self._origin[row] = np.median(values[finite[:, row], row])
        values = np.where(finite, values - self._origin, 0)

        places = group, np.arange(len(group) + 1)
        sums = [csc_array((x, *places), (groups, len(group))) for x in factors]
        self._counts += [by_group @ valued for by_group in sums]
        self._powers += [sums[0] @ values, sums[0] @ values**2]
        if not self._brief:
            both = np.hstack([values, valued]) * np.sqrt(factors[1])[:, None]
            for k in np.flatnonzero(np.bincount(group)).tolist():
                members = both.compress(group == k, axis=0)
                self._products[k] += members.T @ members

    @np.errstate(all="ignore")
    def means(self) -> Means:
        weight, variance, b, hidden_b = self._counts.mT[:, self._column_of]
        mean, square = self._powers.mT / weight
        events = np.where(weight > 0, weight / variance * weight, 0)
        bessel, covariance = 1 / (1 - 1 / events.clip(2)), self._products
        if not self._brief:
            # The products are of the values and of whether they exist, which gives the deviations'.
            rows, centre = np.arange(len(mean)), np.nan_to_num(mean.T)
            valued = len(rows) + self._column_of
            covariance = covariance[:, rows] - centre[:, :, None] * covariance[:, valued]
            covariance = covariance[:, :, rows] - centre[:, None] * covariance[:, :, valued]
            scale = np.where(weight > 0, np.sqrt(bessel) / weight, 0).T
            covariance *= scale[:, :, None] * scale[:, None]
        return Means(
            columns=self._columns,
            mean=self._origin[:, None] + mean,
            std=np.sqrt((square - mean**2).clip(0) * bessel),
            weight=weight,
            events=events,
            b=b / weight,
            hidden_b=hidden_b / weight,
            covariance=covariance,
            distributions=self._distributions,
        )
