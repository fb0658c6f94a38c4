"""Text tables as people save them. We find the layout in the first lines; pandas reads the cells.

A block of plain rows goes straight to pandas, and any other is first tidied line by line.
docs/guides/input.md says which lines are passed over.
"""

import csv
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path
from statistics import mode
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np
import pyarrow as pa

from impaqmd.errors import MISSHAPEN, InputError, refusing
from impaqmd.files.names import listing, plain, without_unit
from impaqmd.files.table import MISSING, Table

if TYPE_CHECKING:
    import pandas as pd

LONGEST_LINE = 2**20  # Characters.
_BLOCK = 2**21  # Characters that are parsed at a time.
_MOST_NOTES = 6  # Further remarks are passed over without a note.
_HEAD_LINES = 1000  # The layout is taken from these first lines,
_HEAD_SIZE = 2**17  # or from fewer, if they hold these many characters,
_SAMPLE_LINES = 30  # but at least from these. About as many vote on the separator.
_CODECS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"(\xb5/\xfd": "zstd", b'\x04"M\x18': "lz4"}
_DAMAGE = (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, RuntimeError)
"""What unpacking raises. The last is for a password, or an unknown method."""
# A spreadsheet's error values, such as #N/A and #DIV/0!, are cells and not comments.
_COMMENT = re.compile(r'(?m)(?:^[ \t]*"?|(?<=[ \t]))#(?!N/A|NV\b|[A-Z/0]+[!?]).*')
_NUMBER = re.compile(r"(?i)[-+]?(?:\d[\d.,]*|[.,]\d+)(?:e[-+]?\d+)?")  # With either mark.
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,250 may be 1250 or 1.25.
_UNIT = re.compile(r"|-+|\[.*\]|\(.*\)|[fcm]m|mb|[kMGT]eV\S*|ns|deg|m?rad|%|a\.u\.")
_TOTAL = re.compile(r"(?i)(?:grand )?(?:totals?|sum|mean|average):?")
_RULED_LINE = re.compile(r"[-=*_~`]{3,}")


@contextmanager
def open_bytes(path: str | PathLike[str]) -> Iterator[io.BufferedReader]:
    """A file, unpacked if its first bytes say so. Any failure to read it is an `InputError`."""
    with refusing(f"cannot read {path}", _DAMAGE), Path(path).open("rb") as file:
        start = file.peek(6)
        raw: Any = file
        if start.startswith(b"\xfd7zXZ"):
            raw = lzma.LZMAFile(file)  # noqa: SIM115 (it is closed below)
        elif start.startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(file)  # macOS adds a folder of its own to one.
            members = [x for x in archive.namelist() if not re.search("/$|__MACOSX", x)]
            if len(members) != 1:
                raise InputError(f"{path} is a workbook or zip archive: save it as CSV or Parquet")
            raw = archive.open(members[0])
        elif codecs := [codec for magic, codec in _CODECS.items() if start.startswith(magic)]:
            raw = pa.input_stream(Path(path), codecs[0])
        with raw:
            yield io.BufferedReader(raw)


@contextmanager
def open_text(path: str | PathLike[str]) -> Iterator[TextIO]:
    """As `open_bytes`, in the encoding that a byte-order mark shows, or else in UTF-8."""
    with open_bytes(path) as stream:
        yield io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), errors="replace")


def text_table(path: Path) -> Table:
    with refusing(f"{path} is not a text table", (csv.Error,)):
        text = TextTable(path)
    return Table(str(path), text.names, text.batches, [path], notes=text.notes, types_vary=True)


