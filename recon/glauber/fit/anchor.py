"""From a spectrum and a threshold to the anchor: which form is taken, and how sure it is."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from impaqmd.errors import FitError
from impaqmd.recon.glauber.fit.bins import FittedBins, Pedestal, spectrum_start
from impaqmd.recon.glauber.fit.sources import GivenAnchor, SourceFit, fit_form, forms_for, minimise
from impaqmd.recon.glauber.model.record import SourcesFit
from impaqmd.recon.glauber.model.samples import Samples
from impaqmd.recon.spectrum.window import Window

_REACHES = (0.8, 0.7, 0.6, 0.5, 0.4, 0.3)
"""The centralities up to which a spectrum may be fitted. Beyond the first, a collision has a
handful of participants, and depends on details that the model lacks. Less than the last fixes no
anchor. By hand."""
_SURE_PEDESTAL = 4
"""The standard deviations from which a pedestal is fitted. From half as many, it is in the anchor's
error. Set on DCM-QGSM-SMM's tracks, which have none, and reach 3."""


@dataclass(frozen=True)
class FormFits:
    """Every form of the sources, fitted to the same bins."""

    fits: list[SourceFit]
    pedestal_error: float = 0.0
    """The anchor's relative standard error from a pedestal that is only suspected."""

    @property
    def _leeway(self) -> float:
        """Two standard deviations of a chi-square."""
        return float(2 * np.sqrt(2 * self.fits[0].ndf))

    @property
    def _least_cost(self) -> float:
        return min(fit.cost for fit in self.fits)

    @property
    def reduced_cost(self) -> float:
        return self._least_cost / self.fits[0].ndf

    def is_within(self, reduced_cost: float) -> bool:
        """Whether the best form is as good as a fit with this cost for each degree of freedom."""
        return (
            self._least_cost < reduced_cost * self.fits[0].ndf + max(reduced_cost, 1) * self._leeway
        )

    @property
    def accepted(self) -> list[SourceFit]:
        return [fit for fit in self.fits if fit.cost < self._least_cost + self._leeway]

    @property
    def preferred(self) -> SourceFit:
        """The simplest of those."""
        return min(self.accepted, key=lambda fit: (len(fit.parameters), fit.cost))

    def records(self, scale: float) -> list[SourcesFit]:
        """What a result keeps. `scale` is the model's cross-section over the result's 100%."""
        return [
            SourcesFit(
                sources=fit.form.text,
                parameters={name: [x, _error_of(fit, name)] for name, x in fit.values.items()},
                anchor=fit.anchor * scale,
                chi2_reduced=fit.goodness.chi2_reduced if fit.bins.window.sample.counted else None,
                accepted=fit in self.accepted,
                preferred=fit is self.preferred,
            )
            for fit in self.fits
        ]


def _error_of(fit: SourceFit, name: str) -> float:
    return fit.error(lambda moved: moved.values[name])


def fit_spectrum(
    window: Window, samples: Samples, given: GivenAnchor | None, advance: Callable[[int], object]
) -> FormFits:
    """Fit the part of the spectrum that the model describes, with a pedestal if it has one."""
    *forms, _ = forms_for(samples.usual.system)

    @cache
    def fit_bins(stop: int, most_pedestal: Pedestal | None) -> FormFits:
        bins = FittedBins(window, stop, most_pedestal)
        advance(len(forms))
        return FormFits([fit_form(bins, samples.usual, form, given) for form in forms])

    stops = _stops(window, samples, pedestal=0.0)
    plain = fit_bins(stops[0], None).fits[-1]
    suspect, is_evident = _try_pedestal(plain)
    if suspect and is_evident:
        stops = _stops(window, samples, suspect.pedestal.mean)
        return _widest_good_fit(stops, lambda stop: fit_bins(stop, suspect.bins.most_pedestal))
    chosen = _widest_good_fit(stops, lambda stop: fit_bins(stop, None))
    if suspect is None:
        return chosen
    shift = abs(suspect.anchor / chosen.preferred.anchor - 1)
    return replace(chosen, pedestal_error=shift / np.sqrt(2))  # Either fit is right half the time.


