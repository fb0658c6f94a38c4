"""UrQMD's standard output: files 13 and 14."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from impaqmd.constants import MASS
from impaqmd.nuclide import Nuclide
from impaqmd.sim.base.event_batch import Columns
from impaqmd.sim.particle_files.collision import Stated
from impaqmd.sim.particle_files.lines import FileBatches, Lines, ListedEvent, read_batches
from impaqmd.sim.particle_files.species import GEV, Identity
from impaqmd.sim.settings import FrameName

_LAYOUT = "t rx ry rz energy px py pz mass ityp isospin charge partner ncoll parent"
"""File 13 goes on with the time, position and momentum of the particle's last collision."""
_NUCLEON = 1
"""UrQMD's `ityp` of protons and neutrons."""
_CLUSTERS = range(200, 1000)
"""Those of the light nuclei and hypernuclei that `cto 64` makes."""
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
_NUCLEUS = re.compile(r"\((mass|ityp), char\)\s*(-?\d+)\s*(-?\d+)")
_FRAMES: tuple[FrameName, ...] = ("nn", "lab", "projectile")
"""The frames to which the header gives the velocity."""


def read_urqmd(lines: Lines) -> FileBatches:
    """Each event's particles at its last output time."""
    file = lines.first.split()[-1]
    if file not in ("13", "14"):
        raise lines.error(f"this is UrQMD's file {file}: give its file 13 or 14")
    layout = f"{_LAYOUT} t_last" if file == "13" else _LAYOUT
    return read_batches(_events(lines), lines, layout, _identify)


def _identify(values: Columns) -> Identity:
    kind, z = values["ityp"], values["charge"]
    pdg = np.zeros(len(kind), np.int64)
    for other in np.unique(kind[kind != _NUCLEON]).tolist():
        sign = -1 if other < 0 else 1
        for charge, code in _CODES.get(abs(other), {}).items():
            pdg[(kind == other) & (z == sign * charge)] = sign * code
    is_cluster = (kind >= _CLUSTERS.start) & (kind < _CLUSTERS.stop)
    return np.where(is_cluster, np.round(GEV * values["mass"] / MASS), kind == _NUCLEON), z, pdg


def _events(lines: Lines) -> Iterator[ListedEvent]:
    """Each event has a header, and a list for each output time. The last is its final state.

    With `cto 28`, file 14 has the spectators after the header. With `cto 28 2` they also lead
    every list, which does not count them.
    """
    b, stated = _header(lines)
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
            yield ListedEvent(particles, first, b, stated, collided=not untouched)
            if words:
                (b, stated), final, removed = _header(lines), None, []
        elif len(words) == 2:
            count, time = lines.numbers(words, 2, "a count of particles and a time")
            quiet = lines.next().split()[0] == "0" and time > 0  # The counts of collisions.
            final = _particle_list(lines, int(count))
        elif final is None and len(words) >= 14:
            removed.append(line)
        elif final and _is_spectator(line):  # The list has no other particles.
            final[0].append(line)
        else:
            raise lines.error("expected a count of particles and a time: is a count wrong?")


def _particle_list(lines: Lines, count: int) -> tuple[list[str], int]:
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


def _header(lines: Lines) -> tuple[float, Stated]:
    b = projectile = target = energy = frame = None
    while not (line := lines.next().strip()).startswith("pvec"):
        if line.startswith("projectile") and len(pair := _NUCLEUS.findall(line)) == 2:
            nuclei = [Nuclide(int(z), int(a) if kind == "mass" else 1) for kind, a, z in pair]
            if all(nucleus.a > 0 for nucleus in nuclei):
                projectile, target = nuclei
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
    return b, Stated(projectile, target, energy if energy and energy > 0 else None, frame)
