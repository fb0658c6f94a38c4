"""What every source of particles gives, and the particles that our own tables store."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.files.run import Run
from impaqmd.files.table import Table
from impaqmd.options import seed_or_new
from impaqmd.progress import note
from impaqmd.sim.base.particles import EventBatch, Particles
from impaqmd.sim.detector.acceptance import Detector
from impaqmd.sim.detector.analysis import Analysis
from impaqmd.sim.detector.apparatus import Apparatus
from impaqmd.sim.detector.observables import COLUMNS
from impaqmd.sim.detector.species import tabulated_masses, with_masses
from impaqmd.sim.particle_files.collision import BEAM_OPTIONS, Stated
from impaqmd.sim.particle_files.measured import rows_as_events
from impaqmd.sim.settings import FrameName, ParticleInput
from impaqmd.sim.setup.beam import Beam

_NEEDED = ("a", "z", "px", "py", "pz")  # The lists that every stored particle has.
_OPTIONAL = ("mass", "pdg", "resolved", "excitation", "spin")
_NUMBERS = {"event", "b", "weight", "reacted", "photon_energy", "reaction_plane", *COLUMNS}
"""A user's other columns may hold text or gaps, and travel as Arrow arrays."""


class Source:
    """Events with their particles, to be read once. `read.open_particles` opens one."""

    label: str  # What messages call it.
    names: Sequence[str] = ("event",)  # Its columns: `event`, and others such as `b` and `weight`.
    run: Run = Run()  # Its settings have the `seed` and `acceptance` of its own detector, or None.
    beam: Beam | None
    own_columns: Sequence[str] = ()  # Those of a measured table that its particles carry.
    rows: int | None = None  # How many events it has; None where only reading them all would tell.
    detected: bool = False  # Whether it holds only what the detector of its settings saw.
    states_plane: bool = True
    """Whether its batches have the true `plane`. A table may have b, and yet turn its events."""
    is_clustered: bool = False
    """Whether we made its nuclei. Their momenta then go with the measured masses, not `mass`."""

    def batches(self, names: Sequence[str] = ("event",)) -> Iterator[EventBatch]:
        """The events in the centre-of-mass frame, or in the file's if the beam is not known."""
        raise NotImplementedError

    @property
    def dtype(self) -> DTypeLike:
        """The precision of its momenta, and of the columns that are made from them."""
        return np.float32 if self.run.settings.get("precision") == "single" else np.float64

    def apparatus(
        self, acceptance: Any, seed: int | None, analysis: Analysis | None = None
    ) -> Apparatus:
        """Its own detector unless another is given, and its own analysis before this one."""
        stored = self.run.settings.get("acceptance")
        own = Detector.load(stored) if stored else None
        detector = own if acceptance is None else Detector.load(acceptance)
        if detector != own and self.detected:
            raise InputError(
                f"{self.label} holds only what its own detector saw: leave out --acceptance, or "
                "simulate with --fragments"
            )
        may_lack_events = self.run.rows < self.run.generated or not self.run.generated
        if detector != own and own and own.trigger and may_lack_events:
            raise InputError(
                f"{self.label} lacks the events that missed its own trigger, which another "
                "detector might record: simulate with --fragments and no --acceptance"
            )
        if detector and self.beam is None:
            raise InputError(f"a detector needs the beam: add {BEAM_OPTIONS}")
        seed = self.seed(seed, needed=detector is not None)
        apparatus = Apparatus(self.beam, None if self.detected else detector, seed, self.dtype)

        earlier, analysis = Analysis.of(self.run.settings), analysis or Analysis()
        repeated = earlier.repeatable([*self.names, *apparatus.observables], self.beam)
        apparatus = replace(apparatus, analysis=repeated)
        given, analysis = apparatus.passed(self.names), repeated.then(analysis)
        if detector != own or analysis.select_particles != repeated.select_particles:
            for name, _, expression in earlier.definitions:
                if name in given and expression.needs_particles:
                    cause = f"{self.label} lacks the columns that {name} was made of"
                    raise InputError(f"{cause}, so it cannot be made anew: observe the original")
        analysis.check(given, apparatus.observables, self.own_columns, self.beam)
        return replace(apparatus, analysis=analysis)

    def seed(self, given: int | None, *, needed: bool) -> int | None:
        """Its own seed, or else the one given, or else a new one if any is `needed`."""
        own = self.run.settings.get("seed")
        if None not in (own, given) and own != given:
            raise InputError(f"{self.label} has its own seed, {own}: leave out --seed")
        seed = given if own is None else own
        if seed is None and needed:
            seed = seed_or_new("seed", None)
            note(f"Seed {seed}")
        return seed

    def incoming_nuclei(self) -> tuple[Particles, float]:
        """The projectile and the target in their centre-of-mass frame, and its rapidity."""
        if (beam := self.beam) is None:
            raise InputError(f"{self.label} does not state its beam: give {BEAM_OPTIONS}")
        a, z = np.array([(x.a, x.z) for x in (beam.projectile, beam.target)], np.int16).T
        mass = tabulated_masses(a, z) if self.is_clustered else MASS * a
        kinetic = beam.energy * beam.projectile.a
        rapidity = math.atanh(math.sqrt(kinetic * (kinetic + 2 * mass[0])) / (kinetic + mass.sum()))
        momentum = np.outer([1, -1], [0, 0, mass[1] * math.sinh(rapidity)])
        return Particles(np.array([0, 2]), a, z, mass, momentum), rapidity

    def with_true_masses(self, particles: Particles) -> Particles:
        """Its particles as other programs take them: our fragments get their measured masses."""
        if self.detected or not self.is_clustered:
            return particles
        heat = 0 if particles.excitation is None else particles.excitation
        return with_masses(particles, tabulated_masses(particles.a, particles.z) + heat)


