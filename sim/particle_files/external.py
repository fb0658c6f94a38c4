"""Other codes' events and measured ones, screened and brought to our frame."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.run import Run
from impaqmd.progress import note
from impaqmd.sim.base.event_batch import EventBatch
from impaqmd.sim.particle_files.collision import AnyBeam, Stated
from impaqmd.sim.particle_files.screening import Screen, lacks_energy
from impaqmd.sim.particle_files.source import Source
from impaqmd.sim.particle_files.species import pdg_codes
from impaqmd.sim.particle_files.units import check_scale
from impaqmd.sim.settings import ParticleInput

LabelledBatches = Iterator[tuple[str, Stated, EventBatch]]
"""The `FileBatches` of one file after another, each with the file's name."""


class External(Source):
    """Events that we did not generate. They are numbered from 0, unless a table numbers them."""

    beam: AnyBeam | None

    def __init__(self, parts: LabelledBatches, label: str, options: ParticleInput) -> None:
        self.label, self._screen, self._count, self._missed = label, Screen(), 0, 0
        reactions = self._reactions(parts)
        first = next(reactions, None)
        if first is None:
            missed = f", but for {self._missed:,} in which the nuclei missed each other"
            raise InputError(f"{label} holds no events{missed if self._missed else ''}")
        self._parts = chain([first], reactions)
        _, stated, batch, _ = first
        self._stated = stated
        # Afterburners often write a fixed header, whatever they ran.
        if stated.beam and lacks_energy(batch.particles.boosted(stated.to_cm), stated.beam):
            check_scale(batch.particles, label)
            note(f"The events have more energy than the stated {stated.energy:g} MeV/u can give")
            stated = Stated()
        collision = stated.completed_by(options)
        self.beam = collision.beam
        self.to_cm = collision.to_cm
        """The rapidity that is added to the file's momenta. Positions stay in the file's frame."""
        self.names = list(dict.fromkeys(["event", *sorted(batch.columns)]))
        self.states_plane = self._stated.is_aligned and "b" in self.names
        settings = collision.settings() | {"acceptance": None, "seed": None}
        if "b" in self.names and not self.states_plane:
            settings["plane"] = "unknown"
        self.run = Run(settings=settings)

    def batches(self, names: Sequence[str] = ("event",)) -> Iterator[EventBatch]:
        """Those in which the nuclei missed, or that no collision can give, are left out."""
        for label, stated, batch, numbers in self._parts:
            event = f"event {batch.numbers[0]} of {label}"
            if not stated.is_like(self._stated):
                raise InputError(f"different beams or frames begin at {event}: observe each alone")
            if odd := {"event", *batch.columns} ^ set(self.names):
                raise InputError(
                    f"only some events have {min(odd)}, which changes at {event}: observe each "
                    "kind alone"
                )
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
        self, parts: LabelledBatches
    ) -> Iterator[tuple[str, Stated, EventBatch, np.ndarray]]:
        """The events whose nuclei met, with their sound particles and their places among all."""
        for label, stated, batch in parts:
            numbers = self._count + np.flatnonzero(batch.recorded)
            self._count += batch.size
            self._missed += batch.size - len(numbers)
            if len(numbers):
                batch = batch.where(batch.recorded)
                particles = self._screen.sound_particles(batch, label)
                particles = particles._replace(pdg=pdg_codes(particles))
                yield label, stated, batch._replace(particles=particles), numbers
