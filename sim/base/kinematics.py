"""Random directions and normal deviates, free motion, and the kinematics of a decay.

A body of mass M that splits into masses m1 and m2 releases K = M - m1 - m2. In its rest frame
each part has the momentum

    q^2 = K (K + 2 m1) (K + 2 m2) (K + 2 m1 + 2 m2) / (4 M^2),

a form that stays exact where K is a tiny part of M.
"""

import math

from impaqmd.constants import MASS
from impaqmd.jit import formula, kernel
from impaqmd.sim.base.lanes import Lanes, Triple, dot, rint, sqrt, triple
from impaqmd.sim.base.streams import Stream, uniform


@kernel
def point_in_disc(stream: Stream) -> tuple[float, float, float]:
    """A point (x, y) drawn evenly from the unit disc, and x^2 + y^2."""
    for _ in range(64):  # all fail once in 1e42 calls
        x, y = 2 * uniform(stream) - 1, 2 * uniform(stream) - 1
        disc = x * x + y * y
        if 0 < disc < 1:
            return x, y, disc
    return 0.5, 0.5, 0.5


@kernel
def isotropic(stream: Stream) -> Triple:
    """A unit vector in a random direction (Marsaglia, 1972)."""
    x, y, disc = point_in_disc(stream)
    stretch = 2 * math.sqrt(1 - disc)
    return triple(x * stretch, y * stretch, 1 - 2 * disc)


@kernel
def normal_pair(stream: Stream) -> tuple[float, float]:
    """Two independent normal deviates of mean 0 and variance 1, by the polar method."""
    x, y, disc = point_in_disc(stream)
    stretch = math.sqrt(-2 * math.log(disc) / disc)
    return x * stretch, y * stretch


@formula
def total_energy(mass: float, momentum: Triple) -> float:
    """In MeV, with the mass."""
    return math.sqrt(mass * mass + dot(momentum, momentum))


@formula
def energy(p: Triple) -> Lanes:
    """A free nucleon's total energy."""
    return sqrt(dot(p, p) + MASS**2)


@formula
def nearest_image(dr: Triple, box: float | None) -> Triple:
    """The shortest separation in a periodic cube of side `box`. Nuclei pass None, at no cost."""
    if box is None:
        return dr
    return dr - box * rint(dr * (1 / box))


@formula
def two_body_momentum(kinetic: float, m1: float, m2: float) -> float:
    """Of either part [MeV/c], in the frame where the two share the energy `kinetic` [MeV]."""
    mass = kinetic + m1 + m2
    product = kinetic * (kinetic + 2 * m1) * (kinetic + 2 * m2) * (mass + m1 + m2)
    return math.sqrt(product) / (2 * mass)


@kernel
def boost(q: Triple, mass: float, parent: Triple, parent_mass: float) -> Triple:
    """The momentum of a particle that has `q` in the rest frame of a body of momentum `parent`."""
    along = dot(parent, q) / (total_energy(parent_mass, parent) + parent_mass)
    return q + parent * ((along + total_energy(mass, q)) / parent_mass)
