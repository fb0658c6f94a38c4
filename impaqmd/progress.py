"""What long work tells its user, on standard error: a bar, or a few plain lines in a batch log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any

BAR_DELAY = 0.5  # Work that takes less than this shows no bar [s].
FIRST_LINE = 10.0
"""A log gets its first line after this time, and another whenever the time has doubled [s]."""
LONGEST_SILENCE = 3600.0  # The longest time between two lines of a log [s].


def note(text: str) -> None:
    """Say one line, above the bar if there is one."""
    if _is_watched():
        _bar().write(text, file=sys.stderr)
    else:
        print(text, file=sys.stderr, flush=True)


@contextmanager
def progress(
    label: str, total: int | None, *, unit: str = "events", done: int = 0
) -> Iterator[Callable[[int], object]]:
    """Give a function that advances work from `done` towards `total`. Short work shows nothing."""
    if _is_watched():
        look = {"unit": f" {unit}", "unit_scale": total is None or total >= 10_000}
        with _bar()(desc=label, total=total, initial=done, delay=BAR_DELAY, **look) as bar:
            yield bar.update
    else:
        yield _log(label, total, unit, done)


@cache
def _bar() -> Any:
    from tqdm import tqdm

    class Bar(tqdm):
        _lock = threading.RLock()  # Its own would be a semaphore, which a killed run leaks.

    return Bar


def _is_watched() -> bool:
    """Whether a person is looking: at a terminal or a notebook."""
    return "ipykernel" in sys.modules or sys.stderr.isatty()


def _log(label: str, total: int | None, unit: str, done: int) -> Callable[[int], None]:
    start, done_before, due = None, done, FIRST_LINE

    def advance(count: int) -> None:
        nonlocal start, done, done_before, due
        done += count
        if start is None:  # The first step may include compiling, which would spoil the rate.
            start, done_before = time.monotonic(), done
        if (elapsed := time.monotonic() - start) < due or done == done_before:
            return
        due, rate = elapsed + min(elapsed, LONGEST_SILENCE), (done - done_before) / elapsed
        speed = f"{rate:,.0f} a second" if rate >= 10 else f"{rate:.2g} a second"
        if total is None:
            note(f"{label}: {done:,} {unit}, {speed}")
        else:
            left = timedelta(seconds=round(max(total - done, 0) / rate))
            note(f"{label}: {done:,} of {total:,} {unit}, {speed}, {left} left")

    return advance
