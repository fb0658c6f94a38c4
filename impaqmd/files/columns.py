"""OLD: use impaqmd.files.table, read and write."""

# fmt: off
# ruff: noqa
from impaqmd.files import write
from impaqmd.files.memory import memory_table
from impaqmd.files.names import Place
from impaqmd.files.read import file_table, is_ours, read_events, table_paths, text_header
from impaqmd.files import read
from impaqmd.files.run import Run
from impaqmd.files.table import Table, join_tables as join
from impaqmd.files.write import copy_table, new_table
EventSource = Tables = Table  # OLD
MemorySource = memory_table  # OLD
ParquetSource = lambda paths: read.open_run(paths)  # OLD
open_table = lambda data: file_table(data) if isinstance(data, Place) else read.open_table(data)  # OLD
open_tables, open_run = read.open_run, read.open_unedited_run  # OLD
read_metadata = lambda path: read.open_run(path).metadata  # OLD
to_frame = lambda table, metadata: write.to_frame(table, Run.from_metadata(metadata))  # OLD
write_table = lambda path, schema, batches, metadata: write.write_table(path, schema, batches, lambda: Run.from_metadata(metadata))  # OLD
