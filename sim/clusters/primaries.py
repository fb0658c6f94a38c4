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
    aligned_records,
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
    return aligned_records(_layout(np.float64 if double else np.float32), 1)[0]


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
        row = add(primaries, size, protons, r, p, kinetic + potential)
        put(primaries.spin, row, spin)
        put(primaries.mixing, row, 4 * share * (1 - share))
        return
    for k in range(size):
        i = get(members, k)
        charge = int(species_of(system, i) == PROTON)
        row = add(primaries, 1, charge, get(system.r, i), get(system.p, i), potential / size)
        put(primaries.tag, row, get(system.tag, i))
        put(primaries.freed, row, get(system.freed, i))


@kernel
def relative_energy(primaries: Primaries, i: int, k: int) -> float:
    """The kinetic energy of two fragments in their own frame [MeV]."""
    m_i, p_i = MASS * get(primaries.a, i), get(primaries.p, i)
    m_k, p_k = MASS * get(primaries.a, k), get(primaries.p, k)
    energy, p = total_energy(m_i, p_i) + total_energy(m_k, p_k), p_i + p_k
    return math.sqrt(energy * energy - dot(p, p)) - m_i - m_k


@kernel
def join(primaries: Primaries, i: int, k: int) -> None:
    """Make fragment k a part of fragment i. Their relative motion becomes heat and spin."""
    a_i, a_k = get(primaries.a, i), get(primaries.a, k)
    share, dr = a_k / (a_i + a_k), get(primaries.r, k) - get(primaries.r, i)
    orbit = cross(dr, (1 - share) * get(primaries.p, k) - share * get(primaries.p, i))
    heat = get(primaries.internal, k) + relative_energy(primaries, i, k)
    put(primaries.internal, i, get(primaries.internal, i) + heat)
    put(primaries.spin, i, get(primaries.spin, i) + get(primaries.spin, k) + orbit)
    put(primaries.r, i, get(primaries.r, i) + share * dr)
    put(primaries.p, i, get(primaries.p, i) + get(primaries.p, k))
    put(primaries.z, i, get(primaries.z, i) + get(primaries.z, k))
    put(primaries.a, i, a_i + a_k)
    put(primaries.a, k, 0.0)


@kernel
def close_gaps(primaries: Primaries) -> None:
    """Drop the rows that have joined others."""
    count, primaries.count = primaries.count, 0
    for k in range(count):
        if get(primaries.a, k) > 0:
            a, z, spin = int(get(primaries.a, k)), int(get(primaries.z, k)), get(primaries.spin, k)
            row = add(
                primaries,
                a,
                z,
                get(primaries.r, k),
                get(primaries.p, k),
                get(primaries.internal, k),
            )
            put(primaries.spin, row, spin)
