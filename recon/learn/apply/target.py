"""The distribution of b that `--calibrate` gives, and signs that the data cannot have it.

Above all, ranks would stretch a selection of the events over all b.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.btable import read_b_table
from impaqmd.files.names import matches
from impaqmd.files.table import Table
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import Ranks
from impaqmd.recon.kernel.geometry import Distribution
from impaqmd.recon.kernel.matching import LEAST, STEPS, matching_weights, step_of
from impaqmd.recon.learn.apply.noise import CLOSE, Ridge
from impaqmd.recon.learn.held_out import HeldOut, effective_events
from impaqmd.recon.learn.models.estimator import Regressor
from impaqmd.recon.result.folder import load_result
from impaqmd.recon.result.result import Result

_MOST_BEYOND = 0.03  # The share of the data with a b beyond the model's range. By hand.

_SAME_MEAN = 0.2  # fm: how far the mean estimate may move in the same physics. By hand.
_OTHER_MEAN = 0.75  # fm: the same in physics that is not plainly other. Set on Ca+Ca at 120 MeV/u.
_END_RANKS = np.array([0.002, 0.03, 0.15])  # At a spectrum's very end, near it, and in its body.
_SHARP_END = 0.4  # The most for the ratio of their two distances at a cut. A flat end has 0.23.
_LOST_BEHIND_CUT = 0.05  # The share of the reference that data may lack behind a cut. By hand.
_LOST_BEHIND_SLOPE = 0.15  # The same behind a soft end. By hand.


@dataclass(frozen=True, kw_only=True, eq=False)
class Target:
    """What the data would look like if they came from the training's physics."""

    label: str
    reference: HeldOut  # The held-out events, weighted and cut as the data are.
    prior: tuple[Array, Array] | None = None
    """Points of b and a density that the data's P(b) is a smooth multiple of. None if the data's
    P(b) is the training's."""
    covered: tuple[float, float] = (0.0, 1.0)
    """The ranks in the data between which b lies within the model's range."""
    percentiles: tuple[float, float] = (0.0, 100.0)
    """The part of the whole cross-section that the data are."""
    result: Result | None = None


def target_of(given: Any, model: Regressor) -> Target:
    """From "training", a b table, or a result of `reconstruct` or its folder."""
    if isinstance(given, str) and given.lower() == "training":
        return Target(label="the training's distribution of b", reference=model.held_out_)
    if isinstance(given, Result):
        return _target_of_result(given, "the reconstruction", model)
    is_path = isinstance(given, str | os.PathLike)
    label = str(given) if is_path else "the b table"
    if is_path and (Path(given).is_dir() or Path(given).suffix.lower() == ".json"):
        return _target_of_result(load_result(given), label, model)
    if not hasattr(given, "keys") and not os.path.isfile(label):  # noqa: PTH113 (as in names)
        raise InputError(
            f"--calibrate takes training, a b table or the folder of reconstruct, not {given!r}"
        )
    table = read_b_table(given)
    b = np.linspace(table["b_fm"][0], table["b_fm"][-1], STEPS + 1)
    density = np.interp(b, table["b_fm"], table["density"])
    return Target(
        label=label,
        covered=_covered_ranks(model, b, density, label),
        reference=_weighted_to(model, b, density, label),
        prior=(b, density),
    )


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
        of_disc = (
            np.interp(covered, [0, 1], percentiles) * result.normalisation.hundred_percent / 100
        )
        low, high = _share_below(np.array(model.b_range_), b, prior)
        outward = classifier.sign * reference.parts[:, parts.index(trigger[0])]
        reference = _between_ranks(reference, outward, (of_disc - low) / (high - low))
    else:
        reference = _weighted_to(model, b, density, label)
    return Target(
        label=label,
        reference=reference,
        prior=(b, prior),
        covered=covered,
        percentiles=percentiles,
        result=result,
    )


