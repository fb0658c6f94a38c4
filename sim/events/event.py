"""The compiled loop over events: nuclei, approach, transport, clusters and decay.

Each lane of the batch runs one event. A lane whose event has ended takes the next, or in minimum
bias tries the same event again, with its nuclei turned over and a new b, until one has changed.

Nuclei that have passed each other and are as they were have missed: see `approach.has_missed`.
Their transport ends there, and they leave whole and cold.
"""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from impaqmd.jit import Record, entry, kernel
from impaqmd.sim.base.batch import Batch, arrange, seat
from impaqmd.sim.base.lanes import WIDTH, get, put, triple
from impaqmd.sim.base.streams import PURPOSES, Purpose, start, uniform
from impaqmd.sim.base.system import System, clear, size_of, slot_of, write_state
from impaqmd.sim.clusters.final_state import FinalFragments, release, settle
from impaqmd.sim.clusters.primaries import Primaries, add, find_groups
from impaqmd.sim.initial.approach import has_missed, initial_motion, launch, outgoing_momentum
from impaqmd.sim.initial.nucleus import ground_state, turn_over
from impaqmd.sim.transport.collisions import collide, set_courses
from impaqmd.sim.transport.formation import form_clusters, share_forces
from impaqmd.sim.transport.meanfield import begin_step, end_step, evaluate
from impaqmd.sim.transport.skyrme import kinetic_energy, potential_energy

MOST_TRIALS = 2000  # How many b are drawn for one event, before the nuclei are taken not to react.


class RunStatus(IntEnum):
    DONE = 0
    UNBOUND_PROJECTILE = 1
    UNBOUND_TARGET = 2
    NO_REACTION = 3


class EventSetup(NamedTuple):
    """What all events of a run share."""

    nuclei: NDArray[Any]  # The recipes of the projectile and the target.
    orbit: Record
    field: Record
    scattering: Record
    rules: Record
    tables: Record
    steps: NDArray[np.float64]
    """The length of each step, between a first and a last one of zero length."""
    seed: int
    collisions: bool
    nudges: tuple[float, float]
    """The largest perturbation of a coordinate and of a momentum; zero for standard events."""


LANE = {  # How far the event in a lane has come.
    "row": (np.int64, ()),  # of its event in the output, or -1 if the lane is idle
    "step": (np.int64, ()),
    "passed": (np.float64, ()),  # when the nuclei will have passed each other [fm/c]
    "outgoing": (np.float64, (3, 1)),  # the projectile's momentum after a miss
    "missed": (bool, ()),
}


class Workspace(NamedTuple):
    """The memory of one thread."""

    batch: Batch
    systems: NDArray[Any]  # One for each lane, and a last one for a fragment.
    nuclei: NDArray[Any]  # The projectile and the target of each lane, at rest.
    primaries: Primaries
    decay: Record
    lanes: NDArray[Any]


class EventArrays(NamedTuple):
    """What `run` fills for each event. `generator.History` says what the arrays mean."""

    b: NDArray[np.float64]
    minimum_bias: bool  # Whether b is drawn until the nuclei react, and not given.
    trials: NDArray[np.int64]
    reacted: NDArray[np.bool_]
    counts: NDArray[np.int64]
    fragments: FinalFragments
    """Event k has `counts[k]` rows, from k times its number of nucleons on."""
    photons: NDArray[np.float64]
    scale: NDArray[np.float64]
    snapshot_at: NDArray[np.int64]
    """For each step, the number of the snapshot taken at its end, or -1."""
    states: NDArray[np.float64]  # Shape (events, snapshots, 6, nucleons).
    tallies: NDArray[np.float64]
    """Shape (events, snapshots, 3): H, and the collisions tried and made so far."""


@kernel
def _perturb(system: System, nudges: tuple[float, float]) -> None:
    for values, nudge in ((system.r, nudges[0]), (system.p, nudges[1])):
        for n in range(size_of(system)):
            stream, i = system.stream, slot_of(system, n)
            shift = triple(uniform(stream), uniform(stream), uniform(stream))
            put(values, i, get(values, i) + nudge * (2.0 * shift - 1.0))


@kernel
def _make_room(system: System, setup: EventSetup) -> None:
    """Empty `system`, with slots for the nucleons of both nuclei."""
    projectile, target = setup.nuclei[0].counts, setup.nuclei[1].counts
    clear(system, projectile[0] + target[0], projectile[1] + target[1])


@kernel
def _begin(work: Workspace, setup: EventSetup, lane: int, event: int, out: EventArrays) -> int:
    """Start the next trial of an event in a lane, and return a `RunStatus`."""
    system, state = work.systems[lane], work.lanes[lane]
    seed, k, perturbative = setup.seed, state.row, setup.nudges[0] > 0
    trial = PURPOSES * out.trials[k]
    out.trials[k] += 1
    if out.minimum_bias:
        start(system.stream, seed, event, Purpose.GEOMETRY.value + trial)
        out.b[k] = setup.orbit.widest * math.sqrt(uniform(system.stream))
    distance, momentum, state.passed = initial_motion(setup.orbit, out.b[k])
    state.step, state.missed = 0, False

    _make_room(system, setup)
    for side in range(2):
        nucleus = work.nuclei[2 * lane + side]
        if trial == 0:
            purpose = Purpose.NUCLEI.value + PURPOSES * side
            start(nucleus.stream, seed, 0 if perturbative else event, purpose)
            if not ground_state(nucleus, setup.field, setup.nuclei[side]):
                return RunStatus.UNBOUND_PROJECTILE.value + side
        elif not perturbative:
            turn_over(nucleus, setup.nuclei[side])
        launch(nucleus, side, distance, momentum, system)
    if perturbative:
        start(system.stream, seed, event, Purpose.PERTURBATION.value + trial)
        _perturb(system, setup.nudges)
    start(system.stream, seed, event, Purpose.COLLISIONS.value + trial)
    seat(work.batch, lane, system)
    return RunStatus.DONE.value


