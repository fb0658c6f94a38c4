"""Elementary functions of lanes, as polynomials: the library's versions do not vectorise.

Errors in single precision: `exp2` 7e-6 relative, `log2` 4e-6 absolute. In double precision both
are at rounding level, so that they have no steps for a perturbation of 1e-8 to fall over.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray

from impaqmd.jit import formula
from impaqmd.sim.base.lanes import Lanes, frexp, ldexp, maximum, polynomial, rint

LOG2_E = 1 / math.log(2)
_LEAST_EXPONENT = -80.0  # Exponents are clamped here, since subnormal numbers are very slow.


def _exp2_terms(double: bool) -> NDArray[np.float64]:
    """2**f on [-1/2, 1/2], exact at 0."""
    degree = 11 if double else 3
    slope = Chebyshev.interpolate(lambda f: np.expm1(f / LOG2_E) / f, degree, [-0.5, 0.5])
    return np.r_[1.0, slope.convert(kind=Polynomial).coef]


def _log2_terms(double: bool) -> NDArray[Any]:
    """log2(1 + f) / f on [-1/4, 1/2]."""
    degree = 18 if double else 5
    slope = Chebyshev.interpolate(lambda f: np.log1p(f) * LOG2_E / f, degree, [-0.25, 0.5])
    return slope.convert(kind=Polynomial).coef


_exp2_fraction = polynomial(_exp2_terms)
_log2_slope = polynomial(_log2_terms)


@formula
def exp2(x: Lanes) -> Lanes:
    """2**x, for x up to 127."""
    x = maximum(x, _LEAST_EXPONENT)
    exponent = rint(x)
    return ldexp(_exp2_fraction(x - exponent), exponent)


@formula
def log2(x: Lanes) -> Lanes:
    """The binary logarithm, for positive x."""
    mantissa, exponent = frexp(x)
    f = mantissa - 1.0
    return exponent + f * _log2_slope(f)
