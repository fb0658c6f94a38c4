"""The Coulomb interaction of Gaussian packets: U = sum over proton pairs of e2 erf(r / a) / r.

Here a = 2 sqrt(L). With s = (r / a)^2, both the energy and the force are those of point charges
with a softening that fades with distance:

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

from impaqmd.constants import E2
from impaqmd.jit import formula, kernel
from impaqmd.sim.base.elementary import sweep
from impaqmd.sim.base.lanes import (
    WIDTH,
    Lanes,
    blocks,
    get,
    load,
    minimum,
    polynomial,
    put,
    sqrt,
    store,
    total,
    zeros,
)
from impaqmd.sim.base.neighbours import add_pair_vectors
from impaqmd.sim.base.system import NEUTRON, PROTON, System, separation

_POINT_LIKE = 16.0
"""The value of s beyond which the softening no longer changes."""


def _softening_terms(power: int, _double: bool) -> NDArray[Any]:
    s = np.linspace(1e-3, _POINT_LIKE, 600)
    exact = np.array([math.erf(x) / x for x in np.sqrt(s)])
    if power == 3:
        exact = (exact - 2 * np.exp(-s) / math.sqrt(math.pi)) / s
    softened = exact ** (-2 / power)
    root = (softened - s) ** (1 / 8)
    return Polynomial.fit(s, root, 5, w=root**7 / softened).convert().coef


_energy_root = polynomial(partial(_softening_terms, 1))
_force_root = polynomial(partial(_softening_terms, 3))


@formula
def _softened(s: Lanes, root: Lanes) -> Lanes:
    """(s + root^8)^(-1/2)."""
    root *= root
    root *= root
    return 1.0 / sqrt(s + root * root)


@formula
def _repulsion(s: Lanes) -> Lanes:
    """The force over the distance, in units of e2 / a^3."""
    inverse = _softened(s, _force_root(minimum(s, _POINT_LIKE)))
    return inverse * inverse * inverse


_repulsions = sweep(_repulsion)


@kernel
def add_coulomb_force(system: System, variance: float, factor: float) -> None:
    """Start the force's sums for columns and rows, `system.force` and `.copy`, times `factor`."""
    r, k, stop, at = system.r, system.scratch, system.start[NEUTRON], 0
    scale = 1 / (4 * variance)
    for i in range(0, system.end[PROTON], 2):
        r0, r1 = get(r, i), get(r, i + 1)
        for j in blocks(i - i % WIDTH, stop):
            store(k, at, scale * separation(system, load(r, j) - r0, i, j))
            store(k, at + WIDTH, scale * separation(system, load(r, j) - r1, i + 1, j))
            at += 2 * WIDTH
    _repulsions(k, k, at)
    at = 0
    for i in range(0, system.end[PROTON], 2):
        at = add_pair_vectors(r, k, i, i - i % WIDTH, stop, at, system.copy, system.force)
    unit = factor * E2 * scale * math.sqrt(scale)
    for j in blocks(0, stop):
        store(system.force, j, unit * load(system.force, j))
        store(system.copy, j, unit * load(system.copy, j))


@kernel
def coulomb_energy(system: System, variance: float) -> float:
    """The Coulomb energy [MeV]. Each proton's own is added to `system.well`."""
    r, well, scale, energy = system.r, system.well, 1 / (4 * variance), 0.0
    for i in range(system.end[PROTON]):
        row = zeros(well)
        for j in blocks(i - i % WIDTH, system.start[NEUTRON]):
            s = scale * separation(system, get(r, i) - load(r, j), i, j)
            pair = E2 * math.sqrt(scale) * _softened(s, _energy_root(minimum(s, _POINT_LIKE)))
            store(well, j, load(well, j) + pair)
            row += pair
        put(well, i, get(well, i) + total(row))
        energy += total(row)
    return energy
