"""A sample's particles as the analysis needs them: seen, sorted into classes, and in blocks."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.event_plane.options import Selector
from impaqmd.files.batches import to_batch
from impaqmd.files.columns import EventSource
from impaqmd.files.names import listing, matches
from impaqmd.files.text import to_numbers
from impaqmd.progress import progress
from impaqmd.sim.base.fragments import Fragments
from impaqmd.sim.base.particles import Frame, Particles
from impaqmd.sim.detector.acceptance import DetectedEvents, Detector, detect
from impaqmd.sim.detector.observables import Columns
from impaqmd.sim.observe import detector_for
from impaqmd.sim.particle_files.source import open_particles
from impaqmd.sim.particle_files.stream import BEAM_OPTIONS, Events, Source

BLOCK = 2_000_000
"""Particles in a block, which is held while its planes are flattened. An event counts for four."""


class Classes(NamedTuple):
    """Centrality classes, as far as this half of the package knows them."""

    titles: Sequence[str]
    columns: Sequence[str]
    """What `sort` reads."""
    sort: Callable[[EventSource], Iterator[NDArray[Any]]]
    """The class of each event, or -1, for each batch of a table."""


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


class Block(NamedTuple):
    """Whole events. All but the `tracks` have a value for each."""

    tracks: Tracks
    counts: NDArray[np.int64]
    plane: NDArray[np.complex128]
    """The unit vector along the true plane; or along x, if that is not known."""
    weight: NDArray[np.float64]
    label: NDArray[np.int64]
    """The class, or -1 for an event that is left out."""
    columns: Columns


@dataclass(frozen=True)
class Sample:
    """Events, with the detector that they are to go through."""

    source: Source
    beam: Frame
    detector: Detector | None
    seed: int | None
    classes: Classes | None

    @classmethod
    def open(
        cls,
        events: Any,
        beam: Frame | None,
        classes: Classes | None,
        acceptance: Any,
        seed: int | None,
        reading: Mapping[str, Any],
    ) -> "Sample":
        """`reading` has the options of `open_particles`."""
        if isinstance(events, Fragments | Particles):
            if beam is None:
                raise InputError("the flow of Fragments needs their beam")
            source: Source = _InMemory(Particles.of(events), beam)
        else:
            source = open_particles(events, **reading, keep=classes.columns if classes else ())
        if source.beam is None:
            raise InputError(f"flow needs the beam, which {source.label} lacks: add {BEAM_OPTIONS}")
        detector, seed = detector_for(source, acceptance, seed)
        return cls(source, source.beam, detector, seed, classes)

    @property
    def ours(self) -> bool:
        """Whether our generator made the events."""
        return isinstance(self.source, _InMemory) or bool(self.source.metadata["ranges"])

    @property
    def knows_plane(self) -> bool:
        """A model's events have b, and their plane lies along x until a detector turns it."""
        source = self.source
        stated = "reaction_plane" in source.names or not source.detected
        return stated and (self.ours or "b" in source.names)

    @property
    def along_x(self) -> bool:
        """Whether the true plane has that one direction in all the events that are analysed."""
        return self.knows_plane and not (self.detector or "reaction_plane" in self.source.names)

    def blocks(self, selectors: Sequence[Selector]) -> Iterator[Block]:
        """All events, with their classes. Selector k gives bit k of the particles' species."""
        blocks = self._recorded(selectors)
        if self.classes is None:
            yield from blocks
            return
        held, names = deque[Block](), self.classes.columns

        def batches() -> Iterator[pa.RecordBatch]:
            for block in blocks:
                held.append(block)
                yield to_batch({name: block.columns[name] for name in names}, block.label >= 0)

        for found in self.classes.sort(_Observed(self, names, batches())):
            block = held.popleft()
            block.label[block.label >= 0] = found
            yield block

    def _recorded(self, selectors: Sequence[Selector]) -> Iterator[Block]:
        """Blocks in which the events that fire the trigger are of class 0."""
        held, size = [], 0
        for seen, columns in self._seen():
            if seen.fired.any():
                held.append(self._block(seen, columns, selectors))
                size += len(seen.particles.a) + 4 * seen.particles.events
            if size >= BLOCK:
                yield _joined(held)
                size = 0
        if held:
            yield _joined(held)

    def _seen(self) -> Iterator[tuple[DetectedEvents, Columns]]:
        """With the columns that are needed of each event."""
        source, wanted = self.source, self.classes.columns if self.classes else ()
        stored = {name: found[0] for name in wanted if (found := matches(name, source.names))}
        stored |= {name: name for name in ("weight", "reaction_plane") if name in source.names}
        lists = ["seen_resolved"] * (source.detected and "seen_resolved" in source.names)
        own = source.settings.get("acceptance")
        anew = self.detector not in (None, own and Detector.load(own))
        with progress("Measuring flow", source.rows) as advance:
            for particles, numbers, batch in source.events([*{"event", *stored.values()}, *lists]):
                random: dict[str, Any] = {"seed": self.seed or 0, "events": numbers}
                seen = detect(particles, self.beam, self.detector, **random, dtype=source.dtype)
                for name in lists:
                    seen = replace(seen, resolved=np.asarray(batch[name].flatten(), bool))
                columns = {k: to_numbers(batch[x], x, source.label) for k, x in stored.items()}
                for name in (name for name in wanted if anew or name not in stored):
                    if found := matches(name, seen.columns):
                        columns[name] = seen.columns[found[0]]
                    elif name not in stored:
                        raise InputError(
                            f"the classes need the column {name}, which {source.label} lacks: "
                            f"its particles give {listing(seen.columns)}"
                        )
                yield seen, columns
                advance(particles.events)

    def _block(
        self, seen: DetectedEvents, columns: Columns, selectors: Sequence[Selector]
    ) -> Block:
        particles, counts = seen.particles, np.diff(seen.particles.offsets)
        plane = np.exp(1j * columns.get("reaction_plane", seen.plane).astype(float))
        pt = particles.momentum[:, :2].astype(np.float32, "C").view(np.complex64)[:, 0]
        along, energy = (pt * np.repeat(plane.conj(), counts)).real, particles.energy
        with np.errstate(all="ignore"):  # A photon may go straight along the beam.
            y0, x0 = (
                (np.arctanh(p / energy) / self.beam.projectile_rapidity).astype(np.float32)
                for p in (particles.momentum[:, 2], along)
            )
        species = np.zeros(len(pt), np.uint32)
        for k, selects in enumerate(selectors):
            species |= selects(particles, seen.resolved).astype(np.uint32) << k
        a, z = particles.a.astype(np.int16), particles.z.astype(np.int16)
        weight = columns.get("weight", np.ones(len(counts))).astype(float)
        return Block(
            Tracks(pt, y0, x0, a, z, species),
            counts,
            plane,
            weight,
            seen.fired - np.int64(1),
            columns,
        )


