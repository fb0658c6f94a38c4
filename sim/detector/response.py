"""How arrays respond to the particles of each event: which cells fire, and what they measure."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from impaqmd.jit import entry, kernel
from impaqmd.sim.base.kinematics import normal_pair
from impaqmd.sim.base.particles import Columns, Particles
from impaqmd.sim.base.streams import Purpose, Stream, first_uniforms, start, uniform
from impaqmd.sim.detector.acceptance import LARGEST_Z, TABLES, USUAL_A, Array, species

Vector = tuple[float, float, float]

_PURPOSE = int(Purpose.DETECTOR)
_STREAMS_PER_EVENT = 2**20  # An event's first random stream turns it; its particles have the next.
_USUAL_A = np.array(USUAL_A)
_FIRES, _CHARGE, _MASS, _STOPS, _ENERGY_WIDTH, _CHARGE_WIDTH = range(6)  # As in `TABLES`.
_RANGE_POWER = 1.7
"""A range in matter goes as A/Z^2 times (E/A) to this power. Against the Bethe formula for 5 to
14 cm of CsI, the energies so found are within 2% for H and He, and 4% for carbon."""

_ARRAY = np.dtype(
    [(name, np.float64, 2) for name in ("polar", "azimuth", "charge", "widths")]
    + [(name, np.float64) for name in ("efficiency", "angular_resolution")]
    + [(name, np.int64) for name in ("wall", "rows", "columns", "first_cell")]
    + [(name, np.int64) for name in ("charge_limit", "mass_limit")]
    + [("tables", np.int64, _CHARGE_WIDTH + 2)]
)
"""An `Array` for compiled code. Its table k is the entries `tables[k]` up to `tables[k + 1]`, and
an angular resolution that was not given is -1."""
_ENTRY = np.dtype([("z", np.int64), ("a", np.int64), ("value", np.float64)])


class Signals(NamedTuple):
    """What became of each particle that was given, in the same frame and order."""

    particles: Particles  # As measured, where they were identified.
    plane: NDArray[np.float64]  # The angle [rad] by which each event was turned.
    array: NDArray[np.int64]  # The array that reports it, or -1.
    hit: NDArray[np.bool_] | None  # Whether a cell reports it. One that fires reports one particle.
    identified: NDArray[np.bool_]

    def of_arrays(self, chosen: Sequence[bool]) -> tuple[Particles, Columns]:
        """The particles that the chosen arrays identify, and their `hits` if there are cells."""
        reported = np.array([*chosen, False])[self.array]
        seen = self.particles.where(self.identified & reported)
        if self.hit is None:
            return seen, {}
        ends = np.searchsorted(np.flatnonzero(self.hit & reported), self.particles.offsets)
        return seen, {"hits": np.diff(ends).astype(np.int32)}


class _Flight(NamedTuple):
    particles: tuple[NDArray[Any], ...]  # The first five fields of `Particles`.
    boost: float  # The sinh of their frame's rapidity in the laboratory.
    seed: int
    streams: NDArray[np.int64]  # Each particle's random stream.


class Response(NamedTuple):
    """A detector's arrays, the entries of their tables by species, and which cells work."""

    arrays: NDArray[Any]
    entries: NDArray[Any]
    live: NDArray[np.bool_]

    @classmethod
    def of(cls, arrays: Sequence[Array]) -> "Response":
        records = np.zeros(len(arrays), _ARRAY)
        entries: list[tuple[int, int, float]] = []
        live = np.ones(sum(math.prod(array.grid) for array in arrays), bool)
        first_cell = 0
        for array, record in zip(arrays, records, strict=True):
            record["polar"], record["azimuth"] = array.bounds
            record["rows"], record["columns"] = array.grid
            record["wall"], record["first_cell"] = array.horizontal is not None, first_cell
            for name in ("charge", "widths", "efficiency"):
                record[name] = getattr(array, name)
            unset = {"angular_resolution": -1, "charge_limit": LARGEST_Z, "mass_limit": LARGEST_Z}
            for name, default in unset.items():
                record[name] = default if getattr(array, name) is None else getattr(array, name)
            for k, name in enumerate(TABLES):
                record["tables"][k] = len(entries)
                entries += [(*species(key), x) for key, x in getattr(array, name).items()]
            record["tables"][-1] = len(entries)
            live[[first_cell + cell - 1 for cell in array.absent]] = False
            first_cell += math.prod(array.grid)
        return cls(records, np.array(entries, _ENTRY), live)

    def to(
        self, particles: Particles, rapidity: float, seed: int, events: NDArray[np.int64]
    ) -> Signals:
        """Its response to `particles`, whose frame moves with `rapidity` in the laboratory.

        The random numbers follow from the seed, the event's number and a particle's place in it.
        """
        first, event = events.astype(np.int64) * _STREAMS_PER_EVENT, particles.event
        streams = (first + 1 - particles.offsets[:-1])[event] + np.arange(len(event))
        plane = azimuths(seed, events)
        # Copies for `_measure` to overwrite, in the one set of types that it is compiled for.
        types = np.int64, np.int16, np.int16, np.float64, np.float64
        turned = zip(particles.rotated(plane)[:5], types, strict=True)
        copies: tuple[Any, ...] = tuple(np.array(x, kind, order="C") for x, kind in turned)
        flight = _Flight(copies, math.sinh(rapidity), seed, streams)
        struck, cells, deposit = _fire(self, flight)
        identified, resolved = _measure(self, flight, struck, cells, deposit)
        if particles.resolved is not None:
            resolved &= particles.resolved
        measured = Particles(*copies)._replace(resolved=resolved, own=particles.own)
        if particles.pdg is not None:  # A nucleus has the code of its measured Z and A.
            measured = measured._replace(pdg=np.where(particles.a > 0, 0, particles.pdg))
        return Signals(measured, plane, struck, cells >= 0 if self.live.any() else None, identified)


def azimuths(seed: int, events: NDArray[np.int64]) -> NDArray[np.float64]:
    """The angle [rad] by which each of the numbered events is turned about the beam."""
    streams = events.astype(np.int64) * _STREAMS_PER_EVENT
    return 2 * np.pi * first_uniforms(seed, streams, _PURPOSE)


@entry
def _fire(response: Response, flight: _Flight) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The array and the cell that report each particle, or -1, and the energy [MeV] left there.

    A cell reports its particle of highest charge, and then of highest energy, and credits it with
    the energy of all that stop in the cell.
    """
    arrays, entries, live = response
    (offsets, a, z, mass, momentum), boost, seed, streams = flight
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
            k, cell = _struck_cell(response, p, charge, a[i], energy)
            start(stream, seed, streams[i], _PURPOSE)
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
def _measure(
    response: Response, flight: _Flight, struck: np.ndarray, cells: np.ndarray, deposit: np.ndarray
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which particles are identified, and whose A is resolved. What is measured overwrites them."""
    arrays, entries, _ = response
    (_, a, z, mass, momentum), boost, seed, streams = flight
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
        start(stream, seed, streams[i], _PURPOSE)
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
            z[i], a[i] = measured_z if z[i] > 0 else -measured_z, _USUAL_A[measured_z]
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
def _struck_cell(response: Response, p: Vector, z: int, a: int, energy: float) -> tuple[int, int]:
    """The first of the most efficient arrays that a particle could fire, and the cell, or -1."""
    arrays, entries, live = response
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
