"""b and a class for each event, from a reconstruction or a trained model, streamed row for row."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from impaqmd.checks import check_text, real
from impaqmd.errors import InputError
from impaqmd.names import listed
from impaqmd.output import PathLike, new_folder
from impaqmd.progress import progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import flag
from impaqmd.recon.base.stored import opened
from impaqmd.recon.read.reader import open_events
from impaqmd.recon.read.sources import EventSource
from impaqmd.recon.result.per_event import posterior_batches
from impaqmd.recon.result.result import Result
from impaqmd.table import new_table, write_table

if TYPE_CHECKING:
    import pandas as pd

    from impaqmd.recon.learn.apply.classes import Classes
    from impaqmd.recon.learn.models.estimator import Regressor

COLUMNS = ("b_mean", "b_low", "b_high", "class")


def predict(
    folder: "PathLike | Result | Regressor",
    data: Any,
    *,
    output: PathLike | None = None,
    level: float = 0.68,
    keep: Sequence[str] = (),
    calibrate: Any = None,
    weights: str | None = None,
    classes: int | None = None,
    percentiles: Sequence[float] | None = None,
    tables: PathLike | None = None,
    overwrite: bool = False,
) -> "pd.DataFrame | Path":
    """`b_mean`, `b_low`, `b_high` and, where there are classes, `class` for each event, in order.

    Events beyond a threshold or an upper limit get class -1 and no b.

    Args:
        folder: A result of `reconstruct`, a trained model, or the folder of either.
        data: A path, `FILE:TREE` or a list of them; a DataFrame or arrays.
        output: A Parquet file to stream to. Without it, a DataFrame is returned.
        level: The probability that b lies between `b_low` and `b_high`.
        keep: Columns to copy from the data.
        calibrate: For a model, the data's overall distribution of b: "training", a b table, or a
            result of `reconstruct` or its folder.
        weights: The column of event weights that this distribution holds with.
        classes: Sort a calibrated model's events into this many classes, by K-means.
        percentiles: Or end classes at these percentages of the whole cross-section.
        tables: A folder for those classes' distributions of b, which `classify` also gives.
        overwrite: Replace the output and the tables.

    Example:
        predict("model", "run42.root:events", calibrate="centrality", output="b.parquet")
    """
    found = opened(folder)
    check_text(weights=weights)
    if not 0 < real("level", level) < 1:
        raise InputError(f"--level is a probability between 0 and 1, such as 0.68; it is {level}")
    source = open_events(
        data, found.observables if isinstance(found, Result) else found.features_.names
    )
    kept = list(dict.fromkeys(map(source.find, listed(keep))))
    for name in set(kept) & set(COLUMNS):
        raise InputError(f"--keep {name} would clash with the column {name} that predict writes")
    inputs = [x for x in (folder, calibrate, *source.paths) if isinstance(x, str | os.PathLike)]
    with ExitStack() as stack:
        if output is not None:
            draft = stack.enter_context(new_table(output, overwrite=overwrite, inputs=inputs))
        if isinstance(found, Result):
            given = {"calibrate": calibrate, "weights": weights, "classes": classes}
            given |= {"percentiles": percentiles, "tables": tables}
            for name in (name for name, value in given.items() if value is not None):
                raise InputError(f"{flag(name)} is for trained models, not for a reconstruction")
            stream, unit = posterior_batches(found, source, level, kept), found.b_unit
        else:
            from impaqmd.recon.learn.apply.predict import Prediction
            from impaqmd.recon.learn.show.folder import write_classes

            if tables is not None:
                if classes is None and percentiles is None:
                    raise InputError("--tables needs --classes or --percentiles")
                place = stack.enter_context(new_folder(tables, overwrite=overwrite, inputs=inputs))
            prediction = Prediction(found, source, calibrate, weights, classes, percentiles)
            if tables is not None and prediction.classes:
                write_classes(prediction.classes, place)
            stream, unit = prediction.batches(level, kept), "fm"
        batches = _rows(stream, source, kept, {"unit": unit, "level": str(level)})
        if (first := next(batches, None)) is None:
            raise InputError(f"{source.label} has no events")
        if output is None:
            return pa.Table.from_batches([first, *batches]).to_pandas()
        write_table(draft, first.schema, chain([first], batches), None)
    return Path(output)


def classify(
    model: "PathLike | Regressor",
    data: Any,
    *,
    calibrate: Any,
    weights: str | None = None,
    classes: int | None = None,
    percentiles: Sequence[float] | None = None,
) -> "Classes":
    """The classes that `predict` gives with the same arguments, each with its P(b | class).

    Without `classes` or `percentiles`, there are five.

    Example:
        print(classify("model", "run42.root:events", calibrate="centrality", percentiles=[5, 10]))
    """
    from impaqmd.recon.classes.sorting import DEFAULT_CLASSES
    from impaqmd.recon.learn.apply.predict import Prediction

    found = opened(model)
    if isinstance(found, Result):
        raise InputError("a reconstruction has its classes already: classify takes a trained model")
    if classes is None and percentiles is None:
        classes = DEFAULT_CLASSES
    source = open_events(data, found.features_.names)
    made = Prediction(found, source, calibrate, weights, classes, percentiles).classes
    if made is None:
        raise InputError("give at least one percentile")
    return made


def _rows(
    stream: Iterator[tuple[pa.RecordBatch, Array, Array | None]],
    source: EventSource,
    kept: Sequence[str],
    units: dict[str, str],
) -> Iterator[pa.RecordBatch]:
    """The columns that are kept, then `COLUMNS`."""
    own = [pa.field(name, pa.float32(), metadata=units) for name in COLUMNS[:3]]
    with progress("Predicting", source.rows) as advance:
        for batch, b, labels in stream:
            fields = [*map(batch.schema.field, kept), *own]
            columns = [*map(batch.column, kept), *b.astype(np.float32)]
            if labels is not None:
                fields.append(pa.field(COLUMNS[3], pa.int16()))
                columns.append(labels.astype(np.int16))
            yield pa.record_batch(columns, schema=pa.schema(fields))
            advance(len(batch))
