"""A model adapted to data whose b is not known, but whose overall distribution of b is.

Other physics shifts a model's estimates, but hardly changes their order. So an event gets the b of
the held-out events that have the same rank, once those follow the data's distribution of b.
"""

from dataclasses import replace

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.names import listing
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import Ranks
from impaqmd.recon.learn.apply.noise import (
    CLOSE,
    KNOTS,
    Ridge,
    widening,
    with_resolution,
    with_shared_noise,
)
from impaqmd.recon.learn.apply.target import Target, check_sampling, check_spectrum, missing_part
from impaqmd.recon.learn.features import DrawnEvents, draw_events, unstated_marks
from impaqmd.recon.learn.held_out import HeldOut, Posterior, effective_events
from impaqmd.recon.learn.models.estimator import Regressor
from impaqmd.recon.path.steps import Batch, column_of
from impaqmd.recon.result.prediction import PredictionTable, steps_of

_FEWEST_EVENTS = 200  # To calibrate on. They fix a rank to 3.5%.
_TIED = 0.03  # The share of events with one estimate that is treated as a group. By hand.
_CURE = (
    "calibrate on all events and select afterwards, or give --calibrate a reconstruction that was "
    "made with their --threshold"
)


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
            self.steps = replace(steps, marks=[*(self.steps.marks or ()), *(steps.marks or ())])
            if rule.threshold is not None or rule.upper is not None or column_of(table, name):
                self.first = [name]
        elif target.prior is not None:
            self.steps = replace(self.steps, weights=None)
        events = self._draw()
        x, weight, features = events.x, events.weight, model.features_
        self.effective_events, names = effective_events(weight), list(features.parts)

        # Are these the whole of the target's events, and are they like the training's?
        estimate, parts, reference = model.estimate(x), features.totals(x), target.reference
        trend = Ridge.of(reference.parts, reference.estimate, reference.weight).correlation
        comparison = model.compatibility_test()
        comparison.add(parts, estimate.clip(*model.b_range_))
        differs = comparison.difference() or model.run_.other_conditions(table.run)
        if target.result is None:
            lack = missing_part(
                reference,
                trend=trend,
                names=names,
                parts=parts,
                estimate=None if differs else estimate,
                weight=weight,
                same_physics=bool(model.run_.settings and table.run.geometry),
            )
            rows.refuse(target.label, lack, _CURE)

        # The reference gets the noise that the data's features share, and the data get its scale.
        falling = np.flatnonzero((trend < -CLOSE) & (reference.parts.min(axis=0) >= 0))
        reference = with_shared_noise(model, reference, falling, parts, weight)
        noisier = reference is not target.reference
        self._feature_ranks: dict[int, tuple[Ranks, Ranks]] = {}
        if differs or noisier:
            for _, part, place in features.single_numbers():
                theirs = Ranks.of(reference.parts[:, part], reference.weight)
                self._feature_ranks[place] = Ranks.of(x[:, place], weight), theirs
        if self._feature_ranks:
            x = self.mapped_features(x)
            estimate, parts = model.estimate(x), features.totals(x)
        usual = Ridge.of(reference.parts, reference.estimate, reference.weight)
        if broken := [names[k] for k in Ridge.of(parts, estimate, weight).broken(usual)]:
            raise InputError(
                f"in {table.label}, {listing(broken)} no longer follow(s) the other features as in "
                "the training: simulate the training events through the data's detector, or train "
                "with other --features"
            )

        # Last, the reference, which has the data's P(b), gets estimates as sharp as the data's.
        factors = widening(reference, parts, estimate, weight, noisier=noisier)
        self.reference = with_resolution(reference, np.interp(reference.ranks, KNOTS, factors))
        self.data_ranks = Ranks.of(estimate, weight)
        self.reference_ranks = Ranks.of(self.reference.estimate, self.reference.weight)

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
        self._limits = _limits_in_data(self.model, reference, parts)
        measured = self.can_be_measured(parts)
        for mark, rows in unstated_marks(features, events.x, steps, learned=reference.parts):
            self.steps = replace(self.steps, marks=[*(self.steps.marks or ()), mark])
            measured &= ~rows
        events = events.only(measured)
        if self.first:
            check_spectrum(events.columns[:, 0], events.weight, table.label, self.target)
        if not (stream.weights or stream.selection):
            check_sampling(table, stream.count.get("missed", 0), self.target)
        return events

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

    def rank(self, estimate: Array) -> Array:
        """That of the model's estimates, among the reference."""
        return self.to_reference(self.data_ranks.rank(estimate))

    def posterior(self, level: float) -> Posterior:
        """That of the reference, at knots of the `rank`, and widened by the error of a rank."""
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


def _limits_in_data(model: Regressor, reference: HeldOut, parts: Array) -> tuple[Array, Array]:
    """The model's limits on what can be measured, moved to the data's centre and scale."""
    ours, theirs = (np.quantile(x, [0.15, 0.5, 0.85], axis=0) for x in (parts, reference.parts))
    reach = np.abs(np.array(model.domain_.limits()) - theirs[1]).max(axis=0)
    new, old = np.ptp([ours, theirs], axis=1).astype(float)
    # The same limits hold at least, since a narrow selection has not changed its unit.
    reach *= np.divide(new, old, out=np.full(len(reach), np.inf), where=old > 0).clip(1)
    return ours[1] - reach, ours[1] + reach
