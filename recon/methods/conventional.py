"""`--method glauber`: anchor and classes from a Glauber fit, checked by the Bayesian one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from impaqmd.errors import FitError, InputError
from impaqmd.recon.base.band import Z95
from impaqmd.recon.base.options import Options, flag
from impaqmd.recon.classes.sorting import Sorting
from impaqmd.recon.classes.table import CentralityClass
from impaqmd.recon.fit.diagnostics import Diagnostics, shown_spectrum
from impaqmd.recon.fit.goodness import CONVERGED
from impaqmd.recon.glauber.fit.anchor import anchor_errors, fit_spectrum
from impaqmd.recon.glauber.fit.classes import glauber_classes, matched_blur, true_b_of
from impaqmd.recon.glauber.fit.extrapolation import (
    fitted_shares,
    kernel_of,
    sort_events,
    split_window,
)
from impaqmd.recon.glauber.fit.sources import SourceFit
from impaqmd.recon.glauber.geometry import RankedCollisions
from impaqmd.recon.glauber.model.record import GlauberFit
from impaqmd.recon.glauber.model.samples import Samples
from impaqmd.recon.kernel.blur import geometries
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.methods.bayesian import bayesian_outcome
from impaqmd.recon.methods.outcome import Outcome
from impaqmd.recon.methods.prepare import anchored, window_of
from impaqmd.recon.quality.shape import odd_shape
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.result.describe import piled_up as pile_up_notes
from impaqmd.recon.result.describe import uncounted as count_notes
from impaqmd.recon.spectrum.normalisation import (
    Normalisation,
    check_minimum_bias,
    check_scale,
    fitted_normalisation,
)
from impaqmd.recon.spectrum.window import Window

_MOST_ERROR = 0.25
"""The relative standard error beyond which a fitted anchor is of no use. By hand."""
_PASSED_ON = (
    "b_max",
    "sigma",
    "upper",
    "kernel",
    "degrees",
    "blur",
    "edge",
    "projectile",
    "target",
)
"""The options that the Bayesian cross-check is given as they are."""
_PEDESTAL = 0.01
_CROWDED = 2


def check_options(options: Options) -> None:
    """Refuse the options that a Glauber fit lacks, or that it would have to pass over."""
    check_scale(options)
    if options.projectile is None:
        raise InputError(
            "--method glauber needs the nuclei: add --projectile and --target, with --energy "
            "MEV_PER_U or --sqrt-s GEV"
        )
    if options.threshold is None:
        raise InputError(
            "--method glauber needs --threshold X, a value of the observable from which on the "
            "trigger loses no events"
        )
    for name in ("anchor", "sigma_above", "sigma_error"):
        if getattr(options, name) is not None:
            raise InputError(f"--method glauber fits the anchor itself: leave out {flag(name)}")
    if len(options.observables or ()) > 1:
        raise InputError("--method glauber fits one observable: name only that")


def conventional_outcome(
    data: Events | Histogram,
    window: Window,
    options: Options,
    samples: Samples | None,
    advance: Callable[[int], object],
) -> Outcome:
    """`samples` are the Glauber collisions of the nuclei. `advance` counts the fits."""
    assert samples is not None and options.threshold is not None
    check_minimum_bias(options, data)
    name, axis = window.sample.names[0], window.sample.axes[0]
    if axis.rising:
        raise InputError(
            f"a Glauber fit needs an observable that grows with the participants, and "
            f"{name} rises with b: use a multiplicity or a transverse energy"
        )
    if window.sample.binned and not axis.integer:
        # The anchor is to be that of the threshold itself, and not of the nearest edge.
        window = split_window(window, [options.threshold])[0]
        window = replace(window, stop=window.sample.bins_within(options.threshold))

    forms = fit_spectrum(window, samples, advance)
    fit, errors = forms.preferred, anchor_errors(forms, samples)
    error = math.hypot(*errors.values())
    normalisation = fitted_normalisation(options, name, samples.modelled, fit.anchor, error)
    window = anchored(window, normalisation, data, options)

    ranked, scale = (
        RankedCollisions(samples.usual, fit.means),
        samples.usual.sigma / normalisation.sigma,
    )
    kernel, blur = (
        kernel_of(fit, ranked, normalisation.sigma),
        matched_blur(ranked, normalisation, samples.edge),
    )
    record = GlauberFit(
        forms=forms.records(scale),
        fitted_from=float(fit.bins.edges[-1] + 0.5 * axis.integer),
        anchor_errors=errors,
        empty=float(fitted_shares(kernel, np.array([0.5, -np.inf]))[0]) if axis.integer else 0.0,
        efficiency=float(window.sample.spectrum.sum() / fit.total * scale),
    )
    stands_out = fit.pile_up > 2 * fit.error(lambda moved: moved.pile_up)
    outcome = Outcome(
        status=_cause_of_refusal(fit, window, normalisation)
        or _pedestal(fit, window, kernel)
        or CONVERGED,
        normalisation=normalisation,
        chi2_reduced=fit.goodness.chi2_reduced if window.sample.counted else None,
        residual=fit.goodness.residual,
        knee=fit.knee,
        pile_up=fit.pile_up if stands_out else 0.0,
        blur=blur,
        edge=samples.edge,
        notes=count_notes(window.sample) + _fit_notes(record, name, normalisation),
        kernel=kernel,
        diagnostics=_diagnostics(fit, kernel),
        glauber=replace(samples.record, fit=record),
    )
    if outcome.status != CONVERGED:
        return outcome

    sorting = sort_events(window, fit, kernel, options)
    notes = [*outcome.notes, *pile_up_notes(outcome.pile_up, name, sorting)]
    classes = glauber_classes(
        sorting,
        normalisation,
        geometries(normalisation.b_max, blur, samples.edge)[0],
        kernel=kernel,
        ranked=ranked,
        samples=samples,
        truth=true_b_of(data, window, sorting),
    )
    try:
        others = _bayesian_classes(sorting, options, samples, advance)
        classes = [_with_cross_check(*pair) for pair in zip(classes, others, strict=True)]
    except (FitError, InputError) as cause:
        notes.append(f"The Bayesian method gives no cross-check: {cause}.")
    return replace(outcome, classes=classes, classifier=sorting.classifier, notes=notes)


def _cause_of_refusal(fit: SourceFit, window: Window, normalisation: Normalisation) -> str:
    """Why the fit cannot be used. It is empty if it can."""
    name, error = window.sample.names[0], normalisation.anchor_error or 0
    if odd := odd_shape(window, generated=False):
        return odd
    if misfit := fit.goodness.misfit:
        return (
            f"no Glauber fit describes the spectrum of {name}: the best is {misfit}. Check the "
            "nuclei, subtract any pedestal, and leave out trigger losses (--threshold) and false "
            f"tails (--upper). If {name} does not count participants, use --method best"
        )
    if window.start and window.sample.edges[window.start] < fit.knee:
        return f"the upper limit cuts off the knee of {name}: move --upper into the tail"
    if error > _MOST_ERROR:
        return f"the spectrum of {name} fixes the anchor only to {error:.0%}: lower --threshold"
    if fit.anchor * fit.collisions.sigma / normalisation.sigma > 1 + error:
        return (
            f"the threshold keeps more events than {normalisation.sigma:.0f} mb has collisions: "
            "raise --threshold above the background and the empty events"
        )
    return ""


def _pedestal(fit: SourceFit, window: Window, kernel: Kernel) -> str:
    """Grazing collisions crowd at the lowest values. A fit takes those for 0, and cannot tell."""
    sample = window.sample
    below = np.cumsum(sample.spectrum[::-1].clip(0))
    first = int(np.searchsorted(below, 0.002 * below[-1]))
    edges = sample.axes[0].edges
    if edges[first] < max(_PEDESTAL * fit.knee, 2 * sample.axes[0].integer):
        return ""
    last = min(int(np.searchsorted(edges, edges[first] + 2 * _PEDESTAL * fit.knee)), len(below))
    if below[last - 1] < _CROWDED * fit.total * fitted_shares(kernel, edges[[last, first]])[0]:
        return ""
    return (
        f"the events crowd at {sample.names[0]} = {edges[first]:.3g}, and a Glauber fit needs an "
        "observable that is 0 without a collision: subtract its pedestal"
    )


def _bayesian_classes(
    sorting: Sorting, options: Options, samples: Samples, advance: Callable[[int], object]
) -> Sequence[CentralityClass]:
    """The same classes by `--method best`, which is given the anchor."""
    window, rule = sorting.singles.window, sorting.classifier
    sample, (axis,) = window.sample, window.sample.axes
    spectrum = Histogram(
        names=sample.names,
        edges=(axis.edges,),
        integer=(axis.integer,),
        contents=sample.spectrum[::-1],
        variances=sample.spectrum_variances[::-1] if sample.counted else None,
    )
    told = Options(
        falling=sample.names,
        cuts=[*rule.borders, rule.threshold],
        threshold=rule.threshold,
        anchor=min(window.anchor, 1),
        energy=samples.usual.system.energy,
        **{name: getattr(options, name) for name in _PASSED_ON},
    )
    outcome = bayesian_outcome(spectrum, window_of(spectrum, told), told, samples, advance)
    if outcome.status != CONVERGED:
        raise FitError(outcome.status)
    return outcome.classes


def _with_cross_check(item: CentralityClass, other: CentralityClass) -> CentralityClass:
    """A class beside the same by an `other` method, with their differences in its bands."""
    values = {name: getattr(other, name) for name in item.band_terms}
    for name, value in values.items():
        band = item.band(name)
        item = item.with_band(name, band.widened(cross_check=value - band.centre))
    return replace(item, cross_check=values)


def _diagnostics(fit: SourceFit, kernel: Kernel) -> Diagnostics:
    bins = fit.bins
    edges = bins.window.sample.edges[bins.bounds]
    return Diagnostics(
        **shown_spectrum(bins.window.sample, bins.bounds, fit.expected),
        cell_centres=(edges[1:, None] + edges[:-1, None]) / 2,
        cell_residuals=bins.contents / fit.expected - 1,
        mean_range=np.array([kernel.mean] * 2),
        covariance_range=np.array([kernel.covariance] * 2),
        reach=fit.share_before(bins.bounds[-1]),
    )


def _fit_notes(fit: GlauberFit, name: str, normalisation: Normalisation) -> list[str]:
    notes = []
    if fit.empty > 0.02:
        kept = normalisation.anchor / (1 - fit.empty)
        notes.append(
            f"By the fit, {fit.empty:.1%} of the collisions have {name} = 0, and they count as "
            f"reactions. Of those with {name} >= 1, the threshold keeps {kept:.1%}."
        )
    if fit.efficiency > 1 + max(Z95 * (normalisation.anchor_error or 0), 0.05):
        notes.append(
            "More events were recorded than the fit has collisions: those beyond the threshold "
            "hold background or empty events, and get a trigger weight below 1."
        )
    return notes
