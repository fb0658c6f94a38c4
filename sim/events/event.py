"""One event after another, compiled: nuclei, approach, transport, clusters."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from impaqmd.jit import entry, kernel
from impaqmd.sim.base.lanes import get, put
from impaqmd.sim.base.streams import Purpose, start, uniform
from impaqmd.sim.base.system import Record, System, clear, read_state, write_state
from impaqmd.sim.clusters.spanning_tree import find_fragments
from impaqmd.sim.initial.approach import launch, relative_motion
from impaqmd.sim.initial.nucleus import ground_state
from impaqmd.sim.transport.collisions import collide
from impaqmd.sim.transport.encounters import Interval
from impaqmd.sim.transport.leapfrog import begin_step, end_step, evaluate, kinetic_energy, sort
from impaqmd.sim.transport.meanfield import potential_energy


class Setup(NamedTuple):
    """What all events of a run share."""

    projectile: Record
    target: Record
    orbit: Record
    field: Record
    scattering: Record
    links: Record
    steps: NDArray[np.float64]
    """The length of each step, after a first one of zero length that finds the forces."""
    seed: int
    collisions: bool
    nudges: tuple[float, float]
    """The largest perturbation of a coordinate and of a momentum; zero for standard events."""


class Output(NamedTuple):
    """The arrays that `run` fills."""

    offsets: NDArray[np.int64]
    a: NDArray[np.int16]
    z: NDArray[np.int16]
    momentum: NDArray[np.float64]
    """Shape (3, fragments)."""
    snapshot_at: NDArray[np.int64]
    """For each step, the number of the snapshot taken at its end, or -1."""
    states: NDArray[np.float64]
    """Shape (events, snapshots, STATE, nucleons)."""
    tallies: NDArray[np.float64]
    """Shape (events, snapshots, 3): H, and the collisions tried and made so far."""


@kernel
def _perturb(system: System, nudges: tuple[float, float], state: NDArray[np.float64]) -> None:
    for row in range(6):
        for label in range(state.shape[1]):
            nudge = (nudges[0] if row < 3 else nudges[1]) * (2 * uniform(system.stream) - 1)
            put(state[row], label, get(state[row], label) + nudge)


@entry
def run(
    system: System,
    setup: Setup,
    events: NDArray[np.int64],
    b: NDArray[np.float64],
    states: NDArray[np.float64],
    out: Output,
) -> int:
    """Simulate events, with two `states` for scratch. Returns 0, or 1 or 2 for an unbound side."""
    field, steps, stream = setup.field, setup.steps, system.stream
    nucleus, both, perturbative = states[0], states[1], setup.nudges[0] > 0
    protons = setup.projectile.counts[0] + setup.target.counts[0]
    for k in range(len(events)):
        start(stream, setup.seed, 0 if perturbative else events[k], Purpose.NUCLEI)
        distance, momentum = relative_motion(setup.orbit, b[k])
        labels = (0, protons)
        for side in range(2):
            recipe, sign = (setup.projectile, 1.0) if side == 0 else (setup.target, -1.0)
            if not ground_state(system, field, recipe, nucleus):
                return 1 + side
            counts = recipe.counts
            centre = distance * (sign * (1 - (counts[0] + counts[1]) / both.shape[1]))
            launch(nucleus, counts, centre, sign * momentum, -1.0 - side, both, labels)
            labels = (counts[0], protons + counts[1])
        if perturbative:
            start(stream, setup.seed, events[k], Purpose.PERTURBATION)
            _perturb(system, setup.nudges, both)
        clear(system, protons, both.shape[1] - protons)
        read_state(system, both)

        start(stream, setup.seed, events[k], Purpose.COLLISIONS)
        for step in range(len(steps)):
            dt, next_dt = steps[step], steps[step + 1] if step + 1 < len(steps) else 0.0
            begin_step(system, field, dt)
            sort(system, field)
            evaluate(system, field)
            end_step(system, field, dt)
            if setup.collisions and step > 0:
                interval = Interval((next_dt - dt) / 4, (next_dt + dt) / 4)
                collide(system, field, setup.scattering, interval, None)
            if field.t_md != 0:
                evaluate(system, field)
            snapshot = out.snapshot_at[step]
            if snapshot >= 0:
                write_state(system, out.states[k, snapshot])
                tally = out.tallies[k, snapshot]
                tally[0] = kinetic_energy(system) + potential_energy(system, field)
                tally[1], tally[2] = system.attempts, system.collisions
        out.offsets[k + 1] = find_fragments(
            system, setup.links, out.a, out.z, out.momentum, out.offsets[k]
        )
    return 0
