"""The words in which a result is reported, in the terminal, in report.html and in exports."""

from collections.abc import Iterable

from impaqmd.quantities import BAND, with_errors
from impaqmd.recon.fit.diagnostics import FitSummary
from impaqmd.recon.glauber.model.record import SourcesFit
from impaqmd.recon.kernel.blur import Width
from impaqmd.recon.result.record import Reconstruction

SHARP_CUT = "The mean and the width of b that would hold if nothing fluctuated."
TWO_METHODS = (
    "The same classes with the same anchor, by the Bayesian method. The Glauber fit takes b from a "
    "model of the nuclei and of their sources, and the Bayesian method from the spectrum and the "
    "cross-section alone. Their difference is a systematic error, and is in the bands above."
)
EFFICIENCY = (
    "The measured spectrum over the fitted one below the threshold, made to fall steadily from 1. "
    "Its inverse is the weight that impaqmd predict gives to an event. The shaded 95% range is "
    "that of the anchor. The points are in efficiency.csv."
)
KERNEL = (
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


def headline(result: Reconstruction) -> list[str]:
    """The verdict, and what 100% is."""
    success = f"Reconstruction from {', '.join(result.observables)}: converged."
    verdict = success if result.is_usable() else f"FAILED: {result.status}."
    return [verdict, result.normalisation.statement]


def band_name(result: Reconstruction) -> str:
    return "range" if result.method == "paper" else BAND


def lacking(result: Reconstruction) -> list[str]:
    missing = "; ".join(result.band["not_given"] if result.classes else ())
    return [f"Not given, and so not in the bands: {missing}."] if missing else []


def of_bands(result: Reconstruction) -> list[str]:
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
    lines += [f"The {band_name(result)}s hold {_terms(result.band['included'])}.", *lacking(result)]
    if result.glauber:
        lines.append(
            "Npart, Ncoll, the overlap function T_AA and the eccentricities are from a Glauber "
            f"model of {result.glauber.system}. Their 95% bands hold "
            f"{_terms(result.classes[0].band_terms['n_part_mean'])}."
        )
    return lines


def of_fit(result: Reconstruction) -> list[str]:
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


def fit_table(result: Reconstruction) -> list[list[str]]:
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
