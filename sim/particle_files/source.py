"""What every source of particles gives, whether it is a run of ours, another code or a detector."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from impaqmd.checks import seed_or_new
from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.files.run import Run
from impaqmd.options import PathLike
from impaqmd.progress import note
from impaqmd.sim.base.event_batch import EventBatch
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.detector.acceptance import Detector
from impaqmd.sim.detector.apparatus import Apparatus
from impaqmd.sim.particle_files.collision import BEAM_OPTIONS
from impaqmd.sim.particle_files.species import tabulated_masses, with_masses
from impaqmd.sim.setup.beam import Beam


class Source:
    """Events with their particles, to be read once. `read.open_particles` opens one."""

    label: str
    """What messages call it."""
    names: Sequence[str] = ("event",)
    """The columns that it has for each event: `event`, and others such as `b` and `weight`."""
    run: Run = Run()
    """Among its settings are the `seed` and the `acceptance` of its own detector, or None."""
    beam: Beam | None
    rows: int | None = None
    """How many events it has; None where only reading them all would tell."""
    detected: bool = False
    """Whether it holds only what the detector of its settings saw."""
    states_plane: bool = True
    """Whether the `plane` of its batches is the true one. A table of particles may have b, and yet
    turn its events in any way."""
    is_clustered: bool = False
    """Whether its nuclei come from our clusters and decay. Their momenta then go with the measured
    masses, although their `mass` is A times the nucleon's."""

    def batches(self, names: Sequence[str] = ("event",)) -> Iterator[EventBatch]:
        """The events in order, with the columns `names`.

        They are in the centre-of-mass frame, or in the file's if the beam is not known.
        """
        raise NotImplementedError

    @property
    def dtype(self) -> DTypeLike:
        """The precision of its momenta, and of the columns that are made from them."""
        return np.float32 if self.run.settings.get("precision") == "single" else np.float64

    def apparatus(
        self, acceptance: PathLike | Mapping[str, Any] | Detector | None, seed: int | None
    ) -> Apparatus:
        """What its particles are to go through: its own detector, unless another is given."""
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
        return Apparatus(self.beam, None if self.detected else detector, seed, self.dtype)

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
        """The projectile and the target in their centre-of-mass frame, and its rapidity.

        They have their measured masses if the fragments do, so that energy is conserved.
        """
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
