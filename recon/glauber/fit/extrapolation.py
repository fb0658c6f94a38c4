"""A Glauber fit as a kernel, and classes that go on beyond the threshold in the fitted spectrum."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Options
from impaqmd.recon.classes.sorting import LEAST_PURITY, Sorting, by_range, singles, sort
from impaqmd.recon.glauber.fit.sources import SourceFit
from impaqmd.recon.glauber.geometry import RankedCollisions
from impaqmd.recon.kernel.geometry import node_weights
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.spectrum.window import Window

_NODES = 200
"""Of the kernel."""
_LEVELS = 600
"""Values of a continuous observable between which the classes' borders are interpolated."""
_ADDED_BINS = 100
"""Between 0 and the lowest measured value of a continuous observable."""


def kernel_of(fit: SourceFit, ranked: RankedCollisions, sigma: float) -> Kernel:
    """P(x | c), where c is the share of `sigma` [mb] that has more sources."""
    sample, mean = fit.bins.window.sample, ranked.at_nodes(_NODES, sigma)[:, None]
    return Kernel(
        names=sample.names,
        family=fit.bins.family,
        mean=mean,
        covariance=fit.pedestal.variance + fit.fano * (mean[:, None] - fit.pedestal.mean),
        integer=(sample.axes[0].integer,),
    )


def fitted_shares(kernel: Kernel, edges: Array) -> Array:
    """The share of all collisions between falling `edges`."""
    return -np.diff(kernel.below(edges) @ node_weights(_NODES)).clip(max=0)


def fitted_acceptances(kernel: Kernel, ranks: Array) -> Array:
    """P(class | c) of classes between these shares of all collisions, cut in the fit's spectrum."""
    top = kernel.mean[0, 0] + 6 * np.sqrt(kernel.covariance[0, 0, 0])
    levels = top * np.linspace(1, 0, _LEVELS) ** 2
    if kernel.family == "discrete":
        levels = np.arange(np.ceil(top) + 0.5, -1, -1)
    above = np.vstack([np.zeros(_NODES), 1 - kernel.below(levels)])
    level_ranks = above @ node_weights(_NODES)
    return np.diff([np.interp(ranks, level_ranks, column) for column in above.T]).T


def sort_events(window: Window, fit: SourceFit, kernel: Kernel, options: Options) -> Sorting:
    """The classes. Those that are asked for beyond the threshold are cut in the fit's spectrum."""
    per_share = window.anchor / fit.anchor  # The result's 100% need not be the model's.
    collisions, purity = fit.total_singles / per_share, fit.purity[: window.stop]
    start = int(max([window.start, *np.flatnonzero(purity < LEAST_PURITY) + 1]))
    beyond = fit.share_before(start) * per_share if start else 0.0
    window = replace(window, start=start, beyond=beyond)
    if options.threshold is None:
        return sort(singles(window, purity), options, kernel, by_range)
    whole = _extrapolate(window, kernel, collisions / purity[-1])
    purity = np.pad(purity, (0, whole.stop - window.stop), "edge")

    # Find where the last class ends, which then serves as the threshold.
    end = options.threshold
    if options.cuts:
        end = min(end, *options.cuts)
        if whole.sample.binned and not whole.sample.axes[0].integer:
            whole, old_bins = split_window(whole, options.cuts)
            purity = purity[old_bins]
    elif options.percentiles and options.percentiles[-1] > 100 * window.anchor:
        *others, last = options.percentiles
        last_alone = Options(percentiles=[last], upper=options.upper)
        sorting = sort(singles(whole, purity), last_alone, kernel, by_range)
        whole, purity = sorting.singles.window, sorting.singles.bin_purity
        end = min([end, *(sorting.classifier.borders or [0.0])])
        options = replace(options, percentiles=others, cuts=None if others else [end])
    stop = whole.sample.bins_within(end)
    anchor = 1 - whole.sample.spectrum[stop:] @ purity[stop:] / collisions
    classified = singles(replace(whole, stop=stop, anchor=float(anchor)), purity)
    return sort(classified, replace(options, threshold=end), kernel, by_range)


def split_window(window: Window, borders: Sequence[float]) -> tuple[Window, Array]:
    """The window of a histogram whose bins are divided at `borders`, and each bin's old number."""
    sample, old_bins = window.sample.split(borders)
    start, stop = map(int, np.searchsorted(old_bins, [window.start, window.stop]))
    return replace(window, sample=sample, start=start, stop=stop), old_bins


def _extrapolate(window: Window, kernel: Kernel, total: float) -> Window:
    """A window on all collisions, in which the fit stands in for those beyond the threshold.

    `total` is the weight that all events would have.
    """
    sample, (axis,) = window.sample, window.sample.axes
    lowest = axis.edges[0]
    added = np.arange(-0.5, lowest) if axis.integer else np.linspace(0, lowest, _ADDED_BINS + 1)
    axis = replace(axis, edges=np.append(added[added < lowest], axis.edges))
    lost = fitted_shares(kernel, np.append(axis.edges[:0:-1], -np.inf)[window.stop :]) + 1e-12
    lost *= total * (1 - window.anchor) / max(lost.sum(), 1e-300)
    variances = sample.spectrum_variances
    lost_variances = lost * variances.sum() / sample.spectrum.sum()
    whole = replace(
        sample,
        axes=(axis,),
        values=axis.centres[:, None],
        weights=np.append(sample.spectrum[: window.stop], lost)[::-1],
        variances=np.append(variances[: window.stop], lost_variances)[::-1],
        binned=sample.binned or axis.continuous,
    )
    return replace(window, sample=whole, stop=axis.size, anchor=1.0)
