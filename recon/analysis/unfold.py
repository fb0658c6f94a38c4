"""The mean of measured columns against the true impact parameter, and its report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from impaqmd.command import command
from impaqmd.files.names import find_column, listed
from impaqmd.recon.analysis import unfolding
from impaqmd.recon.analysis.measurement import Measurement, table_of, usable_result
from impaqmd.recon.analysis.options import UnfoldOptions
from impaqmd.recon.analysis.simulation import Simulation, open_simulations, other_names
from impaqmd.recon.analysis.unfolding import Curve
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import Profile
from impaqmd.recon.path.units import with_unit
from impaqmd.recon.read.reader import open_events
from impaqmd.recon.result.result import Result
from impaqmd.report import Plot, Report, Rows, Section
from impaqmd.style import MARKERS, Ax, colour, literal, panels

_BIN = 0.5  # A simulation is averaged over bins of b of this width [fm].
_FEWEST_IN_BIN = 10  # With fewer events, a bin's error is not known.
_NEARLY_ALL = 0.9  # The figure is shaded where a mean holds a smaller share of the collisions.
_AT_B = "b = {:g} fm"


@command(UnfoldOptions)
def unfold(options: UnfoldOptions) -> "Unfolded":
    """Find the mean of measured columns against the true b [fm], with a 95% band.

    A curve is the mean over the events that pass the result's selection and threshold, which hold
    for simulations too. It ends where half of the collisions do not pass.

    >>> random = np.random.default_rng(0)
    >>> b = 12 * np.sqrt(random.random(20_000))
    >>> events = {"n": random.poisson(200 * np.exp(-b**2 / 48)), "z": random.normal(5 * b, 4)}
    >>> result = impaqmd.reconstruct(events, observables="n", complete=True, b_max=12)
    >>> curve = impaqmd.unfold(result, events, columns="z").curves["z"]
    >>> round(np.interp(6, curve.b, curve.mean))
    30
    """
    result, names = usable_result(options.result), other_names(options.columns)
    tables = open_simulations(options.simulations, options.truth)
    data = Measurement(result, table_of(result, options), list(names), options)
    steps = replace(data.steps, names=names)
    alike: dict[str, Any] = {"steps": steps, "columns": data.columns, "truth": options.truth}
    simulations = [Simulation(result, table, label, **alike) for label, table in tables.items()]
    simulated = {x.label: _simulated_curves(x, result.b[-1]) for x in simulations}

    slices, response, rho = unfolding.slice_data(result, data), None, None
    if options.response is not None:
        response = Simulation(result, open_events(options.response), "The response", **alike)
        rho = unfolding.correlations(result, slices, response)
        simulations.append(response)
    return Unfolded(
        curves=dict(zip(data.columns, unfolding.curves(result, slices, rho), strict=True)),
        simulations=simulated,
        units=data.units,
        response=response.table.label if response else None,
        result=result,
        notes=[*data.notes, *(note for simulation in simulations for note in simulation.notes)],
    )


class SimulatedCurve(NamedTuple):
    """A simulation's mean of one column in bins of b."""

    b: Array  # The mean of each bin [fm].
    mean: Array
    error: Array  # The standard error of the mean.


