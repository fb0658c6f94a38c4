"""Elastic nucleon-nucleon collisions, by Bertsch's criterion of closest approach.

**The search** looks from half a step back to half a step ahead. With r the separation of a pair in
the middle of that interval and w its change by the end, the pair is closest at the share
t = -r.w / w^2 of the way there, at a distance d with d^2 = r^2 - (r.w)^2 / w^2. It is queued, in
order of time, if |t| < 1 and d is within the largest cross-section.

Nucleons with the same tag do not collide: the two partners of a collision until one of them
scatters again, and the nucleons of one nucleus until one of them first scatters. So the search
starts only from nucleons that have scattered, and from the projectile's that are near the target.

**A queued pair collides** if pi d^2 < sigma in its own frame, a test that is never weaker. The new
direction follows dsigma/dt ~ exp(B t), and then comes Pauli blocking. With a momentum-dependent
force, the relative momentum q is at last rescaled so that H is as before. A successful collision
gives both nucleons a new tag.
"""

import math
from typing import Any

from numpy.typing import NDArray

from impaqmd.constants import MASS
from impaqmd.jit import Record, formula, kernel
from impaqmd.sim.base import lanes
from impaqmd.sim.base.batch import Batch, unpack
from impaqmd.sim.base.kinematics import energy, nearest_image, point_in_disc
from impaqmd.sim.base.lanes import Lanes, Triple, blocks, dot, get, load, put, store, triple, zeros
from impaqmd.sim.base.streams import Stream, uniform
from impaqmd.sim.base.system import (
    BUCKETS,
    FAR,
    PROJECTILE,
    SLOTS,
    STOP,
    TARGET,
    System,
    species_of,
)
from impaqmd.sim.transport import crosssections
from impaqmd.sim.transport.crosssections import MOMENTUM_STEP, look_up, touching_distance2
from impaqmd.sim.transport.formation import dissolve
from impaqmd.sim.transport.pauli import blocking_chance
from impaqmd.sim.transport.skyrme import momentum_change

_ALL = (1 << lanes.WIDTH) - 1  # The bits of all lanes.
_CROWDED = 1.25  # The u at which a nucleon's offset has faded to nothing.


@formula
def collision_point(r: Triple, offset: Triple, u: Lanes) -> Triple:
    """Where a nucleon collides: see `initial/nucleus.py` for its offset."""
    return r + offset * lanes.maximum(1.0 - u * (1 / _CROWDED), 0.0)


@formula
def course(r: Triple, p: Triple, dt: Lanes, next_dt: Lanes) -> tuple[Triple, Triple]:
    """A nucleon's place in the middle of the interval, and its flight from there to the end."""
    v = p * (0.25 / energy(p))
    return r + v * (next_dt - dt), v * (next_dt + dt)


@kernel
def set_courses(batch: Batch, systems: NDArray[Any]) -> None:
    """Find every course, and bring the system of each lane up to date."""
    dt, next_dt = load(batch.dt, 0), load(batch.next_dt, 0)
    for j in blocks(0, batch.stop):
        r = collision_point(load(batch.r, j), load(batch.offset, j), load(batch.u, j))
        middle, flight = course(r, load(batch.p, j), dt, next_dt)
        store(batch.middle, j, middle)
        store(batch.flight, j, flight)
    unpack(batch, systems)


@kernel
def _enqueue(system: System, hits: int, since: int, box: float | None) -> None:
    """Queue the pairs of `system.hits`, but for those that meet before the bucket `since`."""
    for k in range(hits):
        hit = get(system.hits, k)
        i, block, marked = hit >> 32, hit >> 16 & 0xFFFF, hit & 0xFFFF
        for j in lanes.marked_slots(marked, block):
            dr = nearest_image(get(system.middle, i) - get(system.middle, j), box)
            dw = get(system.flight, i) - get(system.flight, j)
            bucket = min(max(int((1 - dot(dr, dw) / dot(dw, dw)) * (BUCKETS / 2)), 0), BUCKETS - 1)
            if bucket >= since:
                if system.queued == len(system.queue):
                    raise OverflowError
                entry = system.queue[system.queued]  # the pair, the collisions so far, the next
                put(entry, 0, i)
                put(entry, 1, j)
                put(entry, 2, system.collisions)
                put(entry, 3, get(system.heads, bucket))
                put(system.heads, bucket, system.queued)
                system.queued += 1


