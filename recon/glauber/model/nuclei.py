"""What the Glauber model is told: two nuclei, and the cross-section of two nucleons.

Lengths are in fm. docs/guides/glauber.md gives the source of each number.
"""

import math
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from impaqmd.constants import MASS, MB
from impaqmd.errors import InputError
from impaqmd.files.run import Run
from impaqmd.nuclide import Nuclide
from impaqmd.options import within
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import NuclearShapes, Options

LOWEST_ENERGY = 100.0  # MeV/u: below it, the model is used only with a given --sigma-nn.
TOO_SLOW = (
    f"below {LOWEST_ENERGY:g} MeV/u the nuclei pass each other too slowly for Glauber's picture of "
    "nucleons on straight lines"
)
SHAPE_OPTIONS = ("radius", "diffuseness", "beta2", "beta4")
_HARD_CORE = 0.4  # The usual least distance between two nucleons of a nucleus [fm].
_HARD_CORE_ERROR = 0.25  # Its standard error [fm]: groups use 0 to 0.9.
_INELASTIC = {  # Beam energy [MeV/u]: inelastic cross-section [mb], up to sqrt(s) = 5.02 TeV.
    1e3: 20.9, 1.23e3: 23.8, 1.6e3: 25.8, 2e3: 26.8, 3e3: 27.8, 5e3: 28.9, 1e4: 29.9, 3e4: 30.8,
    2e5: 32.0, 8e5: 34.0, 2.07e6: 36.0, 2.13e7: 42.0, 4.06e9: 61.8, 1.342e10: 67.6,
}  # fmt: skip
_TOTAL_UP_TO = 500.0  # MeV/u: up to here few pions are made, and elastic collisions count too.
_WOODS_SAXON = {  # The measured radius, diffuseness, w, beta2 and beta4.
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
_NEGLECTED_BETA2 = {"63Cu": 0.162, "197Au": -0.131}  # Experiments take these nuclei as spheres.
_CHARGE_RADII = {  # Root mean square, by Angeli and Marinova. A neutron gets a proton's.
    "n": 0.878, "1H": 0.878, "2H": 2.142, "3H": 1.759, "3He": 1.966, "4He": 1.676, "6Li": 2.589,
    "7Li": 2.444, "7Be": 2.646, "9Be": 2.519, "10B": 2.428, "11B": 2.406,
}  # fmt: skip
_HULTHEN = (0.228, 1.177)  # 1/fm: the deuteron's wave function is (exp(-a r) - exp(-b r)) / r.
_RADIUS_ERROR = 0.01  # The relative standard error of a measured radius. By hand.
_DIFFUSENESS_ERROR = 0.02  # That of a measured diffuseness. By hand.
_DEFORMATION_ERROR = 0.3  # That of a deformation, relative. By hand.


@dataclass(frozen=True)
class Shape:
    """A nucleus of `a` nucleons.

    From carbon on, its density is (1 + w r^2 / R^2) / (1 + exp((r - R(theta)) / diffuseness)), with
    R(theta) = R (1 + beta2 Y20 + beta4 Y40), where R is the `radius`. A light nucleus has only a
    `radius`: the root mean square distance of its nucleons from their centre.
    """

    name: str
    a: int
    radius: float
    diffuseness: float = 0.0
    w: float = 0.0
    beta2: float = 0.0
    beta4: float = 0.0

    @classmethod
    def named(cls, name: str) -> "Shape":
        """The measured shape, or else a sphere of the usual size for its mass."""
        nuclide = Nuclide.named(name)
        name, a = str(nuclide), nuclide.a
        if name in _CHARGE_RADII:
            return cls(name, a, math.sqrt(_CHARGE_RADII[name] ** 2 - _CHARGE_RADII["1H"] ** 2))
        if a < 12:
            light = ", ".join(_CHARGE_RADII)
            raise InputError(f"the Glauber model has no shape for {name}, but for {light}")
        usual = round(1.12 * a ** (1 / 3) - 0.86 * a ** (-1 / 3), 3), 0.54
        return cls(name, a, *_WOODS_SAXON.get(name, usual))

    @property
    def is_light(self) -> bool:
        return self.a < 12

    def extent(self, thicknesses: float) -> float:
        """The distance from the centre by which the density has fallen to exp(-`thicknesses`).

        That of a light nucleus is generous: it must also hold the tail of a heavy partner.
        """
        if self.is_light:
            return thicknesses * (0.5 + 0.4 * self.radius)
        return float(self._surface(np.linspace(0, 1, 21)).max()) + thicknesses * self.diffuseness

    def density(self, r: Array, cosine: Array) -> Array:
        """Where a nucleon is drawn, in any normalisation, against r and cos(theta)."""
        if not self.is_light:
            centre = np.maximum(1 + self.w * (r / self.radius) ** 2, 0)
            return centre / (1 + np.exp((r - self._surface(cosine)) / self.diffuseness))
        if self.a == 2:  # Its nucleons are 2 r apart. `radius` stretches the wave function.
            separation = 2 * r * Shape.named("2H").radius / self.radius
            tail, core = (np.exp(-slope * separation) for slope in _HULTHEN)
            return ((tail - core) / separation) ** 2
        # Four nucleons fill a harmonic oscillator's s shell, and the others are in its p shell.
        # Centring the nucleus takes 1 / A off the mean square radius.
        p_shell = max(self.a - 4, 0)
        mean_square = (1.5 + p_shell / self.a) * (1 - 1 / self.a)
        x_squared = mean_square * (r / self.radius) ** 2
        return (1 + p_shell / 6 * x_squared) * np.exp(-x_squared)

    def variants(self) -> dict[str, "Shape"]:
        """The shape with each parameter moved by its standard error.

        The errors are twice as large if no Woods-Saxon shape was measured. Effects go as beta2^2,
        so 0.72 of a neglected beta2 has half of its effect.
        """
        factor = 1 if self.name in _WOODS_SAXON else 2
        beta2 = self.beta2 * (1 - _DEFORMATION_ERROR) + 0.72 * _NEGLECTED_BETA2.get(self.name, 0)
        diffuseness = 0 if self.is_light else self.diffuseness + factor * _DIFFUSENESS_ERROR
        return {
            "radius": replace(self, radius=self.radius * (1 + factor * _RADIUS_ERROR)),
            "diffuseness": replace(self, diffuseness=diffuseness),
            "deformation": replace(self, beta2=beta2, beta4=self.beta4 * (1 - _DEFORMATION_ERROR)),
        }

    def _surface(self, cosine: Array) -> Array:
        """R(theta)."""
        y20 = math.sqrt(5 / (16 * math.pi)) * (3 * cosine**2 - 1)
        y40 = math.sqrt(9 / (256 * math.pi)) * (35 * cosine**4 - 30 * cosine**2 + 3)
        return self.radius * (1 + self.beta2 * y20 + self.beta4 * y40)


@dataclass(frozen=True)
class System:
    """All that decides the events of the Glauber model."""

    projectile: Shape
    target: Shape
    energy: float  # MeV/u, kinetic, on a target at rest.
    sigma_nn: float  # mb: two nucleons collide if they pass within a disc of this area.
    hard_core: float = _HARD_CORE

    @classmethod
    def of(cls, projectile: str, target: str, energy: float, given: NuclearShapes) -> "System":
        """With the usual parameters, unless they are `given`."""
        shapes = [Shape.named(projectile), Shape.named(target)]
        heavy = [k for k, shape in enumerate(shapes) if not shape.is_light]
        for name in SHAPE_OPTIONS:
            if len(values := getattr(given, name) or ()) > len(heavy):
                raise InputError(f"--{name} takes one value, or one for each nucleus with A >= 12")
            for k, value in zip(heavy, cycle(values)):
                shapes[k] = replace(shapes[k], **{name: value})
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
        sigma_nn = given.sigma_nn or round(nucleon_cross_section(energy), 1)
        return cls(shapes[0], shapes[1], energy, sigma_nn, hard_core)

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

    @property
    def warnings(self) -> list[str]:
        is_slow = self.energy < LOWEST_ENERGY
        return [f"Take Npart and Ncoll as geometry alone: {TOO_SLOW}."] if is_slow else []

    def variants(self) -> dict[str, "System"]:
        """The system with each parameter moved by its standard error, one at a time."""
        projectiles, targets = self.projectile.variants(), self.target.variants()
        variants = {x: replace(self, projectile=projectiles[x], target=targets[x]) for x in targets}
        variants["hard_core"] = replace(self, hard_core=self.hard_core + _HARD_CORE_ERROR)
        # Below 2 GeV/u it is unclear how far elastic collisions count.
        error = float(np.interp(self.energy, [300, 500, 1000, 2000], [0.1, 0.2, 0.2, 0.04]))
        variants["sigma_nn"] = replace(self, sigma_nn=self.sigma_nn * (1 + error))
        return {name: other for name, other in variants.items() if other != self}

    def __str__(self) -> str:
        sqrt_s = math.sqrt(2 * MASS * (self.energy + 2 * MASS)) / 1000
        at = f"{self.energy:g} MeV/u" if self.energy < 2e4 else f"sqrt(s_NN) = {sqrt_s:.4g} GeV"
        names = f"{self.projectile.name} + {self.target.name}"
        return f"{names} at {at}, with sigma_NN = {self.sigma_nn:g} mb"


def system_of(options: Options, run: Run) -> tuple[System | None, list[str]]:
    """The nuclei that a reconstruction is told, if the model holds for them, and notes on that."""
    if options.projectile is None or options.target is None:
        return None, []
    names = sorted(str(Nuclide.named(name)) for name in (options.projectile, options.target))
    if run.projectile and run.target and sorted([run.projectile, run.target]) != names:
        raise InputError(
            f"these events are {run.projectile} + {run.target}: correct --projectile and --target"
        )
    energy = beam_energy(options.energy or (None if options.sqrt_s else run.energy), options.sqrt_s)
    if energy >= LOWEST_ENERGY or options.sigma_nn:
        system = System.of(options.projectile, options.target, energy, options)
        return system, system.warnings
    has_scale = options.sigma or options.b_max or options.sigma_above or run.geometry
    if has_scale and options.method != "glauber":
        return None, [f"There is no Npart or Ncoll: {TOO_SLOW}. Add --sigma-nn MB to have them."]
    other = "use --method best" if has_scale else "give the reaction cross-section with --sigma MB"
    raise InputError(
        f"{TOO_SLOW}: at {energy:g} MeV/u, {other}, or add --sigma-nn MB to use the model "
        "all the same"
    )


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
