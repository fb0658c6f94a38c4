"""The events of a flow analysis, on the one path that every command takes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.event_plane.chosen import unit_vectors
from impaqmd.event_plane.observed import MOMENTUM, ObservedEvents
from impaqmd.event_plane.options import FlowOptions
from impaqmd.event_plane.sums import Binning, Strata, sum_blocks
from impaqmd.event_plane.tracks import Floats, Integers, TrackBlock
from impaqmd.expressions import NONE, all_of, conditions_of
from impaqmd.files.names import listing
from impaqmd.files.run import Run
from impaqmd.progress import progress
from impaqmd.recon.analysis.folding import SortedEvents
from impaqmd.recon.analysis.simulation import Simulation
from impaqmd.recon.path.repeats import RepeatFinder
from impaqmd.recon.path.steps import Batch, EventStream, Steps
from impaqmd.recon.path.units import bare_name
from impaqmd.recon.result.prediction import classify_events, steps_of
from impaqmd.recon.result.result import Result
from impaqmd.sim.detector.analysis import Analysis

_ONE_DIRECTION = 0.9  # True planes whose mean unit vector is longer were not turned at random.


class FlowSample:
    """The `options.events`, which are the data or a model, in the classes of any `result`."""

    def __init__(self, options: FlowOptions, result: Result | None, is_model: bool) -> None:
        self._options, self._result, self._is_model = options, result, is_model
        steps, earlier, observables = Steps(), Analysis(), result.observables if result else ()
        if result and result.seen:
            steps = steps_of(result)
            earlier = Analysis.of(Run.from_metadata(result.seen.origin).settings)
        self._conditions = [x for x in conditions_of(options.select) if not x.needs_particles]
        select = all_of(self._conditions) if conditions_of(options.select) else options.select
        self._steps = steps = steps.overridden(replace(options, select=select))
        keep = _needed_columns(steps, [*observables, options.column])
        self.events = ObservedEvents(options, earlier, keep, is_model)
        table = self.events.table

        self._notes, self.column, self._without_plane = list[str](), options.column, 0
        if self.column and steps.lacking(table, [self.column]):
            if not is_model:
                cause = f"{table.label} has no {self.column!r}: it has {listing(table.names[:-1])}"
                raise InputError(f"--plane takes event, true or a column, and {cause}")
            self.column = ""
        if is_model:
            select = all_of(conditions_of(steps.select) + conditions_of(steps.select_if_present))
            steps = replace(steps, select=None, select_if_present=select, correction=None)
            if result or steps.lacking(table, filter(None, [steps.weights])):
                steps = replace(steps, weights=NONE if result else None)
        if steps.weights is None and "weight" in table.names:
            steps = replace(steps, weights="weight")
        angles = dict.fromkeys(filter(None, [self.column]), "rad")
        steps = replace(steps, units={**steps.units, **angles})
        self._stream = EventStream(
            table, steps, () if is_model else observables, [MOMENTUM, *angles]
        )

    @property
    def notes(self) -> list[str]:
        notes = [*self._notes, *self._stream.notes, *self.events.true_plane.notes]
        if count := self._without_plane:
            notes.append(f"{count:,} events are left out, since {self.column} has no value.")
        return notes

    def sums(self, binning: Binning) -> Strata:
        """Read the events. Repeats show only at the end, and if there are any it reads again."""
        repeats, beam = RepeatFinder(self._stream), self.events.beam
        nucleons = beam.projectile.a + beam.target.a
        strata = sum_blocks(self._blocks(repeats.add), binning, nucleons)
        self._stream.repeated = repeats.repeated()
        if self._stream.repeated is not None:
            strata = sum_blocks(self._blocks(lambda _: None), binning, nucleons)
        return strata

    def _blocks(self, record: Callable[[Batch], None]) -> Iterator[TrackBlock]:
        """All events, with their planes, weights and classes. With no classes, they are in 0."""
        true_plane, self._without_plane = self.events.true_plane, 0
        with progress("Measuring flow", self.events.table.rows) as advance:
            for batch, label, weight in self._classified():
                record(batch)
                block = self.events.tracks._replace(label=label, weight=weight)
                if self.column:
                    self._give_planes(block, batch)
                true_plane.judge(block)
                # If all true planes point one way, flattening would take the flow itself away.
                if true_plane.is_known and abs(block.true.mean()) > _ONE_DIRECTION:
                    block.turn(np.exp(2j * np.pi * np.random.default_rng(0).random(len(label))))
                yield block
                advance(len(label))
        if self._stream.count["rows"]:
            self._stream.require_events()

    def _classified(self) -> Iterator[tuple[Batch, Integers, Floats]]:
        """Each batch, with its events' classes and weights."""
        stream, result = self._stream, self._result
        if result is None:
            return ((batch, np.where(batch.kept, 0, -1), batch.weight) for batch in stream)
        if self._is_model:
            label, weight = self._classes_of_model(result)
            places = ((x, slice(x.start, x.start + len(x.rows))) for x in stream)
            return ((x, np.where(x.kept, label[at], -1), weight[at]) for x, at in places)
        classified = classify_events(result, stream, unchecked=self._options.unchecked)
        return ((x.batch, x.label.astype(int), x.batch.weight) for x in classified)

    def _classes_of_model(self, result: Result) -> tuple[Integers, Floats]:
        """Each event's class and weight, as `compare` gives them: by its rank at its own b."""
        table = self.events.table
        whole = pa.Table.from_batches(table.batches([x for x in table.names if x != MOMENTUM]))
        whole = whole.combine_chunks()
        table = replace(table, read=lambda names: iter(whole.select(names).to_batches()))
        model = Simulation(result, table, table.label, self._steps, "b", subset=self._conditions)
        events = SortedEvents(model, result.class_table, result.geometry.b_max)
        rows = np.concatenate([part.rows for _, part in model.parts()])
        label, weight = np.full(len(whole), -1), np.zeros(len(whole))
        label[rows], weight[rows] = np.where(events.weight > 0, events.label, -1), events.weight
        self._notes += model.remarks
        return label, weight

    def _give_planes(self, block: TrackBlock, batch: Batch) -> None:
        """Give each event the user's plane. One that has none is left out."""
        angles = np.where(batch.kept, batch.columns[self.column], np.nan)
        block.chosen[:] *= unit_vectors(angles, self.column)
        lacking = (block.chosen == 0) & (block.label >= 0)
        self._without_plane += int(lacking.sum())
        block.label[lacking] = -1
        if not self.events.is_defined:
            block.tracks.chosen[:] = np.repeat(block.chosen, block.counts)


def _needed_columns(steps: Steps, names: Sequence[str]) -> list[str]:
    """The columns of the events that a table of particles is to pass on, if it has them."""
    expressions = conditions_of(steps.select) + conditions_of(steps.select_if_present)
    expressions += [definition.expression for definition in steps.definitions.values()]
    names = [*names, steps.weights or "", *(name for x in expressions for name in x.names)]
    names += steps.correction.columns if steps.correction else ()
    return [spelling for name in names if name for spelling in (name, bare_name(name))]
