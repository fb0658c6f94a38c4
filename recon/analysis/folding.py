"""A simulation in the classes of the data: with their b, and with the bias of their selection.

At one b, a central class holds the events whose observables fluctuated to the central side. So its
means differ from those of all events with its b, in the observables and in whatever goes with them.
We select a simulation alike. Among its events at each b, the most central-looking go to class 0, in
the share P(class 0 | b) that the result gives, the next to class 1, and so on. Only their order
counts, so the simulation need not have the scale of the data. Each class is then weighted to its b.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.analysis.simulation import Simulation, shuffled_order
from impaqmd.recon.analysis.tally import Tally
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.kernel.matching import STEPS, matching_weights, step_of
from impaqmd.recon.result.findings import Findings

_LEAST, _CELLS = 100, 150
"""Events are ranked in cells of b: the least events in one, and the most cells. By hand."""
_BIAS_DOUBT = 0.2
"""The 95% range of the selection's bias, as a share of it. On the runs that set the blur."""


class Matched(NamedTuple):
    """A simulation's columns in each class. A class that it does not fill is empty."""

    tally: Tally
    band: Array
    """Shape (columns, classes): how far the doubt in a class's b may move the mean, at 95%."""
    notes: list[str]


def fold_simulation(
    result: Findings, simulation: Simulation, columns: list[str], edges: list[Array], binned: bool
) -> Matched:
    """If the data are `binned`, values within the `edges` go to the centres of their bins."""
    b, score = simulation.scored(partial(_position, result))
    step, size = step_of(b, result.b), len(result.classes)
    counts = np.bincount(step, minlength=STEPS + 1).astype(float)
    cell = ((np.cumsum(counts) - counts / 2) // max(_LEAST, len(b) / _CELLS)).astype(int)
    cell = np.unique(cell, return_inverse=True)[1]
    shares, unfilled = np.zeros((size, cell[-1] + 1)), []
    for k, item in enumerate(result.classes):
        try:
            weights = matching_weights(result.b, item.density, counts, f"class {k}")
            shares[k] = np.bincount(cell, weights * counts)
        except InputError as error:
            unfilled.append(f"{simulation.label}: {error}")
    if len(unfilled) == size:
        raise InputError(unfilled[0])
    due, place = _due(result, counts, cell), cell[step]
    labels = _labels(due, place, score)
    weights = (shares / due.clip(1e-300))[labels, place]

    tally, by_cell = Tally(len(columns), size, edges), Tally(1 + len(columns), cell[-1] + 1)
    for at, some_b, values in simulation.batches(columns):
        for column, borders in zip(values, edges if binned else (), strict=False):
            inside = (column >= borders[0]) & (column < borders[-1])
            after = np.searchsorted(borders, column[inside], "right")
            column[inside] = (borders[after - 1] + borders[after]) / 2
        tally.add(labels[at], values, weights[at])
        by_cell.add(place[at], np.vstack([some_b, values]), np.ones(len(some_b)))
    band = _band(result, shares, by_cell.mean, tally.mean)
    return Matched(tally, band, [f"{line}." for line in unfilled])


def _position(result: Findings, values: Array) -> Array:
    """A number that grows toward the periphery, and puts events in the order of their classes."""
    rule = result.usable_classifier()
    if rule.rule == "centrality":
        return result.kernel.mean_centrality(values)
    if rule.centres is None or rule.scale is None or len(rule) == 1:
        return values[:, 0] * (1 if rule.rising else -1)
    # For K-means: the class, and how far the event is on its way to the next.
    centres, labels, rows = rule.centres / rule.scale, rule.label(values), np.arange(len(values))
    nearness = values / rule.scale @ centres.T - (centres**2).sum(axis=1) / 2
    margin = np.pad(nearness[rows, labels, None] - nearness, ((0, 0), (1, 1)), constant_values=1)
    before, after = margin[rows, labels], margin[rows, labels + 2]
    return labels + before / (before + after + 1e-12)


def _due(result: Findings, counts: Array, cell: Array) -> Array:
    """How many events each class should get in each cell, from the `counts` in the steps of b."""
    b = (np.arange(len(counts)) + 0.5) * result.b[-1] / STEPS
    joint = np.array([np.interp(b, result.b, x.fraction * x.density) for x in result.classes])
    joint[-1] += 1e-5 * joint.max()  # Events beyond the reach of all classes go to the last.
    return np.array([np.bincount(cell, row) for row in joint / joint.sum(axis=0) * counts])


def _labels(due: Array, place: Array, score: Array) -> Array:
    """Each event's class, by the rank of its `score` in the cell that is its `place`."""
    # Numbers are rounded up or down by chance, so that on average a rare class gets its due.
    chance = np.random.default_rng(0).uniform(0.001, 0.999, due.shape[1])
    sizes = np.diff((np.cumsum(due, axis=0) + chance).astype(int), axis=0, prepend=0).T
    labels = np.empty(len(place), np.int16)
    labels[shuffled_order(score, place)] = np.repeat(np.indices(sizes.shape)[1], sizes.ravel())
    return labels


def _band(result: Findings, shares: Array, by_cell: Array, means: Array) -> Array:
    """From a parabola through each column's means `by_cell`, of which the first is b itself."""
    band = np.full(means.shape, np.nan)
    for (j, k), mean in np.ndenumerate(means):
        item, used = result.classes[k], (shares[k] > 0) & np.isfinite(by_cell[j + 1])
        if np.isfinite(mean):
            x, y = by_cell[0, used] - item.b_mean, by_cell[j + 1, used]
            root = np.sqrt(shares[k, used])
            _, slope, bend = np.linalg.lstsq((root * [x**0, x, x**2]).T, root * y)[0]
            shift = slope * np.abs(np.subtract(item.b_mean_band, item.b_mean)).max()
            spread = bend * np.abs(np.square(item.b_std_band) - item.b_std**2).max()
            bias = mean - np.average(y, weights=root**2)
            band[j, k] = np.linalg.norm([shift, spread, _BIAS_DOUBT * bias])
    return band
