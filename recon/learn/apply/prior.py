"""The overall distribution of b that some data are known to have, as `--calibrate` gives it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from impaqmd.errors import InputError
from impaqmd.files.btable import read_b_table
from impaqmd.files.columns import EventSource
from impaqmd.files.names import matches
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.kernel.geometry import Distribution
from impaqmd.recon.kernel.matching import LEAST, STEPS, matching_weights, step_of
from impaqmd.recon.learn.inputs.held_out import HeldOut
from impaqmd.recon.learn.inputs.ranks import Ranks, Ridge
from impaqmd.recon.learn.models.estimator import Regressor
from impaqmd.recon.result.findings import Findings
from impaqmd.recon.result.folder import load_result

_MOST_BEYOND = 0.03
"""The share of the data that may have a b beyond the model's range. By hand."""
_SAME_MEAN, _OTHER_MEAN = 0.2, 0.75
"""How far the mean estimate moves [fm] in the same physics, and in other physics that is not
plainly other. The second was set on 40Ca+40Ca at 120 MeV/u."""
_ENDS = np.array([0.002, 0.03, 0.15])
_LOST, _PLAINLY_LOST = 0.05, 0.15
"""The shares of the reference that data may lack, behind a sharp edge and behind a soft one."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Target:
    """What the data would look like if they came from the training's physics."""

    label: str
    reference: HeldOut
    """The held-out events, weighted and cut as the data are."""
    prior: tuple[Array, Array] | None = None
    """Points of b and a density that the data's P(b) is a smooth multiple of."""
    covered: tuple[float, float] = (0.0, 1.0)
    """The ranks in the data between which b lies within the model's range."""
    percentiles: tuple[float, float] = (0.0, 100.0)
    """The part of the whole cross-section that the data are."""
    result: Findings | None = None

    def trigger(self, source: EventSource) -> list[str]:
        """The column that a threshold or an upper limit acts on, if there is one."""
        if self.result is None:
            return []
        rule = self.result.usable_classifier()
        limited = (rule.threshold, rule.upper) != (None, None)
        return [source.find(self.result.observables[0])] if limited else []

    def holds(self, source: EventSource, batch: pa.RecordBatch) -> Array:
        """Which events it describes: those within its threshold and upper limit."""
        if self.result is None or not (columns := self.trigger(source)):
            return np.ones(len(batch), bool)
        return self.result.usable_classifier().inside(source.numbers(batch, columns[0]))


def target_of(given: Any, model: Regressor) -> Target:
    """From "training", a b table, or a result of `reconstruct` or its folder."""
    if isinstance(given, str) and given.lower() == "training":
        return Target(label="the training's distribution of b", reference=model.held_out_)
    if isinstance(given, Findings):
        return _of_result(given, "the reconstruction", model)
    label = str(given) if (named := isinstance(given, str | os.PathLike)) else "the b table"
    if named and (Path(given).is_dir() or Path(given).suffix.lower() == ".json"):
        return _of_result(load_result(given, Findings), label, model)
    if not hasattr(given, "keys") and not os.path.isfile(label):  # noqa: PTH113 (as in names)
        raise InputError(
            f"--calibrate takes training, a b table or the folder of reconstruct, not {given!r}"
        )
    table = read_b_table(given)
    b = np.linspace(table["b_fm"][0], table["b_fm"][-1], STEPS + 1)
    prior = b, np.interp(b, table["b_fm"], table["density"])
    covered = _covered(*prior, label, model)
    reference = _matched(model, *prior, label)
    return Target(label=label, reference=reference, prior=prior, covered=covered)


def _of_result(result: Findings, label: str, model: Regressor) -> Target:
    classifier = result.usable_classifier()
    if result.correction is not None:
        raise InputError(
            f"{label} corrects the observables for drifts, which a model's features do not get: "
            "calibrate to a reconstruction of one run period, made with --select and without "
            "--correct-for, or give predict that folder in place of the model"
        )
    if result.b_unit != "fm":
        raise InputError(f"{label} is not in fm: reconstruct with --sigma or --b-max")
    density = np.sum([item.fraction * item.density for item in result.classes], axis=0)
    covered = _covered(result.b, density, label, model, result.geometry.b_max)
    percentiles = result.classes[0].percentiles[0], result.classes[-1].percentiles[1]
    parts = list(model.features_.parts)
    trigger = matches(result.observables[0], parts)
    if trigger and model.domain_.origin["unselected"]:
        # A trigger cuts on an observable, not on b. So the held-out events are made geometric, and
        # cut on that observable where they keep the same cross-section as the data.
        reference = _matched(model, result.b, result.geometry.prior, label)
        start, end = np.multiply(percentiles, result.normalisation.hundred_percent / 100)
        below = Distribution(result.b, result.geometry.prior, 1).cumulative
        low, high = np.interp(model.domain_.b_range, result.b, below / below[-1])
        lost = np.multiply([covered[0], 1 - covered[1]], end - start)
        ends = (np.array([start + lost[0], end - lost[1]]) - low) / (high - low)
        away = reference.parts[:, parts.index(trigger[0])] * (1 if classifier.rising else -1)
        _, level = np.unique(away, return_inverse=True)
        edges = np.append(0, np.cumsum(np.bincount(level, reference.weight)))
        edges /= edges[-1]
        kept = np.diff(edges.clip(*ends)) / np.maximum(np.diff(edges), 1e-300)
        reference = reference.weighted(kept[level])
    else:
        reference = _matched(model, result.b, density, label)
    return Target(
        label=label,
        reference=reference,
        prior=(result.b, result.geometry.prior),
        covered=covered,
        percentiles=percentiles,
        result=result,
    )


