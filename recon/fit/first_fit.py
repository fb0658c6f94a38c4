"""The first fit of a spectrum. It needs no start values, and settles what the others share: how
much is pooled, whether there is pile-up, the number of nodes, and the scale of the chi-square.
"""

from dataclasses import replace

import numpy as np

from impaqmd.errors import FitError, InputError
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Family
from impaqmd.recon.base.statistics import midranks
from impaqmd.recon.fit.likelihood import KernelFit, Likelihood, descend, refit
from impaqmd.recon.fit.pile_up import HEAVY_PILE_UP, fit_with_pile_up
from impaqmd.recon.kernel.geometry import nodes
from impaqmd.recon.kernel.kernel import from_regressions, to_regressions
from impaqmd.recon.kernel.parametrisation import Curves, Degrees
from impaqmd.recon.spectrum.window import Spectrum, Window, filled, pooled_spectrum

_FITTED_SHARES = (0.7, 0.55, 0.4)
"""Of all collisions: the first that a kernel describes is used. The rest, where nuclei barely touch
and no smooth kernel holds, is one cell of known content. By hand."""
_GOOD_RESIDUAL = 0.025  # With a smaller residual, no more is pooled. By hand.
_POOLING_COST = 1.5  # Else each smaller share must cut the residual by this factor. By hand.
_FIRST_DEGREES = (4, 2)  # Of the means and the covariances: amid those of the later fits.
_MOST_EVENTS = 5e5  # More sharpen a spectrum beyond what a few parameters describe. By hand.
_MOST_NODES = 400  # A limit on the time that a very narrow kernel takes.
_WIDEST_STEP = 1.25  # Widths of the kernel between neighbouring nodes. By hand.
_LATER_RESIDUAL = 0.18  # From this residual on, later observables are far from Gaussian. By hand.
_LATER_EVENTS = 150  # They then count as only this many events. By hand.
_DISCRETE_BELOW = 100  # With a higher knee, a count's kernel is as good as a gamma distribution.
_MOST_COUNT = 2000  # The largest count for the discrete kernel, which sums over every value.
_NODES = 48  # Of the integral over c_b, unless the kernel is too narrow for them.


def allowed_families(window: Window, given: Family | None) -> list[Family]:
    """The shapes that the first observable allows, the likeliest first."""
    axis, name, positive = window.sample.axes[0], window.sample.names[0], _is_positive(window)
    counts = positive and axis.integer and axis.edges[-1] < _MOST_COUNT
    if given == "gamma" and not positive:
        raise InputError(f"--kernel gamma needs positive values, and {name} has others")
    if given == "discrete" and not counts:
        raise InputError(f"--kernel discrete needs counts from 0 to {_MOST_COUNT}, unlike {name}")
    if given or not positive:
        return [given or "gaussian"]
    if axis.rising:
        return ["gaussian", "gamma"]
    small = counts and window.value_at(0.01) < _DISCRETE_BELOW
    return ["gamma", "gaussian", "discrete"] if small else ["gamma", "gaussian"]


def first_fit(window: Window, family: Family, degrees: Degrees | None) -> tuple[Window, KernelFit]:
    """A fit of as much of the spectrum as a smooth kernel describes.

    The window that comes with it knows the share of the collisions beyond its upper limit.
    """
    tried, penalties = [], []
    for k, share in enumerate(_FITTED_SHARES):
        try:
            completed, fit = _fit_share(window, family, degrees, share)
        except FitError:  # Too few bins are left.
            if not tried:
                raise
            break
        residual = fit.first_goodness.residual if np.isfinite(fit.cost) else np.inf
        if np.isfinite(fit.cost) and not fit.is_monotonic:
            residual += 1
        if (fit.converged and residual < _GOOD_RESIDUAL) or fit.pile_up > HEAVY_PILE_UP:
            return completed, fit
        tried.append((completed, fit))
        penalties.append((residual + 0.01) * _POOLING_COST**k)  # Those under 1% are all alike.
    return tried[np.argmin(penalties)]


def first_model(
    window: Window, family: Family, degrees: Degrees | None = None, share: float = _FITTED_SHARES[0]
) -> tuple[Likelihood, Array]:
    """The likelihood of the first fit, and the regressions that it starts from."""
    spectrum = pooled_spectrum(window, share)
    start, curves = starting_kernel(window, spectrum, degrees or _FIRST_DEGREES)
    if degrees:
        curves = replace(curves, first_degree=degrees[1])
    chi2_scale = 1 / (1 + window.sample.effective_events / _MOST_EVENTS)
    return Likelihood(spectrum, family, curves, chi2_scale), start


