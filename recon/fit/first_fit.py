"""The first fit of a spectrum. It needs no start values, and settles what the others share: how
much is pooled, whether there is pile-up, the number of nodes, and the trust in the data.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from impaqmd.errors import FitError, InputError
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Family, Options
from impaqmd.recon.fit.likelihood import KernelFit, Likelihood, descend, refit
from impaqmd.recon.fit.pile_up import with_pile_up
from impaqmd.recon.kernel.geometry import node_weights, nodes
from impaqmd.recon.kernel.kernel import from_regressions, to_regressions
from impaqmd.recon.kernel.parametrisation import AnchoredCurves
from impaqmd.recon.spectrum.window import Spectrum, Window, filled, pooled_spectrum

FITTED_SHARES = (0.7, 0.55, 0.4)
"""Of all collisions: the first that a kernel describes is used. The rest, where nuclei barely touch
and no smooth kernel holds, is one cell of known content. By hand."""
_POOLING_COST, _LEAST_MISFIT = 1.5, 0.01
"""A smaller share must cut the residual, plus the second number, by the first factor. By hand."""
PILOT_DEGREES = (4, 2)  # By hand.
MOST_EVENTS = 5e5
"""More events than this sharpen the spectrum beyond what any few parameters describe. By hand."""
_NODES, _MOST_NODES, _WIDEST_STEP = 48, 400, 1.25
"""Nodes are added until neighbouring kernels lie within so many widths of each other. By hand."""
_PILE_UP_CHI2, _HEAVY_CHI2, _HEAVY = 20.0, 8.0, 0.15
"""The gain that pile-up must bring. Above the last share it needs only the second, and no more is
pooled: to overlook so much moves b by 1 fm. By hand."""
_MISFIT_SIGMAS = 2.3
"""The smaller gain is enough only if the fit without pile-up is off by so much. By hand."""
_GOOD_RESIDUAL = 0.025  # Below it, no more is pooled. By hand.
_LATER_RESIDUAL, _FEWEST_LATER = 0.18, 150
"""With this residual over the cells or more, the later observables count as only so many events. By
hand."""
_DISCRETE_BELOW, _MOST_DISCRETE = 100, 2000
"""The largest counts for which the discrete kernel is tried, and allowed. By hand."""
_PAST_THE_KNEE, _TAIL, _TAIL_SHARE = 0.015, (0.003, 0.03), 0.7
"""For the start only: the rank from which bins give the mean, two ranks in the tail, and the share
of their distance that is taken as the knee's width. By hand."""


def families(window: Window, given: Family | None) -> list[Family]:
    """The shapes that the first observable allows, the likeliest first."""
    axis, name, positive = window.sample.axes[0], window.sample.names[0], _is_positive(window)
    counts = positive and axis.integer and axis.edges[-1] < _MOST_DISCRETE
    if given == "gamma" and not positive:
        raise InputError(f"--kernel gamma needs positive values, and {name} has others")
    if given == "discrete" and not counts:
        raise InputError(
            f"--kernel discrete needs counts from 0 to {_MOST_DISCRETE}, unlike {name}"
        )
    if given or not positive:
        return [given or "gaussian"]
    if axis.rising:
        return ["gaussian", "gamma"]
    small = counts and window.value_at(0.01) < _DISCRETE_BELOW
    return ["gamma", "gaussian", "discrete"] if small else ["gamma", "gaussian"]


def pilot(window: Window, family: Family, options: Options) -> tuple[Window, KernelFit]:
    """A fit of as much of the spectrum as a smooth kernel describes."""
    tried: dict[float, tuple[Window, KernelFit]] = {}  # By their misfits.
    for k, share in enumerate(FITTED_SHARES):
        try:
            fitted, fit = _fit_share(window, family, options, share)
        except FitError:
            if not tried:
                raise
            break
        # A mean that turns back counts as a residual of 100%.
        off = fit.first_goodness.residual + (not fit.is_monotonic) if np.isfinite(fit.cost) else 9
        if (fit.converged and off < _GOOD_RESIDUAL) or fit.pile_up > _HEAVY:
            return fitted, fit
        tried[(off + _LEAST_MISFIT) * _POOLING_COST**k] = fitted, fit
    return tried[min(tried)]


def pilot_model(
    window: Window,
    family: Family,
    degrees: tuple[int, int] | None = None,
    share: float = FITTED_SHARES[0],
) -> tuple[Likelihood, Array]:
    """The likelihood of the first fit, and the kernel that it starts from."""
    spectrum = pooled_spectrum(window, share)
    guess, shape = first_guess(window, spectrum)
    first_degree = degrees[1] if degrees else 0
    curves = AnchoredCurves(degrees or PILOT_DEGREES, **shape, first_degree=first_degree)
    chi2_scale = 1 / (1 + window.sample.effective_events / MOST_EVENTS)
    return Likelihood(spectrum, family, curves, chi2_scale), guess


