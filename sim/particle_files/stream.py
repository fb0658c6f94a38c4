"""What every source of particles gives, whether it is a run of ours, another code or a detector."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from impaqmd.checks import seed_or_new
from impaqmd.errors import InputError
from impaqmd.files.run import Metadata, event_count
from impaqmd.options import PathLike
from impaqmd.progress import note
from impaqmd.sim.base.event_batch import EventBatch
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.detector.acceptance import Detector
from impaqmd.sim.detector.apparatus import Apparatus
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

    def batches(self, names: Sequence[str] = ("event",)) -> Iterator[EventBatch]:
        """All events, in order, with the columns `names`."""
        seen = [x for x in ("seen_resolved", "reaction_plane") if x in self.names and self.detected]
        for particles, numbers, own in self.events(list(dict.fromkeys(["event", *names, *seen]))):
            columns = {name: own[name].to_numpy(zero_copy_only=False) for name in names}
            if "seen_resolved" in seen:
                resolved = np.asarray(own["seen_resolved"].flatten(), bool)
                particles = particles._replace(resolved=resolved)
            batch = EventBatch.of(particles, numbers, columns)
            if "reaction_plane" in seen:
                batch = batch._replace(plane=own["reaction_plane"].to_numpy().astype(float))
            yield batch

    def apparatus(self, acceptance: Any, seed: int | None) -> Apparatus:
        """What these particles are to go through: their own detector and seed, or those given."""
        detector, seed = detector_for(self, acceptance, seed)
        return Apparatus(self.beam, detector, seed or 0, self.dtype)


def detector_for(
    source: Source, acceptance: PathLike | Mapping[str, Any] | Detector | None, seed: int | None
) -> tuple[Detector | None, int | None]:
    """The detector to put the source's particles through, and the seed of its random numbers.

    They are the source's own, unless others are given. A missing seed is drawn and shown.
    """
    label, own = source.label, source.settings.get("acceptance")
    before = Detector.load(own) if own else None
    detector = before if acceptance is None else Detector.load(acceptance)
    if detector != before and source.detected:
        raise InputError(
            f"{label} holds only what its own detector saw: leave out --acceptance, or simulate "
            "with --fragments"
        )
    if detector != before and before and _was_triggered(source, before):
        raise InputError(
            f"{label} lacks the events that missed its own trigger, which another detector "
            "might record: simulate with --fragments and no --acceptance"
        )
    if detector and source.beam is None:
        raise InputError(f"a detector needs the beam: add {BEAM_OPTIONS}")
    return None if source.detected else detector, seed_for(source, seed, needed=bool(detector))


def _was_triggered(source: Source, detector: Detector) -> bool:
    generated = event_count(source.metadata["ranges"])
    return source.metadata["rows"] < generated if generated else bool(detector.trigger)


def seed_for(source: Source, given: int | None, *, needed: bool) -> int | None:
    seed = source.settings.get("seed")
    if given is not None:
        if seed not in (None, given):
            raise InputError(f"{source.label} carries its settings: leave out --seed")
        return seed_or_new("seed", given)
    if seed is None and needed:
        seed = seed_or_new("seed", None)
        note(f"Seed {seed}")
    return seed
