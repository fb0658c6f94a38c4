"""Parameter sets of the Skyrme force. `meanfield.py` states the equations that use them."""

from dataclasses import dataclass
from statistics import fmean

from impaqmd.checks import real
from impaqmd.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Force:
    """A Skyrme force with surface, symmetry and momentum-dependent terms, in MeV and fm.

    The packet width is `width + width_slope * A**(1/3)`, averaged over the two nuclei. The last
    three fields are what was fitted together with the force.
    """

    alpha: float
    beta: float
    gamma: float
    rho0: float
    c_s: float
    g_sur: float = 0.0
    g_tau: float = 0.0
    eta: float = 1.0
    kappa_s: float = 0.0
    t_md: float = 0.0
    a_md: float = 5e-4
    width: float = 2**0.5
    width_slope: float = 0.0
    spread: float = 0.0
    """How far into the tail of its packet a nucleon at the surface collides: see `nucleus.py`."""
    step: float = 0.0
    """The longest time step [fm/c] that suits it; 0 leaves that to a general rule."""
    cross_section: str = "reduced"
    """The nucleon-nucleon cross-section, unless the settings name another."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "cross_section":
                object.__setattr__(self, name, real(f"a force's {name}", value))
        if min(self.gamma, self.eta, self.rho0, self.width) <= 0:
            raise InputError("a force's gamma, eta, rho0 and width must be positive")
        if min(self.a_md, self.width_slope, self.spread, self.step) < 0:
            raise InputError("a force's a_md, width_slope, spread and step must not be negative")

    def variance(self, *mass_numbers: int) -> float:
        """L [fm^2], the variance of every packet in a system of these nuclei."""
        return fmean(self.width + self.width_slope * a ** (1 / 3) for a in mass_numbers) ** 2


# fmt: off
FORCES = {
    "stiff": Force(alpha=-134.2, beta=81.6, gamma=1.8, c_s=32, rho0=0.16, width=0.9,
                   width_slope=0.045, spread=1.95, step=4, cross_section="fu3fp1"),
    "iq1": Force(alpha=-310, beta=258, gamma=7 / 6, g_sur=19.8, g_tau=9.5, eta=2 / 3, c_s=32,
                 kappa_s=0.08, rho0=0.165, width=0.49, width_slope=0.16),
    "iq2": Force(alpha=-356, beta=303, gamma=7 / 6, g_sur=7.0, g_tau=12.5, eta=2 / 3, c_s=32,
                 kappa_s=0.08, rho0=0.165, width=0.88, width_slope=0.09),
    "iq3": Force(alpha=-207, beta=138, gamma=7 / 6, g_sur=18.0, g_tau=14.0, eta=5 / 3, c_s=32,
                 kappa_s=0.08, rho0=0.165, width=0.94, width_slope=0.018),
    "sly4": Force(alpha=-297.82, beta=219.21, gamma=7 / 6, g_sur=24.569, g_tau=9.70, eta=5 / 3,
                  c_s=32, kappa_s=0.08, rho0=0.15955),
    "skm*": Force(alpha=-318.0, beta=249.5, gamma=7 / 6, g_sur=21.86, g_tau=5.936, eta=5 / 3,
                  c_s=32, kappa_s=0.08, rho0=0.1603),
    "siii": Force(alpha=-122.92, beta=55.343, gamma=2, g_sur=18.286, g_tau=6.439, eta=5 / 3,
                  c_s=28.17, kappa_s=0.08, rho0=0.1452),
    "jqmd": Force(alpha=-219.42, beta=165.33, gamma=4 / 3, c_s=25, rho0=0.168),
    "sm": Force(alpha=-354.46, beta=277.98, gamma=1.1538, c_s=32, rho0=0.16, t_md=1.57),
    "hm": Force(alpha=-130.51, beta=54.03, gamma=2.1614, c_s=32, rho0=0.16, t_md=1.57),
}
# fmt: on
