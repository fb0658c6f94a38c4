"""Measured data in the classes of a result or a trained model: events, or a histogram."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.expressions import Expression, all_of, conditions_of, definitions_of
from impaqmd.files.names import listing, matches, role_of
from impaqmd.files.read import memory_table
from impaqmd.files.run import FOREIGN, Run
from impaqmd.files.table import Table
from impaqmd.progress import progress
from impaqmd.recon.analysis.estimate import class_doubts
from impaqmd.recon.analysis.means import Column, Means, Part, Profile
from impaqmd.recon.analysis.options import CompareOptions, UnfoldOptions, by_label
from impaqmd.recon.analysis.simulation import Simulation, missing_value_notes, part_of
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import is_count
from impaqmd.recon.load import refuse_options_of_models, result_or_model, usable_result
from impaqmd.recon.path.gather import survey
from impaqmd.recon.path.steps import EventStream, Steps, column_of
from impaqmd.recon.read.bins import finite_edges
from impaqmd.recon.read.data import Histogram
from impaqmd.recon.read.formats.tabulated import as_bins
from impaqmd.recon.read.reader import open_data, open_events
from impaqmd.recon.result.prediction import ClassifiedBatch, classify_events, steps_of
from impaqmd.recon.result.result import Result

_MOST_COLUMNS = 60
_MOST_MEANS = 3000  # Columns and bins, times classes. Their covariance then takes 72 MB.
_LARGEST = 1e100  # The squares of larger values, summed over events, would overflow.
_BINS = 40  # In the distribution of a column.
_DRAWN = 4000  # Events that are drawn from a histogram, to compare it with the data of the fit.


class Measurement:
    """Some `columns` of the data in their `classes`, and the tables of any `simulations`."""

    def __init__(self, options: CompareOptions | UnfoldOptions) -> None:
        self._options, self.notes, self.trained = options, list[str](), None
        labelled = by_label(options.simulations, options.truth)
        self.simulations = {label: open_events(table) for label, table in labelled.items()}
        fitted, self.result = result_or_model(options.result), None
        if isinstance(fitted, Result) or isinstance(options, UnfoldOptions):
            refuse_options_of_models(options)
            self.result = result = usable_result(fitted)
            self.classes, stored, table = result.class_table, steps_of(result), self._table(result)
        else:
            from impaqmd.recon.learn.predict import TrainedClasses  # It loads scikit-learn.

            self.trained = trained = TrainedClasses(fitted, options.data, options)
            self.result, self.classes = trained.result, trained.classes
            stored, table = trained.steps, trained.table
        self.b_max = self.result.geometry.b_max if self.result else float(self.classes.b[-1])
        self.is_binned, self._run = table is None, table.run if table else FOREIGN
        if self.result:
            self.notes += [f"The band of b lacks {x}." for x in self.result.band["not_given"]]
        if self.result and self.result.pile_up > 0:
            self.notes.append(f"The data keep their {self.result.pile_up:.2%} of pile-up.")

        pairs = [word.partition("=") for word in options.columns or ()]
        in_simulations = {name.strip(): (other or name).strip() for name, _, other in pairs}
        steps, names = stored.overridden(options), list(in_simulations)
        observables = self.result.observables if self.result else ()
        if not names and isinstance(options, CompareOptions):
            names = (table and self._shared_columns(table, steps)) or [*observables]
        if not 0 < len(names) <= _MOST_COLUMNS:
            raise InputError(f"name from 1 to {_MOST_COLUMNS} columns with --columns")
        names = [steps.find(table, name) for name in names] if table else names
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"--columns names {twice[0]!r} twice")

        applied, samples, of_the_fit = [], {}, conditions_of(stored.select)
        if table:
            bins = {name: np.array(edges) for name, edges in table.run.edges.items()}
            numbers = [name for name in names if name not in bins]
            self._stream = stream = EventStream(table, steps, observables, numbers, also=names)
            samples = survey(stream)
            edges = bins | {name: _even_edges(name, values) for name, values in samples.items()}
            self.columns = [Column(x, stream.units[x], edges[x], x in bins) for x in names]
            self.notes += missing_value_notes(stream.steps, samples, "the events")
            steps = replace(stream.steps, units=stream.units)
            applied = stream.selection.conditions() if stream.selection else []
            applied += [x for x in _made_with(table.run, self.result) if not x.needs_particles]
        else:
            self.columns, self._bins = self._read_histogram(usable_result(fitted), steps, names)

        # Data that lack the columns of a stored condition must have been selected beforehand.
        before = [x for x in of_the_fit if not table or steps.lacking(table, x.names)]
        select = all_of(applied + before)
        self._steps = replace(steps, select=select, select_if_present=None, names=in_simulations)
        self._new = [x for x in applied if x.text not in {y.text for y in of_the_fit}]
        missing = [name for name, values in samples.items() if np.isnan(values).any()]
        self.selected = names if self._new else missing  # Their means are of part of a class.

    @cached_property
    def means(self) -> Means:
        """Those in each class. Their b is the mean of the events' estimates."""
        rows, most = sum(x.rows for x in self.columns), _MOST_MEANS // max(len(self.classes), 5)
        if rows > most:
            raise InputError(f"{rows} columns and bins are too many: name {most} with --columns")
        profile = Profile(self.columns, len(self.classes))
        for labels, part in self.parts():
            profile.add(labels, part)
        doubts = class_doubts(self.classes, self.b_max)
        return replace(profile.means(), doubts=doubts, notes=self.notes)

    def simulation(self, events: Any, label: str, *, select_last: bool = False) -> Simulation:
        """Events that repeat these steps. Conditions that the fit did not have may come last."""
        table = events if isinstance(events, Table) else open_events(events)
        if select_last and (dropped := all_of(_made_with(table.run, self.result))):
            raise InputError(
                f"{label} lacks the events that fail {dropped}, which are needed to sort it into "
                "classes: make it without --select, and give that to compare"
            )
        last, truth = self._new if select_last else (), self._options.truth
        simulation = Simulation(self.result, table, label, self._steps, truth, self.columns, last)
        ours, theirs = (definitions_of(x.settings) for x in (self._run, table.run))
        for name in (x.name for x in self.columns if x.name in ours and x.name in theirs):
            if ours[name].expression.term != theirs[name].expression.term:
                simulation.remarks.append(f"It has {theirs[name].text}, unlike the data.")
        return simulation

    def parts(self) -> Iterator[tuple[Array, Part]]:
        """All data that have a class, with it. Another gain or beam is refused at the end."""
        total = 0.0
        for labels, part in [self._bins] if self.is_binned else self._events():
            total += part.weights.sum()
            yield labels, part
        if not total:
            raise InputError("none of the data lies in a class: they are beyond the threshold")

    def _table(self, result: Result) -> Table | None:
        """None if the data are a histogram."""
        options, names = self._options, result.observables
        stored = "events" if result.options.get("contents") == "events" else None
        with suppress(InputError):  # Reading the data as a histogram will say what is wrong.
            table = open_events(options.data, names)
            if not as_bins(table, names, None, options.weights, options.contents or stored):
                return table
        return None

    def _shared_columns(self, data: Table, steps: Steps) -> list[str]:
        """The measured columns of numbers that all tables have. Those that some lack get a note."""
        unwanted, numeric = (self._options.truth, steps.weights or ""), []
        for name in [*data.names, *steps.defined_in(data)]:
            if role_of(name) is None and not any(matches(other, [name]) for other in unwanted):
                with suppress(InputError, StopIteration):
                    if name in data.names and name not in data.run.edges:
                        data.numbers(next(data.batches([name])), name, finite=False)
                    numeric.append(name)
        for label, table in self.simulations.items():
            if absent := listing(steps.lacking(table, numeric)):
                self.notes.append(f"Not compared, since {label} has no such column: {absent}.")
        tables = self.simulations.values()
        return [x for x in numeric if all(column_of(table, x, steps) for table in tables)]

    def _events(self) -> Iterator[tuple[Array, Part]]:
        with progress("Sorting", self._stream.table.rows) as advance:
            for batch, labels, b in self._labelled(self._stream):
                rows = np.flatnonzero((labels >= 0) & (batch.weight > 0))
                yield labels[rows], part_of(self.columns, self._stream, batch, rows, b[0, rows])
                advance(len(labels))
        self.notes += self._stream.notes

    def _labelled(self, stream: EventStream) -> Iterator[ClassifiedBatch]:
        if self.trained:
            yield from map(self.trained.classify, stream)
            return
        result, unchecked = usable_result(self.result), self._options.unchecked
        try:
            yield from classify_events(result, stream, unchecked=unchecked)
        except InputError:
            # A selection may change the spectrum as a gain does, so the events before it may vouch.
            if not (names := [y for x in self._new for y in x.names if role_of(y) != "run"]):
                raise
            whole = EventStream(stream.table, stream.steps.without(*names), result.observables)
            deque(classify_events(result, whole), maxlen=0)

    def _read_histogram(
        self, result: Result, steps: Steps, columns: list[str]
    ) -> tuple[list[Column], tuple[Array, Part]]:
        """Its columns, and its one part, in which each bin's contents lie at its centre."""
        options, stored = self._options, result.options.get("contents")
        contents = options.contents or (None if stored == "events" else stored)
        names = [*result.observables, *(x for x in columns if not matches(x, result.observables))]
        data = open_data(options.data, names, weights=options.weights, contents=contents)
        if not isinstance(data, Histogram):
            raise InputError("these data may be a histogram: add --contents events if they are not")
        if result.correction:
            raise InputError("the result corrects for drifts: give events, not a histogram")
        replace(steps, weights=options.weights).refuse_for_histogram()  # It has the stored weights.

        cells, edges = np.nonzero(data.contents > 0), list(map(finite_edges, data.edges))
        low, high = np.stack([[x[k], x[k + 1]] for x, k in zip(edges, cells, strict=True)], axis=1)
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
        stream = EventStream(sample, Steps(), result.observables)
        list(classify_events(result, stream, unchecked=options.unchecked))  # It checks the gain.

        observables = centres[: len(result.observables)].T
        values = centres[[data.index(name) for name in columns]]
        labels = result.usable_classifier().label(observables, result.kernel)
        at = np.flatnonzero((labels >= 0) & (weights > 0))
        part = Part(at, [*values[:, at]], weights[at], observables[at], variances=variances[at])
        return [Column(x, "", edges[data.index(x)]) for x in columns], (labels[at], part)


def _made_with(run: Run, result: Result | None) -> list[Expression]:
    """The conditions by which a table of ours has dropped events, beyond those of a result."""
    of_fit = Run.from_metadata(result.seen.origin).settings if result and result.seen else {}
    texts = of_fit.get("select"), result.options.get("select") if result else None
    usual = [x.term for text in texts for x in conditions_of(text)]
    return [x for x in conditions_of(run.settings.get("select")) if x.term not in usual]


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
    # A ratio such as 4/3 must not lie on an edge, where rounding would choose its bin.
    return np.linspace(low, high, _BINS + 1) - 1e-4 * (high - low)
