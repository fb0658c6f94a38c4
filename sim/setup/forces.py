"""Skyrme forces, with all that was fitted together with each, and the nuclear matter they give.

At the density u rho0 and the asymmetry delta = (N - Z) / A, the energy of `skyrme.py` becomes

    E/A = T + alpha u / 2 + beta u^gamma / (gamma + 1) + g_tau u^eta
          + (C_s u / 2 + b_s u^(4/3)) delta^2 + u <M> / 2,

where T is the kinetic energy of two cold Fermi spheres, and <M> the mean of M_ij over their pairs.
NumPy and SciPy are imported where they are used, so that `--help` needs neither.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from statistics import fmean
from typing import Any, Self

from impaqmd.constants import HBAR, MASS
from impaqmd.errors import InputError
from impaqmd.options import choice, real, within

SYMMETRY_POWER = 1 / 3  # Of u, in b_s. With more, a soft symmetry energy turns negative too soon.
_BINDING = 16.0  # The binding energy of nuclear matter [MeV/u].
_DENSITIES = (0.12, 0.20)
"""Where a force must saturate [fm^-3]: within a quarter of nature's 0.16. Nuclei start at their
measured radii, and would otherwise swell or collapse."""
_FERMI_SHARES = (0.25, 1.4)
"""The shares of a Fermi gas's kinetic energy with which a force may bind matter as nature does.
ImQMD's forces need 0.44, and the others 1. At 1.4, a true Fermi gas would be bound by 25 MeV/u."""
_SOFTEST = 1.03  # The least gamma. Towards 1, alpha and beta grow without bound and cancel.
_STEP = 1e-3  # Of the finite differences in the logarithms of density and momentum.
_ASYMMETRY = 0.01  # The delta at which matter is compared with symmetric matter.
_DEFAULT_TERMS = {"alpha": -166.59, "beta": 88.85, "gamma": 1.5490}
_DEFAULT_TERMS |= {"c_s": 55.04, "b_s": -16.93, "c_md": 62.55, "md_iso": 22.88}
_PLAIN_TERMS = {"alpha": -134.2, "beta": 81.6, "gamma": 1.8}
_PLAIN_TERMS |= {"c_s": 32.0, "b_s": 0.0, "c_md": 0.0, "md_iso": 0.0}
_UNSET: Any = None  # Stands for one of those terms until `Force` knows which of the two it is.


@dataclass(frozen=True, repr=False)
class NuclearMatter:
    """The properties of cold matter at its saturation, as the settings of `simulate` name them."""

    density: float  # fm^-3
    energy: float  # E/A [MeV]
    incompressibility: float  # MeV
    symmetry_energy: float  # MeV
    symmetry_slope: float  # MeV
    effective_mass: float
    mass_splitting: float

    def __repr__(self) -> str:
        return "\n".join(f"{name:18}{round(x, 3) + 0:.3g}" for name, x in vars(self).items())


