"""The particles that `--fragments` or `--seen` stored in an event table or a DataFrame."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.files.columns import ParquetSource, open_table
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.particle_files.block import BLOCK_EVENTS, codes_of
from impaqmd.sim.particle_files.collision import beam_of
from impaqmd.sim.particle_files.stream import Events, Source

_NEEDED, _OPTIONAL = ("a", "z", "px", "py", "pz"), ("mass", "pdg")


class Stored(Source):
    """One run of ours: its true particles, or those that its detector saw.

    It gives the second kind if they are asked for by `seen`, or if it has no others.
    """

    def __init__(self, source: Sequence[Path] | Any, seen: bool = False) -> None:
        table = ParquetSource(source) if isinstance(source, Sequence) else open_table(source)
        self.detected = "seen_a" in table.names and (seen or "fragment_a" not in table.names)
        prefix = "seen_" if self.detected else "fragment_"
        self._lists = {k: prefix + k for k in (*_NEEDED, *_OPTIONAL) if prefix + k in table.names}
        if table.metadata is None or "event" not in table.names or {*_NEEDED} - {*self._lists}:
            raise InputError(f"{table.label} has no stored fragments: make it with --fragments")
        self.table, self.label, self.rows = table, table.label, table.rows
        self.metadata, self.beam = table.metadata, beam_of(table.metadata["settings"])
        self.names = [x for x in table.names if self.detected or x != "reaction_plane"]

    def events(self, names: Sequence[str] = ("event",)) -> Iterator[Events]:
        for whole in self.table.batches(["event", *names, *self._lists.values()]):
            for start in range(0, len(whole), BLOCK_EVENTS // 4):
                batch = whole.slice(start, BLOCK_EVENTS // 4)
                yield Events(self._particles(batch), batch["event"].to_numpy(), batch.select(names))

    def _particles(self, batch: pa.RecordBatch) -> Particles:
        values = {key: batch[name].flatten().to_numpy() for key, name in self._lists.items()}
        offsets = batch[self._lists["a"]].offsets.to_numpy().astype(np.int64)
        momentum = np.column_stack([values[key] for key in ("px", "py", "pz")]).astype(float)
        mass = values["mass"].astype(float) if "mass" in values else MASS * values["a"]
        a, z, pdg = values["a"], values["z"], values.get("pdg")
        return Particles(offsets - offsets[0], a, z, mass, momentum, pdg)


def stored_lists(source: Source, particles: Particles) -> dict[str, tuple]:
    """The columns from which `Stored` gives these particles of the source again."""
    px, py, pz = particles.momentum.T.astype(source.dtype)
    lists = {"a": particles.a, "z": particles.z, "px": px, "py": py, "pz": pz}
    if not source.metadata.get("geometry"):  # Our generator makes nothing but nuclei.
        lists |= {"mass": particles.mass, "pdg": codes_of(particles)}
    return {f"fragment_{name}": (particles.offsets, x) for name, x in lists.items()}
