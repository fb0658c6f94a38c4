"""How arrays respond to the particles of each event: which cells fire, and what they measure."""

from collections.abc import Sequence
from math import cos, floor, isnan, radians, sin, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from impaqmd.jit import Record, entry, formula
from impaqmd.sim.base.kinematics import normal_pair
from impaqmd.sim.base.particles import Columns, Particles
from impaqmd.sim.base.streams import Purpose, Stream, first_uniforms, start, uniform
from impaqmd.sim.detector.acceptance import TABLES, USUAL_A, Array, species

Floats = NDArray[np.float64]
Direction = tuple[float, float, float]

_PURPOSE = int(Purpose.DETECTOR)
_STREAMS_PER_EVENT = 2**20  # An event's first random stream turns it; its particles have the next.
_RANGE_POWER = 1.7
"""A range in matter goes as A/Z^2 times (E/A) to this power. Against the Bethe formula for 5 to
14 cm of CsI, the energies so found are within 2% for H and He, and 4% for carbon."""
_NUMBERS = ("efficiency", "charge_limit", "mass_limit", "angular_resolution", "in_trigger")
_PAIRS = ("charge", "cells", "pitches", "widths")
_KEYS: list[Any] = [(name, float) for name in _NUMBERS] + [(name, float, 2) for name in _PAIRS]
_KEYS += [("bounds", float, (2, 2)), ("is_wall", int), ("first_cell", int)]
"""An `Array` as a record. A key that is not given is NaN, and meets no comparison."""


class Signals(NamedTuple):
    """What a detector makes of some events."""

    particles: Particles  # The charged ones, in the frame and order given, and as measured.
    plane: Floats  # The angle [rad] by which each event was turned.
    identified: NDArray[np.bool_]
    hit: NDArray[np.bool_]  # Whether a cell reports it.
    in_trigger: NDArray[np.bool_]  # Whether its array counts towards the trigger.

    def seen(self, among: Any = True) -> tuple[Particles, Columns]:
        """Those `among` the particles that are identified, and the `hits` that they all make."""
        seen = self.particles.where(self.identified & among)
        ends = np.searchsorted(np.flatnonzero(self.hit & among), self.particles.offsets)
        return seen, {"hits": np.diff(ends).astype(np.int32)}


class _Incoming(NamedTuple):
    """The charged particles, in the laboratory."""

    z: NDArray[np.int64]
    kind: NDArray[np.intp]  # The column of the tables that holds for each.
    energy: Floats  # MeV/u
    angles: Floats  # The `_angles` about the beam and, if there are walls, about the vertical.
    streams: NDArray[np.int64]  # Of random numbers.


