"""The fragments that `simulate --fragments` stored, from a file or a DataFrame."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.files.columns import ParquetSource, open_table
from impaqmd.sim.base.fragments import Fragments
from impaqmd.sim.lists.block import BLOCK_EVENTS
from impaqmd.sim.setup.beam import Beam

LISTS = tuple(f"fragment_{name}" for name in ("a", "z", "px", "py", "pz"))


class Stored:
    """One run of ours."""

    def __init__(self, source: Sequence[Path] | Any) -> None:
        table = ParquetSource(source) if isinstance(source, Sequence) else open_table(source)
        if table.metadata is None or not {"event", *LISTS} <= set(table.names):
            raise InputError(f"{table.label} has no stored fragments: simulate with --fragments")
        self.table, self.label = table, table.label
        self.metadata, self.settings = table.metadata, table.metadata["settings"]
        self.beam = Beam.named(*(self.settings[k] for k in ("projectile", "target", "energy")))

    def chunks(self, columns: Sequence[str]) -> Iterator[tuple[Fragments, pa.RecordBatch]]:
        """The fragments of a few thousand events at a time, and these columns of theirs."""
        for whole in self.table.batches([*columns, *LISTS]):
            for start in range(0, len(whole), BLOCK_EVENTS // 4):
                batch = whole.slice(start, BLOCK_EVENTS // 4)
                a, z, *momentum = (batch[name].flatten().to_numpy() for name in LISTS)
                offsets = batch[LISTS[0]].offsets.to_numpy().astype(np.int64)
                momenta = np.column_stack(momentum).astype(np.float64)
                yield Fragments(offsets - offsets[0], a, z, momenta), batch.select(columns)
