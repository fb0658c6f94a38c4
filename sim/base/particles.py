"""The final state of many events, whoever made it: our transport, another code or a detector."""

import math
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import MASS

GEV = 1000.0  # MeV


class Frame(Protocol):
    """Where the two nuclei move. A `Beam` is one."""

    @property
    def cm_rapidity(self) -> float:
        """The rapidity of the centre of mass in the target's frame, the laboratory."""

    @property
    def projectile_rapidity(self) -> float:
        """The projectile's rapidity in the centre-of-mass frame: the unit of y0."""


class Particles(NamedTuple):
    """Flat arrays, in which event k holds the rows `offsets[k]` up to `offsets[k + 1]`.

    The beam runs along z. Free neutrons are included, unless a detector has missed them.
    """

    offsets: NDArray[np.int64]
    a: NDArray[np.int16]  # The mass number of a nucleon or nucleus, and 0 for any other particle.
    z: NDArray[np.int16]
    mass: NDArray[np.float64]  # MeV
    momentum: NDArray[np.float64]  # MeV/c, in the nuclei's centre-of-mass frame: (particles, 3).
    pdg: NDArray[np.int64] | None = None  # Where a file gave some codes. 0 is an unknown one.
    track: NDArray[np.float64] | None = None
    """Shape (particles, 6), where a file was asked for it: the time [fm/c] and the x, y and z [fm]
    at which a particle is listed, its number of collisions, and the time of the last; or NaN."""
    resolved: NDArray[np.bool_] | None = None  # Whether A was measured. None: all are known.
    excitation: NDArray[np.float64] | None = None  # MeV, for fragments that were not left to decay.
    spin: NDArray[np.float64] | None = None  # hbar, likewise.

    @classmethod
    def of_nuclei(
        cls, offsets: NDArray[Any], a: NDArray[Any], z: NDArray[Any], momentum: NDArray[Any]
    ) -> Self:
        """Nucleons and nuclei with the masses of our transport: A times the nucleon's."""
        return cls(offsets, a, z, a.astype(np.float64) * MASS, momentum)

    def __repr__(self) -> str:
        return f"{len(self.a):,} particles in {self.events:,} events"

    @property
    def events(self) -> int:
        """How many events there are."""
        return len(self.offsets) - 1

    @property
    def counts(self) -> NDArray[np.int64]:
        """How many particles each event has."""
        return np.diff(self.offsets)

    @property
    def event(self) -> NDArray[np.intp]:
        """The position, from 0, of each particle's event."""
        return np.repeat(np.arange(self.events), self.counts)

    @property
    def energy(self) -> NDArray[np.float64]:
        """Total energy [MeV]."""
        px, py, pz = self.momentum.T
        return np.sqrt(self.mass**2 + px * px + py * py + pz * pz)

    def rapidity(self, axis: int = 2) -> NDArray[np.float64]:
        """Rapidity along the beam, or along x for `axis` = 0."""
        return np.arctanh(self.momentum[:, axis] / self.energy)

    def where(self, chosen: NDArray[np.bool_]) -> Self:
        """The same events, with the chosen particles alone."""
        return self.take(np.flatnonzero(chosen))

    def take(self, rows: NDArray[np.intp]) -> Self:
        """The same events, with the particles at these rows, which rise and may repeat."""
        columns: list[Any] = [x if x is None else x.take(rows, axis=0) for x in self[1:]]
        return type(self)(np.searchsorted(rows, self.offsets), *columns)

    def followed_by(self, other: "Particles") -> Self:
        """Each event's particles, and then the `other` ones of that event, with the same fields."""
        order = np.argsort(np.r_[self.event, other.event], kind="stable")
        pairs: Any = zip(self[1:], other[1:], strict=True)
        columns: list[Any] = [x if x is None else np.concatenate([x, y])[order] for x, y in pairs]
        return type(self)(self.offsets + other.offsets, *columns)

    def of_events(self, chosen: NDArray[np.bool_]) -> Self:
        """The chosen events alone."""
        if chosen.all():
            return self
        kept = self.where(chosen[self.event])
        return kept._replace(offsets=kept.offsets[np.r_[True, chosen]])

    def boosted(self, rapidity: float) -> Self:
        """The same particles, with `rapidity` added to the rapidity of each along the beam."""
        momentum = self.momentum.copy()
        momentum[:, 2] = math.cosh(rapidity) * momentum[:, 2] + math.sinh(rapidity) * self.energy
        return self._replace(momentum=momentum)

    def rotated(self, azimuth: NDArray[np.float64]) -> Self:
        """Each event turned about the beam by its own angle [rad]."""
        event = self.event
        cos, sin = np.cos(azimuth)[event], np.sin(azimuth)[event]
        px, py, pz = self.momentum.T
        turned = np.column_stack([cos * px - sin * py, sin * px + cos * py, pz])
        if (track := self.track) is not None:
            t, x, y, *rest = track.T
            track = np.column_stack([t, cos * x - sin * y, sin * x + cos * y, *rest])
        return self._replace(momentum=turned, track=track)
