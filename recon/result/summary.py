"""A result in words and tables, for the terminal, classes.csv and the report alike."""

from typing import Any

import numpy as np

from impaqmd.recon.classes.bands import Z95
from impaqmd.recon.fit.verdict import CONVERGED
from impaqmd.recon.glauber.model.record import SourcesFit
from impaqmd.recon.kernel.blur import Width
from impaqmd.recon.result.findings import Findings
from impaqmd.report import Section, plain

_TERMS = {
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
GEOMETRY = {
    "n_part_mean": ("Npart", 1),
    "n_coll_mean": ("Ncoll", 1),
    "overlap_mean": ("T_AA [1/mb]", 3),
    "eccentricity_2_mean": ("eccentricity 2", 3),
    "eccentricity_3_mean": ("eccentricity 3", 3),
}
"""What a class has if the nuclei are known, with a label and the decimals to show."""
_COMPARED = {"b_mean": ("mean b", 2), "b_std": ("width", 2)} | dict([*GEOMETRY.items()][:2])


def class_rows(result: Findings) -> list[dict[str, Any]]:
    """Every number of every class, flat. Columns that no class has are left out."""
    rows = []
    for k, item in enumerate(result.classes):
        row: dict[str, Any] = {"class": k, "fraction": item.fraction}
        row |= dict(zip(("percentile_from", "percentile_to"), item.percentiles, strict=True))
        row["cut"] = item.cut
        for name in ("b_mean", "b_std", *GEOMETRY):
            low, high = getattr(item, f"{name}_band") or (None, None)
            row |= {name: getattr(item, name), f"{name}_low": low, f"{name}_high": high}
        row |= {"b_unit": result.b_unit, "pile_up": item.pile_up if result.pile_up else None}
        for name in ("c_b_mean", "sharp_b_mean", "sharp_b_std", "true_b_mean", "true_b_std"):
            row[name] = getattr(item, name)
        row |= {"wasserstein": item.wasserstein, "sharp_wasserstein": item.sharp_wasserstein}
        row |= {f"cross_check_{name}": x for name, x in (item.cross_check or {}).items()}
        centroid = zip(result.observables, item.centroid, strict=True)
        rows.append(row | {f"centroid_{name}": value for name, value in centroid})
    used = [key for key in (rows[0] if rows else ()) if any(row[key] is not None for row in rows)]
    return [{key: row[key] for key in used} for row in rows]


def efficiency_rows(result: Findings) -> list[dict[str, float]]:
    """After a Glauber fit: the trigger's efficiency against the observable, with a 95% range.

    The range is that of the number of collisions beyond the threshold, which the anchor sets. It
    opens from nothing at the threshold.
    """
    scale = result.normalisation
    if result.method != "glauber" or result.ranking is None or result.ranking.weights is None:
        return []
    anchors = (scale.anchor * (1 + s * Z95 * (scale.anchor_error or 0)) for s in (-1, 0, 1))
    low, usual, high = (x / max(1 - x, 0.01) for x in anchors)
    rows = []
    for x, weight in result.ranking.weights.T.tolist():
        found = 1 / max(weight, 1e-5)
        far = (np.interp(x, *result.ranking.percentiles) / 100 - scale.anchor) / max(
            1 - scale.anchor, 0.01
        )
        far = max(2 * float(far), 0)
        ends = {"low": found * (low / usual) ** far, "high": found * (high / usual) ** far}
        rows.append({"observable": x, "efficiency": found} | ends)
    return rows


def class_table(result: Findings) -> list[list[str]]:
    """The classes as a header and rows of text."""
    digits = 2 if result.b_unit == "fm" else 3

    def length(value: float | None) -> str:
        return "" if value is None else f"{value:.{digits}f}"

    table = []
    for k, item in enumerate(result.classes):
        cells = {"class": str(k), "centrality %": "{:.1f}-{:.1f}".format(*item.percentiles)}
        if result.classes[0].cut is not None:
            cells["cut"] = "" if item.cut is None else f"{item.cut:g}"
        if result.b_unit != "fm":
            cells["mean c_b"] = length(item.c_b_mean)
        for label, value, ends in (
            ("mean b", item.b_mean, item.b_mean_band),
            ("width", item.b_std, item.b_std_band),
        ):
            cells[label] = f"{length(value)} [{length(ends[0])}, {length(ends[1])}]"
        if any(other.true_b_mean is not None for other in result.classes):
            cells |= {"true mean": length(item.true_b_mean), "true width": length(item.true_b_std)}
        cells["sharp cut"] = f"{length(item.sharp_b_mean)} / {length(item.sharp_b_std)}"
        table += [list(cells)] * (k == 0) + [list(cells.values())]
    return table


def geometry_table(result: Findings) -> list[list[str]]:
    """Each class's Npart and the like, with their bands. It is empty without the nuclei."""
    table = []
    for k, item in enumerate(result.classes if result.glauber else ()):
        row = [str(k)]
        for name, (_, digits) in GEOMETRY.items():
            numbers = getattr(item, name), *getattr(item, f"{name}_band")
            row.append("{} [{}, {}]".format(*(f"{x:.{digits}f}" for x in numbers)))
        table.append(row)
    return table and [["class", *(label for label, _ in GEOMETRY.values())], *table]


def comparison_table(result: Findings) -> list[list[str]]:
    """Each class by the Glauber fit, by the Bayesian method, and the first less the second."""
    table = []
    for k, item in enumerate(result.classes):
        if (other := item.cross_check) is None:
            return []
        row = [str(k)]
        for name, (_, n) in _COMPARED.items():
            ours = getattr(item, name)
            row.append(f"{ours:.{n}f} / {other[name]:.{n}f} ({ours - other[name]:+z.{n}f})")
        table.append(row)
    return table and [["class", *(label for label, _ in _COMPARED.values())], *table]


SHARP_CUT = "The sharp cut is the mean / width of b that would hold if nothing fluctuated."
COMPARISON = "Glauber fit / Bayesian method (their difference, which is a systematic error):"


def class_rules(result: Findings) -> list[str]:
    """The classes as lines to paste into an analysis."""
    if (classifier := result.classifier) is None:
        return []
    names = [name + "_corrected" * bool(result.correction) for name in result.observables]
    name = names[0]
    passes, fails = ("<=", ">") if classifier.rising else (">=", "<")
    within = ">=" if classifier.rising else "<="
    near = [] if classifier.upper is None else [f"{name} {within} {classifier.upper:.10g}"]
    far = [] if classifier.threshold is None else [f"{name} {passes} {classifier.threshold:.10g}"]
    lines = []
    if result.correction:
        lines.append("impaqmd predict and impaqmd export give the corrected values.")
    if classifier.rule == "cuts":
        starts = [near, *([f"{name} {fails} {cut:.10g}"] for cut in classifier.borders)]
        ends = [*([f"{name} {passes} {cut:.10g}"] for cut in classifier.borders), far]
        for k, (start, end) in enumerate(zip(starts, ends, strict=True)):
            lines.append(f"class {k}: {' && '.join(end + start) or 'all events'}")
        return lines
    if near or far:
        lines.append(f"Events need {' && '.join(far + near)}.")
    if classifier.centres is None or classifier.scale is None:
        borders = ", ".join(f"{border:.5f}" for border in classifier.borders)
        lines.append(f"Classes end at these posterior means of c_b: {borders}.")
        return [*lines, "Apply them with impaqmd predict."]
    lines.append("An event is in the class with the smallest:")
    for k, centre in enumerate(classifier.centres):
        parts = zip(names, centre, classifier.scale, strict=True)
        squares = (f"pow(({name} - {x:.7g}) / {unit:#.7g}, 2)" for name, x, unit in parts)
        lines.append(f"class {k}: {' + '.join(squares)}")
    return lines


def headline(result: Findings) -> list[str]:
    """The verdict, and what 100% is."""
    success = f"Reconstruction from {', '.join(result.observables)}: converged."
    verdict = success if result.status == CONVERGED else f"FAILED: {result.status}."
    return [verdict, result.normalisation.statement]


def fit_statement(result: Findings) -> str:
    """How well the spectrum is described."""
    chi2 = "no chi-square"
    if result.chi2_reduced is not None:
        chi2 = f"a reduced chi-square of {result.chi2_reduced:.2f}"
    quality = f"{chi2}, and misses the spectrum by {result.residual:.1%} beyond statistics"
    if result.glauber and (found := result.glauber.fit):
        (form,) = (form for form in found.forms if form.preferred)
        errors = ", ".join(f"{name} {error:.1%}" for name, error in found.anchor_errors.items())
        return (
            f"The Glauber fit from {result.observables[0]} = {found.fitted_from:.4g} up has "
            f"{quality}. It has {form.sources} sources, "
            f"with {parameters(form)}. The anchor's relative error is made of: {errors}. The data "
            f"hold {found.efficiency:.1%} as many events as a perfect trigger would have recorded."
        )
    (best,) = (fit for fit in result.fits if fit.preferred)
    return (
        f"{sum(fit.accepted for fit in result.fits)} of {len(result.fits)} fits are acceptable. "
        f"The one shown ({best.kernel}, degrees {best.degrees[0]} and {best.degrees[1]}) has "
        f"{quality}. Its mean {result.observables[0]} in head-on collisions, which is the knee of "
        f"the spectrum, is {result.knee:.4g}."
    )


def parameters(form: SourcesFit) -> str:
    """The fitted parameters of one form of the sources."""
    return ", ".join(
        f"{name} = {x:.3g} +- {error:.2g}" for name, (x, error) in form.parameters.items()
    )


def geometry_statements(result: Findings) -> list[str]:
    """Where Npart and the like come from, and what their bands hold."""
    if not (result.glauber and result.classes):
        return []
    included = ", ".join(_TERMS[name] for name in result.classes[0].band_terms["n_part_mean"])
    return [
        f"Npart, Ncoll, the overlap function T_AA and the eccentricities are from a Glauber model "
        f"of {result.glauber.system}. Their 95% bands hold {included}."
    ]


def band_statements(result: Findings) -> list[str]:
    """What the bands hold and lack, the blur and the edge."""
    if not result.classes:
        return []
    unit, blur = result.b_unit, result.blur
    included = ", ".join(_TERMS[name] for name in result.band["included"])
    whole = "method" in result.band["included"]  # Else b is not found with a blur.
    kind = "ranges" if result.method == "paper" else "95% bands"
    lines = [f"Lengths are in {'fm' if unit == 'fm' else 'units of b_max'}."]
    if whole:
        lines.append(f"The nucleons' positions blur b by {_width(blur, unit)}: {blur.origin}.")
        if core := blur.cores[0]:
            lines[-1] += f" Below b = {core:.2g} {unit}, the observables barely change with b."
        edge = f"fade out at b_max over an edge of {_width(result.edge, unit)}"
        edge = edge if result.edge.high else "are taken to end at a sharp edge"
        lines.append(f"Reactions {edge}: {result.edge.origin}.")
    lines.append(f"The {kind} hold {included}.")
    if result.band["not_given"]:
        lines.append(f"Not given, and so not in the bands: {'; '.join(result.band['not_given'])}.")
    return lines


def _width(width: Width, unit: str) -> str:
    span = f" ({width.low:.2g} to {width.high:.2g})" * (width.high > width.low)
    return f"{width.value:.2g} {unit}{span}"


def as_text(result: Findings) -> str:
    """What `print(result)` shows."""
    compared = comparison_table(result)
    remarks = [SHARP_CUT] * bool(result.classes)
    remarks += [fit_statement(result), *band_statements(result), *geometry_statements(result)]
    return plain(
        [
            Section("", headline(result), class_table(result)),
            Section("", table=geometry_table(result)),
            Section(COMPARISON * bool(compared), table=compared),
            Section("", code=class_rules(result), notes=[*remarks, *result.notes]),
        ]
    )
