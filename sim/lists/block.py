"""What every reader of particle lists gives, and the pieces that several of them need."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.setup.beam import Beam

FrameName = Literal["lab", "cm", "nn", "projectile"]
BLOCK_PARTICLES = 2**16
BLOCK_EVENTS = 2**12
MOST_PARTICLES = 10**6
"""In one event."""
GEV = 1000.0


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

    nuclei: tuple[tuple[int, int], tuple[int, int]] | None = None
    """(Z, A) of the projectile and of the target."""
    energy: float | None = None
    """MeV/u."""
    frame: FrameName | None = None


class Block(NamedTuple):
    """Whole events. Their momenta are still in the file's frame."""

    particles: Particles
    columns: dict[str, NDArray[Any]]
    """What the file has for each event, such as b."""
    stated: Stated = Stated()


class ListedEvent(NamedTuple):
    """One event of a text file, not yet parsed."""

    lines: list[str]
    line: int
    """The number of the first of them."""
    b: float | None
    stated: Stated = Stated()


class Lines:
    """A file's lines, counted so that a message can point at one."""

    def __init__(self, file: Iterable[str], label: object) -> None:
        self._file, self.label, self.number = iter(file), label, 0

    def __iter__(self) -> Iterator[str]:
        """The lines that are not blank."""
        for line in self._file:
            self.number += 1
            if line.strip():
                yield line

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


def _gathered(events: Iterable[ListedEvent]) -> Iterator[list[ListedEvent]]:
    """Events of one collision, in groups that are worth a call to the parser."""
    group, size = list[ListedEvent](), 0
    for event in events:
        full = size >= BLOCK_PARTICLES or len(group) >= BLOCK_EVENTS
        if group and (full or event.stated != group[0].stated):
            yield group
            group, size = [], 0
        group.append(event)
        size += len(event.lines)
    if group:
        yield group


def _parsed(group: Sequence[ListedEvent], columns: Sequence[int], label: object) -> NDArray[Any]:
    """These columns of all the group's particles; shape (columns, particles)."""

    def table(lines: list[str]) -> NDArray[Any] | None:
        if not lines:
            return np.empty((len(columns), 0))
        try:
            values = np.loadtxt(lines, usecols=columns, comments=None, ndmin=2).T
        except ValueError:
            return None
        sound = values.shape[1] == len(lines) and np.all(np.abs(values) < 1e15)
        return values if sound else None

    if (values := table([line for event in group for line in event.lines])) is not None:
        return values
    event = next(event for event in group if table(event.lines) is None)
    k = next(k for k, line in enumerate(event.lines) if table([line]) is None)
    raise InputError(
        f"{label}, line {event.line + k}: expected a particle, with {max(columns) + 1} numbers "
        f"or more, not {' '.join(event.lines[k].split())[:60]!r}"
    )


def blocks(
    events: Iterable[ListedEvent],
    label: object,
    columns: Sequence[int],
    identify: Callable[..., Any] | None = None,
    last: int = 0,
) -> Iterator[Block]:
    """`columns` are those of mass, px, py and pz [GeV], and then what `identify` needs.

    It gives A and Z. By default it takes a PDG code, and a charge if there is one.
    A line must reach the column `last`, which shows that none of these is cut short.
    """
    for group in _gathered(events):
        mass, px, py, pz, *codes, _ = _parsed(group, [*columns, last], label)
        a, z = identify(*codes) if identify else identified(label, *codes)
        offsets = np.cumsum([0, *(len(event.lines) for event in group)])
        b = [event.b for event in group if event.b is not None]
        if 0 < len(b) < len(group) or min(b, default=0) < 0:
            raise InputError(
                f"{label} lacks the impact parameter of some events, or has one below 0"
            )
        particles = checked(label, offsets, a, z, mass * GEV, np.column_stack([px, py, pz]) * GEV)
        yield Block(particles, {"b": np.array(b)} if b else {}, group[0].stated)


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
    if (odd := (a > 0) & ((z > a) | (z < 0))).any():
        raise InputError(f"{label} has a nucleus with Z = {z[odd][0]:g} and A = {a[odd][0]:g}")
    if np.any((z != 0) & (mass <= 0)):
        raise InputError(f"{label} has a charged particle with no mass")
    if (odd := (a > 0) & ((mass < 0.3 * a * MASS) | (mass > 3 * a * MASS))).any():
        raise InputError(
            f"{label} has a particle with A = {a[odd][0]:g} and a mass of {mass[odd][0]:.4g} MeV: "
            "give masses in MeV or GeV, or leave them out"
        )
    if not np.all(np.abs(momentum) < 1e18):
        raise InputError(f"{label} has a momentum too large to be one")
    return Particles(offsets, a.astype(np.int16), z.astype(np.int16), mass, momentum)


def identified(label: object, codes: NDArray[Any], z: NDArray[Any] | None = None) -> Any:
    """The mass number and the charge that each PDG code stands for, unless `z` is known."""
    from particle import pdgid

    distinct, inverse = np.unique(codes, return_inverse=True)
    found = np.zeros((2, len(distinct)))
    for k, code in enumerate(map(int, distinct)):
        charge = pdgid.charge(code) if z is None else 0
        if charge is None or code != distinct[k]:
            raise InputError(f"{label} has a particle with {distinct[k]:.0f}, which is no PDG code")
        found[:, k] = (code > 0 and pdgid.A(code)) or 0, charge
    return found[0, inverse], found[1, inverse] if z is None else z
