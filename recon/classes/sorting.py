"""A sample sorted into classes, after the fit has told collisions from pile-up."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.base.arrays import Array, indices_by_block
from impaqmd.recon.base.options import DEFAULT_CLASSES, Options
from impaqmd.recon.base.statistics import (
    GOLDEN_RATIO,
    group_means,
    histogram,
    running_total,
    weighted_quantile,
)
from impaqmd.recon.classes.classifier import Classifier, kmeans
from impaqmd.recon.fit.likelihood import KernelFit
from impaqmd.recon.fit.pile_up import singles_and_pairs
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.spectrum.cells import spaced_bounds
from impaqmd.recon.spectrum.measured import MeasuredSpectrum
from impaqmd.recon.spectrum.normalisation import check_reach
from impaqmd.recon.spectrum.window import Window, spectrum_between

_FINE_GRID = {1: (500, 1), 2: (200, 16), 3: (100, 7), 4: (64, 5)}
"""Bins of the first observable and slices of the others, by the number of observables. By hand."""
_FEWEST_IN_CELL = 3  # Events in a cell of that grid. By hand.
_LEVELS = 30_000  # Steps of sqrt(c_b) at which a class may end. They fit into 16 bits.
_SPREAD_POINTS = 10_000  # On which K-means first runs, so that they form no lattice. By hand.
SAME_SHARE = 1e-4  # Percentiles that differ by less than this share of all collisions are one.
LEAST_PURITY = 0.1  # Classes end where a smaller share of events is single collisions. By hand.
_PAST_THE_PEAK = 0.95
"""A rising observable saturates, so what lies beyond this rank has fluctuated there, from any b. It
is no class of its own. By hand."""


def without_pile_up(window: Window, fit: KernelFit) -> tuple[Window, Array]:
    """The window that ends where pile-up takes over, and the purity of each narrow bin."""
    spectrum, size = fit.likelihood.spectrum, window.sample.axes[0].size
    if spectrum.pile_up is None:
        return window, np.ones(size)
    cells, (alone, pairs) = spectrum.cells, singles_and_pairs(fit)
    purity = alone / (alone + pairs)
    swamped = np.flatnonzero(purity < LEAST_PURITY)
    first = max(swamped[-1] + 1 if len(swamped) else 0, int(spectrum.limited))
    narrower = replace(window, start=int(cells.bounds[first]), beyond=float(alone[:first].sum()))
    return narrower, np.repeat(purity, np.diff(cells.bounds))


class Singles:
    """The single collisions of a window, in cells much smaller than a class.

    `bin_purity` is the share of the events that are single collisions, in each narrow bin of the
    first observable. The cells' bins also end at any `cuts`.
    """

    def __init__(self, window: Window, bin_purity: Array, cuts: Sequence[float] = ()) -> None:
        self.window, self.bin_purity, sample = window, bin_purity, window.sample
        bins, slices = _FINE_GRID[len(sample.axes)]
        bounds = spaced_bounds(sample, window.start, window.stop, bins, 1e-9)
        at_cuts = np.array([sample.bins_within(cut) for cut in cuts], int)
        bounds = np.union1d(bounds, np.clip(at_cuts, window.start, window.stop))
        spectrum = spectrum_between(window, bounds, slices, _FEWEST_IN_CELL)
        self.cells = cells = spectrum.cells
        self.inside = np.ones(len(cells.bin), bool)  # Which cells lie in the window.
        self.inside[0] &= not spectrum.limited
        self.inside[-1] &= not spectrum.pooled
        self.purity = bin_purity[np.minimum(cells.bounds[cells.bin], len(bin_purity) - 1)]
        self.share = np.maximum(cells.contents, 0) * self.purity * self.inside
        """Of all collisions, in each cell. They sum to 1, with those that the trigger lost."""
        self.share *= (window.anchor - window.beyond) / self.share.sum()
        self.share[0] += window.beyond
        self.share[-1] += 1 - window.anchor


class Sorting:
    """The classes that the `options` ask for, and how the single collisions share out over them."""

    def __init__(self, singles: Singles, options: Options, kernel: Kernel) -> None:
        self.classifier = classifier = _choose_classes(singles, options, kernel)
        window, purity = singles.window, singles.bin_purity
        if classifier.rule == "cuts":
            if not options.cuts:  # Borders that we chose may lie within a histogram's bins.
                window, old_bins = split_window(window, classifier.borders)
                purity = purity[old_bins]
            singles = Singles(window, purity, classifier.borders)
        self.singles, self.sample = singles, window.sample
        self.labels = classifier.label(self.sample.values, kernel)  # The class of each point.
        self.members = _membership(singles, self.labels, len(classifier))
        shares = self.members[:-1] @ singles.share
        empty = np.flatnonzero(shares <= 0)
        if len(empty):
            raise InputError(f"class {empty[0]} holds no events: ask for fewer, or wider, classes")
        self.ranks = np.minimum(window.beyond + running_total(shares), 1)
        """The share of all collisions on the central side of each class, and of the last's end."""


