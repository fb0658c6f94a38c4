"""The event table: a row for each event, and JSON metadata under the key `impaqmd`.

It is all that `sim` and `recon` share. docs/reference/formats.md describes it. It is Parquet, or
else ROOT. Our HepMC3 and OSCAR2013 files have the same metadata, but particles in place of columns.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from impaqmd.errors import InputError
from impaqmd.files import root_table
from impaqmd.files.batches import grouped
from impaqmd.files.compression import open_bytes
from impaqmd.files.names import TABLE_FORMATS, Place, expanded, kind_by_start, output_format
from impaqmd.files.output import PathLike, new_file
from impaqmd.files.run import (
    KEY,
    Metadata,
    differences,
    from_footer,
    joined,
    to_footer,
    trial_count,
    with_ranges,
)
from impaqmd.progress import progress

if TYPE_CHECKING:
    import pandas as pd

GROUP_BYTES = 2 << 20
"""The size in memory of a row group, which bounds what writing and reading hold."""
_BATCH_VALUES = 1 << 17
_HEADER = re.compile(rb"HepMC::|#|[ATW] ")
"""How the lines begin that stand before the first event of a HepMC3 or OSCAR2013 file."""
_LONGEST_HEADER = 1 << 22


@dataclass(frozen=True)
class Tables:
    """Files that have been checked to belong together. `open_tables` makes one."""

    paths: tuple[Path, ...]
    """In the order given."""
    metadata: Metadata | None
    """Of all the files as one table; None for files that we did not write."""
    schema: pa.Schema
    rows: int
    """The rows in the files. `metadata["rows"]` is how many we stored."""

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """All rows, about half a megabyte at a time."""
        refuse_particles(self.paths)
        missing = [name for name in columns or () if name not in self.schema.names]
        if missing:
            names = ", ".join(self.schema.names)
            raise InputError(f"{self.paths[0]} has no column {missing[0]!r}: it has {names}")
        for path in self.paths:
            if kind_by_start(path) == "root":
                yield from root_table.tree_batches(path, columns or self.schema.names, self.schema)
                continue
            with _parquet(path) as file:
                size = _batch_rows(file, columns)
                for group in range(file.num_row_groups):
                    yield from file.iter_batches(size, [group], columns, use_threads=False)

    def write(self, path: Path, label: str) -> None:
        """Stream all rows into one file, showing progress under `label`."""

        def counted() -> Iterator[pa.RecordBatch]:
            with progress(label, self.rows) as advance:
                for batch in self.batches():
                    yield batch if batch.schema.equals(self.schema) else _cast(batch, self.schema)
                    advance(len(batch))

        write_table(path, self.schema, counted(), self.metadata)


def open_tables(paths: PathLike | Iterable[PathLike]) -> Tables:
    """Read the metadata of one or many files, and refuse files that do not belong together.

    They need the same columns. Ours need the same settings and code too, and no event twice.
    """
    files = table_paths(paths)
    if not files:
        raise InputError("no event table was given")
    first, schema, rows, trials = None, None, 0, 0
    extents, seen = {}, set()
    for path in files:
        metadata, columns, count = _described(path)
        rows += count
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice: its events would count twice")
        seen.add(path.resolve())
        if schema is None:
            first, schema = metadata, columns
        if (metadata is None) != (first is None):
            raise InputError(f"only one of {files[0]} and {path} is an event table of impaqmd")
        if first is not None and metadata is not None:
            if found := differences(first, metadata, extent=False):
                raise InputError(f"{files[0]} and {path} are not of one run: {found}")
            extents[path] = metadata.get("ranges", []), metadata["rows"]
            trials += trial_count(metadata)
        if odd := set(schema.names) ^ set(columns.names):
            raise InputError(f"only one of {files[0]} and {path} has the column {min(odd)!r}")
    if first is not None:
        ranges = joined((a, b, path) for path, (spans, _) in extents.items() for a, b in spans)
        first = with_ranges(first, ranges, sum(stored for _, stored in extents.values()), trials)
    return Tables(files, first, schema, rows)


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
    tables = open_tables(paths)
    pieces = [pa.table(batch) for batch in tables.batches(columns)]
    pieces = pieces or [tables.schema.empty_table().select(columns or tables.schema.names)]
    return to_frame(pa.concat_tables(pieces, promote_options="permissive"), tables.metadata)


def to_frame(table: pa.Table, metadata: Metadata | None) -> "pd.DataFrame":
    """The event table in memory."""
    frame = table.to_pandas()
    frame.attrs = {} if metadata is None else {KEY: metadata}
    return frame


def write_table(
    path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], metadata: Metadata | None
) -> None:
    """Stream `batches` to `path`, a draft of `new_table`: as ROOT if it is so named, else Parquet.

    `metadata` is read after the last batch, and stored with `format` and `rows` filled in.
    """
    if path.suffix.lower() == ".root":
        return root_table.write_tree(path, schema, batches, metadata)
    # Dictionaries only cost time on measured numbers; splitting their bytes makes them compress.
    leaves = dict(map(_leaf, schema))
    counts = [name for name, kind in leaves.items() if _is_small_integer(kind)]
    reals = [name for name, kind in leaves.items() if pa.types.is_floating(kind)]
    rows = 0
    with pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        use_dictionary=counts,
        use_byte_stream_split=reals,
        store_schema=False,
        write_page_checksum=True,
    ) as writer:
        for group in grouped(batches, GROUP_BYTES):
            writer.write_table(group, row_group_size=len(group))
            rows += len(group)
        if metadata is not None:
            writer.add_key_value_metadata(to_footer(metadata, rows))
    return None


def open_run(paths: Sequence[Path]) -> Tables:
    """`open_tables`, in the order of their events, for files that are ours and were not edited."""
    refuse_particles(paths)
    return open_tables(sorted(paths, key=_first_event))


def new_table(
    output: PathLike, *, overwrite: bool, inputs: Iterable[PathLike]
) -> AbstractContextManager[Path]:
    """`new_file`, for a Parquet or ROOT file."""
    output_format(output, TABLE_FORMATS)
    return new_file(output, overwrite=overwrite, inputs=inputs)


def read_metadata(path: PathLike) -> Metadata | None:
    """The metadata of an event table, or None for a Parquet or ROOT file that is not ours."""
    return _described(Path(path))[0]


def is_ours(place: Place) -> bool:
    """Whether a user's words name a file of events that we wrote, in any format."""
    if place.kind == "root":
        return place.inside in (None, root_table.TREE) and root_table.has_metadata(place.path)
    if place.kind == "parquet":
        return not place.inside and bool(read_metadata(place.path))
    return place.kind == "text" and bool(text_header(place.path))


