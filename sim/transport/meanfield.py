"""Hamilton's equations for the energy of `skyrme.py`, in a batch of events.

With D_i the derivative of the density-dependent energy of nucleon i by u_i:

    K_ij = W_ij + (g_sur - C_s kappa_s tau_i tau_j) / L
    dp_i/dt = sum_j G_ij (K_ij + D_i + D_j) (r_i - r_j) / (2 L rho0) + Coulomb
    dr_i/dt = p_i / E_i + sum_j 4 t_md a_md l_ij G_ij (p_i - p_j) / [rho0 (1 + a_md |p_i - p_j|^2)]

The first sweep over the pairs stores g_ij = exp(-r^2 / 4L), and the others reuse it. Each takes
two rows i at a time, which halves the traffic to memory.

A step is a leapfrog: kick, drift, forces, kick. Momentum dependence makes it implicit. Its end is
then predicted from the old dp/dt and dr/dt, and corrected once with the new ones. The next
correction takes in what collisions have changed, so that one evaluation serves each step.
"""

import math
from typing import Any

from impaqmd.constants import E2
from impaqmd.jit import Record, formula, kernel
from impaqmd.sim.base.batch import Batch, span
from impaqmd.sim.base.elementary import LOG2_E
from impaqmd.sim.base.kinematics import energy
from impaqmd.sim.base.lanes import WIDTH, Lanes, Triple, blocks, dot, fma, get, load, store, zeros
from impaqmd.sim.base.system import FAR
from impaqmd.sim.transport.skyrme import density_terms, gaussian, logarithm, repulsion


@formula
def _push(
    sums: Any, j: int, k0: Lanes, dx0: Triple, k1: Lanes, dx1: Triple, rows: tuple[Triple, Triple]
) -> tuple[Triple, Triple]:
    """Add k (x_j - x_i) of two pairs to `sums` at j, and to what their two rows will lose."""
    store(sums, j, fma(k1, dx1, fma(k0, dx0, load(sums, j))))
    return fma(k0, dx0, rows[0]), fma(k1, dx1, rows[1])


@formula
def _recoil(sums: Any, i: int, rows: tuple[Triple, Triple]) -> None:
    store(sums, i, load(sums, i) - rows[0])
    store(sums, i + WIDTH, load(sums, i + WIDTH) - rows[1])


@formula
def _scale(values: Any, stop: int, factor: float) -> None:
    for j in blocks(0, stop):
        store(values, j, factor * load(values, j))


@kernel
def _find_densities(batch: Batch, field: Record) -> int:
    """Find u_i and D_i, and store each pair's g_ij. Return how many numbers that takes."""
    r, u, stored, decay, at = batch.r, batch.u, batch.gaussian, field.decay, 0
    for j in blocks(0, batch.stop):
        store(u, j, 0.0)
    for n in range(batch.span_count):
        i, first, last, like = span(batch, n)
        r0, r1 = load(r, i), load(r, i + WIDTH)
        sum0 = sum1 = zeros(u)
        itself = zeros(u) + FAR * like
        for j in blocks(first, last):
            g0 = gaussian(decay, load(r, j) - r0, zeros(u))
            g1 = gaussian(decay, load(r, j) - r1, itself)
            store(u, j, load(u, j) + g0 + g1)
            store(stored, at, g0)
            store(stored, at + WIDTH, g1)
            sum0, sum1, itself, at = sum0 + g0, sum1 + g1, zeros(u), at + 2 * WIDTH
        store(u, i, load(u, i) + sum0)
        store(u, i + WIDTH, load(u, i + WIDTH) + sum1)
    for j in blocks(0, batch.stop):
        density, _, derivative = density_terms(field, load(u, j))
        store(u, j, density)
        store(batch.d, j, derivative)
    return at


