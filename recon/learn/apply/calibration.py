"""A model adapted to data whose b is not known, but whose overall distribution of b is.

Other physics shifts a model's estimates, but hardly changes their order. So an event gets the b of
the held-out events that have the same rank, once those follow the data's distribution of b.
"""

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.expressions import Selection
from impaqmd.files.columns import EventSource
from impaqmd.files.names import listing, matches
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.apply.noise import with_resolution, with_shared_noise
from impaqmd.recon.learn.apply.prior import Target, missing_part
from impaqmd.recon.learn.apply.resolution import KNOTS, widening
from impaqmd.recon.learn.inputs.held_out import HeldOut, Posterior
from impaqmd.recon.learn.inputs.ranks import Ranks, Ridge
from impaqmd.recon.learn.models.estimator import Regressor
from impaqmd.recon.path.events import check_not_negative, weights_column
from impaqmd.recon.quality.reference import origin_of, other_origin
from impaqmd.recon.result.prediction import PredictionTable

FEWEST_EVENTS = 200  # By hand.
_CURE = (
    "calibrate on all events and select afterwards, or give --calibrate a reconstruction that was "
    "made with their --threshold"
)
_TIED = 0.03
"""The share of events with one estimate from which on they are treated as a group."""


class Calibration:
    """The map from the data's estimates onto those of the target's reference events.

    It finds the ranks of the events in `rows`. Their true b, if there is one, is not read.
    """

    def __init__(
        self, model: Regressor, rows: PredictionTable, target: Target, weights: str | None
    ) -> None:
        source, features, reference = rows.source, model.features_, target.reference
        options = target.result.options if target.result else {}
        weights = weights_column(source, weights or options.get("weights"), features.names)
        x, weight, first = _gathered(model, source, target, weights, options.get("select"))
        self.events = float(weight.sum() ** 2 / max(weight @ weight, 1e-300))
        if self.events < FEWEST_EVENTS:
            raise InputError(
                f"too few events to calibrate on: {source.label} gives {self.events:.0f}, and "
                f"{FEWEST_EVENTS} are needed"
            )
        self.target, self.b_range, parts = target, model.domain_.b_range, features.totals(x)
        self._limits = _limits(model, reference, parts)
        real = self.measured(parts)
        x, weight, parts = x[real], weight[real], parts[real]
        _check_spectrum(None if first is None else first[real], weight, self.events, source, target)
        if weights is None and not options.get("select"):
            _check_geometry(source, target)

        estimate, comparison = model.estimate(x), model.comparison()
        comparison.add(parts, estimate.clip(*self.b_range))
        differ = comparison.difference() or other_origin(model.domain_.origin, source.metadata)
        trend = Ridge.of(reference.parts, reference.estimate, reference.weight).correlation
        if target.result is None:
            known = bool(
                model.domain_.origin["settings"] and (source.metadata or {}).get("geometry")
            )
            lack = missing_part(
                reference, trend, parts, None if differ else estimate, weight, known
            )
            rows.refuse(target.label, lack and lack.format(*features.parts), _CURE)
        falling = np.flatnonzero((trend < -0.7) & (reference.parts.min(axis=0) >= 0))
        reference = with_shared_noise(model, reference, falling, parts, weight)
        noisier = reference is not target.reference
        self.mapped: dict[int, tuple[Ranks, Ranks]] = {}
        """For data that plainly differ: the same kind of map for each feature, by its place."""
        if differ or noisier:
            for k, places in enumerate(features.parts.values()):
                if len(places) == 1:
                    theirs = Ranks.of(reference.parts[:, k], reference.weight)
                    self.mapped[int(places[0])] = Ranks.of(x[:, places[0]], weight), theirs
            estimate = model.estimate(x := self.features(x)) if self.mapped else estimate

        ridge = Ridge.of(parts := features.totals(x), estimate, weight)
        usual = Ridge.of(reference.parts, reference.estimate, reference.weight)
        if broken := [list(features.parts)[k] for k in ridge.broken(usual)]:
            raise InputError(
                f"in {source.label}, {listing(broken)} no longer follow(s) the other features as "
                "in the training: simulate the training events through the data's detector, or "
                "train with other --features"
            )
        factors = widening(reference, parts, estimate, weight, noisier=noisier)
        self.reference = with_resolution(reference, np.interp(reference.ranks, KNOTS, factors))
        """The held-out events, with the data's distribution of b and the data's fluctuations."""
        self.data = Ranks.of(estimate, weight)
        self.ranks = Ranks.of(self.reference.estimate, self.reference.weight)

    def measured(self, parts: Array) -> Array:
        """Which events hold no mark such as -999."""
        return np.all((parts >= self._limits[0]) & (parts <= self._limits[1]), axis=1)

    def features(self, x: Array) -> Array:
        """The matrix as the model should see it."""
        x = x.copy() if self.mapped else x
        for place, (ours, theirs) in self.mapped.items():
            x[:, place] = theirs.value(ours.rank(x[:, place]))
        return x

    def within(self, rank: Array) -> Array:
        """A rank in the data as a rank among the events within the model's range of b."""
        first, last = self.target.covered
        return (rank - first) / (last - first)

    def rank(self, estimate: Array) -> Array:
        """That of the model's estimates, among the reference."""
        return self.within(self.data.rank(estimate))

    def posterior(self, level: float) -> Posterior:
        """That of the reference, at knots of the `rank`, and widened by the error of a rank."""
        reference, found = self.reference, self.reference.posterior(level)
        error = np.sqrt(found.rank * (1 - found.rank) / self.events)
        low, high = (np.interp(found.rank + x, found.rank, found.mean) for x in (-error, error))
        factor = np.hypot(1, (high - low) / 2 / (found.std + 1e-9))
        table = np.array([found.mean, *(x * factor for x in (found.std, found.low, found.high))])
        # Events that all look alike, such as grazing ones, share the b of their whole run of ranks.
        ends = self.within(np.append(0, self.data.through))
        for k in np.flatnonzero(np.diff(ends) > _TIED):
            inside = slice(*np.searchsorted(reference.ranks, ends[k : k + 2]))
            if len(b := reference.b[inside]):
                mean = np.average(b, weights=reference.weight[inside])
                interval = Ranks.of(b, reference.weight[inside]).value(
                    0.5 + np.array([-level, level]) / 2
                )
                knots = slice(*np.searchsorted(found.rank, ends[k : k + 2]))
                table[:, knots] = np.array([mean, b.std(), *interval - mean])[:, None]
        return Posterior(found.rank, found.rank, *table)


