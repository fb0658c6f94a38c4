"""Tables whose columns can be streamed, whatever they are stored in. `open_table` opens one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import mode
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.files.arrays import load_arrays
from impaqmd.files.batches import rows_per_batch
from impaqmd.files.names import Place, find_column
from impaqmd.files.run import KEY
from impaqmd.files.table import open_tables, refuse_particles
from impaqmd.files.text import TextTable, to_numbers
from impaqmd.files.trees import TREES, branch_paths, choose_in_root, open_root, read_branches

if TYPE_CHECKING:
    import pandas as pd

_LARGEST = 1e15
"""Its square, summed over many events, is still a single-precision number."""


class EventSource:
    """A table that is read a few megabytes at a time."""

    label: str
    """What messages call it."""
    names: tuple[str, ...]
    rows: int | None = None
    """None where only reading it all would tell."""
    metadata: dict[str, Any] | None = None
    """That of our own event table."""
    paths: Sequence[Path] = ()
    """The files that it is read from."""
    notes: Sequence[str] = ()
    of_events: bool = False
    """Whether its format settles that a row is an event, and not a bin."""
    all_observables: bool = False
    """Whether every column is meant as an observable, as a bare array's is."""
    column: str | None = None
    """The column of contents that `FILE:COLUMN` names."""
    _mixed: bool = False
    """Whether a column's type is known only once it has all been read."""
    _place: tuple[str, int] = ("", 0)
    _read: Callable[[Sequence[str]], Iterator[pa.RecordBatch]]

    def _parts(self, names: Sequence[str]) -> Iterator[tuple[str, Iterator[pa.RecordBatch]]]:
        yield self.label, self._read(names)

    def _schemas(self, names: Sequence[str]) -> Iterable[pa.Schema]:
        """Every set of types that these columns come in, where they can differ."""
        return (batch.schema for batch in self.batches(names)) if self._mixed else ()

    def find(self, name: str) -> str:
        """The column that a user means by `name`, in any letter case."""
        return find_column(name, self.names, self.label)

    def batches(self, names: Sequence[str], keep: Sequence[str] = ()) -> Iterator[pa.RecordBatch]:
        """The columns `names` and `keep` of every row, in order.

        Those in `keep` have one type throughout, so that they can be written out again.
        """
        types = _widest_types(self._schemas(keep), keep) if keep else {}
        for label, part in self._parts(list(dict.fromkeys([*names, *keep]))):
            row = 0
            for batch in part:
                self._place = label, row
                for name, kind in types.items():
                    k = batch.schema.get_field_index(name)
                    batch = batch.set_column(k, name, batch[name].cast(kind, safe=False))
                yield batch
                row += len(batch)

    def numbers(
        self,
        batch: pa.RecordBatch,
        name: str,
        rows: NDArray[Any] | None = None,
        finite: bool = True,
    ) -> NDArray[Any]:
        """A column of the latest batch, or its chosen `rows`, as `to_numbers` gives it."""
        label, first = self._place
        if rows is None:
            return to_numbers(batch[name], name, label, first, finite)
        return to_numbers(batch[name].take(rows), name, label, first + rows, finite)

    def whole(self, names: Sequence[str]) -> dict[str, list[float]]:
        """These columns of a small table, as finite numbers."""
        columns: dict[str, list[float]] = {name: [] for name in names}
        for batch in self.batches(names):
            for name, column in columns.items():
                column += self.numbers(batch, name).tolist()
        return columns

    def widths(self, names: Sequence[str]) -> list[int]:
        """How many numbers each column holds for an event: more than one if it holds lists."""
        batch = next(filter(len, self.batches(names)), None)
        if batch is None:
            raise InputError(f"{self.label} has no events")
        return [max(len(_flattened(batch[name][:1])[0]), 1) for name in names]

    def matrix(
        self, batch: pa.RecordBatch, widths: Mapping[str, int], rows: NDArray[Any] | None = None
    ) -> NDArray[np.float32]:
        """As `numbers`, for several columns of known `widths`, side by side."""
        columns = [self._lists(batch, name, width, rows) for name, width in widths.items()]
        with np.errstate(over="ignore"):
            values = np.concatenate(columns, axis=1, dtype=np.float32)
        return values.clip(-_LARGEST, _LARGEST, out=values)

    def _lists(
        self, batch: pa.RecordBatch, name: str, width: int, rows: NDArray[Any] | None
    ) -> NDArray[Any]:
        if width == 1 and not pa.types.is_nested(batch[name].type):
            return self.numbers(batch, name, rows)[:, None]
        label, first = self._place
        chosen = batch[name] if rows is None else batch[name].take(rows)
        cells, lengths = _flattened(chosen)
        if len(cells) != width * len(chosen) or any(len(np.unique(x)) > 1 for x in lengths):
            raise InputError(f"{label}: column {name!r} must hold {width} number(s) in every row")
        values = to_numbers(cells, name, label, finite=False).reshape(-1, width)
        if values.dtype.kind == "f":
            for k in np.flatnonzero(~np.isfinite(values).all(axis=1)):
                row = first + 1 + (k if rows is None else rows[k])
                raise InputError(f"{label}: column {name!r} is not finite in row {row}")
        return values


