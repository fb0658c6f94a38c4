"""The table that `predict` gives: a row for each event of the input, in order."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from impaqmd.checks import real
from impaqmd.errors import InputError
from impaqmd.files.names import listed
from impaqmd.files.table import write_table
from impaqmd.progress import note, progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.quality.compatibility import CompatibilityTest
from impaqmd.recon.read.reader import open_events

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("b_mean", "b_low", "b_high", "class")
Stream = Iterator[tuple[pa.RecordBatch, Array, Array | None, dict[str, Array]]]
"""Each batch of events with its mean b and interval, of shape (3, events), its classes, and any
further columns by name."""


class PredictionTable:
    """The events of `data`, the `level` of their intervals, and the columns to `keep`.

    If they are `unchecked`, events that are unlike those seen before get a note, and no refusal.
    """

    def __init__(
        self, data: Any, names: Sequence[str], level: float, keep: Sequence[str], unchecked: bool
    ) -> None:
        if not 0 < real("level", level) < 1:
            raise InputError(f"--level is a probability between 0 and 1, such as 0.68, not {level}")
        self.source, self.level, self.unchecked = open_events(data, names), level, unchecked
        self.kept = list(dict.fromkeys(map(self.source.find, listed(keep))))
        for name in set(self.kept) & set(COLUMNS):
            raise InputError(f"--keep {name} would clash with the column that predict writes")

    def refuse(self, what: str, difference: str | None, cure: str) -> None:
        """Stop if there is a `difference` from the events that `what` was made from."""
        if difference:
            text = f"{what} does not fit {self.source.label}: {difference}"
            if not self.unchecked:
                raise InputError(f"{text}; {cure} (--unchecked goes on, with a b that may be off)")
            note(f"Unchecked, although {text}.")

    def judge(self, what: str, comparison: CompatibilityTest, cure: str) -> None:
        """As `refuse`, once all events have been compared. Those out of range are counted."""
        self.refuse(what, comparison.difference(), cure)
        if outside := comparison.outside():
            note(f"{outside}.")

    def frame(self, stream: Stream, unit: str) -> "pd.DataFrame":
        return pa.Table.from_batches(list(self._batches(stream, unit))).to_pandas()

    def write(self, stream: Stream, unit: str, file: Path) -> None:
        first = next(batches := self._batches(stream, unit))
        write_table(file, first.schema, chain([first], batches), None)

    def _batches(self, stream: Stream, unit: str) -> Iterator[pa.RecordBatch]:
        """The columns that are kept, then `COLUMNS`, then any further ones."""
        units, batch = {"unit": unit, "level": str(self.level)}, None
        own = [pa.field(name, pa.float32(), metadata=units) for name in COLUMNS[:3]]
        with progress("Predicting", self.source.rows) as advance:
            for batch, b, labels, more in stream:
                fields = [*map(batch.schema.field, self.kept), *own]
                columns = [*map(batch.column, self.kept), *b.astype(np.float32, copy=False)]
                if labels is not None:
                    fields.append(pa.field(COLUMNS[3], pa.int16()))
                    columns.append(labels.astype(np.int16))
                for name, column in more.items():
                    fields.append(pa.field(name + "_predicted" * (name in self.kept), pa.float32()))
                    columns.append(column.astype(np.float32, copy=False))
                yield pa.record_batch(columns, schema=pa.schema(fields))
                advance(len(batch))
        if batch is None:
            raise InputError(f"{self.source.label} has no events")
