"""Ranks, which neither a unit nor any rising function of a quantity can change."""

from typing import NamedTuple, Self

import numpy as np

from impaqmd.recon.base.arrays import Array

_SLICES = 12
_CHANCE, _UNEVEN, _LOSS = 0.025, 0.055, 0.45
"""Set on 40Ca+40Ca at 120 MeV/u, between four pairs of a force and a cross-section."""


class Ranks(NamedTuple):
    """The distinct values of a sample, each with the share of the weight before its middle."""

    values: Array
    ranks: Array
    through: Array
    """The share up to each value's end."""

    @classmethod
    def of(cls, values: Array, weight: Array) -> Self:
        distinct, level = np.unique(values, return_inverse=True)
        shares = np.bincount(level, weight) / weight.sum()
        return cls(distinct, np.cumsum(shares) - shares / 2, np.cumsum(shares))

    def rank(self, values: Array) -> Array:
        return np.interp(values, self.values, self.ranks)

    def value(self, ranks: Array) -> Array:
        return np.interp(ranks, self.ranks, self.values)


class Ridge(NamedTuple):
    """How the rank of each feature follows that of the estimate."""

    correlation: Array
    unexplained: Array
    """The share of its variance that is left at a fixed estimate."""
    central: Array
    """The same, among the most central events alone."""

    @classmethod
    def of(cls, parts: Array, estimate: Array, weight: Array) -> Self:
        along, weight = Ranks.of(estimate, weight).rank(estimate) - 0.5, weight / weight.sum()
        _, k = np.unique(np.floor(along * _SLICES), return_inverse=True)
        total, rows = np.bincount(k, weight), []
        near = weight * np.exp(-(((along + 0.4) / 0.12) ** 2) / 2)
        for column in parts.T:
            rank = Ranks.of(column, weight).rank(column) - 0.5
            centres, means = (np.bincount(k, weight * x) / total for x in (along, rank))
            left, whole = (
                (rank - np.interp(along, centres, means)) ** 2 + 1e-12,
                weight @ rank**2 + 1e-12,
            )
            rows.append(
                (
                    12 * weight @ (rank * along),
                    weight @ left / whole,
                    near @ left / near.sum() / whole,
                )
            )
        return cls(*np.array(rows).T)

    @classmethod
    def among(cls, columns: Array, weight: Array) -> Self:
        """For features that all fall with b, without a model: their mean rank is the estimate."""
        return cls.of(columns, np.mean([Ranks.of(x, weight).rank(x) for x in columns.T], 0), weight)

    def noise_ratios(self, usual: "Ridge", *, noisier: bool = False) -> tuple[float, float]:
        """How much worse b is resolved than on the `usual` ridge: centrally, and over all.

        Features that follow one b agree the better, the less they fluctuate, and that shows without
        knowing b. Each ratio is a geometric mean of the change in their ratios of noise to signal.
        For data that are known to be `noisier`, the features that have changed most decide.
        """
        telling = (usual.unexplained > 0.01) & (usual.unexplained < 0.8)
        if not telling.any():
            return 1.0, 1.0
        shares = np.array([self.unexplained, usual.unexplained])[:, telling].clip(0.001, 0.95)
        change, weights = np.subtract(*np.log(shares / (1 - shares))) / 2, (1 - shares[1]) ** 2
        mean = np.average(change, weights=weights)
        # Where the features change unevenly, the physics is another. Their mean change then says
        # little, and the model, which relies on the wrong ones, loses some of its precision.
        uneven = max(np.sqrt(np.average((change - mean) ** 2, weights=weights)) - _CHANCE, 0)
        overall = mean / (1 + (uneven / max(_UNEVEN, abs(mean) / 3)) ** 2)
        overall += _LOSS * min(uneven, 2 * _UNEVEN)
        signal = np.log((1 - shares[1]) / (1 - shares[0]))
        central = (np.log(self.central / usual.central)[telling] + signal) / 2
        if noisier:
            central, overall = central + uneven, mean + uneven
        return float(np.exp(np.average(central, weights=weights))), float(np.exp(overall))

    def broken(self, usual: "Ridge") -> Array:
        """The features that follow b closely on the `usual` ridge, and here not, or in reverse."""
        kept = self.correlation * np.sign(usual.correlation)
        return np.flatnonzero((np.abs(usual.correlation) > 0.7) & (kept < 0.2))
