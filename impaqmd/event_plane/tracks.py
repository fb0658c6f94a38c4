"""Particles by species, in the compact form that the analysis holds: blocks of whole events.

Vectors in the transverse plane are complex numbers.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.expressions import Expression
from impaqmd.sim.base.particles import EventBatch
from impaqmd.sim.detector import acceptance
from impaqmd.sim.detector.quantities import ParticleTable
from impaqmd.sim.setup.beam import Beam

Floats = NDArray[np.floating[Any]]
Vectors = NDArray[np.complexfloating[Any, Any]]
Integers = NDArray[np.integer[Any]]

HEAVIEST_LIGHT = 4  # A nucleus of more nucleons is a fragment, and not a light particle.
FERMI_ENERGY = 100
"""In MeV/u. Up to here the heavy fragments carry the flow. Above, they are mere spectators."""
Z_WEIGHTED = "z-weighted"  # The species in which every nucleus counts as often as it has protons.
_HYDROGEN = 0.5  # At Fermi energies, its slope over that of heavier nuclei in generated events.
_CONDITIONS = {  # Codes differ in a meson's mass by under 20 MeV, and a muon is 34 MeV from a pion.
    f"{meson}{sign}": f"A == 0 and Z == {sign}1 and abs(mass - {mass}) < 20"
    for meson, mass in (("pi", 139.6), ("k", 493.7))
    for sign in "+-"
} | {"charged": "Z != 0", Z_WEIGHTED: "Z > 0 and A > 0", "n": "Z == 0 and A == 1"}
_REACH = 0.8  # The share of the way to the projectile or the target at which `side` reaches 1.


class Tracks(NamedTuple):
    """The particles of many events, one after another."""

    pt: Vectors  # px + i py [MeV/c].
    y0: Floats
    x0: Floats  # As y0, for the rapidity along the true plane, or else along x.
    side: Floats  # The rapidity, from -1 near the target and beyond to 1 near the projectile.
    x: Floats  # Its arm in the event plane: the side, but shorter for hydrogen at Fermi energies.
    m: Integers  # Its mass there: 0 if it is no charged nucleus, and at high energies at most 4.
    a: Integers
    z: Integers
    species: Integers  # Bit k is set for a particle of the k-th species.
    chosen: Vectors  # The unit vector along the user's plane of the other particles, or 0.


class TrackBlock(NamedTuple):
    tracks: Tracks
    counts: Integers  # How many tracks each event has.
    true: Vectors  # The unit vector along the true plane; or along x, if that is not known.
    chosen: Vectors  # Likewise along the user's plane, or 0.
    weight: Floats
    label: Integers  # The class, or -1 for an event that is left out.

    @classmethod
    def of(cls, batch: EventBatch, beam: Beam, conditions: Sequence[Expression]) -> Self:
        """The events are of class 0, and count once. Condition k gives species k."""
        particles, counts = batch.particles, batch.particles.counts
        true, energy, target = np.exp(1j * batch.plane), particles.energy, target_y0(beam)
        pt = particles.momentum[:, :2].astype(np.float32, "C").view(np.complex64)[:, 0]
        in_plane = (pt * np.repeat(true.conj(), counts)).real
        y0, x0 = (
            (np.arctanh(momentum / energy) / beam.projectile_rapidity).astype(np.float32)
            for momentum in (particles.momentum[:, 2], in_plane)
        )
        side = np.clip((2 * y0 - (1 + target)) / ((1 - target) * _REACH), -1, 1, dtype=np.float32)
        species, table = np.zeros(len(pt), np.uint32), ParticleTable(particles, beam)
        for k, condition in enumerate(conditions):
            species |= table.holds(condition).astype(np.uint32) << k
        a, z = particles.a.astype(np.int16), particles.z.astype(np.int16)
        x, m = side, np.minimum(a, HEAVIEST_LIGHT)
        if beam.energy <= FERMI_ENERGY:
            x, m = np.where(z == 1, _HYDROGEN * side, side), a
        tracks = Tracks(pt, y0, x0, side, x, m * (z > 0), a, z, species, np.zeros_like(pt))
        label = np.zeros(batch.size, int)
        return cls(tracks, counts, true, np.zeros_like(true), np.ones(batch.size), label)

    def turn(self, by: Vectors) -> None:
        """Turn each event about the beam, by multiplying its vectors."""
        for vectors in (self.true, self.chosen):
            vectors *= by
        for vectors in (self.tracks.pt, self.tracks.chosen):
            vectors *= np.repeat(by.astype(vectors.dtype), self.counts)


def join_blocks(blocks: list[TrackBlock]) -> TrackBlock:
    """One block of several. It empties the list, so that no particle is held twice."""
    tracks, *of_events = zip(*blocks, strict=True)
    blocks.clear()
    whole = Tracks(*map(np.concatenate, zip(*tracks, strict=True)))
    return TrackBlock(whole, *map(np.concatenate, of_events))


def target_y0(beam: Beam) -> float:
    """Where the target nucleus is, on the scale on which the projectile is at 1."""
    return -beam.cm_rapidity / beam.projectile_rapidity


def condition_of(species: str) -> Expression:
    """An isotope holds only particles whose mass was measured, and an element holds all."""
    name = species.lower()
    z, a = acceptance.species(name)
    if elements := re.fullmatch(r"z=?([1-9]\d{0,2})(?:-([1-9]\d{0,2}))?", name):
        return Expression(f"A > 0 and {elements[1]} <= Z <= {elements[2] or elements[1]}")
    if name not in _CONDITIONS and not 0 < z <= a:
        raise InputError(
            f"unknown species {species!r}: write it like p, d, t, n, 6Li, Z2, Z3-20, pi+ or charged"
        )
    return Expression(_CONDITIONS.get(name, f"Z == {z} and A == {a} and resolved"))
