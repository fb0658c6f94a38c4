"""The pairs that pass close to each other during a step, queued in order of time.

A search looks at the times from half a step back to half a step ahead. With r the separation of
a pair in the middle of that interval and w its change by the end, the pair is closest at the share
t = -r.w / w^2 of the way there, at a distance d with d^2 = r^2 - (r.w)^2 / w^2. It is queued if
|t| < 1 and d is within the largest cross-section; `collisions.py` makes the exact, covariant test,
which is never weaker.

Nucleons with the same tag do not collide: the two partners of a collision until one of them
scatters again, and the nucleons of one nucleus until one of them first scatters. So the search
starts only from nucleons that have scattered, and from the projectile's that are near the target.
"""

import math
from typing import Any

from numpy.typing import NDArray

from impaqmd.jit import formula, kernel
from impaqmd.sim.base.batch import Batch, unpack
from impaqmd.sim.base.box import nearest_image
from impaqmd.sim.base.lanes import (
    WIDTH,
    Lanes,
    Triple,
    absolute,
    bits,
    blocks,
    components,
    dot,
    get,
    largest,
    load,
    lowest_bit,
    maximum,
    put,
    store,
    triple,
    where,
    whole,
    zeros,
)
from impaqmd.sim.base.system import (
    BUCKETS,
    ENCOUNTERS,
    FAR,
    PROJECTILE,
    SLOTS,
    STOP,
    TARGET,
    Record,
    System,
    energy,
    species_of,
)
from impaqmd.sim.transport.crosssections import largest_distance2

_ALL = (1 << WIDTH) - 1
"""The bits of all lanes."""
_CROWDED = 1.25
"""The u at which a nucleon's offset has faded to nothing."""


@formula
def collision_point(r: Triple, offset: Triple, u: Lanes) -> Triple:
    """Where a nucleon collides: see `initial/nucleus.py` for its offset."""
    return r + offset * maximum(1.0 - u * (1 / _CROWDED), 0.0)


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
        i, block, lanes = hit >> 32, hit >> 16 & 0xFFFF, hit & 0xFFFF
        while lanes:
            j, lanes = block + lowest_bit(lanes), lanes & (lanes - 1)
            dr = nearest_image(get(system.middle, i) - get(system.middle, j), box)
            dw = get(system.flight, i) - get(system.flight, j)
            bucket = min(max(int((1 - dot(dr, dw) / dot(dw, dw)) * (BUCKETS / 2)), 0), BUCKETS - 1)
            if bucket >= since:
                if system.queued == ENCOUNTERS:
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
        distance2 = largest_distance2(scattering, like, get(system.u, i))
        for j in blocks(get(system.start, q), get(system.end, q)):
            lanes = get(system.open, j // WIDTH)
            if lanes:
                dr, dw = nearest_image(load(system.middle, j) - r, box), load(system.flight, j) - w
                rw, w2 = dot(dr, dw), dot(dw, dw)
                close = (dot(dr, dr) - distance2) * w2 < rw * rw
                lanes &= bits((absolute(rw) < w2) & close & (load(system.tag, j) != tag))
                put(system.hits, hits, i << 32 | j << 16 | lanes)
                hits += lanes != 0
    return hits


@formula
def _largest_components(values: Triple) -> Triple:
    x, y, z = components(values)
    return triple(largest(x), largest(y), largest(z))


@kernel
def search(system: System, scattering: Record, box: float | None) -> None:
    """Queue the encounters of this step."""
    hits, stop, middle = whole(0), system.start[STOP], system.middle
    high = low = zeros(middle) - FAR
    for j in blocks(0, stop):  # Find the box around the courses of the target's nucleons.
        target, span = load(system.tag, j) <= TARGET, absolute(load(system.flight, j))
        high = maximum(high, where(target, span + load(middle, j), -FAR))
        low = maximum(low, where(target, span - load(middle, j), -FAR))
        put(system.open, j // WIDTH, bits(target))
    reach = math.sqrt(largest_distance2(scattering, False, 0.0))
    top, bottom = _largest_components(high) + reach, _largest_components(low) + reach
    for j in blocks(0, stop):
        span, tag = absolute(load(system.flight, j)), load(system.tag, j)
        x, y, z = components(maximum(load(middle, j) - top, 0.0 - load(middle, j) - bottom) - span)
        near = bits((maximum(maximum(x, y), z) < 0.0) & (absolute(tag - PROJECTILE) < 0.5))
        while near:  # the projectile's nucleons that come into that box
            lane, near = lowest_bit(near), near & (near - 1)
            hits = _find_hits(system, scattering, j + lane, hits, box)

    for j in blocks(0, stop):
        put(system.open, j // WIDTH, _ALL)
    for j in blocks(0, stop):
        scattered = bits(load(system.tag, j) > 0.0)
        while scattered:  # Each is closed in its turn, so that a pair counts once.
            lane, scattered = lowest_bit(scattered), scattered & (scattered - 1)
            put(system.open, j // WIDTH, get(system.open, j // WIDTH) & ~(1 << lane))
            hits = _find_hits(system, scattering, j + lane, hits, box)

    system.queued = 0
    for bucket in range(BUCKETS):
        put(system.heads, bucket, -1)
    _enqueue(system, hits, whole(0), box)
    for j in blocks(0, stop):
        put(system.open, j // WIDTH, _ALL)


@kernel
def search_again(system: System, scattering: Record, i: int, since: int, box: float | None) -> None:
    """Queue what nucleon i, just scattered, meets from bucket `since` to the end of the step."""
    _enqueue(system, _find_hits(system, scattering, i, whole(0), box), since, box)


@formula
def next_encounter(system: System, bucket: int) -> tuple[int, int]:
    """Take a pair from a bucket, or (-1, -1). Pairs with a member scattered since are dropped."""
    while get(system.heads, bucket) >= 0:
        entry = system.queue[get(system.heads, bucket)]
        i, j = get(entry, 0), get(entry, 1)
        put(system.heads, bucket, get(entry, 3))
        if max(get(system.tag, i), get(system.tag, j)) <= SLOTS + get(entry, 2):
            return i, j
    return -1, -1
