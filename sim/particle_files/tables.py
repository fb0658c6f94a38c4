"""Whole events from a table with a row for each particle, or for each event with lists in it."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.files.table import Table, to_numbers
from impaqmd.sim.base.particles import Columns
from impaqmd.sim.detector.quantities import numbers_or_words
from impaqmd.sim.particle_files.lines import BATCH_EVENTS, BATCH_PARTICLES, MOST_PARTICLES

Names = Mapping[str, str]  # A table's own name for each role.
OWN = "own "  # It makes a role of a name that expressions use for a column of the particles.


class Events(NamedTuple):
    """A batch of them, with their columns by role."""

    offsets: NDArray[np.int64]  # As those of `Particles`.
    values: Columns  # Of the particles.
    columns: dict[str, Any]  # Of the events. Unless the table has it, `event` is the row.


def rows_as_events(
    table: Table, lists: Names, numbers: Names, kept: Mapping[str, pa.DataType | None]
) -> Iterator[Events]:
    """Each row as an event, with the particles in its `lists`, or with the one that it is.

    Its columns are the `numbers`, and those `kept`, in these types or their own. The latter stay
    with Arrow, which can have text, and gaps among integers.
    """
    first = 0
    for whole in table.batches([*lists.values(), *numbers.values(), *kept]):
        listed = [name for name in lists.values() if hasattr(whole[name], "value_lengths")]
        step = BATCH_PARTICLES  # Even batches, whose arrays stay in the processor's cache.
        if listed:
            parts = max(len(whole[listed[0]].flatten()) // step, len(whole) // BATCH_EVENTS) + 1
            step = len(whole) // parts + 1
        for rows in (whole[start : start + step] for start in range(0, len(whole), step)):
            places = np.arange(first, first + len(rows))
            columns = {k: to_numbers(rows[x], x, table.label, first) for k, x in numbers.items()}
            columns = {"event": columns.pop("event", places).astype(np.int64), **columns}
            columns |= {x: rows[x].cast(t, safe=False) if t else rows[x] for x, t in kept.items()}
            lengths = [to_numbers(rows[x].value_lengths(), x, "", finite=False) for x in listed]
            counts = np.nan_to_num(lengths or [np.ones(len(rows))]).astype(np.int64)
            if (uneven := np.ptp(counts, axis=0) > 0).any():
                event = f"event {columns['event'][uneven.argmax()]} of {table.label}"
                raise InputError(f"{event} has lists of different lengths")
            values, owner = {}, np.repeat(places, counts[0])
            for role, name in lists.items():
                cells = rows[name].flatten() if name in listed else rows[name]
                if role.startswith(OWN):  # It may hold words, or one value for a whole event.
                    own = numbers_or_words(cells, name, table.label)
                    own = own if own.dtype.kind == "U" else own.astype(float)
                    values[role] = own if name in listed else own[owner - first]
                elif listed and name not in listed:
                    raise InputError(f"{table.label}: {name} needs a list for every event")
                else:
                    values[role] = to_numbers(cells, name, table.label, owner, finite=False)
            yield Events(np.r_[0, np.cumsum(counts[0])], values, columns)
            first += len(rows)


def joined_rows(parts: Iterator[Events], label: str) -> Iterator[Events]:
    """Events of one particle each, joined where they have the same run and number."""
    identifiers = []  # The runs and numbers of the events so far.
    rows: dict[str, Any] = {}
    for part in chain(parts, [None]):
        if part:
            of_event, new = list(part.columns), part.values | part.columns
            rows = {role: _followed(rows[role], x) if rows else x for role, x in new.items()}
        elif not rows:
            return
        keys = np.column_stack([rows[key] for key in ("run", "event") if key in rows])
        starts = np.r_[0, np.flatnonzero((keys[1:] != keys[:-1]).any(axis=1)) + 1]
        offsets = starts if part else np.r_[starts, len(keys)]  # The last may go on in the next.
        if len(keys) - (end := offsets[-1]) > MOST_PARTICLES:
            event = f"event {keys[-1, -1]} of {label}"
            raise InputError(f"{event} has over {MOST_PARTICLES:,} particles")
        values = {role: x[:end] for role, x in rows.items()}
        rows = {role: x[end:] for role, x in rows.items()}
        for role in of_event:
            cells = np.asarray(values[role])
            first = np.repeat(cells[offsets[:-1]], np.diff(offsets))
            if (varies := (first != cells) & ((first == first) | (cells == cells))).any():
                event = f"event {keys[varies.argmax(), -1]} of {label}"
                raise InputError(f"{role} belongs to an event, but varies within one: {event}")
        identifiers.append(keys[offsets[:-1]])
        if part is None:
            _refuse_repeats(np.concatenate(identifiers), label)
        if end:
            yield Events(offsets, values, {x: values.pop(x).take(offsets[:-1]) for x in of_event})


def _followed(old: Any, new: Any) -> Any:
    return (np.concatenate if isinstance(new, np.ndarray) else pa.concat_arrays)([old, new])


def _refuse_repeats(keys: NDArray[Any], label: str) -> None:
    keys = keys[np.lexsort(keys.T)]
    if (twice := (keys[1:] == keys[:-1]).all(axis=1)).any():
        raise InputError(
            f"{label} has event {keys[twice.argmax(), -1]} in two places: sort the rows by event, "
            "or add a column run if the numbers start again"
        )
