"""Data and simulations, class by class: the comparison, its verdicts and its figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import chdtrc, ndtri

from impaqmd.command import command
from impaqmd.files.names import find_column
from impaqmd.recon.analysis.folding import FoldedSimulation, fold_simulation
from impaqmd.recon.analysis.options import CompareOptions
from impaqmd.recon.analysis.samples import Measurement
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95
from impaqmd.recon.base.statistics import Profile
from impaqmd.recon.path.units import with_unit
from impaqmd.recon.result.result import Result
from impaqmd.report import Plot, Report, Rows, Section
from impaqmd.style import GREY, MARKERS, Ax, colour, literal, panels

_FALSE_ALARM = 0.05  # The chance that a right simulation is said to differ. Two tests share it.
_FEWEST_EVENTS = 30  # With fewer, the error of a class's mean is too uncertain to judge by.
_ROUNDING = 1e-6  # The least relative error of a mean, so that equal constants agree.
_OTHER_SHARE = 0.2  # A class whose share of the data is off by more has another b. By hand.
_MOST_DRAWN = 12  # A figure has room for this many classes' distributions, and models' names.
_LEGEND = (
    "On the left is a column's distribution in each class, with the data in grey. In the middle "
    "are the classes' means, and on the right their ratios. Error bars are statistical, at one "
    "standard deviation. The shaded band shows how far the uncertainty of a class's b could move "
    "the simulation, at 95%."
)


@command(CompareOptions)
def compare(options: CompareOptions) -> "Compared":
    """Compare data with simulations in each centrality class, and say whether they agree.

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
    data, folded, notes = Measurement(options), {}, list[str]()
    result = data.result
    for label, table in data.simulations.items():
        simulation = data.simulation(table, label, select_last=True)
        folded[label] = fold_simulation(simulation, data.edges, binned=data.table is None)
        notes += simulation.notes

    classes = len(result.classes)
    profile, sizes = Profile(len(data.columns), classes, data.edges), np.zeros((2, classes))
    for part in data.parts():
        profile.add(part.labels, part.values, part.weights, part.variances)
        sizes += [np.bincount(part.labels, x, classes) for x in (part.weights, part.variances)]
    notes = [*data.notes, *notes, *_other_shares(result, *sizes)]
    return Compared(units=data.units, data=profile, simulations=folded, result=result, notes=notes)


