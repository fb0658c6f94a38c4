"""A detector's arrays laid out for the compiled `response`, and the signals that it gives."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from impaqmd.sim.base.particles import Particles
from impaqmd.sim.base.streams import first_uniforms
from impaqmd.sim.detector import response
from impaqmd.sim.detector.arrays import LARGEST_Z, TABLES, USUAL_A, Array, species

_STREAMS_PER_EVENT = 2**20
"""An event's first random stream turns it, and its k-th particle draws from the k-th after that."""
_USUAL_A = np.array(USUAL_A)


class Signals(NamedTuple):
    """What became of each particle that was given, in the same frame and order."""

    particles: Particles
    """As measured, where they were identified."""
    plane: NDArray[np.float64]
    """The angle [rad] by which each event was turned."""
    array: NDArray[np.int64]
    """The array that reports it, or -1."""
    hit: NDArray[np.bool_] | None
    """Whether a cell reports it, if there are cells. Each cell that fires reports one particle."""
    identified: NDArray[np.bool_]

    def of_arrays(self, chosen: Sequence[bool]) -> tuple[Particles, NDArray[np.int32] | None]:
        """The particles that the chosen arrays identify, and how many of their cells fire."""
        reported = np.array([*chosen, False])[self.array]
        seen = self.particles.where(self.identified & reported)
        if self.hit is None:
            return seen, None
        ends = np.searchsorted(np.flatnonzero(self.hit & reported), self.particles.offsets)
        return seen, np.diff(ends).astype(np.int32)


class Response(NamedTuple):
    """A detector's arrays, the entries of their tables by species, and which cells work."""

    arrays: NDArray[Any]
    entries: NDArray[Any]
    live: NDArray[np.bool_]

    @classmethod
    def of(cls, arrays: Sequence[Array]) -> "Response":
        """From their descriptions."""
        records = np.zeros(len(arrays), response.ARRAY)
        entries: list[tuple[int, int, float]] = []
        live = np.ones(sum(math.prod(array.grid) for array in arrays), bool)
        first_cell = 0
        for array, record in zip(arrays, records, strict=True):
            record["polar"], record["azimuth"] = array.bounds
            record["rows"], record["columns"] = array.grid
            record["wall"], record["first_cell"] = array.horizontal is not None, first_cell
            for name in ("charge", "widths", "efficiency"):
                record[name] = getattr(array, name)
            unset = {"angular_resolution": -1, "charge_limit": LARGEST_Z, "mass_limit": LARGEST_Z}
            for name, default in unset.items():
                record[name] = default if getattr(array, name) is None else getattr(array, name)
            for k, name in enumerate(TABLES):
                record["tables"][k] = len(entries)
                entries += [(*species(key), x) for key, x in getattr(array, name).items()]
            record["tables"][-1] = len(entries)
            live[[first_cell + cell - 1 for cell in array.absent]] = False
            first_cell += math.prod(array.grid)
        return cls(records, np.array(entries, response.ENTRY), live)

    def to(
        self, particles: Particles, rapidity: float, seed: int, events: NDArray[np.int64]
    ) -> Signals:
        """Its response to `particles`, whose frame moves with `rapidity` in the laboratory.

        The random numbers follow from the seed, the event's number and a particle's place in it.
        """
        first, event = events.astype(np.int64) * _STREAMS_PER_EVENT, particles.event
        streams = (first + 1 - particles.offsets[:-1])[event] + np.arange(len(event))
        plane = azimuths(seed, events)
        # Copies for `measure` to overwrite, in the one set of types that it is compiled for.
        types = np.int64, np.int16, np.int16, np.float64, np.float64
        turned = zip(particles.rotated(plane)[:5], types, strict=True)
        copies: tuple[Any, ...] = tuple(np.array(x, kind, order="C") for x, kind in turned)
        arrays, entries, boost = self.arrays, self.entries, math.sinh(rapidity)
        struck, cells, deposit = response.fire(
            arrays, entries, copies, boost, seed, streams, self.live
        )
        identified, resolved = response.measure(
            arrays, entries, copies, boost, seed, streams, struck, cells, deposit, _USUAL_A
        )
        if particles.resolved is not None:
            resolved &= particles.resolved
        measured = Particles(*copies)._replace(resolved=resolved)
        return Signals(measured, plane, struck, cells >= 0 if self.live.any() else None, identified)


def azimuths(seed: int, events: NDArray[np.int64]) -> NDArray[np.float64]:
    """The angle [rad] by which each of the numbered events is turned about the beam."""
    streams = events.astype(np.int64) * _STREAMS_PER_EVENT
    return 2 * np.pi * first_uniforms(seed, streams, response.PURPOSE)
