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
_LARGEST = 1e100  # The squares of larger values, summed over events, would overflow.
_BINS = 40  # In the distribution of a column.
_DRAWN = 4000  # Events that are drawn from a histogram, to compare it with the data of the fit.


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


def table_of(result: Result, options: AnalysisOptions) -> Table | None:
    """The data as a table of events, or None if they may be a histogram."""
    stored = "events" if result.options.get("contents") == "events" else None
    with suppress(InputError):  # Reading them as a histogram will say what is wrong.
        table = open_events(options.data, result.observables)
        if not as_bins(
            table, result.observables, None, options.weights, options.contents or stored
        ):
            return table
    return None


class Measurement:
    """Some `columns` of the data, which take the result's steps. `table_of` gives the `table`."""

    def __init__(
        self, result: Result, table: Table | None, columns: Sequence[str], options: AnalysisOptions
    ) -> None:
        if not 0 < len(columns) <= _MOST_COLUMNS:
            raise InputError(f"name from 1 to {_MOST_COLUMNS} columns with --columns")
        self._result, self._options = result, options
        self.columns = columns = list(map(table.find, columns) if table else columns)
        if twice := [name for name in columns if columns.count(name) > 1]:
            raise InputError(f"--columns names {twice[0]!r} twice")
        self.notes = []
        if result.pile_up > 0:
            self.notes.append(f"The data keep their {result.pile_up:.2%} of pile-up.")

        stored = steps_of(result)
        steps, of_the_fit = stored.overridden(options), conditions_of(stored.select)
        self._stream = stream = table and EventStream(table, steps, result.observables, columns)
        if stream:
            samples = survey(stream)
            self.edges = [_even_edges(name, values) for name, values in samples.items()]
            self.notes += missing_value_notes(stream.steps, samples, "the events")
            steps = replace(stream.steps, units=stream.units)
        else:
            self.edges = self._read_histogram(steps)
        self.units = {name: stream.units[name] if stream else "" for name in columns}

        applied = stream.selection.conditions() if stream and stream.selection else []
        # Data that lack the columns of a stored condition must have been selected beforehand.
        before = [x for x in of_the_fit if not (stream and all(map(stream.has, x.names)))]
        # What a simulation is to repeat, and the conditions that the fit's data did not have.
        self.steps = replace(steps, select=all_of(applied + before), select_if_present=None)
        self.subset = [x for x in applied if x.text not in {old.text for old in of_the_fit}]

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
            first = self._result.observables[0]
            raise InputError(f"none of the data has a value of {first} that lies in a class")

    def _events(self, stream: EventStream) -> Iterator[ClassifiedPart]:
        classified = classify_events(self._result, stream, unchecked=self._options.unchecked)
        with progress("Sorting", stream.table.rows) as advance:
            for batch, labels, *_ in classified:
                values, weights = np.array(list(batch.columns.values()), float), batch.weight
                yield ClassifiedPart(batch.observables, labels, values, weights, weights**2)
                advance(len(labels))
        self.notes += stream.notes

    def _read_histogram(self, steps: Steps) -> list[Array]:
        """Put each bin's contents at its centre, and give the edges of the columns."""
        result, options, stored = self._result, self._options, self._result.options.get("contents")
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
        if data.variances is not None:
            variances = data.variances[cells]
        else:
            variances = weights * weights.sum() / result.options.get("events", np.inf)
            if not variances.any():
                self.notes.append(
                    "The histogram has no errors, so the data have no statistical error."
                )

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


def missing_value_notes(steps: Steps, samples: dict[str, Array], events: str) -> list[str]:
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
