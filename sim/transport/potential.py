"""The energy of the nucleons of one system: an event, a new nucleus or a fragment."""

import math

from impaqmd.constants import E2, MASS
from impaqmd.jit import kernel
from impaqmd.sim.base.box import nearest_image
from impaqmd.sim.base.lanes import blocks, dot, fma, get, load, store, total, where, zeros
from impaqmd.sim.base.system import (
    FAR,
    NEUTRON,
    PROTON,
    SLOTS,
    STOP,
    Record,
    System,
    energy,
    species_of,
)
from impaqmd.sim.transport.coulomb import screened_inverse
from impaqmd.sim.transport.skyrme import density_terms, gaussian, logarithm


@kernel
def kinetic_energy(system: System) -> float:
    """The sum of E - m [MeV]."""
    kinetic = zeros(system.u)
    for j in blocks(0, system.start[STOP]):
        p = load(system.p, j)
        kinetic += dot(p, p) / (energy(p) + MASS)
    return total(kinetic)


@kernel
def potential_energy(system: System, field: Record, box: float | None) -> float:
    """U [MeV]. It leaves u_i, D_i, and in `system.well` the terms of U that hold nucleon i."""
    r, p, decay, scale = system.r, system.p, field.decay, 1 / (4 * field.variance)
    potential = zeros(system.u)
    for i in blocks(0, system.start[STOP]):
        gaussians = pairs = inverses = zeros(system.u)
        for q in range(2):
            like = q == species_of(system, i)
            contact, slope = get(field.contact, like), get(field.slope, like)
            for j in range(system.start[q], system.end[q]):
                dr = nearest_image(load(r, i) - get(r, j), box)
                itself = load(system.itself, SLOTS + i - j)
                g, w = gaussian(decay, dr, itself), fma(slope, dot(dr, dr), contact)
                if field.t_md != 0:
                    log = logarithm(field.a_md, load(p, i) - get(p, j))[0]
                    w += field.t_md * log * log
                gaussians, pairs = gaussians + g, fma(g, w, pairs)
                if like and q == PROTON:
                    inverses += where(itself < 1.0, screened_inverse(scale * dot(dr, dr)), 0.0)
        u, bulk, derivative = density_terms(field, gaussians)
        inverses = where(load(r[2], i) < FAR / 2, inverses, 0.0)  # The padding has no charge.
        pairs = field.overlap * pairs + E2 * math.sqrt(scale) * inverses
        store(system.u, i, u)
        store(system.d, i, derivative)
        store(system.well, i, bulk + pairs)
        potential += bulk + 0.5 * pairs
    return total(potential)


@kernel
def add_rearrangement(system: System, field: Record) -> None:
    """Add to each well what the nucleon costs the others by raising their density."""
    for i in blocks(0, system.start[STOP]):
        cost = zeros(system.u)
        for q in (PROTON, NEUTRON):
            for j in range(system.start[q], system.end[q]):
                dr = load(system.r, i) - get(system.r, j)
                itself = load(system.itself, SLOTS + i - j)
                cost += get(system.d, j) * gaussian(field.decay, dr, itself)
        store(system.well, i, load(system.well, i) + field.overlap * cost)


@kernel
def find_overlaps(system: System, field: Record, i: int, k: int) -> None:
    """Leave g of nucleons i and k with all others in `system.d` and `system.well`."""
    for one, overlaps in ((i, system.d), (k, system.well)):
        for j in blocks(0, system.start[STOP]):
            counted = load(system.itself, SLOTS + j - i)  # so that the pair itself counts once
            dr = get(system.r, one) - load(system.r, j)
            store(overlaps, j, gaussian(field.decay, dr, counted))


@kernel
def momentum_energy(system: System, field: Record, i: int, k: int) -> float:
    """The part of U [MeV] that depends on the momenta of i and k, after `find_overlaps`."""
    p, potential = system.p, zeros(system.u)
    for j in blocks(0, system.start[STOP]):
        one = logarithm(field.a_md, get(p, i) - load(p, j))[0]
        other = logarithm(field.a_md, get(p, k) - load(p, j))[0]
        potential += load(system.d, j) * one * one + load(system.well, j) * other * other
    return field.t_md * field.overlap * total(potential)
