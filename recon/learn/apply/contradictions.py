"""Signs that some data cannot have the distribution of b that they are to be calibrated to.

Above all, ranks would stretch a selection of the events over all b.
"""

from collections.abc import Sequence

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.table import Table
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import Ranks
from impaqmd.recon.learn.apply.prior import Target
from impaqmd.recon.learn.inputs.held_out import HeldOut, effective_events
from impaqmd.recon.learn.inputs.ridge import CLOSE, Ridge

_SAME_MEAN = 0.2  # fm: how far the mean estimate may move in the same physics. By hand.
_OTHER_MEAN = 0.75  # fm: the same in physics that is not plainly other. Set on Ca+Ca at 120 MeV/u.
_END_RANKS = np.array([0.002, 0.03, 0.15])  # At a spectrum's very end, near it, and in its body.
_SHARP_END = 0.4  # The most for the ratio of their two distances at a cut. A flat end has 0.23.
_LOST_BEHIND_CUT = 0.05  # The share of the reference that data may lack behind a cut. By hand.
_LOST_BEHIND_SLOPE = 0.15  # The same behind a soft end. By hand.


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
