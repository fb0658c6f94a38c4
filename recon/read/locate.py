"""What kind of thing the user's data are, and which reader takes each."""

from collections.abc import Iterator, Sequence
from typing import Any

from impaqmd.errors import InputError
from impaqmd.files.columns import EventSource, ParquetSource, open_table
from impaqmd.files.names import Place, places_of
from impaqmd.recon.read.bins import Bins
from impaqmd.recon.read.formats.memory import from_memory
from impaqmd.recon.read.formats.yoda import read_yoda


def locate(data: Any, names: Sequence[str], truth: str | None) -> list[EventSource | Bins]:
    """Open each table or histogram in `data`. A bare array's columns take `names`, then `truth`."""
    data = list(data) if isinstance(data, Iterator) else data
    if isinstance(data, list | tuple) and not data:
        raise InputError("no data were given")
    if not (places := places_of(data)):
        return [from_memory(data, names, truth)]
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
