"""The last step of the path: each event's class under a result, and for `predict` its b too."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from threadpoolctl import ThreadpoolController

from impaqmd.errors import InputError
from impaqmd.files.names import find_column, listed
from impaqmd.files.run import Run
from impaqmd.files.write import write_table
from impaqmd.options import real
from impaqmd.progress import note, progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import StepOptions
from impaqmd.recon.kernel.blur import geometries
from impaqmd.recon.path.marks import marks_beyond
from impaqmd.recon.path.steps import NONE, Batch, EventStream, Steps, column_of
from impaqmd.recon.quality.compatibility import CompatibilityTest
from impaqmd.recon.quality.reference import ReferenceSample
from impaqmd.recon.read.reader import open_events
from impaqmd.recon.result.record import Reconstruction
from impaqmd.recon.spectrum.normalisation import refuse_matched

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("b_mean", "b_low", "b_high", "class")
Stream = Iterator[tuple[pa.RecordBatch, Array, Array | None, dict[str, Array]]]
"""Each batch with its mean b and interval, of shape (3, rows), its classes, and further columns."""

_CURE = "give the units and gains of the fit, or reconstruct these data themselves"
_SORT_KEYS = 60_000  # Events are sorted into this many steps, which 16 bits can number.
_HALF_TRUST = 0.2  # At this residual of the fit, the later observables count for half. By hand.
_THINNING = 4  # Quantiles are interpolated between every fourth point of the table of b.
_SURE = 0.99999  # Single precision may never reach a larger share.


class ClassifiedBatch(NamedTuple):
    batch: Batch
    label: Array  # Each row's class, or -1 for none.
    numbers: Array  # Shape (5, rows): mean b, its interval's ends, percentile, trigger weight.


def steps_of(result: Reconstruction) -> Steps:
    """The steps that a result's own data took."""
    units = dict(zip(result.observables, result.units, strict=False))
    twins = set(result.seen.origin.get("twins", ())) if result.seen else set()
    return Steps.of(result.options, units=units, twins=twins, correction=result.correction)


def classify_events(
    result: Reconstruction, stream: EventStream, *, unchecked: bool = False, level: float = 0.68
) -> Iterator[ClassifiedBatch]:
    """The classes of a stream whose observables are the result's, with intervals of this `level`.

    Unless they go `unchecked`, events that are unlike those of the fit are refused at the end.
    """
    classifier, seen, table = result.usable_classifier(), result.seen, stream.table
    assert seen is not None
    refuse_matched(table.run)
    check, of_the_fit = LikenessCheck(table.label, unchecked), Run.from_metadata(seen.origin)
    check.refuse("the reconstruction", of_the_fit.other_conditions(table.run), _CURE)

    threads = ThreadpoolController()  # The matrices are small, so threads would gain nothing.
    reference, size = seen_events(result), len(seen.columns)
    with threads.limit(limits=1):
        estimator = Estimator(result, level)
        expected = np.where(classifier.inside(reference[:, 0]), estimator(reference)[0], np.nan)
    names = [stream.sources[name] for name in result.observables]
    comparison = CompatibilityTest(seen, names[:size], expected, threshold=classifier.threshold)
    limits, marked = seen.limits(), 0

    for batch in stream:
        with threads.limit(limits=1):
            label, numbers = _classify(result, batch, estimator)
        reactions = batch._replace(kept=batch.kept & (batch.columns.get("reacted", 1) != 0))
        comparison.add(batch.observables[reactions.at, :size], numbers[0, reactions.at])
        at = np.flatnonzero(batch.kept & _holds_mark(batch, seen, label, limits))
        label[at], numbers[:, at] = -1, np.nan
        # A miss keeps its b, but has no class, percentile or trigger weight.
        label[~reactions.kept], numbers[3:, ~reactions.kept] = -1, np.nan
        marked += len(at)
        yield ClassifiedBatch(batch, label, numbers)

    check.judge("the reconstruction", comparison, _CURE)
    if marked:
        note(f"{marked:,} event(s) get no class, since a value such as -999 is no measurement.")


def _holds_mark(
    batch: Batch, seen: ReferenceSample, label: Array, limits: tuple[Array, Array]
) -> Array:
    """Which events have an observable that the detector cannot have measured.

    The fit may have seen none of the events beyond its threshold, so its `limits` hold only for
    those that have a class as their `label`.
    """
    marked = np.zeros(len(label), bool)
    for k, (lowest, highest) in enumerate(zip(*limits, strict=True)):
        column, low, high = batch.observables[:, k], seen.low[k], seen.high[k]
        at = np.flatnonzero((column < low) | (column > high))
        beyond = (column[at] < min(lowest, low)) | (column[at] > highest)
        far_below_zero = column[at] < min(low, 0) - (high - low)
        usual = np.isin(batch.uncorrected[at, k], marks_beyond(low, high))
        marked[at] |= (beyond & (label[at] >= 0)) | far_below_zero | usual
    return marked


