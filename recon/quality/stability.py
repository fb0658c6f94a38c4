"""Whether a table's rows are events of one spectrum: each of them once, and all measured alike."""

from collections.abc import Iterator, Sequence

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.names import matches
from impaqmd.recon.base.arrays import Array, blocks
from impaqmd.recon.correct.drift import spread, step_of
from impaqmd.recon.correct.gains import Spectrum
from impaqmd.recon.read.data import Events
from impaqmd.recon.spectrum.window import Window

_MIX = np.uint64(0x9E3779B97F4A7C15)
_PASSAGE = 64
"""So many varied rows in a row do not come twice by chance, in any number of events."""
_LOOKED_AT = 100_000
"""Rows that are enough to judge a table's order."""
_FEWEST_NUMBERS = 100
"""A column with fewer different values does not number events, whatever its name. By hand."""
_ECHO = 0.4
"""Beyond chance, this share of the rows may equal the one before. Each row twice gives a half."""
_PARTS, _SIGMAS, _FEWEST_IN_PERIOD = 200, 3.5, 300
"""Stretches that start and end at any of so many places are compared, with so many standard errors
allowed to each, if they hold so many events. By hand."""
_MOST_DRIFT = 0.06
"""What is allowed to each besides, and more to a short one, which matters less. Two halves may then
differ by 4 to 8% in gain, by the sharpness of the knee. By hand."""
_MOST_GAIN, _SHORTEST = 0.11, 0.015
"""Nor may the gain of a stretch with this share of the events be lower by more. By hand."""
_CENTRAL = 0.1
"""A refusal quotes the cut that keeps this share of all collisions."""
_WHOLE, _NARROW = 0.1, 0.7
"""A range of b has less than this share of its events in the peripheral half, and less than this
share of the other events' relative width. By hand."""


def each_once(data: Events) -> Events:
    """The events without their repeats, which are known by their numbers or by their order."""
    for find in _same_number, _same_passage:
        if (repeated := find(data)).any():
            note = f"{repeated.sum():,} rows repeat an earlier row's event, and are left out."
            kept = np.flatnonzero(~repeated)
            if data.numbers is not None and not _seen(data.numbers[kept]).any():
                # In a shuffled table, the events with the most rows would come first.
                kept = kept[np.argsort(data.numbers[kept])]
            data = data.rows(kept, note)
    _refuse_echoes(data.values[:_LOOKED_AT])
    return data


