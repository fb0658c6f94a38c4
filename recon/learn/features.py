"""A model's inputs: which columns they are, and their values as one matrix."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, product
from typing import Any, NamedTuple, Self

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.names import listing
from impaqmd.files.table import Table
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.path.marks import USUAL_MARKS, as_statements, find_marks, stated_marks
from impaqmd.recon.path.repeats import RepeatFinder
from impaqmd.recon.path.steps import NONE, Batch, EventStream, Steps, column_of

SEVEN = ("multiplicity", "et_light", "erat", "n_dthe", "pt_dthe", "n_protons_mid", "pt_protons_mid")
"""The paper's DATASET2: M_ch, E_perp, ERAT, N(D,T,He) and its pt, N_p and its pt."""
_MOST_VALUES = 10_000  # Numbers that describe one event: an image of 100 x 100.
_MOST_REPORTED = 100  # More columns than these are reported in blocks, as a list is.
_BLOCKS = 5  # Along each side of an image. A list that is no image has the square of this.
_MOST_DRAWN_EVENTS = 100_000  # To calibrate or explain a model. They fix a rank to 0.2%.
_MOST_DRAWN_VALUES = 2**24  # Numbers in their features: 64 MB.


@dataclass(frozen=True)
class Features:
    """Columns, each with one number or a list of `widths` numbers for each event."""

    names: Sequence[str]
    widths: Sequence[int]

    @classmethod
    def of(cls, table: Table, names: Sequence[str], steps: Steps | None = None) -> Self:
        """The columns of `table` that a user means by `names`."""
        columns = _find_columns(table, names, steps)
        stored = [name for name in columns if name in table.names]
        of_stored = dict(zip(stored, table.widths(stored) if stored else (), strict=True))
        widths = [of_stored.get(name, 1) for name in columns]
        if not 0 < (count := sum(widths)) <= _MOST_VALUES:
            raise InputError(f"--features must hold 1 to {_MOST_VALUES:,} numbers, not {count:,}")
        return cls(columns, widths)

    def stream(self, table: Table, steps: Steps, **more: Any) -> EventStream:
        """A table on its way through the `steps`, with the features as its observables."""
        _find_columns(table, self.names, steps)
        return EventStream(table, steps, self.names, widths=self.widths, **more)

    def matrices(self, table: Table, steps: Steps) -> Iterator[Array]:
        """Every row of a table, converted and defined as by the `steps`, in batches."""
        steps = Steps(define=steps.define, units=steps.units, weights=NONE, reactions_only=False)
        return (batch.observables for batch in self.stream(table, steps))

    @property
    def most_drawn(self) -> int:
        """How many events are held in memory to calibrate or explain a model."""
        return min(_MOST_DRAWN_EVENTS, _MOST_DRAWN_VALUES // sum(self.widths))

    def single_numbers(self) -> list[tuple[str, int, int]]:
        """Each part that is one number: its name, its place among the parts, and in the matrix."""
        return [(name, k, x[0]) for k, (name, x) in enumerate(self.parts.items()) if len(x) == 1]

    @cached_property
    def parts(self) -> dict[str, Array]:
        """What is reported as one feature, with its places in the matrix.

        A column of numbers is one part. Lists, and very many columns, are cut into 25 blocks.
        """
        columns = list(zip(self.names, self.widths, strict=True))
        if len(columns) > _MOST_REPORTED:
            columns = [("columns", sum(self.widths))]
        parts: dict[str, Array] = {}
        starts = accumulate((width for _, width in columns), initial=0)
        for (name, width), start in zip(columns, starts, strict=False):
            parts |= {name + label: start + places for label, places in _blocks(width)}
        return parts

    def totals(self, x: Array) -> Array:
        """The sum over each part, of shape (events, parts)."""
        if len(self.parts) == x.shape[1]:
            return x
        return np.column_stack([x[:, places].sum(axis=1) for places in self.parts.values()])


def _find_columns(table: Table, names: Sequence[str], steps: Steps | None) -> list[str]:
    present = set(table.names)
    columns = [name if name in present else column_of(table, name, steps) for name in names]
    if missing := [name for name, column in zip(names, columns, strict=True) if column is None]:
        ours = table.run.is_ours and any(name.endswith("spectrum") for name in missing)
        cure = "simulate or observe with --spectrum" if ours else f"it has {listing(table.names)}"
        raise InputError(f"{table.label} lacks the feature(s) {listing(missing)}: {cure}")
    if len(set(columns)) < len(columns):
        raise InputError(f"a feature is named twice in {listing(names)}: name each only once")
    return [column for column in columns if column is not None]


def _blocks(width: int) -> Iterator[tuple[str, Array]]:
    """Slices of a list, or of the square that it fills row by row."""
    side = math.isqrt(width)
    shape = (side, side) if side**2 == width and side > _BLOCKS else (width,)
    count = min(_BLOCKS ** (3 - len(shape)), width)
    spans = list(pairwise(shape[0] * k // count for k in range(count + 1)))
    for block in product(spans, repeat=len(shape)):
        label = ",".join(f"{first}:{stop}" for first, stop in block)
        places = np.arange(width).reshape(shape)[tuple(slice(*span) for span in block)]
        yield f"[{label}]" if width > 1 else "", places.ravel()


class DrawnEvents(NamedTuple):
    """A random part of a table's events, in their order."""

    lot: Array  # A random number. The events with the lowest are a random part again.
    row: Array
    x: Array  # Shape (events, all widths of the features).
    weight: Array
    columns: Array  # Shape (events, the further columns of the stream).

    def only(self, chosen: Array) -> "DrawnEvents":
        places = np.flatnonzero(chosen)
        return DrawnEvents(*(array.take(places, axis=0) for array in self))


def draw_events(
    stream: EventStream, most: int, wanted: Callable[[Batch], Array] | None = None
) -> DrawnEvents:
    """At `most` this many of a stream's `wanted` events: always the same, and each only once."""
    random, repeats, held = np.random.default_rng(0), RepeatFinder(stream), list[DrawnEvents]()
    highest_lot = 1.0  # That can still be drawn.
    for batch in stream.whole_pass():
        repeats.add(batch)
        lot, row = random.random(len(batch.rows)), batch.start + np.arange(len(batch.rows))
        columns = np.column_stack([np.empty((len(lot), 0)), *batch.columns.values()])
        chosen = (lot < highest_lot) & (batch.weight > 0) & (wanted(batch) if wanted else True)
        held.append(DrawnEvents(lot, row, batch.observables, batch.weight, columns).only(chosen))
        if sum(len(part.lot) for part in held) > 2 * most:
            held = [lowest_lots(held, most)]
            highest_lot = held[0].lot.max()
    events, repeated = lowest_lots(held, most), repeats.repeated()
    return events if repeated is None else events.only(~repeated[events.row])


def lowest_lots(parts: list[DrawnEvents], most: int) -> DrawnEvents:
    events = DrawnEvents(*map(np.concatenate, zip(*parts, strict=True)))
    if len(events.lot) <= most:
        return events
    return events.only(events.lot < np.partition(events.lot, most)[most])


def unstated_marks(
    features: Features, x: Array, steps: Steps, learned: Array | None = None
) -> Iterator[tuple[str, Array]]:
    """Each plain mark in a matrix: as `--marks` would state it, and which events have it.

    A plain mark is a usual one, or a feature's only negative value. No other is taken for one,
    since a feature such as Z_max has real values that lie apart. Nor is a value that a model has
    `learned`, as its held-out parts show.
    """
    for name, part, place in features.single_numbers():
        if name not in features.names or stated_marks(steps.marks, name, steps.twins) == []:
            continue
        column, plain = x[:, place], USUAL_MARKS
        lowest, highest = column.min(), column.max()
        if lowest < 0 and np.all(column[column < 0] == lowest):
            plain = np.append(plain, lowest)
        if lowest in plain or highest in plain:
            for value in np.intersect1d(find_marks(column), plain):
                if learned is None or value not in learned[:, part]:
                    yield as_statements(name, [value])[0], column == value
