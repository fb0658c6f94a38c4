"""From a table with known b to a trained model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from impaqmd.checks import check_text
from impaqmd.errors import InputError
from impaqmd.files.btable import B_LIMIT
from impaqmd.files.names import listed
from impaqmd.recon.learn.inputs.features import Features
from impaqmd.recon.learn.inputs.held_out import LabelledEvents
from impaqmd.recon.learn.models.best import BestRegressor
from impaqmd.recon.learn.models.cnn import CNNRegressor
from impaqmd.recon.learn.models.estimator import Regressor
from impaqmd.recon.learn.models.perceptron import ANNRegressor
from impaqmd.recon.learn.models.trees import LightGBMRegressor
from impaqmd.recon.path.events import read_events
from impaqmd.recon.read.reader import open_events

MODELS: dict[str, Any] = {
    model.kind: model for model in (LightGBMRegressor, ANNRegressor, CNNRegressor, BestRegressor)
}
FEWEST_EVENTS, MOST_VALUES = 200, 2 * 10**9  # By hand.


def train(
    data: Any,
    *,
    model: str | Regressor = "best",
    features: Sequence[str] | None = None,
    truth: str = "b",
    weights: str | None = None,
    select: str | None = None,
    rounds: int | None = None,
    validation: float | None = None,
    seed: int | None = None,
) -> Regressor:
    """Train a model that gives each event its b, and return it as a scikit-learn estimator.

    Args:
        data: A path, `FILE:TREE` or a list of them, or a DataFrame.
        model: lightgbm, ann, cnn or best; or one of our estimators, which is copied.
        features: Columns to learn from. Only our own tables have a default, which is the model's.
        truth: The column of known b [fm].
        weights: A column of event weights, or none to pass over a column named weight.
        select: A condition that events must meet.
        rounds: The most trees, or epochs.
        validation: The share of events that is held out.
        seed: Of that choice, and of the learner.

    >>> b = np.linspace(0, 8, 2000)
    >>> events = pd.DataFrame({"b": b, "n": np.random.default_rng(0).normal(100 - 10 * b, 5)})
    >>> impaqmd.train(events, model="lightgbm", features=["n"]).predict([[60]]).round()
    array([4.])
    """
    if not isinstance(model, Regressor) and str(model).lower() not in MODELS:
        raise InputError(f"--model must be one of {', '.join(MODELS)}, not {model!r}")
    check_text(truth=truth, weights=weights, select=select)
    if not truth:
        raise InputError("--truth names the column of known b, which training needs")
    chosen = clone(model) if isinstance(model, Regressor) else MODELS[model.lower()]()
    given = {"features": features, "rounds": rounds, "validation": validation, "seed": seed}
    chosen.set_params(**{name: value for name, value in given.items() if value is not None})

    names = listed(chosen.features or ())
    source = open_events(data, [*names, truth] if names else ())
    if not names and not (source.metadata or {}).get("units"):
        raise InputError(
            f"{source.label} does not say which of its columns a detector measures: name those to "
            "learn from with --features"
        )
    found = Features.of(source, names or chosen.default_features(source))
    if (source.rows or 0) * sum(found.widths) > MOST_VALUES and select is None:
        raise InputError(
            f"training holds up to {MOST_VALUES:,} numbers, and {source.label} has "
            f"{source.rows:,} events of {sum(found.widths):,}: give fewer, or --select some"
        )
    if "reweighted" in (source.metadata or {}):
        weights = weights or "weight"
    events = read_events(source, found.names, truth, weights, select, found.widths)
    assert events.truth is not None
    weight = np.ones(len(events.truth)) if events.weights is None else events.weights
    sample = LabelledEvents(events.values, events.truth, weight / weight.max())
    count, label = sample.weight.sum() ** 2 / (sample.weight @ sample.weight), source.label
    if count < FEWEST_EVENTS * (1 - 1e-9):
        worth = "" if np.ptp(sample.weight) == 0 else " once weighted"
        raise InputError(
            f"too few events in {label}: {count:.0f}{worth}, and training needs {FEWEST_EVENTS}"
        )
    if sample.b.max() > B_LIMIT:
        raise InputError(
            f"{label}: column {truth!r} reaches {sample.b.max():g}, and b is at most {B_LIMIT:g} "
            "fm: give --truth the column that holds b in fm"
        )
    if np.ptp(sample.b[sample.weight > 0]) == 0:
        raise InputError(f"all events of {label} have one b: train on a range, as in --b-range 0 7")
    return chosen.fit_events(sample, found, source)
