"""`--method glauber`: anchor and classes from a Glauber fit, checked by the Bayesian one.

Classes may go on beyond the threshold, in the fitted spectrum. A class's b is that of the
collisions that the fit puts between the same percentiles.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from impaqmd.errors import FitError, InputError
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95, Band
from impaqmd.recon.base.options import Options
from impaqmd.recon.classes.bands import describe_classes, true_classes
from impaqmd.recon.classes.posterior import moments
from impaqmd.recon.classes.sorting import LEAST_PURITY, Singles, Sorting, split_window
from impaqmd.recon.classes.table import MOMENTS, CentralityClass, means_and_widths
from impaqmd.recon.fit.diagnostics import Diagnostics, shown_spectrum
from impaqmd.recon.fit.goodness import CONVERGED
from impaqmd.recon.glauber.fit.anchor import fit_spectrum
from impaqmd.recon.glauber.fit.sources import SourceFit, spectrum_peak
from impaqmd.recon.glauber.geometry import (
    RankedCollisions,
    by_participants,
    parameter_errors,
    with_geometry,
)
from impaqmd.recon.glauber.model.samples import GlauberFit, Samples
from impaqmd.recon.kernel.blur import Blur, geometries
from impaqmd.recon.kernel.geometry import Distribution, Geometry, node_weights
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.methods.bayesian import bayesian_result
from impaqmd.recon.methods.common import anchored, result_of
from impaqmd.recon.quality.shape import odd_shape
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.result.result import Result
from impaqmd.recon.spectrum.normalisation import (
    Normalisation,
    check_minimum_bias,
    fitted_normalisation,
    normalise,
)
from impaqmd.recon.spectrum.window import Window, choose_window

_MOST_ERROR = 0.25  # Relative: a fitted anchor that is less sure is of no use. By hand.
_MODEL_NOISE = 0.003  # Relative: not even an exact anchor holds the fit more closely.
_NODES = 200  # Of the kernel.
_LEVELS = 600  # Values of a continuous observable, between which borders are interpolated.
_ADDED_BINS = 100  # Between 0 and the lowest measured value of a continuous observable.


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
    status = _cause_of_refusal(fit, window, scale, normalisation.anchor_error or 0) or CONVERGED
    pile_up = fit.pile_up if fit.pile_up > 2 * fit.errors["pile_up"] else 0.0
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
        fit.goodness,
        sorting,
        notes,
        status=status,
        normalisation=normalisation,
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


class FittedModel:
    """A Glauber fit on the scale of a result's 100%."""

    def __init__(self, fit: SourceFit, samples: Samples, normalisation: Normalisation) -> None:
        self.fit, self._samples, self.normalisation = fit, samples, normalisation
        self._window = replace(fit.bins.window, anchor=normalisation.anchor)
        self._ranked = RankedCollisions(samples.usual, fit.means)
        mean = self._ranked.at_nodes(_NODES, normalisation.sigma)[:, None]
        variance = fit.noise**2 + fit.fano * (mean - fit.pedestal)
        self.kernel = Kernel(  # P(x | c), where c is the share of the 100% that has more sources.
            names=self._window.sample.names,
            family=fit.bins.family,
            mean=mean,
            covariance=variance[:, None],
            integer=(self._window.sample.axes[0].integer,),
        )
        self.blur = self._matched_blur()

    def shares(self, edges: Array | Sequence[float]) -> Array:
        """Of all collisions, between falling `edges`."""
        return -np.diff(self.kernel.below(np.asarray(edges)) @ node_weights(_NODES)).clip(max=0)

    def _matched_blur(self) -> Blur:
        """The blur and the core that come nearest to Glauber's P(b | c). Single events get them."""
        rings, b_max = np.repeat(np.eye(10), 6, axis=1), self.normalisation.b_max or 1
        wanted = self._ranked.means(rings, self.normalisation.sigma)

        def misfit(lengths: Array) -> Array:
            geometry = Geometry(b_max, lengths[0], self._samples.edge.value, lengths[1])
            return (moments(geometry, rings) - [wanted["b_mean"], wanted["b_std"]]).ravel()

        nearest = least_squares(misfit, [0.5, 1], bounds=(0.1, 5), diff_step=0.02, max_nfev=4)
        (blur, core), origin = nearest.x.tolist(), "matched to the Glauber model"
        return Blur(value=blur, low=blur, high=blur, cores=[core] * 3, origin=origin)

    def sort_events(self, options: Options) -> Sorting:
        """Classes that are asked for beyond the threshold are cut in the fit's spectrum."""
        fit, window, kernel = self.fit, self._window, self.kernel
        scale, purity = window.anchor / fit.anchor, fit.purity[: window.stop]
        start = int(max([window.start, *np.flatnonzero(purity < LEAST_PURITY) + 1]))
        beyond = scale * fit.share_before(start) if start else 0.0
        window = replace(window, start=start, beyond=beyond)
        if options.threshold is None:
            return Sorting(Singles(window, purity), options, kernel)
        collisions = fit.total * (1 - fit.pile_up) / scale
        whole = self._extrapolate(window, total=collisions / purity[-1])
        purity = np.pad(purity, (0, whole.stop - window.stop), "edge")

        # Find where the last class ends, which then serves as the threshold.
        end = min([options.threshold, *(options.cuts or ())])
        if options.cuts:
            whole, old_bins = split_window(whole, options.cuts)
            purity = purity[old_bins]
        elif options.percentiles and options.percentiles[-1] > 100 * window.anchor:
            *others, last = options.percentiles
            last_alone = Options(percentiles=[last], upper=options.upper)
            sorting = Sorting(Singles(whole, purity), last_alone, kernel)
            whole, purity = sorting.singles.window, sorting.singles.bin_purity
            end = min([end, *(sorting.classifier.borders or [0.0])])
            options = replace(options, percentiles=others, cuts=None if others else [end])
        stop = whole.sample.bins_within(end)
        anchor = 1 - whole.sample.spectrum[stop:] @ purity[stop:] / collisions
        classified = Singles(replace(whole, stop=stop, anchor=float(anchor)), purity)
        return Sorting(classified, replace(options, threshold=end), kernel)

    def _extrapolate(self, window: Window, total: float) -> Window:
        """A window on all events, of weight `total`: beyond the threshold, those of the fit."""
        sample, (axis,), lowest = window.sample, window.sample.axes, window.sample.edges[-1]
        added = np.arange(-0.5, lowest) if axis.integer else np.linspace(0, lowest, _ADDED_BINS + 1)
        axis = replace(axis, edges=np.append(added[added < lowest], axis.edges))
        lost = self.shares(np.append(axis.edges[:0:-1], -np.inf)[window.stop :]) + 1e-12
        lost *= total * (1 - window.anchor) / max(lost.sum(), 1e-300)
        lost_variances = lost * sample.spectrum_variances.sum() / sample.spectrum.sum()
        whole = replace(
            sample,
            axes=(axis,),
            values=axis.centres[:, None],
            weights=np.append(sample.spectrum[: window.stop], lost)[::-1],
            variances=np.append(sample.spectrum_variances[: window.stop], lost_variances)[::-1],
            binned=sample.binned or axis.continuous,
        )
        return replace(window, sample=whole, stop=axis.size, anchor=1.0)

    def _acceptances(self, ranks: Array) -> Array:
        """P(class | c) of classes between these shares of all collisions."""
        top = self.kernel.mean[0, 0] + 6 * np.sqrt(self.kernel.covariance[0, 0, 0])
        levels = top * np.linspace(1, 0, _LEVELS) ** 2
        if self.kernel.family == "discrete":
            levels = np.arange(np.ceil(top) + 0.5, -1, -1)
        above = np.vstack([np.zeros(_NODES), 1 - self.kernel.below(levels)])
        level_ranks = above @ node_weights(_NODES)
        return np.diff([np.interp(ranks, level_ranks, column) for column in above.T]).T

    def classes(self, sorting: Sorting, data: Events | Histogram) -> list[CentralityClass]:
        """Each class's distribution of b and its geometry, with their bands."""
        normalisation, acceptances = self.normalisation, self._acceptances(sorting.ranks)
        geometry = geometries(normalisation.b_max, self.blur, self._samples.edge)[0]
        b = geometry.b
        densities = self._ranked.densities(acceptances, normalisation.sigma, b)
        distributions = [Distribution(b, density, 1.0) for density in densities]
        errors = parameter_errors(self._samples, self.fit.means, acceptances, normalisation)
        centre = means_and_widths(distributions)
        band = Band(centre, nuclei=Z95 * np.array([errors["b_mean"], errors["b_std"]]))
        # Every b goes as the square root of the cross-section that the threshold keeps.
        if normalisation.anchor_error is not None:
            band = band.widened(anchor=Z95 * normalisation.anchor_error / 2 * centre)
        if normalisation.measured and normalisation.sigma_error is not None:
            band = band.widened(cross_section=Z95 * normalisation.sigma_error / 2 * centre)
        # The envelope of a density is what stretching b within its band makes of it.
        stretches = 1 + np.outer(band.errors[0, 0] / centre[0], np.linspace(-1, 1, 9))
        envelopes = [
            np.quantile([np.interp(b / s, b, density) / s for s in stretch], [0, 1], axis=0)
            for density, stretch in zip(densities, stretches, strict=True)
        ]
        # Known b belongs to the measured events, and not to the extrapolated spectrum.
        rule = sorting.classifier
        measured = split_window(self._window, rule.borders)[0].sample
        truth = true_classes(data, measured, rule.label(measured.values), len(rule))
        classes = describe_classes(
            sorting,
            normalisation,
            geometry,
            acceptances=acceptances,
            distributions=distributions,
            density_ranges=envelopes,
            band=band,
            truth=truth,
        )
        return with_geometry(classes, self._samples, normalisation, self._ranked, errors)


def _cross_checked(
    classes: list[CentralityClass], sorting: Sorting, options: Options, samples: Samples
) -> list[CentralityClass]:
    """The classes beside the same by `--method best`, with their differences in the bands."""
    if samples.usual.system.is_small:
        raise FitError("so light a nucleus leaves the spectrum no knee")
    sample, rule = sorting.sample, sorting.classifier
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
    acceptances = np.array([other.acceptance for other in bayesian.classes])
    ranked = RankedCollisions(samples.usual, by_participants)
    means = ranked.means(acceptances, bayesian.normalisation.sigma)
    means |= {name: np.array([getattr(x, name) for x in bayesian.classes]) for name in MOMENTS}
    for k, item in enumerate(classes):
        values = {name: float(column[k]) for name, column in means.items()}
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
