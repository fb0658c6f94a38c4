"""Tables whose rows are bins: how to tell one from a list of events, and what its columns are."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.files.batches import to_numbers
from impaqmd.files.names import listing, matches, plain, without_unit
from impaqmd.files.roles import columns_for
from impaqmd.files.table import Table
from impaqmd.recon.read.bins import Bins, Floats, from_rows, is_whole, span_of
from impaqmd.recon.read.contents import named_as, names_contents

_PEEK = 100_000  # Rows that are looked at to tell bins from events.
_TAIL = 0.02  # A last bin with less than this share of the events lies in the tail.
_LOW = re.compile(r"(.*?)(?:lower|low|lo|min|left|from|start)(?:edge)?|(?:low|min|left)(.+)")
_HIGH = re.compile(
    r"(.*?)(?:upper|high|hi|up|max|right|to|end|stop)(?:edge)?|(?:high|max|right)(.+)"
)
_ERROR = re.compile(r"(?:\w*err(?:or)?s?|stat|stat\w*unc\w*|unc|uncertainty|dy|ey|std|sd)[+.]?")
_SYSTEMATIC = re.compile(r"sys|^x|^ex$")
_VARIANCE = re.compile(r"var|variances?|sumw2")


class _Position(NamedTuple):
    name: str
    low: str
    high: str = ""
    """Empty where `low` holds each bin's centre, or is the only edge given."""


def is_plainly_binned(table: Table) -> bool:
    """Whether the table has a column of contents over a grid."""
    try:
        return any(map(names_contents, table.names)) and as_bins(table) is not None
    except InputError:
        return False


def as_bins(
    table: Table,
    observables: Sequence[str] = (),
    truth: str | None = None,
    weights: str | None = None,
    contents: str | None = None,
) -> Bins | None:
    """The table's bins; None if it lists events. Where it could be either, the user must say."""
    if table.of_events or contents == "events":
        return None
    told = contents is not None or table.column is not None
    if told and len(table.names) == 1:
        raise InputError(f"{table.label} has one column: bins need a position and a content")
    if not told and (len(table.names) == 1 or columns_for("event", table.names)):
        return None
    axes = _find_axes(table, [*observables, *filter(None, [truth])] if observables else [], told)
    rest, named = _other_columns(table, axes)
    if named and not _on_a_grid(
        table, axes, has_contents=True
    ):  # Perhaps it has more axes than are wanted.
        further = [axis for axis in _find_axes(table, (), told) if axis.low in rest]
        if _on_a_grid(table, [*axes, *further], has_contents=True):
            axes = [*axes, *further]
            rest, named = _other_columns(table, axes)
    if not told:
        placed = bool(rest) and _on_a_grid(table, axes, bool(named))
        counted = [name for name in named if named_as(name) and not matches(weights or "", [name])]
        grid = placed or _has_further_axes(table, axes)
        if not grid and not (counted and (observables or len(table.names) == 2)):
            return None
        if not placed or weights or not (named or axes[0].high):
            sign = "one row for each point of a grid" if grid else f"a column {counted[0]}"
            raise InputError(
                f"{table.label} has {sign}, as a histogram has: add --contents counts or "
                "--contents density if it is one, or --contents events if a row is an event"
            )
    if not axes:
        raise InputError(f"{table.label} has no column of positions: it has {listing(table.names)}")
    candidates = named or [name for name in rest if not _is_position(name)] or rest
    if len(candidates) != 1:
        raise InputError(
            f"{table.label}: name the column of contents, as in FILE:COLUMN, and those of the "
            f"bins with --observables; it has {listing(table.names)}"
        )
    return _read_bins(table, axes, candidates[0], rest)


def _other_columns(table: Table, axes: Sequence[_Position]) -> tuple[list[str], list[str]]:
    """The columns that are neither positions nor errors, and those that seem to be contents."""
    used = {column for axis in axes for column in axis[1:]}
    rest = [name for name in table.names if name not in used and not _is_error(name)]
    return rest, [table.column] if table.column else [n for n in rest if names_contents(n)]


