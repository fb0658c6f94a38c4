"""Classes scored against known b. No other part of the reconstruction sees it."""

from typing import Any, NamedTuple

import numpy as np

from impaqmd.recon.base.arrays import Array, indices_by_block
from impaqmd.recon.base.statistics import histogram, running_total
from impaqmd.recon.classes.sorting import Sorting
from impaqmd.recon.kernel.geometry import Distribution
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.spectrum.measured import finite_edges

_BINS = 2000  # Of the known b. Each is below 0.01 fm wide, so binning moves no score.
_SHOWN_BINS = 50  # Of the known b in a figure.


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


def true_classes(data: Events | Histogram, sorting: Sorting) -> list[TrueB] | None:
    if data.truth is None:
        return None
    count = len(sorting.classifier)
    if isinstance(data, Events):
        b = data.truth
        edges = np.linspace(0, float(b.max()) or 1.0, _BINS + 1)
        bins = indices_by_block(len(b), _BINS, lambda at: np.minimum(b[at] / edges[1], _BINS - 1))
        table = histogram((sorting.labels, bins), (count + 1, _BINS), data.weights)
        return [TrueB(edges, row) for row in table[:count]]
    # The sample's bins are the histogram's, or even parts of them.
    sample, (edges, contents) = sorting.singles.window.sample, data.truth
    axes = zip(data.edges, sample.values.T, strict=True)
    bin_of_point = tuple(np.searchsorted(finite_edges(axis), x) - 1 for axis, x in axes)
    whole = data.contents[bin_of_point]
    part_of_bin = np.asarray(sample.weights) / np.where(whole == 0, np.inf, whole)
    members = (sorting.labels == np.arange(count)[:, None]) * part_of_bin
    return [TrueB(finite_edges(edges), row) for row in members @ contents[bin_of_point]]
