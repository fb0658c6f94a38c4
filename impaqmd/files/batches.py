"""Arrow's batches of rows, in which every table is streamed: from NumPy, to it, and their size."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from impaqmd.errors import InputError

BATCH_ROWS = 1 << 18  # The most rows in a batch, of a table in memory or in a ROOT file.
_BATCH_BYTES = 8 << 20  # The largest such batch, where its rows hold lists.
MISSING = re.compile(r"(?i)[-+]?(?:nan?|n/a|null|none|inf\w*|#.*|-|\?)")
"""The words that stand for a missing value in a cell of text."""


def to_batch(
    columns: Mapping[str, NDArray[Any] | tuple | pa.Array], keep: NDArray[np.bool_] | None = None
) -> pa.RecordBatch:
    """Rows from NumPy columns, less those where `keep` is false.

    A column of lists is an array of shape (rows, n), or a pair of offsets and values. An Arrow
    array is taken as it is, and only such a column may have gaps.
    """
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
    """An Arrow column as finite numbers. Each of its rows has `width` cells.

    `rows` places the first of them in the table, or each one. Without `finite`, missing values
    pass as NaN, and only other words are refused.
    """
    kind = cells.type
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    if numeric and not cells.null_count and isinstance(cells, pa.Array):
        values = np.from_dlpack(cells)  # `to_numpy` would import pandas.
    elif pa.types.is_boolean(kind) and not cells.null_count:
        values = to_numbers(cells.cast(pa.uint8()), name, where) > 0
    elif numeric or pa.types.is_boolean(kind):
        values = cells.to_numpy(zero_copy_only=False)
        values = values.astype(float) if values.dtype == object else values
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


def rows_per_batch(table: pa.Table) -> int:
    """How many rows like these to take at a time: fewer where they hold lists."""
    return min(BATCH_ROWS, _BATCH_BYTES * len(table) // (table.nbytes + 1) + 1)


def grouped(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """Tables of about `size` bytes, to be written at once.

    A writer keeps an entry in memory for each, so in a huge table they slowly get larger.
    """
    held, total, limit = [], 0, size
    for batch in filter(len, batches):
        held.append(batch)
        total += batch.nbytes
        if total >= limit:
            yield pa.Table.from_batches(held)
            held, total, limit = [], 0, limit + size // 128
    if held:
        yield pa.Table.from_batches(held)