@formula
def _find_hits(system: System, scattering: Record, i: int, hits: int, box: float | None) -> int:
    """Add to `system.hits` what nucleon i meets among the lanes that `system.open` marks.

    A hit packs i, a block of slots and the bits of its lanes. Return the new number of hits.
    """
    r, w, tag = get(system.middle, i), get(system.flight, i), get(system.tag, i)
    for q in range(2):
        like = species_of(system, i) == q
        distance2 = crosssections.largest_distance2(scattering, like, get(system.u, i))
        for j in blocks(get(system.start, q), get(system.end, q)):
            marked = get(system.open, j // lanes.WIDTH)
            if marked:
                dr, dw = nearest_image(load(system.middle, j) - r, box), load(system.flight, j) - w
                rw, w2 = dot(dr, dw), dot(dw, dw)
                close = (dot(dr, dr) - distance2) * w2 < rw * rw
                in_time = lanes.absolute(rw) < w2
                marked &= lanes.bits(in_time & close & (load(system.tag, j) != tag))
                put(system.hits, hits, i << 32 | j << 16 | marked)
                hits += marked != 0
    return hits


@kernel
def search(system: System, scattering: Record, box: float | None) -> None:
    """Queue the encounters of this step."""
    hits, stop, middle = lanes.whole(0), system.start[STOP], system.middle
    high = low = zeros(middle) - FAR
    for j in blocks(0, stop):  # Find the box around the courses of the target's nucleons.
        target, span = load(system.tag, j) <= TARGET, lanes.absolute(load(system.flight, j))
        high = lanes.maximum(high, lanes.where(target, span + load(middle, j), -FAR))
        low = lanes.maximum(low, lanes.where(target, span - load(middle, j), -FAR))
        put(system.open, j // lanes.WIDTH, lanes.bits(target))
    reach = math.sqrt(crosssections.largest_distance2(scattering, False, 0.0))
    top, bottom = lanes.largest(high) + reach, lanes.largest(low) + reach
    for j in blocks(0, stop):
        span, tag = lanes.absolute(load(system.flight, j)), load(system.tag, j)
        outside = lanes.maximum(load(middle, j) - top, 0.0 - load(middle, j) - bottom) - span
        x, y, z = lanes.components(outside)
        inside = lanes.maximum(lanes.maximum(x, y), z) < 0.0
        near = lanes.bits(inside & (lanes.absolute(tag - PROJECTILE) < 0.5))
        for i in lanes.marked_slots(near, j):  # the projectile's nucleons that come into that box
            hits = _find_hits(system, scattering, i, hits, box)

    for j in blocks(0, stop):
        put(system.open, j // lanes.WIDTH, _ALL)
    for j in blocks(0, stop):
        scattered = lanes.bits(load(system.tag, j) > 0.0)
        for i in lanes.marked_slots(scattered, j):  # Each is closed, so that a pair counts once.
            put(system.open, j // lanes.WIDTH, get(system.open, j // lanes.WIDTH) & ~(1 << (i - j)))
            hits = _find_hits(system, scattering, i, hits, box)

    system.queued = 0
    for bucket in range(BUCKETS):
        put(system.heads, bucket, -1)
    _enqueue(system, hits, lanes.whole(0), box)
    for j in blocks(0, stop):
        put(system.open, j // lanes.WIDTH, _ALL)


@formula
def _next_encounter(system: System, bucket: int) -> tuple[int, int]:
    """Take a pair from a bucket, or (-1, -1). Pairs with a member scattered since are dropped."""
    while get(system.heads, bucket) >= 0:
        entry = system.queue[get(system.heads, bucket)]
        i, j = get(entry, 0), get(entry, 1)
        put(system.heads, bucket, get(entry, 3))
        if max(get(system.tag, i), get(system.tag, j)) <= SLOTS + get(entry, 2):
            return i, j
    return -1, -1


@formula
def _point_of(system: System, i: int) -> Triple:
    return collision_point(get(system.r, i), get(system.offset, i), get(system.u, i))


@formula
def _stretch(a: Triple, total: Triple, mass: float, energy: float) -> Triple:
    """`a` with its part along the pair's momentum multiplied by the pair's Lorentz factor."""
    return a + total * (dot(total, a) / (mass * (energy + mass)))


@formula
def _set_momenta(system: System, i: int, j: int, total: Triple, q: Triple) -> None:
    """Give the pair the momentum `q` in its own frame."""
    s = 4 * (MASS**2 + dot(q, q))
    energy = math.sqrt(s + dot(total, total))
    half = _stretch(q, total, math.sqrt(s), energy)
    put(system.p, i, 0.5 * total + half)
    put(system.p, j, 0.5 * total - half)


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
    a, b, disc = point_in_disc(stream)
    # Two unit vectors across q: Duff et al., J. Comput. Graph. Tech. 6, 1.
    length = math.sqrt(dot(q, q))
    x, y, z = lanes.components(q * (1 / length))
    sign = math.copysign(1.0, z)
    k = -1 / (sign + z)
    across = a * triple(1 + sign * x * x * k, sign * x * y * k, -sign * x)
    across += b * triple(x * y * k, sign + y * y * k, -y)
    return cosine * q + across * (length * math.sqrt(max(1 - cosine * cosine, 0.0) / disc))


@formula
def _restore_energy(system: System, field: Record, i: int, j: int, old: Triple, q: Triple) -> bool:
    """Scale the pair's new q until H is as it was when nucleon i had the momentum `old`.

    The kinetic energy is nearly linear in q^2, and so is U: one step of Newton's method is enough.
    """
    new_j, total = get(system.p, j), get(system.p, i) + get(system.p, j)
    put(system.p, j, total - old)  # One moves after the other, so that their own term counts once.
    gain_i, velocity_i = momentum_change(system, field, i, old)
    put(system.p, j, new_j)
    gain_j, velocity_j = momentum_change(system, field, j, total - old)
    energy = math.sqrt(4 * (MASS**2 + dot(q, q)) + dot(total, total))
    by_scale = 2 * dot(q, q) / energy + 0.5 * dot(velocity_i - velocity_j, q)
    scale = 1 - (gain_i + gain_j) / by_scale
    if not (by_scale > 0 and scale > 0):
        return False
    _set_momenta(system, i, j, total, q * math.sqrt(scale))
    return True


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
    if p_lab < scattering.breakup and (get(system.mate, i) != i or get(system.mate, j) != j):
        return False

    like = int(species_of(system, i) == species_of(system, j))
    dr = nearest_image(_point_of(system, i) - _point_of(system, j), box)
    dr = _stretch(dr, total, mass, energy)
    u = 0.5 * (get(system.u, i) + get(system.u, j))
    if not (dot(dr, dr) - touching_distance2(scattering, like, p_lab, u)) * q2 < dot(dr, q) ** 2:
        return False
    system.attempts += 1

    slope = look_up(scattering.slope[like], p_lab / MOMENTUM_STEP)
    backward = look_up(scattering.backward[like], p_lab / MOMENTUM_STEP)
    q = deflect(stream, q, scattering_cosine(stream, 4 * q2 * slope, backward))
    _set_momenta(system, i, j, total, q)
    allowed = True
    for one in (i, j):
        if allowed and scattering.blocking:
            allowed = uniform(stream) > blocking_chance(system, scattering, one, box)
    if allowed and field.momentum_dependent:
        allowed = _restore_energy(system, field, i, j, p_i, q)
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
            i, j = _next_encounter(system, bucket)
            if i < 0:
                break
            if not _attempt(system, field, scattering, i, j, box):
                continue
            system.collisions += 1
            for one in (i, j):
                dissolve(system, one)
                middle, flight = course(_point_of(system, one), get(system.p, one), dt, next_dt)
                put(system.middle, one, middle)
                put(system.flight, one, flight)
                put(system.tag, one, SLOTS + system.collisions)
                put(system.freed, one, get(batch.now, lane))
                put(batch.p, one * lanes.WIDTH + lane, get(system.p, one))
            for one in (i, j):  # Queue what they meet on their new courses, from now on.
                hits = _find_hits(system, scattering, one, lanes.whole(0), box)
                _enqueue(system, hits, bucket, box)