def _stops(window: Window, samples: Samples, pedestal: float) -> list[int]:
    """The narrow bin at which a fit ends, for each reach. None lies beyond the threshold."""
    central, *far = np.quantile(samples.usual.n_part, [0.98, *(1 - np.array(_REACHES))])
    stops = []
    for n_part in far:
        stop = window.stop
        for _ in range(2):  # Empty events may hide the knee at first.
            signal = float(replace(window, stop=stop, anchor=1.0).value_at(0.03)) - pedestal
            stop = min(window.stop, window.sample.bins_within(pedestal + signal * n_part / central))
        stops.append(stop)
    return stops


def _widest_good_fit(stops: Sequence[int], fit_to: Callable[[int], FormFits]) -> FormFits:
    """A fit of under 60% fixes the anchor far less well, and so it must be clearly better."""
    tried = [fit_to(stops[0])]
    with suppress(FitError):  # Too few bins may be left.
        for reach, stop in zip(_REACHES, stops, strict=True):
            tried.append(fit_to(stop))
            if tried[-1].is_within(1):
                if reach >= 0.6:
                    return tried[-1]
                break
    best = min(forms.reduced_cost for forms in tried)
    return next(forms for forms in tried if forms.is_within(best))


def _try_pedestal(plain: SourceFit) -> tuple[SourceFit | None, bool]:
    """The same fit with a pedestal, if that is better, and whether the pedestal is evident.

    Where a trigger hides the spectrum's start, a background passes for a pedestal. So that is
    evident only if no events are missing, or if they crowd as no background would make them.
    """
    window, sample = plain.bins.window, plain.bins.window.sample
    peak, most = spectrum_start(sample)
    grazing = 2 * plain.mu  # The signal of the least collision. The model is no finer than this.
    resolution = max(3 * grazing, sample.edges[peak] - sample.edges[peak + 1])
    if not resolution < most.mean < plain.knee:
        return None, False
    bins = FittedBins(window, plain.bins.bounds[-1], most._replace(mean=most.mean - grazing))
    trial = fit_form(bins, plain.collisions, plain.form, plain.given)
    gain = plain.cost + np.sum(plain.excess_pulls**2) - trial.cost
    significance = np.sqrt(max(gain, 0) / max(trial.cost / trial.ndf, 1))
    if significance < _SURE_PEDESTAL / 2 or trial.pedestal.mean < grazing:
        return None, False
    is_complete = sample.spectrum.sum() > 0.95 * trial.total
    is_crowded = plain.excess_pulls.max(initial=0) > _SURE_PEDESTAL
    return trial, bool(is_crowded or (is_complete and significance > _SURE_PEDESTAL))


def anchor_errors(forms: FormFits, samples: Samples) -> dict[str, float]:
    """The relative standard errors of the fitted anchor, by their source."""
    fit, last = forms.preferred, forms.fits[-1]
    free_form = forms_for(samples.usual.system)[-1]
    free = minimise(replace(last, form=free_form, parameters=np.append(last.parameters, 1)))
    own_error, free_error = (x.error(lambda moved: moved.anchor) for x in (fit, free))
    added_variance = max(free_error**2 - own_error**2, 0)
    base, *variants = (
        minimise(replace(fit, collisions=collisions)).anchor
        for collisions in (samples.base, *samples.variants.values())
    )
    errors = {
        "fit": own_error / fit.anchor,
        "sources": float(np.sqrt(added_variance + (free.anchor - fit.anchor) ** 2)) / fit.anchor,
        "nuclei": float(np.linalg.norm(np.divide(variants, base) - 1)),
    }
    if forms.pedestal_error:
        errors["pedestal"] = forms.pedestal_error
    if slow_beam_error := samples.usual.system.slow_beam_error:
        errors["low energy"] = slow_beam_error
    return errors
