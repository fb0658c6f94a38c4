"""`--method glauber`: anchor and classes from a Glauber fit, checked by the Bayesian one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from impaqmd.errors import FitError, InputError
from impaqmd.recon.base.band import Z95
from impaqmd.recon.base.options import Options
from impaqmd.recon.classes.sorting import Sorting
from impaqmd.recon.classes.table import CentralityClass
from impaqmd.recon.fit.diagnostics import Diagnostics, shown_spectrum
from impaqmd.recon.fit.goodness import CONVERGED
from impaqmd.recon.glauber.fit.anchor import anchor_errors, fit_spectrum
from impaqmd.recon.glauber.fit.bins import spectrum_start
from impaqmd.recon.glauber.fit.classes import glauber_classes, matched_blur, true_b_of
from impaqmd.recon.glauber.fit.extrapolation import (
    fitted_shares,
    kernel_of,
    sort_events,
    split_window,
)
from impaqmd.recon.glauber.fit.sources import GivenAnchor, SourceFit
from impaqmd.recon.glauber.geometry import RankedCollisions
from impaqmd.recon.glauber.model.record import GlauberFit
from impaqmd.recon.glauber.model.samples import Samples
from impaqmd.recon.kernel.blur import geometries
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.methods.bayesian import bayesian_outcome
from impaqmd.recon.methods.notes import count_notes, pile_up_notes
from impaqmd.recon.methods.outcome import Outcome
from impaqmd.recon.methods.prepare import anchored
from impaqmd.recon.quality.shape import odd_shape
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.spectrum.measured import MeasuredSpectrum
from impaqmd.recon.spectrum.normalisation import (
    Normalisation,
    check_minimum_bias,
    fitted_normalisation,
    normalise,
)
from impaqmd.recon.spectrum.window import Window, choose_window

_MOST_ERROR = 0.25
"""The relative standard error beyond which a fitted anchor is of no use. By hand."""
_LEAST_GIVEN_ERROR = 0.003
"""A given anchor holds the fit to within its relative error, or this: the noise of the model."""
_PASSED_ON = ("b_max", "sigma", "upper", "kernel", "degrees", "blur", "edge")
"""The options that the Bayesian cross-check is given as they are."""


def check_options(options: Options) -> None:
    """Refuse the options that a Glauber fit lacks, or that it would have to pass over."""
    if options.projectile is None:
        raise InputError(
            "--method glauber needs the nuclei: add --projectile and --target, with --energy "
            "MEV_PER_U or --sqrt-s GEV"
        )
    if options.threshold is None and not options.complete:
        raise InputError(
            "a Glauber fit needs --threshold X, a value of the observable from which on the "
            "trigger loses no events, or else --complete"
        )
    if options.sigma_error is not None and not options.has_anchor:
        raise InputError("with a fitted anchor, b does not depend on --sigma: leave out its error")
    if len(options.observables or ()) > 1:
        raise InputError("a Glauber fit takes one observable: name only that")


def conventional_outcome(
    data: Events | Histogram,
    window: Window,
    options: Options,
    samples: Samples | None,
    advance: Callable[[int], object],
) -> Outcome:
    """`samples` are the Glauber collisions of the nuclei. `advance` counts the fits."""
    assert samples is not None
    check_minimum_bias(options, data)
    _check_observable(window.sample)
    name, axis = window.sample.names[0], window.sample.axes[0]
    if window.sample.binned and not axis.integer and options.threshold is not None:
        # The anchor is to be that of the threshold itself, and not of the nearest edge.
        window = split_window(window, [options.threshold])[0]
        window = replace(window, stop=window.sample.bins_within(options.threshold))

    if options.has_anchor:
        normalisation = normalise(options, data, window, samples.modelled)
        errors = {"given": normalisation.anchor_error or 0.0}
        share = normalisation.anchor * normalisation.sigma / samples.usual.sigma
        given = GivenAnchor(share, share * max(errors["given"], _LEAST_GIVEN_ERROR))
        forms = fit_spectrum(window, samples, given, advance)
    else:
        forms = fit_spectrum(window, samples, None, advance)
        errors = anchor_errors(forms, samples)
        normalisation = fitted_normalisation(
            options, name, samples.modelled, forms.preferred.anchor, math.hypot(*errors.values())
        )
    fit, window = forms.preferred, anchored(window, normalisation, data, options)

    ranked = RankedCollisions(samples.usual, fit.means)
    kernel = kernel_of(fit, ranked, normalisation.sigma)
    blur = matched_blur(ranked, normalisation, samples.edge)
    scale = samples.usual.sigma / normalisation.sigma
    recorded = float(window.sample.spectrum.sum() / fit.total * scale)
    record = GlauberFit(
        forms=forms.records(scale),
        fitted_from=float(window.sample.edges[fit.bins.bounds[-1]] + 0.5 * axis.integer),
        anchor_errors=errors,
        empty=float(fitted_shares(kernel, np.array([0.5, -np.inf]))[0]) if axis.integer else 0.0,
        efficiency=min(recorded, 1.0),
    )
    has_pile_up = fit.pile_up > 2 * fit.error(lambda moved: moved.pile_up)
    outcome = Outcome(
        status=_cause_of_refusal(fit, window, normalisation) or CONVERGED,
        normalisation=normalisation,
        chi2_reduced=fit.goodness.chi2_reduced if window.sample.counted else None,
        residual=fit.goodness.residual,
        knee=fit.knee,
        pile_up=fit.pile_up if has_pile_up else 0.0,
        blur=blur,
        edge=samples.edge,
        notes=count_notes(window.sample) + _fit_notes(fit, kernel, record, recorded, normalisation),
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


def _check_observable(sample: MeasuredSpectrum) -> None:
    name, needs = (
        sample.names[0],
        "a Glauber fit needs an observable that grows with the participants",
    )
    if sample.axes[0].rising:
        raise InputError(f"{needs}, and {name} rises with b: use a multiplicity or an energy")
    if (peak := sample.edges[spectrum_start(sample)[0]]) <= 0:
        raise InputError(f"{needs} from 0, and {name} starts at {peak:.3g}: correct its pedestal")


def _cause_of_refusal(fit: SourceFit, window: Window, normalisation: Normalisation) -> str:
    """Why the fit cannot be used. It is empty if it can."""
    name, error = window.sample.names[0], normalisation.anchor_error or 0
    if odd := odd_shape(window, generated=False):
        return odd
    if misfit := fit.goodness.misfit:
        return (
            f"no Glauber fit describes the spectrum of {name}: the best is {misfit}. Check the "
            "nuclei and any given anchor, and leave out trigger losses (--threshold) and false "
            f"tails (--upper). If {name} does not count participants, use --method best"
        )
    if window.start and window.sample.edges[window.start] < fit.knee:
        return f"the upper limit cuts off the knee of {name}: move --upper into the tail"
    if fit.given:
        return ""
    if error > _MOST_ERROR:
        return (
            f"the spectrum of {name} fixes the anchor only to {error:.0%}: lower --threshold, "
            "subtract any pedestal, or give --anchor or --recorded"
        )
    if fit.anchor * fit.collisions.sigma / normalisation.sigma > 1 + error:
        return (
            f"the threshold keeps more events than {normalisation.sigma:.0f} mb has collisions: "
            "raise --threshold above the background and the empty events"
        )
    return ""


def _bayesian_classes(
    sorting: Sorting, options: Options, samples: Samples, advance: Callable[[int], object]
) -> Sequence[CentralityClass]:
    """The same classes by `--method best`, which is given the anchor."""
    if samples.usual.system.is_small:
        raise FitError("so light a nucleus leaves the spectrum no knee")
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
        cuts=rule.borders,
        classes=None if len(rule.borders) else 1,
        complete=rule.threshold is None,
        threshold=rule.threshold,
        anchor=None if rule.threshold is None else min(window.anchor, 1),
        falling=sample.names,
        energy=samples.usual.system.energy,
        **{name: getattr(options, name) for name in _PASSED_ON},
    )
    window = choose_window(spectrum, [False], threshold=told.threshold, upper=told.upper)
    outcome = bayesian_outcome(spectrum, window, told, samples, advance)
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


def _fit_notes(
    fit: SourceFit,
    kernel: Kernel,
    record: GlauberFit,
    recorded: float,
    normalisation: Normalisation,
) -> list[str]:
    """`recorded` is the number of events, over that which the fit gives a perfect trigger."""
    window, end, notes = fit.bins.window, fit.bins.bounds[-1], []
    name = window.sample.names[0]
    if end < window.stop and normalisation.threshold is not None:
        fitted = fitted_shares(kernel, window.sample.edges[[end, window.stop]])[0]
        ratio = normalisation.anchor * (1 - fit.share_before(end) / fit.anchor) / fitted
        notes.append(
            f"The model describes the most central {fit.share_before(end):.0%}, from {name} = "
            f"{record.fitted_from:.4g} up. From there to the threshold the data hold {ratio:.2f} "
            "times the fit's events, and count as they are. If the trigger or a background may "
            f"be the cause, use --threshold {record.fitted_from:.4g}."
        )
    if fit.pedestal.mean:
        notes.append(
            f"The spectrum does not start at 0: it is fitted with a pedestal or noise of {name} = "
            f"{fit.pedestal.mean:.3g}. Subtracting the measured one would give a surer anchor."
        )
    if record.empty > 0.02:
        kept = normalisation.anchor / (1 - record.empty)
        notes.append(
            f"By the fit, {record.empty:.1%} of the collisions have {name} = 0, and they count as "
            f"reactions. Of those with {name} >= 1, the threshold keeps {kept:.1%}."
        )
    if recorded > 1 + max(Z95 * (normalisation.anchor_error or 0), 0.05):
        notes.append(
            f"The data hold {recorded:.2f} times as many events as the fit has collisions: those "
            "beyond the threshold include background or empty events."
        )
    return notes
