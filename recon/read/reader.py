"""From what a user has, in a file or in memory, to `Events` or a `Histogram`.

data   > a table (impaqmd.files.columns) > events, with selection
                                   > formats/tabulated > bins > histogram
       > the other formats/ -----------------------------^
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from impaqmd.checks import check_text, choice, positive
from impaqmd.errors import InputError
from impaqmd.expressions import Selection
from impaqmd.files.arrays import load_arrays
from impaqmd.files.columns import EventSource, MemorySource, ParquetSource, join, open_table
from impaqmd.files.names import Place, listed, places_of
from impaqmd.files.table import is_ours
from impaqmd.recon.base.options import Contents
from impaqmd.recon.path.events import read_events
from impaqmd.recon.read.bins import Bins, add
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.read.formats import tabulated
from impaqmd.recon.read.formats.hepdata import read_hepdata
from impaqmd.recon.read.formats.memory import from_array, from_memory, from_numpy_histogram
from impaqmd.recon.read.formats.root import read_root
from impaqmd.recon.read.formats.yoda import read_yoda
from impaqmd.recon.read.histogram import to_histogram


@np.errstate(over="ignore", invalid="ignore")  # Numbers that overflow are refused by name.
def read(
    data: Any,
    *,
    observables: str | Sequence[str] | None = None,
    truth: str | None = None,
    weights: str | None = None,
    select: str | None = None,
    contents: Contents | None = None,
    events: float | None = None,
    correct_for: str | Sequence[str] | None = None,
) -> Events | Histogram:
    """Read a list of events or a histogram. docs/guides/input.md gives the formats and the rules.

    Args:
        data: A path, `FILE:OBJECT`, or a list of them; a DataFrame, Arrow table, mapping of
            columns or array; a UHI histogram, or `(contents, edges...)` as from `np.histogram`.
        observables: Columns or axes. Arrays and unnamed axes take these as their names.
        truth: The column or axis of known b [fm], or a histogram of it in the same ROOT file.
        weights: The column of event weights.
        select: A condition that events must meet, such as `trigger == 1 and abs(vz) < 2`.
        contents: What the rows or bins hold, where the data do not settle it.
        events: The number of events behind shares or densities.
        correct_for: Columns to read as the events' `conditions`.

    Example:
        >>> table = pd.DataFrame({"ntracks": [12, 40, 7, 12], "vz": [0.5, 3.1, -1.2, 0.0]})
        >>> read(table, observables="ntracks", select="abs(vz) < 2").values.tolist()
        [[12.0], [7.0], [12.0]]
    """
    names = listed(observables or ())
    check_text(truth=truth, weights=weights, select=select)
    contents = contents and choice("--contents", contents, get_args(Contents))
    events = None if events is None else positive("--events", events)
    found = [
        tabulated.as_bins(item, names, truth, weights, contents) or item
        if isinstance(item, EventSource)
        else item
        for item in _locate(data, names, truth)
    ]
    binned = [item for item in found if isinstance(item, Bins)]
    sources = [item for item in found if isinstance(item, EventSource)]
    if binned and sources:
        raise InputError(
            f"{binned[0].label} holds bins and {sources[0].label} events: give one kind"
        )
    if sources:
        source = join(sources)
        if contents in ("counts", "density"):
            raise InputError(f"{source.label} lists events: leave out --contents {contents}")
        if events is not None:
            raise InputError(f"{source.label} lists events, which we count: leave out --events")
        conditions = listed(correct_for or ())
        return read_events(source, names, truth, weights, select, conditions=conditions)
    given = {"--select": select, "--weights": weights, "--contents events": contents == "events"}
    given["--correct-for"] = bool(correct_for)
    for option in filter(given.get, given):
        raise InputError(f"{binned[0].label} is a histogram, and {option} needs a list of events")
    bins = add(binned)
    if contents == "counts" or contents == "density":
        bins = replace(bins, contents=contents)
    return to_histogram(bins, names, truth, events)


def open_events(data: Any, names: Sequence[str] = ()) -> EventSource:
    """Any table of events, to be streamed row for row. A bare array's columns take `names`.

    Example:
        >>> source = open_events({"NTracks": [12, 40, 7], "vz": [0.5, 3.1, -1.2]})
        >>> for batch in source.batches([column := source.find("ntracks")]):
        ...     print(source.numbers(batch, column))
        [12 40  7]
    """
    sources = []
    for item in _locate(data, names, None):
        if isinstance(item, Bins) or tabulated.is_plainly_binned(item):
            raise InputError(f"{item.label} is a histogram: a table with a row an event is needed")
        sources.append(item)
    return join(sources)


def _locate(data: Any, names: Sequence[str], truth: str | None) -> list[EventSource | Bins]:
    """Open each table or histogram in `data`. A bare array's columns take `names`, then `truth`."""
    data = list(data) if isinstance(data, Iterator) else data
    if isinstance(data, list | tuple) and not data:
        raise InputError("no data were given")
    if not (places := places_of(data)):
        return [from_memory(data, names, truth)]
    if all(place.kind == "parquet" and not place.inside for place in places) or is_ours(places[0]):
        return [ParquetSource([place.path for place in places])]
    return [_file(place, names, truth) for place in places]


def _file(place: Place, names: Sequence[str], truth: str | None) -> EventSource | Bins:
    path, inside, kind = place
    if kind == "root":
        return read_root(path, inside, truth)
    if kind == "hepdata":
        return read_hepdata(path, inside)
    if kind == "yoda":
        return read_yoda(path, inside)
    source = _of_arrays(place, names, truth) if kind == "arrays" else open_table(place)
    if isinstance(source, Bins):
        return source
    if inside and source.of_events:
        raise InputError(f"{path} lists events: name its columns with --observables, not a colon")
    source.column = inside and source.find(inside)
    return source


def _of_arrays(place: Place, names: Sequence[str], truth: str | None) -> EventSource | Bins:
    """As the same arrays in memory, of which two may be what `np.histogram` returned."""
    data = load_arrays(place.path)
    if isinstance(data, dict):
        arrays = sorted(data.values(), key=np.size) if len(data) == 2 else list(data.values())
        if bins := from_numpy_histogram(tuple(arrays)):
            return replace(bins, label=str(place.path))
        return open_table(place)
    try:
        source = from_array(data, names, truth)
    except InputError as error:
        raise InputError(f"{place.path}: {error}") from None
    source.label, source.paths = str(place.path), [place.path]
    return source


def selected(expression: str, columns: Mapping[str, ArrayLike]) -> NDArray[np.bool_]:
    """Which rows meet a condition, written as for `--select`.

    >>> selected("2 < n <= 4", {"n": [2, 3, 4, 5]})
    array([False,  True,  True, False])
    """
    source = MemorySource("the data", dict(columns))
    selection = Selection(expression, source)
    parts = [selection.meets(batch) for batch in source.batches(selection.names)]
    return np.concatenate([np.zeros(0, bool), *parts])
