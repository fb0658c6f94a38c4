"""Evaporation of nucleons and of nuclei up to oxygen (Weisskopf and Ewing, Phys. Rev. 57, 472).

A particle j leaves a daughter d with the kinetic energy e = V + x at the rate

    dGamma/dx = g mu e sigma(e) rho_d(X - x) / (pi^2 hbar^2 rho),    e sigma = pi R^2 c (x + beta),
    X = E* - S - V - J^2 / (2 I_touching).

The daughter's level density is exp(2 sqrt(a_d (X - x))), where a_d = a U(X) / X has the pairing of
`nuclides.py` in it. With s = 2 sqrt(a_d X), the integral over x is

    Gamma rho = g mu c R^2 / (pi hbar^2) * (P + 4 a_d beta Q) / (8 a_d^2),
    P = (2 s^2 - 6 s + 6) e^s + s^2 - 6,    Q = (s - 1) e^s + 1.

The inverse cross-sections are those of `barriers.py`. At the barrier the two parts touch and turn
as one body, with I_touching = I_d + mu R^2. The daughter keeps its share of J, and the share of the
orbit becomes kinetic energy. For a part with excited levels, g is the sum of (2 J + 1) exp(-E / T).
"""

import math
from typing import Any

import numpy as np

from impaqmd.constants import AMU, HBAR
from impaqmd.jit import formula, kernel
from impaqmd.sim.base.elementary import LOG2_E, exp2
from impaqmd.sim.base.lanes import blocks, load, maximum, minimum, sqrt, store, total
from impaqmd.sim.base.streams import Stream, uniform
from impaqmd.sim.base.system import Record
from impaqmd.sim.clusters.decay import barriers
from impaqmd.sim.clusters.decay.barriers import CHANNELS, PART_A, PART_Z
from impaqmd.sim.clusters.decay.levels import LEVELS
from impaqmd.sim.clusters.decay.nuclides import (
    CLOSED,
    LEVEL_DENSITY,
    MAX_A,
    PAIRING,
    RADIATES,
    Nucleus,
    Split,
    back_shift,
    energy_released,
    inertia,
    pick,
)
from impaqmd.sim.clusters.masses import MAX_N, MAX_Z, binding_energies

_MARGIN = 16
"""Rows and columns of closed channels before Z = 0 and N = 0 in the table of daughters."""
_ROW = MAX_N + 1 + _MARGIN
"""The length of a row of that table."""
_SMALLEST_S = 0.3
"""A channel closes here, just over its threshold: below, rounding would rule its width."""
_TRIES = 64
"""The most draws of a kinetic energy, so that the rejection ends whatever it is given."""
_TEMPERATURE_STEP = 0.125
"""The width [MeV] of the bins of T in which the parts' levels are summed."""
_TEMPERATURES = 64
"""The number of those bins. The last, at 8 MeV, serves for any hotter nucleus."""


def tabulate() -> dict[str, Any]:
    """The fields of `chain.tables` for evaporation. Most are indexed [parent's A, channel]."""
    binding = binding_energies()
    daughters = np.full((MAX_Z + 1 + _MARGIN, _ROW), -CLOSED, np.float32)
    daughters[_MARGIN:, _MARGIN:] = binding
    daughters[_MARGIN, _MARGIN + 2 :] = daughters[_MARGIN + 2 :, _MARGIN] = -CLOSED
    a = np.arange(MAX_A + 1)[:, None]
    rest = (a - PART_A).clip(1)
    orbit = AMU * PART_A * rest / (PART_A + rest) * barriers.radius(rest) ** 2 / HBAR**2
    levels = np.zeros((CHANNELS, max(map(len, LEVELS.values())), 2))
    for j, nuclide in enumerate(zip(PART_Z, PART_A, strict=True)):
        levels[j, : len(LEVELS[nuclide])] = LEVELS[nuclide]
    temperature = (np.arange(_TEMPERATURES) + 0.5)[:, None, None] * _TEMPERATURE_STEP
    population = levels[..., 1] * np.exp(-levels[..., 0] / temperature)
    single = {
        "part_binding": binding[PART_Z, PART_A - PART_Z],
        "orbit_inertia": orbit,
        "turning": 0.5 / (inertia(rest) + orbit),
        "daughter_gap": PAIRING / np.sqrt(rest),
        "daughter_evens": np.array(
            [2 - (z - PART_Z) % 2 - (n - PART_A + PART_Z) % 2 for z in (0, 1) for n in (0, 1)]
        ),
        "daughter_a": LEVEL_DENSITY * rest,
        "part_level": levels[..., 0],
        "part_population": population,
        "part_states": population.sum(axis=2),
    }
    return {name: value.astype(np.float32) for name, value in single.items()} | {
        "daughters": daughters.ravel(),
        "offset": _MARGIN * (_ROW + 1) - PART_Z * _ROW - (PART_A - PART_Z),
    }


