"""The last steps of a chain, where no channel is open above its barrier.

A neutron, proton or alpha particle can still reach the daughter's ground state. It competes with
photons, whose width Gamma_gamma hardly changes along the chart:

    Gamma = P D / (2 pi),    P = exp(-4 eta [acos(sqrt(y)) - sqrt(y (1 - y))]),    y = e / V.

P is Gamow's chance to tunnel through a Coulomb barrier V, eta is Sommerfeld's parameter, and D is
the spacing of the parent's levels of one spin and parity, from Bethe's formula.

A ground state that is unbound, or outside the mass table, sheds what `tables.fate` names.
"""

import math

from impaqmd.constants import AMU, E2, HBAR
from impaqmd.jit import formula, kernel
from impaqmd.sim.base.streams import Stream, uniform
from impaqmd.sim.base.system import Record
from impaqmd.sim.clusters.decay.barriers import ALPHA, NEUTRON, PART_A, PART_Z, PROTON
from impaqmd.sim.clusters.decay.nuclides import (
    LEVEL_DENSITY,
    Nucleus,
    Split,
    energy_released,
    no_split,
    rotational_energy,
)

PHOTON_WIDTH = 1e-7
"""A typical radiative width near the particle threshold [MeV]."""


@formula
def _penetrability(tables: Record, parent: Nucleus, z: int, a: int, energy: float) -> float:
    """Gamow's P, with the barrier at 1.5 (A_d^(1/3) + A_j^(1/3)) fm."""
    rest, charges = parent.a - a, z * (parent.z - z) * E2
    barrier = charges / (1.5 * (tables.cube_root[rest] + tables.cube_root[a]))
    if energy >= barrier:
        return 1.0
    y = energy / barrier
    eta = charges / HBAR * math.sqrt(AMU * a * rest / (2 * parent.a * energy))
    return math.exp(-4 * eta * (math.acos(math.sqrt(y)) - math.sqrt(y * (1 - y))))


@formula
def _spacing(tables: Record, a: int, entropy: float) -> float:
    """D [MeV] of the levels of spin 1/2 and one parity, where `entropy` is 2 sqrt(a U)."""
    s = max(entropy, 4.0)  # the formula fails for the first few levels
    temperature = s / (2 * LEVEL_DENSITY * a)
    variance = tables.inertia[a] * temperature  # of the spin's projection
    return 12 * temperature * (s * variance) * math.sqrt(s * variance) * math.exp(-s)


@kernel
def tunnel(tables: Record, stream: Stream, parent: Nucleus, entropy: float) -> Split:
    """Emit a particle to the daughter's ground state, unless photons win."""
    chosen, summed = no_split(), 0.0
    spinning = rotational_energy(tables, parent)
    for j in (NEUTRON, PROTON, ALPHA):
        z, a = PART_Z[j], PART_A[j]
        if z <= parent.z and a - z <= parent.a - parent.z and a < parent.a:
            energy = energy_released(tables, parent, z, a) - spinning
            if energy > 0:
                chance = _penetrability(tables, parent, z, a, energy)
                summed += chance
                if uniform(stream) * summed < chance:
                    chosen = Split(Nucleus(z, a, 0.0, 0.0), energy, parent.spin)
    if summed > 0:
        width = summed * _spacing(tables, parent.a, entropy) / (2 * math.pi)
        if uniform(stream) * (width + PHOTON_WIDTH) < width:
            return chosen
    return no_split()


@kernel
def shed(tables: Record, stream: Stream, parent: Nucleus, fate: int) -> Split:
    """Emit the particle that `fate` names, even where the energy does not suffice.

    The rest is then left with a negative excitation, so that the books still balance.
    """
    z, a = fate // 8, fate % 8
    energy = max(energy_released(tables, parent, z, a), 0.0)
    inside = 0.0
    if a == 2:  # two nucleons that leave together move apart with a share of the energy
        inside = energy * uniform(stream)
    elif parent.a > 2 and (parent.z == 0 or parent.z == parent.a):  # all have a share
        energy *= 1 - uniform(stream) ** (1 / (parent.a - 2))
    return Split(Nucleus(z, a, inside, 0.0), energy - inside, 0.0)
