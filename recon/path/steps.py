"""The one path from a table to selected, weighted events. Every command takes it.

`EventStream._take_steps` takes each batch through the steps of docs/reference/path.md. Marks that
nobody stated, and repeated events, show only in the whole table, so `gather.py` finds them.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.expressions import (
    NONE,
    Definition,
    Expression,
    all_of,
    conditions_of,
    definitions_of,
    is_true,
)
from impaqmd.files.names import columns_for, listing, matches, plain
from impaqmd.files.table import Rows, Table, to_arrow
from impaqmd.progress import progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import StepOptions
from impaqmd.recon.correct.correction import Correction
from impaqmd.recon.path.marks import stated_marks
from impaqmd.recon.path.units import bare_name, conversion, same_name, twins_among, unit_in_name

LEFT_OUT = {
    "missed": "{:,} events are left out, since their nuclei did not react.",
    "marked": "{:,} events are left out, since an observable has no value.",
    "repeated": "{:,} rows repeat an earlier row's event, and are left out.",
    "uncorrected": "{:,} event(s) get no class, since their {} is bad or was not fitted.",
}


@dataclass(frozen=True, kw_only=True)
class Steps(StepOptions):
    """All that is done to a table's rows. A result or a model keeps its own."""

    select_if_present: str | None = None  # Conditions that are skipped where a column is lacking.
    reselected: Set[str] = frozenset()  # The columns of a later selection, as it spells them.
    twins: Set[str] = frozenset()  # Columns that only their spelling tells apart, such as Z and z.
    names: Mapping[str, str] = field(default_factory=dict)  # The table's own, where they differ.
    units: Mapping[str, str] = field(default_factory=dict)  # Those that columns are converted to.
    correction: Correction | None = None
    reactions_only: bool = True  # A class holds reactions only, but a miss has a b too.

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
        """With a later command's options. A selection replaces the conditions on its columns."""
        marks = [*(self.marks or ()), *(options.marks or ())]
        define = [x.text for x in (self.definitions | definitions_of(vars(options))).values()]
        steps = replace(replace(self, **Steps.of(options).stored()), marks=marks, define=define)
        if names := {name for new in conditions_of(options.select) for name in new.names}:
            # Only a table shows whether another spelling means the same column.
            others = all_of(x for x in conditions_of(self.select) if names.isdisjoint(x.names))
            return replace(steps, select_if_present=others, reselected=names)
        return steps if conditions_of(steps.select) else replace(steps, select=None)

    def without(self, *columns: str) -> Self:
        """These steps, less the selection's conditions on any of the `columns`."""
        kept = [x for x in conditions_of(self.select) if not self.overlap(x.names, columns)]
        return replace(self, select=all_of(kept))

    def overlap(self, names: Iterable[str], others: Iterable[str]) -> bool:
        """Whether one of the `names` means the same column as one of the `others`."""
        return any(same_name(*pair, self.twins) for pair in product(names, others))

    def entry_for(self, name: str, entries: Mapping[str, str]) -> str:
        """The entry for the column `name`, or else for another spelling of it, or else no text."""
        alike = (x for other, x in entries.items() if x and same_name(other, name, self.twins))
        return entries[name] if name in entries else next(alike, "")

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        return definitions_of(vars(self))

    def defined_in(self, table: Table) -> dict[str, Definition]:
        """The definitions of the columns that a table lacks and can give, each after its inputs."""
        usable, own = dict[str, Definition](), Steps(names=self.names, twins=self.twins)

        def is_ready(definition: Definition) -> bool:
            return all(matches(x, usable) for x in own.lacking(table, definition.expression.names))

        waiting = [x for x in self.definitions.values() if not x.expression.needs_particles]
        waiting = [x for x in waiting if own.lacking(table, [x.name])]
        while ready := next(filter(is_ready, waiting), None):
            usable[ready.name] = ready
            waiting.remove(ready)
        return usable

    def find(self, table: Table, name: str, step: str = "is needed") -> str:
        """The column, or the definition, that a user means by `name`."""
        if column := column_of(table, name, self):
            return column
        cause = f"{table.label} has no column {name!r}, which {step}"
        for meant in matches(name, self.definitions)[:1]:
            needed = listing(self.lacking(table, self.definitions[meant].expression.names))
            cause += f". Its definition needs {needed or 'particles: give it to observe'}"
        raise InputError(f"{cause}. It has {listing(table.names)}")

    def lacking(self, table: Table, names: Iterable[str]) -> list[str]:
        return [name for name in names if column_of(table, name, self) is None]

    def marks_of(self, name: str) -> list[float]:
        return stated_marks(self.marks, name, self.twins) or []

    def refuse_for_histogram(self) -> None:
        for option, said in (("--select", self.select), ("--weights", self.weights)):
            if plain(said or NONE) != NONE:
                raise InputError(
                    f"the data are a histogram, and {option} needs a list of events: add {option} "
                    "none if the histogram was filled accordingly"
                )


