"""`--method glauber`: anchor and classes from a Glauber fit, checked by the Bayesian one."""

import math
from dataclasses import replace

import numpy as np

from impaqmd.errors import FitError, InputError
from impaqmd.recon.base.band import Z95
from impaqmd.recon.base.options import Options
from impaqmd.recon.classes.sorting import Sorting, split_window
from impaqmd.recon.classes.table import CentralityClass
from impaqmd.recon.fit.diagnostics import Diagnostics, shown_spectrum
from impaqmd.recon.fit.goodness import CONVERGED
from impaqmd.recon.glauber.fit.anchor import fit_spectrum
from impaqmd.recon.glauber.fit.classes import FittedModel
from impaqmd.recon.glauber.fit.sources import SourceFit, spectrum_peak
from impaqmd.recon.glauber.model.record import GlauberFit
from impaqmd.recon.glauber.model.samples import Samples
from impaqmd.recon.methods.bayesian import bayesian_result
from impaqmd.recon.methods.common import anchored, result_of
from impaqmd.recon.quality.shape import odd_shape
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.result.result import Result
from impaqmd.recon.spectrum.normalisation import check_minimum_bias, fitted_normalisation, normalise
from impaqmd.recon.spectrum.window import Window, choose_window

_MOST_ERROR = 0.25  # Relative: a fitted anchor that is less sure is of no use. By hand.
_MODEL_NOISE = 0.003  # Relative: not even an exact anchor holds the fit more closely.


def check_options(options: Options) -> None:
    """Refuse the options that a Glauber fit lacks, or that it would have to pass over."""
    if options.projectile is None:
        raise InputError("--method glauber needs the nuclei: add --projectile and --target")
    if options.threshold is None and not options.complete:
        raise InputError(
            "a Glauber fit needs --threshold X, a value of the observable from which on the "
            "trigger loses no events, or else --complete"
        )
    if options.sigma_error is not None and not options.has_anchor:
        raise InputError("with a fitted anchor, b does not depend on --sigma: leave out its error")
    if len(options.observables or ()) > 1:
        raise InputError("a Glauber fit takes one observable: name only that")


def conventional_result(
    data: Events | Histogram, window: Window, options: Options, samples: Samples | None
) -> Result:
    assert samples is not None
    check_minimum_bias(options, data)
    name, axis = window.sample.names[0], window.sample.axes[0]
    needs = "a Glauber fit needs an observable that grows from 0 with the participants"
    if axis.rising:
        raise InputError(f"{needs}, and {name} rises with b: use a multiplicity or an energy")
    if (peak := spectrum_peak(window.sample)[1]) < 0:
        raise InputError(f"{needs}, and {name} starts at {peak:.3g}: correct its pedestal")
    if options.threshold is not None:  # The anchor is the threshold's, and not the nearest edge's.
        window = split_window(window, [options.threshold])[0]
        window = replace(window, stop=window.sample.bins_within(options.threshold))

    if options.has_anchor:
        normalisation = normalise(options, data, window, samples.record)
        errors = {"given": normalisation.anchor_error or 0.0}
        share = normalisation.anchor * normalisation.sigma / samples.usual.sigma
        window = replace(window, anchor=share)
        forms = fit_spectrum(window, samples, max(errors["given"], _MODEL_NOISE))
    else:
        forms = fit_spectrum(window, samples, None)
        errors, share = forms.anchor_errors(), forms.preferred.anchor
        error = math.hypot(*errors.values())
        normalisation = fitted_normalisation(options, name, samples.record, share, error)
    fit, window = forms.preferred, anchored(window, normalisation, data, options)

    model = FittedModel(fit, samples, normalisation)
    scale = samples.usual.sigma / normalisation.sigma
    recorded = float(window.sample.spectrum.sum() / fit.total * scale)
    edges = window.sample.edges[fit.bins.bounds]
    record = GlauberFit(
        forms=[forms.record(tried, scale) for tried in forms.fits],
        fitted_from=float(edges[-1] + 0.5 * axis.integer),
        anchor_errors=errors,
        empty=float(model.shares([0.5, -np.inf])[0]) if axis.integer else 0.0,
        efficiency=min(recorded, 1.0),
    )
    status = _cause_of_refusal(fit, window, scale, math.hypot(*errors.values())) or CONVERGED
    pile_up = fit.pile_up if fit.pile_up > 2 * fit.error("pile_up") else 0.0
    notes = _fit_notes(model, record, recorded)
    sorting, classes = None, []
    if status == CONVERGED:
        sorting = model.sort_events(options)
        classes = model.classes(sorting, data)
        try:
            classes = _cross_checked(classes, sorting, options, samples)
        except (FitError, InputError) as cause:
            notes.append(f"The Bayesian method gives no cross-check: {cause}.")
    return result_of(
        data,
        window,
        options,
        sorting,
        notes,
        status=status,
        normalisation=normalisation,
        chi2_reduced=fit.goodness.chi2_reduced,
        residual=fit.goodness.residual,
        knee=fit.knee,
        pile_up=pile_up,
        blur=model.blur,
        edge=samples.edge,
        kernel=model.kernel,
        diagnostics=Diagnostics(
            **shown_spectrum(window.sample, fit.bins.bounds, fit.expected),
            cell_centres=(edges[1:, None] + edges[:-1, None]) / 2,
            cell_residuals=fit.bins.contents / fit.expected - 1,
            mean_range=np.array([model.kernel.mean] * 2),
            covariance_range=np.array([model.kernel.covariance] * 2),
            reach=fit.share_before(fit.bins.stop),
        ),
        fits=(),
        classes=classes,
        glauber=replace(samples.record, fit=record),
    )


