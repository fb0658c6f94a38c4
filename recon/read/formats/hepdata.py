"""HEPData's tables, as the YAML that is submitted or the JSON that the site gives."""

from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import yaml

from impaqmd.errors import InputError, refusing
from impaqmd.files.names import choose_object
from impaqmd.files.text import open_text
from impaqmd.recon.read.bins import Bins, from_rows, span_of, statistical_errors

LARGEST = 2**26  # Characters in a file.
YAML_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # It builds only text, lists and maps.
_text = str.strip  # It raises a TypeError for a list or a mapping.
_NO_VALUE = ("-", "", "nan", ".nan", "null")


def read_hepdata(path: Path, inside: str | None) -> Bins:
    """The column that `inside` names by qualifier, header or number, or the only one."""
    with refusing(f"{path} is not a whole HEPData table"):
        tables, columns = _tables(path), {}
        for number, table in enumerate(tables, 1):
            variables = table["dependent_variables"]
            prefix = f"{table.get('name', number)}/" if len(tables) > 1 else ""
            for name, variable in zip(_names(variables), variables, strict=True):
                columns[prefix + name] = table, variable
        if inside and inside not in columns:
            inside = {str(k): name for k, name in enumerate(columns, 1)}.get(inside, inside)
        name = choose_object(path, inside, list(columns))
        return _bins(f"{path}:{name}" if len(columns) > 1 else str(path), *columns[name])


def _tables(path: Path) -> list[dict[str, Any]]:
    with open_text(path) as file:
        text = file.read(LARGEST)
    if len(text) == LARGEST:
        raise InputError(f"{path} is too large for a HEPData table: {LARGEST >> 20} MB at most")
    with refusing(f"{path} is not valid YAML", (yaml.YAMLError, RecursionError)):
        documents = list(yaml.load_all(text, YAML_LOADER))
    tables = [_as_submitted(d) if "x_count" in d else d for d in documents if isinstance(d, dict)]
    tables = [table for table in tables if "dependent_variables" in table]
    if not tables:
        raise InputError(f"{path} has no dependent_variables: give HEPData's YAML or JSON")
    return tables


def _as_submitted(record: dict[str, Any]) -> dict[str, Any]:
    """The site's JSON has rows, and joins equal headers and qualifiers over a `colspan`."""
    rows, count = record["values"], int(record["x_count"])
    width = count + max(len(row["y"]) for row in rows)

    def spread(cell: dict[str, Any]) -> range:
        return range(min(int(cell["colspan"]), width))

    headers = [header for header in record["headers"] for _ in spread(header)]
    qualifiers = [cell for row in (record.get("qualifiers") or {}).values() for cell in row]
    groups = [{int(cell["group"]): cell for cell in row["y"]} for row in rows]
    return {
        "independent_variables": [
            {"header": header, "values": [row["x"][k] for row in rows]}
            for k, header in enumerate(headers[:count])
        ],
        "dependent_variables": [
            {
                "header": header,
                "qualifiers": [x for x in qualifiers if k - int(x["group"]) in spread(x)],
                "values": [row.get(k, {"value": "-"}) for row in groups],
            }
            for k, header in enumerate(headers[count:])
        ],
    }


def _names(variables: list[dict[str, Any]]) -> list[str]:
    """What tells the variables apart: their headers, or else their qualifiers."""
    headers = [_text(variable["header"]["name"]) for variable in variables]
    qualifiers = [[_text(q["value"]) for q in x.get("qualifiers") or ()] for x in variables]
    common = set.intersection(*map(set, qualifiers)) if qualifiers else set()
    own = [" ".join(word for word in words if word not in common) for words in qualifiers]
    for names in (headers, own, [f"{h} {o}" for h, o in zip(headers, own, strict=True)]):
        if len(set(names)) == len(names) and all(names):
            return names
    return [str(k + 1) for k in range(len(variables))]


def _bins(label: str, table: dict[str, Any], variable: dict[str, Any]) -> Bins:
    axes, cells = table["independent_variables"], variable["values"]
    if not axes or any(len(axis["values"]) != len(cells) for axis in axes):
        raise InputError(f"{label} does not have one bin for each of its {len(cells)} values")
    spans = np.reshape([list(map(_span, axis["values"])) for axis in axes], (len(axes), -1, 2)).mT
    words = [_text(cell["value"]).lower() for cell in cells]
    values = np.array([np.nan if word in _NO_VALUE else float(word) for word in words])
    variances = np.array(list(map(_variance, cells, values)))
    headers = [(x["header"]["name"], x["header"].get("units")) for x in (*axes, variable)]
    *names, title = (_text(name) + (f" [{_text(unit)}]" if unit else "") for name, unit in headers)
    return from_rows(label, names, spans, values, variances, title=title)


def _span(cell: dict[str, Any]) -> tuple[float, float]:
    if "low" in cell and "high" in cell:
        low, high = (_text(cell[key]).lower().replace(".inf", "inf") for key in ("low", "high"))
        return float(low), float(high)
    return span_of(_text(cell["value"]))


def _variance(cell: dict[str, Any], value: float) -> float:
    def size(error: Any) -> float:
        text = _text(error) or "0"
        return abs(float(text.removesuffix("%")) * (value / 100 if text.endswith("%") else 1))

    errors = [] if np.isnan(value) else cell.get("errors") or []
    chosen = [errors[k] for k in statistical_errors([_text(x.get("label", "")) for x in errors])]
    sides = [[x["symerror"]] if "symerror" in x else x["asymerror"].values() for x in chosen]
    return sum(fmean(map(size, pair)) ** 2 for pair in sides)
