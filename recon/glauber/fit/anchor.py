"""From a spectrum to its anchor: which part, form and pedestal are fitted, and how sure it is."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from impaqmd.errors import FitError
from impaqmd.recon.glauber.fit.sources import FittedBins, SourceFit, fit_form, source_forms
from impaqmd.recon.glauber.model.samples import Samples, SourcesFit
from impaqmd.recon.spectrum.window import KNEE_RANK, Window

_REACHES = (0.8, 0.7, 0.6, 0.5, 0.4, 0.3)
"""The centralities up to which a spectrum may be fitted. Beyond the first, a collision has a
handful of participants, and depends on details that the model lacks. By hand."""
_NARROW = 0.5  # A fit up to this centrality or less fixes the anchor far less well. By hand.
_KNEE_SHARE = 0.02  # Of all collisions: KNEE_RANK of the fitted ones, which are about two thirds.
_LEEWAY = 2  # Standard deviations of a chi-square, within which two fits are as good. By hand.
_LEAST_PEAK = 3  # Grazing collisions' signals: a lower peak needs no pedestal. By hand.
_COMPLETE = 0.95  # The share of a fit's events that complete data reach, within its error. By hand.
_SURE_PEDESTAL = 4
"""The standard deviations from which a pedestal is fitted. From half as many, it is in the anchor's
error. Set on DCM-QGSM-SMM's tracks, which have none, and reach 3."""


class FormFits:
    """Every form of the sources, fitted to the same bins."""

    def __init__(self, bins: FittedBins, samples: Samples) -> None:
        *forms, self._free_form = source_forms(samples.usual)
        self._samples, self.fits = samples, [fit_form(bins, samples.usual, form) for form in forms]
        self.cost, self.ndf = min(fit.cost for fit in self.fits), self.fits[0].ndf
        self._leeway = _LEEWAY * np.sqrt(2 * self.ndf)
        self._accepted = [fit for fit in self.fits if fit.cost < self.cost + self._leeway]
        self.preferred = min(self._accepted, key=lambda fit: (len(fit.values), fit.cost))
        self.suspect: SourceFit | None = None  # A better fit, whose pedestal may be a background.

    def is_within(self, reduced_cost: float) -> bool:
        """Whether the best form is as good as a fit with this cost for each degree of freedom."""
        return bool(self.cost < reduced_cost * self.ndf + max(reduced_cost, 1) * self._leeway)

    def anchor_errors(self) -> dict[str, float]:
        """The relative standard errors of the fitted anchor, by their source."""
        fit, last, samples = self.preferred, self.fits[-1], self._samples
        free = replace(last, form=self._free_form, values=last.values | {"power": 1}).minimised()
        added_error = np.sqrt(max(free.errors["anchor"] ** 2 - fit.errors["anchor"] ** 2, 0))
        base, *variants = (
            replace(fit, collisions=collisions).minimised().anchor
            for collisions in (samples.base, *samples.variants)
        )
        errors = {
            "fit": fit.errors["anchor"] / fit.anchor,
            "sources": np.hypot(added_error, free.anchor - fit.anchor) / fit.anchor,
            "nuclei": np.linalg.norm(np.divide(variants, base) - 1),
            # Either fit is taken to be right half the time.
            "pedestal": abs((self.suspect or fit).anchor / fit.anchor - 1) / np.sqrt(2),
            "low energy": samples.usual.system.slow_beam_error,
        }
        return {source: float(error) for source, error in errors.items() if error}

    def record(self, fit: SourceFit, scale: float) -> SourcesFit:
        """What a result keeps. `scale` is the model's cross-section over the result's 100%."""
        return SourcesFit(
            sources=fit.form.text,
            parameters={name: [value, fit.errors[name]] for name, value in fit.reported.items()},
            anchor=fit.anchor * scale,
            chi2_reduced=fit.goodness.chi2_reduced if fit.bins.window.sample.counted else None,
            accepted=fit in self._accepted,
            preferred=fit is self.preferred,
        )


