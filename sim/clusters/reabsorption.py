"""Giving back what a fragment has lost only because its nucleons are classical.

Packets obey no exclusion principle between collisions, so a nucleus boils off nucleons far faster
than a real one, can sink below its own ground state, and now and then drops a piece of itself. A
fragment therefore takes back its slowest neighbour, again and again,

- while its excitation is negative;
- while it is under `HOT` times its mixing, which is 1 where the two nuclei have fused in equal
  parts and 0 for a spectator, since such matter has been boiling ever since they met; and
- while it is under `COOL`, but then only nucleons that have never scattered, and pieces of a
  spectator.

Their energy, momentum and angular momentum come back with them, as if they had never left. The
statistical decay then does the evaporating in their place.
"""

import math
from typing import Any

from impaqmd.constants import E2
from impaqmd.jit import kernel
from impaqmd.sim.base.lanes import dot, get, put
from impaqmd.sim.base.system import Record
from impaqmd.sim.clusters.primaries import LIGHT, Primaries, excitation, join, relative_energy

COOL = 2.0
"""The excitation [MeV/u] up to which unscattered nucleons are taken back."""
HOT = 6.0
"""The excitation [MeV/u] up to which a fused source takes back any slow nucleon."""
SLOW = 30.0
"""The most kinetic energy [MeV] that a lost nucleon has from the Fermi motion."""
DRIFT = 3.0
"""The most kinetic energy [MeV/u] that a lost piece has from the Coulomb force."""
_SPECTATOR = 0.5
"""The mixing under which a piece comes from one nucleus."""


@kernel
def _lost_neighbour(primaries: Primaries, rules: Record, i: int, heat: float, fused: float) -> int:
    """The neighbour that fragment i takes back, or -1. Both energies are in MeV/u."""
    best, least, a = -1, math.inf, get(primaries.a, i)
    for k in range(primaries.count):
        size = get(primaries.a, k)
        if size == 1:
            lost, limit = heat < fused or get(primaries.tag, k) < 0, rules.slow
        else:
            lost, limit = heat < 0 or get(primaries.mixing, k) < _SPECTATOR, rules.drift
        if lost and size > 0 and k != i:
            energy = relative_energy(primaries, i, k) * (1 / size + 1 / a)
            if energy < min(least, limit):
                best, least = k, energy
    return best


@kernel
def give_back(primaries: Primaries, rules: Record, binding: Any) -> None:
    """Join what they have lost to the fragments that are heavier than the light clusters."""
    for i in range(primaries.count):
        fused = rules.hot * get(primaries.mixing, i)
        while get(primaries.a, i) > LIGHT:
            heat = excitation(primaries, i, binding) / get(primaries.a, i)
            if not heat < max(rules.cool, fused):
                break
            k = _lost_neighbour(primaries, rules, i, heat, fused)
            if k < 0:
                break
            dr = get(primaries.r, i) - get(primaries.r, k)
            distance = max(math.sqrt(dot(dr, dr)), rules.radii[int(get(primaries.a, i))])
            coulomb = E2 * get(primaries.z, i) * get(primaries.z, k) / distance
            put(primaries.internal, i, get(primaries.internal, i) + coulomb)
            join(primaries, i, k)
