"""The fragments that `simulate --fragments` stored, from a file or a DataFrame."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.metadata import KEY
from impaqmd.nuclide import Nuclide
from impaqmd.sim.base.fragments import Fragments
from impaqmd.sim.lists.block import BLOCK_EVENTS
from impaqmd.sim.setup.beam import Beam
from impaqmd.table import open_tables

LISTS = tuple(f"fragment_{name}" for name in ("a", "z", "px", "py", "pz"))


class Stored:
    """One run of ours."""

    def __init__(self, source: Sequence[Path] | Any) -> None:
        if isinstance(source, Sequence):
            tables = open_tables(source)
            self.label, metadata, self.rows = str(source[0]), tables.metadata, tables.rows
            self.schema, self._batches = tables.schema, tables.batches
        else:
            table = pa.Table.from_pandas(source, preserve_index=False).replace_schema_metadata()
            self.label, metadata, self.rows = "the DataFrame", source.attrs.get(KEY), len(table)
            self.schema = table.schema
            self._batches = lambda columns=None: iter(table.select(columns).to_batches())
        if metadata is None or not {"event", *LISTS} <= set(self.schema.names):
            raise InputError(f"{self.label} has no stored fragments: simulate with --fragments")
        self.metadata, self.settings = metadata, metadata["settings"]
        nuclei = (Nuclide.named(self.settings[name]) for name in ("projectile", "target"))
        self.beam = Beam(next(nuclei), next(nuclei), self.settings["energy"])

    def chunks(self, columns: Sequence[str]) -> Iterator[tuple[Fragments, pa.RecordBatch]]:
        """The fragments of a few thousand events at a time, and these columns of theirs."""
        for whole in self._batches([*columns, *LISTS]):
            for start in range(0, len(whole), BLOCK_EVENTS // 4):
                batch = whole.slice(start, BLOCK_EVENTS // 4)
                a, z, *momentum = (batch[name].flatten().to_numpy() for name in LISTS)
                offsets = batch[LISTS[0]].offsets.to_numpy().astype(np.int64)
                momenta = np.column_stack(momentum).astype(np.float64)
                yield Fragments(offsets - offsets[0], a, z, momenta), batch.select(columns)
