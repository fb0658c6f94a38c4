"""YODA files, as Rivet and HEPData write them: versions 1 and 2 of the format."""

import math
import re
from itertools import pairwise
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import yaml

from impaqmd.errors import MISSHAPEN, InputError, refusing
from impaqmd.files.names import choose_object
from impaqmd.files.text import open_text
from impaqmd.recon.read.bins import Bins, Floats, are_counts, from_rows, span_of, statistical_errors
from impaqmd.recon.read.formats.hepdata import YAML_LOADER

_OBJECT = re.compile(r"BEGIN\s+YODA_(\S+?)(?:_V\d+)?\s+(\S.*)((?:\n(?![# \t]*BEGIN\s).*)*+)")
"""Its kind, its path, and its lines up to the next one."""
_ANNOTATION = re.compile(r"([A-Za-z][\w()]*)\s*[:=]\s*(.*)")


def read_yoda(path: Path, inside: str | None) -> Bins:
    with open_text(path) as file:
        blocks = _OBJECT.findall(file.read())
    objects = {name.strip(): (kind.upper(), text) for kind, name, text in blocks}
    if len(objects) < len(blocks):
        raise InputError(f"{path} has two objects named {mode(block[1] for block in blocks)}")
    name = choose_object(path, inside, [x for x in objects if _axis_types(objects[x][0])])
    kind, text = objects[name]
    if not (end := re.search(r"END\s+YODA_", text)):
        raise InputError(f"{path} is cut short: {name} has no END line")
    with refusing(f"{path}:{name} is not a whole YODA {kind}", (*MISSHAPEN, yaml.YAMLError)):
        stored = _Object(path, name, kind, [x.strip() for x in text[: end.start()].splitlines()])
        if "SCATTER" in kind:
            return stored.scatter()
        return stored.version_2() if "Edges(A1)" in stored.annotations else stored.version_1()


def _axis_types(kind: str) -> list[str]:
    """D for an axis of reals, I of integers and S of labels; none if we do not read the kind."""
    if match := re.fullmatch(r"BINNED(?:HISTO|ESTIMATE)<([DIS,]+)>", kind):
        return match[1].split(",")
    if match := re.fullmatch(r"(?:HISTO|ESTIMATE)([123])D", kind):
        return ["D"] * int(match[1])
    return {"SCATTER2D": ["D"], "SCATTER3D": ["D", "D"]}.get(kind, [])