@kernel
def _advance(work: Workspace, setup: EventSetup) -> None:
    """Take one step in every lane."""
    batch, field = work.batch, setup.field
    for lane in range(WIDTH):
        state = work.lanes[lane]
        put(batch.dt, lane, setup.steps[state.step] if state.row >= 0 else 0.0)
        put(batch.next_dt, lane, setup.steps[state.step + 1] if state.row >= 0 else 0.0)
    begin_step(batch, field)
    evaluate(batch, field)
    forms_clusters = setup.rules.formation_density > 0
    for lane in range(WIDTH):
        if forms_clusters and get(batch.dt, lane) > 0 and work.systems[lane].collisions > 0:
            share_forces(batch, lane, work.systems[lane])
    end_step(batch, field)
    set_courses(batch, work.systems)
    for lane in range(WIDTH):
        if setup.collisions and get(batch.dt, lane) > 0:
            collide(batch, lane, work.systems[lane], field, setup.scattering, None)
            if forms_clusters:
                form_clusters(batch, lane, work.systems[lane], field, setup.rules)


@kernel
def _close_step(work: Workspace, setup: EventSetup, lane: int, out: EventArrays) -> bool:
    """Take a lane's snapshot and look for a miss. Return whether its transport is over."""
    system, state = work.systems[lane], work.lanes[lane]
    snapshot = out.snapshot_at[state.step]
    state.step += 1
    if snapshot >= 0:
        write_state(system, out.states[state.row, snapshot])
        tally = out.tallies[state.row, snapshot]
        tally[0] = kinetic_energy(system) + potential_energy(system, setup.field, None)
        tally[1], tally[2] = system.attempts, system.collisions
    if get(work.batch.now, lane) >= state.passed:
        state.missed, state.passed = has_missed(system, setup.orbit, out.b[state.row]), math.inf
        if state.missed:
            put(state.outgoing, 0, outgoing_momentum(system, setup.orbit))
    # A miss goes on only for its snapshots, or for the groups of a plain spanning tree.
    watched = out.states.shape[1] > 0 or not setup.rules.balanced
    ends_early = state.missed and (out.minimum_bias or not watched)
    return ends_early or state.step == len(setup.steps) - 1


@kernel
def _is_unchanged(setup: EventSetup, fragments: FinalFragments, first: int, stop: int) -> bool:
    """Whether these rows are the two nuclei, with too little excitation to lose a nucleon."""
    if stop - first != 2:
        return False
    binding, projectile = setup.tables.binding, setup.nuclei[0].counts
    same = False
    for row in range(first, stop):
        z, n = fragments.products.z[row], fragments.products.a[row] - fragments.products.z[row]
        same |= z == projectile[0] and n == projectile[1]
        separation = binding[z, n] - max(binding[z - 1, n], binding[z, n - 1])
        if fragments.excitation[row] > max(separation, 0.0):
            return False
    return same


@kernel
def _finish(work: Workspace, setup: EventSetup, lane: int, event: int, out: EventArrays) -> None:
    """Write the fragments of the event in a lane, and whether its nuclei have reacted."""
    system, state, primaries = work.systems[lane], work.lanes[lane], work.primaries
    k, binding = state.row, setup.tables.binding
    if state.missed and setup.rules.balanced:
        primaries.count, p = 0, get(state.outgoing, 0)
        for side in range(2):
            z, n = setup.nuclei[side].counts[0], setup.nuclei[side].counts[1]
            cold = -binding[z, n] - 1e-3  # so that rounding leaves no excitation
            add(primaries, z + n, z, triple(0.0, 0.0, 0.0), (1.0 - 2 * side) * p, cold)
    else:
        find_groups(system, work.systems[WIDTH], setup.field, setup.rules, primaries)
        settle(primaries, setup.rules, binding, get(work.batch.now, lane))
    start(system.stream, setup.seed, event, Purpose.DECAY.value + PURPOSES * (out.trials[k] - 1))
    first = k * size_of(system)
    stop, out.photons[k], out.scale[k] = release(
        primaries, setup.rules, setup.tables, work.decay, system.stream, out.fragments, first
    )
    out.counts[k] = stop - first
    out.reacted[k] = not (state.missed or _is_unchanged(setup, out.fragments, first, stop))


@entry
def run(work: Workspace, setup: EventSetup, events: NDArray[np.int64], out: EventArrays) -> int:
    """Simulate the numbered events, and return a `RunStatus`."""
    _make_room(work.systems[0], setup)
    arrange(work.batch, work.systems[0])
    for lane in range(WIDTH):
        work.lanes[lane].row = -1
    started = finished = np.int64(0)
    while finished < len(events):
        for lane in range(WIDTH):
            state = work.lanes[lane]
            if state.row >= 0:
                if not _close_step(work, setup, lane, out):
                    continue
                if not (out.minimum_bias and state.missed):
                    _finish(work, setup, lane, events[state.row], out)
                if out.reacted[state.row] or not out.minimum_bias:
                    state.row, finished = -1, finished + 1
                elif out.trials[state.row] == MOST_TRIALS:
                    return RunStatus.NO_REACTION.value
            if state.row < 0 and started < len(events):
                state.row, started = started, started + 1
            if state.row >= 0:
                status = _begin(work, setup, lane, events[state.row], out)
                if status != RunStatus.DONE.value:
                    return status
        if finished < len(events):
            _advance(work, setup)
    return RunStatus.DONE.value
