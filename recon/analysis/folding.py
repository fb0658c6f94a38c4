"""A simulation in the classes of the data: with their b, and with the bias of their selection.

`reweight` gives it the b of one class, and `fold_simulation` gives it both for `compare`.

At one b, a central class holds the events whose observables fluctuated to the central side. So its
means differ from those of all events with its b, in the observables and in whatever goes with them.
We select a simulation alike. Among its events at each b, the most central-looking go to class 0, in
the share P(class 0 | b) that the result gives, the next to class 1, and so on. Only their order
counts, so the simulation need not have the scale of the data. Each class is then weighted to its b.
A selection that the fit's own data did not have comes last, since it gives a class another b.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.files.names import matches
from impaqmd.files.run import Run
from impaqmd.files.write import new_table, to_frame, write_table
from impaqmd.progress import note
from impaqmd.recon.analysis.options import ReweightOptions
from impaqmd.recon.analysis.samples import Simulation, shuffled_order, usable_result
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95
from impaqmd.recon.base.statistics import Profile, midranks
from impaqmd.recon.kernel.matching import STEPS, matching_weights, step_of
from impaqmd.recon.read.reader import open_events
from impaqmd.recon.result.prediction import steps_of
from impaqmd.recon.result.result import Result

if TYPE_CHECKING:
    import pandas as pd

_LEAST_IN_CELL = 100  # Events are ranked in cells of b that hold at least this many. By hand.
_MOST_CELLS = 150
_BIAS_DOUBT = 0.2  # The 95% range of the selection's bias, as a share of it. From the blur's runs.
_SCALE_TERMS = ("cross_section", "anchor")  # These terms of a band stretch every b alike.
_ALIKE = 0.25  # The others are much the same over this share of b_max. By hand.
_NEAR_EDGE = 0.95  # A simulation that reaches this share of b_max has all reactions. By hand.


@command(ReweightOptions)
def reweight(options: ReweightOptions) -> "pd.DataFrame | Path":
    """Give a simulation a column `weight`, which sums to 1, so that b is distributed as in a class.

    Its own weights are part of the new ones, and an event that a step leaves out gets 0. The events
    lack the bias that a class has from being selected on its observables, which `compare` allows
    for. They are not to be cut on the class again, and `predict` refuses them.

    Returns:
        The path of `output`, a Parquet or ROOT file; without one, a DataFrame.

    >>> n = np.random.default_rng(0).poisson(200 * np.exp(-3 * np.linspace(0, 1, 20_000)))
    >>> result = impaqmd.reconstruct({"n": n}, complete=True, b_max=12, cuts=[100])
    >>> events = impaqmd.reweight({"b": np.linspace(0, 12, 5000)}, result, 0)
    >>> round(events.b @ events.weight)
    4
    """
    result, k = usable_result(options.result), options.class_
    table = open_events(options.simulation)
    if k >= len(result.classes):
        raise InputError(f"--class must be from 0 to {len(result.classes) - 1}, not {k}")
    if table.run.reweighted:
        raise InputError(f"{table.label} has a class's weights already: give the original events")
    steps = steps_of(result).overridden(options)
    # Events that lack a value of an observable are left out, and not refused.
    steps = replace(steps, marks=[*(f"{x}=nan" for x in result.observables), *(steps.marks or ())])
    truth, own = options.truth, options.weights
    simulation = Simulation(result, table, table.label, steps, truth, weights=own)

    rows, points, sums = 0, result.b, np.zeros((3, STEPS + 1))
    for batch, b in simulation.batches():
        weights, rows = batch.weight[batch.at], rows + len(batch.rows)
        step = np.where((b < simulation.reach) & (weights > 0), step_of(b, points), STEPS)
        sums += [np.bincount(step, x, STEPS + 1) for x in (None, weights, weights**2)]
    counts, totals, squares = sums
    try:
        factors, shortfall = _class_weights(result, k, counts, totals)
    except InputError as error:
        raise simulation.refusal(error) from None
    effective = float(1 / (squares @ factors**2))
    for line in simulation.notes:
        note(line)
    if shortfall:
        note(f"The events end at b_max, so their mean b is {shortfall:.2f} fm below the class's.")
    note(f"{rows:,} events are worth {effective:,.0f} unweighted ones of this class")

    def weighted_batches() -> Iterator[pa.RecordBatch]:
        others = [name for name in table.names if not matches("weight", [name])]
        for batch, b in simulation.batches(keep=table.names):
            batch.weight[batch.at] *= factors[step_of(b, points)] * (b < simulation.reach)
            yield batch.rows.select(others).append_column("weight", pa.array(batch.weight))

    run = table.run if table.run.is_ours else Run()
    run = replace(run, rows=rows, reweighted={"class": k, "effective_events": effective})
    if options.output is None:
        return to_frame(pa.Table.from_batches(weighted_batches()), run)
    with new_table(options.output, overwrite=options.overwrite, inputs=table.paths) as draft:
        first = next(batches := weighted_batches())
        write_table(draft, first.schema, chain([first], batches), run)
    return Path(options.output)


class FoldedSimulation(NamedTuple):
    """A simulation's columns in each class. A class that it does not fill is empty."""

    profile: Profile
    covariance: Array  # Of each column's means, from the doubt in the classes' b.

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
            factors, shortfall[k] = _class_weights(result, k, counts, totals)
            wanted[k] = np.bincount(cell_of_step, factors * totals)
        except InputError as error:
            unfilled.append(str(error))
    if len(unfilled) == classes:
        raise simulation.refusal(unfilled[0])
    middles = (np.arange(STEPS + 1) + 0.5) * result.b[-1] / STEPS
    joint = np.array([np.interp(middles, result.b, x.fraction * x.density) for x in result.classes])
    joint[-1] += 1e-5 * joint.max()  # Events beyond the reach of all classes go to the last.
    provided = np.array([np.bincount(cell_of_step, x) for x in joint / joint.sum(axis=0) * totals])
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
    simulation.remarks += [f"{cause}." for cause in unfilled]
    return FoldedSimulation(profile, covariance)


def _class_weights(result: Result, k: int, counts: Array, totals: Array) -> tuple[Array, float]:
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
