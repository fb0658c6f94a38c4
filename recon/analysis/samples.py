"""Measured data under a result, and simulations with known b that take the same steps."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from impaqmd.errors import InputError
from impaqmd.expressions import Expression, all_of
from impaqmd.files.memory import memory_table
from impaqmd.files.names import listing, matches
from impaqmd.files.roles import columns_for, role_of
from impaqmd.files.run import Run
from impaqmd.files.table import Table
from impaqmd.progress import progress
from impaqmd.recon.analysis.options import CompareOptions, UnfoldOptions
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import is_count
from impaqmd.recon.path.gather import survey, true_b
from impaqmd.recon.path.steps import NONE, Batch, EventStream, Steps, column_of, conditions_of
from impaqmd.recon.read.data import Histogram
from impaqmd.recon.read.formats.tabulated import as_bins
from impaqmd.recon.read.reader import open_data, open_events
from impaqmd.recon.result.folder import load_result
from impaqmd.recon.result.prediction import classify_events, steps_of
from impaqmd.recon.result.result import Result
from impaqmd.recon.spectrum.measured import finite_edges

_MOST_COLUMNS = 60
_LARGEST = 1e100  # The squares of larger values, summed over events, would overflow.
_BINS = 40  # In the distribution of a column.
_DRAWN = 4000  # Events that are drawn from a histogram, to compare it with the data of the fit.
_NEGLIGIBLE = 0.02  # The share of the events at one b that may be lost, or be misses. By hand.


class ClassifiedPart(NamedTuple):
    """Some events, or bins, that have a class."""

    observables: Array  # Shape (events, observables), corrected as the result asks.
    labels: Array
    values: Array  # Shape (columns, events). A missing value is NaN.
    weights: Array
    variances: Array


def usable_result(result: Any) -> Result:
    """A reconstruction that has classes in fm, given itself or its folder."""
    result = load_result(result) if isinstance(result, str | os.PathLike) else result
    if not isinstance(result, Result):
        raise InputError("give the result of reconstruct, or its folder")
    if not result.is_usable():
        raise InputError(f"the reconstruction cannot be used: {result.status}")
    if result.b_unit != "fm":
        raise InputError("the classes are not in fm: reconstruct with --sigma or --b-max")
    return result


def _open_simulations(simulations: Any, truth: str) -> dict[str, Table]:
    """By their labels, from one table, a list of them or a mapping from their labels."""
    if isinstance(simulations, Mapping) and not matches(truth, list(map(str, simulations))):
        return {str(label): open_events(table) for label, table in simulations.items()}
    tables = simulations if isinstance(simulations, list | tuple) else [simulations]
    whole = [
        str(table) if isinstance(table, str | os.PathLike) else f"simulation {k + 1}"
        for k, table in enumerate(tables)
    ]
    short = [Path(label).name.removesuffix(".parquet") for label in whole]
    labels = short if len(set(short)) == len(short) else whole
    return dict(zip(labels, map(open_events, tables), strict=True))


class Measurement:
    """Some columns of the data, which take the result's steps, and the simulations' tables."""

    def __init__(self, options: CompareOptions | UnfoldOptions) -> None:
        self.result = result = usable_result(options.result)
        self._options, self.notes = options, list[str]()
        self.simulations = _open_simulations(options.simulations, options.truth)
        self.table = table = self._open_table()  # None for a histogram.
        pairs = [word.partition("=") for word in options.columns or ()]
        in_simulations = {name.strip(): (other or name).strip() for name, _, other in pairs}
        columns = list(in_simulations)
        if isinstance(options, CompareOptions):
            if not self.simulations:
                raise InputError("give at least one simulation")
            columns = columns or (table and self._shared_columns(table)) or [*result.observables]
        if not 0 < len(columns) <= _MOST_COLUMNS:
            raise InputError(f"name from 1 to {_MOST_COLUMNS} columns with --columns")
        self.columns = columns = list(map(table.find, columns) if table else columns)
        if twice := [name for name in columns if columns.count(name) > 1]:
            raise InputError(f"--columns names {twice[0]!r} twice")
        if result.pile_up > 0:
            self.notes.append(f"The data keep their {result.pile_up:.2%} of pile-up.")

        stored = steps_of(result)
        steps, of_the_fit = stored.overridden(options), conditions_of(stored.select)
        self._stream = stream = table and EventStream(table, steps, result.observables, columns)
        if stream:
            samples = survey(stream)
            self.edges = [_even_edges(name, values) for name, values in samples.items()]
            self.notes += _missing_value_notes(stream.steps, samples, "the events")
            steps = replace(stream.steps, units=stream.units)
        else:
            self.edges = self._read_histogram(steps)
        self.units = {name: stream.units[name] if stream else "" for name in columns}

        applied = stream.selection.conditions() if stream and stream.selection else []
        # Data that lack the columns of a stored condition must have been selected beforehand.
        before = [x for x in of_the_fit if not table or steps.lacking(table, x.names)]
        select = all_of(applied + before)
        self._steps = replace(steps, select=select, select_if_present=None, names=in_simulations)
        self._new_conditions = [x for x in applied if x.text not in {y.text for y in of_the_fit}]

    def simulation(self, table: Table, label: str, *, select_last: bool = False) -> "Simulation":
        """One that repeats these steps. Conditions that the fit did not have may come last."""
        last, truth = self._new_conditions if select_last else (), self._options.truth
        return Simulation(self.result, table, label, self._steps, truth, self.columns, last)

    def parts(self) -> Iterator[ClassifiedPart]:
        """All data that have a class. Those of another gain or beam are refused at the end."""
        total = 0.0
        for part in self._events(self._stream) if self._stream else [self._bins]:
            at = np.flatnonzero((part.labels >= 0) & (part.weights > 0))
            if len(at) < len(part.labels):
                part = ClassifiedPart(part.observables[at], *(x.take(at, -1) for x in part[1:]))
            total += part.weights.sum()
            yield part
        if not total:
            first = self.result.observables[0]
            raise InputError(f"none of the data has a value of {first} that lies in a class")

    def _open_table(self) -> Table | None:
        options, names = self._options, self.result.observables
        stored = "events" if self.result.options.get("contents") == "events" else None
        with suppress(InputError):  # Reading the data as a histogram will say what is wrong.
            table = open_events(options.data, names)
            if not as_bins(table, names, None, options.weights, options.contents or stored):
                return table
        return None

    def _shared_columns(self, data: Table) -> list[str]:
        """The measured columns of numbers that all tables have. Those that some lack get a note."""
        options, numeric = self._options, []
        unwanted = options.truth, options.weights or self.result.options.get("weights") or ""
        for name in data.names:
            if role_of(name) is None and not any(matches(other, [name]) for other in unwanted):
                with suppress(InputError, StopIteration):
                    data.numbers(next(data.batches([name])), name, finite=False)
                    numeric.append(name)
        for label, table in self.simulations.items():
            if absent := listing(Steps().lacking(table, numeric)):
                self.notes.append(f"Not compared, since {label} has no such column: {absent}.")
        return [x for x in numeric if all(column_of(y, x) for y in self.simulations.values())]

    def _events(self, stream: EventStream) -> Iterator[ClassifiedPart]:
        classified = classify_events(self.result, stream, unchecked=self._options.unchecked)
        with progress("Sorting", stream.table.rows) as advance:
            for batch, labels, _ in classified:
                values, weights = np.array(list(batch.columns.values()), float), batch.weight
                yield ClassifiedPart(batch.observables, labels, values, weights, weights**2)
                advance(len(labels))
        self.notes += stream.notes

    def _read_histogram(self, steps: Steps) -> list[Array]:
        """Put each bin's contents at its centre, and give the edges of the columns."""
        result, options, stored = self.result, self._options, self.result.options.get("contents")
        contents = options.contents or (None if stored == "events" else stored)
        others = [name for name in self.columns if not matches(name, result.observables)]
        names = [*result.observables, *others]
        data = open_data(options.data, names, weights=options.weights, contents=contents)
        if not isinstance(data, Histogram):
            raise InputError("these data may be a histogram: add --contents events if they are not")
        if result.correction:
            raise InputError("the result corrects for drifts: give events, not a histogram")
        replace(steps, weights=options.weights).refuse_for_histogram()  # It has the stored weights.

        cells, edges = np.nonzero(data.contents > 0), list(map(finite_edges, data.edges))
        low = np.array([x[k] for x, k in zip(edges, cells, strict=True)])
        high = np.array([x[k + 1] for x, k in zip(edges, cells, strict=True)])
        centres, weights = (low + high) / 2, data.contents[cells]
        for name, row in zip(result.observables, centres, strict=False):
            weights[np.isin(row, steps.marks_of(name))] = 0
        per_event = weights.sum() / (result.options.get("events") or np.inf)
        variances = weights * per_event if data.variances is None else data.variances[cells]
        if data.variances is None and not variances.any():
            self.notes.append("The histogram has no errors, so the data have no statistical error.")

        random = np.random.default_rng(0)
        drawn = random.choice(len(weights), _DRAWN, p=weights / weights.sum())
        events = random.uniform(low[:, drawn], high[:, drawn])
        events = np.where(np.array(data.integer)[:, None], np.rint(events), events)
        sample = memory_table("a sample of the histogram", dict(zip(names, events, strict=True)))
        list(self._events(EventStream(sample, Steps(), result.observables)))  # It checks the gain.

        observables, axes = centres[: len(result.observables)].T, [*map(data.index, self.columns)]
        labels = result.usable_classifier().label(observables, result.kernel)
        self._bins = ClassifiedPart(observables, labels, centres[axes], weights, variances)
        return [edges[k] for k in axes]


