"""A Glauber fit as a kernel, and the spectrum with what its trigger lost filled in from that."""

from dataclasses import replace

import numpy as np

from impaqmd.recon.base.arrays import Array, tally
from impaqmd.recon.glauber.averages import Ranked
from impaqmd.recon.glauber.fit.sources import SourceFit
from impaqmd.recon.kernel.families import cumulative
from impaqmd.recon.kernel.geometry import node_weights
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.spectrum.window import Window

_NODES, _LEVELS, _ADDED_BINS = 200, 600, 100


def kernel_of(fit: SourceFit, ranked: Ranked, sigma: float) -> Kernel:
    """P(x | c), where c is the share of `sigma` [mb] that has more sources."""
    sample, mean = fit.bins.window.sample, ranked.at_nodes(_NODES, sigma)[:, None]
    return Kernel(
        names=sample.names,
        family=fit.bins.family,
        mean=mean,
        covariance=fit.fano * mean[:, None],
        integer=(sample.axes[0].integer,),
    )


def acceptances(kernel: Kernel, ranks: Array) -> Array:
    """P(class | c) of classes between these shares of all collisions, cut in the fit's spectrum."""
    top = kernel.mean[0, 0] + 6 * np.sqrt(kernel.covariance[0, 0, 0])
    levels = top * np.linspace(1, 0, _LEVELS) ** 2
    if kernel.family == "discrete":
        levels = np.arange(np.ceil(top) + 0.5, -1, -1)
    above = np.vstack([np.zeros(_NODES), 1 - _below(kernel, levels)])
    held = above @ node_weights(_NODES)
    return np.diff([np.interp(ranks, held, column) for column in above.T]).T


def completed(window: Window, kernel: Kernel, total: float) -> Window:
    """The window on a histogram in which the fit stands in for all beyond the threshold.

    `total` is the weight that all events would have.
    """
    sample, (axis,) = window.sample, window.sample.axes
    lowest = axis.edges[0]
    added = np.arange(-0.5, lowest) if axis.integer else np.linspace(0, lowest, _ADDED_BINS + 1)
    axis = replace(axis, edges=np.append(added[added < lowest], axis.edges))
    lost = shares(kernel, np.append(axis.edges[:0:-1], -np.inf)[window.stop :]) + 1e-12
    lost *= total * (1 - window.anchor) / max(lost.sum(), 1e-300)
    variances = tally(sample.indices[:1], sample.spectrum.shape, sample.variances)
    usual = variances.sum() / sample.spectrum.sum()
    whole = replace(
        sample,
        axes=(axis,),
        values=axis.centres[:, None],
        weights=np.append(sample.spectrum[: window.stop], lost)[::-1],
        variances=np.append(variances[: window.stop], usual * lost)[::-1],
        binned=sample.binned or axis.continuous,
    )
    return replace(window, sample=whole)


def shares(kernel: Kernel, edges: Array) -> Array:
    """Of all collisions, between falling `edges`."""
    return -np.diff(_below(kernel, edges) @ node_weights(_NODES)).clip(max=0)


def _below(kernel: Kernel, edges: Array) -> Array:
    return cumulative(kernel.family, edges, kernel.mean[:, 0], kernel.covariance[:, 0, 0])
