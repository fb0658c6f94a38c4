"""The result of `--method glauber`: classes from the Glauber fit, checked by the Bayesian one."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from impaqmd.errors import FitError, InputError
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Options
from impaqmd.recon.classes.bands import Z95
from impaqmd.recon.classes.posterior import moments
from impaqmd.recon.classes.sorting import LEAST_PURITY, Sorting, by_range, singles, sort
from impaqmd.recon.classes.truth import true_classes
from impaqmd.recon.fit.diagnostics import Diagnostics, shown_spectrum
from impaqmd.recon.fit.verdict import CONVERGED, MOST_RESIDUAL, MOST_SHIFT
from impaqmd.recon.glauber.averages import Ranked, parameter_errors
from impaqmd.recon.glauber.fit.anchor import Anchoring
from impaqmd.recon.glauber.fit.extrapolation import acceptances, completed, kernel_of, shares
from impaqmd.recon.glauber.fit.sources import SourceFit
from impaqmd.recon.glauber.model.record import GlauberFit
from impaqmd.recon.glauber.model.samples import Samples
from impaqmd.recon.kernel.blur import Blur, Width, geometries
from impaqmd.recon.kernel.geometry import Distribution, Geometry
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.quality.shape import odd_shape
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.result.describe import (
    class_ranks,
    classes_of,
    piled_up,
    uncounted,
    widened,
    with_geometry,
)
from impaqmd.recon.result.findings import CentralityClass, Findings
from impaqmd.recon.spectrum.normalisation import Normalisation
from impaqmd.recon.spectrum.window import Window

_MOST_ERROR = 0.25  # Relative, of the anchor. By hand.
_PEDESTAL, _CROWDED = 0.01, 2
"""A spectrum has a pedestal if it starts beyond this share of the knee, with so many times the
events that the fit has there. By hand."""
_RINGS = 10


def conventional(
    data: Events | Histogram,
    window: Window,
    normalisation: Normalisation,
    options: Options,
    found: Anchoring,
    samples: Samples,
    bayesian: Callable[[Histogram, Options], Findings],
) -> dict[str, Any]:
    """The fields of a result that depend on the method."""
    fit, sigma, edge = found.preferred, normalisation.sigma, samples.edge
    ranked = Ranked(samples.usual, fit.means)
    kernel, collisions = (
        kernel_of(fit, ranked, sigma),
        fit.collisions_seen * sigma / fit.collisions.sigma,
    )
    status = _verdict(found, window, normalisation) or _pedestal(fit, window, kernel) or CONVERGED
    blur = _blur(ranked, normalisation, edge)
    empty = float(shares(kernel, np.array([0.5, -np.inf]))[0]) * window.sample.axes[0].integer
    record = found.record(samples, sigma, empty)
    assert record.fit is not None
    fields: dict[str, Any] = {
        "status": status,
        "normalisation": normalisation,
        "chi2_reduced": fit.chi2_reduced if window.sample.counted else None,
        "residual": fit.residual,
        "knee": fit.knee,
        "pile_up": found.pile_up,
        "blur": blur,
        "edge": edge,
        "notes": _remarks(window, record.fit, normalisation),
        "classes": [],
        "fits": [],
        "classifier": None,
        "kernel": kernel,
        "diagnostics": _diagnostics(fit, kernel),
        "glauber": record,
    }
    if status != CONVERGED:
        return fields
    sorting = _sorted(window, fit, kernel, collisions, options)
    fields["notes"] += piled_up(found.pile_up, window.sample.names[0], sorting)
    labels = sorting.classifier.label(window.sample.values)
    own = replace(sorting, singles=replace(sorting.singles, window=window), labels=labels)
    # A histogram's bins are divided at the borders, and its events cannot be.
    truth = true_classes(data, own if isinstance(data, Events) else _on_histogram(own))
    geometry = geometries(normalisation.b_max, blur, edge)[0]
    classes = _classes(sorting, normalisation, geometry, kernel, ranked, samples, truth)
    try:
        others = _cross_check(sorting, samples.usual.system.energy, options, bayesian)
        classes = [widened(*pair) for pair in zip(classes, others, strict=True)]
    except (FitError, InputError) as error:
        fields["notes"].append(f"The Bayesian method gives no cross-check: {error}.")
    return fields | {"classes": classes, "classifier": sorting.classifier}


def _verdict(found: Anchoring, window: Window, normalisation: Normalisation) -> str:
    fit, name = found.preferred, window.sample.names[0]
    if odd := odd_shape(window, generated=False):
        return odd
    if fit.residual > MOST_RESIDUAL or fit.shift > MOST_SHIFT:
        return (
            f"no Glauber fit describes the spectrum of {name}: the best is off by "
            f"{fit.residual:.0%} a bin and by up to {fit.shift:.1%} of all events. Check the "
            "nuclei, subtract any pedestal, and leave out trigger losses (--threshold) and false "
            f"tails (--upper). If {name} does not count participants, use --method best"
        )
    if window.start and window.sample.edges[window.start] < fit.knee:
        return f"the upper limit cuts off the knee of {name}: move --upper into the tail"
    if found.error > _MOST_ERROR:
        return (
            f"the spectrum of {name} fixes the anchor only to {found.error:.0%}: lower --threshold"
        )
    if fit.anchor * fit.collisions.sigma / normalisation.sigma > 1 + found.error:
        return (
            f"the threshold keeps more events than {normalisation.sigma:.0f} mb has collisions: "
            "raise --threshold above the background and the empty events"
        )
    return ""


def _pedestal(fit: SourceFit, window: Window, kernel: Kernel) -> str:
    """Grazing collisions crowd at the lowest values. A fit takes those for 0, and cannot tell."""
    sample = window.sample
    below = np.cumsum(sample.spectrum[::-1].clip(0))
    first = int(np.searchsorted(below, 0.002 * below[-1]))
    edges = sample.axes[0].edges
    if edges[first] < max(_PEDESTAL * fit.knee, 2 * sample.axes[0].integer):
        return ""
    last = min(int(np.searchsorted(edges, edges[first] + 2 * _PEDESTAL * fit.knee)), len(below))
    if below[last - 1] < _CROWDED * fit.total * shares(kernel, edges[[last, first]])[0]:
        return ""
    return (
        f"the events crowd at {sample.names[0]} = {edges[first]:.3g}, and a Glauber fit needs an "
        "observable that is 0 without a collision: subtract its pedestal"
    )


def _sorted(
    window: Window, fit: SourceFit, kernel: Kernel, collisions: float, options: Options
) -> Sorting:
    """The classes. Those that are asked for beyond the threshold are cut in the fit's spectrum."""
    swamped = np.flatnonzero(fit.purity[: window.stop] < LEAST_PURITY)
    start = int(max([window.start, *swamped + 1]))
    beyond = fit.share_before(start) * fit.collisions_seen / collisions if start else 0.0
    purity = fit.purity[: window.stop]
    window = completed(replace(window, start=start, beyond=beyond), kernel, collisions / purity[-1])
    sample, end = window.sample, options.threshold
    assert end is not None
    purity = np.pad(purity, (0, sample.axes[0].size - window.stop), "edge")
    whole = replace(window, stop=len(purity), anchor=1.0)
    if options.cuts:
        end = min(end, *options.cuts)
        if sample.binned and not sample.axes[0].integer:
            sample, old = sample.split(options.cuts)
            whole = replace(whole, sample=sample, start=int(np.searchsorted(old, start)))
            purity = purity[old]
    elif options.percentiles and options.percentiles[-1] > 100 * window.anchor:
        *others, last = options.percentiles
        only = replace(options, threshold=None, percentiles=[last])
        sorting = sort(singles(whole, purity), only, kernel, by_range)
        whole, purity = sorting.singles.window, sorting.singles.bin_purity
        end = min([end, *(sorting.classifier.borders or [0.0])])
        options = replace(options, percentiles=others, cuts=None if others else [end])
    stop = whole.sample.bins_within(end)
    anchor = 1 - whole.sample.spectrum[stop:] @ purity[stop:] / collisions
    window = replace(whole, stop=stop, anchor=float(anchor))
    return sort(singles(window, purity), replace(options, threshold=end), kernel, by_range)