def scratch() -> dict[str, Any]:
    """The fields of `chain.workspace` for evaporation."""
    lanes = {name: np.zeros(CHANNELS, np.float32) for name in ("width", "heat", "density")}
    return lanes | {"temperature_bin": np.int64(0)}


@kernel
def widths(tables: Record, work: Record, parent: Nucleus, entropy: float) -> float:
    """Fill each channel's `width` [MeV], `heat` (X) and `density` (a_d); return the whole width.

    `entropy` is the parent's 2 sqrt(a U).
    """
    z, a = parent.z, parent.a
    place = z * _ROW + a - z
    for j in range(CHANNELS):
        work.heat[j] = tables.daughters[np.uint64(place + tables.offset[j])]
    energy = parent.excitation - tables.binding[z, a - z]
    one = math.exp(-min(entropy, 50.0))  # in units of the parent's level density
    summed = 0.0
    temperature = entropy / (2 * LEVEL_DENSITY * a)
    work.temperature_bin = int(min(temperature / _TEMPERATURE_STEP, _TEMPERATURES - 1))
    evens = tables.daughter_evens[2 * (z % 2) + (a - z) % 2]
    states = tables.part_states[work.temperature_bin]
    for j in blocks(0, CHANNELS):
        heat = load(work.heat, j) + energy + load(tables.part_binding, j)
        heat -= barriers.heights(tables, z, a, j) + load(tables.turning[a], j) * parent.spin**2
        store(work.heat, j, heat)
        heat = maximum(heat, 1e-4)
        delta = load(tables.daughter_gap[a], j) * load(evens, j)
        a_d = load(tables.daughter_a[a], j) * maximum(back_shift(heat, delta) / heat, 1e-4)
        store(work.density, j, a_d)
        s = 2.0 * sqrt(a_d * heat)
        growth = exp2(minimum((s - entropy) * LOG2_E, 80.0))
        rising = ((2.0 * s - 6.0) * s + 6.0) * growth + (s * s - 6.0) * one
        flat = ((s - 1.0) * growth + one) * load(tables.beta[a], j)
        width = (rising + 4.0 * a_d * flat) / (8.0 * a_d * a_d) * barriers.areas(tables, z, a, j)
        is_open = minimum(maximum((s - _SMALLEST_S) * 1e6, 0.0), 1.0)
        width = maximum(width, 0.0) * is_open * load(states, j)
        store(work.width, j, width)
        summed += total(width)
    return summed


@formula
def _draw_energy(stream: Stream, heat: float, a_d: float, beta: float) -> float:
    """Draw x from (x + beta) exp(2 sqrt(a_d (X - x))), by rejection."""
    s = 2 * math.sqrt(a_d * heat)
    temperature = 2 * heat / s
    for _ in range(_TRIES):
        u, v = 1 - uniform(stream), 1 - uniform(stream)
        if s > 3:  # from the tangent to the exponent: (x + beta) exp(-x / T)
            linear = uniform(stream) * (temperature + beta) < temperature
            x = -temperature * math.log(u * v if linear else u)
            bound = s - x / temperature
        else:  # from x + beta alone
            linear = uniform(stream) * (0.5 * heat + beta) < 0.5 * heat
            x, bound = heat * (max(u, v) if linear else u), s
        if x < heat:
            loss = bound - 2 * math.sqrt(a_d * (heat - x))
            chance = uniform(stream)
            if chance < 1 - loss or chance < math.exp(-loss):
                return x
    return 0.5 * heat


@kernel
def emit(tables: Record, work: Record, stream: Stream, parent: Nucleus, target: float) -> Split:
    """Emit a particle. `target` is drawn evenly from zero to what `widths` has just returned."""
    j, _ = pick(work.width, CHANNELS, target)
    z, a, heat = PART_Z[j], PART_A[j], np.float64(work.heat[j])
    a_d, beta = np.float64(work.density[j]), np.float64(tables.beta[parent.a, j])
    level = 0.0
    if a > 4:
        population = tables.part_population[work.temperature_bin, j]
        target = uniform(stream) * tables.part_states[work.temperature_bin, j]
        level = np.float64(tables.part_level[j, pick(population, len(population), target)[0]])
        level = level if level < heat else 0.0
    x = _draw_energy(stream, heat - level, a_d, max(beta, 0.0))
    omega = 2 * tables.turning[parent.a, j] * parent.spin
    kinetic = barriers.height(tables, parent.z, parent.a, j) + x
    kinetic += 0.5 * tables.orbit_inertia[parent.a, j] * omega**2
    kinetic = min(kinetic, max(energy_released(tables, parent, z, a) - level, 0.0))
    part = Nucleus(z, a, level, RADIATES if level > 0 else 0.0)
    return Split(part, kinetic, omega * tables.inertia[parent.a - a])
