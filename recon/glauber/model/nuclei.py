"""What the Glauber model is told: two nuclear shapes, and the cross-section of two nucleons.

docs/methods/glauber.md gives the source of each number.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from impaqmd.checks import positive, within
from impaqmd.constants import MASS, MB
from impaqmd.errors import InputError
from impaqmd.nuclide import Nuclide
from impaqmd.recon.glauber.settings import HARD_CORE

LOWEST_ENERGY = 100.0
"""Below this [MeV/u], the model is used only with a nucleon cross-section that the user gives."""
TOO_SLOW = (
    f"below {LOWEST_ENERGY:g} MeV/u the nuclei pass each other too slowly for Glauber's picture of "
    "nucleons on straight lines"
)
_MOST_SQRT_S = 1e5
_MEASURED = {
    "16O": (2.608, 0.513, -0.051),
    "27Al": (3.07, 0.519),
    "28Si": (3.34, 0.580, -0.233),
    "40Ar": (3.53, 0.542),
    "40Ca": (3.766, 0.586, -0.161),
    "58Ni": (4.309, 0.517, -0.1308),
    "63Cu": (4.20, 0.596),
    "96Zr": (5.02, 0.46),
    "96Ru": (5.085, 0.46, 0, 0.158),
    "107Ag": (5.301, 0.523),
    "112Sn": (5.371, 0.523),
    "124Sn": (5.491, 0.523),
    "129Xe": (5.36, 0.59, 0, 0.18),
    "186W": (6.58, 0.480),
    "197Au": (6.38, 0.535),
    "208Pb": (6.62, 0.546),
    "238U": (6.67, 0.44, 0, 0.280, 0.093),
}
_NEGLECTED = {"63Cu": 0.162, "197Au": -0.131}
"""The beta2 of nuclei that were measured as spheres, and that experiments take as such."""
_INELASTIC = {
    1e3: 20.9, 1.23e3: 23.8, 1.6e3: 25.8, 2e3: 26.8, 3e3: 27.8, 5e3: 28.9, 1e4: 29.9, 3e4: 30.8,
    2e5: 32.0, 8e5: 34.0, 2.07e6: 36.0, 2.13e7: 42.0, 4.06e9: 61.8, 1.342e10: 67.6,
}  # fmt: skip
"""The inelastic cross-section [mb] against the beam energy [MeV/u], up to sqrt(s) = 5.02 TeV."""
_TOTAL_UP_TO = 500.0
"""Up to this energy [MeV/u] few pions are made, and elastic collisions count too."""
_RADIUS_ERROR, _DIFFUSENESS_ERROR = 0.01, 0.02
"""Standard errors of a measured shape: relative, and in fm. Twice these for any other. By hand."""


@dataclass(frozen=True)
class Shape:
    """The density (1 + w r^2 / R^2) / (1 + exp((r - R(theta)) / diffuseness)), lengths in fm.

    R(theta) = R (1 + beta2 Y20 + beta4 Y40), where R is the `radius`.
    """

    name: str
    a: int
    radius: float
    diffuseness: float
    w: float = 0.0
    beta2: float = 0.0
    beta4: float = 0.0

    @classmethod
    def named(cls, name: str) -> "Shape":
        """The measured shape, or else a sphere of the usual size for its mass."""
        nuclide = Nuclide.named(name)
        usual = round(1.12 * nuclide.a ** (1 / 3) - 0.86 * nuclide.a ** (-1 / 3), 3), 0.54
        return cls(str(nuclide), nuclide.a, *_MEASURED.get(str(nuclide), usual))

    @property
    def reach(self) -> float:
        """The radius at which the density has halved, in the direction where that is largest."""
        return float(self.surface(np.linspace(0, 1, 21)).max())

    def surface(self, cosine: np.ndarray) -> np.ndarray:
        """R(theta)."""
        y20 = math.sqrt(5 / (16 * math.pi)) * (3 * cosine**2 - 1)
        y40 = math.sqrt(9 / (256 * math.pi)) * (35 * cosine**4 - 30 * cosine**2 + 3)
        return self.radius * (1 + self.beta2 * y20 + self.beta4 * y40)


@dataclass(frozen=True, kw_only=True)
class System:
    """All that decides the events of the Glauber model."""

    projectile: Shape
    target: Shape
    energy: float
    """Kinetic energy of the beam on a target at rest [MeV/u]."""
    sigma_nn: float
    """Two nucleons collide if they pass within a disc of this area [mb]."""
    hard_core: float = HARD_CORE

    @classmethod
    def named(cls, projectile: str, target: str, energy: float, sigma_nn: float | None) -> "System":
        """With the usual shapes, and the usual cross-section unless one is given."""
        shapes = Shape.named(projectile), Shape.named(target)
        if sigma_nn is None:
            if energy < LOWEST_ENERGY:
                raise InputError(
                    f"{TOO_SLOW}. If {energy:g} is meant in MeV/u, and you want the model all the "
                    "same, add --sigma-nn MB"
                )
            sigma_nn = round(nucleon_cross_section(energy), 1)
        sigma_nn = within("--sigma-nn", sigma_nn, 5, 500, " mb")
        return cls(projectile=shapes[0], target=shapes[1], energy=energy, sigma_nn=sigma_nn)

    @property
    def range(self) -> float:
        """The distance across the beam within which two nucleons collide [fm]."""
        return math.sqrt(self.sigma_nn * MB / math.pi)

    @property
    def b_limit(self) -> float:
        """The b [fm] beyond which under one collision in 10,000 lies."""
        shapes = self.projectile, self.target
        return sum(x.reach + 5.5 * x.diffuseness for x in shapes) + self.range

    @property
    def doubt(self) -> float:
        """The relative standard error of a cross-section or an anchor from the picture itself.

        It is 10% up to 500 MeV/u, and fades out by 1 GeV/u. By hand, with our generator's events
        and measured reaction cross-sections in view.
        """
        return float(np.interp(self.energy, [_TOTAL_UP_TO, min(_INELASTIC)], [0.1, 0]))

    def variants(self) -> dict[str, "System"]:
        """The system with each parameter moved by its standard error, one at a time."""

        def moved(radius: float, diffuseness: float, flatter: float) -> System:
            shapes = {}
            for side, x in ("projectile", self.projectile), ("target", self.target):
                doubt = 1 if x.name in _MEASURED else 2
                shapes[side] = replace(
                    x,
                    radius=x.radius * (1 + doubt * radius),
                    diffuseness=x.diffuseness + doubt * diffuseness,
                    beta2=x.beta2 * (1 - flatter) + 2.4 * flatter * _NEGLECTED.get(x.name, 0),
                    beta4=x.beta4 * (1 - flatter),
                )
            return replace(self, **shapes)  # type: ignore[arg-type]

        # Below 2 GeV/u it is unclear how far elastic collisions count.
        error = float(np.interp(self.energy, [300, 500, 1000, 2000], [0.1, 0.2, 0.2, 0.04]))
        variants = {
            "radius": moved(_RADIUS_ERROR, 0, 0),
            "diffuseness": moved(0, _DIFFUSENESS_ERROR, 0),
            "deformation": moved(0, 0, 0.3),
            "hard_core": replace(self, hard_core=self.hard_core + 0.25),
            "sigma_nn": replace(self, sigma_nn=self.sigma_nn * (1 + error)),
        }
        return {name: other for name, other in variants.items() if other != self}

    def __str__(self) -> str:
        sqrt_s = math.sqrt(2 * MASS * (self.energy + 2 * MASS)) / 1000
        at = f"{self.energy:g} MeV/u" if self.energy < 2e4 else f"sqrt(s_NN) = {sqrt_s:.4g} GeV"
        names = f"{self.projectile.name} + {self.target.name}"
        return f"{names} at {at}, with sigma_NN = {self.sigma_nn:g} mb"


def beam_energy(energy: float | None, sqrt_s: float | None) -> float:
    """The energy on a target at rest [MeV/u], from that or from sqrt(s_NN) [GeV]."""
    if (energy is None) == (sqrt_s is None):
        raise InputError("give the beam's energy once: --energy MEV_PER_U, or else --sqrt-s GEV")
    if sqrt_s is None:
        return within("--energy", positive("--energy", energy), 0, 6e12, " MeV/u")
    sqrt_s = within("--sqrt-s", sqrt_s, 1.88, _MOST_SQRT_S, " GeV, for a pair of nucleons")
    return (1000 * sqrt_s) ** 2 / (2 * MASS) - 2 * MASS


def nucleon_cross_section(energy: float) -> float:
    """[mb], the mean over pp and np, for a beam `energy` [MeV/u].

    It is the total one up to 500 MeV/u, the inelastic one from 1 GeV/u, and interpolated between.
    """
    beta = math.sqrt(1 - (MASS / (MASS + min(energy, _TOTAL_UP_TO))) ** 2)
    pp = 13.73 - 15.04 / beta + 8.76 / beta**2 + 68.67 * beta**4
    pn = -70.67 - 18.18 / beta + 25.26 / beta**2 + 113.85 * beta
    if energy > max(_INELASTIC):
        return 25.0 + 0.146 * math.log(2 * MASS * energy / 1e6) ** 2
    table = {_TOTAL_UP_TO: (pp + pn) / 2} | _INELASTIC
    return float(np.interp(math.log(energy), np.log([*table]), [*table.values()]))
