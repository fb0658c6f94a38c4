"""What a model has learned: its features' importance, their SHAP values and their correlations."""

import numpy as np
import pandas as pd

from impaqmd.checks import whole
from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.progress import note, progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.explanation import Explanation
from impaqmd.recon.learn.inputs.events import draw_events
from impaqmd.recon.learn.models.estimator import Regressor
from impaqmd.recon.learn.models.trees import LightGBMRegressor, booster
from impaqmd.recon.learn.options import ExplainOptions
from impaqmd.recon.load import result_or_model
from impaqmd.recon.read.reader import open_events

_USUAL_EVENTS = 2000  # That get SHAP values. They fix a feature's importance to about 2%.
_USUAL_IMAGES = 50  # The same for the CNN, which must estimate 400 images for each.
_BLOCK_VALUES = 2**21  # Numbers in the mixed events that are estimated at once: 8 MB.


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
    features, most = model.features_, model.features_.most_drawn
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
    events = drawn.only(np.sort(np.argsort(drawn.lot)[:count]))
    shap, base = _shap_values(model, events.x)
    totals, estimate = features.totals(events.x), base + shap.sum(axis=1)
    comparison = model.compatibility_test()
    comparison.add(totals, estimate)
    other_beam = model.domain_.run.other_conditions(table.run, physics=False)
    if difference := other_beam or comparison.difference():
        raise InputError(
            f"the model does not fit {table.label}: {difference}; explain it on events like those "
            "that it was trained on"
        )
    for line in filter(None, [*stream.notes, comparison.outside()]):
        note(line)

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


def _correlations(b: Array, totals: Array, weight: Array) -> Array:
    """Pearson's, of b and the features with each other. They are NaN for a constant feature."""
    columns = np.vstack([b, totals.T]).astype(float)
    covariance = np.cov(columns - columns[:, :1], aweights=weight, ddof=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        return covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))


def _shap_values(model: Regressor, x: Array) -> tuple[Array, float]:
    """Each part's contribution [fm], of shape (events, parts), and the base that they add to."""
    blocks = []
    exact = isinstance(model, LightGBMRegressor)
    paths = 1 if exact else len(model.background_) * len(model.features_.parts)
    size = int(np.clip(_BLOCK_VALUES // (paths * x.shape[1]), 1, 512))
    random = np.random.default_rng(0)
    with progress("Explaining", len(x)) as advance:
        for start in range(0, len(x), size):
            some = x[start : start + size]
            if exact:  # LightGBM's TreeSHAP, whose last column is the base.
                shap = booster(model.state_["trees"]).predict(some, pred_contrib=True)
                shap, base = model.features_.totals(shap[:, :-1]), float(shap[0, -1])
            else:
                shap, base = _sample_paths(model, some, random)
            blocks.append(shap)
            advance(len(some))
    return np.concatenate(blocks), base


def _sample_paths(model: Regressor, x: Array, random: np.random.Generator) -> tuple[Array, float]:
    """Shapley's definition, sampled: typical events become this one, a part at a time.

    The parts come in random orders, each also reversed. Every path adds up exactly.
    """
    background, parts = model.background_, list(model.features_.parts.values())
    part_of = np.empty(x.shape[1], int)
    for k, places in enumerate(parts):
        part_of[places] = k
    draws = random.random((len(x), len(background) // 2, 1, len(parts)))
    draws = np.concatenate([draws, -draws], axis=2).reshape(len(x), len(background), -1)
    turn = draws.argsort(axis=2).argsort(axis=2)
    taken = turn[:, :, None, part_of] <= np.arange(len(parts))[:, None]
    mixed = np.where(taken, x[:, None, None], background[:, None])
    start = model.estimate(background)
    along = model.estimate(mixed.reshape(-1, x.shape[1])).reshape(turn.shape)
    steps = np.diff(along, prepend=np.broadcast_to(start[:, None], (*turn.shape[:2], 1)))
    return np.take_along_axis(steps, turn, axis=2).mean(axis=1), float(start.mean())
