"""How arrays respond to the particles of each event: which cells fire, and what they measure."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from impaqmd.jit import entry
from impaqmd.sim.base.kinematics import normal_pair
from impaqmd.sim.base.particles import Columns, Particles
from impaqmd.sim.base.streams import Purpose, first_uniforms, start, uniform
from impaqmd.sim.detector.acceptance import TABLES, USUAL_A, Array, species

Floats = NDArray[np.float64]

_PURPOSE = int(Purpose.DETECTOR)
_STREAMS_PER_EVENT = 2**20  # An event's first random stream turns it; its particles have the next.
_RANGE_POWER = 1.7
"""A range in matter goes as A/Z^2 times (E/A) to this power. Against the Bethe formula for 5 to
14 cm of CsI, the energies so found are within 2% for H and He, and 4% for carbon."""


class Signals(NamedTuple):
    """What a detector makes of some events."""

    particles: Particles  # The charged ones, in the frame and order given, and as measured.
    plane: Floats  # The angle [rad] by which each event was turned.
    identified: NDArray[np.bool_]
    hit: NDArray[np.bool_] | None  # Whether a cell reports it, if there are cells.
    in_trigger: NDArray[np.bool_]  # Whether its array counts towards the trigger.

    def seen(self, among: Any = True) -> tuple[Particles, Columns]:
        """Those `among` the particles that are identified, and the `hits` that they all make."""
        seen = self.particles.where(self.identified & among)
        if self.hit is None:
            return seen, {}
        ends = np.searchsorted(np.flatnonzero(self.hit & among), self.particles.offsets)
        return seen, {"hits": np.diff(ends).astype(np.int32)}


class Response:
    """A detector's arrays, with their keys as tables in which many particles look up theirs."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        self.arrays = arrays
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
        chance, energy_error, charge_error, *pairs = _draws(seed, first[lab.event] + charged)
        z, a, kinetic = np.abs(lab.z), lab.a.clip(1), lab.kinetic_energy
        energy, kind = kinetic / a, self._column_of(z, lab.a)

        # Which particles fire a cell, and which of those are identified.
        k, cell, centre = self._struck_cells(lab.momentum, z, kind, energy)
        table = {name: x.take(k * len(self._codes) + kind) for name, x in self._tables.items()}
        fires = (k >= 0) & (chance < self._key("efficiency")[k])
        proton = self._tables["punch_through"][k, self._column_of(1, 1)]
        by_range = np.where(lab.a > 0, proton * (z / a * z) ** (1 / _RANGE_POWER), np.inf)
        most = table["punch_through"]
        stops = energy <= np.where(np.isinf(most), by_range, most)
        cell = np.where(fires & (cell >= 0), cell * lab.events + lab.event, -1)
        reported, deposit = _share_cells(cell, z, kinetic, stops)
        identified = fires & reported & stops & (energy >= table["charge_thresholds"])
        identified &= ~(z > self._key("charge_limit")[k])

        # What is measured of them.
        measured_z = np.rint(z + charge_error * table["charge_resolution"]).clip(1).astype(np.int16)
        resolved = (measured_z == z) & (energy >= table["mass_thresholds"])
        resolved = (lab.a == 0) | (resolved & ~(z > self._key("mass_limit")[k]))
        measured_a = np.where(resolved, lab.a, np.take(USUAL_A, measured_z, mode="clip"))
        mass = np.where(resolved, lab.mass, lab.mass / a * measured_a)
        deposit *= (1 + energy_error * table["energy_resolution"]).clip(0)
        direction = self._directions(lab.momentum, k, centre, pairs)
        measured = lab._replace(
            a=measured_a.astype(np.int16),
            z=np.where(resolved, lab.z, np.sign(lab.z) * measured_z).astype(np.int16),
            mass=mass,
            momentum=(np.sqrt(deposit * (deposit + 2 * mass)) * direction).T,
            # A nucleus has the code of its measured Z and A.
            pdg=None if lab.pdg is None else np.where(lab.a > 0, 0, lab.pdg),
            resolved=resolved if lab.resolved is None else resolved & lab.resolved,
        )
        hit = reported & (cell >= 0) if self._key("live_cells").any() else None
        in_trigger = self._key("in_trigger")[k] > 0
        return Signals(measured.boosted(-rapidity), plane, identified, hit, in_trigger)

    def _column_of(self, z: Any, a: Any) -> Any:
        return np.searchsorted(self._codes, _code(z, a), "right") - 1

    def _key(self, name: str) -> Floats:
        """This key of each array. One that is not given is NaN, and meets no comparison."""
        return np.array([getattr(array, name) for array in self.arrays], float)

    def _struck_cells(
        self, momentum: Floats, z: np.ndarray, kind: np.ndarray, energy: Floats
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
        """The first of the most efficient arrays that a particle could fire, and the cell, or -1.

        The two angles of the cell's centre come last.
        """
        struck, cells = np.full((2, len(z)), -1)
        centres, first_cell = np.full((2, len(z)), np.nan), 0
        px, py, pz = momentum.T
        about_beam = _angles(px, py, pz)
        about_vertical = _angles(pz, px, py) if self._key("is_wall").any() else about_beam
        for k, array in sorted(enumerate(self.arrays), key=lambda pair: -pair[1].efficiency):
            (top, bottom), (left, right) = array.bounds
            polar, azimuth = about_vertical if array.is_wall else about_beam
            rows = np.flatnonzero((top <= polar) & (polar <= bottom))
            along = azimuth[rows] - left
            along -= 360 * np.floor(along / 360)
            rows, along = rows[along <= right - left], along[along <= right - left]
            fires = (struck[rows] < 0) & (array.charge[0] <= z[rows]) & (z[rows] <= array.charge[1])
            fires &= energy[rows] >= self._tables["thresholds"][k, kind[rows]]
            if array.cells:
                angles, pitches = np.array([polar[rows] - top, along]), np.c_[list(array.pitches)]
                place = np.minimum(np.floor(angles / pitches), np.c_[list(array.cells)] - 1)
                centre = (place + 0.5) * pitches
                fires &= (np.abs(angles - centre) <= np.c_[list(array.widths)] / 2 + 1e-9).all(0)
                cell = (place[0] * array.cells[1] + place[1]).astype(np.intp)
                fires &= array.live.take(cell)
                cells[rows[fires]] = first_cell + cell[fires]
                centres[:, rows[fires]] = centre[:, fires] + [[top], [left]]
                first_cell += array.live.size
            struck[rows[fires]] = k
        return struck, cells, centres

    def _directions(self, momentum: Floats, k: np.ndarray, centre: Floats, pairs: Any) -> Floats:
        """Unit vectors, drawn evenly over the cell, or else smeared about the true direction."""
        (up, across, *errors), resolution = pairs, self._key("angular_resolution")[k]
        height, width = self._key("widths").T.take(k, axis=1)
        top, bottom = np.cos(np.radians([centre[0] - height / 2, centre[0] + height / 2]))
        cos, azimuth = bottom + up * (top - bottom), np.radians(centre[1] + (across - 0.5) * width)
        sin = np.sqrt(1 - cos * cos)
        x, y = sin * np.cos(azimuth), sin * np.sin(azimuth)
        directions = np.where(self._key("is_wall")[k], [y, cos, x], [x, y, cos])

        rows = np.flatnonzero((k >= 0) & (np.isnan(cos) | (resolution >= 0)))
        polar, azimuth = np.radians(_angles(*momentum[rows].T))
        outward, sideways = np.take(errors, rows, 1) * np.radians(np.fmax(resolution[rows], 0))
        radial = np.sin(polar) + outward * np.cos(polar)
        directions[:, rows] = [
            radial * np.cos(azimuth) - sideways * np.sin(azimuth),
            radial * np.sin(azimuth) + sideways * np.cos(azimuth),
            np.cos(polar) - outward * np.sin(polar),
        ] / np.sqrt(1 + outward**2 + sideways**2)
        return directions


def azimuths(seed: int, events: NDArray[np.int64]) -> Floats:
    """The angle [rad] by which each of the numbered events is turned about the beam."""
    return 2 * np.pi * first_uniforms(seed, events.astype(np.int64) * _STREAMS_PER_EVENT, _PURPOSE)


@entry
def _draws(seed: int, streams: NDArray[np.int64]) -> Floats:
    """Of each stream: a uniform number and two normal ones, and then two of either kind."""
    stream, numbers = np.empty(1, np.uint64), np.empty((7, len(streams)))
    for i in range(len(streams)):
        start(stream, seed, streams[i], _PURPOSE)
        numbers[0, i] = uniform(stream)
        numbers[1, i], numbers[2, i] = normal_pair(stream)
        fork = stream[0]  # A particle uses one of the last two pairs.
        numbers[3, i], numbers[4, i] = uniform(stream), uniform(stream)
        stream[0] = fork
        numbers[5, i], numbers[6, i] = normal_pair(stream)
    return numbers


def _share_cells(
    cell: np.ndarray, z: np.ndarray, kinetic: Floats, stops: np.ndarray
) -> tuple[NDArray[np.bool_], Floats]:
    """Which particles are reported, and with what energy [MeV]. Those in no cell have -1.

    A cell reports its particle of highest charge, and then of highest energy, and credits it with
    the energy of all that stop in the cell.
    """
    _, group, sizes = np.unique(cell, return_inverse=True, return_counts=True)
    shared = np.flatnonzero((sizes[group] > 1) & (cell >= 0))
    shared = shared[np.lexsort([-kinetic[shared], -z[shared], cell[shared]])]
    reported, deposit = np.ones(len(cell), bool), kinetic * stops
    reported[shared[1:]] = np.diff(cell[shared]) != 0
    return reported, np.where(cell < 0, deposit, np.bincount(group, deposit)[group])


def _angles(x: Floats, y: Floats, z: Floats) -> Floats:
    """The polar angle and the azimuth about z [degrees]."""
    return np.degrees([np.arctan2(np.sqrt(x * x + y * y), z), np.arctan2(y, x)])


def _code(z: Any, a: Any) -> Any:
    """A number that rises with Z, and then with A."""
    return np.int64(1000) * z + a