@dataclass(frozen=True, kw_only=True)
class Force:
    """A Skyrme force with surface, symmetry and momentum-dependent terms, in MeV and fm.

    Whatever is not given is as in the default force, `optical`. But its alpha, beta and gamma bind
    matter only together with its momentum dependence. So if you give one of these three, or t_md,
    the terms that you leave out are those of `stiff`, which has no momentum dependence.

    `force.matter` has the properties of its nuclear matter, and `force.with_matter` changes them.
    The fields from `cross_section` on are the defaults of the settings with the same names.
    """

    alpha: float = _UNSET  # `skyrme.py` states the equations of the terms up to a_md.
    beta: float = _UNSET
    gamma: float = _UNSET
    c_s: float = _UNSET
    b_s: float = _UNSET
    c_md: float = _UNSET
    md_iso: float = _UNSET
    rho0: float = 0.16
    g_sur: float = 0.0
    g_tau: float = 0.0
    eta: float = 1.0
    kappa_s: float = 0.0
    p_md: float = 375.0
    t_md: float = 0.0
    a_md: float = 5e-4
    width: float = 0.9
    width_slope: float = 0.045
    """The packets' width is `width + width_slope * A**(1/3)`, averaged over the two nuclei."""
    spread: float = 1.65
    """How far into the tail of its packet a nucleon at the surface collides: see `nucleus.py`."""
    step: float = 4.0
    """The longest time step [fm/c] that suits it. With 0, a general rule holds."""
    blocking: str = "averaged"
    """The scheme of Pauli blocking, averaged or wigner: see `pauli.py`."""
    medium_floor: float = 0.55
    """The share of the free cross-section that `fitted` leaves to slow pairs in dense matter."""
    medium_momentum: float = 420.0
    """The relative momentum [MeV/c] at which half of that reduction has faded."""
    breakup_momentum: float = 520.0
    """The least laboratory momentum [MeV/c] that scatters a member of a light cluster."""
    cross_section: str = "fitted"
    formation_density: float = 0.42
    formation_radius: float = 3.0
    formation_momentum: float = 192.0
    coalescence_momentum: float = 170.0
    cluster_radius: float = 3.1
    spectator_heat: float = 2.2
    fused_heat: float = 7.6
    hand_over: float = 2.7
    pairing: float = 19.5

    def __post_init__(self) -> None:
        is_plain = self.t_md or (self.alpha, self.beta, self.gamma) != (_UNSET,) * 3
        terms = _PLAIN_TERMS if is_plain else _DEFAULT_TERMS
        for name, value in vars(self).items():
            if name not in ("blocking", "cross_section"):
                value = terms[name] if value is _UNSET else value
                object.__setattr__(self, name, real(f"a force's {name}", value))
        choice("a force's blocking", self.blocking, ("averaged", "wigner"))
        if min(self.gamma, self.eta, self.width, self.p_md, self.medium_momentum) <= 0:
            raise InputError("a force's gamma, eta, width and momenta must be positive")
        if min(self.a_md, self.width_slope, self.spread, self.step) < 0:
            raise InputError("a force's a_md, width_slope, spread and step must not be negative")
        if self.t_md and self.c_md:
            raise InputError("a force has one form of momentum dependence: set t_md or c_md to 0")
        within("a force's medium_floor", self.medium_floor, 0, 1)
        within("a force's rho0", self.rho0, 0.01, 10, " fm^-3")
        within("the larger of a force's gamma and eta", max(self.gamma, self.eta), 0, 10)

    def variance(self, *mass_numbers: int) -> float:
        """L [fm^2], the variance of every packet in a system of these nuclei."""
        return fmean(self.width + self.width_slope * a ** (1 / 3) for a in mass_numbers) ** 2

    @property
    def is_momentum_dependent(self) -> bool:
        """Whether the energy of a pair depends on its momenta."""
        return bool(self.t_md or self.c_md or self.md_iso)

    def energy_per_nucleon(self, density: Any, asymmetry: float = 0.0) -> Any:
        """E/A [MeV] of cold matter, at one or many densities [fm^-3]."""
        u = density / self.rho0
        energy = self.alpha * u / 2 + self.beta * u**self.gamma / (self.gamma + 1)
        energy += self.g_tau * u**self.eta
        energy += (self.c_s / 2 + self.b_s * u**SYMMETRY_POWER) * u * asymmetry**2
        for tau in (1, -1):
            share, fermi = _species(density, asymmetry, tau)
            energy += share * 0.3 * fermi**2 / MASS
            for radius, weight in zip(*_unit_sphere()[:2], strict=True):
                potential = self._optical(density, asymmetry, tau, radius * fermi)
                energy += share * weight * potential / 2
        return energy

    @cached_property
    def matter(self) -> NuclearMatter:
        """The properties of nuclear matter under this force."""
        return self._matter_at(_least(self.energy_per_nucleon))

    def with_matter(self, **wanted: float) -> Self:
        """This force with other properties of its `matter`. The rest, and its saturation, stay.

        Three groups of parameters are set in turn, and none changes what an earlier one has set.
        """
        goal = replace(self.matter, **wanted)
        strength = "t_md" if self.t_md else "c_md"
        force = self._solve(goal, {strength: "effective_mass", "md_iso": "mass_splitting"})

        # What alpha and beta must add to E/A, and to its derivatives by ln(rho), has one solution.
        rest, u = replace(force, alpha=0.0, beta=0.0), goal.density / self.rho0
        energy, slope, curvature = _derivatives(rest.energy_per_nucleon, goal.density)
        excess = energy - slope - goal.energy
        gamma = (goal.incompressibility / 9 - curvature + slope) / excess
        if gamma < _SOFTEST:
            raise InputError("this force cannot be made so soft: raise --incompressibility")
        bulk = excess / (gamma - 1)
        alpha, beta = 2 * (goal.energy - energy - bulk) / u, (gamma + 1) * bulk / u**gamma
        force = replace(force, alpha=alpha, beta=beta, gamma=gamma)
        return force._solve(goal, {"c_s": "symmetry_energy", "b_s": "symmetry_slope"})

    @cached_property
    def binding_state(self) -> tuple[float, float]:
        """The density [fm^-3] at which matter that is bound as in nature moves most.

        Its kinetic energy comes second, as a share of a Fermi gas's. Nuclei are bound likewise.
        """

        def deficit(density: Any) -> Any:
            kinetic = 0.3 * _species(density, 0.0, 1)[1] ** 2 / MASS
            return (_BINDING + self.energy_per_nucleon(density)) / kinetic

        density = _least(deficit)
        return density, float(1 - deficit(density))

    def check_saturation(self) -> None:
        """Refuse a force in which nuclei of the measured sizes and energies are far from stable."""
        density, share = self.binding_state
        if share < _FERMI_SHARES[0]:
            fault = "cannot bind nuclear matter"
        elif not _DENSITIES[0] <= density <= _DENSITIES[1]:
            fault = f"does not saturate matter near 0.16 fm^-3, but draws it to {density:.2f}"
        elif share > _FERMI_SHARES[1]:
            fault = "binds matter by far more than 16 MeV/u"
        else:
            return
        raise InputError(f"this force {fault}: check alpha, beta, gamma and rho0")

    def _optical(self, density: Any, asymmetry: float, tau: int, p: Any) -> Any:
        """What M_ij adds to the potential [MeV] of a proton or neutron with the momentum p."""
        import numpy as np

        potential, (radii, by_radius, cosines, by_cosine) = 0.0, _unit_sphere()
        for other in (1, -1):
            share, fermi = _species(density, asymmetry, other)
            own = np.asarray(p)[..., None, None]
            partner = np.multiply.outer(fermi, radii)[..., None]
            q2 = own**2 + partner**2 - 2 * own * partner * cosines
            shape = np.log1p(self.a_md * q2) ** 2 if self.t_md else q2 / (q2 + self.p_md**2)
            strength = self.t_md + self.c_md + self.md_iso * tau * other
            potential += strength * share * density / self.rho0 * (shape @ by_cosine @ by_radius)
        return potential

    def _matter_at(self, density: float) -> NuclearMatter:
        def symmetry_energy(at: float) -> float:
            excess = self.energy_per_nucleon(at, _ASYMMETRY) - self.energy_per_nucleon(at)
            return excess / _ASYMMETRY**2

        def mass(asymmetry: float, tau: int) -> float:
            fermi = _species(density, asymmetry, tau)[1]
            rise = _derivatives(lambda p: self._optical(density, asymmetry, tau, p), fermi)[1]
            return 1 / (1 + MASS * rise / fermi**2)

        energy, slope, curvature = _derivatives(self.energy_per_nucleon, density)
        symmetry, symmetry_slope, _ = _derivatives(symmetry_energy, density)
        return NuclearMatter(
            density=density,
            energy=energy,
            incompressibility=9 * (curvature - slope),
            symmetry_energy=symmetry,
            symmetry_slope=3 * symmetry_slope,
            effective_mass=mass(0.0, 1),
            mass_splitting=(mass(_ASYMMETRY, -1) - mass(_ASYMMETRY, 1)) / _ASYMMETRY,
        )

    def _solve(self, goal: NuclearMatter, properties: dict[str, str]) -> Self:
        """Set some parameters so that the property that is named for each is that of `goal`."""
        from scipy.optimize import root

        def changed(values: Any) -> Any:
            return replace(self, **dict(zip(properties, values, strict=True)))

        def miss(values: Any) -> list[float]:
            matter = changed(values)._matter_at(goal.density)
            return [getattr(matter, name) - getattr(goal, name) for name in properties.values()]

        return changed(root(miss, [0.0] * len(properties), options={"eps": 1e-4, "xtol": 1e-5}).x)


