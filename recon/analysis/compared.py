"""What `compare` returns: it judges, prints, plots and saves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from impaqmd.files.names import find_column
from impaqmd.files.output import PathLike, new_folder
from impaqmd.progress import progress
from impaqmd.recon.analysis.folding import Matched
from impaqmd.recon.analysis.tally import Tally
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.stored import write_rows
from impaqmd.recon.classes.bands import Z95
from impaqmd.recon.result.findings import Findings
from impaqmd.report import Report, Section, page

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from impaqmd.style import Ax

_FALSE_ALARM = 0.05
"""The chance that a right simulation is said to differ, in any of its columns and classes."""
_FEWEST = 30
"""With fewer events, the error of a mean is too uncertain to judge by."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Compared(Report):
    """Data and simulations in each centrality class."""

    units: dict[str, str]
    """Of each column that was compared."""
    data: Tally
    simulations: dict[str, Matched]
    result: Findings
    notes: Sequence[str]

    @property
    def limit(self) -> float:
        """A deviation beyond this is a difference. It grows with the number of means compared."""
        return float(-ndtri(_FALSE_ALARM / 2 / self.data.mean.size))

    @property
    def agrees(self) -> dict[str, bool]:
        """For each simulation, whether it agrees with the data in every column and class."""
        failed = {row["simulation"] for row in self._agreement if row["verdict"] != "agrees"}
        return {label: label not in failed for label in self.simulations}

    def table(self) -> "pd.DataFrame":
        """A row for each simulation, column and class, as in compared.csv."""
        import pandas as pd

        return pd.DataFrame(self._rows())

    def agreement(self) -> "pd.DataFrame":
        """A row for each simulation and column, with its verdict, as in agreement.csv."""
        import pandas as pd

        return pd.DataFrame(self._agreement)

    def plot(self, column: str | None = None, *, ax: "Ax" = None) -> "Figure":
        """Three panels for a column, by default the first: distributions, means and ratios."""
        from impaqmd.recon.analysis.overlays import overlays

        names = list(self.units)
        name = find_column(column, names, "this comparison") if column else names[0]
        title = name + (f" [{self.units[name]}]" if self.units[name] else "")
        return overlays(self.result, self.data, self.simulations, names.index(name), title, ax)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> Path:
        """Write compared.csv, agreement.csv, distributions.csv, the figures and report.html."""
        from impaqmd.style import png

        with new_folder(folder, overwrite=overwrite) as draft:
            write_rows(draft / "compared.csv", self._rows())
            write_rows(draft / "agreement.csv", self._agreement)
            write_rows(draft / "distributions.csv", self._distributions())
            sections = [self._verdicts(), Section("How to read the figures", [_LEGEND])]
            with progress("Drawing", len(self.units), unit="figures") as advance:
                for k, name in enumerate(self.units):
                    (draft / f"column_{k}.png").write_bytes(image := png(self.plot(name)))
                    sections.append(Section(name, figure=image))
                    advance(1)
            report = page("Data and simulations by centrality class", self._lead(), sections)
            (draft / "report.html").write_text(report, encoding="utf-8")
        return Path(folder)

    def summary(self) -> list[Section]:
        return [self._verdicts(), Section("", self._lead())]

    def _measures(self, label: str) -> dict[str, Array]:
        """Each of shape (columns, classes)."""
        data, (model, band, _) = self.data, self.simulations[label]
        error = np.linalg.norm([data.error, model.error, band / Z95], axis=0)
        with np.errstate(all="ignore"):
            # Equal constants have no error, and differ only by rounding.
            deviation = (model.mean - data.mean) / (error + 1e-6 * abs(data.mean) + 1e-300)
            ratio = model.mean / data.mean
        return {
            "data_mean": data.mean,
            "data_error": data.error,
            "data_std": data.std,
            "simulation_mean": model.mean,
            "simulation_error": model.error,
            "simulation_std": model.std,
            "b_band": band,
            "ratio": ratio,
            "deviation": np.where(
                np.minimum(data.events, model.events) < _FEWEST, np.nan, deviation
            ),
        }

    def _rows(self) -> list[dict[str, Any]]:
        return [
            {"simulation": label, "column": name, "class": k, "b_mean_fm": item.b_mean}
            | {key: float(values[j, k]) for key, values in measures.items()}
            for label, measures in ((label, self._measures(label)) for label in self.simulations)
            for j, name in enumerate(self.units)
            for k, item in enumerate(self.result.classes)
        ]

    @cached_property
    def _agreement(self) -> list[dict[str, Any]]:
        rows = []
        for label in self.simulations:
            found = self._measures(label)
            for name, off, ratio in zip(
                self.units, found["deviation"], found["ratio"], strict=True
            ):
                k, judged = int(np.nan_to_num(abs(off), nan=-1).argmax()), np.isfinite(off).sum()
                verdict = "differs" if abs(off[k]) > self.limit else "agrees"
                rows.append(
                    {"simulation": label, "column": name, "classes": int(judged), "worst_class": k}
                    | {"ratio": float(ratio[k]), "deviation": float(off[k])}
                    | {"verdict": verdict if judged else "too few events"}
                )
        return rows

    def _distributions(self) -> list[dict[str, Any]]:
        tallies = [
            ("data", self.data),
            *((label, x.tally) for label, x in self.simulations.items()),
        ]
        return [
            {"source": label, "column": name, "class": k, "low": low, "high": high, "share": share}
            for label, tally in tallies
            for name, edges, table in zip(self.units, tally.edges, tally.histograms, strict=True)
            for k, row in enumerate(table)
            if row.any()
            for low, high, share in zip(edges, edges[1:], row[1:] / row.sum(), strict=False)
        ]

    def _verdicts(self) -> Section:
        cells = {name: [name] for name in self.units}
        for row in self._agreement:
            cells[row["column"]].append(
                "{verdict}: {ratio:.3f} in class {worst_class}, {deviation:+.1f} sd".format(**row)
                if row["classes"]
                else row["verdict"]
            )
        note = (
            "Each cell gives simulation / data in the class where the means deviate most, and that "
            "deviation in standard deviations (sd) of the statistics and of the class's b. Among "
            f"{self.data.mean.size} means, chance passes {self.limit:.1f} sd once in 20 times."
        )
        table = [["column", *self.simulations], *cells.values()]
        return Section("Agreement", table=table, notes=[note])

    def _lead(self) -> list[str]:
        lines = []
        for label in self.simulations:
            rows = [row for row in self._agreement if row["simulation"] == label and row["classes"]]
            differing = sum(row["verdict"] == "differs" for row in rows)
            classes = max((row["classes"] for row in rows), default=0)
            verdict = (
                f"differs from the data in {differing}"
                if differing
                else "agrees with the data in all"
            )
            lines.append(
                f"{label} {verdict} of {len(rows)} column(s), over {classes} of "
                f"{len(self.result.classes)} classes."
                if rows
                else f"{label} is not judged: no class has {_FEWEST} events of it and of the data."
            )
        lacking = [f"The band of b lacks {item}." for item in self.result.band["not_given"]]
        return [*lines, *lacking, *self.notes]


_LEGEND = (
    "On the left is a column's distribution in each class, with the data in grey. In the middle "
    "are the classes' means, and on the right their ratios. Error bars are statistical, at one "
    "standard deviation. The shaded band shows how far the uncertainty of a class's b could move "
    "the simulation, at 95%."
)
