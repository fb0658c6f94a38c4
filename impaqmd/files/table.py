"""A table whose columns are streamed, whatever it is stored in. `read.open_table` opens one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.files.batches import to_numbers
from impaqmd.files.names import find_column
from impaqmd.files.run import FOREIGN, Run, join_runs

Rows = NDArray[Any] | None  # Indices into a batch, or None for all of it.
_LARGEST_FEATURE = 1e15  # Its square, summed over many events, still fits in single precision.


@dataclass(eq=False)
class Table:
    """Rows that are read a few megabytes at a time, as often as they are needed."""

    label: str  # What messages call it.
    names: tuple[str, ...]
    read: Callable[[Sequence[str]], Iterator[pa.RecordBatch]] | None = None  # Streams columns.
    paths: Sequence[Path] = ()  # The files that it is read from.
    rows: int | None = None  # None where only reading it all would tell.
    run: Run = FOREIGN
    schema: pa.Schema | None = None  # The columns' types, if the file states them.
    parts: Sequence["Table"] = ()  # A joined table has these in place of `read`.
    types_vary: bool = False  # Whether a column's type can change from batch to batch, as in text.
    notes: Sequence[str] = ()  # What reading has passed over so far.
    of_events: bool = False  # Whether its format settles that a row is an event, and not a bin.
    all_observables: bool = False  # Whether every column is meant as one, as a bare array's is.
    column: str | None = None  # The column of contents that `FILE:COLUMN` names.
    _file: str = field(default="", init=False)  # The label of the latest batch's part.
    _first_row: int = field(default=0, init=False)  # Where that batch starts in its part.

    def __post_init__(self) -> None:
        self.of_events |= self.run.is_ours

    def find(self, name: str) -> str:
        """The column that a user means by `name`, in any letter case."""
        return find_column(name, self.names, self.label)

    def batches(
        self, names: Sequence[str] | None = None, keep: Sequence[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        """The columns `names` and `keep` of every row, in order. By default they are all.

        Those in `keep` have one type throughout, so that they can be written out again.
        """
        wanted = list(dict.fromkeys([*(self.names if names is None else names), *keep]))
        types = self._common_types(keep)
        for part in self.parts or [self]:
            first_row = 0
            for batch in part._read_as(wanted):
                self._file, self._first_row = part.label, first_row
                for name, kind in types.items():
                    k = batch.schema.get_field_index(name)
                    batch = batch.set_column(k, name, batch[name].cast(kind, safe=False))
                yield batch
                first_row += len(batch)
        if self.parts:
            self.notes = [note for part in self.parts for note in part.notes]

    def numbers(
        self, batch: pa.RecordBatch, name: str, rows: Rows = None, finite: bool = True
    ) -> NDArray[Any]:
        """A column of the latest batch, or its chosen `rows`, as `to_numbers` gives it."""
        cells = batch[name] if rows is None else batch[name].take(rows)
        return to_numbers(cells, name, self._file, self._places(rows), finite)

    def whole(self, names: Sequence[str]) -> dict[str, list[float]]:
        """These columns of a small table, as finite numbers."""
        columns: dict[str, list[float]] = {name: [] for name in names}
        for batch in self.batches(names):
            for name, column in columns.items():
                column += self.numbers(batch, name).tolist()
        return columns

    def widths(self, names: Sequence[str]) -> list[int]:
        """How many numbers each column holds for an event: more than one if it holds lists."""
        batch = next(filter(len, self.batches(names)), None)
        if batch is None:
            raise InputError(f"{self.label} has no events")
        return [max(len(_flatten_lists(batch[name][:1])[0]), 1) for name in names]

    def matrix(
        self, batch: pa.RecordBatch, widths: Mapping[str, int], rows: Rows = None
    ) -> NDArray[np.float32]:
        """As `numbers`, for several columns of known `widths`, side by side."""
        blocks = []
        for name, width in widths.items():
            lists = batch[name] if rows is None else batch[name].take(rows)
            cells, lengths = _flatten_lists(lists)
            if len(cells) != width * len(lists) or any(len(np.unique(x)) > 1 for x in lengths):
                where = f"{self._file}: column {name!r}"
                raise InputError(f"{where} must hold {width} number(s) in every row")
            values = to_numbers(cells, name, self._file, self._places(rows), width=width)
            blocks.append(values.reshape(-1, width))
        with np.errstate(over="ignore"):
            values = np.concatenate(blocks, axis=1, dtype=np.float32)
        return values.clip(-_LARGEST_FEATURE, _LARGEST_FEATURE, out=values)

    def _places(self, rows: Rows) -> int | NDArray[Any]:
        """Where the latest batch, or each of its chosen `rows`, lies in its file."""
        return self._first_row if rows is None else self._first_row + rows

    def _read_as(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """These columns under these names, which a part of a joined table may spell otherwise."""
        assert self.read is not None
        if set(names) <= set(self.names):
            return self.read(names)
        own = [self.find(name) for name in names]
        return (batch.select(own).rename_columns(list(names)) for batch in self.read(own))

    def _common_types(self, names: Sequence[str]) -> dict[str, pa.DataType]:
        """A type that holds all of a column, for each of `names` that comes in several types."""
        if not names or not (self.parts or self.types_vary):
            return {}
        schemas = []
        for part in self.parts or [self]:
            if part.schema is not None and set(names) <= set(part.names):
                schemas.append(part.schema)
            else:
                batches = islice(part._read_as(names), None if part.types_vary else 1)
                schemas += [batch.schema for batch in batches]
        types = {name: {schema.field(name).type for schema in schemas} for name in names}
        return {name: _widest_type(kinds) for name, kinds in types.items() if len(kinds) > 1}


def join_tables(tables: Sequence[Table]) -> Table:
    """The rows of several tables, one after another. Ours must be of one run."""
    if not tables:
        raise InputError("no file of events was given")
    if len(tables) == 1:
        return tables[0]
    first, run = tables[0], join_runs({table.label: table.run for table in tables})
    for table in tables if run.is_ours else ():
        if odd := min(set(first.names) ^ set(table.names), default=None):
            raise InputError(f"only one of {first.label} and {table.label} has the column {odd!r}")
    counts = [table.rows for table in tables if table.rows is not None]
    return Table(
        label=f"{first.label} and {len(tables) - 1} more",
        names=first.names,
        parts=tables,
        rows=sum(counts) if len(counts) == len(tables) else None,
        run=run,
        schema=first.schema,
        paths=[path for table in tables for path in table.paths],
        of_events=all(table.of_events for table in tables),
    )


def _flatten_lists(cells: pa.Array) -> tuple[pa.Array, list[NDArray[Any]]]:
    """The numbers in a column of lists, and the lists' lengths at each depth."""
    lengths = []
    while hasattr(cells.type, "value_field") and hasattr(cells, "value_lengths"):
        lengths.append(cells.value_lengths().fill_null(0).to_numpy())
        cells = cells.flatten()
    return cells, lengths


def _widest_type(kinds: set[pa.DataType]) -> pa.DataType:
    if all(map(pa.types.is_integer, kinds)):
        return pa.int64()
    if all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds):
        return pa.float64()
    return pa.large_string()
