"""The geometric blur s, the flat core and the edge: their defaults and their ranges.

A spectrum can fix none of them. They are measured with our generator, by scripts/measure_blur.py:

    s    = (floor + slope x) (R / 10 fm)^-power - offset,
    core = core_floor + core_slope x + core_share r,
    edge = width (R / 10 fm)^-power (E / 100 MeV/u)^growth.

R is the radius of the whole reaction cross-section, and r [fm] the fitted kernel's own resolution
in b. x is the square root of 50 MeV/u over the beam energy E or, if that is not known, r itself.
The offset is 0 for a count that falls with b. Sums of momenta or energies, and rising observables,
show more of their fluctuations at the knee, and so need less blur. It is in fm or, if the energy is
not known, in units of r.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.response.geometry import REACH, Geometry

Kind = Literal["count", "sum", "rising"]

ENERGIES = (30.0, 400.0)
RADII = (6.7, 16.0)
"""Where they were measured [MeV/u, and fm of R]. Outside, the nearest value is used."""
_TYPICAL_ENERGY, _TYPICAL_RADIUS = 100.0, 10.0
_MOST_RESOLUTION = 1.6  # [fm]. By hand.
_BEYOND = 1.5
"""A range is this much wider outside where it was measured. By hand."""
_OPAQUE = 800.0
"""The edge widens as the nucleons' cross-section falls. By this energy [MeV/u], pion production has
brought that back to its size at the typical one. By hand."""
_EDGE_RANGE = (0.5, 0.2)
"""The shares by which the edge may be narrower and wider. By hand: they hold all runs that set the
blur, down to that of nuclei with a sharp surface."""


class Traits(NamedTuple):
    """What the laws take from a reconstruction."""

    energy: float | None
    radius: float | None
    """R [fm], if there is a scale."""
    resolution: float
    """r, in units of R."""
    kind: Kind


class Law(NamedTuple):
    """The coefficients of s and the core, and the 95% range of their common `change`."""

    floor: float
    slope: float
    power: float
    sum_offset: float
    rising_offset: float
    core_floor: float
    core_slope: float
    core_share: float
    error: float = 0.0
    rising_up: float = 0.0
    """The upper end for a rising observable, whose knee may hide a long tail."""

    def __call__(self, traits: Traits, change: Array | float = 0.0) -> Array:
        """s and the core [fm], if s^2 + r^2 and core^2 are larger by the share `change`."""
        radius = traits.radius or _TYPICAL_RADIUS
        r = min(traits.resolution * radius, _MOST_RESOLUTION)
        x = (50 / np.clip(traits.energy, *ENERGIES)) ** 0.5 if traits.energy else r
        size = np.clip(radius, *RADII) / _TYPICAL_RADIUS
        offset = {"count": 0.0, "sum": self.sum_offset, "rising": self.rising_offset}[traits.kind]
        offset *= 1 if traits.energy else r
        s = max((self.floor + self.slope * x) * size**-self.power - offset, 0)
        core = max(self.core_floor + self.core_slope * x + self.core_share * r, 0)
        squares = np.array([s**2 + change * (s**2 + r**2), core**2 * (1 + change)])
        return np.sqrt(squares.clip(0))


class EdgeLaw(NamedTuple):
    """The coefficients of the edge."""

    width: float
    power: float
    growth: float

    def __call__(self, energy: float | None, radius: float) -> float:
        alike = np.interp(
            energy or _TYPICAL_ENERGY, [*ENERGIES, _OPAQUE], [*ENERGIES, _TYPICAL_ENERGY]
        )
        size = np.clip(radius, *RADII) / _TYPICAL_RADIUS
        return float(self.width * size**-self.power * (alike / _TYPICAL_ENERGY) ** self.growth)


# By measure_blur.py.
WITH_ENERGY = Law(0.18, 0.48, 0.00, 0.17, 0.47, -0.54, 1.98, 1.83, 0.43, 1.38)
WITHOUT_ENERGY = Law(0.30, 0.33, 0.00, 0.16, 0.46, -1.85, 3.89, 0.00, 0.53, 3.02)
EDGE = EdgeLaw(1.18, 0.28, 0.16)


@dataclass(frozen=True, kw_only=True)
class Width:
    """A length and the ends of its 95% range, in fm, or in b_max if that is not known."""

    value: float
    low: float
    high: float
    origin: str
    """Where it comes from, in words."""


@dataclass(frozen=True, kw_only=True)
class Blur(Width):
    """The blur, with the core that goes with it."""

    extrapolated: bool = False
    """Whether the energy or the system lies outside those at which it was measured."""
    cores: Sequence[float] = (0.0, 0.0, 0.0)
    """For the blur's `value`, `low` and `high`."""


