"""What a model has learned: its features' importance, their SHAP values and their correlations."""

import numpy as np
import pandas as pd

from impaqmd.checks import whole
from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.files.table import Table
from impaqmd.progress import note
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.apply.shapley import contributions
from impaqmd.recon.learn.explanation import Explanation
from impaqmd.recon.learn.inputs.events import draw_events, most_drawn
from impaqmd.recon.learn.models.estimator import Regressor
from impaqmd.recon.learn.models.trees import LightGBMRegressor, booster
from impaqmd.recon.learn.options import ExplainOptions
from impaqmd.recon.load import result_or_model
from impaqmd.recon.read.reader import open_events

_USUAL_EVENTS = 2000
"""That get SHAP values. They fix a feature's importance to about 2%."""
_USUAL_IMAGES = 50
"""The same for the CNN, which must estimate 400 images for each."""


@command(ExplainOptions)
def explain(options: ExplainOptions) -> Explanation:
    """Explain a trained model on the events of `data`, or on a random part of them.

    >>> b = np.linspace(0, 8, 2000)
    >>> events = pd.DataFrame({"b": b, "n": np.random.default_rng(0).normal(100 - 10 * b, 5)})
    >>> model = impaqmd.train(events, model="lightgbm", features=["n"])
    >>> round(impaqmd.explain(model, events).base)
    4
    """
    model = result_or_model(options.model)
    if not isinstance(model, Regressor):
        raise InputError("explain takes a model of impaqmd train, not a reconstruction")
    features, most = model.features_, most_drawn(model.features_)
    usual = min(_USUAL_IMAGES if model.kind == "cnn" else _USUAL_EVENTS, most)
    count = whole("--events", usual if options.events is None else options.events, 1, most)
    table, truth = open_events(options.data, features.names), options.truth
    if truth is None and table.run.is_ours and "b" in table.names:
        truth = "b"

    steps = model.steps_for(table).overridden(options)
    stream = features.stream(table, steps, columns=[truth] if truth else [])
    drawn = draw_events(stream, most)
    if not np.isfinite(drawn.columns).all():
        raise InputError(f"{table.label}: column {truth!r} lacks a value in some events")
    for line in stream.notes:
        note(line)
    events = drawn.only(np.sort(np.argsort(drawn.lot)[:count]))
    shap, base = contributions(model, events.x)
    totals, estimate = features.totals(events.x), base + shap.sum(axis=1)
    _check_likeness(model, table, totals, estimate)

    if truth:  # Correlations are cheap, and take more events than the SHAP values.
        pearson = _correlations(drawn.columns[:, 0], features.totals(drawn.x), drawn.weight)
    else:
        pearson = _correlations(estimate, totals, events.weight)
    names = list(features.parts)
    importance = pd.DataFrame(index=pd.Index(names, name="feature"))
    importance["mean_abs_shap"] = np.average(np.abs(shap), axis=0, weights=events.weight)
    importance["pearson"] = pearson[0, 1:]
    if isinstance(model, LightGBMRegressor):
        trees = booster(model.state_["trees"])
        by_place = np.array([trees.feature_importance(kind) for kind in ("gain", "split")])
        gain, splits = features.totals(by_place)
        importance["gain"], importance["splits"] = gain / (gain.sum() or 1), splits.astype(int)
    rows, labels = pd.Index(events.row, name="row"), ["b" if truth else "estimate", *names]
    return Explanation(
        importance=importance.sort_values("mean_abs_shap", ascending=False, kind="stable"),
        contributions=pd.DataFrame(shap, rows, names),
        base=base,
        values=pd.DataFrame(totals, rows, names),
        units=dict(model.domain_.run.units),
        b=events.columns[:, 0] if truth else estimate,
        has_truth=bool(truth),
        weight=events.weight,
        pearson=pd.DataFrame(pearson, labels, labels),
    )


def _check_likeness(model: Regressor, table: Table, totals: Array, estimate: Array) -> None:
    comparison = model.compatibility_test()
    comparison.add(totals, estimate)
    difference = model.domain_.run.other_conditions(table.run, physics=False)
    if difference := difference or comparison.difference():
        raise InputError(
            f"the model does not fit {table.label}: {difference}; explain it on events like those "
            "that it was trained on"
        )
    if outside := comparison.outside():
        note(f"{outside}.")


def _correlations(b: Array, totals: Array, weight: Array) -> Array:
    """Pearson's, of b and the features with each other. They are NaN for a constant feature."""
    columns = np.vstack([b, totals.T]).astype(float)
    covariance = np.cov(columns - columns[:, :1], aweights=weight, ddof=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        return covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