def missing_part(
    reference: HeldOut,
    trend: Array,
    parts: Array,
    estimate: Array | None,
    weight: Array,
    known: bool,
) -> str | None:
    """Which part of the reference the data lack, in words, with `{k}` for the name of feature k.

    Ranks would stretch such a selection over all b.

    Args:
        reference: The held-out events, weighted to the target.
        trend: Each feature's correlation with b.
        parts: The data's features.
        estimate: The data's, if they are like the training's events.
        weight: The data's.
        known: Whether their settings show that their physics is the training's.
    """
    telling = np.flatnonzero(np.abs(trend) > 0.7)
    if estimate is not None:
        ours = np.average(estimate, weights=weight)
        theirs = np.average(reference.estimate, weights=reference.weight)
        chance = 4 * reference.estimate.std() * np.sqrt(weight @ weight) / weight.sum()
        if abs(ours - theirs) < _SAME_MEAN:
            return None
        if (
            abs(ours - theirs) > chance + (_SAME_MEAN if known else _OTHER_MEAN)
            and len(telling) > 1
        ):
            return (
                f"its events look like a mean b of {ours:.1f} fm, not {theirs:.1f}, as after a "
                "selection or with very different physics"
            )
    # A pedestal or another response also moves a spectrum's end. But a selection narrows the range
    # of b, so that the features agree less, and neither of those does.
    lost, narrowed, signs = [], np.inf, -np.sign(trend[telling])
    if estimate is None and len(telling) > 1:
        before = Ridge.among(reference.parts[:, telling] * signs, reference.weight)
        after = Ridge.among(parts[:, telling] * signs, weight)
        narrowed = 3 * sum(after.noise_change(before))
    for k, sign in zip(telling, signs, strict=True):  # Central events come last.
        data = Ranks.of(sign * parts[:, k], weight)
        usual = Ranks.of(sign * reference.parts[:, k], reference.weight)
        if len(data.values) < 3:
            continue
        low, high, share = data.value(_ENDS), data.value(1 - _ENDS), np.append(0, usual.through)
        step = max(np.diff(data.values).min(), 0.03 * (high[1] - low[1]))
        # Another gain moves the knee, and with it the whole spectrum.
        knees = np.array([x.value(np.array(0.97)) for x in (data, usual)])
        scales = sign > 0 and knees.min() > 0 and usual.values[0] >= 0
        if scales or estimate is not None:
            scale = knees[1] / knees[0] if scales else 1
            below = share[np.searchsorted(usual.values, (low - step) * scale)]
            lost.append(below[1] - _ENDS[1])
            if _LOST < below[0] < narrowed and _is_cut(low):
                return f"{{{k}}} stops short of the peripheral events, as after a cut"
        above = 1 - share[np.searchsorted(usual.values, high[0] + step, "right")]
        if sign > 0 and _LOST < above < narrowed and _is_cut(high):
            return f"{{{k}}} stops short of the central events, as after a cut"
    plain = len(lost) > 1 and _PLAINLY_LOST < np.median(lost) < narrowed
    return "it lacks the peripheral events" if plain else None


def _is_cut(ends: Array) -> bool:
    """Whether a spectrum with these quantiles at `_ENDS` stops at once, and does not fade out."""
    return abs(ends[1] - ends[0]) < 0.4 * abs(ends[2] - ends[1])


def _covered(
    b: Array, density: Array, label: str, model: Regressor, b_max: float = np.inf
) -> tuple[float, float]:
    """As `Target.covered`. A model need not know the edge's tail beyond `b_max`."""
    below = Distribution(b, density, 1).cumulative
    first, last, needed = np.interp([*model.domain_.b_range, b_max], b, below / below[-1])
    if first + max(needed - last, 0) > _MOST_BEYOND:
        raise InputError(
            "the model knows b from {:.1f} to {:.1f} fm".format(*model.domain_.b_range)
            + f", and {1 - last + first:.0%} of {label} lies outside that: train on a wider range, "
            "or calibrate to a reconstruction whose --threshold keeps only such events"
        )
    return float(first), float(last)


def _matched(model: Regressor, b: Array, density: Array, label: str) -> HeldOut:
    """The held-out events, weighted to follow a density within the model's range."""
    held, (low, high) = model.held_out_, model.domain_.b_range
    points = np.linspace(max(b[0], low), min(b[-1], high), STEPS + 1)
    step = step_of(held.b, points)
    counts, totals = (np.bincount(step, w, STEPS + 1) for w in (None, held.weight))
    wanted = np.interp(points, b, density)
    least = min(len(held.b) // 50 + 1, LEAST)
    return held.weighted(matching_weights(points, wanted, counts, label, totals, least)[step])
