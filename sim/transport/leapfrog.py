"""Hamilton's equations, integrated by leapfrog: kick, drift, forces, kick, and then collisions.

A momentum-dependent force makes the step implicit. Its end is then predicted from the old dp/dt
and dr/dt, and corrected once with the new ones. Collisions change both, so they are found again.
"""

from impaqmd.constants import MASS
from impaqmd.jit import kernel
from impaqmd.sim.base.lanes import blocks, dot, load, store, total, zeros
from impaqmd.sim.base.neighbours import find_order, find_windows, reorder
from impaqmd.sim.base.system import Record, System, energy
from impaqmd.sim.transport.meanfield import add_momentum_dependence, densities, forces


@kernel
def sort(system: System, field: Record) -> None:
    """Put the nucleons in order of z, and find who is within the range of the force."""
    find_order(system)
    for values in (system.r, system.p):
        reorder(system, values, system.copy)
    for values1 in (system.label, system.tag):
        reorder(system, values1, system.rank)
    if field.t_md != 0:
        for values in (system.old_force, system.old_drift):
            reorder(system, values, system.copy)
    find_windows(system, field.reach)


@kernel
def evaluate(system: System, field: Record) -> None:
    """Find the densities, dp/dt and dr/dt of sorted nucleons."""
    densities(system, field, None)
    if field.t_md != 0:
        add_momentum_dependence(system, field)
    forces(system, field)


@kernel
def begin_step(system: System, field: Record, dt: float) -> None:
    """Kick and drift."""
    for j in blocks(0, system.start[2]):
        force, drift = load(system.force, j), load(system.drift, j)
        p = load(system.p, j) + 0.5 * dt * force
        store(system.r, j, load(system.r, j) + p * (dt / energy(p)) + dt * drift)
        if field.t_md != 0:
            p += 0.5 * dt * force
            store(system.old_force, j, force)
            store(system.old_drift, j, drift)
        store(system.p, j, p)


@kernel
def end_step(system: System, field: Record, dt: float) -> None:
    """Kick with the new force."""
    for j in blocks(0, system.start[2]):
        force = load(system.force, j)
        if field.t_md != 0:
            force -= load(system.old_force, j)
            change = load(system.drift, j) - load(system.old_drift, j)
            store(system.r, j, load(system.r, j) + 0.5 * dt * change)
        store(system.p, j, load(system.p, j) + 0.5 * dt * force)


@kernel
def kinetic_energy(system: System) -> float:
    """The sum of E - m [MeV]."""
    kinetic = zeros(system.u)
    for j in blocks(0, system.start[2]):
        p = load(system.p, j)
        kinetic += dot(p, p) / (energy(p) + MASS)
    return total(kinetic)