def _species(density: Any, asymmetry: float, tau: int) -> tuple[float, Any]:
    """The share of the protons (tau = 1) or the neutrons (-1), and their Fermi momentum."""
    share = (1 - tau * asymmetry) / 2
    return share, HBAR * (3 * math.pi**2 * share * density) ** (1 / 3)


@cache
def _unit_sphere() -> tuple[Any, Any, Any, Any]:
    """The radii and the cosines of a mean over the unit sphere, each followed by its weights."""
    from numpy.polynomial.legendre import leggauss

    cosines, weights = leggauss(8)
    radii = (cosines + 1) / 2
    return radii, 1.5 * radii**2 * weights, cosines, weights / 2


def _derivatives(function: Callable[[float], float], x: float) -> tuple[float, float, float]:
    """A function at x, with its first and second derivative by ln(x)."""
    below, at, above = (float(function(x * math.exp(k * _STEP))) for k in (-1, 0, 1))
    return at, (above - below) / (2 * _STEP), (above - 2 * at + below) / _STEP**2


def _least(function: Callable[[Any], Any]) -> float:
    """The density [fm^-3] at which a function of it is least, from ever finer grids."""
    import numpy as np

    grid = np.linspace(0.01, 0.5, 50)
    for _ in range(4):
        best, step = grid[np.argmin(function(grid))], grid[1] - grid[0]
        grid = np.linspace(best - step / 2, best + step / 2, 21)
    return float(best)


