"""Data in memory: tables, arrays, and the histograms of other libraries."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError, refusing
from impaqmd.files.memory import memory_table
from impaqmd.files.read import open_table
from impaqmd.files.table import Table
from impaqmd.files.trees import tree_table
from impaqmd.recon.read.bins import Bins, are_counts
from impaqmd.recon.read.formats.root import root_histogram


def from_memory(
    data: Any, names: Sequence[str], truth: str | None, label: str = "the input"
) -> Table | Bins:
    """A bare array's columns take `names`, then `truth`."""
    library = type(data).__module__.partition(".")[0]
    if library == "uproot":
        label = getattr(data, "name", None) or "the ROOT object"
        return tree_table(data, label) if hasattr(data, "iterate") else root_histogram(data, label)
    if hasattr(data, "axes") and hasattr(data, "variances"):
        return _from_uhi(data)
    if isinstance(data, tuple | dict) and (bins := _from_numpy_histogram(data, label)):
        return bins
    if library == "awkward" and data.fields:
        data = {name: data[name] for name in data.fields}
    if isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
        return memory_table(label, data)
    if hasattr(data, "to_frame"):  # A Series.
        data = data.to_frame(data.name if data.name is not None else names[0] if names else "x")
    if isinstance(data, Table | pa.Table | pa.RecordBatch) or hasattr(data, "iloc"):
        return open_table(data)
    return _from_array(data, [*names, *filter(None, [truth])] if names else [], label)


def _from_uhi(histogram: Any) -> Bins:
    """From an object with the UHI protocol: of hist, boost-histogram, uproot or PyROOT."""
    if getattr(histogram.kind, "value", histogram.kind) != "COUNT":
        raise InputError("the histogram is a profile of means, not a histogram of events")
    edges, names = [], []
    for axis in histogram.axes:
        cells = np.array(list(axis))
        if cells.dtype.kind not in "iuf":
            raise InputError("the histogram has an axis of labels, not of numbers")
        if cells.ndim == 1 and np.any(np.diff(cells) != 1):
            raise InputError("the histogram has an axis of categories, not of consecutive integers")
        spans = cells if cells.ndim == 2 else cells[:, None] + [-0.5, 0.5]
        under, over = (getattr(axis.traits, side, False) for side in ("underflow", "overflow"))
        with_flows = np.r_[-np.inf, spans[:, 0], spans[-1, 1], np.inf]
        edges.append(with_flows[0 if under else 1 : None if over else -1])
        names.append(getattr(axis, "name", "") or getattr(axis, "label", "") or "")
    options = {"flow": True} if np.isinf(np.concatenate(edges)).any() else {}
    variances = histogram.variances(**options)
    values = np.asarray(histogram.values(**options), float)
    # Without stored weights, UHI offers the values as their own variances, even after a scaling.
    guessed = variances is None or (np.array_equal(variances, values) and not are_counts(values))
    return Bins(
        label="the histogram",
        names=tuple(names),
        edges=tuple(edges),
        values=values,
        variances=None if guessed else np.asarray(variances, float),
        contents="counts",
        weighted=variances is None,
    )


def _from_numpy_histogram(data: Any, label: str) -> Bins | None:
    """What `np.histogram`, `histogram2d` and `histogramdd` return, also under any names."""
    arrays = list(data.values() if isinstance(data, dict) else data)
    if isinstance(data, tuple) and len(data) == 2 and isinstance(data[1], list | tuple):
        arrays[1:] = data[1] if np.ndim(data[1][:1]) == 2 else [np.array(data[1])]
    if len(arrays) < 2 or not all(isinstance(x, np.ndarray) for x in arrays):
        return None
    values, *edges = sorted(arrays, key=np.size) if len(arrays) == 2 else arrays
    if [axis.shape for axis in edges] != [(n + 1,) for n in values.shape]:
        return None
    real_edges = tuple(axis.astype(float) for axis in edges)
    return Bins(label, ("",) * values.ndim, real_edges, values.astype(float))


def _from_array(data: Any, names: Sequence[str], label: str) -> Table:
    """An array with a row for each event."""
    needed = "a path, a DataFrame, a histogram, or an array of shape (events, observables)"
    with refusing(f"cannot read {label}: give {needed}", (ValueError,), with_cause=False):
        array = np.asanyarray(data)
        if array.ndim not in (1, 2) or array.dtype.kind not in "iufb":
            raise ValueError
    by_column = isinstance(data, list | tuple) and len(array) < array.shape[-1]  # [x, y]
    columns = np.atleast_2d(array if by_column else array.T)
    names = names or "xyzw"[: len(columns)]
    if len(names) != len(columns):
        raise InputError(f"{label} has the shape {array.shape}, and not (events, {len(names)})")
    table = memory_table(label, dict(zip(names, columns, strict=True)))
    return replace(table, of_events=len(columns) == 1, all_observables=True)
