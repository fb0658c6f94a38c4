"""Centrality classes as a table that prints, draws and saves itself.

A reconstruction and a calibrated model both give their classes in this form.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from impaqmd.files.btable import write_b_table
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Band
from impaqmd.recon.kernel.geometry import Distribution
from impaqmd.report import Printable, Section

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MOMENTS = {"b_mean": "mean b", "b_std": "width"}  # What every class has, with its heading.
GEOMETRY = {
    "n_part_mean": ("Npart", 1),
    "n_coll_mean": ("Ncoll", 1),
    "overlap_mean": ("T_AA [1/mb]", 3),
    "eccentricity_2_mean": ("eccentricity 2", 3),
    "eccentricity_3_mean": ("eccentricity 3", 3),
}
"""What a class also has if the nuclei are known, with its heading and the decimals to show."""
_ESTIMATES = ("c_b_mean", "sharp_b_mean", "sharp_b_std")
_SCORES = ("true_b_mean", "true_b_std", "wasserstein", "sharp_wasserstein")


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
    def span(self) -> str:
        """Its percentiles, as text."""
        return "{:.1f}-{:.1f}".format(*self.percentiles)

    def band(self, name: str) -> Band:
        """One of its quantities, such as "b_mean", with the terms of its band."""
        return Band(getattr(self, name), **self.band_terms[name])

    def with_band(self, name: str, band: Band) -> Self:
        """The class with a new value and band of one quantity."""
        return replace(self, **_band_fields({name: band}, self.band_terms))

    def with_ends(self, name: str, decimals: int) -> str:
        """A quantity and the ends of its band, as text."""
        low, high = getattr(self, f"{name}_band")
        return f"{getattr(self, name):.{decimals}f} [{low:.{decimals}f}, {high:.{decimals}f}]"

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
        """A row for each class, as in classes.csv."""
        import pandas as pd

        return pd.DataFrame(self.rows())

    def write_densities(self, folder: Path) -> None:
        """A b table for each class, class_K.csv."""
        heading = "b_fm" if self.unit == "fm" else "b_over_b_max"
        for k, item in enumerate(self):
            write_b_table(folder / f"class_{k}.csv", self.b, item.density, heading)

    def summary(self) -> Sequence[Section]:
        return [Section("", table=self.moments_text())]

    def moments_text(self) -> list[list[str]]:
        """Each class's mean b and width with their bands, as a header and rows of text."""
        n, rows = 2 if self.unit == "fm" else 3, []
        for item in self:
            row = {"centrality %": item.span}
            if item.cut is not None:
                row["cut"] = f"{item.cut:g}"
            if self.unit != "fm":
                row["mean c_b"] = f"{item.c_b_mean:.{n}f}"
            row |= {heading: item.with_ends(name, n) for name, heading in MOMENTS.items()}
            if item.true_b_mean is not None:
                row["true mean"] = f"{item.true_b_mean:.{n}f}"
                row["true width"] = f"{item.true_b_std:.{n}f}"
            if item.sharp_b_mean is not None:
                row["sharp cut"] = f"{item.sharp_b_mean:.{n}f} / {item.sharp_b_std:.{n}f}"
            rows.append(row)
        return _text_table(rows)

    def geometry_text(self) -> list[list[str]]:
        """Each class's Npart and the like, with their bands. It is empty without the nuclei."""
        return _text_table(
            {heading: item.with_ends(name, n) for name, (heading, n) in GEOMETRY.items()}
            for item in self
            if item.n_part_mean is not None
        )

    def cross_check_text(self) -> list[list[str]]:
        """Each class by the Glauber fit, by the Bayesian method, and the first less the second."""
        shown = {name: (heading, 2) for name, heading in MOMENTS.items()}
        shown |= {name: GEOMETRY[name] for name in ("n_part_mean", "n_coll_mean")}

        def cell(ours: float, other: float, n: int) -> str:
            return f"{ours:.{n}f} / {other:.{n}f} ({ours - other:+z.{n}f})"

        return _text_table(
            {head: cell(getattr(item, x), item.cross_check[x], n) for x, (head, n) in shown.items()}
            for item in self
            if item.cross_check
        )

    def band_terms_text(self) -> list[list[str]]:
        """The larger side of each term of the bands, for the mean b and for the width."""
        terms = ((item.band_terms["b_mean"], item.band_terms["b_std"]) for item in self)
        return _text_table(
            {x.replace("_", "-"): f"{max(mean[x]):.3f} / {max(width[x]):.3f}" for x in mean}
            for mean, width in terms
        )

    @property
    def b_label(self) -> str:
        return "b [fm]" if self.unit == "fm" else "b / b_max"

    def draw(self, axes: "Axes") -> None:
        """P(b | class), with its envelope and the known b where there are any."""
        from impaqmd.style import GREY, colour

        b, last_b = self.b, 0.0
        for k, item in enumerate(self):
            shade, peak, top = colour(k, len(self)), item.density.argmax(), item.density
            if item.density_range.size:
                axes.fill_between(b, *item.density_range, color=shade, alpha=0.25, linewidth=0)
                top = item.density_range[1]
            axes.plot(b, item.density, color=shade, label=f"{item.span}%")
            axes.text(b[peak], 1.03 * top[peak], str(k), color=shade, ha="center")
            last_b = max(last_b, b[item.density > 0.002 * item.density.max()][-1])
            if (true := item.true_density) is not None:
                centres = (np.arange(len(true)) + 0.5) * b[-1] / len(true)
                shown = true > 0.004 * true.max()
                axes.plot(centres[shown], true[shown], "o", color=shade, markerfacecolor="white")
        per_length = " [1/fm]" if self.unit == "fm" else ""
        axes.set(xlabel=self.b_label, ylabel=f"P(b | class){per_length}")
        axes.set(xlim=(0, 1.02 * (last_b or b[-1])), ylim=(0, 1.22 * axes.get_ylim()[1]))
        if self and self[0].density_range.size:
            handles = axes.plot([], color=GREY, label="reconstructed")
            handles += axes.plot([], color=GREY, alpha=0.25, linewidth=6, label="range")
            if any(item.true_density is not None for item in self):
                handles += axes.plot([], "o", color=GREY, markerfacecolor="white", label="true")
            axes.legend(handles=handles, loc="upper left", ncols=3, columnspacing=1, handlelength=1)


def _text_table(rows: Iterable[dict[str, str]]) -> list[list[str]]:
    """A header and a numbered row for each class. A cell that a class lacks is left empty."""
    rows = list(rows)
    headings = list(max(rows, key=len, default=()))
    cells = [[str(k), *(row.get(x, "") for x in headings)] for k, row in enumerate(rows)]
    return [["class", *headings], *cells] if cells else []
