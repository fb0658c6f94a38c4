"""Measured data under a result: columns of events, or axes of a histogram, with their classes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, get_args

import numpy as np

from impaqmd.checks import check_text, choice
from impaqmd.errors import InputError
from impaqmd.expressions import Selection
from impaqmd.files.columns import EventSource
from impaqmd.files.names import matches, places_of
from impaqmd.files.output import PathLike, check_folder
from impaqmd.progress import progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Contents
from impaqmd.recon.fit.verdict import CONVERGED
from impaqmd.recon.path.events import check_not_negative, weights_column
from impaqmd.recon.path.markers import markers_among
from impaqmd.recon.read.data import Histogram
from impaqmd.recon.read.formats.tabulated import as_bins
from impaqmd.recon.read.reader import open_events, read
from impaqmd.recon.result.findings import Findings
from impaqmd.recon.result.folder import load_result
from impaqmd.recon.result.per_event import measured_batches
from impaqmd.recon.result.prediction import PredictionTable
from impaqmd.recon.spectrum.measured import finite_edges

_MOST_COLUMNS, _LARGEST = 60, 1e100
_SAMPLED = 50_000
"""At least so many events show a column's range and its markers."""
_BINS = 40


def usable_result(result: Any) -> Findings:
    """A reconstruction that has classes in fm, given itself or its folder."""
    if isinstance(result, str | os.PathLike):
        result = load_result(result, Findings)
    if not isinstance(result, Findings):
        raise InputError("give the result of reconstruct, or its folder")
    if result.status != CONVERGED:
        raise InputError(f"the reconstruction cannot be used: {result.status}")
    if result.b_unit != "fm":
        raise InputError("the classes are not in fm: reconstruct with --sigma or --b-max")
    return result


def check_output(
    output: PathLike | None, mark: str, overwrite: bool, result: Any, tables: Sequence[Any]
) -> None:
    """Refuse now a folder that could not be written, or would cost the result or a table."""
    if output is not None:
        inputs = [place.path for table in tables for place in places_of(table)]
        inputs += [result] * isinstance(result, str | os.PathLike)
        check_folder(output, overwrite=overwrite, inputs=inputs, mark=mark)


class Part(NamedTuple):
    """Some events, or bins, that have a class."""

    observables: Array
    """Shape (events, observables), corrected as the result asks."""
    labels: Array
    values: Array
    """Shape (columns, events). A missing value is NaN."""
    weights: Array
    variances: Array


