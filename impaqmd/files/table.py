"""A table that is streamed as Arrow's batches of rows, whatever it is stored in."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.files.names import find_column
from impaqmd.files.run import FOREIGN, Run, join_runs

Rows = NDArray[Any] | slice  # Indices into a batch, or the slice that takes all of it.
_LARGEST_FEATURE = 1e15  # Its square, summed over many events, still fits in single precision.
BATCH_ROWS = 1 << 18  # The most rows in a batch, of a table in memory or in a ROOT file.
_BATCH_BYTES = 8 << 20  # The largest such batch, where its rows hold lists.
MISSING = re.compile(r"(?i)[-+]?(?:nan?|n/a|null|none|inf\w*|#.*|-|\?)")
"""The words that stand for a missing value in a cell of text."""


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
        return find_column(name, self.names, self.label)

    def batches(
        self, names: Sequence[str] | None = None, keep: Sequence[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        """The columns `names`, by default all, and `keep`, which have one type throughout."""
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
        self, batch: pa.RecordBatch, name: str, rows: Rows = np.s_[:], finite: bool = True
    ) -> NDArray[Any]:
        """A column of the latest batch, or its chosen `rows`, as `to_numbers` gives it."""
        cells = batch[name] if isinstance(rows, slice) else batch[name].take(rows)
        places = self._first_row + (0 if isinstance(rows, slice) else rows)
        return to_numbers(cells, name, self._file, places, finite)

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

    def matrix(self, batch: pa.RecordBatch, widths: Mapping[str, int], rows: Rows) -> NDArray[Any]:
        """As `numbers`, for several columns of known `widths`, side by side in single precision."""
        blocks, places = [], self._first_row + (0 if isinstance(rows, slice) else rows)
        for name, width in widths.items():
            lists = batch[name] if isinstance(rows, slice) else batch[name].take(rows)
            cells, lengths = _flatten_lists(lists)
            if len(cells) != width * len(lists) or any(len(np.unique(x)) > 1 for x in lengths):
                where = f"{self._file}: column {name!r}"
                raise InputError(f"{where} must hold {width} number(s) in every row")
            values = to_numbers(cells, name, self._file, places, width=width)
            blocks.append(values.reshape(-1, width))
        with np.errstate(over="ignore"):
            values = np.concatenate(blocks, axis=1, dtype=np.float32)
        return values.clip(-_LARGEST_FEATURE, _LARGEST_FEATURE, out=values)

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


def to_batch(
    columns: Mapping[str, NDArray[Any] | tuple | pa.Array], keep: NDArray[np.bool_] | None = None
) -> pa.RecordBatch:
    """Rows from NumPy columns. One of lists has two axes, or is a pair of offsets and values."""
    arrays = {name: to_arrow(column) for name, column in columns.items()}
    fields = [pa.field(name, x.type, nullable=x is columns[name]) for name, x in arrays.items()]
    batch = pa.RecordBatch.from_arrays(list(arrays.values()), schema=pa.schema(fields))
    return batch if keep is None or keep.all() else batch.take(to_arrow(np.flatnonzero(keep)))


def to_arrow(column: NDArray[Any] | tuple | pa.Array) -> pa.Array:
    """As `pa.array` would, but without importing pandas, which takes longer than a short run."""
    if isinstance(column, pa.Array):
        return column
    if not isinstance(column, tuple) and column.ndim == 2:
        column = np.arange(len(column) + 1) * column.shape[1], column.ravel()
    if isinstance(column, tuple):
        offsets, values = to_arrow(column[0].astype(np.int32)), to_arrow(column[1])
        kind = pa.list_(pa.field("element", values.type, nullable=False))
        return pa.ListArray.from_arrays(offsets, values, kind)
    stored = np.packbits(column, bitorder="little") if column.dtype == bool else column
    buffers = [None, pa.py_buffer(np.ascontiguousarray(stored))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), buffers)


def to_numbers(
    cells: Any, name: str, where: object, rows: Any = 0, finite: bool = True, width: int = 1
) -> NDArray[Any]:
    """An Arrow column as numbers. Unless they must be `finite`, missing values pass as NaN.

    For a refusal, `rows` places its first row in the table, or each one. A row has `width` cells.
    """
    kind = cells.type
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    if numeric and not cells.null_count and isinstance(cells, pa.Array):
        values = np.from_dlpack(cells)  # `to_numpy` would import pandas.
    elif pa.types.is_boolean(kind):
        values = to_numbers(cells.cast(pa.uint8()), name, where, rows, finite, width)
        return values if cells.null_count else values > 0
    elif numeric:
        values = cells.to_numpy(zero_copy_only=False)
    elif pa.types.is_nested(kind) or pa.types.is_temporal(kind):
        what = "lists" if pa.types.is_nested(kind) else "dates or times"
        raise InputError(f"{where}: column {name!r} holds {what}, not one number for each event")
    else:
        import pandas as pd

        words = pd.Series(cells.to_pylist(), dtype=object).astype("string").str.lower()
        words = words.replace({"true": "1", "false": "0"})
        values = pd.to_numeric(words, errors="coerce").to_numpy(float, na_value=np.nan)
    if values.dtype.kind != "f" or (not finite and pa.types.is_floating(kind)):
        return values
    for k in np.flatnonzero(~np.isfinite(values)):
        cell = cells[k].as_py()
        if not finite and (cell is None or MISSING.fullmatch(str(cell))):
            continue
        what = "is empty or NaN" if cell is None else f"holds {str(cell)[:40]!r}"
        row = rows + k // width if isinstance(rows, int) else rows[k // width]
        raise InputError(
            f"{where}: column {name!r} {what} in row {row + 1}, where a finite number must be"
        )
    return values


def distinct_values(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """As `np.unique` with its inverse, but unsorted, and quick where few values differ."""
    encoded = to_arrow(values).dictionary_encode()
    return np.from_dlpack(encoded.dictionary), np.from_dlpack(encoded.indices)


def rows_per_batch(table: pa.Table) -> int:
    """How many rows like these to take at a time: fewer where they hold lists."""
    return min(BATCH_ROWS, _BATCH_BYTES * len(table) // (table.nbytes + 1) + 1)


def grouped(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """Tables of about `size` bytes. A writer keeps an entry for each, so they slowly grow."""
    held, total, limit = [], 0, size
    for batch in filter(len, batches):
        held.append(batch)
        total += batch.nbytes
        if total >= limit:
            yield pa.Table.from_batches(held)
            held, total, limit = [], 0, limit + size // 128
    if held:
        yield pa.Table.from_batches(held)
