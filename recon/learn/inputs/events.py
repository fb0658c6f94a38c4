"""A model's features on the one path from a table to its events."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from impaqmd.progress import progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.inputs.features import Features
from impaqmd.recon.path.marks import USUAL_MARKS, as_statements, find_marks, stated_marks
from impaqmd.recon.path.repeats import RepeatFinder
from impaqmd.recon.path.steps import Batch, EventStream, Steps


class DrawnEvents(NamedTuple):
    """A random part of a table's events, in their order."""

    lot: Array  # A random number. The events with the lowest are a random part again.
    row: Array
    x: Array  # Shape (events, all widths of the features).
    weight: Array
    columns: Array  # Shape (events, the further columns of the stream).

    def only(self, chosen: Array) -> "DrawnEvents":
        return DrawnEvents(*(array[chosen] for array in self))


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


def unstated_marks(
    features: Features, x: Array, steps: Steps, learned: Array | None = None
) -> Iterator[tuple[str, Array]]:
    """Each plain mark in a matrix: as `--marks` would state it, and which events have it.

    A plain mark is a usual one, or a feature's only negative value. No other is taken for one,
    since a feature such as Z_max has real values that lie apart. Nor is a value that a model has
    `learned`, as its held-out parts show.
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
                if learned is None or value not in learned[:, part]:
                    yield as_statements(name, [value])[0], column == value
