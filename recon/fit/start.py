"""Where a fit starts: a kernel read off the spectrum, as if c_b were the first observable's rank.

The numbers here only have to bring the fit within reach of its minimum.
"""

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import midranks
from impaqmd.recon.kernel.geometry import nodes
from impaqmd.recon.kernel.kernel import to_regressions
from impaqmd.recon.kernel.parametrisation import AnchoredCurves
from impaqmd.recon.spectrum.window import Spectrum, Window

NODES = 48
"""Of the integral over c_b, unless the kernel is too narrow for them."""


def starting_kernel(
    window: Window, spectrum: Spectrum, degrees: tuple[int, int]
) -> tuple[Array, AnchoredCurves]:
    """The regressions to start from, and curves of these `degrees` that suit the spectrum."""
    cells, axes = spectrum.cells, window.sample.axes
    bins = np.arange(int(spectrum.limited), len(cells.bin_centre) - spectrum.pooled)
    shares = cells.by_bin(spectrum.contents)[bins] / window.total
    ranks = window.beyond + midranks(shares)
    reach = float(min(window.beyond + shares.sum(), 1))

    # The means are those of the bins, save for the most central ones, which lie past the knee.
    usable = (shares > 0) & (ranks > min(0.015, reach / 10))
    ranks, mean = ranks[usable], cells.bin_centre[bins[usable]]
    curve = np.column_stack([np.interp(nodes(NODES) ** 2, ranks, column) for column in mean.T])
    exponential = np.all(mean > 0, axis=0) & ~np.array([axis.rising for axis in axes])
    exponential[0] &= is_positive(window)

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
    curves = AnchoredCurves(degrees, NODES, reach, scale, tuple(exponential))
    return to_regressions(curve, covariance), curves


def is_positive(window: Window) -> bool:
    """Whether the first observable is never negative in the most central 70%, which are fitted."""
    lowest = window.value_at(np.array([0, 0.7])).min()
    return bool(lowest >= (-0.5 if window.sample.axes[0].integer else 0))
