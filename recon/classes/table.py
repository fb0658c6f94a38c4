"""Centrality classes as a table that prints, draws and saves itself.

A reconstruction and a calibrated model both give their classes in this form.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from impaqmd.files.btable import write_b_table
from impaqmd.labels import Labels
from impaqmd.quantities import DataTable, Quantity, class_name
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95, Band
from impaqmd.recon.kernel.geometry import Distribution
from impaqmd.report import Printable, Section

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MOMENTS = {"b_mean": ("mean b", r"\langle b\rangle"), "b_std": ("width", r"\sigma_b")}
"""What every class has, with its heading in plain text and its symbol."""
GEOMETRY = {
    "n_part_mean": ("Npart", r"\langle N_\mathrm{part}\rangle"),
    "n_coll_mean": ("Ncoll", r"\langle N_\mathrm{coll}\rangle"),
    "overlap_mean": ("T_AA", r"\langle T_{AA}\rangle"),
    "eccentricity_2_mean": ("eccentricity 2", r"\langle\varepsilon_2\rangle"),
    "eccentricity_3_mean": ("eccentricity 3", r"\langle\varepsilon_3\rangle"),
}
"""What a class also has if the nuclei are known."""
_HEADINGS = {
    **MOMENTS,
    **GEOMETRY,
    "fraction": ("share", r"\sigma/\sigma_{100\%}"),
    "c_b_mean": ("mean c_b", r"\langle c_b\rangle"),
    "wasserstein": ("Wasserstein distance", "W_1"),
}
_ESTIMATES = ("c_b_mean", "sharp_b_mean", "sharp_b_std")
_SCORES = ("true_b_mean", "true_b_std", "wasserstein", "sharp_wasserstein")
_PREFIXES = {"cross_check_": "Bayesian", "sharp_": "sharp cut", "true_": "true"}
"""The words for a column that starts with one of these, and has the symbol of its rest."""
_SHOWN = ("cut", *MOMENTS, "true_b_mean", "true_b_std")  # The columns that are printed.
_LEGEND_COLUMNS = 3
_MOST_NAMED = 12  # A legend has room for this many classes.


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CentralityClass(Printable):
    """One class. Lengths are in the result's `b_unit`, and bands are 95% ranges.

    A trained model's classes have only their share, the moments of b with their bands, and a
    `density`.
    """

    stored_compactly: ClassVar[bool] = True

    fraction: float
    """Its share of the 100%."""
    percentiles: Sequence[float]
    """Where it starts and ends, as achieved."""
    b_mean: float
    b_std: float
    b_mean_band: Sequence[float]
    b_std_band: Sequence[float]
    band_terms: dict[str, dict[str, Sequence[float]]]
    """For each quantity with a band, how far each source of uncertainty moves it down and up."""
    c_b_mean: float | None = None
    """The mean of the centrality c_b, which is the share of collisions with a smaller b."""
    centroid: Sequence[float] = ()
    """Eq. 14: the mean of each observable."""
    cut: float | None
    """For classes on one observable: its last value on the peripheral side, if it has one."""
    pile_up: float = 0.0
    """The share of its events that are two collisions. Its b is that of the others."""
    sharp_b_mean: float | None = None
    """By the sharp cut of Cavata, which neglects all fluctuations."""
    sharp_b_std: float | None = None
    n_part_mean: float | None = None
    """The number of participants. This and the next four need the nuclei."""
    n_part_mean_band: Sequence[float] | None = None
    n_coll_mean: float | None = None
    """The number of collisions between nucleons."""
    n_coll_mean_band: Sequence[float] | None = None
    overlap_mean: float | None = None
    """The nuclear overlap function T_AA [1/mb]."""
    overlap_mean_band: Sequence[float] | None = None
    eccentricity_2_mean: float | None = None
    eccentricity_2_mean_band: Sequence[float] | None = None
    eccentricity_3_mean: float | None = None
    eccentricity_3_mean_band: Sequence[float] | None = None
    cross_check: dict[str, float] | None = None
    """After a Glauber fit: `b_mean`, `b_std`, `n_part_mean` and so on by the Bayesian method."""
    true_b_mean: float | None = None
    true_b_std: float | None = None
    wasserstein: float | None = None
    """The area between the reconstructed and the true cumulative distribution."""
    sharp_wasserstein: float | None = None
    acceptance: Array = field(default_factory=lambda: np.empty(0))
    """P(class | c_b) at the kernel's nodes: all that Eq. 18 needs, with any blur."""
    density: Array
    """P(b | class) at the result's `b`."""
    density_range: Array = field(default_factory=lambda: np.empty(0))
    """Shape (2, points): its envelope over the acceptable fits, blurs and edges."""
    true_density: Array | None = None
    """In even bins over the result's `b`."""

    @classmethod
    def of(cls, band: Band, **fields: Any) -> Self:
        """From the `band` around its mean b and its width, and its other `fields`."""
        bands = {name: band[k] for k, name in enumerate(MOMENTS)}
        return cls(**_band_fields(bands, {}), **fields)

    @property
    def name(self) -> str:
        """Its centrality, such as "0-5%"."""
        return class_name(*self.percentiles)

    def band(self, name: str) -> Band:
        """One of its quantities, such as "b_mean", with the terms of its band."""
        return Band(getattr(self, name), **self.band_terms[name])

    def with_band(self, name: str, band: Band) -> Self:
        return replace(self, **_band_fields({name: band}, self.band_terms))

    def summary(self) -> list[Section]:
        table = [["field", "value"]]
        for name, value in vars(self).items():
            if isinstance(value, float | list | tuple) and np.size(value):
                table.append([name, ", ".join(f"{x:.4g}" for x in np.ravel(value))])
        return [Section("Centrality class", table=table)]


