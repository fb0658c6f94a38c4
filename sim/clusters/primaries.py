"""The primary fragments of one event: what the transport leaves, before anything decays.

They are the groups of nucleons that a minimum spanning tree links in r and p. A fragment's
`internal` energy is measured from its nucleons at rest and far apart, so that its excitation is
`internal` + B, with B the measured binding energy. Its `spin` is that of its nucleons' motion.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from impaqmd.constants import MASS
from impaqmd.jit import Record, formula, kernel, records
from impaqmd.sim.base import lanes
from impaqmd.sim.base.kinematics import total_energy
from impaqmd.sim.base.lanes import WIDTH, Triple, blocks, dot, get, load, put, triple
from impaqmd.sim.base.system import FIELD_SLOTS, NEUTRON, PROTON, STOP, System, clear, species_of
from impaqmd.sim.transport.formation import cluster_mean, cluster_of
from impaqmd.sim.transport.skyrme import potential_energy

Primaries: TypeAlias = Any

LIGHT = 4  # The largest A of a light cluster, which has no bound excited state.


def allocate(double: bool) -> Primaries:
    """Room for the fragments of one event."""
    real = np.float64 if double else np.float32
    vector, scalar = (real, (3, FIELD_SLOTS)), (real, FIELD_SLOTS)
    return records(
        1,
        a=scalar,  # zero for a row that has joined another
        z=scalar,
        r=vector,
        p=vector,
        spin=vector,  # MeV fm
        internal=scalar,
        tag=scalar,  # of a lone nucleon, as in a `System`
        freed=scalar,
        mixing=scalar,  # 4 x (1 - x), where a share x of its nucleons is the projectile's
        # Scratch space.
        v=vector,
        order=(np.int32, FIELD_SLOTS),
        links=(np.uint16, (FIELD_SLOTS, FIELD_SLOTS // WIDTH)),
        count=(np.int64, ()),
    )[0]


@formula
def excitation(primaries: Primaries, k: int, binding: Any) -> float:
    """E* [MeV] of fragment k. It is negative where the force binds more strongly than nature."""
    z = int(get(primaries.z, k))
    return get(primaries.internal, k) + binding[z, int(get(primaries.a, k)) - z]


@kernel
def add(primaries: Primaries, a: int, z: int, r: Triple, p: Triple, internal: float) -> int:
    """Add a fragment without spin, and return its row."""
    k, primaries.count = primaries.count, primaries.count + 1
    put(primaries.a, k, a)
    put(primaries.z, k, z)
    put(primaries.r, k, r)
    put(primaries.p, k, p)
    put(primaries.spin, k, 0.0)
    put(primaries.internal, k, internal)
    put(primaries.mixing, k, 0.0)
    return k


@kernel
def add_group(
    primaries: Primaries, system: System, size: int, part: System, field: Record, rules: Record
) -> None:
    """Add the first `size` nucleons of `system.order` as one fragment.

    If they are few, add the lone nucleons and the light clusters among them. Their potential energy
    is found in `part`, with no other nucleon near.
    """
    members, protons, share, potential = system.order, lanes.whole(0), 0.0, 0.0
    r, p, free = triple(0.0, 0.0, 0.0), triple(0.0, 0.0, 0.0), 0.0
    for k in range(size):
        i = get(members, k)
        q = species_of(system, i)
        protons += q == PROTON
        share += (i - get(system.start, q) < get(rules.projectile, q)) / size
        r, p = r + get(system.r, i) * (1 / size), p + get(system.p, i)
        free += total_energy(MASS, get(system.p, i))
        potential += get(system.frozen, i)
    spin = triple(0.0, 0.0, 0.0)
    if size > 1:
        clear(part, protons, size - protons)
        slots = (0, part.start[NEUTRON])
        for k in range(size):
            i = get(members, k)
            neutron = species_of(system, i)
            slot, slots = slots[neutron], (slots[0] + 1 - neutron, slots[1] + neutron)
            put(part.r, slot, get(system.r, i))
            put(part.p, slot, get(system.p, i))
            spin += lanes.cross(get(system.r, i) - r, get(system.p, i))
        potential += potential_energy(part, field, None)
    if size >= max(rules.smallest, 2):
        kinetic = math.sqrt(free * free - dot(p, p)) - size * MASS
        row = add(primaries, size, protons, r, p, kinetic + potential)
        put(primaries.spin, row, spin)
        put(primaries.mixing, row, 4 * share * (1 - share))
        return
    for k in range(size):
        i = get(members, k)
        lowest, z, a = cluster_of(system, i)
        if i == lowest:
            centre = cluster_mean(system, i, system.r)
            row = add(primaries, a, z, centre, a * get(system.p, i), potential * a / size)
            put(primaries.tag, row, get(system.tag, i))
            put(primaries.freed, row, get(system.freed, i))


@kernel
def find_groups(
    system: System, part: System, field: Record, rules: Record, primaries: Primaries
) -> None:
    """Fill `primaries` with the groups. Those under `rules.smallest` are taken apart."""
    r, p, free, members = system.r, system.p, system.well, system.order
    primaries.count = 0
    for i in range(system.start[STOP]):
        put(free, i, i < get(system.end, species_of(system, i)))
    for seed in range(system.start[STOP]):
        if get(free, seed) == 0:
            continue
        put(free, seed, 0.0)
        put(members, 0, seed)
        size, done = 1, 0
        while done < size:
            i, done = get(members, done), done + 1
            mate = get(system.mate, i)
            if get(free, mate) != 0:  # A light cluster stays together.
                put(free, mate, 0.0)
                put(members, size, mate)
                size += 1
            for j in blocks(0, system.start[STOP]):
                dr, dp = get(r, i) - load(r, j), get(p, i) - load(p, j)
                neutrons = species_of(system, i) + species_of(system, j)
                near = dot(dr, dr) <= get(rules.radii2, neutrons)
                linked = near & (dot(dp, dp) <= rules.momentum2)
                for k in lanes.marked_slots(lanes.bits(linked & (load(free, j) != 0.0)), j):
                    put(free, k, 0.0)
                    put(members, size, k)
                    size += 1
        add_group(primaries, system, size, part, field, rules)