class _Object:
    """The lines between BEGIN and END: annotations such as `XLabel: ET`, and rows of numbers."""

    def __init__(self, path: Path, name: str, kind: str, lines: list[str]) -> None:
        self.label, self.name, self.kind, self.lines = f"{path}:{name}", name, kind, lines
        self.axes, self.notes = _axis_types(kind), list[str]()
        pairs = filter(None, map(_ANNOTATION.fullmatch, lines))
        self.annotations = {pair[1]: pair[2].strip("'\"") for pair in pairs}
        body = lines[lines.index("---") + 1 :] if "---" in lines else lines
        self.rows = [x.split() for x in body if x and x[0] != "#" and not _ANNOTATION.fullmatch(x)]

    def scatter(self) -> Bins:
        """Each row is value, error below and error above: on each axis, and then of the content."""
        triples = _columns(self.rows, 3 * len(self.axes) + 3).reshape(-1, 3, len(self.rows))
        spans = [(x - np.abs(below), x + np.abs(above)) for x, below, above in triples[:-1]]
        values, errors = triples[-1, 0], {"": triples[-1, 1:]}
        for point, sources in _error_breakdown(self.lines).items():
            for source in filter(None, sources):
                part = errors.setdefault(source, np.zeros((2, len(values))))
                part[:, int(point)] = [float(sources[source][side]) for side in ("dn", "up")]
        return self._bins(np.array(spans), values, self._variances(values, errors))

    def version_1(self) -> Bins:
        """Each row is the edges on each axis, and then the sums of w and w^2."""
        sums = {x[0]: x[2:4] for x in self.rows if x[0] in ("Total", "Underflow", "Overflow")}
        table = _columns([x for x in self.rows if x[0] not in sums], 2 * len(self.axes) + 2)
        if len(self.axes) == 1:
            under = [-np.inf, table[0].min(), *map(float, sums.get("Underflow", (0, 0)))]
            over = [table[1].max(), np.inf, *map(float, sums.get("Overflow", (0, 0)))]
            table = np.column_stack([under, table, over])
        spans, (values, variances) = table[:-2].reshape(len(self.axes), 2, -1), table[-2:]
        if "Total" in sums and not np.isclose(float(sums["Total"][0]), values.sum(), 1e-4, 0):
            if len(self.axes) == 1:
                raise ValueError("its bins do not add up to its total")
            outside = "does not store its events outside the axes, and they are left out."
            self.notes.append(f"{self.label} {outside}")
        return self._bins(spans, values, variances, contents="counts")

    def version_2(self) -> Bins:
        """There is a row for every bin, flows included, with the first axis running fastest."""
        is_histogram = "HISTO" in self.kind
        table = _columns(self.rows, 2) if is_histogram else self._estimates()
        masked = re.findall(r"\d+", self.annotations.get("MaskedBins", ""))
        table[:, list(map(int, masked))] = np.nan
        axes = [self._axis_spans(k) for k in range(len(self.axes))]
        shape = [len(axis) for axis in axes]
        if len(self.rows) != math.prod(shape):
            raise ValueError(f"it has {len(self.rows)} rows for {math.prod(shape)} bins")
        places = np.unravel_index(np.arange(len(self.rows)), shape, order="F")
        spans = np.array([axis[place].T for axis, place in zip(axes, places, strict=True)])
        is_listed = ~np.isnan(spans).any(axis=(0, 1))
        if np.nan_to_num(table[0, ~is_listed]).any():
            raise InputError(f"{self.label} has events at values that it does not list")
        contents = "counts" if is_histogram else None
        return self._bins(spans[..., is_listed], *table[:, is_listed], contents=contents)

    def _axis_spans(self, k: int) -> Floats:
        """The (low, high) of each bin. Integers and labels follow a bin, nan, for all others."""
        words = re.findall(r'[^\s,"\[\]][^,"\]]*', self.annotations[f"Edges(A{k + 1})"])
        if self.axes[k] == "D":
            return np.array(list(pairwise([-np.inf, *map(float, words), np.inf])))
        return np.array([(np.nan, np.nan), *map(span_of, words)])

    def _estimates(self) -> Floats:
        """Values and variances. A row is a value, and then the errors down and up by source."""
        sources = re.findall(r'"([^"]*)"', self.annotations.get("ErrorLabels", ""))
        rows = [[cell.replace("---", "0") for cell in row] for row in self.rows]
        table = _columns(rows, 1 + 2 * len(sources))
        errors = dict(zip(sources, table[1:].reshape(-1, 2, len(rows)), strict=True))
        return np.array([table[0], self._variances(table[0], errors)])

    def _variances(self, values: Floats, errors: dict[str, Floats]) -> Floats:
        """The statistical ones, from the errors down and up of each source. "" is the total."""
        squares = {source: np.abs(pair).mean(axis=0) ** 2 for source, pair in errors.items()}
        total, sources = squares.pop("", 0 * values), list(squares)
        if statistical := [squares[sources[k]] for k in statistical_errors(sources)]:
            return np.sum(statistical, axis=0)
        filled = (values > 0) & (total > 0)
        if sources or not filled.any():  # What the systematic errors leave, unless it is rounding.
            rest = total - sum(squares.values())
            return np.where(rest > 1e-5 * total, rest, 0)
        # Systematic errors fade in the tail, where that of a count is its root.
        if are_counts(values[filled]) and 0.9 < np.min(total[filled] / values[filled]) < 1.5:
            return values
        self.notes.append("Only total errors are stored, and they are taken as statistical.")
        return total

    def _bins(self, spans: Floats, values: Floats, variances: Floats, **facts: Any) -> Bins:
        labels = [self.annotations.get(f"{letter}Label", "") for letter in "XYZT"]
        facts |= {"title": labels[len(spans)], "object_name": self.name.rpartition("/")[2]}
        names = labels[: len(spans)]
        return from_rows(self.label, names, spans, values, variances, notes=self.notes, **facts)


def _columns(rows: list[list[str]], count: int) -> Floats:
    if not rows or any(len(row) < count for row in rows):
        raise ValueError(f"its rows need {count} numbers each")
    return np.array([row[:count] for row in rows], float).T


def _error_breakdown(lines: list[str]) -> Any:
    """YODA 1's parts of the errors: YAML in braces, by point, source, and `dn` or `up`."""
    text = "\n".join(lines).partition("ErrorBreakdown:")[2].lstrip(" '\"")
    if not text.startswith("{"):
        return {}
    depth = np.cumsum([(mark == "{") - (mark == "}") for mark in text])
    return yaml.load(text[: depth.argmin() + 1], YAML_LOADER)
