"""Rows that repeat an event: a file given twice, two trigger streams, a row for each particle."""

from collections.abc import Iterator, Sequence

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.base.arrays import Array, blocks
from impaqmd.recon.read.data import Events

_MIX = np.uint64(0x9E3779B97F4A7C15)
"""2^64 over the golden ratio. Multiplying by it spreads every bit over the higher ones."""
_FEWEST_ROWS = 1000
"""A smaller table is taken as it is."""
_FEWEST_NUMBERS = 100
"""A column with fewer different values does not number events, whatever its name. By hand."""
_EXACT_BELOW = 10**6
"""Event numbers below this survive single precision, and text with six digits."""
_PASSAGE = 64
"""This many varied rows in a row do not come twice by chance, in any number of events."""
_ECHO = 0.4
"""The share of rows that may equal the one before, beyond chance. Each row twice gives a half."""
_ECHO_ROWS = 100_000
"""Rows that are enough to judge a table's order."""
_FEWEST_RUNS = 500
"""A table with fewer runs of equal rows is sorted. Rows this far apart are equal only by chance."""
_TREND = 0.2
"""So is one whose steps up and steps down differ by this share of all steps. By hand."""
_TURNS = 0.3
"""If it is sorted by another column, this share of the runs equal the last but one. By hand."""
_STRAY = 0.02
"""The share of rows that may repeat beyond chance, where event numbers start anew. By hand."""
_KEEP = "or add --repeats keep if each row is an event"


def distinct_rows(events: Events, repeats: str | None) -> Array | None:
    """The first row of each event, or None if no row repeats another.

    A repeat is known by its event number, or else by the rows around it.
    """
    if repeats == "keep" or len(events.values) < _FEWEST_ROWS:
        return None
    numbered = events.numbers is not None and not _are_rounded(events.numbers)
    repeated = _same_number(events) if numbered else np.zeros(len(events.values), bool)
    rows = np.flatnonzero(~repeated) if repeated.any() else None
    if (again := _same_passage(events.values if rows is None else events.values[rows])).any():
        rows = np.flatnonzero(~again) if rows is None else rows[~again]
    if rows is None:
        _refuse_echoes(events.values[:_ECHO_ROWS])
        return None
    if repeats is None and events.weights is not None and np.ptp(events.weights):
        raise InputError(
            f"{len(events.values) - len(rows):,} rows repeat an earlier row's event, and they have "
            "weights: add --repeats keep if an event's rows share its weight among them, or "
            "--repeats drop if each has all of it"
        )
    if events.numbers is not None and not _came_before(events.numbers[rows]).any():
        # In a shuffled table, the events with the most rows would come first.
        rows = rows[np.argsort(events.numbers[rows])]
    _refuse_echoes(events.values[rows[:_ECHO_ROWS]])
    return rows


def row_keys(columns: Sequence[Array] | Array) -> Array:
    """64 bits for each row of some `columns`, which differ where the rows do."""
    keys = np.ones(len(columns[0]), np.uint64)
    for column in columns:
        keys = _mixed(keys + column.astype(float, copy=False).view(np.uint64))
    return keys


