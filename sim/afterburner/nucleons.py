"""Another code's nucleons, taken through the kernels that make and decay our own fragments.

A list does not say from which nucleus a nucleon came. So the share of the projectile's nucleons in
a group, which gives its `mixing`, is read from its rapidity, between the target's and the beam's.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import MASS
from impaqmd.jit import Record, entry, kernel
from impaqmd.sim.base.lanes import get, put, whole
from impaqmd.sim.base.streams import Purpose, start
from impaqmd.sim.base.system import System, clear, slot_of
from impaqmd.sim.clusters.final_state import FinalFragments, release, settle
from impaqmd.sim.clusters.primaries import LIGHT, Primaries, excitation, find_groups

HOTTEST = 500.0  # MeV/u: no fragment is so excited, and far beyond it the decay's sums overflow.
_UNSLOWED = 0.015  # A spectator has its nucleus's rapidity, within this share of the two's gap.


class AfterburnerSetup(NamedTuple):
    """What all events share, and the memory to work in."""

    field: Record
    rules: Record
    unscaled: Record  # The same rules without the balance of energy, for `release`.
    tables: Record
    systems: NDArray[Any]  # One for the event, and one for a fragment.
    groups: Primaries
    decay: Record
    rapidities: tuple[float, float]
    """Of the target and of the projectile, in the centre-of-mass frame."""
    offset: float  # What is taken from the energy of each nucleon in a fragment [MeV].
    seed: int


class Nucleons(NamedTuple):
    """Event k has the columns `offsets[k]` up to `offsets[k + 1]`, with its protons first."""

    offsets: NDArray[np.int64]
    protons: NDArray[np.int64]
    now: NDArray[np.float64]  # The time at which each event's nucleons stand [fm/c].
    state: NDArray[np.float64]
    """The rows x, y, z, px, py, pz, and the `tag` and `freed` of a `System`."""


class AfterburnerOutput(NamedTuple):
    rows: FinalFragments
    ends: NDArray[np.int64]
    photons: NDArray[np.float64]
    spectators: NDArray[np.float64]
    """Shape (events, 2, 2): the A and the excitation [MeV], before the `offset` is taken off, of
    the largest group that moves with the target, and of that with the projectile."""


@kernel
def _load_event(system: System, nucleons: Nucleons, k: int) -> None:
    first, state = nucleons.offsets[k], nucleons.state
    size = nucleons.offsets[k + 1] - first
    clear(system, nucleons.protons[k], size - nucleons.protons[k])
    for n in range(size):
        i = slot_of(system, n)
        put(system.r, i, get(state[:3], first + n))
        put(system.p, i, get(state[3:6], first + n))
        put(system.tag, i, state[6, first + n])
        put(system.freed, i, state[7, first + n])


@kernel
def _adjust_groups(setup: AfterburnerSetup, spectators: NDArray[np.float64]) -> bool:
    """Give the groups their mixing and offset, note the spectators, and say if all can exist."""
    groups, (target, projectile) = setup.groups, setup.rapidities
    for k in range(groups.count):
        a = get(groups.a, k)
        if not abs(get(groups.internal, k)) < HOTTEST * a:
            return False
        if a > 1:
            rapidity = math.asinh(get(groups.p[2], k) / (a * MASS))
            share = (rapidity - target) / (projectile - target)
            put(groups.mixing, k, max(4 * share * (1 - share), 0.0))
            side = int(share > 0.5)
            if abs(share - side) < _UNSLOWED and a > spectators[side, 0]:
                spectators[side, 0] = a
                spectators[side, 1] = excitation(groups, k, setup.tables.binding)
        if a > LIGHT:
            put(groups.internal, k, get(groups.internal, k) - a * setup.offset)
    return True


@entry
def run(
    setup: AfterburnerSetup, nucleons: Nucleons, events: NDArray[np.int64], out: AfterburnerOutput
) -> int:
    """Make the fragments of the numbered events. Return how many came before an impossible one."""
    system, groups, tables, n = setup.systems[0], setup.groups, setup.tables, whole(0)
    for k in range(len(events)):
        _load_event(system, nucleons, k)
        find_groups(system, setup.systems[1], setup.field, setup.rules, groups)
        if not _adjust_groups(setup, out.spectators[k]):
            return k
        settle(groups, setup.rules, tables.binding, nucleons.now[k])
        start(system.stream, setup.seed, events[k], Purpose.DECAY.value)
        n, out.photons[k], _ = release(
            groups, setup.unscaled, tables, setup.decay, system.stream, out.rows, n
        )
        out.ends[k] = n
    return len(events)
