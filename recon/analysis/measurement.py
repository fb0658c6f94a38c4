"""Measured data under a result: columns of events, or axes of a histogram, with their classes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from impaqmd.errors import InputError
from impaqmd.expressions import all_of
from impaqmd.files.memory import memory_table
from impaqmd.files.names import matches
from impaqmd.files.table import Table
from impaqmd.progress import progress
from impaqmd.recon.analysis.options import AnalysisOptions
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import is_count
from impaqmd.recon.fit.goodness import CONVERGED
from impaqmd.recon.path.gather import survey
from impaqmd.recon.path.steps import EventStream, Steps, conditions_of
from impaqmd.recon.read.data import Histogram
from impaqmd.recon.read.formats.tabulated import as_bins
from impaqmd.recon.read.reader import open_data, open_events
from impaqmd.recon.result.folder import load_result
from impaqmd.recon.result.prediction import classify_events, steps_of
from impaqmd.recon.result.result import Result
from impaqmd.recon.spectrum.measured import finite_edges

_MOST_COLUMNS = 60
_LARGEST = 1e100
"""The squares of larger values, summed over events, would overflow."""
_BINS = 40
"""In the distribution of a column."""
_DRAWN = 4000
"""Events that are drawn from a histogram, to compare it with the data of the fit."""


class ClassifiedPart(NamedTuple):
    """Some events, or bins, that have a class."""

    observables: Array
    """Shape (events, observables), corrected as the result asks."""
    labels: Array
    values: Array
    """Shape (columns, events). A missing value is NaN."""
    weights: Array
    variances: Array


def usable_result(result: Any) -> Result:
    """A reconstruction that has classes in fm, given itself or its folder."""
    if isinstance(result, str | os.PathLike):
        result = load_result(result)
    if not isinstance(result, Result):
        raise InputError("give the result of reconstruct, or its folder")
    if result.status != CONVERGED:
        raise InputError(f"the reconstruction cannot be used: {result.status}")
    if result.b_unit != "fm":
        raise InputError("the classes are not in fm: reconstruct with --sigma or --b-max")
    return result


def table_of(result: Result, options: AnalysisOptions) -> Table | None:
    """The data as a table of events, or None if they may be a histogram."""
    contents = options.contents
    if contents is None and result.options.get("contents") == "events":
        contents = "events"
    with suppress(InputError):  # Reading them as a histogram will say what is wrong.
        table = open_events(options.data, result.observables)
        if not as_bins(table, result.observables, None, options.weights, contents):
            return table
    return None


class Measurement:
    """Some `columns` of the data, which take the result's steps.

    Args:
        table: As `table_of` gives it.
    """

    edges: list[Array]
    """Of each column's distribution."""
    _stream: EventStream | None = None

    def __init__(
        self, result: Result, table: Table | None, columns: Sequence[str], options: AnalysisOptions
    ) -> None:
        if not 0 < len(columns) <= _MOST_COLUMNS:
            raise InputError(f"name from 1 to {_MOST_COLUMNS} columns with --columns")
        self._result, self._unchecked = result, options.unchecked
        self.columns = list(map(table.find, columns) if table else columns)
        if twice := [name for name in self.columns if self.columns.count(name) > 1]:
            raise InputError(f"--columns names {twice[0]!r} twice")
        self.notes = []
        if result.pile_up > 0:
            self.notes.append(f"The data keep their {result.pile_up:.2%} of pile-up.")

        stored = steps_of(result)
        steps = stored.overridden(options)
        if table is None:
            self._read_histogram(steps, options)
        else:
            self._survey(EventStream(table, steps, result.observables, self.columns))
        stream = self._stream
        self.units = {name: stream.unit(name) if stream else "" for name in self.columns}
        self.steps = _steps_behind(stored, steps, stream)
        """All that was done to these data, here or before. A simulation is to repeat it."""
        of_the_fit = {condition.text for condition in conditions_of(stored.select)}
        self.subset = [x for x in conditions_of(self.steps.select) if x.text not in of_the_fit]
        """The conditions that the data of the fit did not have to meet."""

    def parts(self) -> Iterator[ClassifiedPart]:
        """All data that have a class. Those of another gain or beam are refused at the end."""
        parts = self._events(self._stream) if self._stream else [self._bins()]
        total = 0.0
        for part in parts:
            at = np.flatnonzero((part.labels >= 0) & (part.weights > 0))
            if len(at) < len(part.labels):
                part = ClassifiedPart(part.observables[at], *(x.take(at, -1) for x in part[1:]))
            total += part.weights.sum()
            yield part
        if not total:
            first = self._result.observables[0]
            raise InputError(f"none of the data has a value of {first} that lies in a class")

    def _survey(self, stream: EventStream) -> None:
        self._stream, samples = survey(stream)
        self.edges = []
        for name, column in samples.items():
            values = column[np.isfinite(column)]
            if not len(values):
                raise InputError(f"{stream.table.label}: column {name!r} holds no numbers")
            if (largest := np.abs(values).max()) > _LARGEST:
                raise InputError(
                    f"{stream.table.label}: {name} reaches {largest:g}, which is no measurement"
                )
            self.edges.append(_even_edges(values))
        self.notes += missing_value_notes(self._stream.steps, samples, "the events")

    def _events(self, stream: EventStream) -> Iterator[ClassifiedPart]:
        with progress("Sorting", stream.table.rows) as advance:
            for batch, labels, *_ in classify_events(
                self._result, stream, unchecked=self._unchecked
            ):
                values, weights = np.array(list(batch.columns.values()), float), batch.weight
                yield ClassifiedPart(batch.observables, labels, values, weights, weights**2)
                advance(len(labels))
        self.notes += stream.notes

    def _read_histogram(self, steps: Steps, options: AnalysisOptions) -> None:
        result = self._result
        others = [name for name in self.columns if not matches(name, result.observables)]
        before = result.options.get("contents")
        contents = options.contents or (None if before == "events" else before)
        names = [*result.observables, *others]
        histogram = open_data(options.data, names, weights=options.weights, contents=contents)
        if not isinstance(histogram, Histogram):
            raise InputError("these data may be a histogram: add --contents events if they are not")
        # A histogram has the result's weights in its contents.
        replace(steps, weights=options.weights).refuse_for_histogram()
        if histogram.variances is None and (events := result.options.get("events")):
            variances = histogram.contents * histogram.contents.sum() / events
            histogram = replace(histogram, variances=variances)
        if histogram.variances is None:
            self.notes.append("The histogram has no errors, so the data have no statistical error.")
        self._histogram, self._steps = histogram, steps
        self._axes = [histogram.index(name) for name in self.columns]
        self.edges = [finite_edges(histogram.edges[k]) for k in self._axes]

    def _bins(self) -> ClassifiedPart:
        """Each bin's contents lie at its centre."""
        histogram, result = self._histogram, self._result
        cells = np.nonzero(histogram.contents > 0)
        edges = list(zip(map(finite_edges, histogram.edges), cells, strict=True))
        low, high = (np.array([borders[k + end] for borders, k in edges]) for end in (0, 1))
        centres, weights = (low + high) / 2, histogram.contents[cells]
        for name, row in zip(histogram.names, centres, strict=True):
            row[np.isin(row, self._steps.marks_of(name))] = np.nan
        observables = centres[: len(result.observables)].T
        weights = weights * np.isfinite(observables).all(axis=1)

        random = np.random.default_rng(0)
        drawn = random.choice(len(weights), _DRAWN, p=weights / weights.sum())
        events = random.uniform(low[:, drawn], high[:, drawn])
        events = np.where(np.array(histogram.integer)[:, None], np.rint(events), events)
        columns = dict(zip(result.observables, events, strict=False))
        stream = EventStream(
            memory_table("a sample of the histogram", columns), Steps(), [*columns]
        )
        for _ in classify_events(result, stream, unchecked=self._unchecked):
            pass  # It refuses another gain.

        observables = np.nan_to_num(observables)
        labels = result.usable_classifier().label(observables, result.kernel)
        variances = 0 * weights if histogram.variances is None else histogram.variances[cells]
        return ClassifiedPart(observables, labels, centres[self._axes], weights, variances)


