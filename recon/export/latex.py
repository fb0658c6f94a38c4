"""The classes as LaTeX tables, which need no package."""

import json
import math
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from impaqmd.recon.export.tables import Quantity, band_name, classes, origin, statements
from impaqmd.recon.result.result import Result

_COLUMNS = 5  # The most that one table has beside the centrality, so that it fits a page's width.
_ROWS = 25  # Likewise for a page's height.
_CHECKS = ("fraction", "c_b_mean", "sharp_", "true_", "wasserstein")  # Prefixes, not for a paper.
_ESCAPES = {x: f"\\{x}" for x in "#$%&_{}"} | {x: f"${x}$" for x in "<>|"} | {
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    '"': "''", "`": "{`}", "[": "{[}", "]": "{]}", "-": "-{}",
}  # fmt: skip
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030c", "`'^~\"v", strict=True))
"""Unicode's combining accents, and the letters of LaTeX's commands for them."""


def write_latex(result: Result, path: Path) -> None:
    table = classes(result)
    columns = [x for x in table.columns if not x.name.startswith(_CHECKS)]
    columns.sort(key=lambda x: (x.name != "cut", x.band is None))
    system = f" of {result.glauber.system}" if result.glauber else ""
    words = f"Centrality classes{system}. {result.normalisation.statement}"
    caption = _text(f"{words} Each uncertainty in the table is a {band_name(result)}.")
    caption = caption.replace("+-", r"$\pm$")
    lines = [f"% {json.dumps(line)[1:-1]}" for line in (*statements(result), *origin(result))]
    spans = [f"{low:.1f}--{high:.1f}" for low, high in pairwise(table.axis.values)]
    for left in range(0, len(columns), _COLUMNS):
        some = columns[left : left + _COLUMNS]
        rows = list(zip(spans, *map(_cells, some), strict=True))
        for top in range(0, len(rows), _ROWS):
            lines += _table(caption, [table.axis, *some], rows[top : top + _ROWS])
            caption = "Centrality classes, continued."
    path.write_text("\n".join(lines) + "\n", encoding="ascii")


def _table(caption: str, heads: Sequence[Quantity], rows: Sequence[Sequence[str]]) -> list[str]:
    titles = (
        [f"${x.symbol}$" if x.symbol else _text(x.words) for x in heads],
        [x.symbol and _text(x.words) for x in heads],
        [x.unit and f"({_text(x.unit)})" for x in heads],
    )
    return [
        "",
        r"\begin{table}[htbp]",
        r"\centering\small\renewcommand{\arraystretch}{1.4}",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{{'c' * len(heads)}}}",
        r"\hline",
        *map(_row, filter(any, titles)),
        r"\hline",
        *map(_row, rows),
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cells(column: Quantity) -> list[str]:
    """Each value to two digits of its band. A cut has all its digits, and the rest have four."""
    cells = []
    for k, value in enumerate(column.values):
        down, up = (0, 0) if column.band is None else column.band[:, k] - value
        if not np.isfinite(value):
            cells.append("--")
        elif (width := max(abs(down), abs(up))) > 0:
            n = max(1 - math.floor(math.log10(width)), 0)
            cells.append(f"${value:.{n}f}^{{{up:+.{n}f}}}_{{{down:+.{n}f}}}$")
        else:
            digits = 10 if column.name == "cut" else 4
            written = np.format_float_positional(value, digits, fractional=False, trim="-")
            cells.append(f"${written}$")
    return cells


def _text(text: str) -> str:
    """As ASCII that LaTeX prints as it stands, and never runs."""
    escaped = "".join(map(_character, unicodedata.normalize("NFKC", " ".join(text.split()))))
    return re.sub(r"-\{\}(?!-)", "-", escaped)


def _character(x: str) -> str:
    if " " <= x <= "~":
        return _ESCAPES.get(x, x)
    letter, *marks = list(unicodedata.normalize("NFD", x))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    greek = re.fullmatch(r"GREEK SMALL LETTER ([A-Z]+)", unicodedata.name(x, ""))
    if greek and "\u03b1" <= x <= "\u03c9" and greek[1] != "OMICRON":
        return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
    return f"(U+{ord(x):04X})"
