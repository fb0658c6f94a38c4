"""Fission over a saddle point (Bohr and Wheeler, Phys. Rev. 56, 426):

    Gamma_f rho = [(C - 1) e^C + 1] / (4 pi a_f),    C = 2 sqrt(a_f X),
    X = E* - B_f - J^2 / (2 I_saddle),               B_f = B_drop + W exp(-E* / 18.5 MeV).

Pairing scales a_f by U(X) / X, as in `evaporation.py`. W is the binding that shells add to the
ground state, and fades with heat. The drop's barrier is Barashenkov's, in terms of the fissility
x = 0.019653 (Z^2 / A) / (1 - 1.7826 ((N - Z) / A)^2):

    B_drop = 17.9439 A^(2/3) MeV * (0.38 (0.75 - x) if x <= 2/3, else 0.83 (1 - x)^3).

The saddle is longer than the sphere, so that spin lowers the barrier. With y = 1 - x its moment of
inertia is 1 + 7 y / 6 + 1409 y^2 / 360 times the sphere's, up to 3.5 times for a long neck.

The masses are Gaussian about A / 2. In a cool actinide the heavy part is near A = 139 instead. The
parts share Z and the heat in proportion to their mass, and their mean kinetic energy is Viola's
(Phys. Rev. C 31, 1550): 0.755 Z_1 Z_2 / (A_1^(1/3) + A_2^(1/3)) + 7.3 MeV.
"""

import math
from typing import Any

import numpy as np

from impaqmd.jit import Record, formula, kernel
from impaqmd.sim.base.kinematics import normal_pair
from impaqmd.sim.base.streams import Stream, uniform
from impaqmd.sim.clusters.decay.nuclides import CLOSED, Nucleus, Split, energy_released, entropy_at
from impaqmd.sim.clusters.masses import binding_energies, chart, liquid_drop

SADDLE_DENSITY = 1.02  # a_f / a. The saddle has more surface than the sphere, and so more levels.
SHELL_DAMPING = 18.5  # The excitation [MeV] over which shell effects fall by a factor e.
_BUSINARO_GALLONE = 0.396  # Under this fissility a drop has no saddle for equal parts.
_ACTINIDES = (226, 257)  # The masses A that split unequally when they are cool.
_HEAVY_PEAK = 139.0  # The mean A of their heavy part, which the shells near 132Sn fix.
_HEAVY_WIDTH = 5.6  # The standard deviation of that A.
_HALF_UNEQUAL = 45.0  # The excitation [MeV] at which half of their splits are still unequal.
_CHARGE_WIDTH = 0.6  # The standard deviation of a part's Z at a given A.
_ENERGY_WIDTH = 0.065  # The standard deviation of the kinetic energy, over its mean.
_SCISSION_INERTIA = 2.2  # The moment of inertia of two touching halves over the sphere's.


def tabulate() -> dict[str, Any]:
    """The fields of `chain.tables` for fission, indexed [Z, N]."""
    z, n = chart()
    a = (z + n).clip(1)
    surface = (1 - 1.7826 * ((n - z) / a) ** 2).clip(0.1)
    y = (1 - 0.019653 * z**2 / (a * surface)).clip(0)
    barrier = 17.9439 * np.cbrt(a) ** 2 * np.where(y >= 1 / 3, 0.38 * (y - 0.25), 0.83 * y**3)
    fields = {
        "drop_barrier": np.where((y < 1 - _BUSINARO_GALLONE) & (surface > 0.5), barrier, CLOSED),
        "shell": (binding_energies() - liquid_drop()).clip(-15, 15),
        "saddle_inertia": (1 + 7 / 6 * y + 1409 / 360 * y**2).clip(max=3.5),
    }
    return {name: value.astype(np.float32) for name, value in fields.items()}


@kernel
def width(tables: Record, parent: Nucleus, entropy: float) -> float:
    """Gamma_f [MeV], where `entropy` is the parent's 2 sqrt(a U)."""
    z, n = parent.z, parent.a - parent.z
    if tables.drop_barrier[z, n] >= CLOSED:
        return 0.0
    shell = tables.shell[z, n] * math.exp(-parent.excitation / SHELL_DAMPING)
    turning = parent.spin**2 / (2 * tables.inertia[parent.a] * tables.saddle_inertia[z, n])
    barrier = max(tables.drop_barrier[z, n] + shell, 0.0)
    heat = parent.excitation - barrier - turning
    if heat < 1e-3:
        return 0.0
    c = math.sqrt(SADDLE_DENSITY) * entropy_at(tables, parent, heat)
    a_f = c * c / (4 * heat)
    growth = math.exp(min(c - entropy, 200.0))
    return max((c - 1) * growth + math.exp(-entropy), 0.0) / (4 * math.pi * a_f)


@formula
def _round_between(x: float, low: int, high: int) -> int:
    return min(max(math.floor(x + 0.5), low), high)


@kernel
def divide(tables: Record, stream: Stream, parent: Nucleus) -> Split:
    """Draw the two parts, and their kinetic energy."""
    z, a, excitation, spin = parent
    for_mass, for_charge = normal_pair(stream)
    mass = 0.5 * a + for_mass * 0.8 * math.exp(2.1386 + 0.00553 * min(excitation, 200.0))
    unequal = 0.5 ** ((excitation / _HALF_UNEQUAL) ** 2)
    if _ACTINIDES[0] <= a <= _ACTINIDES[1] and uniform(stream) < unequal:
        mass = _HEAVY_PEAK + for_mass * _HEAVY_WIDTH
    a_1 = _round_between(mass, 1, a - 1)
    charge = z * a_1 / a + _CHARGE_WIDTH * for_charge
    z_1 = _round_between(charge, max(a_1 - (a - z), 0), min(a_1, z))
    viola = 0.755 * z_1 * (z - z_1) / (tables.cube_root[a_1] + tables.cube_root[a - a_1]) + 7.3
    energy = max(energy_released(tables, parent, z_1, a_1), 0.0)
    kinetic = min(viola * max(1 + _ENERGY_WIDTH * normal_pair(stream)[0], 0.0), energy)
    omega = spin / (_SCISSION_INERTIA * tables.inertia[a])
    part = Nucleus(z_1, a_1, (energy - kinetic) * a_1 / a, omega * tables.inertia[a_1])
    return Split(part, kinetic, omega * tables.inertia[a - a_1])