def _simulated_curves(simulation: Simulation, end: float) -> dict[str, SimulatedCurve]:
    """Each column's means, up to the b at which the result's table ends."""
    profile = Profile(1 + len(simulation.columns), int(end / _BIN) + 1)
    for _, b, weights, values in simulation.parts():
        group = (b.clip(max=end) / _BIN).astype(int)
        profile.add(group, np.vstack([b, values]), np.where(b <= end, weights, 0))
    b, curves = profile.mean[0], {}
    for k, name in enumerate(simulation.columns, 1):
        at = profile.events[k] >= _FEWEST_IN_BIN
        curves[name] = SimulatedCurve(b[at], profile.mean[k, at], profile.error[k, at])
    return curves


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Unfolded(Report):
    """Measured columns against the true b, and any simulations beside them."""

    curves: dict[str, Curve]
    """By column."""
    simulations: dict[str, dict[str, SimulatedCurve]]
    """By label, and then by column."""
    units: dict[str, str]
    response: str | None
    """The simulation that gave the correlations, if one did."""
    result: Result
    notes: Sequence[str]

    def table(self) -> pd.DataFrame:
        """A row for each column and b, as in unfolded.csv."""
        return pd.DataFrame(self.tables()["unfolded"])

    def plot(self, columns: str | Sequence[str] | None = None, *, ax: Ax = None) -> Figure:
        """A panel for each of the `columns`, or for all, with the simulations drawn over it."""
        wanted = listed(columns or self.curves)
        names = [find_column(name, self.curves, "this unfolding") for name in wanted]
        with panels(ax, len(names)) as (figure, every_axes):
            legends = [self._draw(axes, name) for axes, name in zip(every_axes, names, strict=True)]
            handles = {label: handle for legend in legends for label, handle in legend.items()}
            every_axes[0].legend(handles.values(), handles)
        return figure

    def heading(self) -> Section:
        lines = []
        if (threshold := self.result.normalisation.threshold) is not None:
            first = self.result.observables[0]
            lines.append(
                f"Every mean is over the events that pass the threshold {first} = {threshold:g}."
            )
        if self.response:
            lines.append(
                f"Each column's correlation with b at fixed observables is that of {self.response}."
            )
        else:
            lines.append(
                "Data cannot show how a column goes with b at fixed observables, and the band "
                "allows for that. A simulation given as --response narrows it."
            )
        lines += [f"The band lacks {item}." for item in self.result.band["not_given"]]
        return Section("Measured means against the impact parameter", [*lines, *self.notes])

    def summary(self) -> list[Section]:
        return [self._means(), Section("", notes=self.heading().text)]

    def sections(self) -> list[Section]:
        return [Section("Curves", figure=Plot("unfolded", self.plot)), self._means(), self._band()]

    def tables(self) -> dict[str, Rows]:
        unfolded, band, simulations = [], [], []
        for name, x in self.curves.items():
            key = {"column": name}
            unfolded += _rows(key, b_fm=x.b, mean=x.mean, low=x.low, high=x.high)
            band += _rows(key, b_fm=x.b, **x.terms, kept=x.kept)
            for label, curves in self.simulations.items():
                b, mean, error = curves[name]
                simulations += _rows({"simulation": label} | key, b_fm=b, mean=mean, error=error)
        return {"unfolded": unfolded, "band": band, "simulations": simulations}

    def _draw(self, axes: Axes, name: str) -> dict[str, Any]:
        """One column. It returns what a legend should show, by label."""
        curve = self.curves[name]
        band = axes.fill_between(curve.b, curve.low, curve.high, color="0.8", linewidth=0)
        (line,) = axes.plot(curve.b, curve.mean, "k")
        handles: dict[str, Any] = {"data, with 95% band": (band, line)}
        for k, (label, curves) in enumerate(self.simulations.items()):
            b, mean, error = (x[curves[name].b <= curve.b[-1]] for x in curves[name])
            marker = MARKERS[k % len(MARKERS)]
            tint = colour(k, len(self.simulations))
            points = axes.errorbar(b, mean, error, fmt=marker, color=tint, linewidth=0.8)
            handles[literal(label)] = points
        if (lossy := curve.kept < _NEARLY_ALL).any():
            shade = axes.fill_between(curve.b, 0, 1, lossy, transform=axes.get_xaxis_transform())
            shade.set(color="#fbf0dc", linewidth=0, zorder=0)
            handles[f"over {1 - _NEARLY_ALL:.0%} of collisions lost"] = shade
        title = literal(with_unit(name, self.units[name]))
        axes.set(xlabel="b [fm]", ylabel=f"mean {title}", xlim=(0, curve.b[-1]))
        return handles

    def _means(self) -> Section:
        b, cells = self._shown_b(), []
        for name, x in self.curves.items():
            band = np.maximum(x.high - x.mean, x.mean - x.low)
            means, bands = (np.interp(b, x.b, y, np.nan, np.nan) for y in (x.mean, band))
            cells.append([name, *map(_with_band, means, bands)])
        return Section("Means, with 95% bands", table=[["column", *map(_AT_B.format, b)], *cells])

    def _band(self) -> Section:
        b, cells = self._shown_b(), []
        for name, curve in self.curves.items():
            for term, size in curve.terms.items():
                sizes = (f"{x:.3g}" if x >= 0 else "" for x in np.interp(b, curve.b, size, -1, -1))
                cells.append([name, term.replace("_", " "), *sizes])
        text = (
            "The terms are added in quadrature. The correlation is that of a column with b, among "
            "events with the same observables. The last term is the result's own uncertainty in b."
        )
        header = ["column", "term", *map(_AT_B.format, b)]
        return Section("What the bands are made of", [text], [header, *cells])

    def _shown_b(self) -> Array:
        """A few whole values of b that span the curves."""
        b = np.concatenate([curve.b for curve in self.curves.values()])
        return np.unique(np.linspace(np.ceil(b.min()), np.floor(b.max()), 4).round())


def _rows(labels: dict[str, str], **columns: Array) -> list[dict[str, Any]]:
    """A row for each point of the `columns`, with the same `labels` in front."""
    points = np.transpose(list(columns.values())).tolist()
    return [labels | dict(zip(columns, point, strict=True)) for point in points]


def _with_band(mean: float, band: float) -> str:
    """Both to the second digit of the band."""
    if np.isnan(mean):
        return ""
    digits = int(np.clip(1 - np.floor(np.log10(max(band, 1e-4 * abs(mean)) or 1)), 0, 12))
    return f"{mean:.{digits}f} +- {band:.{digits}f}"
