"""Skyrme forces, each with all that was fitted together with it."""

from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from impaqmd.errors import InputError
from impaqmd.options import choice, real, within
from impaqmd.sim.setup.matter import EnergyTerms

_DEFAULT_TERMS = {"alpha": -166.59, "beta": 88.85, "gamma": 1.5490}
_DEFAULT_TERMS |= {"c_s": 55.04, "b_s": -16.93, "c_md": 62.55, "md_iso": 22.88}
_PLAIN_TERMS = {"alpha": -134.2, "beta": 81.6, "gamma": 1.8}
_PLAIN_TERMS |= {"c_s": 32.0, "b_s": 0.0, "c_md": 0.0, "md_iso": 0.0}
_UNSET: Any = None  # Stands for one of those terms until `Force` knows which of the two it is.


@dataclass(frozen=True, kw_only=True)
class Force(EnergyTerms):
    """A Skyrme force with surface, symmetry and momentum-dependent terms, in MeV and fm.

    Whatever is not given is as in the default force, `optical`. But its alpha, beta and gamma bind
    matter only together with its momentum dependence. So if you give one of these three, or t_md,
    the terms that you leave out are those of `stiff`, which has no momentum dependence.

    `force.matter` has the properties of its nuclear matter, and `force.with_matter` changes them.
    The fields from `cross_section` on are the defaults of the settings with the same names.
    """

    alpha: float = _UNSET
    beta: float = _UNSET
    gamma: float = _UNSET
    c_s: float = _UNSET
    b_s: float = _UNSET
    c_md: float = _UNSET
    md_iso: float = _UNSET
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
