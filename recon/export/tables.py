"""What every export holds: the result's numbers as tables, and the words that go with them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.result.result import Result
from impaqmd.version import __version__

_LENGTH = "length"
_SYMBOLS = {  # And units, of the columns of the classes. Any other column goes by its name.
    "fraction": (r"\sigma/\sigma_{100\%}", ""),
    "b_mean": (r"\langle b\rangle", _LENGTH),
    "b_std": (r"\sigma_b", _LENGTH),
    "c_b_mean": (r"\langle c_b\rangle", ""),
    "n_part_mean": (r"\langle N_\mathrm{part}\rangle", ""),
    "n_coll_mean": (r"\langle N_\mathrm{coll}\rangle", ""),
    "overlap_mean": (r"\langle T_{AA}\rangle", "1/mb"),
    "eccentricity_2_mean": (r"\langle\varepsilon_2\rangle", ""),
    "eccentricity_3_mean": (r"\langle\varepsilon_3\rangle", ""),
    "wasserstein": ("W_1", _LENGTH),
}
_KINDS = {"cross_check_": "Bayesian", "sharp_": "sharp cut", "true_": "true"}
"""The words for a column that starts with one of these, and else has the symbol of its rest."""


@dataclass(frozen=True)
class Quantity:
    """Numbers, with NaN where there is none. Its name, words and unit may hold a user's text."""

    name: str
    values: Array
    words: str = ""
    symbol: str = ""  # In TeX's mathematics. It comes before the words.
    unit: str = ""
    band: Array | None = None  # Its ends, of shape (2, values).
    errors: Array | None = None  # Standard errors.


@dataclass(frozen=True)
class ExportTable:
    """Columns against an axis."""

    name: str
    description: str
    axis: Quantity  # Its values rise. If the table is binned, they are the edges.
    columns: Sequence[Quantity]

    @property
    def binned(self) -> bool:
        return len(self.axis.values) > len(self.columns[0].values)

    def branches(self, name: str) -> list[Quantity]:
        """The axis, or the two edges of its bins under this `name`, and then the columns."""
        x = self.axis.values
        edges = [Quantity(f"{name}_from", x[:-1]), Quantity(f"{name}_to", x[1:])]
        return [*(edges if self.binned else [self.axis]), *self.columns]


def identifier(text: str) -> str:
    """What C++ and ROOT can have of `text` in a name."""
    return "_".join(re.findall(r"[A-Za-z0-9]+", text))[:60] or "x"


def flat(columns: Sequence[Quantity]) -> dict[str, Quantity]:
    """Each column, and each end of its band as a column, under an `identifier` of its own."""
    named: dict[str, Quantity] = {}
    for column in columns:
        name = identifier(column.name)
        while name in named:
            name += f"_{len(named)}"
        named[name] = column
        if column.band is not None:
            named[f"{name}_low"] = replace(column, values=column.band[0], band=None)
            named[f"{name}_high"] = replace(column, values=column.band[1], band=None)
    return named


def band_name(result: Result) -> str:
    return "range" if result.method == "paper" else "95% band"


def statements(result: Result) -> list[str]:
    """What a reader of the classes must know."""
    select = result.options.get("select")
    chosen = [f"The classes are of the events that pass the selection {select}."] if select else []
    bands = [*result.band_statements(), *result.geometry_statements()]
    return [*result.headline(), *chosen, *bands, *result.notes]


def origin(result: Result) -> list[str]:
    """The command and the inputs that made the result."""
    lines = [f"Exported by impaqmd {__version__}."]
    if made := result.provenance:
        lines.append(f"Command: {made.command}")
        for x in made.inputs:
            lines.append(f"Input: {x.name}, {x.size} bytes, SHA-256 {x.sha256 or 'not computed'}")
        lines.append(f"SHA-256 of the values that were read: {made.values_sha256}")
    return lines