def _on_histogram(sorting: Sorting) -> Sorting:
    window, rule = sorting.singles.window, sorting.classifier
    if window.sample.axes[0].integer:
        return sorting
    sample = window.sample.split(rule.borders)[0]
    found = replace(sorting.singles, window=replace(window, sample=sample))
    return replace(sorting, singles=found, labels=rule.label(sample.values))


def _classes(
    sorting: Sorting,
    normalisation: Normalisation,
    geometry: Geometry,
    kernel: Kernel,
    ranked: Ranked,
    samples: Samples,
    truth: Any,
) -> list[CentralityClass]:
    tables, b, sigma = acceptances(kernel, class_ranks(sorting)), geometry.b, normalisation.sigma
    densities = ranked.densities(tables, sigma, b)
    distributions = [Distribution(b, density, 1.0) for density in densities]
    errors = parameter_errors(samples, ranked.order, tables, sigma, measured=False)
    centre = np.array([[d.mean, d.std] for d in distributions]).T
    terms = {
        "nuclei": Z95 * np.array([errors["b_mean"], errors["b_std"]]),
        "anchor": Z95 * (normalisation.anchor_error or 0) / 2 * centre,
    }
    stretches = 1 + np.outer(np.hypot(*terms.values())[0] / centre[0], np.linspace(-1, 1, 9))
    ranges = np.array(
        [
            np.quantile([np.interp(b / s, b, density) / s for s in stretch], [0, 1], axis=0)
            for density, stretch in zip(densities, stretches, strict=True)
        ]
    )
    both = {name: np.array([term, term]) for name, term in terms.items()}
    known = tables, distributions, ranges, lambda _: both
    classes = classes_of(sorting, normalisation, geometry, *known, truth)
    return with_geometry(classes, samples, normalisation, ranked.order)