def _classify(result: Reconstruction, batch: Batch, estimator: "Estimator") -> tuple[Array, Array]:
    """The label and the five numbers of each kept event."""
    values, levels, ranking = batch.observables, result.kernel.levels, result.ranking
    assert ranking is not None
    # In the order of the first observable, every search is quick, and neighbours are alike.
    key = (values[:, 0].clip(levels[0], levels[-1]) - levels[0]) / (np.ptp(levels) or 1)
    key = np.where(batch.kept, key * _SORT_KEYS, _SORT_KEYS + 1).astype(np.uint16)
    order = np.argsort(key, kind="stable")[: np.count_nonzero(batch.kept)]
    ordered = values.T.take(order, axis=1).T
    classes, centrality = result.usable_classifier().rank(ordered, result.kernel)

    label, numbers = np.full(len(values), -1, np.int16), np.full((5, len(values)), np.nan, "f4")
    label[order], inside = classes, classes >= 0
    numbers[:3, order[inside]] = estimator(ordered.T.compress(inside, axis=1).T)
    numbers[3, order] = np.interp(ordered[:, 0], *ranking.percentiles)
    if ranking.by_centrality is not None and centrality is not None:
        numbers[3, order[inside]] = np.interp(centrality[inside], *ranking.by_centrality)
    measured = batch.uncorrected[order, 0]
    numbers[4, order] = 1 if ranking.weights is None else np.interp(measured, *ranking.weights)
    return label, numbers


def seen_events(result: Reconstruction) -> Array:
    """The stored sample. An observable that it lacks gets the value that the first one implies."""
    assert result.seen is not None
    stored, mean = result.seen.columns.T, result.kernel.mean
    nearest = np.abs(stored[:, :1] - mean[:, 0]).argmin(axis=1)
    return np.c_[stored, mean[nearest, stored.shape[1] :]]


def posteriors(result: Reconstruction, values: Array) -> Iterator[Array]:
    """P(node | observables) of these events, some thousands at a time."""
    later_power = 1 / (1 + (result.residual / _HALF_TRUST) ** 2)
    return result.kernel.posteriors(values, later_power=later_power)


class LikenessCheck:
    """Refuses events that are unlike those seen before, or notes that if they are `unchecked`."""

    def __init__(self, label: str, unchecked: bool) -> None:
        self._label, self._unchecked = label, unchecked

    def refuse(self, what: str, difference: str | None, cure: str) -> None:
        """Stop if there is a `difference` from the events that `what` was made from."""
        if not difference:
            return
        text = f"{what} does not fit {self._label}: {difference}"
        if not self._unchecked:
            raise InputError(f"{text}; {cure} (--unchecked goes on, with a b that may be off)")
        note(f"Unchecked, although {text}.")

    def judge(self, what: str, comparison: CompatibilityTest, cure: str) -> None:
        """As `refuse`, once the comparison is done. It counts the events that are out of range."""
        self.refuse(what, comparison.difference(), cure)
        if outside := comparison.outside():
            note(f"{outside}.")