def classes(result: Result) -> ExportTable:
    """Every number in the result's own table of classes, against the centrality."""
    rows, columns = result.class_table.rows(), []
    names = [name for name in rows[0] if name not in ("class", "b_unit")]
    numbers = {name: np.array([row[name] for row in rows], float) for name in names}
    edges = np.r_[numbers.pop("percentile_from")[0], numbers.pop("percentile_to")]
    for name in names:
        if name not in numbers:
            continue
        column = _class_column(result, name, numbers[name])
        if name in result.classes[0].band_terms:
            ends = [numbers.pop(f"{name}_low"), numbers.pop(f"{name}_high")]
            column = replace(column, band=np.array(ends))
        columns.append(column)
    axis = Quantity("centrality", edges, "Centrality", unit="%")
    return ExportTable("classes", "The centrality classes, most central first.", axis, columns)


def _class_column(result: Result, name: str, values: Array) -> Quantity:
    if name == "cut":
        first = observable(result, values)
        side = "up to" if result.usable_classifier().rising else "down to"
        return replace(first, name=name, words=f"{first.words} {side}")
    if (rest := name.removeprefix("centroid_")) != name:
        unit = result.units[list(result.observables).index(rest)]
        return Quantity(name, values, f"mean {rest}", unit=unit)
    kind = next((start for start in _KINDS if name.startswith(start)), "")
    if name.removeprefix(kind) not in _SYMBOLS:
        return Quantity(name, values, name.replace("_", " "))
    symbol, unit = _SYMBOLS[name.removeprefix(kind)]
    unit = result.b_unit if unit == _LENGTH else unit
    return Quantity(name, values, _KINDS.get(kind, ""), symbol, unit)


def observable(result: Result, values: Array, k: int = 0, *, raw: bool = False) -> Quantity:
    name = result.observables[k]
    words = f"corrected {name}" if result.correction and not raw else name
    return Quantity(name, values, words, unit=result.units[k])


def tables(result: Result) -> Iterator[ExportTable]:
    """The classes, their distributions of b, the spectrum, and what gives an event its place."""
    yield classes(result)

    columns, unit = [], f"1/{result.b_unit}"
    for k, item in enumerate(result.classes):
        density, band = ((x[..., 1:] + x[..., :-1]) / 2 for x in (item.density, item.density_range))
        words = "{:.1f}-{:.1f}%".format(*item.percentiles)
        columns.append(Quantity(f"class_{k}", density, words, "dP/db", unit, band))
    text = "Each class's distribution of b. Its band is the envelope of the acceptable fits."
    yield ExportTable("b", text, Quantity("b", result.b, symbol="b", unit=result.b_unit), columns)

    shown = result.diagnostics
    step = -1 if shown.edges[0] > shown.edges[-1] else 1
    counts, errors, fit = (x[::step] for x in (shown.contents, shown.errors, shown.expected))
    width, per = np.abs(np.diff(shown.edges[::step])), "per unit of the observable"
    columns = [
        Quantity("counts", counts, "events in the bin", errors=errors),
        Quantity("data", counts / width, f"events {per}", errors=errors / width),
        Quantity("fit", fit / width, f"fitted events {per}"),
    ]
    text = "The spectrum of the first observable, and its fit."
    yield ExportTable("spectrum", text, observable(result, shown.edges[::step]), columns)

    assert result.ranking is not None
    x, percent = result.ranking.percentiles
    text = "The share of all collisions on the central side of the first observable."
    column = Quantity("percentile", percent, "centrality", unit="%")
    yield ExportTable("percentiles", text, observable(result, x), [column])
    if result.ranking.weights is not None:
        x, weight = result.ranking.weights
        text = "The weight that makes up for the events that the trigger lost."
        column = Quantity("weight", weight, "trigger weight")
        yield ExportTable("trigger_weights", text, observable(result, x, raw=True), [column])
    for k, factor in enumerate(result.correction.factors if result.correction else ()):
        gains = zip(result.observables, factor.gains, factor.errors, strict=True)
        columns = [Quantity(f"gain_{x}", y, f"gain of {x}", errors=error) for x, y, error in gains]
        text = f"The gains against {factor.column}, by which the observables are divided."
        axis = Quantity(factor.column, factor.points, factor.column)
        yield ExportTable(f"gains_{k}", text, axis, columns)