def _joined(blocks: list[Block]) -> Block:
    """It empties the list, so that no particle is held twice."""
    tracks, *rest, columns = zip(*blocks, strict=True)
    blocks.clear()
    counts, plane, weight, label = map(np.concatenate, rest)
    whole = Tracks(*map(np.concatenate, zip(*tracks, strict=True)))
    joined = {name: np.concatenate([x[name] for x in columns]) for name in columns[0]}
    return Block(whole, counts, plane, weight, label, joined)


class _InMemory(Source):
    """The fragments that a `Generator` gave."""

    def __init__(self, particles: Particles, beam: Any) -> None:
        self._particles, self.beam, self.rows = particles, beam, particles.events
        self.label, self.names, self.metadata = "the Fragments", ["event"], {"settings": {}}

    def events(self, names: Sequence[str] = ("event",)) -> Iterator[Events]:
        numbers = np.arange(self._particles.events)
        yield Events(self._particles, numbers, to_batch({"event": numbers}))


def _Observed(sample: Sample, names: Sequence[str], batches: Iterator[pa.RecordBatch]):
    """Columns of the events as they pass, which can be read once."""
    from impaqmd.files.run import Run

    source, detector = sample.source, sample.detector
    settings = source.settings | ({"acceptance": detector.as_dict()} if detector else {})
    run = Run.from_metadata(source.metadata | {"settings": settings})
    return EventSource(
        label=source.label, names=tuple(names), of_events=True, run=run, read=lambda _: batches
    )
