"""A HEPData submission, by the schemas 1.1.1: submission.yaml and a file for each table."""

import re
import tarfile
import time
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from impaqmd.labels import Labels, literal, pieces
from impaqmd.publish.root import by_identifier
from impaqmd.quantities import REACTION, DataTable, Quantity
from impaqmd.report import Report

_LOOK_ALIKE = str.maketrans("$\\<", "\uff04\uff3c\uff1c")
_LABELS = {"syst": "sys"}  # HEPData's own word.


def write_submission(report: Report, path: Path, errors: str) -> None:
    import yaml

    about = "\n".join(report.about())
    reactions = sorted({"{}{} {}{} --> X".format(*nuclei) for nuclei in REACTION.findall(about)})
    index: list[Any] = [{"comment": _text(literal(about))}]
    documents = {"submission.yaml": index}
    for name, table in by_identifier(report.data_tables()).items():
        keywords = {"phrases": ["Centrality", "Impact Parameter"], "reactions": list(reactions)}
        index.append(
            {
                "name": name.replace("_", " "),
                "description": _text(table.caption(report.label)),
                "keywords": [{"name": key, "values": x} for key, x in keywords.items() if x],
                "data_file": f"{name}.yaml",
            }
        )
        documents[f"{name}.yaml"] = [_data(table, report.label, errors)]
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    with tarfile.open(path, "w:gz") as archive:
        for file, parts in documents.items():
            content = yaml.dump_all(parts, Dumper=dumper, sort_keys=False, encoding="utf-8")
            member = tarfile.TarInfo(file)
            member.size, member.mtime = len(content), int(time.time())
            archive.addfile(member, BytesIO(content))


def _data(table: DataTable, labels: Labels, errors: str) -> dict[str, Any]:
    x = [_text(literal(x)) if isinstance(x, str) else x for x in table.places(precision=2)]
    bins = [{"low": low, "high": high} for low, high in pairwise(x)]
    places = bins if table.binned else [{"value": point} for point in x]
    return {
        "independent_variables": [{"header": _header(table.axis, labels), "values": places}],
        "dependent_variables": [
            {"header": _header(column, labels), "values": _values(column, errors)}
            for column in table.columns
        ],
    }


def _header(column: Quantity, labels: Labels) -> dict[str, str]:
    name, words, unit = map(_text, column.heading(labels))
    return {"name": f"{name} {words}".strip()} | ({"units": unit} if unit else {})


def _values(column: Quantity, errors: str) -> list[dict[str, Any]]:
    """A missing value is a dash, and HEPData refuses an error of zero."""
    if column.is_text:
        return [{"value": _text(literal(cell))} for cell in column.cells()]
    entries: list[dict[str, Any]] = [
        {"value": float(f"{x:.{max(column.digits, 7)}g}") if np.isfinite(x) else "-"}
        for x in column.values.astype(float)
    ]
    for source, moves in column.uncertainties(errors).items():
        for k in np.flatnonzero(np.isfinite(column.values + moves).all(axis=0) & moves.any(axis=0)):
            down, up = (float(f"{move:.3g}") for move in moves[:, k])
            size: dict[str, Any] = {"asymerror": {"minus": -down, "plus": up}}
            if down == up and source != column.band_name:
                size = {"symerror": up}
            entries[k].setdefault("errors", []).append(
                size | {"label": _LABELS.get(source, source)}
            )
    return entries


def _text(label: str) -> str:
    """HEPData's pages run formulae and HTML, so what would start either becomes a look-alike."""
    return "".join(
        f"${part.replace('<', '< ')}$"
        if is_mathematics
        else re.sub(r"[$\\]|<(?=[A-Za-z/!?])", lambda x: x[0].translate(_LOOK_ALIKE), part)
        for part, is_mathematics in pieces(label.encode("utf-8", "replace").decode())
    )
