"""`unfold`: the mean of a column Y against true b, from its means in slices of the observables X.

The result gives P(b | X), and the data give the mean and the width of Y at each X. Exactly,

    <Y | b> = sum over X of P(X | b) [ <Y | X> + width(X) sum over j of rho_j(X) z_j(b, X) ],

where z_j are the polynomials in b that are orthonormal under P(b | X), and rho_j is the correlation
of Y with z_j among the events at one X. We keep the first two. No measurement shows rho, so we take
it from a simulation, or else a rule, and put its doubt in the band. It cannot exceed 1, and it is
small for a column that changes little with the observables, compared with its width.
"""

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
from impaqmd.recon.analysis.estimate import Estimate, along_b, errors_of_b, own_name
from impaqmd.recon.analysis.means import Profile
from impaqmd.recon.analysis.measurement import Measurement
from impaqmd.recon.analysis.options import UnfoldOptions
from impaqmd.recon.analysis.simulation import Simulation, shuffled_order
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95
from impaqmd.recon.base.statistics import group_means, weighted_quantile
from impaqmd.recon.kernel.blur import geometries
from impaqmd.recon.kernel.geometry import Geometry, node_weights, nodes
from impaqmd.recon.kernel.matching import STEPS, matching_weights, step_of
from impaqmd.recon.load import usable_result
from impaqmd.recon.path.units import bare_name
from impaqmd.recon.result.prediction import Estimator, posteriors
from impaqmd.recon.result.result import Result
from impaqmd.report import Plot, Printable, Report, Rows, Section
from impaqmd.style import Ax, model_look, panels

_SLICES = 60  # Even steps of the events' estimated b, each far narrower than the estimate's error.
_STEP = 0.25  # Between the points of a curve [fm].
_FEWEST_EVENTS = 1000  # With fewer, the slices have too few events to show a width.
_LEAST_KEPT = 0.5  # A curve ends where the data hold a smaller share of the collisions. By hand.
_USUAL = 0.4  # The rule's rho_1 levels off here. This gave the least error in the blur's runs.
_DOUBT = {"rule": (0.33, 0.13), "response": (0.18, 0.1)}
"""The standard errors of rho_1 and rho_2 for a strong signal. These and the next three were set so
that the bands hold the truth in 18 reactions."""
_WEAK = 0.35  # They fall in proportion to a signal that is under this share of the column's width.
_RESPONSE_DOUBT = 0.25  # A response's rho also has this relative standard error.
_METHOD = 0.1  # The standard error from the kernel's shape, as a share of the scatter of <Y | X>.
_COMMON = 0.8  # The share of the last errors that two reactions have in common. By hand.
_ROUNDING = 2.0  # A mean has no cusp at b = 0, so polynomials are in hypot(b, this) [fm]. By hand.
_TERMS = "statistics", "correlation", "method", "impact_parameter"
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
        curves=_curves(result, data, response),
        simulations=simulated,
        units={column.name: column.unit for column in data.columns},
        response=response.table.label if response else None,
        notes=[*notes, *data.notes, *(note for x in simulations for note in x.notes)],
    )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Curve(Printable):
    """The mean of one column at each true b, with a 95% band."""

    b: Array
    """In fm."""
    estimate: Estimate
    """The means with their correlated standard errors."""
    low: Array
    high: Array
    kept: Array
    """The share of the collisions at each b that the data hold, with a value of this column."""

    @property
    def mean(self) -> Array:
        return self.estimate.value

    @property
    def terms(self) -> dict[str, Array]:
        """The band's half-width from the "statistics", the column's unknown "correlation" with b at
        fixed observables, the "method" itself, and the result's doubt in the "impact_parameter"."""
        return {term: Z95 * self.estimate.error_from(term) for term in _TERMS}


