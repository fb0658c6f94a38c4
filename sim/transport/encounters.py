"""The pairs that pass close to each other during a step, queued in order of time.

With separation r and velocity difference v, a pair is closest at t = -r.v / v^2, at a distance d
with d^2 = r^2 - (r.v)^2 / v^2. It is queued if t is in the step and d is within the largest
cross-section; `collisions.py` makes the exact, covariant test, which is never weaker.

Nucleons with the same tag do not collide: the two partners of a collision until one of them
scatters again, and the nucleons of one nucleus until one of them first scatters.
"""

import math
from typing import NamedTuple

from impaqmd.jit import formula, kernel
from impaqmd.sim.base.box import nearest_image
from impaqmd.sim.base.lanes import (
    WIDTH,
    absolute,
    bits,
    blocks,
    dot,
    get,
    largest,
    load,
    lowest_bit,
    maximum,
    put,
    store,
    zeros,
)
from impaqmd.sim.base.neighbours import species_of, window
from impaqmd.sim.base.system import BUCKETS, ENCOUNTERS, NEUTRON, PROTON, Record, System, energy


class Interval(NamedTuple):
    """The times around the present in which a search looks: `middle` +- `half` [fm/c]."""

    middle: float
    half: float


@formula
def _test(
    system: System,
    rows: tuple[int, int],
    j: int,
    distance2: float,
    interval: Interval,
    hits: int,
    box: float | None,
) -> int:
    """Test a range of rows against the block at j, and add the hits to `system.hits`."""
    r, v, tag = load(system.r, j), load(system.v, j), load(system.tag, j)
    for i in range(rows[0], rows[1]):
        dr, dv = nearest_image(get(system.r, i) - r, box), get(system.v, i) - v
        rv, v2 = dot(dr, dv), dot(dv, dv)
        now = absolute(rv + interval.middle * v2) < interval.half * v2
        close = (dot(dr, dr) - distance2) * v2 < rv * rv
        lanes = bits(now & close & (get(system.tag, i) != tag))
        put(system.hits, hits, i << 32 | j << 16 | lanes)
        hits += lanes != 0
    return hits


@kernel
def _enqueue(system: System, hits: int, interval: Interval, since: int, box: float | None) -> None:
    """Queue the hits. With `since` < 0 take each pair once; else those from that bucket on."""
    per_time, n = BUCKETS / (2 * interval.half), system.queued
    for k in range(hits):
        hit = get(system.hits, k)
        i, block, lanes = hit >> 32, hit >> 16 & 0xFFFF, hit & 0xFFFF
        while lanes:
            j, lanes = block + lowest_bit(lanes), lanes & (lanes - 1)
            dr = nearest_image(get(system.r, i) - get(system.r, j), box)
            dv = get(system.v, i) - get(system.v, j)
            time = -dot(dr, dv) / dot(dv, dv) - interval.middle + interval.half
            bucket = min(max(int(time * per_time), 0), BUCKETS - 1)
            if j > i if since < 0 else bucket >= since:
                if n == ENCOUNTERS:
                    raise OverflowError("too many collisions in one step")
                entry = system.queue[n]
                put(entry, 0, i)
                put(entry, 1, j)
                put(entry, 2, system.collisions)
                put(entry, 3, get(system.heads, bucket))
                put(system.heads, bucket, n)
                n += 1
    system.queued = n


@kernel
def search(system: System, scattering: Record, interval: Interval, box: float | None) -> None:
    """Queue the encounters of this step."""
    z, fastest, hits = system.r[2], zeros(system.u), 0
    for j in blocks(0, system.start[2]):
        v = load(system.p, j) * (1.0 / energy(load(system.p, j)))
        store(system.v, j, v)
        fastest = maximum(fastest, dot(v, v))
    flight2 = 4 * largest(fastest) * (interval.half + abs(interval.middle)) ** 2

    for q, other in ((PROTON, PROTON), (PROTON, NEUTRON), (NEUTRON, NEUTRON)):
        distance2 = get(scattering.largest_distance2, q == other)
        reach = math.sqrt(distance2 + flight2) if box is None else math.inf
        first = last = system.start[q]
        for j in blocks(system.start[other], system.end[other]):
            top = min(j + WIDTH, system.end[other]) - 1
            while first < system.end[q] and get(z, first) < get(z, j) - reach:
                first += 1
            if q == other:
                last = top
            while q != other and last < system.end[q] and get(z, last) < get(z, top) + reach:
                last += 1
            hits = _test(system, (first, last), j, distance2, interval, hits, box)

    system.queued = 0
    for bucket in range(BUCKETS):
        put(system.heads, bucket, -1)
    _enqueue(system, hits, interval, -1, box)


@kernel
def search_again(
    system: System, scattering: Record, i: int, interval: Interval, since: int, box: float | None
) -> None:
    """Queue what nucleon i, just scattered, meets from bucket `since` to the end of the step."""
    hits = 0
    for q in range(2):
        distance2 = get(scattering.largest_distance2, q == species_of(system, i))
        first, last = window(system, i, q)
        for j in blocks(first, last):
            hits = _test(system, (i, i + 1), j, distance2, interval, hits, box)
    _enqueue(system, hits, interval, since, box)


@formula
def next_encounter(system: System, bucket: int) -> tuple[int, int]:
    """Take a pair from a bucket, or (-1, -1). Pairs with a member scattered since are dropped."""
    while get(system.heads, bucket) >= 0:
        entry = system.queue[get(system.heads, bucket)]
        i, j = get(entry, 0), get(entry, 1)
        put(system.heads, bucket, get(entry, 3))
        if max(get(system.tag, i), get(system.tag, j)) <= get(entry, 2):
            return i, j
    return -1, -1
