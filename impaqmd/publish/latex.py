"""A report's tables in LaTeX. They need no package, and fit a page of two columns."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from impaqmd.labels import Labels, literal, pieces
from impaqmd.quantities import REACTION, DataTable, Quantity
from impaqmd.report import Report

_COLUMN = 229  # The width of a column [pt] in LaTeX's article. Those of journals are wider.
_PAGE = 469  # The width of both columns [pt].
_GAP = 10  # Between the columns of a table [pt]: twice the tabcolsep below.
_ROWS = 30  # The most that fit a page's height.
_WIDTHS = {r"[.,:;()/|il ]|\\[lr]angle": 3.5, r"[A-Zmw%+<>=-]|\\pm": 7.4, r"\\[a-zA-Z]+|.": 4.8}
"""Of a sign in small type [pt], by the first of these patterns that it matches."""
_SCRIPT = 0.76  # The width of a subscript, over that of the same signs on the line.
_SOURCES = {"stat": "statistical", "syst": "systematic"}
_LOOK = r"\centering\small\setlength{\tabcolsep}{5pt}\renewcommand{\arraystretch}{1.3}"
_SYMBOLS = {  # Of our own sentences, as they stand once they are escaped.
    r"b\_max": r"$b_\mathrm{max}$",
    r"sqrt(s\_NN)": r"$\sqrt{s_\mathrm{NN}}$",
    r"sigma\_NN": r"$\sigma_\mathrm{NN}$",
    "+-{}": r"$\pm$",
}
_ESCAPES = {x: f"\\{x}" for x in "#$%&_{}"} | {x: f"${x}$" for x in "<>|"} | {
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    '"': "''", "`": "{`}", "[": "{[}", "]": "{]}", "-": "-{}",
    "±": r"$\pm$", "*": "{*}",
}  # fmt: skip
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030c", "`'^~\"v", strict=True))
"""Unicode's combining accents, and the letters of LaTeX's commands for them."""


def write_latex(report: Report, path: Path, errors: str) -> None:
    lines = [f"% {json.dumps(line)[1:-1]}" for line in report.about()]
    for table in report.data_tables():
        if table.in_paper:
            lines += _floats(table, report.label, errors)
    path.write_text("\n".join(lines) + "\n", encoding="ascii")


def _floats(table: DataTable, labels: Labels, errors: str) -> Iterator[str]:
    """One table, or several where it is too wide or too long for a page."""
    shown = [column for column in table.columns if column.in_paper]
    kinds = {tuple(column.uncertainties(errors)) for column in shown} - {()}

    def written(column: Quantity, cells: Sequence[str]) -> list[str]:
        """Four lines of heading, of which the last may be empty, and then the cells."""
        name, words, unit = column.heading(labels)
        sources = ", ".join(column.uncertainties(errors)) if len(kinds) > 1 else ""
        head = sorted([name, words, unit and f"({unit})", literal(sources)], key=lambda x: not x)
        return [*map(_text, head), *map(_text if column.is_text else _number, map(literal, cells))]

    groups = [[first := written(table.axis, table.row_names("--"))]]
    for column in shown:
        groups[-1].append(written(column, column.cells(errors, "^{{+{up}}}_{{-{down}}}")))
        if _table_width(groups[-1]) > _PAGE and len(groups[-1]) > 2:
            groups.append([first, groups[-1].pop()])
    caption = _text(f"{table.caption(labels)} {literal(_of_errors(shown, kinds))}")
    for columns in groups:
        kind = "table" if _table_width(columns) <= _COLUMN else "table*"
        rows = list(zip(*columns, strict=True))
        head = [r"\hline", *map(_row, filter(any, rows[:4])), r"\hline"]
        for top in range(4, len(rows), _ROWS):
            yield from ("", rf"\begin{{{kind}}}[tp]", rf"\caption{{{caption}}}", _LOOK)
            yield rf"\begin{{tabular}}{{{'c' * len(columns)}}}"
            yield from (*head, *map(_row, rows[top : top + _ROWS]), r"\hline")
            yield from (r"\end{tabular}", rf"\end{{{kind}}}")
            caption = "The table before, continued."


def _of_errors(columns: Sequence[Quantity], kinds: set[tuple[str, ...]]) -> str:
    """What the caption says of the uncertainties, given the `kinds` of them that columns have."""
    bands = {(column.band_name,) for column in columns}
    if len(kinds) != 1:
        said = "Statistical (stat) and systematic (syst) errors are standard errors."
        return said if kinds - bands else ""
    (sources,) = kinds
    if sources in bands:
        return f"Each uncertainty in the table is a {sources[0]}."
    return f"Standard errors are {', and then '.join(_SOURCES.get(x, x) for x in sources)}."


def _table_width(columns: Sequence[Sequence[str]]) -> float:
    """An estimate [pt], which errs on the wide side."""
    return sum(max(map(_width, cells)) + _GAP for cells in columns)


def _width(cell: str) -> float:
    cell = re.sub(r"\\math[a-z]+|\$|\\(?=\W)", "", cell)
    cell = re.sub(r"\^\{\+[^}]*\}(?=_)", "", cell)  # It stands above a subscript that is as wide.
    scripts = "".join(re.findall(r"[_^]\{([^}]*)", cell))
    signs = re.finditer("|".join(f"({x})" for x in _WIDTHS), re.sub("[_^]?[{}]", "", cell))
    whole = sum(list(_WIDTHS.values())[(sign.lastindex or 0) - 1] for sign in signs)
    return whole - (1 - _SCRIPT) * _width(scripts) if scripts else whole


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _number(cell: str) -> str:
    """A number with its errors, or a range. Each stacked pair of errors needs a base of its own."""
    cell = cell.replace(" ± ", r"{\pm}").replace("^", "{}^").replace("inf", r"\infty")
    cell = re.sub(r"e-0*(\d+)", r"\\times10^{-\1}", cell)
    return "--" if cell == "-" else "$" + re.sub("--| to ", r"$\g<0>$", cell) + "$"


def _text(label: str) -> str:
    """As ASCII that LaTeX prints as it stands, and never runs, but for a label's mathematics."""
    parts = []
    for part, is_mathematics in pieces(" ".join(label.split())):
        part = unicodedata.normalize("NFKC", part)
        if is_mathematics:
            parts.append(
                "$" + re.sub("[^ -~]", lambda x: rf"\mbox{{{_character(x[0])}}}", part) + "$"
            )
            continue
        part = REACTION.sub(r"$^{\1}$\2+$^{\3}$\4", "".join(map(_character, part)))
        for plain, typeset in _SYMBOLS.items():
            part = part.replace(plain, typeset)
        parts.append(re.sub(r"-\{\}(?!-)", "-", part))
    return "".join(parts)


def _character(x: str) -> str:
    if " " <= x <= "~" or x in _ESCAPES:
        return _ESCAPES.get(x, x)
    letter, *marks = list(unicodedata.normalize("NFD", x))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    greek = re.fullmatch(r"GREEK SMALL LETTER ([A-Z]+)", unicodedata.name(x, ""))
    if greek and "\u03b1" <= x <= "\u03c9" and greek[1] != "OMICRON":
        return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
    return f"(U+{ord(x):04X})"
