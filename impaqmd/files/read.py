"""Opening tables: from what a user names or holds to a `Table`.

Our own event tables are Parquet or ROOT files. Our HepMC3 and OSCAR2013 files state the same run,
but hold particles in place of columns.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.files import trees
from impaqmd.files.memory import arrays_table, frame_table, memory_table
from impaqmd.files.names import Place, expanded, kind_by_start, places_of, refuse_repeated
from impaqmd.files.output import PathLike
from impaqmd.files.parquet import parquet_table
from impaqmd.files.run import Run, from_footer, join_runs
from impaqmd.files.table import Table, join_tables
from impaqmd.files.text import open_bytes, text_table
from impaqmd.files.write import to_frame

if TYPE_CHECKING:
    import pandas as pd

_HEADER_LINE = re.compile(rb"HepMC::|#|[ATW] ")  # How HepMC3's and OSCAR2013's headers begin.
_HEADER_LINES = 16  # Our own headers have fewer.
_LONGEST_HEADER_LINE = 1 << 22  # Bytes. The run is one line, with any detector and b table.


def open_table(data: Any) -> Table:
    """The table in one or several files, or in memory.

    `data` is a path, a pattern, `FILE:TREE`, a `Place`, or a list of those; or else a DataFrame,
    an Arrow table, or a mapping of columns.
    """
    if isinstance(data, Table):
        return data
    if isinstance(data, pa.Table | pa.RecordBatch):
        return memory_table("the table", dict(zip(data.column_names, data.columns, strict=True)))
    if isinstance(data, Mapping):
        return memory_table("the mapping", {str(name): data[name] for name in data})
    if hasattr(data, "attrs") and hasattr(data, "columns"):
        return frame_table(data)
    places = places_of(data)
    if not places:
        raise InputError(f"cannot read this {type(data).__name__}: give a path or a DataFrame")
    if all(place.kind == "parquet" and not place.inside for place in places) or is_ours(places[0]):
        _refuse_particles(place.path for place in places)
        return open_run(place.path for place in places)
    return join_tables([file_table(place) for place in places])


def file_table(place: Place) -> Table:
    """The table in one file of any kind."""
    if place.kind == "root":
        return trees.root_table(place.path, place.inside)
    if place.kind == "parquet":
        return parquet_table(place.path)
    return arrays_table(place.path) if place.kind == "arrays" else text_table(place.path)


def open_run(paths: PathLike | Iterable[PathLike]) -> Table:
    """One or many files as one table. Files that do not belong together are refused.

    They need the same columns. Ours need the same settings and code too, and no event twice.
    """
    return _join_files([_event_file(path) for path in table_paths(paths)])


def open_unedited_run(paths: Sequence[Path]) -> Table:
    """`open_run`, in the order of the events, for files that are ours and have all their rows."""
    _refuse_particles(paths)
    parts = [_event_file(path) for path in paths]
    for path, part in zip(paths, parts, strict=True):
        if not part.run.is_ours:
            raise InputError(
                f"{path} is not an event table of impaqmd: it has no settings to compare"
            )
        if part.rows != part.run.rows:
            raise InputError(
                f"{path} was edited: it has {part.rows} rows, and was made with {part.run.rows}"
            )
    return _join_files(sorted(parts, key=lambda part: min(part.run.ranges, default=[0])[0]))


def _join_files(parts: Sequence[Table]) -> Table:
    if not parts:
        raise InputError("no event table was given")
    refuse_repeated([part.paths[0].resolve() for part in parts])
    run, first = join_runs({part.paths[0]: part.run for part in parts}), parts[0]
    for part in parts:
        if odd := sorted(set(first.names) ^ set(part.names)):
            raise InputError(
                f"only one of {first.label} and {part.label} has the column {odd[0]!r}"
            )
    return join_tables(parts, run)


def read_events(
    paths: PathLike | Iterable[PathLike], columns: Sequence[str] | None = None
) -> "pd.DataFrame":
    """Read one or many event tables as one DataFrame, with the checks of `merge`.

    Args:
        paths: Parquet or ROOT files, or a pattern such as `"parts/*.parquet"`.
        columns: The columns to read. Default: all.

    Returns:
        A row for each event, with the metadata in `attrs["impaqmd"]`.

    Example:
        >>> run = {"projectile": "12C", "target": "12C", "energy": 120, "events": 3, "seed": 1}
        >>> path = impaqmd.simulate(**run, output="c.parquet")
        >>> read_events(path, ["b", "multiplicity"]).shape
        (3, 2)
    """
    table = open_run(paths)
    _refuse_particles(table.paths)
    assert table.schema is not None
    pieces = [pa.table(batch) for batch in table.batches(columns)]
    pieces = pieces or [table.schema.empty_table().select(columns or table.names)]
    return to_frame(pa.concat_tables(pieces, promote_options="permissive"), table.run)


def read_run(path: PathLike) -> Run:
    """The run that one file states."""
    return _event_file(Path(path)).run


def is_ours(place: Place) -> bool:
    """Whether a user's words name a file of events that we wrote, in any format."""
    if place.kind == "root":
        return place.inside in (None, trees.TREE) and trees.has_run(place.path)
    if place.kind == "parquet":
        return not place.inside and read_run(place.path).is_ours
    return place.kind == "text" and bool(text_header(place.path))


def _refuse_particles(paths: Iterable[Path]) -> None:
    """Refuse our HepMC3 and OSCAR2013 files, where columns are needed."""
    if path := next(filter(text_header, paths), None):
        raise InputError(
            f"{path} holds particles, and is no event table: make one of it with "
            f"'impaqmd observe {path} -o events.parquet'"
        )


def text_header(path: Path) -> dict[bytes, bytes]:
    """The pairs of words `impaqmd... VALUE` at the top of our HepMC3 and OSCAR2013 files."""
    if not path.is_file() or kind_by_start(path):
        return {}
    pairs: dict[bytes, bytes] = {}
    with open_bytes(path) as file:
        for _ in range(_HEADER_LINES):
            line = file.readline(_LONGEST_HEADER_LINE)
            if not _HEADER_LINE.match(line) or line.startswith(b"# event"):
                break
            if line.startswith(b"A "):  # HepMC doubles every backslash, and has short lines.
                line = line.replace(b"\\\\", b"\\")
            for name, value in re.findall(rb"(?<= )(impaqmd(?:_[a-z]+)?)\d* (\S+)", line):
                pairs[name] = pairs.get(name, b"") + value
    return pairs if {b"impaqmd", b"impaqmd_columns", b"impaqmd_frame"} <= pairs.keys() else {}


def table_paths(paths: PathLike | Iterable[PathLike]) -> tuple[Path, ...]:
    """The files of one or many names or patterns."""
    names = [paths] if isinstance(paths, str | os.PathLike) else paths
    return tuple(path for name in names for path in expanded(name) or [Path(name)])


def _event_file(path: Path) -> Table:
    """One file in any of the formats that we write."""
    if path.is_file() and kind_by_start(path) == "root":
        return trees.event_tree(path)
    if not (header := text_header(path)):
        return parquet_table(path)
    # Of particles there are only the run and the names of the events' columns.
    names = tuple(header[b"impaqmd_columns"].decode(errors="replace").split(","))
    run = from_footer(header, path)
    return Table(str(path), names, paths=[path], rows=run.rows, run=run)
