"""From a sample to the cells that are fitted: threshold, upper limit and the pooled periphery."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from impaqmd.errors import FitError, InputError
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import histogram, running_total, subsample
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.spectrum.cells import Cells, spaced_bounds, tile
from impaqmd.recon.spectrum.measured import MeasuredSpectrum, measure_spectrum

FEWEST_EVENTS = 1000  # By hand: fewer leave only a dozen beyond the knee, to show its width.
FEWEST_BINS = 6  # By hand: the plainest kernel has four parameters and a normalisation.
KNEE_RANK = 0.03  # The share of all collisions that lies past the knee, roughly. By hand.
_LEAST = 20  # Events in a fitted cell. By hand: the deviance then follows a chi-square.
_FIT_GRID = {1: (80, 1), 2: (60, 8), 3: (50, 5), 4: (40, 4)}
"""Bins of the first observable and slices of the others, by the number of observables. By hand."""
_PAIRS = 1 << 17  # Sums of two events that stand for the pile-up. By hand: a cell gets 1,600.
_TAIL_WIDTHS = 1.5  # Derived: the widths over which a usual knee's tail falls tenfold.
_KNEE_WIDTH = (0.03, 0.17)  # Over the spectrum's range. Derived: of Poisson counts of 1,000 and 35.


@dataclass(frozen=True)
class Spectrum:
    """What is fitted. The last cell is the pooled periphery, if `pooled`."""

    cells: Cells
    contents: Array  # Of each cell, with the events that the trigger lost.
    precision: Array  # Content over variance, for each cell: 1 for plain counts.
    limited: bool  # Whether the first cell lies beyond an upper limit, and is left out.
    pooled: bool
    slack: Array  # `Window.slack` at the far edge of each bin of the first observable.
    pile_up: Array | None = None
    """How the events that are two collisions share out over the cells, if they are modelled."""

    @property
    def fitted(self) -> slice:
        return slice(int(self.limited), None)

    def filled(self, window: "Window") -> "Spectrum":
        """The same cells, with the pooled content that follows from the window's `beyond`."""
        contents = self.contents.copy()
        if self.pooled:
            contents[-1] = window.total * (1 - window.beyond) - contents[self.fitted][:-1].sum()
        return replace(self, contents=contents)


