"""A model adapted to data whose b is not known, but whose overall distribution of b is.

Other physics shifts a model's estimates, but hardly changes their order. So an event gets the b of
the held-out events that have the same rank, once those follow the data's distribution of b.
Ranks would stretch a selection of the events over all b, so data that look like one are refused.
"""

import os
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.btable import read_b_table
from impaqmd.files.names import listing, matches
from impaqmd.files.table import Table
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import Ranks
from impaqmd.recon.kernel.geometry import Distribution
from impaqmd.recon.kernel.matching import LEAST, STEPS, matching_weights, step_of
from impaqmd.recon.learn import noise
from impaqmd.recon.learn.estimator import Regressor
from impaqmd.recon.learn.features import DrawnEvents, draw_events, unstated_marks
from impaqmd.recon.learn.held_out import HeldOut, Posterior, effective_events
from impaqmd.recon.path.steps import Batch, Steps, column_of
from impaqmd.recon.result.folder import load_result
from impaqmd.recon.result.prediction import PredictionTable, steps_of
from impaqmd.recon.result.result import Result

_MOST_BEYOND = 0.03  # The share of the data with a b beyond the model's range. By hand.
_SAME_MEAN = 0.2  # fm: how far the mean estimate may move in the same physics. By hand.
_OTHER_MEAN = 0.75  # fm: the same in physics that is not plainly other. Set on Ca+Ca at 120 MeV/u.
_END_RANKS = np.array([0.002, 0.03, 0.15])  # At a spectrum's very end, near it, and in its body.
_SHARP_END = 0.4  # The most for the ratio of their two distances at a cut. A flat end has 0.23.
_LOST_BEHIND_CUT = 0.05  # The share of the reference that data may lack behind a cut. By hand.
_LOST_BEHIND_SLOPE = 0.15  # The same behind a soft end. By hand.
_FEWEST_EVENTS = 200  # To calibrate on. They fix a rank to 3.5%.
_CLOSE = 0.7  # The correlation of a feature that follows b closely: b explains half its variance.
_LOST = 0.2  # The correlation below which such a feature has stopped following b. By hand.
_TIED = 0.03  # The share of events with one estimate that is treated as a group. By hand.
_CURE = (
    "calibrate on all events and select afterwards, or give --calibrate a reconstruction that was "
    "made with their --threshold"
)


class Target(NamedTuple):
    """What the data would look like if they came from the training's physics."""

    label: str
    reference: HeldOut  # The held-out events, weighted and cut as the data are.
    prior: tuple[Array, Array] | None = None  # A P(b) that the data's is a smooth multiple of.
    covered: tuple[float, float] = (0.0, 1.0)  # The data's ranks within the model's range of b.
    percentiles: tuple[float, float] = (0.0, 100.0)  # The data's part of the whole cross-section.
    result: Result | None = None


def target_of(given: Any, model: Regressor) -> Target:
    """From "training", a b table, or a result of `reconstruct` or its folder."""
    if isinstance(given, str) and given.lower() == "training":
        return Target(label="the training's distribution of b", reference=model.held_out_)
    is_path = isinstance(given, str | os.PathLike)
    label = str(given) if is_path else "the b table"
    if isinstance(given, Result):
        return _target_of_result(given, "the reconstruction", model)
    if is_path and (Path(given).is_dir() or Path(given).suffix.lower() == ".json"):
        return _target_of_result(load_result(given), label, model)
    if not hasattr(given, "keys") and not os.path.isfile(label):  # noqa: PTH113 (as in names)
        raise InputError(
            f"--calibrate takes training, a b table or the folder of reconstruct, not {given!r}"
        )
    table = read_b_table(given)
    b = np.linspace(table["b_fm"][0], table["b_fm"][-1], STEPS + 1)
    density = np.interp(b, table["b_fm"], table["density"])
    covered = _covered_ranks(model, b, density, label)
    return Target(label, _weighted_to(model, b, density, label), (b, density), covered)


def _target_of_result(result: Result, label: str, model: Regressor) -> Target:
    classifier, b, prior = result.usable_classifier(), result.b, result.geometry.prior
    if result.correction is not None:
        raise InputError(
            f"{label} corrects the observables for drifts, which a model's features do not get: "
            "calibrate to a reconstruction of one run period, made with --select and without "
            "--correct-for, or give predict that folder in place of the model"
        )
    if result.b_unit != "fm":
        raise InputError(f"{label} is not in fm: reconstruct with --sigma or --b-max")
    density = np.sum([item.fraction * item.density for item in result.classes], axis=0)
    covered = _covered_ranks(model, b, density, label, result.geometry.b_max)
    percentiles = result.classes[0].percentiles[0], result.classes[-1].percentiles[1]
    parts = list(model.features_.parts)
    trigger = matches(result.observables[0], parts)
    if trigger and model.domain_.origin["unselected"]:
        # A trigger cuts on an observable, not on b. So the held-out events are made geometric, and
        # cut on that observable where they keep the same cross-section as the data.
        reference = _weighted_to(model, b, prior, label)
        ends = np.interp(covered, [0, 1], percentiles) * result.normalisation.hundred_percent / 100
        low, high = _share_below(np.array(model.b_range_), b, prior)
        outward = classifier.sign * reference.parts[:, parts.index(trigger[0])]
        reference = reference.between_ranks(outward, (ends - low) / (high - low))
    else:
        reference = _weighted_to(model, b, density, label)
    return Target(label, reference, (b, prior), covered, percentiles, result)


