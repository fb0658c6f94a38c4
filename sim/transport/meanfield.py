"""Hamilton's equations for the energy of `skyrme.py`, in a batch of events.

With D_i the derivative of e_i by G_ij / rho0, and M' that of M_ij by q^2:

    K_ij = W_ij + (g_sur - C_s kappa_s tau_i tau_j) / L
    dp_i/dt = sum_j G_ij (K_ij + D_i + D_j) (r_i - r_j) / (2 L rho0) + Coulomb
    dr_i/dt = p_i / E_i + sum_j 2 G_ij M' (p_i - p_j) / rho0

A first sweep over the pairs finds the densities and stores g_ij = exp(-r^2 / 4L), and a second
finds all forces. Each takes two rows i at a time, which halves the traffic to memory.

A step is a leapfrog: kick, drift, forces, kick. Momentum dependence makes it implicit. dp/dt and
dr/dt at its end are then predicted, as their present values plus a share of their last change, and
the step is corrected once with the true ones. The next correction takes in what collisions have
changed, so that one evaluation serves each step.
"""

from typing import Any

from impaqmd.jit import Record, formula, kernel
from impaqmd.sim.base import lanes
from impaqmd.sim.base.batch import Batch, span
from impaqmd.sim.base.kinematics import energy
from impaqmd.sim.base.lanes import WIDTH, Lanes, Triple, blocks, dot, fma, get, load, store, zeros
from impaqmd.sim.base.system import FAR
from impaqmd.sim.transport.skyrme import density_terms, gaussian, momentum_term, repulsion

_TREND = 1 / 3
"""The share of the last change that is expected again. With less, nuclei gain energy at a steady
rate, and with more they lose it. This value cancels that drift in the limit of short steps."""
_TREND_RISE = 0.015  # What longer steps add to it, over dt^2 / L. It was set on H in Sn+Sn.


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
    r, stored, decay, at = batch.r, batch.gaussian, field.decay, 0
    for j in blocks(0, batch.stop):  # D's place first gathers the sums of g_ij.
        store(batch.d[0], j, 0.0)
        store(batch.d[1], j, 0.0)
    for n in range(batch.span_count):
        i, first, last, like = span(batch, n)
        r0, r1, sums = load(r, i), load(r, i + WIDTH), batch.d[int(like)]
        sum0 = sum1 = zeros(sums)
        itself = zeros(sums) + FAR * (first == i + WIDTH and like)
        for j in blocks(first, last):
            g0 = gaussian(decay, load(r, j) - r0, zeros(sums))
            g1 = gaussian(decay, load(r, j) - r1, itself)
            store(sums, j, load(sums, j) + g0 + g1)
            store(stored, at, g0)
            store(stored, at + WIDTH, g1)
            sum0, sum1, itself, at = sum0 + g0, sum1 + g1, zeros(sums), at + 2 * WIDTH
        store(sums, i, load(sums, i) + sum0)
        store(sums, i + WIDTH, load(sums, i + WIDTH) + sum1)
    for j in blocks(0, batch.stop):
        u, _, d_unlike, d_like = density_terms(field, load(batch.d[0], j), load(batch.d[1], j))
        store(batch.u, j, u)
        store(batch.d[0], j, d_unlike)
        store(batch.d[1], j, d_like)
    return at


@formula
def _add_drifts(batch: Batch, field: Record, n: int, at: int, logarithmic: bool) -> None:
    """Add what span n gives to dr/dt, and leave its M_ij in `batch.momentum_terms`."""
    i, first, last, like = span(batch, n)
    p, stored, strength = batch.p, batch.gaussian, get(field.momentum_strength, like)
    p0, p1, rows = load(p, i), load(p, i + WIDTH), (zeros(p), zeros(p))
    for j in blocks(first, last):
        q0, q1, pair = load(p, j) - p0, load(p, j) - p1, 2 * (j - first)
        m0, rise0 = momentum_term(field, strength, q0, logarithmic)
        m1, rise1 = momentum_term(field, strength, q1, logarithmic)
        store(batch.momentum_terms, pair, m0)
        store(batch.momentum_terms, pair + WIDTH, m1)
        rise0, rise1 = rise0 * load(stored, at + pair), rise1 * load(stored, at + pair + WIDTH)
        rows = _push(batch.drift, j, rise0, q0, rise1, q1, rows)
    _recoil(batch.drift, i, rows)