SHARP = Width(value=0.0, low=0.0, high=0.0, origin="a sharp disc")
Variants = dict[str, list[Geometry]]
"""For the blur and for the edge, if they have a range: the geometries at its two ends."""


def geometries(b_max: float | None, blur: Blur, edge: Width) -> tuple[Geometry, Variants]:
    """The geometry of a result, and its variants. All have one table of b."""
    b_max, (core, *cores) = b_max or 1.0, blur.cores
    usual = Geometry(b_max, blur.value, edge.value, core, b_max + REACH * edge.high)
    blurs = zip((blur.low, blur.high), cores, strict=True)
    variants = {
        "blur": [replace(usual, blur=s, core=radius) for s, radius in blurs],
        "edge": [replace(usual, edge=width) for width in (edge.low, edge.high)],
    }
    return usual, {name: ends for name, ends in variants.items() if ends[0] != ends[1]}


def measured_blur(traits: Traits) -> Blur:
    """The blur and the core for a reconstruction with these traits."""
    law = WITHOUT_ENERGY if traits.energy is None else WITH_ENERGY
    changes = np.array([0, -law.error, law.rising_up if traits.kind == "rising" else law.error])
    changes *= _BEYOND if _outside(traits) else 1
    found = np.array(
        [law(traits._replace(radius=radius), changes) / unit for radius, unit in _sizes(traits)]
    )
    (value, low, high), cores = np.array(
        [found[0, :, 0], found.min(axis=(0, 2)), found.max(axis=(0, 2))]
    ).T.tolist()
    origin = "measured with our generator, " + (
        f"for {traits.energy:g} MeV/u"
        if traits.energy
        else "at {:g} to {:g} MeV/u; give --energy to narrow it".format(*ENERGIES)
    )
    if outside := _outside(traits):
        origin += f". It is used beyond the {' and the '.join(outside)} where it was measured"
    return Blur(
        value=value, low=low, high=high, origin=origin, extrapolated=bool(outside), cores=cores
    )


def measured_edge(traits: Traits) -> Width:
    """The width over which reactions fade out."""
    found = [EDGE(traits.energy, radius) / unit for radius, unit in _sizes(traits)]
    down, up = np.multiply(_EDGE_RANGE, 1 if traits.energy and not _outside(traits) else _BEYOND)
    low, high = float(min(found) * (1 - down)), float(max(found) * (1 + up))
    return Width(value=found[0], low=low, high=high, origin="measured with our generator")


def _sizes(traits: Traits) -> list[tuple[float, float]]:
    """Each R [fm] that the system may have, the likeliest first, with the unit of b [fm]."""
    return [(traits.radius, 1.0)] if traits.radius else [(x, x) for x in (_TYPICAL_RADIUS, *RADII)]


def _outside(traits: Traits) -> list[str]:
    spans = (traits.energy, ENERGIES, "MeV/u"), (traits.radius, RADII, "fm of b_max")
    return [
        f"{low:g} to {high:g} {unit}"
        for value, (low, high), unit in spans
        if value is not None and not low <= value <= high
    ]
