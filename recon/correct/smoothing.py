"""A gain along one column: the points at which it is kept, and a smoother for its noise."""

from dataclasses import dataclass, replace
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


def points_of(column: Array, of_runs: bool) -> tuple[Array, bool]:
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
    def of(cls, column: Array, points: Array, discrete: bool) -> Self:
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

    def only(self, rows: Array) -> Self:
        """The same for some of the events."""
        part = None if self.part is None else self.part[rows]
        return replace(self, index=self.index[rows], part=part)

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

        A point with few events leans on its neighbours, unless that is not `good`. The events give
        the banded `normal` equations of a least-squares fit, whose right side is their `pull`.
        """
        if not weights.any():
            return logs, np.ones(len(logs))
        variance = max(variance, 1e-9)
        normal, pull = np.zeros((3, len(logs))), self.sums(weights * shifts)
        total, squares = self.sums(weights), self.sums(weights**2)
        if self.part is None:
            scale = np.divide(total, squares * variance, np.zeros(len(logs)), where=total > 0)
            normal[0] = own = total * scale
            pull = pull * scale + own * logs
        else:
            scale, part = total.sum() / squares.sum() / variance, weights * self.part
            once, twice, ahead = (self.sums(part * x) for x in (1, self.part, shifts))
            normal[0] = scale * (total - 2 * once + twice + np.roll(twice, 1))
            normal[1] = scale * (once - twice)
            own = scale * (total - once + np.roll(once, 1))
            pull = scale * (pull - ahead + np.roll(ahead, 1)) + normal[0] * logs
            pull += normal[1] * np.roll(logs, -1) + np.roll(normal[1] * logs, 1)
        smooth = np.divide(pull, own, logs.copy(), where=own > 0)
        if good.sum() > (1 if self.discrete else 2):
            smooth[good] = _whittaker(normal[:, good], pull[good], self._differences(good.sum()))
        return smooth, np.maximum(own, 1) ** -0.5

    def _differences(self, count: int) -> Array:
        """The factors of neighbouring points in each difference that a smooth curve keeps small."""
        if self.discrete:
            return np.outer([-1, 1], np.ones(count - 1))
        gaps = (np.diff(self.points) / np.median(np.diff(self.points))).clip(0.1, 100)
        left, right = gaps[:-1], gaps[1:]
        return np.array([1 / left, -1 / left - 1 / right, 1 / right]) / np.sqrt(left + right)


def _whittaker(normal: Array, pull: Array, factors: Array) -> Array:
    """Solve banded normal equations, with a penalty on differences with these `factors`.

    The differences have the size that makes the data likeliest, and long tails, so that a real
    step stays one.
    """
    width, size = factors.shape

    def solve(variances: Array) -> tuple[float, Array]:
        matrix = normal.copy()
        matrix[0] += 1e-6
        for i in range(width):
            for j in range(i, width):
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
        if not normal[1].any():  # A run that is far from the curve by its own events is set free.
            miss = (pull - normal[0] * solution) / np.maximum(normal[0], 1)
            extra += np.convolve(miss**2 * (miss**2 * normal[0] > 16), np.ones(width), "valid")
    return solution