def missing_value_notes(steps: Steps, samples: dict[str, Array], events: str) -> list[str]:
    """How often each column of a survey's `samples` has no value, among these `events`."""
    notes = []
    for name, column in samples.items():
        share = np.mean(~np.isfinite(column))
        marks = "".join(f" or is {mark:.10g}" for mark in steps.marks_of(name))
        if share or marks:
            notes.append(
                f"{name} is missing{marks} in {share:.2%} of {events}, which its mean leaves out."
            )
    return notes


def _steps_behind(stored: Steps, steps: Steps, stream: EventStream | None) -> Steps:
    """The data's `steps`, with the `stored` conditions that must have been applied beforehand."""
    if stream is None:
        return replace(steps, select=stored.select)
    before = [x for x in conditions_of(stored.select) if not all(map(stream.has, x.names))]
    now = stream.selection.conditions() if stream.selection else []
    units = {name: stream.unit(name) for name in stream.factors}
    return replace(steps, select=all_of(now + before), select_if_present=None, units=units)


def _even_edges(values: Array) -> Array:
    """Even bins over nearly all of the values. Those of a count hold whole numbers."""
    low, high = np.quantile(values, [0.001, 0.999], method="nearest")
    inner = np.quantile(values, [0.05, 0.95], method="nearest")
    if reach := np.ptp(inner):  # A long tail must not squeeze the bulk into one bin.
        low, high = max(low, inner[0] - reach), min(high, inner[1] + reach)
    if low == high or is_count(values):
        step = np.ceil((high - low + 1) / _BINS)
        return low - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1)
    return np.linspace(low, high, _BINS + 1)
