"""From sorted events to the classes that a result lists, with 95% bands on mean b and width.

Any known b scores the finished classes here, and moves none of their numbers.
"""

from collections.abc import Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from impaqmd.recon.base.arrays import Array, indices_by_block
from impaqmd.recon.base.band import Z95, Band, envelope
from impaqmd.recon.base.statistics import histogram, running_total
from impaqmd.recon.classes.posterior import class_acceptance, moments, sharp_cut, statistical_shifts
from impaqmd.recon.classes.sorting import Sorting
from impaqmd.recon.classes.table import CentralityClass, means_and_widths
from impaqmd.recon.fit.ensemble import Ensemble
from impaqmd.recon.fit.likelihood import KernelFit
from impaqmd.recon.kernel.blur import Blur, Width, geometries
from impaqmd.recon.kernel.geometry import Distribution, Geometry
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.spectrum.measured import MeasuredSpectrum, finite_edges
from impaqmd.recon.spectrum.normalisation import Normalisation

METHOD_ERROR = 0.1
"""On the mean and the width, as a share of a class's smearing: what the bands need beyond their
other terms to hold 95% of generated means. Measured by scripts/measure_blur.py."""
_PERIPHERY_FACTOR = 3.0  # The kernel may be this much wider where it is extrapolated. By hand.
_DERIVATIVE_STEP = 1e-3  # Of the parameters' standard errors: small enough for a linear response.
_CORRELATION_ERROR = 0.2
"""The 95% error of the correlation between b and the fluctuations across the spectrum's ridge,
where the kernel fits exactly. It and the next three were set by hand, on the closure study."""
_CORRELATION_ERROR_PER_RESIDUAL = 2  # How that error grows with the fit's residual.
_MOST_CORRELATION_ERROR = 0.6  # Where it stops growing.
_MOST_DOUBT = 0.45  # The share of a class's smearing by which an observable may move its mean b.
_BINS = 2000  # Of the known b. Each is below 0.01 fm wide, so binning moves no score.
_SHOWN_BINS = 50  # Of the known b in a figure.


class MisleadingObservable(Exception):
    """The observable with this index parts classes whose b the fit cannot tell apart."""


class TrueB(NamedTuple):
    """The known b of one class, as a histogram."""

    edges: Array
    contents: Array

    def scores(self, ours: Distribution, sharp: Distribution) -> dict[str, Any]:
        """The fields of a `CentralityClass` that score two estimates, if it has events."""
        if self.contents.sum() <= 0:
            return {}
        centres = (self.edges[1:] + self.edges[:-1]) / 2
        mean = np.average(centres, weights=self.contents)
        shown = np.linspace(0, ours.b[-1], _SHOWN_BINS + 1)
        return {
            "true_b_mean": float(mean),
            "true_b_std": float(np.sqrt(np.average((centres - mean) ** 2, weights=self.contents))),
            "wasserstein": self._wasserstein_distance(ours),
            "sharp_wasserstein": self._wasserstein_distance(sharp),
            "true_density": np.diff(self._cumulative(shown)) / np.diff(shown),
        }

    def _cumulative(self, b: Array) -> Array:
        below = running_total(self.contents)
        return np.interp(b, self.edges, below / below[-1])

    def _wasserstein_distance(self, other: Distribution) -> float:
        b = np.union1d(self.edges, other.b)
        gap = self._cumulative(b) - np.interp(b, other.b, other.cumulative)
        return float(np.trapezoid(np.abs(gap), b))


def true_classes(
    data: Events | Histogram, sample: MeasuredSpectrum, labels: Array, count: int
) -> list[TrueB] | None:
    """Any known b of `count` classes, from the `labels` of the points of the data's `sample`."""
    if data.truth is None:
        return None
    if isinstance(data, Events):
        b = data.truth
        edges = np.linspace(0, float(b.max()) or 1.0, _BINS + 1)
        bins = indices_by_block(len(b), _BINS, lambda at: np.minimum(b[at] / edges[1], _BINS - 1))
        table = histogram((labels, bins), (count + 1, _BINS), data.weights)
        return [TrueB(edges, row) for row in table[:count]]
    # The sample's bins are the histogram's, or even parts of them.
    edges, contents = data.truth
    axes = zip(data.edges, sample.values.T, strict=True)
    bin_of_point = tuple(np.searchsorted(finite_edges(axis), x) - 1 for axis, x in axes)
    whole = data.contents[bin_of_point]
    part_of_bin = np.asarray(sample.weights) / np.where(whole == 0, np.inf, whole)
    members = (labels == np.arange(count)[:, None]) * part_of_bin
    return [TrueB(finite_edges(edges), row) for row in members @ contents[bin_of_point]]


