"""A ROOT file: for each table, a folder with a tree, and with histograms if the table is binned."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95
from impaqmd.recon.export.tables import Quantity, flat, observable, origin, statements, tables
from impaqmd.recon.result.result import Result


def write_root(result: Result, path: Path) -> None:
    import uproot

    # uproot would read a name with a colon as a URL.
    with path.open("w+b") as stream, uproot.recreate(stream) as file:
        about = "\n".join([*statements(result), *result.class_rules(), *origin(result)])
        file["about"] = about.encode("utf-8", "replace").decode()
        for table in tables(result):
            if table.binned:
                for name, column in flat(table.columns).items():
                    file[f"{table.name}/{name}"] = _histogram([table.axis], column)
            with_errors = [x for x in table.columns if x.errors is not None]
            errors = [Quantity(f"{x.name}_error", np.asarray(x.errors)) for x in with_errors]
            branches = flat(table.branches(table.axis.name) + errors).items()
            arrays = {name: np.ascontiguousarray(x.values, float) for name, x in branches}
            file.mktree(f"{table.name}/table", dict.fromkeys(arrays, np.float64)).extend(arrays)
        shown = result.diagnostics
        x, y, data, fit = shown.plane_x, shown.plane_y, shown.plane_contents, shown.plane_expected
        if not (x is None or y is None or data is None or fit is None):
            axes = observable(result, x), observable(result, y, 1)
            # Weighted events have the same variance for each unit of content as in one dimension.
            spread = np.sqrt(data.clip(0) * (shown.errors**2).sum() / shown.contents.sum())
            file["spectrum/data_2d"] = _histogram(axes, Quantity("data", data, errors=spread))
            file["spectrum/fit_2d"] = _histogram(axes, Quantity("fit", fit))


def _title(column: Quantity) -> str:
    """ROOT draws titles as formulae, so the characters that would start one are left out."""
    words = f"{column.name}, {column.words}" if column.symbol and column.words else column.words
    title = (words or column.name) + (f" [{column.unit}]" if column.unit else "")
    return re.sub(r"[#\\{}^;@]", " ", title.encode("utf-8", "replace").decode())


def _histogram(axes: Sequence[Quantity], column: Quantity) -> Any:
    """A TH1D or TH2D. A bin that has no value is empty, and an endless one is an overflow.

    It always stores variances, since ROOT would else take the root of a content for its error.
    """
    from uproot.writing.identify import to_TAxis, to_TH1x, to_TH2x

    root_axes, padding = {}, []
    for letter, axis in zip("xy", axes, strict=False):
        edges = np.ascontiguousarray(axis.values[np.isfinite(axis.values)], ">f8")
        padding.append(np.isfinite(axis.values[[0, -1]]).astype(int))
        root_axes[f"f{letter.upper()}axis"] = to_TAxis(
            f"{letter}axis", _title(axis), len(edges) - 1, edges[0], edges[-1], edges
        )

    def stored(bins: Array) -> Array:
        return np.pad(np.nan_to_num(bins), padding).ravel("F").astype(">f8")

    errors = 0 * column.values if column.band is None else np.ptp(column.band, axis=0) / (2 * Z95)
    data = stored(column.values)
    variances = stored((errors if column.errors is None else column.errors) ** 2)
    # With sums of zero, ROOT finds a histogram's mean and width from its bins.
    make, sums = (to_TH1x, [0.0] * 4) if len(axes) == 1 else (to_TH2x, [0.0] * 7)
    entries = float(np.abs(data).sum())
    return make(None, _title(column), data, entries, *sums, variances, **root_axes)
