"""A sample sorted into classes, after the fit has told collisions from pile-up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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
from impaqmd.recon.spectrum.cells import Cells, spaced_bounds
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


@dataclass(frozen=True)
class Singles:
    """The single collisions of a window, in cells much smaller than a class."""

    window: Window
    cells: Cells
    share: Array
    """Of all collisions, in each cell. They sum to 1, with those that the trigger lost."""
    purity: Array  # The share of each cell's events that are single collisions.
    bin_purity: Array  # The same for each narrow bin of the first observable.
    inside: Array  # Which cells lie in the window.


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


def singles(window: Window, purity: Array, cuts: Sequence[float] = ()) -> Singles:
    """Share out the collisions over fine cells, whose bins also end at `cuts`."""
    sample = window.sample
    bins, slices = _FINE_GRID[len(sample.axes)]
    bounds = spaced_bounds(sample, window.start, window.stop, bins, 1e-9)
    at_cuts = np.array([sample.bins_within(cut) for cut in cuts], int)
    bounds = np.union1d(bounds, np.clip(at_cuts, window.start, window.stop))
    spectrum = spectrum_between(window, bounds, slices, _FEWEST_IN_CELL)
    cells, inside = spectrum.cells, np.ones(len(spectrum.contents), bool)
    inside[0] &= not spectrum.limited
    inside[-1] &= not spectrum.pooled
    cell_purity = purity[np.minimum(cells.bounds[cells.bin], len(purity) - 1)]
    share = np.maximum(cells.contents, 0) * cell_purity * inside
    share *= (window.anchor - window.beyond) / share.sum()
    share[0] += window.beyond
    share[-1] += 1 - window.anchor
    return Singles(window, cells, share, cell_purity, purity, inside)


@dataclass(frozen=True)
class Sorting:
    """Classes, and how the cells of single collisions share out over them."""

    classifier: Classifier
    singles: Singles
    labels: Array  # The class of each point of `singles.window.sample`.
    members: Array  # Shape (classes + 1, cells): each cell's share in each class, and last in none.

    @property
    def ranks(self) -> Array:
        """The share of all collisions on the central side of each class, and of the last's end."""
        shares = self.members[:-1] @ self.singles.share
        return np.minimum(self.singles.window.beyond + running_total(shares), 1)


def sort(collisions: Singles, options: Options, kernel: Kernel) -> Sorting:
    classifier = _choose_classes(collisions, options, kernel)
    window, purity = collisions.window, collisions.bin_purity
    if classifier.rule == "cuts":
        if not options.cuts:  # Borders that we chose may lie within a histogram's bins.
            window, old_bins = split_window(window, classifier.borders)
            purity = purity[old_bins]
        collisions = singles(window, purity, classifier.borders)
    labels = classifier.label(window.sample.values, kernel)
    members = _membership(collisions, labels, len(classifier))
    empty = np.flatnonzero(members[:-1] @ collisions.share <= 0)
    if len(empty):
        raise InputError(f"class {empty[0]} holds no events: ask for fewer, or wider, classes")
    return Sorting(classifier, collisions, labels, members)


def split_window(window: Window, borders: Sequence[float]) -> tuple[Window, Array]:
    """The window with a histogram's bins divided at `borders`, and each bin's old number."""
    if not window.sample.binned or window.sample.axes[0].integer:
        return window, np.arange(window.sample.axes[0].size)
    sample, old_bins = window.sample.split(borders)
    start, stop = map(int, np.searchsorted(old_bins, [window.start, window.stop]))
    return replace(window, sample=sample, start=start, stop=stop), old_bins


def _choose_classes(collisions: Singles, options: Options, kernel: Kernel) -> Classifier:
    window, sample = collisions.window, collisions.window.sample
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
        return _by_percentiles(collisions, limits, np.array(options.percentiles) / 100, kernel)
    return _by_kmeans(collisions, limits, options)


def _by_cuts(limits: Classifier, cuts: Sequence[float]) -> Classifier:
    """Classes that end at the user's cuts. A last cut at the threshold leaves no rest."""
    if np.any(np.diff(limits.sign * np.array(cuts)) <= 0):
        order = "rise, as the observable does" if limits.rising else "fall"
        raise InputError(f"--cuts come most central first, so they must {order}")
    outside = np.array(cuts)[~limits.inside(np.array(cuts))]
    if len(outside):
        raise InputError(f"the cut {outside[0]:g} lies beyond the threshold or the upper limit")
    return replace(limits, borders=[float(c) for c in cuts if c != limits.threshold])


def _by_kmeans(collisions: Singles, limits: Classifier, options: Options) -> Classifier:
    """Eq. 13, on the centres of the cells, which run from central to peripheral."""
    window, sample, cells = collisions.window, collisions.window.sample, collisions.cells
    usable, count = collisions.inside & (collisions.share > 0), options.classes or DEFAULT_CLASSES
    points, weights = cells.centre[usable], collisions.share[usable]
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
    collisions: Singles, limits: Classifier, shares: Array, kernel: Kernel
) -> Classifier:
    """Classes that end as near to these `shares` of all collisions as the data's values allow."""
    window, sample = collisions.window, collisions.window.sample
    check_reach(shares[-1], window.anchor)
    shares = shares[(shares > 0) & (shares < window.anchor - SAME_SHARE)]
    if len(sample.axes) > 1:
        borders = _centrality_borders(collisions, shares, kernel)
        return replace(limits, rule="centrality", borders=borders)
    edges = sample.edges[collisions.cells.bounds]
    ranks = running_total(collisions.share)
    if sample.axes[0].continuous or (sample.binned and not sample.axes[0].integer):
        return replace(limits, borders=[float(f"{x:.6g}") for x in np.interp(shares, ranks, edges)])
    nearest = np.abs(ranks - shares[:, None]).argmin(axis=1)
    nearest = nearest[ranks[nearest] < window.anchor - 1e-9]
    return replace(limits, borders=[_round_border(sample, edge) for edge in edges[nearest]])


def _centrality_borders(collisions: Singles, shares: Array, kernel: Kernel) -> list[float]:
    """The posterior means of c_b within which the given shares of all collisions lie."""
    window, cells = collisions.window, collisions.cells
    sample = window.sample
    levels = indices_by_block(
        len(sample.values),
        _LEVELS,
        lambda rows: np.sqrt(kernel.mean_centrality(sample.values[rows])) * _LEVELS,
    )
    purity = (collisions.purity * collisions.inside).astype(np.float32)[cells.member]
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


def _membership(collisions: Singles, labels: Array, count: int) -> Array:
    """`Sorting.members`, from the class of each point of the sample."""
    cells, sample = collisions.cells, collisions.window.sample
    shape = (count + 1, len(cells.bin))
    table = np.abs(histogram((labels, cells.member), shape, sample.weights)) * collisions.inside
    table[-1, ~collisions.inside] = 1
    # An empty cell goes with the one before it.
    filled = np.flatnonzero(table.sum(axis=0) > 0)
    nearest = filled[np.maximum(np.searchsorted(filled, np.arange(len(cells.bin)), "right") - 1, 0)]
    return table[:, nearest] / table[:, nearest].sum(axis=0)
