"""The steps that need to see a whole table: finding its repeated events, and its unstated marks.

`read` and `gather` hold the events in memory, for a fit. `survey` prepares a stream, for sums.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.names import listed, listing
from impaqmd.files.roles import Role, columns_for
from impaqmd.files.table import Table
from impaqmd.progress import progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.step_options import Contents
from impaqmd.recon.path.marks import as_statements, extremes, plain_marks, stated_marks
from impaqmd.recon.path.repeats import distinct_rows, row_keys
from impaqmd.recon.path.steps import Batch, EventStream, Steps
from impaqmd.recon.path.units import unit_of
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.read.reader import open_data

OWN_OBSERVABLES = ("multiplicity", "pt_total")
"""What our own tables are read for, unless the user names others."""
_SAMPLED = 50_000
"""A survey keeps from this many to twice as many events, which show a column's range and marks."""
_MOST_COMPARED = 8
"""Rows are compared by this many numbers. Any further ones count by their sum."""


def read(
    data: Any,
    *,
    observables: str | Sequence[str] | None = None,
    truth: str | None = None,
    contents: Contents | None = None,
    events: float | None = None,
    correct_for: str | Sequence[str] | None = None,
    **step_options: Any,
) -> Events | Histogram:
    """A list of events, or a histogram. The options are those of `reconstruct`.

    >>> table = pd.DataFrame({"ntracks": [12, 40, 7, 12], "vz": [0.5, 3.1, -1.2, 0.0]})
    >>> read(table, observables="ntracks", select="abs(vz) < 2").values.tolist()
    [[12.0], [7.0], [12.0]]
    """
    names, conditions = listed(observables or ()), listed(correct_for or ())
    steps = Steps(**step_options)
    opened = open_data(
        data, names, truth=truth, weights=steps.weights, contents=contents, events=events
    )
    if isinstance(opened, Table):
        return gather(opened, steps, names, truth=truth, conditions=conditions)
    if conditions:
        raise InputError("the data are a histogram, and --correct-for needs a list of events")
    steps.refuse_for_histogram()
    return replace(opened, marks=steps.marks or ())


def gather(
    table: Table,
    steps: Steps,
    observables: Sequence[str],
    *,
    truth: str | None = None,
    conditions: Sequence[str] = (),
    widths: Sequence[int] | None = None,
) -> Events:
    """The events that the steps keep, each of them once.

    Args:
        truth: The column of known b.
        conditions: The columns that the observables are to be corrected for.
        widths: As for `EventStream`. The values are then held in single precision.
    """
    truth, conditions = truth and table.find(truth), [table.find(name) for name in conditions]
    if not observables:
        weights = EventStream(table, steps).weights
        observables = _default_observables(table, {truth, weights, *conditions})
    columns, truths = [table.find(name) for name in observables], [truth] if truth else []
    identifiers = _identifiers(table, [*columns, *truths])
    also = [*truths, *conditions, *identifiers.values()]
    stream = EventStream(table, steps, observables, also=also, widths=widths)
    _check_roles(table, [*columns, *conditions], [*truths, stream.weights])

    held = _Held(0 if stream.selection else table.rows or 0)
    with progress("Reading", table.rows) as advance:
        for batch in stream:
            at = batch.at
            arrays = {"values": batch.observables[at]} | _numbers(table, batch, identifiers)
            if stream.weights:
                arrays["weights"] = batch.weight[at]
            if truth:
                arrays["truth"] = true_b(table, batch, truth)
            if conditions:
                by_column = [_kept_numbers(table, batch, name) for name in conditions]
                arrays["conditions"] = np.array(by_column, float).T
            held.append(arrays)
            advance(len(batch.rows))
    stream.require_events()
    events = Events(
        names=tuple(columns if table.run.is_ours else observables),
        units=tuple(unit_of(table, column) for column in columns),
        run=table.run,
        notes=stream.notes,
        marks=steps.marks or (),
        missed=stream.count["missed"],
        run_column=identifiers.get("run"),
        **held.arrays(),
    )
    if not _is_unedited(table):
        rows = distinct_rows(replace(events, values=_comparable(events.values)), steps.repeats)
        if rows is not None:
            repeated = len(events.values) - len(rows)
            note = f"{repeated:,} rows repeat an earlier row's event, and are left out."
            events = events.only(rows, note)
    return replace(events, numbers=None)  # They would hold memory to the end.


