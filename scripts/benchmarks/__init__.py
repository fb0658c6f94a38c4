"""The parts of benchmark.py. Each has `measure()`, which gives rows; here is how they measure."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from impaqmd.files.read import open_run
from impaqmd.files.write import write_table

Row = tuple[str, float, str, str]
"""A case, its value, the unit and the target."""

# A child inherits the peak memory of its parent, so a small process stands between.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, used = os.wait4(child.pid, 0)
print(time.perf_counter() - start, used.ru_maxrss / (1e6 if sys.platform == "darwin" else 976.6))
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    """The time by the clock, and the peak memory, of a whole process."""

    seconds: float
    megabytes: float


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of a few runs."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def ratio(one: Callable[[], object], other: Callable[[], object], rounds: int = 15) -> float:
    """Of their CPU times, taken in turns."""
    return median(cpu_seconds(one, 1) / cpu_seconds(other, 1) for _ in range(rounds))


def clock_seconds(work: Callable[[], object]) -> float:
    """The time of one run by the clock; of a second one, if the first was short."""
    for _ in range(2):
        start = time.perf_counter()
        work()
        if (seconds := time.perf_counter() - start) > 5:
            break
    return seconds


def python_cost(*words: object, **environment: str) -> Cost:
    """Of a new Python process with these arguments."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, words)]
    answer = subprocess.check_output(command, env=os.environ | environment, text=True)
    return Cost(*map(float, answer.split()))


def command_cost(*words: object, **environment: str) -> Cost:
    """Of an `impaqmd` command."""
    return python_cost("-m", "impaqmd", *words, **environment)


def copies(sample: Path, count: int) -> list[Path]:
    """The same rows under consecutive ranges: as good as other events, for merging."""
    table = open_run(sample)
    assert table.schema is not None
    paths, rows = [sample.with_name(f"{sample.name}-part{k}") for k in range(count)], table.run.rows
    for k, path in enumerate(paths):
        run = table.run.with_events([[k * rows, (k + 1) * rows]], rows, table.run.trials)
        write_table(path, table.schema, table.batches(), run)
    return paths
