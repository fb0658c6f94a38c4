"""Classes scored against known b. No other part of the reconstruction sees it."""

from typing import Any

import numpy as np

from impaqmd.recon.base.arrays import Array, indices_by_block, tally
from impaqmd.recon.classes.sorting import Sorting
from impaqmd.recon.kernel.geometry import Distribution
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.spectrum.measured import finite_edges

_BINS, _SHOWN_BINS = 2000, 50
Truth = tuple[Array, Array]
"""The known b of one class: the edges of narrow bins [fm], and their contents."""


def scores(truth: Truth, ours: Distribution, sharp: Distribution) -> dict[str, Any]:
    """The fields of a `CentralityClass` that compare it with known b."""
    edges, contents = truth
    centres, below = (edges[1:] + edges[:-1]) / 2, np.append(0, np.cumsum(contents))
    mean, shown = np.average(centres, weights=contents), np.linspace(0, ours.b[-1], _SHOWN_BINS + 1)

    def area_to(other: Distribution) -> float:
        b = np.union1d(edges, other.b)
        gap = np.interp(b, edges, below / below[-1]) - np.interp(b, other.b, other.cumulative)
        return float(np.trapezoid(np.abs(gap), b))

    return {
        "true_b_mean": float(mean),
        "true_b_std": float(np.sqrt(np.average((centres - mean) ** 2, weights=contents))),
        "wasserstein": area_to(ours),
        "sharp_wasserstein": area_to(sharp),
        "true_density": np.diff(np.interp(shown, edges, below / below[-1])) / np.diff(shown),
    }


def true_classes(data: Events | Histogram, sorting: Sorting) -> list[Truth] | None:
    """The known b of each class, if the data have it."""
    if data.truth is None:
        return None
    count = len(sorting.classifier)
    if isinstance(data, Events):
        edges = np.linspace(0, float(data.truth.max()) or 1.0, _BINS + 1)
        b = data.truth
        bins = indices_by_block(len(b), _BINS, lambda at: np.minimum(b[at] / edges[1], _BINS - 1))
        table = tally((sorting.labels, bins), (count + 1, _BINS), data.weights)
        return [(edges, row) for row in table[:count]]
    # The sample's bins are the histogram's, or even parts of them.
    sample, (edges, contents) = sorting.singles.window.sample, data.truth
    axes = zip(data.edges, sample.values.T, strict=True)
    where = tuple(np.searchsorted(finite_edges(axis), x) - 1 for axis, x in axes)
    whole = data.contents[where]
    part = np.asarray(sample.weights) / np.where(whole == 0, np.inf, whole)
    members = (sorting.labels == np.arange(count)[:, None]) * part
    return [(finite_edges(edges), row) for row in members @ contents[where]]
