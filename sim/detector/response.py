"""How arrays respond to the particles of each event: which cells fire, and what they measure.

This is the compiled part. `signals.py` lays out a detector for it, and calls it.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from impaqmd.jit import entry, kernel
from impaqmd.sim.base.kinematics import normal_pair
from impaqmd.sim.base.streams import Purpose, Stream, start, uniform

Vector = tuple[float, float, float]

PURPOSE = int(Purpose.DETECTOR)
_FIRES, _CHARGE, _MASS, _STOPS, _ENERGY_WIDTH, _CHARGE_WIDTH = range(6)
"""An array's tables by species, in the order of `arrays.TABLES`."""
_RANGE_POWER = 1.7
"""A range in matter goes as A/Z^2 times (E/A) to this power. Against the Bethe formula for 5 to
14 cm of CsI, the energies so found are within 2% for H and He, and 4% for carbon."""

ARRAY = np.dtype(
    [(name, np.float64, 2) for name in ("polar", "azimuth", "charge", "widths")]
    + [(name, np.float64) for name in ("efficiency", "angular_resolution")]
    + [(name, np.int64) for name in ("wall", "rows", "columns", "first_cell")]
    + [(name, np.int64) for name in ("charge_limit", "mass_limit")]
    + [("tables", np.int64, _CHARGE_WIDTH + 2)]
)
"""An `Array` for compiled code. Its table k is the entries `tables[k]` up to `tables[k + 1]`, and
an angular resolution that was not given is -1."""
ENTRY = np.dtype([("z", np.int64), ("a", np.int64), ("value", np.float64)])


