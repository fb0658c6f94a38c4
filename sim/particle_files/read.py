"""One way to open the particles of any file that `observe` reads."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.files.names import Place, places_of
from impaqmd.files.read import open_table, text_header
from impaqmd.files.run import Run
from impaqmd.files.table import Table
from impaqmd.files.text import open_text
from impaqmd.progress import note
from impaqmd.sim.base.particles import EventBatch
from impaqmd.sim.detector.analysis import Analysis
from impaqmd.sim.detector.species import pdg_codes, with_masses
from impaqmd.sim.particle_files.codes import hepmc, mcini, oscar, transport_codes
from impaqmd.sim.particle_files.collision import AnyBeam, Stated
from impaqmd.sim.particle_files.lines import FileBatches, Lines, read_batches
from impaqmd.sim.particle_files.measured import MeasuredTables
from impaqmd.sim.particle_files.screening import Screen, check_scale, lacks_energy
from impaqmd.sim.particle_files.source import Ours, Source, Stored, has_stored_particles
from impaqmd.sim.settings import ParticleInput

_READERS = {  # By the pattern of a file's first line.
    r"#!(OSCAR2013|ASCII)": oscar.events_2013,
    r"OSC1997A": oscar.events_1997,
    r"#?\s*OSC1999A": oscar.events_1999,
    r"HepMC::": hepmc.hepmc_events,
    r"UR?QMD\s+version": transport_codes.urqmd_events,
    transport_codes.AMPT_EVENT_LINE: transport_codes.ampt_events,
    transport_codes.JAM_RUN_LINE: transport_codes.jam_events,
}


def open_particles(
    data: Any,
    options: ParticleInput | None = None,
    *,
    keep: Sequence[str] = (),
    analysis: Analysis | None = None,
    tracked: bool = False,
    seen: bool = False,
) -> Source:
    """The events in files or a DataFrame.

    A measured table also gives its columns `keep`, and those that the `analysis` needs. `tracked`
    asks for the particles' positions too, and `seen` for those that a detector saw.
    """
    options, analysis, places = options or ParticleInput(), analysis or Analysis(), places_of(data)
    if not places and not hasattr(data, "attrs"):
        raise InputError("give one or more files of particles, or a DataFrame")
    named = {f"{x.path}:{x.inside}" if x.inside else str(x.path): x for x in places}
    measured = MeasuredTables(places or [data], options, keep, analysis, tracked)
    files = {x: _read(file, measured) for x, file in (named or {"the DataFrame": data}).items()}
    source: Source
    if any(text_header(place.path) for place in places if place.kind == "text"):
        source = Listed(open_table(places, particles=True), files, options)
    elif _is_stored(places[0] if places else data, options):
        source = Stored(open_table(places or data), options, seen)
    else:
        if options.frame == "lab" and (name := min(analysis.names & {"theta", "ekin"}, default="")):
            note(f"In an expression, {name} is in the centre of mass: the file's is {name}_lab")
        source = External(files, options)
    if seen and not source.detected:
        raise InputError(f"{source.label} does not hold what a detector saw: make it with --seen")
    return source


def _is_stored(file: Any, options: ParticleInput) -> bool:
    """Whether it is one of our event tables, or another program's copy of one."""
    if isinstance(file, Place) and file.kind == "text":
        return False
    table = open_table(file)
    is_copy = has_stored_particles(table, "fragment") or has_stored_particles(table, "seen")
    return table.run.is_ours or (is_copy and not options.columns)


def _read(file: Any, measured: MeasuredTables) -> FileBatches:
    """The events of one `Place` or DataFrame, by the reader of its format."""
    kind = file.kind if isinstance(file, Place) else None
    if kind == "text":
        with open_text(file.path) as text:
            lines = Lines(text, file.path, measured.tracked)
            for pattern, events in _READERS.items():
                if re.match(pattern, lines.first[:200], re.IGNORECASE):
                    yield from read_batches(events(lines), lines)
                    return
    table = open_table(file)
    if kind == "root" and not measured.options.columns and mcini.branches(table):
        yield from mcini.read_mcini(table, measured.tracked)
    else:
        yield from measured.read(table)


