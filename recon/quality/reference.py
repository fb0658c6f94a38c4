"""The events that a result or a model was made from, as far as later data are checked on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from impaqmd.files.run import Run
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.spectrum.measured import MeasuredSpectrum

SAMPLE_SIZE = 4000  # Events that are kept. By hand: they take about 100 kB of result.json.
_MOST_OFFERED = 200_000  # Events to choose among. Sorting more would choose no better.


@dataclass(frozen=True, eq=False)
class ReferenceSample:
    """A weighted sample of some events, the range of them all, and where they came from."""

    columns: Array  # Shape (observables, events).
    weight: Array
    low: Array
    high: Array
    origin: dict[str, Any]  # The number of `events`, and the settings of their run if it is ours.

    def limits(self) -> tuple[Array, Array]:
        """Beyond these, a value is no measurement of such events, but a mark such as -999.

        They lie the further beyond the range, the longer an observable's tails are. A ratio such as
        ERAT has hardly any end, and a count that was rarely above 0 can still reach 10.
        """
        span, bulk = self.high - self.low, np.ptp(np.quantile(self.columns, [0.01, 0.99], 1), 0)
        reach = np.divide(span**3, bulk**2, out=np.full(len(span), np.inf), where=bulk > 0)
        counts = (self.low > -1) & (self.columns == np.rint(self.columns)).all(axis=1)
        body = np.quantile(self.columns, 0.9, axis=1)
        tail = np.divide(self.high, body, out=np.zeros(len(span)), where=~counts & (body > 0))
        high = self.high + np.maximum(reach * (tail - 1).clip(1, 1e4) ** 8, 10 * counts)
        return np.maximum(self.low - reach / 3, np.where(counts, 0, -np.inf)), high


def reference_sample(sample: MeasuredSpectrum, run: Run) -> ReferenceSample:
    """From the events or the histogram that was fitted."""
    edges, integer = [axis.edges for axis in sample.axes], [axis.integer for axis in sample.axes]
    rows = np.arange(len(sample.values))
    if len(rows) > _MOST_OFFERED and not sample.binned:
        rows = np.random.default_rng(0).integers(len(rows), size=_MOST_OFFERED)
    rows = rows[np.argsort(sample.indices[0][rows], kind="stable")]
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights[rows]
    chosen, weight = choose_evenly_in_b(weights)
    if sample.binned:
        centres = sample.values[rows[chosen]].T
        bins = [axis.index(x) for axis, x in zip(sample.axes, centres, strict=True)]
        columns, events = spread_within_bins(edges, bins, integer), round(sample.effective_events)
    else:  # An event that is chosen twice is still one event.
        chosen, which = np.unique(chosen, return_inverse=True)
        weight = np.bincount(which, weight)
        columns, events = sample.values[rows[chosen]].T, len(sample.values)
    return rounded_sample(columns, weight, edges, origin_of(run, events))


def origin_of(run: Run, events: int, offered: int | None = None) -> dict[str, Any]:
    """What is stored of where some `events` came from, out of the rows that a table `offered`."""
    stored = run.to_metadata()
    return {
        "events": events,
        "unselected": events == (run.generated or offered or events),
        "settings": stored["settings"] or None,
        "geometry": stored["geometry"],
        "units": dict(run.units),
    }


def choose_evenly_in_b(weights: Array) -> tuple[Array, Array]:
    """Some of the points, which come most central first, and the weight that each stands for."""
    b = (np.arange(SAMPLE_SIZE) + np.random.default_rng(0).random(SAMPLE_SIZE)) / SAMPLE_SIZE
    below = np.cumsum(weights.clip(min=0))
    return np.searchsorted(below, b**2 * below[-1]), b


def spread_within_bins(
    edges: Sequence[Array], bins: Sequence[Array], integer: Sequence[bool]
) -> Array:
    """Random values in the given bins of each observable, of shape (observables, events)."""
    random, columns = np.random.default_rng(1), []
    for borders, k, is_count in zip(edges, bins, integer, strict=False):
        column = random.uniform(borders[k], borders[k + 1])
        columns.append(np.rint(column) if is_count else column)
    return np.array(columns)


def rounded_sample(
    columns: Array, weight: Array, edges: Sequence[Array], origin: dict[str, Any]
) -> ReferenceSample:
    """The sample within the outer `edges`, with the digits that result.json keeps."""
    low, high = np.array([borders[[0, -1]] for borders in edges]).T
    columns = columns.clip(low[:, None], high[:, None]).astype(np.float32).astype(str).astype(float)
    return ReferenceSample(columns, weight.round(5), low, high, origin)
