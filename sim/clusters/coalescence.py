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

RADIUS, MOMENTUM = 4.6, 195.0
"""Of a deuteron's link, in fm and MeV/c."""
_STRIDE = 487
"""A prime above the number of rows. Stepping by it mixes protons, neutrons and the two nuclei."""


def limits() -> dict[str, Any]:
    """The fields of the rules for this step, indexed by A."""
    growth = np.sqrt(np.arange(LIGHT + 1) / 2)
    return {"cluster_radius2": RADIUS**2 * growth, "cluster_momentum2": MOMENTUM**2 * growth}


@kernel
def _link(found: Primaries, rules: Record, size: int, now: float) -> None:
    """Mark, as bits, the lone nucleons that are linked in a cluster of this `size`."""
    count = found.count
    for j in range(count, count + WIDTH):
        put(found.a, j, 0.0)
    for j in blocks(0, count):
        store(found.v, j, load(found.p, j) * (1.0 / energy(load(found.p, j))))
    for i in range(count):
        if get(found.a, i) != 1:
            continue
        r, p, v, freed = get(found.r, i), get(found.p, i), get(found.v, i), get(found.freed, i)
        for j in blocks(0, count):
            dr, dp, dv = load(found.r, j) - r, load(found.p, j) - p, load(found.v, j) - v
            longest = now - maximum(load(found.freed, j), freed)
            back = minimum(maximum(dot(dr, dv) / (dot(dv, dv) + 1e-12), 0.0), longest)
            dr -= back * dv
            along = 0.5 * dot(dp, load(found.v, j) + v)
            close = dot(dr, dr) < rules.cluster_radius2[size]
            close = close & (dot(dp, dp) - along * along < rules.cluster_momentum2[size])
            lone = (load(found.a, j) <= 1.0) & (load(found.a, j) != 0.0)
            put(found.links[i], j // WIDTH, bits(close & lone))
        put(found.links[i], i // WIDTH, get(found.links[i], i // WIDTH) & ~(1 << i % WIDTH))


@kernel
def _grow(found: Primaries, seed: int) -> int:
    """Gather in `found.order` nucleons that are all linked, with at most two of each species."""
    members, size, protons = found.order, 1, int(get(found.z, seed))
    put(members, 0, seed)
    while size < LIGHT:
        best, least = -1, 1e30
        for block in blocks(0, found.count):
            lanes = get(found.links[seed], block // WIDTH)
            for k in range(1, size):
                lanes &= get(found.links[get(members, k)], block // WIDTH)
            while lanes:
                j, lanes = block + lowest_bit(lanes), lanes & (lanes - 1)
                alike = protons if get(found.z, j) == 1 else size - protons
                if get(found.a, j) == 1 and alike < min(size, 2):
                    dp = get(found.p, j) - get(found.p, seed)
                    if dot(dp, dp) < least:
                        best, least = j, dot(dp, dp)
        if best < 0:
            break
        put(members, size, best)
        size, protons = size + 1, protons + int(get(found.z, best))
    return size


@kernel
def coalesce(found: Primaries, rules: Record, now: float) -> None:
    """Form 4He, then t and 3He, then d."""
    for wanted in range(LIGHT, 1, -1):
        _link(found, rules, wanted, now)
        for k in range(found.count):
            seed = k * _STRIDE % found.count
            if get(found.a, seed) == 1:
                size = _grow(found, seed)
                for member in range(1, size if size >= wanted else 0):
                    join(found, seed, get(found.order, member))