@entry
def fire(
    arrays: NDArray[Any],
    entries: NDArray[Any],
    particles: tuple[NDArray[Any], ...],
    boost: float,
    seed: int,
    streams: NDArray[np.int64],
    live: NDArray[np.bool_],
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """The array and the cell that report each particle, or -1, and the energy [MeV] left there.

    A cell reports its particle of highest charge, and then of highest energy, and credits it with
    the energy of all that stop in the cell.
    """
    offsets, a, z, mass, momentum = particles
    struck, cells = np.full(len(a), -1), np.full(len(a), -1)
    kinetic, deposit = np.zeros(len(a)), np.zeros(len(a))
    leaders, stream = np.full(len(live), -1), np.empty(1, np.uint64)
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            if z[i] == 0:
                continue
            p = _boost((momentum[i, 0], momentum[i, 1], momentum[i, 2]), mass[i], boost)
            kinetic[i] = _kinetic_energy(p, mass[i])
            charge, energy = abs(z[i]), kinetic[i] / max(a[i], 1)
            k, cell = _struck_cell(arrays, entries, live, p, charge, a[i], energy)
            start(stream, seed, streams[i], PURPOSE)
            if k < 0 or uniform(stream) >= arrays[k].efficiency:
                continue
            struck[i], cells[i] = k, cell
            if _is_stopped(arrays[k], entries, charge, a[i], energy):
                deposit[i] = kinetic[i]
            if cell < 0:
                continue
            leader, j = i, leaders[cell]
            if j >= offsets[event]:
                leader, other = (i, j) if (charge, kinetic[i]) > (abs(z[j]), kinetic[j]) else (j, i)
                deposit[leader] += deposit[other]
                struck[other] = cells[other] = -1
            leaders[cell] = leader
    return struck, cells, deposit


@entry
def measure(
    arrays: NDArray[Any],
    entries: NDArray[Any],
    particles: tuple[NDArray[Any], ...],
    boost: float,
    seed: int,
    streams: NDArray[np.int64],
    struck: NDArray[np.int64],
    cells: NDArray[np.int64],
    deposit: NDArray[np.float64],
    usual_a: NDArray[np.int64],
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which particles are identified, and whose A is resolved.

    What is measured of them takes the place of their A, Z, mass and momentum.
    """
    _, a, z, mass, momentum = particles
    identified, resolved = np.zeros(len(a), np.bool_), np.zeros(len(a), np.bool_)
    stream = np.empty(1, np.uint64)
    for i in range(len(a)):
        if struck[i] < 0:
            continue
        array, charge, number = arrays[struck[i]], abs(z[i]), a[i]
        p = _boost((momentum[i, 0], momentum[i, 1], momentum[i, 2]), mass[i], boost)
        energy = _kinetic_energy(p, mass[i]) / max(number, 1)
        identified[i] = (
            charge <= array.charge_limit
            and energy >= _look_up(array, entries, _CHARGE, charge, number)
            and _is_stopped(array, entries, charge, number, energy)
        )
        if not identified[i]:
            continue
        start(stream, seed, streams[i], PURPOSE)
        uniform(stream)  # the number that decided whether it fired
        energy_error, charge_error = normal_pair(stream)
        energy_error *= max(_look_up(array, entries, _ENERGY_WIDTH, charge, number), 0.0)
        charge_error *= max(_look_up(array, entries, _CHARGE_WIDTH, charge, number), 0.0)
        measured_z = max(round(charge + charge_error), 1)
        resolved[i] = number == 0 or (
            measured_z == charge
            and charge <= array.mass_limit
            and energy >= _look_up(array, entries, _MASS, charge, number)
        )
        if not resolved[i]:
            z[i], a[i] = measured_z if z[i] > 0 else -measured_z, usual_a[measured_z]
            mass[i] = mass[i] / number * a[i]
        elif cells[i] < 0 and energy_error == 0 and array.angular_resolution <= 0:
            continue  # It keeps its momentum to the last bit.
        measured = deposit[i] * max(1 + energy_error, 0.0)
        size = math.sqrt(measured * (measured + 2 * mass[i]))
        ux, uy, uz = _direction(array, cells[i], p, stream)
        p = _boost((size * ux, size * uy, size * uz), mass[i], -boost)
        momentum[i, 0], momentum[i, 1], momentum[i, 2] = p
    return identified, resolved


@kernel
def _kinetic_energy(p: Vector, mass: float) -> float:
    square = p[0] * p[0] + p[1] * p[1] + p[2] * p[2]
    return square / (mass + math.sqrt(mass * mass + square))


@kernel
def _boost(p: Vector, mass: float, boost: float) -> Vector:
    """Add a rapidity along the beam, whose sinh is `boost`."""
    energy = mass + _kinetic_energy(p, mass)
    return p[0], p[1], math.sqrt(1 + boost * boost) * p[2] + boost * energy


@kernel
def _angles(x: float, y: float, z: float) -> tuple[float, float]:
    """The polar angle and the azimuth [degrees]."""
    return math.degrees(math.atan2(math.sqrt(x * x + y * y), z)), math.degrees(math.atan2(y, x))


@kernel
def _look_up(array: Any, entries: NDArray[Any], table: int, z: int, a: int) -> float:
    """The isotope's value, or else that of the nearest charge from below, or else -1."""
    value = -1.0
    for k in range(array.tables[table], array.tables[table + 1]):
        if entries[k].z > z:
            break
        if entries[k].a == 0 or (entries[k].z == z and entries[k].a == a):
            value = entries[k].value
    return value


@kernel
def _is_stopped(array: Any, entries: NDArray[Any], z: int, a: int, energy: float) -> bool:
    """Whether a particle of this `energy` [MeV/u] does not punch through."""
    most = _look_up(array, entries, _STOPS, z, a)
    if most < 0 and a > 0:
        most = _look_up(array, entries, _STOPS, 1, 1) * (z * z / a) ** (1 / _RANGE_POWER)
    return most < 0 or energy <= most


@kernel
def _struck_cell(
    arrays: NDArray[Any],
    entries: NDArray[Any],
    live: NDArray[np.bool_],
    p: Vector,
    z: int,
    a: int,
    energy: float,
) -> tuple[int, int]:
    """The first of the most efficient arrays that a particle could fire, and the cell, or -1."""
    best = cell = -1
    about_beam, about_vertical = _angles(p[0], p[1], p[2]), (-1.0, 0.0)
    for k in range(len(arrays)):
        array = arrays[k]
        if array.wall and about_vertical[0] < 0:
            about_vertical = _angles(p[2], p[0], p[1])
        polar, azimuth = about_vertical if array.wall else about_beam
        if not array.polar[0] <= polar <= array.polar[1]:
            continue
        along, span = (azimuth - array.azimuth[0]) % 360, array.azimuth[1] - array.azimuth[0]
        if along > span or not array.charge[0] <= z <= array.charge[1]:
            continue
        number = -1
        if array.rows:
            height = array.polar[1] - array.polar[0]
            row = _cell_along(polar - array.polar[0], height, array.rows, array.widths[0])
            column = _cell_along(along, span, array.columns, array.widths[1])
            number = array.first_cell + row * array.columns + column
            if row < 0 or column < 0 or not live[number]:
                continue
        better = best < 0 or array.efficiency > arrays[best].efficiency
        if better and energy >= _look_up(array, entries, _FIRES, z, a):
            best, cell = k, number
    return best, cell


@kernel
def _cell_along(angle: float, span: float, cells: int, width: float) -> int:
    """Which of the equal `cells` in a `span` holds this angle, or -1 in a gap between two."""
    pitch = span / cells
    k = min(int(angle / pitch), cells - 1)
    return k if abs(angle - (k + 0.5) * pitch) <= width / 2 + 1e-9 else -1


@kernel
def _direction(array: Any, cell: int, p: Vector, stream: Stream) -> Vector:
    """The measured direction of a particle, as a unit vector."""
    if cell >= 0 and array.angular_resolution < 0:
        return _direction_in_cell(array, cell - array.first_cell, stream)
    polar, azimuth = _angles(p[0], p[1], p[2])
    polar, azimuth = math.radians(polar), math.radians(azimuth)
    width = math.radians(max(array.angular_resolution, 0.0))
    outward, sideways = normal_pair(stream)
    outward, sideways = outward * width, sideways * width
    radial = math.sin(polar) + outward * math.cos(polar)
    norm = math.sqrt(1 + outward * outward + sideways * sideways)
    return (
        (radial * math.cos(azimuth) - sideways * math.sin(azimuth)) / norm,
        (radial * math.sin(azimuth) + sideways * math.cos(azimuth)) / norm,
        (math.cos(polar) - outward * math.sin(polar)) / norm,
    )


@kernel
def _direction_in_cell(array: Any, cell: int, stream: Stream) -> Vector:
    """A direction drawn evenly over the solid angle of a cell, which is counted from 0."""
    row, column = cell // array.columns + 0.5, cell % array.columns + 0.5
    polar = array.polar[0] + row * (array.polar[1] - array.polar[0]) / array.rows
    azimuth = array.azimuth[0] + column * (array.azimuth[1] - array.azimuth[0]) / array.columns
    top = math.cos(math.radians(polar - array.widths[0] / 2))
    bottom = math.cos(math.radians(polar + array.widths[0] / 2))
    cos = bottom + uniform(stream) * (top - bottom)
    azimuth = math.radians(azimuth + (uniform(stream) - 0.5) * array.widths[1])
    sin = math.sqrt(max(1 - cos * cos, 0.0))
    x, y = sin * math.cos(azimuth), sin * math.sin(azimuth)
    return (y, cos, x) if array.wall else (x, y, cos)
