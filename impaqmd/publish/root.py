"""A ROOT file: for each table, a folder with a tree, and with histograms if the table is binned."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from impaqmd.labels import Labels, pieces
from impaqmd.quantities import DataTable, Quantity
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95
from impaqmd.recon.result.result import Result
from impaqmd.recon.result.tables import observable
from impaqmd.report import Report


def write_root(report: Report, path: Path) -> None:
    import uproot

    # uproot would read a name with a colon as a URL.
    with path.open("w+b") as stream, uproot.recreate(stream) as file:
        rules = report.class_rules() if isinstance(report, Result) else []
        file["about"] = "\n".join([*report.about(), *rules]).encode("utf-8", "replace").decode()
        for folder, table in by_identifier(report.data_tables()).items():
            columns = table.flat(identifier)
            for name, column in list(columns.items())[2:] if table.binned else ():
                if not column.is_text:
                    file[f"{folder}/{name}"] = _histogram([table.axis], column, report.label)
            types = {name: str if x.is_text else np.float64 for name, x in columns.items()}
            branches = {name: x.values.astype(types[name]) for name, x in columns.items()}
            file.mktree(f"{folder}/table", types).extend(branches)
        if isinstance(report, Result):
            file.update(_planes(report))


def identifier(text: str) -> str:
    """What C++ and ROOT can have of `text` in a name."""
    return "_".join(re.findall(r"[A-Za-z0-9]+", text))[:60] or "x"


def by_identifier(tables: Iterable[DataTable]) -> dict[str, DataTable]:
    """Each table under a name of its own that a folder or a file can have."""
    named: dict[str, DataTable] = {}
    for table in tables:
        name = identifier(table.name)
        while name in (*named, "about", "submission"):
            name += f"_{len(named)}"
        named[name] = table
    return named


def _planes(result: Result) -> dict[str, Any]:
    """The data and the fit in the first two observables, if there are two."""
    shown = result.diagnostics
    x, y, data, fit = shown.plane_x, shown.plane_y, shown.plane_contents, shown.plane_expected
    if x is None or y is None or data is None or fit is None:
        return {}
    axes = observable(result, x), observable(result, y, 1)
    # Weighted events have the same variance for each unit of content as in one dimension.
    spread = np.sqrt(data.clip(0) * (shown.errors**2).sum() / shown.contents.sum())
    planes = Quantity("data", data, errors={"stat": spread}), Quantity("fit", fit)
    return {f"spectrum/{x.name}_2d": _histogram(axes, x, result.label) for x in planes}


def _title(column: Quantity, labels: Labels) -> str:
    """ROOT draws titles as formulae, so the characters that would start one are left out."""
    name, words, unit = column.heading(labels, plain=True)
    label = f"{name} {words}".strip() + (f" [{unit}]" if unit else "")
    title = "".join(text for text, _ in pieces(label))
    return re.sub(r"[#\\{}^;@]", " ", title.encode("utf-8", "replace").decode())


def _histogram(axes: Sequence[Quantity], column: Quantity, labels: Labels) -> Any:
    """A TH1D or TH2D. A bin that has no value is empty, and an endless one is an overflow.

    It always stores variances, since ROOT would else take the root of a content for its error.
    """
    from uproot.writing.identify import to_TAxis, to_TH1x, to_TH2x

    root_axes, padding = {}, []
    for letter, axis in zip("xy", axes, strict=False):
        edges = np.ascontiguousarray(axis.values[np.isfinite(axis.values)], ">f8")
        padding.append(np.isfinite(axis.values[[0, -1]]).astype(int))
        root_axes[f"f{letter.upper()}axis"] = to_TAxis(
            f"{letter}axis", _title(axis, labels), len(edges) - 1, edges[0], edges[-1], edges
        )

    def stored(bins: Array) -> Array:
        return np.pad(np.nan_to_num(bins), padding).ravel("F").astype(">f8")

    errors = 0 * column.values
    for name, moves in column.uncertainties("total").items():
        errors = moves.mean(axis=0) / (Z95 if name == column.band_name else 1)
    data, variances = stored(column.values), stored(errors**2)
    # With sums of zero, ROOT finds a histogram's mean and width from its bins.
    make, sums = (to_TH1x, [0.0] * 4) if len(axes) == 1 else (to_TH2x, [0.0] * 7)
    entries = float(np.abs(data).sum())
    return make(None, _title(column, labels), data, entries, *sums, variances, **root_axes)
