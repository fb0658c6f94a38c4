"""Small statistics of weighted events: ranks, histograms and means."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from impaqmd.recon.base.arrays import Array, blocks

GOLDEN_RATIO = (5**0.5 - 1) / 2


def even_numbers(count: int) -> Array:
    """Numbers from 0 to 1, of which any stretch fills that interval more evenly than chance."""
    return (np.arange(count) + 0.5) * GOLDEN_RATIO % 1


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