def fit_spectrum(window: Window, samples: Samples, anchor_error: float | None) -> FormFits:
    """Fit the widest part of the spectrum that the model describes, with any evident pedestal.

    With an `anchor_error`, the window's anchor is the known share of the model's cross-section.
    """

    @cache
    def fit_bins(stop: int, most_pedestal: float) -> FormFits:
        return FormFits(FittedBins(window, stop, anchor_error, most_pedestal), samples)

    def fit_up_to(reach: float, pedestal_fit: SourceFit | None = None) -> FormFits:
        far, central = np.quantile(samples.usual.n_part, [1 - reach, 1 - _KNEE_SHARE])
        stop, pedestal = window.stop, pedestal_fit.pedestal if pedestal_fit else 0.0
        for _ in range(2):  # Empty events may hide the knee at first.
            signal = float(replace(window, stop=stop, anchor=1.0).value_at(KNEE_RANK)) - pedestal
            stop = min(window.stop, window.sample.bins_within(pedestal + signal * far / central))
        return fit_bins(stop, pedestal_fit.bins.most_pedestal if pedestal_fit else 0.0)

    suspect, is_evident = _try_pedestal(fit_up_to(_REACHES[0]).fits[-1])
    pedestal_fit = suspect if is_evident else None
    tried = [fit_up_to(_REACHES[0], pedestal_fit)]
    with suppress(FitError):  # Too few bins may be left.
        for reach in _REACHES:
            # Narrowing is of no use if not even the narrowest fit is clearly better.
            if reach == _NARROW:
                narrowest = fit_up_to(_REACHES[-1], pedestal_fit)
                if tried[-1].is_within(narrowest.cost / narrowest.ndf):
                    break
            tried.append(fit_up_to(reach, pedestal_fit))
            if tried[-1].is_within(1):
                break
    chosen = tried[-1]
    if reach <= _NARROW:  # Take the widest fit that is as good as the best.
        best = min(forms.cost / forms.ndf for forms in tried)
        chosen = next(forms for forms in tried if forms.is_within(best))
    chosen.suspect = None if is_evident else suspect
    return chosen


def _try_pedestal(plain: SourceFit) -> tuple[SourceFit | None, bool]:
    """The same fit with a pedestal, if that is better, and whether the pedestal is evident.

    Grazing collisions crowd just above the pedestal, and a trigger can only move that peak up.
    Where a trigger hides it, a background passes for a pedestal. So that is evident only if no
    events are missing, or if they crowd as no background would make them.
    """
    bins, sample = plain.bins, plain.bins.window.sample
    grazing = 2 * plain.mu  # The signal of the least collision. The model is no finer than this.
    high, low = sample.edges[bins.peak : bins.peak + 2]
    peak = float(high + low) / 2
    if not max(_LEAST_PEAK * grazing, high - low) < peak < plain.knee:
        return None, False
    if high >= replace(bins.window, stop=bins.stop, anchor=1.0).value_at(KNEE_RANK):
        return None, False  # A detector that saturates makes this peak, at the central end.
    bins = FittedBins(bins.window, bins.stop, bins.anchor_error, most_pedestal=peak)
    trial = fit_form(bins, plain.collisions, plain.form)
    gain = plain.cost + np.sum(plain.excess_pulls**2) - trial.cost
    significance = np.sqrt(max(gain, 0) / max(trial.cost / trial.ndf, 1))
    if significance < _SURE_PEDESTAL / 2 or trial.pedestal < grazing:
        return None, False
    is_complete = sample.spectrum.sum() > _COMPLETE * trial.total and significance > _SURE_PEDESTAL
    is_crowded = plain.excess_pulls.max(initial=0) > _SURE_PEDESTAL
    return trial, bool(is_crowded or is_complete) and not trial.goodness.misfit
