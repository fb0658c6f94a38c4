"""Events that a learner was not trained on. They tell what its estimate says about b."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import midranks

ONE_SIGMA = 0.68  # The usual level of an interval.
_MOST_HELD_OUT = 50_000  # Events. More would cost training, and sharpen no interval.
_KNOTS = 129  # Of the posterior's table, so that under 1% of the events lie between two.
_SLOPE_DOUBT = 0.3  # How far the slope of b against a good estimate may lie from 1. By hand.


def effective_events(weight: Array) -> float:
    """The number of unweighted events that would give the same precision."""
    return float(weight.sum() ** 2 / max(weight @ weight, 1e-300))


class LabelledEvents(NamedTuple):
    """Events with known b [fm]."""

    x: Array
    """Shape (events, all widths of the features)."""
    b: Array
    weight: Array

    def rows(self, chosen: Array) -> "LabelledEvents":
        return LabelledEvents(self.x[chosen], self.b[chosen], self.weight[chosen])

    def errors(self, estimate: Array) -> tuple[float, float]:
        """The mean absolute error (the paper's Eq. 5) and the root mean square error [fm]."""
        error = np.abs(estimate - self.b)
        mean, square = (np.average(x, weights=self.weight) for x in (error, error**2))
        return float(mean), float(np.sqrt(square))


def split(
    events: LabelledEvents, share: float, random: np.random.Generator
) -> tuple[LabelledEvents, LabelledEvents]:
    """Training and held-out events. The latter are spread evenly over b, so both have one P(b)."""
    order = random.permutation(np.flatnonzero(events.weight > 0))
    order = order[np.argsort(events.b[order], kind="stable")]
    count = min(max(round(share * len(order)), 1), _MOST_HELD_OUT)
    places = ((np.arange(count) + 0.5) * len(order) / count).astype(int)
    training, held = np.sort(np.delete(order, places)), random.permutation(order[places])
    scaled = events._replace(weight=events.weight / events.weight[order].mean())
    return scaled.rows(training), scaled.rows(held)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Held-out events in the order of their estimates. Their weights set the prior P(b)."""

    estimate: Array
    b: Array
    weight: Array
    parts: Array
    """The features' totals, of shape (events, parts)."""

    @classmethod
    def of(cls, estimate: Array, b: Array, weight: Array, parts: Array) -> "HeldOut":
        """From events in any order."""
        order = np.argsort(estimate, kind="stable")
        return cls(estimate[order], b[order], weight[order], parts[order])

    def weighted(self, factor: Array) -> "HeldOut":
        """The same events under another prior, less those that it excludes."""
        kept = factor > 0
        weight = (self.weight * factor)[kept]
        return HeldOut(self.estimate[kept], self.b[kept], weight, self.parts[kept])

    @cached_property
    def ranks(self) -> Array:
        """The share of all weight that comes before the middle of each event."""
        return midranks(self.weight) / self.weight.sum()

    def posterior(self, level: float) -> "Posterior":
        """P(b | estimate), from the events with nearly that estimate.

        Around each knot, about n^(2/3) events count, with Gaussian weights. A straight line through
        them gives the mean, and their distances from it give the width and the central interval.
        """
        n = len(self.b)
        knots = np.unique(np.linspace(0, n - 1, _KNOTS).round().astype(int))
        reach, rows = max(n ** (2 / 3), 50) / (2 * np.sqrt(np.pi)), []
        for knot in knots:
            near = np.arange(max(knot - int(4 * reach), 0), min(knot + int(4 * reach) + 1, n))
            weight = self.weight[near] * np.exp(-(((near - knot) / reach) ** 2) / 2)
            weight /= weight.sum()
            offset, b = self.estimate[near] - weight @ self.estimate[near], self.b[near]
            # A good estimate has a slope of 1, which holds where the events cannot tell.
            doubt = weight @ (b - weight @ b) ** 2 * (weight @ weight) / _SLOPE_DOUBT**2 + 1e-12
            slope = (weight @ (offset * b) + doubt) / (weight @ offset**2 + doubt)
            moved = b + slope * (self.estimate[knot] - self.estimate[near])
            mean, order = weight @ moved, np.argsort(moved)
            below = midranks(weight[order])
            ends = np.interp([(1 - level) / 2, (1 + level) / 2], below, moved[order])
            rows.append([mean, np.sqrt(weight @ (moved - mean) ** 2), *(ends - mean)])
        means, *rest = np.array(rows).T
        # The mean b rises with the estimate: wiggles are evened out from both sides.
        rising = (np.maximum.accumulate(means) + np.minimum.accumulate(means[::-1])[::-1]) / 2
        return Posterior(self.estimate[knots], self.ranks[knots], rising, *rest)


class Posterior(NamedTuple):
    """What b is [fm], at knots of the estimate."""

    estimate: Array
    rank: Array
    mean: Array
    std: Array
    low: Array
    """The interval's lower end, less the mean."""
    high: Array

    def at(self, estimate: Array, b_range: tuple[float, float]) -> Array:
        """The mean and the interval's ends for each estimate: shape (3, events)."""
        curves = self.mean, self.mean + self.low, self.mean + self.high
        return np.array([np.interp(estimate, self.estimate, y.clip(*b_range)) for y in curves])
