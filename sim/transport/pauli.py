"""Pauli blocking. Each of the two nucleons blocks a collision with a chance that rises with f.

f is the density in phase space of the other nucleons of its isospin, averaged over spin, at its
position and final momentum. With n = 1 it is their Wigner function:

    f_i = 4 n^(-3/2) sum_k exp(-|r_i - r_k|^2 / 2nL - 2L |p_i - p_k|^2 / hbar^2)

The chance rises evenly from 0 to 1 between two values of f. In `wigner`, the usual scheme of QMD,
these are 0 and 1. But an f from so few packets fluctuates, and lets 27% of the collisions through
in cold matter. `averaged` takes the mean over more neighbours and treats a state as full once it is
half full. Its numbers were set in a box: cold matter then lets 6% through, and at a temperature
of 20 MeV about 40% pass, as in a Fermi gas.
"""

from typing import Any

from impaqmd.constants import HBAR
from impaqmd.jit import Record, formula
from impaqmd.sim.base.elementary import LOG2_E, exp2
from impaqmd.sim.base.kinematics import nearest_image
from impaqmd.sim.base.lanes import blocks, dot, get, load, total, zeros
from impaqmd.sim.base.system import System, species_of

_SCHEMES = {"wigner": (1.0, 0.0, 1.0), "averaged": (2.0, 0.13, 0.5)}
"""n, and the values of f at which a state counts as empty and as full."""


def constants(scheme: str | None, variance: float) -> dict[str, Any]:
    """The fields of the collision term's tables for a scheme. With None, nothing is blocked."""
    n, empty, full = _SCHEMES[scheme or "wigner"]
    return {
        "blocking": scheme is not None,
        "pauli_r": -LOG2_E / (2 * n * variance),
        "pauli_p": -LOG2_E * 2 * variance / HBAR**2,
        "pauli_slope": 4 * n**-1.5 / (full - empty),
        "pauli_offset": empty / (full - empty),
    }


@formula
def blocking_chance(system: System, scattering: Record, i: int, box: float | None) -> float:
    """That of nucleon i, before it is held between 0 and 1."""
    r, p, overlaps, species = system.r, system.p, zeros(system.u), species_of(system, i)
    for j in blocks(get(system.start, species), get(system.end, species)):
        dr, dp = nearest_image(get(r, i) - load(r, j), box), get(p, i) - load(p, j)
        overlaps += exp2(scattering.pauli_r * dot(dr, dr) + scattering.pauli_p * dot(dp, dp))
    others = total(overlaps) - 1  # less the nucleon's own packet
    return scattering.pauli_slope * others - scattering.pauli_offset