class Measurement:
    """The data, once `choose` has said which of their columns are wanted.

    The selection, the weights and the kind of contents are those of the result, unless others are
    given or the data lack their columns.
    """

    def __init__(
        self,
        result: Findings,
        data: Any,
        select: str | None,
        weights: str | None,
        contents: Contents | None,
        unchecked: bool,
    ) -> None:
        check_text(select=select, weights=weights)
        self.data = data = list(data) if isinstance(data, Iterator) else data
        self._result, self._unchecked = result, unchecked
        self._select, self._weights = select, weights
        self._contents = contents and choice("--contents", contents, get_args(Contents))
        self.notes: list[str] = []
        if result.pile_up > 0:
            self.notes.append(f"The data keep their {result.pile_up:.2%} of pile-up.")
        self.source: EventSource | None = None
        """None for a histogram."""
        told = "events" if result.options.get("contents") == "events" else None
        with suppress(InputError):  # `read` will say what is wrong.
            source = open_events(data, result.observables)
            if not as_bins(source, result.observables, None, weights, self._contents or told):
                self.source = source

    def choose(self, columns: Sequence[str]) -> None:
        """Find these columns, and look at them once to settle their `edges` for histograms."""
        if not 0 < len(columns) <= _MOST_COLUMNS:
            raise InputError(f"name from 1 to {_MOST_COLUMNS} columns with --columns")
        units = ((self.source and self.source.metadata) or {}).get("units", {})
        self.columns = list(map(self.source.find, columns) if self.source else columns)
        self.units = [units.get(name, "") for name in self.columns]
        for name in (name for name in self.columns if self.columns.count(name) > 1):
            raise InputError(f"--columns names {name!r} twice")
        self.edges = self._survey(self.source) if self.source else self._read_histogram()

    def parts(self) -> Iterator[Part]:
        """All data that have a class. Those of another gain or beam are refused at the end."""
        total = 0.0
        for part in self._events(self.source) if self.source else [self._bins()]:
            kept = (part.labels >= 0) & (part.weights > 0)
            total += part.weights[kept].sum()
            yield Part(part.observables[kept], *(x[..., kept] for x in part[1:]))
        if not total:
            first = self._result.observables[0]
            raise InputError(f"none of the data has a value of {first} that lies in a class")

    def _survey(self, source: EventSource) -> list[Array]:
        options, self._selection = self._result.options, None
        if self._select is not None:
            self._selection = Selection(self._select, source)
        elif select := options.get("select"):
            with suppress(InputError):
                self._selection, self._select = Selection(select, source), select
        if self._selection:
            self.notes.append(f"Only events with {self._select} are used.")
        own = options.get("weights")
        if self._weights is None and own and (own == "none" or matches(own, source.names)):
            self._weights = own
        self._weights = weights_column(source, self._weights, self.columns)
        self._needed = [*self.columns, *(self._selection.names if self._selection else ())]

        sample, stride = np.empty((len(self.columns), 0)), 1
        with progress("Reading", source.rows) as advance:
            for batch in source.batches(self._needed):
                values = np.array([source.numbers(batch, x, finite=False) for x in self.columns])
                met = self._selection.meets(batch) if self._selection else slice(None)
                sample = np.hstack([sample, values[:, met][:, ::stride]])
                while sample.shape[1] > 2 * _SAMPLED:
                    sample, stride = sample[:, ::2], 2 * stride
                advance(len(batch))
        if not sample.size:
            passing = f" that pass --select {self._select}" if self._selection else ""
            raise InputError(f"{source.label} has no events{passing}")
        self._markers, edges, ours = [], [], (source.metadata or {}).get("units", ())
        for name, column in zip(self.columns, sample, strict=True):
            markers = markers_among(*np.unique(column[np.isfinite(column)], return_counts=True))
            # A mean over no particles may be 0, as in our own tables, which have no markers.
            self._markers.append(markers[(markers != 0) & (name not in ours)])
            known = np.isfinite(column) & ~np.isin(column, self._markers[-1])
            if not known.any():
                raise InputError(f"{source.label}: column {name!r} holds no numbers")
            if (largest := np.abs(column[known]).max()) > _LARGEST:
                raise InputError(
                    f"{source.label}: {name} reaches {largest:g}, which is no measurement"
                )
            if not known.all():
                marks = "".join(f" or is {x:.10g}" for x in self._markers[-1])
                self.notes.append(
                    f"{name} is missing{marks} in {1 - known.mean():.2%} of the events, "
                    "which its mean leaves out."
                )
            edges.append(_edges(column[known]))
        return edges

    def _events(self, source: EventSource) -> Iterator[Part]:
        rows = PredictionTable(self.data, self._result.observables, 0.68, (), self._unchecked)
        rows.source, rows.kept = source, [*self._needed, *filter(None, [self._weights])]
        observables = [source.find(name) for name in self._result.observables]
        # Only the events that are selected need be like those of the fit.
        select = {"select": self._select} if self._select else {}
        result = replace(self._result, options=self._result.options | select)
        with progress("Sorting", source.rows) as advance:
            for found in measured_batches(result, rows):
                batch, weights = found.batch, np.ones(len(found.batch))
                values = np.empty((len(self.columns), len(batch)))
                for name, row, markers in zip(self.columns, values, self._markers, strict=True):
                    if name in observables:
                        row[:] = found.values[:, observables.index(name)]
                    else:
                        row[:] = source.numbers(batch, name, finite=False)
                        row[np.isin(row, markers)] = np.nan
                if self._weights:
                    weights = source.numbers(batch, self._weights).astype(float)
                    check_not_negative(source, self._weights, weights)
                if self._selection:
                    weights *= self._selection.meets(batch)
                yield Part(found.values, found.labels, values, weights, weights**2)
                advance(len(batch))

    def _read_histogram(self) -> list[Array]:
        result = self._result
        others = [name for name in self.columns if not matches(name, result.observables)]
        before = result.options.get("contents")
        found = read(
            self.data,
            observables=[*result.observables, *others],
            select=self._select,
            weights=self._weights,
            contents=self._contents or (None if before == "events" else before),
        )
        if not isinstance(found, Histogram):
            raise InputError("these data may be a histogram: add --contents events if they are not")
        if result.correction:
            columns = " and ".join(result.correction.columns)
            raise InputError(f"the result corrects for {columns}: give events, not a histogram")
        if found.variances is None and (events := result.options.get("events")):
            found = replace(found, variances=found.contents * found.contents.sum() / events)
        if found.variances is None:
            self.notes.append("The histogram has no errors, so the data have no statistical error.")
        self._histogram, self._axes = found, [found.index(name) for name in self.columns]
        return [finite_edges(found.edges[k]) for k in self._axes]

    def _bins(self) -> Part:
        """Each bin's contents lie at its centre."""
        found, result, size = self._histogram, self._result, len(self._result.observables)
        cells = np.nonzero(found.contents > 0)
        edges = list(zip(map(finite_edges, found.edges), cells, strict=True))
        low, high = (np.array([borders[k + end] for borders, k in edges]) for end in (0, 1))
        centres, weights = (low + high) / 2, found.contents[cells]
        # Events drawn from it go through the checks that `predict` makes.
        random = np.random.default_rng(0)
        drawn = random.choice(len(weights), 4000, p=weights / weights.sum())
        events = random.uniform(low[:, drawn], high[:, drawn])
        events = np.where(np.array(found.integer)[:, None], np.rint(events), events)
        rows = PredictionTable(
            dict(zip(found.names, events, strict=True)), (), 0.68, (), self._unchecked
        )
        rows.source.label = "a sample of the histogram"
        for _ in measured_batches(result, rows):
            pass
        labels = result.usable_classifier().label(centres[:size].T, result.kernel)
        variances = 0 * weights if found.variances is None else found.variances[cells]
        return Part(centres[:size].T, labels, centres[self._axes], weights, variances)


def _edges(values: Array) -> Array:
    """Even bins over nearly all of the values. Those of a count hold whole numbers."""
    low, high = np.quantile(values, [0.001, 0.999], method="nearest")
    inner = np.quantile(values, [0.05, 0.95], method="nearest")
    if reach := np.ptp(inner):  # A long tail must not squeeze the bulk into one bin.
        low, high = max(low, inner[0] - reach), min(high, inner[1] + reach)
    if low == high or np.array_equal(values, np.rint(values)):
        step = np.ceil((high - low + 1) / _BINS)
        return low - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1)
    return np.linspace(low, high, _BINS + 1)
