"""b and a class for each event, from a reconstruction or a trained model, streamed row for row."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from impaqmd.checks import check_text
from impaqmd.errors import InputError
from impaqmd.files.output import PathLike, check_folder, new_folder
from impaqmd.files.table import new_table
from impaqmd.recon.base.options import DEFAULT_CLASSES, flag
from impaqmd.recon.load import opened
from impaqmd.recon.result.per_event import posterior_batches
from impaqmd.recon.result.prediction import PredictionTable
from impaqmd.recon.result.result import Result

if TYPE_CHECKING:
    import pandas as pd

    from impaqmd.recon.learn.apply.classes import Classes
    from impaqmd.recon.learn.models.estimator import Regressor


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
    unchecked: bool = False,
    overwrite: bool = False,
) -> "pd.DataFrame | Path":
    """`b_mean`, `b_low`, `b_high` and, where there are classes, `class` for each event, in order.

    Events beyond a threshold or an upper limit get class -1 and no b. Data of another unit, gain
    or beam are refused, but a selection is not.

    A reconstruction adds `percentile`, from 0 for the most central event to 100, and
    `trigger_weight`, which makes up for the events that the trigger lost. If it was made with
    `correct_for`, it also adds each observable as `NAME_corrected`, and the events of a run that
    is bad or unknown get class -1 and no other number.

    Args:
        folder: A result of `reconstruct`, a trained model, or the folder of either.
        data: A path, `FILE:TREE` or a list of them; a DataFrame or arrays.
        output: A Parquet or ROOT file to stream to. Without it, a DataFrame is returned.
        level: The probability that b lies between `b_low` and `b_high`.
        keep: Columns to copy from the data.
        calibrate: For a model, the data's overall distribution of b: "training", a b table, or a
            result of `reconstruct` or its folder.
        weights: The column of event weights that this distribution holds with.
        classes: Sort a calibrated model's events into this many classes, by K-means.
        percentiles: Or end classes at these percentages of the whole cross-section.
        tables: A folder for those classes' distributions of b, which `classify` also gives.
        unchecked: Go on although the data are unlike those of the fit or the training.
        overwrite: Replace the output and the tables.

    >>> b = np.linspace(0, 8, 2000)
    >>> events = pd.DataFrame({"b": b, "n": np.random.default_rng(0).normal(100 - 10 * b, 5)})
    >>> model = impaqmd.train(events, model="lightgbm", features=["n"])
    >>> list(impaqmd.predict(model, events, calibrate="training", classes=3))
    ['b_mean', 'b_low', 'b_high', 'class']
    """
    found = opened(folder)
    check_text(weights=weights)
    names = found.observables if isinstance(found, Result) else found.features_.names
    rows = PredictionTable(data, names, level, keep, unchecked)
    given = (folder, calibrate, *rows.source.paths)
    inputs = [x for x in given if isinstance(x, str | os.PathLike)]
    if tables is not None and not isinstance(found, Result):
        check_folder(tables, overwrite=overwrite, inputs=inputs, mark="classes.csv")
    with ExitStack() as stack:
        if output is not None:
            draft = stack.enter_context(new_table(output, overwrite=overwrite, inputs=inputs))
        if isinstance(found, Result):
            others = {"calibrate": calibrate, "weights": weights, "classes": classes}
            others |= {"percentiles": percentiles, "tables": tables}
            for name in (name for name, value in others.items() if value is not None):
                raise InputError(f"{flag(name)} is for trained models, not for a reconstruction")
            stream, unit = posterior_batches(found, rows), found.b_unit
        else:
            from impaqmd.recon.learn.apply.predict import Prediction

            if tables is not None:
                if classes is None and percentiles is None:
                    raise InputError("--tables needs --classes or --percentiles")
                place = stack.enter_context(new_folder(tables, overwrite=overwrite))
            prediction = Prediction(found, rows, calibrate, weights, classes, percentiles)
            if tables is not None and prediction.classes:
                prediction.classes.write(place)
            stream, unit = prediction.batches(), "fm"
        if output is None:
            return rows.frame(stream, unit)
        rows.write(stream, unit, draft)
    return Path(output)


def classify(
    model: "PathLike | Regressor",
    data: Any,
    *,
    calibrate: Any,
    weights: str | None = None,
    classes: int | None = None,
    percentiles: Sequence[float] | None = None,
    unchecked: bool = False,
) -> "Classes":
    """The classes that `predict` gives with the same arguments, each with its P(b | class).

    Without `classes` or `percentiles`, there are five.

    >>> b = np.linspace(0, 8, 2000)
    >>> events = pd.DataFrame({"b": b, "n": np.random.default_rng(0).normal(100 - 10 * b, 5)})
    >>> model = impaqmd.train(events, model="lightgbm", features=["n"])
    >>> found = impaqmd.classify(model, events, calibrate="training", classes=2)
    >>> round(found.distributions[0].mean)
    2
    """
    from impaqmd.recon.learn.apply.predict import Prediction

    found = opened(model)
    if isinstance(found, Result):
        raise InputError("a reconstruction has its classes already: classify takes a trained model")
    if classes is None and percentiles is None:
        classes = DEFAULT_CLASSES
    rows = PredictionTable(data, found.features_.names, 0.68, (), unchecked)
    made = Prediction(found, rows, calibrate, weights, classes, percentiles).classes
    if made is None:
        raise InputError("give at least one percentile")
    return made