@dataclass(frozen=True)
class Window:
    """The narrow bins of the first observable between the upper limit and the threshold."""

    sample: MeasuredSpectrum
    start: int
    stop: int
    anchor: float
    beyond: float = 0.0
    """The share of all collisions that lie beyond the upper limit. The data there are not used."""

    @property
    def contents(self) -> Array:
        return self.sample.spectrum[self.start : self.stop]

    @property
    def total(self) -> float:
        """The weight that all collisions would have."""
        return float(self.contents.sum() / (self.anchor - self.beyond))

    @cached_property
    def ranks(self) -> Array:
        """The share of all collisions on the central side of each edge from `start` to `stop`."""
        return self.beyond + running_total(self.contents) / self.total

    def some_rows(self, most: int) -> Array:
        """The rows that lie in the window, among no more than `most` evenly spaced ones."""
        index = self.sample.indices[0]
        rows = np.arange(0, len(index), len(index) // most + 1)
        return rows[(index[rows] >= self.start) & (index[rows] < self.stop)]

    def value_at(self, rank: Array | float) -> Array:
        """The first observable where the given share of all collisions lies on its central side."""
        edges = self.sample.edges[self.start : self.stop + 1]
        return np.asarray(np.interp(rank, self.ranks, edges))

    def fluctuation(self, values: Array) -> Array:
        """Roughly, the first observable's standard deviation at fixed b, where it has these values.

        The tail past the knee shows it at b = 0. From there it falls as the root of the value, as
        that of any sum over particles does.
        """
        tip, knee = self.value_at(self.beyond + min(KNEE_RANK, self.anchor / 10) / np.r_[10, 1])
        span = abs(knee - self.sample.edges[-1])
        at_knee = np.clip(abs(tip - knee) / _TAIL_WIDTHS, *np.multiply(_KNEE_WIDTH, span))
        if self.sample.axes[0].rising or knee <= 0:
            return np.full(np.shape(values), at_knee)
        return at_knee * np.sqrt(np.clip(values / knee, (at_knee / knee) ** 2, 1))

    @cached_property
    def slack(self) -> Array:
        """The weight that rounding may have moved across each edge of the sample's narrow bins.

        A count that was scaled and rounded, or an amplitude with a peak for each particle, has a
        comb in its spectrum. That moves events by less than their fluctuations, and so leaves b as
        it is. The comb shows where the weight before an edge misses the cubic through its four
        neighbours. A smooth spectrum has next to no slack.
        """
        sample, fluctuation = self.sample, self.fluctuation(self.sample.edges)
        edges, below = sample.axes[0].sign * sample.edges, running_total(sample.spectrum)
        around = np.interp([edges - fluctuation, edges + fluctuation], edges, below)
        density = np.maximum(around[1] - around[0], 0) / (2 * fluctuation)

        # It is sought on the plateau, at about the spacing of the fit's bins.
        first, last = np.searchsorted(self.ranks, [KNEE_RANK, 0.7 * self.anchor])
        stride = max((last - first) // _FIT_GRID[1][0], 1)
        middle = self.start + np.arange(max(first, 2 * stride), last - 2 * stride + 1)
        neighbours = middle[:, None] + stride * np.array([-2, -1, 1, 2])
        spacing = (edges[middle + stride] - edges[middle - stride]) / 2
        offsets = (edges[neighbours] - edges[middle, None]) / spacing[:, None]
        cubic = np.linalg.inv(offsets[:, :, None] ** np.arange(4))[:, 0]
        miss = np.abs(below[middle] - np.vecdot(cubic, below[neighbours]))
        variance = running_total(sample.spectrum_variances)
        noise = (variance[middle + stride] - variance[middle - stride]) / 4
        miss = np.sqrt(np.maximum(miss**2 - 4 * noise, 0))  # Beyond two standard errors.
        fine = (spacing < fluctuation[middle]) & (density[middle] > 0)
        # The cubic takes up about half of what an edge is off by.
        moved = np.append(2 * miss[fine] / density[middle[fine]], 0)
        # A lone odd place may be off by one value of a count. More could be a false peak.
        one_value = 0 if sample.axes[0].continuous else np.median(np.diff(edges))
        moved = max(np.quantile(moved, 0.85), min(moved.max(), one_value))
        slack = density * np.minimum(moved, fluctuation / 2)
        slack[[0, -1]] = 0
        return slack


def choose_window(
    data: Events | Histogram,
    rising: Sequence[bool],
    *,
    threshold: float | None = None,
    upper: float | None = None,
) -> Window:
    """The part of the data between the upper limit and the threshold. Its anchor comes later."""
    if isinstance(data, Events) and len(data.values) < FEWEST_EVENTS:
        raise InputError(f"too few events: {len(data.values)}, and {FEWEST_EVENTS} are needed")
    limits = [x for x in (threshold, upper) if x is not None]
    sample = measure_spectrum(data, rising, limits)
    start = 0 if upper is None else sample.bins_within(upper, inclusive=False)
    stop = sample.axes[0].size if threshold is None else sample.bins_within(threshold)
    window = Window(sample, start, stop, anchor=1.0)
    events = sample.effective_events * window.contents.sum() / sample.spectrum.sum()
    if round(events) < FEWEST_EVENTS:
        where = f" in the range of {sample.names[0]} that the limits leave" if limits else ""
        raise InputError(f"too few events: {events:.0f}{where}, and {FEWEST_EVENTS} are needed")
    return window


def pooled_spectrum(window: Window, fitted_share: float) -> Spectrum:
    """Cells for the most central `fitted_share` of all collisions, and one for all the rest."""
    sample = window.sample
    stop = window.start + int(np.searchsorted(window.ranks, fitted_share, "right")) - 1
    bins, slices = _FIT_GRID[len(sample.axes)]
    bounds = np.array([window.start, stop])
    if stop - window.start > 1 and sample.spectrum[window.start : stop].any():
        bounds = spaced_bounds(sample, window.start, stop, bins, _LEAST / 2)
    if len(bounds) <= FEWEST_BINS:
        raise FitError(
            f"too few bins: {sample.names[0]} has {len(bounds) - 1} well-filled ones in its most "
            f"central {min(fitted_share, window.anchor):.0%}, and {FEWEST_BINS} are needed. Use "
            "finer bins, a lower threshold, or put an observable with more values first"
        )
    return spectrum_between(window, bounds, slices)


def spectrum_between(window: Window, bounds: Array, slices: int, least: float = _LEAST) -> Spectrum:
    """Cells between `bounds` of the first observable, and one for all that lies on either side.

    Events that a trigger lost need a cell even where none was recorded.
    """
    sample, size = window.sample, window.sample.axes[0].size
    limited, pooled = window.start > 0, bool(bounds[-1] < size or window.anchor < 1)
    enclosed, unsliced = [0] * limited + [*bounds] + [size] * pooled, [0] * limited + [-1] * pooled
    cells = tile(sample, np.array(enclosed, int), slices, least, unsliced)
    precision = np.full(len(cells.bin), sample.effective_events / sample.spectrum.sum())
    if sample.variances is not None:
        variances = histogram((cells.member,), precision.shape, sample.variances)
        measured = (variances > 0) & (cells.contents > 0)
        measured[-1] &= not pooled
        np.divide(cells.contents, variances, out=precision, where=measured)
    slack = window.slack[cells.bounds[1:]]
    return Spectrum(cells, cells.contents, precision, limited, pooled, slack).filled(window)


def pile_up_shares(window: Window, cells: Cells, purity: Array | None = None) -> Array:
    """How the sums of two collisions share out over the cells: the spectrum folded with itself.

    Collisions below the threshold are put at a third of it. `purity` is the share of single
    collisions in each bin of the first observable, if not all are.
    """
    sample = window.sample
    if len(sample.axes) == 1:
        points, weights = sample.axes[0].centres[::-1, None], sample.spectrum
        index = np.arange(len(points))
    else:
        most = len(sample.values) + 1 if sample.binned else 4 * _PAIRS
        points, index = subsample(sample.values, most), subsample(sample.indices[0], most)
        weights = np.ones(len(index)) if sample.weights is None else subsample(sample.weights, most)
    weights = np.maximum(weights, 0) * (index < window.stop)
    if purity is not None:
        weights *= np.repeat(purity, np.diff(cells.bounds))[index]
    share = np.cumsum(weights) / weights.sum() * window.anchor
    chosen = np.searchsorted(share, (np.arange(_PAIRS) + 0.5) / _PAIRS)
    edge = cells.bin_centre[-2] / 3
    singles = np.where((chosen < len(share))[:, None], points[chosen % len(share)], edge)
    random = np.random.default_rng(0)
    pairs = singles + singles[random.permutation(_PAIRS)]
    if sample.binned or not sample.axes[0].integer:
        # The sum of two bin centres would fall on an edge, or favour some bins.
        axis = sample.axes[0]
        widths = np.diff(axis.edges)[axis.index(singles[:, 0])]
        pairs[:, 0] += (random.random(_PAIRS) - 0.5) * widths
    return np.bincount(cells.locate(sample.locate(pairs)), minlength=len(cells.bin)) / _PAIRS
