"""Light clusters that form as nucleons leave the matter, and then move as rigid bodies.

A nucleon that has scattered becomes a seed when its density u falls through the force's
`formation_density`, below which a cluster can exist. It joins the neighbour with the least

    D = max(dr^2 / formation_radius^2, dq^2 / formation_momentum^2),    if D < 1,

where dq is their difference in momentum in their own frame, and with that neighbour's cluster if it
has one. This repeats up to two protons and two neutrons, and never makes pp or nn.

The members then share their mean momentum and force. The energy of their motion inside the cluster
is `frozen`: it counts in H, and is set free at the hand-over. Only a hard collision dissolves a
cluster. Each member's `mate` is the next one in a ring, and a lone nucleon is its own mate.
"""

from typing import Any

from impaqmd.jit import Record, formula, kernel
from impaqmd.sim.base import lanes
from impaqmd.sim.base.batch import Batch
from impaqmd.sim.base.kinematics import energy
from impaqmd.sim.base.lanes import WIDTH, Lanes, Triple, bits, blocks, dot, get, load, put, store
from impaqmd.sim.base.system import PROTON, STOP, System, species_of
from impaqmd.sim.transport.skyrme import momentum_change


@formula
def cluster_of(system: System, i: int) -> tuple[int, int, int]:
    """The lowest slot, Z and A of the cluster that holds nucleon i."""
    lowest, z, a, k = i, int(species_of(system, i) == PROTON), 1, get(system.mate, i)
    while k != i:
        lowest, z, a = min(lowest, k), z + (species_of(system, k) == PROTON), a + 1
        k = get(system.mate, k)
    return lowest, z, a


@formula
def cluster_mean(system: System, i: int, values: Any, stride: int = 1, lane: int = 0) -> Any:
    """The mean over that cluster of a system's array, or with `stride` of one lane of a batch's."""
    summed, a, k = get(values, i * stride + lane), 1, get(system.mate, i)
    while k != i:
        summed, a, k = summed + get(values, k * stride + lane), a + 1, get(system.mate, k)
    return summed * (1 / a)


@formula
def dissolve(system: System, i: int) -> None:
    """Make lone nucleons of the cluster that holds nucleon i."""
    for _ in range(cluster_of(system, i)[2]):
        following = get(system.mate, i)
        put(system.mate, i, i)
        i = following


@kernel
def _share_force(batch: Batch, lane: int, system: System, i: int) -> None:
    force = cluster_mean(system, i, batch.force, WIDTH, lane)
    drift = cluster_mean(system, i, batch.drift, WIDTH, lane)
    for _ in range(cluster_of(system, i)[2]):
        put(batch.force, i * WIDTH + lane, force)
        put(batch.drift, i * WIDTH + lane, drift)
        i = get(system.mate, i)


@kernel
def share_forces(batch: Batch, lane: int, system: System) -> None:
    """Give the members of every cluster in a lane their mean dp/dt and dr/dt."""
    for i in range(system.start[STOP]):
        if get(system.mate, i) < i:  # as it is for at least one member of each ring
            _share_force(batch, lane, system, i)


@formula
def _separation(rules: Record, dr: Triple, dp: Triple, velocity: Triple) -> Lanes:
    """D, for a pair that moves with `velocity`."""
    dq2 = dot(dp, dp) - dot(dp, velocity) * dot(dp, velocity)
    return lanes.maximum(
        dot(dr, dr) * rules.formation_radius**-2, dq2 * rules.formation_momentum**-2
    )


@kernel
def _nearest_partner(system: System, rules: Record, seed: int) -> int:
    """The nucleon that the seed's cluster joins next, or -1."""
    lowest, z, a = cluster_of(system, seed)
    r, p = cluster_mean(system, seed, system.r), get(system.p, seed)
    velocity, best, least = p * (1 / energy(p)), -1, 1.0
    for j in blocks(0, system.start[STOP]):
        dr, dp = load(system.r, j) - r, load(system.p, j) - p
        for k in lanes.marked_slots(bits(_separation(rules, dr, dp, velocity) < 1.0), j):
            other, other_z, other_a = cluster_of(system, k)
            protons, neutrons = z + other_z, a - z + other_a - other_z
            if other != lowest and 1 <= protons <= 2 and 1 <= neutrons <= 2:
                d = _separation(rules, get(system.r, k) - r, get(system.p, k) - p, velocity)
                if d < least:
                    best, least = k, d
    return best


@kernel
def _bind(batch: Batch, lane: int, system: System, field: Record, i: int, k: int) -> None:
    """Make one cluster of those of nucleons i and k, and keep H."""
    after_i = get(system.mate, i)
    put(system.mate, i, get(system.mate, k))
    put(system.mate, k, after_i)
    p, a, released = cluster_mean(system, i, system.p), cluster_of(system, i)[2], 0.0
    for _ in range(a):
        old = get(system.p, i)
        put(system.p, i, p)
        put(batch.p, i * WIDTH + lane, p)
        released += energy(old) - energy(p) - momentum_change(system, field, i, old)[0]
        i = get(system.mate, i)
    for _ in range(a):
        put(system.frozen, i, get(system.frozen, i) + released / a)
        i = get(system.mate, i)
    _share_force(batch, lane, system, i)


@kernel
def form_clusters(batch: Batch, lane: int, system: System, field: Record, rules: Record) -> None:
    """Grow a cluster around each nucleon that has become a seed in this step."""
    for j in blocks(0, system.start[STOP]):
        u, density = load(system.u, j), rules.formation_density
        leaves = (u <= density) & (load(system.last_u, j) > density)
        store(system.last_u, j, u)
        for seed in lanes.marked_slots(bits(leaves & (load(system.tag, j) > 0.0)), j):
            partner = _nearest_partner(system, rules, seed)
            while partner >= 0:
                _bind(batch, lane, system, field, seed, partner)
                partner = _nearest_partner(system, rules, seed)
