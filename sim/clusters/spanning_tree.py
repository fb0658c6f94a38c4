"""Fragments by the minimum spanning tree: the connected groups of nucleons close in r and in p."""

from impaqmd.jit import kernel
from impaqmd.sim.base.lanes import bits, blocks, dot, get, load, lowest_bit, put
from impaqmd.sim.base.system import STOP, Record, System, species_of
from impaqmd.sim.clusters.primaries import Primaries, add_group


@kernel
def find_groups(
    system: System, part: System, field: Record, rules: Record, primaries: Primaries
) -> None:
    """Fill `primaries` with the groups. Those under `rules.smallest` are added as lone nucleons."""
    r, p, free, members = system.r, system.p, system.d, system.order
    primaries.count = 0
    for i in range(system.start[STOP]):
        put(free, i, i < get(system.end, species_of(system, i)))
    for seed in range(system.start[STOP]):
        if get(free, seed) == 0:
            continue
        put(free, seed, 0.0)
        put(members, 0, seed)
        size, done = 1, 0
        while done < size:
            i, done = get(members, done), done + 1
            for j in blocks(0, system.start[STOP]):
                dr, dp = get(r, i) - load(r, j), get(p, i) - load(p, j)
                neutrons = species_of(system, i) + species_of(system, j)
                near = dot(dr, dr) <= get(rules.radii2, neutrons)
                lanes = bits(near & (dot(dp, dp) <= rules.momentum2) & (load(free, j) != 0.0))
                while lanes:
                    k, lanes = j + lowest_bit(lanes), lanes & (lanes - 1)
                    put(free, k, 0.0)
                    put(members, size, k)
                    size += 1
        add_group(primaries, system, size, part, field, rules)
