"""A HEPData submission, by the schemas 1.1.1: submission.yaml and a file for each table."""

import re
import tarfile
import time
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from impaqmd.recon.export.tables import ExportTable, Quantity, band_name, origin, statements, tables
from impaqmd.recon.result.result import Result

_LOOK_ALIKE = str.maketrans("$\\<", "\uff04\uff3c\uff1c")


def write_submission(result: Result, path: Path) -> None:
    import yaml

    keywords = [{"name": "phrases", "values": ["Centrality", "Impact Parameter"]}]
    if result.glauber:
        nuclei = result.glauber.system.projectile.name, result.glauber.system.target.name
        keywords.append({"name": "reactions", "values": ["{} {} --> X".format(*nuclei)]})
    index: list[Any] = [{"comment": _text("\n".join([*statements(result), *origin(result)]))}]
    documents = {"submission.yaml": index}
    for table in tables(result):
        name, file = table.name.replace("_", " ").capitalize(), f"{table.name}.yaml"
        entry = {"name": "Distributions of b" if name == "B" else name, "data_file": file}
        keys = [dict(x, values=list(x["values"])) for x in keywords]  # Shared ones become aliases.
        index.append(entry | {"description": _text(table.description), "keywords": keys})
        band = band_name(result) if table.name == "classes" else "envelope"
        documents[file] = [_data(table, band)]
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    with tarfile.open(path, "w:gz") as archive:
        for file, parts in documents.items():
            content = yaml.dump_all(parts, Dumper=dumper, sort_keys=False, encoding="utf-8")
            member = tarfile.TarInfo(file)
            member.size, member.mtime = len(content), int(time.time())
            archive.addfile(member, BytesIO(content))


def _data(table: ExportTable, band: str) -> dict[str, Any]:
    x = [float(f"{value:.15g}") for value in table.axis.values]
    places = [{"low": a, "high": b} for a, b in pairwise(x)] if table.binned else None
    return {
        "independent_variables": [
            {"header": _header(table.axis), "values": places or [{"value": a} for a in x]}
        ],
        "dependent_variables": [
            {"header": _header(column), "values": _values(column, band)} for column in table.columns
        ],
    }


def _header(column: Quantity) -> dict[str, str]:
    name = " ".join(filter(None, (column.symbol and f"${column.symbol}$", _text(column.words))))
    return {"name": name} | ({"units": _text(column.unit)} if column.unit else {})


def _values(column: Quantity, band: str) -> list[dict[str, Any]]:
    """A missing value is a dash, and HEPData refuses an error of zero."""
    entries: list[dict[str, Any]] = []
    for k, value in enumerate(column.values):
        digits = 15 if column.name == "cut" else 7
        entries.append({"value": float(f"{value:.{digits}g}") if np.isfinite(value) else "-"})
        if column.band is not None and np.any(np.abs(ends := column.band[:, k] - value) > 0):
            minus, plus = (float(f"{end:.3g}") for end in ends)
            entries[-1]["errors"] = [{"asymerror": {"minus": minus, "plus": plus}, "label": band}]
        elif column.errors is not None and column.errors[k] > 0:
            error = float(f"{column.errors[k]:.3g}")
            entries[-1]["errors"] = [{"symerror": error, "label": "stat"}]
    return entries


def _text(text: str) -> str:
    """HEPData's pages run formulae and HTML, so what would start either becomes a look-alike."""
    text = text.encode("utf-8", "replace").decode()
    return re.sub(r"[$\\]|<(?=[A-Za-z/!?])", lambda match: match[0].translate(_LOOK_ALIKE), text)
