"""How closely features follow b, measured in ranks, which no unit or gain can change."""

from typing import NamedTuple, Self

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import Ranks, group_means

CLOSE = 0.7  # The correlation of a feature that follows b closely: b explains half its variance.
_LOST = 0.2  # The correlation below which such a feature has stopped following b. By hand.
_SLICES = 12  # Of the estimate's rank: enough for a feature's means to follow a bent ridge.
_UNEVEN_BY_CHANCE = 0.025  # How unevenly features' noise changes between samples of one physics.


def own_ranks(values: Array, weight: Array) -> Array:
    """The rank of each event among all, from 0 to 1."""
    return Ranks.of(values, weight).rank(values)


class Ridge(NamedTuple):
    """How the rank of each feature follows that of the estimate."""

    correlation: Array
    unexplained: Array
    """The share of its variance that is left at a fixed estimate."""

    @classmethod
    def of(cls, parts: Array, estimate: Array, weight: Array) -> Self:
        along, weight = own_ranks(estimate, weight) - 0.5, weight / weight.sum()
        _, group = np.unique(np.floor(along * _SLICES), return_inverse=True)
        centres, rows = group_means(group, along, weight), []
        for column in parts.T:
            rank = own_ranks(column, weight) - 0.5
            on_ridge = np.interp(along, centres, group_means(group, rank, weight))
            left, variance = weight @ (rank - on_ridge) ** 2 + 1e-12, weight @ rank**2 + 1e-12
            rows.append((12 * weight @ (rank * along), left / variance))  # Ranks vary by 1/12.
        return cls(*np.array(rows).T)

    @classmethod
    def among(cls, columns: Array, weight: Array) -> Self:
        """For features that all fall with b, without a model: their mean rank is the estimate."""
        return cls.of(columns, np.mean([own_ranks(x, weight) for x in columns.T], axis=0), weight)

    def noise_change(self, usual: "Ridge") -> tuple[float, float]:
        """How the features' ratios of noise to signal differ from those on the `usual` ridge.

        The result is the mean change in their logarithms, and its spread beyond that of chance.
        Features that are all signal or nearly all noise say nothing on that.
        """
        telling = (usual.unexplained > 0.01) & (usual.unexplained < 0.8)
        if not telling.any():
            return 0.0, 0.0
        noise = np.array([self.unexplained, usual.unexplained])[:, telling].clip(0.001, 0.95)
        ours, theirs = np.log(noise / (1 - noise)) / 2
        weights = (1 - noise[1]) ** 2
        mean = np.average(ours - theirs, weights=weights)
        spread = np.sqrt(np.average((ours - theirs - mean) ** 2, weights=weights))
        return float(mean), max(float(spread) - _UNEVEN_BY_CHANCE, 0)

    def broken(self, usual: "Ridge") -> Array:
        """The features that follow b closely on the `usual` ridge, and here not, or in reverse."""
        kept = self.correlation * np.sign(usual.correlation)
        return np.flatnonzero((np.abs(usual.correlation) > CLOSE) & (kept < _LOST))
