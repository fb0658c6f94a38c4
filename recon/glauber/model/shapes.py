"""The densities from which the Glauber model draws nucleons. Lengths are in fm.

docs/methods/glauber.md gives the source of each number.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from impaqmd.errors import InputError
from impaqmd.nuclide import Nuclide
from impaqmd.recon.base.arrays import Array

_WOODS_SAXON = {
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
"""The measured radius, diffuseness, w, beta2 and beta4."""
_NEGLECTED_BETA2 = {"63Cu": 0.162, "197Au": -0.131}
"""Of nuclei that were measured as spheres, and that experiments take as such."""
_CHARGE_RADII = {
    "n": 0.878, "1H": 0.878, "2H": 2.142, "3H": 1.759, "3He": 1.966, "4He": 1.676, "6Li": 2.589,
    "7Li": 2.444, "7Be": 2.646, "9Be": 2.519, "10B": 2.428, "11B": 2.406,
}  # fmt: skip
"""Root mean square radii of the light nuclei, by Angeli and Marinova. A neutron gets a proton's."""
_HULTHEN = (0.228, 1.177)
"""The deuteron's wave function is the difference of two exponentials with these slopes [1/fm]."""
_RADIUS_ERROR = 0.01
"""The relative standard error of a measured radius. By hand."""
_DIFFUSENESS_ERROR = 0.02
"""That of a measured diffuseness. By hand."""
_DEFORMATION_ERROR = 0.3
"""That of a deformation, relative. By hand."""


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
            return cls(
                name, a, round(math.sqrt(_CHARGE_RADII[name] ** 2 - _CHARGE_RADII["1H"] ** 2), 3)
            )
        if a < 12:
            raise InputError(
                f"the Glauber model has no shape for {name}: below carbon it has "
                f"{', '.join(_CHARGE_RADII)}"
            )
        usual = round(1.12 * a ** (1 / 3) - 0.86 * a ** (-1 / 3), 3), 0.54
        return cls(name, a, *_WOODS_SAXON.get(name, usual))

    @property
    def is_light(self) -> bool:
        return self.diffuseness == 0

    def extent(self, thicknesses: float) -> float:
        """The distance from the centre by which the density has fallen to exp(-`thicknesses`).

        That of a light nucleus is generous: it must also hold the tail of a heavy partner.
        """
        if self.is_light:
            return thicknesses * (0.5 + 0.4 * self.radius)
        half_density = float(self._surface(np.linspace(0, 1, 21)).max())
        return half_density + thicknesses * self.diffuseness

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
