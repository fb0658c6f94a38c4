"""Tables in memory, and files of bare arrays: NumPy's .npy and .npz, and Arrow's own (Feather)."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError, refusing
from impaqmd.files.batches import rows_per_batch
from impaqmd.files.run import from_footer
from impaqmd.files.table import Table


def memory_table(label: str, data: Any, names: Sequence[str] = ()) -> Table:
    """Anything with named columns, or a bare array. Only the columns that are read are converted.

    Those of a bare array take the `names`, or else are called x, y, z and w.
    """
    named = _named_columns(data, names)
    columns = named or _bare_columns(label, data, names)
    if len({str(name) for name, _ in columns}) < len(columns):
        raise InputError(f"{label} has two columns named {mode(str(x) for x, _ in columns)!r}")
    arrays = {str(name): column for name, column in columns}
    with refusing(f"{label}: each column must be an array of numbers", with_cause=False):
        lengths = set(map(len, arrays.values()))
    if len(lengths) != 1:
        raise InputError(f"{label} needs columns of one length, and has {sorted(lengths)}")

    def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        chosen = pa.table({name: _to_arrow(arrays[name]) for name in names})
        return iter(chosen.to_batches(rows_per_batch(chosen)))

    run = from_footer(getattr(data, "attrs", {}), label)
    return Table(label, tuple(arrays), read, rows=lengths.pop(), run=run, all_observables=not named)


def load_arrays(path: Path) -> Any:
    """An array, or arrays by name. They stay on the disk unless they are compressed.

    Arrays of Python objects are refused, since loading them could run code.
    """
    damaged = refusing(f"{path} is damaged, or holds more than numbers", (Exception,))
    with damaged, path.open("rb") as file:
        if file.peek(6).startswith(b"ARROW1"):
            return pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        if file.peek(2).startswith(b"PK"):  # An .npz is a zip archive.
            return dict(np.load(file, allow_pickle=False))
        return np.load(path, mmap_mode="r", allow_pickle=False)


def _named_columns(data: Any, names: Sequence[str]) -> list[tuple[Any, Any]]:
    """The names and the columns of a table of any library. A bare array has none."""
    if hasattr(data, "to_frame"):  # A Series.
        data = data.to_frame(data.name if data.name is not None else names[0] if names else "x")
    if hasattr(data, "iloc"):  # `value_counts` and `groupby` keep the observables in the index.
        levels = [name for name in data.index.names if name is not None and name not in data]
        data = data.copy(deep=False)
        data.attrs = {}  # pandas would copy them for each column.
        return [*((name, data.index.get_level_values(name)) for name in levels), *data.items()]
    if isinstance(data, pa.Table | pa.RecordBatch):
        return list(zip(data.column_names, data.columns, strict=True))
    fields = data.dtype.names if isinstance(data, np.ndarray) else getattr(data, "fields", ())
    return [(name, data[name]) for name in (data if isinstance(data, Mapping) else fields or ())]


def _bare_columns(label: str, data: Any, names: Sequence[str]) -> list[tuple[Any, Any]]:
    """Those of an array with a row for each event, or of a list of columns such as [x, y]."""
    needed = "a path, a DataFrame, a histogram, or an array of shape (events, observables)"
    with refusing(f"cannot read {label}: give {needed}", with_cause=False):
        array = np.asanyarray(data)
        if array.ndim not in (1, 2) or array.dtype.kind not in "iufb":
            raise ValueError
    by_column = isinstance(data, list | tuple) and len(array) < array.shape[-1]
    columns = np.atleast_2d(array if by_column else array.T)
    names = names or "xyzw"[: len(columns)]
    if len(names) != len(columns):
        raise InputError(f"{label} has the shape {array.shape}, and not (events, {len(names)})")
    return list(zip(names, columns, strict=True))


def _to_arrow(column: Any) -> pa.Array | pa.ChunkedArray:
    """A column of mixed types becomes text, so that a refusal can quote its first odd cell."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if isinstance(dtype := getattr(column, "dtype", None), np.dtype) and not dtype.isnative:
        column = column.astype(dtype.newbyteorder())
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(column)
        kind = getattr(array.type, "value_type", array.type)
        if not isinstance(kind, pa.ExtensionType):  # such as pandas' intervals
            return array
    return pa.array([str(cell) for cell in column])
