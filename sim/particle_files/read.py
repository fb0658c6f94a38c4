"""One way to open the particles of any file that `observe` reads."""

import re
from collections.abc import Generator, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.files.names import Place, places_of
from impaqmd.files.read import open_run, open_table, read_run, text_header
from impaqmd.files.run import Run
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

    Those of the columns `keep` that a measured table has join the source's `names`. It also gives
    those that the `analysis` needs, and loses the particles that fail its conditions on them.
    `tracked` asks for the particles' positions too, and `seen` for those that a detector saw.

    Example:
        >>> run = {"projectile": "12C", "target": "12C", "energy": 120, "events": 20, "seed": 1}
        >>> source = open_particles(impaqmd.simulate(**run, fragments=True))
        >>> sum(int(batch.particles.a.sum()) for batch in source.batches())
        480
    """
    options, analysis, places = options or ParticleInput(), analysis or Analysis(), places_of(data)
    if not places and not hasattr(data, "attrs"):
        raise InputError("give one or more files of particles, or a DataFrame")
    is_text = bool(places) and places[0].kind == "text"
    ours = any(text_header(place.path) for place in places if place.kind == "text")
    if not (ours or is_text):
        first = open_table(places[0] if places else data)
        is_copy = has_stored_particles(first, "fragment") or has_stored_particles(first, "seen")
        ours = first.run.is_ours or (is_copy and not options.columns)

    source: Source
    if ours and is_text:
        source = Listed([place.path for place in places], options)
    elif ours:
        source = Stored(open_table(places or data), options, seen)
    else:
        files = [(str(place.path), place) for place in places] or [("the DataFrame", data)]
        measured = MeasuredTables([x for _, x in files], options, keep, analysis, tracked)
        if options.frame == "lab" and (name := min(analysis.names & {"theta", "ekin"}, default="")):
            note(f"In an expression, {name} is in the centre of mass: the file's is {name}_lab")
        source = External([(name, _read(file, measured)) for name, file in files], options)
    if seen and not source.detected:
        raise InputError(f"{source.label} does not hold what a detector saw: make it with --seen")
    return source


def _read(file: Any, measured: MeasuredTables) -> FileBatches:
    """The events of one `Place` or DataFrame, by the reader of its format."""
    kind = file.kind if isinstance(file, Place) else None
    if kind == "text" and (yield from _read_text(file.path, measured.tracked)):
        return
    table = open_table(file)
    if kind == "root" and not measured.options.columns and mcini.branches(table):
        yield from mcini.read_mcini(table, measured.tracked)
    else:
        yield from measured.read(table)


def _read_text(path: Path, tracked: bool = False) -> Generator[Any, None, bool]:
    """The `FileBatches` of a code's text file. At their end, it returns whether it was one."""
    with open_text(path) as text:
        lines = Lines(text, path, tracked)
        for pattern, events in _READERS.items():
            if re.match(pattern, lines.first[:200], re.IGNORECASE):
                yield from read_batches(events(lines), lines)
                return True
    return False


class Listed(Ours):
    """Our own HepMC3 or OSCAR2013 files, which state their whole run."""

    def __init__(self, paths: Sequence[Path], options: ParticleInput) -> None:
        self._in_lab = {path: text_header(path).get(b"impaqmd_frame") == b"lab" for path in paths}
        super().__init__(open_run(paths), options, "GeV", "lab" if self._in_lab[paths[0]] else "cm")
        self.names = self._table.names

    def batches(self, names: Sequence[str] = ("event",)) -> Iterator[EventBatch]:
        screen = Screen()
        for path, in_lab in self._in_lab.items():
            count, written = 0, read_run(path).rows
            for _, batch in _read_text(path):
                batch = batch._replace(particles=screen.sound_particles(batch, str(path)))
                yield self._as_made(batch, names, in_lab)
                count += batch.size
            if count != written:
                raise InputError(
                    f"{path} has {count:,} events, and was written with {written:,}: "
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
    """Other codes' events and measured ones, from named `files`, screened and in our frame.

    They are numbered from 0, unless a table numbers them.
    """

    beam: AnyBeam | None

    def __init__(self, files: Sequence[tuple[str, FileBatches]], options: ParticleInput) -> None:
        self.label, self._screen, self._missed = files[0][0], Screen(), 0
        reactions = self._reactions(files)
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

    def _reactions(
        self, files: Sequence[tuple[str, FileBatches]]
    ) -> Iterator[tuple[str, Stated, EventBatch, np.ndarray]]:
        """The events whose nuclei met, with their sound particles and their places among all."""
        count = 0
        for label, batches in files:
            for stated, batch in batches:
                numbers = count + np.flatnonzero(batch.recorded)
                count += batch.size
                self._missed += batch.size - len(numbers)
                if len(numbers):
                    batch = batch.where(batch.recorded)
                    particles = self._screen.sound_particles(batch, label)
                    particles = particles._replace(pdg=pdg_codes(particles))
                    yield label, stated, batch._replace(particles=particles), numbers
