"""From sorted events and a method's distributions of b to the classes that a result lists."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Band
from impaqmd.recon.base.statistics import running_total
from impaqmd.recon.classes.posterior import sharp_cut
from impaqmd.recon.classes.sorting import Sorting
from impaqmd.recon.classes.table import CentralityClass
from impaqmd.recon.classes.truth import TrueB
from impaqmd.recon.kernel.geometry import Distribution, Geometry
from impaqmd.recon.spectrum.normalisation import Normalisation


def describe_classes(
    sorting: Sorting,
    normalisation: Normalisation,
    geometry: Geometry,
    *,
    acceptances: Array,
    distributions: Sequence[Distribution],
    density_ranges: Array,
    band: Band,
    truth: Sequence[TrueB] | None,
) -> list[CentralityClass]:
    """What any method found for each class, with the sharp cut and any known b beside it.

    The `band` lies around the `means_and_widths` of the `distributions`.
    """
    singles, classifier, whole = sorting.singles, sorting.classifier, normalisation.hundred_percent
    shares = sorting.members[:-1] * singles.share
    contents = sorting.members[:-1] * singles.cells.contents
    percentiles = 100 * class_ranks(sorting) / whole
    centrality = Distribution(geometry.b, geometry.prior, 1).cumulative
    cuts = [*classifier.borders, classifier.threshold] if classifier.rule == "cuts" else []

    classes = []
    for k, sharp in enumerate(sharp_cuts(sorting, geometry)):
        ours = distributions[k]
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


def class_ranks(sorting: Sorting) -> Array:
    """The share of all collisions on the central side of each class, and of the last one's end."""
    shares = sorting.members[:-1] @ sorting.singles.share
    return np.minimum(sorting.singles.window.beyond + running_total(shares), 1)


def sharp_cuts(sorting: Sorting, geometry: Geometry) -> list[Distribution]:
    return [sharp_cut(geometry.b_max, *ends) for ends in pairwise(class_ranks(sorting))]