class TextTable:
    """The layout of a text file. A column with no name is called by its position, from 1."""

    def __init__(self, path: Path) -> None:
        self.path, self.notes = path, list[str]()
        head, filled = _read_head(path)
        sample = list(filled.values())[:: -1 - len(filled) // _SAMPLE_LINES]
        with_digits = [line for line in sample if re.search(r"\d", line)]
        self._separator = mode(map(_separator_of, with_digits or [""]))

        # The commonest shape of line is that of a row. In a tie, the lower lines win.
        lines = {k: self._cells(line) for k, line in filled.items()}
        shapes = [(len(cells), _number_columns(cells)) for cells in reversed(lines.values())]
        if not any(numeric for _, numeric in shapes):
            raise InputError(f"{path} has no rows of numbers")
        self._width, self._numeric = mode(shape for shape in shapes if shape[1])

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
        usual = (k for k in body if _number_columns(lines[k]) == self._numeric)
        self._usual_row = filled[next(usual, body[0])]

    def _find_header(self, lines: dict[int, list[str]], head: list[str]) -> tuple[int, list[str]]:
        """The index of the line at which the rows start, and the names of the columns."""
        first_row = next(k for k in lines if _number_columns(lines[k]) >= self._numeric)
        above = {k: cells for k, cells in lines.items() if k < first_row}
        worded = [k for k, cells in above.items() if not _number_columns(cells)]
        worded = [k for k in worded if not all(map(MISSING.fullmatch, lines[k]))]
        if not worded:  # NumPy and gnuplot put the names in a comment.
            for comment in reversed(head[: min(lines)]):
                names = self._cells(comment.strip("#\n"))
                if len(names) == self._width and not _number_columns(names):
                    return 0, names
            self.notes.append(f"{self.path} has no header: its first line is read as a row.")
            return 0, []
        dashes = [k for k, cells in above.items() if set(cells) == {"-"}]
        start = max(worded + dashes) + 1
        # A word such as "counts" is a unit only beside other units.
        units = [x for x in lines[worded[-1]] if x.lower() not in ("counts", "events", "hits")]
        if len(worded) > 1 and any(units) and all(map(_UNIT.fullmatch, units)):
            worded.pop()

        def could_be_names(k: int) -> bool:
            """Words between spaces are a remark, unless they are laid out as the rows are."""
            if self._separator and " " not in "".join(map(without_unit, lines[k])):
                return len(lines[k]) > max(self._numeric)
            return len(lines[k]) == self._width and (", " in head[k]) <= (", " in head[first_row])

        header = next(filter(could_be_names, reversed(worded)), worded[-1])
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
        """Whether a line among the rows is prose, a rule, the header again, or a column's sum."""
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
        """These columns, a block of rows at a time: as numbers if a block's cells all are."""
        wanted, line = {name: self.names.index(name) for name in names}, self._start + 1
        with open_text(self.path) as file, refusing(str(self.path), (*MISSHAPEN, csv.Error)):
            next(islice(file, self._start, self._start), None)
            while block := file.read(_BLOCK) + file.readline(LONGEST_LINE):
                text = _COMMENT.sub("", block) if "#" in block else block
                try:
                    cells = self._parse(text, wanted.values())
                    self._check_plain(cells, text)
                except ValueError:
                    cells = self._parse("\n".join(self._rows(text, line)), wanted.values())
                yield pa.record_batch({x: self._to_arrow(cells[k]) for x, k in wanted.items()})
                line += block.count("\n")

    def _parse(self, text: str, wanted: Collection[int]) -> "pd.DataFrame":
        """The cells by their columns' positions. A row that is too long raises a ValueError.

        pandas would miss such a row if it came first, and with `usecols`. So a usual row is put
        first, and each cell that is not `wanted` is kept as one byte.
        """
        import pandas as pd

        columns = range(max(len(self.names), len(self._split(self._usual_row))))
        return pd.read_csv(
            io.BytesIO(f"{self._usual_row}\n{text}".replace("\0", "\ufffd").encode()),
            sep=self._separator or r"\s+",
            decimal=self._decimal or ".",
            names=columns,
            index_col=False,
            dtype=dict.fromkeys(set(columns) - {*wanted, min(self._numeric)}, "S1"),
            skipinitialspace=self._is_padded,  # It halves the parser's speed.
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )[1:]

    def _check_plain(self, cells: "pd.DataFrame", text: str) -> None:
        """Raise a ValueError unless every line of the `text` was a whole row."""

        def is_filled(k: int) -> "pd.Series":
            return cells[k].notna() & (cells[k].to_numpy() != b"")

        first, width = cells[min(self._numeric)], len(self.names)
        if (
            first.dtype.kind not in "iuf"
            or (first.hasnans and not np.any([is_filled(k) for k in self._numeric], axis=0).all())
            or any(is_filled(k).any() for k in cells.columns[width:])
            or not (self._separator or is_filled(width - 1).all())
            or ('"' in text and len(cells) != text.strip().count("\n") + 1)  # A stray quote.
        ):
            raise ValueError("some lines are no plain rows")

    def _rows(self, text: str, first_line: int) -> Iterator[str]:
        width = len(self.names)
        for k, line in enumerate(text.split("\n"), first_line):
            if self._is_remark(cells := self._cells(line)):
                remark = line.strip()[:60]
                note = f"{self.path}: the line {remark!r} is not a row, and is passed over."
                if note not in self.notes and len(self.notes) < _MOST_NOTES:
                    self.notes.append(note)
            elif line.count('"') % 2:
                fault = "a stray quote, or a line break in a cell"
                raise InputError(f"{self.path}: line {k} has {fault}")
            # Between spaces, a short row does not show which cell it lacks.
            elif len(cells) > width or (0 < len(cells) < width and not self._separator):
                fault = f"{len(cells)} cells, and the table {width}"
                raise InputError(f"{self.path}: line {k} has {fault}")
            elif cells:
                yield line.rstrip(f" {self._separator or ''}")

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

    def _split(self, line: str) -> list[str]:
        line = line.strip(" ") if self._separator else " ".join(line.split())
        return next(csv.reader([line], delimiter=self._separator or " ", skipinitialspace=True))

    def _cells(self, line: str) -> list[str]:
        cells = [cell.strip() for cell in self._split(line)]
        while cells and not cells[-1]:
            cells.pop()
        return cells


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
