"""UrQMD's standard output: files 13 and 14."""

import re
from collections.abc import Iterator

from impaqmd.sim.lists.block import GEV, Block, FrameName, Lines, ListedEvent, Stated, blocks

_NUCLEON = 1
"""UrQMD's `ityp` of protons and neutrons."""
_NUCLEUS = re.compile(r"\((mass|ityp), char\)\s*(-?\d+)\s*(-?\d+)")
_FRAMES: tuple[FrameName, ...] = ("nn", "lab", "projectile")
"""The frames to which the header gives the velocity."""


def read_urqmd(first: str, lines: Lines) -> Iterator[Block]:
    """A particle is: t, x, y, z, E, px, py, pz, mass, ityp, twice I3, charge, and its history."""
    if first.split()[-1] not in ("13", "14"):
        raise lines.error(f"this is UrQMD's file {first.split()[-1]}: give its file 13 or 14")
    columns = (8, 5, 6, 7, 9, 11)
    return blocks(_events(lines), lines.label, columns, lambda k, z: (1 * (k == _NUCLEON), z), 12)


def _events(lines: Lines) -> Iterator[ListedEvent]:
    """Each event has a header, and a list for each output time. The last is its final state."""
    b, stated = _header(lines)
    final = None
    for line in lines:
        if not line.lstrip().startswith(("UQMD", "UrQMD")):
            if len(line.split()) != 2:
                raise lines.error("expected a count of particles and a time: is a count wrong?")
            count = lines.numbers(line.split(), 1, "a count of particles")[0]
            lines.next()  # The counts of collisions.
            final = lines.particles(int(count))
            continue
        if final is None:
            raise lines.error("the event before has no list of particles")
        yield ListedEvent(*final, b, stated)
        (b, stated), final = _header(lines), None
    if final is None:
        raise lines.error("the file ends in the middle of an event")
    yield ListedEvent(*final, b, stated)


def _header(lines: Lines) -> tuple[float, Stated]:
    b = nuclei = energy = frame = None
    while not (line := lines.next().strip()).startswith("pvec"):
        if line.startswith("projectile") and len(pair := _NUCLEUS.findall(line)) == 2:
            one, other = ((int(z), int(a) if kind == "mass" else 1) for kind, a, z in pair)
            nuclei = (one, other) if min(one[1], other[1]) > 0 else None
        elif line.startswith("transformation"):
            betas = lines.numbers(line.partition(")")[2].split(), 3, "three velocities")
            frame = next((f for f, beta in zip(_FRAMES, betas, strict=True) if beta == 0), None)
        elif line.startswith("impact_parameter"):
            b = lines.numbers(re.findall(r"[-\d]+\.\d\d|\S+", line.partition(":")[2]), 1, "b")[0]
        elif "E_lab(GeV/u):" in line:
            energy = GEV * lines.numbers(line.partition("E_lab(GeV/u):")[2].split(), 1, "E_lab")[0]
        elif line.startswith(("UQMD", "UrQMD")):
            raise lines.error("the header before is cut short")
    if b is None:
        raise lines.error("the event's header has no impact parameter")
    return b, Stated(nuclei, energy if energy and energy > 0 else None, frame)