def _are_rounded(numbers: Array) -> bool:
    """Whether large event numbers have lost their last digits, so that neighbours share one."""
    large = numbers[numbers >= max(numbers.max() // 2, _EXACT_BELOW)][-_ECHO_ROWS:]
    in_single_precision = np.any(large > 2**24) and not np.any(large[large > 2**24] % 2)
    return len(large) > _FEWEST_NUMBERS and bool(in_single_precision or not np.any(large % 10))


def _same_number(events: Events) -> Array:
    """The rows that have an earlier row's run, event number and values."""
    assert events.numbers is not None
    none = np.zeros(len(events.values), bool)
    if np.all(events.numbers[1:] > events.numbers[:-1]):
        return none
    numbers = events.numbers.view(np.uint64)
    if events.runs is not None:
        numbers = _mixed(numbers) + events.runs.astype(np.uint64)
    count = np.count_nonzero(~_came_before(numbers))
    if count < _FEWEST_NUMBERS or count == len(numbers):
        return none
    keys = row_keys(events.values.T)
    repeated = _came_before(keys + numbers)
    if np.count_nonzero(~repeated) == count:
        return repeated

    # One number has several events: it may start anew in each file, or the rows may be particles.
    follows = np.append(False, numbers[1:] == numbers[:-1])
    again = follows & np.append(False, keys[1:] == keys[:-1])
    if (follows & ~again).mean() > _ECHO:
        raise InputError(
            f"successive rows have one event number but differ in {' or '.join(events.names)}, as "
            "particles do: give a row for each event, or a column run if the numbers start anew, "
            f"{_KEEP}"
        )
    by_chance = _came_before(keys[~again] + np.roll(numbers[~again], count // 2)).sum()
    if not by_chance:
        return repeated
    allowed = by_chance + 5 * np.sqrt(by_chance) + _STRAY * len(keys)
    if repeated[~again].sum() > allowed:
        again |= _same_passage(events.values)
    if repeated[~again].sum() > allowed:
        raise InputError(
            "many rows repeat an earlier one, and their event numbers start anew too, so we cannot "
            f"tell which: give each event once, or add a column run, {_KEEP}"
        )
    return again


def _same_passage(values: Array) -> Array:
    """The rows of a stretch that came before, as when a file is given twice."""

    def passages() -> Iterator[tuple[Array, Array]]:
        """A key for the passage that starts at each row, and whether its rows vary."""
        for block in blocks(len(values) - _PASSAGE + 1):
            keys = row_keys(values[block.start : block.stop + _PASSAGE - 1].T)
            changes = np.cumsum(np.append(False, keys[1:] != keys[:-1]), dtype=np.int32)
            for length in 2 ** np.arange(_PASSAGE.bit_length() - 1):
                keys = keys[:-length] * (_MIX + np.uint64(2 * length)) + keys[length:]
            # Sorted tables, and histograms written out as events, repeat by their nature.
            yield keys, changes[_PASSAGE - 1 :] - changes[: len(keys)] > _PASSAGE / 2

    # A sixteenth of the passages, chosen by their contents, shows whether any come twice.
    some = np.sort(np.concatenate([keys[varied & (keys < 2**60)] for keys, varied in passages()]))
    if np.all(some[1:] != some[:-1]):
        return np.zeros(len(values), bool)
    keys, varied = map(np.concatenate, zip(*passages(), strict=True))
    return np.convolve(_came_before(keys) & varied, np.ones(_PASSAGE, bool))


def _refuse_echoes(values: Array) -> None:
    """Refuse runs of equal rows in random order. No event number says where each event ends."""
    keys = row_keys(values.T)
    changes, by_chance = keys[1:] != keys[:-1], np.mean(keys == np.roll(keys, _FEWEST_RUNS))
    runs, steps = keys[1:][changes], np.sign(np.diff(values[1:][changes], axis=0))
    if len(runs) < _FEWEST_RUNS or np.abs(steps.mean(axis=0)).max() > _TREND:
        return
    take_turns = np.mean(runs[2:] == runs[:-2]) >= _TURNS
    if changes.mean() < (1 - _ECHO) * (1 - by_chance) and not take_turns:
        raise InputError(
            f"{1 - changes.mean():.0%} of the rows repeat the one before, as with a row for each "
            f"particle: give a row for each event, or add a column event that numbers them, {_KEEP}"
        )


def _mixed(bits: Array) -> Array:
    bits = (bits ^ (bits >> 32)) * _MIX
    return bits ^ (bits >> 29)


def _came_before(keys: Array) -> Array:
    """Which keys equal an earlier one."""
    before = np.ones(len(keys), bool)
    before[np.unique(keys, return_index=True)[1]] = False
    return before
