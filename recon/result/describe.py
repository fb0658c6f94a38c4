"""What a result says of each class and each fit."""  # OLD: the whole file

from dataclasses import replace
from typing import Any

import numpy as np

from impaqmd.recon.base.band import Z95, Band
from impaqmd.recon.base.options import Options
from impaqmd.recon.classes import describe as new
from impaqmd.recon.classes.sorting import Sorting
from impaqmd.recon.classes.table import means_and_widths
from impaqmd.recon.fit.ensemble import Ensemble
from impaqmd.recon.glauber.averages import (
    GEOMETRY,
    Order,
    Ranked,
    by_b,
    by_participants,
    parameter_errors,
)
from impaqmd.recon.glauber.model.samples import Samples
from impaqmd.recon.quality.direction import looks_mirrored
from impaqmd.recon.result.findings import CentralityClass, FitSummary
from impaqmd.recon.spectrum.measured import MeasuredSpectrum
from impaqmd.recon.spectrum.normalisation import Normalisation

_OF_B_ALONE = ("blur", "edge", "nuclei")
"""The terms of b's band that do not change which collisions a class holds."""


def describe_classes(*given: Any, balanced: bool, band_terms: Any) -> Any:  # OLD
    blur, edge, truth = given[3:]
    return new.bayesian_classes(
        *given[:3], blur=blur, edge=edge, truth=truth, as_in_paper=not balanced
    )


class_ranks = new.class_ranks  # OLD


def classes_of(*given: Any) -> Any:  # OLD
    tables, distributions, ranges, terms, truth = given[3:]
    band = Band(means_and_widths(distributions), **terms(None))
    return new.describe_classes(
        *given[:3],
        acceptances=tables,
        distributions=distributions,
        density_ranges=ranges,
        band=band,
        truth=truth,
    )


def with_geometry(
    classes: list[CentralityClass],
    samples: Samples,
    normalisation: Normalisation,
    order: Order | None = None,
) -> list[CentralityClass]:
    """The classes with their Npart, Ncoll, overlap and eccentricities.

    Without the `order` of a Glauber fit, the collisions are taken in that of their participants.
    """
    tables, sigma = np.array([item.acceptance for item in classes]), normalisation.sigma
    ranked, measured = Ranked(samples.usual, order or by_participants), normalisation.measured
    means, further = ranked.means(tables, sigma), ranked.means(tables, 0.96 * sigma)
    errors = parameter_errors(samples, ranked.order, tables, sigma, measured=measured)
    other = None if order else Ranked(samples.usual, by_b).means(tables, sigma)
    # Whatever else moves a class's b moves it along the Glauber model's curves.
    along = [name for name in classes[0].band_terms["b_mean"] if name not in _OF_B_ALONE]
    along = [name for name in along if measured or name != "cross_section"]
    slopes = {
        name: (further[name] - x) / (further["b_mean"] - means["b_mean"])
        for name, x in means.items()
    }
    described = []
    for k, item in enumerate(classes):
        values, terms = {}, {}
        for name in (f"{name}_mean" for name in GEOMETRY):
            sizes = {x: abs(slopes[name][k]) * max(item.band_terms["b_mean"][x]) for x in along}
            sizes["nuclei"] = Z95 * errors[name][k]
            if other:
                sizes["order"] = abs(other[name][k] - means[name][k])
            values[name], terms[name] = float(means[name][k]), sizes
        described.append(_with_terms(replace(item, **values), terms))  # type: ignore[arg-type]
    return described


def widened(item: CentralityClass, other: CentralityClass) -> CentralityClass:
    """A class beside the same by an `other` method, with their differences in its bands."""
    values = {name: getattr(other, name) for name in item.band_terms}
    terms = {name: {"cross_check": abs(x - getattr(item, name))} for name, x in values.items()}
    return _with_terms(replace(item, cross_check=values), terms)


def _with_terms(item: CentralityClass, added: dict[str, dict[str, float]]) -> CentralityClass:
    """The class with further terms, the same down and up, in the bands of some quantities."""
    for name, sizes in added.items():
        band = Band(getattr(item, name), **item.band_terms.get(name, {}))
        item = item.with_band(name, band.widened(**sizes))
    return item


def describe_fits(ensemble: Ensemble) -> list[FitSummary]:
    """Every fit that was tried, simplest first."""
    counted = ensemble.window.sample.counted
    summaries = [
        FitSummary(
            kernel=fit.likelihood.family + ", saturating" * getattr(curves, "saturating", False),
            degrees=(curves.degrees[0], max(curves.column_degrees[curves.size :])),
            parameters=len(fit.parameters),
            chi2_reduced=fit.chi2_reduced if counted and np.isfinite(fit.cost) else None,
            converged=fit.converged,
            accepted=fit in ensemble.accepted,
            preferred=fit is ensemble.preferred,
        )
        for fit, curves in ((fit, fit.likelihood.curves) for fit in ensemble.fits)
    ]
    return sorted(summaries, key=lambda summary: (summary.kernel, summary.degrees))


def uncounted(sample: MeasuredSpectrum) -> list[str]:
    """A note, if the data have no statistical errors."""
    return [
        "The data give neither an event count nor errors: there is no chi-square and no "
        "statistical error. Add --events N for both."
    ] * (not sample.counted)


def piled_up(share: float, name: str, sorting: Sorting | None) -> list[str]:
    """A note, if a `share` of the events is pile-up."""
    note = f"Pile-up makes up {share:.2%} of the events. It is modelled in the fit"
    if sorting is not None and sorting.classifier.upper is not None:
        note += f", and events with {name} above {sorting.classifier.upper:g} are in no class"
    return [note + "."] if share > 0 else []


def remarks(ensemble: Ensemble, sorting: Sorting | None, options: Options) -> list[str]:
    """What the method did by itself that the user should know."""
    sample, fit = ensemble.window.sample, ensemble.preferred
    name, notes = sample.names[0], uncounted(sample)
    kept = sample.spectrum[: ensemble.window.stop].sum() / sample.spectrum.sum()
    if kept < 0.95 * ensemble.window.anchor and (options.anchor or options.sigma or options.b_max):
        notes.append(
            f"The threshold keeps only {kept:.1%} of the recorded events, less than its anchor: "
            "that holds only if some of those beyond it are not collisions."
        )
    if options.sigma_error and options.sigma_above and (options.sigma or options.b_max):
        notes.append(
            "The b of these classes follows from --sigma-above, so --sigma-error is not in the "
            "bands. It is the error of their percentiles."
        )
    empty = sample.spectrum[-1] / sample.spectrum.sum()
    if options.complete and sample.axes[0].integer and sample.edges[-1] == -0.5 and empty > 0.02:
        notes.append(f"{empty:.0%} of the events are empty ({name} = 0), and count as collisions.")
    if looks_mirrored(ensemble.window) and (options.rising or options.falling):
        notes.append(
            f"Events crowd on the central side of {name}, and not as usual on the peripheral side: "
            "check --rising and --falling."
        )
    if ensemble.whole:
        notes.append(
            f"{name} may saturate, so {len(ensemble.whole)} fit(s) that follow its spectrum into "
            "the periphery are averaged with the others."
        )
    notes += piled_up(fit.pile_up, name, sorting)
    if options.cuts and sample.binned and not sample.axes[0].integer:
        edges = [sample.edges[sample.bins_within(cut)] for cut in options.cuts]
        if not np.allclose(edges, options.cuts, rtol=1e-4):
            listed = ", ".join(f"{edge:.5g}" for edge in edges)
            notes.append(f"Bins are not divided, so the cuts act at the edges {listed}.")
    return notes
