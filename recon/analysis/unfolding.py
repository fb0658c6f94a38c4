"""The mean of a column Y against true b, from its means in slices of the observables X.

The result gives P(b | X), and the data give the mean and the width of Y at each X. Exactly,

    <Y | b> = sum over X of P(X | b) [ <Y | X> + width(X) sum over j of rho_j(X) z_j(b, X) ],

where z_j are the polynomials in b that are orthonormal under P(b | X), and rho_j is the correlation
of Y with z_j among the events at one X. We keep the first two. No measurement shows rho, so we take
it from a simulation, or else a rule, and put its doubt in the band. It cannot exceed 1, and it is
small for a column that changes little with the observables, compared with its width.
"""

from dataclasses import dataclass

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.analysis.estimate import Estimate, along_b, errors_of_b, own_name
from impaqmd.recon.analysis.means import Profile
from impaqmd.recon.analysis.measurement import Measurement
from impaqmd.recon.analysis.simulation import Simulation, shuffled_order
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95
from impaqmd.recon.base.statistics import group_means, weighted_quantile
from impaqmd.recon.kernel.blur import geometries
from impaqmd.recon.kernel.geometry import Geometry, node_weights, nodes
from impaqmd.recon.kernel.matching import STEPS, matching_weights, step_of
from impaqmd.recon.result.prediction import Estimator, posteriors
from impaqmd.recon.result.result import Result
from impaqmd.report import Printable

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


def unfolded_curves(
    result: Result, data: Measurement, response: Simulation | None
) -> dict[str, Curve]:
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
