"""The events of a flow analysis, on the one path that every command takes.

What classes need of `recon` is slow to import, so that is done only where there are any.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.event_plane.chosen import angles_of_others, needs_particles, unit_vectors
from impaqmd.event_plane.options import FlowOptions
from impaqmd.event_plane.sums import Binning, Strata, sum_blocks
from impaqmd.event_plane.tracks import Floats, Integers, TrackBlock, condition_of, join_blocks
from impaqmd.event_plane.true_plane import TruePlane
from impaqmd.expressions import NONE, all_of, conditions_of, definitions_of
from impaqmd.files.names import listing, matches
from impaqmd.files.run import Run
from impaqmd.files.table import Table, to_batch
from impaqmd.progress import progress
from impaqmd.recon.path.repeats import RepeatFinder
from impaqmd.recon.path.steps import Batch, EventStream, Steps
from impaqmd.recon.path.units import bare_name, conversion
from impaqmd.sim.base.particles import EventBatch, Particles
from impaqmd.sim.detector.analysis import Analysis
from impaqmd.sim.detector.apparatus import observe_batch
from impaqmd.sim.detector.observables import COLUMNS
from impaqmd.sim.detector.quantities import ParticleTable
from impaqmd.sim.particle_files.collision import BEAM_OPTIONS
from impaqmd.sim.particle_files.read import open_particles
from impaqmd.sim.particle_files.source import InMemory, Source

if TYPE_CHECKING:
    from impaqmd.recon.result.result import Result

MOMENTUM = "the sum of |pz|"  # A column that is the same in the repeats of an event.
BLOCK = 2_000_000  # Particles in a batch of the table. Their planes are flattened together.
_EVENT_COST = 6  # An event's own numbers take as much memory as this many particles.
_ONE_DIRECTION = 0.9  # True planes whose mean unit vector is longer were not turned at random.


class ObservedEvents:
    """A source of particles as the `table` of events that `observe` would write.

    `tracks` has the particles of its latest batch that was read with `MOMENTUM`.

    Args:
        options: Their `events` are the data, or one model's.
        earlier: What was done to the particles of the classes. A table of ours has done its own.
        keep: The columns of the events that a table of particles is to pass on, if it has them.
        is_model: Whether what it lacks the columns for is passed over, and not refused.
    """

    def __init__(
        self, options: FlowOptions, earlier: Analysis, keep: Sequence[str], is_model: bool
    ) -> None:
        select = all_of(x for x in conditions_of(options.select) if x.needs_particles)
        analysis = Analysis(options.define, options.select_particles, select)
        self._options, self._analysis, self._keep = options, earlier.then(analysis), keep
        self._species = [condition_of(name) for name in (*options.names_of_species, "p")]
        source = self._open()
        if source.beam is None:
            raise InputError(f"flow needs the beam, which {source.label} lacks: add {BEAM_OPTIONS}")
        self.beam, self._unread, settings = source.beam, [source], source.run.settings
        self.true_plane = TruePlane(source, required=options.plane == "true")
        plain = source.apparatus(options.acceptance, options.seed)
        if is_model:
            repeated = self._analysis.repeatable([*source.names, *plain.observables], self.beam)
            analysis = replace(repeated, select=select)
        elif not source.run.is_ours:
            analysis = self._analysis
        self._apparatus = source.apparatus(options.acceptance, plain.seed, analysis)
        definitions = self._apparatus.analysis.definitions
        self.is_defined = needs_particles(options.column, definitions)
        was_defined = needs_particles(options.column, definitions_of(settings).values())
        if was_defined and not self.is_defined:
            cause = f"{source.label} lacks the columns that {options.column} was made of"
            raise InputError(f"{cause}, so no particle can be left out of it: give the original")

        # Stored observables belong to their detector, and the classes were made from them.
        is_new = is_model or plain.detector != source.apparatus(None, plain.seed).detector
        made = [x for x in plain.observables if is_new or not matches(x, source.names)]
        self._made = {name: COLUMNS[name].unit for name in made}
        self._made |= {definition.name: definition.unit for definition in definitions}
        self._passed = [name for name in source.names if name not in self._made]
        if plain.detector:
            settings = {**settings, "acceptance": plain.detector.as_dict()}
        run = replace(source.run, settings=settings, units={**source.run.units, **self._made})
        names = (*self._passed, *self._made, MOMENTUM)
        self.table = Table(source.label, names, self._read, rows=source.rows, run=run)

    def _open(self) -> Source:
        options = self._options
        if not isinstance(options.events, Particles):
            return open_particles(options.events, options, keep=self._keep, analysis=self._analysis)
        if options.beam is None:
            raise InputError("the flow of a Generator's particles needs their beam")
        return InMemory(options.events, options.beam)

    def _read(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        source = self._unread.pop() if self._unread else self._open()
        own = ["event", *names, *self._apparatus.analysis.needed_names()[0], self.true_plane.column]
        blocks, rows, size = list[TrackBlock](), list[pa.Table](), 0

        def joined() -> pa.RecordBatch:
            if blocks:
                self.tracks = join_blocks(blocks)
            table = pa.concat_tables(rows, promote_options="permissive").combine_chunks()
            rows.clear()
            return table.to_batches()[0]

        for batch in source.batches([name for name in self._passed if matches(name, own)]):
            batch = self.true_plane.stated_in(batch)
            seen = observe_batch(batch, self._apparatus, [x for x in names if x in self._made])
            if not seen.recorded.any():
                continue
            columns: dict[str, Any] = seen.columns | batch.columns
            if MOMENTUM in names:
                given = batch.particles
                columns[MOMENTUM] = np.bincount(given.event, abs(given.momentum[:, 2]), batch.size)
                blocks.append(self._tracks_of(seen, seen.plane - batch.plane))
            rows.append(pa.table(to_batch({x: columns[x] for x in names}, seen.recorded)))
            size += len(seen.particles.a) + _EVENT_COST * seen.size
            if size >= BLOCK or not blocks:
                size = 0
                yield joined()
        if rows:
            yield joined()

    def _tracks_of(self, seen: EventBatch, turn: np.ndarray) -> TrackBlock:
        """A detector has turned each event by `turn`, which a column's angles do not know of."""
        seen, turn = seen.where(seen.recorded), turn[seen.recorded]
        block, name = TrackBlock.of(seen, self.beam, self._species), self._options.column
        block.chosen[:] = 1 if self.is_defined else np.exp(1j * turn)
        if self.is_defined:
            table = ParticleTable(seen.particles, self.beam, seen.columns)
            angles = angles_of_others(table, name, self._apparatus.analysis.definitions)
            angles *= conversion(name, self._made[self.table.find(name)], "rad", self.table.label)
            block.tracks.chosen[:] = unit_vectors(angles, name)
        return block


class FlowSample:
    """The `options.events`, which are the data or a model, in the classes of any `result`."""

    def __init__(self, options: FlowOptions, result: "Result | None", is_model: bool) -> None:
        self._options, self._result, self._is_model = options, result, is_model
        steps, earlier, observables = Steps(), Analysis(), result.observables if result else ()
        if result and result.seen:
            from impaqmd.recon.result.prediction import steps_of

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
                else:
                    block.chosen[:] = 0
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
        from impaqmd.recon.result.prediction import classify_events

        classified = classify_events(result, stream, unchecked=self._options.unchecked)
        return ((x.batch, x.label.astype(int), x.batch.weight) for x in classified)

    def _classes_of_model(self, result: "Result") -> tuple[Integers, Floats]:
        """Each event's class and weight, as `compare` gives them: by its rank at its own b."""
        from impaqmd.recon.analysis.folding import SortedEvents
        from impaqmd.recon.analysis.simulation import Simulation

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
