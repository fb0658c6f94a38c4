"""The phase.dat of JAM 1 and JAM 2, as text. Neither names its nuclei."""

import math
from collections.abc import Iterator
from itertools import chain

from impaqmd.sim.particle_files.collision import Stated, beam_energy
from impaqmd.sim.particle_files.lines import (
    STRAY_PARTICLE,
    FileBatches,
    Lines,
    ListedEvent,
    read_batches,
)
from impaqmd.sim.settings import FrameName

RUN_LINE = r"#\s*\d+\s*-?\d*\.?\d*(\s+[\d.]+){2}\s+\d+$"
"""In JAM 2, a long second number touches the first."""
_FRAMES: dict[float, FrameName] = {0: "lab", 1: "cm", 2: "nn", 3: "nn"}
"""By JAM 1's mstc(4), where 3 is a collider."""
_LAYOUT = "status pdg collisions mass px py pz energy rx ry rz t"


def read_jam(lines: Lines) -> FileBatches:
    """All the particles of each event."""
    return read_batches(_events(lines), lines, _LAYOUT)


def _events(lines: Lines) -> Iterator[ListedEvent]:
    """An event's line has its number, particles, two counts, b, participants and collisions."""
    stated = Stated()
    for line in chain([lines.first], lines):
        mark, _, rest = line.partition("#")
        if mark.strip():
            raise lines.error(STRAY_PARTICLE)
        if len(words := rest.split()) <= 5:  # It recurs in files joined with cat.
            stated = _stated(*lines.numbers(words[-3:], 3, "the line of a run"))
            continue
        _, count, _, _, b, _, collisions = lines.numbers(words, 7, "the line of an event")
        yield ListedEvent(*lines.particles(int(count)), b, stated, collided=collisions > 0)


def _stated(third: float, gamma: float, frame: float) -> Stated:
    """JAM 1 ends the line with its frame's beta, gamma and code.

    JAM 2 ends it with each nucleus's gamma in the nucleons' frame, and a 3, whatever frame it uses.
    """
    energy = beam_energy(2 * math.acosh(gamma)) if 1 < gamma < 1e5 else None
    if frame == 3 and third == gamma:
        return Stated(energy=energy)
    return Stated(energy=energy if frame == 2 else None, frame=_FRAMES.get(frame))
