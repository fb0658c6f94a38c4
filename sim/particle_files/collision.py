"""The beam and the frame of a file's events, from what it states and what the user adds."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.nuclide import Nuclide
from impaqmd.sim.detector.acceptance import species
from impaqmd.sim.settings import FrameName, ParticleInput
from impaqmd.sim.setup.beam import Beam

BEAM_OPTIONS = "--projectile, --target, --energy and --frame"
_BEAM_SPREAD = 0.01  # The share by which a generator may spread the energy of one beam.
_LAST_ELEMENT = 118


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
    """What is said of a collision. None stands for what is not."""

    projectile: Nuclide | None = None
    target: Nuclide | None = None
    energy: float | None = None  # MeV/u
    frame: FrameName | None = None
    boost: float = 0.0  # Takes the file's rapidities to `frame`, if its own frame has no name.
    is_aligned: bool = True  # Whether the format puts b along x, or else gives its angle.

    @classmethod
    def by_rapidities(
        cls, projectile: Nuclide, target: Nuclide, y_projectile: float, y_target: float
    ) -> "Stated":
        """From the two nuclei as they move in the file's frame."""
        ap, at, gap = projectile.a, target.a, y_projectile - y_target
        if min(ap, at) <= 0 or not 1e-3 < gap < 23:  # No such beam exists.
            return cls()
        momentum = ap * math.sinh(y_projectile) + at * math.sinh(y_target)
        energy = ap * math.cosh(y_projectile) + at * math.cosh(y_target)
        frames: dict[FrameName, float] = {
            "lab": y_target,
            "nn": (y_projectile + y_target) / 2,
            "cm": math.atanh(momentum / energy),
            "projectile": y_projectile,
        }
        frame = min(frames, key=lambda name: round(abs(frames[name]), 4))
        return cls(projectile, target, beam_energy(gap), frame, -round(float(frames[frame]), 6))

    @classmethod
    def by_settings(cls, settings: Mapping[str, Any], frame: FrameName) -> "Stated":
        """The inverse of `settings`, for particles that we have stored in `frame`."""
        projectile, target = (_nuclide(settings.get(name)) for name in ("projectile", "target"))
        stated = cls(projectile, target, settings.get("energy"), frame)
        return stated if stated.beam else stated._replace(frame=settings.get("frame"))

    @property
    def beam(self) -> AnyBeam | None:
        """The beam, if all of it is said, and the frame too."""
        if self.projectile and self.target and self.energy is not None and self.frame:
            return AnyBeam(self.projectile, self.target, float(self.energy))
        return None

    @property
    def to_cm(self) -> float:
        """What takes the file's rapidities to the centre-of-mass frame; 0 without a beam."""
        return self.boost + self.beam.to_cm(self.frame) if self.beam and self.frame else 0.0

    @property
    def nucleons(self) -> int | None:
        return self.projectile.a + self.target.a if self.projectile and self.target else None

    def settings(self) -> dict[str, Any]:
        nuclei = {"projectile": _name(self.projectile), "target": _name(self.target)}
        return nuclei | {"energy": self.energy, "frame": self.frame}

    def check_alike(self, other: "Stated", event: str) -> None:
        """Refuse an `event` of this collision among those of another beam or frame."""
        ours, theirs = ((x.energy or 0, x.boost) for x in (self, other))
        is_alike = self[:2] == other[:2] and self.frame == other.frame
        if not (is_alike and np.allclose(ours, theirs, rtol=_BEAM_SPREAD, atol=_BEAM_SPREAD)):
            raise InputError(f"different beams or frames begin at {event}: observe each alone")

    def completed_by(self, options: ParticleInput) -> "Stated":
        """With what the user adds, who may repeat what is stated but not contradict it."""
        given: dict[str, Any] = {name: getattr(options, name) for name in self.settings()}
        given = {name: value for name, value in given.items() if value is not None}
        for name in given.keys() & {"projectile", "target"}:
            given[name] = Nuclide.named(given[name])
        whole = self._replace(**given)
        is_symmetric = whole.projectile and whole.target and whole.projectile.a == whole.target.a
        for name, stated in self.settings().items():
            if (chosen := whole.settings()[name]) is None and given:
                raise InputError(f"the file does not state its {name}: add --{name}")
            if stated in (None, chosen) or (is_symmetric and {chosen, stated} == {"cm", "nn"}):
                continue
            if name != "energy" or not math.isclose(chosen, stated, rel_tol=_BEAM_SPREAD):
                raise InputError(f"--{name} is {chosen}, but the file states {stated}")
        return whole


def beam_energy(rapidity: float) -> float:
    """The kinetic energy [MeV/u] of a beam of this rapidity."""
    return float(f"{MASS * (math.cosh(rapidity) - 1):.6g}")


def _name(nuclide: Nuclide | None) -> str | None:
    """A file may state any beam, such as an antiproton."""
    if nuclide is None:
        return None
    return str(nuclide) if 0 < nuclide.z <= _LAST_ELEMENT else f"Z = {nuclide.z}, A = {nuclide.a}"


def _nuclide(name: str | None) -> Nuclide | None:
    if not name:
        return None
    if match := re.fullmatch(r"Z = (-?\d+), A = (\d+)", name):
        return Nuclide(int(match[1]), int(match[2]))
    z, a = species(name)  # Its mass need not be known.
    return Nuclide(z, a) if z and a else Nuclide.named(name)
