"""The unit in which events pass from a source, through the detector, to a file or an analysis."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from impaqmd.sim.base.particles import Particles

Columns = dict[str, NDArray[Any]]


class EventBatch(NamedTuple):
    """A few thousand whole events. All but the `particles` have one value for each event."""

    particles: Particles
    numbers: NDArray[np.int64]  # With the seed, they decide the decays and what a detector sees.
    columns: Columns  # Such as `event`, `b` and `weight`, and the observables once they are made.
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
        columns = {name: values[chosen] for name, values in self.columns.items()}
        kept = self.of(self.particles.of_events(chosen), self.numbers[chosen], columns)
        return kept._replace(plane=self.plane[chosen], recorded=self.recorded[chosen])

    def rotated(self, azimuth: NDArray[np.float64]) -> Self:
        """Each event, with its reaction plane, turned about the beam by its own angle [rad]."""
        if not azimuth.any():
            return self
        return self._replace(particles=self.particles.rotated(azimuth), plane=self.plane + azimuth)
