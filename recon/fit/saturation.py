"""The second knee of an observable that rises and then saturates, as forward energy does.

Its spectrum ends in a peak. The tail past that peak shows the kernel's width at large b, as the
tail past the knee does at b = 0. Fits that pool the periphery do not see it, and may take the
kernel to be far too narrow there.
"""

from dataclasses import replace

import numpy as np

from impaqmd.recon.fit.first_fit import first_model
from impaqmd.recon.fit.likelihood import KernelFit, descend
from impaqmd.recon.spectrum.window import Window

PLATEAUS = (None, 0.8, 0.7, 0.6, 0.5)
"""Centralities from which the mean may be constant. Set on UrQMD's forward energy."""
_MOST_COST = 2.0
"""For each degree of freedom, with errors that make the pooled fit's about 1. By hand."""


def far_knee_fits(window: Window, pooled: KernelFit) -> list[KernelFit]:
    """Kernels for the whole spectrum, whose variance changes evenly between the two knees.

    There are none if the first observable falls, the periphery was not recorded, or it has no tail.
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
    fits = []
    for plateau in PLATEAUS:
        curves = replace(model.curves, count=pooled.likelihood.curves.count, plateau=plateau)
        fits.append(
            descend(replace(pooled.likelihood, spectrum=model.spectrum, curves=curves), start)
        )
    return [fit for fit in fits if fit.converged and fit.cost < _MOST_COST * fit.freedom]
