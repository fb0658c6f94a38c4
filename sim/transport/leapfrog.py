"""One step of a batch, by leapfrog: kick, drift, forces, kick. Collisions follow it.

A momentum-dependent force makes the step implicit. Its end is then predicted from the old dp/dt
and dr/dt, and corrected once with the new ones. The next correction also takes in what
collisions have changed in them, so that one evaluation of the forces serves each step.
"""

from impaqmd.jit import kernel
from impaqmd.sim.base.batch import Batch
from impaqmd.sim.base.lanes import blocks, load, store
from impaqmd.sim.base.system import Record, energy


@kernel
def begin_step(batch: Batch, field: Record) -> None:
    """Kick and drift."""
    dt = load(batch.dt, 0)
    store(batch.now, 0, load(batch.now, 0) + dt)
    for j in blocks(0, batch.stop):
        force = load(batch.force, j)
        p = load(batch.p, j) + 0.5 * dt * force
        r = load(batch.r, j) + p * (dt / energy(p))
        if field.t_md != 0:
            drift = load(batch.drift, j)
            r, p = r + dt * drift, p + 0.5 * dt * force
            store(batch.old_force, j, force)
            store(batch.old_drift, j, drift)
        store(batch.r, j, r)
        store(batch.p, j, p)


@kernel
def end_step(batch: Batch, field: Record) -> None:
    """Kick with the new force."""
    dt = load(batch.dt, 0)
    for j in blocks(0, batch.stop):
        force = load(batch.force, j)
        if field.t_md != 0:
            force -= load(batch.old_force, j)
            change = load(batch.drift, j) - load(batch.old_drift, j)
            store(batch.r, j, load(batch.r, j) + 0.5 * dt * change)
        store(batch.p, j, load(batch.p, j) + 0.5 * dt * force)
