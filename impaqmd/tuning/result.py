"""A posterior, the reasons not to trust it, and its report."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import binom

from impaqmd.options import check_spelling
from impaqmd.quantities import DataTable, Quantity
from impaqmd.report import Plot, Report, Section
from impaqmd.style import Ax
from impaqmd.tuning import figures
from impaqmd.tuning.options import UNITS

_LEAST_P_VALUE = 0.01  # A right model is refused more rarely still, since it has been fitted.
_LIKE_PRIOR = 0.8  # A posterior with this share of its prior's width has learned little.
_RIM = 0.02  # The density at an edge is taken over this share of the range.
_AT_EDGE = 0.4  # With this share of a Gaussian's peak there, a tenth of the Gaussian is cut off.
_CHANCE = 0.005  # Held-out points that fall outside their intervals less likely than this fail.
_LEVELS = (0.68, 0.95)
CAVEAT = (
    "These are the settings of this model, with its other settings as they were. Transport codes "
    "differ, and another would find other values in the same data."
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
                lines.append(f"The intervals of {name} are too narrow there: raise --points.")
        own = table.verdict.drop(self.varied)
        if names := ", ".join(own.index[own.str.contains("edge")]):
            lines.append(f"The model's own {names} reached an edge: --vary gives a wider range.")
        return lines

    def plot(self, *names: str, ax: Ax = None) -> Figure:
        """The posterior of some parameters, by default the varied ones, and of each pair."""
        check_spelling(names, self.ranges, "parameter")
        ranges = {name: self.ranges[name] for name in names or self.varied}
        return figures.draw_posterior(self.draws, ranges, self.label, ax)

    def plot_means(self, *, ax: Ax = None) -> Figure:
        """The data beside the tuned model, with a panel for each column of each reaction."""
        return figures.draw_means(self.means, self.label, ax)

    def plot_narrowing(self, *, ax: Ax = None) -> Figure:
        """Which column constrains which parameter."""
        return figures.draw_narrowing(self.narrowing, self.label, ax)

    def heading(self) -> Section:
        lines = [self.status[0].upper() + self.status[1:] + "."]
        if self.is_usable():
            inside = self.table().loc[self.varied, ["held_out_68", "held_out_95"]].mean()
            check = "In {} held-out simulations, the 68% and 95% intervals held {:.0%} and {:.0%}."
            lines += [check.format(len(self.ranks), *inside), *self.warnings(), CAVEAT]
        return Section("The generator, tuned to data", [*lines, *self.notes])

    def summary(self) -> list[Section]:
        shown = self._parameters(self.varied).text() if self.is_usable() else self._agreement()
        return [Section("", table=shown), Section("", self.heading().text)]

    def sections(self) -> list[Section]:
        means = Plot("means", self.plot_means)
        fit = Section("Data and model", [figures.MEANS], self._agreement(), means)
        if not self.is_usable():
            return [fit]
        numbers, narrowing = self._parameters(self.ranges), Plot("narrowing", self.plot_narrowing)
        about = [numbers.description, figures.POSTERIOR]
        posterior = Section("The posterior", about, numbers.text(), Plot("posterior", self.plot))
        return [posterior, fit, Section("What constrains what", [figures.NARROWING], (), narrowing)]

    def data_tables(self) -> Iterator[DataTable]:
        if self.is_usable():
            yield self._parameters(self.ranges)
        panels = self.means.groupby(["reaction", "column", "unit"], sort=False)
        for k, ((reaction, column, unit), rows) in enumerate(panels):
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
