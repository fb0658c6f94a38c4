"""The energy of Gaussian packets of variance L: in an event, a new nucleus or a fragment.

With r = |r_i - r_j|, q = |p_i - p_j|, tau = +1 for a proton and -1 for a neutron, and sums over
j != i:

    G_ij = (4 pi L)^(-3/2) exp(-r^2 / 4L)       s_ij = 3 / 2L - r^2 / 4L^2
    u_i = sum_j G_ij / rho0                     v_i = sum_j tau_i tau_j G_ij / rho0
    W_ij = alpha + g_sur s_ij + C_s tau_i tau_j (1 - kappa_s s_ij) + M_ij
    e_i = beta u_i^gamma / (gamma + 1) + g_tau u_i^eta + b_s v_i u_i^(1/3)
    U = sum_{i<j} W_ij G_ij / rho0 + sum_i e_i + Coulomb

The momentum dependence M has one of two forms. The first levels off, as the optical potential does:

    M_ij = (c_md + md_iso tau_i tau_j) q^2 / (q^2 + p_md^2)
    M_ij = (t_md + md_iso tau_i tau_j) ln^2(1 + a_md q^2)

Two protons add e2 erf(r / a) / r, where a = 2 sqrt(L). With s = (r / a)^2, that energy and its
force are those of point charges, with a softening that fades as g = exp(-s):

    erf(sqrt s) / sqrt s = (s + g P_1(s))^(-1/2)
    [erf(sqrt s) / sqrt s - 2 exp(-s) / sqrt pi] / s = (s + g P_3(s))^(-3/2)

Each P is fitted as a polynomial, to a relative error of 5e-5 in the result.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import NDArray

from impaqmd.constants import E2, MASS
from impaqmd.jit import Record, formula, kernel, record
from impaqmd.sim.base import lanes
from impaqmd.sim.base.elementary import LOG2_E, exp2, log2
from impaqmd.sim.base.kinematics import energy, nearest_image
from impaqmd.sim.base.lanes import Lanes, Triple, blocks, dot, fma, get, load, store, total, zeros
from impaqmd.sim.base.system import FAR, NEUTRON, PROTON, SLOTS, STOP, System, species_of
from impaqmd.sim.setup.forces import SYMMETRY_POWER, Force

_POINT_LIKE = 16.0  # The value of s beyond which nothing is left of the softening.
_TINY = 1e-12  # The floor of s and of u, so that forces are finite at no distance and no density.


def _softening_terms(power: int, _double: bool) -> NDArray[Any]:
    s = np.linspace(1e-3, _POINT_LIKE, 600)
    g, exact = np.exp(-s), np.array([math.erf(x) / x for x in np.sqrt(s)])
    if power == 3:
        exact = (exact - 2 * g / math.sqrt(math.pi)) / s
    softened = exact ** (-2 / power)
    return Polynomial.fit(s, (softened - s) / g, 5, w=g / softened).convert().coef


_energy_softening = lanes.polynomial(partial(_softening_terms, 1))
_force_softening = lanes.polynomial(partial(_softening_terms, 3))


@formula
def screened_inverse(s: Lanes, g: Lanes) -> Lanes:
    """The energy of a pair, in units of e2 / a."""
    return 1.0 / lanes.sqrt(fma(g, _energy_softening(lanes.minimum(s, _POINT_LIKE)), s))


@formula
def repulsion(s: Lanes, g: Lanes) -> Lanes:
    """The force over the distance, in units of e2 / a^3."""
    inverse = 1.0 / lanes.sqrt(fma(g, _force_softening(lanes.minimum(s, _POINT_LIKE)), s + _TINY))
    return inverse * inverse * inverse


def coefficients(force: Force, variance: float) -> Record:
    """The constants that the kernels need. Arrays of two are for unlike and like pairs."""
    isospin = np.array([-1.0, 1.0])
    surface = force.g_sur - force.c_s * force.kappa_s * isospin
    return record(
        variance=float(variance),
        decay=-LOG2_E / (4 * variance),  # log2(g_ij) over r^2
        overlap=(4 * math.pi * variance) ** -1.5 / force.rho0,  # G_ij / rho0 over g_ij
        contact=force.alpha + force.c_s * isospin + surface * 1.5 / variance,  # W_ij at r = 0
        slope=-surface / (4 * variance**2),  # dW_ij / dr^2
        powers=np.array([force.gamma, force.eta], float),
        strengths=np.array([force.beta / (force.gamma + 1), force.g_tau], float),
        b_s=force.b_s,
        coulomb=E2 / (2 * math.sqrt(variance)),  # e2 / a
        momentum_dependent=force.is_momentum_dependent,
        logarithmic=force.t_md != 0,
        momentum_strength=force.t_md + force.c_md + force.md_iso * isospin,
        a_md=force.a_md,
        p_md2=force.p_md**2,
    )


@formula
def gaussian(decay: float, dr: Triple, itself: Lanes) -> Lanes:
    """g_ij = exp(-r^2 / 4L). `itself` is zero, or huge where a nucleon would meet itself."""
    return exp2(fma(decay, dot(dr, dr), 0.0 - itself))


@formula
def density_terms(field: Record, unlike: Lanes, like: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """From a nucleon's sums of g_ij over each species: u_i, e_i and two values of D_i.

    D_i is the derivative of e_i by G_ij / rho0, for an unlike and for a like nucleon j.
    """
    powers, strengths = field.powers, field.strengths
    u = lanes.maximum(field.overlap * (like + unlike), _TINY)
    log = log2(u)
    bulk = get(strengths, 0) * exp2(get(powers, 0) * log)
    tau = get(strengths, 1) * exp2(get(powers, 1) * log)
    by_v = field.b_s * exp2(SYMMETRY_POWER * log)
    symmetry = by_v * field.overlap * (like - unlike)
    by_u = (get(powers, 0) * bulk + get(powers, 1) * tau + SYMMETRY_POWER * symmetry) / u
    return u, bulk + tau + symmetry, by_u - by_v, by_u + by_v


@formula
def momentum_term(
    field: Record, strength: float, q: Triple, logarithmic: bool
) -> tuple[Lanes, Lanes]:
    """M_ij, and its derivative by q^2."""
    x, y, z = lanes.components(q)
    if logarithmic:
        argument = fma(field.a_md, dot(q, q), 1.0)
        log = log2(argument)
        scaled = (strength / LOG2_E**2) * log
        return scaled * log, scaled * (2 * field.a_md * LOG2_E) / argument
    inverse = 1.0 / fma(z, z, fma(y, y, fma(x, x, field.p_md2)))
    missing = (strength * field.p_md2) * inverse
    return strength - missing, missing * inverse


@kernel
def kinetic_energy(system: System) -> float:
    """The sum of E - m [MeV], with what is frozen in light clusters."""
    kinetic = zeros(system.u)
    for j in blocks(0, system.start[STOP]):
        p = load(system.p, j)
        kinetic += dot(p, p) / (energy(p) + MASS) + load(system.frozen, j)
    return total(kinetic)


@kernel
def potential_energy(system: System, field: Record, box: float | None) -> float:
    """U [MeV]. It leaves u_i, D_i, and in `system.well` the terms of U that hold nucleon i.

    Matter in a `box` has no Coulomb energy.
    """
    r, p, decay, scale = system.r, system.p, field.decay, 1 / (4 * field.variance)
    potential = zeros(system.u)
    for i in blocks(0, system.start[STOP]):
        unlike_sum = like_sum = pairs = inverses = zeros(system.u)
        for q in range(2):
            like, gaussians = q == species_of(system, i), zeros(system.u)
            contact, slope = get(field.contact, like), get(field.slope, like)
            strength = get(field.momentum_strength, like)
            for j in range(system.start[q], system.end[q]):
                dr = nearest_image(load(r, i) - get(r, j), box)
                itself = load(system.itself, SLOTS + i - j)
                g, w = gaussian(decay, dr, itself), fma(slope, dot(dr, dr), contact)
                if field.momentum_dependent:
                    dp = load(p, i) - get(p, j)
                    w += momentum_term(field, strength, dp, field.logarithmic)[0]
                gaussians, pairs = gaussians + g, fma(g, w, pairs)
                if like and q == PROTON and box is None:
                    inverses += lanes.where(
                        itself < 1.0, screened_inverse(scale * dot(dr, dr), g), 0.0
                    )
            unlike_sum, like_sum = (unlike_sum, gaussians) if like else (gaussians, like_sum)
        u, bulk, d_unlike, d_like = density_terms(field, unlike_sum, like_sum)
        inverses = lanes.where(load(r[2], i) < FAR / 2, inverses, 0.0)  # The padding has no charge.
        pairs = field.overlap * pairs + field.coulomb * inverses
        store(system.u, i, u)
        store(system.d[0], i, d_unlike)
        store(system.d[1], i, d_like)
        store(system.well, i, bulk + pairs)
        potential += bulk + 0.5 * pairs
    return total(potential)


@kernel
def add_rearrangement(system: System, field: Record) -> None:
    """Add to each well what the nucleon costs the others by raising their density."""
    for i in blocks(0, system.start[STOP]):
        cost = zeros(system.u)
        for q in (PROTON, NEUTRON):
            d = system.d[int(q == species_of(system, i))]
            for j in range(system.start[q], system.end[q]):
                dr = load(system.r, i) - get(system.r, j)
                itself = load(system.itself, SLOTS + i - j)
                cost += get(d, j) * gaussian(field.decay, dr, itself)
        store(system.well, i, load(system.well, i) + field.overlap * cost)


@kernel
def momentum_change(system: System, field: Record, i: int, old: Triple) -> tuple[float, Triple]:
    """What U [MeV] has gained since nucleon i had the momentum `old`, and dU/dp_i now."""
    r, p, logarithmic = system.r, system.p, field.logarithmic
    gain, gradient = zeros(system.u), zeros(p)
    for q in range(2):
        strength = get(field.momentum_strength, q == species_of(system, i))
        for j in blocks(system.start[q], system.end[q]):
            itself, dp = load(system.itself, SLOTS + j - i), get(p, i) - load(p, j)
            g = gaussian(field.decay, get(r, i) - load(r, j), itself)
            after, rise = momentum_term(field, strength, dp, logarithmic)
            before, _ = momentum_term(field, strength, old - load(p, j), logarithmic)
            gain, gradient = gain + g * (after - before), gradient + g * rise * dp
    return field.overlap * total(gain), 2 * field.overlap * total(gradient)
