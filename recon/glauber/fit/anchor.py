"""From a spectrum and a threshold to the anchor: which form is taken, and how sure it is."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.glauber.fit.bins import FittedBins
from impaqmd.recon.glauber.fit.sources import FORMS, FREE_FORM, SourceFit, fit_form, minimise
from impaqmd.recon.glauber.model.record import SourcesFit
from impaqmd.recon.glauber.model.samples import Samples
from impaqmd.recon.spectrum.window import Window

_REACHES = (0.8, 0.7, 0.6)
"""The centralities up to which a spectrum is fitted: the first that gives a good fit. Beyond them a
collision has a handful of participants, and depends on details that the model lacks. By hand."""


@dataclass(frozen=True)
class FormFits:
    """Every form of the sources, fitted to the same bins."""

    fits: list[SourceFit]

    @property
    def _leeway(self) -> float:
        """Two standard deviations of a chi-square."""
        return float(2 * np.sqrt(2 * self.fits[0].ndf))

    @property
    def _least_cost(self) -> float:
        return min(fit.cost for fit in self.fits)

    @property
    def is_good(self) -> bool:
        """Whether any form describes the bins within their errors and its own."""
        return self._least_cost < self.fits[0].ndf + self._leeway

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


def fit_spectrum(window: Window, samples: Samples, advance: Callable[[int], object]) -> FormFits:
    """Fit every form. The window's own anchor is not used."""
    tried = []
    for stop in dict.fromkeys(_fitted_stop(window, samples, reach) for reach in _REACHES):
        bins = FittedBins(window, stop)
        tried.append(FormFits([fit_form(bins, samples.usual, form) for form in FORMS]))
        advance(len(FORMS))
        if tried[-1].is_good:
            return tried[-1]
    return tried[0]


def anchor_errors(forms: FormFits, samples: Samples) -> dict[str, float]:
    """The relative standard errors of the fitted anchor, by their source."""
    fit, last = forms.preferred, forms.fits[-1]
    free = minimise(replace(last, form=FREE_FORM, parameters=np.append(last.parameters, 1)))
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
    if slow_beam_error := samples.usual.system.slow_beam_error:
        errors["low energy"] = slow_beam_error
    return errors


def _fitted_stop(window: Window, samples: Samples, reach: float) -> int:
    """The narrow bin at which the fit ends: the threshold's, unless that lies beyond the reach."""
    sample = window.sample
    far, central = np.quantile(samples.usual.n_part, [1 - reach, 0.98])
    stop = window.stop
    for _ in range(2):  # Empty events may hide the knee at first.
        knee = float(replace(window, stop=stop, anchor=1.0).value_at(0.03))
        stop = min(window.stop, sample.bins_within(knee * far / central))
        if knee <= 0 or stop <= window.start:
            raise InputError(
                f"a Glauber fit needs an observable that is 0 without a collision, and grows from "
                f"there: subtract the pedestal of {sample.names[0]}"
            )
    return stop


def anchoring(window, samples, advance):  # OLD
    from types import SimpleNamespace as Old

    return Old(window=window, preferred=Old(anchor=0.5), error=0.1)
