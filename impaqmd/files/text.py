"""Text tables as people save them. We find the layout in the first lines; pandas reads the cells.

    Sn+Sn at 50 MeV/u        a title
    m, pt                    the header, which holds the names
    -, [GeV/c]               units
    12, 3.25                 the first row of numbers, where the table starts
    Checked twice, in May    a remark: words that hold no row's numbers

Titles, units, remarks, empty rows and `#` comments are passed over. No other line is.
"""

import csv
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path
from statistics import mode
from typing import Any, TextIO

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError, refusing
from impaqmd.files.batches import MISSING
from impaqmd.files.names import listing, plain, without_unit
from impaqmd.files.table import Table

LONGEST_LINE = 2**20  # Characters.
_CHUNK_CELLS = 2**18  # Cells that are parsed at a time, in tables of up to 256 columns.
_MOST_NOTES = 6  # Further remarks are passed over without a note.
_HEAD_LINES = 1000  # The layout is taken from these first lines,
_HEAD_SIZE = 2**17  # or from fewer, if they hold these many characters,
_SAMPLE_LINES = 30  # but at least from these. About as many vote on the separator.
_CODECS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"(\xb5/\xfd": "zstd", b'\x04"M\x18': "lz4"}
_UNPACKING_ERRORS = (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
# A spreadsheet's error values, such as #N/A and #DIV/0!, are cells and not comments.
_COMMENT = re.compile(r'(?m)(?:^[ \t]*"?|(?<=[ \t]))#(?!N/A|NV\b|[A-Z/0]+[!?]).*')
_NUMBER = re.compile(r"(?i)[-+]?(?:\d[\d.,]*|[.,]\d+)(?:e[-+]?\d+)?")  # With either mark.
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,250 may be 1250 or 1.25.
_UNIT = re.compile(r"|-+|\[.*\]|\(.*\)|fm|mb|[kMGT]eV\S*|%|a\.u\.")
_TOTAL = re.compile(r"(?i)(?:grand )?(?:totals?|sum|mean|average):?")
_RULED_LINE = re.compile(r"[-=*_~`]{3,}")
_IS_BLANK = np.array([code <= ord(",") or code in b";|" for code in range(256)])  # By byte.
_NOT_QUOTES = bytes(set(range(256)) - set(b'"\n'))
_BYTES_OF_ROWS = b'0123456789+-.eE,;|\t \n"'  # Rows of numbers have no others.


@contextmanager
def open_bytes(path: str | PathLike[str]) -> Iterator[io.BufferedReader]:
    """A file, unpacked if its first bytes say so. Any failure to read it is an `InputError`."""
    with refusing(f"cannot read {path}", _UNPACKING_ERRORS), Path(path).open("rb") as file:
        start = file.peek(6)
        raw: Any = file
        if start.startswith(b"\xfd7zXZ"):
            raw = lzma.LZMAFile(file)  # noqa: SIM115 (it is closed below)
        elif start.startswith(b"PK\x03\x04"):
            raw = _only_member(zipfile.ZipFile(file), path)
        elif codecs := [codec for magic, codec in _CODECS.items() if start.startswith(magic)]:
            raw = pa.input_stream(Path(path), codecs[0])
        with raw:
            yield io.BufferedReader(raw)


def _only_member(archive: zipfile.ZipFile, path: object) -> Any:
    """The one file in an archive, beside the folder that macOS adds."""
    members = [m for m in archive.infolist() if not (m.is_dir() or "__MACOSX" in m.filename)]
    if len(members) != 1:
        raise InputError(f"{path} is a workbook or zip archive: save the table as CSV or Parquet")
    with refusing(f"cannot unpack {path}", (RuntimeError,)):  # A password, or an unknown method.
        return archive.open(members[0])


@contextmanager
def open_text(path: str | PathLike[str]) -> Iterator[TextIO]:
    """As `open_bytes`, in the encoding that a byte-order mark shows, or else in UTF-8."""
    with open_bytes(path) as stream:
        yield io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), errors="replace")


def text_table(path: Path) -> Table:
    """A table with commas, semicolons, tabs, bars or spaces between its cells."""
    text = TextTable(path)
    return Table(str(path), text.names, text.batches, [path], notes=text.notes, types_vary=True)


