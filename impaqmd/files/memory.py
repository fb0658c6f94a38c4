"""Tables in memory, and files of bare arrays: NumPy's .npy and .npz, and Arrow's own (Feather)."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError, refusing
from impaqmd.files.batches import rows_per_batch
from impaqmd.files.run import FOREIGN, Run
from impaqmd.files.table import Table

_DAMAGE = (OSError, ValueError, EOFError, TokenError, zipfile.BadZipFile, zlib.error)


def memory_table(label: str, columns: Any, run: Run = FOREIGN) -> Table:
    """Named arrays or lists, or one array. Only the columns that are asked for are converted.

    Those of a bare array are called by their positions, as in text.
    """
    if isinstance(columns, np.ndarray):
        named = {name: columns[name] for name in columns.dtype.names or ()}
        columns = named or dict(enumerate(np.atleast_2d(columns.T), 1))
    columns = {str(name): column for name, column in columns.items()}
    with refusing(f"{label}: each column must be an array of numbers", with_cause=False):
        lengths = {len(column) for column in columns.values()}
    if len(lengths) != 1:
        raise InputError(f"{label} needs columns of one length, and has {sorted(lengths)}")

    def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        chosen = pa.table({name: _to_arrow(columns[name]) for name in names})
        return iter(chosen.to_batches(rows_per_batch(chosen)))

    return Table(label, tuple(columns), read, rows=lengths.pop(), run=run)


def load_arrays(path: Path) -> Any:
    """An array, or arrays by name. They stay on the disk unless they are compressed.

    Arrays of Python objects are refused, since loading them could run code.
    """
    with refusing(f"{path} is damaged, or holds more than numbers", _DAMAGE):
        with path.open("rb") as file:
            if file.read(6) == b"ARROW1":
                table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
                return dict(zip(table.column_names, table.columns, strict=True))
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return dict(loaded)


def _to_arrow(column: Any) -> pa.Array | pa.ChunkedArray:
    """A column of mixed types becomes text, so that a refusal can quote its first odd cell."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if not getattr(getattr(column, "dtype", None), "isnative", True):
        column = column.astype(column.dtype.newbyteorder())
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(column)
        kind = getattr(array.type, "value_type", array.type)
        if not isinstance(kind, pa.ExtensionType):  # such as pandas' intervals
            return array
    return pa.array([str(cell) for cell in column])
