"""What the Glauber model is told: two nuclei, and the cross-section of two nucleons."""

import math
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from impaqmd.checks import within
from impaqmd.constants import MASS, MB
from impaqmd.errors import InputError
from impaqmd.recon.base.shapes import NuclearShapes
from impaqmd.recon.glauber.model.shapes import Shape

LOWEST_ENERGY = 100.0
"""Below this [MeV/u], the model is used only with a nucleon cross-section that the user gives."""
TOO_SLOW = (
    f"below {LOWEST_ENERGY:g} MeV/u the nuclei pass each other too slowly for Glauber's picture of "
    "nucleons on straight lines"
)
SHAPE_OPTIONS = ("radius", "diffuseness", "beta2", "beta4")
"""The fields of a `Shape` that options can set."""
_HARD_CORE = 0.4
"""The usual least distance between two nucleons of a nucleus [fm]."""
_HARD_CORE_ERROR = 0.25
"""Its standard error [fm]: groups use 0 to 0.9."""
_INELASTIC = {
    1e3: 20.9, 1.23e3: 23.8, 1.6e3: 25.8, 2e3: 26.8, 3e3: 27.8, 5e3: 28.9, 1e4: 29.9, 3e4: 30.8,
    2e5: 32.0, 8e5: 34.0, 2.07e6: 36.0, 2.13e7: 42.0, 4.06e9: 61.8, 1.342e10: 67.6,
}  # fmt: skip
"""The inelastic cross-section [mb] against the beam energy [MeV/u], up to sqrt(s) = 5.02 TeV."""
_TOTAL_UP_TO = 500.0
"""Up to this energy [MeV/u] few pions are made, and elastic collisions count too."""


@dataclass(frozen=True, kw_only=True)
class System:
    """All that decides the events of the Glauber model."""

    projectile: Shape
    target: Shape
    energy: float
    """Kinetic energy of the beam on a target at rest [MeV/u]."""
    sigma_nn: float
    """Two nucleons collide if they pass within a disc of this area [mb]."""
    hard_core: float = _HARD_CORE

    @classmethod
    def of(cls, projectile: str, target: str, energy: float, given: NuclearShapes) -> "System":
        """With the usual parameters, unless they are `given`."""
        shapes = _reshaped([Shape.named(projectile), Shape.named(target)], given)
        if given.sigma_nn is None and energy < LOWEST_ENERGY:
            raise InputError(
                f"{TOO_SLOW}. If {energy:g} is meant in MeV/u, and you want the model all the "
                "same, add --sigma-nn MB"
            )
        hard_core = _HARD_CORE if given.hard_core is None else given.hard_core
        for shape in shapes:
            # Spheres that are dropped at random jam when they fill a third of a volume.
            if shape.a > 2 and shape.a * (hard_core / 2 / shape.radius) ** 3 > 0.2:
                raise InputError(f"the nucleons of {shape.name} do not fit: lower --hard-core")
        return cls(
            projectile=shapes[0],
            target=shapes[1],
            energy=energy,
            sigma_nn=given.sigma_nn or round(nucleon_cross_section(energy), 1),
            hard_core=hard_core,
        )

    @property
    def shapes(self) -> tuple[Shape, Shape]:
        return self.projectile, self.target

    @property
    def is_small(self) -> bool:
        """Whether a nucleus is so light that fluctuations, and not b, make the spectrum's tail."""
        return any(shape.is_light for shape in self.shapes)

    @property
    def range(self) -> float:
        """The distance across the beam within which two nucleons collide [fm]."""
        return math.sqrt(self.sigma_nn * MB / math.pi)

    @property
    def b_limit(self) -> float:
        """The b [fm] beyond which under one collision in 10,000 lies."""
        return sum(shape.extent(5.5) for shape in self.shapes) + self.range

    @property
    def slow_beam_error(self) -> float:
        """The relative standard error of a cross-section or an anchor from the picture itself.

        It is 10% up to 500 MeV/u, and fades out by 1 GeV/u. By hand, with our generator's events
        and measured reaction cross-sections in view.
        """
        return float(np.interp(self.energy, [_TOTAL_UP_TO, min(_INELASTIC)], [0.1, 0]))

    def variants(self) -> dict[str, "System"]:
        """The system with each parameter moved by its standard error, one at a time."""
        projectiles, targets = self.projectile.variants(), self.target.variants()
        variants = {
            name: replace(self, projectile=projectiles[name], target=targets[name])
            for name in projectiles
        }
        variants["hard_core"] = replace(self, hard_core=self.hard_core + _HARD_CORE_ERROR)
        # Below 2 GeV/u it is unclear how far elastic collisions count.
        error = float(np.interp(self.energy, [300, 500, 1000, 2000], [0.1, 0.2, 0.2, 0.04]))
        variants["sigma_nn"] = replace(self, sigma_nn=self.sigma_nn * (1 + error))
        return {name: other for name, other in variants.items() if other != self}

    @property
    def energy_text(self) -> str:
        """The energy as a fixed target's or a collider's."""
        sqrt_s = math.sqrt(2 * MASS * (self.energy + 2 * MASS)) / 1000
        return f"{self.energy:g} MeV/u" if self.energy < 2e4 else f"sqrt(s_NN) = {sqrt_s:.4g} GeV"

    def __str__(self) -> str:
        names = f"{self.projectile.name} + {self.target.name}"
        return f"{names} at {self.energy_text}, with sigma_NN = {self.sigma_nn:g} mb"


def _reshaped(shapes: list[Shape], given: NuclearShapes) -> list[Shape]:
    """The `shapes` with the `given` parameters, which light nuclei do not have."""
    heavy = [k for k, shape in enumerate(shapes) if not shape.is_light]
    for name in SHAPE_OPTIONS:
        values = getattr(given, name) or ()
        if len(values) > len(heavy):
            raise InputError(
                f"--{name} takes one value for both nuclei, or one for each that has A >= 12"
            )
        for k, value in zip(heavy, cycle(values)):
            shapes[k] = replace(shapes[k], **{name: value})
    return shapes


def beam_energy(energy: float | None, sqrt_s: float | None) -> float:
    """The energy on a target at rest [MeV/u], from that or from sqrt(s_NN) [GeV]."""
    if (energy is None) == (sqrt_s is None):
        raise InputError("give the beam's energy once: --energy MEV_PER_U, or else --sqrt-s GEV")
    if sqrt_s is None:
        return within("--energy", energy, 0, 6e12, " MeV/u")
    sqrt_s = within("--sqrt-s", sqrt_s, 1.88, 1e5, " GeV, for a pair of nucleons")
    return (1000 * sqrt_s) ** 2 / (2 * MASS) - 2 * MASS


def nucleon_cross_section(energy: float) -> float:
    """[mb], the mean over pp and np, for a beam `energy` [MeV/u].

    It is the total one of Charagi and Gupta up to 500 MeV/u, the inelastic one from 1 GeV/u, and
    interpolated between.
    """
    if energy > max(_INELASTIC):
        return 25.0 + 0.146 * math.log(2 * MASS * energy / 1e6) ** 2
    beta = math.sqrt(1 - (MASS / (MASS + min(energy, _TOTAL_UP_TO))) ** 2)
    pp = 13.73 - 15.04 / beta + 8.76 / beta**2 + 68.67 * beta**4
    pn = -70.67 - 18.18 / beta + 25.26 / beta**2 + 113.85 * beta
    table = {_TOTAL_UP_TO: (pp + pn) / 2} | _INELASTIC
    return float(np.interp(math.log(energy), np.log([*table]), [*table.values()]))