@kernel
def _start_with_coulomb(batch: Batch, scale: float) -> None:
    """Start the sums of the force with Coulomb's, in units of e2 `scale`^(3/2)."""
    r, force = batch.r, batch.force
    for j in blocks(0, batch.stop):
        store(force, j, 0.0)
    for n in range(batch.proton_spans):
        i, first, last, _ = span(batch, n)
        r0, r1, rows = load(r, i), load(r, i + WIDTH), (zeros(r), zeros(r))
        for j in blocks(first, last):
            dr0, dr1 = load(r, j) - r0, load(r, j) - r1
            k0, k1 = repulsion(scale * dot(dr0, dr0)), repulsion(scale * dot(dr1, dr1))
            rows = _push(force, j, k0, dr0, k1, dr1, rows)
        _recoil(force, i, rows)


@kernel
def _add_skyrme(batch: Batch, field: Record, end: int) -> None:
    """Add the terms without momentum dependence. The stored pairs reach to `end`."""
    r, d, force, stored = batch.r, batch.d, batch.force, batch.gaussian
    for n in range(batch.span_count - 1, -1, -1):  # What was stored last is still in the cache.
        i, first, last, like = span(batch, n)
        at = end = end - 2 * (last - first)
        slope = get(field.slope, like)
        contact = get(field.contact, like) - 4 * field.variance * slope
        r0, r1, rows = load(r, i), load(r, i + WIDTH), (zeros(r), zeros(r))
        d0, d1 = contact + load(d, i), contact + load(d, i + WIDTH)
        for j in blocks(first, last):
            dr0, dr1 = load(r, j) - r0, load(r, j) - r1
            k0 = load(stored, at) * fma(slope, dot(dr0, dr0), d0 + load(d, j))
            k1 = load(stored, at + WIDTH) * fma(slope, dot(dr1, dr1), d1 + load(d, j))
            rows, at = _push(force, j, k0, dr0, k1, dr1, rows), at + 2 * WIDTH
        _recoil(force, i, rows)


@kernel
def _add_momentum_dependence(batch: Batch, field: Record) -> None:
    """Add the force of t_md l_ij^2, and find the velocities that it adds."""
    r, p, force, drift, stored = batch.r, batch.p, batch.force, batch.drift, batch.gaussian
    t_md, a_md, at = field.t_md, field.a_md, 0
    for j in blocks(0, batch.stop):
        store(drift, j, 0.0)
    for n in range(batch.span_count):
        i, first, last, _ = span(batch, n)
        r0, r1, p0, p1 = load(r, i), load(r, i + WIDTH), load(p, i), load(p, i + WIDTH)
        pushed = drifted = zeros(r), zeros(r)
        for j in blocks(first, last):
            dp0, dp1 = load(p, j) - p0, load(p, j) - p1
            (l0, argument0), (l1, argument1) = logarithm(a_md, dp0), logarithm(a_md, dp1)
            k0, k1, at = load(stored, at) * l0, load(stored, at + WIDTH) * l1, at + 2 * WIDTH
            drifted = _push(drift, j, k0 / argument0, dp0, k1 / argument1, dp1, drifted)
            k0, k1 = t_md * k0 * l0, t_md * k1 * l1
            pushed = _push(force, j, k0, load(r, j) - r0, k1, load(r, j) - r1, pushed)
        _recoil(drift, i, drifted)
        _recoil(force, i, pushed)
    _scale(drift, batch.stop, 4 * t_md * a_md * LOG2_E * field.overlap)


@kernel
def evaluate(batch: Batch, field: Record) -> None:
    """Find the densities, dp/dt and dr/dt."""
    scale, unit = 1 / (4 * field.variance), field.overlap / (2 * field.variance)
    _start_with_coulomb(batch, scale)
    _scale(batch.force, batch.stop, E2 * scale * math.sqrt(scale) / unit)
    _add_skyrme(batch, field, _find_densities(batch, field))
    if field.t_md != 0:
        _add_momentum_dependence(batch, field)
    _scale(batch.force, batch.stop, unit)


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