def bayesian_classes(
    ensemble: Ensemble,
    sorting: Sorting,
    normalisation: Normalisation,
    *,
    blur: Blur,
    edge: Width,
    truth: Sequence[TrueB] | None,
    as_in_paper: bool,
) -> list[CentralityClass]:
    """The classes by Eq. 18, averaged over the acceptable fits.

    The paper does not scale a class to its measured share of the events, and its band is only the
    range over the fits.
    """
    geometry, variants = geometries(normalisation.b_max, blur, edge)
    preferred = ensemble.preferred
    integrate = cache(partial(class_acceptance, sorting, preferred, balanced=not as_in_paper))
    acceptances = [integrate(fit) for fit in ensemble.members]
    centre = moments(geometry, mean := np.mean(acceptances, axis=0))
    by_fit = [moments(geometry, table) for table in acceptances]

    # Each term has the shape (2: mean and width, classes), or a further axis for down and up.
    terms = {"models": envelope(by_fit, centre)}
    if not as_in_paper:
        terms["models"] = np.maximum(Z95 * np.std(by_fit, axis=0), terms["models"])
        if sorting.sample.counted:
            moved = mean + _DERIVATIVE_STEP * statistical_shifts(sorting, preferred)
            slopes = (moments(geometry, moved) - centre[:, None]) / _DERIVATIVE_STEP
            terms["statistics"] = Z95 * np.linalg.norm(slopes, axis=1)
        wider = integrate(preferred, widening=_PERIPHERY_FACTOR) - integrate(preferred)
        terms["periphery"] = moments(geometry, mean + wider) - centre
        for name, ends in variants.items():
            terms[name] = envelope([moments(end, mean) for end in ends], centre)
        # What the model misses grows with how far the fluctuations smear a class beyond its ring.
        sharp_cuts = [sharp_cut(geometry.b_max, *ends) for ends in pairwise(sorting.ranks)]
        ring_widths = means_and_widths(sharp_cuts)[1]
        smearing = np.sqrt(np.maximum(centre[1] ** 2 - ring_widths**2, 0))
        terms["method"] = METHOD_ERROR * smearing
        doubt = _doubt_across_ridge(sorting, preferred)
        if doubt.any():
            terms["correlation"] = np.outer([1, 0.5], doubt * smearing)
        # Every b goes as the square root of the cross-section that the threshold keeps.
        errors = {"cross_section": normalisation.sigma_error, "anchor": normalisation.anchor_error}
        terms |= {name: Z95 * x / 2 * centre for name, x in errors.items() if x is not None}

    cases = [(geometry, table) for table in acceptances]
    cases += [(end, mean) for ends in variants.values() for end in ends]
    densities = np.array([[g.distribution(row).density for row in table] for g, table in cases])
    distributions = [geometry.distribution(row) for row in mean]
    return describe_classes(
        sorting,
        normalisation,
        geometry,
        acceptances=mean,
        distributions=distributions,
        density_ranges=np.stack([densities.min(axis=0), densities.max(axis=0)], axis=1),
        band=Band(means_and_widths(distributions), **terms),
        truth=truth,
    )


def _doubt_across_ridge(sorting: Sorting, fit: KernelFit) -> Array:
    """How far the later observables may move each class's mean b, in units of its smearing.

    A spectrum barely shows how the fluctuations across its ridge go with b. So the further a class
    lies from the ridge, and the worse the kernel fits, the less is known of its b. If too little is
    known, the observable that is most to blame is raised as a `MisleadingObservable`.
    """
    shares = sorting.members[:-1] * sorting.singles.share
    distances = shares @ sorting.singles.cells.normal_scores() / shares.sum(axis=1, keepdims=True)
    error = _CORRELATION_ERROR + _CORRELATION_ERROR_PER_RESIDUAL * fit.goodness.residual
    by_observable = min(error, _MOST_CORRELATION_ERROR) * np.abs(distances)
    doubt = np.linalg.norm(by_observable, axis=1)
    if doubt.max() > _MOST_DOUBT:
        raise MisleadingObservable(1 + int(by_observable[doubt.argmax()].argmax()))
    return doubt


def describe_classes(
    sorting: Sorting,
    normalisation: Normalisation,
    geometry: Geometry,
    *,
    acceptances: Array,
    distributions: Sequence[Distribution],
    density_ranges: Array | Sequence[Array],
    band: Band,
    truth: Sequence[TrueB] | None,
) -> list[CentralityClass]:
    """What any method found for each class, with the sharp cut and any known b beside it.

    The `band` lies around the `means_and_widths` of the `distributions`.
    """
    singles, classifier, whole = sorting.singles, sorting.classifier, normalisation.hundred_percent
    shares = sorting.members[:-1] * singles.share
    contents = sorting.members[:-1] * singles.cells.contents
    percentiles = 100 * sorting.ranks / whole
    centrality = Distribution(geometry.b, geometry.prior, 1).cumulative
    cuts = [*classifier.borders, classifier.threshold] if classifier.rule == "cuts" else []

    classes = []
    for k, ours in enumerate(distributions):
        sharp = sharp_cut(geometry.b_max, *sorting.ranks[k : k + 2])
        described = CentralityClass.of(
            band[:, k],
            fraction=float(shares[k].sum() / whole),
            percentiles=percentiles[k : k + 2].tolist(),
            c_b_mean=float(np.trapezoid(centrality * ours.density, ours.b)) / whole,
            centroid=np.average(singles.cells.centre, axis=0, weights=shares[k]).tolist(),
            cut=cuts[k] if cuts else None,
            pile_up=float(np.average(1 - singles.purity, weights=contents[k])),
            sharp_b_mean=sharp.mean,
            sharp_b_std=sharp.std,
            acceptance=acceptances[k],
            density=ours.density,
            density_range=density_ranges[k],
            **(truth[k].scores(ours, sharp) if truth else {}),
        )
        classes.append(described)
    return classes