def survey(stream: EventStream) -> tuple[EventStream, dict[str, Array]]:
    """Read a stream once, to find its marks and its repeated events.

    Returns:
        The stream without those, and an even sample of each of its `columns`.
    """
    table, steps, names = stream.table, stream.steps, [*stream.observables, *stream.columns]
    uncorrected = replace(steps, correction=None)  # It would only cost time.
    first_pass = EventStream(table, uncorrected, stream.observables, stream.columns)
    repeats, sample, stride = RepeatFinder(first_pass), np.empty((len(names), 0)), 1
    columns, ends = list(map(stream.find, names)), [np.empty(0)] * len(names)
    with progress("Reading", table.rows) as advance:
        for batch in first_pass:
            repeats.add(batch)
            stored = [_kept_numbers(table, batch, name, finite=False) for name in columns]
            ends = [np.union1d(old, extremes(x)) for old, x in zip(ends, stored, strict=True)]
            sample = np.hstack([sample, [values[::stride] for values in stored]])
            while sample.shape[1] > 2 * _SAMPLED:
                sample, stride = sample[:, ::2], 2 * stride
            advance(len(batch.rows))
    first_pass.require_events()

    statements = list(steps.marks or ())
    for name, column, values, outliers in zip(names, columns, sample, ends, strict=True):
        stated = stated_marks(steps.marks, name)
        values[np.isin(values, stated or ())] = np.nan
        if column not in table.run.units and stated != []:  # Our own columns have no marks.
            marks = plain_marks(np.append(values, np.setdiff1d(outliers, stated or ())), name)
            values[np.isin(values, marks)] = np.nan
            statements += as_statements(name, marks)
        values *= stream.factors[name]
    steps = replace(steps, marks=list(dict.fromkeys(statements)))
    surveyed = EventStream(
        table, steps, stream.observables, stream.columns, repeated=repeats.repeated()
    )
    return surveyed, dict(zip(stream.columns, sample[len(stream.observables) :], strict=True))


class RepeatFinder:
    """Finds the repeated events of a stream, from a few numbers that it holds for each.

    Make it before a pass over the `stream`, and `add` every batch.
    """

    def __init__(self, stream: EventStream) -> None:
        self._stream, self._held = stream, _Held(stream.table.rows or 0)
        self._names = tuple(dict.fromkeys([*stream.observables, *stream.columns]))
        self._needed = stream.steps.repeats != "keep" and not _is_unedited(stream.table)
        used = [*map(stream.find, self._names)]
        self._identifiers = _identifiers(stream.table, used) if self._needed else {}
        stream.read_also(self._identifiers.values())

    def add(self, batch: Batch) -> None:
        if not self._needed:
            return
        columns = [*_comparable(batch.observables).T, *batch.columns.values()]
        # The first column shows whether the table is sorted, and a key stands for all.
        values = np.column_stack([columns[0], row_keys(columns) >> 11])[batch.at]
        arrays = {"values": values, "rows": batch.start + np.flatnonzero(batch.kept)}
        if self._stream.weights:
            arrays["weights"] = batch.weight[batch.at]
        self._held.append(arrays | _numbers(self._stream.table, batch, self._identifiers))

    def repeated(self) -> Array | None:
        """Whether each row of the table repeats an earlier event, or None if none does."""
        if not (arrays := self._held.arrays()):
            return None
        rows = arrays.pop("rows")
        distinct = distinct_rows(Events(names=self._names, **arrays), self._stream.steps.repeats)
        if distinct is None:
            return None
        repeated = np.zeros(self._stream.count["rows"], bool)
        repeated[np.delete(rows, distinct)] = True
        return repeated


