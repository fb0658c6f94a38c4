"""The compiled loop over events: nuclei, approach, transport, clusters and decay.

Each lane of the batch runs one event. A lane whose event has ended takes the next, or in minimum
bias tries the same event again, with new nuclei and a new b, until a nucleus has changed.

Nuclei that have passed each other with no collision, and hold none of each other's nucleons, have
missed. Their transport ends there, and they leave whole and cold on their Coulomb orbit.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from impaqmd.jit import entry, kernel
from impaqmd.sim.base.batch import Batch, arrange, seat
from impaqmd.sim.base.lanes import WIDTH, get, put, triple
from impaqmd.sim.base.streams import PURPOSES, Purpose, start, uniform
from impaqmd.sim.base.system import Record, System, clear, size_of, slot_of, write_state
from impaqmd.sim.clusters.final_state import Rows, find_primaries, release
from impaqmd.sim.clusters.primaries import Primaries, add
from impaqmd.sim.initial.approach import deflected, has_mixed, launch, relative_motion
from impaqmd.sim.initial.nucleus import ground_state
from impaqmd.sim.transport.collisions import collide
from impaqmd.sim.transport.encounters import set_courses
from impaqmd.sim.transport.leapfrog import begin_step, end_step
from impaqmd.sim.transport.meanfield import evaluate
from impaqmd.sim.transport.potential import kinetic_energy, potential_energy

MOST_TRIALS = 2000
DONE, UNBOUND_PROJECTILE, UNBOUND_TARGET, NO_REACTION = range(4)
"""What `run` returns."""


class Setup(NamedTuple):
    """What all events of a run share."""

    nuclei: NDArray[Any]
    """The recipes of the projectile and the target."""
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


LANE = np.dtype(
    [("row", np.int64), ("step", np.int64), ("passed", np.float64), ("missed", bool)], align=True
)
"""The event in a lane: its row in the output or -1, its step, when its nuclei will have passed
each other, and whether they missed."""


class Workspace(NamedTuple):
    """The memory of one thread."""

    batch: Batch
    systems: NDArray[Any]
    """One for each lane, and a last one for a nucleus or a fragment."""
    found: Primaries
    decay: Record
    lanes: NDArray[Any]


class Output(NamedTuple):
    """The arrays that `run` fills. Event k may use the rows from k times its nucleons on."""

    b: NDArray[np.float64]
    """Given, or drawn for minimum bias."""
    trials: NDArray[np.int64]
    reacted: NDArray[np.bool_]
    counts: NDArray[np.int64]
    rows: Rows
    photons: NDArray[np.float64]
    scale: NDArray[np.float64]
    snapshot_at: NDArray[np.int64]
    """For each step, the number of the snapshot taken at its end, or -1."""
    states: NDArray[np.float64]
    """Shape (events, snapshots, 6, nucleons)."""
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
def _make_room(system: System, setup: Setup) -> None:
    """Empty `system`, with slots for the nucleons of both nuclei."""
    projectile, target = setup.nuclei[0].counts, setup.nuclei[1].counts
    clear(system, projectile[0] + target[0], projectile[1] + target[1])


@kernel
def _begin(work: Workspace, setup: Setup, lane: int, event: int, drawn: bool, out: Output) -> int:
    """Start the next trial of an event in a lane."""
    system, part, state = work.systems[lane], work.systems[WIDTH], work.lanes[lane]
    seed, k, perturbative = setup.seed, state.row, setup.nudges[0] > 0
    trial, out.trials[k] = PURPOSES * out.trials[k], out.trials[k] + 1
    if drawn:
        start(system.stream, seed, event, Purpose.GEOMETRY.value + trial)
        out.b[k] = setup.orbit.widest * math.sqrt(uniform(system.stream))
    distance, momentum, state.passed = relative_motion(setup.orbit, out.b[k])
    state.step, state.missed = 0, False

    _make_room(system, setup)
    start(
        part.stream,
        seed,
        0 if perturbative else event,
        Purpose.NUCLEI.value + trial * (not perturbative),
    )
    for side in range(2):
        if not ground_state(part, setup.field, setup.nuclei[side]):
            return UNBOUND_PROJECTILE + side
        launch(part, side, distance, momentum, system)
    if perturbative:
        start(system.stream, seed, event, Purpose.PERTURBATION.value + trial)
        _perturb(system, setup.nudges)
    start(system.stream, seed, event, Purpose.COLLISIONS.value + trial)
    seat(work.batch, lane, system)
    return DONE


@kernel
def _is_unchanged(setup: Setup, out: Output, first: int, stop: int) -> bool:
    """Whether these rows are the two nuclei, with too little excitation to lose a nucleon."""
    if stop - first != 2:
        return False
    rows, binding, counts = out.rows, setup.tables.binding, setup.nuclei[0].counts
    same = False
    for n in range(first, stop):
        z, neutrons = rows.products.z[n], rows.products.a[n] - rows.products.z[n]
        same |= z == counts[0] and neutrons == counts[1]
        daughter = max(binding[z - 1, neutrons], binding[z, neutrons - 1])
        if rows.excitation[n] > max(binding[z, neutrons] - daughter, 0.0):
            return False
    return same


@kernel
def _finish(work: Workspace, setup: Setup, lane: int, event: int, out: Output) -> bool:
    """Write the fragments of the event in a lane, and say whether a nucleus has changed."""
    system, state, found = work.systems[lane], work.lanes[lane], work.found
    k, binding = state.row, setup.tables.binding
    if state.missed and setup.rules.balanced:
        found.count, p = 0, deflected(setup.orbit, out.b[k])
        for side in range(2):
            z, n = setup.nuclei[side].counts[0], setup.nuclei[side].counts[1]
            cold = -binding[z, n] - 1e-3  # so that rounding leaves no excitation
            add(found, z + n, z, p, (1.0 - 2 * side) * p, cold)
    else:
        now, part = get(work.batch.now, lane), work.systems[WIDTH]
        find_primaries(system, part, setup.field, setup.rules, binding, now, found)
    start(system.stream, setup.seed, event, Purpose.DECAY.value + PURPOSES * (out.trials[k] - 1))
    first = k * size_of(system)
    stop, out.photons[k], out.scale[k] = release(
        found, setup.rules, setup.tables, work.decay, system.stream, out.rows, first
    )
    out.counts[k] = stop - first
    return not _is_unchanged(setup, out, first, stop)


@kernel
def _advance(work: Workspace, setup: Setup) -> None:
    """Take one step in every lane."""
    batch, field = work.batch, setup.field
    for lane in range(WIDTH):
        state = work.lanes[lane]
        put(batch.dt, lane, setup.steps[state.step] if state.row >= 0 else 0.0)
        put(batch.next_dt, lane, setup.steps[state.step + 1] if state.row >= 0 else 0.0)
    begin_step(batch, field)
    evaluate(batch, field)
    end_step(batch, field)
    set_courses(batch, work.systems)
    for lane in range(WIDTH):
        if setup.collisions and get(batch.dt, lane) > 0:
            collide(batch, lane, work.systems[lane], field, setup.scattering, None)


@kernel
def _has_ended(work: Workspace, setup: Setup, lane: int, drawn: bool, out: Output) -> bool:
    """Count the step of a lane, and take its snapshot. A miss ends early if nobody watches it."""
    system, state = work.systems[lane], work.lanes[lane]
    snapshot, state.step = out.snapshot_at[state.step], state.step + 1
    if snapshot >= 0:
        write_state(system, out.states[state.row, snapshot])
        tally = out.tallies[state.row, snapshot]
        tally[0] = kinetic_energy(system) + potential_energy(system, setup.field, None)
        tally[1], tally[2] = system.attempts, system.collisions
    last = state.step == len(setup.steps) - 1
    if get(work.batch.now, lane) >= state.passed:
        state.missed = system.collisions == 0 and not has_mixed(system, setup.orbit)
        state.passed = math.inf
    needless = drawn or (setup.rules.balanced and out.states.shape[1] == 0)
    return last or (state.missed and needless)


@entry
def run(work: Workspace, setup: Setup, events: NDArray[np.int64], drawn: bool, out: Output) -> int:
    """Simulate events, at the impact parameters of `out` or at those of minimum bias, `drawn`."""
    _make_room(work.systems[0], setup)
    arrange(work.batch, work.systems[0])
    for lane in range(WIDTH):
        work.lanes[lane].row = -1
    started = finished = np.int64(0)
    while finished < len(events):
        for lane in range(WIDTH):
            state = work.lanes[lane]
            if state.row >= 0:
                if not _has_ended(work, setup, lane, drawn, out):
                    continue
                reacted = False
                if not (drawn and state.missed):
                    reacted = _finish(work, setup, lane, events[state.row], out)
                out.reacted[state.row] = reacted and not state.missed
                if reacted or not drawn:
                    state.row, finished = -1, finished + 1
                elif out.trials[state.row] == MOST_TRIALS:
                    return NO_REACTION
            if state.row < 0 and started < len(events):
                state.row, started = started, started + 1
            if state.row >= 0:
                failure = _begin(work, setup, lane, events[state.row], drawn, out)
                if failure != DONE:
                    return failure
        if finished < len(events):
            _advance(work, setup)
    return DONE
