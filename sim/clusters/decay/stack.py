"""The nuclei that wait for their turn to decay, and how several of them fly apart.

Fragments that fill phase space evenly have Gaussian momenta of a variance in proportion to their
mass. Their total momentum is taken away, and one common factor gives them the right energy.
"""

import math
from typing import Any

import numpy as np

from impaqmd.jit import formula, kernel
from impaqmd.sim.base.kinematics import boost, normal_pair
from impaqmd.sim.base.lanes import Triple, dot, get, put, triple
from impaqmd.sim.base.streams import Stream
from impaqmd.sim.base.system import Record
from impaqmd.sim.clusters.decay.nuclides import MAX_A, Nucleus, mass_of

_ITERATIONS = 30
"""The most steps of Newton's method for the common factor."""


def scratch() -> dict[str, Any]:
    """The fields of `chain.workspace` for the stack."""
    integers = {name: np.zeros(MAX_A, np.int64) for name in ("z", "a")}
    reals = {name: np.zeros(MAX_A) for name in ("excitation", "spin", "mass")}
    return integers | reals | {"momentum": np.zeros((3, MAX_A))}


@kernel
def place(tables: Record, work: Record, row: int, nucleus: Nucleus) -> float:
    """Write a nucleus to a row of the stack, and return its mass [MeV]."""
    work.z[row], work.a[row], work.excitation[row], work.spin[row] = nucleus
    work.mass[row] = mass_of(tables, nucleus)
    return work.mass[row]


@formula
def nucleus_at(work: Record, row: int) -> Nucleus:
    """The inverse of `place`."""
    return Nucleus(work.z[row], work.a[row], work.excitation[row], work.spin[row])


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