class Listed(Ours):
    """Our own HepMC3 or OSCAR2013 files, which state their whole run."""

    def __init__(self, table: Table, files: dict[str, FileBatches], options: ParticleInput) -> None:
        self._files, self.names = files, table.names
        self._in_lab = [text_header(path).get(b"impaqmd_frame") == b"lab" for path in table.paths]
        super().__init__(table, options, "GeV", "lab" if self._in_lab[0] else "cm")

    def batches(self, names: Sequence[str] = ("event",)) -> Iterator[EventBatch]:
        screen, parts = Screen(), self._table.parts or [self._table]
        for part, batches, in_lab in zip(parts, self._files.values(), self._in_lab, strict=True):
            count = 0
            for _, batch in batches:
                batch = batch._replace(particles=screen.sound_particles(batch, part.label))
                yield self._as_made(batch, names, in_lab)
                count += batch.size
            if count != part.rows:
                raise InputError(
                    f"{part.label} has {count:,} events, and was written with {part.rows:,}: "
                    "it was cut short or edited; if on purpose, delete its line with impaqmd_frame"
                )
        screen.report()

    def _as_made(self, batch: EventBatch, names: Sequence[str], in_lab: bool) -> EventBatch:
        """Undo what writing did to the events."""
        columns = batch.columns | {"event": batch.numbers, "reacted": batch.recorded}
        if {*names} - {*columns}:
            raise InputError(f"{self.label} is damaged: event {batch.numbers[0]} lacks b or weight")
        if "b" in columns:
            columns["b"] = columns["b"].astype(self.dtype)
        particles = batch.particles
        if in_lab:
            particles = particles.rotated(-batch.plane).boosted(-self.incoming_nuclei()[1])
        if self.is_clustered:
            particles = with_masses(particles, MASS * particles.a)
        particles = particles._replace(
            momentum=particles.momentum.astype(self.dtype).astype(float),
            pdg=None if self.run.geometry else particles.pdg,  # Our generator makes only nuclei.
        )
        return EventBatch.of(particles, batch.numbers, {name: columns[name] for name in names})


class External(Source):
    """Other codes' events and measured ones, screened and in our frame."""

    beam: AnyBeam | None

    def __init__(self, files: dict[str, FileBatches], options: ParticleInput) -> None:
        self.label, self._screen, self._missed = next(iter(files)), Screen(), 0
        self._files, reactions = files, self._reactions()
        if (first := next(reactions, None)) is None:
            missed = f", but for {self._missed:,} in which the nuclei missed each other"
            raise InputError(f"{self.label} holds no events{missed if self._missed else ''}")
        self._parts = chain([first], reactions)
        _, stated, batch, _ = first
        self._stated = stated
        # Afterburners often write a fixed header, whatever they ran.
        if stated.beam and lacks_energy(batch.particles.boosted(stated.to_cm), stated.beam):
            check_scale(batch.particles, self.label)
            note(f"The events have more energy than the stated {stated.energy:g} MeV/u can give")
            stated = Stated()
        collision = stated.completed_by(options)
        self.beam = collision.beam
        self.to_cm = collision.to_cm  # It boosts the momenta. Positions stay in the file's frame.
        self.names = list(dict.fromkeys(["event", *sorted(batch.columns)]))
        if (own := batch.particles.own) is not None:
            self.own_columns = own.dtype.names or ()
        self.states_plane = self._stated.is_aligned and "b" in self.names
        settings = collision.settings() | {"acceptance": None, "seed": None}
        if "b" in self.names and not self.states_plane:
            settings["plane"] = "unknown"
        self.run = Run(settings=settings)

    def batches(self, names: Sequence[str] = ("event",)) -> Iterator[EventBatch]:
        """Those in which the nuclei missed, or that no collision can give, are left out."""
        for label, stated, batch, numbers in self._parts:
            event = f"event {batch.numbers[0]} of {label}"
            stated.check_alike(self._stated, event)
            if odd := {"event", *batch.columns} ^ set(self.names):
                cause = f"only some events have {min(odd)}, which changes at {event}"
                raise InputError(f"{cause}: observe each kind alone")
            batch = batch.rotated(-batch.plane)
            if self.beam:
                batch = batch._replace(particles=batch.particles.boosted(self.to_cm))
                possible = self._screen.possible_events(batch, self.beam, label)
                batch = batch._replace(recorded=possible)
            columns = {"event": numbers} | batch.columns
            columns = {name: columns[name] for name in names}
            if batch.recorded.any():
                yield batch._replace(numbers=numbers, columns=columns).where(batch.recorded)
        self._screen.report()
        if self._missed:
            note(f"{self._missed:,} event(s) in which the nuclei missed each other are left out")

    def _reactions(self) -> Iterator[tuple[str, Stated, EventBatch, np.ndarray]]:
        """The events whose nuclei met, with their sound particles and their places among all."""
        count = 0
        for label, batches in self._files.items():
            for stated, batch in batches:
                numbers = count + np.flatnonzero(batch.recorded)
                count += batch.size
                self._missed += batch.size - len(numbers)
                if len(numbers):
                    batch = batch.where(batch.recorded)
                    particles = self._screen.sound_particles(batch, label)
                    particles = particles._replace(pdg=pdg_codes(particles))
                    yield label, stated, batch._replace(particles=particles), numbers
