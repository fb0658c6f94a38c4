"""YODA files, as Rivet and HEPData write them: versions 1 and 2 of the format."""

import math
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from impaqmd.errors import InputError
from impaqmd.files.names import choose_object
from impaqmd.files.text import open_text
from impaqmd.recon.read.bins import Bins, Floats, are_counts, from_rows, span_of, statistical_errors

_BEGIN = re.compile(r"#?\s*BEGIN\s+YODA_(\S+?)(?:_V\d+)?\s+(\S.*)")
_KINDS = re.compile(r"(SCATTER)([23])D|(HISTO|ESTIMATE)([123])D|BINNED(HISTO|ESTIMATE)<([DIS,]+)>")
_ANNOTATION = re.compile(r"([A-Za-z][\w()]*)\s*[:=]\s*(.*)")


def read_yoda(path: Path, inside: str | None) -> Bins:
    """The histogram, estimate or scatter at the path `inside`, or the only one."""
    objects = _read_objects(path)
    name = choose_object(path, inside, list(objects))
    kind, lines = objects[name]
    label = f"{path}:{name}"
    divide = lines.index("---") + 1 if "---" in lines else 0
    notes = [_ANNOTATION.fullmatch(line) for line in lines]
    about = {note[1]: note[2].strip("'\"") for note in notes if note}
    rows = [
        line.split()
        for line, note in zip(lines[divide:], notes[divide:], strict=True)
        if line and not note and not line.startswith("#")
    ]
    parts = _KINDS.fullmatch(kind)
    assert parts is not None
    form = parts[1] or parts[3] or parts[5]
    axes = int(parts[2]) - 1 if parts[2] else int(parts[4] or parts[6].count(",") + 1)
    titles = [about.get(f"{letter}Label", "") for letter in "XYZT"]
    facts: dict[str, Any] = {
        "title": titles[axes],
        "object_name": name.rpartition("/")[2],
        "notes": [],
    }
    try:
        if form == "SCATTER":
            return _scatter_bins(label, titles[:axes], rows, _error_breakdown(lines), facts)
        if "Edges(A1)" in about:
            edges = [about[f"Edges(A{k + 1})"] for k in range(axes)]
            kinds = parts[6].split(",") if parts[6] else ["D"] * axes
            if form == "HISTO":
                table, facts["contents"] = _table(rows, 2), "counts"
            else:
                table = _estimates(rows, about.get("ErrorLabels", ""), facts["notes"])
            table[:, [int(k) for k in re.findall(r"\d+", about.get("MaskedBins", ""))]] = np.nan
            return _version_2_bins(label, titles[:axes], kinds, edges, table, **facts)
        return _version_1_bins(label, titles[:axes], rows, facts)
    except InputError:
        raise
    except (ValueError, IndexError, KeyError, OverflowError, TypeError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())[:100]
        raise InputError(f"{label} is not a whole YODA {kind}: {cause}") from None


def _read_objects(path: Path) -> dict[str, tuple[str, list[str]]]:
    """Each readable object's kind and lines, by its path."""
    objects: dict[str, tuple[str, list[str]]] = {}
    name, lines = None, list[str]()
    with open_text(path) as file:
        for line in map(str.strip, file):
            if name is None and (match := _BEGIN.fullmatch(line)):
                kind, name, lines = match[1].upper(), match[2], []
            elif name is not None and re.match(r"#?\s*END\s+YODA_", line):
                if name in objects:
                    raise InputError(f"{path} has two objects named {name}")
                if _KINDS.fullmatch(kind):
                    objects[name] = kind, lines
                name = None
            elif name is not None:
                lines.append(line)
    if name is not None:
        raise InputError(f"{path} is cut short: {name} has no END line")
    return objects


def _table(rows: list[list[str]], columns: int) -> Floats:
    if not rows or any(len(row) < columns for row in rows):
        raise ValueError(f"its rows need {columns} numbers each")
    return np.array([row[:columns] for row in rows], float).T


def _error_breakdown(lines: list[str]) -> Any:
    """YODA 1's parts of the errors: YAML in braces, by point, source, and `dn` or `up`."""
    text = "\n".join(lines).partition("ErrorBreakdown:")[2]
    if not text.lstrip(" '\"").startswith("{"):
        return {}
    depth = np.cumsum([(mark == "{") - (mark == "}") for mark in text])
    start = text.index("{")
    braces = text[start : start + int(depth[start:].argmin()) + 1]
    return yaml.load(braces, getattr(yaml, "CBaseLoader", yaml.BaseLoader))