def _flattened(cells: pa.Array) -> tuple[pa.Array, list[NDArray[Any]]]:
    """The numbers in a column of lists, and the lists' lengths at each depth."""
    lengths = []
    while hasattr(cells.type, "value_field") and hasattr(cells, "value_lengths"):
        lengths.append(cells.value_lengths().fill_null(0).to_numpy())
        cells = cells.flatten()
    return cells, lengths


def _widest_types(schemas: Iterable[pa.Schema], names: Sequence[str]) -> dict[str, pa.DataType]:
    """A type that holds all of a column, for each that has several."""
    seen = {tuple(schema.field(name).type for name in names) for schema in schemas}
    types = {name: {row[k] for row in seen} for k, name in enumerate(names)}
    return {name: _widest(kinds) for name, kinds in types.items() if len(kinds) > 1}


def _widest(kinds: set[pa.DataType]) -> pa.DataType:
    if all(map(pa.types.is_integer, kinds)):
        return pa.int64()
    numeric = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds)
    return pa.float64() if numeric else pa.large_string()


class ParquetSource(EventSource):
    """Parquet files or our ROOT tables, which `impaqmd.files.table` checks against each other."""

    def __init__(self, paths: Sequence[Path]) -> None:
        refuse_particles(paths)
        tables, self.paths = open_tables(paths), paths
        self.label = str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
        self.names, self.rows, self._read = tuple(tables.schema.names), tables.rows, tables.batches
        self.metadata, self.of_events = tables.metadata, tables.metadata is not None

    def _schemas(self, names: Sequence[str]) -> Iterable[pa.Schema]:
        return (open_tables(path).schema for path in self.paths)


class TextSource(EventSource):
    """A CSV or whitespace table."""

    _mixed = True

    def __init__(self, path: Path) -> None:
        table, self.paths = TextTable(path), [path]
        self.label, self.names, self.notes = str(path), table.names, table.notes
        self._read = table.batches


