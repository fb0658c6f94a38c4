"""Tables in memory, and files of bare arrays: NumPy's .npy and .npz, and Arrow's own (Feather)."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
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


def memory_table(label: str, columns: Mapping[str, Any], run: Run = FOREIGN) -> Table:
    """Named arrays or lists. Only those that are asked for are converted."""
    with refusing(f"{label}: each column must be an array of numbers", with_cause=False):
        lengths = {len(column) for column in columns.values()}
    if not lengths:
        raise InputError(f"{label} has no columns")
    if len(lengths) > 1:
        raise InputError(f"{label} has columns of different lengths: {sorted(lengths)}")

    def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        chosen = pa.table({name: _to_arrow(columns[name]) for name in names})
        return iter(chosen.to_batches(rows_per_batch(chosen)))

    return Table(label, tuple(columns), read, rows=lengths.pop(), run=run)


def arrays_table(path: Path) -> Table:
    """A file of arrays. The columns of a bare array are called by their positions, as in text."""
    columns = load_arrays(path)
    if isinstance(columns, np.ndarray):
        bare = columns.reshape(len(columns), -1).T if columns.ndim and columns.size else ()
        columns = {str(k): column for k, column in enumerate(bare, 1)}
    return replace(memory_table(str(path), columns), paths=[path])


def load_arrays(path: Path) -> Any:
    """An array, or arrays by name. They stay on the disk unless they are compressed.

    Arrays of Python objects are refused, since loading them could run code.
    """
    with refusing(f"{path} is damaged, or holds more than numbers", _DAMAGE):
        with path.open("rb") as file:
            is_arrow = file.read(6) == b"ARROW1"
        if is_arrow:
            table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
            return dict(zip(table.column_names, table.columns, strict=True))
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {name: loaded[name] for name in loaded.dtype.names or ()} or loaded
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
