"""Numbers with their units and errors, in the tables that a report prints and exports."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from impaqmd.labels import Labels, literal

BAND = "95% band"
REACTION = re.compile(r"\b(\d+)([A-Z][a-z]?) ?\+ ?(\d+)([A-Z][a-z]?)\b")  # Such as 58Ni+64Ni.
_TINY = 1e-4  # A smaller number is written with a power of ten.
_ROUNDING = 1e-7  # A smaller relative error is no more than the rounding of single precision.
_TWO_DIGITS_BELOW = 3.55  # An error that starts lower keeps two digits, by the PDG's rule.


@dataclass(frozen=True, eq=False)
class Quantity:
    """A column of numbers, with NaN where there is none, or of names.

    Its heading is the user's label, the `symbol` or the `column`, and then the `words`.
    """

    name: str
    values: NDArray[Any]
    words: str = ""
    symbol: str = ""  # In TeX's mathematics. All other text is shown as it is.
    unit: str = ""
    column: str = ""  # The user's column that these numbers are of, if any.
    spelt: str = ""  # Its heading where no symbol can be shown. Default: its name.
    errors: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Standard errors by their source, such as "stat". Two rows give them down, and then up."""
    band: NDArray[Any] | None = None  # The low and the high end of an interval, as two rows.
    band_name: str = BAND
    digits: int = 4  # The significant digits to show of a number that has no error.
    in_paper: bool = True  # Whether it is printed and typeset, or only archived.

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", np.asarray(self.values))

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind in "UO"

    @property
    def title(self) -> str:
        """Its heading and its unit in plain text."""
        words = "" if self.symbol and not self.column else f"{self.column} {self.words}".strip()
        return (words or self.spelt or self.name) + (f" [{self.unit}]" if self.unit else "")

    def heading(self, labels: Labels, plain: bool = False) -> tuple[str, str, str]:
        """Its name, its further words and its unit, as labels. A `plain` one has no symbol."""
        symbol = literal(self.name) if plain else f"${self.symbol}$"
        default = symbol if self.symbol else literal(self.column or self.words)
        name, unit = labels.name_and_unit(self.column or self.name, self.unit, default)
        return name, literal(self.words) if self.symbol or self.column else "", unit

    def uncertainties(self, kind: str = "band") -> dict[str, NDArray[Any]]:
        """What is shown after the values, by name, each as two rows: down and up.

        That is the "band", or the standard errors "apart", or their "total". A quantity that has
        only a band or only standard errors gives those.
        """
        if self.band is not None and (kind == "band" or not self.errors):
            return {self.band_name: np.subtract(self.band, self.values) * [[-1], [1]]}
        shape = 2, *self.values.shape
        errors = {source: np.broadcast_to(x, shape) for source, x in self.errors.items()}
        if kind == "total" and len(errors) > 1:
            return {"total": np.sqrt(np.nansum(np.square(list(errors.values())), axis=0))}
        return errors

    def cells(self, kind: str = "band", uneven: str = " +{up} -{down}") -> list[str]:
        """Each value with its `uncertainties`, as `with_errors` writes them."""
        if self.is_text:
            return list(map(str, self.values))
        errors = self.uncertainties(kind).values()
        return [
            with_errors(value, *(x[:, k] for x in errors), digits=self.digits, uneven=uneven)
            for k, value in enumerate(self.values.tolist())
        ]


