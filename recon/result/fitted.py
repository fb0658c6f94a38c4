"""The sample of its own data that a result keeps, for `predict` to check other data on."""

from collections.abc import Sequence

import numpy as np

from impaqmd.files.metadata import Metadata
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.seen import Seen, origin_of
from impaqmd.recon.fit.diagnostics import Diagnostics
from impaqmd.recon.spectrum.sample import Sample

_KEPT, _OFFERED = 4000, 200_000


def of_sample(sample: Sample, metadata: Metadata | None) -> Seen:
    """From the events or the histogram that was fitted."""
    edges, integer = [axis.edges for axis in sample.axes], [axis.integer for axis in sample.axes]
    rows = np.arange(len(sample.values))
    if len(rows) > _OFFERED and not sample.binned:
        rows = np.random.default_rng(0).integers(len(rows), size=_OFFERED)
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights[rows]
    order = np.argsort(sample.indices[0][rows], kind="stable")
    chosen, weight = _chosen(weights[order])
    if not sample.binned:  # An event that is chosen twice is still one event.
        chosen, again = np.unique(chosen, return_inverse=True)
        weight = np.bincount(again, weight)
    columns = sample.values[rows[order[chosen]]].T
    if sample.binned:
        bins = [axis.index(x) for axis, x in zip(sample.axes, columns, strict=True)]
        columns = _within_bins(edges, bins, integer)
    events = round(sample.effective_events) if sample.binned else len(sample.values)
    return _seen(columns, weight, edges, origin_of(metadata, events))


def of_diagnostics(shown: Diagnostics, integer: Sequence[bool]) -> Seen:
    """For a stored result that has no sample: from its pictures of the first two observables."""
    step = -1 if shown.edges[0] > shown.edges[-1] else 1
    edges, contents = [shown.edges[::step]], shown.contents[::step]
    if not (shown.plane_x is None or shown.plane_y is None or shown.plane_contents is None):
        edges, contents = [shown.plane_x, shown.plane_y], shown.plane_contents
    cells = np.arange(contents.size)[::step]
    chosen, weight = _chosen(contents.ravel()[cells])
    columns = _within_bins(edges, np.unravel_index(cells[chosen], contents.shape), integer)
    return _seen(columns, weight, edges, origin_of(None, _KEPT))


def _chosen(weights: Array) -> tuple[Array, Array]:
    """Some of the points, which come most central first, and the weight that each stands for.

    They are spread evenly in b, so that the knee has its share.
    """
    b = (np.arange(_KEPT) + np.random.default_rng(0).random(_KEPT)) / _KEPT
    below = np.cumsum(weights.clip(min=0))
    return np.searchsorted(below, b**2 * below[-1]), b


def _within_bins(edges: Sequence[Array], bins: Sequence[Array], integer: Sequence[bool]) -> Array:
    random, columns = np.random.default_rng(1), []
    for borders, k, whole in zip(edges, bins, integer, strict=False):
        column = random.uniform(borders[k], borders[k + 1])
        columns.append(np.rint(column) if whole else column)
    return np.array(columns)


def _seen(columns: Array, weight: Array, edges: Sequence[Array], origin: Metadata) -> Seen:
    low, high = np.array([borders[[0, -1]] for borders in edges]).T
    columns = columns.clip(low[:, None], high[:, None]).astype(np.float32).astype(str).astype(float)
    return Seen(columns=columns, weight=weight.round(5), low=low, high=high, origin=origin)
