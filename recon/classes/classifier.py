"""Centrality classes: K-means (Eq. 13), percentiles or cuts. Class 0 is the most central."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.base.arrays import Array, indices_by_block
from impaqmd.recon.classes.kmeans import kmeans
from impaqmd.recon.kernel.kernel import Kernel

_SPREAD_POINTS = 10_000  # By hand.
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, kw_only=True, eq=False)
class Classifier:
    """The rule that gives an event its class, or -1 beyond the threshold or the upper limit."""

    rule: Literal["cuts", "kmeans", "centrality"]
    rising: bool
    """Whether the first observable rises with b."""
    threshold: float | None = None
    upper: float | None = None
    borders: Sequence[float] = ()
    """Where each class but the last ends: in the first observable for "cuts", and in the posterior
    mean of c_b for "centrality". An event at a border is in the class that it ends."""
    centres: Array | None = None
    """For "kmeans", of shape (classes, observables). An event is in the class of the nearest."""
    scale: Array | None = None
    """For "kmeans": the unit of each observable in that distance."""

    def __len__(self) -> int:
        return len(self.borders) + 1 if self.centres is None else len(self.centres)

    def inside(self, first: Array) -> Array:
        """Which values of the first observable lie between the upper limit and the threshold."""
        sign = 1 if self.rising else -1
        away = sign * first.astype(float)
        low = -np.inf if self.upper is None else sign * self.upper
        high = np.inf if self.threshold is None else sign * self.threshold
        return (away >= low) & (away <= high)

    def label(self, values: Array, kernel: Kernel | None = None) -> Array:
        """The class of events of shape (events, observables). "centrality" needs the `kernel`."""
        return indices_by_block(len(values), len(self), lambda at: self.rank(values[at], kernel)[0])

    def rank(self, values: Array, kernel: Kernel | None) -> tuple[Array, Array | None]:
        """As `label`, with the posterior means of c_b if the rule goes by them."""
        values, sign, centrality = values.astype(float, copy=False), 1 if self.rising else -1, None
        if self.centres is not None and self.scale is not None:
            centres = self.centres / self.scale
            nearness = centres @ (values / self.scale).T - (centres**2).sum(1)[:, None] / 2
            best, found = nearness[0], np.zeros(len(values), np.intp)
            for k, row in enumerate(nearness[1:], 1):  # argmax is slow over so few.
                found[row > best] = k
                np.maximum(best, row, out=best)
        elif self.rule == "centrality" and kernel is not None:
            # Near a border, double precision makes the class the same on every machine.
            centrality = kernel.mean_centrality(values)
            near = np.searchsorted(
                np.sort(np.outer(self.borders, [0.999, 1.001]), None), centrality
            )
            close = near % 2 == 1
            centrality[close] = kernel.mean_centrality(values[close], np.float64)
            found = np.searchsorted(self.borders, centrality)
        else:
            found = np.searchsorted(sign * np.asarray(self.borders), sign * values[:, 0])
        return np.where(self.inside(values[:, 0]), found, -1), centrality


def by_cuts(limits: Classifier, cuts: Sequence[float]) -> Classifier:
    """Classes that end at the user's cuts. A last cut at the threshold leaves no rest."""
    sign = 1 if limits.rising else -1
    if np.any(np.diff(sign * np.array(cuts)) <= 0):
        order = "rise, as the observable does" if limits.rising else "fall"
        raise InputError(f"--cuts come most central first, so they must {order}")
    for cut in np.array(cuts)[~limits.inside(np.array(cuts))]:
        raise InputError(f"the cut {cut:g} lies beyond the threshold or the upper limit")
    return replace(limits, rule="cuts", borders=[float(c) for c in cuts if c != limits.threshold])


def by_kmeans(
    limits: Classifier, points: Array, widths: Array, weights: Array, scale: Array, count: int
) -> Classifier:
    """Eq. 13, on small groups of events that are ordered from central to peripheral.

    `widths` is each group's extent in the first observable.
    """
    if len(np.unique(points, axis=0)) < count:
        raise InputError(f"the data have too few different values for {count} classes")
    # On a lattice the iteration stalls at many places, so it first runs on groups spread over
    # their widths, from starts along the ridge. No seed enters.
    copies = -(-_SPREAD_POINTS // len(points))
    spread, shares = np.repeat(points, copies, axis=0), np.repeat(weights, copies)
    spread[:, 0] += np.repeat(widths, copies) * (np.arange(len(spread)) * _GOLDEN % 1 - 0.5)
    rank = np.cumsum(shares) / shares.sum()
    along = np.abs(spread[:, 0] - spread[-1, 0])
    position = (rank + 1 - np.minimum(along / along[np.searchsorted(rank, 0.01)], 1)) / 2
    starts = np.searchsorted(np.maximum.accumulate(position), (np.arange(count) + 0.5) / count)
    centres = spread[np.minimum(starts, len(spread) - 1)] / scale
    centres, _ = kmeans(spread / scale, shares, centres)
    centres, labels = kmeans(points / scale, weights, centres)
    order = np.bincount(labels, weights * rank[::copies]) / np.bincount(labels, weights)
    centres = centres[np.argsort(order)] * scale
    if points.shape[1] == 1:
        return replace(limits, rule="cuts", borders=list((centres[1:, 0] + centres[:-1, 0]) / 2))
    return replace(limits, rule="kmeans", centres=centres, scale=scale)