class Response:
    """A detector's arrays, with their keys as tables in which many particles look up theirs."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        arrays = sorted(arrays, key=lambda array: -array.efficiency)  # The best is tried first.
        records = [tuple(getattr(array, key[0], 0) for key in _KEYS) for array in arrays]
        self._arrays = np.array(records, _KEYS)
        self._arrays["first_cell"][1:] = np.cumsum([x.live.size for x in arrays[:-1]])
        self._live = np.concatenate([array.live.ravel() for array in arrays])
        listed = [_code(*species(key)) for x in arrays for t in TABLES for key in getattr(x, t)]
        # A table has a row for each array. A column holds from its code up to that of the next.
        self._codes = np.unique([0, *listed, *(code + 1 for code in listed)])
        self._tables = {name: np.zeros((len(arrays), len(self._codes))) for name in TABLES}
        self._tables["punch_through"] += np.inf
        for name, table in self._tables.items():
            for row, array in zip(table, arrays, strict=True):
                for key, value in getattr(array, name).items():
                    z, a = species(key)
                    row[self._codes == _code(z, a) if a else self._codes >= _code(z, 0)] = value

    def to(self, particles: Particles, rapidity: float, seed: int, events: np.ndarray) -> Signals:
        """Its response to `particles`, whose frame moves with `rapidity` in the laboratory.

        The random numbers follow from the seed, the event's number and a particle's place in it.
        """
        plane, charged = azimuths(seed, events), np.flatnonzero(particles.z)
        lab = particles._replace(track=None, excitation=None, spin=None).take(charged)
        lab = lab.rotated(plane).boosted(rapidity)
        first = events.astype(np.int64) * _STREAMS_PER_EVENT + 1 - particles.offsets[:-1]
        z, a, kinetic = np.abs(lab.z).astype(np.int64), lab.a.clip(1), lab.kinetic_energy
        energy, kind = kinetic / a, self._column_of(z, lab.a)

        # Which particles fire a cell, and which of those are identified.
        keys, (px, py, pz) = self._arrays, lab.momentum.T
        angles = [_angles(px, py, pz), *([_angles(pz, px, py)] if keys["is_wall"].any() else [])]
        incoming = _Incoming(z, kind, energy, np.array(angles), first[lab.event] + charged)
        k, cell, measures = _fire(keys, self._live, self._tables["thresholds"], incoming, seed)
        energy_error, charge_error, *direction = measures
        table = {name: x.take(k * len(self._codes) + kind) for name, x in self._tables.items()}
        proton = self._tables["punch_through"][k, self._column_of(1, 1)]
        by_range = np.where(lab.a > 0, proton * (z / a * z) ** (1 / _RANGE_POWER), np.inf)
        most = table["punch_through"]
        stops = energy <= np.where(np.isinf(most), by_range, most)
        reported, deposit = _share_cells(cell, lab.event, z, kinetic, stops)
        identified = (k >= 0) & reported & stops & (energy >= table["charge_thresholds"])
        identified &= ~(z > keys["charge_limit"][k])

        # What is measured of them.
        measured_z = np.rint(z + charge_error * table["charge_resolution"]).clip(1).astype(np.int16)
        resolved = (measured_z == z) & (energy >= table["mass_thresholds"])
        resolved = (lab.a == 0) | (resolved & ~(z > keys["mass_limit"][k]))
        measured_a = np.where(resolved, lab.a, np.take(USUAL_A, measured_z, mode="clip"))
        mass = np.where(resolved, lab.mass, lab.mass / a * measured_a)
        deposit *= (1 + energy_error * table["energy_resolution"]).clip(0)
        measured = lab._replace(
            a=measured_a.astype(np.int16),
            z=np.where(resolved, lab.z, np.sign(lab.z) * measured_z).astype(np.int16),
            mass=mass,
            momentum=(np.sqrt(deposit * (deposit + 2 * mass)) * direction).T,
            # A nucleus has the code of its measured Z and A.
            pdg=None if lab.pdg is None else np.where(lab.a > 0, 0, lab.pdg),
            resolved=resolved if lab.resolved is None else resolved & lab.resolved,
        )
        hit, in_trigger = reported & (cell >= 0), keys["in_trigger"][k] > 0
        return Signals(measured.boosted(-rapidity), plane, identified, hit, in_trigger)

    def _column_of(self, z: Any, a: Any) -> Any:
        return np.searchsorted(self._codes, _code(z, a), "right") - 1


def azimuths(seed: int, events: NDArray[np.int64]) -> Floats:
    """The angle [rad] by which each of the numbered events is turned about the beam."""
    return 2 * np.pi * first_uniforms(seed, events.astype(np.int64) * _STREAMS_PER_EVENT, _PURPOSE)


@entry
def _fire(
    arrays: np.ndarray, live: np.ndarray, thresholds: Floats, incoming: _Incoming, seed: int
) -> tuple[NDArray[np.int64], NDArray[np.int64], Floats]:
    """The array and the cell that each particle fires, or -1, and five rows of what they measure.

    Those are normal errors of its energy and of its charge, and its direction as a unit vector.
    """
    count, stream = len(incoming.z), np.empty(1, np.uint64)
    fired, cells, measures = np.full(count, -1), np.full(count, -1), np.zeros((5, count))
    for i in range(count):
        k, cell, polar, azimuth = _struck_cell(arrays, live, thresholds, incoming, i)
        start(stream, seed, incoming.streams[i], _PURPOSE)
        if k < 0 or uniform(stream) >= arrays[k].efficiency:
            continue
        fired[i], cells[i], resolution = k, cell, arrays[k].angular_resolution
        measures[0, i], measures[1, i] = normal_pair(stream)
        if cell >= 0 and isnan(resolution):
            direction = _drawn_over_cell(arrays[k], polar, azimuth, stream)
        else:
            polar, azimuth = incoming.angles[0, 0, i], incoming.angles[0, 1, i]
            direction = _smeared(polar, azimuth, 0.0 if isnan(resolution) else resolution, stream)
        measures[2, i], measures[3, i], measures[4, i] = direction
    return fired, cells, measures


@formula
def _struck_cell(
    arrays: np.ndarray, live: np.ndarray, thresholds: Floats, incoming: _Incoming, i: int
) -> tuple[int, int, float, float]:
    """The first array that particle i could fire and its cell, or -1, and that cell's centre."""
    for k in range(len(arrays)):
        array = arrays[k]
        (top, bottom), (left, right) = array.bounds
        polar, azimuth = incoming.angles[array.is_wall, 0, i], incoming.angles[array.is_wall, 1, i]
        if not (top <= polar <= bottom and array.charge[0] <= incoming.z[i] <= array.charge[1]):
            continue
        down, along = polar - top, (azimuth - left) % 360
        if along > right - left or incoming.energy[i] < thresholds[k, incoming.kind[i]]:
            continue
        if isnan(array.cells[0]):
            return k, -1, polar, azimuth
        (height, width), (rows, columns) = array.pitches, array.cells
        row, column = min(floor(down / height), rows - 1), min(floor(along / width), columns - 1)
        y, x = (row + 0.5) * height, (column + 0.5) * width
        into_gap = max(abs(down - y) - array.widths[0] / 2, abs(along - x) - array.widths[1] / 2)
        cell = int(array.first_cell + row * columns + column)
        if into_gap <= 1e-9 and live[cell]:
            return k, cell, top + y, left + x
    return -1, -1, 0.0, 0.0


