"""What a particle is: its PDG code, its charge and mass number, and its mass."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import AMU, MASS
from impaqmd.files.table import distinct_values
from impaqmd.nuclide import Nuclide
from impaqmd.sim.base.particles import Columns, Particles

NUCLEI = 10**9  # The PDG codes of nuclei begin here,
_HYPERNUCLEI = 1_010_000_000  # and those of nuclei that hold a hyperon here.
_PROTON_MASS = 938.272  # MeV
_NEUTRON_MASS = 939.565  # MeV


def nucleus_code(z: Any, a: Any) -> Any:
    return NUCLEI + 10**4 * z + 10 * a


def identify(codes: NDArray[Any], own: Mapping[int, int] | None = None) -> Columns:
    """The a, z and pdg of particles with these codes. z is NaN for a code that the PDG lacks.

    `own` gives the PDG's code for those that a program has made up.
    """
    distinct, inverse = distinct_values(np.where(np.abs(codes) < 1e15, codes, 0))
    pdg = [(own or {}).get(code, int(code)) for code in distinct.tolist()]
    a, z = np.array([_mass_number_and_charge(code) for code in pdg], float).reshape(-1, 2).T
    z[distinct % 1 != 0] = np.nan
    return {"a": a[inverse], "z": z[inverse], "pdg": np.array(pdg, np.int64)[inverse]}


@cache
def _mass_number_and_charge(code: int) -> tuple[int, Any]:
    from particle import pdgid

    return (pdgid.A(code) or 0) if code > 0 else 0, pdgid.charge(code)


def pdg_codes(particles: Particles) -> NDArray[np.int64]:
    """Each particle's PDG code, or 0 where it is not known."""
    a, z = particles.a.astype(np.int64), particles.z.astype(np.int64)
    codes = np.where(a > 1, nucleus_code(z, a), a * np.where(z, 2212, 2112))
    return codes if particles.pdg is None else np.where(particles.pdg != 0, particles.pdg, codes)


def with_masses(particles: Particles, mass: NDArray[Any]) -> Particles:
    """With this `mass` for the nucleons and nuclei. Other particles and hypernuclei keep theirs."""
    ordinary = particles.a > 0
    if particles.pdg is not None:
        ordinary &= particles.pdg < _HYPERNUCLEI
    return particles._replace(mass=np.where(ordinary, mass, particles.mass))


def tabulated_masses(a: np.ndarray, z: np.ndarray, pdg: np.ndarray | None = None) -> np.ndarray:
    """In MeV: the measured ones of nuclei and, by their codes, of other charged particles."""
    others = 0 if pdg is None else np.where(z != 0, pdg, 0)
    nuclei = nucleus_code(*(np.nan_to_num(x).clip(0, 999).astype(np.int64) for x in (z, a)))
    distinct, inverse = distinct_values(np.where(a > 0, nuclei, others))
    return np.array([_mass(code) for code in distinct.tolist()], float)[inverse]


@cache
def _mass(code: int) -> float:
    if abs(code) > NUCLEI:
        z, a = abs(code) // 10**4 % 1000, abs(code) // 10 % 1000
        try:
            return z * _PROTON_MASS + (a - z) * _NEUTRON_MASS - Nuclide(z, a).binding_energy
        except KeyError:  # Its mass has not been measured. The lightest such nuclei are unbound.
            return a * (MASS if a < 5 else AMU)
    from particle import Particle

    matching = Particle.findall(pdgid=code) if code else []
    return (matching[0].mass or 0) if matching else 0