def _cross_check(
    sorting: Sorting,
    energy: float,
    options: Options,
    bayesian: Callable[[Histogram, Options], Findings],
) -> list[CentralityClass]:
    """The same classes by `--method best`, which takes the anchor from the Glauber fit."""
    window, rule = sorting.singles.window, sorting.classifier
    sample, (axis,) = window.sample, window.sample.axes
    histogram = Histogram(
        names=sample.names,
        edges=(axis.edges,),
        integer=(axis.integer,),
        contents=np.asarray(sample.weights),
        variances=sample.variances if sample.counted else None,
    )
    changes: dict[str, Any] = dict.fromkeys(["classes", "percentiles", "truth", "correct_for"])
    changes |= {"observables": None, "falling": sample.names, "method": "best"}
    changes |= {"energy": energy, "sqrt_s": None}
    changes |= {"threshold": rule.threshold, "cuts": [*rule.borders, rule.threshold]}
    result = bayesian(histogram, replace(options, anchor=min(window.anchor, 1), **changes))
    if result.status != CONVERGED:
        raise FitError(result.status)
    return list(result.classes)


def _blur(ranked: Ranked, normalisation: Normalisation, edge: Width) -> Blur:
    """The blur and the core that come nearest to Glauber's P(b | c). Single events get them."""
    rings = np.repeat(np.eye(_RINGS), 6, axis=1)
    wanted = ranked.means(rings, normalisation.sigma)

    def misfit(x: Array) -> Array:
        found = moments(Geometry(normalisation.b_max or 1, x[0], edge.value, x[1]), rings)
        return (found - [wanted["b_mean"], wanted["b_std"]]).ravel()

    s, core = least_squares(
        misfit, [0.5, 1], bounds=(0.1, 5), diff_step=0.02, max_nfev=4
    ).x.tolist()
    return Blur(value=s, low=s, high=s, cores=[core] * 3, origin="matched to the Glauber model")


def _diagnostics(fit: SourceFit, kernel: Kernel) -> Diagnostics:
    bins = fit.bins
    edges = bins.window.sample.edges[bins.bounds]
    return Diagnostics(
        **shown_spectrum(bins.window.sample, bins.bounds, fit.expected),
        cell_centres=(edges[1:, None] + edges[:-1, None]) / 2,
        cell_residuals=bins.seen / fit.expected - 1,
        mean_range=np.array([kernel.mean] * 2),
        covariance_range=np.array([kernel.covariance] * 2),
        reach=fit.share_before(bins.bounds[-1]),
    )


def _remarks(window: Window, fit: GlauberFit, normalisation: Normalisation) -> list[str]:
    notes = uncounted(window.sample)
    if fit.empty > 0.02:
        name, kept = window.sample.names[0], normalisation.anchor / (1 - fit.empty)
        notes.append(
            f"By the fit, {fit.empty:.1%} of the collisions have {name} = 0, and they count as "
            f"reactions. Of those with {name} >= 1, the threshold keeps {kept:.1%}."
        )
    if fit.efficiency > 1 + max(Z95 * (normalisation.anchor_error or 0), 0.05):
        notes.append(
            "More events were recorded than the fit has collisions: those beyond the threshold "
            "hold background or empty events, and get a trigger weight below 1."
        )
    return notes
