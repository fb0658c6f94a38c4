"""What kind of thing the user's data are, and which reader takes each."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.metadata import KEY
from impaqmd.names import kind_of, places_of
from impaqmd.recon.read.bins import Bins, from_uhi
from impaqmd.recon.read.sources import EventSource, MemorySource, ParquetSource, TextSource


def locate(data: Any, names: Sequence[str], truth: str | None) -> list[EventSource | Bins]:
    """Open each table or histogram in `data`. A bare array's columns take `names`, then `truth`."""
    items = [data] if isinstance(data, str | os.PathLike) else data
    if hasattr(items, "__next__"):  # such as Path.glob
        items = list(items)
    if isinstance(items, list | tuple):
        if not items:
            raise InputError("no data were given")
        if all(isinstance(item, str | os.PathLike) for item in items):
            return _files(places_of(items), truth)
    return [_in_memory(items, names, truth)]


def _files(places: list[tuple[Path, str | None]], truth: str | None) -> list[EventSource | Bins]:
    kinds = [kind_of(path) for path, _ in places]
    if set(kinds) == {"parquet"} and not any(inside for _, inside in places):
        return [ParquetSource([path for path, _ in places])]
    return [
        _file(kind, path, inside, truth) for kind, (path, inside) in zip(kinds, places, strict=True)
    ]


def _file(kind: str, path: Path, inside: str | None, truth: str | None) -> EventSource | Bins:
    if kind == "root":
        from impaqmd.recon.read.root import read_root

        return read_root(path, inside, truth)
    if kind == "yoda":
        from impaqmd.recon.read.yoda import read_yoda

        return read_yoda(path, inside)
    if kind == "hepdata":
        from impaqmd.recon.read.hepdata import read_hepdata

        return read_hepdata(path, inside)
    source = ParquetSource([path]) if kind == "parquet" else TextSource(path)
    if inside and source.of_events:
        raise InputError(f"{path} lists events: name its columns with --observables, not a colon")
    source.column = inside and source.find(inside)
    return source


def _in_memory(data: Any, names: Sequence[str], truth: str | None) -> EventSource | Bins:
    library = type(data).__module__.partition(".")[0]
    if library == "uproot":
        from impaqmd.recon.read.root import from_uproot

        return from_uproot(data, getattr(data, "name", None) or "the ROOT object")
    if hasattr(data, "axes") and hasattr(data, "variances"):
        return from_uhi(data, "the histogram")
    if isinstance(data, tuple) and (bins := _from_numpy_histogram(data)):
        return bins
    if isinstance(data, pa.Table | pa.RecordBatch):
        return MemorySource("the table", dict(zip(data.column_names, data.columns, strict=True)))
    if library == "pandas" and hasattr(data, "reset_index"):
        return _from_pandas(data, names)
    if library == "awkward" and data.fields:
        data = {name: data[name] for name in data.fields}
    if isinstance(data, Mapping):
        return MemorySource("the mapping", {str(name): data[name] for name in data})
    return _from_array(data, [*names, *filter(None, [truth])] if names else [])


def _from_pandas(data: Any, names: Sequence[str]) -> EventSource:
    if data.ndim == 1:
        data = data.to_frame(names[0] if names else "x") if data.name is None else data.to_frame()
    if not data.columns.is_unique:
        raise InputError(f"the DataFrame has two columns named {mode(data.columns)!r}")
    # `value_counts` and `groupby` keep the observables in the index.
    levels = [name for name in data.index.names if name is not None and name not in data.columns]
    columns = {str(name): data.index.get_level_values(name) for name in levels}
    columns |= {str(name): column for name, column in data.items()}
    return MemorySource("the DataFrame", columns, data.attrs.get(KEY))


def _from_numpy_histogram(data: tuple[Any, ...]) -> Bins | None:
    """What `np.histogram`, `histogram2d` and `histogramdd` return."""
    if len(data) < 2 or not isinstance(data[0], np.ndarray):
        return None
    values, *edges = data
    if len(edges) == 1 and isinstance(edges[0], list | tuple) and np.ndim(edges[0][:1]) == 2:
        edges = list(edges[0])
    if [np.shape(axis) for axis in edges] != [(n + 1,) for n in values.shape]:
        return None
    return Bins(
        label="the histogram",
        names=("",) * values.ndim,
        edges=tuple(np.asarray(axis, float) for axis in edges),
        values=values.astype(float),
    )


def _from_array(data: Any, names: Sequence[str]) -> EventSource:
    try:
        array = np.asanyarray(data)
    except ValueError:
        raise InputError("the arrays are of different lengths") from None
    if array.dtype.names:
        return MemorySource("the array", {name: array[name] for name in array.dtype.names})
    if array.ndim not in (1, 2) or array.dtype.kind not in "iufb":
        raise InputError(
            f"cannot read this {type(data).__name__}: give a path, a DataFrame, a histogram, "
            "or an array of numbers of shape (events, observables)"
        )
    listed = isinstance(data, list | tuple) and len(array) < array.shape[-1]  # [x, y]
    columns = array[None] if array.ndim == 1 else array if listed else array.T
    if len(columns) > max(len(names), 4):
        raise InputError(f"the array has shape {array.shape}, and not (events, observables)")
    names = names or ["x", "y", "z", "w"][: len(columns)]
    if len(names) != len(columns):
        raise InputError(f"the array has {len(columns)} column(s), but {len(names)} are named")
    source = MemorySource("the array", dict(zip(names, columns, strict=True)))
    source.of_events, source.all_observables = len(columns) == 1, True
    return source
