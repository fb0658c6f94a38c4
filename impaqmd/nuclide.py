"""Nuclides: their names, and their measured binding energies (AME2020, by `periodictable`)."""

import re
from dataclasses import dataclass
from typing import Any

from impaqmd.constants import AMU
from impaqmd.errors import InputError

LIGHTEST, HEAVIEST = 12, 238
_NAME = re.compile(r"(\d{1,3})-?([a-z]{1,2})|([a-z]{1,2})-?(\d{1,3})")


def _elements() -> Any:
    from periodictable import elements  # 20 ms that `--help` need not wait

    return elements


def mass_number(name: Any) -> int | None:
    """The A in a name such as `4He`, within our range or not. None if there is none."""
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
        """Read a name such as `112Sn`, `Sn112` or `sn-112`."""
        match = _NAME.fullmatch(str(name).strip().lower())
        elements = {e.symbol.lower(): e for e in _elements() if e.number > 0}
        element = elements.get(match[2] or match[3]) if match else None
        if element is None or (a := mass_number(name)) is None:
            raise InputError(f"unknown nuclide {name!r}: write it like 112Sn, Sn112 or sn-112")
        if not LIGHTEST <= a <= HEAVIEST:
            raise InputError(f"{name} is out of range: A must be from {LIGHTEST} to {HEAVIEST}")
        if a not in element.isotopes:
            known = f"A from {min(element.isotopes)} to {max(element.isotopes)}"
            raise InputError(f"{name} has no known mass: {element.symbol} has {known}")
        return cls(element.number, a)

    def __str__(self) -> str:
        return f"{self.a}{_elements()[self.z].symbol}"

    @property
    def binding_energy(self) -> float:
        """In MeV, for the whole nucleus."""
        elements = _elements()
        parts = self.z * elements.H[1].mass + (self.a - self.z) * elements.n.mass
        return float(parts - elements[self.z][self.a].mass) * AMU

    @property
    def radius(self) -> float:
        """Its sharp radius [fm]."""
        return sharp_radius(self.a)
