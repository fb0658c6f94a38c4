"""Ground-state masses of every group of protons and neutrons that a collision can make.

Measured binding energies are those of `nuclide.py`. The others follow a liquid drop,

    B = 15.6108 A - 17.7444 A^(2/3) - 0.6990 Z (Z - 1) / A^(1/3)
        - (27.0297 - 22.7028 A^(-1/3)) (N - Z)^2 / A + 11.3669 d / sqrt(A)    [MeV],

with d = 1, 0, -1 for even-even, odd and odd-odd nuclei. It was fitted to the measured masses with
A >= 16 and Z <= 100, and misses them by 2.8 MeV (rms). It is shifted to meet each element's nearest
measured isotope, so that separation energies do not jump at the edge of the table.

Far beyond the drip lines a drop would cost more than a smaller nucleus with loose nucleons around
it. So an added neutron never lowers B there, and an added proton lowers it by no more than its
Coulomb energy at the surface. Groups of only neutrons or only protons have B = 0.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import E2, HYDROGEN_MASS, NEUTRON_MASS
from impaqmd.jit import formula
from impaqmd.nuclide import Nuclide, measured_binding_energies

MAX_Z = 200  # The most protons in a nucleus: room for two uranium nuclei that have fused.
MAX_N = 300  # The same for neutrons.


def chart() -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Z as a column and N as a row, which broadcast to the shape of every table here."""
    return np.arange(MAX_Z + 1)[:, None], np.arange(MAX_N + 1)[None, :]


@cache
def measured_binding() -> NDArray[np.float64]:
    """B [MeV], indexed [Z, N]; NaN where it has not been measured."""
    table = np.full((MAX_Z + 1, MAX_N + 1), np.nan)
    for (z, a), binding in measured_binding_energies().items():
        table[z, a - z] = binding
    table.flags.writeable = False
    return table


@cache
def liquid_drop() -> NDArray[np.float64]:
    """The drop's B [MeV], indexed [Z, N], before any shift."""
    z, n = chart()
    a = np.arange(MAX_Z + MAX_N + 1.0).clip(1)
    root = np.cbrt(a)
    table = (15.6108 * a - 17.7444 * root**2)[z + n]
    table -= (0.6990 / root)[z + n] * (z * (z - 1))
    table -= ((27.0297 - 22.7028 / root) / a)[z + n] * (n - z) ** 2
    table += (11.3669 / np.sqrt(a))[z + n] * (1 - z % 2 - n % 2)
    table.flags.writeable = False
    return table


@cache
def binding_energies() -> NDArray[np.float64]:
    """B [MeV], indexed [Z, N], for every Z up to `MAX_Z` and N up to `MAX_N`."""
    measured, drop = measured_binding(), liquid_drop()
    in_table = np.isfinite(measured)
    z, n = chart()
    table = drop.copy()
    for element in range(1, MAX_Z + 1):
        isotopes = np.flatnonzero(in_table[element])
        if len(isotopes):  # elements past the last measured one keep its shift
            shift = np.interp(n[0], isotopes, (measured[element] - drop[element])[isotopes])
        table[element] += shift
    table[0] = table[:, 0] = 0.0

    # A running maximum starts afresh at each measured nucleus, which keeps its own mass.
    surface = E2 * (z - 1) / (1.2 * (np.cbrt(np.arange(MAX_Z + MAX_N + 1.0)) + 1))[z + n]
    for row in range(1, MAX_Z + 1):
        floor = table[row - 1] - surface[row]
        isotopes = np.flatnonzero(in_table[row, 1:]) + 1
        lightest, heaviest = (isotopes[0], isotopes[-1]) if len(isotopes) else (row, row)
        table[row, 1:lightest] = np.maximum(table[row, 1:lightest], floor[1:lightest])
        rich = table[row, heaviest:]
        np.maximum.accumulate(rich, out=rich)
    table = np.where(np.isfinite(measured), measured, table)
    table.flags.writeable = False
    return table


def atomic_mass(nuclide: Nuclide) -> float:
    """`ground_mass`, for Python."""
    return ground_mass.py_func(binding_energies(), nuclide.z, nuclide.a)  # type: ignore[attr-defined]


@formula
def ground_mass(binding: NDArray[np.float64], z: int, a: int) -> float:
    """The mass of the atom [MeV], where `binding` is `binding_energies()`."""
    return z * HYDROGEN_MASS + (a - z) * NEUTRON_MASS - binding[z, a - z]
