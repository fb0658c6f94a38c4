"""Events and histograms in one form: weighted points, each in a narrow bin of every observable."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.base.arrays import Array, indices_by_block
from impaqmd.recon.base.statistics import histogram, is_count, subsample
from impaqmd.recon.read.bins import finite_edges
from impaqmd.recon.read.data import Events, Histogram

NARROW_BINS = 1024  # Of a continuous observable. By hand: a knee as sharp as 1% is ten bins wide.
NOMINAL_EVENTS = 1e5  # What a histogram without an event count or errors weighs in a fit. By hand.


@dataclass(frozen=True)
class Axis:
    """The narrowest bins of one observable. Values outside them count in the outermost."""

    edges: Array  # Rising and finite.
    rising: bool  # Whether the observable rises with b.
    integer: bool = False
    continuous: bool = False
    """Whether an edge may lie anywhere: not so for counts, rounded values or a histogram."""

    @property
    def sign(self) -> int:
        """Values times this grow with b, away from the central side."""
        return 1 if self.rising else -1

    def outward_index(self, index: Array) -> Array:
        """Bin numbers counted from the central side, or back again."""
        return index if self.rising else self.size - 1 - index

    @property
    def size(self) -> int:
        return len(self.edges) - 1

    @property
    def centres(self) -> Array:
        return (self.edges[1:] + self.edges[:-1]) / 2

    def index(self, values: Array) -> Array:
        """The bin of each value. A value on an edge goes to its central side."""
        unit_bins = self.integer and np.all(np.diff(self.edges) == 1)
        side: Any = "left" if self.rising else "right"

        def find(block: slice) -> Array:
            if unit_bins:
                return np.clip(values[block] - self.edges[0], 0, self.size - 1)
            return np.searchsorted(self.edges[1:-1], values[block], side)

        return indices_by_block(len(values), self.size, find)


@dataclass(frozen=True)
class MeasuredSpectrum:
    """The measured spectrum, without any knowledge of b."""

    names: tuple[str, ...]
    axes: tuple[Axis, ...]
    values: Array  # Shape (points, observables): events, or the centres of filled bins.
    weights: Array | None = None
    variances: Array | None = None  # Of each point's weight. None for unweighted events.
    binned: bool = False
    counted: bool = True  # Whether the statistical errors are known.

    @cached_property
    def indices(self) -> tuple[Array, ...]:
        """Each point's bin on every axis. On the first, bins count from the central side."""
        return self.locate(self.values)

    def locate(self, values: Array) -> tuple[Array, ...]:
        """As `indices`, for other points."""
        first, *others = (axis.index(values[:, k]) for k, axis in enumerate(self.axes))
        return (self.axes[0].outward_index(first), *others)

    @property
    def edges(self) -> Array:
        """The first observable's edges, from the central side."""
        return self.axes[0].edges[:: self.axes[0].sign]

    @cached_property
    def spectrum(self) -> Array:
        """The weight in each bin of the first observable, from the central side."""
        return histogram(self.indices[:1], (self.axes[0].size,), self.weights)

    @cached_property
    def spectrum_variances(self) -> Array:
        """The variance of each bin of `spectrum`."""
        if self.variances is None:
            return self.spectrum
        return histogram(self.indices[:1], (self.axes[0].size,), self.variances)

    @cached_property
    def effective_events(self) -> float:
        """The number of unweighted events that would give the same precision."""
        total = self.spectrum.sum()
        return float(total if self.variances is None else total**2 / self.variances.sum())

    def column(self, k: int, rows: slice = slice(None)) -> Array:
        """Observable k, with outliers brought in to the ends of its axis."""
        edges = self.axes[k].edges
        return np.clip(self.values[rows, k].astype(float), edges[0], edges[-1])

    def bins_within(self, cut: float, *, inclusive: bool = True) -> int:
        """How many bins of the first observable lie at `cut` or on its central side."""
        axis = self.axes[0]
        marks = axis.centres
        if not (axis.continuous or self.binned or axis.integer):  # Each holds one rounded value.
            marks[axis.index(self.values[:, 0])] = self.column(0)
        away, limit = axis.sign * marks, axis.sign * cut
        return int(np.sum(away <= limit if inclusive else away < limit))

    def split(self, borders: Sequence[float]) -> tuple["MeasuredSpectrum", Array]:
        """A histogram of one observable with its bins divided evenly at `borders`.

        Also gives, for each new bin from the central side, the old one that it lies in.
        """
        axis = self.axes[0]
        edges = np.union1d(axis.edges, np.clip(borders, axis.edges[0], axis.edges[-1]))
        finer = replace(axis, edges=edges)
        values = finer.centres[:, None]
        (old,) = self.locate(values)
        part = np.diff(edges) / np.abs(np.diff(self.edges))[old]
        weights, variances = self.spectrum[old] * part, self.spectrum_variances[old] * part
        sample = replace(self, axes=(finer,), values=values, weights=weights, variances=variances)
        return sample, old[:: axis.sign]


