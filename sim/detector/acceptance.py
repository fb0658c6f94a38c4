"""A detector in the laboratory: which particles it sees, and which events it records."""

import math
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from impaqmd.checks import check_spelling, real, within
from impaqmd.errors import InputError
from impaqmd.sim.base.fragments import Fragments
from impaqmd.sim.base.particles import Frame, Particles
from impaqmd.sim.detector.observables import COLUMNS, Columns, observe

_DRAWS_PER_EVENT = 2**20


@dataclass(frozen=True, kw_only=True)
class Array:
    """One part of a detector. It sees a charged particle that meets all its conditions."""

    theta: tuple[float, float] = (0.0, 180.0)
    """Polar angles covered [degrees from the beam]."""
    phi: tuple[float, float] = (0.0, 360.0)
    """Azimuths covered [degrees]. The range may pass through 0, as (-30, 30) does."""
    charge: tuple[float, float] = (1, 200)
    """The smallest and the largest |Z| that it registers."""
    thresholds: dict[str, float] = field(default_factory=dict)
    """Least kinetic energy [MeV/u] by |Z|. Each holds from its Z up to the next one listed."""
    efficiency: float = 1.0
    """The chance that such a particle is registered."""

    def __post_init__(self) -> None:
        limits = {"theta": (0, 180), "phi": (-360, 360), "charge": (1, 200)}
        for name, (low, high) in limits.items():
            object.__setattr__(self, name, _range(name, getattr(self, name), low, high))
        table = _table("thresholds", self.thresholds)
        if not all(str(z).isdecimal() and int(z) > 0 for z in table):
            raise InputError("thresholds go by charge, as in thresholds = { 1 = 2.0, 3 = 4.5 }")
        thresholds = {
            str(int(z)): _least(f"the threshold of Z = {z}", table[z])
            for z in sorted(table, key=int)
        }
        object.__setattr__(self, "thresholds", thresholds)
        object.__setattr__(self, "efficiency", within("efficiency", self.efficiency, 0, 1))