def refuse_particles(paths: Iterable[Path]) -> None:
    """Refuse our HepMC3 and OSCAR2013 files, where columns are needed."""
    for path in filter(text_header, paths):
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
        for _ in range(16):
            line = file.readline(_LONGEST_HEADER)
            if not _HEADER.match(line) or line.startswith(b"# event"):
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


def _described(path: Path) -> tuple[Metadata | None, pa.Schema, int]:
    """The file's metadata, its columns, and how many rows it has."""
    if path.is_file() and kind_by_start(path) == "root":
        keys, schema, rows = root_table.describe_tree(path)
        return from_footer(keys, path), schema, rows
    if (keys := text_header(path)) and (metadata := from_footer(keys, path)):
        names = keys[b"impaqmd_columns"].decode(errors="replace").split(",")
        return metadata, pa.schema((name, pa.null()) for name in names), metadata["rows"]
    with _parquet(path) as file:
        metadata = from_footer(file.metadata.metadata or {}, path)
        return metadata, file.schema_arrow.remove_metadata(), file.metadata.num_rows


def _first_event(path: PathLike) -> int:
    tables = open_tables(path)
    if tables.metadata is None:
        raise InputError(f"{path} is not an event table of impaqmd: it has no settings to compare")
    if tables.rows != tables.metadata["rows"]:
        stored = tables.metadata["rows"]
        raise InputError(
            f"{path} was edited: it has {tables.rows} rows, and was made with {stored}"
        )
    return min((first for first, _ in tables.metadata["ranges"]), default=0)


def _cast(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """For a table that has been through another program."""
    try:
        return batch.select(schema.names).cast(schema)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"the files' columns differ in type: {error}") from None


def _leaf(field: pa.Field) -> tuple[str, pa.DataType]:
    """The name that Parquet gives to a column's numbers, and their type."""
    if hasattr(field.type, "value_field"):
        return f"{field.name}.list.element", field.type.value_type
    return field.name, field.type


def _is_small_integer(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) and kind.bit_width < 64


def _batch_rows(file: pq.ParquetFile, columns: Sequence[str] | None) -> int:
    """How many rows hold `_BATCH_VALUES` numbers in these columns, those in lists included."""
    if not file.num_row_groups:
        return 1
    group = file.metadata.row_group(0)
    values = sum(
        column.num_values
        for column in map(group.column, range(group.num_columns))
        if columns is None or column.path_in_schema.partition(".list.")[0] in columns
    )
    return max(_BATCH_VALUES * group.num_rows // max(values, group.num_rows, 1), 64)


@contextmanager
def _parquet(path: Path) -> Iterator[pq.ParquetFile]:
    if not path.is_file():
        raise InputError(f"{path} is a folder" if path.is_dir() else f"{path} does not exist")
    try:
        with pq.ParquetFile(path, pre_buffer=False, page_checksum_verification=True) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        cause = str(error).splitlines()[0]
        raise InputError(f"{path} is not a whole Parquet file: {cause}") from None