def _band_fields(bands: dict[str, Band], earlier_terms: dict[str, Any]) -> dict[str, Any]:
    """The fields of a class that hold these quantities, none of which can be negative."""
    fields: dict[str, Any] = {"band_terms": dict(earlier_terms)}
    for name, band in bands.items():
        fields[name] = float(band.centre)
        fields[f"{name}_band"] = band.ends(least=0).tolist()
        fields["band_terms"][name] = {source: x.tolist() for source, x in band.terms.items()}
    return fields


def means_and_widths(distributions: Sequence[Distribution]) -> Array:
    """The centre of a band of classes, of shape (2: mean and width, classes)."""
    return np.array([[item.mean, item.std] for item in distributions]).T


class ClassTable(Printable, list[CentralityClass]):
    """Classes, the most central first: a list that prints as their table.

    Their densities are given at the points `b`, in the `unit` "fm" or "b_max". Their centroids are
    those of the `observables`.
    """

    def __init__(
        self,
        classes: Iterable[CentralityClass],
        b: Array | Sequence[float] = (),
        unit: str = "fm",
        observables: Sequence[str] = (),
        has_pile_up: bool = False,
    ) -> None:
        super().__init__(classes)
        self.b, self.unit, self.observables = np.asarray(b), unit, observables
        self.has_pile_up = has_pile_up

    @property
    def percentiles(self) -> Array:
        """Where the classes start, and where the last ends, as achieved."""
        return np.array([self[0].percentiles[0], *(item.percentiles[1] for item in self)])

    def rows(self) -> list[dict[str, Any]]:
        """Every number of every class, as in classes.csv. Columns that none has are left out."""
        rows = []
        for k, item in enumerate(self):
            start, end = item.percentiles
            row: dict[str, Any] = {"class": k, "fraction": item.fraction}
            row |= {"percentile_from": start, "percentile_to": end, "cut": item.cut}
            for name in (*MOMENTS, *GEOMETRY):
                low, high = getattr(item, f"{name}_band") or (None, None)
                row |= {name: getattr(item, name), f"{name}_low": low, f"{name}_high": high}
            row |= {"b_unit": self.unit, "pile_up": item.pile_up if self.has_pile_up else None}
            row |= {name: getattr(item, name) for name in (*_ESTIMATES, *_SCORES)}
            row |= {f"cross_check_{name}": x for name, x in (item.cross_check or {}).items()}
            centroid = zip(self.observables, item.centroid, strict=True)
            rows.append(row | {f"centroid_{name}": value for name, value in centroid})
        filled = {key for row in rows for key, value in row.items() if value is not None}
        return [{key: value for key, value in row.items() if key in filled} for row in rows]

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows())

    def write_densities(self, folder: Path) -> None:
        heading = "b_fm" if self.unit == "fm" else "b_over_b_max"
        for k, item in enumerate(self):
            write_b_table(folder / f"class_{k}.csv", self.b, item.density, heading)

    def summary(self) -> Sequence[Section]:
        return [Section("", table=self.moments_text())]

    def quantity(self, name: str) -> Quantity:
        """A column of classes.csv, with its symbol, its unit and its errors."""
        prefix = next((start for start in _PREFIXES if name.startswith(start)), "")
        rest, words = name.removeprefix(prefix), _PREFIXES.get(prefix, "")
        heading, symbol = _HEADINGS.get(rest, (name, ""))
        lengths = dict.fromkeys((*MOMENTS, "wasserstein"), self.unit)
        plain = Quantity(
            name,
            np.array([row[name] for row in self.rows()], float),
            words,
            symbol,
            (lengths | {"overlap_mean": "1/mb"}).get(rest, ""),
            spelt=f"{words} {heading}".strip(),
            digits={"cut": 10, "b_mean": 4}.get(rest, 3),
            in_paper=name in ("cut", "pile_up"),
        )
        if name not in self[0].band_terms:
            return plain
        whole = np.transpose([item.band(name).errors for item in self])
        systematic = np.transpose([item.band(name).without("statistics").errors for item in self])
        statistical = np.sqrt((whole**2 - systematic**2).clip(0))
        parts = {"stat": statistical, "syst": systematic}
        errors = {source: part / Z95 for source, part in parts.items() if part.any()}
        band = np.transpose([getattr(item, f"{name}_band") for item in self])
        return replace(plain, errors=errors, band=band, in_paper=True)

    def data_table(self) -> DataTable:
        """Every number of every class, against the centrality."""
        ends = {f"{name}_{end}" for name in self[0].band_terms for end in ("low", "high")}
        others = {"class", "percentile_from", "percentile_to", "b_unit", *ends}
        columns = [self.quantity(name) for name in self.rows()[0] if name not in others]
        axis = Quantity("centrality", self.percentiles, "Centrality", unit="%")
        return DataTable("classes", "The centrality classes, most central first.", axis, columns)

    def text(self, names: Iterable[str], prefix: str = "") -> list[list[str]]:
        """Those of these columns that the classes have after a `prefix`, as a header and rows."""
        present = [name for name in names if self and prefix + name in self.rows()[0]]
        return self._with_names(
            {self.quantity(name).title: self.quantity(prefix + name).cells() for name in present}
        )

    def moments_text(self) -> list[list[str]]:
        """Each class's mean b and width with their bands."""
        return self.text(_SHOWN if self.unit == "fm" else (*_SHOWN, "c_b_mean"))

    def band_terms_text(self) -> list[list[str]]:
        """The larger side of each term of the bands, for the mean b and for the width."""
        columns = defaultdict[str, list[str]](list)
        for item in self:
            for name, of_mean in item.band_terms["b_mean"].items():
                of_width = item.band_terms["b_std"][name]
                columns[name.replace("_", " ")].append(f"{max(of_mean):.2f} / {max(of_width):.2f}")
        return self._with_names(columns)

    def _with_names(self, columns: dict[str, list[str]]) -> list[list[str]]:
        """A header and a row for each class, which starts with its number and its centrality."""
        rows = zip(self, *columns.values(), strict=True)
        cells = [[str(k), item.name, *row] for k, (item, *row) in enumerate(rows)]
        return [["class", "centrality", *columns], *cells] if columns else []

    def b_label(self, label: Labels) -> str:
        return label("b", "fm", "$b$") if self.unit == "fm" else r"$b/b_\mathrm{max}$"

    def draw(self, axes: "Axes", label: Labels | None = None) -> None:
        """P(b | class), with its envelope and the known b where there are any."""
        from impaqmd.style import GREY, colour

        b, last_b, handles = self.b, 0.0, []
        for k, item in enumerate(self):
            shade = colour(k, len(self))
            if item.density_range.size:
                axes.fill_between(b, *item.density_range, color=shade, alpha=0.2, linewidth=0)
            handles += axes.plot(b, item.density, color=shade, label=item.name)
            last_b = max(last_b, b[item.density > 0.002 * item.density.max()][-1])
            if (true := item.true_density) is not None:
                centres = (np.arange(len(true)) + 0.5) * b[-1] / len(true)
                shown = true > 0.004 * true.max()
                axes.plot(centres[shown], true[shown], "o", color=shade, markerfacecolor="white")
        title = f"{_MOST_NAMED} of the {len(self)} classes" if len(self) > _MOST_NAMED else None
        named = np.linspace(0, len(self) - 1, min(len(self), _MOST_NAMED)).round()
        handles = [handles[int(k)] for k in named]
        if any(item.true_density is not None for item in self):
            handles += axes.plot([], "o", color=GREY, markerfacecolor="white", label="true")
        axes.legend(handles=handles, title=title, loc="upper center", ncols=_LEGEND_COLUMNS)
        rows = -(-len(handles) // _LEGEND_COLUMNS) + bool(title)
        top = axes.get_ylim()[1] / (1 - 0.07 * rows)  # The legend stands clear of the curves.
        axes.set(xlim=(0, 1.02 * (last_b or b[-1])), xlabel=self.b_label(label or Labels()))
        axes.set(ylim=(0, top), ylabel="d$P$/d$b$" + (" [1/fm]" if self.unit == "fm" else ""))
