"""Events with known b: those to learn from, and those held out to tell what an estimate says."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.interpolate import PchipInterpolator

from impaqmd.errors import InputError
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import Ranks, midranks

_MOST_HELD_OUT = 50_000  # Events. More would cost training, and sharpen no interval.
_KNOTS = 129  # Of the posterior's table, so that under 1% of the events lie between two.
_SLOPE_DOUBT = 0.3  # How far the slope of b against a good estimate may lie from 1. By hand.

_FINE_STEP = 0.15  # fm: a grid this fine is far below any resolution, and is left as it is.
_WIDE_GAP = 1.0  # fm: wider than a resolution, so that nothing can be learned across it.
_FEWEST_VALUES = 4  # Of b, to show how the features go with it, bend included.
_FEWEST_EVENTS = 20  # At each of those values, to show a feature's distribution there.
_QUANTILES = 200  # Of a feature, each of which is interpolated along b.
_POINTS = 400  # Of b in that interpolation: far finer than _FINE_STEP.


def effective_events(weight: Array) -> float:
    """The number of unweighted events that would give the same precision."""
    return float(weight.sum() ** 2 / max(weight @ weight, 1e-300))


class LabelledEvents(NamedTuple):
    """Events with known b [fm]."""

    x: Array  # Shape (events, all widths of the features).
    b: Array
    weight: Array

    def rows(self, chosen: Array) -> "LabelledEvents":
        return LabelledEvents(self.x[chosen], self.b[chosen], self.weight[chosen])


def split(
    events: LabelledEvents, share: float, random: Generator
) -> tuple[LabelledEvents, LabelledEvents]:
    """Training and held-out events. The latter are spread evenly over b, so both have one P(b)."""
    order = random.permutation(len(events.b))
    order = order[np.argsort(events.b[order], kind="stable")]
    count = min(max(round(share * len(order)), 1), _MOST_HELD_OUT)
    places = ((np.arange(count) + 0.5) * len(order) / count).astype(int)
    training, held = np.sort(np.delete(order, places)), random.permutation(order[places])
    scaled = events._replace(weight=events.weight / events.weight.mean())
    return scaled.rows(training), scaled.rows(held)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Held-out events in the order of their estimates. Their weights set the prior P(b)."""

    estimate: Array
    b: Array
    weight: Array
    parts: Array  # The features' totals, of shape (events, parts).

    @classmethod
    def of(cls, estimate: Array, b: Array, weight: Array, parts: Array) -> "HeldOut":
        """From events in any order."""
        order = np.argsort(estimate, kind="stable")
        return cls(estimate[order], b[order], weight[order], parts[order])

    def weighted(self, factor: Array) -> "HeldOut":
        """The same events under another prior, less those that it excludes."""
        kept = factor > 0
        weight = (self.weight * factor)[kept]
        return HeldOut(self.estimate[kept], self.b[kept], weight, self.parts[kept])

    def between_ranks(self, values: Array, ends: Array) -> "HeldOut":
        """Those whose `values` have ranks between the `ends`. Ties at an end count in part."""
        ranks = Ranks.of(values, self.weight)
        edges = np.append(0, ranks.through)
        kept = np.diff(edges.clip(*ends)) / np.maximum(np.diff(edges), 1e-300)
        return self.weighted(kept[np.searchsorted(ranks.values, values)])

    @cached_property
    def ranks(self) -> Array:
        """The share of all weight that comes before the middle of each event."""
        return midranks(self.weight) / self.weight.sum()

    def posterior(self, level: float = 0.68) -> "Posterior":
        """P(b | estimate), from the events with nearly that estimate.

        Around each knot, about n^(2/3) events count, with Gaussian weights. A straight line through
        them gives the mean, and their distances from it give the width and the central interval.
        """
        n = len(self.b)
        knots = np.unique(np.linspace(0, n - 1, _KNOTS).round().astype(int))
        reach, rows = max(n ** (2 / 3), 50) / (2 * np.sqrt(np.pi)), []
        for knot in knots:
            near = np.arange(max(knot - int(4 * reach), 0), min(knot + int(4 * reach) + 1, n))
            weight = self.weight[near] * np.exp(-(((near - knot) / reach) ** 2) / 2)
            weight /= weight.sum()
            offset, b = self.estimate[near] - weight @ self.estimate[near], self.b[near]
            # A good estimate has a slope of 1, which holds where the events cannot tell.
            doubt = weight @ (b - weight @ b) ** 2 * (weight @ weight) / _SLOPE_DOUBT**2 + 1e-12
            slope = (weight @ (offset * b) + doubt) / (weight @ offset**2 + doubt)
            moved = b + slope * (self.estimate[knot] - self.estimate[near])
            mean, order = weight @ moved, np.argsort(moved)
            below = midranks(weight[order])
            ends = np.interp([(1 - level) / 2, (1 + level) / 2], below, moved[order])
            rows.append([mean, np.sqrt(weight @ (moved - mean) ** 2), *(ends - mean)])
        means, *rest = np.array(rows).T
        # The mean b rises with the estimate: wiggles are evened out from both sides.
        rising = (np.maximum.accumulate(means) + np.minimum.accumulate(means[::-1])[::-1]) / 2
        return Posterior(self.estimate[knots], self.ranks[knots], rising, *rest)


