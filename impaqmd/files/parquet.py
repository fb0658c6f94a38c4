"""Parquet files, read and written a row group at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from impaqmd.errors import InputError
from impaqmd.files.batches import grouped
from impaqmd.files.run import Run, from_footer, to_footer
from impaqmd.files.table import Table

GROUP_BYTES = 2 << 20
"""The size in memory of a row group, which bounds what writing and reading hold."""
_BATCH_VALUES = 1 << 17
"""Numbers that are read at a time: about half a megabyte, which stays in the processor's cache."""
_FEWEST_ROWS = 64
"""A batch has at least these, so that rows with long lists do not cost a call each."""


def parquet_table(path: Path) -> Table:
    """The table in one file, of which only the footer is read now."""
    with _open_parquet(path) as file:
        run = from_footer(file.metadata.metadata or {}, path)
        schema = file.schema_arrow.remove_metadata()
        return Table(
            label=str(path),
            names=tuple(schema.names),
            read=partial(_read_columns, path),
            rows=file.metadata.num_rows,
            run=run,
            schema=schema,
            paths=[path],
            of_events=run.is_ours,
        )


def write_parquet(
    path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], final_run: Callable[[], Run]
) -> None:
    """As `write_table`."""
    # Dictionaries only cost time on measured numbers; splitting their bytes makes them compress.
    leaves = dict(map(_leaf_of, schema))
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
        if (run := final_run()).is_ours:
            writer.add_key_value_metadata(to_footer(replace(run, rows=rows)))


def _read_columns(path: Path, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    with _open_parquet(path) as file:
        size = _rows_per_batch(file, names)
        for group in range(file.num_row_groups):
            yield from file.iter_batches(size, [group], names, use_threads=False)


def _rows_per_batch(file: pq.ParquetFile, names: Sequence[str]) -> int:
    """How many rows hold `_BATCH_VALUES` numbers in these columns, those in lists included."""
    if not file.num_row_groups:
        return 1
    group = file.metadata.row_group(0)
    values = sum(
        column.num_values
        for column in map(group.column, range(group.num_columns))
        if column.path_in_schema.partition(".list.")[0] in names
    )
    return max(_BATCH_VALUES * group.num_rows // max(values, group.num_rows, 1), _FEWEST_ROWS)


def _leaf_of(field: pa.Field) -> tuple[str, pa.DataType]:
    """The name that Parquet gives to a column's numbers, and their type."""
    if hasattr(field.type, "value_field"):
        return f"{field.name}.list.element", field.type.value_type
    return field.name, field.type


def _is_small_integer(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) and kind.bit_width < 64


@contextmanager
def _open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    """Damage to the file becomes an `InputError`. A failure of the system stays what it is."""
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
