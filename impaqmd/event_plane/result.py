"""What `impaqmd.flow` returns: its numbers and tables, as text, as figures and as a report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from impaqmd.errors import InputError
from impaqmd.event_plane.estimates import WEAKEST, Estimate
from impaqmd.report import Plot, Report, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from impaqmd.style import Ax

_SHOWN = {
    "resolution_1": ("resolution", 2),
    "v1_slope": ("v1 slope", 3),
    "v1_slope_true": ("true plane", 3),
    "v2": ("v2", 4),
    "v2_true": ("true plane", 4),
    "px_slope": ("px/A slope [MeV/c]", 1),
}
"""The columns that are printed, each with its heading and its decimals."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Flow(Report):
    """Six numbers that sum up a sample, each as (value, error), and its tables of v1 and v2.

    The first five are those of Table 2 in "Application of machine learning in the determination of
    impact parameter in the 132Sn+124Sn system". A number that no particle fixes is NaN. The tables
    have a column `class` only if there are classes. docs/guides/flow.md explains the others.
    """

    v1_slope: Estimate
    """v11 of the least-squares fit of the free protons' px/pt to v10 + v11 y0 + v13 y0^3."""
    v2: Estimate
    """The free protons' <(px^2 - py^2)/pt^2> at midrapidity."""
    vartl: Estimate
    """The variance of their y0 along x over that along the beam, each within -1 to 1."""
    proton_yield: Estimate
    """Free protons in an event."""
    multiplicity: Estimate
    """Charged particles in an event."""
    px_slope: Estimate
    """The slope of px/A in y0, over all nucleons, free or bound [MeV/c]."""
    plane: str
    """The plane that the results are about: "event" or "true"."""
    by_class: pd.DataFrame
    """The six numbers and the resolution, with a row for each class, as in flow.csv."""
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
    title: str
    class_titles: Sequence[str]
    v1_window: float
    v2_window: float

    def table(self) -> pd.DataFrame:
        """A copy of `by_class`."""
        return self.by_class.copy()

    def plot(
        self, species: str | None = None, class_: int | None = None, *, ax: "Ax" = None
    ) -> "Figure":
        """v1 and v2 against y0 and against pt, in four panels.

        With classes, it shows each class for one `species`, by default the first. Without, or for
        one `class_`, it shows each species.
        """
        from impaqmd.event_plane.figures import draw_flow

        present, titles = ", ".join(self.species), self.class_titles
        if species is not None and species not in self.species:
            raise InputError(f"there is no flow of {species!r}: the species are {present}")
        if class_ is not None and class_ not in range(len(titles)):
            raise InputError(f"there is no class {class_}: this analysis has {len(titles)}")
        shown = [species] if species else self.species
        curves: dict[str, dict[str, Any]]
        if class_ is not None:
            title, curves = titles[class_], {x: {"species": x, "class": class_} for x in shown}
        elif titles:
            title = shown[0] if shown else ""
            curves = {label: {"species": title, "class": k} for k, label in enumerate(titles)}
        else:
            title, curves = "", {name: {"species": name} for name in shown}
        rapidity, pt = map(self._with_true_lines, (self.rapidity, self.pt))
        return draw_flow(rapidity, pt, curves, title=title, v2_window=self.v2_window, ax=ax)

    def plot_resolution(self, *, ax: "Ax" = None) -> "Figure":
        """The event plane's resolution against the multiplicity."""
        from impaqmd.event_plane.figures import draw_resolution

        return draw_resolution(self.planes, ax)

    def summary(self) -> list[Section]:
        """The flow of each class."""
        numbers = self._numbers_section()
        return [replace(numbers, title=self.title, notes=[*numbers.notes, *self.notes])]

    def heading(self) -> Section:
        return Section(self.title, self.notes or [f"v1 and v2 about the {self.plane} plane."])

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {"flow": self.by_class, "rapidity": self.rapidity, "pt": self.pt}
        return tables | {"planes": self.planes} if self.plane == "event" else tables

    def sections(self) -> list[Section]:
        sections = [self._numbers_section()]
        caption = "y0 is the rapidity in the centre-of-mass frame, over the projectile's."
        if self.plane == "event":
            caption += " The errors hold the statistics and an allowance for nonflow."
            text = (
                "The resolution says how well the event plane finds the true one. It is estimated "
                f"from two halves of each event, and corrected for only above {WEAKEST} (dashed)."
            )
            if "v1_true" in self.rapidity:
                caption += " Points are about the event plane, and lines about the true one."
                text += " Lines are from the true plane."
            figure = Plot("planes", self.plot_resolution)
            sections.append(Section("The event plane", [text, *self._checks()], figure=figure))
        if self.rapidity.v1.isna().all():
            return sections
        plots = {"each species": Plot("flow", self.plot)}
        if self.class_titles:
            plots = {x: Plot(f"flow_{x}", partial(self.plot, x)) for x in self.species}
        return sections + [
            Section(f"Flow of {name}", figure=plot, notes=[caption]) for name, plot in plots.items()
        ]

    def _numbers_section(self) -> Section:
        shown = {name: look for name, look in _SHOWN.items() if name in self.by_class}
        table = [["class", "events", *(heading for heading, _ in shown.values())]]
        for row in self.by_class.to_dict("records"):
            label = f"{row['class']}: {self.class_titles[row['class']]}" if "class" in row else ""
            table.append([label, f"{row['events']:,}"])
            for name, (_, digits) in shown.items():
                text = f"{row[name]:.{digits}f} ± {row[f'{name}_error']:.{digits}f}"
                table[-1].append(text if np.isfinite(row[name]) else "-")
        if not self.class_titles:
            table = [row[1:] for row in table]
        about = (
            f"About the {self.plane} plane. The v1 slope and v2 are of free protons with |y0| "
            f"up to {self.v1_window:g} and {self.v2_window:g}."
        )
        others = (
            f"vartl {self.vartl}, proton yield {self.proton_yield}, "
            f"multiplicity {self.multiplicity}."
        )
        return Section("Summary", [about], table, notes=[others])

    def _with_true_lines(self, bins: pd.DataFrame) -> pd.DataFrame:
        """With `v1_line` and `v2_line`: the true plane's flow, in the event plane's sense."""
        if self.plane == "true":
            return bins.assign(v1_line=bins.v1, v2_line=bins.v2)
        if "v1_true" not in bins:
            return bins
        signs = np.sign(self.by_class.resolution_1_true.to_numpy())
        if self.class_titles:
            signs = signs[np.searchsorted(self.by_class["class"], bins["class"])]
        return bins.assign(v1_line=bins.v1_true * signs, v2_line=bins.v2_true)

    def _checks(self) -> list[str]:
        """How far the bins in y0 are from what they should be, in units of their errors."""
        bins, checks = self._with_true_lines(self.rapidity), []
        if len(rows := bins[bins.v1.notna()]):
            checks.append(
                "About the plane of another event, v1 and v2 must vanish, unless the detector's "
                f"holes fake a flow. They differ from zero {_pulls(rows, '_shuffled')}."
            )
            if "v1_line" in rows:
                pulls = _pulls(rows, "", (rows.v1_line, rows.v2_line))
                checks.append(f"They differ from those about the true plane {pulls}.")
        if len(rows := bins[bins.v1.isna()]):
            checks.append(
                "Where the plane is not resolved, the uncorrected v1 and v2 differ from zero "
                f"{_pulls(rows, '_raw')}."
            )
        about = "These are root mean squares over the bins in y0, for which chance gives about 1."
        return [*checks, about] if checks else []


def _pulls(rows: pd.DataFrame, suffix: str, expected: Sequence[Any] = (0, 0)) -> str:
    """The root mean squares of (value - expected) / error for v1 and v2, in words."""
    v1, v2 = (
        (((rows[name] - right) / rows[f"{name}_error"]) ** 2).mean() ** 0.5
        for name, right in zip((f"v1{suffix}", f"v2{suffix}"), expected, strict=True)
    )
    return f"by {v1:.1f} and {v2:.1f} times their errors"
