"""Small statistics of weighted events: ranks, histograms and profiles."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from impaqmd.recon.base.arrays import Array, blocks


def subsample(values: Array, most: int) -> Array:
    """A view of at most `most` evenly spaced rows. Arrays of one length give the same rows."""
    return values[:: len(values) // most + 1]


def is_count(values: Array) -> bool:
    """Whether all values are whole numbers."""
    return bool(np.array_equal(values, np.rint(values)))


def running_total(weights: Array) -> Array:
    """The weight before each edge of consecutive bins, from 0 to the total."""
    return np.append(0, np.cumsum(weights))


def midranks(weights: Array) -> Array:
    """The weight before the middle of each of consecutive bins, or of sorted events."""
    return np.cumsum(weights) - weights / 2


def weighted_quantile(values: Array, shares: Array | Sequence[float], weights: Array) -> Array:
    """The least values at or below which the `shares` of the weight lie, along the first axis."""
    return np.quantile(values, shares, axis=0, method="inverted_cdf", weights=weights)


class Ranks(NamedTuple):
    """A sample's distribution function, which no unit or rising function of the values changes."""

    values: Array  # The distinct values, rising.
    ranks: Array  # The share of the weight before the middle of each, so that ties have one rank.
    through: Array  # The share of the weight at or below each.

    @classmethod
    def of(cls, values: Array, weights: Array | None = None) -> Self:
        distinct, level = np.unique(values, return_inverse=True)
        shares = np.bincount(level, weights) / (len(values) if weights is None else weights.sum())
        return cls(distinct, midranks(shares), np.cumsum(shares))

    def rank(self, values: Array) -> Array:
        """The rank of any values, from 0 to 1."""
        return np.interp(values, self.values, self.ranks)

    def value(self, ranks: Array) -> Array:
        """The quantiles at `ranks`, interpolated between the sample's values."""
        return np.interp(ranks, self.ranks, self.values)


def histogram(indices: tuple[Array, ...], shape: tuple[int, ...], weights: Array | None) -> Array:
    """The weight at each combination of bin indices. An index of -1 counts as the last."""
    total = np.zeros(np.prod(shape))
    for block in blocks(len(indices[0])):
        flat = np.ravel_multi_index([index[block] for index in indices], shape, "wrap")
        total += np.bincount(flat, None if weights is None else weights[block], len(total))
    return total.reshape(shape)


def group_means(group: Array, values: Array, weights: Array | None, groups: int = 0) -> Array:
    """The weighted mean of `values` in each group, or NaN where a group has no weight."""
    sums = np.bincount(group, values if weights is None else weights * values, groups)
    with np.errstate(divide="ignore", invalid="ignore"):
        return sums / np.bincount(group, weights, groups)


class Profile:
    """Weighted means and widths of several columns in groups of events, as ROOT's TProfile has.

    It is filled a batch at a time. Its results have the shape (columns, groups), and are NaN for a
    group with no events. Each column that has `edges` is also histogrammed.
    """

    def __init__(self, columns: int, groups: int, edges: Sequence[Array] = ()) -> None:
        self._sums = np.zeros((2, 3, columns, groups))
        """Of the weights and of their variances, times the powers 0 to 2 of the value."""
        self._origin = np.full(columns, np.nan)
        """A typical value, which is taken off so that the squares keep their precision."""
        self.extremes = np.tile([np.inf, -np.inf], (columns, 1))
        """Each column's least and greatest value."""
        self.edges = edges
        self.histograms = [np.zeros((groups, len(borders) + 1)) for borders in edges]
        """Of shape (groups, bins), with under- and overflow."""

    def add(
        self, group: Array, values: Array, weights: Array, variances: Array | None = None
    ) -> None:
        """Take in `values` of shape (columns, events). Those that are NaN are passed over."""
        groups, group = self._sums.shape[-1], group.astype(np.intp)
        both = np.array([weights, weights**2 if variances is None else variances])
        for k, column in enumerate(values):
            finite = np.isfinite(column)
            at, y, w = (x if finite.all() else x[..., finite] for x in (group, column, both))
            if not len(y):
                continue
            if self.edges:
                table = self.histograms[k]
                cell = at * table.shape[1] + np.searchsorted(self.edges[k], y, "right")
                table += np.bincount(cell, w[0], table.size).reshape(table.shape)
            least, greatest = self.extremes[k]
            self.extremes[k] = y.min(initial=least), y.max(initial=greatest)
            if np.isnan(self._origin[k]):
                self._origin[k] = np.median(y)
            y = y - self._origin[k]
            for power in range(3):
                self._sums[:, power, k] += [np.bincount(at, row, groups) for row in w]
                w = w * y

    @property
    def weight(self) -> Array:
        return self._sums[0, 0]

    @property
    def events(self) -> Array:
        """How many unweighted events each group is worth: infinitely many if it has no errors."""
        with np.errstate(all="ignore"):
            return np.where(self.weight > 0, self.weight**2 / self._sums[1, 0], 0)

    @property
    def mean(self) -> Array:
        with np.errstate(all="ignore"):
            return self._origin[:, None] + self._sums[0, 1] / self.weight

    @property
    def std(self) -> Array:
        squares = self._squares_about_mean(self._sums[0])
        return np.sqrt(squares) / np.sqrt(np.where(self.weight > 0, self.weight, np.nan))

    @property
    def error(self) -> Array:
        """The standard error of the mean."""
        squares = self._squares_about_mean(self._sums[1])
        return np.sqrt(squares) / np.where(self.weight > 0, self.weight, np.nan)

    def _squares_about_mean(self, sums: Array) -> Array:
        """From the `sums` of the powers 0 to 2, with Bessel's correction."""
        centre = self.mean - self._origin[:, None]
        squares = sums[2] - 2 * centre * sums[1] + centre**2 * sums[0]
        return squares.clip(0) / (1 - 1 / self.events.clip(2))