def _other_shares(result: Result, weights: Array, variances: Array) -> list[str]:
    """A warning, if the data fill the classes otherwise than those of the fit did."""
    fitted = np.array([item.fraction / (1 - item.pile_up) for item in result.classes])
    shares, fitted = weights / weights.sum(), fitted / fitted.sum()
    off = np.abs(shares / fitted - 1) - 4 * np.sqrt(variances.sum() / fitted) / weights.sum()
    if off[k := off.argmax()] < _OTHER_SHARE:
        return []
    return [
        f"Class {k} holds {shares[k]:.1%} of these data, and {fitted[k]:.1%} of those of the "
        "result. If they were selected within the classes too, they do not have the classes' b."
    ]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Compared(Report):
    """Data and simulations in each centrality class."""

    units: dict[str, str]
    """Of each column that was compared."""
    data: Profile
    simulations: dict[str, FoldedSimulation]
    result: Result
    notes: Sequence[str]

    @property
    def limit(self) -> float:
        """A deviation beyond this is a difference. It grows with the number of means compared."""
        return float(-ndtri(_FALSE_ALARM / 4 / self.data.mean.size))

    @property
    def least_p_value(self) -> float:
        """A column whose chi-square is less likely than this differs too."""
        return _FALSE_ALARM / 2 / len(self.units)

    @property
    def agrees(self) -> dict[str, bool]:
        """For each simulation, whether it agrees with the data in every column and class."""
        verdicts = self.agreement().groupby("simulation", sort=False).verdict
        return {str(label): bool((column == "agrees").all()) for label, column in verdicts}

    def table(self) -> pd.DataFrame:
        """A row for each simulation, column and class, as in compared.csv."""
        return pd.DataFrame(self._rows[0])

    def agreement(self) -> pd.DataFrame:
        """A row for each simulation and column, with its verdict, as in agreement.csv."""
        return pd.DataFrame(self._rows[1])

    def plot(self, column: str | None = None, *, ax: Ax = None) -> Figure:
        """Three panels for a column, by default the first: distributions, means and ratios."""
        names = list(self.units)
        name = find_column(column, names, "this comparison") if column else names[0]
        title = literal(with_unit(name, self.units[name]))
        with panels(ax, 3, columns=3) as (figure, (spectra, means, ratios)):
            self._draw_distributions(spectra, names.index(name))
            self._draw_means(means, ratios, names.index(name))
            spectra.set(xlabel=title)
            means.set(xlabel="mean b of the class [fm]", ylabel=f"mean {title}")
            ratios.set(xlabel="mean b of the class [fm]", ylabel="simulation / data")
        return figure

    def heading(self) -> Section:
        lines = []
        for label, rows in self.agreement().groupby("simulation", sort=False):
            judged, differing = (rows.classes > 0).sum(), (rows.verdict == "differs").sum()
            verdict = f"differs from the data in {differing} of {judged}"
            if not differing:
                verdict = f"agrees with the data in all of {judged}" if judged else "is judged in 0"
            classes = f"{rows.classes.max()} of {len(self.result.classes)} classes"
            lines.append(f"{label} {verdict} column(s), over {classes}.")
        lines += [f"The band of b lacks {item}." for item in self.result.band["not_given"]]
        return Section("Data and simulations by centrality class", [*lines, *self.notes])

    def summary(self) -> list[Section]:
        return [self._verdicts(), Section("", self.heading().text)]

    def sections(self) -> list[Section]:
        figures = [
            Section(name, figure=Plot(f"column_{k}", partial(self.plot, name)))
            for k, name in enumerate(self.units)
        ]
        return [self._verdicts(), Section("How to read the figures", [_LEGEND]), *figures]

    def tables(self) -> dict[str, Rows]:
        sources = [("data", self.data), *((key, x.profile) for key, x in self.simulations.items())]
        shares = [
            {"source": label, "column": name, "class": k, "low": low, "high": high, "share": share}
            for label, source in sources
            for name, edges, table in zip(self.units, source.edges, source.histograms, strict=True)
            for k, row in enumerate(table)
            if row.any()
            for low, high, share in zip(edges, edges[1:], row[1:] / row.sum(), strict=False)
        ]
        return {"compared": self._rows[0], "agreement": self._rows[1], "distributions": shares}

    @cached_property
    def _rows(self) -> tuple[Rows, Rows]:
        """Those of `table` and of `agreement`."""
        data, means, verdicts = self.data, [], []
        for label, folded in self.simulations.items():
            model = folded.profile
            statistics = data.error**2 + model.error**2 + (_ROUNDING * data.mean) ** 2 + 1e-300
            difference = model.mean - data.mean
            ratio = model.mean / np.where(data.mean != 0, data.mean, np.nan)
            deviation = difference / np.sqrt(statistics + (folded.band / Z95) ** 2)
            deviation[np.minimum(data.events, model.events) < _FEWEST_EVENTS] = np.nan
            cells = {f"data_{x}": getattr(data, x) for x in ("mean", "error", "std")}
            cells |= {f"simulation_{x}": getattr(model, x) for x in ("mean", "error", "std")}
            cells |= {"b_band": folded.band, "ratio": ratio, "deviation": deviation}
            for j, name in enumerate(self.units):
                key = {"simulation": label, "column": name}
                for k, item in enumerate(self.result.classes):
                    numbers = {title: float(cell[j, k]) for title, cell in cells.items()}
                    means.append(key | {"class": k, "b_mean_fm": item.b_mean} | numbers)
                covariance = folded.covariance[j] + np.diag(statistics[j])
                verdict = self._judge(difference[j], covariance, ratio[j], deviation[j])
                verdicts.append(key | verdict)
        return means, verdicts

    def _judge(
        self, difference: Array, covariance: Array, ratio: Array, deviation: Array
    ) -> dict[str, Any]:
        """One column of a simulation, by its largest deviation and by its chi-square."""
        at = np.flatnonzero(~np.isnan(deviation))
        worst = np.nan_to_num(np.abs(deviation), nan=-1).argmax()
        chi2 = difference[at] @ np.linalg.solve(covariance[np.ix_(at, at)], difference[at])
        p_value = chdtrc(len(at) or np.nan, chi2)
        verdict = "agrees" if len(at) else "too few events"
        if p_value < self.least_p_value or abs(deviation[worst]) > self.limit:
            verdict = "differs"
        row = {"classes": len(at), "worst_class": worst, "ratio": ratio[worst]}
        row |= {"deviation": deviation[worst], "verdict": verdict}
        return row | {"chi2": chi2, "p_value": p_value}

    def _verdicts(self) -> Section:
        cells = {name: [name] for name in self.units}
        for row in self.agreement().itertuples():
            numbers = f"chi2 {row.chi2:.1f} / {row.classes}; {row.ratio:.3f} in class"
            cell = f"{row.verdict}: {numbers} {row.worst_class}"
            cells[row.column].append(cell if row.classes else row.verdict)
        note = (
            "Each cell gives the chi-square of the means, the number of classes, and simulation / "
            "data in the class that deviates most. The errors are those of the statistics and of "
            f"the classes' b. A column differs if its chi-square has a p-value under "
            f"{self.least_p_value:.2g}, or if a class is off by {self.limit:.1f} standard errors."
        )
        table = [["column", *self.simulations], *cells.values()]
        return Section("Agreement", table=table, notes=[note])

    def _draw_means(self, means: Axes, ratios: Axes, j: int) -> None:
        b, data = np.array([item.b_mean for item in self.result.classes]), self.data
        measured = np.where(data.mean[j] != 0, data.mean[j], np.nan)
        handles = [means.errorbar(b, data.mean[j], data.error[j], fmt="ko", ms=3.5, zorder=3)]
        for k, folded in enumerate(self.simulations.values()):
            tint, marker = colour(k, len(self.simulations)), MARKERS[(k + 1) % len(MARKERS)]
            mean, error, band = folded.profile.mean[j], folded.profile.error[j], folded.band[j]
            handles.append(means.errorbar(b, mean, error, color=tint, marker=marker))
            error = np.hypot(error, mean / measured * data.error[j])
            ratios.errorbar(b, mean / measured, error / abs(measured), color=tint, marker=marker)
            for axes, unit in (means, 1), (ratios, measured):
                ends = (mean - band) / unit, (mean + band) / unit
                axes.fill_between(b, *ends, color=tint, alpha=0.2, linewidth=0)
        labels = ["data", *map(literal, self.simulations)]
        if len(self.simulations) > _MOST_DRAWN:  # Their colours run along a scale.
            handles, labels = [*handles[:2], handles[-1]], [*labels[:2], f"to {labels[-1]}"]
        means.legend(handles, labels)
        ratios.axhline(1, color=GREY, linewidth=0.6)

    def _draw_distributions(self, axes: Axes, j: int) -> None:
        """A row for each class, with the most central at the top."""
        classes, edges = self.result.classes, self.data.edges[j]
        profiles = [self.data, *(folded.profile for folded in self.simulations.values())]
        shown = np.linspace(len(classes) - 1, 0, min(len(classes), _MOST_DRAWN)).round().astype(int)
        for row, k in enumerate(shown):
            counts = np.array([profile.histograms[j][k] for profile in profiles])
            density = counts[:, 1:-1] / np.diff(edges) / (counts.sum(axis=1)[:, None] + 1e-300)
            measured, *models = row + 0.9 * density / (density.max() or 1)
            axes.stairs(measured, edges, baseline=row, fill=True, color="0.75", linewidth=0)
            for i, model in enumerate(models):
                tint = colour(i, len(models))
                axes.stairs(model, edges, baseline=None, color=tint, linewidth=0.8)
        labels = ["{:.0f}-{:.0f}%".format(*classes[k].percentiles) for k in shown]
        axes.set_yticks(np.arange(len(shown)) + 0.4, labels)
        if len(shown) < len(classes):
            axes.set_ylabel(f"{len(shown)} of the {len(classes)} classes")
        axes.tick_params(axis="y", length=0)
        axes.set_ylim(-0.1, len(shown))
        axes.locator_params(axis="x", nbins=5, integer=bool(np.all(edges % 1 == 0.5)))
