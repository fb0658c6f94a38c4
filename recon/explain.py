"""What a model has learned: its features' importance, their SHAP values and their correlations."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from impaqmd.checks import whole
from impaqmd.errors import InputError
from impaqmd.files.output import PathLike, new_folder
from impaqmd.progress import note
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.apply.shapley import contributions
from impaqmd.recon.learn.inputs.records import Explained
from impaqmd.recon.learn.models.estimator import Regressor
from impaqmd.recon.learn.models.trees import LightGBMRegressor, booster
from impaqmd.recon.learn.show import figures, report
from impaqmd.recon.load import opened
from impaqmd.recon.quality.reference import other_origin
from impaqmd.recon.read.reader import open_events
from impaqmd.report import Report, Section
from impaqmd.style import Ax


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation(Explained, Report):
    """How a model comes to its estimates. Lengths are in fm.

    A spectrum counts as 25 features: its sums over blocks of cells.
    """

    def plot(self, ax: Ax = None) -> Figure:
        """The importance of each feature, beside the SHAP values of every event.

        Args:
            ax: Two Matplotlib axes to draw into. Default: those of a new figure.
        """
        return figures.explanation(self, ax)

    def plot_correlations(self, ax: Ax = None) -> Figure:
        """Each feature against b, for the twelve most important ones at most.

        Args:
            ax: Matplotlib axes to draw into, one for each feature. Default: those of a new figure.
        """
        return figures.correlations(self, ax)

    def plot_events(self, ax: Ax = None) -> Figure:
        """How the features add up to the estimates of eight events, from central to peripheral.

        Args:
            ax: Matplotlib axes to draw into. Default: those of a new figure.
        """
        return figures.events(self, ax)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> Path:
        """Write the tables, the figures and report.html."""
        with new_folder(folder, overwrite=overwrite) as draft:
            report.write_explanation(self, draft)
        return Path(folder)

    def summary(self) -> Sequence[Section]:
        """The table of importance."""
        return [report.importance_section(self)]


def explain(
    model: "PathLike | Regressor", data: Any, *, truth: str | None = None, events: int | None = None
) -> Explanation:
    """Explain a trained model on the events of `data`, or on a random part of them.

    Args:
        model: A trained model, or its folder.
        data: A path, `FILE:TREE` or a list of them; a DataFrame or an array.
        truth: The column of known b [fm], for the correlations. Default: b, in our own tables.
        events: How many events to explain. Default: 2,000, and 50 for the CNN.

    >>> b = np.linspace(0, 8, 2000)
    >>> events = pd.DataFrame({"b": b, "n": np.random.default_rng(0).normal(100 - 10 * b, 5)})
    >>> model = impaqmd.train(events, model="lightgbm", features=["n"])
    >>> round(impaqmd.explain(model, events).base)
    4
    """
    found = opened(model)
    if not isinstance(found, Regressor):
        raise InputError("explain takes a model of impaqmd train, not a reconstruction")
    features, usual = found.features_, 50 if found.kind == "cnn" else 2000
    most = features.most_drawn
    count = whole("events", min(usual, most) if events is None else events, 1, most)
    source = open_events(data, features.names)
    if truth is None and source.metadata is not None and "b" in source.names:
        truth = "b"
    also = [] if truth is None else [source.find(truth)]

    def wanted(batch: Any) -> tuple[Array, list[Array]]:
        return np.ones(len(batch), bool), [source.numbers(batch, name) for name in also]

    # Correlations are cheap, and have more events than the SHAP values.
    draw, rows, x, *known = features.drawn(source, wanted, also)
    totals, chosen = features.totals(x), np.sort(np.argsort(draw)[:count])
    shap, base = contributions(found, x[chosen])
    estimate = base + shap.sum(axis=1)
    comparison = found.comparison()
    comparison.add(totals[chosen], estimate)
    if (
        difference := other_origin(found.domain_.origin, source.metadata, physics=False)
        or comparison.difference()
    ):
        raise InputError(
            f"the model does not fit {source.label}: {difference}; explain it on events like those "
            "that it was trained on"
        )
    if outside := comparison.outside():
        note(f"{outside}.")

    names = list(features.parts)
    pairs = np.column_stack([known[0], totals] if known else [estimate, totals[chosen]])
    labels = ["b" if known else "estimate", *names]
    pearson = pd.DataFrame(pairs, columns=labels).corr()
    columns = {"mean_abs_shap": np.abs(shap).mean(axis=0), "pearson": pearson.to_numpy()[0, 1:]}
    if isinstance(found, LightGBMRegressor):
        trees = booster(found.state_["trees"])
        gain, splits = features.totals(
            np.array([*map(trees.feature_importance, ("gain", "split"))])
        )
        columns |= {"gain": gain / (gain.sum() or 1), "splits": splits.astype(int)}
    importance = pd.DataFrame(columns, pd.Index(names, name="feature"))
    index = pd.Index(rows[chosen], name="row")
    return Explanation(
        importance=importance.sort_values("mean_abs_shap", ascending=False, kind="stable"),
        contributions=pd.DataFrame(shap, index, names),
        base=base,
        values=pd.DataFrame(totals[chosen], index, names),
        units=found.domain_.origin["units"],
        b=known[0][chosen] if known else estimate,
        known=bool(known),
        pearson=pearson,
    )
