"""Events that were simulated at a few values of b, spread over the b between them.

A learner would otherwise find the nearest of those values, with an interval of no width. Each event
gets a b from the cell around its own, and each feature keeps its rank in the distribution at that
b, which is interpolated between those that were simulated. So the correlations stay as they were.
"""

import numpy as np
from scipy.interpolate import PchipInterpolator

from impaqmd.errors import InputError
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.inputs.held_out import LabelledEvents

_FINE_STEP = 0.15  # fm: a grid this fine is far below any resolution, and is left as it is.
_WIDE_GAP = 1.0  # fm: wider than a resolution, so that nothing can be learned across it.
_FEWEST_VALUES = 4  # Of b, to show how the features go with it, bend included.
_FEWEST_EVENTS = 20  # At each of those values, to show a feature's distribution there.
_QUANTILES = 200  # Of a feature, each of which is interpolated along b.
_POINTS = 400  # Of b in that interpolation: far finer than _FINE_STEP.


def without_gaps(
    events: LabelledEvents, random: np.random.Generator, *, strict: bool
) -> LabelledEvents:
    """The same events, unless their b lies on a grid. If `strict`, other gaps are refused."""
    b = events.b[events.weight > 0]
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


def _fill_grid(events: LabelledEvents, grid: Array, random: np.random.Generator) -> LabelledEvents:
    middles = (grid[1:] + grid[:-1]) / 2
    cell, edges = np.searchsorted(middles, events.b), np.r_[grid[0], middles, grid[-1]]
    b = random.uniform(edges[cell], edges[cell + 1])
    # The outer cells have one side only. Half of their weight keeps an even grid flat.
    weight = events.weight * np.where((cell == 0) | (cell == len(middles)), 0.5, 1)
    x = [_move_feature(column, cell, b, grid, random) for column in events.x.T]
    return LabelledEvents(np.column_stack(x), b, weight)


def _move_feature(
    column: Array, cell: Array, b: Array, grid: Array, random: np.random.Generator
) -> Array:
    """One feature of events that go from `grid[cell]` to `b`, each keeping its rank."""
    order = np.lexsort((random.random(len(b)), column, cell))
    counts = np.bincount(cell)
    starts = np.cumsum(counts) - counts
    place_in_cell = np.empty(len(b))
    place_in_cell[order] = np.arange(len(b)) - np.repeat(starts, counts)
    rank = (place_in_cell / counts[cell] * _QUANTILES).astype(int)
    places = starts[:, None] + np.outer(counts, np.arange(_QUANTILES) + 0.5) / _QUANTILES
    quantiles = column[order[places.astype(int)]].astype(float)
    fine_b = np.linspace(grid[0], grid[-1], _POINTS)
    curves = PchipInterpolator(grid, quantiles)(fine_b)
    nearest = np.rint(np.interp(b, fine_b, np.arange(_POINTS))).astype(int)
    moved = column + curves[nearest, rank] - quantiles[cell, rank]
    # Only values that occur are given, so that counts stay whole and no new value betrays b.
    levels = np.unique(column)
    level = np.interp(moved, levels, np.arange(len(levels))) + random.random(len(b))
    return levels[level.astype(int).clip(max=len(levels) - 1)]
