"""From the nucleons at the hand-over to the particles that leave the collision.

    spanning tree > nucleons given back > light clusters > energy balance > statistical decay

With a spanning tree alone and no decay, the groups leave as they are, with their own momenta.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import HBAR
from impaqmd.jit import kernel
from impaqmd.nuclide import sharp_radius
from impaqmd.sim.base.lanes import dot, get, put, triple
from impaqmd.sim.base.streams import Stream
from impaqmd.sim.base.system import FIELD_SLOTS, Record, record
from impaqmd.sim.clusters import coalescence, reabsorption
from impaqmd.sim.clusters.balance import energy_scale, fly_apart, pass_on_excitation
from impaqmd.sim.clusters.decay.chain import Products, decay, empty_products
from impaqmd.sim.clusters.masses import atomic_mass
from impaqmd.sim.clusters.primaries import LIGHT, Primaries, close_gaps, excitation
from impaqmd.sim.setup.beam import Beam
from impaqmd.sim.setup.model import Model

LINK_MOMENTUM = 250.0
"""The largest momentum difference of a link in the spanning tree [MeV/c]."""
FERMI_SPHERE = 500.0
"""The same with coalescence: a narrower link would free the fastest nucleons inside a fragment."""
ISO_RADII = (2.8, 3.8, 3.8)
"""The longest pp, np and nn links of iso-mst [fm]."""


def rules(beam: Beam, model: Model) -> Record:
    """What the steps below need, for a resolved model."""
    radii = np.array(ISO_RADII if model.cluster_radius is None else [model.cluster_radius] * 3)
    clustered = model.clusters == "coalescence"
    projectile, target = atomic_mass(beam.projectile), atomic_mass(beam.target)
    kinetic = beam.energy * beam.projectile.a
    return record(
        radii2=radii**2,
        momentum2=(FERMI_SPHERE if clustered else LINK_MOMENTUM) ** 2,
        smallest=LIGHT + 1 if clustered else 1,  # the least A of a group that stays together
        balanced=clustered or model.decay != "none",  # whether the steps after the tree are taken
        decays=model.decay != "none",
        energy=math.sqrt((projectile + target) ** 2 + 2 * target * kinetic),  # sqrt(s)
        radii=[sharp_radius(a) for a in range(FIELD_SLOTS)],
        cool=reabsorption.COOL,
        hot=reabsorption.HOT,
        projectile=[beam.projectile.z, beam.projectile.a - beam.projectile.z],
        drift=reabsorption.DRIFT,
        slow=reabsorption.SLOW,
        **coalescence.limits(),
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
        reabsorption.give_back(primaries, rules, binding)
        if rules.smallest > 1:
            coalescence.coalesce(primaries, rules, now)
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
            n, radiated = decay(tables, work, stream, z, a, heat, spin, p, out.products, n)
            photons += radiated
        else:
            put(out.products.a, n, a)
            put(out.products.z, n, z)
            put(out.products.momentum, n, p)
            put(out.excitation, n, heat)
            put(out.spin, n, spin)
            n += 1
    return n, photons, scale
