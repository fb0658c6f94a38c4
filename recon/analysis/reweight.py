"""`reweight`: weights that give a simulation the distribution of b of one class."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.files.names import matches
from impaqmd.files.run import Run
from impaqmd.files.write import new_table, to_frame, write_table
from impaqmd.progress import note
from impaqmd.recon.analysis.folding import class_weights
from impaqmd.recon.analysis.options import ReweightOptions
from impaqmd.recon.analysis.simulation import Simulation
from impaqmd.recon.kernel.matching import STEPS, step_of
from impaqmd.recon.load import usable_result
from impaqmd.recon.read.reader import open_events
from impaqmd.recon.result.prediction import steps_of


@command(ReweightOptions)
def reweight(options: ReweightOptions) -> pd.DataFrame | Path:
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
    try:
        factors, shortfall = class_weights(result.class_table, k, result.geometry.b_max, *sums[:2])
    except InputError as error:
        raise simulation.refusal(error) from None
    effective = float(1 / (sums[2] @ factors**2))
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
