"""What every reader of particle lists gives, and the pieces that several of them need."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import AMU, MASS
from impaqmd.errors import InputError
from impaqmd.nuclide import Nuclide
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.setup.beam import Beam

FrameName = Literal["lab", "cm", "nn", "projectile"]
BLOCK_PARTICLES = 2**16
BLOCK_EVENTS = 2**12
MOST_PARTICLES = 10**6
"""In one event."""
STRAY_PARTICLE = "a particle stands outside any event, whose count must be wrong"
MIXED_BEAMS = "the events are of different beams or frames: observe each alone"
GEV = 1000.0
_PROTON, _NEUTRON = 938.272, 939.565
Nuclei = tuple[tuple[int, int], tuple[int, int]]
_Event = TypeVar("_Event", bound=Any)
_FORTRAN_EXPONENT = re.compile(r"(?<=\d)(?:[dD](?=[-+]\d)|(?=[-+]\d{3}\s))")
"""Where Fortran writes a D for the E, or drops it before three digits."""


@dataclass(frozen=True)
class AnyBeam(Beam):
    """A beam of any energy: other codes and experiments go where our transport does not."""

    def __post_init__(self) -> None:
        if not (0 < self.energy < 1e13 and min(self.projectile.a, self.target.a) > 0):
            raise InputError(f"the beam energy must be positive, in MeV/u, not {self.energy:g}")

    def to_cm(self, frame: FrameName) -> float:
        """What to add to a rapidity in `frame`, to have it in the nuclei's centre-of-mass frame."""
        moving = {"lab": 0, "nn": self.rapidity / 2, "projectile": self.rapidity}
        return moving.get(frame, self.cm_rapidity) - self.cm_rapidity


class Stated(NamedTuple):
    """What a file says of its collision."""

    nuclei: Nuclei | None = None
    """(Z, A) of the projectile and of the target."""
    energy: float | None = None
    """MeV/u."""
    frame: FrameName | None = None
    boost: float = 0.0
    """What to add to the file's rapidities to reach `frame`, if its own frame has no name."""

    def is_like(self, other: "Stated") -> bool:
        """Within the spread that a generator may give its beams."""
        ours, theirs = ((x.energy or 0, x.boost) for x in (self, other))
        alike = (self.nuclei, self.frame) == (other.nuclei, other.frame)
        return alike and np.allclose(ours, theirs, rtol=0.01, atol=0.01)


def energy_of(rapidity: float) -> float:
    """The kinetic energy [MeV/u] of a beam of this rapidity."""
    return float(f"{MASS * (math.cosh(rapidity) - 1):.6g}")


def stated_by(nuclei: Nuclei, projectile: float, target: float) -> Stated:
    """From the rapidities of the two nuclei in the file's frame."""
    (_, ap), (_, at) = nuclei
    if min(ap, at) <= 0 or not 1e-3 < projectile - target < 23:
        return Stated()
    centre = math.atanh(
        (ap * math.sinh(projectile) + at * math.sinh(target))
        / (ap * math.cosh(projectile) + at * math.cosh(target))
    )
    frames: dict[FrameName, float] = {
        "lab": target, "nn": (projectile + target) / 2, "cm": centre, "projectile": projectile
    }  # fmt: skip
    frame = min(frames, key=lambda name: round(abs(frames[name]), 4))
    return Stated(nuclei, energy_of(projectile - target), frame, -round(float(frames[frame]), 6))


class Block(NamedTuple):
    """Whole events. Their momenta are still in the file's frame."""

    particles: Particles
    columns: dict[str, NDArray[Any]]
    """What the file has for each event, such as b."""
    stated: Stated = Stated()
    collided: NDArray[np.bool_] | bool = True
    """False for an event in which the file says that the nuclei missed each other."""
    plane: NDArray[np.float64] | None = None
    """The azimuth [rad] at which the projectile passes, where the file may turn its events."""
    numbers: NDArray[np.int64] | None = None
    """The file's own numbers for its events, where the format has them."""


class ListedEvent(NamedTuple):
    """One event of a text file, not yet parsed."""

    particles: list[str]
    line: int
    """The number of the first of these lines."""
    b: float | None
    stated: Stated = Stated()
    collided: bool = True
    plane: float = 0.0
    number: int = 0


