"""A simulation weighted to have the b distribution of one reconstructed class."""

from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.files.names import matches
from impaqmd.files.output import PathLike
from impaqmd.files.run import FORMAT, Metadata
from impaqmd.files.table import new_table, to_frame, write_table
from impaqmd.progress import note, progress
from impaqmd.recon.analysis.measurement import usable_result
from impaqmd.recon.kernel.matching import STEPS, matching_weights, step_of
from impaqmd.recon.read.reader import open_events
from impaqmd.version import __version__

if TYPE_CHECKING:
    import pandas as pd


def reweight(
    simulation: Any,
    result: Any,
    class_: int,
    *,
    truth: str = "b",
    output: PathLike | None = None,
    overwrite: bool = False,
) -> "pd.DataFrame | Path":
    """Add a column `weight`, which sums to 1, so that b is distributed as in one class.

    The events are not to be cut on the class again, and `predict` refuses them. They lack
    the bias that a class has from being selected on its observables, which `compare` allows for.

    Args:
        simulation: Any table of events with known b, as a path or a DataFrame.
        result: The result of `reconstruct`, or its folder.
        class_: The class; 0 is the most central.
        truth: The column of b [fm].
        output: A Parquet or ROOT file to write.
        overwrite: Replace an existing output.

    Returns:
        The path of `output`; without one, a DataFrame with every row and column of the simulation.

    >>> n = np.random.default_rng(0).poisson(200 * np.exp(-3 * np.linspace(0, 1, 20_000)))
    >>> result = impaqmd.reconstruct({"n": n}, complete=True, b_max=12, cuts=[100])
    >>> events = impaqmd.reweight({"b": np.linspace(0, 12, 5000)}, result, 0)
    >>> round(events.b @ events.weight)
    4
    """
    result = usable_result(result)
    if class_ not in range(len(result.classes)):
        raise InputError(f"--class must be from 0 to {len(result.classes) - 1}, not {class_!r}")
    b, density = result.b, result.classes[int(class_)].density
    source = open_events(simulation)
    column = source.find(truth)
    if matches("weight", source.names):
        raise InputError(f"{source.label} has a column of weights already: give unweighted events")
    with ExitStack() as stack:
        if output is not None:
            draft = stack.enter_context(new_table(output, overwrite=overwrite, inputs=source.paths))
        counts = np.zeros(STEPS + 1)
        for batch in source.batches([column]):
            counts += np.bincount(step_of(source.numbers(batch, column), b), minlength=len(counts))
        weights = matching_weights(b, density, counts, "the class")
        effective = float(1 / (counts @ weights**2))
        note(f"{counts.sum():,.0f} events are worth {effective:,.0f} unweighted ones of this class")
        foreign: Metadata = {"version": __version__, "settings": {}, "geometry": None, "ranges": []}
        metadata = (source.metadata or foreign) | {
            "format": FORMAT,
            "reweighted": {"class": int(class_), "effective_events": effective},
        }
        advance = stack.enter_context(progress("Reweighting", source.rows))

        def weighted(batch: pa.RecordBatch) -> pa.RecordBatch:
            weight = weights[step_of(source.numbers(batch, column), b)]
            advance(len(batch))
            return batch.append_column("weight", pa.array(weight))

        batches = map(weighted, source.batches((), keep=source.names))
        if output is None:
            return to_frame(pa.Table.from_batches(batches), metadata | {"rows": int(counts.sum())})
        first = next(batches)
        write_table(draft, first.schema, chain([first], batches), metadata)
    return Path(output)