def true_b(table: Table, batch: Batch, column: str) -> Array:
    """The known b [fm] of the events that a batch keeps."""
    b = _kept_numbers(table, batch, column).astype(float)
    if b.min(initial=0) < 0:
        raise InputError(f"{table.label}: column {column!r} is negative, and no b can be")
    return b


def _kept_numbers(table: Table, batch: Batch, column: str, finite: bool = True) -> Array:
    rows = None if batch.kept.all() else np.flatnonzero(batch.kept)
    return table.numbers(batch.rows, column, rows, finite)


class _Held:
    """Arrays that grow in place, so that no table is held twice, as joining its pieces would."""

    def __init__(self, room: int) -> None:
        self._arrays: dict[str, Array] | None = None
        self._room, self._rows = room, 0

    def append(self, pieces: dict[str, Array]) -> None:
        """Add rows. An array that gets none is dropped."""
        if self._arrays is None:
            self._arrays = {
                name: np.empty((self._room, *x.shape[1:]), x.dtype) for name, x in pieces.items()
            }
        self._arrays = {name: array for name, array in self._arrays.items() if name in pieces}
        start, self._rows = self._rows, self._rows + len(pieces["values"])
        for name, array in self._arrays.items():
            if self._rows > len(array):
                array.resize((self._rows, *array.shape[1:]), refcheck=False)
            array[start : self._rows] = pieces[name]

    def arrays(self) -> dict[str, Any]:
        """Each cut to the rows that it was given."""
        for array in (arrays := self._arrays or {}).values():
            array.resize((self._rows, *array.shape[1:]), refcheck=False)
        return arrays


def _is_unedited(table: Table) -> bool:
    """Whether our generator wrote these very rows, so that none repeats."""
    return table.run.geometry is not None and table.run.rows == table.rows


def _comparable(values: Array) -> Array:
    """A few numbers for each row, which differ where the rows do."""
    if values.shape[1] <= _MOST_COMPARED:
        return values
    return np.column_stack([values[:, :_MOST_COMPARED], values.sum(axis=1)])


def _identifiers(table: Table, used: Sequence[str]) -> dict[Role, str]:
    """The columns, such as event_id or fRunNumber, that number the events and the runs."""
    identifiers: dict[Role, str] = {}
    for role in ("event", "run"):
        for name in columns_for(role, (name for name in table.names if name not in used)):
            with suppress(InputError, StopIteration):
                table.numbers(next(table.batches([name])), name)
                if all(part.find(name) for part in table.parts):
                    identifiers.setdefault(role, name)
    return identifiers


def _numbers(table: Table, batch: Batch, identifiers: dict[Role, str]) -> dict[str, Array]:
    """The `numbers` and `runs` of the events that a batch keeps, as `Events` has them."""
    arrays = {}
    for role, name in identifiers.items():
        with suppress(InputError):  # Nobody asked for this column, so its faults stop nothing.
            values = _kept_numbers(table, batch, name)
            with np.errstate(invalid="ignore"):
                arrays["numbers" if role == "event" else "runs"] = values.astype(np.int64)
    return arrays


def _default_observables(table: Table, taken: set[str | None]) -> Sequence[str]:
    if table.run.is_ours and set(OWN_OBSERVABLES) <= set(table.names):
        return OWN_OBSERVABLES
    free = [name for name in table.names if name not in taken]
    if len(free) == 1 or table.all_observables:
        return free
    raise InputError(f"{table.label} has the columns {listing(free)}: choose with --observables")


def _check_roles(table: Table, measured: Sequence[str], others: Sequence[str | None]) -> None:
    if table.run.is_ours and "b" in measured:
        raise InputError("b is the true impact parameter, not an observable: give it as --truth")
    used = [*measured, *filter(None, others)]
    if twice := [name for name in used if used.count(name) > 1]:
        raise InputError(f"column {twice[0]!r} is named twice: give each column one role")