@dataclass(eq=False)
class Simulation:
    """The events of a table that are like the data: selected, and within the range of the classes.

    An event that fails a condition of the `subset` keeps its place among the others, and has no
    value in any column.
    """

    result: Result
    table: Table
    label: str
    steps: Steps  # Those that the data have taken. One that the table cannot take gets a note.
    truth: str
    columns: Sequence[str] = ()  # Those that will be asked for, by the data's names.
    subset: Sequence[Expression] = ()  # The conditions that are to hold only within the classes.
    weights: str | None = None  # A column, or "none". Default: the data's, or any that is named so.

    def __post_init__(self) -> None:
        result, table, steps = self.result, self.table, self.steps
        assert result.seen is not None
        self.truth = table.find(self.truth)
        self.remarks = notes = list[str]()
        self._require(self.columns)
        of_data = Run.from_metadata(result.seen.origin)
        if difference := of_data.other_conditions(table.run, physics=False):
            notes.append(f"It is not like the data: {difference}.")
        elif table.run.detector == [] and of_data.detector is None:
            notes.append("It went through no detector, and measured data did.")

        absent = steps.lacking(table, result.observables)
        observables = [name for name in result.observables if name not in absent]
        if result.observables[0] in absent and result.normalisation.threshold is not None:
            notes.append(f"The threshold is not applied: there is no {absent[0]}.")
        absent = steps.lacking(table, steps.correction.columns) + absent if steps.correction else []
        if absent:
            notes.append(f"It is not corrected: there is no {listing(absent)}.")
            steps = replace(steps, correction=None)
        self.subset = [x for x in self.subset if not steps.lacking(table, x.names)]
        conditions = conditions_of(steps.select) + conditions_of(steps.select_if_present)
        select = all_of(x for x in conditions if x.text not in {y.text for y in self.subset})
        weights = self.weights or self._own_weights()
        steps = replace(steps, select=None, select_if_present=select, weights=weights)

        self._stream = stream = EventStream(table, steps, observables, self.columns)
        if stream.weights:
            notes.append(f"It is weighted by its column {weights}.")
        if observables or self.columns:
            samples = survey(stream)
            notes += _missing_value_notes(stream.steps, samples, "its events")
        # Up to this b [fm], it holds the same kind of events as the data.
        self.reach, why = min([(np.inf, ""), *self._limits_of_b(of_data)])
        self._why_short = f"It is used only up to b = {self.reach:.1f} fm: {why}." if why else ""

    @property
    def notes(self) -> list[str]:
        """What the user should know, once it has been read."""
        notes = [*self.remarks, self._why_short, *self._stream.notes]
        return [f"{self.label}: {note}" for note in notes if note]

    def refusal(self, cause: object) -> InputError:
        """An error that also says why its range of b was cut short, if it was."""
        return InputError(f"{self.label}: {cause}. {self._why_short}".rstrip(". "))

    def batches(
        self, columns: Sequence[str] = (), keep: Sequence[str] = ()
    ) -> Iterator[tuple[Batch, Array]]:
        """Every batch, with the b of the rows that it keeps."""
        also = [self.truth, *(name for condition in self.subset for name in condition.names)]
        self._stream = replace(self._stream, columns=columns, also=also, keep=keep)
        for batch in self._stream.whole_pass(f"Reading {self.label}"):
            yield batch, true_b(self.table, batch, self.truth)

    def parts(self, columns: Sequence[str] = ()) -> Iterator[tuple[slice, Array, Array, Array]]:
        """The events that are used, always in one order: their place in it, b, weights and values.

        The values, of shape (columns, events), are those of its own columns, or of these others.
        """
        stop = 0
        for batch, b in self.batches(columns or self.columns):
            used = self._inside(batch) & (b < self.reach) & (batch.weight[batch.at] > 0)
            rows = np.flatnonzero(batch.kept)[used]
            values = np.array([column.take(rows) for column in batch.columns.values()], float)
            for condition in () if columns else self.subset:
                values[:, ~self._stream.meets(condition, batch.rows)[rows]] = np.nan
            start, stop = stop, stop + len(rows)
            yield slice(start, stop), b[used], batch.weight[rows], values
        if not stop:
            raise self.refusal("it has no events within the range of the classes")

    def scored(self, score: Callable[[Array], Array]) -> Array:
        """Each event's b, its weight, and the `score` of its observables (events, observables)."""
        self._require(self.result.observables)
        parts = self.parts(self.result.observables)
        return np.hstack([np.array([b, w, score(x.T)], "f4") for _, b, w, x in parts if len(b)])

    def _require(self, names: Sequence[str]) -> None:
        if absent := self.steps.lacking(self.table, names):
            raise InputError(
                f"{self.table.label} has no column for {absent[0]!r}: it has "
                f"{listing(self.table.names)}; name it with --columns {absent[0]}=ITS_NAME"
            )

    def _inside(self, batch: Batch) -> Array:
        """Which of the kept rows lie between the result's threshold and its upper limit."""
        if self.result.observables[0] not in self._stream.observables:
            return batch.kept[batch.at]
        return self.result.usable_classifier().inside(batch.observables[batch.at, 0])

    def _own_weights(self) -> str:
        if self.table.run.reweighted:
            return NONE  # They only change its distribution of b, which is set anew.
        same = column_of(self.table, self.steps.weights or NONE, self.steps)
        weights = [same] if same else columns_for("weight", self.table.names) or [NONE]
        if len(weights) > 1:
            raise InputError(f"{self.label} has weights in {listing(weights)}: keep only one")
        return weights[0]

    def _limits_of_b(self, of_data: Run) -> Iterator[tuple[float, str]]:
        """Each b beyond which it has other events than the data have, with the reason."""
        run, result, rule = self.table.run, self.result, self.result.usable_classifier()
        if run.geometry and not run.trials and not columns_for("reacted", self.table.names):
            reacting = result.geometry.prior[1:] / result.b[1:]
            fading = float(result.b[1:][reacting >= (1 - _NEGLIGIBLE) * reacting[0]][-1])
            if fading < (run.geometry.b_max or np.inf):
                yield fading, "it has no column reacted to tell the misses, so simulate it again"

        trigger, own = ((x.settings.get("acceptance") or {}).get("trigger") for x in (run, of_data))
        if not trigger or trigger == own or run.rows == run.generated:
            return
        first = column_of(self.table, result.observables[0], self.steps)
        for name, least in trigger.items():
            covered = name == first and not rule.rising and (rule.threshold or 0) > least - 1
            if covered or name not in self.table.names:
                continue
            # Where events that barely fired the trigger enter the classes, others were lost.
            pieces = [[b, x.columns[name][x.at], self._inside(x)] for x, b in self.batches([name])]
            b, values, inside = np.hstack(pieces)
            barely = values <= np.quantile(values, _NEGLIGIBLE, method="lower")
            if inside[barely].mean() > _NEGLIGIBLE:
                start = float(np.quantile(b[barely & (inside > 0)], _NEGLIGIBLE))
                yield start, f"its trigger {name} >= {least:g} loses events that the classes hold"


