"""Classes scored against known b. No other part of the reconstruction sees it."""

from dataclasses import dataclass

import numpy as np

from impaqmd.recon.base.arrays import Array, indices_by_block, tally
from impaqmd.recon.classes.sorting import Sorting
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.response.geometry import Distribution
from impaqmd.recon.spectrum.sample import finite_edges

_BINS = 2000


@dataclass(frozen=True, eq=False)
class Truth:
    """The known b of one class, in narrow bins [fm]."""

    edges: Array
    contents: Array

    @property
    def mean(self) -> float:
        return float(np.average(self._centres, weights=self.contents))

    @property
    def std(self) -> float:
        return float(np.sqrt(np.average((self._centres - self.mean) ** 2, weights=self.contents)))

    def wasserstein(self, distribution: Distribution) -> float:
        """The area between the two cumulative distributions [fm]."""
        b = np.union1d(self.edges, distribution.b)
        other = np.interp(b, distribution.b, distribution.cumulative)
        return float(np.trapezoid(np.abs(self._cumulative(b) - other), b))

    def density(self, edges: Array) -> Array:
        """P(b | class) in the bins between other edges."""
        return np.diff(self._cumulative(edges)) / np.diff(edges)

    @property
    def _centres(self) -> Array:
        return (self.edges[1:] + self.edges[:-1]) / 2

    def _cumulative(self, b: Array) -> Array:
        return np.interp(
            b, self.edges, np.append(0, np.cumsum(self.contents)) / self.contents.sum()
        )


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
        return [Truth(edges, row) for row in table[:count]]
    # The sample's bins are the histogram's, or even parts of them.
    sample, (edges, contents) = sorting.singles.window.sample, data.truth
    axes = zip(data.edges, sample.values.T, strict=True)
    where = tuple(np.searchsorted(finite_edges(axis), x) - 1 for axis, x in axes)
    whole = data.contents[where]
    part = np.asarray(sample.weights) / np.where(whole == 0, np.inf, whole)
    members = (sorting.labels == np.arange(count)[:, None]) * part
    return [Truth(finite_edges(edges), row) for row in members @ contents[where]]
