"""A simulation weighted to have the b distribution of one reconstructed class."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.files.names import matches
from impaqmd.files.run import Run
from impaqmd.files.write import new_table, to_frame, write_table
from impaqmd.progress import note
from impaqmd.recon.analysis.folding import class_weights
from impaqmd.recon.analysis.measurement import usable_result
from impaqmd.recon.analysis.options import ReweightOptions
from impaqmd.recon.analysis.simulation import Simulation
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.kernel.matching import STEPS, step_of
from impaqmd.recon.read.reader import open_events
from impaqmd.recon.result.prediction import steps_of
from impaqmd.recon.result.result import Result

if TYPE_CHECKING:
    import pandas as pd


@command(ReweightOptions)
def reweight(options: ReweightOptions) -> "pd.DataFrame | Path":
    """Give a simulation a column `weight`, which sums to 1, so that b is distributed as in a class.

    Events that fail the result's selection, or in which the nuclei did not react, get 0. The
    simulation's own weights are part of the new ones.

    The events are not to be cut on the class again, and `predict` refuses them. They lack
    the bias that a class has from being selected on its observables, which `compare` allows for.

    Returns:
        The path of `output`, a Parquet or ROOT file; without one, a DataFrame. It has every row and
        column of the simulation.

    >>> n = np.random.default_rng(0).poisson(200 * np.exp(-3 * np.linspace(0, 1, 20_000)))
    >>> result = impaqmd.reconstruct({"n": n}, complete=True, b_max=12, cuts=[100])
    >>> events = impaqmd.reweight({"b": np.linspace(0, 12, 5000)}, result, 0)
    >>> round(events.b @ events.weight)
    4
    """
    result, k = usable_result(options.result), options.class_
    if k >= len(result.classes):
        raise InputError(f"--class must be from 0 to {len(result.classes) - 1}, not {k}")
    table = open_events(options.simulation)
    if table.run.reweighted:
        raise InputError(f"{table.label} has a class's weights already: give the original events")
    steps = steps_of(result).overridden(options)
    # Events that lack a value of an observable are left out, and not refused.
    steps = replace(steps, marks=[*(f"{x}=nan" for x in result.observables), *(steps.marks or ())])
    with ExitStack() as stack:
        if options.output is not None:
            file = new_table(options.output, overwrite=options.overwrite, inputs=table.paths)
            draft = stack.enter_context(file)
        simulation = Simulation(
            result, table, table.label, steps=steps, truth=options.truth, weights=options.weights
        )
        factors, rows, effective = _factors(simulation, result, k)
        for line in simulation.notes:
            note(line)
        note(f"{rows:,} events are worth {effective:,.0f} unweighted ones of this class")
        run = table.run if table.run.is_ours else Run()
        run = replace(run, rows=rows, reweighted={"class": k, "effective_events": effective})
        batches = _weighted_batches(simulation, result, factors)
        if options.output is None:
            return to_frame(pa.Table.from_batches(batches), run)
        first = next(batches)
        write_table(draft, first.schema, chain([first], batches), run)
    return Path(options.output)


def _factors(simulation: Simulation, result: Result, k: int) -> tuple[Array, int, float]:
    """The factor on the weights in each step of b, the table's rows, and what they are worth."""
    rows, sums = 0, np.zeros((3, STEPS + 1))
    for batch, b in simulation.batches():
        weights, rows = batch.weight[batch.kept], rows + len(batch.rows)
        step = np.where((b < simulation.reach) & (weights > 0), step_of(b, result.b), STEPS)
        sums += [np.bincount(step, weights**power, STEPS + 1) for power in range(3)]
    counts, totals, squares = sums
    weighted = totals if simulation.is_weighted else None
    try:
        factors, shortfall = class_weights(result, k, counts, weighted)
    except InputError as error:
        raise simulation.refusal(error) from None
    if shortfall:
        note(f"The events end at b_max, so their mean b is {shortfall:.2f} fm below the class's.")
    return factors, rows, float(1 / (squares @ factors**2))


def _weighted_batches(
    simulation: Simulation, result: Result, factors: Array
) -> Iterator[pa.RecordBatch]:
    names = simulation.table.names
    for batch, b in simulation.batches(keep=names):
        weight = batch.weight.copy()
        weight[batch.kept] *= factors[step_of(b, result.b)] * (b < simulation.reach)
        others = [name for name in names if not matches("weight", [name])]
        yield batch.rows.select(others).append_column("weight", pa.array(weight))
