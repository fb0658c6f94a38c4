"""Giving back the nucleons that a fragment has lost only because its nucleons are classical.

Packets obey no exclusion principle between collisions, so a nucleus boils off nucleons far faster
than a real one, and can sink below its own ground state. A fragment therefore takes back its
slowest lone neighbour, again and again,

- while its excitation is negative;
- while it is under `HOT` times its mixing, which is 1 where the two nuclei have fused in equal
  parts and 0 for a spectator, since such matter has been boiling ever since they met; and
- while it is under `COOL`, but then only nucleons that have never scattered.

The statistical decay then does the evaporating in their place. Their energy, momentum and angular
momentum come back with them, as if they had never left.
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
"""The most kinetic energy [MeV] that a nucleon can have got from the Fermi motion alone."""


@kernel
def give_back(found: Primaries, rules: Record, binding: Any) -> None:
    """Join lone nucleons to the fragments that are heavier than the light clusters."""
    for i in range(found.count):
        shared = rules.hot * get(found.mixing, i)
        while get(found.a, i) > LIGHT:
            heat = excitation(found, i, binding)
            if heat >= max(rules.cool, shared) * get(found.a, i):
                break
            best, least = -1, rules.slow
            for k in range(found.count):
                if get(found.a, k) == 1 and (
                    heat < shared * get(found.a, i) or get(found.tag, k) < 0
                ):
                    energy = relative_energy(found, i, k)
                    if energy < least:
                        best, least = k, energy
            if best < 0:
                break
            dr = get(found.r, i) - get(found.r, best)
            distance = max(math.sqrt(dot(dr, dr)), rules.radii[int(get(found.a, i))])
            coulomb = E2 * get(found.z, i) * get(found.z, best) / distance
            put(found.internal, i, get(found.internal, i) + coulomb)
            join(found, i, best)
