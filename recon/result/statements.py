"""The words in which a result is reported, in the terminal, in report.html and in exports."""

from collections.abc import Iterable, Sequence

from impaqmd.recon.fit.diagnostics import FitSummary
from impaqmd.recon.glauber.model.record import Glauber, GlauberFit, SourcesFit
from impaqmd.recon.kernel.blur import Width

SHARP_CUT = "The sharp cut is the mean / width of b that would hold if nothing fluctuated."
CROSS_CHECK = "Glauber fit / Bayesian method (their difference, which is a systematic error):"
TWO_METHODS = (
    "Both methods have the same classes and the fitted anchor. The Glauber fit takes b from a "
    "model of the nuclei and of their sources. The Bayesian method takes it from the spectrum and "
    "the cross-section alone. Their difference is in the bands above. Lengths are in fm."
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


def of_kernel_fits(fits: Sequence[FitSummary], observable: str, quality: str, knee: float) -> str:
    (best,) = (fit for fit in fits if fit.preferred)
    return (
        f"{sum(fit.accepted for fit in fits)} of {len(fits)} fits are acceptable. "
        f"The one shown ({best.kernel}, degrees {best.degrees[0]} and {best.degrees[1]}) has "
        f"{quality}. Its mean {observable} in head-on collisions, which is the knee of "
        f"the spectrum, is {knee:.4g}."
    )


def of_glauber_fit(fit: GlauberFit, observable: str, quality: str) -> str:
    (form,) = (form for form in fit.forms if form.preferred)
    errors = ", ".join(f"{name} {error:.1%}" for name, error in fit.anchor_errors.items())
    return (
        f"The Glauber fit from {observable} = {fit.fitted_from:.4g} up has {quality}. It has "
        f"{form.sources} sources, with {_parameters(form)}. The anchor's relative error is made "
        f"of: {errors}. The data hold {fit.efficiency:.1%} as many events as a perfect trigger "
        "would have recorded."
    )


def _parameters(form: SourcesFit) -> str:
    return ", ".join(
        f"{name} = {x:.3g} +- {error:.2g}" for name, (x, error) in form.parameters.items()
    )


def fit_table(fits: Sequence[FitSummary], glauber: Glauber | None) -> list[list[str]]:
    """Every fit that was tried, as a header and rows of text."""
    if glauber and glauber.fit:
        header, forms = ["sources", "parameters", "anchor"], glauber.fit.forms
        rows = [[x.sources, _parameters(x), f"{x.anchor:.3f}", *_verdict(x)] for x in forms]
    else:
        header = ["kernel", "degrees", "parameters"]
        rows = [
            [x.kernel, "{}, {}".format(*x.degrees), f"{x.parameters}", *_verdict(x)] for x in fits
        ]
    return [[*header, "reduced chi-square", "verdict"], *rows]


def _verdict(fit: FitSummary | SourcesFit) -> list[str]:
    chi2 = "" if fit.chi2_reduced is None else f"{fit.chi2_reduced:.2f}"
    if fit.accepted:
        return [chi2, "preferred" if fit.preferred else "acceptable"]
    return [chi2, "not acceptable" if getattr(fit, "converged", True) else "not converged"]


def band_terms(names: Iterable[str]) -> str:
    """The terms of a band, in words."""
    return ", ".join(_BAND_TERMS.get(name, name) for name in names)


def width(length: Width, unit: str) -> str:
    """A blur or an edge with its range and its origin, as the end of a sentence."""
    span = f" ({length.low:.2g} to {length.high:.2g})" if length.high > length.low else ""
    return f"{length.value:.2g} {unit}{span}: {length.origin}."