def _fit_share(
    window: Window, family: Family, degrees: Degrees | None, share: float
) -> tuple[Window, KernelFit]:
    """The first fit, if the most central `share` of all collisions is fitted."""
    likelihood, start = first_model(window, family, degrees, share)
    if len(window.sample.axes) > 1:
        # A trial in which the later observables count very little shows how much they may count.
        events = window.sample.effective_events * likelihood.chi2_scale
        trial = descend(replace(likelihood, later_scale=1 / (1 + events / _LATER_EVENTS)), start)
        if np.isfinite(trial.cost):
            gain = max((_LATER_RESIDUAL / (trial.goodness.residual + 1e-3)) ** 4, 1)
            likelihood = replace(likelihood, later_scale=1 / (1 + events / (_LATER_EVENTS * gain)))
    fit = _add_nodes(descend(likelihood, start))
    if not np.isfinite(fit.cost):
        return window, fit
    if likelihood.curves.exponential[0] and (rival := fit_with_pile_up(window, fit, start)):
        fit = _add_nodes(rival)
    if likelihood.spectrum.limited:
        window = replace(window, beyond=float(fit.singles[0]))
        fit = refit(fit, spectrum=filled(fit.likelihood.spectrum, window))
    return window, refit(fit, chi2_scale=likelihood.chi2_scale / fit.excess)


def _add_nodes(fit: KernelFit) -> KernelFit:
    """The same fit, with nodes so close that neighbouring kernels overlap."""
    for _ in range(3):
        curves = fit.likelihood.curves
        if not np.isfinite(fit.cost) or curves.count == _MOST_NODES:
            break
        mean, covariance = from_regressions(fit.regressions, curves.size)
        step, fitted = np.gradient(mean, axis=0), nodes(curves.count) ** 2 < curves.reach
        first = np.abs(step[:, 0]) / np.sqrt(covariance[:, 0, 0])
        joint = np.sqrt(np.sum(step * np.linalg.solve(covariance, step[..., None])[..., 0], axis=1))
        # A later observable may be narrow by a quirk, such as taking a single value somewhere.
        widest = max(first[fitted].max(), min(np.median(joint[fitted]), 2 * _NODES / curves.count))
        if widest < _WIDEST_STEP:
            break
        fit = refit(fit, curves=replace(curves, count=int(min(curves.count * widest, _MOST_NODES))))
    return fit


def starting_kernel(window: Window, spectrum: Spectrum, degrees: Degrees) -> tuple[Array, Curves]:
    """The regressions to start from, and curves of these `degrees` that suit the spectrum.

    They are read off it, as if c_b were the rank of the first observable, and need only be rough.
    """
    cells, axes = spectrum.cells, window.sample.axes
    bins = np.arange(int(spectrum.limited), len(cells.bin_centre) - spectrum.pooled)
    shares = cells.by_bin(spectrum.contents)[bins] / window.total
    ranks = window.beyond + midranks(shares)
    reach = float(min(window.beyond + shares.sum(), 1))

    # The means are those of the bins, save for the most central ones, which lie past the knee.
    usable = (shares > 0) & (ranks > min(0.015, reach / 10))
    ranks, mean = ranks[usable], cells.bin_centre[bins[usable]]
    curve = np.column_stack([np.interp(nodes(_NODES) ** 2, ranks, column) for column in mean.T])
    exponential = np.all(mean > 0, axis=0) & ~np.array([axis.rising for axis in axes])
    exponential[0] &= _is_positive(window)

    def growth(means: Array) -> Array:
        """Of a covariance whose widths go as the square roots of the falling means."""
        ratio = np.divide(means, mean[0], np.ones_like(means), where=exponential)
        return np.sqrt(ratio[:, :, None] * ratio[:, None, :])

    # Across the ridge, the covariance is that within a bin, kept positive definite.
    across = np.median(cells.bin_spread[bins[usable]] / growth(mean), axis=0)
    across[0], across[:, 0] = 0, 0
    size = np.ptp(mean, axis=0) + np.sqrt(np.abs(np.diag(across))) + 1e-30
    values, vectors = np.linalg.eigh(across / np.outer(size, size))
    across = (vectors * np.maximum(values, 1e-6)) @ vectors.T * np.outer(size, size)

    # Along the ridge, the width is about the length of a tenfold fall in the tail.
    tail = window.value_at(np.array([0.003, 0.03]) * min(1, 3 * reach))
    knee_width = max(0.7 * np.ptp(tail), 0.01 * size[0])
    central = mean[: max(np.searchsorted(ranks, reach / 3), 3)]
    along = np.polyfit(central[:, 0] - mean[0, 0], central, 1)[0]
    along[1:] *= 0.8

    covariance = (across + knee_width**2 * np.outer(along, along)) * growth(curve)
    scale = tuple(np.maximum(np.abs(mean).max(axis=0), size))
    curves = Curves(degrees, _NODES, reach, scale, tuple(exponential))
    return to_regressions(curve, covariance), curves


def _is_positive(window: Window) -> bool:
    """Whether the first observable is never negative in the range that is fitted."""
    lowest = window.value_at(np.array([0, _FITTED_SHARES[0]])).min()
    return bool(lowest >= (-0.5 if window.sample.axes[0].integer else 0))
