"""A simulation in the classes of the data: with their b, and with the bias of their selection.

At one b, a central class holds the events whose observables fluctuated to the central side. So its
means differ from those of all events with its b, in the observables and in whatever goes with them.
We select a simulation alike. Among its events at each b, the most central-looking go to class 0, in
the share P(class 0 | b) that the result gives, the next to class 1, and so on. Only their order
counts, so the simulation need not have the scale of the data. Each class is then weighted to its b.
A selection that the fit's own data did not have comes last, since it gives a class another b.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.analysis.samples import Simulation, shuffled_order
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95
from impaqmd.recon.base.statistics import Profile, midranks
from impaqmd.recon.kernel.matching import STEPS, matching_weights, step_of
from impaqmd.recon.result.result import Result

_LEAST_IN_CELL = 100  # Events are ranked in cells of b that hold at least this many. By hand.
_MOST_CELLS = 150
_BIAS_DOUBT = 0.2  # The 95% range of the selection's bias, as a share of it. From the blur's runs.
_SCALE_TERMS = ("cross_section", "anchor")  # These terms of a band stretch every b alike.
_ALIKE = 0.25  # The others are much the same over this share of b_max. By hand.
_NEAR_EDGE = 0.95  # A simulation that reaches this share of b_max has all reactions. By hand.


class FoldedSimulation(NamedTuple):
    """A simulation's columns in each class. A class that it does not fill is empty."""

    profile: Profile
    covariance: Array  # Of each column's means, from the doubt in the classes' b.
    notes: list[str]

    @property
    def band(self) -> Array:
        """Shape (columns, classes): how far that doubt may move a mean, at 95%."""
        return Z95 * np.sqrt(np.einsum("jkk->jk", self.covariance))


