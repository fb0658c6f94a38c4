"""Nuclides: their names, and their measured binding energies (AME2020, by `periodictable`)."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from impaqmd.constants import AMU
from impaqmd.errors import InputError

_PARTICLES = {"p": (1, 1), "n": (0, 1), "d": (1, 2), "t": (1, 3), "alpha": (2, 4)}  # Z and A
_NAME = re.compile(r"(\d{1,3})-?([a-z]{1,2})|([a-z]{1,2})-?(\d{1,3})")


def _elements() -> Any:
    from periodictable import elements  # It loads NumPy, which `--help` does without.

    return elements


@cache
def measured_binding_energies() -> dict[tuple[int, int], float]:
    """B [MeV] of the neutron and of every nuclide whose mass has been measured, by Z and A."""
    elements = _elements()
    hydrogen, neutron = elements.H[1].mass, elements.n.mass
    energies = {(0, 1): 0.0}
    for element in elements:
        for a in element.isotopes:
            z = element.number
            energies[z, a] = (z * hydrogen + (a - z) * neutron - element[a].mass) * AMU
    return energies


def _only_isotope(element: Any) -> int:
    """The A of an element that has one isotope in nature."""
    natural = [a for a in element.isotopes if element[a].abundance > 0]
    if len(natural) != 1:
        commonest = max(natural, key=lambda a: element[a].abundance, default=round(element.mass))
        example = f"{commonest}{element.symbol}"
        raise InputError(f"say which isotope of {element.symbol} is meant, as in {example}")
    return int(natural[0])


def mass_number(name: Any) -> int | None:
    """The A that is written in a name such as `4He`. None if there is none."""
    match = _NAME.fullmatch(str(name).strip().lower())
    return int(match[1] or match[4]) if match else None


def sharp_radius(a: int) -> float:
    """The radius 1.2 A^(1/3) [fm] of `a` nucleons as a uniform sphere."""
    return float(1.2 * a ** (1 / 3))


@dataclass(frozen=True)
class Nuclide:
    """A nucleus of `z` protons and `a` nucleons."""

    z: int
    a: int

    @classmethod
    def named(cls, name: str) -> "Nuclide":
        """Read a name such as `112Sn`, `Sn112` or `sn-112`, or one of p, n, d, t and alpha.

        A symbol alone, such as `Au`, will do for an element that has one isotope in nature.
        Letter case matters only in that `p` and `n` are nucleons, and `P` and `N` elements.
        """
        text = str(name).strip()
        if text not in ("P", "N") and text.lower() in _PARTICLES:
            return cls(*_PARTICLES[text.lower()])
        match = _NAME.fullmatch(text.lower())
        elements = {e.symbol.lower(): e for e in _elements() if e.number > 0}
        element = elements.get((match[2] or match[3]) if match else text.lower())
        if element is None:
            raise InputError(f"unknown nuclide {name!r}: write it like 112Sn, Sn112 or sn-112")
        a = int(match[1] or match[4]) if match else _only_isotope(element)
        if a not in element.isotopes:
            measured = f"A from {min(element.isotopes)} to {max(element.isotopes)}"
            raise InputError(f"{name} has no known mass: {element.symbol} has {measured}")
        return cls(element.number, a)

    def __str__(self) -> str:
        return "n" if (self.z, self.a) == (0, 1) else f"{self.a}{_elements()[self.z].symbol}"

    @property
    def binding_energy(self) -> float:
        """In MeV, for the whole nucleus."""
        return measured_binding_energies()[self.z, self.a]

    @property
    def radius(self) -> float:
        """Its sharp radius [fm]."""
        return sharp_radius(self.a)