class TextTable:
    """The layout of a text file. A column with no name is called by its position, from 1."""

    def __init__(self, path: Path) -> None:
        self.path, self.notes = path, list[str]()
        head, filled = _read_head(path)
        sample = list(filled.values())[:: -1 - len(filled) // _SAMPLE_LINES]
        with_digits = [line for line in sample if re.search(r"\d", line)]
        self._separator = mode(map(_separator_of, with_digits or sample))

        # The commonest shape of line is that of a row. In a tie, the lower lines win.
        lines = {k: self._cells(line) for k, line in filled.items()}
        shapes = [(len(cells), _number_columns(cells)) for cells in reversed(lines.values())]
        shapes = [(width, numeric) for width, numeric in shapes if numeric]
        if not shapes:
            raise InputError(f"{path} has no rows of numbers")
        self._width, self._numeric = mode(shapes)

        self._start, names = self._find_header(lines, head)
        names += [""] * (self._width - len(names))
        self.names = tuple(name or str(k) for k, name in enumerate(names, 1))
        if len(set(self.names)) < len(self.names):
            raise InputError(f"{path} has two columns named {mode(self.names)!r}: rename one")
        body = [k for k in lines if k >= self._start and not self._is_remark(lines[k])]
        if not body:
            raise InputError(f"{path} has no rows of numbers")
        self._decimal = self._decimal_mark([lines[k] for k in body])
        self._is_padded = any(" " in filled[k] for k in body)
        # pandas would silently cut a row that is too long, so it reads a column to spare.
        self._read_width = max(len(names), len(self._split(filled[body[0]]))) + 1

    def _find_header(self, lines: dict[int, list[str]], head: list[str]) -> tuple[int, list[str]]:
        """The index of the line at which the rows start, and the names of the columns."""
        first_row = next(k for k in lines if _number_columns(lines[k]) >= self._numeric)
        above = {k: cells for k, cells in lines.items() if k < first_row}
        worded = [k for k, cells in above.items() if _is_words(cells)]
        if not worded:  # NumPy and gnuplot put the names in a comment.
            for comment in reversed(head[: min(lines)]):
                names = self._cells(comment.strip("#\n"))
                if len(names) == self._width and not _number_columns(names):
                    return 0, names
            self.notes.append(f"{self.path} has no header: its first line is read as a row.")
            return 0, []
        dashes = [k for k, cells in above.items() if set(cells) == {"-"}]
        start = max(worded + dashes) + 1
        if len(worded) > 1 and all(map(_UNIT.fullmatch, lines[worded[-1]])):
            worded.pop()

        # The lowest line of words is the header, unless it is a remark below one that fits better.
        header = worded[-1]
        prose = [k for k in worded if ", " in head[k] and ", " not in head[first_row]]
        fitting = [k for k in worded if len(lines[k]) == self._width and k not in prose]
        if fitting and (not self._separator or " " in "".join(lines[header])):
            has_plain_names = " " not in "".join(map(without_unit, lines[fitting[-1]]))
            if has_plain_names or len(lines[header]) <= max(self._numeric):
                header = fitting[-1]

        names = lines[header]
        if len(names) <= max(self._numeric) or (len(names) > self._width and not self._separator):
            comma = ", or decimal points for decimal commas" if self._separator == "," else ""
            raise InputError(
                f"{self.path}: line {header + 1} names {len(names)} column(s), but rows have "
                f"{self._width} cells: write one name for each, or # before a title{comma}"
            )
        if titles := [str(k + 1) for k in lines if k < start and k != header]:
            self.notes.append(f"{self.path}: line {listing(titles)} was read as a title or units.")
        return start, names

    def _is_remark(self, cells: list[str]) -> bool:
        """Whether a line among the rows is prose, a rule, the header again, or a column's sum.

        A row with a word or a marker in place of a number is none of these, and will be refused.
        """
        if _RULED_LINE.fullmatch("".join(cells)) or tuple(cells) == self.names:
            return True
        if not cells or _NUMBER.fullmatch(cells[0]) or any(map(MISSING.fullmatch, cells)):
            return False
        if plain(cells[0]) in map(plain, self.names):  # Another header, whose columns differ.
            return False
        words = sum(bool(re.search(r"[^\W\d]{2}", word)) for word in " ".join(cells).split())
        has_row_numbers = bool(_number_columns(cells) & self._numeric)
        if 0 not in self._numeric:  # Rows start with a label, and this one may have no more.
            return words > 2 and not has_row_numbers
        if _TOTAL.fullmatch(cells[0]):
            return True
        is_spaced, has_other_width = not self._separator, len(cells) != self._width
        if is_spaced and len(_number_columns(cells[1 - self._width :])) == self._width - 1 > 0:
            return False  # It ends like a row, so its words are a label, as in `more than 3 17`.
        if has_row_numbers:  # Between spaces, the numbers in a sentence can fall into our columns.
            return is_spaced and has_other_width and words > 1
        return words > 1 or (words == 1 and has_other_width)

    def _decimal_mark(self, rows: list[list[str]]) -> str | None:
        """The comma or the point, if the numbers show which is decimal."""
        numbers = [cell for cells in rows for cell in cells if _NUMBER.fullmatch(cell)]
        with_one_mark = [cell for cell in numbers if cell.count(",") + cell.count(".") == 1]
        for mark in ",.":
            if any(mark in cell and not _THOUSANDS.fullmatch(cell) for cell in with_one_mark):
                return mark
        doubtful = next(filter(_THOUSANDS.fullmatch, numbers), None)
        if doubtful is None:
            return None
        mark = "." if "." in doubtful else ","
        if mark == "." and self._separator != ";":
            return mark
        # Semicolons go with either mark. Grouped digits would stand among bare ones, such as 987.
        k = next(cells.index(doubtful) for cells in rows if doubtful in cells)
        if self._separator == ";" and not any(row[k].isdigit() for row in rows if len(row) > k):
            return mark
        raise InputError(
            f"{self.path}: {doubtful} could be a decimal fraction or have its thousands marked: "
            "save the numbers without grouped digits, with decimal points and commas between cells"
        )

    def batches(self, names: Collection[str]) -> Iterator[pa.RecordBatch]:
        """These columns, a chunk of rows at a time: as numbers if a chunk's cells all are."""
        import pandas as pd

        width, wanted = len(self.names), {name: self.names.index(name) for name in names}
        # `usecols` would hide a row that is too long, so each other cell is kept as one byte.
        unwanted = set(range(self._read_width)) - set(wanted.values())
        must_be_filled = dict.fromkeys(range(width, self._read_width), False)
        if not self._separator:  # Between spaces, a short row does not show which cell it lacks.
            must_be_filled[width - 1] = True
        with open_text(self.path) as file:
            try:
                for chunk in pd.read_csv(
                    _BareRows(file, self._start, self._without_remarks),
                    sep=self._separator or r"\s+",
                    decimal=self._decimal or ".",
                    names=range(self._read_width),
                    index_col=False,
                    dtype=dict.fromkeys(unwanted, "S1"),
                    skipinitialspace=self._is_padded,  # It halves the parser's speed.
                    keep_default_na=False,
                    na_values=[""],
                    low_memory=False,
                    chunksize=_CHUNK_CELLS // min(width, 256),
                ):
                    for k, expected in must_be_filled.items():
                        filled = chunk[k].to_numpy() != b"" if k in unwanted else chunk[k].notna()
                        if np.any(filled != expected):
                            raise ValueError("its rows are of different lengths")
                    yield pa.record_batch({x: self._to_arrow(chunk[k]) for x, k in wanted.items()})
            except InputError:
                raise
            except (ValueError, OverflowError) as error:
                raise InputError(f"{self.path}: {self._first_bad_line() or error}") from None

    def _without_remarks(self, text: str) -> str:
        """A block of lines, less its remarks. Only lines that look like no row are examined."""

        def unless_remark(line: re.Match[str]) -> str:
            if not self._is_remark(self._cells(line[1])):
                return line[0]
            remark = line[1].strip()[:60]
            note = f"{self.path}: the line {remark!r} is not a row, and is passed over."
            if note not in self.notes and len(self.notes) < _MOST_NOTES:
                self.notes.append(note)
            return ""

        if 0 in self._numeric:  # Rows start with a number, and so a remark with a word or a rule.
            if not text.encode().translate(None, _BYTES_OF_ROWS) and "---" not in text:
                return text
            return re.sub(r'\n([ \t"]*+(?:[^-+.,;|\d\n]|---).*)', unless_remark, text)
        if self._separator and " " not in text and self.names[0] not in text:
            return text  # It has no prose and no header.
        mark = re.escape(self._separator or "")
        label = rf"[^{mark}\n]*+[{mark}]" if mark else r"[ \t]*+\S++[ \t]++"
        labels_then_number = rf'(?:{label}){{{min(self._numeric)}}}[ "]*+[-+.,]?\d'
        return re.sub(rf"\n(?!{labels_then_number})(.+)", unless_remark, text)

    def _to_arrow(self, cells: Any) -> pa.Array:
        """A column of pandas. If it has text, its numbers get the decimal point and the minus."""
        if cells.dtype.kind not in "iufb":
            cells = cells.astype("string").str.strip().str.replace("\N{MINUS SIGN}", "-")
            if not self._decimal and cells.str.fullmatch(r"[-+]?\d*,\d+").any():
                self._decimal = self._decimal_mark([[cell] for cell in cells.dropna()])
            if self._decimal == ",":
                # Beside decimal commas, 1.250 may be 1250. The words make it no number at all.
                with_point, with_comma = r"^([-+]?\d*\.\d+)$", r"^([-+]?\d*),(\d+([eE][-+]?\d+)?)$"
                cells = cells.str.replace(with_point, r"\1 among decimal commas", regex=True)
                cells = cells.str.replace(with_comma, r"\1.\2", regex=True)
        array = pa.array(cells)
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array

    def _first_bad_line(self) -> str | None:
        """The first line that has a stray quote, is too long or, between spaces, too short."""
        width = len(self.names)
        with open_text(self.path) as file:
            for k, text in islice(enumerate(file, 1), self._start, None):
                line = _COMMENT.sub("", text)
                cells, with_empty = self._cells(line), self._split(line)
                if self._is_remark(cells):
                    continue
                if line.count('"') % 2:
                    return f"line {k} has a stray quote, or a line break in a cell"
                count = len(with_empty if cells and len(with_empty) > self._read_width else cells)
                if count > width or (0 < count < width and not self._separator):
                    return f"line {k} has {count} cells, and the table {width}"
        return None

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


class _BareRows(io.TextIOBase):
    """A file from line `start` on, as pandas should see it: no comments, remarks or empty rows."""

    def __init__(self, file: TextIO, start: int, without_remarks: Callable[[str], str]) -> None:
        self._file, self._without_remarks = file, without_remarks
        next(islice(file, start, start), None)

    def read(self, size: int | None = -1) -> str:
        if not (text := self._file.read(size or -1) + self._file.readline(LONGEST_LINE)):
            return ""
        text = "\n" + (_COMMENT.sub("", text) if "#" in text else text).replace("\0", "\ufffd")
        # Searching for remarks and empty rows is slow, so we first look at how the lines start.
        codes = np.frombuffer(text.encode() + b"\n", np.uint8)
        starts = np.flatnonzero(codes[:-2] == ord("\n")) + 1
        first, second = codes[starts], codes[starts + 1]
        if first.tobytes().translate(None, b"0123456789\n"):
            text = self._without_remarks(text)
        quotes = text.encode().translate(None, _NOT_QUOTES) if '"' in text else b""
        if quotes.count(b'"') != 2 * quotes.count(b'""'):  # A line has an odd number of them.
            raise ValueError("a stray quote would swallow the rows up to the next one")
        if np.any(_IS_BLANK[first] & _IS_BLANK[second]):
            text = re.sub(r'\n[ \t,;|"]++(?![^\n])', "", text)  # Rows of empty cells.
        return text or "\n"


def _read_head(path: Path) -> tuple[list[str], dict[int, str]]:
    """A file's first lines; and by their index those that have cells, less their comments."""
    head, filled, size = list[str](), dict[int, str](), 0
    with open_text(path) as file:
        while line := file.readline(LONGEST_LINE):
            if "\0" in line or len(line) == LONGEST_LINE:
                raise InputError(f"{path} is not a text table, nor another kind that we read")
            bare = _COMMENT.sub("", line).strip("\n")
            if re.search(r'[^\s,;|"]', bare):
                filled[len(head)] = bare
                size += len(bare)
            head.append(line)
            if len(filled) >= (_HEAD_LINES if size < _HEAD_SIZE else _SAMPLE_LINES):
                break
    if not filled:
        raise InputError(f"{path} is empty")
    return head, filled


def _separator_of(line: str) -> str | None:
    """None stands for runs of spaces and tabs."""
    if re.fullmatch(r"[-+.,\deE\s]*", line) and re.search(r"\d +[-+.\d]", line):
        return None  # Spaces part the numbers, so a tab is one more space, and a comma is decimal.
    unquoted = re.sub(r'"[^"]*"', "x", line.strip())
    # The comma comes last, since beside any of the others it is decimal.
    return next((mark for mark in ";|\t," if mark in unquoted), None)


def _number_columns(cells: list[str]) -> frozenset[int]:
    return frozenset(k for k, cell in enumerate(cells) if _NUMBER.fullmatch(cell))


def _is_words(cells: list[str]) -> bool:
    """Whether a line has no number, and more than markers such as `n/a`."""
    return not _number_columns(cells) and not all(map(MISSING.fullmatch, cells))