def split_window(window: Window, borders: Sequence[float]) -> tuple[Window, Array]:
    """The window with a histogram's bins divided at `borders`, and each bin's old number."""
    if not window.sample.binned or window.sample.axes[0].integer:
        return window, np.arange(window.sample.axes[0].size)
    sample, old_bins = window.sample.split(borders)
    start, stop = map(int, np.searchsorted(old_bins, [window.start, window.stop]))
    return replace(window, sample=sample, start=start, stop=stop), old_bins


def _choose_classes(singles: Singles, options: Options, kernel: Kernel) -> Classifier:
    window, sample = singles.window, singles.window.sample
    upper = options.upper
    given_start = 0 if upper is None else sample.bins_within(upper, inclusive=False)
    if window.start > given_start:  # Pile-up has ended the window sooner.
        upper = _round_border(sample, sample.edges[window.start], central_side=False)
    limits = Classifier(
        rule="cuts", rising=sample.axes[0].rising, threshold=options.threshold, upper=upper
    )
    if options.cuts:
        return _by_cuts(limits, options.cuts)
    if options.percentiles:
        return _by_percentiles(singles, limits, np.array(options.percentiles) / 100, kernel)
    return _by_kmeans(singles, limits, options)


def _by_cuts(limits: Classifier, cuts: Sequence[float]) -> Classifier:
    """Classes that end at the user's cuts. A last cut at the threshold leaves no rest."""
    if np.any(np.diff(limits.sign * np.array(cuts)) <= 0):
        order = "rise, as the observable does" if limits.rising else "fall"
        raise InputError(f"--cuts come most central first, so they must {order}")
    outside = np.array(cuts)[~limits.inside(np.array(cuts))]
    if len(outside):
        raise InputError(f"the cut {outside[0]:g} lies beyond the threshold or the upper limit")
    return replace(limits, borders=[float(c) for c in cuts if c != limits.threshold])


