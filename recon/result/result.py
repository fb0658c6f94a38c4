"""The result of a reconstruction: what it found, and what can be asked of it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from impaqmd.errors import FitError, InputError
from impaqmd.expressions import Expression
from impaqmd.files.store import to_plain, write_json
from impaqmd.options import PathLike, build
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import StepOptions
from impaqmd.recon.base.provenance import Provenance
from impaqmd.recon.classes.classifier import Classifier
from impaqmd.recon.classes.table import CentralityClass, ClassTable
from impaqmd.recon.correct.correction import Correction
from impaqmd.recon.fit.diagnostics import Diagnostics, FitSummary
from impaqmd.recon.fit.goodness import CONVERGED
from impaqmd.recon.glauber.model.record import Glauber
from impaqmd.recon.kernel.blur import SHARP, Blur, Width, geometries
from impaqmd.recon.kernel.geometry import Distribution, Geometry
from impaqmd.recon.kernel.kernel import Kernel, Selection
from impaqmd.recon.quality.reference import ReferenceSample
from impaqmd.recon.result import statements
from impaqmd.recon.result.percentiles import Ranking
from impaqmd.recon.result.prediction import PredictionTable
from impaqmd.recon.spectrum.normalisation import Normalisation
from impaqmd.report import Plot, Report, Rows, Section
from impaqmd.version import __version__

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from impaqmd.recon.result.figures import FitFigures
    from impaqmd.style import Ax

FORMAT = 2  # Of result.json, which holds all fields of a Result.


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(Report):
    """Centrality classes and their distributions of b, as `impaqmd.reconstruct` returns them."""

    status: str
    """"converged", or the reason why the result cannot be used."""
    method: str
    observables: Sequence[str]
    units: Sequence[str]
    """Of the observables, where the data give them; else empty."""
    rising: Sequence[str]
    normalisation: Normalisation
    chi2_reduced: float | None
    """Of the preferred fit. None if the data have neither an event count nor errors."""
    residual: float
    """The root mean square of data / fit - 1, beyond statistical fluctuations."""
    knee: float
    """The first observable's mean at b = 0."""
    pile_up: float
    """The fitted share of events that are two collisions."""
    blur: Blur
    edge: Width = SHARP
    """The width over which reactions fade out at b_max."""
    band: dict[str, list[str]]
    """What went into the bands ("included"), and what was "not_given"."""
    notes: Sequence[str]
    classes: Sequence[CentralityClass]
    """Most central first."""
    fits: Sequence[FitSummary]
    options: dict[str, Any]
    classifier: Classifier | None
    kernel: Kernel
    diagnostics: Diagnostics
    seen: ReferenceSample | None = None
    """A sample of the data, on which `predict` checks other data."""
    correction: Correction | None = None
    """For drifts of the detector. All else here refers to the corrected observables."""
    ranking: Ranking | None = None
    """Each event's percentile and trigger weight. None if the reconstruction failed."""
    provenance: Provenance | None = None
    glauber: Glauber | None = None
    """The Glauber model, if the nuclei were given, and any fit of it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", self.class_table)

    @cached_property
    def class_table(self) -> ClassTable:
        """The `classes`, as the list that prints and draws them."""
        return ClassTable(self.classes, self.b, self.b_unit, self.observables, bool(self.pile_up))

    @property
    def b_unit(self) -> str:
        """ "fm", or "b_max" if no cross-section was given."""
        return "fm" if self.normalisation.b_max else "b_max"

    @property
    def geometry(self) -> Geometry:
        return geometries(self.normalisation.b_max, self.blur, self.edge)[0]

    @property
    def b(self) -> Array:
        """The impact parameters at which each class's `density` is given."""
        return self.geometry.b

    def is_usable(self) -> bool:
        return self.status == CONVERGED

    def usable_classifier(self) -> Classifier:
        """The rule of the classes, unless the reconstruction failed."""
        if not self.is_usable() or self.classifier is None:
            raise FitError(f"this reconstruction failed, and gives no b: {self.status}")
        return self.classifier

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

    def save(
        self, folder: PathLike, *, overwrite: bool = False, sections: Sequence[Section] = ()
    ) -> Path:
        """Write result.json, the tables, the figures and report.html, which ends in `sections`.

        A refused fit never replaces a usable one. It goes beside it, to `FOLDER-refused`, and that
        path is returned.
        """
        if overwrite and not self.is_usable():
            folder = _place_for_refused(Path(folder))
        return super().save(folder, overwrite=overwrite, sections=sections)

    def write(self, folder: Path, *, sections: Sequence[Section] = ()) -> None:
        stored = {"format": FORMAT, "kind": "reconstruction", "version": __version__}
        stored |= {"b_unit": self.b_unit} | (fields := to_plain(self))
        for k, item in enumerate(fields["classes"]):
            item["table"] = f"class_{k}.csv"
        write_json(folder / "result.json", stored)
        self.class_table.write_densities(folder)
        inputs = [self.provenance.section()] if self.provenance else []
        super().write(folder, sections=[*sections, *inputs])

    def tables(self) -> dict[str, Rows]:
        tables = {"classes": self.class_table.rows(), "efficiency": self._efficiency_rows()}
        if self.correction:
            from impaqmd.recon.correct.show import gain_rows

            tables["corrections"] = gain_rows(self.correction, self.observables)
        return tables

    def heading(self) -> Section:
        return Section("Impact parameter by centrality class", [*self.headline(), *self.notes])

    def summary(self) -> Sequence[Section]:
        classes = self.class_table
        remarks = [statements.SHARP_CUT] if classes else []
        remarks += [self._fit_statement(), *self.band_statements(), *self.geometry_statements()]
        picture = Plot("classes", self.plot if classes else lambda: self.figures().spectrum())
        cross_check = classes.cross_check_text()
        return [
            Section("", self.headline(), classes.moments_text(), picture),
            Section("", table=classes.geometry_text()),
            Section("", [statements.CROSS_CHECK] if cross_check else [], cross_check),
            Section("", code=self.class_rules(), notes=[*remarks, *self.notes]),
        ]

    def sections(self) -> Sequence[Section]:
        classes, figures, rows = self.class_table, self.figures(), self._efficiency_rows()
        overview = Plot("classes", self.plot) if classes else None
        spectrum = Plot("spectrum", figures.spectrum)
        efficiency = Plot("efficiency", partial(figures.efficiency, rows)) if rows else None
        notes = [statements.SHARP_CUT, *self.band_statements()]
        two_methods = [statements.TWO_METHODS, statements.CROSS_CHECK]
        terms = f"The larger side of each term, for mean b / width [{self.b_unit}]."
        sections = [
            Section("Classes", (), classes.moments_text(), overview, notes=notes),
            Section("Geometry", self.geometry_statements(), classes.geometry_text()),
            Section("The two methods side by side", two_methods, classes.cross_check_text()),
            Section("Borders", code=self.class_rules()),
            Section("What the bands are made of", [terms], classes.band_terms_text()),
            Section("Spectrum and fit", [self._fit_statement()], figure=spectrum),
            Section("Trigger efficiency", [statements.EFFICIENCY], figure=efficiency),
            Section("Fluctuation kernel", [statements.KERNEL], (), Plot("kernel", figures.moments)),
            Section("Fits tried", table=statements.fit_table(self.fits, self.glauber)),
            Section("Options", code=[f"{name} = {x!r}" for name, x in self.options.items()]),
        ]
        if self.correction:
            from impaqmd.recon.correct.show import CAPTION, draw_gains

            gains = Plot("corrections", partial(draw_gains, self.correction, self.observables))
            sections.append(replace(self.correction.summary()[0], text=[CAPTION], figure=gains))
        return [section for section in sections if section.table or section.figure or section.code]

    def headline(self) -> list[str]:
        """The verdict, and what 100% is."""
        success = f"Reconstruction from {', '.join(self.observables)}: converged."
        verdict = success if self.is_usable() else f"FAILED: {self.status}."
        return [verdict, self.normalisation.statement]

    def class_rules(self) -> list[str]:
        """The classes as lines to paste into an analysis."""
        if self.classifier is None:
            return []
        if not self.correction:
            return self.classifier.as_code(self.observables)
        rules = self.classifier.as_code([f"{name}_corrected" for name in self.observables])
        return ["impaqmd predict and impaqmd export give the corrected values.", *rules]

    def band_statements(self) -> list[str]:
        """What the bands hold and lack, the blur and the edge."""
        if not self.classes:
            return []
        unit, blur, edge = self.b_unit, self.blur, self.edge
        lines = [f"Lengths are in {'fm' if unit == 'fm' else 'units of b_max'}."]
        if self.method == "best":  # The others find b without a blur.
            lines.append(f"The nucleons' positions blur b by {statements.width(blur, unit)}")
            if core := blur.cores[0]:
                lines[-1] += f" Below b = {core:.2g} {unit}, the observables barely change with b."
            soft = f"Reactions fade out at b_max over an edge of {statements.width(edge, unit)}"
            sharp = f"Reactions are taken to end at a sharp edge: {edge.origin}."
            lines.append(soft if edge.high else sharp)
        kind = "ranges" if self.method == "paper" else "95% bands"
        lines.append(f"The {kind} hold {statements.band_terms(self.band['included'])}.")
        if missing := self.band["not_given"]:
            lines.append(f"Not given, and so not in the bands: {'; '.join(missing)}.")
        return lines

    def geometry_statements(self) -> list[str]:
        """Where Npart and the like come from, and what their bands hold."""
        if not (self.glauber and self.classes):
            return []
        terms = statements.band_terms(self.classes[0].band_terms["n_part_mean"])
        return [
            "Npart, Ncoll, the overlap function T_AA and the eccentricities are from a Glauber "
            f"model of {self.glauber.system}. Their 95% bands hold {terms}."
        ]

    def _fit_statement(self) -> str:
        name, chi2 = self.observables[0], self.chi2_reduced
        quality = "no chi-square" if chi2 is None else f"a reduced chi-square of {chi2:.2f}"
        quality += f", and misses the spectrum by {self.residual:.1%} beyond statistics"
        if self.glauber and self.glauber.fit:
            return statements.of_glauber_fit(self.glauber.fit, name, quality)
        return statements.of_kernel_fits(self.fits, name, quality, self.knee)

    def _efficiency_rows(self) -> Rows:
        if self.method != "glauber" or self.ranking is None:
            return []
        return self.ranking.efficiency_rows(self.normalisation)

    def figures(self) -> "FitFigures":
        """What draws the figures of its report, each by itself."""
        from impaqmd.recon.result.figures import FitFigures

        return FitFigures(
            diagnostics=self.diagnostics,
            kernel=self.kernel,
            classes=self.class_table,
            classifier=self.classifier,
            units=self.units,
            rising=self.rising,
            b_max=self.geometry.b_max,
            extrapolation=self.ranking if self.method == "glauber" else None,
        )


def _place_for_refused(folder: Path) -> Path:
    """`folder`, or the one beside it if a refused fit would cost a result there."""
    with suppress(ValueError, LookupError, TypeError):  # What we cannot read may yet be usable.
        file = folder / "result.json"
        if not file.is_file() or json.loads(file.read_bytes())["status"] != CONVERGED:
            return folder
    named = folder.resolve() if folder.name in ("", "..") else folder
    return _place_for_refused(named.with_name(f"{named.name}-refused"))


class RejectedFit(FitError):
    """A fit that ran, but cannot be used. Its `result` shows why."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.status)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result,)
