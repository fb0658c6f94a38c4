"""Light clusters (d, t, 3He and 4He) by coalescence of the lone nucleons of an event.

Fast clusters form where their nucleons last scatter, and those have flown apart by the hand-over.
So two nucleons are traced back on straight lines, to no earlier than the last collision of either.
They are linked if they came within R of each other, and differ in momentum by under P in their
own frame. For a cluster of A nucleons,

    R = RADIUS (A / 2)^(1/4),    P = MOMENTUM (A / 2)^(1/4).

A cluster is a set of nucleons that are all linked, with at most two of each species. Alpha
particles are taken first, then t and 3He, and then d. No random number is drawn.
"""

from typing import Any

import numpy as np

from impaqmd.jit import kernel
from impaqmd.sim.base.lanes import (
    WIDTH,
    bits,
    blocks,
    dot,
    get,
    load,
    lowest_bit,
    maximum,
    minimum,
    put,
    store,
)
from impaqmd.sim.base.system import Record, energy
from impaqmd.sim.clusters.primaries import LIGHT, Primaries, join

RADIUS = 4.6
"""The longest link of a deuteron [fm]. It and the next were set on data for Au+Au and Ne+Al."""
MOMENTUM = 195.0
"""The largest difference in momentum of its two nucleons [MeV/c]."""
_STRIDE = 487
"""A prime above the number of rows. Stepping by it mixes protons, neutrons and the two nuclei."""


def limits() -> dict[str, Any]:
    """The fields of the rules for this step, indexed by A."""
    growth = np.sqrt(np.arange(LIGHT + 1) / 2)
    return {"cluster_radius2": RADIUS**2 * growth, "cluster_momentum2": MOMENTUM**2 * growth}


@kernel
def _link(primaries: Primaries, rules: Record, size: int, now: float) -> None:
    """Mark, as bits, the lone nucleons that are linked in a cluster of this `size`."""
    count = primaries.count
    for j in range(count, count + WIDTH):
        put(primaries.a, j, 0.0)
    for j in blocks(0, count):
        store(primaries.v, j, load(primaries.p, j) * (1.0 / energy(load(primaries.p, j))))
    for i in range(count):
        if get(primaries.a, i) != 1:
            continue
        r, p, v = get(primaries.r, i), get(primaries.p, i), get(primaries.v, i)
        freed, links = get(primaries.freed, i), primaries.links[i]
        for j in blocks(0, count):
            dr, dp = load(primaries.r, j) - r, load(primaries.p, j) - p
            dv = load(primaries.v, j) - v
            longest = now - maximum(load(primaries.freed, j), freed)
            back = minimum(maximum(dot(dr, dv) / (dot(dv, dv) + 1e-12), 0.0), longest)
            dr -= back * dv
            along = 0.5 * dot(dp, load(primaries.v, j) + v)
            close = dot(dr, dr) < rules.cluster_radius2[size]
            close = close & (dot(dp, dp) - along * along < rules.cluster_momentum2[size])
            lone = (load(primaries.a, j) <= 1.0) & (load(primaries.a, j) != 0.0)
            put(links, j // WIDTH, bits(close & lone))
        put(links, i // WIDTH, get(links, i // WIDTH) & ~(1 << i % WIDTH))  # but not itself


@kernel
def _grow(primaries: Primaries, seed: int) -> int:
    """Gather a cluster around the nucleon `seed` in `primaries.order`, and return its size."""
    members, size, protons = primaries.order, 1, int(get(primaries.z, seed))
    put(members, 0, seed)
    while size < LIGHT:
        best, least = -1, 1e30
        for block in blocks(0, primaries.count):
            lanes = get(primaries.links[seed], block // WIDTH)
            for k in range(1, size):
                lanes &= get(primaries.links[get(members, k)], block // WIDTH)
            while lanes:
                j, lanes = block + lowest_bit(lanes), lanes & (lanes - 1)
                alike = protons if get(primaries.z, j) == 1 else size - protons
                if get(primaries.a, j) == 1 and alike < min(size, 2):
                    dp = get(primaries.p, j) - get(primaries.p, seed)
                    if dot(dp, dp) < least:
                        best, least = j, dot(dp, dp)
        if best < 0:
            break
        put(members, size, best)
        size, protons = size + 1, protons + int(get(primaries.z, best))
    return size


@kernel
def coalesce(primaries: Primaries, rules: Record, now: float) -> None:
    """Form 4He, then t and 3He, then d."""
    for wanted in range(LIGHT, 1, -1):
        _link(primaries, rules, wanted, now)
        for k in range(primaries.count):
            seed = k * _STRIDE % primaries.count
            size = _grow(primaries, seed) if get(primaries.a, seed) == 1 else 0
            if size >= wanted:
                for member in range(1, size):
                    join(primaries, seed, get(primaries.order, member))
