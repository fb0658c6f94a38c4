"""HepMC as text, in which a line's first letter says what it holds. We read 2 and 3, and write 3.

We need no vertices, so we handle the lines ourselves. pyhepmc, against which the tests check this
file, is slower, ends a file that is cut short without an error, and can crash on a damaged one.
"""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any

import numpy as np

from impaqmd.constants import MB
from impaqmd.errors import InputError
from impaqmd.files.run import counting_error
from impaqmd.nuclide import Nuclide
from impaqmd.sim.base.event_batch import EventBatch
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.particle_files import lines as reading
from impaqmd.sim.particle_files import words as writing
from impaqmd.sim.particle_files.collision import Stated
from impaqmd.sim.particle_files.lines import FileBatches, Lines, ListedEvent
from impaqmd.sim.particle_files.species import GEV, NUCLEI, identify, tabulated_masses
from impaqmd.version import __version__

_LAST_EVENT = 2**31 - 1
"""HepMC counts events in 32 bits."""
_LONGEST_VALUE = 100_000
"""HepMC3 reads lines of up to 262,144 characters, and each backslash is written twice."""
_PICOBARN = 1e9
"""In a millibarn."""
_FINAL_STATUS = 1
_BEAM_STATUS = 4
_VERSIONS = {"HepMC::IO_GenEvent": 2, "HepMC::Asciiv3": 3}
_LAYOUTS = {
    2: "P number pdg px py pz energy mass status",
    3: "P number vertex pdg px py pz energy mass status",
}
_WANTED = ("pdg", "px", "py", "pz", "energy", "mass", "status")
_UNITS = {"GEV": GEV, "MEV": 1.0}


def check_event_number(event: int) -> None:
    """Refuse an event whose number HepMC's own readers would garble."""
    if event > _LAST_EVENT:
        raise InputError(
            f"HepMC3 numbers events up to {_LAST_EVENT:,}, not {event:,}: give a lower "
            "--first-event with another seed, or name the output .oscar"
        )


def write_hepmc3(preamble: writing.Preamble, batches: Iterable[EventBatch]) -> Iterator[Any]:
    """The bytes of the file. The two nuclei meet in one vertex, and every particle leaves it."""
    yield "".join(_header(preamble)).encode()
    nuclei = zip(*(x.to_pylist() for x in writing.kinematics(preamble.nuclei)), strict=True)
    beams = "".join(f"P {k} 0 {x[5]} {' '.join(x[:5])} 4\n" for k, x in enumerate(nuclei, 1))
    common = f"{_cross_section(preamble)}{beams}V -1 0 [1,2]\n"
    for batch in batches:
        check_event_number(batch.numbers.max())
        heads = []
        for number, count, plane, b, weight, reacted in writing.event_rows(batch):
            weights = "" if weight is None else f"W {weight!r}\n"
            missed = "" if reacted else "A 0 reacted 0\n"
            # In GenHeavyIon, b and the plane are the 10th and 11th numbers. -1 means unknown.
            heads.append(
                f"E {number} 1 {count + 2}\nU GEV MM\n{weights}{missed}A 0 GenHeavyIon v0 "
                f"-1 -1 -1 -1 -1 -1 -1 -1 -1 {-1 if b is None else b} {plane} "
                f"-1 -1 -1 -1 -1 -1 -1 0 0\n{common}"
            )
        *reals, codes = writing.kinematics(batch.particles)
        fields = ["P", writing.places_in_event(batch.particles, 3), "-1", codes, *reals, "1\n"]
        yield writing.join_events(heads, fields, [""] * batch.size, batch.particles)
    yield b"HepMC::Asciiv3-END_EVENT_LISTING\n"


def _header(preamble: writing.Preamble) -> Iterator[str]:
    yield "HepMC::Version 3.02.05\nHepMC::Asciiv3-START_EVENT_LISTING\n"
    if "weight" in preamble.columns:
        yield "W weight\n"
    yield f"T impaqmd\\|{__version__}\\|Nuclear fragments\n"
    for name, value in preamble.pairs().items():
        for k, start in enumerate(range(0, len(value), _LONGEST_VALUE)):
            piece = value[start : start + _LONGEST_VALUE].replace("\\", "\\\\")
            yield f"A {name}{k or ''} {piece}\n"