class PredictionTable(LikenessCheck):
    """The table that `predict` gives: a row for each row of `data`, in order.

    A bare array's columns take the `names`. The other arguments are options of `predict`, and those
    about the steps are in `said`.
    """

    def __init__(
        self,
        data: Any,
        names: Sequence[str],
        level: float = 0.68,
        keep: Sequence[str] | None = (),
        unchecked: bool = False,
        said: StepOptions | None = None,
    ) -> None:
        if not 0 < real("level", level) < 1:
            raise InputError(f"--level is a probability between 0 and 1, such as 0.68, not {level}")
        self.source, self.level, self.said = open_events(data, names), level, said or StepOptions()
        super().__init__(self.source.label, unchecked)
        self.kept = list(dict.fromkeys(column_of(self.source, x) or x for x in listed(keep or ())))
        if clashing := [name for name in self.kept if name in COLUMNS]:
            raise InputError(f"--keep {clashing[0]} would clash with a column that predict writes")

    def under(self, result: Reconstruction) -> Stream:
        """Each event's b, class, percentile and trigger weight, and its corrected observables."""
        # No b depends on a weight. A miss stays in the stream, since it has a b too.
        steps = replace(steps_of(result).overridden(self.said), weights=NONE, reactions_only=False)
        reacted = ["reacted"] if column_of(self.source, "reacted") else []
        stream = EventStream(self.source, steps, result.observables, reacted, keep=self.kept)
        classified = classify_events(result, stream, unchecked=self._unchecked, level=self.level)
        for batch, label, numbers in classified:
            more = {"percentile": numbers[3], "trigger_weight": numbers[4]}
            if result.correction:
                for name, column in zip(result.observables, batch.observables.T, strict=True):
                    more[f"{name}_corrected"] = np.where(batch.kept, column, np.nan)
            yield batch.rows, numbers[:3], label, more
        for line in stream.notes:
            note(line)

    def frame(self, stream: Stream, unit: str) -> "pd.DataFrame":
        return pa.Table.from_batches(list(self._batches(stream, unit))).to_pandas()

    def write(self, stream: Stream, unit: str, file: Path) -> None:
        first = next(batches := self._batches(stream, unit))
        write_table(file, first.schema, chain([first], batches))

    def _batches(self, stream: Stream, unit: str) -> Iterator[pa.RecordBatch]:
        """The columns that are kept, then `COLUMNS`, then any further ones."""
        about_b, batch = {"unit": unit, "level": str(self.level)}, None
        with progress("Predicting", self.source.rows) as advance:
            for batch, b, labels, more in stream:
                rows = batch.select([find_column(name, batch.schema.names) for name in self.kept])
                for name, column in zip(COLUMNS, b.astype(np.float32, copy=False), strict=False):
                    rows = rows.append_column(pa.field(name, "float", metadata=about_b), column)
                if labels is not None:
                    rows = rows.append_column("class", labels.astype(np.int16))
                for name, column in more.items():
                    written = f"{name}_predicted" if name in self.kept else name
                    rows = rows.append_column(written, column.astype(np.float32, copy=False))
                yield rows.replace_schema_metadata()
                advance(len(batch))
        if batch is None:
            raise InputError(f"{self.source.label} has no events")


class Estimator:
    """The posterior mean of b, and the ends of the central interval that holds `level`.

    The interval holds the blur's range too, by a three-point Gaussian rule.
    """

    def __init__(self, result: Reconstruction, level: float = 0.68) -> None:
        self._result, kernel = result, result.kernel
        geometry, variants = geometries(result.normalisation.b_max, result.blur, result.edge)
        below = geometry.node_cumulatives(len(kernel.mean))
        self._means = np.trapezoid(1 - below, geometry.b).astype(np.float32)
        ends = variants.get("blur", [geometry] * 2)
        below = (4 * below + sum(end.node_cumulatives(len(kernel.mean)) for end in ends)) / 6
        self._below = below[:, ::_THINNING].T.astype(np.float32, "C")
        self._step, self._shares = float(geometry.b[_THINNING]), ((1 - level) / 2, (1 + level) / 2)
        # With one observable, and in the pooled periphery, b follows from the first one's level.
        size = len(result.observables)
        self._tabulated = kernel.levels[kernel.pooled(kernel.levels) | (size == 1)]
        self._table = self._compute(np.repeat(self._tabulated[:, None], size, axis=1))

    def __call__(self, values: Array) -> Array:
        """Shape (3, events). It is fastest for events that are sorted by their first observable."""
        first, levels = values[:, 0], self._tabulated
        if len(levels) < 2:
            return self._compute(values)
        b = self._table.take(np.searchsorted((levels[1:] + levels[:-1]) / 2, first), axis=1)
        if values.shape[1] > 1:
            others = np.flatnonzero((first < levels[0]) | (first > levels[-1]))
            b[:, others] = self._compute(values.T.take(others, axis=1).T)
        return b

    def _compute(self, values: Array) -> Array:
        parts = [np.empty((3, 0), np.float32)]
        for posterior in posteriors(self._result, values):
            cumulative = self._below @ posterior.T
            ends = [self._quantile(cumulative, share) for share in self._shares]
            parts.append(np.array([posterior @ self._means, *ends]))
        return np.concatenate(parts, axis=1)

    def _quantile(self, cumulative: Array, share: float) -> Array:
        """The b at which distribution functions of shape (points, events) reach `share`."""
        points, events = cumulative.shape
        reached = (cumulative < min(share, _SURE)).view(np.uint8).sum(axis=0, dtype=np.uint8)
        before = reached.clip(1, points - 1).astype(np.intp) - 1
        place = before * events + np.arange(events)
        low, high = cumulative.take(place), cumulative.take(place + events)
        part = ((share - low) / (high - low + 1e-12)).clip(0, 1)
        return self._step * (part + before.astype(np.float32))
