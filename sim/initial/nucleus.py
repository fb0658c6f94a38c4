"""A ground state: a nucleus at rest, with no spin, and its measured radius and binding energy.

The centroids of each species are drawn uniformly in a sphere, with a hard core between them.
Momenta are drawn uniformly in the local Fermi spheres of the Thomas-Fermi model,

    p_F(i)^2 = 2 m (mu - U_i)

where U_i is the nucleon's own potential, and the Fermi level mu is the one that gives H = -B.
No nucleon then starts above mu, and far fewer evaporate than with p_F taken from the density.

The centroids end inside the measured surface, which the tails of their packets make up. So that
grazing nuclei can meet in those tails, each nucleon gets a Gaussian offset, from its centroid to
the point at which it collides. Its width on each axis is the force's `spread` times

    sqrt((measured rms radius^2 - that of the centroids^2) / 3).

The offset fades where the density is high (`collisions.collision_point`): in uniform matter it
would change no rate, and only carry momentum across a distance.
"""

import math

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import MASS
from impaqmd.jit import Record, kernel, record
from impaqmd.nuclide import Nuclide
from impaqmd.sim.base import lanes
from impaqmd.sim.base.kinematics import isotropic, normal_pair
from impaqmd.sim.base.lanes import blocks, dot, get, load, put, store, triple, zeros
from impaqmd.sim.base.streams import Stream, uniform
from impaqmd.sim.base.system import STOP, System, clear, size_of, slot_of
from impaqmd.sim.transport.skyrme import add_rearrangement, kinetic_energy, potential_energy

_CORE = 1.45  # The hard core between n like nucleons, over their sphere's radius and times n^(1/3).
_LAST_CORRECTION = 0.04  # Of the energy, in MeV per nucleon. It leaves an error under 0.001.
_SLOWEST = 1.0  # The least kinetic energy of a nucleus that is kept, in MeV per nucleon.
_DRAWS = 400  # How often a nucleus is drawn before the force is taken to be unable to bind it.
_ITERATIONS = 20  # The most corrections of the kinetic energy, before the next draw.
_PLACES = 16  # How many places for a centroid are tried at once: a whole number of lanes.


def recipe(nuclide: Nuclide, spread: float) -> Record:
    """What `ground_state` needs. The radii are ImQMD's (Phys. Rev. C 89, 064601)."""
    a, z = nuclide.a, nuclide.z
    asymmetry = (a - 2 * z) / a
    sharp = 1.226 * a ** (1 / 3) + 2.86 * a ** (-2 / 3) - 1.09 * (asymmetry - asymmetry**2)
    protons = math.sqrt(0.6 * sharp**2 - 0.64)  # less the proton's own size
    rms = np.array([protons, protons + 0.9 * asymmetry - 0.03])  # the neutrons have a skin
    centroids = rms - 0.8 * math.sqrt(3 / 5)  # Their sphere ends 0.8 fm inside the surface.
    return record(
        counts=np.array([z, a - z]),
        centroid_rms=centroids,
        spread=spread * np.sqrt((rms**2 - centroids**2) / 3),
        binding=nuclide.binding_energy,
    )


@kernel
def _fill_unit_sphere(stream: Stream, points: NDArray[np.floating], start: int, end: int) -> None:
    """Fill a range of `points`."""
    while start < end:
        n = int(uniform(stream) * 2**51)  # 17 bits for each axis of the cube around the sphere
        point = (triple(n >> 34, n >> 17 & 0x1FFFF, n & 0x1FFFF) + 0.5) * 2.0**-16 - 1
        put(points, start, point)
        start += dot(point, point) < 1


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
    core2, i, tried = _CORE**2 / (end - start) ** (2 / 3), start, system.middle
    while i < end:  # Few places are free towards the end, so many are tried at once.
        _fill_unit_sphere(system.stream, tried, lanes.whole(0), lanes.whole(_PLACES))
        for block in blocks(0, _PLACES):
            points, nearest = load(tried, block), zeros(system.u) + 4.0
            for j in range(start, i):
                nearest = lanes.minimum(dot(points - get(r, j), points - get(r, j)), nearest)
            free = lanes.bits(core2 < nearest)
            while free and i < end:
                put(r, i, get(tried, block + lanes.lowest_bit(free)))
                free &= lanes.bits(core2 < dot(points - get(r, i), points - get(r, i)))
                i += 1
        core2 *= 1 - 5e-5 * _PLACES  # so that the last places, which are jammed, are soon found
    size = rms / math.sqrt(_centre(r, start, end))
    for i in range(start, end):
        put(r, i, size * get(r, i))


