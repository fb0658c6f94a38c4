"""The mean of a column Y against true b, from its means in slices of the observables X.

The result gives P(b | X), and the data give the mean and the width of Y at each X. Exactly,

    <Y | b> = sum over X of P(X | b) [ <Y | X> + width(X) sum over j of rho_j(X) z_j(b, X) ],

where z_j are the polynomials in b that are orthonormal under P(b | X), and rho_j is the correlation
of Y with z_j among the events at one X. We keep the first two. No measurement shows rho, but it
cannot exceed 1. So we take it from a simulation, or else a rule, and put its doubt in the band.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.files.names import find_column, listed
from impaqmd.recon.analysis.measurement import Measurement, usable_result
from impaqmd.recon.analysis.options import UnfoldOptions
from impaqmd.recon.analysis.profile import Profile
from impaqmd.recon.analysis.simulation import Simulation, shuffled_order
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95, Band
from impaqmd.recon.base.statistics import group_means, weighted_quantile
from impaqmd.recon.kernel.blur import geometries
from impaqmd.recon.kernel.geometry import Geometry, node_weights, nodes
from impaqmd.recon.kernel.matching import STEPS, matching_weights, step_of
from impaqmd.recon.path.units import with_unit
from impaqmd.recon.read.reader import open_events
from impaqmd.recon.result.prediction import posteriors
from impaqmd.recon.result.result import Result
from impaqmd.report import Plot, Printable, Report, Rows, Section
from impaqmd.style import MARKERS, Ax, colour, literal, panels

_SLICES = 60  # Even steps of the events' estimated b, each far narrower than the estimate's error.
_STEP = 0.25  # Between the points of a curve [fm].
_FEWEST_EVENTS = 1000  # With fewer, the slices have too few events to show a width.
_LEAST_KEPT = 0.5  # A curve ends where the data hold a smaller share of the collisions. By hand.
_USUAL = 0.4  # The rule's rho_1 levels off here. This gave the least error in the blur's runs.
# The 95% ranges of rho_1 and rho_2. Set so that the bands hold the truth in the blur's runs.
_DOUBT = {"rule": (0.7, 0.3), "response": (0.3, 0.2)}
_METHOD = 0.2  # The kernel's shape may add this share of the scatter of <Y | X>. Set likewise.
_ROUNDING = 2.0  # A mean has no cusp at b = 0, so polynomials are in hypot(b, this) [fm]. By hand.
_ALIKE = 0.25  # The error of rho is much the same over this share of b_max. By hand.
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
    data = Measurement(options, result := usable_result(options.result))
    units = {column.name: column.unit for column in data.columns}
    simulations = [data.simulation(table, label) for label, table in data.simulations.items()]
    simulated = {x.label: _simulated_curves(x, result.b[-1]) for x in simulations}

    slices, response, rho = _slice_data(result, data), None, None
    if options.response is not None:
        response = data.simulation(open_events(options.response), "The response")
        rho = _correlations(result, slices, response)
        simulations.append(response)
    return Unfolded(
        curves=dict(zip(units, _curves(result, slices, rho), strict=True)),
        simulations=simulated,
        units=units,
        response=response.table.label if response else None,
        result=result,
        notes=[*data.notes, *(note for simulation in simulations for note in simulation.notes)],
    )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Curve(Printable):
    """The mean of one column at each true b, with a 95% band."""

    b: Array
    """In fm."""
    mean: Array
    low: Array
    high: Array
    terms: dict[str, Array]
    """The band's half-width from the "statistics", the column's unknown "correlation" with b at
    fixed observables, the "method" itself, and the result's doubt in the "impact_parameter"."""
    kept: Array
    """The share of the collisions at each b that the data hold, with a value of this column."""


class CentralitySlices(NamedTuple):
    """The data in the slices that have events, most central first."""

    posterior: Array  # P(node | slice), of shape (slices, nodes).
    weight: Array
    valued: Array  # The weight with a value. It has the shape (columns, slices), as all below.
    mean: Array
    std: Array
    error: Array
    extremes: Array  # Each column's least and greatest value, between which any mean lies.


