"""The tables that give an event its percentile, and the weight that makes up for the trigger."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import histogram, running_total, subsample
from impaqmd.recon.correct.drift import CorrectedEvents
from impaqmd.recon.kernel.geometry import node_weights
from impaqmd.recon.result.record import Ranking, Reconstruction
from impaqmd.recon.spectrum.measured import MeasuredSpectrum

_MOST_RANKED = 30_000  # Events that rank the posterior mean of c_b, to 0.3 percentiles.
_CENTRALITY_POINTS = 40  # In the table of those ranks. More would only follow its noise.
_EVENTS_PER_WEIGHT = 400  # Behind each trigger weight, which then scatters by 5%.


def trigger_weights(expected: Array, recorded: Array) -> Array:
    """The weights that make up for lost events, in bins from the threshold outward.

    No trigger records more than all events, nor more of those that lie further out. Where the data
    seem to, it is the fit that is off. The weights add as many events as are missing in all.
    """
    due = expected.clip(1e-9)
    efficiency = isotonic_regression(recorded / due, weights=due, increasing=False).x
    added = (1 / efficiency - 1).clip(0)
    return 1 + added * max(due.sum() - recorded.sum(), 0) / max(added @ recorded, 1e-9)


class PercentileScale:
    """It makes the `Ranking` of a converged fit.

    In here the first observable is turned outward, so that it rises with b.
    """

    def __init__(
        self, result: Reconstruction, bin_weights: Callable[[Array, Array], Array] = trigger_weights
    ) -> None:
        self.classifier, self.kernel = result.usable_classifier(), result.kernel
        self.normalisation, self.bin_weights = result.normalisation, bin_weights
        self._is_count = any(result.kernel.integer[:1])
        self._class_percentiles = result.class_table.percentiles

    def ranking(self, sample: MeasuredSpectrum, corrected: CorrectedEvents | None) -> Ranking:
        """From the fitted `sample`, and the events as measured if they were `corrected`."""
        most = len(sample.values) + 1 if sample.binned else _MOST_RANKED
        points = subsample(sample.values, most)
        weights = np.ones(len(points))
        if sample.weights is not None:
            weights = subsample(sample.weights, most).clip(0)
        events_per_weight, drifting = sample.effective_events / sample.spectrum.sum(), None
        if corrected is not None:
            bins = sample.locate(corrected.measured.values)[:1]
            measured = histogram(bins, sample.spectrum.shape, corrected.measured.weights)
            drifting = measured * events_per_weight, corrected.gains
        contents = sample.spectrum * events_per_weight
        return self.ranking_of_bins(sample.edges, contents, points, weights, drifting)

    def ranking_of_bins(
        self, edges: Array, contents: Array, points: Array, weights: Array, drifting: Any = None
    ) -> Ranking:
        """From a spectrum of the first observable, whose bins run from the central side.

        The `points` are some of the events, with all their observables. After a correction,
        `drifting` holds the spectrum as it was measured, and the gains that were taken out.
        """
        measured, gains = drifting or (contents, [1])
        rule, scale, marks = self.classifier, self.normalisation, self._class_percentiles
        edges, below = rule.sign * edges, running_total(contents.clip(0))
        start, end = edges[0], self._end(scale.threshold, edges)
        if rule.upper is not None:  # The events with a count start half a step before it.
            upper = rule.sign * rule.upper
            start = max(np.ceil(upper) - 0.5 if self._is_count else upper, start)
        cuts = [self._end(cut, edges) for cut in rule.borders] if rule.rule == "cuts" else []
        x = np.union1d(edges[edges > start], [start, end, *cuts])

        # Up to the threshold, the percentiles follow the measured spectrum.
        anchor = 100 * scale.anchor / scale.hundred_percent
        below_ends = np.interp([start, end], edges, below)
        percent = np.interp(np.interp(x, edges, below), below_ends, [marks[0], anchor])

        # Beyond it they follow the fitted one, which shows what the trigger lost.
        trigger, beyond = None, x >= end
        if scale.hundred_percent == 1 and beyond.sum() > 1:
            fitted = self.kernel.below(rule.sign * np.append(x[beyond], np.inf))
            fitted = np.abs((fitted - fitted[0]) @ node_weights(len(self.kernel.mean)))
            percent[beyond] += (100 - anchor) * fitted[:-1] / max(fitted[-1], 1e-300)
            # The trigger acts on what was measured, and so the fitted spectrum is given the gains.
            expected = np.mean([np.interp(x[beyond] / gain, x, percent) for gain in gains], axis=0)
            expected *= np.ptp(below_ends) / (anchor - marks[0])
            recorded = np.interp(x[beyond], edges, running_total(measured.clip(0)))
            trigger = self._weight_table(x[beyond], expected, recorded)

        # The classes' own percentiles allow for pile-up, so the table passes through them.
        if cuts:
            at_cuts = np.interp([start, *cuts, self._end(rule.threshold, edges)], x, percent)
            percent += np.interp(percent, at_cuts, marks - at_cuts)
        return Ranking(
            percentiles=self._table(x, percent),
            by_centrality=self._by_centrality(points, weights),
            weights=trigger,
        )

    def _end(self, cut: float | None, edges: Array) -> float:
        """Where the events at a cut end. For a count, that is half a step beyond it."""
        if cut is None:
            return float(edges[-1])
        cut = self.classifier.sign * cut
        return float(min(np.floor(cut) + 0.5 if self._is_count else cut, edges[-1]))

    def _weight_table(self, edges: Array, expected: Array, recorded: Array) -> Array | None:
        """`Ranking.weights`, from two cumulative spectra that start at the threshold."""
        if recorded[-1] <= recorded[0]:
            return None
        last, ends = int(np.searchsorted(recorded, recorded[-1])), [0]
        while (end := np.searchsorted(recorded, recorded[ends[-1]] + _EVENTS_PER_WEIGHT)) < last:
            ends.append(int(end))
        ends.append(last)
        centres = (edges[ends][1:] + edges[ends][:-1]) / 2
        ratios = self.bin_weights(np.diff(expected[ends]), np.diff(recorded[ends]))
        threshold = edges[0] - 0.5 if self._is_count else edges[0]
        return self._table(np.r_[threshold, centres], np.r_[1, ratios])

    def _by_centrality(self, points: Array, weights: Array) -> Array | None:
        """The percentiles of the posterior mean of c_b, which are the classes' at their borders."""
        rule = self.classifier
        if rule.rule != "centrality":
            return None
        inside = rule.inside(points[:, 0])
        centrality = self.kernel.mean_centrality(points[inside])
        order = np.argsort(centrality)
        centrality, below = centrality[order], np.cumsum(weights[inside][order])
        steps = below[-1] * np.linspace(0, 1, _CENTRALITY_POINTS) ** 1.5  # Finest in the centre.
        c = np.union1d(np.interp(steps, below, centrality), rule.borders)
        below_borders = np.interp([0, *rule.borders, 1], centrality, below)
        percent = np.interp(np.interp(c, centrality, below), below_borders, self._class_percentiles)
        return np.array([c, percent.round(5)])

    def _table(self, outward: Array, values: Array) -> Array:
        """A table of a `Ranking`, with the observable turned back."""
        sign = self.classifier.sign
        return np.array([sign * outward, values.round(5)])[:, ::sign]