def shuffled_order(*keys: Array) -> Array:
    """As `np.lexsort`, with ties in an order that is random, and always the same."""
    order = np.random.default_rng(0).permutation(len(keys[0]))
    return order[np.lexsort([key[order] for key in keys])]


def _missing_value_notes(steps: Steps, samples: dict[str, Array], events: str) -> list[str]:
    """How often each column of a survey's `samples` has no value, among these `events`."""
    notes = []
    for name, column in samples.items():
        marks = "".join(f" or is {mark:.10g}" for mark in steps.marks_of(name))
        if (share := np.mean(~np.isfinite(column))) or marks:
            notes.append(f"{name} is missing{marks} in {share:.2%} of {events}: no mean has those.")
    return notes


def _even_edges(name: str, values: Array) -> Array:
    """Even bins over nearly all of a column's values. Those of a count hold whole numbers."""
    if not len(values := values[np.isfinite(values)]):
        raise InputError(f"the data's column {name!r} holds no numbers")
    if (largest := np.abs(values).max()) > _LARGEST:
        raise InputError(f"the data's {name} reaches {largest:g}, which is no measurement")
    low, *inner, high = np.quantile(values, [0.001, 0.05, 0.95, 0.999], method="nearest")
    if reach := np.ptp(inner):  # A long tail must not squeeze the bulk into one bin.
        low, high = max(low, inner[0] - reach), min(high, inner[1] + reach)
    if low == high or is_count(values):
        step = np.ceil((high - low + 1) / _BINS)
        return low - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1)
    return np.linspace(low, high, _BINS + 1)
