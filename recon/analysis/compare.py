"""Data and simulations, class by class: the comparison, its verdicts, tables and figures."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.special import chdtrc, ndtri

from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.labels import literal
from impaqmd.quantities import DataTable, Quantity, rows_of
from impaqmd.recon.analysis.estimate import Estimate
from impaqmd.recon.analysis.folding import fold
from impaqmd.recon.analysis.means import Column, Means
from impaqmd.recon.analysis.measurement import Measurement
from impaqmd.recon.analysis.options import CompareOptions
from impaqmd.recon.analysis.selection import selected_b
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95
from impaqmd.recon.classes.table import CentralityClass
from impaqmd.recon.path.units import bare_name
from impaqmd.report import Plot, Report, Rows, Section
from impaqmd.style import Ax, model_look, panels, points

_FALSE_ALARM = 0.05  # The chance that a right simulation is said to differ. Three tests share it.
_OWN_SHARE = 0.3
"""A wrong shape of P(b | class) moves each mean by itself, by this share of what b's errors do."""
_ROUNDING = 1e-6  # The least relative error of a mean, so that equal constants agree.
_MOST_DRAWN = 12  # A figure has room for this many classes' distributions, and models' names.
_LEGEND = (
    "On the left is a column's distribution in each class, with the data in grey. Then come the "
    "classes' means, and any ratios. A histogram has a panel for each class. Error bars are one "
    "standard deviation. A shaded band shows how far the uncertainty of a class's b could move "
    "the simulation, at 95%."
)
_ERRORS = "A table's errors are one standard deviation: first the statistical, then any from b."
_VERDICTS = {  # The worst comes first.
    "differs": "differs from the data",
    "too few events": "has too few events to judge every column",
    "agrees": "agrees with the data",
}