@dataclass(frozen=True, eq=False)
class DataTable:
    """Quantities against an axis, whose values are points, names, or the rising edges of bins."""

    name: str
    description: str
    axis: Quantity
    columns: Sequence[Quantity]
    in_paper: bool = True  # Whether it is typeset, or only archived, as a long curve is.

    @property
    def binned(self) -> bool:
        return len(self.axis.values) > len(self.columns[0].values)

    def places(self, precision: int = 1) -> list[Any]:
        """The axis's values, rounded to this many more decimals than its smallest step needs."""
        if self.axis.is_text:
            return self.axis.cells()
        points = self.axis.values.astype(float)
        steps = np.diff(np.unique(points[np.isfinite(points)]))
        step = steps.min() if steps.size else np.abs(points).min(initial=1) or 1
        decimals = max(-math.floor(math.log10(step)), 0) + precision
        return [round(x, decimals) for x in points.tolist()]

    def row_names(self, between: str = "-") -> list[str]:
        """The point, the name or the bin of each row. A bin around one whole number goes by it."""
        edges = self.axis.values
        if self.binned and np.array_equal(edges, np.floor(edges[0]) + 0.5 + np.arange(len(edges))):
            return [f"{edge + 0.5:z.0f}" for edge in edges[:-1]]
        names = [x if isinstance(x, str) else f"{x:z.15g}" for x in self.places(2 - self.binned)]
        between = " to " if any(name.startswith("-") for name in names) else between
        return [between.join(ends) for ends in pairwise(names)] if self.binned else names

    def caption(self, labels: Labels) -> str:
        """Its description as a label, in which the user's columns have their labels too."""
        columns = {x.column for x in (self.axis, *self.columns)} - {""}
        words = re.split(r"(\w+)", self.description)
        return "".join(labels.name_and_unit(x)[0] if x in columns else literal(x) for x in words)

    def text(self) -> list[list[str]]:
        """A header and rows of text, for a `Section`."""
        shown = [column for column in self.columns if column.in_paper]
        rows = zip(self.row_names(), *(column.cells() for column in shown), strict=True)
        return [[x.title for x in (self.axis, *shown)], *map(list, rows)]

    def flat(self, rename: Callable[[str], str] = str) -> dict[str, Quantity]:
        """All that it holds as plain columns: the axis or its edges, and each column's parts."""
        axis, x = self.axis, self.axis.values
        edges = [Quantity(f"{axis.name}_from", x[:-1]), Quantity(f"{axis.name}_to", x[1:])]
        named: dict[str, Quantity] = {}
        for column in [*(edges if self.binned else [axis]), *self.columns]:
            name = rename(column.name)
            while name in named:
                name += f"_{len(named)}"
            named[name] = column
            parts = {} if column.band is None else {"low": column.band[0], "high": column.band[1]}
            if column.errors:
                (total,) = column.uncertainties("total").values()
                parts["error"] = total.mean(axis=0)
            if len(column.errors) > 1:
                parts |= {key: x.mean(axis=0) for key, x in column.uncertainties("apart").items()}
            for part, values in parts.items():
                named[f"{name}_{rename(part)}"] = replace(
                    column, values=values, band=None, errors={}
                )
        return named

    def rows(self) -> list[dict[str, Any]]:
        return rows_of(**{name: x.values for name, x in self.flat().items()})


def rows_of(**columns: Any) -> list[dict[str, Any]]:
    """A table's rows, from columns that are broadcast against each other."""
    cells = (x.ravel().tolist() for x in np.broadcast_arrays(*columns.values()))
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def with_errors(
    value: float, *errors: ArrayLike, digits: int = 4, uneven: str = " +{up} -{down}"
) -> str:
    """A number with as many digits as its errors allow. An error may be a pair: down and up.

    >>> with_errors(1.23456, 0.0432), with_errors(1.23456, 0.011, [0.1, 0.25])
    ('1.23 ± 0.04', '1.23 ± 0.01 +0.25 -0.10')
    """
    if not math.isfinite(value):
        return "-"
    pairs = np.abs([np.broadcast_to(error, 2) for error in errors], dtype=float).reshape(-1, 2)
    pairs[~np.isfinite(pairs)] = np.nan
    sizes = pairs.max(axis=1)
    if not (sizes := sizes[sizes > _ROUNDING * abs(value)]).size:
        text = f"{value:z#.{max(digits, len(f'{abs(value):.0f}'))}g}".rstrip(".")
        return f"{value:z.15g}" if float(text) == value else text
    if (largest := max(abs(value), sizes.max())) < _TINY:
        power = math.floor(math.log10(largest))
        scaled = with_errors(value / 10.0**power, *pairs / 10.0**power, uneven=uneven)
        return f"({scaled})e{power}"
    power = math.floor(math.log10(sizes.max()))
    two_digits = sizes.max() < _TWO_DIGITS_BELOW * 10.0**power or sizes.min() < 10.0**power
    decimals = int(two_digits) - power

    def written(number: float) -> str:
        return f"{round(float(number), decimals):z.{max(decimals, 0)}f}"

    text = written(value)
    for pair in pairs:
        down, up = map(written, np.maximum(pair, 10.0**-decimals * (pair.max() > 0) * (pair > 0)))
        text += f" ± {up}" if down == up else uneven.format(up=up, down=down)
    return text.replace("nan", "?")


def class_name(low: float, high: float) -> str:
    """A class by its percentiles. Those near a whole number go by it.

    >>> class_name(4.93, 10.2), class_name(0, 2.5)
    ('5-10%', '0-2.5%')
    """
    width, ends = high - low, []
    for end in low, high:
        near = min(0.35 if end < 15 else 0.5, 0.07 * width)
        ends.append(round(end, 0 if abs(end - round(end)) <= near else 1 if width > 0.5 else 3))
    return f"{ends[0]:zg}-{ends[1]:zg}%"
