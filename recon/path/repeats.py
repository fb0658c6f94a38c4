"""Rows that repeat an event: a file given twice, two trigger streams, a row for each particle."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.names import Role, columns_for
from impaqmd.recon.base.arrays import Array, blocks
from impaqmd.recon.correct.correction import GOLDEN, mixed
from impaqmd.recon.path.steps import Batch, EventStream

_FEWEST_ROWS = 1000  # A smaller table is taken as it is.
_MOST_COMPARED = 8  # Rows are compared by this many observables, and by the sum of the others.
_FEWEST_NUMBERS = 100  # A column with fewer different values does not number events. By hand.
_EXACT_BELOW = 10**6  # Such event numbers survive single precision, and text with six digits.
_PASSAGE = 64  # This many varied rows in a row do not come twice by chance.
_STRAY = 0.02  # The share of rows that may repeat beyond chance, among reused numbers. By hand.
_ECHO = 0.4  # The share of rows that may equal the one before. Each row twice gives a half.
_ECHO_ROWS = 100_000  # These are enough to judge a table's order.
_FEWEST_RUNS = 500  # A table with fewer runs of equal rows is sorted. By hand.
_TREND = 0.2  # So is one whose steps up and down differ by this share of all. By hand.
_TURNS = 0.3  # Sorted by another column, this share of the runs equal the last but one. By hand.
_KEEP = "or add --repeats keep if each row is an event"


class RepeatFinder:
    """Finds repeated events by their numbers or their neighbours. `add` every batch of one pass."""

    def __init__(self, stream: EventStream) -> None:
        self._stream, table = stream, stream.table
        unedited = table.run.geometry is not None and table.run.rows == table.rows
        self.is_needed = stream.steps.repeats != "keep" and not unedited
        self._kept: list[Array] = []
        self._keys: list[Array] = []  # 64 bits for each event, which differ where its values do.
        self._first = np.empty(0)  # The start of the first column shows if the table is sorted.
        self._weights: set[float] = set()
        self.identifiers: dict[Role, str] = {}  # The columns that number the events and the runs.
        taken = [stream.sources[name] for name in stream.observables]
        for role in ("event", "run"):
            for name in columns_for(role, table.names):
                with suppress(InputError, StopIteration):
                    table.numbers(next(table.batches([name])), name)
                    if name not in taken and all(part.find(name) for part in table.parts):
                        self.identifiers.setdefault(role, name)
        self._numbers: dict[Role, list[Array]] = {role: [] for role in self.identifiers}
        stream.require(self.identifiers.values())

    def add(self, batch: Batch) -> None:
        at = batch.at
        for role, pieces in list(self._numbers.items()):
            try:
                values = self._stream.table.numbers(batch.rows, self.identifiers[role])
                pieces.append(values[at].astype(np.int64))
            except InputError:  # Nobody asked for this column, so its faults stop nothing.
                del self._numbers[role]
        if not self.is_needed:
            return
        columns = [*batch.observables.T[:_MOST_COMPARED], *batch.columns.values()]
        if batch.observables.shape[1] > _MOST_COMPARED:
            columns.append(batch.observables.sum(axis=1))
        keys = np.ones(len(batch.kept), np.uint64)
        for column in columns:
            keys = mixed(keys + column.astype(float, copy=False).view(np.uint64))
        self._keys.append(keys[at])
        self._kept.append(batch.kept)
        if len(self._first) < _ECHO_ROWS:
            self._first = np.append(self._first, columns[0][at])
        if self._stream.weights:
            self._weights.update(np.unique(batch.weight[at])[:2])

    def numbers(self, role: Role) -> Array | None:
        """Each event's number, or that of its run, if the table has them."""
        return np.concatenate(self._numbers[role]) if role in self._numbers else None

    def distinct(self) -> Array | None:
        """The places of each event's first row among the kept rows, or None if none repeats."""
        if sum(map(len, self._keys)) < _FEWEST_ROWS:
            return None
        keys, numbers = np.concatenate(self._keys), self.numbers("event")
        self._keys.clear()
        repeated = np.zeros(len(keys), bool)
        if numbers is not None and np.any(numbers[1:] <= numbers[:-1]) and not _rounded(numbers):
            repeated = self._same_number(keys, numbers.view(np.uint64))
        repeated[~repeated] = _same_passage(keys[~repeated] if repeated.any() else keys)
        if not repeated.any():
            _refuse_echoes(keys[: len(self._first)], self._first)
            return None
        if self._stream.steps.repeats is None and len(self._weights) > 1:
            raise InputError(
                f"{repeated.sum():,} rows repeat an earlier row's event, and they have weights: "
                "add --repeats keep if an event's rows share its weight among them, or --repeats "
                "drop if each has all of it"
            )
        rows = np.flatnonzero(~repeated)
        if numbers is not None and not _came_before(numbers[rows]).any():
            # In a shuffled table, the events with the most rows would come first.
            rows = rows[np.argsort(numbers[rows])]
        return rows

    def repeated(self) -> Array | None:
        """Whether each row of the table repeats an earlier event, or None if none does."""
        if (distinct := self.distinct()) is None:
            return None
        repeated = np.concatenate(self._kept)
        repeated[np.flatnonzero(repeated)[distinct]] = False
        return repeated

    def _same_number(self, keys: Array, numbers: Array) -> Array:
        """The rows that have an earlier row's run, event number and values."""
        if (runs := self.numbers("run")) is not None:
            numbers = mixed(numbers) + runs.view(np.uint64)
        events = np.count_nonzero(~_came_before(numbers))
        if events < _FEWEST_NUMBERS or events == len(keys):
            return np.zeros(len(keys), bool)
        repeated = _came_before(keys + numbers)
        if np.count_nonzero(~repeated) == events:
            return repeated

        # One number has several events: it may start anew in each file, or the rows are particles.
        follows = np.append(False, numbers[1:] == numbers[:-1])
        again = follows & np.append(False, keys[1:] == keys[:-1])
        if (follows & ~again).mean() > _ECHO:
            names = " or ".join(dict.fromkeys([*self._stream.observables, *self._stream.columns]))
            raise InputError(
                f"successive rows have one event number but differ in {names}, as particles do: "
                f"give a row for each event, or a column run if the numbers start anew, {_KEEP}"
            )
        by_chance = _came_before(keys[~again] + np.roll(numbers[~again], events // 2)).sum()
        if not by_chance:
            return repeated
        allowed = by_chance + 5 * np.sqrt(by_chance) + _STRAY * len(keys)
        if repeated[~again].sum() > allowed:
            again |= _same_passage(keys)
        if repeated[~again].sum() > allowed:
            raise InputError(
                "many rows repeat an earlier one, and their event numbers start anew too, so we "
                f"cannot tell which: give each event once, or add a column run, {_KEEP}"
            )
        return again


def _rounded(numbers: Array) -> bool:
    """Whether large event numbers have lost their last digits, so that neighbours share one."""
    large = numbers[numbers >= max(numbers.max() // 2, _EXACT_BELOW)]
    in_single_precision = np.any(large > 2**24) and not np.any(large[large > 2**24] % 2)
    return len(large) > _FEWEST_NUMBERS and bool(in_single_precision or not np.any(large % 10))


def _same_passage(rows: Array) -> Array:
    """The rows of a stretch that came before, as when a file is given twice."""

    def passages() -> Iterator[tuple[Array, Array]]:
        """A key for the passage that starts at each row, and whether its rows vary."""
        for block in blocks(len(rows) - _PASSAGE + 1):
            keys = rows[block.start : block.stop + _PASSAGE - 1]
            changes = np.cumsum(np.append(False, keys[1:] != keys[:-1]), dtype=np.int32)
            for length in 2 ** np.arange(_PASSAGE.bit_length() - 1):
                keys = keys[:-length] * (GOLDEN + 2 * int(length)) + keys[length:]
            # Sorted tables, and histograms written out as events, repeat by their nature.
            yield keys, changes[_PASSAGE - 1 :] - changes[: len(keys)] > _PASSAGE / 2

    # A sixteenth of the passages, chosen by their contents, shows whether any come twice.
    some = np.sort(np.concatenate([keys[varied & (keys < 2**60)] for keys, varied in passages()]))
    if np.all(some[1:] != some[:-1]):
        return np.zeros(len(rows), bool)
    keys, varied = map(np.concatenate, zip(*passages(), strict=True))
    return np.convolve(_came_before(keys) & varied, np.ones(_PASSAGE, bool))


def _refuse_echoes(keys: Array, first: Array) -> None:
    """Refuse runs of equal rows in random order. No event number says where each event ends."""
    changes, by_chance = keys[1:] != keys[:-1], np.mean(keys == np.roll(keys, _FEWEST_RUNS))
    runs, steps = keys[1:][changes], np.sign(np.diff(first[1:][changes]))
    if len(runs) < _FEWEST_RUNS or abs(steps.mean()) > _TREND:
        return
    if changes.mean() < (1 - _ECHO) * (1 - by_chance) and np.mean(runs[2:] == runs[:-2]) < _TURNS:
        raise InputError(
            f"{1 - changes.mean():.0%} of the rows repeat the one before, as with a row for each "
            f"particle: give a row for each event, or add a column event that numbers them, {_KEEP}"
        )


def _came_before(keys: Array) -> Array:
    before = np.ones(len(keys), bool)
    before[np.unique(keys, return_index=True)[1]] = False
    return before
