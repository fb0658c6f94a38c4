"""From the events of a detector that drifts to those that a steady one would have recorded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.names import listing, matches
from impaqmd.recon.base.arrays import Array, blocks
from impaqmd.recon.base.statistics import subsample, weighted_quantile
from impaqmd.recon.correct.correction import BadRun, Correction, Factor, uniforms
from impaqmd.recon.correct.gains import GainCurve, Grid, find_gains
from impaqmd.recon.correct.scaling import MOST_ROWS, SEED, share_sorted, spacing_of, spread
from impaqmd.recon.read.data import Events

_MOST_OF_A_RUN = 50_000  # Events, or ten times that in all. By hand: they give a gain to 0.2%.
_MOST_BAD = 1 / 3  # Of the events. By hand: with more, the good runs are no clear majority.
_MOST_SORTED = 0.2  # Of the events. By hand: a few central runs among the others are only bad.
_MOST_TWINS = 0.2  # Of the events. By hand: if more equal another, their `uniforms` make spikes.


@dataclass(frozen=True)
class CorrectedEvents:
    events: Events
    correction: Correction
    measured: Events  # The good runs as they were recorded.
    gains: Array  # Of the first observable: a sample over all collisions.


def correct_drift(
    data: Events, columns: Sequence[str], threshold: float | None, rising: bool
) -> CorrectedEvents:
    """Correct `data` for its `conditions`, which are named by `columns`.

    The `threshold` is the trigger's, which acts on what was measured. The corrected scale is the
    one on which it keeps the same share of the cross-section, so that an anchor still holds.
    """
    steps, sign = [spacing_of(x) for x in data.values.T], 1 if rising else -1
    limit = np.inf if threshold is None else sign * threshold
    if steps[0]:  # A count's threshold lies half a step past the last value that it keeps.
        limit = steps[0] * (np.floor(limit / steps[0] + 1e-6) + 0.5)
    factors = _measure_factors(data, columns, steps, sign, limit)
    dithered = any(steps) and _are_distinct(data)
    correction = Correction(factors=factors, steps=steps, dithered=dithered)
    data, gain = _keep_good_runs(data, correction)
    scale, weights, gains = _make_up_for_trigger(data, gain, steps[0], sign, limit)
    del gain  # It is as large as a column of the data.
    first = factors[0]  # It takes up the corrected scale.
    first.gains[0] = (first.gains[0] * scale).round(9)
    factors[0] = replace(first, bad=[replace(run, gain=run.gain * scale) for run in first.bad])

    values, conditions = np.empty(data.values.shape), np.asarray(data.conditions)
    random = np.random.default_rng(SEED)
    for at in blocks(len(values)):
        values[at] = correction.apply(data.values[at], conditions[at], random)
    if weights is not None and weights is not data.weights:
        # The weights stand in for all events that the trigger may have lost, and so for these too.
        weights[sign * data.values[:, 0] > limit] = 0
        beyond = sign * values[:, 0] > limit
        weights[beyond] = 1 if data.weights is None else data.weights[beyond]
    spans = " and ".join(
        f"{x.column} ({x.gains[0].min():.3f} to {x.gains[0].max():.3f})" for x in correction.factors
    )
    notes = [*data.notes, f"The gain of {data.names[0]} is corrected for {spans}."]
    events = replace(data, values=values, weights=weights, conditions=None, notes=notes)
    return CorrectedEvents(events, correction, data, gains)


def _measure_factors(
    data: Events, columns: Sequence[str], steps: Sequence[float], sign: int, limit: float
) -> list[Factor]:
    of_runs = [bool(matches(name, [data.run_column or ""])) for name in columns]
    grids, total = list(map(Grid.of, np.asarray(data.conditions).T, of_runs)), len(data.values)
    counts = [grid.sums(None) for grid in grids]
    # They are chosen at random: enough in all, and enough of each run.
    lot = np.random.default_rng(SEED).random(total, np.float32)
    chosen = lot < 10 * _MOST_OF_A_RUN / total
    for grid, count in zip(grids, counts, strict=True):
        chosen |= grid.discrete and lot < grid.at((_MOST_OF_A_RUN / count).astype(np.float32))
    rows = np.flatnonzero(chosen).astype(np.min_scalar_type(total))
    rows = rows[np.argsort(data.values[rows, 0])]  # Every search for a bin is then quick.
    away = np.empty((len(steps), len(rows)), np.float32)
    for k, step in enumerate(steps):
        away[k] = spread(data.values[rows, k], step)
    away[0] *= sign
    weights = np.ones(len(rows), np.float32)
    if data.weights is not None:
        weights[:] = data.weights[rows] / data.weights.max()
    grids = [grid.only(rows) for grid in grids]
    del rows, lot
    for column, grid in zip(columns, grids, strict=True):
        # A range of b could pass for a gain. It shows best at the large values, rising or not.
        values, group, weight = (subsample(x, MOST_ROWS) for x in (away[0], grid.index, weights))
        if share_sorted(-np.abs(values), group, weight) > _MOST_SORTED:
            cure = "correcting for it would erase that: leave it out of --correct-for"
            raise InputError(f"{column} goes with centrality, as {data.names[0]} does, and {cure}")
    curves = find_gains(data.names, away, weights, limit, grids)
    return [_as_factor(*parts) for parts in zip(columns, curves, counts, strict=True)]


def _as_factor(column: str, curve: GainCurve, counts: Array) -> Factor:
    """The stored form of a curve, whose points hold these `counts` of events."""
    grid, good = curve.grid, curve.good
    if curve.misshapen > _MOST_BAD:
        runs = listing([f"{x:.15g}" for x in grid.points[~good]])
        where = f" ({column} {runs})" if grid.discrete else ""
        raise InputError(
            f"the spectrum changes its shape with {column}, which no gain makes up for, in "
            f"{curve.misshapen:.0%} of the events{where}: "
            f"reconstruct each part on its own with --select, or leave {column} out of "
            "--correct-for if it goes with centrality"
        )
    # The gain is 1 in the average good run, and in the middle of a continuous column.
    if grid.discrete:
        usual = np.average(curve.logs, axis=1, weights=grid.sums(None) * good)
    else:
        middle = np.median(grid.at(grid.points))
        usual = np.array([np.interp(middle, grid.points, logs) for logs in curve.logs])
    gains = np.exp(curve.logs - usual[:, None]).round(6).clip(1e-6)
    bad = [
        BadRun(grid.points[k].item(), int(counts[k]), gains[0, k], reason)
        for k, reason in sorted(curve.reasons.items())
    ]
    errors = (gains * curve.errors)[:, good].round(5).clip(max=1)
    return Factor(column, grid.discrete, grid.points[good], gains[:, good], errors, bad)


def _are_distinct(data: Events) -> bool:
    """Whether the events' own values tell nearly all of them apart."""
    conditions, rows = np.asarray(data.conditions), len(data.values)
    draws = (uniforms(data.values[at], conditions[at])[:, 0] for at in blocks(rows))
    some = np.concatenate([u[u < 100_000 / rows] for u in draws])
    return len(np.unique(some)) > (1 - _MOST_TWINS) * len(some)


