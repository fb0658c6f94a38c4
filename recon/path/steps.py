"""The one path from a table to selected, weighted events. Every command takes it.

    table > names and units > reactions > selection > marks > repeats > weights > corrections

`EventStream` takes a table through these steps, a batch at a time. Marks that nobody stated, and
repeated events, show only in the whole table, so `gather.py` finds them.
The last step, the classes of a result, is `classify_events` in `result/prediction.py`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.expressions import Expression, all_of
from impaqmd.files.names import listing, matches, plain
from impaqmd.files.roles import Role, columns_for
from impaqmd.files.table import Table
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.step_options import StepOptions
from impaqmd.recon.correct.correction import Correction
from impaqmd.recon.path.marks import stated_marks
from impaqmd.recon.path.units import bare_name, conversion, same_name, unit_in_name, unit_of

NONE = "none"
"""The word that switches a step off."""


@dataclass(frozen=True, kw_only=True)
class Steps(StepOptions):
    """All that is done to a table's rows. A result or a model keeps its own."""

    select_if_present: str | None = None
    """Further conditions. One whose columns the table lacks is reported, and not refused."""
    names: Mapping[str, str] = field(default_factory=dict)
    """The table's own names for columns, where they differ."""
    units: Mapping[str, str] = field(default_factory=dict)
    """The units that columns are wanted in. A table that states others is converted."""
    correction: Correction | None = None
    """For drifts of the detector's gain."""

    @classmethod
    def of(cls, options: Any, **more: Any) -> Self:
        """From a command's options, or from the dictionary that a result has stored."""
        given = options if isinstance(options, Mapping) else vars(options)
        said: dict[str, Any] = {x.name: given.get(x.name) for x in fields(StepOptions)}
        return cls(**said | more)

    def stored(self) -> dict[str, Any]:
        """What the user said, as `of` reads it."""
        return {x.name: said for x in fields(StepOptions) if (said := getattr(self, x.name))}

    def overridden(self, options: StepOptions) -> Self:
        """These steps, as a later command with its own `options` repeats them.

        A new selection replaces the conditions on the columns that it names, and keeps the others.
        """
        steps = replace(
            self,
            weights=options.weights or self.weights,
            marks=[*(self.marks or ()), *(options.marks or ())],
            repeats=options.repeats or self.repeats,
        )
        if options.select is None:
            return steps
        if _is_none(options.select):
            return replace(steps, select=None)
        others = self.without(*Expression(options.select).names).select
        return replace(steps, select=options.select, select_if_present=others)

    def without(self, *columns: str) -> Self:
        """These steps, less the selection's conditions on any of the `columns`."""
        kept = [
            condition
            for condition in conditions_of(self.select)
            if not any(same_name(name, column) for name in condition.names for column in columns)
        ]
        return replace(self, select=all_of(kept))

    def marks_of(self, name: str) -> list[float]:
        """The values that were said, or found, to stand for no measurement in a column."""
        return stated_marks(self.marks, name) or []

    def refuse_for_histogram(self) -> None:
        """Refuse the steps that only a list of events can take."""
        for option, said in (("--select", self.select), ("--weights", self.weights)):
            if said is not None and not _is_none(said):
                raise InputError(
                    f"the data are a histogram, and {option} needs a list of events: add {option} "
                    "none if the histogram was filled accordingly"
                )


class Batch(NamedTuple):
    """Some rows of a table. All stay in their places, whether they are kept or not."""

    rows: pa.RecordBatch
    """As they were read."""
    start: int
    """The number of rows before these."""
    observables: Array
    """Shape (rows, observables), corrected. Only those of the kept rows mean anything."""
    uncorrected: Array
    """The same as they were measured."""
    columns: dict[str, Array]
    """The further columns, with NaN for no value."""
    kept: Array
    """Whether each row is an event to be used."""
    weight: Array
    """It is 0 where a row is not kept."""

    @property
    def at(self) -> Array | slice:
        """The kept rows, as an index. It copies nothing if all are kept."""
        return slice(None) if self.kept.all() else np.flatnonzero(self.kept)