def mean_errors(estimate: Array, events: LabelledEvents | HeldOut) -> tuple[float, float]:
    """The mean absolute error (the paper's Eq. 5) and the root mean square error [fm]."""
    mean, square = (np.average(abs(estimate - events.b) ** n, 0, events.weight) for n in (1, 2))
    return float(mean), float(np.sqrt(square))


class Posterior(NamedTuple):
    """What b is [fm], at knots of the estimate."""

    estimate: Array
    rank: Array
    mean: Array
    std: Array
    low: Array  # The interval's lower end, less the mean.
    high: Array

    def at(self, estimate: Array, b_range: tuple[float, float]) -> Array:
        """The mean and the interval's ends for each estimate: shape (3, events)."""
        curves = np.clip([self.mean, self.mean + self.low, self.mean + self.high], *b_range)
        place = np.interp(estimate, self.estimate, np.arange(len(self.mean)))  # One search for all.
        knot, slopes = place.astype(np.intp), np.diff(curves, append=curves[:, -1:])
        return curves.take(knot, axis=1) + (place - knot) * slopes.take(knot, axis=1)


def without_gaps(events: LabelledEvents, random: Generator, *, strict: bool) -> LabelledEvents:
    """Events at a few values of b, spread over the b between. If `strict`, other gaps are refused.

    A learner would otherwise find the nearest of those values, with an interval of no width. Each
    event gets a b from the cell around its own, and each feature keeps its rank in the distribution
    at that b, which is interpolated between those that were simulated. So correlations stay.
    """
    b = events.b
    grid, counts = np.unique(b.round(4), return_counts=True)
    if len(grid) >= _FEWEST_VALUES and counts.min() >= _FEWEST_EVENTS:
        return _fill_grid(events, grid, random) if np.diff(grid).max() > _FINE_STEP else events
    # The last few events of a soft edge lie far apart, and so do all of a small sample.
    inner = np.sort(b)[len(b) // 100 : len(b) - len(b) // 100]
    k = np.diff(inner).argmax()
    if strict and inner[k + 1] - inner[k] > max(_WIDE_GAP, 30 * np.ptp(b) / len(b)):
        raise InputError(
            f"no training event has a b between {inner[k]:.1f} and {inner[k + 1]:.1f} fm: simulate "
            f"a whole range of b, or {_FEWEST_EVENTS} events or more at each of "
            f"{_FEWEST_VALUES} values or more"
        )
    return events


def _fill_grid(events: LabelledEvents, grid: Array, random: Generator) -> LabelledEvents:
    middles = (grid[1:] + grid[:-1]) / 2
    cell, edges = np.searchsorted(middles, events.b), np.r_[grid[0], middles, grid[-1]]
    b = random.uniform(edges[cell], edges[cell + 1])
    # The outer cells have one side only. Half of their weight keeps an even grid flat.
    weight = events.weight * np.where((cell == 0) | (cell == len(middles)), 0.5, 1)
    x = [_move_feature(column, cell, b, grid, random) for column in events.x.T]
    return LabelledEvents(np.column_stack(x), b, weight)


def _move_feature(column: Array, cell: Array, b: Array, grid: Array, random: Generator) -> Array:
    """One feature of events that go from `grid[cell]` to `b`, each keeping its rank."""
    rank, quantiles = np.empty(len(b), int), np.empty((len(grid), _QUANTILES))
    order = np.lexsort((random.random(len(b)), column, cell))
    for k, rows in enumerate(np.split(order, np.cumsum(np.bincount(cell))[:-1])):
        rank[rows] = np.arange(len(rows)) * _QUANTILES // len(rows)
        quantiles[k] = column[rows[len(rows) * np.arange(1, 2 * _QUANTILES, 2) // (2 * _QUANTILES)]]
    fine_b = np.linspace(grid[0], grid[-1], _POINTS)
    curves = PchipInterpolator(grid, quantiles)(fine_b)
    nearest = np.rint(np.interp(b, fine_b, np.arange(_POINTS))).astype(int)
    moved = column + curves[nearest, rank] - quantiles[cell, rank]
    # Only values that occur are given, so that counts stay whole and no new value betrays b.
    levels = np.unique(column)
    level = np.interp(moved, levels, np.arange(len(levels))) + random.random(len(b))
    return levels[level.astype(int).clip(max=len(levels) - 1)]
