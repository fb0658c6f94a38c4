"""The event table as a ROOT file: the TTree `events`, and its metadata as the string `impaqmd`.

It is a TTree with zlib, and no RNTuple, so that the ROOT of any laboratory reads it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.files.batches import grouped, list_of
from impaqmd.files.names import choose_object
from impaqmd.files.run import KEY, Metadata, to_footer
from impaqmd.files.trees import open_root, read_branches

TREE = "events"
_BASKETS_BYTES = 8 << 20
"""What is written at a time, as one basket of each branch."""


def write_tree(
    path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], metadata: Metadata | None
) -> None:
    """As `write_table`. The lists `fragment_*` share the counter `nfragment`."""
    import uproot

    types, rows = {field.name: _branch_type(field) for field in schema}, 0
    # Given a name, uproot would take a colon in it for that of an object or an address.
    with path.open("w+b") as sink, uproot.recreate(sink) as file:
        tree = file.mktree(TREE, types, title="Events of impaqmd", counter_name=_counter)
        for group in grouped(batches, _BASKETS_BYTES):
            tree.extend({name: _values(name, group[name].combine_chunks()) for name in types})
            rows += len(group)
        if metadata is not None:
            file[KEY] = to_footer(metadata, rows)[KEY]


def describe_tree(path: Path) -> tuple[dict[bytes, bytes], pa.Schema, int]:
    """The file's metadata as the keys of a Parquet file, its columns, and how many rows it has."""
    with open_root(path) as file:
        tree = _tree(file, path)
        counters = {x.count_branch.name for x in tree.branches if x.count_branch is not None}
        fields = [_field(branch) for branch in tree.branches if branch.name not in counters]
        keys = {KEY.encode(): str(file[KEY]).encode()} if KEY in file else {}
        return keys, pa.schema(filter(None, fields)), int(tree.num_entries)


def has_metadata(path: Path) -> bool:
    """Whether a ROOT file is one of our event tables."""
    with open_root(path) as file:
        return KEY in file and TREE in file


def tree_batches(path: Path, names: Sequence[str], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """These columns, with their types in `schema`."""
    wanted = pa.schema(map(schema.field, dict.fromkeys(names)))
    with open_root(path) as file:
        for batch in read_branches(_tree(file, path), {x: x for x in wanted.names}, str(path)):
            yield batch.cast(wanted)


def _tree(file: Any, path: Path) -> Any:
    trees = file.keys(cycle=False, filter_classname="TTree")
    return file[TREE if TREE in trees else choose_object(path, None, trees)]


def _counter(name: str) -> str:
    return "n" + re.sub(r"^(fragment|seen)_.*", r"\1", name)


def _branch_type(field: pa.Field) -> str:
    """As Awkward writes it."""
    listed = hasattr(field.type, "value_type") and not pa.types.is_dictionary(field.type)
    kind = getattr(field.type, "value_type", field.type)
    if re.fullmatch(r"[\w.]+", field.name, re.ASCII):
        if kind in (pa.string(), pa.large_string()) and not listed:
            return "string"
        if pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64(), pa.bool_()):
            return "var * " * listed + np.dtype(kind.to_pandas_dtype()).name
    raise InputError(
        f"a ROOT tree cannot hold the column {field.name!r} of type {field.type}: "
        "name the output .parquet"
    )


def _values(name: str, column: pa.Array) -> Any:
    import awkward as ak

    if column.null_count:
        raise InputError(f"a ROOT tree cannot hold the gaps in {name!r}: name the output .parquet")
    if pa.types.is_nested(column.type):
        values = column.flatten().to_numpy(zero_copy_only=False)
        return ak.unflatten(values, column.value_lengths().to_numpy())
    values = column.to_numpy(zero_copy_only=False)
    return ak.Array(values.tolist()) if values.dtype == object else values


def _field(branch: Any) -> pa.Field | None:
    """None for a branch of a kind that we do not write."""
    if branch.typename == "char*":
        return pa.field(branch.name, pa.string(), False)
    content = getattr(branch.interpretation, "content", branch.interpretation)
    dtype = getattr(content, "to_dtype", None)
    if dtype is None or dtype.kind not in "biuf":
        return None
    kind = pa.from_numpy_dtype(dtype)
    return pa.field(branch.name, kind if content is branch.interpretation else list_of(kind), False)
