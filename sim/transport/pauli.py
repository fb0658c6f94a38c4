"""Pauli blocking. A collision is blocked with probability 1 - (1 - f_i)(1 - f_j).

f is the Wigner function of the other nucleons of the same isospin, averaged over spin, at a
nucleon's position and final momentum, and capped at 1:

    f_i = 4 sum_k exp(-|r_i - r_k|^2 / 2L - 2L |p_i - p_k|^2 / hbar^2)
"""

from impaqmd.constants import HBAR
from impaqmd.jit import formula
from impaqmd.sim.base.box import nearest_image
from impaqmd.sim.base.elementary import LOG2_E, exp2
from impaqmd.sim.base.lanes import blocks, dot, get, load, total, zeros
from impaqmd.sim.base.system import System, species_of


@formula
def occupation(system: System, i: int, variance: float, box: float | None) -> float:
    """f_i, not capped."""
    r, p, overlaps = system.r, system.p, zeros(system.u)
    in_r, in_p = -LOG2_E / (2 * variance), -LOG2_E * 2 * variance / HBAR**2
    species = species_of(system, i)
    for j in blocks(get(system.start, species), get(system.end, species)):
        dr, dp = nearest_image(get(r, i) - load(r, j), box), get(p, i) - load(p, j)
        overlaps += exp2(in_r * dot(dr, dr) + in_p * dot(dp, dp))
    return 4 * (total(overlaps) - 1)  # less the nucleon's own packet
