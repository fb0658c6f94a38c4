"""The geometric blur s, the flat core and the edge: their defaults and their ranges.

A spectrum can fix none of them. They are measured with our generator, by scripts/measure_blur.py:

    s    = floor + slope min(x, 1) - offset,
    core = core_floor + core_slope x + core_share r - core_flat f + core_offset,
    edge = width (E / 100 MeV/u)^growth.

r [fm] is the fitted kernel's own resolution in b, and f says how flat that kernel already is toward
b = 0. x is the square root of 50 MeV/u over the beam energy E. In the core, E is that of a
symmetric system with the same energy for each nucleon in the centre of mass, if the nuclei are
known. If E is not known, r stands for x and for min(x, 1).
The offsets are for sums and rising observables, which show more of their fluctuations at the knee.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.kernel.geometry import REACH, Geometry

Kind = Literal["count", "sum", "rising"]

ENERGIES = (30.0, 400.0)  # [MeV/u], where the laws were measured. Outside, the nearest is used.
RADII = (6.7, 16.0)  # Radii R [fm] of the cross-section, for which they were set or tested.
_ORIGIN = "measured with our generator"
_BEYOND = 1.5  # A range is this much wider outside where it was measured. By hand.
_LEAST_SYMMETRIC = 20.0  # [MeV/u]. The lowest symmetric energy of a measured system.
_TYPICAL_ENERGY = 100.0  # [MeV/u]. It stands in for an unknown one in the edge.
_TYPICAL_RADIUS = 10.0  # [fm]. It stands in for R if there is no scale.
MOST_RESOLUTION = 1.6  # [fm]. The laws are not carried to a wider kernel. By hand.
_COUNT_SPREAD = 1.0  # [fm^2], the least s^2 + r^2 of a count, whose sharp kernel gives no surer s.
_FULL_CORE = 3.2
"""A multiplicity levels off where the nuclei break up fully, which a spectrum does not show. So the
range of a count's core reaches this far [fm], up to 400 MeV/u. Set on the blur's runs."""
_CORE_DOUBT = 5.0
"""How far slow nuclei fuse differs between models whose spectra look alike. So the range of core^2
is this length [fm] times the core, either way. Set on the blur's runs."""
_OPAQUE = 800.0
"""The edge widens as the nucleons' cross-section falls. By this energy [MeV/u], pion production has
brought that back to its size at the typical one. By hand."""
_EDGE_RANGE = (0.3, 0.5)  # Shares down and up. Set on the blur's runs.


class Traits(NamedTuple):
    """What the laws take from a reconstruction."""

    energy: float | None
    radius: float | None  # R [fm], if there is a scale.
    resolution: float  # r, in units of R.
    kind: Kind
    flatness: float = 0.0  # f: log of r at half the usual b, over the 2 r of a parabola in b.
    symmetry: float | None = None  # 4 Ap At / (Ap + At)^2, if the nuclei are known.


class Law(NamedTuple):
    """The coefficients of s and the core, and the 95% range of the `change` of s."""

    floor: float
    slope: float
    sum_offset: float
    rising_offset: float
    core_floor: float
    core_slope: float
    core_share: float
    core_flat: float
    core_offset: float
    error: float = 0.0
    rising_up: float = 0.0  # The upper end for a rising observable, whose knee may hide a tail.

    def __call__(self, traits: Traits, change: Array | float = 0.0) -> Array:
        """s and the core [fm], if s^2 + r^2 is larger by the share `change`."""
        r = min(traits.resolution * (traits.radius or _TYPICAL_RADIUS), MOST_RESOLUTION)
        offset = {"count": 0.0, "sum": self.sum_offset, "rising": self.rising_offset}[traits.kind]
        if traits.energy:
            x = min(50 / min(traits.energy, ENERGIES[1]), 1) ** 0.5
            lowest = _LEAST_SYMMETRIC if traits.symmetry else ENERGIES[0]
            core_x = (50 / max(traits.energy * (traits.symmetry or 1), lowest)) ** 0.5
        else:
            x, core_x, offset = r, r, offset * r  # This law's offset is in units of r, not in fm.
        s = max(self.floor + self.slope * x - offset, 0)
        core = self.core_floor + self.core_slope * core_x + self.core_share * r
        core -= self.core_flat * traits.flatness
        spread = s**2 + r**2
        if traits.kind != "count":
            core += self.core_offset
        else:
            spread = max(spread, _COUNT_SPREAD)
        s = np.sqrt(np.maximum(s**2 + change * spread, 0))
        return np.array(np.broadcast_arrays(s, max(core, 0)))

    def with_ranges(self, traits: Traits, widening: float = 1.0) -> Array:
        """s and the core in two rows, each with its value and the two ends of its range [fm]."""
        up = self.rising_up if traits.kind == "rising" else self.error
        s, core = self(traits, widening * np.array([0, -self.error, up]))
        core = np.sqrt((core**2 + _CORE_DOUBT * core * [0, -1, 1]).clip(0))
        if traits.energy and traits.kind == "count":
            core[2] = max(
                core[2], np.interp(traits.energy, [ENERGIES[1], _OPAQUE], [_FULL_CORE, 0])
            )
        return np.array([s, core])


