"""Tables whose rows are bins: how to tell one from a list of events, and what its columns are.

A column places the bins (an `_Axis`), holds errors, or is free. One free column holds the contents.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError, refusing
from impaqmd.files.names import columns_for, listing, matches, without_unit, word_of
from impaqmd.files.table import Table, to_numbers
from impaqmd.recon.read.bins import Bins, Floats, from_rows, is_whole, named_as, span_of

_GRID_ROWS = 100_000  # Rows that are looked at to tell bins from events,
_FIRST_ROWS = 1000  # of which these are searched for repeated positions.
_MOST_AXES = 4
_SPARSEST = 50  # A grid has at most this many points for each that is listed.
_LONGEST_SPECTRUM = 5000  # Rows. A longer column of uneven, sorted values is one of events.
_TAIL = 0.02  # A last bin with less than this share of the events lies in the tail.
# Names of columns, as `word_of` gives them. In an edge's name, the group is the axis's name.
_LOW = re.compile(r"(.*?)(?:lower|low|lo|min|left|from|start)(?:edge)?|(?:low|min|left)(.+)")
_HIGH = re.compile(
    r"(.*?)(?:upper|high|hi|up|max|right|to|end|stop)(?:edge)?|(?:high|max|right)(.+)"
)
_ERROR = re.compile(r"(?:\w*err(?:or)?s?|stat|stat\w*unc\w*|unc|uncertainty|dy|ey|std|sd)[+.]?")
_OTHER_ERROR = re.compile(r"sys|^x|^ex$")  # A systematic one, or that of the position.
_CONTENTS = re.compile(r"(n|bin)?(events|evts?|contents?|yield|probability|prob|percent)")
_VARIANCE = re.compile(r"var|variances?|sumw2")
_ABOUT_THE_BIN = re.compile(r"bin|index|i|(bin|x)?(cent(er|re)|mid|width)")


class _Axis(NamedTuple):
    name: str
    low: str  # The column of the bins' lower edges, or of their centres.
    high: str = ""  # That of their upper edges, if there is one.


def is_plainly_binned(table: Table) -> bool:
    try:
        return any(map(_is_contents, table.names)) and as_bins(table) is not None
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
    is_declared = contents is not None or table.column is not None  # The user says it has bins.
    if not is_declared and (len(table.names) == 1 or columns_for("event", table.names)):
        return None
    wanted = [*observables, truth] if observables and truth else observables
    is_named = table.names[0] != "1" and not (is_declared or _axes_with_edges(table))
    if is_named and not all(matches(name, table.names) for name in wanted):
        return None  # The path defines such a column for each event, or refuses its name.
    axes = _named_axes(table, wanted) if wanted else _likeliest_axes(table)
    if _content_columns(table, axes) and not _is_grid(table, axes, has_contents=True):
        # Perhaps it has more axes than are wanted.
        further = [x for x in _likeliest_axes(table) if x.low in _free_columns(table, axes)]
        if _is_grid(table, axes + further, has_contents=True):
            axes += further
    if not is_declared and not _has_bins(table, axes, observables, weights):
        return None
    free = _free_columns(table, axes)
    unexplained = [name for name in free if not _ABOUT_THE_BIN.fullmatch(word_of(name))]
    candidates = _content_columns(table, axes) or unexplained or free
    if len(candidates) != 1 or not axes:
        raise InputError(
            f"{table.label}: name the column of contents, as in FILE:COLUMN, and those of the "
            f"bins with --observables; it has {listing(table.names)}"
        )
    return _read_bins(table, axes, candidates[0])


def _has_bins(
    table: Table, axes: Sequence[_Axis], observables: Sequence[str], weights: str | None
) -> bool:
    """A grid with contents or edges has bins. A table with only one such sign is refused."""
    contents = _content_columns(table, axes)
    is_grid = bool(_free_columns(table, axes)) and _is_grid(table, axes, bool(contents))
    if is_grid and (contents or axes[0].high) and not weights:
        return True
    counts = [name for name in contents if named_as(name) and not matches(weights or "", [name])]
    if is_grid or _is_grid_before_last(table, axes):
        sign = "one row for each point of a grid"
    elif counts and (observables or len(table.names) == 2):
        sign = f"a column {counts[0]}"
    else:
        return False
    raise InputError(
        f"{table.label} has {sign}, as a histogram has: add --contents counts or "
        "--contents density if it is one, or --contents events if a row is an event"
    )


def _free_columns(table: Table, axes: Sequence[_Axis]) -> list[str]:
    positions = {column for axis in axes for column in (axis.low, axis.high)}
    return [name for name in table.names if name not in positions and not _is_error(name)]


def _content_columns(table: Table, axes: Sequence[_Axis]) -> list[str]:
    return [table.column] if table.column else [*filter(_is_contents, _free_columns(table, axes))]


def _is_contents(name: str) -> bool:
    return bool(named_as(name) or _CONTENTS.fullmatch(word_of(name)))


def _is_error(name: str) -> bool:
    return bool(_ERROR.fullmatch(word_of(name)) or _VARIANCE.fullmatch(word_of(name)))


def _axes_with_edges(table: Table) -> list[_Axis]:
    """Pairs of columns such as `et_low` and `et_high`, or the first two if there is no header."""

    def stem(edge: re.Pattern[str], name: str) -> str | None:
        match = edge.fullmatch(word_of(name))
        return match and (match[1] or match[2] or "")

    highs, axes = {stem(_HIGH, name): name for name in table.names}, []
    for low in table.names:
        if (name := stem(_LOW, low)) is not None and name in highs:
            unit = low.strip().removeprefix(without_unit(low))
            axes.append(_Axis(("x" if name in ("", "bin") else name) + unit, low, highs[name]))
    if table.names[:3] == ("1", "2", "3"):
        rows = next(table.batches(["1", "2"]), None)
        if rows and len(rows) > 2 and rows["1"][1:].tolist() == rows["2"][:-1].tolist():
            axes.append(_Axis("1", "1", "2"))  # Each row starts where the one above ends.
    return axes


def _likeliest_axes(table: Table) -> list[_Axis]:
    """The pairs of edges, or else the columns before the contents, or else the first column."""
    if axes := _axes_with_edges(table):
        return axes
    contents = [name for name in table.names if name == table.column or _is_contents(name)]
    columns = [name for name in table.names if name not in contents and not _is_error(name)]
    leading = table.names[: table.names.index(contents[0])] if contents and not table.column else ()
    columns = [name for name in leading if name in columns] or columns[:1]
    measured = [name for name in columns if word_of(name) not in ("bin", "index", "1")]
    return [_Axis(name, name) for name in (measured or columns)[:_MOST_AXES]]


def _named_axes(table: Table, names: Sequence[str]) -> list[_Axis]:
    """The axes that the user names, and then any other pairs of edges."""
    pairs, axes = _axes_with_edges(table), []
    for name in names:
        if pair := next((axis for axis in pairs if matches(name, axis)), None):
            axes.append(pair._replace(name=name) if matches(name, [pair.low, pair.high]) else pair)
        elif len(names) == 1 and not matches(name, table.names):
            return _likeliest_axes(table)  # The name is a label for an axis that has none.
        else:
            axes.append(_Axis(table.find(name), table.find(name)))
    return axes + [pair for pair in pairs if pair.low not in {axis.low for axis in axes}]


def _is_grid_before_last(table: Table, axes: Sequence[_Axis]) -> bool:
    """Whether the columns before a last, unused one run through a grid, as `x y n` would."""
    *leading, last = table.names
    if not 2 <= len(leading) <= _MOST_AXES or last in {axis.low for axis in axes}:
        return False
    rows = next(table.batches(leading[:1]), None)
    slowest = [] if rows is None else rows.column(0)[:_FIRST_ROWS].tolist()
    mostly_repeats = sum(a == b for a, b in pairwise(slowest)) > len(slowest) / 2
    return mostly_repeats and _is_grid(table, [_Axis(x, x) for x in leading], has_contents=False)


def _is_grid(table: Table, axes: Sequence[_Axis], has_contents: bool) -> bool:
    """Whether no two of the first rows share a position, and the positions are even or in order."""
    columns = list(dict.fromkeys(axis.low for axis in axes))
    rows = next(table.batches(columns), ()) if columns else ()
    if len(rows) < 3:
        return False
    looks_binned = has_contents or bool(axes[0].high)
    try:
        points = np.column_stack([_spans(table, rows[:_GRID_ROWS], x)[0] for x in columns])
    except InputError:
        if looks_binned:
            raise
        return False
    points = points[np.isfinite(points).all(axis=1)]  # An underflow is no part of the grid.
    if len(np.unique(points[:_FIRST_ROWS], axis=0)) < len(points[:_FIRST_ROWS]):
        return False
    steps = [np.diff(np.unique(column)) for column in points.T]
    sizes = [len(step) + 1.0 for step in steps]
    if min(sizes) < 2 or np.prod(sizes) > _SPARSEST * len(points):
        return False
    # Empty bins may be left out, so it is enough that most steps are the smallest.
    is_even = all(np.isclose(step, step.min(), rtol=0.1).mean() > 0.7 for step in steps)
    if is_even or (has_contents and is_whole(points)):
        return True
    rises = np.diff(points[:, 0])
    is_sorted = bool(np.all(rises >= 0) or np.all(rises <= 0))
    return is_sorted and (looks_binned or len(points) <= _LONGEST_SPECTRUM)


def _spans(table: Table, rows: pa.RecordBatch, column: str) -> Floats:
    """A column of positions as [lows, highs], which differ only for words such as `>=24`."""
    cells = rows[column]
    if cells.type not in (pa.string(), pa.large_string()):
        values = to_numbers(cells, column, table.label, finite=False)  # An edge may be infinite.
        if np.isnan(values).any():
            values = to_numbers(cells, column, table.label)
        return np.array([values, values], float)
    spans = []
    for row, word in enumerate(cells.fill_null("").to_pylist(), 1):
        fault = f"holds {word[:40]!r} in row {row}, where a number or a range must be"
        with refusing(f"{table.label}: column {column!r} {fault}", with_cause=False):
            spans.append(span_of(word))
    return np.transpose(spans)


def _bin_ends(table: Table, rows: pa.RecordBatch, axis: _Axis) -> tuple[Floats, Floats]:
    low, high = _spans(table, rows, axis.low)
    if axis.high:
        return low, _spans(table, rows, axis.high)[1]
    edges = np.unique(low)
    if len(edges) > 1 and re.search(r"(?i)(^|[\W_]|x|bin)(low|lower|left|edges?)", axis.low):
        # These are lower edges, so a bin ends at the next. The last is as wide as its neighbour.
        following = np.r_[edges[1:], 2 * edges[-1] - edges[-2]][np.searchsorted(edges, low)]
        return low, np.where(np.isinf(high), high, following)
    return low, high


def _read_bins(table: Table, axes: Sequence[_Axis], contents: str) -> Bins:
    # The errors are the statistical ones. Each of several columns of contents has its own after it.
    free, following = _free_columns(table, axes), table.names[table.names.index(contents) + 1 :]
    offered = [x for x in table.names if x != contents and _is_error(x)]
    offered = [name for name in offered if not _OTHER_ERROR.search(word_of(name))]
    own = [name for name in takewhile(lambda x: x not in free, following) if name in offered]
    offered = own if own and len(free) > 1 else offered
    errors = min(offered, key=lambda name: "stat" not in word_of(name), default=None)
    positions = [column for axis in axes for column in (axis.low, axis.high)]
    used = list(filter(None, [*positions, contents, errors]))
    batches = list(filter(len, table.batches(used, keep=used)))
    if not batches:
        raise InputError(f"{table.label} has no rows")
    rows = pa.Table.from_batches(batches).combine_chunks().to_batches()[0]
    spans = np.array([_bin_ends(table, rows, axis) for axis in axes])
    values, variances = to_numbers(rows[contents], contents, table.label).astype(float), None
    if errors:
        variances = to_numbers(rows[errors], errors, table.label).astype(float)
        variances = variances if _VARIANCE.fullmatch(word_of(errors)) else variances**2
    names, notes = ["" if x.name.isdecimal() else x.name for x in axes], list(table.notes)
    if unused := [name for name in table.names if name not in used]:
        notes.append(f"The contents are in column {contents}; {listing(unused)} is not used.")
    bins = from_rows(table.label, names, spans, values, variances, title=contents, notes=notes)
    # A table of counts often ends with "and all higher". If nothing is, that is true too.
    edges, has_only_centres = bins.edges[0], len(axes) == 1 and np.array_equal(*spans[0])
    is_count = has_only_centres and is_whole(edges + 0.5) and np.allclose(np.diff(edges[-3:]), 1)
    if is_count and 0 < bins.values[-1] < _TAIL * values.sum():
        notes.append(f"The last row is read as {edges[-1] - 0.5:g} and above.")
        return replace(bins, edges=(np.r_[edges[:-1], np.inf],))
    return bins
