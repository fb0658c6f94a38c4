"""The objects of other libraries that are no plain tables: their histograms, and uproot's trees."""

from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.table import Table
from impaqmd.files.trees import tree_table
from impaqmd.recon.read.bins import Bins, are_counts
from impaqmd.recon.read.formats.root import root_histogram


def from_library(data: Any, label: str = "the input") -> Table | Bins | None:
    """None if the `data` are no such object."""
    if type(data).__module__.startswith("uproot"):
        label = getattr(data, "name", None) or "the ROOT object"
        return tree_table(data, label) if hasattr(data, "iterate") else root_histogram(data, label)
    if hasattr(data, "axes") and hasattr(data, "variances"):
        return _from_uhi(data)
    return _from_numpy_histogram(data, label) if isinstance(data, tuple | dict) else None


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
