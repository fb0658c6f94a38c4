"""The generator beside Geant4's whole QMD reaction, in CPU time for a reaction of minimum bias.

Both include making the nuclei, the passes that do not react, and the decay. The targets are for a
CPU with AVX-512; with AVX2 alone, 0.7 of each counts as met.

Ours is timed through `impaqmd.simulate` with its default settings, observables included, just
before and just after each run of Geant4, so that a drift in the machine's speed cancels.
"""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

import impaqmd
import peer
from benchmarks import Row

Collision = tuple[str, str, float]
"""The projectile, the target and the energy [MeV/u]."""

HEADLINE = ("112Sn", "112Sn", 120)
# After each collision come the numbers of Geant4's events and of ours.
TARGETS = (
    (("40Ca", "40Ca", 120), 80, 6000, ">= 600"),
    (("12C", "12C", 95), 600, 25_000, ">= 200"),
)
UNTUNED = (
    (("16O", "27Al", 200), 120, 8000, ""),
    (("58Ni", "58Ni", 50), 25, 1200, ""),
    (("48Ca", "124Sn", 400), 10, 1000, ""),
    (("197Au", "197Au", 250), 4, 320, ""),
)
FEWEST = 320
"""Of our events in a run. 16 run side by side, and the last ones of a run leave lanes empty."""
_AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2"}


def measure(size: float = 1.0) -> list[Row]:
    """All rows, from this share of the events."""
    return [*headline(size), *others(size), *threads(size)]


def ours(collision: Collision, events: int, **settings: Any) -> float:
    """CPU seconds for a reaction, once the code is compiled and its tables are made."""
    settings |= _named(collision) | {"seed": 1, "workers": 1}
    impaqmd.simulate(**settings, events=1)
    start = time.process_time()
    impaqmd.simulate(**settings, events=events)
    return (time.process_time() - start) / events


def side_by_side(
    collision: Collision, their_events: int, events: int, size: float, *variants: dict[str, Any]
) -> tuple[float, list[float]]:
    """Geant4's time, and ours with each of the variants."""
    events = max(round(events * size), FEWEST)
    before = [ours(collision, events, **variant) for variant in variants]
    theirs = peer.reactions(impaqmd.Beam.named(*collision), max(round(their_events * size), 1))
    after = [ours(collision, events, **variant) for variant in variants]
    return theirs.seconds, [(a + b) / 2 for a, b in zip(before, after, strict=True)]


def headline(size: float) -> Iterator[Row]:
    variants = {}, {"force": "stiff"}, {"precision": "double"}
    theirs, (mine, stiff, double) = side_by_side(HEADLINE, 40, 3000, size, *variants)
    yield from _rows(_label(HEADLINE), theirs, mine, ">= 1000")
    yield "the same, with stiff", theirs / stiff, "x Geant4", ">= 1300"
    yield "the same, in double precision", theirs / double, "x Geant4", ""
    if platform.machine() == "x86_64":
        events = max(round(2000 * size), FEWEST)
        code = f"from benchmarks.generator import ours; print(ours({HEADLINE}, {events}))"
        environment = os.environ | _AVX2 | {"PYTHONPATH": os.pathsep.join(sys.path)}
        seconds = float(subprocess.check_output([sys.executable, "-c", code], env=environment))
        yield "the same, compiled for AVX2 alone", theirs / seconds, "x Geant4", ">= 700"


def others(size: float) -> Iterator[Row]:
    for collision, their_events, events, target in (*TARGETS, *UNTUNED):
        theirs, (mine,) = side_by_side(collision, their_events, events, size, {})
        yield from _rows(_label(collision), theirs, mine, target)
    collision = ("132Sn", "124Sn", 270)
    theirs, (mine,) = side_by_side(collision, 6, 400, size, {"force": "sm"})
    yield from _rows(f"{_label(collision)}, sm", theirs, mine, "")


def threads(size: float) -> Iterator[Row]:
    rates = {1: 0.0, 2: 0.0}
    for workers in (1, 2, 2, 1):
        events = workers * max(round(2000 * size), FEWEST)
        start = time.perf_counter()
        impaqmd.simulate(**_named(HEADLINE), events=events, seed=2, workers=workers)
        rates[workers] += events / (time.perf_counter() - start) / 2
    yield f"{_label(HEADLINE)}: two threads against one, by the clock", rates[2] / rates[1], "x", ""
    yield "a million reactions at that rate", 1e6 / rates[2] / 60, "min", ""


def _rows(name: str, theirs: float, mine: float, target: str) -> Iterator[Row]:
    yield f"{name}: Geant4", 1e3 * theirs, "ms", ""
    yield f"{name}: impaqmd", 1e3 * mine, "ms", ""
    yield name, theirs / mine, "x Geant4", target


def _named(collision: Collision) -> dict[str, Any]:
    return dict(zip(("projectile", "target", "energy"), collision, strict=True))


def _label(collision: Collision) -> str:
    return "{}+{}, {} MeV/u".format(*collision)