class Lines:
    """A file's lines, counted so that a message can point at one.

    `tracked` says whether the particles' positions are wanted too, which take time to parse.
    """

    def __init__(self, file: Iterable[str], label: object, tracked: bool = False) -> None:
        self._file, self.label, self.number, self.tracked = iter(file), label, 0, tracked

    def __iter__(self) -> Iterator[str]:
        """The lines that are not blank."""
        for line in self._file:
            self.number += 1
            if line.strip():
                yield line

    def starting_with(self, line: str) -> Iterator[str]:
        """A line that was taken already, and then the others."""
        return chain([line], self)

    def next(self) -> str:
        """A line that must be there."""
        for line in self:
            return line
        raise self.error("the file ends in the middle of an event")

    def particles(self, count: int) -> tuple[list[str], int]:
        """The next `count` lines, and the number of the first."""
        if not 0 <= count <= MOST_PARTICLES:
            raise self.error(f"an event has from 0 to {MOST_PARTICLES:,} particles, not {count}")
        first, lines = self.number + 1, list(islice(self._file, count))
        self.number += len(lines)
        if any(map(str.isspace, lines)):
            lines = [line for line in lines if not line.isspace()]
        return lines + [self.next() for _ in range(count - len(lines))], first

    def numbers(self, words: Sequence[str], count: int, what: str) -> list[float]:
        """The first `count` words, as finite numbers."""
        try:
            values = [float(word) for word in words[:count]]
        except ValueError:
            values = []
        if len(values) < count or not all(map(math.isfinite, values)):
            raise self.error(f"expected {what}, not {' '.join(words)[:60]!r}")
        return values

    def error(self, cause: str) -> InputError:
        """An error at the latest line."""
        return InputError(f"{self.label}, line {self.number}: {cause}")


def gathered(events: Iterable[_Event]) -> Iterator[list[_Event]]:
    """Events of one collision, in groups that are worth a call to the parser."""
    group, size = list[_Event](), 0
    for event in events:
        full = size >= BLOCK_PARTICLES or len(group) >= BLOCK_EVENTS
        if group and (full or event.stated != group[0].stated):
            yield group
            group, size = [], 0
        group.append(event)
        size += len(event.particles)
    if group:
        yield group


def parsed(group: Sequence[Any], columns: Sequence[int], label: object) -> NDArray[Any]:
    """These columns of all the group's particles; shape (columns, particles)."""

    def table(lines: list[str], mended: bool = False) -> NDArray[Any] | None:
        if not lines:
            return np.empty((len(columns), 0))
        try:
            values = np.loadtxt(lines, usecols=columns, comments=None, ndmin=2).T
        except ValueError:
            return None if mended else table([_FORTRAN_EXPONENT.sub("E", x) for x in lines], True)
        sound = values.shape[1] == len(lines) and np.all(np.abs(values) < 1e15)
        return values if sound else None

    if (values := table([line for event in group for line in event.particles])) is not None:
        return values
    event = next(event for event in group if table(event.particles) is None)
    k = next(k for k, line in enumerate(event.particles) if table([line]) is None)
    raise InputError(
        f"{label}, line {event.line + k}: expected a particle, with {max(columns) + 1} numbers "
        f"or more, not {' '.join(event.particles[k].split())[:60]!r}"
    )


def blocks(
    events: Iterable[ListedEvent],
    lines: Lines,
    columns: Sequence[int],
    track: Sequence[int | None],
    identify: Callable[..., Any] | None = None,
    last: int = 0,
) -> Iterator[Block]:
    """`columns` are those of mass, px, py and pz [GeV], and then what `identify` needs.

    It gives A, Z and the PDG code. By default it takes a PDG code, and a charge if there is one.
    `track` has the columns of `Particles.track`, with None for those that the file lacks.
    A line must reach the column `last`, which shows that none of these is cut short.
    """
    label = lines.label
    told = {k: column for k, column in enumerate(track) if lines.tracked and column is not None}
    for group in gathered(events):
        table = parsed(group, [*columns, *told.values(), last], label)
        mass, px, py, pz, *codes = table[: len(columns)]
        a, z, pdg = identify(*codes) if identify else identified(label, *codes)
        offsets = np.cumsum([0, *(len(event.particles) for event in group)])
        b = [event.b for event in group if event.b is not None]
        if 0 < len(b) < len(group) or min(b, default=0) < 0:
            raise InputError(
                f"{label} lacks the impact parameter of some events, or has one below 0"
            )
        particles = checked(label, offsets, a, z, mass * GEV, np.column_stack([px, py, pz]) * GEV)
        tracks = track_of(dict(zip(told, table[len(columns) : -1], strict=True)))
        collided, plane, numbers = map(np.array, zip(*(event[-3:] for event in group), strict=True))
        own = {"b": np.array(b)} if b else {}
        particles = particles._replace(pdg=pdg, track=tracks)
        yield Block(particles, own, group[0].stated, collided, plane, numbers)


def track_of(columns: Mapping[Any, NDArray[Any]], keys: Sequence[Any] = range(6)) -> Any:
    """`Particles.track`, from the `columns` under these `keys`; None without a time and a place."""
    if not all(key in columns for key in keys[:4]):
        return None
    unknown = np.full(len(columns[keys[0]]), np.nan)
    return np.column_stack([columns.get(key, unknown) for key in keys]).astype(float)