class InMemory(Source):
    """The fragments that a `Generator` gave."""

    def __init__(self, particles: Particles, beam: Beam) -> None:
        self._particles, self.beam = particles, beam
        self.label, self.rows = "the particles", particles.events

    def batches(self, names: Sequence[str] = ("event",)) -> Iterator[EventBatch]:
        yield EventBatch.of(self._particles, columns={"event": np.arange(self._particles.events)})


def has_stored_particles(table: Table, prefix: str) -> bool:
    """Whether a table has the lists of `--fragments` or `--seen`, whose names have the `prefix`."""
    return all(f"{prefix}_{name}" in table.names for name in _NEEDED)


class Ours(Source):
    """A file of ours, with momenta in `unit` and `frame`. Options may only repeat what it says."""

    def __init__(self, table: Table, options: ParticleInput, unit: str, frame: FrameName) -> None:
        self._table, self.label, self.rows, self.run = table, table.label, table.rows, table.run
        if options.columns:
            raise InputError(f"{self.label} has our own columns: leave out --columns")
        if options.unit and options.unit.lower().removesuffix("/c") != unit.lower():
            raise InputError(f"--unit is {options.unit}, but {self.label} has momenta in {unit}/c")
        settings = table.run.settings
        stated = Stated.by_settings(settings, frame) if table.run.is_ours else Stated(frame=frame)
        completed = stated.completed_by(options)  # It refuses those that contradict the file.
        self._stated = stated if table.run.is_ours else completed
        self.beam, self.is_clustered = self._stated.beam, bool(settings.get("clusters"))
        # Our own events lie along x, and so do those of another code that gave their b.
        is_aligned = "b" in table.names and settings.get("plane") != "unknown"
        self.states_plane = is_aligned or table.run.geometry is not None


class Stored(Ours):
    """An event table's true particles; or, if they are asked for or alone, those that were seen."""

    def __init__(self, table: Table, options: ParticleInput, seen: bool = False) -> None:
        super().__init__(table, options, "MeV", "cm")
        has_true = has_stored_particles(table, "fragment")
        self.detected = has_stored_particles(table, "seen") and (seen or not has_true)
        if not (has_true or self.detected):
            raise InputError(f"{table.label} has no stored fragments: make it with --fragments")
        prefix = "seen" if self.detected else "fragment"
        lists = {key: f"{prefix}_{key}" for key in (*_NEEDED, *_OPTIONAL)}
        self._lists = {key: name for key, name in lists.items() if name in table.names}
        self.is_clustered |= "mass" not in self._lists

        # ROOT counts the lists in branches of their own. The plane is that of the seen particles.
        hidden = {*lists.values(), "nfragment", "nseen"}
        if not self.detected:
            hidden.add("reaction_plane")
        elif "reaction_plane" not in table.names:
            self.states_plane = False
        self.names = list(dict.fromkeys(["event", *(x for x in table.names if x not in hidden)]))
        if not table.run.is_ours:  # Another program has copied it, so its beam is the user's.
            first = next(table.batches([lists["px"]]), None)
            is_single = first is not None and first[0].flatten().type == pa.float32()
            settings = {"precision": "single" if is_single else "double", "seed": None}
            self.run = Run(settings=self._stated.settings() | settings, rows=table.rows or 0)

    def batches(self, names: Sequence[str] = ("event",)) -> Iterator[EventBatch]:
        stored = [x for x in ("event", *names, "reaction_plane") if x in self.names]
        numbers = {name: name for name in stored if name in _NUMBERS and name in self._table.names}
        kept = dict.fromkeys(name for name in stored if name not in _NUMBERS)
        for offsets, values, columns in rows_as_events(self._table, self._lists, numbers, kept):
            values["mass"] = values.get("mass", MASS * values["a"].astype(float)).astype(float)
            particles = Particles.of_columns(offsets, values)
            batch = EventBatch.of(particles, columns["event"], {x: columns[x] for x in names})
            yield batch._replace(plane=columns.get("reaction_plane", batch.plane).astype(float))