@command(CompareOptions)
def compare(options: CompareOptions) -> "Compared":
    """The data's means in each centrality class, and how well any simulations agree with them.

    A simulation is given each class's distribution of b. It also gets the bias of the class's
    selection: at each b, its events are shared among the classes by the rank of their observables.

    >>> random = np.random.default_rng(0)
    >>> def events(knee):
    ...     b = 12 * np.sqrt(random.random(20_000))
    ...     return {"b": b, "n": random.poisson(knee * np.exp(-b**2 / 48))}
    >>> data = events(200)
    >>> result = impaqmd.reconstruct(data, observables="n", complete=True, b_max=12, blur=0)
    >>> impaqmd.compare(result, data, {"right": events(200), "wrong": events(220)}).agrees
    {'right': True, 'wrong': False}
    """
    data = Measurement(options)
    means = data.means
    folded = {label: fold(data, table, label) for label, table in data.simulations.items()}
    b, about_b = selected_b(data, folded)
    notes = [*(note for x in (means, *folded.values()) for note in x.notes), *about_b]
    return Compared(data=means, simulations=folded, classes=data.classes, b=b, notes=notes)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Compared(Report):
    """Data, and any simulations, in each centrality class."""

    data: Means
    simulations: dict[str, Means]
    classes: list[CentralityClass]
    b: dict[str, Estimate]
    """For each column, the mean b [fm] of the events of each class that count in its mean."""
    notes: list[str]

    @property
    def units(self) -> dict[str, str]:
        """Of each column that was compared."""
        return {column.name: column.unit for column in self.data.columns}

    @property
    def limit(self) -> float:
        """A deviation beyond this is a difference. It grows with the number of means compared."""
        return float(-ndtri(_FALSE_ALARM / 6 / self.data.mean.size))

    @property
    def agrees(self) -> dict[str, bool]:
        """For each simulation, whether it agrees with the data in every column and class."""
        return {row["simulation"]: row["verdict"] == "agrees" for row in self._rows["ranking"]}

    def means(
        self, column: str, b: ArrayLike | None = None, *, simulation: str | None = None
    ) -> Estimate:
        """A column's mean in each class, or at any `b` [fm], of the data or of a `simulation`.

        A histogram has a row for each bin. Means at a given b lie on straight lines between the
        classes, and gain the error of the classes' b. They are NaN far beyond the outer classes.
        """
        if simulation not in (None, *self.simulations):
            raise InputError(f"no simulation has the label {simulation!r}: {[*self.simulations]}")
        source = self.data if simulation is None else self.simulations[simulation]
        means, meant = source.estimate(column), source.column(column)
        if b is None:
            return means
        row, at = source.first_row(meant), self.b[meant.name]
        at = at if simulation is None else Estimate(source.b[row], source.doubts[0].shifts)
        filled = source.weight[row] > 0
        order = np.argsort(np.where(filled, at.value, np.inf))[: max(filled.sum(), 1)]
        widths = [self.classes[k].b_std for k in order[[0, -1]]]
        return means[..., order].interpolated(at[order], b, beyond=widths)

    def table(self) -> pd.DataFrame:
        """A row for each simulation, column, bin and class, as in compared.csv."""
        return pd.DataFrame(self._rows["compared"])

    def agreement(self) -> pd.DataFrame:
        """A row for each simulation and column, with its verdict, as in agreement.csv."""
        return pd.DataFrame(self._rows["agreement"])

    def ranking(self) -> pd.DataFrame:
        """A row for each simulation, the best first, by one chi-square of all its means."""
        return pd.DataFrame(self._rows["ranking"])

    def plot(self, column: str | None = None, *, ax: Ax = None) -> Figure:
        """A column, by default the first.

        The panels are its distributions, its means, and their ratios if there are simulations. A
        histogram has a panel for each class.
        """
        meant = self.data.column(column) if column else self.data.columns[0]
        classes, sources, b = self.classes, self._sources, self.b[meant.name]
        title = self.label(meant.name, meant.unit, literal(bare_name(meant.name)))
        means = [source.estimate(meant.name) for _, source in sources]
        shown = np.linspace(0, len(classes) - 1, min(len(classes), _MOST_DRAWN)).round().astype(int)
        some = f"{len(shown)} of the {len(classes)} classes" if len(shown) < len(classes) else ""
        count = len(shown) if meant.is_histogram else min(len(sources) + 1, 3)
        with panels(ax, count, columns=3) as (figure, every_axes):
            if meant.is_histogram:
                centres = (meant.edges[1:] + meant.edges[:-1]) / 2
                top = np.nanmax(means[0].value) or 1
                bottom = max(means[0].value.min(initial=top, where=means[0].value > 0), 1e-5 * top)
                for axes, k in zip(every_axes, shown, strict=True):
                    heading = rf"{classes[k].name}, $\langle b\rangle$ = {b.value[k]:.1f} fm"
                    axes.set_title(heading + (some and f"\n{some}"))
                    axes.set(xlabel=title, ylabel="count per event and bin", yscale="log")
                    handles = _overlay(axes, centres, [mean[:, k] for mean in means])
                    axes.set_ylim(bottom / 2, 3 * top)
            else:
                spectra, axes, *ratios = every_axes
                self._draw_distributions(spectra, meant, shown[::-1])
                spectra.set(xlabel=title, ylabel=some)
                handles = _overlay(axes, b.value, means, b.error)
                axes.set(xlabel=f"mean {self.label('b', 'fm', '$b$')}", ylabel=f"mean {title}")
                for panel in ratios:
                    measured = np.where(means[0].value != 0, means[0].value, np.nan)
                    _overlay(panel, b.value, [mean / measured for mean in means])
                    panel.set(xlabel=axes.get_xlabel(), ylabel="simulation / data")
            names = [literal(name) for name, _ in sources]
            if len(names) > _MOST_DRAWN + 1:  # Their colours run along a scale.
                handles, names = [*handles[:2], handles[-1]], [*names[:2], f"to {names[-1]}"]
            axes.legend(handles, names)
        return figure

    def _draw_distributions(self, axes: Axes, column: Column, classes: Array) -> None:
        """A row for each of the `classes`, from the bottom up."""
        edges, j = column.edges, list(self.units).index(column.name)
        for row, k in enumerate(classes):
            counts = np.array([source.distributions[j][k] for _, source in self._sources])
            density = counts[:, 1:-1] / np.diff(edges) / (counts.sum(axis=1)[:, None] + 1e-300)
            measured, *models = row + 0.9 * density / (density.max() or 1)
            axes.stairs(measured, edges, baseline=row, fill=True, color="0.75", linewidth=0)
            for i, y in enumerate(models):
                axes.stairs(y, edges, baseline=None, linewidth=0.8, **model_look(i, len(models)))
        axes.set_yticks(np.arange(len(classes)) + 0.4, [self.classes[k].name for k in classes])
        axes.tick_params(axis="y", length=0)
        axes.set_ylim(-0.1, len(classes))
        axes.locator_params(axis="x", nbins=5, integer=bool(np.all(edges % 1 == 0.5)))

    def heading(self) -> Section:
        lines = [
            f"{x['simulation']} {_VERDICTS[x['verdict']]}: chi2 is {x['chi2']:.1f} for "
            f"{x['means']} means, over {x['classes']} of {len(self.classes)} classes."
            for x in self._rows["ranking"]
        ]
        return Section("Means by centrality class", [*lines, *self.notes])

    def summary(self) -> list[Section]:
        if self.simulations:
            return [*self._verdicts(), Section("", self.heading().text)]
        return [*map(self._numbers, self.units), Section("", [*self.heading().text, _ERRORS])]

    def sections(self) -> list[Section]:
        sections = [*self._verdicts(), Section("How to read the figures", [_LEGEND, _ERRORS])]
        for k, name in enumerate(self.units):
            figure = Plot(f"column_{k}", partial(self.plot, name))
            sections.append(replace(self._numbers(name), figure=figure))
        return sections

    def data_tables(self) -> list[DataTable]:
        return [table for name in self.units for table in self._data_tables(name)]

    def tables(self) -> dict[str, Rows]:
        shares = []
        for label, source in self._sources:
            for column, table in zip(source.columns, source.distributions, strict=True):
                k, edges = np.flatnonzero(table.any(axis=1))[:, None], column.edges
                bins = {"source": label, "column": column.name, "class": k, "low": edges[:-1]}
                share = table[k[:, 0], 1:-1] / table.sum(axis=1)[k]
                shares += rows_of(**bins, high=edges[1:], share=share)
        return self._rows | {"distributions": shares}

    @property
    def _sources(self) -> list[tuple[str, Means]]:
        return [("data", self.data), *self.simulations.items()]

    def _data_tables(self, name: str) -> Iterator[DataTable]:
        """A column's means against the classes, and then any histogram in each class."""
        column, b = self.data.column(name), self.b[name]
        means = [(label, source.estimate(name)) for label, source in self._sources]

        def quantities(k: int | slice, **about: Any) -> Iterator[Quantity]:
            for label, mean in means:
                errors = {"stat": mean.statistical[..., k], "syst": mean.systematic[..., k]}
                errors = {source: x for source, x in errors.items() if np.any(x > 0)}
                words = label if self.simulations or column.is_histogram else ""
                yield Quantity(label, mean.value[..., k], words, errors=errors, **about)

        ends = [self.classes[0].percentiles[0], *(x.percentiles[1] for x in self.classes)]
        shown = [Quantity("b", b.value, "", r"\langle b\rangle", "fm", errors={"syst": b.error})]
        text = f"The mean impact parameter of the events that count for {name}"
        if not column.is_histogram:
            shown += quantities(slice(None), unit=column.unit, column=name)
            text += f", and their mean {name}"
        yield DataTable(name, f"{text}.", Quantity("centrality", np.array(ends), unit="%"), shown)
        for k, item in enumerate(self.classes if column.is_histogram else ()):
            axis = Quantity(name, column.edges, unit=column.unit, column=name)
            text = f"The mean count per event in each bin of {name}, at {item.name} centrality."
            yield DataTable(f"{name}_class_{k}", text, axis, list(quantities(k)))

    def _numbers(self, name: str) -> Section:
        if self.data.column(name).is_histogram:
            return Section(name, ["This is a histogram, whose bins are in compared.csv."])
        return Section(name, table=next(self._data_tables(name)).text())

    def _verdicts(self) -> list[Section]:
        table = [["simulation", "column", "verdict", "chi2", "means", "worst class", "ratio there"]]
        for x in self._rows["agreement"]:
            worst = self.classes[x["worst_class"]].name, f"{x['ratio']:.3f}"
            numbers = f"{x['chi2']:.1f}", str(x["means"]), *(worst if x["means"] else "--")
            table.append([x["simulation"], x["column"], x["verdict"], *numbers])
        return [Section("", table=table)] if self.simulations else []

    @cached_property
    def _rows(self) -> dict[str, Rows]:
        """Those of `table`, `agreement` and `ranking`."""
        data, frames, verdicts, ranks = self.data, [], [], list[dict[str, Any]]()
        measured = pd.concat(map(self._measured, self.units), ignore_index=True)
        for label, model in self.simulations.items():
            means, (difference, covariance) = model.estimate(), _difference(data, model)
            cells = {"mean": model.mean, "error": model.error, "std": model.std, "b_fm": model.b}
            cells = {f"simulation_{name}": x for name, x in cells.items()}
            cells["b_band"] = Z95 * means.systematic
            cells["ratio"] = model.mean / np.where(data.mean != 0, data.mean, np.nan)
            cells["deviation"] = difference / np.sqrt(covariance.diagonal())
            frames.append(frame := measured.assign(**{x: y.ravel() for x, y in cells.items()}))
            frame.insert(0, "simulation", label)

            own: list[dict[str, Any]] = [
                {"simulation": label, "column": name} | self._test(x, covariance, len(self.units))
                for name, x in frame.groupby("column", sort=False)
            ]
            whole = {"simulation": label} | self._test(frame, covariance, 1)
            whole["verdict"] = min((x["verdict"] for x in (whole, *own)), key=[*_VERDICTS].index)
            verdicts += own
            ranks.append(whole)
        ranks.sort(key=lambda row: row["chi2"] / row["means"] if row["means"] else np.inf)
        compared = pd.concat(frames or [measured]).to_dict("records")
        return {"compared": compared, "agreement": verdicts, "ranking": ranks}

    def _test(self, rows: pd.DataFrame, covariance: Array, tests: int) -> dict[str, Any]:
        """The verdict on some `rows` of the table, which is one of so many `tests`."""
        worst = rows.iloc[rows.deviation.abs().fillna(-1).argmax()]
        judged = rows.dropna(subset="deviation")
        at, pulls = judged.index, judged.deviation.to_numpy()
        errors = np.sqrt(covariance.diagonal()[at])
        chi2 = pulls @ np.linalg.solve(covariance[np.ix_(at, at)] / errors / errors[:, None], pulls)
        p_value = chdtrc(len(at) or np.nan, chi2)
        differs = p_value < _FALSE_ALARM / 3 / tests or abs(worst.deviation) > self.limit
        verdict = "too few events" if at.empty else "differs" if differs else "agrees"
        row = {"verdict": verdict, "chi2": chi2, "means": len(at), "p_value": p_value}
        row |= {"classes": judged["class"].nunique(), "worst_class": worst["class"]}
        return row | {"ratio": worst.ratio, "deviation": worst.deviation}

    def _measured(self, name: str) -> pd.DataFrame:
        """The data's part of `table`, for one column."""
        column, b, mean = self.data.column(name), self.b[name], self.means(name)
        cells: dict[str, Any] = {"column": name, "class": np.arange(len(self.classes))}
        if column.is_histogram:
            cells |= {"low": column.edges[:-1, None], "high": column.edges[1:, None]}
        cells |= {"b_mean_fm": b.value, "b_error_fm": b.error, "data_mean": mean.value}
        cells |= {"data_error": mean.error, "data_systematic": self.means(name, b.value).systematic}
        cells["data_std"] = self.data.std[self.data.first_row(column) :][: column.rows]
        return pd.DataFrame(rows_of(**cells))


