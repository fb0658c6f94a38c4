"""Parameter sets of the Skyrme force. `skyrme.py` states the equations that use them."""

import math
from dataclasses import dataclass
from functools import cache, partial
from statistics import fmean

from impaqmd.constants import HBAR, MASS
from impaqmd.errors import InputError
from impaqmd.options import real, within

MATTER_BINDING = 16.0  # The binding energy of nuclear matter [MeV/u].
MATTER_DENSITIES = (0.12, 0.20)
"""Where a force must saturate [fm^-3]: within a quarter of nature's 0.16. Nuclei start at their
measured radii, and would otherwise swell or collapse."""
FERMI_SHARES = (0.25, 1.4)
"""The shares of a Fermi gas's kinetic energy with which a force may bind matter as nature does.
ImQMD's forces need 0.44, and the others 1. At 1.4, a true Fermi gas would be bound by 25 MeV/u."""


@dataclass(frozen=True, kw_only=True)
class Force:
    """A Skyrme force with surface, symmetry and momentum-dependent terms, in MeV and fm.

    Whatever is not given is as in the default force, `stiff`. The packet width is
    `width + width_slope * A**(1/3)`, averaged over the two nuclei. The last three fields are what
    was fitted together with the force.
    """

    alpha: float = -134.2
    beta: float = 81.6
    gamma: float = 1.8
    rho0: float = 0.16
    c_s: float = 32.0
    g_sur: float = 0.0
    g_tau: float = 0.0
    eta: float = 1.0
    kappa_s: float = 0.0
    t_md: float = 0.0
    a_md: float = 5e-4
    width: float = 0.9
    width_slope: float = 0.045
    spread: float = 1.95
    """How far into the tail of its packet a nucleon at the surface collides: see `nucleus.py`."""
    step: float = 4.0
    """The longest time step [fm/c] that suits it. With 0, or with `t_md`, a general rule holds."""
    cross_section: str = "fu3fp1"
    """The nucleon-nucleon cross-section, unless the settings name another."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "cross_section":
                object.__setattr__(self, name, real(f"a force's {name}", value))
        if min(self.gamma, self.eta, self.rho0, self.width) <= 0:
            raise InputError("a force's gamma, eta, rho0 and width must be positive")
        if min(self.a_md, self.width_slope, self.spread, self.step) < 0:
            raise InputError("a force's a_md, width_slope, spread and step must not be negative")
        within("a force's rho0", self.rho0, 0.01, 10, " fm^-3")
        within("the larger of a force's gamma and eta", max(self.gamma, self.eta), 0, 10)

    def variance(self, *mass_numbers: int) -> float:
        """L [fm^2], the variance of every packet in a system of these nuclei."""
        return fmean(self.width + self.width_slope * a ** (1 / 3) for a in mass_numbers) ** 2


@cache
def saturation(force: Force) -> tuple[float, float]:
    """The density [fm^-3] at which matter with `MATTER_BINDING` has the most kinetic energy.

    That energy comes second, as a share of a Fermi gas's. The initial state binds nuclei likewise.
    """
    states = []
    for density in (0.002 * k for k in range(1, 251)):
        u, fermi = density / force.rho0, HBAR * (1.5 * math.pi**2 * density) ** (1 / 3)
        potential = (force.alpha + force.t_md * _mean_square_logarithm(force.a_md, fermi)) * u / 2
        potential += force.beta * u**force.gamma / (force.gamma + 1) + force.g_tau * u**force.eta
        states.append((density, (-MATTER_BINDING - potential) / (0.3 * fermi**2 / MASS)))
    return max(states, key=lambda state: state[1])


def _mean_square_logarithm(a_md: float, fermi: float) -> float:
    """The mean of l_ij^2 over the pairs in a Fermi sphere, in which x = |p_i - p_j| / 2 p_F."""
    return fmean(
        12 * x**2 * (2 - 3 * x + x**3) * math.log1p(a_md * (2 * fermi * x) ** 2) ** 2
        for x in (0.05 + 0.1 * k for k in range(10))
    )


def check_saturation(force: Force) -> None:
    """Refuse a force in which nuclei of the measured sizes and energies are far from stable."""
    density, share = saturation(force)
    if share < FERMI_SHARES[0]:
        raise InputError("this force cannot bind nuclear matter: check alpha, beta and gamma")
    if not MATTER_DENSITIES[0] <= density <= MATTER_DENSITIES[1]:
        raise InputError(
            f"this force does not saturate matter near 0.16 fm^-3, but draws it to {density:.2f}: "
            "check alpha, beta, gamma and rho0"
        )
    if share > FERMI_SHARES[1]:
        raise InputError(
            "this force binds matter by far more than 16 MeV/u: check alpha, beta and gamma"
        )


_published = partial(Force, width=2**0.5, width_slope=0, spread=0, step=0, cross_section="reduced")
"""A force from the literature, which has none of what was fitted together with ours."""

# fmt: off
FORCES = {
    "stiff": Force(),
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
