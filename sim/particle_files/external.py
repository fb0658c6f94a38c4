"""Other codes' events and measured ones, brought to our frame and held against their beam."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.batches import to_batch
from impaqmd.files.run import FORMAT
from impaqmd.progress import note
from impaqmd.sim.particle_files.block import MIXED_BEAMS, Block, Stated
from impaqmd.sim.particle_files.collision import collision
from impaqmd.sim.particle_files.conservation import Conservation, lacks_energy
from impaqmd.sim.particle_files.stream import Events, Source
from impaqmd.sim.particle_files.units import check_scale
from impaqmd.version import __version__


class Foreign(Source):
    """Events are numbered from 0, unless a table numbers them.

    `given` has the user's projectile, target, energy and frame, or None for each.
    """

    def __init__(self, blocks: Iterator[Block], label: str, given: Mapping[str, Any]) -> None:
        first = next(blocks, None)
        if first is None:
            raise InputError(f"{label} holds no events")
        stated = first.stated
        if _has_wrong_energy(first, given):  # Afterburners often write a fixed header.
            check_scale(first.particles, "the file")
            note(f"The events have more energy than the stated {stated.energy:g} MeV/u can give")
            stated = Stated()
        self.beam, frame, settings = collision(stated, given)
        self.to_cm = stated.boost + self.beam.to_cm(frame) if self.beam and frame else 0.0
        self._stated, self._blocks = first.stated, chain([first], blocks)
        self.label, self.names = label, list(dict.fromkeys(["event", *sorted(first.columns)]))
        self.metadata = {
            "format": FORMAT,
            "version": __version__,
            "settings": settings | {"acceptance": None, "seed": None},
            "geometry": None,
            "ranges": [],
            "units": {"event": "", "b": "fm"},
        }

    def events(self, names: Sequence[str] = ("event",)) -> Iterator[Events]:
        """Those in which the nuclei missed, or that no collision can give, are left out."""
        conservation = Conservation(self.beam) if self.beam else None
        count = reactions = 0
        for block in self._blocks:
            if not block.stated.is_like(self._stated):
                raise InputError(MIXED_BEAMS)
            particles = block.particles
            if not particles.events:
                continue
            numbers = np.arange(count, count + particles.events)
            columns = {"event": numbers} | {
                name: values.astype(np.int64 if name in ("run", "event") else float)
                for name, values in block.columns.items()
            }
            if odd := columns.keys() ^ set(self.names):
                raise InputError(f"only some events have {min(odd)}: observe each kind by itself")
            real = np.ones(particles.events, bool) & block.collided
            if block.plane is not None and block.plane.any():
                particles = particles.rotated(-block.plane)
            if conservation:
                particles = particles.boosted(self.to_cm)
                real &= conservation.possible(particles, columns["event"])
            count, reactions = count + particles.events, reactions + int(real.sum())
            if real.any():
                batch = to_batch({name: columns[name] for name in names}, real)
                yield Events(particles.of_events(real), numbers[real], batch)
        _account(count, reactions, conservation)


def _account(count: int, reactions: int, conservation: Conservation | None) -> None:
    """Say how many of all the events were left out, and refuse if too many were."""
    if not count:
        raise InputError("the data hold no events")
    impossible = conservation.left_out if conservation else 0
    if conservation and impossible:
        conservation.check_share()
        note(f"{impossible:,} event(s) hold more than one collision can give, and are left out")
    if not reactions:
        raise InputError(f"the nuclei missed each other in all {count:,} events")
    if missed := count - reactions - impossible:
        note(f"{missed:,} event(s) in which the nuclei missed each other are left out")


def _has_wrong_energy(block: Block, given: Mapping[str, Any]) -> bool:
    """Whether the events fit the nuclei that their file states, but not its energy."""
    beam, frame, _ = collision(block.stated, dict.fromkeys(given))
    if not (beam and frame):
        return False
    return lacks_energy(block.particles.boosted(block.stated.boost + beam.to_cm(frame)), beam)
