"""The nucleons of one event, as one aligned record in which consecutive lanes are nucleons.

Protons fill the first slots and neutrons the next. Each species is padded to whole lanes with
inert particles far away. Ground states, collisions and clusters work on a `System`; the mean field
moves many of them at once (see `batch.py`).
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from impaqmd.jit import formula, kernel, records
from impaqmd.sim.base.lanes import WIDTH, blocks, get, put, store, triple

System: TypeAlias = Any

PROTON = 0
NEUTRON = 1
STOP = 2  # After the two species, the entry of `system.start` at which the slots in use stop.
SLOTS = 1296  # Room for the 1280 nucleons of the box benchmark.
FIELD_SLOTS = 512  # Room in the mean field: two nuclei of 238 nucleons, and their padding.
ENCOUNTERS = 1 << 15  # Most pairs that can be queued to collide in one step.
BUCKETS = 16  # Parts of a step by which queued pairs are put in order of time.
FAR = 3e4
"""Distance of the padding from the origin, and between its particles [fm]. No nucleon gets there,
and its cube is still too small to lift the floor of the Gaussians to any force."""
PROJECTILE = -1.0  # The tag of its unscattered nucleons. Scattered ones have positive tags.
TARGET = -2.0  # The same for the target's.


def allocate(double: bool, count: int) -> NDArray[Any]:
    """An array of empty systems."""
    real = np.float64 if double else np.float32
    vector, scalar = (real, (3, SLOTS)), (real, SLOTS)
    systems = records(
        count,
        r=vector,
        p=vector,
        offset=vector,  # from the centroid to the point of the packet at which it collides
        tag=scalar,  # equal for two nucleons that may not collide
        u=scalar,  # interaction density over rho0
        freed=scalar,  # the time at which a nucleon last scattered
        # The light clusters of `formation.py`.
        mate=(np.int32, SLOTS),
        frozen=scalar,
        last_u=scalar,  # u one step ago
        # A nucleon's course in the search for collisions: see `collisions.py`.
        middle=vector,
        flight=vector,
        # Scratch space.
        d=(real, (2, SLOTS)),  # D_i of `skyrme.py`, for unlike and like partners
        well=scalar,  # the potential energy that a nucleon adds to the system
        itself=(real, 2 * SLOTS),  # huge at `SLOTS` alone, to keep a nucleon from meeting itself
        hits=(np.int64, SLOTS * (SLOTS // WIDTH)),  # a nucleon, and the lanes of a block it meets
        open=(np.int32, SLOTS // WIDTH),  # for each block, the lanes that a search looks at
        order=(np.int32, SLOTS),  # the members of a group
        queue=(np.int32, (ENCOUNTERS, 4)),  # the pairs that may collide, as linked lists
        heads=(np.int32, BUCKETS),  # the first entry of each list
        # Bookkeeping. Species q is in slots start[q]:end[q], and padded up to start[q + 1].
        start=(np.int64, 3),
        end=(np.int64, 2),
        queued=(np.int64, ()),
        attempts=(np.int64, ()),
        collisions=(np.int64, ()),
        stream=(np.uint64, 1),
    )
    systems["itself"][:, SLOTS] = FAR
    return systems


@formula
def species_of(system: System, i: int) -> int:
    """`PROTON` or `NEUTRON`."""
    return int(i >= system.start[NEUTRON])


@formula
def slot_of(system: System, n: int) -> int:
    """The slot of nucleon n, where protons are counted first."""
    return n if n < system.end[PROTON] else n - system.end[PROTON] + system.start[NEUTRON]


@formula
def size_of(system: System) -> int:
    """How many nucleons there are."""
    return system.end[PROTON] + system.end[NEUTRON] - system.start[NEUTRON]


@kernel
def clear(system: System, protons: int, neutrons: int) -> None:
    """Lay out the slots, each with a particle at rest and far away."""
    start, end = system.start, system.end
    start[PROTON], end[PROTON] = 0, protons
    start[NEUTRON] = -(-protons // WIDTH) * WIDTH
    end[NEUTRON] = start[NEUTRON] + neutrons
    start[STOP] = -(-end[NEUTRON] // WIDTH) * WIDTH
    for i in range(start[STOP]):
        put(system.r, i, triple(0.0, 0.0, FAR * (1 + i % WIDTH + WIDTH * species_of(system, i))))
        put(system.mate, i, i)
    for i in blocks(0, start[STOP]):
        store(system.p, i, 0.0)
        store(system.offset, i, 0.0)
        for values in (system.tag, system.freed, system.frozen, system.last_u):
            store(values, i, 0.0)
    system.attempts = system.collisions = 0


@kernel
def read_state(system: System, protons: int, state: NDArray[np.float64]) -> None:
    """Take the nucleons from the rows x, y, z, px, py, pz of `state`. Any two may collide."""
    clear(system, protons, state.shape[1] - protons)
    for n in range(state.shape[1]):
        put(system.r, slot_of(system, n), get(state[:3], n))
        put(system.p, slot_of(system, n), get(state[3:], n))
        put(system.tag, slot_of(system, n), 1 + n)


@kernel
def write_state(system: System, state: NDArray[np.float64]) -> None:
    """The inverse of `read_state`."""
    for n in range(state.shape[1]):
        put(state[:3], n, get(system.r, slot_of(system, n)))
        put(state[3:], n, get(system.p, slot_of(system, n)))