def checked(
    label: object,
    offsets: NDArray[np.int64],
    a: NDArray[Any],
    z: NDArray[Any],
    mass: NDArray[np.float64],
    momentum: NDArray[np.float64],
) -> Particles:
    """`Particles`, if these numbers can describe any."""
    for name, values, least in (("mass number", a, 0), ("charge", z, -200)):
        if (odd := (values != np.round(values)) | (values < least) | (values > 500)).any():
            raise InputError(f"{label} has a particle with the {name} {values[odd][0]:g}")
    if (odd := np.where(a > 0, (z > a) | (z < 0), np.abs(z) > 2)).any():
        raise InputError(f"{label} has a nucleus with Z = {z[odd][0]:g} and A = {a[odd][0]:g}")
    if np.any((z != 0) & ~(mass > 0)):
        raise InputError(f"{label} has a charged particle with no mass")
    leeway = np.where(a > 1, 1.3, 3)  # A transport code may have a nucleon far off its mass shell.
    if (odd := (a > 0) & ~((a * MASS / leeway < mass) & (mass < a * MASS * leeway))).any():
        raise InputError(
            f"{label} has a particle with A = {a[odd][0]:g} and a mass of {mass[odd][0]:.4g} MeV: "
            "give masses in MeV or GeV, or leave them out"
        )
    if not (np.all(np.abs(momentum) < 1e18) and np.all(np.abs(mass) < 1e18)):
        raise InputError(f"{label} has a momentum too large to be one")
    return Particles(offsets, a.astype(np.int16), z.astype(np.int16), mass, momentum)


def identified(
    label: object,
    codes: NDArray[Any],
    z: NDArray[Any] | None = None,
    own: Mapping[int, int] | None = None,
) -> Any:
    """Each particle's mass number, its charge unless `z` is known, and its PDG code.

    `own` gives the PDG's code for those that a program has made up.
    """
    distinct, inverse = np.unique(codes, return_inverse=True)
    found = np.zeros((3, len(distinct)))
    for k, code in enumerate(map(int, distinct)):
        a, charge = _species(pdg := (own or {}).get(code, code))
        if (charge is None and z is None) or code != distinct[k]:
            raise InputError(f"{label} has a particle with {distinct[k]:.0f}, which is no PDG code")
        found[:, k] = a, charge or 0, 0 if charge is None else pdg
    a, charges, standard = found[:, inverse]
    return a, charges if z is None else z, standard.astype(np.int64)


def codes_of(particles: Particles) -> NDArray[np.int64]:
    """Each particle's PDG code. That of a nucleus is 10^9 + 10^4 Z + 10 A; 0 means unknown."""
    a, z = particles.a.astype(np.int64), particles.z.astype(np.int64)
    made = np.where(a == 1, 2112 + 100 * z, (10**9 + 10**4 * z + 10 * a) * (a > 0))
    return made if particles.pdg is None else np.where(particles.pdg != 0, particles.pdg, made)


@cache
def _species(code: int) -> tuple[int, Any]:
    from particle import pdgid

    return (code > 0 and pdgid.A(code)) or 0, pdgid.charge(code)


def with_masses(particles: Particles, mass: NDArray[Any]) -> Particles:
    """With this `mass` for the nucleons and nuclei. Other particles and hypernuclei keep theirs."""
    ordinary = particles.a > 0
    if particles.pdg is not None:
        ordinary &= particles.pdg < 1_010_000_000
    return particles._replace(mass=np.where(ordinary, mass, particles.mass))


def masses(a: NDArray[Any], z: NDArray[Any], codes: NDArray[Any] | None) -> NDArray[np.float64]:
    """In MeV: the measured ones of nuclei and, by their codes, of other charged particles."""
    others = 0 if codes is None else codes.astype(np.int64) * (z != 0)
    nuclei = 10**9 + 10**4 * z.clip(0, 999).astype(np.int64) + 10 * a.clip(0, 999).astype(np.int64)
    distinct, inverse = np.unique(np.where(a > 0, nuclei, others), return_inverse=True)
    return np.array([_mass(code) for code in distinct.tolist()], float)[inverse]


@cache
def _mass(code: int) -> float:
    if abs(code) > 10**9:
        z, a = abs(code) // 10**4 % 1000, abs(code) // 10 % 1000
        try:
            return z * _PROTON + (a - z) * _NEUTRON - Nuclide(z, a).binding_energy
        except KeyError:  # Its mass is not known.
            return a * (MASS if a < 5 else AMU)
    from particle import Particle

    found = Particle.findall(pdgid=code) if code else []
    return (found[0].mass or 0) if found else 0
