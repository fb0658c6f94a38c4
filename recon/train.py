"""From a table with known b to a trained model."""

from dataclasses import replace

import numpy as np
from sklearn.base import clone

from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.files.btable import B_LIMIT
from impaqmd.files.names import columns_for, listed
from impaqmd.files.table import Table
from impaqmd.options import choice
from impaqmd.progress import note
from impaqmd.recon.learn.estimator import Regressor
from impaqmd.recon.learn.features import Features, unstated_marks
from impaqmd.recon.learn.held_out import LabelledEvents, effective_events
from impaqmd.recon.learn.learners import MODELS
from impaqmd.recon.learn.options import TrainOptions
from impaqmd.recon.path.gather import gather
from impaqmd.recon.path.steps import Steps
from impaqmd.recon.quality.reference import origin_of
from impaqmd.recon.read.reader import open_events

_FEWEST_EVENTS = 200  # To train on. Of these, 30 are held out to give the intervals.
_MOST_VALUES = 2 * 10**9  # Numbers in all features. Training then needs up to 24 GB.
_RARE_MARK = 0.015  # A more frequent one is a finding, such as that no fragment was seen. By hand.


@command(TrainOptions)
def train(options: TrainOptions) -> Regressor:
    """Train a model that gives each event its b, and return it as a scikit-learn estimator.

    >>> b = np.linspace(0, 8, 2000)
    >>> events = pd.DataFrame({"b": b, "n": np.random.default_rng(0).normal(100 - 10 * b, 5)})
    >>> impaqmd.train(events, model="lightgbm", features=["n"]).predict([[60]]).round()
    array([4.])
    """
    if not options.truth:
        raise InputError("--truth names the column of known b, which training needs")
    model = _new_model(options)
    names = listed(model.features or ())
    table = open_events(options.data, [*names, options.truth] if names else ())
    if not names and not table.run.units:
        raise InputError(
            f"{table.label} does not say which of its columns a detector measures: name those to "
            "learn from with --features"
        )
    steps = Steps.of(options, reactions_only=False)  # A miss has a b too, and a model can tell it.
    features = Features.of(table, names or model.default_features(table), steps)
    if (table.rows or 0) * sum(features.widths) > _MOST_VALUES and options.select is None:
        raise InputError(
            f"training holds up to {_MOST_VALUES:,} numbers, and {table.label} has "
            f"{table.rows:,} events of {sum(features.widths):,}: give fewer, or --select some"
        )

    if table.run.reweighted and steps.weights is None:
        steps = replace(steps, weights="weight")
    read = gather(table, steps, features.names, truth=options.truth, widths=features.widths)
    assert read.truth is not None
    for line in read.notes:
        note(line)
    weight = np.ones(len(read.truth)) if read.weights is None else read.weights / read.weights.max()
    events = LabelledEvents(read.values, read.truth, weight)
    steps, marked = replace(steps, marks=read.marks, twins=read.twins), np.zeros(len(weight), bool)
    for mark, rows in unstated_marks(features, events.x, steps):
        if (share := np.average(rows, weights=weight)) <= _RARE_MARK:
            note(f"{mark} stands for no value in {share:.2%} of the events. They are left out.")
            steps, marked = replace(steps, marks=[*(steps.marks or ()), mark]), marked | rows
    events = events.rows(~marked) if marked.any() else events
    _check_events(events, table, options.truth)

    # Repeats and marks are no selection: the model still stands for all events.
    passed = len(read.truth) if steps.select else table.rows or len(read.truth)
    origin = origin_of(table.run, passed, table.rows) | {"events": len(events.b)}
    # Other data have no true b, and number their events and runs otherwise.
    numbers = [*columns_for("event", table.names), *columns_for("run", table.names)]
    steps = steps.without(options.truth, *numbers)
    return model.fit_events(events, features, origin, steps, named=True)


def _new_model(options: TrainOptions) -> Regressor:
    if isinstance(options.model, Regressor):
        model = clone(options.model)
    else:
        model = MODELS[choice("--model", options.model, MODELS)]()
    settings = {name: getattr(options, name) for name in ("rounds", "validation", "seed")}
    settings["features"] = options.features and list(options.features)
    return model.set_params(**{name: x for name, x in settings.items() if x is not None})


def _check_events(events: LabelledEvents, table: Table, truth: str) -> None:
    if (count := effective_events(events.weight)) < _FEWEST_EVENTS * (1 - 1e-9):
        cause = f"they are worth {count:.0f}, and training needs {_FEWEST_EVENTS}"
        raise InputError(f"too few events in {table.label}: {cause}")
    if events.b.max() > B_LIMIT:
        raise InputError(
            f"{table.label}: column {truth!r} reaches {events.b.max():g}, and b is at most "
            f"{B_LIMIT:g} fm: give --truth the column that holds b in fm"
        )
    if np.ptp(events.b[events.weight > 0]) == 0:
        raise InputError(f"{table.label} has only one b: train on a range, as in --b-range 0 7")
