"""AMPT's ampt.dat, which has no file header and so does not state its beam."""

from collections.abc import Iterator
from functools import partial

from impaqmd.sim.particle_files.block import Block, Lines, ListedEvent, blocks, identified

EVENT_LINE = r"(\d+\s+){3}\d*\.\d+(\s+\d+){6}(\s+-?\d*\.\d+)?$"
"""Event, run, particles, b, six counts of participants and, since 2012, the plane's angle."""
_OWN_CODES = {42: 1000010020, -42: -1000010020}
"""AMPT's deuteron. To the PDG, 42 is a leptoquark."""


def read_ampt(first: str, lines: Lines) -> Iterator[Block]:
    """A particle is: PDG code, px, py, pz, mass, x, y, z, t."""
    identify = partial(identified, lines.label, own=_OWN_CODES)
    return blocks(_events(first, lines), lines, (4, 1, 2, 3, 0), (8, 5, 6, 7), identify, 8)


def _events(first: str, lines: Lines) -> Iterator[ListedEvent]:
    for line in lines.starting_with(first):
        words = line.split()
        numbers = lines.numbers(words, max(len(words), 10), "an event's line; is a count wrong?")
        yield ListedEvent(*lines.particles(int(numbers[2])), numbers[3], plane=[*numbers, 0][10])