def _same_number(data: Events) -> Array:
    """Rows with an earlier one's run, event number and observables."""
    if data.numbers is None or np.all(data.numbers[1:] > data.numbers[:-1]):
        return np.zeros(0, bool)
    numbers = data.numbers.view(np.uint64)
    numbers = numbers if data.runs is None else _mixed(numbers) + data.runs.astype(np.uint64)
    events, rows = len(numbers) - _seen(numbers).sum(), _hashed(data.values)
    if events < _FEWEST_NUMBERS or events == len(numbers):
        return np.zeros(0, bool)
    repeated = _seen(rows + numbers)
    if (~repeated).sum() == events:
        return repeated
    # One number has several events: it may start anew in each file, or the rows may be particles.
    follows = np.append(False, numbers[1:] == numbers[:-1])
    again = follows & np.append(False, rows[1:] == rows[:-1])
    if (follows & ~again).mean() > _ECHO:
        raise InputError(
            f"successive rows have one event number but differ in {' or '.join(data.names)}, as "
            "particles do: give a row for each event, or a column run if the numbers start anew"
        )
    chance = _seen(rows[~again] + np.roll(numbers[~again], events // 2)).sum()
    allowed = chance + 5 * np.sqrt(chance) + 0.02 * len(rows)
    if chance and repeated[~again].sum() > allowed:
        again |= _same_passage(data)
        if repeated[~again].sum() > allowed:
            raise InputError(
                "many rows repeat an earlier one, and their event numbers start anew too, so we "
                "cannot tell which: give each event once, or add a column run"
            )
    return again if chance else repeated


def _same_passage(data: Events) -> Array:
    """Rows of a stretch that came before, as when a file is given twice."""

    def passages() -> Iterator[tuple[int, Array, Array]]:
        for block in blocks(len(data.values) - _PASSAGE + 1):
            keys = _hashed(data.values[block.start : block.stop + _PASSAGE - 1])
            changes = np.cumsum(np.append(False, keys[1:] != keys[:-1]), dtype=np.int32)
            for length in 2 ** np.arange(_PASSAGE.bit_length() - 1):
                keys = keys[:-length] * (_MIX + np.uint64(2 * length)) + keys[length:]
            # Sorted tables, and histograms written out as events, repeat by their nature.
            yield block.start, keys, changes[_PASSAGE - 1 :] - changes[: len(keys)] > _PASSAGE / 2

    # A sixteenth of the passages, chosen by their contents, shows whether any come twice.
    some = np.concatenate([keys[varied & (keys < 2**60)] for _, keys, varied in passages()])
    some.sort()
    if np.all(some[1:] != some[:-1]):
        return np.zeros(len(data.values), bool)
    keys, varied = (np.concatenate(part) for part in list(zip(*passages(), strict=True))[1:])
    return np.convolve(_seen(keys) & varied, np.ones(_PASSAGE, bool))


def _refuse_echoes(values: Array) -> None:
    """Refuse runs of equal rows in random order. No event number says where each event ends."""
    rows = _hashed(values)
    changes, chance = rows[1:] != rows[:-1], np.mean(rows == np.roll(rows, 500))
    runs, steps = rows[1:][changes], np.sign(np.diff(values[1:][changes], axis=0))
    if len(runs) < 500 or np.abs(steps.mean(axis=0)).max() > 0.2:
        return  # The table is sorted by an observable.
    # In a table sorted by another column, a few values take turns.
    if changes.mean() < (1 - _ECHO) * (1 - chance) and np.mean(runs[2:] == runs[:-2]) < 0.3:
        raise InputError(
            f"{1 - changes.mean():.0%} of the rows repeat the one before, as with a row for each "
            "particle: give a row for each event, or add a column event that numbers them"
        )


def _mixed(bits: Array) -> Array:
    bits = (bits ^ (bits >> 32)) * _MIX
    return bits ^ (bits >> 29)


def _hashed(values: Array) -> Array:
    """64 bits for each row, which differ where the rows do."""
    keys = np.ones(len(values), np.uint64)
    for column in values.T:
        keys = _mixed(keys + column.astype(float, copy=False).view(np.uint64))
    return keys


def _seen(keys: Array) -> Array:
    """Which keys came before."""
    seen = np.ones(len(keys), bool)
    seen[np.unique(keys, return_index=True)[1]] = False
    return seen


def check_steady(window: Window, data: Events, corrected: Sequence[str]) -> None:
    """Refuse a table in which some runs, or a stretch of rows, have another spectrum."""
    sample, rows = window.sample, window.some_rows(_LOOKED_AT)
    if any(matches(name, [data.run_column or ""]) for name in corrected):
        return
    away = sample.values[rows].T * [[1 if axis.rising else -1] for axis in sample.axes]
    if corrected:  # Near the threshold, the weights make up for one gain with another's events.
        rows, away = rows[kept := away[0] <= np.median(away[0])], away[:, kept]
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights[rows]
    divisions = [(rows * min(_PARTS, len(rows) // 50 + 1) // len(sample.values), False)]
    if data.runs is not None:
        divisions.insert(0, (np.unique(data.runs[rows], return_inverse=True)[1], True))
    smooth = [spread(x, step_of(x)) for x in away]
    limit = smooth[0].max() if window.stop < sample.axes[0].size else np.inf
    pulls = [_pulls(x, weights, np.inf if k else limit) for k, x in enumerate(smooth)]
    for period, by_run in divisions:
        if any(_has_central_slice(x, period) for x in smooth):
            return  # The table is sorted by centrality, or joined from ranges of b.
        for k, name in enumerate(sample.names):
            tried = (_unlike(smooth[k], y, period, weights) for y in pulls[k])
            if not (unlike := next(filter(None, tried), None)):
                continue
            share = min(_CENTRAL / window.anchor, 0.25)
            cut = np.quantile(away[k], share, method="inverted_cdf", weights=weights)
            labels = np.asarray(data.runs)[rows] if by_run else rows + 1
            (most, one), (least, other) = sorted(
                (-np.average(away[k, at] <= cut, weights=weights[at]), _span(labels[at], by_run))
                for at in unlike
            )
            cure = f"Add --correct-for {data.run_column}"
            if not by_run:
                cure = "Name a column of runs or of times with --correct-for"
            raise InputError(
                f"the spectrum of {name} changes, as with a gain or a trigger: a cut at "
                f"{abs(cut):.4g} keeps {-most:.0%} of {one} and {-least:.0%} of {other}. {cure}, "
                "or take one period with --select"
            )


def _pulls(away: Array, weights: Array, limit: float) -> tuple[Array, Array]:
    """Two measures of each event's gain, in units of their own scatter.

    The first is that of `--correct-for`, and is best for a small change. The second also shows a
    much lower gain, by the central events that it lacks.
    """
    spectrum, central = Spectrum(away, weights, limit), away.clip(*np.quantile(away, [0.05, 0.4]))
    return spectrum.measure(away)[1] * np.sqrt(spectrum.information), central / (central.std() or 1)


def _unlike(away: Array, pulls: Array, period: Array, weights: Array) -> list[Array] | None:
    """The events of two stretches of periods whose gains lie too far apart, if any do."""
    sums = (np.bincount(period, weights * y) for y in (1, weights, pulls))
    totals, squares, pull = (np.append(0, np.cumsum(y)) for y in sums)
    # Every period is tried alone, and every stretch between some of their ends.
    ends = np.unique(np.linspace(0, len(totals) - 1, _PARTS + 1).round().astype(int))
    each = np.arange(len(totals) - 1)
    start, stop = np.hstack([ends[np.array(np.triu_indices(len(ends), 1))], [each, each + 1]])
    total, square = totals[stop] - totals[start], squares[stop] - squares[start]
    judged = (total > 1e-6 * totals[-1]) & (total**2 > _FEWEST_IN_PERIOD * square)
    if not judged.any():
        return None
    start, stop, total, square = start[judged], stop[judged], total[judged], square[judged]
    mean = (pull[stop] - pull[start]) / total
    margin = _SIGMAS * np.sqrt(square) / total + _MOST_DRIFT * (totals[-1] / total) ** 0.25
    share = total / totals[-1]
    surprise = (mean - pull[-1] / totals[-1]) * total / np.sqrt(square * (1.01 - share))
    best = [surprise.argmax(), surprise.argmin()]
    parts = [(period >= start[k]) & (period < stop[k]) for k in best]
    if (mean - margin).max() > (mean + margin).min():
        return parts
    # Both measures level off at a lower gain, whose size the largest values then show.
    tops = [np.quantile(np.abs(away[part]), 0.95) for part in parts]
    clear = np.abs(surprise[best]).max() > 2 * _SIGMAS and share[best].min() > _SHORTEST
    return parts if clear and min(tops) < (1 - _MOST_GAIN) * max(tops) else None


def _has_central_slice(away: Array, period: Array) -> bool:
    """Whether a period lacks the periphery, and is narrow. A gain keeps a spectrum broad."""
    counts = np.bincount(period)
    far = np.bincount(period, away > np.median(away)) / np.maximum(counts, 1)
    central = np.flatnonzero((counts >= 30) & (far < _WHOLE))
    if not len(central):
        return False

    def width(x: Array) -> float:
        low, middle, high = np.quantile(x, [0.1, 0.5, 0.9])
        return float((high - low) / (abs(middle) + 1e-9))

    some = central[np.argsort(np.bincount(period, away)[central] / counts[central])[:9]]
    usual = np.median([width(away[period == k]) for k in some])
    return bool(usual < _NARROW * width(away[~np.isin(period, central)]))


def _span(labels: Array, of_runs: bool) -> str:
    first, last = labels.min(), labels.max()
    if not of_runs:
        return f"rows {first:,} to {last:,}"
    return f"run {first}" if first == last else f"runs {first} to {last}"
