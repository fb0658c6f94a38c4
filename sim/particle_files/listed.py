"""Events as other programs take them, with beams and true masses, and such files read back."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.files.batches import to_batch
from impaqmd.files.names import Place
from impaqmd.files.table import open_tables, text_header
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.particle_files.block import masses, with_masses
from impaqmd.sim.particle_files.collision import beam_of
from impaqmd.sim.particle_files.formats import read_blocks
from impaqmd.sim.particle_files.stream import BEAM_OPTIONS, Events, Source


class Incoming(NamedTuple):
    """The two nuclei before they collide."""

    nuclei: Particles
    """In their centre-of-mass frame, with the projectile first."""
    rapidity: float
    """Of that frame in the laboratory."""


def incoming(source: Source) -> Incoming:
    """With the measured masses where the fragments have them, so that energy is conserved."""
    if (beam := source.beam) is None:
        raise InputError(f"{source.label} does not state its beam: give {BEAM_OPTIONS}")
    a, z = np.array([(x.a, x.z) for x in (beam.projectile, beam.target)], np.int16).T
    mass = masses(a, z, None) if source.is_clustered else MASS * a
    kinetic = beam.energy * beam.projectile.a
    rapidity = math.atanh(math.sqrt(kinetic * (kinetic + 2 * mass[0])) / (kinetic + mass.sum()))
    momentum = np.outer([1, -1], [0, 0, mass[1] * math.sinh(rapidity)])
    return Incoming(Particles(np.array([0, 2]), a, z, mass, momentum), rapidity)


def with_true_masses(source: Source, names: Sequence[str]) -> Iterator[Events]:
    """The source's events, in which our fragments have their measured mass and excitation."""
    hot = [name for name in source.names if name == "fragment_excitation" and not source.detected]
    for events in source.events([*names, *hot]):
        found = events.particles
        if source.is_clustered and not source.detected:
            heat = sum(events.columns[name].flatten().to_numpy() for name in hot)
            found = with_masses(found, masses(found.a, found.z, None) + heat)
        yield events._replace(particles=found)


class Listed(Source):
    """Our own HepMC3 or OSCAR2013 files, which have all the metadata of their run."""

    def __init__(self, places: Sequence[Place]) -> None:
        tables = open_tables([place.path for place in places])
        assert tables.metadata is not None
        self._places, self.label, self.rows = places, str(places[0].path), tables.rows
        self.metadata, self.beam = tables.metadata, beam_of(tables.metadata["settings"])
        self.names = tables.schema.names

    def events(self, names: Sequence[str] = ("event",)) -> Iterator[Events]:
        for place in self._places:
            in_lab = text_header(place.path)[b"impaqmd_frame"] == b"lab"
            rows, written = 0, open_tables(place.path).rows
            for block in read_blocks([place], None, None):
                if block.numbers is None or {*names} - {"event", *block.columns}:
                    raise InputError(f"{place.path} is damaged: an event lacks its b or weight")
                particles, numbers = block.particles, block.numbers.astype(np.int64)
                if in_lab and block.plane is not None:
                    particles = particles.rotated(-block.plane).boosted(-incoming(self).rapidity)
                if self.is_clustered:
                    particles = with_masses(particles, MASS * particles.a)
                momentum = particles.momentum.astype(self.dtype).astype(float)
                columns = block.columns | {"event": numbers}
                if "b" in columns:
                    columns["b"] = columns["b"].astype(self.dtype)
                batch = to_batch({name: columns[name] for name in names})
                yield Events(particles._replace(momentum=momentum), numbers, batch)
                rows += len(numbers)
            if rows != written:
                raise InputError(
                    f"{place.path} has {rows:,} events, and was written with {written:,}: "
                    "it was cut short or edited; if on purpose, delete its line with impaqmd_frame"
                )
