"""Every command and its Python call, by the clock, on a small input and on a large one.

But for the demo's, the events are 40Ca+40Ca. Tables of ten million repeat a sample of 500,000,
which takes two minutes to make and is kept.
"""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import impaqmd
from benchmarks import Row, clock_seconds, command_cost, copies
from samples import sample

CALCIUM = {"projectile": "40Ca", "target": "40Ca", "energy": 120, "seed": 1}
PART = 500_000
Case = tuple[str, int, list[Any], dict[str, Any]]
"""A command, its number of events, its arguments and its options."""


def measure() -> list[Row]:
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for command, events, arguments, options in _cases(folder):
            kind = f" {arguments[0].name}" if command == "predict" else ""
            label, output = f"{command}{kind}, {events:,} events", folder / "output"
            words = [
                x for given in arguments for x in (given if isinstance(given, list) else [given])
            ]
            words += [f"--{key.strip('_')}={value}" for key, value in options.items()]
            cost = command_cost(command, *words, *["-o", output] * (command != "info"))
            _remove(output)
            rows += [(f"{label}: command", cost.seconds, "s", "")]
            rows += [(f"{label}: peak memory", cost.megabytes, "MB", "< 2000")]
            if command != "demo":
                rows += [
                    (f"{label}: Python", _in_python(command, arguments, options, output), "s", "")
                ]
        first = command_cost("demo", "-o", folder / "demo", NUMBA_CACHE_DIR=str(folder / "cold"))
    return [*rows, ("demo, the first time, compiling", first.seconds, "s", "< 120")]


def _in_python(command: str, arguments: list[Any], options: dict[str, Any], output: Path) -> float:
    """With the imports done. A result stays in memory, unless it is a table of events."""
    if command in ("simulate", "observe", "reweight", "merge", "predict"):
        options = options | {"output": output, "overwrite": True}
    call = getattr(impaqmd, "describe" if command == "info" else command)
    seconds = clock_seconds(lambda: call(*arguments, **options))
    _remove(output)
    return seconds


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def _cases(folder: Path) -> Iterator[Case]:
    whole = sample(**CALCIUM, events=PART, fragments=True)
    small, usual = (
        impaqmd.simulate(**CALCIUM, events=n, fragments=True, output=folder / f"{n}")
        for n in (2000, 20_000)
    )
    parts = copies(impaqmd.observe(whole, output=folder / "plain"), 20)
    large = impaqmd.merge(parts, folder / "large")
    result = impaqmd.reconstruct(usual).save(folder / "result")
    model = impaqmd.train(usual, model="lightgbm").save(folder / "model")
    for events in (10, 200_000):
        yield "simulate", events, [], CALCIUM | {"events": events}
    for events in (10, 5000):
        yield "fluctuations", events, [], CALCIUM | {"events": events, "b": 2}
    yield "merge", 4000, [copies(small, 2)], {}
    yield "merge", 20 * PART, [parts], {}
    for events, table in ((2000, small), (PART, whole)):
        yield "observe", events, [table], {}
        yield "train", events, [table], {}
    for events, table in ((2000, small), (20 * PART, large)):
        yield "info", events, [table], {}
        yield "reconstruct", events, [table], {}
        yield "predict", events, [result, table], {}
        yield "predict", events, [model, table], {}
        yield "reweight", events, [table, result], {"class_": 2}
    for events in (200, 20_000):
        yield "explain", events, [model, usual], {"events": events}
    for events in (2000, 200_000):
        yield "demo", events, [], {"events": events}
