"""The Skyrme mean field between Gaussian packets of variance L.

With r = |r_i - r_j|, tau = +1 for a proton and -1 for a neutron, and sums over j != i:

    G_ij = (4 pi L)^(-3/2) exp(-r^2 / 4L)       u_i = sum_j G_ij / rho0
    s_ij = 3 / 2L - r^2 / 4L^2                  l_ij = ln(1 + a_md |p_i - p_j|^2)
    W_ij = alpha + g_sur s_ij + C_s tau_i tau_j (1 - kappa_s s_ij) + t_md l_ij^2
    U = sum_{i<j} W_ij G_ij / rho0 + sum_i [beta u_i^gamma / (gamma + 1) + g_tau u_i^eta] + Coulomb

Hamilton's equations, with D_i the derivative of the square bracket by u_i:

    K_ij = W_ij + (g_sur - C_s kappa_s tau_i tau_j) / L
    dp_i/dt = sum_j G_ij (K_ij + D_i + D_j) (r_i - r_j) / (2 L rho0) + Coulomb
    dr_i/dt = p_i / E_i + sum_j 4 t_md a_md l_ij G_ij (p_i - p_j) / [rho0 (1 + a_md |p_i - p_j|^2)]

`densities` stores g_ij = exp(-r^2 / 4L) and K_ij for the pairs in range, and the other kernels
reuse them. Each sweep takes two rows i at a time, and sums for i and for j in separate arrays.
"""

import math

import numpy as np

from impaqmd.jit import formula, kernel
from impaqmd.sim.base.box import nearest_image
from impaqmd.sim.base.elementary import FLOOR, LOG2_E, exp2, exp2_above_floor, log2, sweep
from impaqmd.sim.base.lanes import (
    WIDTH,
    Lanes,
    Triple,
    add_totals,
    blocks,
    dot,
    fma,
    get,
    load,
    maximum,
    put,
    store,
    total,
    zeros,
)
from impaqmd.sim.base.neighbours import add_pair_vectors, span, window
from impaqmd.sim.base.system import Record, System, record, separation
from impaqmd.sim.setup.forces import Force
from impaqmd.sim.transport.coulomb import add_coulomb_force, coulomb_energy

_SMALLEST_DENSITY = 1e-12
"""Floor of u, without which D is infinite for a lone nucleon when eta < 1."""


def coefficients(force: Force, variance: float, double: bool) -> Record:
    """The constants that the kernels need. Arrays of two are for unlike and like pairs."""
    isospin = np.array([-1.0, 1.0])
    surface = force.g_sur - force.c_s * force.kappa_s * isospin
    # Pairs are left out where g_ij < exp(-11.5) along z alone; in double precision, exp(-30).
    reach = math.sqrt(4 * variance * (30 if double else 11.5))
    return record(
        variance=float(variance),
        reach=reach,
        decay=-LOG2_E / (4 * variance),  # log2(g_ij) over r^2
        overlap=(4 * math.pi * variance) ** -1.5 / force.rho0,  # G_ij / rho0 over g_ij
        contact=force.alpha + force.c_s * isospin + surface * 2.5 / variance,  # K_ij at r = 0
        surface=surface / variance,
        powers=np.array([force.gamma, force.eta], float),
        strengths=np.array([force.beta / (force.gamma + 1), force.g_tau], float),
        t_md=force.t_md / LOG2_E**2,  # for binary logarithms
        a_md=float(force.a_md),
    )


_exponentiate = sweep(exp2_above_floor)


@kernel
def densities(system: System, field: Record, box: float | None) -> None:
    """Find u_i and D_i, and store each pair's g_ij, and K_ij without momentum dependence."""
    r, u, rows, gaussian, strength = system.r, system.u, system.d, system.gaussian, system.strength
    decay, at = field.decay, 0
    for n in range(system.span_count):
        i, first, last, like = span(system, n)
        contact, slope = get(field.contact, like), get(field.surface, like) / LOG2_E
        r0, r1 = get(r, i), get(r, i + 1)
        for j in blocks(first, last):
            dr0, dr1 = nearest_image(load(r, j) - r0, box), nearest_image(load(r, j) - r1, box)
            x0 = maximum(decay * separation(system, dr0, i, j), FLOOR)
            x1 = maximum(decay * separation(system, dr1, i + 1, j), FLOOR)
            store(gaussian, at, x0)
            store(gaussian, at + WIDTH, x1)
            store(strength, at, contact + slope * x0)
            store(strength, at + WIDTH, contact + slope * x1)
            at += 2 * WIDTH
    _exponentiate(gaussian, gaussian, at)

    at = 0
    for j in blocks(0, system.start[2]):
        store(u, j, 0.0)
        store(rows, j, 0.0)
    for n in range(system.span_count):
        i, first, last, _ = span(system, n)
        sum0 = sum1 = zeros(u)
        for j in blocks(first, last):
            g0, g1 = load(gaussian, at), load(gaussian, at + WIDTH)
            store(u, j, load(u, j) + g0 + g1)
            sum0, sum1, at = sum0 + g0, sum1 + g1, at + 2 * WIDTH
        add_totals(rows, i, sum0, sum1)
    for j in blocks(0, system.start[2]):
        density = maximum(field.overlap * (load(u, j) + load(rows, j)), _SMALLEST_DENSITY)
        bulk, tau = _density_terms(field, density)
        store(u, j, density)
        store(system.d, j, (get(field.powers, 0) * bulk + get(field.powers, 1) * tau) / density)