def _scatter_bins(
    label: str, names: list[str], rows: list[list[str]], breakdown: Any, facts: dict[str, Any]
) -> Bins:
    """Each row is value, error below and error above: on each axis, and then of the content."""
    *axes, (values, *total) = _table(rows, 3 * len(names) + 3).reshape(-1, 3, len(rows))
    spans = [(x - np.abs(minus), x + np.abs(plus)) for x, minus, plus in axes]
    errors = {"": np.array(total)}
    for point in breakdown:
        for source in filter(None, breakdown[point]):
            part = errors.setdefault(source, np.zeros((2, len(rows))))
            part[:, int(point)] = [float(breakdown[point][source][side]) for side in ("dn", "up")]
    variances = _variances(values, errors, facts["notes"])
    return _unmasked_bins(label, names, np.array(spans), values, variances, **facts)


def _variances(values: Floats, errors: dict[str, Floats], notes: list[str]) -> Floats:
    """The statistical ones, from the errors down and up of each source. "" is the total."""
    squares = {source: np.abs(pair).mean(axis=0) ** 2 for source, pair in errors.items()}
    total, parts = squares.pop("", 0 * values), list(squares)
    if own := [squares[parts[k]] for k in statistical_errors(parts)]:
        return np.sum(own, axis=0)
    rest = total - sum(squares.values())
    filled = (values > 0) & (total > 0)
    if parts or not filled.any():
        return np.where(rest > 1e-5 * total, rest, 0)
    # Systematic errors fade in the tail, where that of a count is its root.
    if are_counts(values[filled]) and 0.9 < np.min(total[filled] / values[filled]) < 1.5:
        return values
    notes.append("Only total errors are stored. Any systematic part is taken as statistical.")
    return total


def _unmasked_bins(
    label: str, names: list[str], spans: Floats, values: Floats, variances: Floats, **facts: Any
) -> Bins:
    """A masked bin, or one whose value is nan, is no bin at all, and not one that holds 0."""
    given = ~np.isnan(values)
    if lacking := np.count_nonzero(~given & np.isfinite(spans).all(axis=(0, 1))):
        facts["notes"].append(f"{lacking} bin(s) are masked or have no value, and are left out.")
    ends = [(low[given], high[given]) for low, high in spans]
    return from_rows(label, names, ends, values[given], variances[given], **facts)


def _version_1_bins(
    label: str, names: list[str], rows: list[list[str]], facts: dict[str, Any]
) -> Bins:
    """YODA 1: each row is the edges on each axis, then the sums of w and w^2."""
    flows = {row[0]: row[2:4] for row in rows if row[0] in ("Total", "Underflow", "Overflow")}
    table = _table([row for row in rows if row[0] not in flows], 2 * len(names) + 2)
    if len(names) == 1:
        under = [-np.inf, table[0].min(), *map(float, flows.get("Underflow", (0, 0)))]
        over = [table[1].max(), np.inf, *map(float, flows.get("Overflow", (0, 0)))]
        table = np.column_stack([under, table, over])
    if "Total" in flows and not math.isclose(
        float(flows["Total"][0]), table[-2].sum(), rel_tol=1e-4
    ):
        if len(names) == 1:
            raise ValueError("its bins do not add up to its total")
        outside = f"{label} does not store its events outside the axes, and they are left out."
        facts["notes"].append(outside)
    spans = [(table[2 * k], table[2 * k + 1]) for k in range(len(names))]
    return from_rows(label, names, spans, *table[-2:], contents="counts", **facts)


def _version_2_bins(
    label: str, names: list[str], kinds: list[str], axes: list[str], table: Floats, **facts: Any
) -> Bins:
    """YODA 2: a row for every bin, flows included, with the first axis running fastest."""
    spans = []
    for kind, axis in zip(kinds, axes, strict=True):
        words = [word.strip(' "') for word in axis.strip("[] ").split(",")]
        if kind == "D":
            spans.append(np.array(list(pairwise([-np.inf, *map(float, words), np.inf]))))
        else:  # Integers or labels. A bin for all other values comes first.
            spans.append(np.array([(np.nan,) * 2, *(span_of(w) or (float(w),) * 2 for w in words)]))
    shape = [len(span) for span in spans]
    if table.shape[1] != math.prod(shape):
        raise ValueError(f"it has {table.shape[1]} rows for {math.prod(shape)} bins")
    cells = np.unravel_index(np.arange(table.shape[1]), shape, order="F")
    rows = np.array([span[cell].T for span, cell in zip(spans, cells, strict=True)])
    listed = ~np.isnan(rows).any(axis=(0, 1))
    if np.nan_to_num(table[0, ~listed]).any():
        raise InputError(f"{label} has events at values that it does not list")
    return _unmasked_bins(label, names, rows[:, :, listed], *table[:, listed], **facts)


def _estimates(rows: list[list[str]], labels: str, notes: list[str]) -> Floats:
    """Each row is a value, or nan for none, then the errors down and up from each source."""
    sources = re.findall(r'"([^"]*)"', labels)
    cells = [[cell.replace("---", "0") for cell in row] for row in rows]
    values, *errors = _table(cells, 1 + 2 * len(sources))
    pairs = {source: np.array(errors[2 * k : 2 * k + 2]) for k, source in enumerate(sources)}
    return np.array([values, _variances(values, pairs, notes)])