def _key(name: str) -> str:
    return plain(without_unit(name))


def _is_error(name: str) -> bool:
    return bool(_ERROR.fullmatch(_key(name)) or _VARIANCE.fullmatch(_key(name)))


def _is_position(name: str) -> bool:
    return bool(re.fullmatch(r"bin|index|i|(bin|x)?(cent(er|re)|mid|width)", _key(name)))


def _stem(pattern: re.Pattern[str], name: str) -> str | None:
    match = pattern.fullmatch(_key(name))
    return match and (match[1] or match[2] or "")


def _find_axes(table: Table, wanted: Sequence[str], told: bool) -> list[_Position]:
    """The columns that would place the bins: those wanted, or else the likeliest."""
    highs = {_stem(_HIGH, name): name for name in table.names}
    pairs = []
    for low in table.names:
        if (stem := _stem(_LOW, low)) is not None and stem in highs:
            unit = low.strip().removeprefix(without_unit(low))
            pairs.append(
                _Position((stem if stem not in ("", "bin") else "x") + unit, low, highs[stem])
            )
    if table.names[:3] == ("1", "2", "3") and _are_edges(table):
        pairs.append(_Position("1", "1", "2"))
    if not wanted:
        filled = [n for n in table.names if n == table.column or names_contents(n)]
        others = [n for n in table.names if n not in filled and not _is_error(n)]
        before = [
            n for n in others if filled and table.names.index(n) < table.names.index(filled[0])
        ]
        singles = before if before and not table.column else others[:1]
        singles = [n for n in singles if _key(n) not in ("bin", "index", "1")] or singles
        return pairs or [_Position(name, name) for name in singles[:4]]
    axes = []
    for name in wanted:
        paired = [axis for axis in pairs if matches(name, axis)]
        if paired:
            axes.append(
                paired[0]._replace(name=name) if matches(name, paired[0][1:]) else paired[0]
            )
        elif matches(name, table.names):
            axes.append(_Position(table.find(name), table.find(name)))
        elif len(wanted) == 1 and (told or pairs or table.names[0] == "1"):
            return _find_axes(table, (), told)  # The name is a label for an axis that has none.
        else:
            table.find(name)
    return axes + [axis for axis in pairs if axis.low not in {a.low for a in axes}]


def _are_edges(table: Table) -> bool:
    """Whether, in a table with no header, each row starts where the one above ends."""
    batch = next(table.batches(["1", "2"]), None)
    return (
        batch is not None and len(batch) > 2 and batch["1"][1:].tolist() == batch["2"][:-1].tolist()
    )


def _has_further_axes(table: Table, axes: Sequence[_Position]) -> bool:
    """Whether the columns before a last, unused one run through a grid, as `x y n` would."""
    *leading, last = table.names
    if not 2 <= len(leading) <= 4 or last in {axis.low for axis in axes}:
        return False
    batch = next(table.batches(leading[:1]), None)
    first = batch.column(0)[:1000].tolist() if batch is not None else []
    repeats = sum(a == b for a, b in pairwise(first)) > len(first) / 2
    return repeats and _on_a_grid(
        table, [_Position(name, name) for name in leading], has_contents=False
    )


def _on_a_grid(table: Table, axes: Sequence[_Position], has_contents: bool) -> bool:
    """Whether no two of the first rows share a position, and the positions are in order or even."""
    names = list(dict.fromkeys(axis.low for axis in axes))
    batch = next(table.batches(names), None) if names else None
    if batch is None or len(batch) < 3:
        return False
    try:
        batch = batch.slice(0, _PEEK)
        points = np.column_stack([_points(table, name, batch[name])[0] for name in names])
    except InputError:
        if has_contents or axes[0].high:
            raise
        return False
    points = points[np.isfinite(points).all(axis=1)]  # An underflow is no part of the grid.
    if len(np.unique(points[:1000], axis=0)) < len(points[:1000]):
        return False
    steps = [np.diff(np.unique(column)) for column in points.T]
    if not all(len(step) for step in steps):
        return False
    if np.prod([len(step) + 1.0 for step in steps]) > 50 * len(points):
        return False
    even = all(np.isclose(step, step.min(), rtol=0.1).mean() > 0.7 for step in steps)
    even |= has_contents and is_whole(points)
    rises = np.diff(points[:, 0])
    ordered = np.all(rises >= 0) or np.all(rises <= 0)
    return bool(even or (ordered and (has_contents or axes[0].high or len(points) <= 5000)))