class _Slices:
    """The data in the slices that have events, most central first."""

    def __init__(self, result: Result, data: Measurement) -> None:
        radius, extremes = nodes(len(result.kernel.mean)), []
        profile, sums = Profile(data.columns, _SLICES), np.zeros((_SLICES, len(radius)))
        for _, part in data.parts():
            group, stop = np.empty(len(part.rows), int), 0
            scale = part.weights.max(initial=0)  # Weights may lie outside single precision's range.
            for posterior in posteriors(result, part.observables):
                at = slice(stop, stop := stop + len(posterior))
                group[at] = _SLICES * (posterior @ radius)
                weights = np.zeros((_SLICES, len(posterior)), posterior.dtype)
                weights[group[at], np.arange(len(posterior))] = part.weights[at] / scale
                sums += scale * (weights @ posterior).astype(float)
            profile.add(group, part)
            finite = [x[np.isfinite(x)] for x in part.columns]
            extremes.append([[x.min(initial=np.inf), -x.max(initial=-np.inf)] for x in finite])
        means = profile.means()
        for (name, *_), events in zip(data.columns, means.events.sum(axis=1), strict=True):
            if events < _FEWEST_EVENTS:
                usable = f"{events:.0f} have a class and a value of {name}"
                raise InputError(f"too few events: {usable}, and {_FEWEST_EVENTS} are needed")
        self.extremes = np.min(extremes, axis=0) * [1, -1]  # Any mean of a column lies within.
        self.weight = sums.sum(axis=1)[filled := sums.any(axis=1)]
        self.posterior = sums[filled] / self.weight[:, None]  # P(node | slice).
        moments = np.nan_to_num([means.weight, means.mean, means.std, means.error])
        self.valued, self.mean, self.std, self.error = moments[..., filled]  # (columns, slices).


def _curves(result: Result, data: Measurement, response: Simulation | None) -> dict[str, Curve]:
    """Each column's curve, with rho from any `response`, or else by the rule."""
    slices, curves = _Slices(result, data), {}
    rho = _correlations(result, slices, response) if response else [None] * len(data.columns)
    geometry, variants = geometries(result.normalisation.b_max, result.blur, result.edge)
    model, b = _SliceModel(slices, geometry), geometry.b
    varied = {term: [_SliceModel(slices, x) for x in ends] for term, ends in variants.items()}
    grid = np.arange(0, geometry.b_max, _STEP)
    for k, (column, valued) in enumerate(zip(data.columns, slices.valued, strict=True)):
        mean, shares, extremes = model.mean(k, rho[k]), model.shares(k), slices.extremes[k]
        shifts = {own_name("statistics", mean): shares.T * slices.error[k]}
        for term, shift in model.doubts(k, rho[k]).items():
            shifts[f"{term}: of {column.name}"] = _COMMON * shift
            shifts[own_name(term, mean)] = np.sqrt(1 - _COMMON**2) * shift
        for term, ends in varied.items():
            low, high = (end.mean(k, rho[k]) - mean for end in ends)
            move = np.where(abs(high) > abs(low), high, -low)
            shifts[f"impact_parameter: {term}"] = move[:, None] / Z95
        for term, shift in errors_of_b(result.classes, geometry.b_max, b, *variants).items():
            shifts[term] = -np.gradient(mean, b)[:, None] * shift

        # A column that lacks a value in most events at every b still has a curve.
        at = grid[np.interp(grid, b, model.recorded(valued, among=valued)) >= _LEAST_KEPT]
        estimate = Estimate(mean.clip(*extremes), shifts).interpolated(b, at)
        low, high = (estimate.value + np.outer([-Z95, Z95], estimate.error)).clip(*extremes)
        kept = np.interp(at, b, model.recorded(valued, among=slices.weight))
        curves[column.name] = Curve(b=at, estimate=estimate, low=low, high=high, kept=kept)
    return curves


def _correlations(result: Result, slices: _Slices, simulation: Simulation) -> Array:
    """rho_j of a simulation, of shape (columns, 2, slices).

    Its events are given the data's distribution of b, and are sliced at the data's percentiles of
    their own observables. So neither its scale nor its curves enter, but only correlations.
    """
    geometry, columns, size = result.geometry, simulation.columns, len(slices.weight)
    simulation.require(result.observables)
    estimator = Estimator(result)
    b, weights, score = simulation.scored(lambda part: estimator(part.observables)[0])
    step, order = step_of(b, geometry.b), shuffled_order(score)
    density = slices.weight @ _SliceModel(slices, geometry).posterior
    counts = np.bincount(step, minlength=STEPS + 1).astype(float)
    totals = None if np.all(weights == 1) else np.bincount(step, weights, STEPS + 1)
    try:
        weights = weights * matching_weights(geometry.b, density, counts, "the data", totals)[step]
    except InputError as error:
        raise simulation.refusal(error) from None
    borders, group = np.cumsum(slices.weight)[:-1] / slices.weight.sum(), np.empty(len(b), int)
    group[order] = np.searchsorted(borders, np.cumsum(weights[order]))
    shapes = _shapes(b, group, weights)
    # The means of Y, Y z_1 and Y z_2, and those of z_1 and z_2 where Y has a value.
    profile = Profile([*columns] * 5, size, brief=True)
    for at, part in simulation.parts(columns):
        y, z = np.array(part.columns), shapes[:, None, at]
        values = [*y, *np.vstack(z * y), *np.vstack(z + 0 * y)]
        profile.add(group[at], part._replace(columns=values, weights=weights[at]))
    means = profile.means()
    y, yz, z = np.split(means.mean.reshape(5, len(columns), size), [1, 3])
    std = np.where(means.std > 0, means.std, np.inf)[: len(columns)]
    return np.nan_to_num((yz - y * z) / std).clip(-1, 1).swapaxes(0, 1)


