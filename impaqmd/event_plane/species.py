"""The names of particle species, such as p, 6Li, Z3-20 and pi+."""

import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.detector import arrays

Selector = Callable[[Particles], NDArray[np.bool_]]
"""Which particles are of a species."""

USUAL_SPECIES = ("p", "d", "t", "3He", "4He", "Z3-20", "pi+", "pi-")
_LIGHT = {"n": (0, 1), "p": (1, 1), "d": (1, 2), "t": (1, 3), "alpha": (2, 4)}
"""Z and A."""
_MESON_MASSES = {"pi": 139.6, "k": 493.7}
"""In MeV."""
_MASS_TOLERANCE = 20
"""In MeV. Codes differ in a meson's mass by less, and a muon is 34 MeV lighter than a pion."""


def selector(species: str) -> Selector:
    """An isotope holds only particles whose mass was measured, and an element holds all."""
    name = species.lower()
    if name == "charged":
        return lambda x: x.z != 0
    if name[:-1] in _MESON_MASSES and name[-1] in "+-":
        mass, charge = _MESON_MASSES[name[:-1]], int(f"{name[-1]}1")
        return lambda x: (x.z == charge) & (x.a == 0) & (np.abs(x.mass - mass) < _MASS_TOLERANCE)
    if elements := re.fullmatch(r"z=?([1-9]\d{0,2})(?:-(\d{1,3}))?", name):
        low, high = int(elements[1]), int(elements[2] or elements[1])
        return lambda x: (x.a > 0) & (x.z >= low) & (x.z <= high)
    z, a = _LIGHT.get(name) or arrays.species(name)
    if not (0 < z <= a or name == "n"):
        raise InputError(
            f"unknown species {species!r}: write it like p, d, t, n, 6Li, Z2, Z3-20, pi+ or charged"
        )

    def is_isotope(particles: Particles) -> NDArray[np.bool_]:
        chosen = (particles.z == z) & (particles.a == a)
        return chosen if particles.resolved is None else chosen & particles.resolved

    return is_isotope
