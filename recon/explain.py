"""What a model has learned: its features' importance, their SHAP values and their correlations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.random import Generator

from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.options import whole
from impaqmd.progress import note, progress
from impaqmd.quantities import DataTable, Quantity
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.estimator import Regressor, draw_density
from impaqmd.recon.learn.features import draw_events, lowest_lots
from impaqmd.recon.learn.learners import LightGBMRegressor
from impaqmd.recon.learn.options import ExplainOptions
from impaqmd.recon.load import result_or_model
from impaqmd.recon.read.reader import open_events
from impaqmd.report import Plot, Report, Section
from impaqmd.style import COLOURS, GREY, PAGE, Ax, colour, panels

_WHAT_SHAP_IS = (
    "A SHAP value is a feature's share of one event's estimate, in fm. Correlated features share "
    "the credit, so a small value does not show that a feature tells nothing."
)
_HEADINGS = {"mean_abs_shap": "mean |SHAP| [fm]", "pearson": "correlation with b"}
_MOST_ROWS = 26  # Of a printed table: its header, and the blocks of one spectrum.
_MOST_DRAWN = 12  # Features in a figure, which then still fits a page.
_MOST_DOTS = 5000  # Events in a row of SHAP values. More would only hide each other.

_USUAL_EVENTS = 2000  # That get SHAP values. They fix a feature's importance to about 2%.
_USUAL_IMAGES = 50  # The same for the CNN, which must estimate 400 images for each.
_BLOCK_VALUES = 2**21  # Numbers in the mixed events that are estimated at once: 8 MB.


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation(Report):
    """How a model comes to its estimates. Lengths are in fm.

    A spectrum counts as 25 features: its sums over blocks of cells.
    """

    importance: pd.DataFrame
    """A row for each feature, the most important first: `mean_abs_shap`, `pearson` with b and, for
    LightGBM, the feature's share of all `gain` and its number of `splits`."""
    contributions: pd.DataFrame
    """SHAP values: a column for each feature, and a row for each event, by its row in the data."""
    base: float
    """An event's estimate is this plus its contributions."""
    values: pd.DataFrame
    """The same events' features."""
    units: dict[str, str]
    """Of the features, where the training events gave them."""
    b: Array
    """The events' true b if the data have it, or else their estimates."""
    has_truth: bool
    weight: Array
    pearson: pd.DataFrame
    """The correlations of b and the features with each other."""

    @property
    def estimate(self) -> Array:
        return self.base + self.contributions.to_numpy().sum(axis=1)

    @property
    def _leading(self) -> list[str]:
        return list(self.importance.index[:_MOST_DRAWN])

    def _name(self, feature: str) -> str:
        """The space keeps a legend from leaving out a name that starts with an underscore."""
        return f" {self.label.name_and_unit(feature)[0]}"

    def heading(self) -> Section:
        lead = f"SHAP values of {len(self.b):,} events, from a base of {self.base:.2f} fm."
        return Section("What the model has learned", [lead])

    def summary(self) -> Sequence[Section]:
        return [replace(self.sections()[0], figure=None)]

    def sections(self) -> Sequence[Section]:
        table = self.data_tables()[0].text()
        notes = [_WHAT_SHAP_IS, *["The CSV file has more features."] * (len(table) > _MOST_ROWS)]
        return [
            Section("Importance", (), table[:_MOST_ROWS], Plot("importance", self.plot), (), notes),
            Section("Features and b", figure=Plot("correlations", self.plot_correlations)),
            Section("Single events", figure=Plot("events", self.plot_events)),
        ]

    def data_tables(self) -> list[DataTable]:
        def table(name: str, frame: pd.DataFrame, description: str) -> DataTable:
            columns = [
                Quantity(x, frame[x].to_numpy(), _HEADINGS.get(x, x), digits=3) for x in frame
            ]
            features = Quantity("feature", frame.index.to_numpy(str), "feature")
            return DataTable(name, description, features, columns, in_paper=name == "importance")

        return [
            table("importance", self.importance, "Each feature's importance, with SHAP in fm."),
            table("pearson", self.pearson, "The correlations of b and the features."),
        ]

    def write(self, folder: Path, *, sections: Sequence[Section] = ()) -> None:
        table = self.contributions.add_prefix("shap_").assign(estimate=self.estimate)
        table.insert(0, "base", self.base)
        table.reset_index().to_parquet(folder / "contributions.parquet")
        super().write(folder, sections=sections)

    def plot(self, ax: Ax = None) -> Figure:
        """Each feature's importance, beside all SHAP values. `ax` takes two axes of your own."""
        with panels(ax, 2) as (figure, (left, right)):
            self.draw_importance(left, "mean_abs_shap", "mean |SHAP value| [fm]")
            self.draw_shap_values(right)
            right.set_ylim(left.get_ylim())
            if ax is None:
                figure.set_figheight(1.0 + 0.26 * len(self._leading))
                right.tick_params(labelleft=False)
        return figure

    def plot_correlations(self, ax: Ax = None) -> Figure:
        """The twelve most important features against b. `ax` takes your axes, one for each."""
        names, b_label = self._leading, self.label("b", "fm", "true $b$")
        with panels(ax, len(names), 4) as (figure, grid):
            if ax is None:
                figure.set_figheight(1.7 * -(-len(names) // 4) + 0.2)
            for axes, name in zip(grid, names, strict=True):
                draw_density(axes, self.b, self.values[name].to_numpy(), self.weight)
                axes.set_xlabel(b_label if self.has_truth else "estimate [fm]")
                axes.set_ylabel(self.label(name, self.units.get(name, "")))
                axes.set_title(f"r = {self.importance.pearson[name]:.2f}")
        return figure

    def plot_events(self, ax: Ax = None) -> Figure:
        """How the features add up in eight events. `ax` takes axes of your own."""
        order = np.argsort(self.estimate)
        chosen = order[np.unique(np.linspace(0, len(order) - 1, 8).astype(int))]
        with panels(ax) as (figure, (axes,)):
            self.draw_events(axes, chosen, self._leading[: len(COLOURS)])
            axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)
            if ax is None:
                figure.set_size_inches(PAGE, 1.3 + 0.3 * len(chosen))
        return figure

    def draw_importance(self, axes: Axes, column: str, label: str) -> None:
        """The paper's Fig. 4: a bar for each feature, from one `column` of the `importance`."""
        names = self._leading
        axes.barh(-np.arange(len(names)), self.importance.loc[names, column])
        axes.set_yticks(-np.arange(len(names)), map(self._name, names))
        axes.set_xlabel(label)

    def draw_shap_values(self, axes: Axes) -> None:
        """The paper's Fig. 5: a dot for each event and feature, in rows as thick as dense."""
        names, random = self._leading, np.random.default_rng(0)
        for k, name in enumerate(names):
            shap = self.contributions[name].to_numpy()[:_MOST_DOTS]
            counts, edges = np.histogram(shap, 40, (shap.min() - 1e-6, shap.max() + 1e-6))
            thickness = 0.4 * counts[np.searchsorted(edges[1:-1], shap)] / counts.max()
            y = thickness * random.uniform(-1, 1, len(shap)) - k
            rank = self.values[name][:_MOST_DOTS].rank(pct=True)
            dots = axes.scatter(shap, y, 2, rank, vmin=0, vmax=1, linewidths=0, rasterized=True)
        axes.axvline(0, color=GREY, linewidth=0.5)
        axes.set_yticks(-np.arange(len(names)), map(self._name, names))
        axes.set_xlabel("SHAP value: contribution to b [fm]")
        bar = axes.figure.colorbar(dots, ax=axes, label="feature's value")
        bar.set_ticks([0, 1], labels=["low", "high"])

    def draw_events(self, axes: Axes, chosen: Array, names: Sequence[str]) -> None:
        """The paper's Fig. 7: bars that push each estimate down from the base, and then up."""
        table, base = self.contributions.iloc[chosen], self.base
        bars = [(self._name(x), colour(k), table[x].to_numpy()) for k, x in enumerate(names)]
        if len(others := table.columns.difference(names)):
            label = "the others" if len(others) > 1 else self._name(others[0])
            bars.append((label, GREY, table[others].sum(axis=1).to_numpy()))
        y, down, up = -np.arange(len(table)), *np.full((2, len(table)), base)
        for label, shade, shap in bars:
            axes.barh(y, shap, 0.6, np.where(shap < 0, down, up), color=shade, label=label)
            down, up = down + shap.clip(max=0), up + shap.clip(min=0)
        axes.axvline(base, color="black", linewidth=0.6)
        estimate = self.estimate[chosen]
        axes.plot(estimate, y, "D", color="white", mec="black", ms=4, label="estimate")
        axes.use_sticky_edges = False
        axes.set_yticks(y, map(str, table.index))
        axes.set(xlabel=f"b [fm], from the base of {base:.2f} fm", ylabel="event's row")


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
    drawn = draw_events(stream, most)  # Correlations with b take more events than SHAP values.
    if not np.isfinite(drawn.columns).all():
        raise InputError(f"{table.label}: column {truth!r} lacks a value in some events")
    events = lowest_lots([drawn], count)
    shap, base = _shap_values(model, events.x)
    totals, estimate = features.totals(events.x), base + shap.sum(axis=1)
    comparison = model.compatibility_test()
    comparison.add(totals, estimate)
    other_beam = model.run_.other_conditions(table.run, physics=False)
    if difference := other_beam or comparison.difference():
        raise InputError(
            f"the model does not fit {table.label}: {difference}; explain it on events like those "
            "that it was trained on"
        )
    for line in filter(None, [*stream.notes, comparison.outside()]):
        note(line)

    columns = np.c_[drawn.columns, features.totals(drawn.x)] if truth else np.c_[estimate, totals]
    weights = drawn.weight if truth else events.weight
    covariance = np.cov((columns - columns[0]).T, aweights=weights, ddof=0)
    with np.errstate(invalid="ignore", divide="ignore"):  # A constant feature gets NaN.
        pearson = covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    names = list(features.parts)
    importance = pd.DataFrame(index=pd.Index(names, name="feature"))
    importance["mean_abs_shap"] = np.average(np.abs(shap), axis=0, weights=events.weight)
    importance["pearson"] = pearson[0, 1:]
    if isinstance(model, LightGBMRegressor):
        by_place = np.array([model.booster().feature_importance(x) for x in ("gain", "split")])
        gain, splits = features.totals(by_place)
        importance["gain"], importance["splits"] = gain / (gain.sum() or 1), splits.astype(int)
    rows, labels = pd.Index(events.row, name="row"), ["b" if truth else "estimate", *names]
    return Explanation(
        importance=importance.sort_values("mean_abs_shap", ascending=False, kind="stable"),
        contributions=pd.DataFrame(shap, rows, names),
        base=base,
        values=pd.DataFrame(totals, rows, names),
        units=dict(model.run_.units),
        b=events.columns[:, 0] if truth else estimate,
        has_truth=bool(truth),
        weight=events.weight,
        pearson=pd.DataFrame(pearson, labels, labels),
    )


def _shap_values(model: Regressor, x: Array) -> tuple[Array, float]:
    """Each part's contribution [fm], of shape (events, parts), and the base that they add to."""
    trees = model.booster() if isinstance(model, LightGBMRegressor) else None
    paths = 1 if trees else len(model.background_) * len(model.features_.parts)
    size = int(np.clip(_BLOCK_VALUES // (paths * x.shape[1]), 1, 512))
    blocks, random = [], np.random.default_rng(0)
    with progress("Explaining", len(x)) as advance:
        for start in range(0, len(x), size):
            some = x[start : start + size]
            if trees:  # LightGBM's TreeSHAP, whose last column is the base.
                shap = trees.predict(some, pred_contrib=True)
                shap, base = model.features_.totals(shap[:, :-1]), float(shap[0, -1])
            else:
                shap, base = _sample_paths(model, some, random)
            blocks.append(shap)
            advance(len(some))
    return np.concatenate(blocks), base


def _sample_paths(model: Regressor, x: Array, random: Generator) -> tuple[Array, float]:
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