@kernel
def _fill_fermi_spheres(system: System, kinetic: float) -> None:
    """Set the momenta from points in the unit sphere, `system.flight`, to about this energy."""
    level = 100.0  # mu [MeV], from above every well
    for _ in range(4):  # Newton's method, on a convex function that is linear in pieces
        excess, slope = -kinetic, 0.0
        for q in range(2):
            for i in range(system.start[q], system.end[q]):
                depth, point = max(level - get(system.well, i), 0.0), get(system.flight, i)
                put(system.p, i, point * math.sqrt(2 * MASS * depth))
                excess += dot(point, point) * depth
                slope += dot(point, point) * (depth > 0)
        level -= excess / slope
    for q in range(2):
        _centre(system.p, system.start[q], system.end[q])


@kernel
def _stop_turning(system: System) -> None:
    """Take away the rigid rotation, so that the nucleus has no spin."""
    spin = x = y = z = triple(0.0, 0.0, 0.0)  # and the rows of the inertia tensor
    for n in range(size_of(system)):
        r = get(system.r, slot_of(system, n))
        (rx, ry, rz), r2 = lanes.components(r), dot(r, r)
        spin += lanes.cross(r, get(system.p, slot_of(system, n)))
        x = x + triple(r2, 0.0, 0.0) - rx * r
        y = y + triple(0.0, r2, 0.0) - ry * r
        z = z + triple(0.0, 0.0, r2) - rz * r
    yz, zx, xy = lanes.cross(y, z), lanes.cross(z, x), lanes.cross(x, y)
    omega = triple(dot(spin, yz), dot(spin, zx), dot(spin, xy)) * (1 / dot(x, yz))
    for n in range(size_of(system)):
        i = slot_of(system, n)
        put(system.p, i, get(system.p, i) - lanes.cross(omega, get(system.r, i)))


@kernel
def _draw_offsets(system: System, nucleus: Record) -> None:
    """Give each nucleon the offset at which it collides."""
    for q in range(2):
        spread = get(nucleus.spread, q)
        if spread == 0:
            continue
        for i in range(system.start[q], system.end[q], 2):  # The padding may get one too.
            for axis in range(3):
                one, other = normal_pair(system.stream)
                put(system.offset[axis], i, spread * one)
                put(system.offset[axis], i + 1, spread * other)


@kernel
def turn_over(system: System, nucleus: Record) -> None:
    """Give a nucleus another orientation, by two mirrorings in random planes, and new offsets."""
    for _ in range(2):
        normal = isotropic(system.stream)
        for values in (system.r, system.p):
            for j in blocks(0, system.start[STOP]):
                store(values, j, load(values, j) - normal * (2.0 * dot(load(values, j), normal)))
    _draw_offsets(system, nucleus)


@kernel
def ground_state(system: System, field: Record, nucleus: Record) -> bool:
    """Make a new nucleus in `system`. False if the force cannot bind it as strongly as nature.

    Where a draw is too weakly bound, as for light nuclei of wide packets, the next is smaller:
    by 1% each time, down to half the radius, and then from the start again.
    """
    nucleons = nucleus.counts[0] + nucleus.counts[1]
    # With momentum dependence the potentials follow the momenta, so the spheres are refilled.
    fillings = 2 if field.momentum_dependent else 1
    for draw in range(_DRAWS):
        clear(system, nucleus.counts[0], nucleus.counts[1])
        for q in range(2):
            _place(system, q, nucleus.centroid_rms[q] * (1 - 0.01 * (draw % 50)))
        for q in range(2):
            _fill_unit_sphere(system.stream, system.flight, system.start[q], system.end[q])
        potential = last_kinetic = last_excess = 0.0
        slope = 1.3 if field.momentum_dependent else 1.0  # of H in the kinetic energy: m / m*
        for iteration in range(_ITERATIONS):
            if iteration == 0 or field.momentum_dependent:
                potential = potential_energy(system, field, None)
            kinetic = kinetic_energy(system)
            excess = kinetic + potential + nucleus.binding
            if iteration > fillings:
                slope = min(max((excess - last_excess) / (kinetic - last_kinetic + 1e-9), 1.0), 3.0)
            wanted, last_kinetic, last_excess = kinetic - excess / slope, kinetic, excess
            if not wanted > _SLOWEST * nucleons:
                break
            if iteration < fillings:
                add_rearrangement(system, field)
                _fill_fermi_spheres(system, wanted)
                _stop_turning(system)
                continue
            for j in blocks(0, system.start[STOP]):
                store(system.p, j, load(system.p, j) * math.sqrt(wanted / kinetic))
            if iteration > fillings and abs(excess) < _LAST_CORRECTION * nucleons:
                _draw_offsets(system, nucleus)
                return True
    return False
