"""The nucleons of one event, and the scratch space of the kernels, as one aligned record.

Protons fill the first slots and neutrons the next. Each species is padded to whole lanes with
inert particles far away, and is kept in order of z (see `neighbours.py`). A nucleon's `label`
stays with it when it changes slot.
"""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import MASS
from impaqmd.jit import formula, kernel
from impaqmd.sim.base.lanes import WIDTH, Lanes, Triple, dot, get, load, put, sqrt, triple

System: TypeAlias = Any
Record: TypeAlias = Any

PROTON, NEUTRON = 0, 1
SLOTS = 1296
"""Room for the 1280 nucleons of the box benchmark."""
FIELD_SLOTS = 512
"""Room in the mean field: two nuclei of 238 nucleons, and their padding."""
ENCOUNTERS = 1 << 17
"""Most pairs that can be queued to collide in one step."""
BUCKETS = 16
"""Parts of a step by which queued pairs are put in order of time."""
FAR = 1e7
"""Distance of the padding from the origin, and between its particles [fm]."""
STATE = 7
"""Rows of a state array: x, y, z, px, py, pz and the tag. Its columns are labels."""

_ALIGNMENT = 64


@cache
def _layout(real: type) -> np.dtype:
    vector, scalar = (real, (3, SLOTS)), (real, SLOTS)
    pairs = (real, FIELD_SLOTS * (FIELD_SLOTS // 2 + WIDTH) + 272)
    fields = {
        # The state.
        "r": vector,
        "p": vector,
        "label": scalar,
        "tag": scalar,  # equal for two nucleons that may not collide
        # What the mean field makes of it.
        "force": vector,  # dp/dt
        "drift": vector,  # dU/dp, the velocity that momentum dependence adds to p/E
        "u": scalar,  # interaction density over rho0
        "d": scalar,  # derivative by u of a nucleon's density-dependent energy
        "well": scalar,  # the potential energy that a nucleon adds to the system
        "gaussian": pairs,
        "strength": pairs,
        # Scratch space.
        "scratch": pairs,
        "argument": pairs,
        "v": vector,
        "old_force": vector,
        "old_drift": vector,
        "copy": vector,
        "rank": scalar,
        "triangle": (real, 2 * SLOTS),  # see `separation`
        "first": (real, (2, SLOTS)),  # by species: the window of slots within range of a slot
        "last": (real, (2, SLOTS)),
        "order": (np.int32, SLOTS),
        "spans": (np.int32, (SLOTS, 4)),
        "hits": (np.int64, SLOTS * (SLOTS // WIDTH)),
        "queue": (np.int32, (ENCOUNTERS, 4)),
        "heads": (np.int32, BUCKETS),
        # Bookkeeping. Species q is in slots start[q]:end[q], and padded up to start[q + 1].
        "start": (np.int64, 3),
        "end": (np.int64, 2),
        "span_count": (np.int64, ()),
        "queued": (np.int64, ()),
        "attempts": (np.int64, ()),
        "collisions": (np.int64, ()),
        "stream": (np.uint64, 1),
    }
    return np.dtype([(name, *kind) for name, kind in fields.items()], align=True)


def allocate(double: bool) -> System:
    """An empty system. Most of its memory is never touched."""
    layout = _layout(np.float64 if double else np.float32)
    raw = np.zeros(layout.itemsize + _ALIGNMENT, np.uint8)
    skip = -raw.ctypes.data % _ALIGNMENT
    system = raw[skip : skip + layout.itemsize].view(layout)[0]
    system["triangle"][: SLOTS + 1] = 100 * FAR**2
    return system


def record(**values: Any) -> Record:
    """Named constants and tables, in the form that kernels take by reference."""
    arrays = {name: np.asarray(value) for name, value in values.items()}
    layout = np.dtype([(name, a.dtype, a.shape) for name, a in arrays.items()], align=True)
    return np.array([tuple(arrays.values())], layout)[0]


@formula
def energy(p: Triple) -> Lanes:
    """A free nucleon's total energy, for lanes of momenta."""
    return sqrt(dot(p, p) + MASS**2)


@formula
def separation(system: System, dr: Triple, i: int, j: int) -> Lanes:
    """dr^2 from slot i to the block at j; huge for slots up to i, so that a pair counts once."""
    return load(system.triangle, SLOTS + j - i) + dot(dr, dr)


@kernel
def clear(system: System, protons: int, neutrons: int) -> None:
    """Lay out the slots, each with a particle at rest and far away. Labels count protons first."""
    start, end = system.start, system.end
    start[PROTON], end[PROTON] = 0, protons
    start[NEUTRON] = -(-protons // WIDTH) * WIDTH
    end[NEUTRON] = start[NEUTRON] + neutrons
    start[2] = -(-end[NEUTRON] // WIDTH) * WIDTH
    for i in range(start[2]):
        put(system.r, i, triple(0.0, 0.0, FAR * (1 + i % WIDTH + WIDTH * (i >= start[NEUTRON]))))
        put(system.p, i, 0.0)
        put(system.force, i, 0.0)
        put(system.drift, i, 0.0)
        put(system.tag, i, 0.0)
        put(system.label, i, i if i < start[NEUTRON] else i - start[NEUTRON] + protons)
    system.attempts = system.collisions = 0


@kernel
def read_state(system: System, state: NDArray[np.float64]) -> None:
    """Take positions, momenta and tags, by label, from `state` (see `STATE`)."""
    for q in range(2):
        for i in range(system.start[q], system.end[q]):
            label = int(get(system.label, i))
            put(system.r, i, get(state[:3], label))
            put(system.p, i, get(state[3:6], label))
            put(system.tag, i, get(state[6], label))


@kernel
def write_state(system: System, state: NDArray[np.float64]) -> None:
    """The inverse of `read_state`."""
    for q in range(2):
        for i in range(system.start[q], system.end[q]):
            label = int(get(system.label, i))
            put(state[:3], label, get(system.r, i))
            put(state[3:6], label, get(system.p, i))
            put(state[6], label, get(system.tag, i))