def _by_kmeans(singles: Singles, limits: Classifier, options: Options) -> Classifier:
    """Eq. 13, on the centres of the cells, which run from central to peripheral."""
    window, sample, cells = singles.window, singles.window.sample, singles.cells
    usable, count = singles.inside & (singles.share > 0), options.classes or DEFAULT_CLASSES
    points, weights = cells.centre[usable], singles.share[usable]
    if options.method == "paper":  # Each observable is in units of its largest value.
        scale = np.abs(sample.values).max(axis=0).astype(float)
    else:  # It is in units of its range from 1% to 99% of the events.
        low, high = weighted_quantile(points, [0.01, 0.99], weights)
        scale = np.where(high > low, high - low, 1.0)
        if limits.rising and window.anchor > _PAST_THE_PEAK:
            points[:, 0] = np.minimum(points[:, 0], window.value_at(_PAST_THE_PEAK))
    if len(np.unique(points, axis=0)) < count:
        raise InputError(f"the data have too few different values for {count} classes")

    # On a lattice the iteration stalls at many places, so it first runs on copies of the points
    # that are spread over their cells' widths in the first observable. No seed enters.
    copies = -(-_SPREAD_POINTS // len(points))
    spread, shares = np.repeat(points, copies, axis=0), np.repeat(weights, copies)
    widths = np.abs(np.diff(sample.edges[cells.bounds]))[cells.bin[usable]]
    spread[:, 0] += np.repeat(widths, copies) * (np.arange(len(spread)) * GOLDEN_RATIO % 1 - 0.5)
    # The starts lie along the ridge, halfway between even steps of rank and of the observable.
    rank = np.cumsum(shares) / shares.sum()
    along = np.abs(spread[:, 0] - spread[-1, 0])
    position = (rank + 1 - np.minimum(along / along[np.searchsorted(rank, 0.01)], 1)) / 2
    starts = np.searchsorted(np.maximum.accumulate(position), (np.arange(count) + 0.5) / count)
    centres, _ = kmeans(spread / scale, shares, spread[np.minimum(starts, len(spread) - 1)] / scale)
    centres, labels = kmeans(points / scale, weights, centres)
    centres = centres[np.argsort(group_means(labels, rank[::copies], weights))] * scale
    if len(sample.axes) > 1:
        return replace(limits, rule="kmeans", centres=centres, scale=scale)
    middles = (centres[1:, 0] + centres[:-1, 0]) / 2
    return replace(limits, borders=[_round_border(sample, border) for border in middles])


def _by_percentiles(
    singles: Singles, limits: Classifier, shares: Array, kernel: Kernel
) -> Classifier:
    """Classes that end as near to these `shares` of all collisions as the data's values allow."""
    window, sample = singles.window, singles.window.sample
    check_reach(shares[-1], window.anchor)
    shares = shares[(shares > 0) & (shares < window.anchor - SAME_SHARE)]
    if len(sample.axes) > 1:
        borders = _centrality_borders(singles, shares, kernel)
        return replace(limits, rule="centrality", borders=borders)
    edges = sample.edges[singles.cells.bounds]
    ranks = running_total(singles.share)
    if sample.axes[0].continuous or (sample.binned and not sample.axes[0].integer):
        return replace(limits, borders=[float(f"{x:.6g}") for x in np.interp(shares, ranks, edges)])
    nearest = np.abs(ranks - shares[:, None]).argmin(axis=1)
    nearest = nearest[ranks[nearest] < window.anchor - 1e-9]
    return replace(limits, borders=[_round_border(sample, edge) for edge in edges[nearest]])


def _centrality_borders(singles: Singles, shares: Array, kernel: Kernel) -> list[float]:
    """The posterior means of c_b within which the given shares of all collisions lie."""
    window, cells = singles.window, singles.cells
    sample = window.sample
    levels = indices_by_block(
        len(sample.values),
        _LEVELS,
        lambda rows: np.sqrt(kernel.mean_centrality(sample.values[rows])) * _LEVELS,
    )
    purity = (singles.purity * singles.inside).astype(np.float32)[cells.member]
    weights = purity if sample.weights is None else purity * sample.weights
    below = running_total(histogram((levels,), (_LEVELS + 1,), weights))
    ranks = window.beyond + below / below[-1] * (window.anchor - window.beyond)
    nearest = np.abs(ranks - shares[:, None]).argmin(axis=1)
    return ((nearest / _LEVELS) ** 2).tolist()


def _round_border(sample: MeasuredSpectrum, border: float, *, central_side: bool = True) -> float:
    """A border as users write it. For a count, the last value on the given side of it."""
    axis = sample.axes[0]
    if not axis.integer:
        return float(f"{border:.6g}")
    return float(np.floor(border) if axis.rising == central_side else np.ceil(border))


def _membership(singles: Singles, labels: Array, count: int) -> Array:
    """Each cell's share in each class, and last in none, of shape (classes + 1, cells)."""
    cells, sample = singles.cells, singles.window.sample
    shape = (count + 1, len(cells.bin))
    table = np.abs(histogram((labels, cells.member), shape, sample.weights)) * singles.inside
    table[-1, ~singles.inside] = 1
    # An empty cell goes with the one before it.
    filled = np.flatnonzero(table.sum(axis=0) > 0)
    nearest = filled[np.maximum(np.searchsorted(filled, np.arange(len(cells.bin)), "right") - 1, 0)]
    return table[:, nearest] / table[:, nearest].sum(axis=0)