def _limits(model: Regressor, reference: HeldOut, parts: Array) -> tuple[Array, Array]:
    """The model's limits on what can be measured, moved to the data's centre and scale."""
    ours, theirs = (np.quantile(x, [0.15, 0.5, 0.85], axis=0) for x in (parts, reference.parts))
    reach = np.abs(np.array(model.seen().limits()) - theirs[1]).max(axis=0)
    new, old = np.ptp([ours, theirs], axis=1).astype(float)
    # The same limits hold at least, since a narrow selection has not changed its unit.
    reach *= np.divide(new, old, out=np.full(len(reach), np.inf), where=old > 0).clip(1)
    return ours[1] - reach, ours[1] + reach


def _gathered(
    model: Regressor, source: EventSource, target: Target, weights: str | None, select: str | None
) -> tuple[Array, Array, Array | None]:
    """The features, weight and a reconstruction's first observable, of some random events."""
    selection = Selection(select, source) if select else None
    first = matches(target.result.observables[0], source.names)[:1] if target.result else []
    also = [
        *(target.trigger(source) or first),
        *filter(None, [weights]),
        *(selection.names if selection else ()),
    ]

    def wanted(batch: pa.RecordBatch) -> tuple[Array, list[Array]]:
        weight = source.numbers(batch, weights) if weights else np.ones(len(batch))
        check_not_negative(source, str(weights), weight)
        counts = target.holds(source, batch) & (weight > 0)
        counts &= selection.meets(batch) if selection else True
        return counts, [weight, *(source.numbers(batch, name) for name in first)]

    _, _, x, weight, *rest = model.features_.drawn(source, wanted, also)
    return x, weight.astype(float), rest[0] if rest else None


def _check_spectrum(
    first: Array | None, weight: Array, events: float, source: EventSource, target: Target
) -> None:
    """Refuse data that are not distributed as those of the reconstruction were."""
    if first is None or target.result is None:
        return
    classes = target.result.classes
    wanted = np.average([c.centroid[0] for c in classes], weights=[c.fraction for c in classes])
    first = first.clip(*np.quantile(first.astype(float), [0.0005, 0.9995]))
    mean = np.average(first, weights=weight)
    spread = np.sqrt(np.average((first - mean) ** 2, weights=weight))
    if abs(mean - wanted) > spread * (0.1 + 4 / np.sqrt(events)):
        raise InputError(
            f"{target.result.observables[0]} has a mean of {mean:.4g} in {source.label}, and of "
            f"{wanted:.4g} in {target.label}: calibrate to a reconstruction of these data"
        )


def _check_geometry(source: EventSource, target: Target) -> None:
    """Refuse one of our own tables whose settings contradict the target."""
    origin = origin_of(source.metadata, source.rows or 0)
    geometry = origin["geometry"]
    if not geometry or not origin["unselected"] or geometry["weight"] == "table":
        return
    if target.result and target.result.normalisation.threshold is not None:
        return
    low, high = geometry["b_min"], geometry["b_max"]
    mean = (low + high) / 2
    if geometry["weight"] == "geometric":
        mean = 2 / 3 * (high**3 - low**3) / (high**2 - low**2)
    wanted = np.average(target.reference.b, weights=target.reference.weight)
    if abs(mean - wanted) > 0.1 * wanted + 0.1 or high == low:
        raise InputError(
            f"{source.label} has {geometry['weight']} b with a mean of {mean:.1f} fm, and "
            f"{target.label} a mean of {wanted:.1f}: give --calibrate the data's own distribution"
        )
