"""What kind of thing the user's data are, and which reader takes each."""

import os
from collections.abc import Sequence
from typing import Any

from impaqmd.columns import EventSource, ParquetSource, open_table
from impaqmd.errors import InputError
from impaqmd.names import Place, places_of
from impaqmd.recon.read.bins import Bins
from impaqmd.recon.read.formats.memory import from_memory
from impaqmd.recon.read.formats.yoda import read_yoda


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
    return [from_memory(items, names, truth)]


def _files(places: list[Place], truth: str | None) -> list[EventSource | Bins]:
    if all(place.kind == "parquet" and not place.inside for place in places):
        return [ParquetSource([place.path for place in places])]
    return [_file(place, truth) for place in places]


def _file(place: Place, truth: str | None) -> EventSource | Bins:
    """Readers whose libraries are slow to load are imported when they are needed."""
    path, inside, kind = place
    if kind == "root":
        from impaqmd.recon.read.formats.root import read_root

        return read_root(path, inside, truth)
    if kind == "hepdata":
        from impaqmd.recon.read.formats.hepdata import read_hepdata

        return read_hepdata(path, inside)
    if kind == "yoda":
        return read_yoda(path, inside)
    source = open_table(place)
    if inside and source.of_events:
        raise InputError(f"{path} lists events: name its columns with --observables, not a colon")
    source.column = inside and source.find(inside)
    return source
