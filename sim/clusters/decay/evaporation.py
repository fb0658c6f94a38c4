"""Evaporation of nucleons and of nuclei up to oxygen (Weisskopf and Ewing, Phys. Rev. 57, 472).

A particle j leaves a daughter d with the kinetic energy e = V + x at the rate

    dGamma/dx = g mu e sigma(e) rho_d(X - x) / (pi^2 hbar^2 rho),    e sigma = pi R^2 c (x + beta),
    X = E* - S - V - J^2 / (2 I_touching).

The daughter's level density is exp(2 sqrt(a_d (X - x))), where a_d = a U(X) / X has the pairing of
`nuclides.py` in it. With s = 2 sqrt(a_d X), the integral over x is

    Gamma rho = g mu c R^2 / (pi hbar^2) * (P + 4 a_d beta Q) / (8 a_d^2),
    P = (2 s^2 - 6 s + 6) e^s + s^2 - 6,    Q = (s - 1) e^s + 1.

At the barrier the two parts touch and turn as one body, with I_touching = I_d + mu R^2. The
daughter keeps its share of J, and the share of the orbit becomes kinetic energy. For a part with
excited levels, g is the sum of (2 J + 1) exp(-E / T).

**The inverse cross-sections** are those of Dostrovsky, Fraenkel and Friedlander, Phys. Rev. 116,
683. Neutrons have V = 0, c = 0.76 + 2.2 A_d^(-1/3) and c beta = 2.12 A_d^(-2/3) - 0.05 MeV. Charged
particles have beta = 0 and V = k Z_j Z_d e^2 / R_c, where k < 1 stands for tunnelling. The values
of k and c, and the radii of Furihata's generalised evaporation model, are as Geant4 has them. Only
R_c for A_j <= 4 is ours: 1.45 A_d^(1/3) + 1.0 fm for protons, and 1.3 fm more for the others.

**Under every barrier**, a neutron, proton or alpha particle can still reach the daughter's ground
state. It competes with photons, whose width hardly changes along the chart:

    Gamma = P D / (2 pi),    P = exp(-4 eta [acos(sqrt(y)) - sqrt(y (1 - y))]),    y = e / V.

P is Gamow's chance to tunnel through a Coulomb barrier V, eta is Sommerfeld's parameter, and D is
the spacing of the parent's levels of one spin and parity, from Bethe's formula.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import AMU, E2, HBAR
from impaqmd.jit import Record, formula, kernel
from impaqmd.sim.base.elementary import LOG2_E, exp2
from impaqmd.sim.base.lanes import blocks, load, maximum, minimum, sqrt, store, total
from impaqmd.sim.base.streams import Stream, uniform
from impaqmd.sim.clusters.decay import nuclides
from impaqmd.sim.clusters.decay.levels import LEVELS
from impaqmd.sim.clusters.decay.nuclides import CLOSED, MAX_A, Nucleus, Split, energy_released
from impaqmd.sim.clusters.masses import MAX_N, MAX_Z, binding_energies

_ISOTOPES = [(1,), (1, 2, 3), (3, 4, 6), (6, 7, 8, 9), (7, 8, 9, 10, 11), (9, 10, 11, 12, 13)]
_ISOTOPES += [(11, 12, 13, 14), (13, 14, 15), (15, 16, 17, 18)]
"""For each Z from 0 to 8, the A of the particles that are emitted."""
_PARTS = [(z, a) for z, masses in enumerate(_ISOTOPES) for a in masses]
PART_Z = np.array([z for z, _ in _PARTS])
PART_A = np.array([a for _, a in _PARTS])
CHANNELS = len(_PARTS)  # There is one for each particle, and they fill a whole number of lanes.

_CHARGES = (10, 20, 30, 50, 70)  # The daughter's Z at which k, and c less 1, are listed below.
_K_PROTON = (0.42, 0.58, 0.68, 0.77, 0.80)
_K_ALPHA = (0.68, 0.82, 0.91, 0.97, 0.98)
_C_PROTON = (0.50, 0.28, 0.20, 0.15, 0.10)
_C_ALPHA = (0.10, 0.10, 0.10, 0.08, 0.06)
_MARGIN = 16  # Rows and columns of closed channels before Z = 0 and N = 0 among the daughters.
_ROW = MAX_N + 1 + _MARGIN  # The length of a row of that table.
_SMALLEST_S = 0.3  # A channel closes here: nearer its threshold, rounding would rule its width.
_TRIES = 64  # The most draws of a kinetic energy, so that the rejection ends whatever it is given.
_TEMPERATURE_STEP = 0.125  # The width [MeV] of the bins of T in which the parts' levels are summed.
_TEMPERATURES = 64  # The number of those bins. The last, at 8 MeV, serves for any hotter nucleus.
PHOTON_WIDTH = 1e-7  # A typical radiative width near the particle threshold [MeV].


def _by_size(nucleon: Any, light: Any, heavy: Any) -> NDArray[np.float64]:
    """For each channel, the value for nucleons, for A up to 4, or for heavier particles."""
    return np.where(PART_A == 1, nucleon, np.where(PART_A <= 4, light, heavy))


def _contact(rest: NDArray[np.int64]) -> NDArray[np.float64]:
    """The sum of the half-density radii [fm]."""
    d, j = np.cbrt(rest), np.cbrt(PART_A)
    return 1.12 * (d + j) - 0.86 * (1 / d + 1 / j)


def tabulate() -> dict[str, Any]:
    """The fields of `chain.tables` for evaporation. Most are indexed [parent's Z or A, channel]."""
    charge = (np.arange(MAX_Z + 1)[:, None] - PART_Z).clip(0)
    k_p, k_alpha, c_p, c_alpha = (
        np.interp(charge, _CHARGES, values) for values in (_K_PROTON, _K_ALPHA, _C_PROTON, _C_ALPHA)
    )
    hydrogen, helium = PART_Z == 1, (PART_Z == 2) & (PART_A <= 4)
    k = np.select([hydrogen, helium], [k_p + 0.06 * (PART_A - 1), k_alpha + 0.06 * (PART_A - 4)], 1)
    c = np.select([hydrogen, helium], [1 + c_p / PART_A, 1 + c_alpha * 4 / PART_A], 1)

    a = np.arange(MAX_A + 1)[:, None]
    rest = (a - PART_A).clip(1)
    d = np.cbrt(rest)
    c_neutron = np.where(PART_Z == 0, 0.76 + 2.2 / d, 1.0)
    radius = _by_size(1.5 * d, 1.5 * (d + np.cbrt(PART_A)), _contact(rest) + 2.85)  # R [fm]
    orbit = AMU * PART_A * rest / (PART_A + rest) * radius**2 / HBAR**2  # mu R^2 / hbar^2
    # Each pair counts once, under its lighter part. Two equal masses are met in either order.
    area = c_neutron * orbit / np.pi * (1 + np.sign(a - 2 * PART_A)) / 2

    binding = binding_energies()
    daughters = np.full((MAX_Z + 1 + _MARGIN, _ROW), -CLOSED, np.float32)
    daughters[_MARGIN:, _MARGIN:] = binding
    daughters[_MARGIN, _MARGIN + 2 :] = daughters[_MARGIN + 2 :, _MARGIN] = -CLOSED
    levels = np.zeros((CHANNELS, max(map(len, LEVELS.values())), 2))
    for j, nuclide in enumerate(zip(PART_Z, PART_A, strict=True)):
        levels[j, : len(LEVELS[nuclide])] = LEVELS[nuclide]
    temperature = (np.arange(_TEMPERATURES) + 0.5)[:, None, None] * _TEMPERATURE_STEP
    population = levels[..., 1] * np.exp(-levels[..., 0] / temperature)
    single = {
        "charges": k * PART_Z * charge * E2,
        "nearness": 1 / _by_size(1.45 * d + 1.0, 1.45 * d + 2.3, _contact(rest) + 3.75),
        "attraction": c,
        "area": area,
        "beta": np.where(PART_Z == 0, (2.12 / d**2 - 0.05).clip(0) / c_neutron, 0.0),
        "part_binding": binding[PART_Z, PART_A - PART_Z],
        "orbit_inertia": orbit,
        "turning": 0.5 / (nuclides.inertia(rest) + orbit),
        "daughter_gap": 1 / np.sqrt(rest),
        "daughter_evens": np.array(
            [2 - (z - PART_Z) % 2 - (n - PART_A + PART_Z) % 2 for z in (0, 1) for n in (0, 1)]
        ),
        "daughter_a": nuclides.LEVEL_DENSITY * rest,
        "part_level": levels[..., 0],
        "part_population": population,
        "part_states": population.sum(axis=2),
    }
    return {name: value.astype(np.float32) for name, value in single.items()} | {
        "daughters": daughters.ravel(),
        "offset": _MARGIN * (_ROW + 1) - PART_Z * _ROW - (PART_A - PART_Z),
    }


def scratch() -> dict[str, Any]:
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
    temperature = entropy / (2 * nuclides.LEVEL_DENSITY * a)
    work.temperature_bin = int(min(temperature / _TEMPERATURE_STEP, _TEMPERATURES - 1))
    evens = tables.daughter_evens[2 * (z % 2) + (a - z) % 2]
    states = tables.part_states[work.temperature_bin]
    for j in blocks(0, CHANNELS):
        heat = load(work.heat, j) + energy + load(tables.part_binding, j)
        barrier = load(tables.charges[z], j) * load(tables.nearness[a], j)
        heat -= barrier + load(tables.turning[a], j) * parent.spin**2
        store(work.heat, j, heat)
        heat = maximum(heat, 1e-4)
        delta = tables.pairing * load(tables.daughter_gap[a], j) * load(evens, j)
        a_d = load(tables.daughter_a[a], j) * maximum(nuclides.back_shift(heat, delta) / heat, 1e-4)
        store(work.density, j, a_d)
        s = 2.0 * sqrt(a_d * heat)
        growth = exp2(minimum((s - entropy) * LOG2_E, 80.0))
        rising = ((2.0 * s - 6.0) * s + 6.0) * growth + (s * s - 6.0) * one
        flat = ((s - 1.0) * growth + one) * load(tables.beta[a], j)
        area = load(tables.attraction[z], j) * load(tables.area[a], j)  # mu c R^2 / (pi hbar^2)
        width = (rising + 4.0 * a_d * flat) / (8.0 * a_d * a_d) * area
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
    j, _ = nuclides.pick(work.width[:], target)
    z, a, heat = PART_Z[j], PART_A[j], np.float64(work.heat[j])
    a_d, beta = np.float64(work.density[j]), np.float64(tables.beta[parent.a, j])
    level = 0.0
    if a > 4:
        population = tables.part_population[work.temperature_bin, j]
        target = uniform(stream) * tables.part_states[work.temperature_bin, j]
        state, _ = nuclides.pick(population, target)
        level = np.float64(tables.part_level[j, state])
        level = level if level < heat else 0.0
    x = _draw_energy(stream, heat - level, a_d, max(beta, 0.0))
    omega = 2 * tables.turning[parent.a, j] * parent.spin
    kinetic: float = np.float64(tables.charges[parent.z, j] * tables.nearness[parent.a, j]) + x
    kinetic += 0.5 * tables.orbit_inertia[parent.a, j] * omega**2
    kinetic = min(kinetic, max(energy_released(tables, parent, z, a) - level, 0.0))
    part = Nucleus(z, a, level, nuclides.RADIATES if level > 0 else 0.0)
    return Split(part, kinetic, omega * tables.inertia[parent.a - a])


@formula
def _penetrability(tables: Record, parent: Nucleus, z: int, a: int, energy: float) -> float:
    """Gamow's P, with the barrier at 1.5 (A_d^(1/3) + A_j^(1/3)) fm."""
    rest, charges = parent.a - a, z * (parent.z - z) * E2
    barrier = charges / (1.5 * (tables.cube_root[rest] + tables.cube_root[a]))
    if energy >= barrier:
        return 1.0
    y = energy / barrier
    eta = charges / HBAR * math.sqrt(AMU * a * rest / (2 * parent.a * energy))
    return math.exp(-4 * eta * (math.acos(math.sqrt(y)) - math.sqrt(y * (1 - y))))


@formula
def _spacing(tables: Record, a: int, entropy: float) -> float:
    """D [MeV] of the levels of spin 1/2 and one parity, where `entropy` is 2 sqrt(a U)."""
    s = max(entropy, 4.0)  # the formula fails for the first few levels
    temperature = s / (2 * nuclides.LEVEL_DENSITY * a)
    variance = tables.inertia[a] * temperature  # of the spin's projection
    return 12 * temperature * (s * variance) * math.sqrt(s * variance) * math.exp(-s)


@kernel
def tunnel(tables: Record, stream: Stream, parent: Nucleus, entropy: float) -> Split:
    """Emit a particle to the daughter's ground state, unless photons win."""
    chosen, summed = nuclides.NO_SPLIT, 0.0
    spinning = nuclides.rotational_energy(tables, parent)
    for z, a in ((0, 1), (1, 1), (2, 4)):
        if z <= parent.z and a - z <= parent.a - parent.z and a < parent.a:
            energy = energy_released(tables, parent, z, a) - spinning
            if energy > 0:
                chance = _penetrability(tables, parent, z, a, energy)
                summed += chance
                if uniform(stream) * summed < chance:
                    chosen = Split(Nucleus(z, a, 0.0, 0.0), energy, parent.spin)
    if summed > 0:
        width = summed * _spacing(tables, parent.a, entropy) / (2 * math.pi)
        if uniform(stream) * (width + PHOTON_WIDTH) < width:
            return chosen
    return nuclides.NO_SPLIT


@kernel
def shed(tables: Record, stream: Stream, parent: Nucleus, fate: int) -> Split:
    """Emit the particle that `fate` names, even where the energy does not suffice.

    The rest is then left with a negative excitation, so that the books still balance.
    """
    z, a = fate // 8, fate % 8
    energy = max(energy_released(tables, parent, z, a), 0.0)
    inside = 0.0
    if a == 2:  # two nucleons that leave together move apart with a share of the energy
        inside = energy * uniform(stream)
    elif parent.a > 2 and (parent.z == 0 or parent.z == parent.a):  # all have a share
        energy *= 1 - uniform(stream) ** (1 / (parent.a - 2))
    return Split(Nucleus(z, a, inside, 0.0), energy - inside, 0.0)