def _slice_data(result: Result, data: Measurement) -> CentralitySlices:
    radius = nodes(len(result.kernel.mean))
    profile, sums = Profile(data.columns, _SLICES), np.zeros((_SLICES, len(radius)))
    ends = []
    for part in data.parts():
        group, stop = np.empty(len(part.labels), int), 0
        scale = part.weights.max(initial=0)  # Weights may lie outside single precision's range.
        for posterior in posteriors(result, part.observables):
            at = slice(stop, stop := stop + len(posterior))
            group[at] = _SLICES * (posterior @ radius)
            weights = np.zeros((_SLICES, len(posterior)), posterior.dtype)
            weights[group[at], np.arange(len(posterior))] = part.weights[at] / scale
            sums += scale * (weights @ posterior).astype(float)
        profile.add(group, part.columns, part.weights, variances=part.variances)
        ends.append(
            [
                [
                    np.min(y, initial=np.inf, where=np.isfinite(y)),
                    np.max(y, initial=-np.inf, where=np.isfinite(y)),
                ]
                for y in part.columns
            ]
        )
    extremes = np.transpose([np.min(ends, axis=0)[:, 0], np.max(ends, axis=0)[:, 1]])
    for (name, *_), events in zip(data.columns, profile.events.sum(axis=1), strict=True):
        if events < _FEWEST_EVENTS:
            usable = f"{events:.0f} have a class and a value of {name}"
            raise InputError(f"too few events: {usable}, and {_FEWEST_EVENTS} are needed")
    filled = (weight := sums.sum(axis=1)) > 0
    moments = np.array([profile.weight, profile.mean, profile.std, profile.error])[..., filled]
    valued, mean, std, error = np.nan_to_num(moments)
    posterior = sums[filled] / weight[filled, None]
    return CentralitySlices(posterior, weight[filled], valued, mean, std, error, extremes)


def _curves(result: Result, slices: CentralitySlices, rho: Array | None) -> list[Curve]:
    """Each column's curve. `rho` is from `_correlations`, or None for the rule."""
    geometry, variants = geometries(result.normalisation.b_max, result.blur, result.edge)
    model, b = _SliceModel(slices, geometry), geometry.b
    varied = [[_SliceModel(slices, end) for end in ends] for ends in variants.values()]
    doubts = np.reshape(_DOUBT["rule" if rho is None else "response"], (2, 1, 1))
    slice_b = model.posterior @ b / geometry.b_max
    alike = np.exp(-((np.subtract.outer(slice_b, slice_b) / _ALIKE) ** 2) / 2)
    grid, every_curve = np.arange(0, geometry.b_max, _STEP), []
    for k, valued in enumerate(slices.valued):
        own_rho = None if rho is None else rho[:, k]
        mean, shares = model.mean(k, own_rho), model.shares(k)
        effects = shares * slices.std[k, :, None] * model.shapes * doubts
        moved = [np.max([abs(end.mean(k, own_rho) - mean) for end in ends], 0) for ends in varied]
        moved.append(np.gradient(mean, b) * _shift(result, b))
        scatter = slices.mean[k, :, None] - slices.mean[k] @ shares
        terms = {
            "statistics": Z95 * np.sqrt(slices.error[k] ** 2 @ shares**2),
            "correlation": np.sqrt((effects * (alike @ effects)).sum(axis=(0, 1)).clip(0)),
            "method": _METHOD * np.sqrt((shares * scatter**2).sum(axis=0)),
            "impact_parameter": np.linalg.norm(moved, axis=0),
        }
        # A column that lacks a value in most events at every b still has a curve.
        at = grid[np.interp(grid, b, model.recorded(valued, among=valued)) >= _LEAST_KEPT]
        terms = {name: np.interp(at, b, term) for name, term in terms.items()}
        band = Band(np.interp(at, b, mean), **terms)
        low, high = band.ends(*slices.extremes[k])
        kept = np.interp(at, b, model.recorded(valued, among=slices.weight))
        mean = band.centre.clip(*slices.extremes[k])
        every_curve.append(Curve(b=at, mean=mean, low=low, high=high, terms=terms, kept=kept))
    return every_curve


