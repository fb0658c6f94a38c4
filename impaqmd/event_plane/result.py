"""What `impaqmd.flow` returns: its numbers and tables, as text, as figures and as a report."""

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
        from impaqmd.event_plane.figures import draw_flow

        present, titles = ", ".join(self.species), self.class_titles
        if species is not None and species not in self.species:
            raise InputError(f"there is no flow of {species!r}: the species are {present}")
        if class_ is not None and class_ not in range(len(titles)):
            raise InputError(f"there is no class {class_}: this analysis has {len(titles)}")
        shown = [species] if species else self.species
        curves: dict[str, dict[str, Any]] = {name: {"species": name} for name in shown}
        if titles:
            pairs = (
                product(shown[:1], range(len(titles)))
                if class_ is None
                else product(shown, [class_])
            )
            curves = {f"{x} {titles[k]}": {"species": x, "class": k} for x, k in pairs}
        models = {label: model._bins for label, model in self.models.items()}
        return draw_flow(self._bins, models, curves, self.v2_window, self.label, ax)

    def plot_resolution(self, *, ax: "Ax" = None) -> "Figure":
        """The event plane's resolution against the multiplicity."""
        from impaqmd.event_plane.figures import draw_resolution

        return draw_resolution(self.planes, self.label, ax)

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
                bins = flow._bins[(flow._bins.species == species) & (flow._bins.region == region)]
                for k, part in bins.groupby(bins.get("class", 0 * bins.particles)):
                    words = f"{label} {self.class_titles[k] if self.class_titles else ''}".strip()
                    columns += _quantities(part.set_index("low").reindex(edges[:-1]), words)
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
        caption = f"{_Y0} Standard errors are drawn up to 0.15. Any lines are {lines}."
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

        Their `v1_true` has the event plane's sense.
        """
        tables = self.rapidity.assign(region=""), self.pt
        edges = {f"{axis}_{end}": end for axis in ("y0", "pt") for end in ("low", "high")}
        bins = pd.concat([x.rename(columns=edges) for x in tables], ignore_index=True)
        if "v1_true" in bins:
            row = np.searchsorted(self.by_class["class"], bins["class"]) if self.class_titles else 0
            bins["v1_true"] *= np.sign(self.by_class.resolution_1_true.to_numpy()[row])
        return bins

    def _summary_table(self) -> DataTable:
        """A row for each class, and then for each class of each model."""
        flows = {"": self, **self.models}
        rows = pd.concat({label: x.by_class for label, x in flows.items()}, names=["model"])
        titles = [self.class_titles[k] for k in rows["class"]] if self.class_titles else []
        pairs = zip(rows.index.get_level_values("model"), titles or [""] * len(rows), strict=True)
        names = Quantity("class", np.array([" ".join(x).strip() or "all" for x in pairs]), "class")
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