def _between_ranks(events: HeldOut, values: Array, ends: Array) -> HeldOut:
    """The events whose `values` have ranks between the `ends`. Ties at an end count in part."""
    ranks = Ranks.of(values, events.weight)
    edges = np.append(0, ranks.through)
    kept = np.diff(edges.clip(*ends)) / np.maximum(np.diff(edges), 1e-300)
    return events.weighted(kept[np.searchsorted(ranks.values, values)])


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


def check_spectrum(first: Array, weight: Array, label: str, target: Target) -> None:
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


def check_sampling(table: Table, missed: int, target: Target) -> None:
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


def missing_part(
    reference: HeldOut,
    *,
    trend: Array,
    names: Sequence[str],
    parts: Array,
    estimate: Array | None,
    weight: Array,
    same_physics: bool,
) -> str | None:
    """Which part of the reference the data lack, in words.

    `trend` is the correlation with b of each of the features with these `names`. The data's
    `estimate` is given if they are like the training's events, and `same_physics` says whether
    their settings show that too.
    """
    telling = np.flatnonzero(np.abs(trend) > CLOSE)
    if estimate is not None:
        ours = np.average(estimate, weights=weight)
        theirs = np.average(reference.estimate, weights=reference.weight)
        chance = 4 * reference.estimate.std() / np.sqrt(effective_events(weight))
        allowed = chance + (_SAME_MEAN if same_physics else _OTHER_MEAN)
        if abs(ours - theirs) < _SAME_MEAN:
            return None
        if abs(ours - theirs) > allowed and len(telling) > 1:
            return (
                f"its events look like a mean b of {ours:.1f} fm, not {theirs:.1f}, as after a "
                "selection or with very different physics"
            )
    # A pedestal or another response also moves a spectrum's end. But a selection narrows the range
    # of b, so that the features agree less, and neither of those does.
    signs, most_lost = -np.sign(trend[telling]), np.inf  # With these, central events come last.
    if estimate is None and len(telling) > 1:
        before = Ridge.among(reference.parts[:, telling] * signs, reference.weight)
        after = Ridge.among(parts[:, telling] * signs, weight)
        most_lost = 3 * sum(after.noise_change(before))
    lost_shares = []
    for k, sign in zip(telling.tolist(), signs, strict=True):
        data = Ranks.of(sign * parts[:, k], weight)
        usual = Ranks.of(sign * reference.parts[:, k], reference.weight)
        if len(data.values) < 3:
            continue
        low, high = data.value(_END_RANKS), data.value(1 - _END_RANKS)
        margin = max(np.diff(data.values).min(), 0.03 * (high[1] - low[1]))
        usual_below = np.append(0, usual.through)
        # Another gain moves the knee, and with it the whole spectrum.
        knee, usual_knee = (ranks.value(np.array(0.97)) for ranks in (data, usual))
        has_gain = sign > 0 and min(knee, usual_knee) > 0 and usual.values[0] >= 0
        if has_gain or estimate is not None:
            scale = usual_knee / knee if has_gain else 1
            below = usual_below[np.searchsorted(usual.values, (low - margin) * scale)]
            lost_shares.append(below[1] - _END_RANKS[1])
            if _LOST_BEHIND_CUT < below[0] < most_lost and _is_cut(low):
                return f"{names[k]} stops short of the peripheral events, as after a cut"
        above = 1 - usual_below[np.searchsorted(usual.values, high[0] + margin, "right")]
        if sign > 0 and _LOST_BEHIND_CUT < above < most_lost and _is_cut(high):
            return f"{names[k]} stops short of the central events, as after a cut"
    if len(lost_shares) > 1 and _LOST_BEHIND_SLOPE < np.median(lost_shares) < most_lost:
        return "it lacks the peripheral events"
    return None


def _is_cut(ends: Array) -> bool:
    """Whether a spectrum with these quantiles at `_END_RANKS` stops at once, without fading out."""
    return abs(ends[1] - ends[0]) < _SHARP_END * abs(ends[2] - ends[1])
