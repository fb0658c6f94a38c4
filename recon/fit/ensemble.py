"""Which kernels are fitted, and which of them are acceptable: by our method, and by the paper's.

A better chi-square is not a better b, so the acceptable fits with a pooled periphery count equally.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from operator import attrgetter

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.base.options import Options
from impaqmd.recon.fit.first_fit import allowed_families, first_fit, first_model, starting_kernel
from impaqmd.recon.fit.likelihood import KernelFit, Likelihood, descend, polish, refit
from impaqmd.recon.kernel.parametrisation import PaperCurves
from impaqmd.recon.spectrum.window import Window, spectrum_between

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


def best_ensemble(window: Window, options: Options, advance: Callable[[int], object]) -> Ensemble:
    """Our method: the periphery pooled, pile-up modelled, and kernels and degrees combined."""
    families = allowed_families(window, options.kernel)
    window, first = first_fit(window, families[0], options.degrees)
    forms = [first.likelihood.curves]
    if not forms[0].exponential[0] and options.degrees is None:
        forms.append(replace(forms[0], saturating=True))
    fits = [refit(first, family=family, curves=form) for family, form in product(families, forms)]
    advance(len(fits))

    starts = sorted(_acceptable_fits(fits) or fits, key=_akaike)
    if len(window.sample.axes) > 1:  # Fits of several observables are slow.
        starts = [fit for fit in starts if fit.likelihood.family == starts[0].likelihood.family]
    for start, degrees in product(starts, _DEGREES if options.degrees is None else ()):
        fit = refit(start, curves=replace(start.likelihood.curves, degrees=degrees))
        if fit.ndf >= 2:
            fits.append(fit)
        advance(1)

    hopeless = min(map(_akaike, fits)) + _HOPELESS
    fits = [polish(fit) if _akaike(fit) < hopeless else fit for fit in fits]
    accepted = _acceptable_fits(fits)
    preferred = min(accepted or fits, key=_akaike)
    whole = _far_knee_fits(window, preferred) if accepted and options.degrees is None else []
    return Ensemble(window, fits, accepted, preferred, _acceptable_fits(whole))


def _akaike(fit: KernelFit) -> float:
    return fit.cost + 2 * len(fit.parameters)


def _acceptable_fits(fits: list[KernelFit]) -> list[KernelFit]:
    """The fits that lie within two standard deviations of a chi-square of the best.

    A flat kernel is no fit. It is kept only if no other will do, and the verdict then refuses it.
    """
    usable = [fit for fit in fits if fit.converged and fit.is_monotonic]
    if not usable:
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


def paper_ensemble(window: Window, options: Options, advance: Callable[[int], object]) -> Ensemble:
    """The paper's method: Eqs. 9 to 12 at all degrees, under a reduced chi-square of 2."""
    sample = window.sample
    if len(sample.axes) > 2:
        raise InputError("--method paper takes one or two observables")
    step = max((window.stop - window.start) // _PAPER_BINS, 1)
    edges = np.append(np.arange(window.start, window.stop, step), window.stop)[1:]
    tail = _PAPER_TAIL * sample.spectrum.sum() / sample.effective_events
    edges = edges[window.ranks[edges - window.start] * window.total > tail]
    spectrum = spectrum_between(window, np.append(window.start, edges), _PAPER_SLICES)
    guess, ours = starting_kernel(window, spectrum, degrees=(1, 1))
    sign = sample.axes[0].sign * sample.axes[-1].sign
    curves = PaperCurves((1, 1), _PAPER_NODES, ours.reach, ours.scale, (True,) * ours.size, sign)

    by_degrees: dict[tuple[int, int], KernelFit] = {}
    (n_max, m_max), cost = options.degrees or (5, 5), attrgetter("cost")
    for n, m in product(range(1, n_max + 1), range(min(m_max, 1), m_max + 1)):
        likelihood = Likelihood(spectrum, "gaussian", replace(curves, degrees=(n, m)))
        simpler = [by_degrees[key] for key in ((n - 1, m), (n, m - 1)) if key in by_degrees]
        starts = [min(simpler, key=cost).regressions] if simpler else []
        if n <= 3 and m <= 2:
            starts.append(guess)
        by_degrees[n, m] = polish(min((descend(likelihood, start) for start in starts), key=cost))
        advance(1)
    fits = [by_degrees[n_max, m_max]] if options.degrees else list(by_degrees.values())
    accepted = [fit for fit in fits if fit.converged and fit.goodness.chi2_reduced < PAPER_CHI2]
    simplest = min(accepted, key=lambda fit: len(fit.parameters), default=None)
    return Ensemble(window, fits, accepted, simplest or min(fits, key=cost))