class _SliceModel:
    """The slices under one geometry. Its tables have the shape (slices, points of b)."""

    def __init__(self, slices: _Slices, geometry: Geometry) -> None:
        self._slices, self._geometry, count = slices, geometry, slices.posterior.shape[1]
        transfer = geometry.transfer(count).T
        self.likelihood = (slices.posterior / node_weights(count) @ transfer).clip(1e-30)
        """P(slice | b) / P(slice)."""
        joint = self.likelihood * geometry.prior
        self.posterior = joint / joint.sum(axis=1, keepdims=True)
        group, point = np.indices(joint.shape).reshape(2, -1)
        shapes = _shapes(geometry.b[point], group, self.posterior.ravel())
        self.shapes = shapes.reshape(2, *joint.shape)

    def recorded(self, weights: Array, among: Array) -> Array:
        """The share of the collisions at each b that the slices' `weights` hold.

        Most of the events `among` lie at a b where none of them are lost, which sets the scale.
        """
        whole = among @ self.likelihood
        typical = weighted_quantile(whole, [0.5], whole * self._geometry.prior)
        return (weights @ self.likelihood / typical).clip(max=1)

    def shares(self, k: int) -> Array:
        """P(slice | b), among the events that have a value of column k."""
        joint = self._slices.valued[k, :, None] * self.likelihood
        return joint / joint.sum(axis=0)

    def mean(self, k: int, rho: Array | None) -> Array:
        shares, std = self.shares(k), self._slices.std[k]
        plain = self._slices.mean[k] @ shares
        if rho is None:
            # If Y followed this curve, and its scatter at fixed b had nothing to do with that of X,
            # rho_1 would be `implied`. The closer Y follows the curve, the more of that is via X.
            implied = self.posterior * self.shapes[0] @ plain / np.where(std > 0, std, np.inf)
            rho = np.outer([1, 0], _USUAL * np.tanh(implied / _USUAL))
        return plain + np.einsum("js,jsb,sb->b", rho * std, self.shapes, shares)

    def doubts(self, k: int, rho: Array | None) -> dict[str, Array]:
        """The shifts of the mean from the doubts in rho and in the method."""
        slices, shares, b = self._slices, self.shares(k), self._geometry.b / self._geometry.b_max
        plain = slices.mean[k] @ shares
        signal, std = plain[b < 1].std(), slices.std[k]
        strength = signal / np.hypot(signal, _WEAK * std).clip(1e-300)
        doubts = np.outer(_DOUBT["rule" if rho is None else "response"], strength)
        doubts = doubts if rho is None else np.hypot(doubts, _RESPONSE_DOUBT * rho)
        of_rho = np.hstack((self.shapes * shares).mT @ along_b(doubts * std, self.posterior @ b))
        scatter = np.sqrt((shares * (slices.mean[k, :, None] - plain) ** 2).sum(axis=0))
        sign = np.copysign(1, np.cov(b, plain)[0, 1])  # Rising and falling curves err oppositely.
        return {"correlation": sign * of_rho, "method": sign * along_b(_METHOD * scatter, b)}


def _shapes(b: Array, group: Array, weights: Array) -> Array:
    """z_1 and z_2 at each b, under the `weights` of its `group`."""

    def mean(x: Array) -> Array:
        return np.nan_to_num(group_means(group, x, weights))[group]

    def standard(x: Array) -> Array:
        x = x - mean(x)
        return x / np.sqrt(mean(x**2) + 1e-9)

    first = standard(np.hypot(b, _ROUNDING))
    return np.array([first, standard(first**2 - first * mean(first**3))])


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