def _cross_section(preamble: writing.Preamble) -> str:
    """That of the events in the file, after any trigger. Only a geometric b has one."""
    run, geometry = preamble.run, preamble.run.geometry
    if not (geometry and geometry.weight == "geometric" and geometry.b_max and run.rows):
        return ""
    if "weight" in preamble.columns:
        return ""
    area = math.pi * (geometry.b_max**2 - geometry.b_min**2)
    sigma, trials = _PICOBARN * area / MB * run.rows / run.generated, run.trials or run.generated
    error = sigma * counting_error(run.rows, trials)
    return f"A 0 GenCrossSection {sigma:.8e} {error:.2e} {run.rows} {trials}\n"


def read_hepmc(lines: Lines) -> FileBatches:
    """The particles of status 1, with each event's b and its first weight where it has them."""
    for group in reading.group_events(_events(lines), lines):
        version, unit = reading.typical_event(group).layout
        values = reading.parse_particles(group, _LAYOUTS[version], _WANTED, lines)
        momentum, mass = unit * reading.momentum_of(values), unit * values["mass"]
        if not (mass > 0).all():  # Some generators leave it out.
            square = (unit * values["energy"]) ** 2 - np.square(momentum).sum(axis=1)
            mass = np.where(mass > 0, mass, np.sqrt(square.clip(0)))
        offsets = np.cumsum([0, *(len(event.particles) for event in group)])
        a, z, pdg = identify(values["pdg"])
        # A remnant of Pythia, whose code ends in 9, takes up the event's error in energy.
        lacks_mass = ((a > 0) & (mass == 0)) | ((pdg > NUCLEI) & (pdg % 10 == 9))
        mass[lacks_mass] = tabulated_masses(a[lacks_mass], z[lacks_mass])
        listed = Particles(offsets, a, z, mass, momentum, pdg)
        _, batch = reading.batch_of(group, listed.where(values["status"] == _FINAL_STATUS))
        beams = listed.where(values["status"] == _BEAM_STATUS).of_events(batch.recorded)
        yield _common_beam(beams, batch.numbers[batch.recorded], lines), batch


def _events(lines: Lines) -> Iterator[ListedEvent]:
    version, start = 0, 0
    particles, others = list[str](), list[str]()
    for line in chain([lines.first], lines, ["HepMC::"]):
        if line[0] == "P" and others:
            particles.append(line)
        elif line.startswith(("E ", "HepMC::")):
            if others:
                try:
                    event = _event(particles, others, start, version)
                except (ValueError, LookupError):
                    raise lines.error(
                        f"the event from line {start} is damaged or cut short"
                    ) from None
                yield event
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
    if not (is_whole and all(abs(x) < 1e18 for x in (b, plane, int(head[1])))):
        raise ValueError("its counts are wrong")
    if not math.isfinite(weight or 0):
        raise ValueError("its weight is no number")
    return ListedEvent(
        particles,
        line=start + len(others),
        b=None if b < 0 else b,
        collided=collided,
        plane=0.0 if plane == -1 else plane,
        number=int(head[1]),
        weight=weight,
        layout=(version, unit),
    )


def _common_beam(beams: Particles, numbers: np.ndarray, lines: Lines) -> Stated:
    """The collision of the numbered events, from the `beams` that each lists."""
    rows = list(zip(beams.z, beams.a, beams.mass, beams.momentum[:, 2], strict=True))
    stated = [_stated(tuple(rows[start:stop])) for start, stop in pairwise(beams.offsets.tolist())]
    if odd := [one for one in dict.fromkeys(stated) if not one.is_like(stated[0])]:
        event = f"event {numbers[stated.index(odd[0])]} of {lines.label}"
        raise InputError(f"different beams or frames begin at {event}: observe each alone")
    return stated[0] if stated else Stated()


@lru_cache(maxsize=16)
def _stated(beams: tuple[tuple[float, ...], ...]) -> Stated:
    """From each beam's Z, A, mass and pz. The projectile is the one that moves forward."""
    if len(beams) != 2 or not np.isfinite(beams).all() or min(beam[2] for beam in beams) <= 0:
        return Stated()
    moving = [(math.asinh(pz / mass), Nuclide(int(z), int(a))) for z, a, mass, pz in beams]
    (y_target, target), (y_projectile, projectile) = sorted(moving, key=lambda pair: pair[0])
    return Stated.by_rapidities(projectile, target, y_projectile, y_target)
