"""Particles in the compact form that the analysis holds, a block of whole events at a time.

Vectors in the transverse plane are complex numbers.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from impaqmd.event_plane.species import Selector
from impaqmd.sim.base.event_batch import EventBatch
from impaqmd.sim.base.particles import Frame


class Tracks(NamedTuple):
    """The particles of many events, one after another."""

    pt: NDArray[np.complex64]
    """px + i py [MeV/c]."""
    y0: NDArray[np.float32]
    x0: NDArray[np.float32]
    """As y0, for the rapidity along the true plane, or else along x."""
    a: NDArray[np.int16]
    z: NDArray[np.int16]
    species: NDArray[np.uint32]
    """Bit k is set for a particle of the k-th species."""


class TrackBlock(NamedTuple):
    """Whole events. All but the `tracks` have a value for each."""

    tracks: Tracks
    counts: NDArray[np.int64]
    plane: NDArray[np.complex128]
    """The unit vector along the true plane; or along x, if that is not known."""
    weight: NDArray[np.float64]
    label: NDArray[np.int64]
    """The class, or -1 for an event that is left out."""

    @classmethod
    def of(cls, batch: EventBatch, beam: Frame, selectors: Sequence[Selector] = ()) -> Self:
        """The recorded events are of class 0, and count once. Selector k gives species k."""
        particles, counts = batch.particles, batch.particles.counts
        plane, energy = np.exp(1j * batch.plane), particles.energy
        pt = particles.momentum[:, :2].astype(np.float32, "C").view(np.complex64)[:, 0]
        in_plane = (pt * np.repeat(plane.conj(), counts)).real
        with np.errstate(all="ignore"):  # A photon may go straight along the beam.
            y0, x0 = (
                (np.arctanh(momentum / energy) / beam.projectile_rapidity).astype(np.float32)
                for momentum in (particles.momentum[:, 2], in_plane)
            )
        species = np.zeros(len(pt), np.uint32)
        for k, selects in enumerate(selectors):
            species |= selects(particles).astype(np.uint32) << k
        a, z = particles.a.astype(np.int16), particles.z.astype(np.int16)
        label = np.where(batch.recorded, 0, -1)
        return cls(Tracks(pt, y0, x0, a, z, species), counts, plane, np.ones(len(counts)), label)


def join_blocks(blocks: list[TrackBlock]) -> TrackBlock:
    """One block of several. It empties the list, so that no particle is held twice."""
    tracks, *of_events = zip(*blocks, strict=True)
    blocks.clear()
    whole = Tracks(*map(np.concatenate, zip(*tracks, strict=True)))
    return TrackBlock(whole, *map(np.concatenate, of_events))


def target_y0(beam: Frame) -> float:
    """Where the target nucleus is, on the scale on which the projectile is at 1."""
    return -beam.cm_rapidity / beam.projectile_rapidity
