"""From what a user has, in a file or in memory, to a table of events or a histogram."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.names import Place, places_of
from impaqmd.files.read import load_arrays, memory_table, open_table
from impaqmd.files.table import Table, join_tables
from impaqmd.recon.base.options import Contents
from impaqmd.recon.read.bins import Bins, add
from impaqmd.recon.read.data import Histogram
from impaqmd.recon.read.formats import tabulated
from impaqmd.recon.read.formats.hepdata import read_hepdata
from impaqmd.recon.read.formats.objects import from_library, read_root
from impaqmd.recon.read.formats.yoda import read_yoda
from impaqmd.recon.read.histogram import to_histogram


@np.errstate(over="ignore", invalid="ignore")  # Numbers that overflow are refused by name.
def open_data(
    data: Any,
    names: Sequence[str],
    truth: str | None = None,
    *,
    weights: str | None = None,
    contents: Contents | None = None,
    events: float | None = None,
) -> Table | Histogram:
    """Arrays and unnamed axes take the `names`. The others are options of `reconstruct`."""
    items = [
        x if isinstance(x, Bins) else tabulated.as_bins(x, names, truth, weights, contents) or x
        for x in _locate(data, names, truth)
    ]
    tables = [item for item in items if isinstance(item, Table)]
    binned = [item for item in items if isinstance(item, Bins)]
    if binned and tables:
        raise InputError(f"{binned[0].label} has bins and {tables[0].label} events: give one kind")
    if tables:
        table = join_tables(tables)
        if contents in ("counts", "density") or events is not None:
            raise InputError(f"{table.label} lists events: leave out --contents and --events")
        return table
    bins = add(binned)
    if contents == "events":
        raise InputError(f"{bins.label} is a histogram: --contents events needs a list of events")
    return to_histogram(replace(bins, contents=contents or bins.contents), names, truth, events)


def open_events(data: Any, names: Sequence[str] = ()) -> Table:
    """Any table of events, to be streamed row for row. A bare array's columns take `names`."""
    items: list[Any] = _locate(data, names, None)
    for item in items:
        if isinstance(item, Bins) or tabulated.is_plainly_binned(item):
            raise InputError(f"{item.label} is a histogram: a table with a row an event is needed")
    return join_tables(items)


def _locate(data: Any, names: Sequence[str], truth: str | None) -> list[Table | Bins]:
    """Open each table or histogram in `data`. A bare array's columns take `names`, then `truth`."""
    columns = [*names, truth] if names and truth else names
    files = [_file(place, columns, truth) for place in places_of(data)]
    return files or [from_library(data) or open_table(data, columns)]


def _file(place: Place, columns: Sequence[str], truth: str | None) -> Table | Bins:
    path, inside, kind = place
    if kind == "root":
        return read_root(path, inside, truth)
    if kind in ("hepdata", "yoda"):
        return read_yoda(path, inside) if kind == "yoda" else read_hepdata(path, inside)
    if kind != "arrays":
        table = open_table(place)
    elif bins := from_library(arrays := load_arrays(path), str(path)):
        return bins
    else:
        table = memory_table(str(path), arrays, columns)
    if inside and table.of_events:
        raise InputError(f"{path} lists events: name its columns with --observables, not a colon")
    return replace(table, paths=[path], column=inside and table.find(inside))