@formula
def _density_terms(field: Record, u: Lanes) -> tuple[Lanes, Lanes]:
    """beta u^gamma / (gamma + 1) and g_tau u^eta."""
    powers, strengths, log = field.powers, field.strengths, log2(u)
    return (
        get(strengths, 0) * exp2(get(powers, 0) * log),
        get(strengths, 1) * exp2(get(powers, 1) * log),
    )


_logarithms = sweep(log2)


@kernel
def add_momentum_dependence(system: System, field: Record) -> None:
    """Add t_md l_ij^2 to the stored K_ij, and find the velocities that it adds."""
    p, drift, rows, logs = system.p, system.drift, system.copy, system.scratch
    gaussian, strength, t_md, a_md, at = system.gaussian, system.strength, field.t_md, field.a_md, 0
    for n in range(system.span_count):
        i, first, last, _ = span(system, n)
        p0, p1 = get(p, i), get(p, i + 1)
        for j in blocks(first, last):
            store(system.argument, at, _argument(a_md, load(p, j) - p0))
            store(system.argument, at + WIDTH, _argument(a_md, load(p, j) - p1))
            at += 2 * WIDTH
    _logarithms(system.argument, logs, at)
    for k in blocks(0, at):
        log = load(logs, k)
        store(strength, k, load(strength, k) + t_md * log * log)
        store(logs, k, load(gaussian, k) * log / load(system.argument, k))

    at = 0
    for j in blocks(0, system.start[2]):
        store(drift, j, 0.0)
        store(rows, j, 0.0)
    for n in range(system.span_count):
        i, first, last, _ = span(system, n)
        at = add_pair_vectors(p, logs, i, first, last, at, rows, drift)
    unit = 4 * t_md * a_md * LOG2_E * field.overlap
    for j in blocks(0, system.start[2]):
        store(drift, j, unit * (load(drift, j) - load(rows, j)))


@formula
def _argument(a_md: float, dp: Triple) -> Lanes:
    """Of the logarithm l_ij."""
    return 1.0 + a_md * dot(dp, dp)


@kernel
def forces(system: System, field: Record) -> None:
    """Find dp/dt, from the stored pairs."""
    r, d, force = system.r, system.d, system.force
    gaussian, strength, rows, at = system.gaussian, system.strength, system.copy, 0
    unit = field.overlap / (2 * field.variance)
    for j in blocks(0, system.start[2]):
        store(force, j, 0.0)
        store(rows, j, 0.0)
    add_coulomb_force(system, field.variance, 1 / unit)
    for n in range(system.span_count):
        i, first, last, _ = span(system, n)
        r0, r1, d0, d1 = get(r, i), get(r, i + 1), get(d, i), get(d, i + 1)
        sum0 = sum1 = zeros(r)
        for j in blocks(first, last):
            k0 = load(gaussian, at) * (load(strength, at) + d0 + load(d, j))
            k1 = load(gaussian, at + WIDTH) * (load(strength, at + WIDTH) + d1 + load(d, j))
            dr0, dr1 = load(r, j) - r0, load(r, j) - r1
            store(force, j, fma(k1, dr1, fma(k0, dr0, load(force, j))))
            sum0, sum1, at = fma(k0, dr0, sum0), fma(k1, dr1, sum1), at + 2 * WIDTH
        add_totals(rows, i, sum0, sum1)
    for j in blocks(0, system.start[2]):
        store(force, j, unit * (load(force, j) - load(rows, j)))


@kernel
def potential_energy(system: System, field: Record) -> float:
    """U [MeV], from the stored pairs. Each nucleon's own potential is left in `system.well`."""
    well, d, overlap, start = system.well, system.d, field.overlap, 0
    energy = 0.0
    for j in blocks(0, system.start[2]):
        beta_term, tau_term = _density_terms(field, load(system.u, j))
        store(well, j, beta_term + tau_term)
        energy += total(beta_term + tau_term)
    for n in range(system.span_count):
        top, first, last, like = span(system, n)
        for i in range(top, top + 2):
            at, pairs, others = start + (i - top) * WIDTH, zeros(d), zeros(d)
            for j in blocks(first, last):
                g = overlap * load(system.gaussian, at)
                pair = g * (load(system.strength, at) - get(field.surface, like))
                store(well, j, load(well, j) + pair + g * get(d, i))
                pairs, others, at = pairs + pair, others + g * load(d, j), at + 2 * WIDTH
            put(well, i, get(well, i) + total(pairs + others))
            energy += total(pairs)
        start += 2 * (last - first)
    return energy + coulomb_energy(system, field.variance)


@kernel
def momentum_energy(system: System, field: Record, i: int, k: int) -> float:
    """The part of U that depends on the momenta of nucleons i and k [MeV]."""
    r, p, decay, a_md, energy = system.r, system.p, field.decay, field.a_md, zeros(system.u)
    for one in (i, k):
        for q in range(2):
            first, last = window(system, one, q)
            for j in blocks(first, last):
                dr = get(r, one) - load(r, j)
                log = log2(_argument(a_md, get(p, one) - load(p, j)))
                energy += exp2(decay * dot(dr, dr)) * log * log
    dr, dp = get(r, i) - get(r, k), get(p, i) - get(p, k)
    twice = math.exp(decay * dot(dr, dr) / LOG2_E) * math.log2(1 + a_md * dot(dp, dp)) ** 2
    return field.t_md * field.overlap * (total(energy) - twice)