def _keep_good_runs(data: Events, correction: Correction) -> tuple[Events, Array]:
    """The events less the bad runs, with a note that names them, and each one's first gain."""
    conditions, gain = np.asarray(data.conditions), np.empty(len(data.values))
    for at in blocks(len(gain)):
        gain[at] = correction.gains(conditions[at])[:, 0]
    good = np.isfinite(gain)
    if good.all():
        return data, gain
    bad = listing([f"{x.column} {run.value:.15g}" for x in correction.factors for run in x.bad])
    note = f"Bad runs, whose {np.count_nonzero(~good):,} events are left out: {bad}."
    run, share = data.run, good.mean()
    if run.geometry:  # It is as if only the good share of our events had been generated.
        generated, rows, trials = (round(share * x) for x in (run.generated, run.rows, run.trials))
        geometry = replace(run.geometry, trials=trials or None)
        run = replace(run, rows=rows, ranges=[[0, generated]], geometry=geometry)
    return replace(data.only(good, note), run=run), gain[good]


def _make_up_for_trigger(
    data: Events, gain: Array, step: float, sign: int, limit: float
) -> tuple[float, Array | None, Array]:
    """The corrected scale, the weights that complete it up to the limit, and a sample of gains.

    Near the limit, an event passes the trigger only at some of the gains. It stands for those at
    the others too, as in Schmidt's 1/V_max method.
    """
    weights = np.broadcast_to(1.0, len(gain)) if data.weights is None else data.weights
    shares = (np.arange(256) + 0.5) / 256

    def gain_quantiles(rows: Array) -> Array:
        rows = subsample(rows, MOST_ROWS)
        return weighted_quantile(gain[rows], shares, weights[rows])

    if limit == np.inf:
        return 1.0, data.weights, gain_quantiles(np.arange(len(gain)))
    away = sign * spread(data.values[:, 0], step) / gain
    always_passes = (limit / gain).min()
    gains = gain_quantiles(np.flatnonzero(away <= always_passes))
    near = np.flatnonzero((sign * data.values[:, 0] <= limit) & (away > always_passes))
    if not len(near):
        return 1.0, data.weights, gains
    near = near[np.argsort(away[near])]
    chance = 1 - np.interp(away[near], np.sort(limit / gains), shares, 0, shares[-1])
    more = weights[near] / chance
    end = float(np.interp(weights[near].sum(), np.cumsum(more), away[near]))
    # Past the end nothing is fitted, so that the weights may stay what they are there.
    weights = weights.copy()
    weights[near] /= np.maximum(chance, chance[np.searchsorted(away[near], end)])
    return end / limit, weights, gains * end / limit
