"""The second knee of an observable that rises and then saturates, as forward energy does.

Its spectrum ends in a peak. The tail past that peak shows the kernel's width at large b, as the
tail past the knee does at b = 0. Fits that pool the periphery do not see it, and may take the
kernel to be far too narrow there.
"""

from dataclasses import replace

import numpy as np

from impaqmd.recon.fit.first_fit import pilot_model
from impaqmd.recon.fit.likelihood import KernelFit, descend
from impaqmd.recon.spectrum.window import Window

PLATEAUS = (None, 0.8, 0.7, 0.6, 0.5)
"""Centralities from which the mean may be constant. By hand, with UrQMD's forward energy in
view."""
_SHARE, _DEGREES = 0.999, (4, 1)  # By hand.
_MOST_COST = 2.0
"""For each degree of freedom, with errors that make the pooled fit's about 1. By hand."""
_TAIL, _SIGMAS = np.array([0.97, 0.997]), (1.1, 2.4)
"""Two ranks in the tail. If a third of all events have saturated, they lie 1.1 standard deviations
apart, and the second lies 2.4 above the mean. Derived, for a Gaussian tail."""


def far_knee_fits(window: Window, pooled: KernelFit) -> list[KernelFit]:
    """Kernels for the whole spectrum, whose variance changes evenly between the two knees.

    There are none if the first observable falls, the periphery was not recorded, or it has no tail.
    """
    if not window.sample.axes[0].rising or window.anchor < 1:
        return []
    start, guess = pilot_model(window, pooled.likelihood.family, _DEGREES, _SHARE)
    if start.curves.reach < _TAIL[0]:
        return []
    near, far = window.value_at(_TAIL)
    width, size = max((far - near) / _SIGMAS[0], 1e-3 * np.ptp(guess[0])), start.curves.size
    guess[0] = np.minimum(guess[0], far - _SIGMAS[1] * width)
    risen = (guess[0] - guess[0, 0]) / (np.ptp(guess[0]) or 1)
    guess[size] += risen * (2 * np.log(width) - guess[size])
    fits = []
    for plateau in PLATEAUS:
        curves = replace(start.curves, count=pooled.likelihood.curves.count, plateau=plateau)
        fit = descend(replace(pooled.likelihood, spectrum=start.spectrum, curves=curves), guess)
        fits += [fit] * (fit.converged and fit.cost < _MOST_COST * fit.freedom)
    return fits
