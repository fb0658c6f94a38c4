"""A posterior, the reasons not to trust it, and its report."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import binom, gaussian_kde

from impaqmd.labels import literal
from impaqmd.options import check_spelling
from impaqmd.quantities import DataTable, Quantity
from impaqmd.report import Plot, Report, Section
from impaqmd.style import COLOURS, Ax, colour, panels, points
from impaqmd.tuning.options import UNITS

_LEAST_P_VALUE = 0.01  # A right model is refused more rarely still, since it has been fitted.
_LIKE_PRIOR = 0.8  # A posterior with this share of its prior's width has learned little.
_RIM = 0.02  # The density at an edge is taken over this share of the range.
_AT_EDGE = 0.4  # With this share of a Gaussian's peak there, a tenth of the Gaussian is cut off.
_CHANCE = 0.005  # Held-out points that fall outside their intervals less likely than this fail.
_LEVELS = (0.68, 0.95)
_GRID = 50  # Points along each axis of a pair's density.
_CAVEAT = (
    "These are the settings of this model, with its other settings as they were. Transport codes "
    "differ, and another would find other values in the same data."
)
_POSTERIOR = "Each axis spans its prior. The contours of a pair hold 68% and 95% of the posterior."
_MEANS = (
    "Points are the data, with their statistical and systematic errors. The line is the emulator "
    "of the tuned model, and its band holds the posterior's spread and the errors of the emulator "
    "and of the classes' b. All are standard errors."
)
_NARROWING = (
    "How much of each prior's width a column would take away by itself, in percent, with all other "
    "parameters free. Columns that do little alone can do much together."
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Tuned(Report):
    """Settings of the generator that were fitted to data."""

    draws: pd.DataFrame
    """The posterior, with a draw in each row and a column for each parameter."""
    ranges: dict[str, tuple[float, float]]
    """Those of the flat prior."""
    varied: list[str]
    """The parameters that were asked for. The others are the model's own constants."""
    means: pd.DataFrame
    """Each fitted mean in the data and in the tuned model, with its standard errors by source."""
    agreement: pd.DataFrame
    """The chi-square of each column and, last, of all. It is that of the best draw."""
    narrowing: pd.DataFrame
    """The share of each prior's width that each column would take away by itself."""
    ranks: pd.DataFrame
    """For each design point that was held out and fitted, the posterior's share below its truth."""
    config: str
    """The text of tuned.toml."""
    notes: list[str]

    def is_usable(self) -> bool:
        return bool(self.agreement.p_value.iloc[-1] >= _LEAST_P_VALUE)

    @property
    def status(self) -> str:
        """Whether the model describes the data and, if not, which columns fail."""
        *columns, whole = self.agreement.itertuples()
        fit = f"chi2 is {whole.chi2:.1f} for {whole.means} means"
        if self.is_usable():
            return f"the tuned model describes the data: {fit}"
        columns.sort(key=lambda row: (row.p_value, -row.chi2))
        failing = [row.column for row in columns if row.p_value < _LEAST_P_VALUE]
        named = ", ".join(failing) or f"the columns together, and most in {columns[0].column}"
        return (
            f"no settings in these ranges describe the data: {fit}, and the model fails in {named}"
            "; check the detector, the ranges of --vary, and the data's --systematic errors"
        )

    def table(self) -> pd.DataFrame:
        """A row for each parameter, as in parameters.csv."""
        draws, (low, high) = self.draws, np.transpose(list(self.ranges.values()))
        scaled = (draws - low) / (high - low)
        table = draws.agg(["mean", "std", "median"]).T.assign(unit=UNITS)
        for level in _LEVELS:
            table[f"low_{100 * level:.0f}"] = draws.quantile((1 - level) / 2)
            table[f"high_{100 * level:.0f}"] = draws.quantile((1 + level) / 2)
            table[f"held_out_{100 * level:.0f}"] = (abs(self.ranks - 0.5) <= level / 2).mean()
        table["range_low"], table["range_high"] = low, high
        table["width_over_prior"] = width = scaled.std() * np.sqrt(12)
        crowded = _AT_EDGE * _RIM / (scaled.std() * np.sqrt(2 * np.pi))
        cases = {
            "repeats its prior": width > _LIKE_PRIOR,
            "at the lower edge": (scaled < _RIM).mean() > crowded,
            "at the upper edge": (scaled > 1 - _RIM).mean() > crowded,
        }
        table["verdict"] = np.select(list(cases.values()), list(cases), "measured")
        return table.rename_axis("parameter")

    def warnings(self) -> list[str]:
        """The reasons not to trust the posterior of a model that describes the data."""
        lines, table, tried = [], self.table(), len(self.ranks)
        for name, row in table.loc[self.varied].iterrows():
            if "prior" in row.verdict:
                lines.append(f"{name} only repeats its prior: these data hardly measure it.")
            if "edge" in row.verdict:
                lines.append(f"{name} is {row.verdict} of its range: widen it, or quote a limit.")
            held = np.rint([row.held_out_68 * tried, row.held_out_95 * tried])
            if binom.cdf(held, tried, _LEVELS).min() < _CHANCE:
                lines.append(
                    f"The intervals of {name} are too narrow, since they missed too many held-out "
                    "truths: before you quote them, repeat the command with twice the --points."
                )
        own = table.verdict.drop(self.varied)
        if names := ", ".join(own.index[own.str.contains("edge")]):
            lines.append(f"The model's own {names} reached an edge: --vary gives a wider range.")
        return lines

    def plot(self, *names: str, ax: Ax = None) -> Figure:
        """The posterior of some parameters, by default the varied ones, and of each pair."""
        check_spelling(names, self.ranges, "parameter")
        names = tuple(dict.fromkeys(names or self.varied))
        pairs = [*((name, name) for name in names), *combinations(names, 2)]
        with panels(ax, len(pairs), columns=3) as (figure, every):
            for axes, (x, y) in zip(every, pairs, strict=True):
                axes.set(xlabel=self.label(x, UNITS[x]), xlim=self.ranges[x])
                if x == y:
                    axes.hist(self.draws[x], 40, density=True, color=COLOURS[0])
                    axes.set(ylabel="posterior density", yticks=[])
                    continue
                density = gaussian_kde(sample := self.draws[[x, y]].to_numpy().T)
                grid = np.meshgrid(*np.linspace(sample.min(axis=1), sample.max(axis=1), _GRID).T)
                heights = density(np.reshape(grid, (2, -1))).reshape(_GRID, _GRID)
                levels = [*np.quantile(density(sample[:, :1000]), [0.05, 0.32]), np.inf]
                axes.contourf(*grid, heights, levels, colors=[(COLOURS[0], 0.35), COLOURS[0]])
                axes.set(ylabel=self.label(y, UNITS[y]), ylim=self.ranges[y])
        return figure

    def plot_means(self, *, ax: Ax = None) -> Figure:
        """The data beside the tuned model, with a panel for each column of each reaction."""
        groups = self.means.groupby(["reaction", "column", "unit"], sort=False)
        with panels(ax, len(groups), columns=3) as (figure, every):
            for axes, ((reaction, column, unit), rows) in zip(every, groups, strict=True):
                axes.set_title(literal(reaction.replace(" over ", "\nover ")))
                title = self.label(column, unit)
                if is_histogram := rows.bin.notna().any():
                    axes.set(xlabel=title, ylabel="count per event", yscale="log")
                else:
                    axes.set(xlabel="mean b of the class [fm]", ylabel=title)
                    reach = rows.design_low, rows.design_high
                    axes.fill_between(rows.b_mean_fm, *reach, color="0.9", label="whole design")
                curves = [x for _, x in rows.groupby("class")] if is_histogram else [rows]
                for k, curve in enumerate(curves):
                    x, tint = curve.bin if is_histogram else curve.b_mean_fm, colour(k, len(curves))
                    error = np.hypot(curve.data_statistical, curve.data_systematic)
                    ends = curve.model - curve.model_error, curve.model + curve.model_error
                    axes.fill_between(x, *ends, color=tint, alpha=0.35, linewidth=0)
                    name = curve.centrality.iloc[0] if is_histogram else "tuned model"
                    axes.plot(x, curve.model, color=tint, label=name)
                    look = {"colour": tint} if is_histogram else {"label": "data"}
                    points(axes, x, curve.data, error, **look)
                if is_histogram or axes is every[0]:
                    axes.legend()
        return figure

    def plot_narrowing(self, *, ax: Ax = None) -> Figure:
        """Which column constrains which parameter."""
        narrowing, (rows, columns) = self.narrowing, self.narrowing.shape
        with panels(ax) as (figure, (axes,)):
            if ax is None:
                figure.set_size_inches(2 + 0.35 * columns, 1.3 + 0.22 * rows)
            axes.imshow(narrowing, cmap="Blues", vmin=0, vmax=1.5, aspect="auto")
            for (row, column), share in np.ndenumerate(narrowing):
                axes.text(column, row, f"{100 * share:.0f}", ha="center", va="center")
            names = list(map(self.label, narrowing.columns))
            axes.set_xticks(range(columns), names, rotation=40, ha="right")
            axes.set_yticks(range(rows), list(map(self.label, narrowing.index)))
            axes.set_title("narrowing of the prior [%]")
        return figure

    def heading(self) -> Section:
        lines = [self.status[0].upper() + self.status[1:] + "."]
        if self.is_usable():
            inside = self.table().loc[self.varied, ["held_out_68", "held_out_95"]].mean()
            check = "In {} held-out simulations, the 68% and 95% intervals held {:.0%} and {:.0%}."
            lines += [check.format(len(self.ranks), *inside), *self.warnings(), _CAVEAT]
        return Section("The generator, tuned to data", [*lines, *self.notes])

    def summary(self) -> list[Section]:
        shown = self._parameters(self.varied).text() if self.is_usable() else self._agreement()
        return [Section("", table=shown), Section("", self.heading().text)]

    def sections(self) -> list[Section]:
        fit = Section("Data and model", [_MEANS], self._agreement(), Plot("means", self.plot_means))
        if not self.is_usable():
            return [fit]
        numbers, narrowing = self._parameters(self.ranges), Plot("narrowing", self.plot_narrowing)
        about = [numbers.description, _POSTERIOR]
        posterior = Section("The posterior", about, numbers.text(), Plot("posterior", self.plot))
        return [posterior, fit, Section("What constrains what", [_NARROWING], (), narrowing)]

    def data_tables(self) -> Iterator[DataTable]:
        if self.is_usable():
            yield self._parameters(self.ranges)
        groups = self.means.groupby(["reaction", "column", "unit"], sort=False)
        for k, ((reaction, column, unit), rows) in enumerate(groups):
            places = rows.centrality + rows.bin.map(", {:g}".format).replace(", nan", "")
            errors = {"stat": rows.data_statistical.values, "syst": rows.data_systematic.values}
            data = Quantity("data", rows.data, "data", unit=unit, column=column, errors=errors)
            model = replace(data, name="model", words="tuned model", values=rows.model)
            means = [data, replace(model, errors={"total": rows.model_error.values})]
            axis = Quantity("centrality", places.to_numpy(str), "Centrality")
            yield DataTable(f"means_{k}", f"{column} in {reaction}.", axis, means)

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {"tuned": self.means, "agreement": self.agreement}
        if self.is_usable():
            tables |= {"posterior": self.draws, "parameters": self.table().reset_index()}
            tables["narrowing"] = self.narrowing.reset_index()
        return tables

    def write(self, folder: Path, *, sections: Sequence[Section] = ()) -> None:
        super().write(folder, sections=sections)
        if self.is_usable():
            (folder / "tuned.toml").write_text(self.config, encoding="utf-8")

    def _parameters(self, names: Iterable[str]) -> DataTable:
        table = self.table().loc[list(names)]
        titles = [f"{name} [{unit}]" if unit else name for name, unit in table.unit.items()]
        median, ends = table["median"].to_numpy(), table[["low_68", "high_68"]].to_numpy().T
        prior = [f"{x.range_low:.4g} to {x.range_high:.4g}" for x in table.itertuples()]
        columns = [
            Quantity("median", median, "median (68%)", band=ends, band_name="68% interval"),
            Quantity("prior", np.array(prior), "prior"),
            Quantity("verdict", table.verdict.to_numpy(str), "verdict"),
        ]
        about = "Each setting's median, with all the others integrated out."
        axis = Quantity("parameter", np.array(titles), "setting")
        return DataTable("parameters", about, axis, columns)

    def _agreement(self) -> list[list[str]]:
        rows = self.agreement.itertuples()
        cells = ([x.column, f"{x.chi2:.1f}", str(x.means), f"{x.p_value:.2g}"] for x in rows)
        return [["column", "chi2", "means", "p-value"], *cells]