def _cause_of_refusal(fit: SourceFit, window: Window, scale: float, error: float) -> str:
    """Why the fit cannot be used, if it cannot. `error` is its anchor's relative one."""
    name = window.sample.names[0]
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
    if error > _MOST_ERROR:
        return (
            f"the spectrum of {name} fixes the anchor only to {error:.0%}: lower --threshold, "
            "subtract any pedestal, or give --anchor or --recorded"
        )
    if fit.anchor * scale > 1 + error and not fit.bins.anchor_error:
        return (
            "the threshold keeps more events than the cross-section has collisions: raise "
            "--threshold above the background and the empty events"
        )
    return ""


def _cross_checked(
    classes: list[CentralityClass], sorting: Sorting, options: Options, samples: Samples
) -> list[CentralityClass]:
    """The classes beside the same by `--method best`, with their differences in the bands."""
    if samples.usual.system.is_small:
        raise FitError("so light a nucleus leaves the spectrum no knee")
    sample, rule = sorting.singles.window.sample, sorting.classifier
    spectrum = Histogram(
        names=sample.names,
        edges=(sample.axes[0].edges,),
        integer=(sample.axes[0].integer,),
        contents=sample.spectrum[::-1],
        variances=sample.spectrum_variances[::-1] if sample.counted else None,
    )
    passed_on = ("b_max", "sigma", "upper", "kernel", "degrees", "blur", "edge", "complete")
    told = Options(
        cuts=rule.borders,
        classes=None if len(rule.borders) else 1,
        threshold=rule.threshold,
        anchor=None if options.complete else min(sorting.singles.window.anchor, 1),
        falling=sample.names,
        energy=samples.usual.system.energy,
        **{name: getattr(options, name) for name in passed_on},
    )
    window = choose_window(spectrum, [False], threshold=told.threshold, upper=told.upper)
    bayesian, checked = bayesian_result(spectrum, window, told, samples), []
    if not bayesian.is_usable():
        raise FitError(bayesian.status)
    for item, other in zip(classes, bayesian.classes, strict=True):
        values = {name: getattr(other, name) for name in item.band_terms}
        for name, value in values.items():
            band = item.band(name)
            item = item.with_band(name, band.widened(cross_check=value - band.centre))
        checked.append(replace(item, cross_check=values))
    return checked


def _fit_notes(model: FittedModel, record: GlauberFit, recorded: float) -> list[str]:
    """`recorded` is the number of events, over that which the fit gives a perfect trigger."""
    fit, window, anchor = model.fit, model.fit.bins.window, model.normalisation.anchor
    name, end, notes = window.sample.names[0], fit.bins.stop, []
    if end < window.stop and model.normalisation.threshold is not None:
        described = anchor * fit.share_before(end) / fit.anchor
        ratio = (anchor - described) / model.shares(window.sample.edges[[end, window.stop]])[0]
        notes.append(
            f"The fit describes the most central {described:.0%}, from {name} = "
            f"{record.fitted_from:.4g} up. From there to the threshold the data hold {ratio:.2f} "
            "times its events, and count as they are. If the trigger or a background may be the "
            f"cause, use --threshold {record.fitted_from:.4g}."
        )
    if fit.pedestal:
        notes.append(
            f"The spectrum does not start at 0: it is fitted with a pedestal or noise of {name} = "
            f"{fit.pedestal:.3g}. Subtracting the measured one would give a surer anchor."
        )
    if record.empty > 0.02 and anchor < 1 - record.empty:
        notes.append(
            f"By the fit, {record.empty:.1%} of the collisions have {name} = 0, and they count as "
            f"reactions. Of the others, the threshold keeps {anchor / (1 - record.empty):.1%}."
        )
    if recorded > 1 + max(Z95 * (model.normalisation.anchor_error or 0), 0.05):
        notes.append(
            f"The data hold {recorded:.2f} times as many events as the fit has collisions: those "
            "beyond the threshold include background or empty events."
        )
    return notes
