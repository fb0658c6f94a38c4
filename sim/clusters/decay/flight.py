"""The stack of nuclei that wait for their turn to decay, and how several of them fly apart.

Fragments that fill phase space evenly have Gaussian momenta of a variance in proportion to their
mass. Their total momentum is taken away, and one common factor gives them the right energy.

After multifragmentation they start as spheres of radius r0 A^(1/3), at random places in a sphere of
1 + kappa times the nucleus's volume, and apart from each other where there is room. They move
thermally and turn together about a random axis. Then they follow their Coulomb forces, by a
leapfrog whose steps grow as the forces fall, to 3000 fm/c.
"""

import math
from typing import Any

import numpy as np

from impaqmd.constants import AMU, E2, HBAR
from impaqmd.jit import Record, kernel
from impaqmd.sim.base import lanes
from impaqmd.sim.base.kinematics import boost, isotropic, normal_pair
from impaqmd.sim.base.lanes import Triple, blocks, dot, get, load, put, store, triple, zeros
from impaqmd.sim.base.streams import Stream, uniform
from impaqmd.sim.clusters.decay.nuclides import MAX_A, Nucleus, mass_of

_ITERATIONS = 30  # The most steps of Newton's method for the common factor.
RADIUS = 1.17  # r0 [fm], as in the statistical multifragmentation model.
KAPPA = 2.0  # The free volume at freeze-out over the nucleus's own, likewise.
_FIRST_STEP = 15.0  # fm/c: short, since the forces are strongest at the start.
_GROWTH = 1.6  # The ratio of each step to the one before.
_STEPS = 10  # After this number of steps, hardly any Coulomb energy is left.
_TRIES = 16  # How many places are tried for a fragment, before it may overlap with others.
_SLOTS = MAX_A + 28  # Room for every nucleon as a fragment, and for whole lanes beyond the last.


def scratch() -> dict[str, Any]:
    """The fields of `chain.workspace` for the stack, and for the charged fragments in flight."""
    integers = {name: np.zeros(MAX_A, np.int64) for name in ("z", "a", "row")}
    reals = {name: np.zeros(MAX_A) for name in ("excitation", "spin", "mass")}
    vectors = {name: np.zeros((3, _SLOTS), np.float32) for name in ("r", "v")}
    scalars = {name: np.zeros(_SLOTS, np.float32) for name in ("charge", "radius", "mobility")}
    return integers | reals | vectors | scalars | {"momentum": np.zeros((3, MAX_A))}


@kernel
def place(tables: Record, work: Record, row: int, nucleus: Nucleus) -> float:
    """Write a nucleus to a row of the stack, and return its mass [MeV]."""
    work.z[row], work.a[row], work.excitation[row], work.spin[row] = nucleus
    work.mass[row] = mass_of(tables, nucleus)
    return work.mass[row]


@kernel
def bring_to_rest(work: Record, first: int, end: int) -> None:
    """Bring the centre of mass of the rows from `first` to `end` to rest."""
    summed, mass = triple(0.0, 0.0, 0.0), 0.0
    for row in range(first, end):
        summed += get(work.momentum, row)
        mass += work.mass[row]
    for row in range(first, end):
        put(work.momentum, row, get(work.momentum, row) - summed * (work.mass[row] / mass))


@kernel
def draw_thermal_momenta(
    work: Record, stream: Stream, first: int, end: int, temperature: float
) -> None:
    """Give the rows from `first` to `end` thermal momenta that sum to zero."""
    spare = 0.0
    for row in range(first, end):
        x, y = normal_pair(stream)
        z = spare
        if (row - first) % 2 == 0:
            z, spare = normal_pair(stream)
        put(work.momentum, row, triple(x, y, z) * math.sqrt(work.mass[row] * temperature))
    bring_to_rest(work, first, end)


@kernel
def launch(work: Record, first: int, end: int, kinetic: float, mass: float, p: Triple) -> None:
    """Scale the rows' momenta to the energy `kinetic`, and boost them with their parent's `p`."""
    # The energy is concave in the squared factor, so Newton's method rises to it from zero.
    square = 0.0
    for _ in range(_ITERATIONS):
        missing, slope = kinetic, 0.0
        for row in range(first, end):
            q, m = get(work.momentum, row), work.mass[row]
            energy = math.sqrt(m * m + square * dot(q, q))
            missing -= energy - m
            slope += 0.5 * dot(q, q) / energy
        square += missing / slope
        if missing < 1e-4:  # the step just taken leaves the square of this, over a mass
            break
    factor = math.sqrt(max(square, 0.0))
    for row in range(first, end):
        put(work.momentum, row, boost(get(work.momentum, row) * factor, work.mass[row], p, mass))


