"""ROOT files, through uproot: TH1, TH2, TH3, TTree and RNTuple."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from impaqmd.errors import InputError
from impaqmd.files.names import matches
from impaqmd.files.table import Table
from impaqmd.files.trees import TREES, choose_in_root, open_root, root_table
from impaqmd.recon.read.bins import Bins, are_counts

_HISTOGRAMS = ("TH1", "TH2", "TH3")
_FULL = {"f4": 2**24, "i4": 2**31 - 1, "i2": 2**15 - 1, "i1": 2**7 - 1}
"""Where a bin that is filled one event at a time stops growing, by its type."""


def read_root(path: Path, inside: str | None, truth: str | None) -> Table | Bins:
    """The object named `inside`, or the only one. `truth` may name a second histogram."""
    with open_root(path) as file:
        name, names = choose_in_root(file, path, inside, (*_HISTOGRAMS, *TREES))
        if file.classname_of(name).startswith(TREES):
            return root_table(path, name)
        bins = root_histogram(file[name], f"{path}:{name}")
        if truth and truth != name and truth in names and not matches(truth, bins.names):
            return replace(bins, with_truth=root_histogram(file[truth], f"{path}:{truth}"))
        return bins


def root_histogram(histogram: Any, label: str) -> Bins:
    """From an object that uproot has read."""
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
