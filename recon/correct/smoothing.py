"""A gain along one column: the points at which it is kept, and a smoother for its noise."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import cho_solve_banded, cholesky_banded

from impaqmd.recon.base.arrays import Array, indices_by_block
from impaqmd.recon.base.statistics import histogram, is_count, subsample

_FEW_VALUES = 12  # A column with no more different values is discrete, whatever they are. By hand.
_EVENTS_A_POINT = 2000  # Of a continuous column. By hand: they give its gain to 1%.
_MOST_POINTS = 64  # Of a continuous column. By hand: fewer whole numbers each get their own gain.
_ROUGHNESS = np.geomspace(3e-5, 0.3, 14)  # Usual steps of log(gain) between points that are tried.


def _points_of(column: Array, of_runs: bool) -> tuple[Array, bool]:
    """Where a column's gains are kept, and whether it is discrete.

    It is if it has few values. So it is if whole numbers each label many events, and either are
    known to be those `of_runs`, or follow each other in stretches as runs do.
    """
    if is_count(column):
        levels = np.unique(column)
        in_stretches = np.count_nonzero(column[1:] != column[:-1]) < 2 * len(levels)
        events = len(column) / len(levels)
        like_runs = events >= 10 if of_runs else in_stretches and events >= 100
        if like_runs or len(levels) <= _MOST_POINTS:
            return levels, True
    some = np.sort(subsample(column, 100_000))
    if len(np.unique(some)) <= _FEW_VALUES:
        return np.unique(column), True
    # The points are spaced half by rank and half by value, so that thin tails have some too.
    low, high = np.quantile(some, [0.001, 0.999])
    place = np.linspace(0, 1, len(some)) + (some.clip(low, high) - low) / (high - low or 1)
    count = int(np.clip(len(column) // _EVENTS_A_POINT, 8, _MOST_POINTS))
    inner = np.interp(np.linspace(0, place[-1], count)[1:-1], place, some)
    margin = 0.01 * (high - low)
    return np.unique([column.min() - margin, *inner, column.max() + margin]), False


@dataclass(frozen=True)
class Grid:
    """Where some events lie among a column's points."""

    points: Array
    index: Array  # Of the point at or before each event.
    part: Array | None  # For a continuous column, how far each event is towards the next point.

    @classmethod
    def of(cls, column: Array, of_runs: bool) -> Self:
        points, discrete = _points_of(column, of_runs)
        index = indices_by_block(
            len(column), len(points), lambda at: np.searchsorted(points, column[at], "right") - 1
        )
        if discrete:
            return cls(points, index, None)
        index = index.clip(0, len(points) - 2)
        part = (column - points[index]) / np.diff(points)[index]
        return cls(points, index, part.astype(np.float32))

    @property
    def discrete(self) -> bool:
        return self.part is None

    def only(self, rows: Array) -> "Grid":
        """The same for some of the events."""
        return Grid(self.points, self.index[rows], None if self.part is None else self.part[rows])

    def at(self, table: Array) -> Array:
        """Each event's value, from those at the points."""
        if self.part is None:
            return table[self.index]
        return table[self.index] + self.part * np.diff(table)[self.index]

    def sums(self, weights: Array | None) -> Array:
        """Of the events at or after each point."""
        return histogram((self.index,), self.points.shape, weights)

    def smoothed(
        self, logs: Array, shifts: Array, weights: Array, variance: float, good: Array
    ) -> tuple[Array, Array]:
        """New `logs` from the events' `shifts` from them, and each point's own standard error.

        A point with few events leans on its neighbours, unless that is not `good`.
        """

        def shared(values: Array) -> Array:
            """An event between two points counts for each in part."""
            ahead = 0 * logs if self.part is None else self.sums(values * self.part)
            return self.sums(values) - ahead + np.roll(ahead, 1)

        total, squares = shared(weights), shared(weights**2) * max(variance, 1e-9)
        precision = total**2 / squares.clip(1e-300)
        smooth = logs + shared(weights * shifts) / total.clip(1e-300)
        if self.discrete:  # Neighbouring runs are alike.
            differences = np.outer([-1, 1], np.ones(max(good.sum() - 1, 0)))
        else:  # A curve has little bend.
            gaps = (np.diff(self.points) / np.median(np.diff(self.points))).clip(0.1, 100)
            left, right = gaps[:-1], gaps[1:]
            differences = [1 / left, -1 / left - 1 / right, 1 / right] / np.sqrt(left + right)
        if differences.size and weights.any():
            smooth[good] = _whittaker(smooth[good], precision[good], differences)
        return smooth, np.maximum(precision, 1) ** -0.5


def _whittaker(measured: Array, precision: Array, factors: Array) -> Array:
    """Fit some values by least squares, with a penalty on neighbours' sums with these `factors`.

    Those differences have the size that makes the data likeliest, and long tails, so that a real
    step stays one.
    """
    (width, size), pull = factors.shape, precision * measured

    def solve(variances: Array) -> tuple[float, Array]:
        matrix = np.pad([precision + 1e-6], ((0, width - 1), (0, 0)))
        for i, j in combinations_with_replacement(range(width), 2):
            matrix[j - i, i : i + size] += factors[i] * factors[j] / variances
        factor = cholesky_banded(matrix, lower=True)
        solution = cho_solve_banded((factor, True), pull)
        return 2 * np.log(factor[0]).sum() + np.log(variances).sum() - pull @ solution, solution

    extra = np.zeros(size)
    for _ in range(4):
        tried = [(*solve(usual**2 + extra), usual) for usual in _ROUGHNESS]
        _, solution, usual = min(tried, key=lambda item: item[0])
        differences = np.vecdot(sliding_window_view(solution, width), factors.T)
        extra = np.where(np.abs(differences) > 2.5 * usual, differences**2, 0)
        miss = (measured - solution) ** 2  # A point that its own events put far off is set free.
        extra += np.convolve(miss * (miss * precision > 16), np.ones(width), "valid")
    return solution
