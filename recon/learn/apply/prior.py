"""The overall distribution of b that some data are known to have, as `--calibrate` gives it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.btable import read_b_table
from impaqmd.files.names import matches
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import Ranks
from impaqmd.recon.kernel.geometry import Distribution
from impaqmd.recon.kernel.matching import LEAST, STEPS, matching_weights, step_of
from impaqmd.recon.learn.inputs.held_out import HeldOut
from impaqmd.recon.learn.models.estimator import Regressor
from impaqmd.recon.result.folder import load_result
from impaqmd.recon.result.result import Result

_MOST_BEYOND = 0.03  # The share of the data with a b beyond the model's range. By hand.


@dataclass(frozen=True, kw_only=True, eq=False)
class Target:
    """What the data would look like if they came from the training's physics."""

    label: str
    reference: HeldOut
    """The held-out events, weighted and cut as the data are."""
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
        low, high = _share_below(np.array(model.domain_.b_range), b, prior)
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
    low, high = model.domain_.b_range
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
    held, (low, high) = model.held_out_, model.domain_.b_range
    points = np.linspace(max(b[0], low), min(b[-1], high), STEPS + 1)
    step = step_of(held.b, points)
    counts, totals = (np.bincount(step, w, STEPS + 1) for w in (None, held.weight))
    wanted = np.interp(points, b, density)
    least = min(len(held.b) // 50 + 1, LEAST)
    return held.weighted(matching_weights(points, wanted, counts, label, totals, least)[step])
