"""The energy of Gaussian packets of variance L: in an event, a new nucleus or a fragment.

With r = |r_i - r_j|, tau = +1 for a proton and -1 for a neutron, and sums over j != i:

    G_ij = (4 pi L)^(-3/2) exp(-r^2 / 4L)       u_i = sum_j G_ij / rho0
    s_ij = 3 / 2L - r^2 / 4L^2                  l_ij = ln(1 + a_md |p_i - p_j|^2)
    W_ij = alpha + g_sur s_ij + C_s tau_i tau_j (1 - kappa_s s_ij) + t_md l_ij^2
    U = sum_{i<j} W_ij G_ij / rho0 + sum_i [beta u_i^gamma / (gamma + 1) + g_tau u_i^eta] + Coulomb

Two protons add e2 erf(r / a) / r, where a = 2 sqrt(L). With s = (r / a)^2, that energy and its
force are those of point charges with a softening that fades with distance:

    erf(sqrt s) / sqrt s = (s + c_1(s))^(-1/2)
    [erf(sqrt s) / sqrt s - 2 exp(-s) / sqrt pi] / s = (s + c_3(s))^(-3/2)

Each c is fitted as the eighth power of a polynomial, to a relative error of 5e-5 in the result.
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
from impaqmd.sim.base.lanes import Lanes, Triple, blocks, dot, get, load, store, zeros
from impaqmd.sim.base.system import FAR, NEUTRON, PROTON, SLOTS, STOP, System, species_of
from impaqmd.sim.setup.forces import Force

_POINT_LIKE = 16.0  # The value of s beyond which the softening no longer changes.
_SMALLEST_DENSITY = 1e-12  # Floor of u, or a lone nucleon's D is infinite when eta < 1.


def _softening_terms(power: int, _double: bool) -> NDArray[Any]:
    s = np.linspace(1e-3, _POINT_LIKE, 600)
    exact = np.array([math.erf(x) / x for x in np.sqrt(s)])
    if power == 3:
        exact = (exact - 2 * np.exp(-s) / math.sqrt(math.pi)) / s
    softened = exact ** (-2 / power)
    root = (softened - s) ** (1 / 8)
    return Polynomial.fit(s, root, 5, w=root**7 / softened).convert().coef


_energy_root = lanes.polynomial(partial(_softening_terms, 1))
_force_root = lanes.polynomial(partial(_softening_terms, 3))


@formula
def _softened_inverse(s: Lanes, root: Lanes) -> Lanes:
    """(s + root^8)^(-1/2)."""
    root *= root
    root *= root
    return 1.0 / lanes.sqrt(s + root * root)


@formula
def screened_inverse(s: Lanes) -> Lanes:
    """The energy of a pair, in units of e2 / a."""
    return _softened_inverse(s, _energy_root(lanes.minimum(s, _POINT_LIKE)))


@formula
def repulsion(s: Lanes) -> Lanes:
    """The force over the distance, in units of e2 / a^3."""
    inverse = _softened_inverse(s, _force_root(lanes.minimum(s, _POINT_LIKE)))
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
        t_md=force.t_md / LOG2_E**2,  # for binary logarithms
        a_md=float(force.a_md),
    )


@formula
def gaussian(decay: float, dr: Triple, itself: Lanes) -> Lanes:
    """g_ij = exp(-r^2 / 4L). `itself` is zero, or huge where a nucleon would meet itself."""
    return exp2(lanes.fma(decay, dot(dr, dr), 0.0 - itself))


@formula
def density_terms(field: Record, gaussians: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """From a nucleon's sum of g_ij: u, its density-dependent energy, and its derivative D."""
    powers, strengths = field.powers, field.strengths
    u = lanes.maximum(field.overlap * gaussians, _SMALLEST_DENSITY)
    log = log2(u)
    bulk = get(strengths, 0) * exp2(get(powers, 0) * log)
    tau = get(strengths, 1) * exp2(get(powers, 1) * log)
    return u, bulk + tau, (get(powers, 0) * bulk + get(powers, 1) * tau) / u


@formula
def logarithm(a_md: float, dp: Triple) -> tuple[Lanes, Lanes]:
    """l_ij to base 2, and its argument."""
    argument = 1.0 + a_md * dot(dp, dp)
    return log2(argument), argument


@kernel
def kinetic_energy(system: System) -> float:
    """The sum of E - m [MeV]."""
    kinetic = zeros(system.u)
    for j in blocks(0, system.start[STOP]):
        p = load(system.p, j)
        kinetic += dot(p, p) / (energy(p) + MASS)
    return lanes.total(kinetic)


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
                g, w = gaussian(decay, dr, itself), lanes.fma(slope, dot(dr, dr), contact)
                if field.t_md != 0:
                    log = logarithm(field.a_md, load(p, i) - get(p, j))[0]
                    w += field.t_md * log * log
                gaussians, pairs = gaussians + g, lanes.fma(g, w, pairs)
                if like and q == PROTON:
                    inverse = screened_inverse(scale * dot(dr, dr))
                    inverses += lanes.where(itself < 1.0, inverse, 0.0)
        u, bulk, derivative = density_terms(field, gaussians)
        inverses = lanes.where(load(r[2], i) < FAR / 2, inverses, 0.0)  # The padding has no charge.
        pairs = field.overlap * pairs + E2 * math.sqrt(scale) * inverses
        store(system.u, i, u)
        store(system.d, i, derivative)
        store(system.well, i, bulk + pairs)
        potential += bulk + 0.5 * pairs
    return lanes.total(potential)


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
    return field.t_md * field.overlap * lanes.total(potential)
