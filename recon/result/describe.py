"""What a result says of each class and each fit."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Options
from impaqmd.recon.classes.bands import band, density_band
from impaqmd.recon.classes.posterior import acceptances, sharp_cut
from impaqmd.recon.classes.sorting import Sorting
from impaqmd.recon.classes.truth import Truth, scores
from impaqmd.recon.fit.ensemble import Ensemble
from impaqmd.recon.response.blur import Blur, Width, geometries
from impaqmd.recon.response.geometry import Distribution
from impaqmd.recon.result.findings import CentralityClass, FitSummary
from impaqmd.recon.spectrum.direction import looks_mirrored
from impaqmd.recon.spectrum.normalisation import Normalisation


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
    centrality = Distribution(geometry.b, geometry.prior, 1).cumulative
    tables = acceptances(found, members, ensemble.members, ensemble.preferred, balanced=balanced)
    distributions = [geometry.distribution(row) for row in tables.mean]
    shares, contents = members[:-1] * found.share, members[:-1] * found.cells.contents
    ranks = np.minimum(found.window.beyond + np.append(0, np.cumsum(shares.sum(axis=1))), 1)
    rings = [sharp_cut(geometry.b_max, start, end) for start, end in pairwise(ranks)]
    counted, sharp_widths = found.window.sample.counted, np.array([ring.std for ring in rings])
    terms = band_terms(tables, geometry, variants, normalisation, sharp_widths, counted)
    bands = band(np.array([[d.mean, d.std] for d in distributions]).T, terms)
    ranges = density_band(tables, geometry, variants)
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
            acceptance=tables.mean[k],
            density=ours.density,
            density_range=ranges[k],
            **(scores(truth[k], ours, sharp) if truth and truth[k][1].sum() > 0 else {}),
        )
        classes.append(described)
    return classes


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


def remarks(ensemble: Ensemble, sorting: Sorting | None, options: Options) -> list[str]:
    """What the method did by itself that the user should know."""
    sample, fit = ensemble.window.sample, ensemble.preferred
    name, notes = sample.names[0], []
    if not sample.counted:
        notes.append(
            "The data give neither an event count nor errors: there is no chi-square and no "
            "statistical error. Add --events N for both."
        )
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
            f"{name} may saturate, so {len(ensemble.whole)} fit(s) of its whole spectrum, with "
            "nothing pooled, are averaged with the others."
        )
    if fit.pile_up > 0:
        note = f"Pile-up makes up {fit.pile_up:.2%} of the events. It is modelled in the fit"
        if sorting is not None and sorting.classifier.upper is not None:
            note += f", and events with {name} above {sorting.classifier.upper:g} are in no class"
        notes.append(note + ".")
    if options.cuts and sample.binned and not sample.axes[0].integer:
        edges = [sample.edges[sample.bins_within(cut)] for cut in options.cuts]
        if not np.allclose(edges, options.cuts, rtol=1e-4):
            listed = ", ".join(f"{edge:.5g}" for edge in edges)
            notes.append(f"Bins are not divided, so the cuts act at the edges {listed}.")
    return notes
