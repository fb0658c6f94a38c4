"""Text tables as people save them. We find the layout, and pandas reads the cells.

A table starts at its first row of numbers. The line of words above that row holds the names, and
anything higher up is a title. Empty rows and `#` comments are passed over, and no other row is.
"""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path
from statistics import mode
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.files.names import listing

if TYPE_CHECKING:
    import pandas as pd

LONGEST_LINE = 2**20
_CHUNK_CELLS = 2**18
"""Cells that are parsed at a time, unless that would be too few rows to be worth a call."""
_HEAD_LINES, _HEAD_SIZE = 1000, 2**17
"""The layout is taken from this many lines, or from fewer that hold this many characters."""
# A spreadsheet's error values, such as #N/A and #DIV/0!, are cells and not comments.
_COMMENT = re.compile(r'(?m)(?:^[ \t]*"?|(?<=[ \t]))#(?!N/A|NV\b|[A-Z/0]+[!?]).*')
_FILLED = re.compile(r'[^\s,;|"]')
_EMPTY_ROW = re.compile(r'\n[ \t,;|"]++(?![^\n])')
_NOT_QUOTES = bytes(set(range(256)) - set(b'"\n'))
_NUMBER = re.compile(r"(?i)[-+]?(?:\d[\d.,]*|[.,]\d+)(?:e[-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_POINT, _COMMA = r"^([-+]?\d*\.\d+)$", r"^([-+]?\d*),(\d+(?:[eE][-+]?\d+)?)$"
_UNIT = re.compile(r"|-+|\[.*\]|\(.*\)|fm|mb|[kMGT]eV\S*|%|a\.u\.")
_MISSING = re.compile(r"(?i)[-+]?(?:nan?|n/a|null|none|inf\w*|#.*|-|\?)")


@contextmanager
def open_text(path: str | PathLike[str]) -> Iterator[TextIO]:
    """A text file, which may be compressed, with any failure to read it as an `InputError`."""
    try:
        with pa.input_stream(Path(path)) as raw:
            stream = io.BufferedReader(raw)
            encoding = json.detect_encoding(stream.peek(4)[:4])  # By its byte-order mark.
            yield io.TextIOWrapper(stream, encoding, errors="replace")
    except OSError as error:
        cause = "there is no such file" if isinstance(error, FileNotFoundError) else error
        raise InputError(f"cannot read {path}: {cause}") from None


def to_numbers(
    cells: Any, name: str, where: object, rows: int | NDArray[np.intp] = 0, finite: bool = True
) -> NDArray[Any]:
    """An Arrow column as finite numbers. `rows` places it, or each of its cells, in the table.

    Without `finite`, missing values pass as NaN, and only other words are refused.
    """
    kind = cells.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        values = cells.to_numpy(zero_copy_only=False)
        values = values.astype(float) if values.dtype == object else values
    elif pa.types.is_nested(kind):
        raise InputError(f"{where}: column {name!r} holds lists, not one number for each event")
    elif pa.types.is_temporal(kind):
        raise InputError(f"{where}: column {name!r} holds dates or times, not numbers")
    else:
        import pandas as pd

        words = pd.Series(cells.to_pylist(), dtype=object).astype("string").str.lower()
        words = words.replace({"true": "1", "false": "0"})
        values = pd.to_numeric(words, errors="coerce").to_numpy(float, na_value=np.nan)
    if values.dtype.kind != "f" or (not finite and pa.types.is_floating(kind)):
        return values
    for k in np.flatnonzero(~np.isfinite(values)):
        cell = cells[k].as_py()
        if not finite and (cell is None or _MISSING.fullmatch(str(cell))):
            continue
        what = "is empty or NaN" if cell is None else f"holds {str(cell)[:40]!r}"
        row = rows + k if isinstance(rows, int) else rows[k]
        raise InputError(
            f"{where}: column {name!r} {what} in row {row + 1}, where a finite number must be"
        )
    return values


class TextTable:
    """A table with commas, semicolons, tabs, bars or spaces between its cells."""

    names: tuple[str, ...]
    """From the header; a column with no name is called by its position, from 1."""
    notes: list[str]
    """Which lines were not taken as rows."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path, self.notes = path, []
        head, lines, size = list[str](), dict[int, str](), 0
        with open_text(path) as file:
            while line := file.readline(LONGEST_LINE):
                if "\0" in line or len(line) == LONGEST_LINE:
                    raise InputError(f"{path} is not a text table, nor another kind that we read")
                if _FILLED.search(bare := _COMMENT.sub("", line).strip("\n")):
                    lines[len(head)], size = bare, size + len(bare)
                head.append(line)
                if len(lines) >= (_HEAD_LINES if size < _HEAD_SIZE else 30):
                    break
        if not lines:
            raise InputError(f"{path} is empty")
        # The commonest kind of line is a row of the table, whatever lies above or below it.
        sample = list(lines.values())[:: -1 - len(lines) // 30]
        sample = [line for line in sample if re.search(r"\d", line)] or sample
        self._separator = mode(map(_separator, sample))
        rows = {k: self._cells(line) for k, line in lines.items()}
        kinds = [(len(cells), _numeric(cells)) for cells in reversed(rows.values())]
        if not any(numeric for _, numeric in kinds):
            raise InputError(f"{path} has no rows of numbers")
        width, numeric = mode(kind for kind in kinds if kind[1])
        self._start, names = self._header(rows, width, numeric, head)
        body = [cells for k, cells in rows.items() if k >= self._start]
        names += [""] * (width - len(names))
        self.names = tuple(name or str(k + 1) for k, name in enumerate(names))
        if len(set(self.names)) < len(self.names):
            raise InputError(f"{path} has two columns named {mode(self.names)!r}: rename one")
        self._decimal = self._decimal_mark(body)
        below = [line for k, line in lines.items() if k >= self._start]
        self._padded = any(" " in line for line in below)
        self._spare = range(len(names), max(len(names), len(self._split(below[0]))) + 1)

    def batches(self, names: Collection[str]) -> Iterator[pa.RecordBatch]:
        """These columns, a chunk of rows at a time: as numbers if a chunk's cells all are."""
        import pandas as pd

        width, positions = len(self.names), {name: self.names.index(name) for name in names}
        # `usecols` would hide a row that is too long, as `names` would without a spare column.
        # A cell that is not wanted is therefore kept too, as its first byte.
        unwanted = set(range(self._spare.stop)) - set(positions.values())
        filled = dict.fromkeys(self._spare, False)
        if not self._separator:  # Between spaces, a short row does not show which cell it lacks.
            filled[width - 1] = True
        with open_text(self.path) as file:
            try:
                for chunk in pd.read_csv(
                    _Rows(file, self._start),
                    sep=self._separator or r"\s+",
                    decimal=self._decimal or ".",
                    names=range(self._spare.stop),
                    index_col=False,
                    dtype=dict.fromkeys(unwanted, "S1"),
                    skipinitialspace=self._padded,  # It halves the parser's speed.
                    keep_default_na=False,
                    na_values=[""],
                    low_memory=False,
                    chunksize=_CHUNK_CELLS // min(width, 256),
                ):
                    for k, expected in filled.items():
                        cells = chunk[k].to_numpy() != b"" if k in unwanted else chunk[k].notna()
                        if np.any(cells != expected):
                            raise ValueError("its rows are of different lengths")
                    yield pa.record_batch({n: self._column(chunk[k]) for n, k in positions.items()})
            except InputError:
                raise
            except (ValueError, OverflowError) as error:
                raise InputError(f"{self.path}: {self._fault() or error}") from None

    def _fault(self) -> str | None:
        """The first line that has a stray quote, is too long or, between spaces, too short."""
        width = len(self.names)
        with open_text(self.path) as file:
            for k, line in enumerate(islice(file, self._start, None), self._start + 1):
                cells = len(self._cells(line := _COMMENT.sub("", line)))
                if line.count('"') % 2:
                    return f"line {k} has a stray quote, or a line break in a cell"
                if cells and (marked := len(self._split(line))) > self._spare.stop:
                    cells = marked
                if cells > width or (0 < cells < width and not self._separator):
                    return f"line {k} has {cells} cells, and the table {width}"
        return None

    def _column(self, cells: "pd.Series") -> pa.Array:
        """In a column with text in it, numbers get the decimal point that later steps expect."""
        if cells.dtype.kind not in "iufb":
            cells = cells.astype("string").str.strip()
            if not self._decimal and cells.str.fullmatch(r"[-+]?\d*,\d+").any():
                self._decimal = self._decimal_mark([[cell] for cell in cells.dropna()])
            if self._decimal == ",":
                # Beside decimal commas, 1.250 may be 1250. The words make it no number at all.
                cells = cells.str.replace(_POINT, r"\1 among decimal commas", regex=True)
                cells = cells.str.replace(_COMMA, r"\1.\2", regex=True)
        array = pa.array(cells)
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array

    def _split(self, line: str) -> list[str]:
        line = line.strip(" ") if self._separator else " ".join(line.split())
        try:
            return next(csv.reader([line], delimiter=self._separator or " ", skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{self.path} is not a text table: {error}") from None

    def _cells(self, line: str) -> list[str]:
        """One line's cells, up to the last that is filled."""
        cells = [cell.strip() for cell in self._split(line)]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def _header(
        self, rows: dict[int, list[str]], width: int, numeric: frozenset[int], head: list[str]
    ) -> tuple[int, list[str]]:
        """The line at which the rows start, and the names."""
        first = next(k for k, cells in rows.items() if _numeric(cells) >= numeric)
        words = [
            k
            for k, cells in rows.items()
            if k < first and not _numeric(cells) and not all(map(_MISSING.fullmatch, cells))
        ]
        if not words:  # NumPy and gnuplot put the names in a comment.
            remarks = (self._cells(line.strip("#\n")) for line in reversed(head[: min(rows)]))
            fitting = (c for c in remarks if len(c) == width and not _numeric(c))
            if not (names := next(fitting, [])):
                self.notes.append(f"{self.path} has no header: its first line is read as a row.")
            return 0, names
        start = max([words[-1], *(k for k in rows if k < first and set(rows[k]) == {"-"})]) + 1
        if len(words) > 1 and all(map(_UNIT.fullmatch, rows[words[-1]])):
            words.pop()
        names = rows[words[-1]]
        if len(names) <= max(numeric) or (len(names) > width and not self._separator):
            comma = ", or decimal points for decimal commas" if self._separator == "," else ""
            raise InputError(
                f"{self.path}: line {words[-1] + 1} names {len(names)} column(s), but rows have "
                f"{width} cells: write one name for each, or # before a title{comma}"
            )
        if titles := [str(k + 1) for k in rows if k < start and k != words[-1]]:
            self.notes.append(f"{self.path}: line {listing(titles)} was read as a title or units.")
        return start, names

    def _decimal_mark(self, body: list[list[str]]) -> str | None:
        """The mark that some number proves to be decimal. 1,250 alone proves nothing."""
        numbers = [cell for cells in body for cell in cells if _NUMBER.fullmatch(cell)]
        for mark in ",.":
            marked = [c for c in numbers if c.count(mark) == 1 == c.count(",") + c.count(".")]
            if not all(map(_THOUSANDS.fullmatch, marked)):
                return mark
        doubtful = next(filter(_THOUSANDS.fullmatch, numbers), None)
        if doubtful is None:
            return None
        if "." in doubtful and self._separator != ";":
            return "."
        k = next(cells.index(doubtful) for cells in body if doubtful in cells)
        if self._separator == ";" and not any(c[k].isdigit() for c in body if len(c) > k):
            return doubtful[-4]
        raise InputError(
            f"{self.path}: {doubtful} could be a decimal fraction or have its thousands marked: "
            "save the numbers without grouped digits, with decimal points and commas between cells"
        )


class _Rows(io.TextIOBase):
    """A file from line `start` on, as pandas should see it: without comments or empty rows."""

    def __init__(self, file: TextIO, start: int) -> None:
        self._file = file
        next(islice(file, start, start), None)

    def read(self, size: int | None = -1) -> str:
        if not (text := self._file.read(size or -1) + self._file.readline(LONGEST_LINE)):
            return ""
        text = "\n" + (_COMMENT.sub("", text) if "#" in text else text).replace("\0", "\ufffd")
        block = text.encode() + b"\n"
        quotes = block.translate(None, _NOT_QUOTES) if '"' in text else b""
        if quotes.count(b'"') != 2 * quotes.count(b'""'):
            raise ValueError("a stray quote would swallow the rows up to the next one")
        # The search for empty rows is slow, and needless if no line starts with two bare marks.
        codes = np.frombuffer(block, np.uint8)
        bare = (codes <= ord(",")) | (codes == ord(";")) | (codes == ord("|"))
        if np.any((codes[:-2] == ord("\n")) & bare[1:-1] & bare[2:]):
            return _EMPTY_ROW.sub("", text) or "\n"
        return text


def _separator(line: str) -> str | None:
    """None stands for runs of spaces and tabs."""
    # Spaces between numbers part the cells, and then a tab is one more space, and a comma decimal.
    aligned = re.fullmatch(r"[-+.,\deE\s]*", line) and re.search(r"\d +[-+.\d]", line)
    unquoted = re.sub(r'"[^"]*"', "x", line.strip())
    # The comma comes last, since beside any of the others it is decimal.
    return None if aligned else next((mark for mark in ";|\t," if mark in unquoted), None)


def _numeric(cells: list[str]) -> frozenset[int]:
    return frozenset(k for k, cell in enumerate(cells) if _NUMBER.fullmatch(cell))
