"""The particles that we wrote ourselves: in an event table, or as HepMC3 or OSCAR2013."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.files.read import open_run, read_run, text_header
from impaqmd.files.run import Run
from impaqmd.files.table import Table
from impaqmd.files.text import open_text
from impaqmd.sim.base.event_batch import EventBatch
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.detector.observables import COLUMNS
from impaqmd.sim.particle_files.codes import hepmc, oscar
from impaqmd.sim.particle_files.collision import Stated
from impaqmd.sim.particle_files.lines import Lines, momentum_of
from impaqmd.sim.particle_files.screening import Screen
from impaqmd.sim.particle_files.source import Source
from impaqmd.sim.particle_files.species import with_masses
from impaqmd.sim.settings import FrameName, ParticleInput

_NEEDED = ("a", "z", "px", "py", "pz")
_OPTIONAL = ("mass", "pdg", "resolved", "excitation", "spin")
_NUMBERS = {"event", "b", "weight", "reacted", "photon_energy", "reaction_plane", *COLUMNS}
"""A user's other columns may hold text or gaps, and travel as Arrow arrays."""
_BATCH_EVENTS = 1024
"""The arrays of so few events stay in the processor's cache."""


def has_stored_particles(table: Table, prefix: str) -> bool:
    """Whether a table has the lists of `--fragments` or `--seen`, whose names have the `prefix`."""
    return all(f"{prefix}_{name}" in table.names for name in _NEEDED)


class Stored(Source):
    """An event table's true particles; or, if they are asked for or alone, those that were `seen`.

    A table that another program has copied may have lost its run. Its beam is then the user's.
    """

    def __init__(self, table: Table, options: ParticleInput, seen: bool = False) -> None:
        self._table, self.label, self.rows, self.run = table, table.label, table.rows, table.run
        has_true = has_stored_particles(table, "fragment")
        self.detected = has_stored_particles(table, "seen") and (seen or not has_true)
        if not (has_true or self.detected):
            raise InputError(f"{table.label} has no stored fragments: make it with --fragments")
        prefix = "seen" if self.detected else "fragment"
        lists = {key: f"{prefix}_{key}" for key in (*_NEEDED, *_OPTIONAL)}
        self._lists = {key: name for key, name in lists.items() if name in table.names}
        self.is_clustered = bool(self.run.settings.get("clusters")) or "mass" not in self._lists

        # ROOT counts the lists in branches of their own. The plane is that of the seen particles.
        hidden = {*lists.values(), "nfragment", "nseen"}
        if not self.detected:
            hidden.add("reaction_plane")
        self.names = list(dict.fromkeys(["event", *(x for x in table.names if x not in hidden)]))
        _check_table_options(options, table.label, "MeV")
        if table.run.is_ours:
            stated = _stated_by_run(table, "cm", options)
        else:
            stated = Stated(frame="cm").completed_by(options)
            first = next(table.batches([lists["px"]]), None)
            is_single = first is not None and first[0].flatten().type == pa.float32()
            settings = {"precision": "single" if is_single else "double", "seed": None}
            self.run = Run(settings=stated.settings() | settings, rows=table.rows or 0)
        self.beam = stated.beam
        is_turned = self.detected and "reaction_plane" not in table.names
        self.states_plane = _states_plane(table) and not is_turned

    def batches(self, names: Sequence[str] = ("event",)) -> Iterator[EventBatch]:
        needed = ["event", *names, *(["reaction_plane"] if self.detected else [])]
        stored = [name for name in dict.fromkeys(needed) if name in self._table.names]
        count = 0
        for whole in self._table.batches([*stored, *self._lists.values()]):
            for start in range(0, len(whole), _BATCH_EVENTS):
                rows = whole.slice(start, _BATCH_EVENTS)
                columns: dict[str, Any] = {"event": np.arange(count, count + len(rows))}
                columns |= {name: rows[name] for name in stored}
                for name in _NUMBERS.intersection(stored):
                    columns[name] = rows[name].to_numpy(zero_copy_only=False)
                count += len(rows)
                wanted = {name: columns[name] for name in names}
                batch = EventBatch.of(self._particles(rows), columns["event"], wanted)
                if "reaction_plane" in columns:
                    batch = batch._replace(plane=columns["reaction_plane"].astype(float))
                yield batch

    def _particles(self, rows: pa.RecordBatch) -> Particles:
        lists = {key: rows[name] for key, name in self._lists.items()}
        values = {key: x.flatten().to_numpy(zero_copy_only=False) for key, x in lists.items()}
        if len({len(x) for x in values.values()}) > 1:
            raise InputError(f"{self.label} has lists of particles that differ in length")
        offsets = lists["a"].offsets.to_numpy().astype(np.int64)
        a, z = values["a"], values["z"]
        particles = Particles.of_nuclei(offsets - offsets[0], a, z, momentum_of(values))
        if "mass" in values:
            values["mass"] = values["mass"].astype(float)
        return particles._replace(**{key: values[key] for key in _OPTIONAL if key in values})


class Listed(Source):
    """Our own HepMC3 or OSCAR2013 files, which state their whole run."""

    def __init__(self, paths: Sequence[Path], options: ParticleInput) -> None:
        table = open_run(paths)
        self._paths, self.label, self.names = paths, str(paths[0]), table.names
        self.run, self.rows = table.run, table.rows
        self.is_clustered = bool(self.run.settings.get("clusters"))
        _check_table_options(options, self.label, "GeV")
        stated = _stated_by_run(table, "lab" if _is_in_lab(paths[0]) else "cm", options)
        self.beam, self.states_plane = stated.beam, _states_plane(table)

    def batches(self, names: Sequence[str] = ("event",)) -> Iterator[EventBatch]:
        screen = Screen()
        for path in self._paths:
            count, written, in_lab = 0, read_run(path).rows, _is_in_lab(path)
            with open_text(path) as file:
                lines = Lines(file, path)
                read = hepmc.read_hepmc if lines.first.startswith("HepMC") else oscar.read_2013
                for _, batch in read(lines):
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


def _stated_by_run(table: Table, frame: FrameName, options: ParticleInput) -> Stated:
    """The collision of our own run, which the options may repeat."""
    stated = Stated.by_settings(table.run.settings, frame)
    stated.completed_by(options)  # It refuses those that contradict it.
    return stated


def _states_plane(table: Table) -> bool:
    """Our own events lie along x, and so do those of another code that gave their b."""
    is_aligned = "b" in table.names and table.run.settings.get("plane") != "unknown"
    return is_aligned or table.run.geometry is not None


def _is_in_lab(path: Path) -> bool:
    return text_header(path)[b"impaqmd_frame"] == b"lab"


def _check_table_options(options: ParticleInput, label: str, unit: str) -> None:
    """Options may repeat what a file of ours states, but not change it."""
    if options.columns:
        raise InputError(f"{label} has our own columns: leave out --columns")
    if options.unit and options.unit.lower().removesuffix("/c") != unit.lower():
        raise InputError(f"--unit is {options.unit}, but {label} has its momenta in {unit}/c")
