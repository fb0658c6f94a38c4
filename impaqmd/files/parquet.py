"""Parquet files, read and written a row group at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from impaqmd.errors import InputError
from impaqmd.files.batches import grouped
from impaqmd.files.run import Run, from_footer, to_footer
from impaqmd.files.table import Table

GROUP_BYTES = 2 << 20  # The size in memory of a row group, which bounds what we hold.
_BATCH_VALUES = 1 << 17  # Numbers that are read at a time. They stay in the processor's cache.
_FEWEST_ROWS = 64  # In a batch, so that rows with long lists do not cost a call each.


def parquet_table(path: Path) -> Table:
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


def write_parquet(
    path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], final_run: Callable[[], Run]
) -> None:
    """As `write_table`."""
    # Dictionaries only cost time on measured numbers; splitting their bytes makes them compress.
    counts, reals = [], []
    for field in schema:
        name, kind = field.name, field.type
        if hasattr(kind, "value_field"):
            name, kind = f"{name}.list.element", kind.value_type
        if pa.types.is_floating(kind):
            reals.append(name)
        elif pa.types.is_integer(kind) and kind.bit_width < 64:
            counts.append(name)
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


def _rows_per_batch(footer: pq.FileMetaData, names: Sequence[str]) -> int:
    """How many rows hold `_BATCH_VALUES` numbers in these columns, those in lists included."""
    group = footer.row_group(0)
    columns = map(group.column, range(group.num_columns))
    values = sum(x.num_values for x in columns if x.path_in_schema.partition(".list.")[0] in names)
    return max(_BATCH_VALUES * group.num_rows // max(values, group.num_rows, 1), _FEWEST_ROWS)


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
