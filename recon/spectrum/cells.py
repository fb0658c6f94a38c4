"""Boxes that tile the space of the observables, and the kernel's probability of each.

The first observable is cut into bins. Each bin is sliced at its own quantiles of the second
observable, each slice at its quantiles of the third, and so on. The boxes thus follow the narrow
ridge that the events lie on, and none is empty, in any number of observables.

A box's probability factorises in the same way, P(x1) P(x2 | x1) P(x3 | x1, x2) ..., and every
factor after the first is Gaussian, as the conditional distributions of Eq. 10 are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import ndtr, ndtri

from impaqmd.recon.base.arrays import Array, blocks, indices_by_block
from impaqmd.recon.base.options import Family
from impaqmd.recon.base.statistics import histogram, midranks, running_total
from impaqmd.recon.kernel.families import cumulative, cumulative_slopes, normal_density
from impaqmd.recon.kernel.kernel import slope_columns
from impaqmd.recon.spectrum.measured import MeasuredSpectrum

_NEVER = 1e-13  # A probability below what a difference of cumulative distributions resolves.


@dataclass(frozen=True)
class Slices:
    """The boxes made by slicing the boxes of the earlier observables along one more."""

    parent: Array
    low: Array
    high: Array
    lookup: Array  # Shape (parents, narrow bins): the slice that holds each.
    centre: Array  # Shape (parents, earlier observables): the mean of each parent's events.
    spread: Array  # Shape (parents, earlier observables, earlier observables): their covariance.


@dataclass(frozen=True)
class Cells:
    """The boxes, and what the sample has in them."""

    bounds: Array  # The narrow bin at which each bin of the first observable starts, then the end.
    edges: Array
    """The same in the observable's unit, from the central side. The outer two are infinite."""
    levels: tuple[Slices, ...]
    bin: Array  # Each cell's bin of the first observable.
    member: Array  # Each point's cell.
    contents: Array
    centre: Array  # Shape (cells, observables): the mean of each cell's events.
    bin_centre: Array  # Shape (bins, observables): the same for each bin of the first observable.
    bin_spread: Array
    """Shape (bins, observables, observables): the covariance of each bin's events."""

    def locate(self, indices: Sequence[Array]) -> Array:
        """The cell of the points in the given narrow bins."""
        cell = np.searchsorted(self.bounds, indices[0], "right") - 1
        for level, index in zip(self.levels, indices[1:], strict=True):
            cell = level.lookup[cell, index]
        return cell

    def by_bin(self, values: Array) -> Array:
        """Sum an array over the cells of each bin of the first observable."""
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.bin, prepend=-1)))

    def normal_scores(self) -> Array:
        """How far each cell lies off the ridge, in standard deviations of each later observable.

        The shape is (cells, observables - 1). The distance is taken from ranks.
        """
        scores = np.zeros((len(self.bin), len(self.levels)))
        contents, box = np.maximum(self.contents, 0), np.arange(len(self.bin))
        for k, level in reversed(list(enumerate(self.levels))):
            totals = np.bincount(level.parent, contents)
            earlier = midranks(contents) - (totals.cumsum() - totals)[level.parent]
            rank = np.divide(earlier, totals[level.parent], 0.5 + 0 * earlier, where=contents > 0)
            scores[:, k] = ndtri(np.clip(rank, 1e-3, 1 - 1e-3))[box]
            contents, box = totals, level.parent[box]
        return scores

    def probabilities(self, family: Family, regressions: Array) -> Array:
        """P(cell | c_b), of shape (cells, nodes), for a kernel's `regressions`."""
        return self.with_scores(family, regressions, scored=False)[0]

    def with_scores(
        self, family: Family, regressions: Array, *, scored: bool = True
    ) -> tuple[Array, Array]:
        """Also the derivatives of its logarithm, of shape (cells, rows of `regressions`, nodes)."""
        size = len(self.levels) + 1
        mean, variance = regressions[:size], np.exp(regressions[size : 2 * size])
        sign = np.sign(self.edges[-1])
        below = cumulative(family, self.edges, mean[0], variance[0])
        p = np.abs(np.diff(below, axis=0)) + _NEVER
        score = np.zeros((len(p), len(regressions) if scored else 0, regressions.shape[1]))
        if scored:
            slopes = cumulative_slopes(family, self.edges, mean[0], variance[0], below)
            score[:, 0], score[:, size] = (sign * np.diff(d, axis=0) / p for d in slopes)
        for k, level in enumerate(self.levels, start=1):
            columns = slope_columns(size, k)
            slope = regressions[columns]
            offset = level.centre[:, :, None] - mean[:k]
            leak = level.spread @ slope  # The spread within the parent box widens this observable.
            centre = (mean[k] + (offset * slope).sum(axis=1))[level.parent]
            width = np.sqrt(variance[k] + (leak * slope).sum(axis=1))[level.parent]
            low = np.clip((level.low[:, None] - centre) / width, -9, 9)
            high = np.clip((level.high[:, None] - centre) / width, -9, 9)
            factor = ndtr(high) - ndtr(low) + _NEVER
            p, score = p[level.parent] * factor, score[level.parent]
            if scored:
                at_low, at_high = normal_density(low), normal_density(high)
                by_mean = (at_low - at_high) / (width * factor)
                by_variance = (low * at_low - high * at_high) / (2 * width**2 * factor)
                score[:, k] += by_mean
                score[:, :k] -= by_mean[:, None] * slope
                score[:, size + k] = by_variance * variance[k]
                by_offset = by_mean[:, None] * offset[level.parent]
                score[:, columns] = by_offset + 2 * by_variance[:, None] * leak[level.parent]
        return p, score


