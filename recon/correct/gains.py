"""The gains of a table's runs and of its other conditions, and which runs are bad.

A gain stretches a spectrum. So each event gives a rough measurement of its own gain, by which bin
of the common spectrum it falls in (Fisher's scoring), and these are smoothed over each column in
turn. Only events that the trigger would have kept at any gain take part, and so nothing needs to be
known of those that it lost. Arrays over the events are in single precision, to save memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np
import scipy  # It loads `ndimage`, which is slow to import, on first use.
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.special import chndtr, xlogy

from impaqmd.errors import InputError
from impaqmd.recon.base.arrays import Array, indices_by_block
from impaqmd.recon.base.statistics import histogram, is_count, subsample, weighted_quantile
from impaqmd.recon.correct.scaling import MOST_ROWS, ScaledSpectrum

_FEW_VALUES = 12  # A column with no more different values is discrete, whatever they are. By hand.
_EVENTS_A_POINT = 2000  # Of a continuous column. By hand: they give its gain to 1%.
_MOST_POINTS = 64  # Of a continuous column. By hand: fewer whole numbers each get their own gain.
_ROUGHNESS = np.geomspace(3e-5, 0.3, 14)  # Usual steps of log(gain) between points that are tried.
# These limits were set on known kernels.
_FEWEST = 500  # Events that must pass the threshold at every gain. They give one gain to 2%.
_OUTLIER = 0.1  # A bad run's log(gain) is further from the median of the five runs around it.
_SCATTERS = 5  # It is also further by this multiple of the usual change from run to run.
_FEWEST_RUNS = 8  # Fewer do not show that usual change.
_CHANCE = 1e-3  # That a table of good runs has one flagged for its shape.
_SUSPECT = 0.02  # That a good run is, if its gain already stands apart.
_MISSHAPEN = 1e-3  # The deviance per event that is let pass. It moves a class's share by 1.6%.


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
        """New `logs` from the events' `shifts`, which lean on `good` neighbours, and errors."""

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


@dataclass
class GainCurve:
    """What is known so far of the gains along one column."""

    grid: Grid
    logs: Array  # Shape (observables, points): the logarithms of the gains.
    errors: Array
    reasons: dict[int, str] = field(default_factory=dict)  # Why the runs at these points are bad.
    misshapen: float = 0.0
    """The share of events that lie where the spectrum has another shape, or in bad runs."""

    @property
    def good(self) -> Array:
        return ~np.isin(np.arange(len(self.grid.points)), list(self.reasons))


class _Scores(NamedTuple):
    """What each event says of the gain of one observable."""

    bins: Array
    shifts: Array  # Estimates of log(gain), less the one that was assumed.
    variance: float
    follows: float  # How far they move if the first observable's log(gain) is raised by 1.


def find_gains(
    names: Sequence[str], away: Array, weights: Array, limit: float, grids: Sequence[Grid]
) -> list[GainCurve]:
    """The gains along each of the `grids`, for events of shape (observables, events).

    The first observable has the sign that makes it rise with b, and is complete up to `limit`.
    """
    curves = [_first_guess(away, grid) for grid in grids]
    for _ in range(4):  # The gains and the list of bad runs depend on each other.
        for _ in range(10):
            for curve in curves:  # A very low gain would raise the threshold for all the others.
                curve.reasons |= _outliers(names, curve)[0]
            moves = [_improve(x, curves, *_score(away, weights, limit, curves)) for x in curves]
            if max(moves) < 1e-3:
                break
        before = [set(curve.reasons) for curve in curves]
        taking_part, scores = _score(away, weights, limit, curves)
        for curve in curves:
            others = _in_good_runs(curves, but=curve)
            _find_bad_runs(names, curve, weights * others, taking_part * others, scores)
        unchanged = before == [set(curve.reasons) for curve in curves]
        if unchanged or max(curve.misshapen for curve in curves) > 0.5:
            break
    return curves


