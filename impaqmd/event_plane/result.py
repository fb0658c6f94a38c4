"""What `impaqmd.flow` returns."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from impaqmd.event_plane import report
from impaqmd.event_plane.estimates import Estimate
from impaqmd.event_plane.findings import Findings
from impaqmd.files.output import PathLike, new_folder
from impaqmd.report import Report, Section

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from impaqmd.style import Ax


class Numbers(NamedTuple):
    """Table 2 of "Application of machine learning in the determination of impact parameter in the
    132Sn+124Sn system", which is of free protons, and the slope that transport codes compare."""

    v1_slope: Estimate
    """v11 of the least-squares fit of px/pt to v10 + v11 y0 + v13 y0^3."""
    v2: Estimate
    """<(px^2 - py^2)/pt^2> at midrapidity."""
    vartl: Estimate
    """The variance of y0 along x over that along the beam, each within -1 to 1."""
    proton_yield: Estimate
    """Free protons in an event."""
    multiplicity: Estimate
    """Charged particles in an event."""
    px_slope: Estimate
    """The slope of px/A in y0, over all nucleons, free or bound [MeV/c]."""


class Flow(Report, Numbers):
    """Six numbers that sum up a sample, each as (value, error), and its tables of v1 and v2.

    The numbers are `v1_slope`, `v2`, `vartl`, `proton_yield`, `multiplicity` and `px_slope`. One
    that no particle fixes is NaN. docs/guides/flow.md explains them, and the tables' columns.
    """

    _found: Findings

    @classmethod
    def of(cls, found: Findings) -> Self:
        """From what an analysis has found."""
        flow = cls(**found.numbers)
        flow._found = found
        return flow

    @property
    def plane(self) -> str:
        """The plane that the results are about: "event" or "true"."""
        return str(self._found.analysis.plane)

    @property
    def rapidity(self) -> "pd.DataFrame":
        """v1 and v2, with a row for each class, species and bin in y0."""
        return self._found.rapidity

    @property
    def pt(self) -> "pd.DataFrame":
        """v1 and v2, with a row for each class, species, region of y0 and bin in pt/A [MeV/c]."""
        return self._found.pt

    @property
    def planes(self) -> "pd.DataFrame":
        """The event plane's resolution, with a row for each class and range of multiplicity."""
        return self._found.planes

    def table(self) -> "pd.DataFrame":
        """The six numbers and the resolution, with a row for each class, as in flow.csv."""
        return self._found.classes.copy()

    def summary(self) -> list[Section]:
        """The flow of each class."""
        return [report.summary(self._found)]

    def plot(
        self, species: str | None = None, class_: int | None = None, *, ax: "Ax" = None
    ) -> "Figure":
        """v1 and v2 against y0 and against pt, in four panels.

        With classes, it shows each class for one `species`, by default the first. Without, or for
        one `class_`, it shows each species.
        """
        return report.curves(self._found, species, class_, ax)

    def plot_resolution(self, *, ax: "Ax" = None) -> "Figure":
        """The event plane's resolution against the multiplicity."""
        return report.resolutions(self._found, ax)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> Path:
        """Write a folder of tables, figures and report.html."""
        with new_folder(folder, overwrite=overwrite) as draft:
            report.write(self._found, draft)
        return Path(folder)