@formula
def _drawn_over_cell(array: Record, polar: float, azimuth: float, stream: Stream) -> Direction:
    """A direction drawn evenly over the cell whose centre has these angles [degrees]."""
    height, width = array.widths
    top, bottom = cos(radians(polar - height / 2)), cos(radians(polar + height / 2))
    z = bottom + uniform(stream) * (top - bottom)
    azimuth = radians(azimuth + (uniform(stream) - 0.5) * width)
    x, y = sqrt(1 - z * z) * cos(azimuth), sqrt(1 - z * z) * sin(azimuth)
    return (y, z, x) if array.is_wall else (x, y, z)


@formula
def _smeared(polar: float, azimuth: float, resolution: float, stream: Stream) -> Direction:
    """The direction at these angles, with a normal error along each of two axes [degrees]."""
    polar, azimuth, (outward, sideways) = radians(polar), radians(azimuth), normal_pair(stream)
    outward, sideways = outward * radians(resolution), sideways * radians(resolution)
    radial, length = sin(polar) + outward * cos(polar), sqrt(1 + outward**2 + sideways**2)
    return (
        (radial * cos(azimuth) - sideways * sin(azimuth)) / length,
        (radial * sin(azimuth) + sideways * cos(azimuth)) / length,
        (cos(polar) - outward * sin(polar)) / length,
    )


@entry
def _share_cells(
    cell: np.ndarray, event: np.ndarray, z: np.ndarray, kinetic: Floats, stops: np.ndarray
) -> tuple[NDArray[np.bool_], Floats]:
    """Which particles are reported, and with what energy [MeV]. Those in no cell have -1.

    A cell reports its particle of highest charge, and then of highest energy, and credits it with
    the energy of all that stop in the cell.
    """
    reported, deposit = np.ones(len(cell), np.bool_), kinetic * stops
    leaders = np.full(cell.max() + 1 if len(cell) else 0, -1)  # Of each cell, in its latest event.
    for i in np.flatnonzero(cell >= 0):
        j, leaders[cell[i]] = leaders[cell[i]], i
        if j >= 0 and event[j] == event[i]:
            leader, hidden = (i, j) if (z[i], kinetic[i]) > (z[j], kinetic[j]) else (j, i)
            leaders[cell[i]], reported[hidden] = leader, False
            deposit[leader] += deposit[hidden]
    return reported, deposit


def _angles(x: Floats, y: Floats, z: Floats) -> Floats:
    """The polar angle and the azimuth about z [degrees]."""
    return np.degrees([np.arctan2(np.sqrt(x * x + y * y), z), np.arctan2(y, x)])


def _code(z: Any, a: Any) -> Any:
    """A number that rises with Z, and then with A."""
    return np.int64(1000) * z + a
