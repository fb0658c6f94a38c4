"""`unfold`: measured columns against the true b, with any simulations beside them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.files.names import find_column, listed
from impaqmd.labels import literal
from impaqmd.quantities import DataTable, Quantity, rows_of
from impaqmd.recon.analysis.estimate import Estimate
from impaqmd.recon.analysis.figures import model_look
from impaqmd.recon.analysis.means import Profile
from impaqmd.recon.analysis.measurement import Measurement
from impaqmd.recon.analysis.options import UnfoldOptions
from impaqmd.recon.analysis.simulation import Simulation
from impaqmd.recon.analysis.unfolding import Curve, unfolded_curves
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95
from impaqmd.recon.load import usable_result
from impaqmd.recon.path.units import bare_name
from impaqmd.report import Plot, Report, Rows, Section
from impaqmd.style import Ax, panels

_BIN = 0.5  # A simulation is averaged over bins of b of this width [fm].
_FEWEST_IN_BIN = 10  # With fewer events, a bin's error is not known.
_NEARLY_ALL = 0.9  # The figure is shaded where a mean holds a smaller share of the collisions.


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
    data = Measurement(options)
    result = usable_result(data.result)
    if histograms := [column.name for column in data.columns if column.is_histogram]:
        raise InputError(f"{histograms[0]} is a histogram: impaqmd compare gives it in each class")
    simulations = [data.simulation(table, label) for label, table in data.simulations.items()]
    simulated = {x.label: _simulated_curves(x, result.b[-1]) for x in simulations}
    response, notes = None, ["A simulation given as --response narrows the band."]
    if options.response is not None:
        response = data.simulation(options.response, "The response")
        notes = [f"The correlations with b are those of {response.table.label}."]
        simulations.append(response)
    if (threshold := result.normalisation.threshold) is not None:
        cut = f"{result.observables[0]} = {threshold:g}"
        notes.append(f"Every mean is over the events that pass the threshold {cut}.")
    return Unfolded(
        curves=unfolded_curves(result, data, response),
        simulations=simulated,
        units={column.name: column.unit for column in data.columns},
        response=response.table.label if response else None,
        notes=[*notes, *data.notes, *(note for x in simulations for note in x.notes)],
    )


class SimulatedCurve(NamedTuple):
    b: Array  # The mean of each bin [fm].
    mean: Array
    error: Array  # The standard error of the mean.


def _simulated_curves(simulation: Simulation, end: float) -> dict[str, SimulatedCurve]:
    profile = Profile(simulation.columns, int(end / _BIN) + 2)  # The last bin has all beyond.
    for _, part in simulation.parts(simulation.columns):
        profile.add(np.minimum(part.b // _BIN, int(end / _BIN) + 1), part)
    means = profile.means()
    points = np.stack([means.b, means.mean, means.error, means.events], axis=1)[..., :-1]
    return {
        column.name: SimulatedCurve(*x[:3, x[3] >= _FEWEST_IN_BIN])
        for column, x in zip(simulation.columns, points, strict=True)
    }


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Unfolded(Report):
    """Measured columns against the true b, and any simulations beside them."""

    curves: dict[str, Curve]
    simulations: dict[str, dict[str, SimulatedCurve]]
    """By label, and then by column."""
    units: dict[str, str]
    response: str | None
    """The simulation that gave the correlations, if one did."""
    notes: Sequence[str]

    def means(self, column: str, b: ArrayLike) -> Estimate:
        """A column's mean at any `b` [fm], with its correlated errors. It is NaN off the curve."""
        curve = self.curves[find_column(column, self.curves, "this unfolding")]
        return curve.estimate.interpolated(curve.b, b)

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
        return Section("Measured means against the impact parameter", self.notes)

    def summary(self) -> list[Section]:
        return [self._at_some_b("Means, with 95% bands"), Section("", notes=self.notes)]

    def sections(self) -> list[Section]:
        terms = self._at_some_b("The terms of the bands, which add in quadrature", terms=True)
        return [Section("Curves", figure=Plot("unfolded", self.plot)), self.summary()[0], terms]

    def data_tables(self) -> Iterator[DataTable]:
        for name, curve in self.curves.items():
            unit, band = self.units[name], np.array([curve.low, curve.high])
            errors = {"stat": curve.estimate.statistical, "syst": curve.estimate.systematic}
            mean = Quantity(name, curve.mean, unit=unit, column=name, errors=errors, band=band)
            text = f"The mean of {name} at each true impact parameter."
            yield DataTable(name, text, Quantity("b", curve.b, symbol="b", unit="fm"), [mean])

    def tables(self) -> dict[str, Rows]:
        unfolded, band, simulations = [], [], []
        for name, x in self.curves.items():
            unfolded += rows_of(column=name, b_fm=x.b, mean=x.mean, low=x.low, high=x.high)
            band += rows_of(column=name, b_fm=x.b, **x.terms, kept=x.kept)
            for label, curves in self.simulations.items():
                b, mean, error = curves[name]
                simulations += rows_of(
                    simulation=label, column=name, b_fm=b, mean=mean, error=error
                )
        return {"unfolded": unfolded, "band": band, "simulations": simulations}

    def _draw(self, axes: Axes, name: str) -> dict[str, Any]:
        """One column. It returns what a legend should show, by label."""
        curve = self.curves[name]
        band = axes.fill_between(curve.b, curve.low, curve.high, color="0.8", linewidth=0)
        (line,) = axes.plot(curve.b, curve.mean, "k")
        handles: dict[str, Any] = {"data, with 95% band": (band, line)}
        for k, (label, curves) in enumerate(self.simulations.items()):
            b, mean, error = (x[curves[name].b <= curve.b[-1]] for x in curves[name])
            look = model_look(k, len(self.simulations))
            handles[literal(label)] = axes.errorbar(b, mean, error, elinewidth=0.6, **look)
        if (lossy := curve.kept < _NEARLY_ALL).any():
            shade = axes.fill_between(curve.b, 0, 1, lossy, transform=axes.get_xaxis_transform())
            shade.set(color="#fbf0dc", linewidth=0, zorder=0)
            handles[f"over {1 - _NEARLY_ALL:.0%} of collisions lost"] = shade
        title = self.label(name, self.units[name], literal(bare_name(name)))
        axes.set(xlabel=self.label("b", "fm", "$b$"), ylabel=f"mean {title}", xlim=(0, curve.b[-1]))
        return handles

    def _at_some_b(self, title: str, terms: bool = False) -> Section:
        """The means, or the `terms` of their bands, at a few whole values of b."""
        end = max(curve.b[-1] for curve in self.curves.values())
        b = np.unique(np.linspace(0, np.floor(end), 4).round())
        table = [["column", *(f"b = {x:g} fm" for x in b)]]
        for name, curve in self.curves.items():
            mean = self.means(name, b)
            rows = [Quantity(name, mean.value, errors={"band": Z95 * mean.error})]
            if terms:
                sizes = {x.replace("_", " "): Z95 * mean.error_from(x) for x in curve.terms}
                rows = [Quantity(f"{name}: {x}", size, digits=2) for x, size in sizes.items()]
            table += [[row.name, *row.cells()] for row in rows]
        return Section(title, table=table)
