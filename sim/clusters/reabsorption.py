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
SLOW, DRIFT = 30.0, 3.0
"""The most kinetic energy [MeV/u] that a lost nucleon has from the Fermi motion, and that a lost
piece has from the Coulomb force."""
_SPECTATOR = 0.5
"""The mixing under which a piece comes from one nucleus."""


@kernel
def _slowest(found: Primaries, rules: Record, i: int, heat: float, fused: float) -> int:
    """The neighbour that fragment i takes back, or -1. Both energies are in MeV/u."""
    best, least, a = -1, math.inf, get(found.a, i)
    for k in range(found.count):
        size = get(found.a, k)
        if size == 1:
            lost, limit = heat < fused or get(found.tag, k) < 0, rules.slow
        else:
            lost, limit = heat < 0 or get(found.mixing, k) < _SPECTATOR, rules.drift
        if lost and size > 0 and k != i:
            energy = relative_energy(found, i, k) * (1 / size + 1 / a)
            if energy < min(least, limit):
                best, least = k, energy
    return best


@kernel
def give_back(found: Primaries, rules: Record, binding: Any) -> None:
    """Join what they have lost to the fragments that are heavier than the light clusters."""
    for i in range(found.count):
        fused = rules.hot * get(found.mixing, i)
        while get(found.a, i) > LIGHT:
            heat = excitation(found, i, binding) / get(found.a, i)
            k = _slowest(found, rules, i, heat, fused) if heat < max(rules.cool, fused) else -1
            if k < 0:
                break
            dr = get(found.r, i) - get(found.r, k)
            distance = max(math.sqrt(dot(dr, dr)), rules.radii[int(get(found.a, i))])
            coulomb = E2 * get(found.z, i) * get(found.z, k) / distance
            put(found.internal, i, get(found.internal, i) + coulomb)
            join(found, i, k)