class Batch(NamedTuple):
    """Some rows of a table. All stay in their places, whether they are kept or not."""

    rows: pa.RecordBatch  # As they were read.
    start: int  # The number of rows before these.
    observables: Array  # Shape (rows, observables). Only those of the kept rows mean anything.
    uncorrected: Array  # The same before the corrections.
    columns: dict[str, Array]  # The further columns, with NaN for no value.
    kept: Array
    weight: Array  # It is 0 where a row is not kept.

    @property
    def at(self) -> Rows:
        """The kept rows, as an index. It copies nothing if all are kept."""
        return slice(None) if self.kept.all() else np.flatnonzero(self.kept)


@dataclass(eq=False)
class EventStream:
    """A table's batches on their way through the steps. Each pass reads the table once."""

    table: Table
    steps: Steps
    observables: Sequence[str] = ()  # Every kept event must have a value in these columns.
    columns: Sequence[str] = ()  # These may lack a value.
    also: Sequence[str] = ()  # These are only to be in each batch's `rows`.
    keep: Sequence[str] = ()  # Likewise, but with one type throughout, to be written out again.
    widths: Sequence[int] | None = None  # The numbers in each observable, if some are lists.
    repeated: Array | None = None  # Which rows repeat an earlier event, as a survey has found.

    def __iter__(self) -> Iterator[Batch]:
        self.count.clear()
        self._total_weight, self._first_weight = 0.0, dict[str, float]()
        needed = [*self.sources.values(), *self._reacted, *self._unused_weights]
        needed = [column for column in needed if column not in self.defined]
        keep = [name for name in self.keep if name in self.table.names]
        defined = [name for name in self.keep if name not in keep]
        for rows in self.table.batches(needed, [*keep, *self.inputs(defined)]):
            batch = self._take_steps(rows)
            self.count.update(rows=len(rows), kept=int(np.count_nonzero(batch.kept)))
            self._total_weight += batch.weight.sum()
            yield batch

    def _take_steps(self, rows: pa.RecordBatch) -> Batch:
        start, kept = self.count["rows"], np.ones(len(rows), bool)

        def keep_only(passes: Array, otherwise: str) -> None:
            self.count[otherwise] += int(np.count_nonzero(kept & ~passes))
            kept[~passes] = False

        for name, definition in self.defined.items():
            rows = rows.append_column(name, self._defined_column(definition.expression, rows))
        for column in self._reacted:
            keep_only(self.table.numbers(rows, column) != 0, "missed")
        if self.selection:
            keep_only(self.meets(self.selection, rows), "unselected")
        for name in filter(self._has_marks, self.observables):
            keep_only(np.isfinite(self._values(rows, name)), "marked")
        if self.repeated is not None:
            keep_only(~self.repeated[start : start + len(rows)], "repeated")

        at = slice(None) if kept.all() else np.flatnonzero(kept)
        weight = self._weights(rows, at, kept)
        observables = uncorrected = self._observables(rows, at)
        columns = {name: self._values(rows, name) for name in self.columns}
        if correction := self.steps.correction:
            conditions = np.array([self._values(rows, name) for name in correction.columns], float)
            observables = correction.apply(uncorrected, conditions.T)
            keep_only(np.isfinite(observables[:, 0]), "uncorrected")
            weight *= kept
            for name, values in zip(self.observables, observables.T, strict=False):
                columns |= {x: values for x in columns if self.sources[x] == self.sources[name]}
        return Batch(rows, start, observables, uncorrected, columns, kept, weight)

    def __post_init__(self) -> None:
        """Find the columns that each step needs, so that a lack is refused before any reading."""
        table, steps = self.table, self.steps
        self.steps = steps = replace(steps, twins=steps.twins | twins_among(table.names))
        self.count = Counter[str]()  # Of the latest pass: rows, kept, and those left out, by cause.
        self.sources: dict[str, str] = {}  # The table's column for each name that is read.
        self.units: dict[str, str] = {}  # The unit that each is given in.
        self.factors: dict[str, float] = {}  # What takes it to that unit.
        self.defined: dict[str, Definition] = {}  # Those of the columns that the table lacks.
        self.require([*self.observables, *self.columns, *self.also])
        self.require(name for name in self.keep if name not in table.names)

        # A column that only some of the files have is refused on reading.
        names = dict.fromkeys(name for part in table.parts or [table] for name in part.names)
        self._reacted = columns_for("reacted", names)[:1] if steps.reactions_only else []

        optional, later = conditions_of(steps.select_if_present), steps.reselected
        optional = [x for x in optional if not steps.overlap(set(x.names) - later, later)]
        self._skipped = [x for x in optional if steps.lacking(table, x.names)]
        text = all_of(x for x in conditions_of(steps.select) + optional if x not in self._skipped)
        self.selection = Expression(text) if text else None
        advice = f"the selection {text!r} needs: add --select none if it was made already"
        self.require(self.selection.names if self.selection else (), advice)

        self.weights = None if plain(steps.weights or NONE) == NONE else steps.weights
        advice = "the weighting needs: add --weights none if each event counts once"
        self.require(filter(None, [self.weights]), advice)
        is_unasked = steps.weights is None and not table.run.reweighted
        unasked = [*names, *steps.defined_in(table)] if is_unasked else ()
        self._unused_weights = [x for x in columns_for("weight", unasked) if x not in self.sources]
        self.require(name for name in self._unused_weights if name not in names)
        self.require(steps.correction.columns if steps.correction else (), "the correction needs")

    def require(self, names: Iterable[str], step: str = "is needed") -> None:
        """Find the columns of these `names` and their units, and read them in every later pass."""
        table, steps = self.table, self.steps
        exact = set() if steps.names else set(table.names)  # A model may have thousands.
        for name in names:
            if name in self.sources:
                continue
            column = name if name in exact else steps.find(table, name, step)
            stated = table.run.units.get(column) or unit_in_name(column)
            if column not in table.names:
                _, unit, expression = definition = steps.definitions[column]
                self.require(expression.names)
                self.defined[column] = definition
                stated = unit or self.units.get(expression.term, "")  # A copy has the same unit.
            self.sources[name] = column
            self.units[name] = steps.entry_for(name, steps.units) or unit_in_name(name) or stated
            self.factors[name] = conversion(name, stated, self.units[name], table.label)

    def inputs(self, names: Iterable[str]) -> list[str]:
        """The table's own columns that some of the names which it reads are made of."""
        columns = dict.fromkeys(self.sources[name] for name in names)
        for column, definition in reversed(self.defined.items()):
            if column in columns:
                columns |= dict.fromkeys(self.sources[x] for x in definition.expression.names)
        return [column for column in columns if column not in self.defined]

    def meets(self, condition: Expression, rows: pa.RecordBatch) -> Array:
        return is_true(self._evaluate(condition, rows))

    def _defined_column(self, expression: Expression, rows: pa.RecordBatch) -> pa.Array:
        """A column that only gets another name stays as it is, even if it holds lists or text."""
        copied = expression.term
        if copied in self.sources and self.factors[copied] == 1 and not self._has_marks(copied):
            return rows[self.sources[copied]]
        return to_arrow(self._evaluate(expression, rows))

    def _has_marks(self, name: str) -> bool:
        """Whether a column, or one that it is made of, has values that stand for none."""
        inputs = self.inputs([name]) if self.defined else ()
        return any(map(self.steps.marks_of, [name, *inputs]))

    def _evaluate(self, expression: Expression, rows: pa.RecordBatch) -> Array:
        numbers = partial(self._values, rows)
        return expression.evaluate(numbers, lambda name: rows[self.sources[name]].to_numpy(False))

    def _values(self, rows: pa.RecordBatch, name: str) -> Array:
        """A column in its unit, with NaN for no value."""
        values = self.table.numbers(rows, self.sources[name], finite=False)
        if marks := self.steps.marks_of(name):
            values = np.where(np.isin(values, marks), np.nan, values)
        return values if self.factors[name] == 1 else values * np.float64(self.factors[name])

    def _observables(self, rows: pa.RecordBatch, at: Rows) -> Array:
        """Only the kept rows, which are `at` these places, must hold numbers."""
        columns = [self.sources[name] for name in self.observables]
        factors = np.repeat([self.factors[name] for name in self.observables], self.widths or 1)
        if self.widths:
            widths = dict(zip(columns, self.widths, strict=True))
            values: Array = self.table.matrix(rows, widths, at)
        else:
            values = np.empty((len(rows if isinstance(at, slice) else at), len(columns)), order="F")
            for k, column in enumerate(columns):
                values[:, k] = self.table.numbers(rows, column, at)
        if np.any(factors != 1):
            values *= factors
        if len(values) == len(rows):
            return values
        whole = np.zeros_like(values, shape=(len(rows), values.shape[1]))
        whole[at] = values
        return whole

    def _weights(self, rows: pa.RecordBatch, at: Rows, kept: Array) -> Array:
        table, weights = self.table, kept.astype(float)
        for column in self._unused_weights:
            values = table.numbers(rows, column, at, finite=False)
            values = values[np.isfinite(values)]
            if len(values) and np.any(values != self._first_weight.setdefault(column, values[0])):
                advice = f"add --weights {column}, or --weights none to count every event once"
                raise InputError(f"{table.label} has a column {column}: {advice}")
        if name := self.weights:
            weights[at] = table.numbers(rows, self.sources[name], at)
            if weights.min(initial=0) < 0:
                raise InputError(f"{table.label}: {name!r} is negative, as no weight can be")
        return weights

    def whole_pass(self, label: str = "Reading") -> Iterator[Batch]:
        """A pass that shows its progress, and refuses a table of which it keeps nothing."""
        with progress(label, self.table.rows) as advance:
            for batch in self:
                yield batch
                advance(len(batch.rows))
        self.require_events()

    def require_events(self) -> None:
        """Refuse a table of which the latest pass has kept nothing."""
        rows, cause = self.count["rows"], f"every weight in {self.weights!r} is 0"
        if not self.count["kept"]:
            cause = f"none of its {rows:,} events is left. {' '.join(self.notes)}"
        if not self._total_weight:
            cause = cause.rstrip(". ") if rows else "it has no rows"
            raise InputError(f"{self.table.label} gives no events: {cause}")

    @property
    def notes(self) -> list[str]:
        """What the latest pass did, and which steps could not be taken."""
        count, notes, correction = self.count, list(self.table.notes), self.steps.correction
        conditions = " or ".join(correction.columns if correction else ())
        notes += [text.format(count[x], conditions) for x, text in LEFT_OUT.items() if count[x]]
        if self.selection:
            offered = count["rows"] - count["missed"]
            passed = f"{offered - count['unselected']:,} of {offered:,}"
            notes.append(f"The selection {self.selection.text} kept {passed} events.")
        for name in self.steps.definitions:
            if name in self.sources.keys() - self.defined.keys() - self.table.run.units.keys():
                notes.append(f"The table has its own {name}, so the definition of it is not used.")
        for condition in self._skipped:
            names = listing(self.steps.lacking(self.table, condition.names))
            notes.append(f"The condition {condition.text} is not applied: there is no {names}.")
        return notes


def column_of(table: Table, name: str, steps: Steps | None = None) -> str | None:
    """The table's column for a `name`, or else the name of a definition that it can be given."""
    name = (steps and steps.entry_for(name, steps.names)) or name
    spellings = [x for x in (name, bare_name(name)) if matches(x, table.names)]
    if spellings and same_name(table.find(spellings[0]), name, steps.twins if steps else set()):
        return table.find(spellings[0])
    defined = steps.defined_in(table) if steps and steps.define else ()
    return next(iter(matches(bare_name(name), defined)), None)
