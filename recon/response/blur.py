"""The geometric blur s: its default and its range. A spectrum can fix neither.

Both are measured with our generator, by scripts/measure_blur.py. The best blur follows

    s = (floor + slope x) (b_max / 10 fm)^-power - share r,   and at least 0,

where r [fm] is the fitted kernel's own resolution in b, and x is 50 MeV/u over the beam energy or,
if that is not known, r. The share is 0 for a count that falls with b. Sums of momenta or energies,
and rising observables, show more of their fluctuations at the knee, and so need less blur.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from impaqmd.recon.response.kernel import Kernel

Kind = Literal["count", "sum", "rising"]

ENERGIES = (30.0, 500.0)
RADII = (6.8, 14.0)
"""Where it was measured [MeV/u, and fm of b_max]. Outside, the nearest value is used."""
_TYPICAL_RADIUS = 10.0  # [fm]. By hand.
_MOST_RESOLUTION = 2.0  # [fm]. By hand.
_BEYOND = 1.5
"""The range is this much wider outside where it was measured. By hand."""


class Law(NamedTuple):
    """The coefficients of s, and its 95% range as changes of s^2 in units of s^2 + r^2."""

    floor: float
    slope: float
    power: float
    sum_share: float
    rising_share: float
    down: float = 0.0
    up: float = 0.0
    rising_up: float = 0.0
    """In place of `up`, for a rising observable: its knee may hide a long tail."""

    def __call__(self, energy: float | None, b_max: float, resolution: float, kind: Kind) -> float:
        r = min(resolution, _MOST_RESOLUTION)
        x = r if energy is None else 50 / np.clip(energy, *ENERGIES)
        size = (np.clip(b_max, *RADII) / _TYPICAL_RADIUS) ** -self.power
        share = {"count": 0.0, "sum": self.sum_share, "rising": self.rising_share}[kind]
        return float(max((self.floor + self.slope * x) * size - share * r, 0))


WITH_ENERGY = Law(0.39, 0.24, 0.60, 0.29, 0.47, 0.19, 0.44, 1.94)  # By measure_blur.py.
WITHOUT_ENERGY = Law(0.40, 0.22, 0.58, 0.43, 0.62, 0.24, 0.56, 2.78)  # Likewise.


@dataclass(frozen=True, kw_only=True)
class Blur:
    """The blur and the ends of its 95% range, in fm, or in b_max if that is not known."""

    value: float
    low: float
    high: float
    origin: str
    """Where it comes from, in words."""
    extrapolated: bool = False
    """Whether the energy or the system lies outside those at which it was measured."""


def traits(kernel: Kernel, *, rising: bool) -> tuple[float, Kind]:
    """What the blur takes from a kernel: r in units of b_max, and its first observable's kind."""
    kind: Kind = "rising" if rising else "count" if kernel.integer[0] else "sum"
    return kernel.resolution(0.2), kind


def measured_blur(resolution: float, kind: Kind, energy: float | None, b_max: float | None) -> Blur:
    """The blur for a kernel with these `traits`, at `energy` [MeV/u] and `b_max` [fm]."""
    outside = [
        f"{low:g} to {high:g} {unit}"
        for value, (low, high), unit in ((energy, ENERGIES, "MeV/u"), (b_max, RADII, "fm of b_max"))
        if value is not None and not low <= value <= high
    ]
    law, widening = WITHOUT_ENERGY if energy is None else WITH_ENERGY, _BEYOND if outside else 1
    found = []
    for radius in [b_max] if b_max else [_TYPICAL_RADIUS, *RADII]:
        s = law(energy, radius, resolution * radius, kind)
        up = law.rising_up if kind == "rising" else law.up
        changes = widening * np.array([0, -law.down, up]) * (s**2 + (resolution * radius) ** 2)
        found.append(np.sqrt(np.maximum(s**2 + changes, 0)) / (1 if b_max else radius))
    origin = "measured with our generator, " + (
        f"for {energy:g} MeV/u"
        if energy
        else "at {:g} to {:g} MeV/u; give --energy to narrow it".format(*ENERGIES)
    )
    if outside:
        origin += f". It is used beyond the {' and the '.join(outside)} where it was measured"
    value, low, high = map(float, (found[0][0], np.min(found), np.max(found)))
    return Blur(value=value, low=low, high=high, origin=origin, extrapolated=bool(outside))