class EdgeLaw(NamedTuple):
    """The coefficients of the edge [fm]."""

    width: float
    growth: float

    def __call__(self, energy: float | None) -> float:
        energy = energy or _TYPICAL_ENERGY
        alike = np.interp(energy, [*ENERGIES, _OPAQUE], [*ENERGIES, _TYPICAL_ENERGY])
        return float(self.width * (alike / _TYPICAL_ENERGY) ** self.growth)


# Measured by scripts/measure_blur.py, but for the last, which was set by hand.
WITH_NUCLEI = Law(0.34, 0.34, 0.14, 0.26, -4.85, 6.81, 0.90, 0.81, 0.79, 0.35, 1.13)
WITH_ENERGY = Law(0.33, 0.36, 0.16, 0.29, -3.07, 3.38, 2.90, 0.95, 0.52, 0.33, 1.53)
EDGE = EdgeLaw(0.94, 0.10)
WITHOUT_ENERGY = Law(0.30, 0.33, 0.16, 0.46, -1.85, 3.89, 0.00, 0.00, 0.00, 0.53, 3.02)


@dataclass(frozen=True, kw_only=True)
class Width:
    """A length and the ends of its 95% range, in fm, or in b_max if that is not known."""

    value: float
    low: float
    high: float
    origin: str  # Where it comes from, in words.


@dataclass(frozen=True, kw_only=True)
class Blur(Width):
    """The blur, with the core that goes with it."""

    extrapolated: bool = False  # Whether it is used beyond the energies or sizes it was set on.
    cores: Sequence[float] = (0.0, 0.0, 0.0)  # For the blur's `value`, `low` and `high`.


SHARP = Width(value=0.0, low=0.0, high=0.0, origin="a sharp disc")
Variants = dict[str, list[Geometry]]  # At the two ends of the range of the blur, and of the edge.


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
    law = WITHOUT_ENERGY
    if traits.energy:
        law = WITH_NUCLEI if traits.symmetry else WITH_ENERGY
    radii, outside = _radii(traits), _ranges_exceeded(traits)
    widening = _BEYOND if outside else 1
    lengths = np.array(  # Shape (possible radii, 2: blur and core, 3: value, low and high).
        [law.with_ranges(traits._replace(radius=r), widening) / unit for r, unit in radii]
    )
    ends = [lengths[0, :, 0], lengths.min(axis=(0, 2)), lengths.max(axis=(0, 2))]
    (value, low, high), cores = np.transpose(ends).tolist()
    origin = f"{_ORIGIN}, at {ENERGIES[0]:g} to {ENERGIES[1]:g} MeV/u; give --energy to narrow it"
    if traits.energy:
        origin = f"{_ORIGIN}, for {np.clip(traits.energy, *ENERGIES):g} MeV/u"
    if traits.energy and not traits.symmetry and cores[0]:
        origin += "; give --projectile and --target to narrow it"
    if outside:
        origin += f". It is used beyond the {' and the '.join(outside)} where it was measured"
    return Blur(
        value=value, low=low, high=high, origin=origin, extrapolated=bool(outside), cores=cores
    )


def measured_edge(traits: Traits) -> Width:
    widths = [EDGE(traits.energy) / unit for _, unit in _radii(traits)]
    measured = traits.energy and not _ranges_exceeded(traits)
    down, up = np.multiply(_EDGE_RANGE, 1 if measured else _BEYOND)
    low, high = float(min(widths) * (1 - down)), float(max(widths) * (1 + up))
    return Width(value=widths[0], low=low, high=high, origin=_ORIGIN)


def _radii(traits: Traits) -> list[tuple[float, float]]:
    """Each R [fm] that the system may have, the likeliest first, with the unit of b [fm]."""
    return [(traits.radius, 1.0)] if traits.radius else [(x, x) for x in (_TYPICAL_RADIUS, *RADII)]


def _ranges_exceeded(traits: Traits) -> list[str]:
    """The ranges of the measurement that a system lies outside of, in words."""
    spans = (traits.energy, ENERGIES, "MeV/u"), (traits.radius, RADII, "fm of b_max")
    return [
        f"{low:g} to {high:g} {unit}"
        for value, (low, high), unit in spans
        if value is not None and not low <= value <= high
    ]
