"""A reconstruction applied to single events: the posterior of b under its kernel."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from threadpoolctl import ThreadpoolController

from impaqmd.errors import InputError
from impaqmd.expressions import Selection
from impaqmd.progress import note
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.kernel.blur import geometries
from impaqmd.recon.quality.compatibility import CompatibilityTest
from impaqmd.recon.quality.reference import other_origin
from impaqmd.recon.result.findings import Findings
from impaqmd.recon.result.fitted import seen_events
from impaqmd.recon.result.prediction import PredictionTable, Stream
from impaqmd.recon.spectrum.normalisation import refuse_matched

_CURE = "give the units and gains of the fit, or reconstruct these data themselves"
_THINNING = 4
"""Quantiles are interpolated between every so many points of the table of b."""
_SURE = 0.99999
"""Single precision may never reach a larger share."""
_KEYS, _PROBED = 60_000, 32
"""Events are sorted into so many steps, and one in so many shows where a block's quantiles lie."""
_MARGIN = 2
"""Points that are searched on either side of those."""
_HALF_TRUST = 0.2
"""At this residual of the fit, the later observables count for half. By hand."""


class Measured(NamedTuple):
    """A batch of events under a result."""

    batch: pa.RecordBatch
    values: Array
    """Shape (events, observables), corrected. They are NaN in a run that is bad or not known."""
    b: Array
    """Shape (3, events): the mean and the ends of the interval. NaN for an event in no class."""
    labels: Array
    percentile: Array
    weight: Array


def posterior_batches(result: Findings, rows: PredictionTable) -> Stream:
    """Each event's b, class, percentile and trigger weight, and its corrected observables."""
    for batch, values, b, labels, percentile, weight in measured_batches(result, rows):
        more = {"percentile": percentile, "trigger_weight": weight}
        if result.correction:
            names = (f"{name}_corrected" for name in result.observables)
            more |= zip(names, values.T, strict=True)
        yield batch, b, labels, more


def measured_batches(result: Findings, rows: PredictionTable) -> Iterator[Measured]:
    """The events of `rows`, which are checked against those of the fit once all have passed."""
    classifier, source, correction = result.usable_classifier(), rows.source, result.correction
    refuse_matched(source.metadata)
    names = [source.find(name) for name in result.observables]
    columns = [source.find(name) for name in correction.columns] if correction else []
    seen, known, threads = result.seen, seen_events(result), ThreadpoolController()
    assert seen is not None
    rows.refuse("the reconstruction", other_origin(seen.origin, source.metadata), _CURE)
    with threads.limit(limits=1):
        estimator = _Estimator(result, rows.level)
        size, estimate = len(seen.columns), estimator(known)[0]
    estimate[~classifier.inside(known[:, 0])] = np.nan
    comparison = CompatibilityTest(seen, names[:size], estimate, threshold=classifier.threshold)
    # Events that the fit's own condition left out need not be like those that it saw.
    selection, unknown = None, np.zeros(len(columns), int)
    with suppress(KeyError, InputError):
        selection = Selection(result.options["select"], source)
    wanted = [*names, *columns, *(selection.names if selection else ())]
    for batch in source.batches(wanted, rows.kept):
        values = measured = np.array([source.numbers(batch, name) for name in names], float).T
        usable = np.ones(len(values), bool)
        if correction:
            conditions = np.array(
                [source.numbers(batch, x, finite=False) for x in columns], float
            ).T
            values = correction.apply(measured, conditions)
            usable = np.isfinite(values).all(axis=1)
            unknown += correction.unknown(conditions[~usable])
        with threads.limit(limits=1):  # The matrices are small: threads gain nothing.
            b, labels, percentile, weight = _events(result, estimator, values, measured, usable)
        chosen = usable & selection.meets(batch) if selection else usable
        met = slice(None) if chosen.all() else np.flatnonzero(chosen)
        usable[met] = comparison.add(values[met, :size], b[0, met])
        labels[marked := np.flatnonzero(~usable)] = -1
        b[:, marked] = percentile[marked] = weight[marked] = np.nan
        yield Measured(batch, values, b, labels, percentile, weight)
    rows.judge("the reconstruction", comparison, _CURE)
    for name, count in zip(columns, unknown, strict=True):
        if count:
            note(f"{count:,} event(s) get no class, since their {name} is bad or was not fitted.")


