"""What every stage of the decay knows of a nucleus: its thresholds, level density and rotation.

The level density is that of a Fermi gas that rotates as a rigid sphere:

    rho ~ exp(2 sqrt(a U)),    U = E - delta E / sqrt(E^2 + delta^2),    E = E* - J^2 / (2 I),

with I = (2/5) m A R^2 and R = 1.2 A^(1/3) fm. The pairing energy delta is `pairing` / sqrt(A) for
each of Z and N that is even. In a hot nucleus U is the usual E - delta. In a cool one it leaves
room for the low levels.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import AMU, HBAR
from impaqmd.jit import Record, formula, kernel
from impaqmd.sim.base.lanes import Lanes, sqrt
from impaqmd.sim.clusters import masses
from impaqmd.sim.clusters.masses import MAX_N, MAX_Z, binding_energies

MAX_A = MAX_Z + MAX_N
LEVEL_DENSITY = 1 / 11  # The level density parameter a for each nucleon [1/MeV].
CLOSED = 1e6  # An energy that no nucleus has [MeV]: the threshold of a channel that does not exist.

_LAST_ACTINIDE = 103  # Above this Z, a nucleus outside the mass table fissions even when cold.
STAYS = 0  # The fate of a bound ground state. A positive fate is what it must shed, as 8 Z + A.
FISSIONS = -1  # The fate of a ground state that falls in two.
RADIATES = -1.0  # In place of a spin: the nucleus is in a known level that ends in photons.


class Nucleus(NamedTuple):
    """A hot nucleus, with its excitation [MeV] and spin [hbar]."""

    z: int
    a: int
    excitation: float
    spin: float


class Split(NamedTuple):
    """A decay in two: the `part` that leaves, the `kinetic` energy of the two, the rest's `spin`.

    The rest keeps whatever energy is left. A part without nucleons means that nothing leaves.
    """

    part: Nucleus
    kinetic: float
    spin: float


NO_SPLIT = Split(Nucleus(0, 0, 0.0, 0.0), 0.0, 0.0)  # Where none of a stage's channels is open.


@formula
def energy_released(tables: Record, parent: Nucleus, z: int, a: int) -> float:
    """E* - S [MeV]: the energy that is free when (z, a) and the rest are in their ground states."""
    binding, n = tables.binding, parent.a - parent.z
    parts = binding[z, a - z] + binding[parent.z - z, n - (a - z)]
    return parent.excitation + (parts - binding[parent.z, n])


@formula
def mass_of(tables: Record, nucleus: Nucleus) -> float:
    """In MeV, with the excitation."""
    return masses.ground_mass(tables.binding, nucleus.z, nucleus.a) + nucleus.excitation


@kernel
def pick(weights: NDArray[np.float32], target: float) -> tuple[int, float]:
    """The entry in which the running sum passes `target`, and what is left of `target` there.

    It is never an entry of weight zero, unless all are.
    """
    last = 0
    for k in range(len(weights)):
        if weights[k] > 0:
            last = k
            if target < weights[k]:
                break
            target -= weights[k]
    return last, target


@formula
def rotational_energy(tables: Record, nucleus: Nucleus) -> float:
    """In MeV."""
    return nucleus.spin**2 / (2 * tables.inertia[nucleus.a])


@formula
def back_shift(energy: Lanes, delta: Lanes) -> Lanes:
    """U for a positive E, in MeV, for numbers or lanes."""
    return energy - delta * energy / sqrt(energy * energy + delta * delta)


@formula
def entropy_at(tables: Record, nucleus: Nucleus, energy: float) -> float:
    """2 sqrt(a U) of this nuclide, where E is `energy`."""
    evens = 2 - nucleus.z % 2 - (nucleus.a - nucleus.z) % 2
    delta = evens * tables.pairing * tables.gap[nucleus.a]
    heat = back_shift(energy, delta) if energy > 0 else 0.0
    return 2 * math.sqrt(LEVEL_DENSITY * nucleus.a * heat)


def inertia(a: Any) -> Any:
    """The moment of inertia of a rigid sphere [hbar^2/MeV]."""
    return 0.4 * AMU * 1.2**2 * a ** (5 / 3) / HBAR**2


def separation(z: int, a: int) -> NDArray[np.float64]:
    """The energy [MeV] that it costs to take (z, a) from each nucleus, indexed [Z, N]."""
    binding, n = binding_energies(), a - z
    cost = np.full_like(binding, CLOSED)
    cost[z:, n:] = binding[z:, n:] - binding[: MAX_Z + 1 - z, : MAX_N + 1 - n] - binding[z, n]
    cost[z, n] = CLOSED
    return cost


def tabulate() -> dict[str, Any]:
    z, n = masses.chart()
    in_table = np.isfinite(masses.measured_binding())
    # A nucleus outside the mass table sheds the kind of nucleon of which it has too many.
    rich = (n > in_table.argmax(axis=1)[:, None]) | (z == 0)
    fate = np.where(rich, 1, 8 + 1).astype(np.int8)  # a neutron, or a proton
    fate[_LAST_ACTINIDE + 1 :, 1:] = FISSIONS
    fate[in_table] = STAYS
    threshold = np.full(in_table.shape, CLOSED)
    # Later entries win: one nucleon leaves if it can, and otherwise two leave together.
    for part_z, part_a in ((1, 3), (1, 2), (2, 4), (2, 2), (0, 2), (1, 1), (0, 1)):
        cost = separation(part_z, part_a)
        threshold = np.minimum(threshold, cost)
        unbound = in_table & (cost < 0)
        if part_a > 2:  # from tellurium up, the barrier holds an alpha particle for long
            unbound &= z < 50
        fate[unbound] = 8 * part_z + part_a
    a = np.arange(MAX_A + 1.0)
    return {
        "binding": binding_energies(),
        "fate": fate,
        # A nucleus with no more excitation than this can only emit photons.
        "threshold": np.where(fate == STAYS, threshold.clip(0), -CLOSED).astype(np.float32),
        "gap": 1 / np.sqrt(a.clip(1)),  # delta over `pairing`
        "inertia": inertia(a.clip(1)),
        "cube_root": np.cbrt(a),
    }