def fold_simulation(
    simulation: Simulation, edges: list[Array], *, binned: bool
) -> FoldedSimulation:
    """If the data are `binned`, values within the `edges` go to the centres of their bins."""
    result = simulation.result
    b, weights, score = simulation.scored(partial(_position, result))
    step, classes = step_of(b, result.b), len(result.classes)
    counts, totals = (np.bincount(step, x, STEPS + 1).astype(float) for x in (None, weights))
    in_cell = max(_LEAST_IN_CELL, len(b) / _MOST_CELLS)
    cell_of_step = np.unique(midranks(counts) // in_cell, return_inverse=True)[1]
    cell, cells = cell_of_step.astype(np.int16)[step], cell_of_step[-1] + 1

    # Each class's share of each cell: as its b asks, and as the simulation's events provide.
    wanted, shortfall, unfilled = np.zeros((classes, cells)), np.zeros(classes), []
    for k in range(classes):
        try:
            factors, shortfall[k] = class_weights(result, k, counts, totals)
            wanted[k] = np.bincount(cell_of_step, factors * totals)
        except InputError as error:
            unfilled.append(str(error))
    if len(unfilled) == classes:
        raise simulation.refusal(unfilled[0])
    provided = _weight_by_class(result, totals, cell_of_step)
    labels = _labels_by_rank(provided, cell, score, weights)
    factors = wanted / provided.clip(1e-300)

    columns = simulation.columns
    profile, by_cell = Profile(len(columns), classes, edges), Profile(1 + len(columns), cells)
    for at, some_b, some_weights, values in simulation.parts():
        for column, borders in zip(values, edges if binned else (), strict=False):
            inside = (column >= borders[0]) & (column < borders[-1])
            after = np.searchsorted(borders, column[inside], "right")
            column[inside] = (borders[after - 1] + borders[after]) / 2
        profile.add(labels[at], values, some_weights * factors[labels[at], cell[at]])
        by_cell.add(cell[at], np.vstack([some_b, values]), some_weights)
    covariance = _covariance(result, wanted, by_cell, profile.mean, shortfall)
    return FoldedSimulation(profile, covariance, [f"{simulation.label}: {x}." for x in unfilled])


def class_weights(result: Result, k: int, counts: Array, totals: Array) -> tuple[Array, float]:
    """The factors that give class `k`'s b to steps of b with `counts` events of weight `totals`.

    How reactions fade out at b_max is only modelled, so a simulation that gets there need not fill
    that tail. The second value is how far its mean b then falls short [fm].
    """
    b, item, what = result.b, result.classes[k], f"class {k}"
    weights = None if np.array_equal(counts, totals) else totals
    try:
        return matching_weights(b, item.density, counts, what, weights), 0.0
    except InputError:
        end = (np.flatnonzero(counts[:STEPS]).max(initial=0) + 1) * b[-1] / STEPS
        shortened = np.where(b <= end, item.density, 0)
        if end < _NEAR_EDGE * result.geometry.b_max or not shortened.any():
            raise
    shortfall = item.b_mean - np.average(b, weights=shortened)
    return matching_weights(b, shortened, counts, what, weights), float(shortfall)


def _position(result: Result, values: Array) -> Array:
    """A number that grows toward the periphery, and puts events in the order of their classes."""
    rule = result.usable_classifier()
    if rule.rule == "centrality":
        return result.kernel.mean_centrality(values)
    if rule.centres is None or rule.scale is None or len(rule) == 1:
        return values[:, 0] * rule.sign
    # For K-means: the class, and how far the event is on its way to the next.
    centres, labels, rows = rule.centres / rule.scale, rule.label(values), np.arange(len(values))
    nearness = values / rule.scale @ centres.T - (centres**2).sum(axis=1) / 2
    margin = np.pad(nearness[rows, labels, None] - nearness, ((0, 0), (1, 1)), constant_values=1)
    before, after = margin[rows, labels], margin[rows, labels + 2]
    return labels + before / (before + after + 1e-12)


def _weight_by_class(result: Result, totals: Array, cell_of_step: Array) -> Array:
    """The weight that each class is due in each cell, from the `totals` in the steps of b."""
    b = (np.arange(len(totals)) + 0.5) * result.b[-1] / STEPS
    joint = np.array([np.interp(b, result.b, x.fraction * x.density) for x in result.classes])
    joint[-1] += 1e-5 * joint.max()  # Events beyond the reach of all classes go to the last.
    return np.array([np.bincount(cell_of_step, row) for row in joint / joint.sum(axis=0) * totals])


def _labels_by_rank(due: Array, cell: Array, score: Array, weights: Array) -> Array:
    """The classes that a cell's events fill by their `score`, each with the weight `due`."""
    classes, cells = due.shape
    order = shuffled_order(score, cell)
    cell, weights = cell[order], weights[order]
    # An event on a border goes to either side by chance, so that a rare class gets its due.
    chance: Array = np.random.default_rng(0).uniform(0.001, 0.999, (cells,))
    place = np.cumsum(weights, dtype=float)
    place -= weights * chance[cell]
    labels = np.empty(len(order), np.int16)
    among_all = np.searchsorted(np.cumsum(due.T), place)
    labels[order] = (among_all - classes * cell.astype(np.int32)).clip(0, classes - 1)
    return labels


def _covariance(
    result: Result, shares: Array, by_cell: Profile, means: Array, shortfall: Array
) -> Array:
    """That of the classes' `means`, from the doubts in their mean b, their width and their bias.

    A parabola through each column's means `by_cell`, of which the first is b itself, shows how the
    column responds. `shares` are those of each class in each cell. A class's `shortfall` in
    b counts as one standard error.
    """
    slope, bend, bias = np.full((3, *means.shape), np.nan)
    cell_means, valued = by_cell.mean, by_cell.weight
    for (j, k), mean in np.ndenumerate(means):
        used = (shares[k] > 0) & (valued[j + 1] > 0)
        if np.isfinite(mean):
            x, y = cell_means[0, used] - result.classes[k].b_mean, cell_means[j + 1, used]
            root = np.sqrt(shares[k, used] * valued[j + 1, used] / valued[0, used])
            _, slope[j, k], bend[j, k] = np.linalg.lstsq((root * [x**0, x, x**2]).T, root * y)[0]
            bias[j, k] = mean - np.average(y, weights=root**2)

    b, bands = [x.b_mean for x in result.classes], [x.band("b_mean") for x in result.classes]
    shift = np.array([band.without(*_SCALE_TERMS).errors.max() for band in bands])
    stretch = np.sqrt((np.square([band.errors.max() for band in bands]) - shift**2).clip(0))
    widening = [np.abs(np.square(x.b_std_band) - x.b_std**2).max() for x in result.classes]
    shift = np.hypot(shift, Z95 * shortfall)
    alike = np.exp(-np.abs(np.subtract.outer(b, b)) / (_ALIKE * result.geometry.b_max))
    local = np.array([slope * shift, bend * widening, _BIAS_DOUBT * bias])
    covariance = np.einsum("tjk,tjl->jkl", local, local) * alike
    return (covariance + np.einsum("jk,jl->jkl", slope * stretch, slope * stretch)) / Z95**2
