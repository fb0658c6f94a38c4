"""Event tables going out: to a Parquet or ROOT file, or to a DataFrame."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from impaqmd.errors import refusing
from impaqmd.files.names import TABLE_FORMATS, output_format
from impaqmd.files.output import new_file
from impaqmd.files.run import FOREIGN, KEY, Run, to_footer
from impaqmd.files.table import Table, grouped
from impaqmd.files.trees import write_tree
from impaqmd.options import PathLike
from impaqmd.progress import progress

if TYPE_CHECKING:
    import pandas as pd

_GROUP_BYTES = 2 << 20  # The size in memory of a row group, which bounds what we hold.


def new_table(
    output: PathLike, *, overwrite: bool, inputs: Iterable[PathLike]
) -> AbstractContextManager[Path]:
    output_format(output, TABLE_FORMATS)
    return new_file(output, overwrite=overwrite, inputs=inputs)


def write_table(
    path: Path,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    run: Run | Callable[[], Run] = FOREIGN,
) -> None:
    """Stream `batches` to a draft. A `run` that only the last batch settles is a function."""
    write = write_tree if path.suffix.lower() == ".root" else _write_parquet
    write(path, schema, batches, run if callable(run) else lambda: run)


def _write_parquet(
    path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], final_run: Callable[[], Run]
) -> None:
    # Dictionaries only cost time on measured numbers; splitting their bytes makes them compress.
    counts, reals = [], []
    for name, kind in zip(schema.names, schema.types, strict=True):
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
        for group in grouped(batches, _GROUP_BYTES):
            writer.write_table(group, row_group_size=len(group))
            rows += len(group)
        if (run := final_run()).is_ours:
            writer.add_key_value_metadata(to_footer(replace(run, rows=rows)))


def copy_table(table: Table, path: Path, label: str) -> None:
    """Stream the files that `open_run` has opened into one, showing progress under `label`."""
    schema = table.schema or next(table.batches()).schema

    def batches() -> Iterator[pa.RecordBatch]:
        # Another program may have saved a file again, with other types.
        other_types = refusing("the files' columns differ in type", (pa.ArrowException, ValueError))
        with other_types, progress(label, table.rows) as advance:
            for batch in table.batches():
                yield batch if batch.schema == schema else batch.select(schema.names).cast(schema)
                advance(len(batch))

    write_table(path, schema, batches(), table.run)


def to_frame(rows: pa.Table, run: Run) -> "pd.DataFrame":
    """The event table in memory, with its run in `attrs["impaqmd"]`."""
    frame = rows.to_pandas()
    frame.attrs = {KEY: run.to_metadata()} if run.is_ours else {}
    return frame
