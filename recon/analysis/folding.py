"""A simulation in the classes of the data: with their b, and with the bias of their selection.

Among its events at each b, the most central-looking go to class 0, in the share P(class 0 | b) that
the result gives, the next to class 1, and so on. Each class is then weighted to its b. A selection
that the fit's own data did not have comes last, since it gives a class another b.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.analysis.estimate import Estimate, own_name
from impaqmd.recon.analysis.means import Means, Profile
from impaqmd.recon.analysis.measurement import Measurement
from impaqmd.recon.analysis.simulation import Simulation, shuffled_order
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import group_means, midranks
from impaqmd.recon.classes.table import ClassTable
from impaqmd.recon.kernel.matching import STEPS, matching_weights, step_of
from impaqmd.recon.result.result import Result

_LEAST_IN_CELL = 100  # Events are ranked in cells of b that hold at least this many. By hand.
_MOST_CELLS = 150
_LEVELS = np.linspace(0, 1, 50)  # Events between two of these ranks look alike. By hand.
_NEAR_EDGE = 0.95  # A simulation that reaches this share of b_max has all reactions. By hand.


def fold(data: Measurement, events: Any, label: str = "the simulation") -> Means:
    """The means of a simulation in the classes of the `data`, given any table of its `events`."""
    simulation = data.simulation(events, label, select_last=True)
    trained = data.trained and data.trained.estimates(simulation.table, simulation.stream.steps)
    events = SortedEvents(simulation, data.classes, data.b_max, trained)

    columns, (classes, cells) = data.columns, events.factors.shape
    by_class, by_cell = Profile(columns, classes), Profile(columns, cells, brief=True)
    for at, part in simulation.parts(columns):
        for x, (_, _, edges, _) in zip(part.columns, columns, strict=True):
            if data.is_binned:  # Its values go to the centres of their bins, as the data's did.
                inside = (x >= edges[0]) & (x < edges[-1])
                x[inside] = (edges[:-1] + np.diff(edges) / 2)[np.digitize(x[inside], edges) - 1]
        by_class.add(events.label[at], part._replace(weights=events.weight[at]), events.hidden[at])
        by_cell.add(events.cell[at], part)

    means, short, (of_b, *others) = by_class.means(), events.shortfall, data.means.doubts
    of_b = of_b + Estimate(0 * short, {own_name("impact_parameter", short): np.diag(short)})
    means = replace(means, response=_response(means, by_cell.means(), events.factors))
    return replace(means, b=means.b + short, doubts=[of_b, *others], notes=simulation.notes)


class SortedEvents:
    """A simulation's events in classes: by its result's rule, or by a model's `estimates` of b."""

    def __init__(
        self, simulation: Simulation, classes: ClassTable, b_max: float, estimates: Any = None
    ) -> None:
        if estimates is None and (result := simulation.result):
            simulation.require(result.observables)
            b, weights, scores = simulation.scored(lambda part: _position(result, part.observables))
        else:
            b, weights, scores = simulation.scored(lambda part: estimates[part.rows])
        step = step_of(b, classes.b)
        counts, totals = (np.bincount(step, x, STEPS + 1).astype(float) for x in (None, weights))
        in_cell = max(_LEAST_IN_CELL, len(b) / _MOST_CELLS)
        cell_of_step = np.unique(midranks(counts) // in_cell, return_inverse=True)[1]
        self.cell = cell_of_step.astype(np.int16)[step]  # Each event's, of b.

        # Each class's share of each cell: as its b asks, and as the events provide.
        wanted = np.zeros((len(classes), cell_of_step[-1] + 1))
        self.shortfall, unfilled = np.zeros(len(classes)), list[InputError]()
        for k in range(len(classes)):
            try:
                factors, self.shortfall[k] = class_weights(classes, k, b_max, counts, totals)
                wanted[k] = np.bincount(cell_of_step, factors * totals)
            except InputError as error:
                unfilled.append(error)
        if len(unfilled) == len(classes):
            raise simulation.refusal(unfilled[0])
        simulation.remarks += [f"{error}." for error in unfilled]
        middles = (np.arange(STEPS + 1) + 0.5) * classes.b[-1] / STEPS
        joint = np.array([np.interp(middles, classes.b, x.fraction * x.density) for x in classes])
        joint[-1] += 1e-5 * joint.max()  # Events beyond the reach of all classes go to the last.
        provided = np.array([np.bincount(cell_of_step, x * totals) for x in joint / joint.sum(0)])
        self.label = _labels_by_rank(provided, self.cell, scores, weights)
        self.weight = weights * (wanted / provided.clip(1e-300))[self.label, self.cell]
        """It gives each class its b, and sums to 1 in each. An unfilled class has 0."""
        self.factors = wanted / provided.sum(axis=0).clip(1e-300)
        """What each class weights all events of each cell by, to have its b without its bias."""

        self.hidden = b  # What is left of b is the part that neither the score nor the class shows.
        as_in_data = self.weight * np.array([item.fraction for item in classes])[self.label]
        for group in np.searchsorted(np.quantile(scores, _LEVELS), scores), self.label:
            self.hidden -= np.nan_to_num(group_means(group, self.hidden, as_in_data))[group]


def _response(classes: Means, cells: Means, factors: Array) -> list[Array]:
    """`Means.response`, from a parabola through each row's means in the `cells` of b."""
    root = np.sqrt(cells.weight[:, None] * factors)  # Shapes are (rows, classes, cells).
    x = np.nan_to_num(cells.b[:, None] - classes.b[:, :, None])
    y = np.nan_to_num(cells.mean[:, None] - classes.mean[:, :, None])
    powers = np.stack([root, root * x, root * x**2], axis=-1)
    _, slope, bend = np.einsum("jkpc,jkc->pjk", np.linalg.pinv(powers), root * y)
    return [slope, bend, -(root**2 * y).sum(axis=-1) / (root**2).sum(axis=-1).clip(1e-300)]


def class_weights(
    classes: ClassTable, k: int, b_max: float, counts: Array, totals: Array
) -> tuple[Array, float]:
    """The factors that give class `k`'s b to steps of b with `counts` events of weight `totals`.

    How reactions fade out at b_max is only modelled, so a simulation that gets there need not fill
    that tail. The second value is how far its mean b then falls short [fm].
    """
    b, item, what = classes.b, classes[k], f"class {k}"
    weights = None if np.array_equal(counts, totals) else totals
    try:
        return matching_weights(b, item.density, counts, what, weights), 0.0
    except InputError:
        end = (np.flatnonzero(counts[:STEPS]).max(initial=0) + 1) * b[-1] / STEPS
        shortened = np.where(b <= end, item.density, 0)
        if end < _NEAR_EDGE * b_max or not shortened.any():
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
