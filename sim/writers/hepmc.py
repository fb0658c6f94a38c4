"""HepMC3 as text (Asciiv3): the two nuclei meet in one vertex, and every particle leaves it.

pyhepmc needs a C++ object for each particle, and is slower even when it is handed them ready. So
we write the lines ourselves, and the tests read them with pyhepmc.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from impaqmd.constants import MB
from impaqmd.errors import InputError
from impaqmd.files.run import counting_error, event_count
from impaqmd.sim.writers.text import Batch, Run, joined, kinematics, places
from impaqmd.version import __version__

LAST_EVENT = 2**31 - 1
"""HepMC counts events in 32 bits."""
_LONGEST_VALUE = 100_000
"""HepMC3 reads lines of up to 262,144 characters, and each backslash is written twice."""
_PICOBARN = 1e9
"""In a millibarn."""


def check_last(event: int) -> None:
    """Refuse an event whose number HepMC's own readers would garble."""
    if event > LAST_EVENT:
        raise InputError(
            f"HepMC3 numbers events up to {LAST_EVENT:,}, not {event:,}: give a lower "
            "--first-event with another seed, or name the output .oscar"
        )


def hepmc3(run: Run, batches: Iterable[Batch]) -> Iterator[Any]:
    """The bytes of the file, piece by piece."""
    yield "".join(_header(run)).encode()
    rows = zip(*(column.to_pylist() for column in kinematics(run.nuclei)), strict=True)
    beams = "".join(f"P {k} 0 {row[5]} {' '.join(row[:5])} 4\n" for k, row in enumerate(rows, 1))
    common = f"{_cross_section(run)}{beams}V -1 0 [1,2]\n"
    for particles, _, columns in batches:
        check_last(max(columns["event"]))
        counts = (particles.offsets[1:] - particles.offsets[:-1] + 2).tolist()
        weights = [f"W {x!r}\n" for x in columns.get("weight", ())] or [""] * len(counts)
        b = columns.get("b", [-1] * len(counts))
        # In GenHeavyIon, b and the plane are the 10th and 11th numbers. -1 means unknown.
        heads = [
            f"E {number} 1 {count}\nU GEV MM\n{weight}A 0 GenHeavyIon v0 "
            f"-1 -1 -1 -1 -1 -1 -1 -1 -1 {b} {plane} -1 -1 -1 -1 -1 -1 -1 0 0\n{common}"
            for number, count, weight, b, plane in zip(
                columns["event"], counts, weights, b, columns["plane"], strict=True
            )
        ]
        *reals, codes = kinematics(particles)
        fields = ["P", places(particles, 3), "-1", codes, *reals, "1\n"]
        yield joined(heads, fields, [""] * len(heads), particles)
    yield b"HepMC::Asciiv3-END_EVENT_LISTING\n"


def _header(run: Run) -> Iterator[str]:
    yield "HepMC::Version 3.02.05\nHepMC::Asciiv3-START_EVENT_LISTING\n"
    if "weight" in run.columns:
        yield "W weight\n"
    yield f"T impaqmd\\|{__version__}\\|Nuclear fragments\n"
    for name, value in run.header().items():
        for k, start in enumerate(range(0, len(value), _LONGEST_VALUE)):
            piece = value[start : start + _LONGEST_VALUE].replace("\\", "\\\\")
            yield f"A {name}{k or ''} {piece}\n"


def _cross_section(run: Run) -> str:
    """That of the events in the file, after any trigger. Only a geometric b has one."""
    geometry, rows = run.metadata.get("geometry") or {}, run.metadata["rows"]
    if geometry.get("weight") != "geometric" or "weight" in run.columns or not rows:
        return ""
    generated = event_count(run.metadata["ranges"])
    area = math.pi * (geometry["b_max"] ** 2 - geometry["b_min"] ** 2)
    sigma, trials = _PICOBARN * area / MB * rows / generated, geometry.get("trials", generated)
    error = sigma * counting_error(rows, trials)
    return f"A 0 GenCrossSection {sigma:.8e} {error:.2e} {rows} {trials}\n"