def measure_spectrum(
    data: Events | Histogram, rising: Sequence[bool], limits: Sequence[float] = ()
) -> MeasuredSpectrum:
    """Put data in the common form. `limits` on the first observable become edges, if they can."""
    if isinstance(data, Events):
        axes, weights = tuple(map(_axis_of, data.names, data.values.T, rising)), data.weights
        variances = None if weights is None else weights**2
        sample = MeasuredSpectrum(data.names, axes, data.values, weights, variances)
    else:
        sample = _of_histogram(data, rising)
    _check_independent(sample)
    first = sample.axes[0]
    if first.continuous:
        inside = [x for x in limits if first.edges[0] < x < first.edges[-1]]
        axes = (replace(first, edges=np.union1d(first.edges, inside)), *sample.axes[1:])
        sample = replace(sample, axes=axes)
    return sample


def _check_independent(sample: MeasuredSpectrum) -> None:
    """Refuse an observable that is a linear function of those before it, and so has no width."""
    some = subsample(sample.values, 10_000).astype(float)
    low, high = np.array([axis.edges[[0, -1]] for axis in sample.axes]).T
    some = some[np.all((some >= low) & (some <= high), axis=1)]
    some = (some - some.mean(axis=0)) / (high - low)
    unexplained = np.abs(np.diag(np.linalg.qr(some, mode="r")))
    exact = unexplained < 1e-5 * np.linalg.norm(some, axis=0)[: len(unexplained)]
    if exact.any():
        *earlier, name = sample.names[: exact.argmax() + 1]
        raise InputError(f"{name} follows from {' and '.join(earlier)} exactly: leave it out")


def _axis_of(name: str, values: Array, rising: bool) -> Axis:
    """A bin for each value of a count or of a rounded observable, and else even bins.

    The few outermost values, if they lie far out, do not stretch the axis.
    """
    ordered = np.sort(values)
    few = min(max(3, len(ordered) // 100_000), (len(ordered) - 1) // 2)
    low, high = float(ordered[few]), float(ordered[-1 - few])
    if low == high:
        raise InputError(f"{name} is constant ({low:g}): it says nothing about b")
    margin = (high - low) / 4
    ordered = ordered[slice(*np.searchsorted(ordered, [low - margin, high + margin]))]
    new = np.append(True, ordered[1:] != ordered[:-1])
    levels = ordered[new] if new.sum() < 10**6 else np.append(ordered[::97], ordered[-1])
    levels, rounded = levels.astype(float), new.sum() <= min(len(ordered) / 5, 100 * NARROW_BINS)
    if is_count(levels) and not (rounded and np.diff(levels).min() > 1):
        step = np.ceil((levels[-1] - levels[0] + 1) / (4 * NARROW_BINS))
        if step == 1:
            return Axis(np.arange(levels[0] - 0.5, levels[-1] + 1), rising, integer=True)
        return Axis(np.arange(levels[0] - 0.5, levels[-1] + step, step), rising, continuous=True)
    if rounded:  # Even bins would hold unequal numbers of its values, and make a comb.
        outer = np.concatenate([2 * levels[:1] - levels[1], levels, 2 * levels[-1:] - levels[-2]])
        edges = (outer[1:] + outer[:-1]) / 2
        if len(levels) <= NARROW_BINS:
            return Axis(edges, rising)
        even = np.linspace(edges[0], edges[-1], NARROW_BINS + 1)
        return Axis(np.unique(edges[np.searchsorted(edges, even)]), rising, continuous=True)
    return Axis(np.linspace(levels[0], levels[-1], NARROW_BINS + 1), rising, continuous=True)


def _of_histogram(data: Histogram, rising: Sequence[bool]) -> MeasuredSpectrum:
    filled = np.nonzero(data.contents)
    if not data.contents.sum() > 0:
        raise InputError("the histogram is empty")
    axes, columns = [], []
    for k, name in enumerate(data.names):
        first, last = filled[k].min(), filled[k].max()
        if first == last:
            raise InputError(f"{name} is constant, in one bin: it says nothing about b")
        edges = finite_edges(data.edges[k])
        columns.append((edges[filled[k]] + edges[filled[k] + 1]) / 2)
        axes.append(Axis(edges[first : last + 2], rising[k], integer=data.integer[k]))
    values, weights = np.column_stack(columns), data.contents[filled]
    nominal, counted = weights * (weights.sum() / NOMINAL_EVENTS), data.variances is not None
    variances = nominal if data.variances is None else data.variances[filled]
    return MeasuredSpectrum(data.names, tuple(axes), values, weights, variances, True, counted)
