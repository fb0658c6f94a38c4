"""Weighted means of columns in groups of events, as ROOT's TProfile has, with their covariance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from impaqmd.recon.base.arrays import Array

_BLOCK = 1 << 19  # Values that are summed at a time: 4 MB, which stay in a core's cache.


class Column(NamedTuple):
    """A number for each event, or a histogram. A profile has a row for it, or for each bin."""

    name: str
    unit: str
    edges: Array  # Of the histogram, or of the distribution of the number.
    is_histogram: bool = False

    @property
    def rows(self) -> int:
        return len(self.edges) - 1 if self.is_histogram else 1


class Profile:
    """It is filled a batch at a time. Its results have the shape (rows, groups), or NaN if empty.

    A `brief` one has no covariance and no distributions, which would be large for many groups.
    """

    def __init__(self, columns: Sequence[Column], groups: int, *, brief: bool = False) -> None:
        self.columns, self._brief = list(columns), brief
        self._column_of = np.repeat(np.arange(len(columns)), [x.rows for x in columns])
        rows = len(self._column_of)
        self._origin = np.full(rows, np.nan)  # It is taken off, so that squares keep their digits.
        self._counts = np.zeros((4, groups, len(columns)))  # Of `add`'s factors.
        self._powers = np.zeros((2, groups, rows))  # Of weight * value, and weight * value^2.
        size = 0 if brief else rows + len(columns)
        self._products = np.zeros((groups, size, size))
        self.distributions = [np.zeros((groups, len(x.edges) + 1)) for x in columns]
        """The weight in each bin of a column of numbers, with under- and overflow."""
        self.extremes = np.tile([np.inf, -np.inf], (len(columns), 1))  # Of those numbers.

    def add(
        self,
        group: Array,
        columns: Sequence[Array],
        weights: Array,
        b: Array | float = np.nan,
        variances: Array | None = None,
        hidden_b: Array | float = np.nan,
    ) -> None:
        """Take in events. A column's value is NaN where the event is not to count in it."""
        variances = weights**2 if variances is None else variances
        factors = np.array([weights, variances, weights * b, weights * hidden_b])
        size = _BLOCK // len(self._origin)
        for at in (slice(start, start + size) for start in range(0, len(group), size)):
            values = np.column_stack([column[at] for column in columns]).astype(float, copy=False)
            self._add_block(group[at].astype(np.intp), values, factors[:, at])

    def _add_block(self, group: Array, values: Array, factors: Array) -> None:
        first_rows = np.unique(self._column_of, return_index=True)[1]
        finite, groups = np.isfinite(values), len(self._products)
        valued = finite[:, first_rows].astype(float)
        for k, column in enumerate(() if self._brief else self.columns):
            if not column.is_histogram:
                table, numbers = self.distributions[k], values[:, first_rows[k]]
                cell = group * table.shape[1] + np.searchsorted(column.edges, numbers, "right")
                table.flat += np.bincount(cell, factors[0] * valued[:, k], table.size)
                numbers, (least, greatest) = numbers[valued[:, k] > 0], self.extremes[k]
                self.extremes[k] = numbers.min(initial=least), numbers.max(initial=greatest)
        for row in np.flatnonzero(np.isnan(self._origin) & finite.any(axis=0)):
            self._origin[row] = np.median(values[finite[:, row], row])
        values = np.where(finite, values - self._origin, 0)

        places = group, np.arange(len(group) + 1)
        sums = [csc_array((x, *places), (groups, len(group))) for x in factors]
        self._counts += [by_group @ valued for by_group in sums]
        self._powers += [sums[0] @ values, sums[0] @ values**2]
        if not self._brief:
            both = np.hstack([values, valued]) * np.sqrt(factors[1])[:, None]
            for k in np.flatnonzero(np.bincount(group)):
                members = both.compress(group == k, axis=0)
                self._products[k] += members.T @ members

    @property
    def weight(self) -> Array:
        """That of the events that have a value."""
        return self._counts[0].T[self._column_of]

    @property
    def events(self) -> Array:
        """How many unweighted events they are worth: infinitely many if they have no errors."""
        with np.errstate(all="ignore"):
            return np.where(self.weight > 0, 1 / self._averaged(self._counts[1]) * self.weight, 0)

    @property
    def b(self) -> Array:
        """Their mean b."""
        return self._averaged(self._counts[2])

    @property
    def hidden_b(self) -> Array:
        """The part of it that their observables do not show."""
        return self._averaged(self._counts[3])

    @property
    def mean(self) -> Array:
        return self._origin[:, None] + self._averaged(self._powers[0])

    @property
    def std(self) -> Array:
        mean, square = map(self._averaged, self._powers)
        return np.sqrt((square - mean**2).clip(0) * self._bessel)

    @property
    def covariance(self) -> Array:
        """That of the means, of shape (groups, rows, rows). It is 0 where there are none."""
        rows = np.arange(len(self._origin))
        mean, valued = np.nan_to_num(self._averaged(self._powers[0]).T), len(rows) + self._column_of
        products = self._products[:, rows] - mean[:, :, None] * self._products[:, valued]
        products = products[:, :, rows] - mean[:, None] * products[:, :, valued]
        scale = (np.sqrt(self._bessel) / np.where(self.weight > 0, self.weight, np.inf)).T
        return products * scale[:, :, None] * scale[:, None]

    @property
    def error(self) -> Array:
        """The standard error of the mean."""
        return np.sqrt(np.einsum("kjj->jk", self.covariance).clip(0)) + 0 * self.mean

    @property
    def _bessel(self) -> Array:
        return 1 / (1 - 1 / self.events.clip(2))

    def _averaged(self, sums: Array) -> Array:
        """`sums` for each group and each row or column, over the weight."""
        by_row = sums.T if sums.shape[1] == len(self._origin) else sums.T[self._column_of]
        return by_row / np.where(self.weight > 0, self.weight, np.nan)