def spaced_bounds(
    sample: MeasuredSpectrum, start: int, stop: int, bins: int, least: float
) -> Array:
    """Group the narrow bins from `start` to `stop`, with at least `least` events in each group.

    There are up to `bins` groups, spaced halfway between evenly in the observable and evenly in
    events. The thin end of the tail does not count for the spacing.
    """
    contents = np.maximum(sample.spectrum[start:stop], 0)
    share = running_total(contents) / contents.sum()
    x = np.abs(sample.edges[start : stop + 1] - sample.edges[start])
    least /= sample.effective_events * contents.sum() / sample.spectrum.sum()
    tail = x[max(np.searchsorted(share, max(least, 1e-5)) - 1, 0)]
    position = (share + np.maximum(x - tail, 0) / (x[-1] - tail or 1)) * bins / 2
    bounds = [0]
    for k in np.flatnonzero(np.diff(np.floor(position))) + 1:
        if share[k] - share[bounds[-1]] >= least and 1 - share[k] >= least:
            bounds.append(int(k))
    return start + np.array([*bounds, stop - start])


def tile(
    sample: MeasuredSpectrum, bounds: Array, slices: int, least: float, whole: Sequence[int] = ()
) -> Cells:
    """Cut the space at `bounds` of the first observable, and slice it along each of the others.

    A box gets up to `slices` slices, fewer if a cell would hold under `least` events.
    The bins listed in `whole` are not sliced.
    """
    size, bins = len(sample.axes), len(bounds) - 1
    per_weight = sample.effective_events / sample.spectrum.sum()
    first, cuts = np.arange(bins), []
    member = _look_up(np.repeat(first, np.diff(bounds)), sample.indices[0])
    for k, axis in enumerate(sample.axes[1:], start=1):
        index = sample.indices[k]
        table = np.maximum(histogram((member, index), (len(first), axis.size), sample.weights), 0)
        count = np.clip((table.sum(axis=1) * per_weight / least) ** (1 / (size - k)), 1, slices)
        count[np.isin(first, np.arange(bins)[list(whole)])] = 1
        parent, low, high, lookup = _slice(table, count.astype(int), axis.edges)
        cuts.append((parent, low, high, lookup))
        member, first = _look_up(lookup, member, index), first[parent]

    moments = np.zeros((len(first), size + 1, size + 1))
    for rows in blocks(len(member)):
        moments += _moments(sample, rows, member[rows].astype(np.intp), len(first))
    contents, centre = moments[:, 0, 0].copy(), _means_and_covariances(moments, sample)[0]
    levels: list[Slices] = []
    for k, (parent, low, high, lookup) in reversed(list(enumerate(cuts, start=1))):
        moments = np.add.reduceat(moments, np.flatnonzero(np.diff(parent, prepend=-1)))
        mean, spread = _means_and_covariances(moments, sample)
        levels.insert(0, Slices(parent, low, high, lookup, mean[:, :k], spread[:, :k, :k]))
    edges = sample.edges[bounds]
    edges[[0, -1]] = np.sign(edges[-1] - edges[0]) * np.array([-np.inf, np.inf])
    by_bin = _means_and_covariances(moments, sample)
    return Cells(bounds, edges, tuple(levels), first, member, contents, centre, *by_bin)


def _look_up(table: Array, *indices: Array) -> Array:
    rows = len(indices[0])
    return indices_by_block(rows, table.max(), lambda at: table[tuple(i[at] for i in indices)])


def _slice(table: Array, count: Array, edges: Array) -> tuple[Array, Array, Array, Array]:
    """Slice each row of `table` into `count` parts of about equal content, as `Slices` has them."""
    total = np.cumsum(table, axis=1)
    part = ((total - table / 2) * (count / np.maximum(total[:, -1], 1e-300))[:, None]).astype(int)
    part = np.maximum.accumulate(np.where(table > 0, part, -1), axis=1)
    starts = np.ones(table.shape, bool)
    starts[:, 1:] = (part[:, 1:] > part[:, :-1]) & (part[:, :-1] >= 0)
    parent, at = np.nonzero(starts)
    low = np.where(at == 0, -np.inf, edges[at])
    high = np.where(np.roll(at, -1) == 0, np.inf, np.roll(low, -1))
    return parent, low, high, np.cumsum(starts, dtype=np.int32).reshape(table.shape) - 1


def _moments(sample: MeasuredSpectrum, rows: slice, member: Array, cells: int) -> Array:
    """Sums of w y_i y_j over `rows` in each cell, for y = (1, observables less their low edges)."""
    weights = np.ones(len(member)) if sample.weights is None else sample.weights[rows]
    y = [1.0, *(sample.column(k, rows) - axis.edges[0] for k, axis in enumerate(sample.axes))]
    sums = np.empty((cells, len(y), len(y)))
    for i, j in combinations_with_replacement(range(len(y)), 2):
        sums[:, i, j] = sums[:, j, i] = np.bincount(member, weights * y[i] * y[j], cells)
    if sample.binned:  # The events are spread over their bins.
        for k, axis in enumerate(sample.axes):
            within = (np.diff(axis.edges) ** 2 - axis.integer) / 12
            within = within[axis.index(sample.values[rows, k])]
            sums[:, k + 1, k + 1] += np.bincount(member, weights * within, cells)
    return sums


def _means_and_covariances(moments: Array, sample: MeasuredSpectrum) -> tuple[Array, Array]:
    weight = moments[:, :1, :1]
    scaled = np.divide(moments, weight, out=np.zeros_like(moments), where=weight > 0)
    mean, origin = scaled[:, 0, 1:], [axis.edges[0] for axis in sample.axes]
    return mean + origin, scaled[:, 1:, 1:] - mean[:, :, None] * mean[:, None, :]
