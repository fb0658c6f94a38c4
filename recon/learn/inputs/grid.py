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

_FINE, _WIDE = 0.15, 1.0
"""A step [fm] far below any resolution, and a gap far above the usual one."""
_FEWEST_VALUES, _FEWEST_EVENTS = 4, 20
"""Values of b that show how the features go with it, and the events at each."""
_RANKS, _POINTS = 200, 400


def without_gaps(
    events: LabelledEvents, random: np.random.Generator, *, strict: bool
) -> LabelledEvents:
    """The same events, unless their b lies on a grid. If `strict`, other gaps are refused."""
    b = events.b[events.weight > 0]
    values, counts = np.unique(b.round(4), return_counts=True)
    if len(values) >= _FEWEST_VALUES and counts.min() >= _FEWEST_EVENTS:
        return _filled(events, values, random) if np.diff(values).max() > _FINE else events
    # The last few events of a soft edge lie far apart, and so do all of a small sample.
    inner = np.sort(b)[len(b) // 100 : len(b) - len(b) // 100]
    k = np.diff(inner).argmax()
    if strict and inner[k + 1] - inner[k] > max(_WIDE, 30 * np.ptp(b) / len(b)):
        raise InputError(
            f"no training event has a b between {inner[k]:.1f} and {inner[k + 1]:.1f} fm: simulate "
            f"a whole range of b, or {_FEWEST_EVENTS} events or more at each of "
            f"{_FEWEST_VALUES} values or more"
        )
    return events


def _filled(events: LabelledEvents, values: Array, random: np.random.Generator) -> LabelledEvents:
    middles = (values[1:] + values[:-1]) / 2
    level, edges = np.searchsorted(middles, events.b), np.r_[values[0], middles, values[-1]]
    b = random.uniform(edges[level], edges[level + 1])
    # The outer cells have one side only. Half of their weight keeps an even grid flat.
    weight = events.weight * np.where((level == 0) | (level == len(middles)), 0.5, 1)
    x = [_moved(column, level, b, values, random) for column in events.x.T]
    return LabelledEvents(np.column_stack(x), b, weight)


def _moved(
    column: Array, level: Array, b: Array, values: Array, random: np.random.Generator
) -> Array:
    """One feature of events that go from `values[level]` to `b`, each keeping its rank."""
    order = np.lexsort((random.random(len(b)), column, level))
    counts = np.bincount(level)
    rank = np.empty(len(b))
    rank[order] = np.arange(len(b)) - np.repeat(np.cumsum(counts) - counts, counts)
    rank = (rank / counts[level] * _RANKS).astype(int)
    places = (np.cumsum(counts) - counts)[:, None] + np.outer(
        counts, np.arange(_RANKS) + 0.5
    ) / _RANKS
    table = column[order[places.astype(int)]].astype(float)
    fine = np.linspace(values[0], values[-1], _POINTS)
    curves = PchipInterpolator(values, table)(fine)
    moved = column + curves[np.rint(np.interp(b, fine, np.arange(_POINTS))).astype(int), rank]
    moved -= table[level, rank]
    # Only values that occur are given, so that counts stay whole and no new value betrays b.
    known = np.unique(column)
    place = np.interp(moved, known, np.arange(len(known)))
    return known[(place + random.random(len(b))).astype(int).clip(max=len(known) - 1)]