def screened_coulomb(radius: float, z: Any, a: Any) -> Any:
    """C Z^2 / A^(1/3) [MeV], with C = (3/5) (e^2 / r0) (1 + kappa)^(-1/3) for r0 = `radius` [fm].

    The parent's value less its fragments' is their mean Coulomb energy E_C at freeze-out.
    """
    return 0.6 * E2 / radius * z**2 / np.cbrt((1 + KAPPA) * a)


def cells(radius: float) -> float:
    """The free volume for each nucleon, times (m / (2 pi hbar^2))^(3/2) [MeV^(-3/2)]."""
    return float(KAPPA * 4 * np.pi / 3 * radius**3 * (AMU / (2 * np.pi * HBAR**2)) ** 1.5)


@kernel
def _arrange(tables: Record, work: Record, stream: Stream, size: int, a: int) -> int:
    """Give each charged fragment a slot and a place, and return their number."""
    reach = RADIUS * tables.cube_root[a] * (1 + KAPPA) ** (1 / 3)
    for j in blocks(0, size):
        store(work.charge, j, 0.0)
        store(work.radius, j, -1e3)  # an empty slot touches nothing
        store(work.r, j, 0.0)
        store(work.v, j, 0.0)
    slots = 0
    for row in range(size):
        if work.z[row] == 0:
            continue
        radius = RADIUS * tables.cube_root[work.a[row]]
        r = triple(0.0, 0.0, 0.0)
        for _ in range(_TRIES):
            # The largest of three uniform numbers has the density 3 x^2.
            depth = max(uniform(stream), uniform(stream), uniform(stream))
            r, touched = isotropic(stream) * (depth * (reach - radius)), 0
            for j in blocks(0, slots):
                dr, contact = load(work.r, j) - r, lanes.maximum(load(work.radius, j) + radius, 0.0)
                touched |= lanes.bits(dot(dr, dr) < contact * contact)
            if touched == 0:
                break
        put(work.r, slots, r)
        work.charge[slots], work.radius[slots], work.row[slots] = work.z[row], radius, row
        slots += 1
    return slots


@kernel
def repel(
    tables: Record, work: Record, stream: Stream, size: int, a: int, t: float, omega: float
) -> None:
    """Fill the momenta of the first `size` rows, which come from `a` nucleons at temperature `t`.

    `omega` [MeV] is their angular velocity times hbar. The momenta sum to zero.
    """
    first = lanes.whole(0)
    draw_thermal_momenta(work, stream, first, size, t)
    slots = _arrange(tables, work, stream, size, a)
    rotation = isotropic(stream) * (omega / HBAR)
    for i in range(slots):
        row = work.row[i]
        turning = lanes.cross(rotation, get(work.r, i))
        put(work.v, i, get(work.momentum, row) * (1 / work.mass[row]) + turning)
        work.mobility[i] = E2 * work.charge[i] / work.mass[row]
    step, before = _FIRST_STEP, 0.0
    for _ in range(_STEPS):
        for j in blocks(0, slots):
            field, r, radius = zeros(work.r), load(work.r, j), load(work.radius, j)
            for i in range(slots):
                dr = r - get(work.r, i)
                # Where two spheres overlap, the force falls to zero with their distance.
                contact = lanes.maximum(radius, 0.0) + work.radius[i]
                r2 = lanes.maximum(dot(dr, dr), contact * contact)
                field += dr * (work.charge[i] / (r2 * lanes.sqrt(r2)))
            kick = load(work.mobility, j) * (0.5 * (before + step))
            store(work.v, j, load(work.v, j) + field * kick)
        for j in blocks(0, slots):
            store(work.r, j, load(work.r, j) + load(work.v, j) * step)
        step, before = step * _GROWTH, step
    for i in range(slots):
        put(work.momentum, work.row[i], get(work.v, i) * work.mass[work.row[i]])
    bring_to_rest(work, first, size)
