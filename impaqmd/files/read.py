"""Opening a `Table`: in files of any kind, or in memory."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from statistics import mode
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from impaqmd.errors import InputError, refusing
from impaqmd.files import trees
from impaqmd.files.names import Place, places_of
from impaqmd.files.run import Run, from_footer
from impaqmd.files.table import Table, join_tables, rows_per_batch
from impaqmd.files.text import open_bytes, text_table
from impaqmd.files.write import to_frame
from impaqmd.options import PathLike

if TYPE_CHECKING:
    import pandas as pd

_BATCH_VALUES = 1 << 17  # Numbers that are read at a time. They stay in the processor's cache.
_ENOUGH_ROWS = 1024  # With fewer in a batch, the calls cost more than the sums.
_MOST_VALUES = 1 << 21  # To reach those rows, where they hold long lists.
_HEADER_LINE = re.compile(rb"HepMC::|#|[ATW] ")  # How HepMC3's and OSCAR2013's headers begin.
_HEADER_LINES = 16  # Our own headers have fewer.
_LONGEST_HEADER_LINE = 1 << 22  # Bytes. The run is one line, with any detector and b table.


def open_table(data: Any, names: Sequence[str] = (), *, particles: bool = False) -> Table:
    """The table in files or in memory. A bare array's columns take the `names`.

    If our own files of `particles` are allowed, they give only their run and their names.
    """
    if isinstance(data, Table):
        return data
    if places := places_of(data):
        return join_tables([_file_table(place, names, particles) for place in places])
    return memory_table("the DataFrame" if hasattr(data, "iloc") else "the input", data, names)


def open_run(paths: PathLike | Iterable[PathLike]) -> Table:
    return open_table(paths, particles=True)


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


def _file_table(place: Place, names: Sequence[str], particles: bool) -> Table:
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


def memory_table(label: str, data: Any, names: Sequence[str] = ()) -> Table:
    """Anything with named columns; or a bare array, whose columns are `names`, or x, y, z, w."""
    named = _named_columns(data, names)
    columns = named or _bare_columns(label, data, names)
    if len({str(name) for name, _ in columns}) < len(columns):
        raise InputError(f"{label} has two columns named {mode(str(x) for x, _ in columns)!r}")
    arrays = {str(name): column for name, column in columns}
    with refusing(f"{label}: each column must be an array of numbers", with_cause=False):
        lengths = set(map(len, arrays.values()))
    if len(lengths) != 1:
        raise InputError(f"{label} needs columns of one length, and has {sorted(lengths)}")

    def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        chosen = pa.table({name: _to_arrow(arrays[name]) for name in names})
        return iter(chosen.to_batches(rows_per_batch(chosen)))

    run = from_footer(getattr(data, "attrs", {}), label)
    return Table(label, tuple(arrays), read, rows=lengths.pop(), run=run, all_observables=not named)


def load_arrays(path: Path) -> Any:
    """The contents of .npy, .npz or Feather. Python's objects are refused: they could run code."""
    damaged = refusing(f"{path} is damaged, or holds more than numbers", (Exception,))
    with damaged, path.open("rb") as file:
        if file.peek(6).startswith(b"ARROW1"):
            return pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        if file.peek(2).startswith(b"PK"):  # An .npz is a zip archive.
            return dict(np.load(file, allow_pickle=False))
        return np.load(path, mmap_mode="r", allow_pickle=False)


def _named_columns(data: Any, names: Sequence[str]) -> list[tuple[Any, Any]]:
    if hasattr(data, "to_frame"):  # A Series.
        data = data.to_frame(data.name if data.name is not None else names[0] if names else "x")
    if hasattr(data, "iloc"):  # `value_counts` and `groupby` keep the observables in the index.
        levels = [name for name in data.index.names if name is not None and name not in data]
        data = data.copy(deep=False)
        data.attrs = {}  # pandas would copy them for each column.
        return [*((name, data.index.get_level_values(name)) for name in levels), *data.items()]
    if isinstance(data, pa.Table | pa.RecordBatch):
        return list(zip(data.column_names, data.columns, strict=True))
    fields = data.dtype.names if isinstance(data, np.ndarray) else getattr(data, "fields", ())
    return [(name, data[name]) for name in (data if isinstance(data, Mapping) else fields or ())]


def _bare_columns(label: str, data: Any, names: Sequence[str]) -> list[tuple[Any, Any]]:
    """Those of an array with a row for each event, or of a list of columns such as [x, y]."""
    needed = "a path, a DataFrame, a histogram, or an array of shape (events, observables)"
    with refusing(f"cannot read {label}: give {needed}", with_cause=False):
        array = np.asanyarray(data)
        if array.ndim not in (1, 2) or array.dtype.kind not in "iufb":
            raise ValueError
    by_column = isinstance(data, list | tuple) and len(array) < array.shape[-1]
    columns = np.atleast_2d(array if by_column else array.T)
    names = names or "xyzw"[: len(columns)]
    if len(names) != len(columns):
        raise InputError(f"{label} has the shape {array.shape}, and not (events, {len(names)})")
    return list(zip(names, columns, strict=True))


def _to_arrow(column: Any) -> pa.Array | pa.ChunkedArray:
    """A column of mixed types becomes text, so that a refusal can quote its first odd cell."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if isinstance(dtype := getattr(column, "dtype", None), np.dtype) and not dtype.isnative:
        column = column.astype(dtype.newbyteorder())
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(column)
        kind = getattr(array.type, "value_type", array.type)
        if not isinstance(kind, pa.ExtensionType):  # such as pandas' intervals
            return array
    return pa.array([str(cell) for cell in column])