def _share_below(points: Array, b: Array, density: Array) -> Array:
    below = Distribution(b, density, 1).cumulative
    return np.interp(points, b, below / below[-1])


def _covered_ranks(
    model: Regressor, b: Array, density: Array, label: str, b_max: float = np.inf
) -> tuple[float, float]:
    """As `Target.covered`. A model need not know the edge's tail beyond `b_max`."""
    low, high = model.b_range_
    first, last, needed = _share_below(np.array([low, high, b_max]), b, density)
    if first + max(needed - last, 0) > _MOST_BEYOND:
        raise InputError(
            f"the model knows b from {low:.1f} to {high:.1f} fm, and {1 - last + first:.0%} of "
            f"{label} lies outside that: train on a wider range, or calibrate to a reconstruction "
            "whose --threshold keeps only such events"
        )
    return float(first), float(last)


def _weighted_to(model: Regressor, b: Array, density: Array, label: str) -> HeldOut:
    """The held-out events, weighted to follow a density within the model's range."""
    held, (low, high) = model.held_out_, model.b_range_
    points = np.linspace(max(b[0], low), min(b[-1], high), STEPS + 1)
    step = step_of(held.b, points)
    counts, totals = (np.bincount(step, w, STEPS + 1) for w in (None, held.weight))
    wanted = np.interp(points, b, density)
    least = min(len(held.b) // 50 + 1, LEAST)
    return held.weighted(matching_weights(points, wanted, counts, label, totals, least)[step])


class Calibration:
    """The map from the data's estimates onto those of the target's reference events.

    It finds the ranks of the events in `rows`. Their true b, if there is one, is not read.
    """

    def __init__(self, model: Regressor, rows: PredictionTable, target: Target) -> None:
        self.model, self._rows, self.target = model, rows, target
        # The steps give the target's events. A b table has the model's, less the weights.
        self.steps = model.steps_for(table := rows.source)
        self.first: list[str] = []  # The column of a reconstruction's threshold, if there is one.
        if result := target.result:
            steps, name, rule = steps_of(result), result.observables[0], result.usable_classifier()
            units = {**self.steps.units, **{name: x for name, x in steps.units.items() if x}}
            own = Steps(marks=self.steps.marks, define=self.steps.define, units=units)
            self.steps = own.overridden(steps)
            if (rule.threshold, rule.upper) != (None, None) or column_of(table, name, steps):
                self.first = [name]
        elif target.prior is not None:
            self.steps = replace(self.steps, weights=None)
        events = self._draw()
        x, weight, features = events.x, events.weight, model.features_
        self.effective_events = effective_events(weight)

        # Are these the whole of the target's events, and are they like the training's?
        estimate, parts, reference = model.estimate(x), features.totals(x), target.reference
        trend = noise.trends(reference.parts, reference.estimate, reference.weight)
        comparison = model.compatibility_test()
        comparison.add(parts, estimate.clip(*model.b_range_))
        differs = comparison.difference() or model.run_.other_conditions(table.run)
        if target.result is None:
            lack = self._missing_part(trend, parts, None if differs else estimate, weight)
            rows.refuse(target.label, lack, _CURE)

        # The reference gets the noise that the data's features share, and the data get its scale.
        falling = np.flatnonzero((trend < -_CLOSE) & (reference.parts.min(axis=0) >= 0))
        reference = noise.with_shared_noise(model, reference, falling, parts, weight)
        noisier = reference is not target.reference
        self._feature_ranks: dict[int, tuple[Ranks, Ranks]] = {}
        if differs or noisier:
            for _, part, place in features.single_numbers():
                theirs = Ranks.of(reference.parts[:, part], reference.weight)
                self._feature_ranks[place] = Ranks.of(x[:, place], weight), theirs
            x = self.mapped_features(x)
            estimate, parts = model.estimate(x), features.totals(x)
        kept = noise.trends(parts, estimate, weight) * np.sign(trend)
        if broken := list(compress(features.parts, (np.abs(trend) > _CLOSE) & (kept < _LOST))):
            raise InputError(
                f"in {table.label}, {listing(broken)} no longer follow(s) the other features as in "
                "the training: simulate the training events through the data's detector, or train "
                "with other --features"
            )

        # Last, the reference, which has the data's P(b), gets estimates as sharp as the data's.
        factor = noise.widening(reference, parts, estimate, weight, noisier=noisier)
        self.reference = noise.with_resolution(reference, factor)
        self.data_ranks = Ranks.of(estimate, weight)

    def _draw(self) -> DrawnEvents:
        """The events that set the ranks."""
        features, table, reference = self.model.features_, self._rows.source, self.target.reference
        steps = self.steps.overridden(self._rows.said)
        stream = features.stream(table, steps, columns=self.first)
        events = draw_events(stream, features.most_drawn, self.within_trigger)
        if (count := effective_events(events.weight)) < _FEWEST_EVENTS:
            raise InputError(
                f"too few events to calibrate on: {table.label} gives {count:.0f}, and "
                f"{_FEWEST_EVENTS} are needed"
            )
        parts = features.totals(events.x)
        # The model's limits on what can be measured move to the data's centre and scale. They
        # never shrink, since a narrow selection has not changed its unit.
        ours, theirs = (np.quantile(x, [0.15, 0.5, 0.85], 0) for x in (parts, reference.parts))
        reach = np.abs(np.array(self.model.domain_.limits()) - theirs[1]).max(axis=0)
        new, old = np.ptp([ours, theirs], axis=1).astype(float)
        reach *= np.divide(new, old, out=np.full(len(reach), np.inf), where=old > 0).clip(1)
        self._limits = ours[1] - reach, ours[1] + reach
        measured = self.can_be_measured(parts)
        for mark, rows in unstated_marks(features, events.x, steps, learned=reference.parts):
            self.steps = replace(self.steps, marks=[*(self.steps.marks or ()), mark])
            measured &= ~rows
        events = events.only(measured)
        if self.first:
            _check_spectrum(events.columns[:, 0], events.weight, table.label, self.target)
        if not (stream.weights or stream.selection):
            _check_sampling(table, stream.count.get("missed", 0), self.target)
        return events

    def _missing_part(
        self, trend: Array, parts: Array, estimate: Array | None, weight: Array
    ) -> str | None:
        """Which part of the reference the data lack, in words.

        `trend` is each feature's correlation with b. Data unlike the training's have no `estimate`.
        """
        reference, names = self.target.reference, list(self.model.features_.parts)
        telling = np.flatnonzero(np.abs(trend) > _CLOSE)
        if estimate is not None:
            ours = np.average(estimate, weights=weight)
            theirs = np.average(reference.estimate, weights=reference.weight)
            chance = 4 * reference.estimate.std() / np.sqrt(effective_events(weight))
            same_physics = self.model.run_.settings and self._rows.source.run.geometry
            allowed = chance + (_SAME_MEAN if same_physics else _OTHER_MEAN)
            if abs(ours - theirs) < _SAME_MEAN:
                return None
            if abs(ours - theirs) > allowed and len(telling) > 1:
                return (
                    f"its events look like a mean b of {ours:.1f} fm, not {theirs:.1f}, as after a "
                    "selection or with very different physics"
                )
        # A pedestal or another response also moves a spectrum's end. But only a selection narrows
        # the range of b, so that the features agree less.
        signs, most_lost = -np.sign(trend[telling]), np.inf  # Central events then come last.
        if estimate is None and len(telling) > 1:
            before = noise.disagreement(reference.parts[:, telling] * signs, reference.weight)
            most_lost = 3 * (noise.disagreement(parts[:, telling] * signs, weight) - before)
        lost_shares = []
        for k, sign in zip(telling.tolist(), signs, strict=True):
            data = Ranks.of(sign * parts[:, k], weight)
            usual = Ranks.of(sign * reference.parts[:, k], reference.weight)
            if len(data.values) < 3:
                continue
            low, high = data.value(_END_RANKS), data.value(1 - _END_RANKS)
            margin = max(np.diff(data.values).min(), 0.03 * (high[1] - low[1]))
            usual_below = np.append(0, usual.through)
            # After a cut a spectrum stops at once, without fading out.
            cut_low, cut_high = (x[0] < _SHARP_END * x[1] for x in abs(np.diff([low, high])))
            # Another gain moves the knee, and with it the whole spectrum.
            knee, usual_knee = (ranks.value(np.array(0.97)) for ranks in (data, usual))
            has_gain = sign > 0 and min(knee, usual_knee) > 0 and usual.values[0] >= 0
            if has_gain or estimate is not None:
                scale = usual_knee / knee if has_gain else 1
                below = usual_below[np.searchsorted(usual.values, (low - margin) * scale)]
                lost_shares.append(below[1] - _END_RANKS[1])
                if _LOST_BEHIND_CUT < below[0] < most_lost and cut_low:
                    return f"{names[k]} stops short of the peripheral events, as after a cut"
            above = 1 - usual_below[np.searchsorted(usual.values, high[0] + margin, "right")]
            if sign > 0 and _LOST_BEHIND_CUT < above < most_lost and cut_high:
                return f"{names[k]} stops short of the central events, as after a cut"
        if len(lost_shares) > 1 and _LOST_BEHIND_SLOPE < np.median(lost_shares) < most_lost:
            return "it lacks the peripheral events"
        return None

    def within_trigger(self, batch: Batch) -> Array:
        """Which rows lie within a reconstruction's threshold and upper limit."""
        if self.target.result is None or not self.first:
            return np.ones(len(batch.rows), bool)
        return self.target.result.usable_classifier().inside(batch.columns[self.first[0]])

    def can_be_measured(self, parts: Array) -> Array:
        """Which events have no value that lies absurdly far from all others."""
        return np.all((parts >= self._limits[0]) & (parts <= self._limits[1]), axis=1)

    def mapped_features(self, x: Array) -> Array:
        """For data that plainly differ, each feature gets the reference's value at its rank."""
        x = x.copy() if self._feature_ranks else x
        for place, (ours, theirs) in self._feature_ranks.items():
            x[:, place] = theirs.value(ours.rank(x[:, place]))
        return x

    def to_reference(self, rank: Array) -> Array:
        """A rank in the data as a rank among the events within the model's range of b."""
        first, last = self.target.covered
        return (rank - first) / (last - first)

    def labels(self, events: HeldOut, ends: Array) -> Array:
        """The class of held-out events, for classes that end at these ranks in the data."""
        return np.searchsorted(self.to_reference(ends), events.ranks)

    def posterior(self, level: float) -> Posterior:
        """That of the reference, at knots of its rank, and widened by the error of a rank."""
        reference = self.reference
        _, rank, mean, *widths = reference.posterior(level)
        error = np.sqrt(rank * (1 - rank) / self.effective_events)
        shift = (np.interp(rank + error, rank, mean) - np.interp(rank - error, rank, mean)) / 2
        table = np.vstack([mean, widths * np.hypot(1, shift / (widths[0] + 1e-9))])
        # Events that all look alike, such as grazing ones, share the b of their whole run of ranks.
        ends = self.to_reference(np.append(0, self.data_ranks.through))
        for k in np.flatnonzero(np.diff(ends) > _TIED):
            members = slice(*np.searchsorted(reference.ranks, ends[k : k + 2]))
            b, weight = reference.b[members], reference.weight[members]
            if len(b):
                centre = np.average(b, weights=weight)
                interval = Ranks.of(b, weight).value(0.5 + np.array([-level, level]) / 2)
                knots = slice(*np.searchsorted(rank, ends[k : k + 2]))
                table[:, knots] = np.array([centre, b.std(), *interval - centre])[:, None]
        return Posterior(rank, rank, *table)


def _check_spectrum(first: Array, weight: Array, label: str, target: Target) -> None:
    """Refuse data whose `first` observable is not distributed as in the target's reconstruction."""
    assert target.result is not None
    classes = target.result.classes
    wanted = np.average([c.centroid[0] for c in classes], weights=[c.fraction for c in classes])
    first = first.clip(*np.quantile(first, [0.0005, 0.9995]))
    mean = np.average(first, weights=weight)
    spread = np.sqrt(np.average((first - mean) ** 2, weights=weight))
    if abs(mean - wanted) > spread * (0.1 + 4 / np.sqrt(effective_events(weight))):
        raise InputError(
            f"{target.result.observables[0]} has a mean of {mean:.4g} in {label}, and of "
            f"{wanted:.4g} in {target.label}: calibrate to a reconstruction of these data"
        )


def _check_sampling(table: Table, missed: int, target: Target) -> None:
    """Refuse one of our own runs whose way of drawing b contradicts the target.

    The events in which the nuclei `missed` each other are taken for the most peripheral.
    """
    sampling, is_whole = table.run.geometry, table.rows == table.run.generated
    if not (is_whole and sampling and sampling.b_max is not None and sampling.weight != "table"):
        return
    if target.result and target.result.normalisation.threshold is not None:
        return
    power = 2 if sampling.weight == "geometric" else 1
    shares = (np.arange(100) + 0.5) / 100 * (1 - missed / table.run.generated)
    low, high = sampling.b_min**power, sampling.b_max**power
    mean = np.mean((low + shares * (high - low)) ** (1 / power))
    wanted = np.average(target.reference.b, weights=target.reference.weight)
    if abs(mean - wanted) > 0.1 * wanted + 0.1 or high == low:
        raise InputError(
            f"{table.label} has {sampling.weight} b with a mean of {mean:.1f} fm, and "
            f"{target.label} a mean of {wanted:.1f}: give --calibrate the data's own distribution"
        )
