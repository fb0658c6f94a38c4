"""Which kernels are fitted, and which of them are acceptable.

A better chi-square is not a better b, so the acceptable fits with a pooled periphery count equally.
Each acceptable fit of a whole spectrum, from `far_knee`, counts as much as all of those together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from impaqmd.recon.base.options import Options
from impaqmd.recon.fit.first_fit import families, pilot
from impaqmd.recon.fit.likelihood import KernelFit, polish, refit
from impaqmd.recon.fit.saturation import far_knee_fits
from impaqmd.recon.spectrum.window import Window

DEGREES = ((2, 1), (3, 2), (5, 3), (6, 3))
"""Of the means and the covariances. They are tried beside the pilot's, which they start from. By
hand."""
_HOPELESS = 100  # A fit that is so much worse than the best is not given to MINUIT. By hand.


@dataclass(frozen=True)
class Ensemble:
    """All fits of one spectrum."""

    window: Window
    fits: list[KernelFit]
    accepted: list[KernelFit]
    """If there are none, `preferred` is merely the best."""
    preferred: KernelFit
    """The acceptable fit that is shown, and whose chi-square is quoted."""
    whole: Sequence[KernelFit] = ()
    """For an observable that saturates: the acceptable fits with nothing pooled."""

    @property
    def members(self) -> list[KernelFit]:
        """What is averaged. Each of the `whole` fits counts as much as all the others together."""
        pooled = self.accepted or [self.preferred]
        return [*pooled, *list(self.whole) * len(pooled)]


def best_ensemble(window: Window, options: Options, advance: Callable[[int], object]) -> Ensemble:
    """Our method: the periphery pooled, pile-up modelled, and kernels and degrees combined."""
    shapes = families(window, options.kernel)
    window, start = pilot(window, shapes[0], options)
    curves = start.likelihood.curves
    variants = [curves]
    if not curves.exponential[0] and options.degrees is None:
        variants.append(replace(curves, saturating=True))  # type: ignore[call-arg]
    fits = [refit(start, family=f, curves=c) for f, c in product(shapes, variants)]
    advance(len(fits))
    starts = sorted(_acceptable(fits) or fits, key=_information)
    if len(window.sample.axes) > 1:
        starts = [fit for fit in starts if fit.likelihood.family == starts[0].likelihood.family]
    for first, degrees in product(starts, DEGREES if options.degrees is None else ()):
        fit = refit(first, curves=replace(first.likelihood.curves, degrees=degrees))
        fits += [fit] * (fit.ndf >= 2)
        advance(1)
    hopeless = min(map(_information, fits)) + _HOPELESS
    fits = [polish(fit) if _information(fit) < hopeless else fit for fit in fits]
    accepted = _acceptable(fits)
    preferred = min(accepted or fits, key=_information)
    whole = far_knee_fits(window, preferred) if accepted and options.degrees is None else []
    return Ensemble(window, fits, accepted, preferred, _acceptable(whole))


def _information(fit: KernelFit) -> float:
    """Akaike's criterion."""
    return fit.cost + 2 * len(fit.parameters)


def _acceptable(fits: list[KernelFit]) -> list[KernelFit]:
    """The fits that lie within two standard deviations of a chi-square of the best.

    A flat kernel is no fit. It is kept only if no other will do, and the verdict then refuses it.
    """
    sound = [fit for fit in fits if fit.converged and fit.is_monotonic]
    if not sound:
        return []
    best = min(sound, key=_information)
    limit = _information(best) + 2 * np.sqrt(2 * max(best.freedom, 4))
    close = [fit for fit in sound if _information(fit) < limit]
    return [fit for fit in close if not fit.is_flat] or close