# fmt: off
_stiff = partial(
    Force, **_PLAIN_TERMS, width=0.9, width_slope=0.045, spread=1.95, step=4, blocking="wigner",
    cross_section="fu3fp1", formation_density=0, coalescence_momentum=195, cluster_radius=3,
    spectator_heat=2, fused_heat=6, hand_over=3, pairing=12,
)
_published = partial(_stiff, width=2**0.5, width_slope=0, spread=0, step=0, cross_section="reduced")
"""A force from the literature, as usual QMD codes run it. Its fragments form as `stiff`'s do."""

FORCES = {
    "optical": Force(),
    "stiff": _stiff(),
    "iq1": _published(alpha=-310, beta=258, gamma=7 / 6, g_sur=19.8, g_tau=9.5, eta=2 / 3, c_s=32,
                      kappa_s=0.08, rho0=0.165, width=0.49, width_slope=0.16),
    "iq2": _published(alpha=-356, beta=303, gamma=7 / 6, g_sur=7.0, g_tau=12.5, eta=2 / 3, c_s=32,
                      kappa_s=0.08, rho0=0.165, width=0.88, width_slope=0.09),
    "iq3": _published(alpha=-207, beta=138, gamma=7 / 6, g_sur=18.0, g_tau=14.0, eta=5 / 3, c_s=32,
                      kappa_s=0.08, rho0=0.165, width=0.94, width_slope=0.018),
    "sly4": _published(alpha=-297.82, beta=219.21, gamma=7 / 6, g_sur=24.569, g_tau=9.70, eta=5 / 3,
                       c_s=32, kappa_s=0.08, rho0=0.15955),
    "skm*": _published(alpha=-318.0, beta=249.5, gamma=7 / 6, g_sur=21.86, g_tau=5.936, eta=5 / 3,
                       c_s=32, kappa_s=0.08, rho0=0.1603),
    "siii": _published(alpha=-122.92, beta=55.343, gamma=2, g_sur=18.286, g_tau=6.439, eta=5 / 3,
                       c_s=28.17, kappa_s=0.08, rho0=0.1452),
    "jqmd": _published(alpha=-219.42, beta=165.33, gamma=4 / 3, c_s=25, rho0=0.168),
    "sm": _published(alpha=-354.46, beta=277.98, gamma=1.1538, c_s=32, rho0=0.16, t_md=1.57),
    "hm": _published(alpha=-130.51, beta=54.03, gamma=2.1614, c_s=32, rho0=0.16, t_md=1.57),
}
# fmt: on