class EventStream:
    """A table's batches on their way through the steps. Each pass reads the table once.

    Args:
        observables: Columns that every kept event must have a value in.
        columns: Columns that may lack a value.
        also: Columns that are only to be in each batch's `rows`.
        keep: Likewise, but with one type throughout, so that they can be written out again.
        widths: How many numbers each observable holds, if some may be lists, as for a model.
        repeated: Which rows repeat an earlier event, as a survey has found.
    """

    def __init__(
        self,
        table: Table,
        steps: Steps,
        observables: Sequence[str] = (),
        columns: Sequence[str] = (),
        *,
        also: Iterable[str] = (),
        keep: Sequence[str] = (),
        widths: Sequence[int] | None = None,
        repeated: Array | None = None,
    ) -> None:
        self.table, self.steps, self.observables, self.columns = table, steps, observables, columns
        self._keep, self._widths = keep, widths
        self._names = set(table.names)
        self._found = {name: self.find(name) for name in (*observables, *columns, *also)}
        self._reacted = _in_any_file("reacted", table)[:1]
        self.selection, self._skipped = self._resolve_selection()
        self.weights, self._unused_weights = self._resolve_weights()
        """The column of weights, if one is used."""
        for name in steps.correction.columns if steps.correction else ():
            self._require(name, "the correction", "it gives each event's gain")
        self.factors = {
            name: conversion(name, unit_of(table, column), self.unit(name), table.label)
            for name, column in self._found.items()
        }
        """What each column is multiplied by, to be in the unit that is wanted."""
        self._repeated, self._unnamed = repeated, list[str]()
        self.count = Counter[str]()
        """Of the latest pass: the "rows", how many each step has left out, and those "kept"."""

    def reading(self, columns: Sequence[str], **more: Any) -> "EventStream":
        """The same events, with other `columns`."""
        table, steps = self.table, self.steps
        return EventStream(table, steps, self.observables, columns, repeated=self._repeated, **more)

    def read_also(self, columns: Iterable[str]) -> None:
        """Have more of the table's own columns in the `rows` of later passes."""
        self._unnamed += columns

    def __iter__(self) -> Iterator[Batch]:
        self.count.clear()
        self._total_weight, self._seen_weights = 0.0, dict[str, float]()
        needed = [*self._found.values(), *self._reacted, *self._unused_weights, *self._unnamed]
        for rows in self.table.batches(needed, self._keep):
            batch = self._take_steps(rows)
            self.count["rows"] += len(rows)
            self.count["kept"] += int(np.count_nonzero(batch.kept))
            self._total_weight += batch.weight.sum()
            yield batch

    def _take_steps(self, rows: pa.RecordBatch) -> Batch:
        start, kept = self.count["rows"], np.ones(len(rows), bool)

        def keep_only(passes: Array, step: str) -> None:
            self.count[step] += int(np.count_nonzero(kept & ~passes))
            np.logical_and(kept, passes, out=kept)

        for column in self._reacted:
            keep_only(self.table.numbers(rows, column) != 0, "missed")
        if self.selection:
            keep_only(self.meets(self.selection, rows), "unselected")
        for name in filter(self.steps.marks_of, self.observables):
            keep_only(np.isfinite(self._values(rows, name)), "marked")
        if self._repeated is not None:
            keep_only(~self._repeated[start : start + len(rows)], "repeated")

        at = None if kept.all() else np.flatnonzero(kept)
        weight = _in_place(self._weights_of(rows, at), at, len(rows))
        observables = uncorrected = _in_place(self._observables_of(rows, at), at, len(rows))
        if correction := self.steps.correction:
            conditions = np.array([self._values(rows, name) for name in correction.columns], float)
            observables = correction.apply(uncorrected, conditions.T)
            keep_only(np.isfinite(observables[:, 0]), "uncorrected")
            weight *= kept

        columns = {}
        for name in self.columns:
            same = [k for k, x in enumerate(self.observables) if self._is_same(name, x)]
            columns[name] = observables[:, same[0]] if same else self._values(rows, name)
        return Batch(rows, start, observables, uncorrected, columns, kept, weight)

    # Names and units, and stated marks

    def find(self, name: str) -> str:
        """As `column_of`, but a missing column is refused."""
        if name in self._names and not self.steps.names:  # A model may have thousands.
            return name
        return column_of(self.table, name, self.steps) or self.table.find(name)

    def has(self, name: str) -> bool:
        return column_of(self.table, name, self.steps) is not None

    def unit(self, name: str) -> str:
        """The unit that a column is given in: the one that is wanted, or else the table's."""
        wanted = [unit for x, unit in self.steps.units.items() if unit and same_name(x, name)]
        return wanted[0] if wanted else unit_in_name(name) or unit_of(self.table, self.find(name))

    def _require(self, name: str, step: str, advice: str) -> str:
        if not self.has(name):
            raise InputError(
                f"{self.table.label} has no column {name!r}, which {step} needs: {advice}. "
                f"It has {listing(self.table.names)}"
            )
        return self._found.setdefault(name, self.find(name))

    def _is_same(self, name: str, observable: str) -> bool:
        return self._widths is None and self._found[name] == self._found[observable]

    def _values(self, rows: pa.RecordBatch, name: str) -> Array:
        """A column in the unit that is wanted, with NaN for no value."""
        values = self.table.numbers(rows, self._found[name], finite=False)
        if marks := self.steps.marks_of(name):
            values = np.where(np.isin(values, marks), np.nan, values)
        return values if self.factors[name] == 1 else values * np.float64(self.factors[name])

    def _observables_of(self, rows: pa.RecordBatch, at: Array | None) -> Array:
        columns = [self._found[name] for name in self.observables]
        factors = [self.factors[name] for name in self.observables]
        if self._widths is not None:
            values = self.table.matrix(rows, dict(zip(columns, self._widths, strict=True)), at)
            values *= np.repeat(factors, self._widths).astype(values.dtype)
            return values
        by_column = np.empty((len(columns), len(rows) if at is None else len(at)))
        for row, column, factor in zip(by_column, columns, factors, strict=True):
            np.multiply(self.table.numbers(rows, column, at), np.float64(factor), out=row)
        return by_column.T

    # The selection

    def meets(self, condition: Expression, rows: pa.RecordBatch) -> Array:
        """Which rows meet a condition on columns that this stream reads."""
        return condition.holds(
            lambda name: self._values(rows, name),
            lambda name: rows[self._found[name]].to_numpy(zero_copy_only=False),
        )

    def _resolve_selection(self) -> tuple[Expression | None, list[Expression]]:
        """What is applied, and the optional conditions that cannot be."""
        text, required = self.steps.select, conditions_of(self.steps.select)
        optional = conditions_of(self.steps.select_if_present)
        possible = [condition for condition in optional if all(map(self.has, condition.names))]
        if possible:
            text = all_of([*required, *possible])
        selection = Expression(text) if text and (required or possible) else None
        for name in selection.names if selection else ():
            advice = "add --select none if its events are selected already"
            self._require(name, f"the selection {text!r}", advice)
        return selection, [condition for condition in optional if condition not in possible]

    # The weights

    def _resolve_weights(self) -> tuple[str | None, list[str]]:
        """The column that is used, and those that must not vary if none was named."""
        name = self.steps.weights
        if name is None and not self.table.run.reweighted:
            unused = _in_any_file("weight", self.table)
            return None, [column for column in unused if column not in self._found.values()]
        if name is None or (_is_none(name) and not self.has(name)):
            return None, []
        advice = "name another with --weights, or add --weights none if each event counts once"
        return self._require(name, "the weighting", advice), []

    def _weights_of(self, rows: pa.RecordBatch, at: Array | None) -> Array:
        label = self.table.label
        for column in self._unused_weights:
            values = self.table.numbers(rows, column, at, finite=False)
            values = values[np.isfinite(values)]
            if len(values) and np.any(values != self._seen_weights.setdefault(column, values[0])):
                raise InputError(
                    f"{label} has a column {column}: add --weights {column}, or --weights none to "
                    "count every event once"
                )
        if self.weights is None:
            return np.ones(len(rows) if at is None else len(at))
        weights = self.table.numbers(rows, self.weights, at).astype(float)
        if weights.min(initial=0) < 0:
            raise InputError(f"{label}: column {self.weights!r} is negative, and no weight can be")
        return weights

    # What the user is told

    @property
    def notes(self) -> list[str]:
        """What the latest pass did, and which steps could not be taken."""
        count, notes = self.count, list(self.table.notes)
        if missed := count["missed"]:
            notes.append(f"{missed:,} events are left out, since their nuclei did not react.")
        if self.selection:
            offered = count["rows"] - missed
            passed = offered - count["unselected"]
            notes.append(
                f"The selection {self.selection.text} kept {passed:,} of {offered:,} events."
            )
        for condition in self._skipped:
            lacking = listing([name for name in condition.names if not self.has(name)])
            notes.append(f"The condition {condition.text} is not applied: there is no {lacking}.")
        if marked := count["marked"]:
            notes.append(f"{marked:,} events are left out, since an observable has no value.")
        if repeated := count["repeated"]:
            notes.append(f"{repeated:,} rows repeat an earlier row's event, and are left out.")
        if (uncorrected := count["uncorrected"]) and self.steps.correction:
            columns = " or ".join(self.steps.correction.columns)
            notes.append(
                f"{uncorrected:,} event(s) get no class, since their {columns} is bad or was not "
                "fitted."
            )
        return notes

    def require_events(self) -> None:
        """Refuse a table of which the latest pass has kept nothing."""
        if self.count["kept"] and not self._total_weight:
            raise InputError(f"{self.table.label}: every weight in {self.weights!r} is 0")
        if self.count["kept"]:
            return
        cause = "it has no rows"
        if self.count["rows"]:
            cause = f"none of its {self.count['rows']:,} events is left. {' '.join(self.notes)}"
        raise InputError(f"{self.table.label} gives no events: {cause}".rstrip("."))


def _is_none(word: str) -> bool:
    return plain(word) == NONE


def column_of(table: Table, name: str, steps: Steps | None = None) -> str | None:
    """The table's column for a `name`, which may differ from it in letter case and in unit."""
    if steps is not None:
        name = next((other for x, other in steps.names.items() if same_name(x, name)), name)
    spellings = [x for x in (name, bare_name(name)) if matches(x, table.names)]
    return table.find(spellings[0]) if spellings else None


def conditions_of(select: str | None) -> list[Expression]:
    """The conditions that a selection joins with `and`."""
    return [] if select is None or _is_none(select) else Expression(select).conditions()


def _in_any_file(role: Role, table: Table) -> list[str]:
    """The columns with a `role`. One that only some of the files have is refused on reading."""
    return next(filter(None, (columns_for(role, part.names) for part in [table, *table.parts])), [])


def _in_place(values: Array, at: Array | None, rows: int) -> Array:
    """The `values` of the rows `at`, among zeros for all other rows."""
    if at is None:
        return values
    whole = np.zeros_like(values, shape=(rows, *values.shape[1:]))
    whole[at] = values
    return whole
