"""A source of particles as the table of events that `observe` would write, with the particles."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.event_plane.chosen import angles_of_others, needs_particles, unit_vectors
from impaqmd.event_plane.options import FlowOptions
from impaqmd.event_plane.tracks import TrackBlock, condition_of, join_blocks
from impaqmd.event_plane.true_plane import TruePlane
from impaqmd.expressions import all_of, conditions_of, definitions_of
from impaqmd.files.names import matches
from impaqmd.files.table import Table, to_batch
from impaqmd.recon.path.units import conversion
from impaqmd.sim.base.particles import EventBatch, Particles
from impaqmd.sim.detector.analysis import Analysis
from impaqmd.sim.detector.apparatus import observe_batch
from impaqmd.sim.detector.observables import COLUMNS
from impaqmd.sim.detector.quantities import ParticleTable
from impaqmd.sim.particle_files.collision import BEAM_OPTIONS
from impaqmd.sim.particle_files.read import open_particles
from impaqmd.sim.particle_files.source import InMemory, Source

MOMENTUM = "the sum of |pz|"  # A column that is the same in the repeats of an event.
BLOCK = 2_000_000  # Particles in a batch of the table. Their planes are flattened together.
_EVENT_COST = 6  # An event's own numbers take as much memory as this many particles.


class ObservedEvents:
    """The `table` of the recorded events. `tracks` has those of its latest batch with `MOMENTUM`.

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
        if needs_particles(options.column, definitions_of(settings).values()) > self.is_defined:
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
            seen = observe_batch(batch, self._apparatus, any(x in self._made for x in names))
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
        if name:
            block.chosen[:] = 1 if self.is_defined else np.exp(1j * turn)
        if self.is_defined:
            table = ParticleTable(seen.particles, self.beam, seen.columns)
            angles = angles_of_others(table, name, self._apparatus.analysis.definitions)
            angles *= conversion(name, self._made[self.table.find(name)], "rad", self.table.label)
            block.tracks.chosen[:] = unit_vectors(angles, name)
        return block
