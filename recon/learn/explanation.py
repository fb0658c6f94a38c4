"""How a model comes to its estimates, as tables and figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.figures import draw_density
from impaqmd.report import Plot, Report, Rows, Section
from impaqmd.style import COLOURS, GREY, PAGE, Ax, colour, literal, panels

_MOST_LISTED = 25  # Features in a printed table: the blocks of one spectrum.
_MOST_DRAWN = 12  # Features in a figure, which then still fits a page.
_MOST_DOTS = 5000  # Events in a row of SHAP values. More would only hide each other.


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

    def heading(self) -> Section:
        lead = f"SHAP values of {len(self.b):,} events, from a base of {self.base:.2f} fm."
        return Section("What the model has learned", [lead])

    def summary(self) -> Sequence[Section]:
        return [self._importance_section(None)]

    def sections(self) -> Sequence[Section]:
        return [
            self._importance_section(Plot("importance", self.plot)),
            Section("Features and b", figure=Plot("correlations", self.plot_correlations)),
            Section("Single events", figure=Plot("events", self.plot_events)),
        ]

    def tables(self) -> dict[str, Rows]:
        return {"importance": _with_index(self.importance), "pearson": _with_index(self.pearson)}

    def write(self, folder: Path, *, sections: Sequence[Section] = ()) -> None:
        columns = {"row": self.contributions.index, "base": np.full(len(self.b), self.base)}
        columns |= {f"shap_{name}": shap for name, shap in self.contributions.items()}
        columns["estimate"] = self.estimate
        pq.write_table(pa.table(columns), folder / "contributions.parquet")
        super().write(folder, sections=sections)

    def _importance_section(self, figure: Plot | None) -> Section:
        rows = _with_index(self.importance[:_MOST_LISTED])
        table = [list(rows[0])]
        table += [
            [f"{x:.3f}" if isinstance(x, float) else str(x) for x in r.values()] for r in rows
        ]
        notes = [
            "A SHAP value is a feature's share of one event's estimate, in fm. Correlated features "
            "share the credit, so a small value does not show that a feature tells nothing."
        ]
        if more := len(self.importance) - len(rows):
            notes.insert(0, f"The full table has {more} more features.")
        return Section("Importance", (), table, figure, notes=notes)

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
        names = self._leading
        with panels(ax, len(names), 4) as (figure, grid):
            if ax is None:
                figure.set_figheight(1.7 * -(-len(names) // 4) + 0.2)
            for axes, name in zip(grid, names, strict=True):
                draw_density(axes, self.b, self.values[name].to_numpy(), self.weight)
                axes.set_xlabel("true b [fm]" if self.has_truth else "estimate [fm]")
                unit = self.units.get(name)
                axes.set_ylabel(_label(f"{name} [{unit}]" if unit else name))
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
        axes.set_yticks(-np.arange(len(names)), map(_label, names))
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
        axes.set_yticks(-np.arange(len(names)), map(_label, names))
        axes.set_xlabel("SHAP value: contribution to b [fm]")
        bar = axes.figure.colorbar(dots, ax=axes, label="feature's value")
        bar.set_ticks([0, 1], labels=["low", "high"])

    def draw_events(self, axes: Axes, chosen: Array, names: Sequence[str]) -> None:
        """The paper's Fig. 7: bars that push each estimate down from the base, and then up."""
        table, base = self.contributions.iloc[chosen], self.base
        bars = [(_label(name), colour(k), table[name].to_numpy()) for k, name in enumerate(names)]
        if len(others := table.columns.difference(names)):
            label = "the others" if len(others) > 1 else _label(others[0])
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


def _label(name: str) -> str:
    # A legend leaves out labels that start with an underscore.
    return literal(f" {name[:40]}" if name.startswith("_") else name[:40])


def _with_index(table: pd.DataFrame) -> Rows:
    """A DataFrame's rows, each starting with its feature's name."""
    first = "feature" if "feature" not in table.columns else ""
    return [
        {first: name} | dict(zip(table.columns, row, strict=True))
        for name, *row in table.itertuples(name=None)
    ]
