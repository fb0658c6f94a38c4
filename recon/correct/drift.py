"""From the events of a detector that drifts to those that a steady one would have recorded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.names import listing, matches
from impaqmd.files.run import Metadata, event_count
from impaqmd.recon.base.arrays import Array, blocks
from impaqmd.recon.correct.correction import BadRun, Correction, Factor, rescaled, uniforms
from impaqmd.recon.correct.gains import Dependence, find_gains
from impaqmd.recon.correct.smoothing import Grid, points_of
from impaqmd.recon.read.data import Events

_MOST_EVENTS, _MOST_OF_A_RUN = 500_000, 50_000
"""The gains are measured on so many events, or on so many of each run: that gives 0.2%."""
_SEED = 7_041_923
"""Not a common one: data that were simulated with it would go with our own random numbers."""
_MOST_BAD = 1 / 3
"""The share of the events that may be bad. By hand."""
_MOST_EXPLAINED, _NARROW = 0.6, 0.35
"""A column goes with centrality if it explains this share of the variance of the events' ranks, and
leaves them less than this width over their mean. By hand."""
_MOST_TWINS = 0.2
"""If more of the events share all their values with another, their `uniforms` would make spikes."""


@dataclass(frozen=True)
class CorrectedEvents:
    """Corrected events, and what they were corrected by."""

    events: Events
    correction: Correction
    measured: Events
    """The good runs as they were recorded."""
    gains: Array
    """Of the first observable: a sample over all collisions."""


def correct_drift(
    data: Events, columns: Sequence[str], threshold: float | None, rising: bool
) -> CorrectedEvents:
    """Correct `data` for its `conditions`, which are named by `columns`.

    The `threshold` is the trigger's, which acts on what was measured. The corrected scale is the
    one on which it keeps the same share of the cross-section, so that an anchor still holds.
    """
    assert data.conditions is not None
    steps, sign = [step_of(x) for x in data.values.T], 1 if rising else -1
    limit = np.inf if threshold is None else sign * threshold
    if steps[0]:
        limit = steps[0] * (np.floor(limit / steps[0] + 1e-6) + 0.5)
    factors = _factors(data, columns, steps, sign, limit)
    correction = Correction(factors=factors, steps=steps, dithered=any(steps) and _distinct(data))
    conditions, rows = data.conditions, len(data.values)
    gain = np.concatenate([correction.gains(conditions[at])[:, 0] for at in blocks(rows)])
    data, gain = _good_runs(data, correction, np.isfinite(gain)), gain[np.isfinite(gain)]

    scale, weights, gains = _completed(data, gain, steps[0], sign, limit)
    table = factors[0].gains * np.r_[scale, np.ones(len(steps) - 1)][:, None]
    bad = [replace(run, gain=run.gain * scale) for run in factors[0].bad]
    factors[0] = replace(factors[0], gains=table.round(9), bad=bad)
    correction = replace(correction, factors=factors)
    values, random = np.empty(data.values.shape), np.random.default_rng(_SEED)
    for at in blocks(len(values)):
        x, conditions = data.values[at], data.conditions[at]  # type: ignore[index]
        u = uniforms(x, conditions) if correction.dithered else random.random(x.shape)
        values[at] = rescaled(x, correction.gains(conditions), steps, u)
    if weights is not None:
        # The weights stand in for all events that the trigger may have lost, and so for these too.
        weights[sign * data.values[:, 0] > limit] = 0
        beyond = sign * values[:, 0] > limit
        weights[beyond] = 1 if data.weights is None else data.weights[beyond]
    spans = (f"{x.column} ({x.gains[0].min():.3f} to {x.gains[0].max():.3f})" for x in factors)
    notes = [*data.notes, f"The gain of {data.names[0]} is corrected for {' and '.join(spans)}."]
    weights = data.weights if weights is None else weights
    events = replace(data, values=values, weights=weights, conditions=None, notes=notes)
    return CorrectedEvents(events, correction, data, gains)


def step_of(values: Array) -> float:
    """The spacing of an observable's values, or 0 if it is too fine to matter."""
    levels = np.unique(values[:: len(values) // 100_000 + 1])
    if len(levels) < 2:
        return 0.0
    step = float(f"{np.diff(levels).min():.4g}")
    with np.errstate(all="ignore"):
        regular = np.abs(levels / step - np.rint(levels / step)).max() < 0.01
    return step if regular and (step == 1 or np.ptp(levels) < 1e4 * step) else 0.0


def spread(values: Array, step: float) -> Array:
    """Values that are spread evenly over their `step`."""
    return (
        values + step * (np.random.default_rng(_SEED + 1).random(len(values)) - 0.5)
        if step
        else values
    )


def _factors(
    data: Events, columns: Sequence[str], steps: Sequence[float], sign: int, limit: float
) -> list[Factor]:
    conditions, rows = np.asarray(data.conditions), len(data.values)
    named = [bool(matches(name, [data.run_column or ""])) for name in columns]
    layouts = list(map(points_of, conditions.T, named))
    chance, counts = np.full(rows, _MOST_EVENTS / rows, np.float32), []
    for x, (points, discrete) in zip(conditions.T, layouts, strict=True):
        index = np.searchsorted(points, x) if discrete else np.zeros(0, int)
        counts.append(np.bincount(index))
        if discrete:
            np.maximum(chance, (_MOST_OF_A_RUN / counts[-1]).astype(np.float32)[index], out=chance)
    some = np.flatnonzero(np.random.default_rng(_SEED).random(rows, np.float32) < chance)
    some = some[np.argsort(data.values[some, 0])]  # Every search for a bin is then quick.
    away = np.array([spread(x[some], step) for x, step in zip(data.values.T, steps, strict=True)])
    away[0] *= sign
    weights = np.ones(len(some)) if data.weights is None else data.weights[some]
    grids = [Grid.of(x[some], *layout) for x, layout in zip(conditions.T, layouts, strict=True)]
    for column, grid in zip(columns, grids, strict=True):
        _check_independent(column, data.names[0], grid, away[0])
    found = find_gains(data.names, away, weights, limit, grids)
    return [_factor(*parts) for parts in zip(columns, found, counts, strict=True)]


def _check_independent(column: str, name: str, grid: Grid, values: Array) -> None:
    """Refuse a column that follows centrality so closely that it could pass for a gain.

    The `values` are in order. A real gain leaves each point of the column a broad spectrum.
    """
    ranks, counts = np.linspace(-1, 1, len(values)), grid.sums(np.ones(len(values))).clip(1)
    explained = (grid.sums(ranks) ** 2 / counts).sum() / (ranks @ ranks)
    squares = grid.sums(values**2) * counts / (grid.sums(values) ** 2).clip(1e-300)
    widths = np.sqrt((squares - 1).clip(0))
    if explained > _MOST_EXPLAINED and np.average(widths, weights=counts) < _NARROW:
        raise InputError(
            f"{column} goes with centrality, since it explains {explained:.0%} of the order of "
            f"{name}, and correcting for it would erase that: leave it out of --correct-for"
        )


def _factor(column: str, found: Dependence, counts: Array) -> Factor:
    grid, good = found.grid, found.good
    if found.misshapen > _MOST_BAD:
        where = listing([f"{x:.15g}" for x in grid.points[~good]])
        raise InputError(
            f"the spectrum changes its shape with {column}, which no gain makes up for, in "
            f"{found.misshapen:.0%} of the events{f' ({column} {where})' * grid.discrete}: "
            f"reconstruct each part on its own with --select, or leave {column} out of "
            "--correct-for if it goes with centrality"
        )
    # The gain is 1 in the average good run, and in the middle of a continuous column.
    if grid.part is None:
        usual = found.logs[:, grid.index[good[grid.index]]].mean(axis=1)
    else:
        middle = np.median(grid.at(grid.points))
        usual = np.array([np.interp(middle, grid.points, logs) for logs in found.logs])
    gains = np.exp(found.logs - usual[:, None]).round(6).clip(1e-6)
    bad = [
        BadRun(value=grid.points[k].item(), events=int(counts[k]), gain=gains[0, k], reason=reason)
        for k, reason in sorted(found.reasons.items())
    ]
    return Factor(
        column=column,
        discrete=grid.discrete,
        points=grid.points[good],
        gains=gains[:, good],
        errors=(gains * found.errors)[:, good].round(5).clip(max=1),
        bad=bad,
    )


def _distinct(data: Events) -> bool:
    """Whether the events' own values tell nearly all of them apart."""
    conditions, rows = np.asarray(data.conditions), len(data.values)
    draws = (uniforms(data.values[at], conditions[at])[:, 0] for at in blocks(rows))
    some = np.concatenate([u[u < 100_000 / rows] for u in draws])
    return len(np.unique(some)) > (1 - _MOST_TWINS) * len(some)


def _good_runs(data: Events, correction: Correction, good: Array) -> Events:
    """The events less the bad runs, with a note that names them."""
    if good.all():
        return data
    bad = listing([f"{x.column} {run.value:.15g}" for x in correction.factors for run in x.bad])
    note = f"Bad runs, whose {np.count_nonzero(~good):,} events are left out: {bad}."
    return replace(data.rows(good, note), metadata=_thinned(data.metadata, good.mean()))


def _thinned(metadata: Metadata | None, share: float) -> Metadata | None:
    """That of our own table, as if only a `share` of its events had been generated."""
    if not (metadata and metadata.get("geometry")):
        return metadata
    geometry, count = dict(metadata["geometry"]), round(share * event_count(metadata["ranges"]))
    if geometry.get("trials"):
        geometry["trials"] = round(share * geometry["trials"])
    rows = round(share * metadata["rows"])
    return metadata | {"rows": rows, "ranges": [[0, count]], "geometry": geometry}


def _completed(
    data: Events, gain: Array, step: float, sign: int, limit: float
) -> tuple[float, Array | None, Array]:
    """The corrected scale, the weights that complete it up to the limit, and a sample of gains.

    Near the limit, an event passes the trigger only at some of the gains. It stands for those at
    the others too, as in Schmidt's 1/V_max method.
    """
    away = sign * spread(data.values[:, 0], step) / gain
    weights = np.ones(len(away)) if data.weights is None else data.weights.copy()
    passed, reach = sign * data.values[:, 0] <= limit, limit / gain
    always = np.flatnonzero(away <= reach.min())
    always = always[:: len(always) // 200_000 + 1]
    shares = (np.arange(256) + 0.5) / 256
    gains = np.quantile(gain[always], shares, method="inverted_cdf", weights=weights[always])
    near = np.flatnonzero(passed & (away > reach.min()))
    if not len(near):
        return 1.0, None, gains
    near = near[np.argsort(away[near])]
    chance = 1 - np.interp(away[near], np.sort(limit / gains), shares, 0, shares[-1])
    more = weights[near] / chance
    end = float(np.interp(weights[near].sum(), np.cumsum(more), away[near]))
    # Past the end nothing is fitted, so that the weights may stay what they are there.
    weights[near] /= np.maximum(chance, chance[np.searchsorted(away[near], end)])
    return end / limit, weights, gains * end / limit
