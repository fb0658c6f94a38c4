"""The first fit of a spectrum. It needs no start values, and settles what the others share: how
much is pooled, whether there is pile-up, the number of nodes, and the scale of the chi-square.
"""

from dataclasses import replace

import numpy as np

from impaqmd.errors import FitError, InputError
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Family
from impaqmd.recon.fit.likelihood import KernelFit, Likelihood, descend, refit
from impaqmd.recon.fit.pile_up import HEAVY_PILE_UP, fit_with_pile_up, shows_pile_up
from impaqmd.recon.fit.start import NODES, is_positive, starting_kernel
from impaqmd.recon.kernel.geometry import node_weights, nodes
from impaqmd.recon.kernel.kernel import from_regressions
from impaqmd.recon.spectrum.window import Window, filled, pooled_spectrum

FITTED_SHARES = (0.7, 0.55, 0.4)
"""Of all collisions: the first that a kernel describes is used. The rest, where nuclei barely touch
and no smooth kernel holds, is one cell of known content. By hand."""
GOOD_RESIDUAL = 0.025
"""With a smaller residual, no more is pooled. By hand."""
_POOLING_COST = 1.5
"""If no share is so good, each smaller one must cut the residual by this factor. By hand."""
_FIRST_DEGREES = (4, 2)
"""Of the means and the covariances: in the middle of those that the later fits try."""
MOST_EVENTS = 5e5
"""More events than this sharpen the spectrum beyond what any few parameters describe. By hand."""
_MOST_NODES = 400
"""A limit on the time that a very narrow kernel takes."""
_WIDEST_STEP = 1.25
"""Widths of the kernel between neighbouring nodes, up to which their sum is smooth. By hand."""
_LATER_RESIDUAL = 0.18
"""The residual over the cells from which later observables are far from Gaussian. By hand."""
_LATER_EVENTS = 150
"""The events that they then count as. It grows as the residual's inverse fourth power. By hand."""
_DISCRETE_BELOW = 100
"""The knee of a count, above which the discrete kernel is as good as a gamma distribution."""
_MOST_DISCRETE = 2000
"""The largest count for the discrete kernel, which sums over every value."""


def allowed_families(window: Window, given: Family | None) -> list[Family]:
    """The shapes that the first observable allows, the likeliest first."""
    axis, name, positive = window.sample.axes[0], window.sample.names[0], is_positive(window)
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


def first_fit(
    window: Window, family: Family, degrees: tuple[int, int] | None
) -> tuple[Window, KernelFit]:
    """A fit of as much of the spectrum as a smooth kernel describes.

    The window that comes with it knows the share of the collisions beyond its upper limit.
    """
    tried, penalties = [], []
    for k, share in enumerate(FITTED_SHARES):
        try:
            completed, fit = _fit_share(window, family, degrees, share)
        except FitError:  # Too few bins are left.
            if not tried:
                raise
            break
        residual = fit.first_goodness.residual if np.isfinite(fit.cost) else np.inf
        if np.isfinite(fit.cost) and not fit.is_monotonic:
            residual += 1
        if (fit.converged and residual < GOOD_RESIDUAL) or fit.pile_up > HEAVY_PILE_UP:
            return completed, fit
        tried.append((completed, fit))
        # Residuals under 1% are all alike.
        penalties.append((residual + 0.01) * _POOLING_COST**k)
    return tried[np.argmin(penalties)]


def first_model(
    window: Window,
    family: Family,
    degrees: tuple[int, int] | None = None,
    share: float = FITTED_SHARES[0],
) -> tuple[Likelihood, Array]:
    """The likelihood of the first fit, and the regressions that it starts from."""
    spectrum = pooled_spectrum(window, share)
    start, curves = starting_kernel(window, spectrum, degrees or _FIRST_DEGREES)
    if degrees:
        curves = replace(curves, first_degree=degrees[1])
    chi2_scale = 1 / (1 + window.sample.effective_events / MOST_EVENTS)
    return Likelihood(spectrum, family, curves, chi2_scale), start


def _fit_share(
    window: Window, family: Family, degrees: tuple[int, int] | None, share: float
) -> tuple[Window, KernelFit]:
    """The first fit, if the most central `share` of all collisions is fitted."""
    likelihood, start = first_model(window, family, degrees, share)
    if len(window.sample.axes) > 1:
        later_scale = _later_scale(likelihood, start, window.sample.effective_events)
        likelihood = replace(likelihood, later_scale=later_scale)
    spectrum, fit = likelihood.spectrum, _add_nodes(descend(likelihood, start))
    if not np.isfinite(fit.cost):
        return window, fit
    if likelihood.curves.exponential[0]:
        rival = fit_with_pile_up(window, fit, start)
        if shows_pile_up(fit, rival):
            fit = _add_nodes(rival)
    if spectrum.limited:
        beyond = spectrum.cells.probabilities(family, fit.regressions)[0]
        window = replace(window, beyond=float(beyond @ node_weights(len(beyond))))
        fit = refit(fit, spectrum=filled(fit.likelihood.spectrum, window))
    return window, refit(fit, chi2_scale=likelihood.chi2_scale / fit.excess)


def _later_scale(likelihood: Likelihood, start: Array, events: float) -> float:
    """How much the later observables may count, by a fit in which they count very little."""
    events *= likelihood.chi2_scale
    fit = descend(replace(likelihood, later_scale=1 / (1 + events / _LATER_EVENTS)), start)
    if not np.isfinite(fit.cost):
        return 1.0
    worth = _LATER_EVENTS * max((_LATER_RESIDUAL / (fit.goodness.residual + 1e-3)) ** 4, 1)
    return 1 / (1 + events / worth)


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
        widest = max(first[fitted].max(), min(np.median(joint[fitted]), 2 * NODES / curves.count))
        if widest < _WIDEST_STEP:
            break
        fit = refit(fit, curves=replace(curves, count=int(min(curves.count * widest, _MOST_NODES))))
    return fit
