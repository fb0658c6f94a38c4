"""The result of a reconstruction: what it found, and what can be asked of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.expressions import Expression
from impaqmd.files.store import to_plain, write_json
from impaqmd.options import build
from impaqmd.quantities import DataTable
from impaqmd.recon.base.options import StepOptions
from impaqmd.recon.classes.table import GEOMETRY, MOMENTS
from impaqmd.recon.kernel.geometry import Distribution
from impaqmd.recon.kernel.kernel import Selection
from impaqmd.recon.result import statements, tables
from impaqmd.recon.result.prediction import PredictionTable
from impaqmd.recon.result.record import Reconstruction
from impaqmd.report import Plot, Report, Rows, Section
from impaqmd.version import __version__

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from impaqmd.recon.result.figures import FitFigures
    from impaqmd.style import Ax

FORMAT = 2  # Of result.json, which holds all fields of a Result.


class Result(Reconstruction, Report):
    """Centrality classes and their distributions of b, as `impaqmd.reconstruct` returns them."""

    def distribution(self, selection: str | Selection) -> Distribution:
        """P(b | selection), for any condition on the observables (Eq. 18).

        The condition is text, as in "n >= 40 and pt < 12", or a function of the observables by
        name, as in `lambda x: x["n"] >= 40`.
        """
        sign, name = self.usable_classifier().sign, self.observables[0]
        passes = Expression(selection).holds_in if isinstance(selection, str) else selection
        acceptance = self.kernel.acceptance(passes)
        if acceptance.max() < 1e-7:
            raise InputError("no events pass this selection")
        if (threshold := self.normalisation.threshold) is not None:
            lost = self.kernel.acceptance(lambda x: passes(x) & (sign * x[name] > sign * threshold))
            if (lost - 0.01 * acceptance) @ np.sqrt(self.kernel.centrality) > 0:
                raise InputError(
                    f"this selection reaches beyond the threshold {name} = {threshold:g}"
                )
        of_disc = self.geometry.distribution(acceptance)
        return replace(of_disc, fraction=of_disc.fraction / self.normalisation.hundred_percent)

    def selection(self, k: int) -> Selection:
        """Class `k` as a condition on the observables, for Eq. 18 with any other kernel."""
        if (classifier := self.classifier) is None or not 0 <= k < len(classifier):
            raise InputError(f"there is no class {k}: this result has {len(self.classes)}")
        names, kernel = self.observables, self.kernel
        return lambda x: classifier.label(np.column_stack([x[name] for name in names]), kernel) == k

    def predict(
        self,
        data: Any,
        *,
        level: float = 0.68,
        keep: Sequence[str] | None = (),
        unchecked: bool = False,
        **steps: Any,
    ) -> "pd.DataFrame":
        """`b_mean`, `b_low`, `b_high`, `class`, `percentile` and `trigger_weight` for each event.

        The interval holds the central `level` of the event's posterior. Events that the result's
        selection, threshold or upper limit leaves out get class -1 and no b. Columns named in
        `keep` are copied. Data of another unit, gain or beam are refused, unless they are to go
        `unchecked`. The `steps` are `select` and `marks`, as `impaqmd.predict` takes them.
        """
        said = build(StepOptions, steps, "option")
        rows = PredictionTable(data, self.observables, level, keep, unchecked, said)
        return rows.frame(rows.under(self), self.b_unit)

    def table(self) -> "pd.DataFrame":
        """A row for each class, as in classes.csv."""
        return self.class_table.table()

    def plot(self, ax: "Ax" = None) -> "Figure":
        """The spectrum with its classes, beside P(b | class). `ax` takes two axes of your own."""
        return self.figures().overview(ax)

    def write(self, folder: Path, *, sections: Sequence[Section] = ()) -> None:
        stored = {"format": FORMAT, "kind": "reconstruction", "version": __version__}
        stored |= {"b_unit": self.b_unit} | (fields := to_plain(self))
        for k, item in enumerate(fields["classes"]):
            item["table"] = f"class_{k}.csv"
        write_json(folder / "result.json", stored)
        self.class_table.write_densities(folder)
        made = self.provenance
        inputs = [Section("Inputs and command", code=made.statements())] if made else []
        super().write(folder, sections=[*sections, *inputs])

    def _content(self) -> dict[str, Any]:
        return {"kind": "Result"}  # Its fields are in result.json.

    def tables(self) -> Mapping[str, Rows]:
        files = {"classes": self.class_table.rows(), "efficiency": tables.efficiency_rows(self)}
        if self.correction:
            files["corrections"] = list(self.correction.rows(self.observables))
        return files

    def data_tables(self) -> Iterator[DataTable]:
        return tables.data_tables(self)

    def heading(self) -> Section:
        lead = [*statements.headline(self), *self.notes]
        return Section("Impact parameter by centrality class", lead)

    def statements(self) -> list[str]:
        origin = self.provenance.statements() if self.provenance else []
        return [*statements.headline(self), *statements.of_bands(self), *self.notes, *origin]

    def summary(self) -> Sequence[Section]:
        classes = self.class_table
        picture = Plot("classes", self.plot if classes else lambda: self.figures().spectrum())
        bands = [f"Each uncertainty is a {statements.band_name(self)}."] if classes else []
        must_know = [*statements.headline(self), *bands, *statements.lacking(self), *self.notes]
        return [
            Section("", table=classes.moments_text(), figure=picture),
            Section("", table=classes.text(GEOMETRY), notes=must_know),
        ]

    def sections(self) -> Sequence[Section]:
        classes, figures, rows = self.class_table, self.figures(), tables.efficiency_rows(self)
        overview = Plot("classes", self.plot) if classes else None
        about_bands = statements.of_bands(self)
        spectrum = Plot("spectrum", figures.spectrum)
        efficiency = Plot("efficiency", partial(figures.efficiency, rows)) if rows else None
        bayesian = classes.text(MOMENTS | GEOMETRY, "cross_check_")
        terms = f"The larger side of each term, for mean b / width [{self.b_unit}]."
        sections = [
            Section("Classes", (), classes.moments_text(), overview, notes=about_bands),
            Section("Geometry", table=classes.text(GEOMETRY)),
            Section("The Bayesian cross-check", [statements.TWO_METHODS], bayesian),
            Section("Borders", code=self.class_rules()),
            Section("What the bands are made of", [terms], classes.band_terms_text()),
            Section("A sharp cut", [statements.SHARP_CUT], classes.text(MOMENTS, "sharp_")),
            Section("Spectrum and fit", statements.of_fit(self), figure=spectrum),
            Section("Trigger efficiency", [statements.EFFICIENCY], figure=efficiency),
            Section("Fluctuation kernel", [statements.KERNEL], (), Plot("kernel", figures.moments)),
            Section("Fits tried", table=statements.fit_table(self)),
            Section("Options", code=[f"{name} = {x!r}" for name, x in self.options.items()]),
        ]
        if self.correction:
            sections.append(self.correction.section(self.observables, self.label))
        return [section for section in sections if section.table or section.figure or section.code]

    def class_rules(self) -> list[str]:
        """The classes as lines to paste into an analysis."""
        if self.classifier is None:
            return []
        if not self.correction:
            return self.classifier.as_code(self.observables)
        rules = self.classifier.as_code([f"{name}_corrected" for name in self.observables])
        return ["impaqmd predict and impaqmd export give the corrected values.", *rules]

    def figures(self) -> "FitFigures":
        """What draws the figures of its report, each by itself."""
        from impaqmd.recon.result.figures import FitFigures

        return FitFigures(self, self.label)
