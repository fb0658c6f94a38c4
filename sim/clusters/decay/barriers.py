"""The particles that a nucleus can emit, and the cross-sections for it to take them back.

They have the form of Dostrovsky, Fraenkel and Friedlander, Phys. Rev. 116, 683:

    e sigma(e) = pi R^2 c (e - V + beta)  for e > V,    V = k Z_j Z_d e^2 / R_c.

For neutrons V = 0, c = 0.76 + 2.2 A_d^(-1/3) and c beta = 2.12 A_d^(-2/3) - 0.05 MeV. For charged
particles beta = 0, and k < 1 lowers the barrier by as much as tunnelling does. The values of k and
c, and the radii of Furihata's generalised evaporation model, are taken as Geant4 has them. Only R_c
for A_j <= 4 is ours: 1.45 A_d^(1/3) + 1.0 fm for protons, and 1.3 fm more for the others.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import AMU, E2, HBAR
from impaqmd.jit import formula
from impaqmd.sim.base.lanes import Lanes, load
from impaqmd.sim.base.system import Record
from impaqmd.sim.clusters.decay.nuclides import MAX_A
from impaqmd.sim.clusters.masses import MAX_Z

_ISOTOPES = [(1,), (1, 2, 3), (3, 4, 6), (6, 7, 8, 9), (7, 8, 9, 10, 11), (9, 10, 11, 12, 13)]
_ISOTOPES += [(11, 12, 13, 14), (13, 14, 15), (15, 16, 17, 18)]
"""For each Z from 0 to 8, the A of the particles that are emitted."""
_PARTS = [(z, a) for z, masses in enumerate(_ISOTOPES) for a in masses]
PART_Z = np.array([z for z, _ in _PARTS])
PART_A = np.array([a for _, a in _PARTS])
CHANNELS = len(_PARTS)
"""There is one for each particle, and they fill a whole number of lanes."""
NEUTRON = _PARTS.index((0, 1))
PROTON = _PARTS.index((1, 1))
ALPHA = _PARTS.index((2, 4))

_CHARGES = (10, 20, 30, 50, 70)
"""The daughter's Z at which Dostrovsky's k, and c less 1, are listed below."""
_K_PROTON = (0.42, 0.58, 0.68, 0.77, 0.80)
_K_ALPHA = (0.68, 0.82, 0.91, 0.97, 0.98)
_C_PROTON = (0.50, 0.28, 0.20, 0.15, 0.10)
_C_ALPHA = (0.10, 0.10, 0.10, 0.08, 0.06)


def _by_size(nucleon: Any, light: Any, heavy: Any) -> NDArray[np.float64]:
    """For each channel, the value for nucleons, for A up to 4, or for heavier particles."""
    return np.where(PART_A == 1, nucleon, np.where(PART_A <= 4, light, heavy))


def _contact(rest: NDArray[np.int64]) -> NDArray[np.float64]:
    """The sum of the half-density radii [fm]."""
    d, j = np.cbrt(rest), np.cbrt(PART_A)
    return 1.12 * (d + j) - 0.86 * (1 / d + 1 / j)


def radius(rest: NDArray[np.int64]) -> NDArray[np.float64]:
    """R [fm] of each channel, for daughters of `rest` nucleons."""
    d = np.cbrt(rest)
    return _by_size(1.5 * d, 1.5 * (d + np.cbrt(PART_A)), _contact(rest) + 2.85)


def tabulate() -> dict[str, Any]:
    """The fields of `chain.tables` for the cross-sections, indexed [parent's Z or A, channel]."""
    charge = (np.arange(MAX_Z + 1)[:, None] - PART_Z).clip(0)
    k_p, k_alpha, c_p, c_alpha = (
        np.interp(charge, _CHARGES, values) for values in (_K_PROTON, _K_ALPHA, _C_PROTON, _C_ALPHA)
    )
    hydrogen, helium = PART_Z == 1, (PART_Z == 2) & (PART_A <= 4)
    k = np.select([hydrogen, helium], [k_p + 0.06 * (PART_A - 1), k_alpha + 0.06 * (PART_A - 4)], 1)
    c = np.select([hydrogen, helium], [1 + c_p / PART_A, 1 + c_alpha * 4 / PART_A], 1)

    a = np.arange(MAX_A + 1)[:, None]
    rest = (a - PART_A).clip(1)
    d = np.cbrt(rest)
    c_neutron = np.where(PART_Z == 0, 0.76 + 2.2 / d, 1.0)
    area = c_neutron * AMU * PART_A * rest / (PART_A + rest) * radius(rest) ** 2 / (np.pi * HBAR**2)
    # Each pair counts once, under its lighter part. Two equal masses are met in either order.
    area *= (1 + np.sign(a - 2 * PART_A)) / 2
    fields = {
        "charges": k * PART_Z * charge * E2,
        "nearness": 1 / _by_size(1.45 * d + 1.0, 1.45 * d + 2.3, _contact(rest) + 3.75),
        "attraction": c,
        "area": area,
        "beta": np.where(PART_Z == 0, (2.12 / d**2 - 0.05).clip(0) / c_neutron, 0.0),
    }
    return {name: value.astype(np.float32) for name, value in fields.items()}


@formula
def height(tables: Record, z: int, a: int, j: int) -> float:
    """V [MeV] of channel j, for the parent (z, a)."""
    return np.float64(tables.charges[z, j] * tables.nearness[a, j])


@formula
def heights(tables: Record, z: int, a: int, j: int) -> Lanes:
    """`height` for the lanes of channels from j on."""
    return load(tables.charges[z], j) * load(tables.nearness[a], j)


@formula
def areas(tables: Record, z: int, a: int, j: int) -> Lanes:
    """mu c R^2 / (pi hbar^2) [1/MeV] for the lanes of channels from j on."""
    return load(tables.attraction[z], j) * load(tables.area[a], j)
