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

from impaqmd.jit import formula
from impaqmd.sim.base.lanes import Lanes, minimum, polynomial, sqrt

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
def _softened_inverse(s: Lanes, root: Lanes) -> Lanes:
    """(s + root^8)^(-1/2)."""
    root *= root
    root *= root
    return 1.0 / sqrt(s + root * root)


@formula
def screened_inverse(s: Lanes) -> Lanes:
    """The energy of a pair, in units of e2 / a."""
    return _softened_inverse(s, _energy_root(minimum(s, _POINT_LIKE)))


@formula
def repulsion(s: Lanes) -> Lanes:
    """The force over the distance, in units of e2 / a^3."""
    inverse = _softened_inverse(s, _force_root(minimum(s, _POINT_LIKE)))
    return inverse * inverse * inverse
