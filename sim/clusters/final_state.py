"""From the groups at the hand-over to the particles that leave the collision.

With a spanning tree alone and no decay, the groups leave as they are. Otherwise:

1. **Giving back.** Packets obey no exclusion principle between collisions, so a nucleus boils off
   nucleons far faster than a real one, can sink below its own ground state, and now and then drops
   a piece of itself. A fragment therefore takes back its slowest neighbour, again and again,
   - while its excitation is negative, and then also pieces of up to a third of its size;
   - while it is under `fused_heat` times its mixing, which is 1 where the nuclei have fused in
     equal parts and 0 for a spectator, since such matter has been boiling since they met; and
   - while it is under `spectator_heat`, but then only unscattered nucleons and spectators' pieces.
   Light clusters count as their nucleons do. Their energy, momentum and spin come back with them,
   and the decay does the evaporating.
2. **Coalescence.** Fast clusters form where their nucleons last scatter. So two lone nucleons are
   traced back on straight lines, to no earlier than the last collision of either. For a cluster of
   A nucleons they are linked if they came within `RADIUS`, and differ in their own frame by under
   `coalescence_momentum`, both times (A / 2)^(1/4). A cluster's nucleons are all linked, with at
   most two of each species. No random number is drawn.
3. A light cluster has no excited state, and gives the energy that its forming sets free to its
   nearest neighbour: as heat to a heavier fragment, and otherwise as their relative motion. A
   fragment that lies below its ground state takes what it lacks from the same motion.
4. The fragments follow their Coulomb forces until they are far apart.
5. **The balance.** They get their measured masses. One factor on all kinetic and excitation
   energies, near 1, makes up for the transport's equal nucleon masses, its error of integration,
   and the nuclear force that still acted between fragments. Then they decay.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import E2, HBAR, MASS
from impaqmd.jit import Record, kernel, record
from impaqmd.nuclide import sharp_radius
from impaqmd.sim.base import lanes
from impaqmd.sim.base.kinematics import boost, energy, total_energy, two_body_momentum
from impaqmd.sim.base.lanes import WIDTH, blocks, dot, get, load, put, store, triple, zeros
from impaqmd.sim.base.streams import Stream
from impaqmd.sim.base.system import FIELD_SLOTS
from impaqmd.sim.clusters.decay.chain import Products, decay, empty_products
from impaqmd.sim.clusters.decay.nuclides import Nucleus
from impaqmd.sim.clusters.masses import atomic_mass, ground_mass
from impaqmd.sim.clusters.primaries import LIGHT, Primaries, add, excitation
from impaqmd.sim.setup.beam import Beam
from impaqmd.sim.setup.model import Model

SLOW = 30.0  # The most kinetic energy [MeV] that a lost nucleon has from the Fermi motion.
DRIFT = 3.0  # The most kinetic energy [MeV/u] that a lost piece has from the Coulomb force.
_TURNS = 4  # In which the limit rises to `SLOW`.
_SPECTATOR = 0.5  # The mixing under which a piece comes from one nucleus.
RADIUS = 4.6  # fm: a deuteron's longest link. It was set on Au+Au and Ne+Al.
_STRIDE = 487  # A prime above the number of rows: stepping by it mixes the species and nuclei.
_FLIGHT = (10.0, 20.0, 40.0, 80.0, 160.0, 320.0, 640.0, 1280.0)  # The Coulomb steps [fm/c].
_NEAREST = 3.0  # Within this distance [fm] two fragments overlap, and their force falls to zero.
LINK_MOMENTUM = 250.0  # The largest momentum difference of a link in the spanning tree [MeV/c].
FERMI_SPHERE = 500.0  # The same with coalescence: less would free a fragment's fastest nucleons.
ISO_RADII = (2.8, 3.8, 3.8)  # The longest pp, np and nn links of iso-mst [fm].


@kernel
def relative_energy(primaries: Primaries, i: int, k: int) -> float:
    """The kinetic energy of two fragments in their own frame [MeV]."""
    m_i, p_i = MASS * get(primaries.a, i), get(primaries.p, i)
    m_k, p_k = MASS * get(primaries.a, k), get(primaries.p, k)
    energy, p = total_energy(m_i, p_i) + total_energy(m_k, p_k), p_i + p_k
    return math.sqrt(energy * energy - dot(p, p)) - m_i - m_k


@kernel
def join(primaries: Primaries, i: int, k: int) -> None:
    """Make fragment k a part of fragment i. Their relative motion becomes heat and spin."""
    a_i, a_k = get(primaries.a, i), get(primaries.a, k)
    share, dr = a_k / (a_i + a_k), get(primaries.r, k) - get(primaries.r, i)
    orbit = lanes.cross(dr, (1 - share) * get(primaries.p, k) - share * get(primaries.p, i))
    heat = get(primaries.internal, k) + relative_energy(primaries, i, k)
    put(primaries.internal, i, get(primaries.internal, i) + heat)
    put(primaries.spin, i, get(primaries.spin, i) + get(primaries.spin, k) + orbit)
    put(primaries.r, i, get(primaries.r, i) + share * dr)
    put(primaries.p, i, get(primaries.p, i) + get(primaries.p, k))
    put(primaries.z, i, get(primaries.z, i) + get(primaries.z, k))
    put(primaries.a, i, a_i + a_k)
    put(primaries.a, k, 0.0)


@kernel
def close_gaps(primaries: Primaries) -> None:
    """Drop the rows that have joined others."""
    count, primaries.count = primaries.count, 0
    for k in range(count):
        a, z, spin = int(get(primaries.a, k)), int(get(primaries.z, k)), get(primaries.spin, k)
        if a > 0:
            r, p, internal = get(primaries.r, k), get(primaries.p, k), get(primaries.internal, k)
            put(primaries.spin, add(primaries, a, z, r, p, internal), spin)


@kernel
def _lost_neighbour(primaries: Primaries, rules: Record, i: int, heat: float, least: float) -> int:
    """The slowest neighbour under `least` that fragment i takes back, or -1. Both are in MeV/u."""
    best, a, fused = -1, get(primaries.a, i), rules.fused_heat * get(primaries.mixing, i)
    for k in range(primaries.count):
        size = get(primaries.a, k)
        if size < max(rules.smallest, 2) or (heat < 0 and 3 * size < a):
            lost, limit = heat < fused or get(primaries.tag, k) < 0, SLOW
        else:
            lost, limit = heat < 0 or get(primaries.mixing, k) < _SPECTATOR, DRIFT
        if lost and size > 0 and k != i:
            energy = relative_energy(primaries, i, k) * (1 / size + 1 / a)
            if energy < min(least, limit):
                best, least = k, energy
    return best


@kernel
def give_back(primaries: Primaries, rules: Record, binding: Any) -> None:
    """Join what they have lost to the fragments that are heavier than the light clusters.

    They take turns with a rising limit of energy, so that each gets its own nucleons first. The
    order alternates, or the projectile would always win a nucleon that both nuclei could take.
    """
    count = primaries.count
    for n in range(_TURNS * count):
        turn, i = n // count, n % count
        i = count - 1 - i if (turn + count) % 2 else i
        fused = rules.fused_heat * get(primaries.mixing, i)
        while get(primaries.a, i) > LIGHT:
            heat = excitation(primaries, i, binding) / get(primaries.a, i)
            if not heat < max(rules.spectator_heat, fused):
                break
            k = _lost_neighbour(primaries, rules, i, heat, SLOW * (turn + 1) / _TURNS)
            if k < 0:
                break
            dr = get(primaries.r, i) - get(primaries.r, k)
            distance = max(math.sqrt(dot(dr, dr)), rules.radii[int(get(primaries.a, i))])
            coulomb = E2 * get(primaries.z, i) * get(primaries.z, k) / distance
            put(primaries.internal, i, get(primaries.internal, i) + coulomb)
            join(primaries, i, k)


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
            longest = now - lanes.maximum(load(primaries.freed, j), freed)
            back = lanes.minimum(lanes.maximum(dot(dr, dv) / (dot(dv, dv) + 1e-12), 0.0), longest)
            dr -= back * dv
            along = 0.5 * dot(dp, load(primaries.v, j) + v)
            close = dot(dr, dr) < rules.cluster_radius2[size]
            close = close & (dot(dp, dp) - along * along < rules.cluster_momentum2[size])
            lone = (load(primaries.a, j) <= 1.0) & (load(primaries.a, j) != 0.0)
            put(links, j // WIDTH, lanes.bits(close & lone))
        put(links, i // WIDTH, get(links, i // WIDTH) & ~(1 << i % WIDTH))  # but not itself


@kernel
def _grow(primaries: Primaries, seed: int) -> int:
    """Gather a cluster around the nucleon `seed` in `primaries.order`, and return its size."""
    members, size, protons = primaries.order, 1, int(get(primaries.z, seed))
    put(members, 0, seed)
    while size < LIGHT:
        best, least = -1, 1e30
        for block in blocks(0, primaries.count):
            marked = get(primaries.links[seed], block // WIDTH)
            for k in range(1, size):
                marked &= get(primaries.links[get(members, k)], block // WIDTH)
            for j in lanes.marked_slots(marked, block):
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
            speed = 0.5 * (before + dt) / lanes.sqrt(mass * mass + dot(load(p, j), load(p, j)))
            store(r, j, load(r, j) + speed * load(p, j))
        for j in blocks(0, count):
            field = zeros(r)
            for k in range(count):
                if get(primaries.z, k) > 0:
                    dr = load(r, j) - get(r, k)
                    inverse = 1.0 / lanes.sqrt(lanes.maximum(dot(dr, dr), _NEAREST**2))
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


def rules(beam: Beam, model: Model) -> Record:
    """What the steps below need, for a resolved model."""
    radii = np.array(ISO_RADII if model.cluster_radius is None else [model.cluster_radius] * 3)
    force, clustered = model.parameters, model.clusters == "coalescence"
    projectile, target = atomic_mass(beam.projectile), atomic_mass(beam.target)
    kinetic = beam.energy * beam.projectile.a
    growth = np.sqrt(np.arange(LIGHT + 1) / 2)  # by a cluster's A
    return record(
        radii2=radii**2,
        momentum2=(FERMI_SPHERE if clustered else LINK_MOMENTUM) ** 2,
        smallest=LIGHT + 1 if clustered else 1,  # the least A of a group that stays together
        balanced=clustered or model.decay != "none",  # whether the steps after the tree are taken
        decays=model.decay != "none",
        energy=math.sqrt((projectile + target) ** 2 + 2 * target * kinetic),  # sqrt(s)
        radii=[sharp_radius(a) for a in range(FIELD_SLOTS)],
        projectile=[beam.projectile.z, beam.projectile.a - beam.projectile.z],
        cluster_radius2=RADIUS**2 * growth,
        cluster_momentum2=force.coalescence_momentum**2 * growth,
        spectator_heat=force.spectator_heat,
        fused_heat=force.fused_heat,
        formation_density=force.formation_density if clustered else 0.0,
        formation_radius=force.formation_radius,
        formation_momentum=force.formation_momentum,
    )


class FinalFragments(NamedTuple):
    """The final fragments of many events, with their excitation [MeV] and spin [hbar]."""

    products: Products
    excitation: NDArray[np.float64]
    spin: NDArray[np.float64]


def allocate(rows: int) -> FinalFragments:
    """Room for this number of fragments."""
    return FinalFragments(empty_products(rows), excitation=np.zeros(rows), spin=np.zeros(rows))


@kernel
def settle(primaries: Primaries, rules: Record, binding: Any, now: float) -> None:
    """Take the groups of the spanning tree, at the time `now`, to fragments that are far apart."""
    if rules.balanced:
        give_back(primaries, rules, binding)
        if rules.smallest > 1:
            coalesce(primaries, rules, now)
        close_gaps(primaries)
        pass_on_excitation(primaries, rules, binding)
        fly_apart(primaries)


@kernel
def release(
    primaries: Primaries,
    rules: Record,
    tables: Record,
    work: Record,
    stream: Stream,
    out: FinalFragments,
    n: int,
) -> tuple[int, float, float]:
    """Write the final fragments from row n on.

    Return the next free row, the energy of the photons [MeV], and the factor of the balance.
    """
    scale, photons, drift, nucleons = 1.0, 0.0, triple(0.0, 0.0, 0.0), 0.0
    if rules.balanced:
        scale = energy_scale(primaries, tables.binding, rules.energy)
        for k in range(primaries.count):
            drift, nucleons = drift + get(primaries.p, k), nucleons + get(primaries.a, k)
        drift *= 1 / nucleons
    for k in range(primaries.count):
        z, a = int(get(primaries.z, k)), int(get(primaries.a, k))
        p = (get(primaries.p, k) - a * drift) * math.sqrt(scale)
        heat = scale * max(excitation(primaries, k, tables.binding), 0.0)
        spin = math.sqrt(dot(get(primaries.spin, k), get(primaries.spin, k))) / HBAR
        if a < rules.smallest:
            heat = spin = 0.0
        if rules.decays:
            n, radiated = decay(tables, work, stream, Nucleus(z, a, heat, spin), p, out.products, n)
            photons += radiated
        else:
            put(out.products.a, n, a)
            put(out.products.z, n, z)
            put(out.products.momentum, n, p)
            put(out.excitation, n, heat)
            put(out.spin, n, spin)
            n += 1
    return n, photons, scale
