"""One way to open the particles of any file that `observe` reads."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.batches import to_batch
from impaqmd.files.names import places_of
from impaqmd.files.run import KEY
from impaqmd.files.table import is_ours
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.particle_files.block import FrameName
from impaqmd.sim.particle_files.external import Foreign
from impaqmd.sim.particle_files.formats import read_blocks
from impaqmd.sim.particle_files.listed import Listed
from impaqmd.sim.particle_files.stored import Stored
from impaqmd.sim.particle_files.stream import Events, Source
from impaqmd.sim.settings import ParticleInput


def open_particles(
    data: Any,
    options: ParticleInput | None = None,
    *,
    projectile: str | None = None,
    target: str | None = None,
    energy: float | None = None,
    frame: FrameName | None = None,
    columns: Mapping[str, str] | Sequence[str] | None = None,
    unit: str | None = None,
    keep: Sequence[str] = (),
    tracked: bool = False,
    seen: bool = False,
) -> Source:
    """Files or a DataFrame, with the options of `observe`.

    Those of the columns `keep` that a measured table has join the source's `names`.
    `tracked` asks for the particles' positions too, and `seen` for those that a detector saw.

    Example:
        >>> run = {"projectile": "12C", "target": "12C", "energy": 120, "events": 20, "seed": 1}
        >>> source = open_particles(impaqmd.simulate(**run, fragments=True))
        >>> sum(int(events.particles.a.sum()) for events in source.events())
        480
    """
    if options:
        projectile, target, energy = options.projectile, options.target, options.energy
        frame, columns, unit = options.frame, options.columns, options.unit
    if not (places := places_of(data)) and not hasattr(data, "attrs"):
        raise InputError("give one or more files of particles, or a DataFrame")
    given = {"projectile": projectile, "target": target, "energy": energy, "frame": frame}
    source: Source
    if KEY in getattr(data, "attrs", ()) or any(map(is_ours, places)):
        as_text = places and all(place.kind == "text" for place in places)
        source = Listed(places) if as_text else Stored([x.path for x in places] or data, seen)
        for name, value in (given | {"columns": columns, "unit": unit}).items():
            if value is not None:
                raise InputError(f"{source.label} carries its settings: leave out --{name}")
    else:
        label = str(places[0].path) if places else "the DataFrame"
        source = Foreign(read_blocks(places or [data], columns, unit, tracked, keep), label, given)
    if seen and not source.detected:
        raise InputError(f"{source.label} does not hold what a detector saw: make it with --seen")
    return source


class InMemory(Source):
    """The fragments that a `Generator` gave."""

    def __init__(self, particles: Particles, beam: Any) -> None:
        self._particles, self.beam, self.rows = particles, beam, particles.events
        self.label, self.names, self.metadata = "the particles", ["event"], {"settings": {}}

    def events(self, names: Sequence[str] = ("event",)) -> Iterator[Events]:
        numbers = np.arange(self._particles.events)
        yield Events(self._particles, numbers, to_batch({"event": numbers}))
