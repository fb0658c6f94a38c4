"""What a result keeps of its own data for `predict`: a sample, and the tables of percentiles."""

from collections.abc import Sequence

import numpy as np

from impaqmd.files.run import Metadata
from impaqmd.recon.base.arrays import Array, tally
from impaqmd.recon.correct.drift import CorrectedEvents
from impaqmd.recon.fit.diagnostics import Diagnostics
from impaqmd.recon.kernel.families import cumulative
from impaqmd.recon.kernel.geometry import node_weights
from impaqmd.recon.quality.reference import ReferenceSample, origin_of
from impaqmd.recon.result.findings import Findings
from impaqmd.recon.result.ranking import Ranking
from impaqmd.recon.spectrum.measured import MeasuredSpectrum

_KEPT, _OFFERED = 4000, 200_000
_RANKED, _CENTRALITIES = 30_000, 40
"""So many events give the percentiles of the posterior mean of c_b, at so many points."""
_WEIGHED = 400
"""Events behind each trigger weight, which then scatters by 5%."""


def of_sample(sample: MeasuredSpectrum, metadata: Metadata | None) -> ReferenceSample:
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


def of_diagnostics(shown: Diagnostics, integer: Sequence[bool]) -> ReferenceSample:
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


def _seen(
    columns: Array, weight: Array, edges: Sequence[Array], origin: Metadata
) -> ReferenceSample:
    low, high = np.array([borders[[0, -1]] for borders in edges]).T
    columns = columns.clip(low[:, None], high[:, None]).astype(np.float32).astype(str).astype(float)
    return ReferenceSample(
        columns=columns, weight=weight.round(5), low=low, high=high, origin=origin
    )


def seen_events(result: Findings) -> Array:
    """The stored sample. An observable that it lacks gets the value that the first one implies."""
    assert result.seen is not None
    known, mean = result.seen.columns.T, result.kernel.mean
    nearest = np.abs(known[:, :1] - mean[:, 0]).argmin(axis=1)
    return np.c_[known, mean[nearest, known.shape[1] :]]


def ranking_of(
    result: Findings, sample: MeasuredSpectrum, steady: CorrectedEvents | None
) -> Ranking:
    """From the sample that was fitted, and what it was before it was made `steady`."""
    some = slice(None, None, 1 if sample.binned else len(sample.values) // _RANKED + 1)
    points = sample.values[some]
    weights = np.ones(len(points)) if sample.weights is None else sample.weights[some].clip(0)
    measured, gains = sample.spectrum, np.ones(1)
    if steady is not None:
        index, gains = sample.locate(steady.measured.values)[:1], steady.gains
        measured = tally(index, measured.shape, steady.measured.weights)
    size = sample.effective_events / sample.spectrum.sum()
    spectra = sample.spectrum * size, measured * size
    return _ranking(result, sample.edges, *spectra, gains, points, weights)


def stored_ranking(result: Findings) -> Ranking:
    """For a stored result that has none: from its picture of the spectrum, and its sample."""
    assert result.seen is not None
    edges, contents = result.diagnostics.edges, result.diagnostics.contents
    points = seen_events(result)
    return _ranking(result, edges, contents, contents, np.ones(1), points, result.seen.weight)


def _ranking(
    result: Findings,
    edges: Array,
    contents: Array,
    measured: Array,
    gains: Array,
    points: Array,
    weights: Array,
) -> Ranking:
    """The bins run from the central side. Here the first observable is made to rise with b."""
    rule, kernel, scale = result.usable_classifier(), result.kernel, result.normalisation
    sign, count = 1 if rule.rising else -1, any(kernel.integer[:1])
    edges, below = sign * edges, np.append(0, np.cumsum(contents.clip(0)))

    def border(cut: float | None) -> float:
        """Where the events at a cut end. That of a count lies half a step beyond it."""
        if cut is None:
            return float(edges[-1])
        return float(min(np.floor(sign * cut) + 0.5 if count else sign * cut, edges[-1]))

    start = edges[0]
    if rule.upper is not None:
        start = max(np.ceil(sign * rule.upper) - 0.5 if count else sign * rule.upper, start)
    marks = [result.classes[0].percentiles[0], *(item.percentiles[1] for item in result.classes)]
    end, anchor = border(scale.threshold), 100 * scale.anchor / scale.hundred_percent
    cuts = [border(cut) for cut in rule.borders] if rule.rule == "cuts" else []
    x = np.union1d(edges[edges > start], [start, end, *cuts])
    ends = np.interp([start, end], edges, below)
    percent = np.interp(np.interp(x, edges, below), ends, [marks[0], anchor])
    trigger = None
    if scale.hundred_percent == 1 and (far := x >= end).sum() > 1:
        moments = kernel.mean[:, 0], kernel.covariance[:, 0, 0]
        fitted = cumulative(kernel.family, sign * np.append(x[far], np.inf), *moments)
        fitted = np.abs((fitted - fitted[0]) @ node_weights(len(kernel.mean)))
        percent[far] += (100 - anchor) * fitted[:-1] / max(fitted[-1], 1e-300)
        # The trigger acts on what was measured, and so the fitted spectrum is given the gains.
        expected = np.mean([np.interp(x[far] / gain, x, percent) for gain in gains], axis=0)
        found = np.interp(x[far], edges, np.append(0, np.cumsum(measured.clip(0))))
        if found[-1] > found[0]:
            centres, ratios = _ratios(x[far], expected * np.ptp(ends) / (anchor - marks[0]), found)
            trigger = np.r_[end - 0.5 * count, centres], np.r_[1, ratios]
    if cuts:  # The classes' own percentiles allow for pile-up, so the table passes through them.
        at = np.interp([start, *cuts, border(rule.threshold)], x, percent)
        percent += np.interp(percent, at, marks - at)

    def table(first: Array, second: Array) -> Array:
        return np.array([sign * first, second.round(5)])[:, ::sign]

    return Ranking(
        percentiles=table(x, percent),
        by_centrality=_by_centrality(result, points, weights, marks),
        weights=trigger and table(*trigger),
    )


def _by_centrality(
    result: Findings, points: Array, weights: Array, marks: Sequence[float]
) -> Array | None:
    """The percentiles of the posterior mean of c_b, which are the `marks` at the borders."""
    rule = result.usable_classifier()
    if rule.rule != "centrality":
        return None
    inside = rule.inside(points[:, 0])
    centrality = result.kernel.mean_centrality(points[inside])
    order = np.argsort(centrality)
    centrality, ranks = centrality[order], np.cumsum(weights[inside][order])
    c = np.interp(ranks[-1] * np.linspace(0, 1, _CENTRALITIES) ** 1.5, ranks, centrality)
    c = np.union1d(c, rule.borders)
    ranks, at_marks = (np.interp(y, centrality, ranks) for y in (c, [0, *rule.borders, 1]))
    return np.array([c, np.interp(ranks, at_marks, marks).round(5)])


def _ratios(edges: Array, expected: Array, found: Array) -> tuple[Array, Array]:
    """Of two cumulative spectra, in bins that are well filled, with the bins' centres first."""
    last, ends = int(np.searchsorted(found, found[-1])), [0]
    while (end := int(np.searchsorted(found, found[ends[-1]] + _WEIGHED))) < last:
        ends.append(end)
    ends.append(last)
    return (edges[ends][1:] + edges[ends][:-1]) / 2, np.diff(expected[ends]) / np.diff(found[ends])
