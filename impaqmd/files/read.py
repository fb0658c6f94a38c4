"""Opening tables: from what a user names or holds to a `Table`.

Our own event tables are Parquet or ROOT files. Our HepMC3 and OSCAR2013 files state the same run,
but hold particles in place of columns.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from impaqmd.errors import InputError
from impaqmd.files import trees
from impaqmd.files.memory import load_arrays, memory_table
from impaqmd.files.names import Place, places_of
from impaqmd.files.output import PathLike
from impaqmd.files.run import Run, from_footer
from impaqmd.files.table import Table, join_tables
from impaqmd.files.text import open_bytes, text_table
from impaqmd.files.write import to_frame

if TYPE_CHECKING:
    import pandas as pd

_BATCH_VALUES = 1 << 17  # Numbers that are read at a time. They stay in the processor's cache.
_ENOUGH_ROWS = 1024  # With fewer in a batch, the calls cost more than the sums.
_MOST_VALUES = 1 << 21  # To reach those rows, where they hold long lists.
_HEADER_LINE = re.compile(rb"HepMC::|#|[ATW] ")  # How HepMC3's and OSCAR2013's headers begin.
_HEADER_LINES = 16  # Our own headers have fewer.
_LONGEST_HEADER_LINE = 1 << 22  # Bytes. The run is one line, with any detector and b table.


def open_table(data: Any, names: Sequence[str] = ()) -> Table:
    """The table in one or several files, or in memory. A bare array's columns take the `names`.

    `data` is a path, a pattern, `FILE:TREE`, a `Place`, or a list of those; or else anything that
    `memory_table` takes.
    """
    if isinstance(data, Table):
        return data
    if places := places_of(data):
        return join_tables([_file_table(place, names) for place in places])
    return memory_table("the DataFrame" if hasattr(data, "iloc") else "the input", data, names)


def open_run(paths: PathLike | Iterable[PathLike]) -> Table:
    """`open_table` for files, among which may be our own files of particles."""
    return join_tables([_file_table(place, particles=True) for place in places_of(paths)])


def open_unedited_run(paths: PathLike | Iterable[PathLike]) -> Table:
    """`open_table`, in the order of the events, for files that are ours and have all their rows."""
    for part in (parts := list(map(_file_table, places_of(paths)))):
        if not part.run.is_ours:
            raise InputError(f"{part.label} is not an event table of impaqmd: it has no settings")
        if part.rows != (written := part.run.rows):
            raise InputError(f"{part.label} was edited: it has {part.rows} rows, and had {written}")
    return join_tables(sorted(parts, key=lambda part: min(map(min, part.run.ranges), default=0)))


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
    table = open_table(paths)
    pieces = [pa.table(batch) for batch in table.batches(columns)]
    if not pieces:
        empty = table.schema or pa.schema((name, pa.null()) for name in table.names)
        pieces = [empty.empty_table().select(columns or table.names)]
    return to_frame(pa.concat_tables(pieces, promote_options="permissive"), table.run)


def read_run(path: PathLike) -> Run:
    return open_run(path).run


def text_header(path: Path) -> dict[bytes, bytes]:
    """The pairs of words `impaqmd... VALUE` at the top of our HepMC3 and OSCAR2013 files."""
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


def _file_table(place: Place, names: Sequence[str] = (), *, particles: bool = False) -> Table:
    """The table in a file of any kind. Of `particles` there are only the run and the names."""
    path, inside, kind = place
    if kind == "root":
        return trees.root_table(path, inside)
    if kind == "parquet":
        return _parquet_table(path)
    if kind == "arrays":
        return replace(memory_table(str(path), load_arrays(path), names), paths=[path])
    if not (header := text_header(path)):
        return text_table(path)
    if not particles:
        cure = f"make one of it with 'impaqmd observe {path} -o events.parquet'"
        raise InputError(f"{path} holds particles, and is no event table: {cure}")
    run, columns = from_footer(header, path), header[b"impaqmd_columns"].decode(errors="replace")
    return Table(str(path), tuple(columns.split(",")), None, [path], run.rows, run)


def _parquet_table(path: Path) -> Table:
    """The table in one file, of which only the footer is read now."""

    def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with _open_parquet(path) as file:
            size = _rows_per_batch(file.metadata, names) if file.num_row_groups else 1
            for group in range(file.num_row_groups):
                yield from file.iter_batches(size, [group], names, use_threads=False)

    with _open_parquet(path) as file:
        run, rows = from_footer(file.metadata.metadata or {}, path), file.metadata.num_rows
        schema = file.schema_arrow.remove_metadata()
    return Table(str(path), tuple(schema.names), read, [path], rows, run, schema)


def _rows_per_batch(footer: pq.FileMetaData, names: Sequence[str]) -> int:
    """How many rows hold `_BATCH_VALUES` numbers in these columns, those in lists included."""
    group = footer.row_group(0)
    columns = map(group.column, range(group.num_columns))
    values = sum(x.num_values for x in columns if x.path_in_schema.partition(".list.")[0] in names)
    width = max(values // max(group.num_rows, 1), 1)
    return max(_BATCH_VALUES // width, min(_ENOUGH_ROWS, _MOST_VALUES // width), 1)


@contextmanager
def _open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    """Damage to the file becomes an `InputError`. A failure of the system stays what it is."""
    try:
        with pq.ParquetFile(path, pre_buffer=False, page_checksum_verification=True) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        cause = str(error).splitlines()[0]
        raise InputError(f"{path} is not a whole Parquet file: {cause}") from None
