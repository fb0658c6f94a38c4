"""Weights that give events with known b a wanted distribution of b.

The range of b is cut into cells, each as narrow as the events can fill. An event's weight is the
wanted probability of its cell, shared among the events in it. That holds whatever their own
distribution of b is, after any trigger.
"""

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import running_total

STEPS = 2000  # The finest division of the range.
LEAST = 20  # Events in a cell. Its weight then scatters by under a quarter.
_TOLERANCE = 0.1  # The Wasserstein distance from the wanted distribution, in its widths. By hand.
_COVERED = 0.98  # The share of the wanted distribution that the events must span. By hand.


def step_of(b: Array, points: Array) -> Array:
    """The step of each b within the range of `points`; `STEPS` for a b outside it."""
    if b.min(initial=0) < 0:
        raise InputError(f"the simulation has a negative impact parameter, {b.min():g}")
    step = np.floor((b.astype(float) - points[0]) * (STEPS / (points[-1] - points[0])))
    return np.where(step < 0, STEPS, step.clip(max=STEPS)).astype(np.intp)


def matching_weights(
    points: Array,
    density: Array,
    counts: Array,
    what: str,
    totals: Array | None = None,
    least: int = LEAST,
) -> Array:
    """The weight of an event in each step, so that b follows `what`: a `density` at `points`.

    The steps hold `counts` events, and a cell must hold `least`. If the events are weighted
    already, give each step's sum of weights as `totals`, and multiply the weights by the result.
    """
    b = points[0] + (points[-1] - points[0]) * (np.arange(STEPS) + 0.5) / STEPS
    unweighted = totals is None
    counts, totals = counts[:STEPS], (counts if totals is None else totals)[:STEPS]
    wanted = np.interp(b, points, density)
    wanted /= wanted.sum()
    if unweighted and (weights := _grid_weights(b, wanted, counts)) is not None:
        return np.append(weights, 0)
    cell = _group_steps(counts, least)
    present = np.bincount(cell, totals)
    weights = (np.bincount(cell, wanted) / np.where(present > 0, present, 1))[cell]

    below = np.cumsum(wanted)
    width = np.sqrt(wanted @ (b - wanted @ b) ** 2)
    distance = np.abs(np.cumsum(weights * totals) - below).sum() * (b[1] - b[0])
    filled = np.flatnonzero(counts)
    covered = wanted[filled[0] : filled[-1] + 1].sum() if len(filled) else 0
    if distance > _TOLERANCE * width or covered < _COVERED:
        low, high = b[np.searchsorted(below, [0.001, 0.999])]
        inside = counts[(b >= low) & (b <= high)].sum()
        raise InputError(
            f"the simulation does not fill the range of {what}, b from {low:.1f} to {high:.1f} fm: "
            f"it has {inside:,.0f} usable events there, spanning {covered:.0%} of it; "
            "simulate more, over that range or with --b-table"
        )
    return np.append(weights, 0)


def _group_steps(counts: Array, least: int) -> Array:
    """The cell of each step. A cell ends once it holds `least` events, if as many remain."""
    below, starts = running_total(counts), [0]
    for k in range(1, len(counts)):
        if below[k] - below[starts[-1]] >= least and below[-1] - below[k] >= least:
            starts.append(k)
    return np.searchsorted(starts, np.arange(len(counts)), "right") - 1


def _grid_weights(b: Array, wanted: Array, counts: Array) -> Array | None:
    """For events at a few fixed values of b: the density at each, times the room that it has.

    None if they are not such, or if the grid is too coarse to give the mean and the width.
    """
    filled = np.flatnonzero(counts)
    if not 2 < len(filled) <= STEPS // 10 or counts[filled].min() < LEAST:
        return None
    outer = np.r_[2 * filled[0] - filled[1], filled, 2 * filled[-1] - filled[-2]]
    ends = ((outer[1:] + outer[:-1] + 1) / 2).clip(0, STEPS)
    if wanted[int(ends[0]) : int(ends[-1])].sum() < _COVERED or not wanted[filled].any():
        return None
    shares: Array = np.bincount(filled, wanted[filled] * np.diff(ends), STEPS)
    shares = shares / shares.sum()
    on_grid, right = ([p @ b, np.sqrt(p @ (b - p @ b) ** 2)] for p in (shares, wanted))
    close = np.allclose(on_grid, right, rtol=0, atol=_TOLERANCE * right[1])
    return shares / counts.clip(1) if close else None
