"""The Coulomb approach: two nuclei placed on their Rutherford orbit, a little before contact.

With reduced mass mu, energy E, k = Z_p Z_t e2, a = k / 2E and eps = sqrt(1 + b^2 / a^2), the
projectile at distance d from the target has turned from the beam axis by

    phi = acos(1 / eps) - acos((1 + b^2 / (a d)) / eps)

The orbit is non-relativistic; its momentum is scaled to the exact one at infinity.

Nuclei that pass each other unchanged leave on a Rutherford orbit too, but on the one into which
the mean field has turned them. With p in units of the momentum at infinity, and L = r x p, the
Runge-Lenz vector A = p x L + a r / |r| is constant, and they fly off along a A + L x A.
"""

import math

from impaqmd.constants import E2, MASS
from impaqmd.jit import Record, kernel, record
from impaqmd.sim.base.kinematics import total_energy
from impaqmd.sim.base.lanes import Triple, cross, dot, get, put, triple
from impaqmd.sim.base.system import PROJECTILE, TARGET, System, size_of, slot_of
from impaqmd.sim.setup.beam import Beam
from impaqmd.sim.setup.model import Model

_SKIN = 1.5  # How far beyond its sharp radius a nucleus holds a nucleon [fm].
_SEPARATION_ENERGY = 8.0  # MeV to free a nucleon. Nuclei that take up less stay as they were.


def orbit(beam: Beam, model: Model) -> Record:
    """The constants of the functions below, for a resolved model."""
    return record(
        half_closest=beam.half_closest,
        distance=beam.start_distance,
        widest=model.widest_b(beam),
        momentum=beam.cm_momentum,
        speed=beam.speed,
        radii=[beam.projectile.radius, beam.target.radius],
        masses=[MASS * beam.projectile.a, MASS * beam.target.a],
        coulomb=E2 * beam.projectile.z * beam.target.z,
        elastic_loss=_SEPARATION_ENERGY if model.field_excites else math.inf,
    )


@kernel
def initial_motion(orbit: Record, b: float) -> tuple[Triple, Triple, float]:
    """The projectile's position from the target and its momentum at the start, and a time.

    That time [fm/c] is when the two would be as far apart again.
    """
    a = orbit.half_closest
    eps = math.sqrt(1 + (b / a) ** 2)
    d = max(orbit.distance, a * (1 + eps))
    phi = math.acos(min(1 / eps, 1.0)) - math.acos(min((1 + b * b / (a * d)) / eps, 1.0))
    across = b / d
    along = math.sqrt(max(1 - 2 * a / d - across**2, 0.0))
    outward = triple(math.sin(phi), 0.0, -math.cos(phi))
    sideways = triple(math.cos(phi), 0.0, math.sin(phi))
    passed = 2 * (d * along + a * math.acosh(max((d / a - 1) / eps, 1.0))) / orbit.speed
    return d * outward, orbit.momentum * (across * sideways - along * outward), passed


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
def _nucleus(system: System, tag: float) -> tuple[Triple, Triple]:
    """The centre and the momentum of the nucleons with this tag."""
    r, p, size = triple(0.0, 0.0, 0.0), triple(0.0, 0.0, 0.0), 0
    for n in range(size_of(system)):
        i = slot_of(system, n)
        if get(system.tag, i) == tag:
            r, p, size = r + get(system.r, i), p + get(system.p, i), size + 1
    return r * (1 / size), p


@kernel
def _relative_energy(orbit: Record, distance: Triple, momentum: Triple) -> float:
    """The energy of the two nuclei [MeV], as if they were rigid."""
    motion = total_energy(orbit.masses[0], momentum) + total_energy(orbit.masses[1], momentum)
    return motion + orbit.coulomb / math.sqrt(dot(distance, distance))


@kernel
def has_missed(system: System, orbit: Record, b: float) -> bool:
    """Whether two nuclei that have passed each other are as they were.

    Then no nucleons have collided, neither nucleus holds a nucleon of the other, and their
    relative motion has lost less than `orbit.elastic_loss`.
    """
    if system.collisions > 0:
        return False
    (projectile, momentum), (target, _) = _nucleus(system, PROJECTILE), _nucleus(system, TARGET)
    for n in range(size_of(system)):
        i = slot_of(system, n)
        if get(system.tag, i) == TARGET:
            dr, radius = get(system.r, i) - projectile, orbit.radii[0]
        else:
            dr, radius = get(system.r, i) - target, orbit.radii[1]
        if dot(dr, dr) < (radius + _SKIN) ** 2:
            return False
    first_distance, first_momentum, _passed = initial_motion(orbit, b)
    before = _relative_energy(orbit, first_distance, first_momentum)
    return before - _relative_energy(orbit, projectile - target, momentum) < orbit.elastic_loss


@kernel
def outgoing_momentum(system: System, orbit: Record) -> Triple:
    """The momentum that the projectile will have far away, after a miss."""
    (projectile, momentum), (target, _) = _nucleus(system, PROJECTILE), _nucleus(system, TARGET)
    r, p, a = projectile - target, momentum * (1 / orbit.momentum), orbit.half_closest
    angular = cross(r, p)
    runge_lenz = cross(p, angular) + r * (a / math.sqrt(dot(r, r)))
    direction = a * runge_lenz + cross(angular, runge_lenz)
    return direction * (orbit.momentum / math.sqrt(dot(direction, direction)))
