"""Fragments by the minimum spanning tree: the connected groups of nucleons close in r and in p."""

import numpy as np
from numpy.typing import NDArray

from impaqmd.jit import kernel
from impaqmd.sim.base.lanes import (
    bits,
    blocks,
    dot,
    get,
    load,
    lowest_bit,
    put,
    triple,
)
from impaqmd.sim.base.neighbours import find_windows, species_of, window
from impaqmd.sim.base.system import PROTON, Record, System, record

LINK_MOMENTUM = 250.0
"""The largest momentum difference of a link [MeV/c]."""
ISO_RADII = (2.8, 3.8, 3.8)
"""The longest pp, np and nn links of iso-mst [fm]."""


def links(radius: float | None) -> Record:
    """Links of one radius [fm], or those of iso-mst for None."""
    radii = np.array(ISO_RADII if radius is None else [radius] * 3, float)
    return record(radii2=radii**2, reach=radii.max())


@kernel
def find_fragments(
    system: System,
    links: Record,
    a: NDArray[np.int16],
    z: NDArray[np.int16],
    momentum: NDArray[np.float64],
    n: int,
) -> int:
    """Write each fragment's A, Z and momentum from row n on, and return the next free row."""
    find_windows(system, links.reach + 1.0)  # a corrected step leaves z a little out of order
    r, p, free, members = system.r, system.p, system.rank, system.order
    for i in range(system.start[2]):
        put(free, i, i < get(system.end, species_of(system, i)))
    for seed in range(system.start[2]):
        if get(free, seed) == 0:
            continue
        put(free, seed, 0.0)
        put(members, 0, seed)
        size, done, charge, summed = 1, 0, 0, triple(0.0, 0.0, 0.0)
        while done < size:
            i, done = get(members, done), done + 1
            species = species_of(system, i)
            charge, summed = charge + (species == PROTON), summed + get(p, i)
            for q in range(2):
                first, last = window(system, i, q)
                for j in blocks(first, last):
                    dr, dp = get(r, i) - load(r, j), get(p, i) - load(p, j)
                    near = dot(dr, dr) <= get(links.radii2, species + q)
                    lanes = bits(near & (dot(dp, dp) <= LINK_MOMENTUM**2) & (load(free, j) != 0.0))
                    while lanes:
                        k, lanes = j + lowest_bit(lanes), lanes & (lanes - 1)
                        put(free, k, 0.0)
                        put(members, size, k)
                        size += 1
        put(a, n, size)
        put(z, n, charge)
        put(momentum, n, summed)
        n += 1
    return n
