"""The text formats that transport codes have for themselves: those of UrQMD, JAM and AMPT."""

import math
import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from impaqmd.constants import MASS
from impaqmd.nuclide import Nuclide
from impaqmd.sim.base.particles import GEV, Columns
from impaqmd.sim.particle_files.collision import Stated, beam_energy
from impaqmd.sim.particle_files.lines import Layout, Lines, ListedEvent
from impaqmd.sim.settings import FrameName

AMPT_EVENT_LINE = r"(\d+\s+){3}\d*\.\d+(\s+\d+){6}(\s+-?\d*\.\d+)?$"
"""Event, run, particles, b, six counts of participants and, since 2012, the plane's angle."""
_AMPT_CODES = {42: 1000010020, -42: -1000010020}  # Its deuteron. To the PDG, 42 is a leptoquark.
_AMPT_LAYOUT = Layout("pdg px py pz mass rx ry rz t", _AMPT_CODES)

JAM_RUN_LINE = r"#\s*\d+\s*-?\d*\.?\d*(\s+[\d.]+){2}\s+\d+$"  # JAM 2 may lack the first space.
_JAM_FRAMES: dict[float, FrameName] = {0: "lab", 1: "cm", 2: "nn", 3: "nn"}  # By JAM 1's mstc(4).
_JAM_LAYOUT = Layout("flag pdg collisions mass px py pz p0 rx ry rz t")

_URQMD_COLUMNS = "t rx ry rz p0 px py pz mass ityp isospin charge partner ncoll parent"
_URQMD_FRAMES: tuple[FrameName, ...] = ("nn", "lab", "projectile")  # Its header has their speeds.
_NUCLEUS = re.compile(r"\((mass|ityp), char\)\s*(-?\d+)\s*(-?\d+)")  # Likewise in its header.
_NUCLEON = 1  # UrQMD's `ityp` of protons and neutrons.
_CLUSTERS = range(200, 1000)  # Those of the light nuclei and hypernuclei that `cto 64` makes.
_CODES: dict[float, dict[int, int]] = {
    1: {0: 2112, 1: 2212},
    17: {-1: 1114, 0: 2114, 1: 2214, 2: 2224},
    27: {0: 3122},
    40: {-1: 3112, 0: 3212, 1: 3222},
    49: {-1: 3312, 0: 3322},
    55: {-1: 3334},
    100: {0: 22},
    101: {-1: -211, 0: 111, 1: 211},
    102: {0: 221},
    103: {0: 223},
    104: {-1: -213, 0: 113, 1: 213},
    106: {0: 311, 1: 321},
    107: {0: 331},
    108: {0: 313, 1: 323},
    109: {0: 333},
}
"""The PDG codes of the lowest hadrons, by `ityp` and charge. An antiparticle has -`ityp`."""


def ampt_events(lines: Lines) -> Iterator[ListedEvent]:
    """ampt.dat has no file header, and so does not state its beam."""
    for line in chain([lines.first], lines):
        words = line.split()
        numbers = lines.numbers(words, max(len(words), 10), "an event's line; is a count wrong?")
        plane = numbers[10] if len(numbers) > 10 else 0.0
        yield ListedEvent(*lines.particles(numbers[2]), _AMPT_LAYOUT, b=numbers[3], plane=plane)


def jam_events(lines: Lines) -> Iterator[ListedEvent]:
    """phase.dat. An event's line has its number, size, two counts, b, participants, collisions."""
    stated = Stated()
    for line in chain([lines.first], lines):
        mark, _, rest = line.partition("#")
        if mark.strip():
            raise lines.error(lines.STRAY_PARTICLE)
        if len(words := rest.split()) <= 5:  # It recurs in files joined with cat.
            stated = _jam_beam(*lines.numbers(words[-3:], 3, "the line of a run"))
            continue
        _, count, _, _, b, _, collisions = lines.numbers(words, 7, "the line of an event")
        yield ListedEvent(*lines.particles(count), _JAM_LAYOUT, b, stated, collided=collisions > 0)


def _jam_beam(third: float, gamma: float, frame: float) -> Stated:
    """JAM 1 ends the line with its frame's beta, gamma and code.

    JAM 2 ends it with each nucleus's gamma in the nucleons' frame, and a 3, whatever frame it uses.
    """
    energy = beam_energy(2 * math.acosh(gamma)) if 1 < gamma < 1e5 else None
    if frame == 3 and third == gamma:
        return Stated(energy=energy)
    return Stated(energy=energy if frame == 2 else None, frame=_JAM_FRAMES.get(frame))


