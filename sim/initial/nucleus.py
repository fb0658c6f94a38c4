"""Ground states: a fresh nucleus at rest, with its measured radius and binding energy.

The centroids of each species are drawn uniformly in a sphere, with a hard core between them.
Momenta are drawn uniformly in the local Fermi spheres of the Thomas-Fermi model,

    p_F(i)^2 = 2 m (mu - U_i)

where U_i is the nucleon's own potential, and the Fermi level mu is the one that gives H = -B.
No nucleon then starts above mu, and far fewer evaporate than with p_F taken from the density.
"""

import math

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import MASS
from impaqmd.jit import formula, kernel
from impaqmd.nuclide import Nuclide
from impaqmd.sim.base.lanes import (
    Triple,
    bits,
    blocks,
    dot,
    get,
    load,
    put,
    store,
    triple,
)
from impaqmd.sim.base.streams import Stream, uniform
from impaqmd.sim.base.system import Record, System, clear, record, write_state
from impaqmd.sim.transport.leapfrog import evaluate, kinetic_energy, sort
from impaqmd.sim.transport.meanfield import potential_energy

_CORE = 1.45
"""The hard core between n like nucleons in a sphere, over its radius and times n^(1/3)."""
_TOLERANCE = 1e-3
"""On the binding energy, in MeV per nucleon."""
_SLOWEST = 1.0
"""The least kinetic energy of a nucleus that is kept, in MeV per nucleon."""
_DRAWS = 400


def recipe(nuclide: Nuclide) -> Record:
    """What `ground_state` needs. The radii are ImQMD's (Phys. Rev. C 89, 064601)."""
    a, z = nuclide.a, nuclide.z
    asymmetry = (a - 2 * z) / a
    sharp = 1.226 * a ** (1 / 3) + 2.86 * a ** (-2 / 3) - 1.09 * (asymmetry - asymmetry**2)
    protons = math.sqrt(0.6 * sharp**2 - 0.64)
    rms = np.array([protons, protons + 0.9 * asymmetry - 0.03])
    return record(
        counts=np.array([z, a - z]),
        centroid_rms=rms - 0.8 * math.sqrt(3 / 5),
        binding=nuclide.binding_energy,
    )


@formula
def _in_unit_sphere(stream: Stream) -> Triple:
    while True:
        n = int(uniform(stream) * 2**51)  # 17 bits for each axis
        point = (triple(n >> 34, n >> 17 & 0x1FFFF, n & 0x1FFFF) + 0.5) * 2.0**-16 - 1
        if dot(point, point) < 1:
            return point


@kernel
def _centre(values: NDArray[np.floating], start: int, end: int) -> float:
    """Take away the mean of a range of vectors, and return their mean square."""
    mean, square = triple(0.0, 0.0, 0.0), 0.0
    for i in range(start, end):
        mean += get(values, i) * (1 / (end - start))
    for i in range(start, end):
        put(values, i, get(values, i) - mean)
        square += dot(get(values, i), get(values, i))
    return square / (end - start)


@kernel
def _place(system: System, species: int, rms: float) -> None:
    """Draw the centroids of one species, with this rms radius."""
    r, start, end = system.r, system.start[species], system.end[species]
    core2, i = _CORE**2 / (end - start) ** (2 / 3), start
    while i < end:
        point, clashes = _in_unit_sphere(system.stream), 0
        for j in blocks(start, i):
            dr = point - load(r, j)
            clashes |= bits(dot(dr, dr) < core2)
        if clashes:
            core2 *= 1 - 1e-5  # so that a rare jam ends
        else:
            put(r, i, point)
            i += 1
    size = rms / math.sqrt(_centre(r, start, end))
    for i in range(start, end):
        put(r, i, size * get(r, i))


@kernel
def _fill_fermi_spheres(system: System, kinetic: float) -> None:
    """Set the momenta from points in the unit sphere (`system.v`), to about this kinetic energy."""
    level = 100.0
    for _ in range(4):  # Newton's method, on a convex function that is linear in pieces
        excess, slope = -kinetic, 0.0
        for q in range(2):
            for i in range(system.start[q], system.end[q]):
                depth, point = max(level - get(system.well, i), 0.0), get(system.v, i)
                put(system.p, i, point * math.sqrt(2 * MASS * depth))
                excess += dot(point, point) * depth
                slope += dot(point, point) * (depth > 0)
        level -= excess / slope
    for q in range(2):
        _centre(system.p, system.start[q], system.end[q])


@kernel
def ground_state(
    system: System, field: Record, nucleus: Record, state: NDArray[np.float64]
) -> bool:
    """Write a new nucleus to `state`. False if the force cannot bind it as strongly as nature.

    Where a draw is too weakly bound, as for light nuclei of wide packets, the next is smaller.
    """
    nucleons = nucleus.counts[0] + nucleus.counts[1]
    # With momentum dependence the potentials follow the momenta, so the spheres are refilled.
    fillings = 1 if field.t_md == 0 else 3
    for draw in range(_DRAWS):
        clear(system, nucleus.counts[0], nucleus.counts[1])
        for q in range(2):
            _place(system, q, nucleus.centroid_rms[q] * (1 - 0.01 * (draw % 50)))
        sort(system, field)
        for q in range(2):
            for i in range(system.start[q], system.end[q]):
                put(system.v, i, _in_unit_sphere(system.stream))
        potential = 0.0
        for iteration in range(20):
            if iteration == 0 or field.t_md != 0:
                evaluate(system, field)
                potential = potential_energy(system, field)
            kinetic = kinetic_energy(system)
            excess = kinetic + potential + nucleus.binding
            wanted = kinetic - excess / (1.0 if field.t_md == 0 else 1.6)  # an effective mass
            if not wanted > _SLOWEST * nucleons:
                break
            if iteration < fillings:
                _fill_fermi_spheres(system, wanted)
            elif abs(excess) < _TOLERANCE * nucleons:
                write_state(system, state)
                return True
            else:
                for j in blocks(0, system.start[2]):
                    store(system.p, j, load(system.p, j) * math.sqrt(wanted / kinetic))
    return False