@dataclass(frozen=True, kw_only=True)
class Detector:
    """Arrays around a fixed target, and a trigger.

    >>> ball = Detector(arrays=(Array(theta=(7, 176)),), trigger={"multiplicity": 4})
    >>> Detector.load(ball.as_dict()) == ball
    True
    """

    name: str = ""
    arrays: tuple[Array, ...] = field(default_factory=lambda: (Array(),))
    """Where several cover a particle, the most efficient one counts."""
    trigger: dict[str, float] = field(default_factory=dict)
    """An event is recorded if each of these observables, as seen, is at least its value."""

    def __post_init__(self) -> None:
        if not self.arrays:
            raise InputError("a detector needs at least one [[arrays]] table")
        table = _table("trigger", self.trigger, COLUMNS)
        trigger = {k: _least(f"the trigger on {k}", table[k]) for k in sorted(table)}
        object.__setattr__(self, "trigger", trigger)
        object.__setattr__(self, "arrays", tuple(self.arrays))
        object.__setattr__(self, "name", str(self.name))

    @classmethod
    def load(cls, source: "Detector | Mapping[str, Any] | str | PathLike[str]") -> "Detector":
        """From a TOML file, or from the same content as a mapping."""
        if isinstance(source, Detector):
            return source
        if not isinstance(source, Mapping):
            try:
                return cls.load(tomllib.loads(Path(source).read_text(encoding="utf-8-sig")))
            except OSError as error:
                raise InputError(f"cannot read the detector {source}: {error.strerror}") from None
            except ValueError as error:
                raise InputError(f"detector {source}: {error}") from None
        content = _table("a detector", source, [f.name for f in fields(cls)])
        arrays = content.pop("arrays", [])
        if not isinstance(arrays, list | tuple):
            raise InputError("write [[arrays]], with two brackets, above each array")
        keys = [f.name for f in fields(Array)]
        return cls(arrays=tuple(Array(**_table("an array", a, keys)) for a in arrays), **content)

    def as_dict(self) -> dict[str, Any]:
        """The whole description as plain JSON values, which `load` reads back."""
        arrays = [
            {key: list(x) if isinstance(x, tuple) else x for key, x in asdict(array).items()}
            for array in self.arrays
        ]
        return {"name": self.name, "arrays": arrays, "trigger": dict(self.trigger)}

    def see(
        self, particles: Particles, beam: Frame, seed: int, events: NDArray[np.int64]
    ) -> Particles:
        """What it registers of each event, turned to a random azimuth; still in the c.m. frame.

        The random numbers follow from the seed, the event's number and a particle's place in it.
        """
        from impaqmd.sim.base.streams import Purpose, first_uniforms  # Numba is slow to import.

        first, event = events.astype(np.int64) * _DRAWS_PER_EVENT, particles.event
        place = np.arange(len(event)) - particles.offsets[event] + 1
        draws = first_uniforms(seed, np.r_[first, first[event] + place], int(Purpose.DETECTOR))
        turned = particles.rotated(2 * np.pi * draws[: len(first)])
        return turned.where(draws[len(first) :] < self.chance(turned.boosted(beam.cm_rapidity)))

    def chance(self, lab: Particles) -> NDArray[np.float64]:
        """The chance of registering each particle, given its momentum in the laboratory."""
        px, py, pz = lab.momentum.T
        theta = np.degrees(np.arctan2(np.hypot(px, py), pz))
        phi = np.degrees(np.arctan2(py, px))
        z, energy = np.abs(lab.z), (lab.energy - lab.mass) / np.maximum(lab.a, 1)
        chance = np.zeros(len(z))
        for array in self.arrays:
            step = np.searchsorted([int(k) for k in array.thresholds], z, side="right")
            inside = (
                (array.theta[0] <= theta)
                & (theta <= array.theta[1])
                & ((phi - array.phi[0]) % 360 <= array.phi[1] - array.phi[0])
                & (array.charge[0] <= z)
                & (z <= array.charge[1])
                & (energy >= np.array([0, *array.thresholds.values()])[step])
            )
            chance = np.maximum(chance, array.efficiency * inside)
        return chance


def record(
    fragments: Fragments | Particles,
    beam: Frame | None,
    detector: Detector | None,
    *,
    seed: int,
    events: NDArray[np.int64],
    spectrum: bool = False,
    dtype: DTypeLike = np.float64,
) -> tuple[Columns, NDArray[np.bool_]]:
    """The observables of every event as `detector` sees it, and which events fire its trigger.

    Momenta are first rounded to `dtype`, as they are when stored, so that stored fragments give
    the very same numbers later.
    """
    particles = Particles.of(fragments)
    particles = particles._replace(momentum=particles.momentum.astype(dtype).astype(np.float64))
    if detector is not None:
        if beam is None:
            raise InputError("a detector needs the beam: add --projectile, --target and --energy")
        particles = detector.see(particles, beam, seed, events)
    columns = observe(particles, beam, spectrum=spectrum, dtype=dtype)
    fired = np.ones(particles.events, bool)
    for name, least in (detector.trigger if detector else {}).items():
        fired &= columns[name] >= least
    return columns, fired


def _table(name: str, table: Any, keys: Collection[str] | None = None) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise InputError(f"{name} must be a table of key = value, not {table!r}")
    if keys is not None:
        check_spelling(table, keys, f"key of {name}:")
    return dict(table)


def _least(name: str, value: Any) -> float:
    return within(name, real(name, value), 0, math.inf)


def _range(name: str, pair: Any, low: float, high: float) -> tuple[float, float]:
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise InputError(f"{name} must be a range such as [{low}, {high}], not {pair!r}")
    first, last = (within(f"each end of {name}", end, low, high) for end in pair)
    if first > last:
        raise InputError(f"{name} must name its lower end first, not {list(pair)}")
    return first, last