def _points(table: Table, name: str, cells: Any) -> tuple[Floats, Floats]:
    """A column of bin positions as (low, high), which differ for words such as `>=24`."""
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        values = np.asarray(cells.to_numpy(zero_copy_only=False))
        if values.dtype.kind != "f" or np.isnan(values).any():  # An edge may be infinite.
            values = to_numbers(cells, name, table.label)
        return values.astype(float), values.astype(float)
    words = cells.to_pylist()
    spans = [span_of(word or "") for word in words]
    bare = ["0" if span else word for span, word in zip(spans, words, strict=True)]
    values = to_numbers(pa.array(bare, pa.string()), name, table.label)
    low, high = np.array([span or (x, x) for span, x in zip(spans, values, strict=True)]).T
    return low, high


def _read_bins(table: Table, axes: Sequence[_Position], column: str, rest: Sequence[str]) -> Bins:
    errors = [n for n in table.names if _is_error(n) and not _SYSTEMATIC.search(_key(n))]
    errors = [name for name in errors if name != column]
    if len(errors) > 1 and len(rest) > 1:  # Each column of contents is followed by its own.
        after = table.names[table.names.index(column) + 1 :]
        stop = next((k for k, name in enumerate(after) if name in rest), len(after))
        errors = [name for name in after[:stop] if name in errors] or errors
    errors = [name for name in errors if "stat" in _key(name)] or errors
    positions = [name for axis in axes for name in axis[1:] if name]
    used = [*positions, column, *errors[:1]]
    batches = list(table.batches(used, keep=used))
    if not sum(map(len, batches)):
        raise InputError(f"{table.label} has no rows")
    cells = pa.Table.from_batches(batches).combine_chunks().to_batches()[0]
    spans = [_span(table, axis, cells) for axis in axes]
    values, variances = to_numbers(cells[column], column, table.label).astype(float), None
    if errors:
        variances = to_numbers(cells[errors[0]], errors[0], table.label).astype(float)
        variances = variances if _VARIANCE.fullmatch(_key(errors[0])) else variances**2
    names = ["" if axis.name.isdecimal() else axis.name for axis in axes]
    bins = from_rows(
        table.label, names, spans, values, variances, title=column, notes=list(table.notes)
    )
    if unread := [name for name in table.names if name not in used]:
        bins.notes.append(f"The contents are in column {column}; {listing(unread)} is not used.")
    return _with_open_tail(bins) if len(axes) == 1 and np.array_equal(*spans[0]) else bins


def _span(table: Table, axis: _Position, cells: pa.RecordBatch) -> tuple[Floats, Floats]:
    low, high = _points(table, axis.low, cells[axis.low])
    if axis.high:
        return low, _points(table, axis.high, cells[axis.high])[1]
    edges = np.unique(low)
    if len(edges) > 1 and re.search(r"(?i)(^|[\W_]|x|bin)(low|lower|left|edges?)", axis.low):
        following = np.r_[edges[1:], 2 * edges[-1] - edges[-2]][np.searchsorted(edges, low)]
        return low, np.where(np.isinf(high), high, following)
    return low, high


def _with_open_tail(bins: Bins) -> Bins:
    """A table often ends with "and all higher". If nothing is higher, that is true too."""
    edges, values = bins.edges[0], bins.values
    counts = is_whole(edges + 0.5) and np.allclose(np.diff(edges[-3:]), 1)
    if not (counts and 0 < values[-1] < _TAIL * values.sum()):
        return bins
    bins.notes.append(f"The last row is read as {edges[-1] - 0.5:g} and above.")
    return replace(bins, edges=(np.r_[edges[:-1], np.inf],))
