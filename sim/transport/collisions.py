"""Elastic nucleon-nucleon collisions, by Bertsch's criterion of closest approach.

A pair with total momentum P and invariant mass sqrt(s) collides if pi d^2 < sigma, where d is its
distance of closest approach in its own frame. The new direction follows dsigma/dt ~ exp(B t).
With a momentum-dependent force the relative momentum q is then rescaled until H is as before.
Last comes Pauli blocking. A successful collision gives both nucleons a new tag.
"""

import math

from impaqmd.constants import MASS
from impaqmd.jit import formula, kernel
from impaqmd.sim.base.batch import Batch
from impaqmd.sim.base.box import nearest_image
from impaqmd.sim.base.lanes import WIDTH, Triple, components, dot, get, put, triple
from impaqmd.sim.base.streams import Stream, uniform
from impaqmd.sim.base.system import BUCKETS, SLOTS, Record, System, species_of
from impaqmd.sim.transport.crosssections import MOMENTUM_STEP, look_up, touching_distance2
from impaqmd.sim.transport.encounters import (
    collision_point,
    course,
    next_encounter,
    search,
    search_again,
)
from impaqmd.sim.transport.pauli import occupation
from impaqmd.sim.transport.potential import find_overlaps, momentum_energy

_ENERGY_TOLERANCE = 0.05
"""MeV for one collision, with a momentum-dependent force."""
_ITERATIONS = 8
"""The most tries to restore the energy, after which the collision is undone."""


@formula
def _point_of(system: System, i: int) -> Triple:
    return collision_point(get(system.r, i), get(system.offset, i), get(system.u, i))


@formula
def _stretch(a: Triple, total: Triple, mass: float, energy: float) -> Triple:
    """`a` with its part along the pair's momentum multiplied by the pair's Lorentz factor."""
    return a + total * (dot(total, a) / (mass * (energy + mass)))


@formula
def _set_momenta(system: System, i: int, j: int, total: Triple, q: Triple) -> float:
    """Give the pair the momentum `q` in its own frame, and return its energy."""
    s = 4 * (MASS**2 + dot(q, q))
    energy = math.sqrt(s + dot(total, total))
    half = _stretch(q, total, math.sqrt(s), energy)
    put(system.p, i, 0.5 * total + half)
    put(system.p, j, 0.5 * total - half)
    return energy


@formula
def scattering_cosine(stream: Stream, steepness: float, backward: float) -> float:
    """Draw cos(theta) from exp(steepness (cos(theta) - 1) / 2), mirrored with chance `backward`."""
    x = uniform(stream)
    if steepness > 1e-3:
        x = -math.log(1 - x * (1 - math.exp(-steepness))) / steepness
    return (1 - 2 * x) * math.copysign(1.0, uniform(stream) - backward)


@formula
def deflect(stream: Stream, q: Triple, cosine: float) -> Triple:
    """`q` turned through an angle, at a random azimuth."""
    a = b = disc = 0.0
    while not 0 < disc < 1:
        a, b = 2 * uniform(stream) - 1, 2 * uniform(stream) - 1
        disc = a * a + b * b
    # Two unit vectors across q: Duff et al., J. Comput. Graph. Tech. 6, 1.
    length = math.sqrt(dot(q, q))
    x, y, z = components(q * (1 / length))
    sign = math.copysign(1.0, z)
    k = -1 / (sign + z)
    across = a * triple(1 + sign * x * x * k, sign * x * y * k, -sign * x)
    across += b * triple(x * y * k, sign + y * y * k, -y)
    return cosine * q + across * (length * math.sqrt(max(1 - cosine * cosine, 0.0) / disc))


@formula
def _restore_energy(
    system: System, field: Record, i: int, j: int, total: Triple, q: Triple, wanted: float
) -> bool:
    """Scale q^2, by the secant method, until the pair's share of H is `wanted`."""
    scale, last_scale, last_excess = 1.0, 0.0, 0.0
    for iteration in range(_ITERATIONS):
        energy = _set_momenta(system, i, j, total, q * math.sqrt(scale))
        excess = energy + momentum_energy(system, field, i, j) - wanted
        if abs(excess) < _ENERGY_TOLERANCE:
            return True
        slope = (excess - last_excess) / (scale - last_scale)
        if iteration == 0:
            slope = 1.3 * 2 * dot(q, q) / energy  # the kinetic slope, with an effective mass
        last_scale, last_excess = scale, excess
        scale -= excess / slope
        if not 0 < scale < 100:
            return False
    return False


@formula
def _attempt(
    system: System, field: Record, scattering: Record, i: int, j: int, box: float | None
) -> bool:
    """Scatter a pair if it is close enough, can keep its energy and is not blocked."""
    p_i, p_j, stream = get(system.p, i), get(system.p, j), system.stream
    total, half = p_i + p_j, 0.5 * (p_i - p_j)
    energy = math.sqrt(MASS**2 + dot(p_i, p_i)) + math.sqrt(MASS**2 + dot(p_j, p_j))
    mass = math.sqrt(energy**2 - dot(total, total))
    q = half - total * (dot(total, half) / (energy * (energy + mass)))
    q2 = dot(q, q)
    p_lab = mass * math.sqrt(q2) / MASS

    like = int(species_of(system, i) == species_of(system, j))
    dr = _stretch(
        nearest_image(_point_of(system, i) - _point_of(system, j), box), total, mass, energy
    )
    u = 0.5 * (get(system.u, i) + get(system.u, j))
    if not (dot(dr, dr) - touching_distance2(scattering, like, p_lab, u)) * q2 < dot(dr, q) ** 2:
        return False
    system.attempts += 1

    slope = look_up(scattering.slope[like], p_lab / MOMENTUM_STEP)
    backward = look_up(scattering.backward[like], p_lab / MOMENTUM_STEP)
    q = deflect(stream, q, scattering_cosine(stream, 4 * q2 * slope, backward))
    allowed = True
    if field.t_md == 0:
        _set_momenta(system, i, j, total, q)
    else:
        find_overlaps(system, field, i, j)
        wanted = energy + momentum_energy(system, field, i, j)
        allowed = _restore_energy(system, field, i, j, total, q, wanted)
    for one in (i, j):
        if allowed and scattering.blocking:
            allowed = uniform(stream) > occupation(system, one, scattering.variance, box)
    if not allowed:
        put(system.p, i, p_i)
        put(system.p, j, p_j)
    return allowed


@kernel
def collide(
    batch: Batch, lane: int, system: System, field: Record, scattering: Record, box: float | None
) -> None:
    """Make the collisions of one step in the system of a lane, in order of time."""
    dt, next_dt = get(batch.dt, lane), get(batch.next_dt, lane)
    search(system, scattering, box)
    if system.queued == 0:
        return
    for bucket in range(BUCKETS):
        while True:
            i, j = next_encounter(system, bucket)
            if i < 0:
                break
            if not _attempt(system, field, scattering, i, j, box):
                continue
            system.collisions += 1
            for one in (i, j):
                middle, flight = course(_point_of(system, one), get(system.p, one), dt, next_dt)
                put(system.middle, one, middle)
                put(system.flight, one, flight)
                put(system.tag, one, SLOTS + system.collisions)
                put(system.freed, one, get(batch.now, lane))
                put(batch.p, one * WIDTH + lane, get(system.p, one))
            for one in (i, j):
                search_again(system, scattering, one, bucket, box)
