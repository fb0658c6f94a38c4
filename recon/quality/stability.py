"""Whether all events of a table were measured alike, in every run and every stretch of rows."""

from collections.abc import Sequence

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.names import matches
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import Ranks, histogram, weighted_quantile
from impaqmd.recon.correct.scaling import APART, SEED, ScaledSpectrum, share_sorted, spread
from impaqmd.recon.read.data import Events
from impaqmd.recon.spectrum.window import Window

_LOOKED_AT = 100_000  # Rows. By hand: they give the gain of a hundredth of the table to 1.5%.
_PARTS = 100  # Of the table, at whose ends a stretch of rows or runs starts and stops. By hand.
_SIGMAS = 3.5  # Standard errors allowed to each stretch. Set on known kernels.
_MOST_DRIFT = 0.05
"""What is allowed to the whole table's gain besides, in units of one event's error on it. A short
stretch matters less, and gets more. Set on known kernels."""


def check_steady(window: Window, data: Events, corrected: Sequence[str]) -> None:
    """Refuse a table in which some runs, or a stretch of rows, have another gain or trigger."""
    if any(matches(name, [data.run_column or ""]) for name in corrected):
        return
    sample, rows = window.sample, window.some_rows(_LOOKED_AT)
    away = sample.values[rows].T * [[axis.sign] for axis in sample.axes]
    if corrected:  # Near the threshold, the weights make up for one gain with another's events.
        central = away[0] <= np.median(away[0])
        rows, away = rows[central], away[:, central]
    away = np.array([spread(x) for x in away])
    limits = np.full(len(away), np.inf)
    if corrected or window.stop < sample.axes[0].size:
        limits[0] = away[0].max()
    # Runs that were calibrated one by one each have a comb of their own, which this smooths out.
    noise = np.random.default_rng(SEED).normal(0, 0.5, len(rows))
    away[0] += noise * window.fluctuation(sample.axes[0].sign * away[0])
    away[0] = np.minimum(away[0], 2 * limits[0] - away[0])
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights[rows].clip(0)

    # Each division has its period for every event, and the labels that name a stretch.
    divisions = {"row": (rows * _PARTS // len(sample.values), rows + 1)}
    if data.runs is not None:
        runs = data.runs[rows]
        divisions = {"run": (np.unique(runs, return_inverse=True)[1], runs), **divisions}
    for unit, (period, labels) in divisions.items():
        if any(share_sorted(x, period, weights) for x in away):
            return
        for name, x, limit in zip(sample.names, away, limits, strict=True):
            stretches = _unlike_stretches(ScaledSpectrum(x, weights, limit), x, period, weights)
            if not stretches or _are_trigger_streams(x, weights, *stretches):
                continue
            cut = weighted_quantile(x, [min(0.1 / window.anchor, 0.25)], weights)[0]
            kept = []
            for at in stretches:
                share = np.average(x[at] <= cut, weights=weights[at])
                first, last = labels[at].min(), labels[at].max()
                span = f"{unit} {first}" if first == last else f"{unit}s {first} to {last}"
                kept.append(f"{share:.0%} of {span}")
            column = data.run_column if unit == "run" else "with a column of runs or times"
            raise InputError(
                f"the spectrum of {name} changes, as with a gain or a trigger: a cut at "
                f"{abs(cut):.4g} keeps {' and '.join(kept)}. Add --correct-for {column}, or take "
                "one period with --select"
            )


def _unlike_stretches(
    reference: ScaledSpectrum, away: Array, period: Array, weights: Array
) -> list[Array]:
    """The events of the two stretches whose gains lie furthest apart, if that is too far.

    Every period is fitted alone, and every stretch between some of their ends.
    """
    scatter = min(reference.information**-0.5, 1)
    logs = scatter * np.sinh(np.linspace(-3, 3, 81)) / 5  # They are closest near a gain of 1.
    shares = reference.shares(reference.edges, np.exp(logs))
    periods, bins = int(period.max()) + 1, len(reference.edges)
    counts = histogram((period, reference.bins(away)), (periods, bins), weights)
    # No single event may decide, however unlikely it is.
    likelihood = counts @ np.log(shares + 1e-3 / bins).T
    sums = np.column_stack([counts.sum(axis=1), np.bincount(period, weights**2), likelihood])
    sums = np.cumulative_sum(sums, axis=0, include_initial=True)

    ends, each = np.unique(np.linspace(0, periods, _PARTS + 1).astype(int)), np.arange(periods)
    start, stop = np.hstack([ends[np.array(np.triu_indices(len(ends), 1))], [each, each + 1]])
    weight, squares = (sums[stop, :2] - sums[start, :2]).T
    filled = (weight > 1e-6 * sums[-1, 0]) & (weight**2 > 200 * squares)  # Events in each.
    start, stop = start[filled], stop[filled]
    weight, squares, likelihood = np.hsplit(sums[stop] - sums[start], [1, 2])
    chi2 = 2 * (likelihood.max(axis=1, keepdims=True) - likelihood) * weight / squares
    allowed = chi2 < _SIGMAS**2
    drift = _MOST_DRIFT * scatter * (sums[-1, 0] / weight[:, 0]) ** 0.25
    lowest = logs[allowed.argmax(axis=1)] - drift
    highest = logs[::-1][allowed[:, ::-1].argmax(axis=1)] + drift
    if not filled.any() or lowest.max() <= highest.min():
        return []
    return [(period >= start[k]) & (period < stop[k]) for k in (lowest.argmax(), highest.argmin())]


def _are_trigger_streams(away: Array, weights: Array, one: Array, other: Array) -> bool:
    """Whether two stretches hold different parts of the spectrum, each with its own prescale."""
    rank = Ranks.of(away[one], weights[one]).rank(np.median(away[other]))
    alike = np.isclose(weights[one].mean(), weights[other].mean(), rtol=1 - APART)
    return not (alike or 1 - APART < rank < APART)
