"""A model adapted to data whose b is not known, but whose overall distribution of b is.

Other physics shifts a model's estimates, but hardly changes their order. So an event gets the b of
the held-out events that have the same rank, once those follow the data's distribution of b.
"""

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.files.columns import EventSource
from impaqmd.files.names import listing, matches
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.apply.target import Target
from impaqmd.recon.learn.inputs.domain import Comparison, origin_of
from impaqmd.recon.learn.inputs.held_out import Posterior
from impaqmd.recon.learn.inputs.ranks import Ranks, Ridge
from impaqmd.recon.learn.models.estimator import Regressor
from impaqmd.recon.read.events import check_not_negative, weights_column
from impaqmd.recon.read.selection import Selection

FEWEST_EVENTS = 200  # By hand.
_LEAST_NOISE = 0.75
"""Intervals shrink no further, since the nucleons' positions blur b in any physics. For data that
plainly differ, they do not shrink at all. By hand."""
_STEADY_SHARE = 0.4
"""Of the variance of b, for a spectrum. Its blocks show counting noise, which is only the rest.
The number is that of our generator, between the paper's four parameter sets."""


class Calibration:
    """The map from the data's estimates onto those of the target's reference events."""

    def __init__(
        self, model: Regressor, source: EventSource, target: Target, weights: str | None
    ) -> None:
        """Find the ranks of the events in `source`. Their true b, if there is one, is not read."""
        options = target.result.options if target.result else {}
        weights = weights_column(source, weights or options.get("weights"), model.features_.names)
        x, weight, first = _gathered(model, source, target, weights, options.get("select"))
        self.events = events = float(weight.sum() ** 2 / max(weight @ weight, 1e-300))
        if events < FEWEST_EVENTS:
            raise InputError(
                f"too few events to calibrate on: {events:.0f}, and {FEWEST_EVENTS} are needed"
            )
        _check_spectrum(first, weight, events, source, target)
        if weights is None and not options.get("select"):
            _check_geometry(source, target)

        self.model, self.target, reference, features = (
            model,
            target,
            target.reference,
            model.features_,
        )
        self.mapped: dict[int, tuple[Ranks, Ranks]] = {}
        """For data that plainly differ: the same kind of map for each feature, by its place."""
        estimate = model.estimate(x)
        comparison = Comparison(features, model.domain_, model.held_out_)
        comparison.add(features.totals(x), estimate)
        if comparison.difference() or model.domain_.other_origin(source):
            for k, places in enumerate(features.parts.values()):
                if len(places) == 1:
                    theirs = Ranks.of(reference.parts[:, k], reference.weight)
                    self.mapped[int(places[0])] = Ranks.of(x[:, places[0]], weight), theirs
            estimate = model.estimate(x := self.features(x)) if self.mapped else estimate
        ridge = Ridge.of(features.totals(x), estimate, weight)
        usual = Ridge.of(reference.parts, reference.estimate, reference.weight)
        if broken := [list(features.parts)[k] for k in ridge.broken(usual)]:
            raise InputError(
                f"in {source.label}, {listing(broken)} no longer go(es) with the estimate as in "
                "the training: train through the data's detector, or choose other --features"
            )
        steady = _STEADY_SHARE if len(features.parts) < x.shape[1] else 0
        noise = float(np.sqrt(steady + (1 - steady) * ridge.noise_ratio(usual) ** 2))
        self.noise = max(noise, 1.0 if self.mapped else _LEAST_NOISE)
        """How much wider the data scatter about their ridge than the reference does."""
        self.data, self.b_range = Ranks.of(estimate, weight), model.domain_.b_range
        self.reference = Ranks.of(reference.estimate, reference.weight)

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

    def estimate(self, own: Array) -> Array:
        """The reference's estimate at the rank of the model's `own` ones."""
        return self.reference.value(self.within(self.data.rank(own)))

    def posterior(self, level: float) -> Posterior:
        """That of the reference, scaled by the noise, and widened by the error of a rank."""
        found = self.target.reference.posterior(level)
        error = np.sqrt(found.rank * (1 - found.rank) / self.events)
        low, high = (np.interp(found.rank + x, found.rank, found.mean) for x in (-error, error))
        factor = np.hypot(self.noise, (high - low) / 2 / (found.std + 1e-9))
        return found._replace(
            std=found.std * factor, low=found.low * factor, high=found.high * factor
        )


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
    origin = origin_of(source, source.rows or 0)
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
