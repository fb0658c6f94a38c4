"""What `unfold` returns: it prints, plots and saves."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from impaqmd.files.names import find_column, listed
from impaqmd.files.output import PathLike, new_folder
from impaqmd.recon.analysis.unfolding import Curve
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.stored import write_rows
from impaqmd.recon.result.findings import Findings
from impaqmd.report import Report, Section, page

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from impaqmd.style import Ax

_NEARLY_ALL = 0.9
"""Where the data hold less than this share of the collisions, the figure is shaded."""


class Profile(NamedTuple):
    """A simulation's mean of one column in bins of b."""

    b: Array
    """The mean b of each bin [fm]."""
    mean: Array
    error: Array
    """The standard error of the mean."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Unfolded(Report):
    """Measured columns against the true b, and any simulations beside them."""

    curves: dict[str, Curve]
    """By column."""
    simulations: dict[str, dict[str, Profile]]
    """By label, and then by column."""
    units: dict[str, str]
    response: str | None
    """The simulation that gave the correlations, if one did."""
    result: Findings
    notes: Sequence[str]

    def table(self) -> "pd.DataFrame":
        """A row for each column and b, as in unfolded.csv."""
        import pandas as pd

        return pd.DataFrame(self._tables()["unfolded"])

    def plot(self, columns: str | Sequence[str] | None = None, *, ax: "Ax" = None) -> "Figure":
        """A panel for each of the `columns`, or for all, with the simulations drawn over it."""
        from impaqmd import style

        names = [
            find_column(x, self.curves, "this unfolding") for x in listed(columns or self.curves)
        ]
        with style.panels(ax, len(names)) as (figure, panels):
            for name, axes in zip(names, panels, strict=True):
                curve, unit = self.curves[name], self.units[name]
                band = axes.fill_between(curve.b, curve.low, curve.high, color="0.8", linewidth=0)
                handles: dict[str, Any] = {}
                handles["data, with 95% band"] = band, *axes.plot(curve.b, curve.mean, "k")
                for k, (label, profiles) in enumerate(self.simulations.items()):
                    shown = profiles[name].b <= curve.b[-1]
                    b, mean, error = (x[shown] for x in profiles[name])
                    handles[style.literal(label)] = axes.errorbar(
                        b,
                        mean,
                        error,
                        fmt=style.MARKERS[k % len(style.MARKERS)],
                        color=style.colour(k, len(self.simulations)),
                        linewidth=0.8,
                    )
                if (lossy := curve.kept < _NEARLY_ALL).any():
                    whole = axes.get_xaxis_transform()
                    shade = axes.fill_between(curve.b, 0, 1, lossy, transform=whole)
                    shade.set(color="#fbf0dc", linewidth=0, zorder=0)
                    handles[f"over {1 - _NEARLY_ALL:.0%} of collisions lost"] = shade
                title = style.literal(name + (f" [{unit}]" if unit else ""))
                axes.set(xlabel="b [fm]", ylabel=f"mean {title}", xlim=(0, curve.b[-1]))
                if axes is panels[0]:
                    axes.legend(handles.values(), handles)
        return figure

    def save(self, folder: PathLike, *, overwrite: bool = False) -> Path:
        """Write unfolded.csv, band.csv, simulations.csv, unfolded.png and report.html."""
        from impaqmd.style import png

        with new_folder(folder, overwrite=overwrite) as draft:
            for name, rows in self._tables().items():
                if rows:
                    write_rows(draft / f"{name}.csv", rows)
            (draft / "unfolded.png").write_bytes(image := png(self.plot()))
            sections = [Section("Curves", figure=image), self._means(), self._band()]
            report = page("Measured means against the impact parameter", self._lead(), sections)
            (draft / "report.html").write_text(report, encoding="utf-8")
        return Path(folder)

    def summary(self) -> list[Section]:
        return [self._means(), Section("", notes=self._lead())]

    def _tables(self) -> dict[str, list[dict[str, Any]]]:
        def rows(labels: dict[str, str], **arrays: Array) -> list[dict[str, Any]]:
            points = np.transpose(list(arrays.values())).tolist()
            return [labels | dict(zip(arrays, point, strict=True)) for point in points]

        tables: dict[str, list[dict[str, Any]]] = {"unfolded": [], "band": [], "simulations": []}
        for name, x in self.curves.items():
            key = {"column": name}
            tables["unfolded"] += rows(key, b_fm=x.b, mean=x.mean, low=x.low, high=x.high)
            tables["band"] += rows(key, b_fm=x.b, **x.terms, kept=x.kept)
            for label, profiles in self.simulations.items():
                b, mean, error = profiles[name]
                tables["simulations"] += rows(
                    {"simulation": label} | key, b_fm=b, mean=mean, error=error
                )
        return tables

    def _lead(self) -> list[str]:
        lines = []
        if (threshold := self.result.normalisation.threshold) is not None:
            lines.append(
                "Every mean is over the events that pass the threshold "
                f"{self.result.observables[0]} = {threshold:g}."
            )
        lines.append(
            f"Each column's correlation with b at fixed observables is that of {self.response}."
            if self.response
            else "Data cannot show how a column goes with b at fixed observables, and the band "
            "allows for that. A simulation given as --response narrows it."
        )
        lacking = [f"The band lacks {item}." for item in self.result.band["not_given"]]
        return [*lines, *lacking, *self.notes]

    def _means(self) -> Section:
        cells = [["column", *(f"b = {b:g} fm" for b in self._points())]]
        for name, x in self.curves.items():
            band = np.maximum(x.high - x.mean, x.mean - x.low)
            values = zip(self._at(x, x.mean), self._at(x, band), strict=True)
            cells.append([name, *(_with_band(*pair) for pair in values)])
        return Section("Means, with 95% bands", table=cells)

    def _band(self) -> Section:
        cells = [["column", "term", *(f"b = {b:g} fm" for b in self._points())]]
        for name, x in self.curves.items():
            for term, size in x.terms.items():
                sizes = (f"{value:.3g}" if value >= 0 else "" for value in self._at(x, size))
                cells.append([name, term.replace("_", " "), *sizes])
        text = (
            "The terms are added in quadrature. The correlation is that of a column with b, among "
            "events with the same observables. The last term is the result's own uncertainty in b."
        )
        return Section("What the bands are made of", [text], cells)

    def _points(self) -> Array:
        """A few whole values of b that span the curves."""
        b = np.concatenate([curve.b for curve in self.curves.values()])
        return np.unique(np.linspace(np.ceil(b.min()), np.floor(b.max()), 4).round())

    def _at(self, curve: Curve, values: Array) -> Array:
        return np.interp(self._points(), curve.b, values, np.nan, np.nan)


def _with_band(mean: float, band: float) -> str:
    """Both to the second digit of the band."""
    if np.isnan(mean):
        return ""
    digits = int(np.clip(1 - np.floor(np.log10(max(band, 1e-4 * abs(mean)) or 1)), 0, 12))
    return f"{mean:.{digits}f} +- {band:.{digits}f}"
