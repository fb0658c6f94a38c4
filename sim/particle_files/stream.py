"""What every source of particles gives, whether it is a run of ours, another code or a detector."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from impaqmd.files.run import Metadata
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.particle_files.block import AnyBeam

BEAM_OPTIONS = "--projectile, --target, --energy and --frame"


class Events(NamedTuple):
    """A few thousand whole events."""

    particles: Particles
    """In the centre-of-mass frame, or in the file's if the beam is not known. Where the file knows
    the reaction plane, the projectile passes at positive x; but see `Source.detected`."""
    numbers: NDArray[np.int64]
    """With the seed, an event's number decides what a detector sees of it."""
    columns: pa.RecordBatch
    """What was asked for of the source's `names`."""


class Source:
    """Events with their particles, to be read once. `source.open_particles` opens one."""

    label: str
    """What messages call it."""
    names: Sequence[str]
    """The columns that it has for each event: `event`, and others such as `b` and `weight`."""
    metadata: Metadata
    """That of an event table of these events."""
    beam: AnyBeam | None
    rows: int | None = None
    """How many events it has; None where only reading them all would tell."""
    to_cm: float = 0.0
    """The rapidity that was added to the file's momenta. Positions stay in the file's frame."""
    detected: bool = False
    """Whether it holds only what the detector of its settings saw. The particles then have that
    detector's azimuth, in which the column `reaction_plane` is the projectile's."""

    @property
    def settings(self) -> dict[str, Any]:
        """Among them are the `seed` and the `acceptance` of its own detector, or None."""
        return self.metadata["settings"]

    @property
    def dtype(self) -> DTypeLike:
        """The precision of its momenta, and of the columns that are made from them."""
        return np.float32 if self.settings.get("precision") == "single" else np.float64

    @property
    def is_clustered(self) -> bool:
        """Whether its nuclei come from our clusters and decay.

        Their momenta then go with the measured masses, although their `mass` is A times `MASS`.
        """
        return bool(self.settings.get("clusters"))

    def events(self, names: Sequence[str] = ("event",)) -> Iterator[Events]:
        """All events that are reactions, in order, with the columns `names`."""
        raise NotImplementedError
