"""The Coulomb approach: two nuclei placed on their Rutherford orbit, a little before contact.

With reduced mass mu, energy E, k = Z_p Z_t e2, a = k / 2E and eps = sqrt(1 + b^2 / a^2), the
projectile at distance d from the target has turned from the beam axis by

    phi = acos(1 / eps) - acos((1 + b^2 / (a d)) / eps)

The orbit is non-relativistic; its momentum is scaled to the exact one at infinity.
"""

import math

from impaqmd.constants import MASS
from impaqmd.jit import kernel
from impaqmd.sim.base.lanes import Triple, dot, get, put, triple
from impaqmd.sim.base.system import PROJECTILE, TARGET, Record, System, record, size_of, slot_of
from impaqmd.sim.setup.beam import Beam

_SKIN = 1.5
"""How far beyond its sharp radius a nucleus holds a nucleon [fm]."""


def orbit(beam: Beam, spread: float) -> Record:
    """The constants of the functions below."""
    return record(
        half_closest=beam.half_closest,
        distance=beam.start_distance,
        widest=beam.widest_b(spread),
        momentum=beam.cm_momentum,
        speed=beam.speed,
        radii=[beam.projectile.radius, beam.target.radius],
    )


@kernel
def relative_motion(orbit: Record, b: float) -> tuple[Triple, Triple, float]:
    """The projectile's position from the target and its momentum at the start, and a time.

    That time [fm/c] is when the two would be as far apart again.
    """
    a = orbit.half_closest
    eps = math.sqrt(1 + (b / a) ** 2)
    d = max(orbit.distance, a * (1 + eps))
    phi = math.acos(min(1 / eps, 1.0)) - math.acos(min((1 + b * b / (a * d)) / eps, 1.0))
    across = b / d
    along = math.sqrt(max(1 - 2 * a / d - across**2, 0.0))
    outward, sideways = (
        triple(math.sin(phi), 0.0, -math.cos(phi)),
        triple(math.cos(phi), 0.0, math.sin(phi)),
    )
    passed = 2 * (d * along + a * math.acosh(max((d / a - 1) / eps, 1.0))) / orbit.speed
    return d * outward, orbit.momentum * (across * sideways - along * outward), passed


@kernel
def deflected(orbit: Record, b: float) -> Triple:
    """The momentum with which the projectile leaves, if Coulomb's force alone has acted."""
    angle = 2 * math.atan2(orbit.half_closest, b)
    return orbit.momentum * triple(math.sin(angle), 0.0, math.cos(angle))


@kernel
def launch(nucleus: System, side: int, distance: Triple, momentum: Triple, system: System) -> None:
    """Boost a nucleus at rest into `system`, as its projectile (side 0) or its target.

    The Fermi momenta are boosted too. The positions are not contracted: the mean field is not
    covariant, and would take a contracted nucleus for a compressed one.
    """
    size, sign = size_of(nucleus), 1.0 - 2 * side
    centre, share = distance * (sign * (1 - size / size_of(system))), momentum * (sign / size)
    gamma = math.sqrt(1 + dot(share, share) / MASS**2)
    for q in range(2):
        shift = system.end[q] - nucleus.end[q] if side else system.start[q] - nucleus.start[q]
        for i in range(nucleus.start[q], nucleus.end[q]):
            p = get(nucleus.p, i)
            put(system.r, i + shift, centre + get(nucleus.r, i))
            put(system.p, i + shift, p + share * (1 + dot(p, share) / (MASS**2 * (gamma + 1))))
            put(system.offset, i + shift, get(nucleus.offset, i))
            put(system.tag, i + shift, TARGET if side else PROJECTILE)


@kernel
def has_mixed(system: System, orbit: Record) -> bool:
    """Whether, with no collision so far, either nucleus holds a nucleon of the other."""
    for side in range(2):
        tag, centre, size = TARGET if side else PROJECTILE, triple(0.0, 0.0, 0.0), 0
        for n in range(size_of(system)):
            if get(system.tag, slot_of(system, n)) == tag:
                centre, size = centre + get(system.r, slot_of(system, n)), size + 1
        for n in range(size_of(system)):
            dr = get(system.r, slot_of(system, n)) - centre * (1 / size)
            if (
                get(system.tag, slot_of(system, n)) != tag
                and dot(dr, dr) < (orbit.radii[side] + _SKIN) ** 2
            ):
                return True
    return False
