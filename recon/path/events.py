"""A table's selected events, gathered a batch at a time."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.expressions import Selection
from impaqmd.files.columns import EventSource
from impaqmd.files.names import listing, matches, plain
from impaqmd.progress import progress
from impaqmd.recon.read.data import Events

OWN_OBSERVABLES = ("multiplicity", "pt_total")
"""What our own tables are read for, unless the user names others."""
_IDENTIFIERS = {"numbers": "event|evt|ev(?=.)", "runs": "run|period"}
"""The fields of `Events` that tell events apart, and the words in their columns' names."""


def read_events(
    source: EventSource,
    names: Sequence[str],
    truth: str | None,
    weights: str | None,
    select: str | None,
    widths: Sequence[int] | None = None,
    conditions: Sequence[str] = (),
) -> Events:
    """Memory holds the chosen columns of the selected rows, and one batch besides.

    With their `widths`, columns may hold lists, and the values are kept in single precision.
    """
    truth = truth and source.find(truth)
    conditions = [source.find(name) for name in conditions]
    weights = weights_column(source, weights, [truth, *map(source.find, names)])
    names = names or _default(source, {truth, weights, *conditions})
    columns = [source.find(name) for name in names]
    _check_roles(source, [*columns, *conditions], truth, weights)
    extras = [name for name in (truth, weights) if name]
    selection = Selection(select, source) if select is not None else None

    room = 0 if selection else source.rows or 0
    width, kind = (sum(widths), np.float32) if widths else (len(columns), np.float64)
    values, others = np.empty((room, width), kind), {name: np.empty(room) for name in extras}
    named = {} if widths else _identifiers(source, [*columns, *extras])
    labels = {name: np.empty(room, np.int64) for name in named}
    circumstances = np.empty((room, len(conditions)))
    needed = [*columns, *extras, *conditions, *named.values()]
    needed += selection.names if selection else ()
    seen = stop = 0
    with progress("Reading", source.rows) as advance:
        for batch in source.batches(needed):
            rows = np.flatnonzero(selection.meets(batch)) if selection else None
            start, stop = stop, stop + len(batch if rows is None else rows)
            if stop > len(values):
                _resize([values, circumstances, *others.values(), *labels.values()], stop)
            if widths:
                values[start:stop] = source.matrix(
                    batch, dict(zip(columns, widths, strict=True)), rows
                )
            else:
                for k, name in enumerate(columns):
                    values[start:stop, k] = source.numbers(batch, name, rows)
            for name, column in (*others.items(), *zip(conditions, circumstances.T, strict=True)):
                column[start:stop] = source.numbers(batch, name, rows)
            for role in list(labels):
                try:
                    labels[role][start:stop] = source.numbers(batch, named[role], rows)
                except InputError:  # Nobody asked for this column, so its faults stop nothing.
                    del labels[role]
            seen += len(batch)
            advance(len(batch))

    _resize([values, circumstances, *others.values(), *labels.values()], stop)
    notes = list(source.notes)
    if not len(values):
        cause = f"none of its {seen:,} events passes --select" if seen else "it has no rows"
        raise InputError(f"{source.label} gives no events: {cause}")
    if selection:
        notes.append(f"The selection {select} kept {len(values):,} of {seen:,} events.")
    for name, column in others.items():
        check_not_negative(source, name, column)
    if weights and not others[weights].any():
        raise InputError(f"{source.label}: every weight in {weights!r} is 0")
    return Events(
        names=tuple(columns if source.metadata else names),
        values=values,
        weights=others[weights] if weights else None,
        truth=others[truth] if truth else None,
        metadata=source.metadata,
        notes=notes,
        numbers=labels.get("numbers"),
        runs=labels.get("runs"),
        run_column=named.get("runs"),
        conditions=circumstances if conditions else None,
    )


def _identifiers(source: EventSource, used: Sequence[str]) -> dict[str, str]:
    """The columns, such as event_id or fRunNumber, that hold the numbers of events and runs."""
    found: dict[str, str] = {}
    for (role, words), name in product(_IDENTIFIERS.items(), source.names):
        if name not in used and re.fullmatch(f"[fi]?({words})(id|no|nr|num|number)?", plain(name)):
            with suppress(InputError, StopIteration):
                source.numbers(next(source.batches([name])), name)
                found.setdefault(role, name)
    return found


def _resize(arrays: Sequence[NDArray[Any]], rows: int) -> None:
    """Growing in place never holds the table twice, as joining the pieces would."""
    for array in arrays:
        array.resize((rows, *array.shape[1:]), refcheck=False)


def _default(source: EventSource, taken: set[str | None]) -> Sequence[str]:
    if source.metadata is not None and set(OWN_OBSERVABLES) <= set(source.names):
        return OWN_OBSERVABLES
    free = [name for name in source.names if name not in taken]
    if len(free) == 1 or source.all_observables:
        return free
    raise InputError(f"{source.label} has the columns {listing(free)}: choose with --observables")


def _check_roles(
    source: EventSource, columns: Sequence[str], truth: str | None, weights: str | None
) -> None:
    if source.metadata is not None and "b" in columns:
        raise InputError("b is the true impact parameter, not an observable: give it as --truth")
    used = [*columns, *filter(None, [truth, weights])]
    for name in used:
        if used.count(name) > 1:
            raise InputError(f"column {name!r} is named twice: give each column one role")


def check_not_negative(source: EventSource, name: str, column: NDArray[Any]) -> None:
    """Refuse a column of weights or of b with a negative value."""
    if column.min(initial=0) < 0:
        count = np.count_nonzero(column < 0)
        raise InputError(
            f"{source.label}: column {name!r} is negative in {count:,} row(s), which neither a "
            "weight nor an impact parameter can be"
        )


def weights_column(source: EventSource, name: str | None, used: Sequence[str | None]) -> str | None:
    """The column of weights. One that is there and varies is never passed over unasked."""
    generated = bool(source.metadata and source.metadata.get("geometry"))
    if name is not None:
        ignored = plain(name) == "none" and not generated and not matches(name, source.names)
        return None if ignored else source.find(name)
    if source.metadata and "reweighted" in source.metadata:
        return None  # Whoever reads them refuses them, with the better reason.
    for column in source.names:
        if re.fullmatch(r"(event|evt)?weights?", plain(column)) and column not in used:
            batch = next(source.batches([column]), None)
            if (
                batch is not None
                and len(np.unique(source.numbers(batch, column, finite=False))) > 1
            ):
                other = "drop that column" if generated else "--weights none"
                raise InputError(
                    f"{source.label} has a column {column}: add --weights {column}, "
                    f"or {other} to count every event once"
                )
    return None
