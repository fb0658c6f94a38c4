"""Which kernels are fitted, and which of them are acceptable: by our method, and by the paper's.

A better chi-square is not a better b, so the acceptable fits with a pooled periphery count equally.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from operator import attrgetter

import numpy as np

from impaqmd.errors import FitError, InputError
from impaqmd.progress import progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Family, Options
from impaqmd.recon.base.statistics import midranks
from impaqmd.recon.fit.likelihood import KernelFit, Likelihood, descend, polish, refit
from impaqmd.recon.fit.pile_up import HEAVY_PILE_UP, fit_with_pile_up
from impaqmd.recon.kernel.geometry import nodes
from impaqmd.recon.kernel.kernel import from_regressions, to_regressions
from impaqmd.recon.kernel.parametrisation import Curves, Degrees, PaperCurves
from impaqmd.recon.spectrum.window import Spectrum, Window, pooled_spectrum, spectrum_between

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

_DEGREES = ((2, 1), (3, 2), (5, 3), (6, 3))  # Of the means and the covariances. By hand.
_HOPELESS = 100  # A fit so much worse by Akaike's criterion is not worth MINUIT's time.
_PLATEAUS = (None, 0.8, 0.7, 0.6, 0.5)  # c_b from which a mean is flat. Set on UrQMD's data.
_MOST_COST = 2.0  # Of a far-knee fit for each degree of freedom, where the pooled fit has 1.

PAPER_CHI2 = 2.0  # The paper's limit on the reduced chi-square.
_PAPER_NODES = 64
_PAPER_BINS = 60  # Even bins of the first observable. The paper does not give its own.
_PAPER_SLICES = 14  # Of the second observable in each bin.
_PAPER_TAIL = 10  # The fewest events in the first bin, which takes in the far tail.


@dataclass(frozen=True)
class Ensemble:
    """All fits of one spectrum."""

    window: Window
    fits: list[KernelFit]
    accepted: list[KernelFit]  # If there are none, `preferred` is merely the best.
    preferred: KernelFit  # The one that is shown, and whose chi-square is quoted.
    whole: Sequence[KernelFit] = ()  # Of a saturating observable: acceptable, and nothing pooled.

    @property
    def members(self) -> list[KernelFit]:
        """What is averaged. Each of the `whole` fits counts as much as all the others together."""
        pooled = self.accepted or [self.preferred]
        return [*pooled, *list(self.whole) * len(pooled)]


def best_ensemble(window: Window, options: Options) -> Ensemble:
    """Our method: the periphery pooled, pile-up modelled, and kernels and degrees combined."""
    families = _allowed_families(window, options.kernel)
    window, first = _first_fit(window, families[0], options.degrees)
    forms = [first.likelihood.curves]
    if not forms[0].exponential[0] and options.degrees is None:
        forms.append(replace(forms[0], saturating=True))
    fits = [refit(first, family=family, curves=form) for family, form in product(families, forms)]

    starts = sorted(_acceptable_fits(fits) or fits, key=_akaike)
    if len(window.sample.axes) > 1:  # Fits of several observables are slow.
        starts = [fit for fit in starts if fit.likelihood.family == starts[0].likelihood.family]
    for start, degrees in product(starts, _DEGREES if options.degrees is None else ()):
        fit = refit(start, curves=replace(start.likelihood.curves, degrees=degrees))
        if fit.goodness.ndf >= 2:
            fits.append(fit)

    hopeless = min(map(_akaike, fits)) + _HOPELESS
    fits = [polish(fit) if _akaike(fit) < hopeless else fit for fit in fits]
    accepted = _acceptable_fits(fits)
    preferred = min(accepted or fits, key=_akaike)
    whole = _far_knee_fits(window, preferred) if accepted and options.degrees is None else []
    return Ensemble(window, fits, accepted, preferred, _acceptable_fits(whole))


def _allowed_families(window: Window, given: Family | None) -> list[Family]:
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


def _first_fit(window: Window, family: Family, degrees: Degrees | None) -> tuple[Window, KernelFit]:
    """A fit of as much of the spectrum as a smooth kernel describes.

    It settles what the other fits share: how much is pooled, whether there is pile-up, the number
    of nodes, the scale of the chi-square, and the share of collisions beyond an upper limit.
    """
    tried: dict[float, tuple[Window, KernelFit]] = {}  # By how bad each is.
    # Every share beyond the anchor fits the whole window, so only the last of those is tried.
    repeated = sum(share > window.anchor for share in _FITTED_SHARES[1:])
    for k, share in enumerate(_FITTED_SHARES[repeated:]):
        try:
            completed, fit = _fit_share(window, family, degrees, share)
        except FitError:  # Too few bins are left.
            if not tried:
                raise
            break
        residual = np.inf
        if np.isfinite(fit.cost):
            residual = fit.first_goodness.residual + (0 if fit.is_monotonic else 1)
        if (fit.converged and residual < _GOOD_RESIDUAL) or fit.pile_up > HEAVY_PILE_UP:
            return completed, fit
        # Residuals under 1% are all alike.
        tried.setdefault((residual + 0.01) * _POOLING_COST**k, (completed, fit))
    return tried[min(tried)]


def first_model(
    window: Window, family: Family, degrees: Degrees | None = None, share: float = _FITTED_SHARES[0]
) -> tuple[Likelihood, Array]:
    """The likelihood of the first fit, and the regressions that it starts from."""
    spectrum = pooled_spectrum(window, share)
    start, curves = _starting_kernel(window, spectrum, degrees or _FIRST_DEGREES)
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
        fit = refit(fit, spectrum=fit.likelihood.spectrum.filled(window))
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


def _starting_kernel(window: Window, spectrum: Spectrum, degrees: Degrees) -> tuple[Array, Curves]:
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


def _akaike(fit: KernelFit) -> float:
    return fit.cost + 2 * len(fit.parameters)


def _acceptable_fits(fits: list[KernelFit]) -> list[KernelFit]:
    """The fits that lie within two standard deviations of a chi-square of the best.

    A flat kernel is no fit. It is kept only if no other will do, and the verdict then refuses it.
    """
    if not (usable := [fit for fit in fits if fit.converged and fit.is_monotonic]):
        return []
    best = min(usable, key=_akaike)
    limit = _akaike(best) + 2 * np.sqrt(2 * max(best.freedom, 4))
    close = [fit for fit in usable if _akaike(fit) < limit]
    return [fit for fit in close if not fit.is_flat] or close


def _far_knee_fits(window: Window, pooled: KernelFit) -> list[KernelFit]:
    """Kernels for the whole spectrum of an observable that rises and then saturates.

    The tail past its last peak shows the kernel's width at large b, which fits that pool the
    periphery do not see. The variance changes evenly between the two knees.
    """
    if not window.sample.axes[0].rising or window.anchor < 1:
        return []
    model, start = first_model(window, pooled.likelihood.family, degrees=(4, 1), share=0.999)
    if model.curves.reach < 0.97:
        return []
    # If a third of all events have saturated, these two ranks lie 1.1 standard deviations apart in
    # their Gaussian tail, and the second lies 2.4 above the mean.
    near, far = window.value_at(np.array([0.97, 0.997]))
    width, size = max((far - near) / 1.1, 1e-3 * np.ptp(start[0])), model.curves.size
    start[0] = np.minimum(start[0], far - 2.4 * width)
    risen = (start[0] - start[0, 0]) / (np.ptp(start[0]) or 1)
    start[size] += risen * (2 * np.log(width) - start[size])
    curves = replace(model.curves, count=pooled.likelihood.curves.count)
    model = replace(pooled.likelihood, spectrum=model.spectrum, curves=curves)
    fits = [descend(replace(model, curves=replace(curves, plateau=c)), start) for c in _PLATEAUS]
    return [fit for fit in fits if fit.converged and fit.cost < _MOST_COST * fit.freedom]


def paper_ensemble(window: Window, options: Options) -> Ensemble:
    """The paper's method: Eqs. 9 to 12 at all degrees, under a reduced chi-square of 2."""
    sample = window.sample
    if len(sample.axes) > 2:
        raise InputError("--method paper takes one or two observables")
    step = max((window.stop - window.start) // _PAPER_BINS, 1)
    edges = np.append(np.arange(window.start, window.stop, step), window.stop)[1:]
    tail = _PAPER_TAIL * sample.spectrum.sum() / sample.effective_events
    edges = edges[window.ranks[edges - window.start] * window.total > tail]
    spectrum = spectrum_between(window, np.append(window.start, edges), _PAPER_SLICES)
    guess, ours = _starting_kernel(window, spectrum, degrees=(1, 1))
    sign = sample.axes[0].sign * sample.axes[-1].sign
    curves = PaperCurves((1, 1), _PAPER_NODES, ours.reach, ours.scale, (True,) * ours.size, sign)

    by_degrees: dict[tuple[int, int], KernelFit] = {}
    (n_max, m_max), cost = options.degrees or (5, 5), attrgetter("cost")
    degrees = list(product(range(1, n_max + 1), range(min(m_max, 1), m_max + 1)))
    with progress("Fitting", len(degrees), unit="fits") as advance:
        for n, m in degrees:
            likelihood = Likelihood(spectrum, "gaussian", replace(curves, degrees=(n, m)))
            simpler = [by_degrees[key] for key in ((n - 1, m), (n, m - 1)) if key in by_degrees]
            starts = [min(simpler, key=cost).regressions] if simpler else []
            if n <= 3 and m <= 2:
                starts.append(guess)
            by_degrees[n, m] = polish(min((descend(likelihood, x) for x in starts), key=cost))
            advance(1)
    fits = [by_degrees[n_max, m_max]] if options.degrees else list(by_degrees.values())
    accepted = [fit for fit in fits if fit.converged and fit.goodness.chi2_reduced < PAPER_CHI2]
    simplest = min(accepted, key=lambda fit: len(fit.parameters), default=None)
    return Ensemble(window, fits, accepted, simplest or min(fits, key=cost))
