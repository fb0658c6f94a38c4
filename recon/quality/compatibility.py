"""Whether other events are like those that a result or a model has seen.

A selection of such events is like them, however it was made. Another unit, gain, beam or detector
is not. It shows in one of three ways: events lie beyond the range that was seen; they lie off the
ridge on which the observables go together; or they make the whole spectrum again, to another scale.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr, rel_entr

from impaqmd.files.names import listing
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import is_count
from impaqmd.recon.correct.scaling import ScaledSpectrum, spread
from impaqmd.recon.quality.reference import ReferenceSample

_COMPARED = 8192  # Events that are kept for the comparison. By hand: they give a gain to 0.6%.
_FEWEST = 200  # Events that show the shape of a spectrum. By hand: they give a gain to 4%.
_BINS = 20  # Of that spectrum. By hand: even the fewest events then have about ten in each.
_MOST_OUTSIDE = 0.1  # The share of events that may lie beyond the range. By hand.
_SHIFT = 0.35  # From the ridge, in standard deviations of one event. Set on generated events.
_LEEWAY = 0.3  # Added where no true b tells how far a selection could shift them. Set likewise.
_GAIN = 0.07  # The change of scale that is let pass. By hand: it moves b by up to 0.2 fm.
_MISFIT = 0.15  # The deviance per event up to which a spectrum is the reference, scaled. By hand.


class CompatibilityTest:
    """Events set against those that were `seen`, a batch at a time.

    The seen ones have an `estimate` of b, which is their place along the ridge, and for a model a
    true `b`. Below the `threshold`, the first observable may have lost events.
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
        self._random = np.random.default_rng(0)
        self._sample = np.empty((0, len(names) + 2))
        """A row for each of some events: a random number, the estimate, and the observables."""
        self.events = self._outside = self._marked = 0
        self._outside_by_name = np.zeros(len(names))

    def add(self, values: Array, estimate: Array) -> Array:
        """Say which of these events can have been measured. Beyond a trigger, `estimate` is NaN."""
        ranges = zip(values.T, self._seen.low, self._seen.high, strict=True)
        beyond = np.array([(x < low) | (x > high) for x, low, high in ranges])
        real, odd = np.ones(len(values), bool), np.flatnonzero(beyond.any(0) & ~np.isnan(estimate))
        real[odd] = ((values[odd] >= self._limits[0]) & (values[odd] <= self._limits[1])).all(1)
        self._outside_by_name += beyond[:, odd].sum(axis=1)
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
        return None if self._has_same_events() else self._other_scale() or self._off_ridge()

    def _has_same_events(self) -> bool:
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
        borders, size = list[int](), max(least, len(rows) // 24)  # Equal estimates stay together.
        for border in np.flatnonzero(np.diff(along[: len(along) - size + 1])) + 1:
            if border - (borders[-1] if borders else 0) >= size:
                borders.append(int(border))
        groups, place = np.split(rows, borders), np.searchsorted(along[borders], estimate, "right")
        # An observable that hardly varies within a slice must not count as infinitely precise.
        floor = 0.05 * np.ptp(np.quantile(seen, [0.16, 0.84], axis=0), axis=0)
        floor += 1e-3 * np.abs(np.median(seen, axis=0))
        floor = np.maximum(floor, [0.5 * is_count(x) for x in seen.T])

        # Over the slices: the new events' mean pull, its square less its error, their variance less
        # the old events', how far the pulls follow the true b, and the variance of the square.
        shift, square, wider, follows, doubt = np.zeros((5, 2 * len(self._names)))
        for k in np.unique(place):
            group, here, along = groups[k], place == k, self._estimate[groups[k]]
            old, new = _pulls(seen[group], along, values[here], estimate[here], floor)
            share, mean = here.mean(), new.mean(axis=0)
            error = 1 / len(old) + np.maximum(new.var(axis=0), 1) / len(new)
            shift += share * mean
            square += share * (mean**2 - error)
            wider += share * (new.var(axis=0) + 1 / len(new) - old.var(axis=0))
            doubt += 2 * (share * error) ** 2
            if self._b is not None:
                missed = self._b[group] - along
                follows += share * (missed - missed.mean()) @ old / len(old) / (missed.std() or 1)
        # What a weak model leaves unused still follows b, so another P(b) alone can shift it. And a
        # cut across the ridge shifts the events too, but it also narrows them, as no gain does.
        limit = (_SHIFT if alike else 3) + (_LEEWAY if self._b is None else 2 * np.abs(follows))
        excess = square - limit**2 - 3 * np.maximum(-wider, 0) - 4 * np.sqrt(doubt)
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
        seen, usable = self._seen, np.isfinite(self._estimate)
        with np.errstate(all="ignore"):
            trend = [np.corrcoef(x[usable], self._estimate[usable])[0, 1] for x in seen.columns]
        falling = np.less(trend, -0.8) & (np.quantile(seen.columns, 0.1, axis=1) >= 0)
        if not falling.any():
            return None
        k, priors = falling.argmax(), [seen.weight]
        if self._b is not None:
            totals, edges = np.histogram(self._b, _BINS, weights=seen.weight)
            density = totals[np.digitize(self._b, edges[1:-1])] + 1e-9
            priors.append(seen.weight * self._b / density)
        threshold = self._threshold if k == 0 else None
        fits = [_fit_scale(seen.columns[k], x, self._sample[:, 2 + k], threshold) for x in priors]
        if not any(fits):
            return None
        best, by_cut = min(filter(None, fits)), min(fit.by_cut for fit in fits if fit)
        # A result's sample keeps its first spectrum exactly.
        events = seen.origin["events"] if k == 0 and self._b is None else best.events
        chance = _BINS * (1 / len(self._sample) + 1 / events)
        # Only the peripheral end tells a lower gain from a soft cut. Where a threshold hides it, a
        # gain is by far the likelier.
        hidden = threshold and best.gain < 0.9 and best.by_gain < 2 * by_cut + chance
        no_cut = hidden or by_cut > 1.5 * best.by_gain + chance / 2
        if no_cut and best.by_gain < _MISFIT and abs(np.log(best.gain)) > _GAIN:
            return f"its spectrum of {self._names[k]} is the one seen, times {best.gain:.2g}"
        return None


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


class _ScaleFit(NamedTuple):
    by_gain: float  # The deviance per event of a spectrum from the reference times a gain.
    gain: float
    by_cut: float  # That from the reference behind a soft cut.
    events: float  # What the reference is worth in unweighted events.


def _fit_scale(seen: Array, weight: Array, new: Array, threshold: float | None) -> _ScaleFit | None:
    """Fit the `new` values of an observable that falls with b, if there are enough of them."""
    if threshold and new.max(initial=0) > 1.5 * threshold:
        new = new[new >= threshold]
    if len(new) < _FEWEST or np.ptp(new) == 0:
        return None
    limit = 0.5 * is_count(seen) - threshold if threshold else np.inf
    reference = ScaledSpectrum(spread(-seen, is_count(seen)), weight, limit)
    away = spread(-new, is_count(new))
    edges = np.unique(np.quantile(away, np.linspace(0, 1, _BINS + 1) ** 2))
    measured = np.histogram(away, edges)[0] / len(away)

    def deviance(expected: Array) -> Array:
        return 2 * rel_entr(measured, expected / expected.sum(-1, keepdims=True)).sum(-1)

    knees = edges[min(4, len(edges) - 1)], reference.value_at(np.array(4 / _BINS) ** 2)
    if max(knees) >= 0:
        return None
    gains = knees[0] / knees[1] * np.geomspace(0.5, 1.5, 221)
    by_gain = deviance(reference.shares(edges[1:], gains))
    gain, events = gains[by_gain.argmin()], weight.sum() ** 2 / (weight @ weight)
    if abs(np.log(gain)) < _GAIN:  # That is as good as no cut at all.
        return _ScaleFit(by_gain.min(), gain, by_gain.min(), events)

    fine = np.append(edges[0], np.linspace(edges[:-1], edges[1:], 9, axis=1)[:, 1:])
    shares, places = reference.shares(fine, np.ones(1))[0, 1:], (fine[1:] + fine[:-1]) / 2 / fine[0]

    def by_cut(cut: Array) -> Array:
        """A cut on anything that goes with this observable is a soft step in it."""
        passed = ndtr((places - cut[0]) * np.sinh(np.clip(cut[1], -9, 9)))
        return deviance((shares * passed).reshape(len(measured), -1).sum(axis=1) + 1e-9)

    starts = np.array(list(product(np.linspace(0, 1.2, 13), (-4, -3, -2, 0, 2, 3, 4))))
    cut = minimize(by_cut, min(starts, key=by_cut), method="Nelder-Mead")
    return _ScaleFit(by_gain.min(), gain, cut.fun, events)
