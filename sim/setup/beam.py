"""Two nuclei and a beam energy: the kinematics, and the one conversion between frames."""

import math
from dataclasses import dataclass

from impaqmd.constants import E2, MASS
from impaqmd.errors import InputError
from impaqmd.nuclide import Nuclide

ENERGIES = (20, 500)  # The range of beam energies [MeV/u].
LIGHTEST = 12  # The least A. Fewer packets are no drop of matter that a mean field could hold.
HEAVIEST = 238  # The largest A, that of uranium. The mean field has room for two of them.
_GAP = 4.5  # Between the sharp surfaces at the start [fm]. Hardly a reaction reaches across it.


@dataclass(frozen=True)
class Beam:
    """A projectile with kinetic energy `energy` [MeV/u] on a target at rest."""

    projectile: Nuclide
    target: Nuclide
    energy: float

    @classmethod
    def named(cls, projectile: str, target: str, energy: float) -> "Beam":
        """From the names of the nuclei: `Beam.named("132Sn", "124Sn", 270)`."""
        return cls(Nuclide.named(projectile), Nuclide.named(target), energy)

    def __post_init__(self) -> None:
        for nuclide in (self.projectile, self.target):
            if not LIGHTEST <= nuclide.a <= HEAVIEST:
                allowed = f"A must be from {LIGHTEST} to {HEAVIEST}"
                raise InputError(f"{nuclide} is out of range: {allowed}")
        low, high = ENERGIES
        if not low <= self.energy <= high:
            raise InputError(f"--energy must be from {low} to {high} MeV/u, not {self.energy:g}")

    @property
    def start_distance(self) -> float:
        """How far apart the nuclei are at time zero [fm], unless they never come so close."""
        return self.b_max + _GAP

    @property
    def half_closest(self) -> float:
        """Half of the distance at which point charges would turn back, head on [fm]."""
        projectile, target = self.projectile, self.target
        energy = self.energy * projectile.a * target.a / (projectile.a + target.a)
        return projectile.z * target.z * E2 / (2 * energy)

    def widest_b(self, spread: float) -> float:
        """The b [fm] beyond which under one reaction in 1,000 lies, for a force with this `spread`.

        Slow nuclei exchange nucleons across a wider gap, and so do those with diffuse edges. An
        infinite `spread` gives the widest b at which they come closer than at the start.
        """
        reach = self.b_max + min(2 + 50 / self.energy + 2 * spread, _GAP)
        return reach * math.sqrt(1 - 2 * self.half_closest / reach)

    @property
    def speed(self) -> float:
        """How fast the nuclei close in on each other in the centre-of-mass frame [c]."""
        return math.tanh(self.projectile_rapidity) + math.tanh(self.cm_rapidity)

    @property
    def overlap_time(self) -> float:
        """When the centres would meet, head on and with no force [fm/c]."""
        return self.start_distance / self.speed

    @property
    def b_max(self) -> float:
        """The b at which two sharp spheres graze, 1.2 (Ap^1/3 + At^1/3) [fm]."""
        return self.projectile.radius + self.target.radius

    @property
    def rapidity(self) -> float:
        """The projectile's rapidity in the laboratory."""
        return math.acosh(1 + self.energy / MASS)

    @property
    def cm_rapidity(self) -> float:
        """The rapidity of the centre of mass in the laboratory."""
        ap, at, y = self.projectile.a, self.target.a, self.rapidity
        return math.atanh(ap * math.sinh(y) / (ap * math.cosh(y) + at))

    @property
    def projectile_rapidity(self) -> float:
        """The projectile's rapidity in the centre-of-mass frame: the unit of y0."""
        return self.rapidity - self.cm_rapidity

    @property
    def cm_momentum(self) -> float:
        """Either nucleus's momentum in the centre-of-mass frame [MeV/c]."""
        return self.target.a * MASS * math.sinh(self.cm_rapidity)
