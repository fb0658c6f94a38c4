"""The result of a reconstruction: what can be asked of it, and the words that report it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.expressions import Expression
from impaqmd.files.store import to_plain, write_json
from impaqmd.options import build
from impaqmd.quantities import DataTable, with_errors
from impaqmd.recon.base.options import StepOptions
from impaqmd.recon.classes.table import GEOMETRY, MOMENTS
from impaqmd.recon.fit.diagnostics import FitSummary
from impaqmd.recon.glauber.model.samples import SourcesFit
from impaqmd.recon.kernel.blur import Width
from impaqmd.recon.kernel.geometry import Distribution
from impaqmd.recon.kernel.kernel import Selection
from impaqmd.recon.result import tables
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
_SHARP_CUT = "The mean and the width of b that would hold if nothing fluctuated."
_TWO_METHODS = (
    "The same classes with the same anchor, by the Bayesian method. The Glauber fit takes b from a "
    "model of the nuclei and of their sources, and the Bayesian method from the spectrum and the "
    "cross-section alone. Their difference is a systematic error, and is in the bands above."
)
_EFFICIENCY = (
    "The measured spectrum over the fitted one below the threshold, made to fall steadily from 1. "
    "Its inverse is the weight that impaqmd predict gives to an event. The shaded 95% range is "
    "that of the anchor. The points are in efficiency.csv."
)
_KERNEL = (
    "The fluctuation kernel is the distribution of the observables at one b. These are its "
    "fitted means and covariances, before b is blurred by the nucleons' positions. "
    "The shaded range is that of the acceptable fits."
)
_BAND_TERMS = {
    "models": "the spread over acceptable fits",
    "statistics": "statistics",
    "periphery": "the unknown resolution in the most peripheral events",
    "blur": "the range of the blur",
    "edge": "the range of the edge",
    "method": "the method's own error on generated events",
    "correlation": "the observables' correlation with b",
    "cross_section": "the error of the cross-section",
    "anchor": "the error of the anchor",
    "nuclei": "the parameters of the Glauber model",
    "order": "whether b or the participants order the collisions",
    "cross_check": "the difference from the Bayesian method",
}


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
        lead = [*_headline(self), *self.notes]
        return Section("Impact parameter by centrality class", lead)

    def statements(self) -> list[str]:
        origin = self.provenance.statements() if self.provenance else []
        return [*_headline(self), *_about_bands(self), *self.notes, *origin]

    def summary(self) -> Sequence[Section]:
        classes = self.class_table
        picture = Plot("classes", self.plot if classes else lambda: self.figures().spectrum())
        bands = [f"Each uncertainty is a {self.band_name}."] if classes else []
        must_know = [*_headline(self), *bands, *_lacking(self), *self.notes]
        return [
            Section("", table=classes.moments_text(), figure=picture),
            Section("", table=classes.text(GEOMETRY), notes=must_know),
        ]

    def sections(self) -> Sequence[Section]:
        classes, figures, rows = self.class_table, self.figures(), tables.efficiency_rows(self)
        overview = Plot("classes", self.plot) if classes else None
        spectrum = Plot("spectrum", figures.spectrum)
        efficiency = Plot("efficiency", partial(figures.efficiency, rows)) if rows else None
        bayesian = classes.text(MOMENTS | GEOMETRY, "cross_check_")
        terms = f"The larger side of each term, for mean b / width [{self.b_unit}]."
        sections = [
            Section("Classes", (), classes.moments_text(), overview, notes=_about_bands(self)),
            Section("Geometry", table=classes.text(GEOMETRY)),
            Section("The Bayesian cross-check", [_TWO_METHODS], bayesian),
            Section("Borders", code=self.class_rules()),
            Section("What the bands are made of", [terms], classes.band_terms_text()),
            Section("A sharp cut", [_SHARP_CUT], classes.text(MOMENTS, "sharp_")),
            Section("Spectrum and fit", about_fit(self), figure=spectrum),
            Section("Trigger efficiency", [_EFFICIENCY], figure=efficiency),
            Section("Fluctuation kernel", [_KERNEL], (), Plot("kernel", figures.moments)),
            Section("Fits tried", table=_fit_table(self)),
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


def _headline(result: Result) -> list[str]:
    """The verdict, and what 100% is."""
    success = f"Reconstruction from {', '.join(result.observables)}: converged."
    verdict = success if result.is_usable() else f"FAILED: {result.status}."
    return [verdict, result.normalisation.statement]


def _lacking(result: Result) -> list[str]:
    missing = "; ".join(result.band["not_given"] if result.classes else ())
    return [f"Not given, and so not in the bands: {missing}."] if missing else []


def _about_bands(result: Result) -> list[str]:
    """The selection, the blur and the edge, and what the bands hold and lack."""
    if not result.classes:
        return []
    unit, blur, edge, lines = result.b_unit, result.blur, result.edge, []
    if select := result.options.get("select"):
        lines.append(f"The classes are of the events that pass the selection {select}.")
    if result.method == "best":  # The others find b without a blur.
        lines.append(f"The nucleons' positions blur b by {_width(blur, unit)}")
        if core := blur.cores[0]:
            lines[-1] += f" Below b = {core:.2g} {unit}, the observables barely change with b."
        soft = f"Reactions fade out at b_max over an edge of {_width(edge, unit)}"
        sharp = f"Reactions are taken to end at a sharp edge: {edge.origin}."
        lines.append(soft if edge.high else sharp)
    lines += [f"The {result.band_name}s hold {_terms(result.band['included'])}.", *_lacking(result)]
    if result.glauber:
        lines.append(
            "Npart, Ncoll, the overlap function T_AA and the eccentricities are from a Glauber "
            f"model of {result.glauber.system}. Their 95% bands hold "
            f"{_terms(result.classes[0].band_terms['n_part_mean'])}."
        )
    return lines


def about_fit(result: Result) -> list[str]:
    """How well the preferred fit describes the spectrum, and which part of it."""
    name, chi2 = result.observables[0], result.chi2_reduced
    quality = "no chi-square" if chi2 is None else f"a reduced chi-square of {chi2:.2f}"
    quality += f", and misses the spectrum by {result.residual:.1%} beyond statistics"
    if result.glauber and (fit := result.glauber.fit):
        (form,) = (form for form in fit.forms if form.preferred)
        errors = ", ".join(f"{name} {error:.1%}" for name, error in fit.anchor_errors.items())
        errors = f" The anchor's relative error is made of: {errors}."
        return [
            f"The Glauber fit from {name} = {fit.fitted_from:.4g} up has {quality}. It has "
            f"{form.sources} sources, with {_parameters(form)}."
            f"{errors if any(fit.anchor_errors.values()) else ''} The data hold "
            f"{fit.efficiency:.1%} as many events as a perfect trigger would have recorded."
        ]
    (best,) = (fit for fit in result.fits if fit.preferred)
    return [
        f"{sum(fit.accepted for fit in result.fits)} of {len(result.fits)} fits are acceptable. "
        f"The one shown ({best.kernel}, degrees {best.degrees[0]} and {best.degrees[1]}) has "
        f"{quality}. Its mean {name} in head-on collisions, which is the knee of the spectrum, is "
        f"{result.knee:.4g}.",
        "Peripheral bins, whose shape says little about the kernel, may be fitted only as one sum.",
    ]


def _parameters(form: SourcesFit) -> str:
    return ", ".join(f"{name} = {with_errors(*x)}" for name, x in form.parameters.items())


def _fit_table(result: Result) -> list[list[str]]:
    """Every fit that was tried, as a header and rows of text."""
    if result.glauber and result.glauber.fit:
        header, forms = ["sources", "parameters", "anchor"], result.glauber.fit.forms
        rows = [[x.sources, _parameters(x), f"{x.anchor:.3f}", *_verdict(x)] for x in forms]
    else:
        header, fits = ["kernel", "degrees", "parameters"], result.fits
        rows = [
            [x.kernel, "{}, {}".format(*x.degrees), f"{x.parameters}", *_verdict(x)] for x in fits
        ]
    return [[*header, "reduced chi-square", "verdict"], *rows]


def _verdict(fit: FitSummary | SourcesFit) -> list[str]:
    chi2 = "" if fit.chi2_reduced is None else f"{fit.chi2_reduced:.2f}"
    if fit.accepted:
        return [chi2, "preferred" if fit.preferred else "acceptable"]
    return [chi2, "not acceptable" if getattr(fit, "converged", True) else "not converged"]


def _terms(names: Iterable[str]) -> str:
    *first, last = (_BAND_TERMS.get(name, name) for name in names)
    return f"{', '.join(first)}, and {last}" if first else last


def _width(length: Width, unit: str) -> str:
    """A blur or an edge with its range and its origin, as the end of a sentence."""
    span = f" ({length.low:.2g} to {length.high:.2g})" if length.high > length.low else ""
    return f"{length.value:.2g} {unit}{span}: {length.origin}."