@formula
def _add_forces(batch: Batch, field: Record, n: int, at: int, charged: bool) -> None:
    """Add what span n gives to dp/dt. Its stored g_ij start at `at`."""
    i, first, last, like = span(batch, n)
    r, d, stored, terms = batch.r, batch.d[int(like)], batch.gaussian, batch.momentum_terms
    slope, scale = get(field.slope, like), 1 / (4 * field.variance)
    contact = get(field.contact, like) - slope / scale
    charge = field.coulomb / (2 * field.overlap)  # in the unit of the other terms
    momentum_dependent = field.momentum_dependent
    r0, r1, rows = load(r, i), load(r, i + WIDTH), (zeros(r), zeros(r))
    d0, d1 = contact + load(d, i), contact + load(d, i + WIDTH)
    for j in blocks(first, last):
        dr0, dr1, pair = load(r, j) - r0, load(r, j) - r1, 2 * (j - first)
        g0, g1 = load(stored, at + pair), load(stored, at + pair + WIDTH)
        k0, k1 = d0 + load(d, j), d1 + load(d, j)
        if momentum_dependent:
            k0, k1 = k0 + load(terms, pair), k1 + load(terms, pair + WIDTH)
        if slope != 0:
            k0, k1 = fma(slope, dot(dr0, dr0), k0), fma(slope, dot(dr1, dr1), k1)
        k0, k1 = g0 * k0, g1 * k1
        if charged:
            k0 = fma(charge, repulsion(scale * dot(dr0, dr0), g0), k0)
            k1 = fma(charge, repulsion(scale * dot(dr1, dr1), g1), k1)
        rows = _push(batch.force, j, k0, dr0, k1, dr1, rows)
    _recoil(batch.force, i, rows)


@kernel
def evaluate(batch: Batch, field: Record) -> None:
    """Find the densities, dp/dt and dr/dt."""
    at = _find_densities(batch, field)
    for j in blocks(0, batch.stop):
        store(batch.force, j, 0.0)
        store(batch.drift, j, 0.0)
    for n in range(batch.span_count - 1, -1, -1):  # What was stored last is still in the cache.
        _, first, last, _ = span(batch, n)
        at -= 2 * (last - first)
        # Each call has a constant switch, so that its loop is compiled without a branch.
        if field.logarithmic:
            _add_drifts(batch, field, n, at, logarithmic=lanes.switch(True))
        elif field.momentum_dependent:
            _add_drifts(batch, field, n, at, logarithmic=lanes.switch(False))
        if n < batch.proton_spans:
            _add_forces(batch, field, n, at, charged=lanes.switch(True))
        else:
            _add_forces(batch, field, n, at, charged=lanes.switch(False))
    _scale(batch.force, batch.stop, field.overlap / (2 * field.variance))
    _scale(batch.drift, batch.stop, 2 * field.overlap)


@kernel
def begin_step(batch: Batch, field: Record) -> None:
    """Kick and drift."""
    dt = load(batch.dt, 0)
    trend = _TREND + _TREND_RISE / field.variance * dt * dt
    trend = lanes.where(load(batch.now, 0) > 0.0, trend, 0.0)
    store(batch.now, 0, load(batch.now, 0) + dt)
    for j in blocks(0, batch.stop):
        force = load(batch.force, j)
        p = load(batch.p, j) + 0.5 * dt * force
        r = load(batch.r, j) + p * (dt / energy(p))
        if field.momentum_dependent:
            drift = load(batch.drift, j)
            end_force = force + trend * (force - load(batch.last_force, j))
            end_drift = drift + trend * (drift - load(batch.last_drift, j))
            r, p = r + 0.5 * dt * (drift + end_drift), p + 0.5 * dt * end_force
            store(batch.predicted_force, j, end_force)
            store(batch.predicted_drift, j, end_drift)
            store(batch.last_force, j, force)
            store(batch.last_drift, j, drift)
        store(batch.r, j, r)
        store(batch.p, j, p)


@kernel
def end_step(batch: Batch, field: Record) -> None:
    """Kick with the new force."""
    dt = load(batch.dt, 0)
    for j in blocks(0, batch.stop):
        force = load(batch.force, j)
        if field.momentum_dependent:
            force -= load(batch.predicted_force, j)
            change = load(batch.drift, j) - load(batch.predicted_drift, j)
            store(batch.r, j, load(batch.r, j) + 0.5 * dt * change)
        store(batch.p, j, load(batch.p, j) + 0.5 * dt * force)
