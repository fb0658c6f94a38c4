"""Elastic nucleon-nucleon cross-sections and angles, and their change in the medium.

Free values are the fits of Cugnon, L'Hote and Vandermeulen, Nucl. Instrum. Meth. B 111, 215, as
functions of the laboratory momentum p in GeV/c. In the medium they are multiplied by

    F = 1 + (F_rho(u) - 1) fade(p)

with u the mean of the two nucleons' densities over rho0. Kernels read all of this from tables.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import MASS, MB
from impaqmd.jit import Record, formula, record
from impaqmd.sim.base.lanes import get
from impaqmd.sim.setup.forces import Force
from impaqmd.sim.transport import pauli

Array = NDArray[np.float64]
Factor = Callable[[Array], Array]  # F_rho as a function of u, or the fade as one of p.

POINTS = 2048  # The length of the tables. They reach 4 GeV/c and 8 rho0, beyond any pair's values.
MOMENTUM_STEP = 2.0  # Of the tables, in MeV/c.
DENSITY_STEP = 0.004  # Of the tables, in rho0.
_BOUNDS = 32  # The number of densities for which the search knows the largest cross-section.
_BOUND_STEP = 1 / 16  # Their spacing, in rho0.


def like_cross_section(p: Array) -> Array:
    """pp and nn [mb]."""
    q = np.maximum(p, 0.3)
    fits: list[Any] = [60.0, 34 * (q / 0.4) ** -2.104, 23.5 + 1000 * (q - 0.7) ** 4]
    fits += [1250 / (q + 50) - 4 * (q - 1.3) ** 2]
    return np.select([p < 0.3, p < 0.44, p < 0.8, p < 2], fits, 77 / (q + 1.5))


def unlike_cross_section(p: Array) -> Array:
    """np [mb]."""
    q = np.maximum(p, 0.3)
    fits: list[Any] = [180.0, 6.3555 * q**-3.2481 * np.exp(-0.377 * np.log(q) ** 2)]
    fits += [33 + 196 * np.abs(q - 0.95) ** 2.5, 31 / np.sqrt(q)]
    return np.select([p < 0.3, p < 0.45, p < 0.8, p < 2], fits, 77 / (q + 1.5))


def like_slope(p: Array) -> Array:
    """B [GeV^-2] in dsigma/dt ~ exp(B t), for pp and nn."""
    return np.where(p < 2, 5.5 * p**8 / (7.7 + p**8), 5.334 + 0.67 * (p - 2))


def unlike_slope(p: Array) -> Array:
    """B [GeV^-2] for np."""
    fits: list[Any] = [0.0, 16.53 * (p - 0.225), 7.16 - 1.63 * p]
    return np.select([p < 0.225, p < 0.6, p < 1.6], fits, like_slope(p))


def _fu3(u: Array, floor: float = 1 / 6) -> Array:
    """F_rho of the set FU3 (Phys. Rev. C 83, 044617)."""
    return floor + (1 - floor) * np.exp(-3 * u)


def _relative_momentum(p: Array) -> Array:
    """|p_1 - p_2| in the pair's frame [GeV/c]."""
    m = MASS / 1000
    return np.sqrt(2 * m * (np.hypot(m, p) - m))


def _fp1(p: Array, share: float = 1.0) -> Array:
    """The fade of the set FP1. Its p_NN [GeV/c] is `share` of |p_1 - p_2| in the pair's frame."""
    p_nn = share * _relative_momentum(p)
    return np.where(p_nn < 1, 1 / (1 + (p_nn / 0.425) ** 5), 0.0)


def _medium(name: str, force: Force) -> tuple[Factor, Factor]:
    """F_rho and fade. Those of `fitted` have the form of FU3FP1, with the force's constants."""
    media: dict[str, tuple[Factor, Factor]] = {
        "free": (np.ones_like, np.ones_like),
        "reduced": (lambda u: np.maximum(1 - 0.2 * u, 0), np.ones_like),
        "fu3fp1": (_fu3, _fp1),
        "fu3fp1-q": (_fu3, partial(_fp1, share=0.5)),
        "fitted": (
            partial(_fu3, floor=force.medium_floor),
            lambda p: 1 / (1 + (1000 * _relative_momentum(p) / force.medium_momentum) ** 6),
        ),
    }
    return media[name]


def tables(
    cross_section: str | float, force: Force, variance: float, factor: float, blocking: bool = True
) -> Record:
    """All that the collision term needs. A number is a constant, isotropic cross-section in mb.

    `factor` multiplies it. Tables with two rows are for unlike and like pairs.
    """
    p = np.arange(POINTS) * MOMENTUM_STEP / 1000
    weight = np.array([0.64 / np.maximum(p**2, 0.64), np.ones(POINTS)])  # of the backward peak
    if isinstance(cross_section, str):
        sigma = np.array([unlike_cross_section(p), like_cross_section(p)])
        slope = np.array([unlike_slope(p), like_slope(p)])
        by_density, fade = _medium(cross_section, force)
    else:
        sigma, slope = np.full((2, POINTS), float(cross_section)), np.zeros((2, POINTS))
        by_density, fade = _medium("free", force)
    distance2 = factor * sigma * MB / np.pi
    # A pair's u is at least half of either nucleon's, and F falls with u.
    least = by_density(np.arange(_BOUNDS) * _BOUND_STEP / 2)[:, None] - 1
    return record(
        distance2=distance2,
        bounds=(distance2[:, None] * (1 + least * fade(p))).max(axis=2),
        slope=slope / 1000**2,
        backward=weight / (1 + weight),
        by_density=by_density(np.arange(POINTS, dtype=float) * DENSITY_STEP),
        fade=fade(p),
        breakup=force.breakup_momentum,
        **pauli.constants(force.blocking if blocking else None, variance),
    )


@formula
def look_up(table: Array, position: float) -> float:
    """Interpolate a table at a fractional index. Its last value holds beyond its end."""
    position = position if position < POINTS - 1.001 else POINTS - 1.001
    index = int(position)
    return get(table, index) + (position - index) * (get(table, index + 1) - get(table, index))


@formula
def largest_distance2(scattering: Record, like: bool, u: float) -> float:
    """The most that sigma / pi [fm^2] can be for a nucleon at density u."""
    return get(scattering.bounds[int(like)], int(min(u / _BOUND_STEP, _BOUNDS - 1)))


@formula
def touching_distance2(scattering: Record, like: int, p_lab: float, u: float) -> float:
    """sigma / pi [fm^2] at laboratory momentum `p_lab` [MeV/c] and density u."""
    at = p_lab / MOMENTUM_STEP
    change = look_up(scattering.by_density, u / DENSITY_STEP) - 1
    return look_up(scattering.distance2[like], at) * (1 + change * look_up(scattering.fade, at))
