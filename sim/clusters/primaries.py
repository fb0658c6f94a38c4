"""The primary fragments of one event: what the transport leaves, before anything decays.

A fragment's `internal` energy is measured from its nucleons at rest and far apart, so that its
excitation is `internal` + B, with B the measured binding energy. Its `spin` is the angular momentum
of its nucleons about their centre of mass.
"""

import math
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from impaqmd.constants import MASS
from impaqmd.jit import formula, kernel
from impaqmd.sim.base.kinematics import total_energy
from impaqmd.sim.base.lanes import WIDTH, Triple, cross, dot, get, put, triple
from impaqmd.sim.base.system import (
    FIELD_SLOTS,
    NEUTRON,
    PROTON,
    Record,
    System,
    aligned,
    clear,
    layout,
    species_of,
)
from impaqmd.sim.transport.potential import potential_energy

Primaries: TypeAlias = Any

LIGHT = 4
"""The largest A of a light cluster, which has no bound excited state."""


@cache
def _layout(real: type) -> np.dtype:
    vector, scalar = (real, (3, FIELD_SLOTS)), (real, FIELD_SLOTS)
    return layout(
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
    )


def allocate(double: bool) -> Primaries:
    """Room for the fragments of one event."""
    return aligned(_layout(np.float64 if double else np.float32), 1)[0]


@formula
def excitation(found: Primaries, k: int, binding: Any) -> float:
    """E* [MeV] of fragment k. It is negative where the force binds more strongly than nature."""
    z = int(get(found.z, k))
    return get(found.internal, k) + binding[z, int(get(found.a, k)) - z]


@kernel
def add(found: Primaries, a: int, z: int, r: Triple, p: Triple, internal: float) -> int:
    """Add a fragment without spin, and return its row."""
    k, found.count = found.count, found.count + 1
    put(found.a, k, a)
    put(found.z, k, z)
    put(found.r, k, r)
    put(found.p, k, p)
    put(found.spin, k, 0.0)
    put(found.internal, k, internal)
    put(found.mixing, k, 0.0)
    return k


@kernel
def add_group(
    found: Primaries, system: System, size: int, part: System, field: Record, rules: Record
) -> None:
    """Add the first `size` nucleons of `system.order` as one fragment, or singly if they are few.

    Their potential energy is found in `part`, with no other nucleon near.
    """
    members, protons, share, potential = system.order, 0, 0.0, 0.0
    r, p, free = triple(0.0, 0.0, 0.0), triple(0.0, 0.0, 0.0), 0.0
    for k in range(size):
        i = get(members, k)
        q = species_of(system, i)
        protons += q == PROTON
        share += (i - get(system.start, q) < get(rules.projectile, q)) / size
        r, p = r + get(system.r, i) * (1 / size), p + get(system.p, i)
        free += total_energy(MASS, get(system.p, i))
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
            spin += cross(get(system.r, i) - r, get(system.p, i))
        potential = potential_energy(part, field, None)
    if size >= max(rules.smallest, 2):
        kinetic = math.sqrt(free * free - dot(p, p)) - size * MASS
        row = add(found, size, protons, r, p, kinetic + potential)
        put(found.spin, row, spin)
        put(found.mixing, row, 4 * share * (1 - share))
        return
    for k in range(size):
        i = get(members, k)
        charge = int(species_of(system, i) == PROTON)
        row = add(found, 1, charge, get(system.r, i), get(system.p, i), potential / size)
        put(found.tag, row, get(system.tag, i))
        put(found.freed, row, get(system.freed, i))


@kernel
def relative_energy(found: Primaries, i: int, k: int) -> float:
    """The kinetic energy of two fragments in their own frame [MeV]."""
    m_i, m_k, p_i, p_k = (
        MASS * get(found.a, i),
        MASS * get(found.a, k),
        get(found.p, i),
        get(found.p, k),
    )
    energy, p = total_energy(m_i, p_i) + total_energy(m_k, p_k), p_i + p_k
    return math.sqrt(energy * energy - dot(p, p)) - m_i - m_k


@kernel
def join(found: Primaries, i: int, k: int) -> None:
    """Make fragment k a part of fragment i. Their relative motion becomes heat and spin."""
    a_i, a_k = get(found.a, i), get(found.a, k)
    share, dr = a_k / (a_i + a_k), get(found.r, k) - get(found.r, i)
    orbit = cross(dr, (1 - share) * get(found.p, k) - share * get(found.p, i))
    heat = get(found.internal, k) + relative_energy(found, i, k)
    put(found.internal, i, get(found.internal, i) + heat)
    put(found.spin, i, get(found.spin, i) + get(found.spin, k) + orbit)
    put(found.r, i, get(found.r, i) + share * dr)
    put(found.p, i, get(found.p, i) + get(found.p, k))
    put(found.z, i, get(found.z, i) + get(found.z, k))
    put(found.a, i, a_i + a_k)
    put(found.a, k, 0.0)


@kernel
def close_gaps(found: Primaries) -> None:
    """Drop the rows that have joined others."""
    count, found.count = found.count, 0
    for k in range(count):
        if get(found.a, k) > 0:
            a, z, spin = int(get(found.a, k)), int(get(found.z, k)), get(found.spin, k)
            row = add(found, a, z, get(found.r, k), get(found.p, k), get(found.internal, k))
            put(found.spin, row, spin)