def _overlay(axes: Axes, x: Array, means: list[Estimate], x_error: Any = None) -> list[Any]:
    """The first `means` as data, and the others as simulations. It returns the legend's handles."""
    data, *models = means
    handles = [points(axes, x, data.value, data.statistical, xerr=x_error)]
    for k, model in enumerate(models):
        look, mean, band = model_look(k, len(models)), model.value, Z95 * model.systematic
        handles.append(axes.errorbar(x, mean, model.statistical, elinewidth=0.6, **look))
        low = mean**2 / (mean + band + 1e-300) if axes.get_yscale() == "log" else mean - band
        axes.fill_between(x, low, mean + band, color=look["color"], alpha=0.2, linewidth=0)
    return handles


def _difference(data: Means, model: Means) -> tuple[Array, Array]:
    """Each mean's `model` - `data`, or NaN where it cannot be judged, and their covariance."""
    difference = np.where(data.judged_against(model), model.mean - data.mean, np.nan)
    measured, simulated = data.estimate(), model.estimate()
    with np.errstate(all="ignore"):
        # If both are alike, the larger sample also tells the scatter of the smaller one.
        pooled = (data.std**2 - model.std**2) * (1 / model.events - 1 / data.events)
        # Correlations that come from few events would be too close, and inflate a chi-square.
        few = len(difference) / (data.events + model.events)
    own = pooled.clip(0) + few * (data.error**2 + model.error**2)
    own += (_OWN_SHARE * simulated.systematic) ** 2 + (_ROUNDING * data.mean) ** 2
    covariance = measured.covariance() + simulated.covariance()
    return difference.ravel(), covariance + np.diag(np.nan_to_num(own).ravel() + 1e-300)
