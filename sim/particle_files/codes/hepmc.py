"""HepMC 2 and 3 as text. A line's first letter says what it holds.

We need no vertices, so we read the lines ourselves. pyhepmc, against which the tests check this
reader, ends a file that is cut short without an error, and can crash on a damaged one.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from impaqmd.errors import InputError
from impaqmd.sim.particle_files.block import (
    GEV,
    MIXED_BEAMS,
    Block,
    Lines,
    Stated,
    checked,
    gathered,
    identified,
    parsed,
    stated_by,
)

_FINAL, _BEAM = 1, 4
_COLUMNS = {2: (2, 7, 3, 4, 5, 6, 8), 3: (3, 8, 4, 5, 6, 7, 9)}
"""By version, those of a particle's PDG code, mass, px, py, pz, energy and status."""
_VERSIONS = {"HepMC::IO_GenEvent": 2, "HepMC::Asciiv3": 3}
_UNITS = {"GEV": GEV, "MEV": 1.0}


class _Event(NamedTuple):
    """One event, whose particles are not yet parsed."""

    particles: list[str]
    line: int
    own: dict[str, float]
    stated: tuple[int, float, tuple[str, ...]]
    """What the events that are parsed together share: the version, the unit, and `own`'s keys."""


def read_hepmc(first: str, lines: Lines) -> Iterator[Block]:
    """The particles of status 1, with each event's b and its first weight where it has them."""
    label = lines.label
    for group in gathered(_events(first, lines)):
        version, scale, names = group[0].stated
        code, *reals, status = parsed(group, _COLUMNS[version], label)
        mass, px, py, pz, energy = (scale * column for column in reals)
        missing = np.sqrt((energy**2 - px**2 - py**2 - pz**2).clip(0))
        mass = np.where(mass > 0, mass, missing)  # Some generators leave it out.
        ends = np.cumsum([0, *(len(event.particles) for event in group)])
        beams, final = np.flatnonzero(status == _BEAM), np.flatnonzero(status == _FINAL)
        a, z, pdg = identified(label, code[final])
        momentum, offsets = np.column_stack([px, py, pz])[final], np.searchsorted(final, ends)
        particles = checked(label, offsets, a, z, mass[final], momentum)._replace(pdg=pdg)
        own = {name: np.array([event.own[name] for event in group]) for name in names}
        numbers, plane = own.pop("number"), own.pop("plane", np.zeros(len(group)))
        rows = list(zip(code[beams], mass[beams], pz[beams], strict=True))
        pairs = pairwise(np.searchsorted(beams, ends).tolist())
        stated = [_stated(tuple(rows[start:stop]), label) for start, stop in pairs]
        if not all(one.is_like(stated[0]) for one in set(stated)):
            raise InputError(MIXED_BEAMS)
        yield Block(particles, own, stated[0], plane=plane, numbers=numbers)


def _events(first: str, lines: Lines) -> Iterator[_Event]:
    version, start = 0, 0
    particles, others = list[str](), list[str]()
    for line in chain(lines.starting_with(first), ["HepMC::"]):
        if line[0] == "P" and others:
            particles.append(line)
        elif line.startswith(("E ", "HepMC::")):
            if others:
                try:
                    scale, own = _heading(others, len(particles), version)
                except (ValueError, LookupError):
                    cause = f"the event at line {start} is damaged or cut short"
                    raise InputError(f"{lines.label}: {cause}") from None
                yield _Event(particles, start + len(others), own, (version, scale, tuple(own)))
            particles, others, start = [], [line] * (line[0] == "E"), lines.number
            version = _VERSIONS.get(line.partition("-")[0], version)
            if others and not version:
                raise lines.error("this is neither HepMC's IO_GenEvent nor its Asciiv3")
        elif others:
            others.append(line)
        elif line[0] in "PV":
            raise lines.error("a particle stands outside any event")


def _heading(others: list[str], particles: int, version: int) -> tuple[float, dict[str, float]]:
    """An event's unit [MeV] and its own numbers. Damage raises a `ValueError` or `LookupError`."""
    head, scale, count, vertices = others[0].split(), GEV, 0, 0
    own: dict[str, float] = {"number": int(head[1])}
    for line in others[1:]:
        if line[0] == "V" and version == 3:
            continue
        match line.split():
            case ["V", _, _, _, _, _, _, incoming, outgoing, *_]:
                count, vertices = count + int(incoming) + int(outgoing), vertices + 1
            case ["U", unit, *_]:
                scale = _UNITS[unit.upper()]
            case ["W", weight, *_]:
                own["weight"] = float(weight)
            case ["A", "0", "GenHeavyIon", tag, *numbers] | ["H", tag, *numbers]:
                # The tag is a version, or else the first number. Version 1 lacks two counts.
                own["b"], plane = map(float, numbers[{"v0": 9, "v1": 7}.get(tag, 8) :][:2])
                own["plane"] = 0.0 if plane == -1 else plane
    if version == 2:
        weights = head[12 + int(head[11]) :]  # After the random state, and led by their count.
        own |= {"weight": float(weights[1])} if int(weights[0]) else {}
        whole = (count, vertices) == (particles, int(head[8]))
    else:
        whole = particles == int(head[3])
    if not (whole and all(abs(x) < 1e300 for x in own.values())):
        raise ValueError("its counts are wrong")
    if own.get("b", 0) < 0:  # It is not known.
        del own["b"]
    return scale, own


@lru_cache(maxsize=16)
def _stated(beams: tuple[tuple[float, float, float], ...], label: object) -> Stated:
    """From each beam's PDG code, mass and pz. The projectile is the one that moves forward."""
    if len(beams) != 2 or min(mass for _, mass, _ in beams) <= 0:
        return Stated()
    code, mass, pz = np.array(sorted(beams, key=lambda beam: -beam[2] / beam[1])).T
    a, z, _ = (column.astype(int).tolist() for column in identified(label, code))
    return stated_by(((z[0], a[0]), (z[1], a[1])), *np.arcsinh(pz / mass))