def _events(
    result: Findings, estimator: "_Estimator", values: Array, measured: Array, usable: Array
) -> tuple[Array, Array, Array, Array]:
    """The b, class, percentile and weight of the events that are `usable`."""
    classifier, ranking, levels = result.usable_classifier(), result.ranking, result.kernel.levels
    assert ranking is not None
    # In the order of the first observable, every search is quick, and neighbours are alike.
    place = (values[:, 0].clip(levels[0], levels[-1]) - levels[0]) * (_KEYS / (np.ptp(levels) or 1))
    order = np.argsort(np.where(usable, place, _KEYS + 1).astype(np.uint16), kind="stable")
    order = order[: np.count_nonzero(usable)]
    ordered = values.T.take(order, axis=1).T
    classes, centrality = classifier.rank(ordered, result.kernel)
    inside = classes >= 0
    found, labels = (
        np.full((5, len(values)), np.nan, np.float32),
        np.full(len(values), -1, np.int16),
    )
    chosen = order[inside]
    for row, b in zip(found, estimator(ordered.T.compress(inside, axis=1).T), strict=False):
        row[chosen] = b
    labels[order] = classes
    found[3][order] = ranking.percentile(ordered[:, 0], inside, centrality)
    found[4][order] = ranking.weight(measured[:, 0][order])
    return found[:3], labels, found[3], found[4]


def posteriors(result: Findings, values: Array) -> Iterator[Array]:
    """P(node | observables) of these events, some thousands at a time."""
    return result.kernel.posteriors(values, trust=1 / (1 + (result.residual / _HALF_TRUST) ** 2))


class _Estimator:
    """The posterior mean of b, and the ends of the central interval that holds `level`.

    The interval holds the blur's range too, by a three-point Gaussian rule.
    """

    def __init__(self, result: Findings, level: float) -> None:
        self._kernel, count = result.kernel, len(result.kernel.mean)
        geometry, variants = geometries(result.normalisation.b_max, result.blur, result.edge)
        below = geometry.node_cumulatives(count)
        self._means = np.trapezoid(1 - below, geometry.b).astype(np.float32)
        others = variants.get("blur", [geometry] * 2)
        below = (4 * below + sum(other.node_cumulatives(count) for other in others)) / 6
        self._below = below[:, ::_THINNING].T.astype(np.float32, "C")
        self._step, self._shares = float(geometry.b[_THINNING]), ((1 - level) / 2, (1 + level) / 2)
        self._result = result
        # With one observable, and in the pooled periphery, b follows from the first one's level.
        levels, size = self._kernel.levels, len(result.observables)
        self._alone = levels[self._kernel.pooled(levels) | (size == 1)]
        self._table = self._computed(np.repeat(self._alone[:, None], size, axis=1))

    def __call__(self, values: Array) -> Array:
        """Shape (3, events). It is fastest for events that are sorted by their first observable."""
        first, borders = values[:, 0], (self._alone[1:] + self._alone[:-1]) / 2
        if not len(borders):
            return self._computed(values)
        found = self._table.take(np.searchsorted(borders, first), axis=1)
        if values.shape[1] > 1:
            others = np.flatnonzero((first < self._alone[0]) | (first > self._alone[-1]))
            for row, b in zip(found, self._computed(values.T.take(others, axis=1).T), strict=True):
                row[others] = b
        return found

    def _computed(self, values: Array) -> Array:
        parts = [np.empty((3, 0), np.float32)]
        for posterior in posteriors(self._result, values):
            p = posterior.T
            some = self._below @ np.ascontiguousarray(p[:, ::_PROBED])
            ends = []
            for share in self._shares:
                reached = np.count_nonzero(some < min(share, _SURE), axis=0)
                ends.append(
                    self._quantile(
                        p, share, max(reached.min() - _MARGIN, 0), reached.max() + _MARGIN
                    )
                )
            parts.append(np.array([self._means @ p, *ends]))
        return np.concatenate(parts, axis=1)

    def _quantile(self, p: Array, share: float, start: int, stop: int) -> Array:
        """The b below which posteriors of shape (nodes, events) hold `share`.

        It is looked for between the points `start` and `stop`, and everywhere if it is not there.
        """
        cumulative = self._below[start:stop] @ p
        points, events = cumulative.shape
        reached = (cumulative < min(share, _SURE)).view(np.uint8).sum(axis=0, dtype=np.uint8)
        before = reached.clip(1, points - 1).astype(np.intp) - 1
        place = before * events + np.arange(events)
        low, high = cumulative.take(place), cumulative.take(place + events)
        part = ((share - low) / (high - low + 1e-12)).clip(0, 1)
        found = self._step * (part + (start + before).astype(np.float32))
        if points < len(self._below) and (missed := (reached == 0) | (reached == points)).any():
            found[missed] = self._quantile(p[:, missed], share, 0, len(self._below))
        return found
