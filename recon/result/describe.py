"""What a result says of each class and each fit."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Options
from impaqmd.recon.classes.bands import Z95, band, density_band
from impaqmd.recon.classes.posterior import acceptances, sharp_cut
from impaqmd.recon.classes.sorting import Sorting
from impaqmd.recon.classes.truth import Truth, scores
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
from impaqmd.recon.kernel.blur import Blur, Width, geometries
from impaqmd.recon.kernel.geometry import Distribution, Geometry
from impaqmd.recon.quality.direction import looks_mirrored
from impaqmd.recon.result.findings import CentralityClass, FitSummary
from impaqmd.recon.spectrum.measured import MeasuredSpectrum
from impaqmd.recon.spectrum.normalisation import Normalisation

_OF_B_ALONE = ("blur", "edge", "nuclei")
"""The terms of b's band that do not change which collisions a class holds."""


def describe_classes(
    ensemble: Ensemble,
    sorting: Sorting,
    normalisation: Normalisation,
    blur: Blur,
    edge: Width,
    truth: list[Truth] | None,
    *,
    balanced: bool,
    band_terms: Callable[..., dict[str, Array]],
) -> list[CentralityClass]:
    """Each class's distribution of b, with its bands, the sharp cut and any known b beside it."""
    found, members = sorting.singles, sorting.members
    geometry, variants = geometries(normalisation.b_max, blur, edge)
    tables = acceptances(found, members, ensemble.members, ensemble.preferred, balanced=balanced)
    distributions = [geometry.distribution(row) for row in tables.mean]
    counted = found.window.sample.counted

    def terms(sharp_widths: Array) -> dict[str, Array]:
        return band_terms(tables, geometry, variants, normalisation, sharp_widths, counted)

    known = tables.mean, distributions, density_band(tables, geometry, variants), terms
    return classes_of(sorting, normalisation, geometry, *known, truth)


def class_ranks(sorting: Sorting) -> Array:
    """The share of all collisions on the central side of each class, and of the last one's end."""
    shares = sorting.members[:-1] @ sorting.singles.share
    return np.minimum(sorting.singles.window.beyond + np.append(0, np.cumsum(shares)), 1)


def classes_of(
    sorting: Sorting,
    normalisation: Normalisation,
    geometry: Geometry,
    tables: Array,
    distributions: list[Distribution],
    ranges: Array,
    terms_of: Callable[[Array], dict[str, Array]],
    truth: list[Truth] | None,
) -> list[CentralityClass]:
    """From what a method finds. `terms_of` takes the sharp cut's widths to the bands' terms."""
    found, members, ranks = sorting.singles, sorting.members, class_ranks(sorting)
    centrality = Distribution(geometry.b, geometry.prior, 1).cumulative
    shares, contents = members[:-1] * found.share, members[:-1] * found.cells.contents
    rings = [sharp_cut(geometry.b_max, start, end) for start, end in pairwise(ranks)]
    terms = terms_of(np.array([ring.std for ring in rings]))
    bands = band(np.array([[d.mean, d.std] for d in distributions]).T, terms)
    classifier, whole = sorting.classifier, normalisation.hundred_percent
    cuts = [*classifier.borders, classifier.threshold] if classifier.rule == "cuts" else []

    classes = []
    for k, (ours, sharp) in enumerate(zip(distributions, rings, strict=True)):
        described = CentralityClass(
            fraction=float(shares[k].sum() / whole),
            percentiles=(100 * ranks[k : k + 2] / whole).tolist(),
            b_mean=ours.mean,
            b_std=ours.std,
            b_mean_band=bands[:, 0, k].tolist(),
            b_std_band=bands[:, 1, k].tolist(),
            band_terms={
                quantity: {name: term[:, q, k].tolist() for name, term in terms.items()}
                for q, quantity in enumerate(("b_mean", "b_std"))
            },
            c_b_mean=float(np.trapezoid(centrality * ours.density, ours.b)) / whole,
            centroid=np.average(found.cells.centre, axis=0, weights=shares[k]).tolist(),
            cut=cuts[k] if cuts else None,
            pile_up=float(np.average(1 - found.purity, weights=contents[k])),
            sharp_b_mean=sharp.mean,
            sharp_b_std=sharp.std,
            acceptance=tables[k],
            density=ours.density,
            density_range=ranges[k],
            **(scores(truth[k], ours, sharp) if truth and truth[k][1].sum() > 0 else {}),
        )
        classes.append(described)
    return classes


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
    terms, bands = dict(item.band_terms), {}
    for name, sizes in added.items():
        terms[name] = terms.get(name, {}) | {key: [float(x)] * 2 for key, x in sizes.items()}
        arrays = {key: np.array(x) for key, x in terms[name].items()}
        bands[f"{name}_band"] = band(getattr(item, name), arrays).tolist()
    return replace(item, band_terms=terms, **bands)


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