def urqmd_events(lines: Lines) -> Iterator[ListedEvent]:
    """Files 13 and 14. An event has a header, and a list for each output time. The last counts.

    With `cto 28`, file 14 has the spectators after the header. With `cto 28 2` they also lead
    every list, which does not count them.
    """
    file = lines.first.split()[-1]
    if file not in ("13", "14"):
        raise lines.error(f"this is UrQMD's file {file}: give its file 13 or 14")
    # File 13 goes on with the time, position and momentum of the particle's last collision.
    columns = f"{_URQMD_COLUMNS} t_last" if file == "13" else _URQMD_COLUMNS
    layout = Layout(columns, identify=_identify_by_ityp)
    b, stated = _urqmd_header(lines)
    final, removed, quiet = None, list[str](), False
    for line in chain(lines, [""]):
        words = line.split()
        if not words or words[0] in ("UQMD", "UrQMD"):
            if final is None:
                raise lines.error("the event is cut short: it has no list of particles")
            particles, first = final
            if not (particles and _is_spectator(particles[0])):
                particles += removed
            untouched = quiet and len(particles) == stated.nucleons
            yield ListedEvent(particles, first, layout, b, stated, collided=not untouched)
            if words:
                (b, stated), final, removed = _urqmd_header(lines), None, []
        elif len(words) == 2:
            count, time = lines.numbers(words, 2, "a count of particles and a time")
            quiet = lines.next().split()[0] == "0" and time > 0  # The counts of collisions.
            final = _urqmd_list(lines, count)
        elif final is None and len(words) >= 14:
            removed.append(line)
        elif final and _is_spectator(line):  # The list has no other particles.
            final[0].append(line)
        else:
            raise lines.error("expected a count of particles and a time: is a count wrong?")


def _identify_by_ityp(values: Columns) -> Columns:
    kind, z = values["ityp"], values["charge"]
    pdg = np.zeros(len(kind), np.int64)
    for other in np.unique(kind[kind != _NUCLEON]).tolist():
        sign = -1 if other < 0 else 1
        for charge, code in _CODES.get(abs(other), {}).items():
            pdg[(kind == other) & (z == sign * charge)] = sign * code
    is_cluster = (kind >= _CLUSTERS.start) & (kind < _CLUSTERS.stop)
    a = np.where(is_cluster, np.round(values["mass"] / MASS), kind == _NUCLEON)
    return {"a": a, "z": z, "pdg": pdg}


def _urqmd_list(lines: Lines, count: float) -> tuple[list[str], int]:
    particles, first = lines.particles(count)
    for line in particles:  # It grows by a line for each spectator.
        if not _is_spectator(line):
            break
        particles.append(lines.next())
    # Clusters come last, with zeros for their position and momentum, which stand at freeze-out.
    for k in reversed(range(len(particles))):
        words = particles[k].split()
        if len(words) < 23 or re.search(r"[1-9]", words[4]):
            break
        particles[k] = " ".join(words[15:23] + words[8:])
    return particles, first


def _is_spectator(line: str) -> bool:
    return line.split()[12:14] == ["-1", "-1"]


def _urqmd_header(lines: Lines) -> tuple[float, Stated]:
    b = projectile = target = energy = frame = None
    while not (line := lines.next().strip()).startswith("pvec"):
        if line.startswith("projectile") and len(pair := _NUCLEUS.findall(line)) == 2:
            nuclei = [Nuclide(int(z), int(a) if kind == "mass" else 1) for kind, a, z in pair]
            if all(nucleus.a > 0 for nucleus in nuclei):
                projectile, target = nuclei
        elif line.startswith("transformation"):
            betas = lines.numbers(line.partition(")")[2].split(), 3, "three velocities")
            frame = _URQMD_FRAMES[betas.index(0)] if 0 in betas else None
        elif line.startswith("impact_parameter"):
            b = lines.numbers(re.findall(r"[-\d]+\.\d\d|\S+", line.partition(":")[2]), 1, "b")[0]
        elif "E_lab(GeV/u):" in line:
            energy = GEV * lines.numbers(line.partition("E_lab(GeV/u):")[2].split(), 1, "E_lab")[0]
        elif line.startswith(("UQMD", "UrQMD")):
            raise lines.error("the header before is cut short")
    if b is None:
        raise lines.error("the event's header has no impact parameter")
    return b, Stated(projectile, target, energy if energy and energy > 0 else None, frame)
