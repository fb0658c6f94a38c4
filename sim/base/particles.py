"""The final state of many events, whoever made it: our transport, another code or a detector."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import MASS

GEV = 1000.0  # MeV
TRACK = ("t", "rx", "ry", "rz", "ncoll", "t_last")  # The columns of `Particles.track`.
Columns = dict[str, NDArray[Any]]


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
    own: NDArray[np.void] | None = None  # A record of a table's own columns, such as quality codes.

    @classmethod
    def of_nuclei(
        cls, offsets: NDArray[Any], a: NDArray[Any], z: NDArray[Any], momentum: NDArray[Any]
    ) -> Self:
        """Nucleons and nuclei with the masses of our transport: A times the nucleon's."""
        return cls(offsets, a, z, a.astype(np.float64) * MASS, momentum)

    @classmethod
    def of_columns(cls, offsets: NDArray[Any], columns: Columns) -> Self:
        """From px, py and pz, those of `TRACK` if there are a time and a place, and our fields."""
        fields: dict[str, Any] = {name: columns[name] for name in cls._fields if name in columns}
        momentum = np.stack([columns["px"], columns["py"], columns["pz"]], 1, dtype=float)
        if all(name in columns for name in TRACK[:4]):
            unknown = np.full(len(momentum), np.nan)
            fields["track"] = np.stack([columns.get(x, unknown) for x in TRACK], 1, dtype=float)
        return cls(offsets, momentum=momentum, **fields)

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

    @property
    def kinetic_energy(self) -> NDArray[np.float64]:
        """In MeV, and exact however slow a particle is."""
        px, py, pz = self.momentum.T
        return (px * px + py * py + pz * pz) / (self.mass + self.energy)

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


class EventBatch(NamedTuple):
    """A few thousand whole events, on their way from a source to a file or an analysis."""

    particles: Particles
    numbers: NDArray[np.int64]  # With the seed, they decide the decays and what a detector sees.
    columns: dict[str, Any]  # Such as `event`, `b` and `weight`, and later the observables.
    plane: NDArray[np.float64]  # The azimuth [rad] at which the projectile passes; 0 if unknown.
    recorded: NDArray[np.bool_]  # False for an event to be left out, as one that missed a trigger.

    @classmethod
    def of(
        cls, particles: Particles, numbers: np.ndarray | None = None, columns: Columns | None = None
    ) -> Self:
        """Events that are all recorded, with b along x. By default they are numbered from 0."""
        count = particles.events
        numbers = np.arange(count) if numbers is None else numbers
        return cls(particles, numbers, columns or {}, np.zeros(count), np.ones(count, bool))

    @property
    def size(self) -> int:
        """How many events there are."""
        return self.particles.events

    def where(self, chosen: NDArray[np.bool_]) -> Self:
        """The chosen events alone."""
        if chosen.all():
            return self
        columns = {  # A table's own columns may be Arrow arrays.
            name: values[chosen] if isinstance(values, np.ndarray) else values.filter(chosen)
            for name, values in self.columns.items()
        }
        kept = self.of(self.particles.of_events(chosen), self.numbers[chosen], columns)
        return kept._replace(plane=self.plane[chosen], recorded=self.recorded[chosen])

    def rotated(self, azimuth: NDArray[np.float64]) -> Self:
        """Each event, with its reaction plane, turned about the beam by its own angle [rad]."""
        if not azimuth.any():
            return self
        return self._replace(particles=self.particles.rotated(azimuth), plane=self.plane + azimuth)
