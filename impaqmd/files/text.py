"""Text tables as people save them. We find the layout, and pandas reads the cells.

A table starts at its first row of numbers. The line of words above that row holds the names, and
anything higher up is a title. Empty rows, `#` comments and remarks, which are lines of words that
hold no row's numbers, are passed over. No other row is.
"""

import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path
from statistics import mode
from typing import TYPE_CHECKING, TextIO

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.files.batches import MISSING
from impaqmd.files.compression import open_bytes
from impaqmd.files.names import listing, plain, without_unit
from impaqmd.files.table import Table

if TYPE_CHECKING:
    import pandas as pd

LONGEST_LINE = 2**20
_CHUNK_CELLS = 2**18
"""Cells that are parsed at a time, unless that would be too few rows to be worth a call."""
_MOST_NOTES = 6  # Further remarks are passed over without a note.
_HEAD_LINES = 1000  # The layout is taken from these first lines,
_HEAD_SIZE = 2**17  # or from fewer, if they hold these many characters.
# A spreadsheet's error values, such as #N/A and #DIV/0!, are cells and not comments.
_COMMENT = re.compile(r'(?m)(?:^[ \t]*"?|(?<=[ \t]))#(?!N/A|NV\b|[A-Z/0]+[!?]).*')
_FILLED = re.compile(r'[^\s,;|"]')
_EMPTY_ROW = re.compile(r'\n[ \t,;|"]++(?![^\n])')
_IS_BLANK = np.array([code <= ord(",") or code in b";|" for code in range(256)])  # By byte.
_NOT_QUOTES = bytes(set(range(256)) - set(b'"\n'))
_NUMBER = re.compile(r"(?i)[-+]?(?:\d[\d.,]*|[.,]\d+)(?:e[-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL_POINT = r"^([-+]?\d*\.\d+)$"
_DECIMAL_COMMA = r"^([-+]?\d*),(\d+(?:[eE][-+]?\d+)?)$"
_UNIT = re.compile(r"|-+|\[.*\]|\(.*\)|fm|mb|[kMGT]eV\S*|%|a\.u\.")
_TOTAL = re.compile(r"(?i)(?:grand )?(?:totals?|sum|mean|average):?")
_PLAIN = b'0123456789+-.eE,;|\t \n"'


@contextmanager
def open_text(path: str | PathLike[str]) -> Iterator[TextIO]:
    """A text file, which may be packed. Any failure to read it is an `InputError`."""
    with open_bytes(path) as stream:
        encoding = json.detect_encoding(stream.peek(4)[:4])  # By its byte-order mark.
        yield io.TextIOWrapper(stream, encoding, errors="replace")


def text_table(path: Path) -> Table:
    """A CSV or whitespace table."""
    text = TextTable(path)
    return Table(
        label=str(path),
        names=text.names,
        read=text.batches,
        types_vary=True,
        paths=[path],
        notes=text.notes,
    )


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
        self._width, self._numeric = width, numeric
        self._start, names = self._header(rows, head)
        names += [""] * (width - len(names))
        self.names = tuple(name or str(k + 1) for k, name in enumerate(names))
        if len(set(self.names)) < len(self.names):
            raise InputError(f"{path} has two columns named {mode(self.names)!r}: rename one")
        below = [x for k, x in lines.items() if k >= self._start and not self._is_remark(rows[k])]
        if not below:
            raise InputError(f"{path} has no rows of numbers")
        self._decimal = self._decimal_mark([self._cells(line) for line in below])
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
                    _BareRows(file, self._start, self._without_remarks),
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
                raise InputError(f"{self.path}: {self._first_bad_line() or error}") from None

    def _first_bad_line(self) -> str | None:
        """The first line that has a stray quote, is too long or, between spaces, too short."""
        width = len(self.names)
        with open_text(self.path) as file:
            for k, line in enumerate(islice(file, self._start, None), self._start + 1):
                cells = len(words := self._cells(line := _COMMENT.sub("", line)))
                if self._is_remark(words):
                    continue
                if line.count('"') % 2:
                    return f"line {k} has a stray quote, or a line break in a cell"
                if cells and (marked := len(self._split(line))) > self._spare.stop:
                    cells = marked
                if cells > width or (0 < cells < width and not self._separator):
                    return f"line {k} has {cells} cells, and the table {width}"
        return None

    def _is_remark(self, cells: list[str]) -> bool:
        """Whether a line among the rows is prose, the header again, or a sum below a column.

        A row with a word or a marker for a missing value in place of a number is none of these.
        """
        if re.fullmatch(r"[-=*_~`]{3,}", "".join(cells)) or tuple(cells) == self.names:
            return True
        if any(plain(cell) in map(plain, self.names) for cell in cells[:1]):
            return False  # Another header, whose columns differ.
        if not cells or _NUMBER.fullmatch(cells[0]) or any(map(MISSING.fullmatch, cells)):
            return False
        words = sum(bool(re.search(r"[^\W\d]{2}", word)) for word in " ".join(cells).split())
        if 0 not in self._numeric:  # It may be a row with only its label.
            return words > 2 and not _numeric(cells) & self._numeric
        if _TOTAL.fullmatch(cells[0]):
            return True
        if not self._separator and len(_numeric(cells[1 - self._width :])) == self._width - 1 > 0:
            return False  # A row whose label is several words.
        if _numeric(cells) & self._numeric:  # Between spaces, a remark's numbers fall in columns.
            return not self._separator and len(cells) != self._width and words > 1
        return words > 1 or (words == 1 and len(cells) != self._width)

    def _without_remarks(self, text: str) -> str:
        def kept(line: re.Match[str]) -> str:
            if not self._is_remark(self._cells(line[1])):
                return line[0]
            said = (
                f"{self.path}: the line {line[1].strip()[:60]!r} is not a row, and is passed over."
            )
            if said not in self.notes and len(self.notes) < _MOST_NOTES:
                self.notes.append(said)
            return ""

        if 0 in self._numeric:
            if not (text.encode().translate(None, _PLAIN) or "---" in text):
                return text
            suspect = r'\n([ \t"]*+(?:[^-+.,;|\d\n]|---).*)'
        elif self._separator and " " not in text and self.names[0] not in text:
            return text
        else:  # A line with no number in the first column of numbers.
            mark = re.escape(self._separator or " \t")
            cell = rf"[^{mark}\n]*+[{mark}]" if self._separator else r"[ \t]*+\S++[ \t]++"
            suspect = rf'\n(?!(?:{cell}){{{min(self._numeric)}}}[ "]*+[-+.,]?\d)(.+)'
        return re.sub(suspect, kept, text)

    def _column(self, cells: "pd.Series") -> pa.Array:
        """In a column with text in it, numbers get the decimal point that later steps expect."""
        if cells.dtype.kind not in "iufb":
            cells = cells.astype("string").str.strip().str.replace("\u2212", "-")  # As typeset.
            if not self._decimal and cells.str.fullmatch(r"[-+]?\d*,\d+").any():
                self._decimal = self._decimal_mark([[cell] for cell in cells.dropna()])
            if self._decimal == ",":
                # Beside decimal commas, 1.250 may be 1250. The words make it no number at all.
                cells = cells.str.replace(_DECIMAL_POINT, r"\1 among decimal commas", regex=True)
                cells = cells.str.replace(_DECIMAL_COMMA, r"\1.\2", regex=True)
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

    def _header(self, rows: dict[int, list[str]], head: list[str]) -> tuple[int, list[str]]:
        """The line at which the rows start, and the names."""
        width, numeric = self._width, self._numeric
        first = next(k for k, cells in rows.items() if _numeric(cells) >= numeric)
        words = [
            k
            for k, cells in rows.items()
            if k < first and not _numeric(cells) and not all(map(MISSING.fullmatch, cells))
        ]
        if not words:  # NumPy and gnuplot put the names in a comment.
            remarks = (self._cells(line.strip("#\n")) for line in reversed(head[: min(rows)]))
            headers = (c for c in remarks if len(c) == width and not _numeric(c))
            if not (names := next(headers, [])):
                self.notes.append(f"{self.path} has no header: its first line is read as a row.")
            return 0, names
        start = max([words[-1], *(k for k in rows if k < first and set(rows[k]) == {"-"})]) + 1
        if len(words) > 1 and all(map(_UNIT.fullmatch, rows[words[-1]])):
            words.pop()
        # A remark may stand below the header. Unlike the names and the rows, it reads as prose.
        spaced = ", " in head[first]
        fitting = [k for k in words if len(rows[k]) == width and (spaced or ", " not in head[k])]
        if fitting and not (self._separator and all(" " not in x for x in rows[words[-1]])):
            last, earlier = rows[words[-1]], rows[fitting[-1]]
            if len(last) <= max(numeric) or all(" " not in without_unit(x) for x in earlier):
                words = words[: words.index(fitting[-1]) + 1]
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


class _BareRows(io.TextIOBase):
    """A file from line `start` on, as pandas should see it: no comments, remarks or empty rows."""

    def __init__(self, file: TextIO, start: int, without_remarks: Callable[[str], str]) -> None:
        self._file, self._without_remarks = file, without_remarks
        next(islice(file, start, start), None)

    def read(self, size: int | None = -1) -> str:
        if not (text := self._file.read(size or -1) + self._file.readline(LONGEST_LINE)):
            return ""
        text = "\n" + (_COMMENT.sub("", text) if "#" in text else text).replace("\0", "\ufffd")
        block = text.encode() + b"\n"
        codes = np.frombuffer(block, np.uint8)
        starts = np.flatnonzero(codes[:-2] == ord("\n")) + 1
        first, second = codes[starts], codes[starts + 1]
        # Searching for remarks and empty rows is slow, so we first look at how the lines start.
        if first.tobytes().translate(None, b"0123456789\n"):
            text = self._without_remarks(text)
        quotes = text.encode().translate(None, _NOT_QUOTES) if '"' in text else b""
        if quotes.count(b'"') != 2 * quotes.count(b'""'):
            raise ValueError("a stray quote would swallow the rows up to the next one")
        if np.any(_IS_BLANK[first] & _IS_BLANK[second]):
            return _EMPTY_ROW.sub("", text) or "\n"
        return text or "\n"


def _separator(line: str) -> str | None:
    """None stands for runs of spaces and tabs."""
    # Spaces between numbers part the cells, and then a tab is one more space, and a comma decimal.
    aligned = re.fullmatch(r"[-+.,\deE\s]*", line) and re.search(r"\d +[-+.\d]", line)
    unquoted = re.sub(r'"[^"]*"', "x", line.strip())
    # The comma comes last, since beside any of the others it is decimal.
    return None if aligned else next((mark for mark in ";|\t," if mark in unquoted), None)


def _numeric(cells: list[str]) -> frozenset[int]:
    return frozenset(k for k, cell in enumerate(cells) if _NUMBER.fullmatch(cell))