def _correlations(result: Result, slices: CentralitySlices, simulation: Simulation) -> Array:
    """rho_j of a simulation, of shape (2, columns, slices).

    Its events are given the data's distribution of b, and are sliced at the data's percentiles of
    their own observables. So neither its scale nor its curves enter, but only correlations.
    """
    geometry, columns, size = result.geometry, simulation.columns, len(slices.weight)
    radius = nodes(len(result.kernel.mean))
    simulation.require(result.observables)
    b, weights, score = np.hstack(
        [
            np.array(
                [
                    x.b,
                    x.weights,
                    np.hstack([p @ radius for p in posteriors(result, x.observables)]),
                ],
                "f4",
            )
            for x in simulation.parts()
        ]
    )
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
    plain, products = Profile(columns, size, brief=True), Profile([*columns] * 2, size, brief=True)
    for part in simulation.parts(columns):
        plain.add(group[part.at], part.columns, weights[part.at])
    for part in simulation.parts(columns):
        values = part.columns - plain.mean[:, group[part.at]]
        products.add(
            group[part.at], [*np.vstack([z * values for z in shapes[:, part.at]])], weights[part.at]
        )
    std = np.where(plain.std > 0, plain.std, np.inf)
    return np.nan_to_num(products.mean.reshape(2, *std.shape) / std).clip(-1, 1)


class _SliceModel:
    """The slices under one geometry. Its tables have the shape (slices, points of b)."""

    def __init__(self, slices: CentralitySlices, geometry: Geometry) -> None:
        self._slices, self._prior, count = slices, geometry.prior, slices.posterior.shape[1]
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
        typical = weighted_quantile(whole, [0.5], whole * self._prior)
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


def _shapes(b: Array, group: Array, weights: Array) -> Array:
    """z_1 and z_2 at each b, under the `weights` of its `group`."""

    def mean(x: Array) -> Array:
        return np.nan_to_num(group_means(group, x, weights))[group]

    def standard(x: Array) -> Array:
        x = x - mean(x)
        return x / np.sqrt(mean(x**2) + 1e-9)

    first = standard(np.hypot(b, _ROUNDING))
    return np.array([first, standard(first**2 - first * mean(first**3))])


def _shift(result: Result, b: Array) -> Array:
    """How far b may be off [fm], by all terms of the classes' bands but the blur and the edge."""
    classes = sorted(result.classes, key=lambda item: item.b_mean)
    means = [item.b_mean for item in classes]
    shifts = [x.band("b_mean").without("blur", "edge").symmetric().errors[0] for x in classes]
    return np.interp(b, means, shifts) * np.maximum(b / means[-1], 1)


class SimulatedCurve(NamedTuple):
    """A simulation's mean of one column in bins of b."""

    b: Array  # The mean of each bin [fm].
    mean: Array
    error: Array  # The standard error of the mean.


def _simulated_curves(simulation: Simulation, end: float) -> dict[str, SimulatedCurve]:
    profile, curves = Profile(simulation.columns, int(end / _BIN) + 1), {}
    for part in simulation.parts(simulation.columns):
        group = (part.b.clip(max=end) / _BIN).astype(int)
        profile.add(group, part.columns, np.where(part.b <= end, part.weights, 0), part.b)
    for k, column in enumerate(simulation.columns):
        at = profile.events[k] >= _FEWEST_IN_BIN
        curves[column.name] = SimulatedCurve(
            profile.b[k, at], profile.mean[k, at], profile.error[k, at]
        )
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
        lines, first = [], self.result.observables[0]
        if (threshold := self.result.normalisation.threshold) is not None:
            cut = f"{first} = {threshold:g}"
            lines.append(f"Every mean is over the events that pass the threshold {cut}.")
        lines.append(
            f"Each column's correlation with b at fixed observables is that of {self.response}."
            if self.response
            else "Data cannot show how a column goes with b at fixed observables, and the band "
            "allows for that. A simulation given as --response narrows it."
        )
        lines += [f"The band lacks {item}." for item in self.result.band["not_given"]]
        return Section("Measured means against the impact parameter", [*lines, *self.notes])

    def summary(self) -> list[Section]:
        return [self._means(), Section("", notes=self.heading().text)]

    def sections(self) -> list[Section]:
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
        terms = Section("What the bands are made of", [text], [header, *cells])
        return [Section("Curves", figure=Plot("unfolded", self.plot)), self._means(), terms]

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
            tint, marker = colour(k, len(self.simulations)), MARKERS[k % len(MARKERS)]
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
