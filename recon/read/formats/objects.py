"""The histograms and trees of other libraries: ROOT's through uproot, hist's, and NumPy's."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.names import matches
from impaqmd.files.table import Table
from impaqmd.files.trees import TREES, choose_in_root, open_root, root_table, tree_table
from impaqmd.recon.read.bins import Bins, are_counts

_HISTOGRAMS = ("TH1", "TH2", "TH3")
_FULL = {"f4": 2**24, "i4": 2**31 - 1, "i2": 2**15 - 1, "i1": 2**7 - 1}
"""Where a bin that is filled one event at a time stops growing, by its type."""


def read_root(path: Path, inside: str | None, truth: str | None) -> Table | Bins:
    """The object named `inside`, or the only one. `truth` may name a second histogram."""
    with open_root(path) as file:
        name = choose_in_root(file, path, inside, (*_HISTOGRAMS, *TREES))
        if file.classname_of(name).startswith(TREES):
            return root_table(path, name)
        bins = root_histogram(file[name], f"{path}:{name}")
        if truth and truth in {*file.keys(cycle=False)} - {name} and not matches(truth, bins.names):
            return replace(bins, with_truth=root_histogram(file[truth], f"{path}:{truth}"))
        return bins


def root_histogram(histogram: Any, label: str) -> Bins:
    if not getattr(histogram, "classname", "").startswith(_HISTOGRAMS):
        raise InputError(f"{label} is not a ROOT histogram")
    stored = histogram.values(flow=True)
    values, notes = stored.astype(float), []
    weighted = len(histogram.member("fSumw2")) > 0
    variances = histogram.variances(flow=True).astype(float) if weighted else None
    full = values == _FULL.get(stored.dtype.str[1:])
    if full.any():
        lost = histogram.member("fEntries") - values.sum()
        if full.sum() > 1 or lost < 0 or not are_counts(values):
            raise InputError(
                f"{label} has bins stuck at {values[full][0]:.0f}, the most that a "
                f"{histogram.classname} can count: fill a {histogram.classname[:3]}D instead"
            )
        values[full] += lost
        notes.append(f"A bin that had stopped counting gets the {lost:,.0f} entries that it lost.")
    return Bins(
        label=label,
        names=tuple(str(axis.member("fTitle")) for axis in histogram.axes),
        edges=tuple(axis.edges(flow=True).astype(float) for axis in histogram.axes),
        values=values,
        variances=variances,
        contents="counts" if are_counts(values) else None,
        title=str(histogram.member("fYaxis").member("fTitle")) if values.ndim == 1 else "",
        object_name=str(histogram.member("fName")),
        notes=notes,
    )


def from_library(data: Any, label: str = "the input") -> Table | Bins | None:
    """None if the `data` are no such object."""
    if type(data).__module__.startswith("uproot"):
        label = getattr(data, "name", None) or "the ROOT object"
        return tree_table(data, label) if hasattr(data, "iterate") else root_histogram(data, label)
    if hasattr(data, "axes") and hasattr(data, "variances"):
        return _from_uhi(data)
    return _from_numpy_histogram(data, label) if isinstance(data, tuple | dict) else None


def _from_uhi(histogram: Any) -> Bins:
    """From an object with the UHI protocol: of hist, boost-histogram or PyROOT."""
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
    stored, weighted = None if guessed else np.asarray(variances, float), variances is None
    return Bins("the histogram", tuple(names), tuple(edges), values, stored, "counts", weighted)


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