class TreeSource(EventSource):
    """A TTree or an RNTuple."""

    of_events = True

    def __init__(self, tree: Any, label: str, home: tuple[Path, str] | None = None) -> None:
        """Given its file and name, it is opened anew to be read: a thousand are not all held."""
        self._tree, self._home, self._branches = None if home else tree, home, branch_paths(tree)
        self.label, self.names, self.rows = label, tuple(self._branches), int(tree.num_entries)
        self.paths = home[:1] if home else ()

    def _read(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        wanted = {name: self._branches[name] for name in names}
        if self._home is None:
            yield from read_branches(self._tree, wanted, self.label)
        else:
            with open_root(self._home[0]) as file:
                yield from read_branches(file[self._home[1]], wanted, self.label)


class MemorySource(EventSource):
    """Columns in memory. Only those that are asked for are converted."""

    def __init__(
        self, label: str, columns: dict[str, Any], metadata: dict[str, Any] | None = None
    ) -> None:
        self.label, self._columns, self.names = label, columns, tuple(columns)
        self.metadata, self.of_events = metadata, metadata is not None
        try:
            lengths = {len(column) for column in columns.values()}
        except TypeError:
            raise InputError(f"{label}: each column must be an array of numbers") from None
        if not lengths:
            raise InputError(f"{label} has no columns")
        if len(lengths) > 1:
            raise InputError(f"{label} has columns of different lengths: {sorted(lengths)}")
        self.rows = max(lengths)

    def _read(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        table = pa.table({name: self._array(name) for name in names})
        return iter(table.to_batches(rows_per_batch(table)))

    def _array(self, name: str) -> pa.Array | pa.ChunkedArray:
        column = self._columns[name]
        if isinstance(column, pa.Array | pa.ChunkedArray):
            return column
        if getattr(getattr(column, "dtype", None), "isnative", True) is False:
            column = column.astype(column.dtype.newbyteorder())
        with suppress(pa.ArrowException, OverflowError):  # Its types are mixed.
            array = pa.array(column)
            kind = getattr(array.type, "value_type", array.type)
            if not isinstance(kind, pa.ExtensionType):  # such as pandas' intervals
                return array
        return pa.array([str(cell) for cell in column])  # The first odd cell gets named.


class _Joined(EventSource):
    _mixed = True

    def __init__(self, parts: Sequence[EventSource]) -> None:
        self._sources, self.names = parts, parts[0].names
        self.label = f"{parts[0].label} and {len(parts) - 1} more"
        self.paths = [path for part in parts for path in part.paths]
        self.notes = [note for part in parts for note in part.notes]
        if all(part.rows is not None for part in parts):
            self.rows = sum(part.rows or 0 for part in parts)

    def _parts(self, names: Sequence[str]) -> Iterator[tuple[str, Iterator[pa.RecordBatch]]]:
        columns = [[source.find(name) for name in names] for source in self._sources]
        for source, own in zip(self._sources, columns, strict=True):
            batches = source.batches(own)
            yield source.label, (part.select(own).rename_columns(list(names)) for part in batches)
            self.notes = [note for part in self._sources for note in part.notes]


def open_table(data: "Place | pd.DataFrame") -> EventSource:
    """A DataFrame, or the table in a file."""
    if not isinstance(data, Place):
        return _from_frame(data)
    if data.kind == "root":
        with open_root(data.path) as file:
            name, _ = choose_in_root(file, data.path, data.inside, TREES)
            return TreeSource(file[name], f"{data.path}:{name}", (data.path, name))
    if data.kind == "arrays":
        columns = load_arrays(data.path)
        if not isinstance(columns, dict):  # Its columns are called by their positions, as in text.
            bare = (
                columns.reshape(*columns.shape[:1], -1).T if columns.ndim and columns.size else ()
            )
            columns = {str(k + 1): column for k, column in enumerate(bare)}
        source = MemorySource(str(data.path), columns)
        source.paths = [data.path]
        return source
    return ParquetSource([data.path]) if data.kind == "parquet" else TextSource(data.path)


def _from_frame(frame: "pd.DataFrame") -> EventSource:
    if not frame.columns.is_unique:
        raise InputError(f"the DataFrame has two columns named {mode(frame.columns)!r}")
    # `value_counts` and `groupby` keep the observables in the index.
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = {str(name): frame.index.get_level_values(name) for name in levels}
    columns |= {str(name): column for name, column in frame.items()}
    return MemorySource("the DataFrame", columns, frame.attrs.get(KEY))


def join(sources: Sequence[EventSource]) -> EventSource:
    """The rows of several tables, one after another."""
    if len(sources) == 1:
        return sources[0]
    for source in sources:
        if source.metadata is not None:
            raise InputError(f"{source.label} holds our own events: join it only with its like")
    return _Joined(sources)