def _first_guess(away: Array, grid: Grid) -> GainCurve:
    """A gain that is far off starts from its largest values, since scoring might never find it."""
    index = subsample(grid.index, MOST_ROWS)
    counts, logs = np.bincount(index, minlength=len(grid.points)), []
    for x in np.abs(subsample(away.T, MOST_ROWS).T.astype(float)):
        top_decile = x[np.lexsort((x, index))][np.cumsum(counts) - 1 - counts // 10]
        filled = (top_decile > 0) & (counts >= 30)
        off = np.log(top_decile, out=np.zeros(len(counts)), where=filled)
        off -= np.median(off[filled]) if filled.any() else 0
        logs.append(off * (filled & (np.abs(off) > _OUTLIER + 3 / np.sqrt(counts + 1))))
    if not grid.discrete:  # The last point has no events beyond it.
        logs = [np.append(x[:-1], x[-2]) for x in logs]
    return GainCurve(grid, np.array(logs), np.full(np.shape(logs), 0.1))


def _in_good_runs(curves: Sequence[GainCurve], but: GainCurve | None = None) -> Array:
    """Which events are in good runs of all curves `but` one: a mask, or True for them all."""
    return np.all([x.good[x.grid.index] for x in curves if x.reasons and x is not but], axis=0)


def _score(
    away: Array, weights: Array, limit: float, curves: Sequence[GainCurve]
) -> tuple[Array, list[_Scores]]:
    """The weights of the events that take part, and what they say of each observable."""
    gains, good = np.ones_like(away), _in_good_runs(curves) & (weights > 0)
    for curve in curves:
        for gain, logs in zip(gains, curve.logs.astype(away.dtype), strict=True):
            gain *= np.exp(curve.grid.at(logs))
    common = float(np.min(limit / gains[0], where=good, initial=np.inf))
    values = np.divide(away, gains, out=gains)
    if np.count_nonzero(good & (values[0] <= common)) < _FEWEST:
        raise InputError(
            f"too few events to measure the gains: {_FEWEST} must pass the threshold even at the "
            "worst gain. Lower it, or leave out the worst runs with --select"
        )
    reference = ScaledSpectrum(values[0, good], weights[good], common)
    bins = reference.bins(values[0])
    shifts = reference.scores.astype(away.dtype)[bins]
    scores = [_Scores(bins, shifts, 1 / reference.information, follows=0)]
    taking_part = weights * ((values[0] <= common) & (away[0] <= limit))
    usual = taking_part * good
    scores += [_score_later(values[0], later, usual) for later in values[1:]]
    for score in scores:
        score.shifts[:] -= (score.shifts * usual).sum(dtype=float) / usual.sum(dtype=float)
    return taking_part, scores


def _score_later(first: Array, later: Array, weights: Array) -> _Scores:
    """A later observable is set against what the first one implies, which is far more precise."""
    rows = subsample(np.flatnonzero(weights), MOST_ROWS // 4)
    groups = np.array_split(rows[np.argsort(first[rows])], 25)
    along, ridge = ([np.median(x[group]) for group in groups] for x in (first, later))
    expected = np.interp(first, along, ridge)
    residuals, size = later - expected, np.mean(expected[rows] ** 2) + 1e-300
    ends = np.quantile(residuals[rows], [0.001, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.999])
    reach = 2 * (ends[-1] - ends[0])
    shifts = (residuals.clip(-reach, reach) * expected / size).astype(later.dtype)
    change = (expected[rows] - np.interp(0.99 * first[rows], along, ridge)) / 0.01
    bins = np.searchsorted(ends[1:-1], residuals).astype(np.int8)
    return _Scores(bins, shifts, shifts[rows].var(), np.mean(change * expected[rows]) / size)


def _improve(
    curve: GainCurve, curves: Sequence[GainCurve], weights: Array, scores: Sequence[_Scores]
) -> float:
    """Move the gains along one column, and say how far the furthest went beyond its error."""
    weights, grid = weights * _in_good_runs(curves, but=curve), curve.grid
    steps = np.zeros(curve.logs.shape)
    for k, (_, shifts, variance, follows) in enumerate(scores):
        shifts = shifts + follows * grid.at(steps[0]) if k else shifts
        logs, curve.errors[k] = grid.smoothed(curve.logs[k], shifts, weights, variance, curve.good)
        steps[k] = (logs - curve.logs[k]).clip(-0.15, 0.15)  # The scores hold no further.
    curve.logs += steps
    curve.logs -= np.median(curve.logs, axis=1, keepdims=True)
    steps -= np.median(steps, axis=1, keepdims=True)
    return float((np.abs(steps) - 0.3 * curve.errors)[:, curve.good].max(initial=0))


def _outliers(names: Sequence[str], curve: GainCurve) -> tuple[dict[int, str], Array]:
    """The runs that are bad for their gain, and all whose gain stands apart from the scatter."""
    if not curve.grid.discrete or len(curve.grid.points) < _FEWEST_RUNS:
        return {}, np.zeros(len(curve.grid.points), bool)
    off = curve.logs - scipy.ndimage.median_filter(curve.logs, (1, 5), mode="mirror")
    beyond = np.abs(off) - 3 * curve.errors
    apart = beyond > _SCATTERS * np.median(np.abs(np.diff(curve.logs)), axis=1, keepdims=True)
    reasons = {
        int(run): f"Its gain of {names[k]} is {np.exp(off[k, run]):.3g} times its neighbours'."
        for k, run in np.argwhere(apart & (beyond > _OUTLIER))[::-1]
    }
    return reasons, apart.any(axis=0)


def _find_bad_runs(
    names: Sequence[str], curve: GainCurve, recorded: Array, counted: Array, scores: list[_Scores]
) -> None:
    """Give a curve its `reasons` anew, from the weights of all events and of those that count."""
    grid, (outliers, apart) = curve.grid, _outliers(names, curve)
    least_chance, reasons = np.where(apart, _SUSPECT, _CHANCE / len(apart)), dict[int, str]()
    for name, score in zip(names[::-1], scores[::-1], strict=True):
        odd = np.flatnonzero(_shape_chance(curve, score.bins, counted) < least_chance)
        reasons |= dict.fromkeys(odd.tolist(), f"Its spectrum of {name} has another shape.")
    reasons |= outliers
    events = grid.sums(recorded > 0)
    expected = events * counted.sum(dtype=float) / (recorded.sum(dtype=float) or 1)
    for run in np.flatnonzero((expected > 30) & (grid.sums(counted > 0) < 0.02 * expected)):
        reasons[int(run)] = "Hardly any of its events pass the threshold."
    curve.misshapen = float(events[list(reasons)].sum() / (events.sum() or 1))
    curve.reasons = reasons if grid.discrete else {}


def _shape_chance(curve: GainCurve, bins: Array, weights: Array) -> Array:
    """For each point, the chance of its events' `bins`. It is 1 if the difference is no matter."""
    grid = curve.grid
    table = histogram((grid.index, bins), (len(grid.points), int(bins.max()) + 1), weights)
    total = table.sum(axis=1)
    shares = table / np.maximum(total, 1e-300)[:, None]
    events = total**2 / np.maximum(grid.sums(weights**2), 1e-300)
    freedom = np.count_nonzero(shares.any(axis=0)) - 1
    misshapen, chance = ~curve.good, np.ones(len(events))
    if not events.any():
        return chance
    for _ in range(3):  # Bad runs spoil the common shares at first.
        if (misshapen | (events == 0)).all():
            misshapen = np.zeros(len(events), bool)
        # No one run may set the standard by its size.
        votes = np.minimum(events, 3 * np.quantile(events[events > 0], 0.75)) * ~misshapen
        usual = (votes @ shares / votes.sum()).clip(1e-9)
        deviance = 2 * events * xlogy(shares, shares / usual).sum(axis=1).clip(0)
        excess = (deviance - freedom) / np.maximum(events, 1)
        allowed = np.clip(3 * weighted_quantile(excess, [0.5], votes), _MISSHAPEN, 10 * _MISSHAPEN)
        chance = 1 - chndtr(deviance, max(freedom, 1), events * allowed / 3)
        chance[excess <= allowed] = 1
        misshapen = chance < _CHANCE / len(events)
    return chance
