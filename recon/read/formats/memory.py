"""Data in memory: tables, arrays, and the histograms of other libraries."""

from collections.abc import Mapping, Sequence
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


def from_memory(data: Any, names: Sequence[str], truth: str | None) -> Table | Bins:
    """A bare array's columns take `names`, then `truth`."""
    library = type(data).__module__.partition(".")[0]
    if library == "uproot":
        label = getattr(data, "name", None) or "the ROOT object"
        return tree_table(data, label) if hasattr(data, "iterate") else root_histogram(data, label)
    if hasattr(data, "axes") and hasattr(data, "variances"):
        return _from_uhi(data)
    if isinstance(data, tuple) and (bins := from_numpy_histogram(data)):
        return bins
    if library == "pandas" and hasattr(data, "reset_index"):
        if data.ndim == 1 and data.name is None:
            data = data.rename(names[0] if names else "x")
        return open_table(data.to_frame() if data.ndim == 1 else data)
    if library == "awkward" and data.fields:
        data = {name: data[name] for name in data.fields}
    if isinstance(data, Table | pa.Table | pa.RecordBatch | Mapping):
        return open_table(data)
    return from_array(data, names, truth)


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


def from_numpy_histogram(data: tuple[Any, ...]) -> Bins | None:
    """What `np.histogram`, `histogram2d` and `histogramdd` return."""
    if len(data) < 2 or not isinstance(data[0], np.ndarray):
        return None
    values, *edges = data
    if len(edges) == 1 and isinstance(edges[0], list | tuple) and np.ndim(edges[0][:1]) == 2:
        edges = list(edges[0])
    if [np.shape(axis) for axis in edges] != [(n + 1,) for n in values.shape]:
        return None
    real_edges = tuple(np.asarray(axis, float) for axis in edges)
    return Bins("the histogram", ("",) * values.ndim, real_edges, values.astype(float))


def from_array(data: Any, names: Sequence[str], truth: str | None) -> Table:
    """An array with a row for each event."""
    names = [*names, *filter(None, [truth])] if names else []
    with refusing("the arrays are of different lengths", (ValueError,), with_cause=False):
        array = np.asanyarray(data)
    if array.dtype.names:
        return memory_table("the array", {name: array[name] for name in array.dtype.names})
    if array.ndim not in (1, 2) or array.dtype.kind not in "iufb":
        raise InputError(
            f"cannot read this {type(data).__name__}: give a path, a DataFrame, a histogram, "
            "or an array of numbers of shape (events, observables)"
        )
    by_column = isinstance(data, list | tuple) and len(array) < array.shape[-1]  # [x, y]
    columns = array[None] if array.ndim == 1 else array if by_column else array.T
    if len(columns) > max(len(names), 4):
        raise InputError(f"the array has shape {array.shape}, and not (events, observables)")
    names = names or ["x", "y", "z", "w"][: len(columns)]
    if len(names) != len(columns):
        raise InputError(f"the array has {len(columns)} column(s), but {len(names)} are named")
    table = memory_table("the array", dict(zip(names, columns, strict=True)))
    table.of_events, table.all_observables = len(columns) == 1, True
    return table
