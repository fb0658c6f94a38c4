"""What `impaqmd.flow` returns: its numbers and tables, as text, as figures and as a report."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from impaqmd.errors import InputError
from impaqmd.quantities import DataTable, Quantity, with_errors
from impaqmd.report import Plot, Report, Section

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from impaqmd.style import Ax

_SHOWN = {  # The columns that are printed and exported: their plain names, symbols and units.
    "resolution_1": ("resolution", "R_1", ""),
    "v1_slope": ("v1 slope", "dv_1/dy_0", ""),
    "v1": ("v1", "v_1", ""),
    "v2": ("v2", "v_2", ""),
    "px_slope": ("px/A slope", "d(p_x/A)/dy_0", "MeV/c"),
}
_Y0 = "y0 is the rapidity in the centre-of-mass frame, over the projectile's."
_ISOTOPE = re.compile(r"^(\d+)([A-Za-z]+)$")
_LARGEST_ERROR = 0.15  # Points that are less certain are left out: they would hide the others.
_VIEWS = ("", "v1"), ("", "v2"), ("forward", "v1"), ("mid", "v2")
"""The four panels. One that names a region of y0 is against pt."""
_ROW_HEIGHT = 1.7  # Of a row of four panels [inch].
_Curve = tuple[str, int]  # A species and a class.


class Measured(NamedTuple):
    """A value and its standard error."""

    value: float
    error: float

    def __repr__(self) -> str:
        return with_errors(*self)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Flow(Report):
    """Six numbers that sum up a sample, each as (value, error), and its tables of v1 and v2.

    The first five are those of Table 2 in "Application of machine learning in the determination of
    impact parameter in the 132Sn+124Sn system". A number that no particle fixes is NaN. The tables
    have a column `class` only if there are classes. docs/guides/flow.md explains the others.
    About an event plane, the numbers are of the multiplicities at which that is resolved.
    """

    v1_slope: Measured
    """v11 of the least-squares fit of the free protons' px/pt to v10 + v11 y0 + v13 y0^3."""
    v2: Measured
    """The free protons' <(px^2 - py^2)/pt^2> at midrapidity."""
    vartl: Measured
    """The variance of their y0 along x over that along the beam, each within -1 to 1."""
    proton_yield: Measured
    """Free protons in an event."""
    multiplicity: Measured
    """Charged particles in an event."""
    px_slope: Measured
    """The slope of px/A in y0, over all nucleons, free or bound [MeV/c]."""
    plane: str
    """The plane that the results are about: "event", "true" or the user's column."""
    by_class: pd.DataFrame
    rapidity: pd.DataFrame
    """v1 and v2, with a row for each class, species and bin in y0."""
    pt: pd.DataFrame
    """v1 and v2, with a row for each class, species, region of y0 and bin in pt/A [MeV/c]."""
    planes: pd.DataFrame
    """The event plane's resolution, with a row for each class and range of multiplicity."""
    species: Sequence[str]
    """Those that have a row in `rapidity`."""
    notes: Sequence[str]
    """What a reader must know about these results."""
    models: "dict[str, Flow]" = field(default_factory=dict)
    """The same for each of the `simulations`, by its label."""
    title: str
    class_titles: Sequence[str]
    v1_window: float
    v2_window: float

    def table(self) -> pd.DataFrame:
        """A row for each class, as in flow.csv."""
        return self.by_class.copy()

    def plot(
        self, species: str | None = None, class_: int | None = None, *, ax: "Ax" = None
    ) -> "Figure":
        """v1 and v2 against y0 and against pt, in four panels.

        With classes, it shows each class for one `species`, by default the first. Without, or for
        one `class_`, it shows each species. Lines are about the true plane. With models they are
        the models, and each class or species has four panels of its own.
        """
        present, titles = ", ".join(self.species), self.class_titles
        if species is not None and species not in self.species:
            raise InputError(f"there is no flow of {species!r}: the species are {present}")
        if class_ is not None and class_ not in range(len(titles)):
            raise InputError(f"there is no class {class_}: this analysis has {len(titles)}")
        shown = [species] if species else self.species
        if titles and class_ is None:
            return self._draw(list(product(shown[:1], range(len(titles)))), ax)
        return self._draw(list(product(shown, [class_ or 0])), ax)

    def plot_resolution(self, *, ax: "Ax" = None) -> "Figure":
        """The event plane's resolution against the multiplicity. Lines are from the true plane."""
        from impaqmd import style

        table = self.planes.sort_values("multiplicity")
        with style.panels(ax) as (figure, (axes,)):
            for n in (1, 2):
                name, colour = f"resolution_{n}", style.colour(n - 1)
                errors, text = table[f"{name}_error"], self.label(name, default=f"$R_{n}$")
                style.points(axes, table.multiplicity, table[name], errors, colour, label=text)
                weak = table[~table.resolved]
                axes.plot(weak.multiplicity, weak[name], "o", color=colour, mfc="white", zorder=3)
                if f"{name}_true" in table:
                    axes.plot(table.multiplicity, table[f"{name}_true"].abs(), color=colour)
            axes.set(xlabel="charged nuclei in the event", ylabel="resolution of the event plane")
            axes.legend()
        return figure

    def heading(self) -> Section:
        plane = {"event": "the event plane", "true": "the true plane"}.get(self.plane, self.plane)
        about = (
            f"About {plane}. The v1 slope and v2 are of free protons with |y0| up to "
            f"{self.v1_window:g} and {self.v2_window:g}, and the px/A slope is of all nucleons."
        )
        of_models = [f"{name}: {note}" for name, x in self.models.items() for note in x.notes]
        return Section(self.title, [about, *self.notes, *of_models])

    def summary(self) -> list[Section]:
        about, *notes = self.heading().text
        about += f" Errors are statistical{'' if self.plane == 'true' else ', then from nonflow'}."
        return [Section(self.title, [about], self._summary_table().text(), notes=notes)]

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {"flow": self.by_class, "rapidity": self.rapidity, "pt": self.pt}
        tables |= {} if self.plane == "true" else {"planes": self.planes}
        for name in ("flow", "rapidity", "pt") if self.models else ():
            rows = pd.concat({k: x.tables()[name] for k, x in self.models.items()}, names=["model"])
            tables[f"models_{name}"] = rows.reset_index("model")
        return tables

    def data_tables(self) -> Iterator[DataTable]:
        """The classes' numbers, and a table for each species against y0 and in each region."""
        yield self._summary_table()
        for (species, region), rows in self._bins.groupby(["species", "region"], sort=False):
            edges = np.union1d(rows.low, rows.high)
            axis = Quantity("y0", edges, symbol="y_0")
            if region:
                axis = Quantity("pt", edges, symbol="p_t/A", unit="MeV/c")
            columns = []
            for label, flow in {"": self, **self.models}.items():
                for k, part in flow._bins_of(species, region).groupby("class"):
                    part = part.set_index("low").reindex(edges[:-1])
                    columns += _quantities(part, self._in_class(label, k))
            name = f"{species}_pt_{region}" if region else f"{species}_rapidity"
            where = f"pt/A in the {region} region of y0" if region else "y0"
            text = f"Flow of {species} against {where}. {_Y0}"
            yield DataTable(name, text, axis, columns, in_paper=False)

    def sections(self) -> list[Section]:
        others = (
            f"An event has {self.multiplicity} charged particles, and {self.proton_yield} free "
            f"protons. Their variance of y0 across the beam, over that along it, is {self.vartl}."
        )
        sections = [replace(self.summary()[0], title="Summary", notes=[others])]
        lines = "the models" if self.models else "about the true plane"
        caption = f"{_Y0} Standard errors are drawn up to {_LARGEST_ERROR}. Any lines are {lines}."
        if self.plane != "true":
            text = (
                "The resolution says how well the event plane finds the true one. Open points are "
                "too weak to be corrected for. Any lines are from the true plane. A plane of your "
                "own is measured against this one, and has its resolution in the summary."
            )
            figure = Plot("planes", self.plot_resolution)
            sections.append(Section("The event plane", [text], self._checks(), figure))
        if self.rapidity.v1.isna().all():
            return sections
        plots = {"each species": Plot("flow", self.plot)}
        if self.class_titles:
            plots = {x: Plot(f"flow_{x}", partial(self.plot, x)) for x in self.species}
        return sections + [
            Section(f"Flow of {name}", figure=plot, notes=[caption]) for name, plot in plots.items()
        ]

    @cached_property
    def _bins(self) -> pd.DataFrame:
        """The rows of `rapidity`, whose region is empty, and of `pt`, from `low` to `high`.

        With no classes they are of class 0. Their `v1_true` has the event plane's sense.
        """
        tables = self.rapidity.assign(region=""), self.pt
        edges = {f"{axis}_{end}": end for axis in ("y0", "pt") for end in ("low", "high")}
        bins = pd.concat([x.rename(columns=edges) for x in tables], ignore_index=True)
        bins["class"] = bins.get("class", 0)
        if "v1_true" in bins:
            row = np.searchsorted(self.by_class.get("class", [0]), bins["class"])
            bins["v1_true"] *= np.sign(self.by_class.resolution_1_true.to_numpy()[row])
        return bins

    def _bins_of(self, species: str, region: str) -> pd.DataFrame:
        return self._bins[(self._bins.species == species) & (self._bins.region == region)]

    def _in_class(self, words: str, k: int) -> str:
        """The `words`, and then the title of any class `k`."""
        return f"{words} {self.class_titles[k]}".strip() if self.class_titles else words

    def _summary_table(self) -> DataTable:
        """A row for each class, and then for each class of each model."""
        flows = {"": self, **self.models}
        rows = pd.concat({label: x.by_class for label, x in flows.items()})
        pairs = zip(rows.index.get_level_values(0), rows.get("class", 0 * rows.events), strict=True)
        names = Quantity("class", np.array([self._in_class(*x) or "all" for x in pairs]), "class")
        columns = [Quantity("events", rows.events.to_numpy(), "events"), *_quantities(rows, "")]
        return DataTable("flow", self.heading().text[0], names, columns)

    def _checks(self) -> list[list[str]]:
        """How far the bins in y0 are from what they should be, in units of their errors."""
        bins = self._bins[self._bins.region == ""]
        shuffled = [bins[f"{v}_shuffled"] / bins[f"{v}_shuffled_error"] for v in ("v1", "v2")]
        pulls = {"from 0, about the plane of another event": shuffled}
        if "v1_true" in bins:
            true = [(bins[v] - bins[f"{v}_true"]) / bins[f"{v}_error"] for v in ("v1", "v2")]
            pulls["from the flow about the true plane"] = true
        rows = [
            [words, *(f"{(x**2).mean() ** 0.5:.2f}" for x in both)] for words, both in pulls.items()
        ]
        return [["distance over error, root mean square", "v1", "v2"], *rows]

    def _draw(self, curves: Sequence[_Curve], ax: "Ax") -> "Figure":
        from impaqmd import style

        label, window, legend = self.label, f"{self.v2_window:g}", dict[str, Any]()
        regions = {"forward": f"$y_0 > {window}$", "mid": rf"$|y_0| \leq {window}$"}
        rows = len(curves) if self.models and curves else 1
        with style.panels(ax, 4 * rows, columns=2 if rows == 1 else 4) as (figure, every_axes):
            if ax is None and rows > 1:
                figure.set_figheight(_ROW_HEIGHT * rows)
                for above, below in zip(every_axes, every_axes[4:], strict=False):
                    below.sharex(above)
                    below.sharey(above)
            for k, curve in enumerate(curves):
                words = self._in_class(*curve).split()
                name = " ".join(label(x, default=_ISOTOPE.sub(r"$^{\1}$\2", x)) for x in words)
                colour, marker = style.colour(k, len(curves)), style.MARKERS[k % len(style.MARKERS)]
                for axes, (region, v) in zip(every_axes[4 * (k % rows) :], _VIEWS, strict=False):
                    x, y, error, true = self._points(curve, region, v)
                    if self.models:
                        legend["data"] = style.points(axes, x, y, error)
                        legend |= self._draw_models(axes, curve, region, v)
                    else:
                        legend[name] = style.points(axes, x, y, error, colour, fmt=marker)
                        axes.plot(x, true, color=colour, linewidth=0.8)
                    axes.axhline(0, color=style.GREY, linewidth=0.5)
                    along = label("pt", "MeV/c", "$p_t/A$") if region else label("y0", "", "$y_0$")
                    axes.set(xlabel=along, ylabel=label(v, default=f"$v_{v[1]}$"))
                    axes.set_title(regions.get(region, name if self.models else ""), loc="left")
            every_axes[0].legend(legend.values(), legend, ncols=2 if len(legend) > 6 else 1)
        return figure

    def _draw_models(self, axes: "Axes", curve: _Curve, region: str, v: str) -> dict[str, Any]:
        """Lines with bands of one standard error. It returns the legend's handles."""
        from impaqmd.style import model_look

        handles = {}
        for k, (name, model) in enumerate(self.models.items()):
            x, y, error, _ = model._points(curve, region, v)
            look = model_look(k, len(self.models))
            (handles[self.label(name)],) = axes.plot(x, y, **look)
            axes.fill_between(x, y - error, y + error, color=look["color"], alpha=0.2, linewidth=0)
        return handles

    def _points(self, curve: _Curve, region: str, v: str) -> np.ndarray:
        """The bins' centres, `v`, its error and its true value, with gaps where it is uncertain."""
        species, class_ = curve
        bins = self._bins_of(species, region)
        rows = bins[bins["class"] == class_]
        error, true = rows[f"{v}_error"], rows.get(f"{v}_true", np.full(len(rows), np.nan))
        points = [(rows.low + rows.high) / 2, rows[v], error, true]
        return np.where(error < _LARGEST_ERROR, points, np.nan)


def _quantities(rows: pd.DataFrame, words: str) -> list[Quantity]:
    """The flow that these rows hold, with its statistical error and that from nonflow apart."""
    quantities = []
    for name in (x for x in _SHOWN if x in rows):
        (spelt, symbol, unit), whole = _SHOWN[name], rows[f"{name}_error"].to_numpy()
        errors = {"stat": whole}
        if f"{name}_nonflow" in rows:
            nonflow = rows[f"{name}_nonflow"].to_numpy()
            errors = {"stat": np.sqrt(whole**2 - nonflow**2), "nonflow": nonflow}
        named, values = f"{name} {words}".strip(), rows[name].to_numpy()
        quantities.append(Quantity(named, values, words, symbol, unit, spelt=spelt, errors=errors))
    return quantities