def first_guess(window: Window, spectrum: Spectrum) -> tuple[Array, dict[str, Any]]:
    """Regressions read off the spectrum, as if c_b were the rank of the first observable.

    Also gives the arguments that all curves for this spectrum share.
    """
    cells, axes = spectrum.cells, window.sample.axes
    inner = np.arange(int(spectrum.limited), len(cells.bin_centre) - spectrum.pooled)
    shares = cells.by_bin(spectrum.contents)[inner] / window.total
    ranks = window.beyond + np.cumsum(shares) - shares / 2
    reach = float(min(window.beyond + shares.sum(), 1))
    usable = (shares > 0) & (ranks > min(_PAST_THE_KNEE, reach / 10))
    ranks, mean = ranks[usable], cells.bin_centre[inner[usable]]
    exponential = np.all(mean > 0, axis=0) & ~np.array([axis.rising for axis in axes])
    exponential[0] &= _is_positive(window)

    def widths(means: Array) -> Array:
        """Outer products of widths that go as the square roots of the falling means."""
        ratio = np.divide(means, mean[0], np.ones_like(means), where=exponential)
        return np.sqrt(ratio[:, :, None] * ratio[:, None, :])

    # Across the ridge, the spread in each bin; along it, the fall of the tail past the knee.
    across = np.median(cells.bin_spread[inner[usable]] / widths(mean), axis=0)
    across[0], across[:, 0] = 0, 0
    size = np.ptp(mean, axis=0) + np.sqrt(np.abs(np.diag(across))) + 1e-30
    values, vectors = np.linalg.eigh(across / np.outer(size, size))
    across = (vectors * np.maximum(values, 1e-6)) @ vectors.T * np.outer(size, size)
    tail = window.value_at(np.array(_TAIL) * min(1, 3 * reach))
    knee_width = max(_TAIL_SHARE * np.ptp(tail), 0.01 * size[0])
    central = mean[: max(np.searchsorted(ranks, reach / 3), 3)]
    along = np.polyfit(central[:, 0] - mean[0, 0], central, 1)[0] * [1, *[0.8] * (len(axes) - 1)]
    curve = np.column_stack([np.interp(nodes(_NODES) ** 2, ranks, column) for column in mean.T])
    guess = to_regressions(curve, (across + knee_width**2 * np.outer(along, along)) * widths(curve))
    scale = tuple(np.maximum(np.abs(mean).max(axis=0), size))
    shape = {"count": _NODES, "reach": reach, "scale": scale, "exponential": tuple(exponential)}
    return guess, shape


def _is_positive(window: Window) -> bool:
    """Whether the first observable is never negative in the range that is fitted."""
    lowest = window.value_at(np.array([0, FITTED_SHARES[0]])).min()
    return bool(lowest >= -0.5 * window.sample.axes[0].integer)


def _fit_share(
    window: Window, family: Family, options: Options, share: float
) -> tuple[Window, KernelFit]:
    likelihood, guess = pilot_model(window, family, options.degrees, share)
    if len(window.sample.axes) > 1:
        events = likelihood.chi2_scale * window.sample.effective_events
        wary = descend(replace(likelihood, later_scale=1 / (1 + events / _FEWEST_LATER)), guess)
        if np.isfinite(wary.cost):
            worth = _FEWEST_LATER * max((_LATER_RESIDUAL / (wary.goodness.residual + 1e-3)) ** 4, 1)
            likelihood = replace(likelihood, later_scale=1 / (1 + events / worth))
    spectrum, fit = likelihood.spectrum, _resolved(descend(likelihood, guess))
    if not np.isfinite(fit.cost):
        return window, fit
    if likelihood.curves.exponential[0]:
        rival = with_pile_up(window, fit, guess)
        misfit = fit.cost > fit.freedom + _MISFIT_SIGMAS * np.sqrt(2 * fit.freedom)
        gain = _HEAVY_CHI2 if rival.pile_up > _HEAVY and misfit else _PILE_UP_CHI2
        if rival.pile_up > 0 and fit.cost - rival.cost > gain * _excess(rival):
            fit = _resolved(rival)
    if spectrum.limited:
        p = spectrum.cells.probabilities(family, fit.regressions)[0]
        window = replace(window, beyond=float(p @ node_weights(len(p))))
        fit = refit(fit, spectrum=filled(fit.likelihood.spectrum, window))
    return window, refit(fit, chi2_scale=likelihood.chi2_scale / _excess(fit))


def _resolved(fit: KernelFit) -> KernelFit:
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


def _excess(fit: KernelFit) -> float:
    """How far the cost exceeds what the errors explain: a factor of 1 or more."""
    misfit = fit.cost - fit.likelihood.prior @ fit.parameters**2
    return max(1.0, misfit / fit.freedom) if np.isfinite(misfit) else 1.0
