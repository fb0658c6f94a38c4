"""The events of a flow analysis, on the one path that every command takes.

particles:  source > detector > columns
events:     reactions > selection > marks > weights > corrections > classes
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.event_plane.options import FlowOptions
from impaqmd.event_plane.tracks import Selector, TrackBlock, join_blocks
from impaqmd.event_plane.true_plane import TruePlane
from impaqmd.files.batches import to_batch
from impaqmd.files.names import matches
from impaqmd.files.table import Table
from impaqmd.progress import progress
from impaqmd.recon.path.steps import EventStream, Steps, conditions_of
from impaqmd.recon.path.units import bare_name
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.detector.acceptance import Detector
from impaqmd.sim.detector.apparatus import observe_batch
from impaqmd.sim.detector.observables import COLUMNS
from impaqmd.sim.particle_files.collision import BEAM_OPTIONS
from impaqmd.sim.particle_files.read import open_particles
from impaqmd.sim.particle_files.source import InMemory, Source

if TYPE_CHECKING:
    from impaqmd.recon.result.result import Result

BLOCK = 2_000_000  # Particles in a block, which is held while its planes are flattened.
_EVENT_COST = 4  # An event's own numbers take as much memory as this many particles.


class FlowSample:
    """A source of particles, with its detector, its steps and its classes. It is read once."""

    def __init__(self, options: FlowOptions, selectors: Sequence[Selector]) -> None:
        self._selectors, self._unchecked = selectors, options.unchecked
        self._result, steps = _stored_steps(options.classes)
        self.class_titles = [
            "{:.1f}-{:.1f}%".format(*item.percentiles)
            for item in (self._result.classes if self._result else ())
        ]
        observables = self._result.observables if self._result else ()
        steps = steps.overridden(options)
        self._source = source = _open_source(options, _needed_columns(steps, observables))
        if source.beam is None:
            raise InputError(f"flow needs the beam, which {source.label} lacks: add {BEAM_OPTIONS}")
        self.beam = source.beam
        self._apparatus = source.apparatus(options.acceptance, options.seed)
        self.detector = self._apparatus.detector
        self.true_plane = TruePlane(source, self.beam, required=options.plane == "true")

        if steps.weights is None and "weight" in source.names:
            steps = replace(steps, weights="weight")
        self._made = self._made_columns()
        self._blocks = deque[TrackBlock]()
        self._stream = EventStream(self._event_table(), steps, observables)

    @property
    def title(self) -> str:
        """The reaction and the detector, in words."""
        run, title = self._stream.table.run, "Flow"
        if run.projectile:
            title += f" of {run.projectile} + {run.target} at {run.energy:g} MeV/u"
        if detector := run.settings.get("acceptance"):
            title += f", through {detector.get('name') or 'a detector'}"
        return title

    @property
    def notes(self) -> list[str]:
        """What reading has left out, or could not do."""
        notes = [*self._stream.notes, *self.true_plane.notes]
        if self._stream.steps.repeats == "drop":
            notes.append("Repeated events are not left out, since flow reads each event only once.")
        return notes

    def blocks(self) -> Iterator[TrackBlock]:
        """All events, with their weights and classes. Without classes, those kept are in 0."""
        labelled = ((batch, np.where(batch.kept, 0, -1)) for batch in self._stream)
        if self._result:
            from impaqmd.recon.result.prediction import classify_events

            classified = classify_events(self._result, self._stream, unchecked=self._unchecked)
            labelled = ((x.batch, x.label) for x in classified)
        for batch, label in labelled:
            block = self._blocks.popleft()
            recorded = block.label >= 0
            block.weight[recorded], block.label[recorded] = batch.weight, label
            yield block
        if self._stream.count["rows"]:
            self._stream.require_events()

    def _made_columns(self) -> list[str]:
        """The observables that come from the particles. Stored ones belong to their detector."""
        own = self._source.run.settings.get("acceptance")
        is_new_detector = self.detector not in (None, own and Detector.load(own))
        return [
            name
            for name in COLUMNS
            if (is_new_detector or not matches(name, self._source.names))
            and (name != "hits" or self.detector)
        ]

    def _event_table(self) -> Table:
        """The recorded events as a table, as `observe` would write it. A block is one batch."""
        source, run = self._source, self._source.run
        run = replace(run, units={**run.units, **{x: COLUMNS[x].unit for x in self._made}})
        if self.detector:
            run = replace(run, settings={**run.settings, "acceptance": self.detector.as_dict()})
        names = tuple(dict.fromkeys([*source.names, *self._made]))
        return Table(label=source.label, names=names, read=self._read, rows=source.rows, run=run)

    def _read(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """The columns of each block's recorded events. Its particles wait in `_blocks`."""
        names = list(dict.fromkeys(["event", *names]))
        stored = [name for name in names if name not in self._made]
        blocks: list[TrackBlock] = []
        rows: list[pa.Table] = []

        def finish_block() -> pa.RecordBatch:
            self._blocks.append(join_blocks(blocks))
            joined = pa.concat_tables(rows, promote_options="permissive").combine_chunks()
            rows.clear()
            return joined.to_batches()[0]

        size = 0
        with progress("Measuring flow", self._source.rows) as advance:
            for batch in self.true_plane.batches(stored):
                seen = observe_batch(batch, self._apparatus, observables=stored != names)
                if seen.recorded.any():
                    columns = seen.columns | batch.columns
                    blocks.append(TrackBlock.of(seen, self.beam, self._selectors))
                    rows.append(pa.table(to_batch({x: columns[x] for x in names}, seen.recorded)))
                    size += len(seen.particles.a) + _EVENT_COST * seen.size
                if size >= BLOCK:
                    yield finish_block()
                    size = 0
                advance(batch.size)
        if blocks:
            yield finish_block()


def _stored_steps(classes: Any) -> tuple["Result | None", Steps]:
    """The result that `--classes` names, if any, and the steps that its own data took."""
    if classes is None:
        return None, Steps()
    from impaqmd.recon.load import result_or_model
    from impaqmd.recon.result.prediction import steps_of
    from impaqmd.recon.result.result import Result

    if not isinstance(result := result_or_model(classes), Result):
        raise InputError("--classes takes a result of impaqmd reconstruct, not a trained model")
    result.usable_classifier()
    return result, steps_of(result)


def _needed_columns(steps: Steps, observables: Sequence[str]) -> list[str]:
    """The columns of the events that a table of particles is to pass on, if it has them."""
    conditions = conditions_of(steps.select) + conditions_of(steps.select_if_present)
    names = [*observables, *(name for condition in conditions for name in condition.names)]
    if steps.weights:
        names.append(steps.weights)
    if steps.correction:
        names += steps.correction.columns
    return [*names, *map(bare_name, names)]


def _open_source(options: FlowOptions, keep: Sequence[str]) -> Source:
    if not isinstance(options.events, Particles):
        return open_particles(options.events, options, keep=keep)
    if options.beam is None:
        raise InputError("the flow of a Generator's particles needs their beam")
    return InMemory(options.events, options.beam)
