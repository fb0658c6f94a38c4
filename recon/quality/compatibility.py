"""Whether other events are like those that a result or a model has seen.

A selection of such events is like them, however it was made. Another unit, gain, beam or detector
is not. It shows in one of three ways: events lie beyond the range that was seen; they lie off the
ridge on which the observables go together; or they make the whole spectrum again, to another scale.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from operator import or_

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr, rel_entr

from impaqmd.files.names import listing
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.quality.reference import ReferenceSample

_COMPARED, _SLICES, _BINS = 8192, 24, 20
_MOST_OUTSIDE = 0.1
"""The share of events that may lie beyond the range. By hand."""
_SHIFT, _LEEWAY = 0.35, 0.3
"""From the ridge, in standard deviations of one event, and what is added where no true b tells how
far a selection could shift the events. Set on our generated events and on toy models."""
_GAIN = 0.07
"""The change of scale that is let pass. It moves b by up to 0.2 fm."""
_MISFIT = 0.15
"""The deviance per event up to which a spectrum counts as another one, scaled."""
_FEWEST = 200
"""Events that show the shape of a spectrum."""


class CompatibilityTest:
    """Events set against those that were `seen`, a batch at a time.

    Args:
        seen: The events of the fit or of the training.
        names: Of their observables.
        estimate: Of their b, which is their place along the ridge.
        b: Their true b, for a model.
        threshold: Below which the first observable may have lost events.
    """

    def __init__(
        self,
        seen: ReferenceSample,
        names: Sequence[str],
        estimate: Array,
        b: Array | None = None,
        threshold: float | None = None,
    ) -> None:
        self._seen, self._names, self._estimate = seen, np.array(names), estimate
        self._b, self._threshold, self._limits = b, threshold, seen.limits()
        self._random, self._sample = np.random.default_rng(0), np.empty((0, len(names) + 2))
        self.events = self._outside = self._marked = 0
        self._outside_by_name = np.zeros(len(names))

    def add(self, values: Array, estimate: Array) -> Array:
        """Take in events, and say which of them can have been measured.

        Those beyond a trigger's threshold have NaN for their `estimate`.
        """
        ranges = zip(values.T, self._seen.low, self._seen.high, strict=True)
        odd = np.flatnonzero(reduce(or_, ((x < low) | (x > high) for x, low, high in ranges)))
        real, odd = np.ones(len(values), bool), odd[np.isfinite(estimate[odd])]
        real[odd] = ((values[odd] >= self._limits[0]) & (values[odd] <= self._limits[1])).all(1)
        beyond = (values[odd] < self._seen.low) | (values[odd] > self._seen.high)
        self._outside_by_name += beyond.sum(axis=0)
        self.events, self._outside = self.events + len(values), self._outside + len(odd)
        self._marked += int((~real).sum())
        # Every event so far has the same chance to be in the sample, and keeps its random number.
        chance = min(_COMPARED / max(self.events, 1), 1)
        some = self._random.choice(len(values), round(chance * len(values)), replace=False)
        some = some[real[some]]
        new = np.c_[chance * self._random.random(len(some)), estimate[some], values[some]]
        self._sample = np.vstack([self._sample[self._sample[:, 0] < chance], new])
        return real

    def outside(self) -> str | None:
        """How many events lie beyond the range, if any do, in words."""
        if not self._outside:
            return None
        worst = np.argsort(-self._outside_by_name, kind="stable")[:3]
        names = listing(self._names[worst[self._outside_by_name[worst] > 0]].tolist())
        marked = f" ({self._marked:,} so far that they get no b)" if self._marked else ""
        return (
            f"{self._outside:,} of {self.events:,} events lie outside the range that was "
            f"seen{marked}, most of them in {names}"
        )

    def difference(self) -> str | None:
        """How the events differ, by more than chance or a selection could make them, in words."""
        by_chance = 2 * len(self._names) / self._seen.origin["events"]
        allowed = (_MOST_OUTSIDE + by_chance) * self.events
        if self._outside > allowed + 3 * np.sqrt(allowed) + 3:
            return self.outside()
        return None if self._same_events() else self._other_scale() or self._off_ridge()

    def _same_events(self) -> bool:
        """Whether the seen events turn up again digit for digit, as they do in any selection."""
        rows = np.unique(self._seen.columns.T.astype(np.float32), axis=0)
        counts = (np.unique(column, return_counts=True)[1] for column in rows.T)
        if not any(len(x) > 500 and np.count_nonzero(x > 1) <= 3 for x in counts):
            return False  # Counts and rounded values meet by chance.
        again = {*map(bytes, rows)} & {*map(bytes, self._sample[:, 2:].astype(np.float32, "C"))}
        expected = len(self._sample) * len(rows) / self._seen.origin["events"]
        return len(again) > max(0.3 * expected, 7)

    def _off_ridge(self) -> str | None:
        """Events are set against seen ones of the same estimate, so that P(b) does not matter."""
        sample = self._sample[np.isfinite(self._sample[:, 1])]
        estimate, values, seen = sample[:, 1], sample[:, 2:], self._seen.columns.T
        if len(values) < 2 or len(self._names) < 2:
            return None
        # The seen events get whatever cuts on the observables the data have had.
        usable, least = np.isfinite(self._estimate), max(40, 4 * len(self._names))
        passed = usable & ((seen >= values.min(axis=0)) & (seen <= values.max(axis=0))).all(axis=1)
        alike = passed.sum() >= least
        rows = np.flatnonzero(passed if alike else usable)
        if len(rows) < least:
            return None
        rows = rows[np.argsort(self._estimate[rows], kind="stable")]
        along = self._estimate[rows]
        borders = _slices(along, max(least, len(rows) // _SLICES))
        groups, place = np.split(rows, borders), np.searchsorted(along[borders], estimate, "right")
        floor = 0.05 * np.ptp(np.quantile(seen, [0.16, 0.84], axis=0), axis=0)
        floor += 1e-3 * np.abs(np.median(seen, axis=0))
        floor = np.maximum(floor, 0.5 * (seen == np.rint(seen)).all(axis=0))

        shift, square, spread, follows, doubt = np.zeros((5, 2 * len(self._names)))
        for k in np.unique(place):
            group, here = groups[k], place == k
            old, new = _pulls(
                seen[group], self._estimate[group], values[here], estimate[here], floor
            )
            share, mean = here.mean(), new.mean(axis=0)
            error = 1 / len(old) + np.maximum(new.var(axis=0), 1) / len(new)
            shift += share * mean
            square += share * (mean**2 - error)
            spread += share * (new.var(axis=0) + 1 / len(new) - old.var(axis=0))
            doubt += 2 * (share * error) ** 2
            if self._b is not None:
                missed = self._b[group] - self._estimate[group]
                follows += share * (missed - missed.mean()) @ old / len(old) / (missed.std() or 1)
        # What a weak model leaves unused still follows b, so another P(b) alone can shift it. And a
        # cut across the ridge shifts the events too, but it also narrows them, as no gain does.
        limit = (_SHIFT if alike else 3) + (_LEEWAY if self._b is None else 2 * np.abs(follows))
        excess = square - limit**2 - 3 * np.maximum(-spread, 0) - 4 * np.sqrt(doubt)
        excess -= 20 / len(values)  # The pulls of a few events may have long tails.
        if excess.max() <= 0:
            return None
        k = excess.argmax()
        return (
            f"{self._names[k % len(self._names)]} is {np.sqrt(square[k]):.1f} standard deviations "
            f"{'above' if shift[k] > 0 else 'below'} what the other observables imply"
        )

    def _other_scale(self) -> str | None:
        """A selection changes the shape of a spectrum, while a unit or a gain keeps it.

        This takes the first observable that falls with b. A model may have been trained on any
        P(b), so its events are also tried with the weights of minimum bias.
        """
        seen, known = self._seen, np.isfinite(self._estimate)
        along = self._estimate[known]
        with np.errstate(all="ignore"):
            trend = np.array([np.corrcoef(x[known], along)[0, 1] for x in seen.columns])
        falling = np.flatnonzero((trend < -0.8) & (np.quantile(seen.columns, 0.1, axis=1) >= 0))
        if not len(falling):
            return None
        k, weights = falling[0], [seen.weight]
        if self._b is not None:
            totals, edges = np.histogram(self._b, 20, weights=seen.weight)
            weights.append(
                seen.weight * self._b / (totals[np.digitize(self._b, edges[1:-1])] + 1e-9)
            )
        threshold = self._threshold if k == 0 else None
        found = []
        for weight in weights:
            count = weight.sum() ** 2 / (weight @ weight)
            if k == 0 and self._b is None:  # A result's sample keeps its first spectrum exactly.
                count = seen.origin["events"]
            if fit := _explain(seen.columns[k], weight, self._sample[:, 2 + k], threshold or 0):
                found.append((*fit, _BINS * (1 / len(self._sample) + 1 / count)))
        if not found:
            return None
        (by_gain, gain, _, chance), by_cut = min(found), min(fit[2] for fit in found)
        # Only the peripheral end tells a lower gain from a soft cut. Where a threshold hides it, a
        # gain is by far the likelier.
        hidden = threshold and gain < 0.9 and by_gain < 2 * by_cut + chance
        if (
            by_gain < _MISFIT
            and abs(np.log(gain)) > _GAIN
            and (hidden or by_cut > 1.5 * by_gain + chance / 2)
        ):
            return f"its spectrum of {self._names[k]} is the one seen, times {gain:.2g}"
        return None


def _slices(along: Array, least: int) -> list[int]:
    """Where to cut sorted estimates into slices of at `least` so many. Equal ones stay together."""
    borders, end = [0], len(along) - least
    while (border := int(np.searchsorted(along, along[borders[-1] + least - 1], "right"))) <= end:
        borders.append(border)
    return borders[1:]


def _pulls(old: Array, along: Array, new: Array, at: Array, floor: Array) -> tuple[Array, Array]:
    """The distances of `old` and `new` events from the old ones' ridge, in standard deviations.

    For each observable there are two: at the same estimate, and also at the same other observables.
    """
    tame, centre = old.clip(*np.quantile(old, [0.02, 0.98], axis=0)), along.mean()
    slope = (along - centre) @ tame / max(np.sum((along - centre) ** 2), 1e-12)
    places = np.r_[along, at.clip(along[0], along[-1])] - centre
    line = tame.mean(axis=0) + np.outer(places, slope)
    width = np.maximum((tame - line[: len(old)]).std(axis=0), floor)
    pulls = ((np.vstack([old, new]) - line) / np.where(width > 0, width, 1)).clip(-5, 5)
    pulls -= pulls[: len(old)].mean(axis=0)
    size = old.shape[1]
    covariance = np.cov(pulls[: len(old)].T, ddof=0) + (0.05 + size / len(old)) * np.eye(size)
    alone = np.linalg.solve(covariance, pulls.T).T
    alone /= np.maximum(alone[: len(old)].std(axis=0), 1)
    both = np.hstack([pulls, alone.clip(-5, 5)])
    return both[: len(old)], both[len(old) :]


def _spread(values: Array, weight: Array) -> tuple[Array, Array]:
    """Sorted values, and the weight up to each. Counts are spread evenly over their unit."""
    below = np.cumsum(weight)
    if np.array_equal(values, np.rint(values)):
        ends = np.append(0, below)
        first, last = (ends[np.searchsorted(values, values, side)] for side in ("left", "right"))
        values = values - 0.5 + (below - first) / np.maximum(last - first, 1e-300)
    return values, below


def _explain(
    seen: Array, weight: Array, new: Array, threshold: float
) -> tuple[float, float, float] | None:
    """Fit a `new` spectrum as the one `seen` with a gain, and as that one with a cut.

    The result is the gain's deviance per event, the gain, and the cut's deviance.
    """
    start = max(new.min(initial=np.inf), threshold if new.max(initial=0) > 1.5 * threshold else 0)
    new, order = np.sort(new[new >= start]), np.argsort(seen, kind="stable")
    if len(new) < _FEWEST or np.ptp(new) == 0:
        return None
    whole = np.array_equal(seen, np.rint(seen))
    seen, below = _spread(seen[order], weight[order])
    new = _spread(new, np.ones(len(new)))[0]
    edges = np.unique(np.quantile(new, 1 - np.linspace(1, 0, _BINS + 1) ** 2))
    found = np.histogram(new, edges)[0] / len(new)
    fine = np.linspace(edges[:-1], edges[1:], 9, axis=1)
    shares, centres = np.diff(np.interp(fine, seen, below)), (fine[:, 1:] + fine[:, :-1]) / 2

    def deviance(expected: Array, kept: Array) -> Array:
        expected = expected * kept + 1e-9 * below[-1]
        observed = found * kept / (found @ kept[..., None]).clip(1e-9)
        return 2 * rel_entr(observed, expected / expected.sum(-1, keepdims=True)).sum(-1)

    gains = edges[-5] / np.interp(0.96 * below[-1], below, seen) * np.geomspace(0.5, 1.5, 221)
    if gains[0] <= 0:
        return None
    scaled = np.r_[edges[:-1], np.inf] / gains[:, None]
    kept = (scaled[:, :-1] >= threshold - whole / 2) | (threshold == 0)
    by_gain = deviance(np.diff(np.interp(scaled, seen, below)), kept) + (kept @ found < 0.3)
    gain, kept = gains[by_gain.argmin()], kept[by_gain.argmin()]
    if abs(np.log(gain)) < _GAIN:  # That is as good as no cut at all.
        return by_gain.min(), gain, by_gain.min()

    def by_cut(cut: Array) -> Array:
        """A cut on anything that goes with this observable is a soft step in it."""
        passed = ndtr((centres / edges[-1] - cut[0]) * np.sinh(np.clip(cut[1], -9, 9)))
        return deviance((shares * passed).sum(axis=1), kept)

    starts = np.array(list(product(np.linspace(0, 1.2, 13), (-4, -3, -2, 0, 2, 3, 4))))
    return by_gain.min(), gain, minimize(by_cut, min(starts, key=by_cut), method="Nelder-Mead").fun
