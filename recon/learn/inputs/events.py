"""A model's features on the one path from a table to its events."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from impaqmd.progress import progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.inputs.features import Features
from impaqmd.recon.path.gather import RepeatFinder
from impaqmd.recon.path.marks import USUAL_MARKS, as_statements, find_marks, stated_marks
from impaqmd.recon.path.steps import Batch, EventStream, Steps

_MOST_DRAWN_EVENTS = 100_000
"""Events that calibrate or explain a model. They fix a rank to 0.2%."""
_MOST_DRAWN_VALUES = 2**24
"""Numbers in their features: 64 MB."""


class DrawnEvents(NamedTuple):
    """A random part of a table's events, in their order."""

    lot: Array
    """Each event's random number. Those with the lowest are a random part again."""
    row: Array
    x: Array
    """Shape (events, all widths of the features)."""
    weight: Array
    columns: Array
    """Shape (events, the further columns of the stream)."""

    def only(self, chosen: Array) -> "DrawnEvents":
        return DrawnEvents(*(array[chosen] for array in self))


def most_drawn(features: Features) -> int:
    """How many events are held in memory to calibrate or explain a model."""
    return min(_MOST_DRAWN_EVENTS, _MOST_DRAWN_VALUES // sum(features.widths))


def draw_events(
    stream: EventStream, most: int, wanted: Callable[[Batch], Array] | None = None
) -> DrawnEvents:
    """At `most` this many of a stream's `wanted` events: always the same, and each only once."""
    random, repeats, held = np.random.default_rng(0), RepeatFinder(stream), list[DrawnEvents]()
    with progress("Reading", stream.table.rows) as advance:
        for batch in stream:
            repeats.add(batch)
            size = len(batch.rows)
            rows = DrawnEvents(
                lot=random.random(size),
                row=batch.start + np.arange(size),
                x=batch.observables,
                weight=batch.weight,
                columns=np.column_stack([np.empty((size, 0)), *batch.columns.values()]),
            )
            held.append(rows.only((batch.weight > 0) & (wanted(batch) if wanted else True)))
            if sum(len(part.lot) for part in held) > 2 * most:
                held = [_lowest_lots(held, most)]
            advance(size)
    stream.require_events()
    events, repeated = _lowest_lots(held, most), repeats.repeated()
    return events if repeated is None else events.only(~repeated[events.row])


def _lowest_lots(parts: list[DrawnEvents], most: int) -> DrawnEvents:
    events = DrawnEvents(*map(np.concatenate, zip(*parts, strict=True)))
    if len(events.lot) <= most:
        return events
    return events.only(np.sort(np.argpartition(events.lot, most)[:most]))


class Mark(NamedTuple):
    """A value such as -999, which stands for no measurement of one feature."""

    feature: str
    part: int
    """The feature's place among the parts."""
    value: float
    rows: Array
    """Which events have it."""

    def added_to(self, steps: Steps) -> Steps:
        """The steps that also leave out the events with this mark."""
        statements = as_statements(self.feature, [self.value])
        return replace(steps, marks=[*(steps.marks or ()), *statements])


def unstated_marks(features: Features, x: Array, steps: Steps) -> Iterator[Mark]:
    """The plain marks in a matrix of features, unless the steps say that all values are real.

    A plain mark is a usual one, or a feature's only negative value. No other is taken for one,
    since a feature such as Z_max has real values that lie apart.
    """
    for name, part, place in features.single_numbers():
        if name not in features.names or stated_marks(steps.marks, name) == []:
            continue
        column, plain = x[:, place], USUAL_MARKS
        lowest, highest = column.min(), column.max()
        if lowest < 0 and np.all(column[column < 0] == lowest):
            plain = np.append(plain, lowest)
        if lowest in plain or highest in plain:
            for value in np.intersect1d(find_marks(column), plain):
                yield Mark(name, part, float(value), column == value)
