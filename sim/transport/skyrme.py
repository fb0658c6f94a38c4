"""The Skyrme interaction between Gaussian packets of variance L, for one pair or one nucleon.

With r = |r_i - r_j|, tau = +1 for a proton and -1 for a neutron, and sums over j != i:

    G_ij = (4 pi L)^(-3/2) exp(-r^2 / 4L)       u_i = sum_j G_ij / rho0
    s_ij = 3 / 2L - r^2 / 4L^2                  l_ij = ln(1 + a_md |p_i - p_j|^2)
    W_ij = alpha + g_sur s_ij + C_s tau_i tau_j (1 - kappa_s s_ij) + t_md l_ij^2
    U = sum_{i<j} W_ij G_ij / rho0 + sum_i [beta u_i^gamma / (gamma + 1) + g_tau u_i^eta] + Coulomb

`potential.py` sums U, and `meanfield.py` its gradient.
"""

import math

import numpy as np

from impaqmd.jit import formula
from impaqmd.sim.base.elementary import LOG2_E, exp2, log2
from impaqmd.sim.base.lanes import Lanes, Triple, dot, fma, get, maximum
from impaqmd.sim.base.system import Record, record
from impaqmd.sim.setup.forces import Force

_SMALLEST_DENSITY = 1e-12
"""Floor of u, without which D is infinite for a lone nucleon when eta < 1."""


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
    return exp2(fma(decay, dot(dr, dr), 0.0 - itself))


@formula
def density_terms(field: Record, gaussians: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """From a nucleon's sum of g_ij: u, its density-dependent energy, and its derivative D."""
    powers, strengths = field.powers, field.strengths
    u = maximum(field.overlap * gaussians, _SMALLEST_DENSITY)
    log = log2(u)
    bulk = get(strengths, 0) * exp2(get(powers, 0) * log)
    tau = get(strengths, 1) * exp2(get(powers, 1) * log)
    return u, bulk + tau, (get(powers, 0) * bulk + get(powers, 1) * tau) / u


@formula
def logarithm(a_md: float, dp: Triple) -> tuple[Lanes, Lanes]:
    """l_ij to base 2, and its argument."""
    argument = 1.0 + a_md * dot(dp, dp)
    return log2(argument), argument
