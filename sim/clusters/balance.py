"""From fragments at the hand-over to fragments far apart, with the energy that the collision had.

1. A light cluster has no excited state, and gives the energy that its forming sets free to its
   nearest neighbour: as heat to a heavier fragment, and otherwise as their relative motion. A
   fragment that lies below its ground state takes what it lacks from the same motion.
2. The fragments follow their Coulomb forces until they are far apart.
3. They get their measured masses. One factor on all kinetic and excitation energies, near 1, then
   makes up for the transport's equal nucleon masses, its error of integration, and the nuclear
   force that still acted between fragments.
"""

import math
from typing import Any

from impaqmd.constants import E2, MASS
from impaqmd.jit import kernel
from impaqmd.sim.base.kinematics import boost, two_body_momentum
from impaqmd.sim.base.lanes import WIDTH, blocks, dot, get, load, maximum, put, sqrt, store, zeros
from impaqmd.sim.base.system import Record
from impaqmd.sim.clusters.masses import ground_mass
from impaqmd.sim.clusters.primaries import LIGHT, Primaries, excitation, relative_energy

_FLIGHT = (10.0, 20.0, 40.0, 80.0, 160.0, 320.0, 640.0, 1280.0)
"""The steps of the Coulomb flight [fm/c]."""
_NEAREST = 3.0
"""Within this distance [fm] two fragments overlap, and their force falls to zero."""


@kernel
def _nearest_fragment(primaries: Primaries, i: int, radii: Any) -> int:
    """The other fragment whose surface is nearest."""
    best, least = -1, math.inf
    for k in range(primaries.count):
        dr = get(primaries.r, k) - get(primaries.r, i)
        distance = math.sqrt(dot(dr, dr)) - radii[int(get(primaries.a, k))]
        if k != i and distance < least:
            best, least = k, distance
    return best


@kernel
def _push_apart(primaries: Primaries, i: int, k: int, energy: float) -> None:
    """Add `energy` to the relative motion of two fragments, along its present direction."""
    m_i, m_k = MASS * get(primaries.a, i), MASS * get(primaries.a, k)
    kinetic, p = relative_energy(primaries, i, k), get(primaries.p, i) + get(primaries.p, k)
    q = boost(get(primaries.p, i), m_i, -1.0 * p, m_i + m_k + kinetic)
    kinetic = max(kinetic + energy, 0.0)
    q *= two_body_momentum(kinetic, m_i, m_k) / math.sqrt(dot(q, q) + 1e-12)
    q = boost(q, m_i, p, m_i + m_k + kinetic)
    put(primaries.p, i, q)
    put(primaries.p, k, p - q)


@kernel
def pass_on_excitation(primaries: Primaries, rules: Record, binding: Any) -> None:
    """Put the fragments that cannot keep their excitation in their ground states."""
    for i in range(primaries.count):
        energy = excitation(primaries, i, binding)
        if energy < 0 or (energy > 0 and get(primaries.a, i) < rules.smallest):
            put(primaries.internal, i, get(primaries.internal, i) - energy)
            k = _nearest_fragment(primaries, i, rules.radii)
            if k >= 0 and energy > 0 and get(primaries.a, k) > LIGHT:
                put(primaries.internal, k, get(primaries.internal, k) + energy)
            elif k >= 0:
                _push_apart(primaries, i, k, energy)


@kernel
def fly_apart(primaries: Primaries) -> None:
    """Follow the fragments in each other's Coulomb field, until little of it is left."""
    r, p, count = primaries.r, primaries.p, primaries.count
    for k in range(count, count + WIDTH):  # The last block is filled up with neutrons.
        put(primaries.z, k, 0.0)
        put(primaries.a, k, 1.0)
    before = 0.0
    for dt in _FLIGHT:
        for j in blocks(0, count):
            mass = MASS * load(primaries.a, j)
            speed = 0.5 * (before + dt) / sqrt(mass * mass + dot(load(p, j), load(p, j)))
            store(r, j, load(r, j) + speed * load(p, j))
        for j in blocks(0, count):
            field = zeros(r)
            for k in range(count):
                if get(primaries.z, k) > 0:
                    dr = load(r, j) - get(r, k)
                    inverse = 1.0 / sqrt(maximum(dot(dr, dr), _NEAREST**2))
                    field += dr * (get(primaries.z, k) * inverse * inverse * inverse)
            store(p, j, load(p, j) + field * (E2 * dt * load(primaries.z, j)))
        before = dt


@kernel
def energy_scale(primaries: Primaries, binding: Any, wanted: float) -> float:
    """The factor on every p^2 and every excitation that makes the total energy `wanted`."""
    scale = 1.0
    for _ in range(3):  # Newton's method, on a function that is nearly straight
        excess, slope = -wanted, 1e-9
        for k in range(primaries.count):
            heat = max(excitation(primaries, k, binding), 0.0)
            p2 = dot(get(primaries.p, k), get(primaries.p, k))
            z, a = int(get(primaries.z, k)), int(get(primaries.a, k))
            mass = ground_mass(binding, z, a) + scale * heat
            energy = math.sqrt(mass * mass + scale * p2)
            excess, slope = excess + energy, slope + (mass * heat + 0.5 * p2) / energy
        scale = max(scale - excess / slope, 0.0)
    return scale
