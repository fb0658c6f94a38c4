"""The Coulomb approach: two nuclei placed on their Rutherford orbit, a little before contact.

With reduced mass mu, energy E, k = Z_p Z_t e2, a = k / 2E and eps = sqrt(1 + b^2 / a^2), the
projectile at distance d from the target has turned from the beam axis by

    phi = acos(1 / eps) - acos((1 + b^2 / (a d)) / eps)

The orbit is non-relativistic; its momentum is scaled to the exact one at infinity.
"""

import math

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import E2, MASS
from impaqmd.jit import kernel
from impaqmd.sim.base.lanes import Triple, dot, get, put, triple
from impaqmd.sim.base.system import Record, record
from impaqmd.sim.setup.beam import Beam


def orbit(beam: Beam) -> Record:
    """The constants of `relative_motion`."""
    projectile, target = beam.projectile, beam.target
    energy = beam.energy * projectile.a * target.a / (projectile.a + target.a)
    return record(
        half_closest=projectile.z * target.z * E2 / (2 * energy),
        distance=beam.start_distance,
        momentum=beam.cm_momentum,
    )


@kernel
def relative_motion(orbit: Record, b: float) -> tuple[Triple, Triple]:
    """The projectile's position from the target, and its momentum, at the start."""
    a = orbit.half_closest
    eps = math.sqrt(1 + (b / a) ** 2)
    d = max(orbit.distance, 1.2 * a * (1 + eps))
    phi = math.acos(min(1 / eps, 1.0)) - math.acos(min((1 + b * b / (a * d)) / eps, 1.0))
    across = b / d
    along = math.sqrt(1 - 2 * a / d - across**2)
    outward, sideways = (
        triple(math.sin(phi), 0.0, -math.cos(phi)),
        triple(math.cos(phi), 0.0, math.sin(phi)),
    )
    return d * outward, orbit.momentum * (across * sideways - along * outward)


@kernel
def launch(
    nucleus: NDArray[np.float64],
    counts: NDArray[np.int64],
    centre: Triple,
    momentum: Triple,
    tag: float,
    state: NDArray[np.float64],
    labels: tuple[int, int],
) -> None:
    """Boost a nucleus at rest into `state`, with its first proton and neutron at `labels`.

    The Fermi momenta are boosted too. The positions are not contracted: the mean field is not
    covariant, and would take a contracted nucleus for a compressed one.
    """
    share = momentum * (1 / (counts[0] + counts[1]))
    gamma = math.sqrt(1 + dot(share, share) / MASS**2)
    for k in range(counts[0] + counts[1]):
        label = labels[0] + k if k < counts[0] else labels[1] + k - counts[0]
        p = get(nucleus[3:6], k)
        put(state[:3], label, centre + get(nucleus[:3], k))
        put(state[3:6], label, p + share * (1 + dot(p, share) / (MASS**2 * (gamma + 1))))
        put(state[6], label, tag)
