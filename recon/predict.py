"""b and a class for each event, from a reconstruction or a trained model, streamed row for row."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.files.output import check_folder, new_folder
from impaqmd.files.write import new_table
from impaqmd.recon.load import refuse_options_of_models, result_or_model
from impaqmd.recon.path.options import ClassifyOptions, PredictOptions
from impaqmd.recon.result.prediction import PredictionTable
from impaqmd.recon.result.result import Result

if TYPE_CHECKING:
    import pandas as pd

    from impaqmd.recon.learn.predict import Classes


@command(PredictOptions)
def predict(options: PredictOptions) -> "pd.DataFrame | Path":
    """`b_mean`, `b_low`, `b_high` and, where there are classes, `class` for each event, in order.

    Events that fail the stored selection, or lie beyond a threshold or an upper limit, get class -1
    and no b. Data of another unit, gain or beam are refused.

    A reconstruction adds `percentile`, from 0 for the most central event to 100, and
    `trigger_weight`, which makes up for the events that the trigger lost. If it was made with
    `correct_for`, it also adds each observable as `NAME_corrected`, and the events of a run that
    is bad or unknown get class -1 and no other number.

    Returns:
        The path of `output`, a Parquet or ROOT file; without one, a DataFrame.

    >>> b = np.linspace(0, 8, 2000)
    >>> events = pd.DataFrame({"b": b, "n": np.random.default_rng(0).normal(100 - 10 * b, 5)})
    >>> model = impaqmd.train(events, model="lightgbm", features=["n"])
    >>> list(impaqmd.predict(model, events, calibrate="training", classes=3))
    ['b_mean', 'b_low', 'b_high', 'class']
    """
    fitted = result_or_model(options.folder)
    output, overwrite, tables = options.output, options.overwrite, options.tables_folder
    if isinstance(fitted, Result):
        refuse_options_of_models(options, "weights", "tables")
    elif tables and options.classes is None and options.percentiles is None:
        raise InputError("--tables needs --classes or --percentiles")
    names = fitted.observables if isinstance(fitted, Result) else fitted.features_.names
    rows = PredictionTable(
        options.data, names, options.level, options.keep, options.unchecked, said=options
    )
    inputs = [*options.inputs(), *rows.source.paths]
    if tables:
        check_folder(tables, overwrite=overwrite, inputs=inputs, mark="classes.csv")

    with ExitStack() as stack:
        if output is not None:
            file = stack.enter_context(new_table(output, overwrite=overwrite, inputs=inputs))
        if isinstance(fitted, Result):
            stream, unit = rows.under(fitted), fitted.b_unit
        else:
            from impaqmd.recon.learn.predict import Prediction  # It loads scikit-learn.

            prediction = Prediction(fitted, rows, options)
            if tables and prediction.classes is not None:
                draft = stack.enter_context(new_folder(tables, overwrite=overwrite))
                prediction.classes.set_style(figures=options.figures, label=options.label)
                prediction.classes.write(draft)
            stream, unit = prediction.batches(), "fm"
        if output is None:
            return rows.frame(stream, unit)
        rows.write(stream, unit, file)
    return Path(output)


@command(ClassifyOptions)
def classify(options: ClassifyOptions) -> "Classes":
    """The classes that `predict` gives with the same arguments, each with its P(b | class).

    Without `classes` or `percentiles`, there are five.

    >>> b = np.linspace(0, 8, 2000)
    >>> events = pd.DataFrame({"b": b, "n": np.random.default_rng(0).normal(100 - 10 * b, 5)})
    >>> model = impaqmd.train(events, model="lightgbm", features=["n"])
    >>> classes = impaqmd.classify(model, events, calibrate="training", classes=2)
    >>> round(classes[0].b_mean)
    2
    """
    from impaqmd.recon.learn.predict import prediction_with_classes

    model = result_or_model(options.model)
    if isinstance(model, Result):
        raise InputError("a reconstruction has its classes already: classify takes a trained model")
    classes = prediction_with_classes(model, options.data, options).classes
    assert classes is not None
    return classes
