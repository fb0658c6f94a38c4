"""HepMC 2 and 3 as text, in which a line's first letter says what it holds.

We need no vertices, so we handle the lines ourselves. pyhepmc, against which the tests check this
file, is slower, ends a file that is cut short without an error, and can crash on a damaged one.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, pairwise

import numpy as np

from impaqmd.nuclide import Nuclide
from impaqmd.sim.base.particles import GEV, Columns, EventBatch
from impaqmd.sim.detector.species import NUCLEI, tabulated_masses
from impaqmd.sim.particle_files.collision import Stated
from impaqmd.sim.particle_files.lines import Layout, Lines, ListedEvent

_FINAL_STATUS = 1
_BEAM_STATUS = 4
_VERSIONS = {"HepMC::IO_GenEvent": 2, "HepMC::Asciiv3": 3}
_COLUMNS = {
    2: "P number pdg px py pz energy mass status",
    3: "P number vertex pdg px py pz energy mass status",
}
_UNITS = {"GEV": GEV, "MEV": 1.0}


def hepmc_events(lines: Lines) -> Iterator[ListedEvent]:
    version, start = 0, 0
    particles, others = list[str](), list[str]()
    for line in chain([lines.first], lines, ["HepMC::"]):
        if line[0] == "P" and others:
            particles.append(line)
        elif line.startswith(("E ", "HepMC::")):
            if others:
                try:
                    yield _event(particles, others, start, version)
                except (ValueError, LookupError):
                    cause = f"the event from line {start} is damaged or cut short"
                    raise lines.error(cause) from None
            particles, others, start = [], [line] if line[0] == "E" else [], lines.number
            version = _VERSIONS.get(line.partition("-")[0], version)
            if others and not version:
                raise lines.error("this is neither HepMC's IO_GenEvent nor its Asciiv3")
        elif others:
            others.append(line)
        elif line[0] in "PV":
            raise lines.error("a particle stands outside any event")


def _event(particles: list[str], others: list[str], start: int, version: int) -> ListedEvent:
    """From its lines, which begin at `start`. Damage raises a `ValueError` or a `LookupError`."""
    head, unit, count, vertices = others[0].split(), GEV, 0, 0
    b, plane, weight = -1.0, -1.0, None
    collided = bool(particles)  # SMASH writes an empty event where the nuclei missed each other.
    for line in others[1:]:
        if line[0] == "V" and version == 3:
            continue
        match line.split():
            case ["V", _, _, _, _, _, _, incoming, outgoing, *_]:
                count, vertices = count + int(incoming) + int(outgoing), vertices + 1
            case ["U", name, *_]:
                unit = _UNITS[name.upper()]
            case ["W", first, *_]:
                weight = float(first)
            case ["A", "0", "reacted", "0"]:
                collided = False
            case ["A", "0", "GenHeavyIon", tag, *numbers] | ["H", tag, *numbers]:
                # The tag is a version, or else the first number. Version 1 lacks two counts.
                b, plane = map(float, numbers[{"v0": 9, "v1": 7}.get(tag, 8) :][:2])
                if b == 0 and tag in ("0", "v0", "v1") and not any(map(float, numbers)):
                    b = -1.0  # To HepMC, a record of zeros is none.
    if version == 2:
        weights = head[12 + int(head[11]) :]  # After the random state, and led by their count.
        weight = float(weights[1]) if int(weights[0]) else weight
        is_whole = (count, vertices) == (len(particles), int(head[8]))
    else:
        is_whole = len(particles) == int(head[3])
    is_in_range = all(abs(x) < 1e18 for x in (b, plane, int(head[1])))
    if not (is_whole and is_in_range and math.isfinite(weight or 0)):
        raise ValueError("its counts or numbers are wrong")
    return ListedEvent(
        particles,
        line=start + len(others),
        layout=Layout(_COLUMNS[version], unit=unit, amend=_final_state),
        b=None if b < 0 else b,
        collided=collided,
        plane=0.0 if plane == -1 else plane,
        number=int(head[1]),
        weight=weight,
    )


def _final_state(batch: EventBatch, values: Columns, lines: Lines) -> tuple[Stated, EventBatch]:
    """The particles of status 1, and the collision from the two beams that each event lists."""
    a, z, mass, pdg = (values[name] for name in ("a", "z", "mass", "pdg"))
    if not (mass > 0).all():  # Some generators leave it out.
        square = values["energy"] ** 2 - np.square(batch.particles.momentum).sum(axis=1)
        mass = np.where(mass > 0, mass, np.sqrt(square.clip(0)))
    # A remnant of Pythia, whose code ends in 9, takes up the event's error in energy.
    lacks_mass = ((a > 0) & (mass == 0)) | ((pdg > NUCLEI) & (pdg % 10 == 9))
    mass[lacks_mass] = tabulated_masses(a[lacks_mass], z[lacks_mass])
    listed = batch.particles._replace(mass=mass)

    beams = listed.where(values["status"] == _BEAM_STATUS).of_events(batch.recorded)
    rows = list(zip(beams.z, beams.a, beams.mass, beams.momentum[:, 2], strict=True))
    stated = [_stated(tuple(rows[start:stop])) for start, stop in pairwise(beams.offsets.tolist())]
    numbers = batch.numbers[batch.recorded]
    for other in dict.fromkeys(stated):
        other.check_alike(stated[0], f"event {numbers[stated.index(other)]} of {lines.label}")
    final = listed.where(values["status"] == _FINAL_STATUS)
    return stated[0] if stated else Stated(), batch._replace(particles=final)


@lru_cache(maxsize=16)
def _stated(beams: tuple[tuple[float, ...], ...]) -> Stated:
    """From each beam's Z, A, mass and pz. The projectile is the one that moves forward."""
    if len(beams) != 2 or not np.isfinite(beams).all() or min(beam[2] for beam in beams) <= 0:
        return Stated()
    moving = [(math.asinh(pz / mass), Nuclide(int(z), int(a))) for z, a, mass, pz in beams]
    (y_target, target), (y_projectile, projectile) = sorted(moving, key=lambda pair: pair[0])
    return Stated.by_rapidities(projectile, target, y_projectile, y_target)
