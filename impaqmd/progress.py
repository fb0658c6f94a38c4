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
    """Show the progress of work that starts at `done` out of `total`. Short work shows nothing.

    Example:
        with progress("Fitting", len(models), unit="fits") as advance:
            for model in models:
                advance(1)
    """
    if _is_watched():
        scale = total is None or total >= 10_000
        with _bar()(
            desc=label,
            total=total,
            initial=done,
            unit=f" {unit}",
            unit_scale=scale,
            delay=BAR_DELAY,
        ) as bar:
            yield bar.update
    else:
        yield _Log(label, total, unit, done).advance


@cache
def _bar() -> Any:
    from tqdm import tqdm

    class Bar(tqdm):
        _lock = threading.RLock()  # Its own would be a semaphore, which a killed run leaks.

    return Bar


def _is_watched() -> bool:
    """Whether a person is looking: at a terminal or a notebook."""
    return "ipykernel" in sys.modules or sys.stderr.isatty()


class _Log:
    def __init__(self, label: str, total: int | None, unit: str, done: int) -> None:
        self.label, self.total, self.unit = label, total, unit
        self.done = self.done_before = done
        self.start: float | None = None
        self.due = FIRST_LINE

    def advance(self, count: int) -> None:
        self.done += count
        if self.start is None:  # The first step may include compiling, which would spoil the rate.
            self.start, self.done_before = time.monotonic(), self.done
        elapsed = time.monotonic() - self.start
        if elapsed < self.due or self.done == self.done_before:
            return
        self.due = elapsed + min(elapsed, LONGEST_SILENCE)
        rate = (self.done - self.done_before) / elapsed
        speed = f"{rate:,.0f} a second" if rate >= 10 else f"{rate:.2g} a second"
        if self.total is None:
            note(f"{self.label}: {self.done:,} {self.unit}, {speed}")
        else:
            left = timedelta(seconds=round(max(self.total - self.done, 0) / rate))
            note(f"{self.label}: {self.done:,} of {self.total:,} {self.unit}, {speed}, {left} left")
