"""ROOT files through uproot: any TTree or RNTuple as a `Table`, and our own event table.

Ours is the TTree `events`, with its run as the string `impaqmd`. It is a TTree with zlib, and no
RNTuple, so that the ROOT of any laboratory reads it.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError, refusing
from impaqmd.files.names import choose_object
from impaqmd.files.run import KEY, Run, from_footer, to_footer
from impaqmd.files.table import Table, grouped, rows_per_batch, to_arrow

TREE = "events"
TREES = ("TTree", "TNtuple", "ROOT::RNTuple")
_FIRST_ROWS = 2**12  # Entries that are read before their size is known.
_BASKETS_BYTES = 8 << 20  # What is written at a time, as one basket of each branch.


@contextmanager
def open_root(path: Path) -> Iterator[Any]:
    """A local ROOT file. The mapping keeps uproot from taking its name for an address."""
    import uproot  # It is slow to load, and most runs do without it.

    options = {"handler": uproot.MultithreadedFileSource, "use_threads": False, "array_cache": None}
    with _refusing_damage(path), uproot.open({str(path): None}, **options) as file:
        yield file


def choose_in_root(file: Any, path: Path, inside: str | None, classes: tuple[str, ...]) -> str:
    """The object that `inside` names, or the only one of these classes."""
    kinds = file.classnames(cycle=False)
    inside = inside or (TREE if KEY in kinds and TREE in kinds else None)
    names = [name for name, kind in kinds.items() if kind.startswith(classes)]
    if inside in kinds and inside not in names:
        raise InputError(f"{path}:{inside} is a {kinds[inside]}, not one of {', '.join(classes)}")
    if inside and inside.partition(";")[0] in names and inside in file:  # It may name a cycle.
        return inside
    return choose_object(path, inside, names)


def root_table(path: Path, inside: str | None) -> Table:
    """The tree that `inside` names, or the only one. Ours has its run, and hides its counters.

    The file is opened anew to be read, so that a thousand of them are not all held.
    """

    def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with open_root(path) as file:
            yield from tree_table(file[name], f"{path}:{name}").batches(names)

    with open_root(path) as file:
        name = choose_in_root(file, path, inside, TREES)
        table = replace(tree_table(file[name], f"{path}:{name}"), read=read, paths=[path])
        if name != TREE or KEY not in file:
            return table
        branches, run = file[name].branches, from_footer({KEY.encode(): str(file[KEY])}, path)
        counters = {x.count_branch.name for x in branches if x.count_branch is not None}
        names = tuple(x for x in table.names if x not in counters)
        if not table.rows:  # No batch would show the types.
            table.schema = pa.table({x: _read_column(file[name][x], 0, 0) for x in names}).schema
    return replace(table, names=names, run=run)


def tree_table(tree: Any, label: str) -> Table:
    """A TTree or an RNTuple that uproot has opened."""
    # A split object, such as MCini's `event`, has no numbers of its own.
    paths = [path for path, branch in tree.items() if not _is_split(branch)]
    short = {path: path.rpartition("/")[2] for path in paths}
    uses = Counter(short.values())
    # A column has its branch's short name, or its dotted path where the short name recurs.
    columns = {short[x] if uses[short[x]] == 1 else x.replace("/", "."): x for x in paths}

    def parts(names: Sequence[str]) -> Iterator[pa.Table]:
        branches = {name: tree[columns[name]] for name in names}
        # Parts end where the file's own blocks do, so that few are unpacked twice.
        if hasattr(tree, "common_entry_offsets"):
            ends = branches[names[0]].entry_offsets
        else:
            ends = [cluster.num_first_entry for cluster in tree.cluster_summaries]
        start, step, entries = 0, _FIRST_ROWS, int(tree.num_entries)
        for end in map(int, [*ends, entries]):
            if end - start >= step or start < end == entries:
                table = pa.table({x: _read_column(branches[x], start, end) for x in names})
                start, step = end, rows_per_batch(table)
                yield table

    def read(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """A thread unpacks each part while the one before it is in use.

        It starts only after the first, which is all that a look at the columns' types needs.
        """
        with _refusing_damage(label), ThreadPoolExecutor(1) as unpacker:
            tables = parts(names)
            for table in islice(tables, 1):
                yield from table.to_batches(rows_per_batch(table))
            coming = unpacker.submit(next, tables, None)
            while (table := coming.result()) is not None:
                coming = unpacker.submit(next, tables, None)
                yield from table.to_batches(rows_per_batch(table))

    return Table(label, tuple(columns), read, rows=int(tree.num_entries), of_events=True)


def write_tree(
    path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], final_run: Callable[[], Run]
) -> None:
    """As `write_table`. The lists `fragment_*` share the counter `nfragment`."""
    import uproot

    types = {field.name: _branch_type(field) for field in schema}

    def counter_of(column: str) -> str:
        name = "n" + re.sub(r"^(fragment|seen)_.*", r"\1", column)
        return next(name + "_" * k for k in count() if name + "_" * k not in types)

    # Given a name, uproot would take a colon in it for that of an object or an address.
    with path.open("w+b") as sink, uproot.recreate(sink) as file:
        tree = file.mktree(TREE, types, title="Events of impaqmd", counter_name=counter_of)
        for group in grouped(batches, _BASKETS_BYTES):
            tree.extend({name: _to_awkward(name, group[name].combine_chunks()) for name in types})
        if (run := final_run()).is_ours:
            file[KEY] = to_footer(replace(run, rows=tree.num_entries))[KEY]


def _is_split(branch: Any) -> bool:
    return bool(getattr(branch, "branches", None)) and hasattr(branch.interpretation, "subbranches")


def _read_column(branch: Any, start: int, stop: int) -> pa.Array:
    if hasattr(getattr(branch, "interpretation", None), "from_dtype"):
        values = branch.array(entry_start=start, entry_stop=stop, library="np")
        if values.ndim == 1 and not values.dtype.names:
            return to_arrow(np.asarray(values, values.dtype.newbyteorder("=")))
    import awkward as ak

    values = branch.array(entry_start=start, entry_stop=stop)
    return ak.to_arrow(values, list_to32=True, string_to32=True, extensionarray=False)


def _branch_type(field: pa.Field) -> str:
    is_list = hasattr(field.type, "value_type") and not pa.types.is_dictionary(field.type)
    kind = getattr(field.type, "value_type", field.type)
    if re.fullmatch(r"[\w.]+", field.name, re.ASCII):
        if kind in (pa.string(), pa.large_string()) and not is_list:
            return "string"
        if pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64(), pa.bool_()):
            number = np.dtype(kind.to_pandas_dtype()).name
            return f"var * {number}" if is_list else number
    raise InputError(
        f"a ROOT tree cannot hold the column {field.name!r} of type {field.type}: "
        "name the output .parquet"
    )


def _to_awkward(name: str, column: pa.Array) -> Any:
    import awkward as ak

    if column.null_count:
        raise InputError(f"a ROOT tree cannot hold the gaps in {name!r}: name the output .parquet")
    if pa.types.is_nested(column.type):
        values = column.flatten().to_numpy(zero_copy_only=False)
        return ak.unflatten(values, column.value_lengths().to_numpy())
    values = column.to_numpy(zero_copy_only=False)
    return ak.Array(values.tolist()) if values.dtype == object else values


def _refusing_damage(label: object) -> AbstractContextManager[None]:
    """A damaged file makes uproot and its decompressors raise errors of many classes."""
    return refusing(f"cannot read {label} as ROOT (is it damaged?)", (Exception,))
