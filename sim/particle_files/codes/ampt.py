"""AMPT's ampt.dat, which has no file header and so does not state its beam."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

from impaqmd.sim.particle_files.lines import (
    FileBatches,
    Lines,
    ListedEvent,
    identify_by_code,
    read_batches,
)

EVENT_LINE = r"(\d+\s+){3}\d*\.\d+(\s+\d+){6}(\s+-?\d*\.\d+)?$"
"""Event, run, particles, b, six counts of participants and, since 2012, the plane's angle."""
_LAYOUT = "pdg px py pz mass rx ry rz t"
_OWN_CODES = {42: 1000010020, -42: -1000010020}
"""AMPT's deuteron. To the PDG, 42 is a leptoquark."""


def read_ampt(lines: Lines) -> FileBatches:
    """All the particles of each event."""
    identity = partial(identify_by_code, own=_OWN_CODES)
    return read_batches(_events(lines), lines, _LAYOUT, identity)


def _events(lines: Lines) -> Iterator[ListedEvent]:
    for line in chain([lines.first], lines):
        words = line.split()
        numbers = lines.numbers(words, max(len(words), 10), "an event's line; is a count wrong?")
        plane = numbers[10] if len(numbers) > 10 else 0.0
        yield ListedEvent(*lines.particles(int(numbers[2])), b=numbers[3], plane=plane)
