"""From a spectrum and a threshold to the anchor: which form is taken, and how sure it is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.glauber.fit.sources import FORMS, FREE_FORM, Bins, SourceFit, descend, fitted
from impaqmd.recon.glauber.model.record import Glauber, GlauberFit, SourcesFit
from impaqmd.recon.glauber.model.samples import Samples
from impaqmd.recon.spectrum.window import Window

_REACHES = (0.8, 0.7, 0.6)
"""The centralities up to which a spectrum is fitted: the first that gives a good fit. Beyond them a
collision has a handful of participants, and depends on details that the model lacks. By hand."""


@dataclass(frozen=True)
class Anchoring:
    """The fits of one spectrum."""

    fits: list[SourceFit]
    accepted: list[SourceFit]
    preferred: SourceFit
    errors: dict[str, float]
    """The anchor's relative standard errors, by their source."""

    @property
    def error(self) -> float:
        return float(np.linalg.norm([*self.errors.values()]))

    @property
    def pile_up(self) -> float:
        """The share of events that are two collisions, or 0 if it does not stand out."""
        fit = self.preferred
        return fit.pile_up * (fit.pile_up > 2 * fit.error(lambda fit: fit.pile_up))

    def record(self, samples: Samples, sigma: float, empty: float) -> Glauber:
        """For a result whose 100% is `sigma` [mb]."""
        best, scale = self.preferred, samples.usual.sigma / sigma
        sample = best.bins.window.sample
        forms = [
            SourcesFit(
                sources=fit.form.text,
                parameters=_parameters(fit),
                anchor=fit.anchor * scale,
                chi2_reduced=fit.chi2_reduced if sample.counted else None,
                accepted=fit in self.accepted,
                preferred=fit is best,
            )
            for fit in self.fits
        ]
        found = GlauberFit(
            forms=forms,
            fitted_from=float(best.bins.edges[-1] + 0.5 * sample.axes[0].integer),
            anchor_errors=self.errors,
            empty=empty,
            efficiency=float(sample.spectrum.sum() / best.total * scale),
        )
        return replace(samples.record, fit=found)


def _parameters(fit: SourceFit) -> dict[str, Sequence[float]]:
    named: dict[str, Callable[[SourceFit], float]] = {
        "mu": lambda x: x.mu,
        "fano": lambda x: x.fano,
    }
    if fit.fano > 1:
        named["k"] = lambda x: x.mu / (x.fano - 1)
    for k, name in enumerate(fit.form.parameters, start=3):
        named[name] = lambda x, k=k: x.x[k]  # type: ignore[misc]
    return {name: [float(of(fit)), fit.error(of)] for name, of in named.items()}


def anchoring(window: Window, samples: Samples, advance: Callable[[int], object]) -> Anchoring:
    """Fit every form. The window's own anchor is not used."""
    tried = []
    for stop in dict.fromkeys(_fitted_stop(window, samples, reach) for reach in _REACHES):
        bins = Bins(window, stop)
        tried.append(fits := [fitted(bins, samples.usual, form) for form in FORMS])
        advance(len(fits))
        if min(fit.cost for fit in fits) < fits[0].ndf + _leeway(fits[0]):
            break
    else:
        fits = tried[0]
    accepted = [fit for fit in fits if fit.cost < min(x.cost for x in fits) + _leeway(fits[0])]
    preferred = min(accepted, key=lambda fit: (len(fit.x), fit.cost))
    free = descend(replace(fits[-1], form=FREE_FORM, x=np.append(fits[-1].x, 1)))
    base, *variants = (
        descend(replace(preferred, collisions=collisions)).anchor
        for collisions in (samples.base, *samples.variants.values())
    )
    advance(2 + len(variants))
    anchor, own = preferred.anchor, preferred.error(lambda fit: fit.anchor)
    added = max(free.error(lambda fit: fit.anchor) ** 2 - own**2, 0)
    errors = {
        "fit": own / anchor,
        "sources": float(np.sqrt(added + (free.anchor - anchor) ** 2)) / anchor,
        "nuclei": float(np.linalg.norm(np.divide(variants, base) - 1)),
    }
    if slow := samples.usual.system.doubt:
        errors["low energy"] = slow
    return Anchoring(fits, accepted, preferred, errors)


def _leeway(fit: SourceFit) -> float:
    """Two standard deviations of its chi-square."""
    return float(2 * np.sqrt(2 * fit.ndf))


def _fitted_stop(window: Window, samples: Samples, reach: float) -> int:
    """The narrow bin at which the fit ends: the threshold's, unless that lies beyond the reach."""
    sample = window.sample
    if sample.axes[0].rising:
        raise InputError(
            f"a Glauber fit needs an observable that grows with the participants, and "
            f"{sample.names[0]} rises with b: use a multiplicity or a transverse energy"
        )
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
