"""Statistical multifragmentation (Bondorf et al., Phys. Rep. 257, 133), on our table of masses.

The nucleus swells to 1 + kappa times its volume V0, and falls into M fragments at a temperature T:

    E* - B_0 - E_rot = (3/2) (M - 1) T + sum (E_i(T) - B_i) + E_C,
    E_C = (3/5) (e^2 / r0) (1 + kappa)^(-1/3) [Z_0^2 / A_0^(1/3) - sum Z_i^2 / A_i^(1/3)].

Fragments with A > 4 are hot drops, whose heat E_i and entropy follow from the free energy

    F_i = -T^2 A / eps0 + (beta(T) - beta0) A^(2/3),
    beta(T) = beta0 [(Tc^2 - T^2) / (Tc^2 + T^2)]^(5/4).

A partition has the weight exp(S) at the given energy. It is drawn in three steps.

1. At a trial temperature T and a potential nu for charge, one fragment has the partition function

       w(A, Z) = g kappa V0 (m A T / (2 pi hbar^2))^(3/2) exp[(B + C Z^2 / A^(1/3) - F + nu Z) / T],

   where C is the factor before the bracket of E_C. With w(k) summed over Z, k nucleons have
   Q(A) = sum_k k w(k) Q(A - k) / A (Chase and Mekjian, Phys. Rev. C 52, R2339). T and nu are
   adjusted until the mean energy and charge are nearly the nucleus's.
2. Masses are drawn from the terms of that sum, and charges from w. The heaviest fragment takes the
   charge that is left, and the draw is kept with the chance that it would have had that charge.
3. The partition's own temperature T' balances the energy E. The draw is kept with the chance
   exp[S(T') - S(T) - (E - E(T)) / T].

The two rejections turn the trial ensemble into the one of fixed Z and E, whatever T and nu were.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from impaqmd.jit import Record, formula, kernel
from impaqmd.sim.base.elementary import LOG2_E, exp2
from impaqmd.sim.base.lanes import blocks, components, largest, load, store, total, triple, whole
from impaqmd.sim.base.streams import Stream, uniform
from impaqmd.sim.clusters.decay.flight import KAPPA, RADIUS, cells, place, repel, screened_coulomb
from impaqmd.sim.clusters.decay.levels import LEVELS
from impaqmd.sim.clusters.decay.nuclides import CLOSED, MAX_A, Nucleus, pick, rotational_energy
from impaqmd.sim.clusters.masses import MAX_Z, binding_energies, chart

ONSET = (3.0, 4.0)  # Between these thermal energies [MeV/u] the chance to swell goes from 0 to 1.
ONSET_MASS = 200  # Under this A they rise as A^(-1/3), since a lighter nucleus holds more heat.
EPSILON = 16.0  # eps0 = A / a [MeV]. It and the next two are Bondorf's.
SURFACE = 18.0  # beta0, the surface energy of a cold drop [MeV].
CRITICAL = 18.0  # Tc, the temperature at which the surface tension vanishes [MeV].
_HOTTEST = 14.0  # MeV: a fragment stops heating here. Nearer Tc, a small drop's E_i would fall.
_CELLS = cells(RADIUS)
_WINDOW = 16  # The charges that a fragment of one mass can have, around the Z / A of the whole.
_ADJUSTMENTS = 12  # The most steps for T and nu. Poor values only cost more rejections.
_TRIALS = 2000  # The most partitions drawn, after which the nucleus stays whole and evaporates.
_NEAR_ENOUGH = 0.8  # How far the trial ensemble's means may miss, in squared standard deviations.


class _Drop(NamedTuple):
    """A hot drop's heat [MeV] and entropy, as the factors of A and of A^(2/3)."""

    volume_heat: float
    surface_heat: float
    volume_entropy: float
    surface_entropy: float


class _Partition(NamedTuple):
    """The fragments' number and cold energy [MeV], and the hot ones' sums of A and of A^(2/3)."""

    size: int
    cold: float
    volume: float
    surface: float


def tabulate() -> dict[str, Any]:
    """The fields of `chain.tables` for this stage. `gain[A, Z]` is B + C Z^2 / A^(1/3)."""
    z, n = chart()
    gain = np.full((MAX_A + 1, MAX_Z + _WINDOW), -CLOSED)
    values = binding_energies() + screened_coulomb(RADIUS, z, (z + n).clip(1))
    gain[z + n, z] = np.where((z > 0) & (n > 0) & (z + n > 4), values, -CLOSED)
    states = np.ones(MAX_A + 1)
    for (charge, mass), levels in LEVELS.items():
        if mass <= 4:
            gain[mass, charge], states[mass] = values[charge, mass - charge], levels[0][1]
    a = np.arange(MAX_A + 1)
    return {
        "gain": gain.astype(np.float32),
        "log_states": np.log(states * a.clip(1) ** 1.5),
        "onset": np.cbrt(ONSET_MASS / a.clip(1, ONSET_MASS)),
        "log_mass": np.log(a.clip(1)),
        "hot_volume": np.where(a > 4, a, 0.0),
        "hot_surface": np.where(a > 4, a ** (2 / 3), 0.0),
        "window": np.arange(_WINDOW, dtype=np.float32),
    }


def scratch() -> dict[str, Any]:
    """The fields of `chain.workspace` for multifragmentation, indexed by a fragment's mass."""
    names = ("log_w", "kw", "q", "mean_z", "variance_z", "mean_gain", "charge_sum")
    return {name: np.zeros(MAX_A + 1) for name in names} | {
        "lowest_z": np.zeros(MAX_A + 1, np.int64),
        "charge_weight": np.zeros((MAX_A + 1, _WINDOW), np.float32),
    }


@kernel
def _hot_drop(temperature: float) -> _Drop:
    t = min(temperature, _HOTTEST)
    inverse = 1 / (CRITICAL**2 + t * t)
    ratio = (CRITICAL**2 - t * t) * inverse
    tension = SURFACE * math.sqrt(math.sqrt(ratio))
    entropy = 5 * tension * t * (CRITICAL * inverse) ** 2
    return _Drop(t * t / EPSILON, tension * ratio - SURFACE + t * entropy, 2 * t / EPSILON, entropy)


@formula
def _heat(drop: _Drop, volume: float, surface: float) -> float:
    return drop.volume_heat * volume + drop.surface_heat * surface


@formula
def _entropy(drop: _Drop, volume: float, surface: float) -> float:
    return drop.volume_entropy * volume + drop.surface_entropy * surface


@kernel
def _weigh(tables: Record, work: Record, a: int, t: float, nu: float) -> None:
    """Fill the weights w at temperature `t`, and the moments of each mass's charge."""
    drop, log_cells = _hot_drop(t), math.log(_CELLS * a * t * math.sqrt(t))
    for k in range(1, a + 1):
        low, weights, peak = work.lowest_z[k], work.charge_weight[k], -2 * CLOSED
        for j in blocks(0, _WINDOW):
            peak = max(peak, largest(load(tables.gain[k], low + j) + nu * load(tables.window, j)))
        summed = first = second = gain = 0.0
        for j in blocks(0, _WINDOW):
            gains, step = load(tables.gain[k], low + j), load(tables.window, j)
            weight = exp2((gains + nu * step - peak) * (LOG2_E / t))
            store(weights, j, weight)
            summed += total(weight)
            first += total(weight * step)
            second += total(weight * step * step)
            gain += total(weight * gains)
        work.charge_sum[k], work.mean_gain[k] = summed, gain / summed
        work.mean_z[k] = low + first / summed
        work.variance_z[k] = second / summed - (first / summed) ** 2
        volume, surface = tables.hot_volume[k], tables.hot_surface[k]
        energy = peak + nu * low - _heat(drop, volume, surface)
        entropy = _entropy(drop, volume, surface)
        work.log_w[k] = log_cells + tables.log_states[k] + energy / t + entropy


@kernel
def _sum_partitions(tables: Record, work: Record, a: int) -> None:
    """Fill k w(k), and Q backwards: `work.q[k]` is Q(A - k), so that sums run forwards."""
    # A factor exp(-mu k) changes no chance. This one keeps k w near A at most, and Q finite.
    mu, log_a = -CLOSED, math.log(a)
    for k in range(1, a + 1):
        mu = max(mu, (work.log_w[k] + tables.log_mass[k] - log_a) / k)
    for k in range(1, a + 1):
        work.kw[k] = k * work.charge_sum[k] * math.exp(max(work.log_w[k] - mu * k, -200.0))
    work.q[a] = 1.0
    for size in range(1, a + 1):
        summed, q = 0.0, work.q[a - size :]
        for k in range(2, size + 1):
            summed += work.kw[np.uint64(k)] * q[np.uint64(k)]
        q[0] = (summed + work.kw[1] * q[1]) / size


@kernel
def _adjust_ensemble(
    tables: Record, work: Record, z: int, a: int, energy: float, heat: float
) -> float:
    """Leave the trial ensemble in `work`, and return its T. `heat` is E* / A, for a first guess.

    This is Newton's method for the means of Z and of H = E - nu Z. Their slopes in T and nu are
    their covariances, taken as those of independent fragments whose masses sum to A.
    """
    for k in range(1, a + 1):
        work.lowest_z[k] = max(int(k * z / a + 0.5) - _WINDOW // 2, 0)
    t = max(4.0 + 0.23 * heat, 1.5 + 0.5 * heat, 1.3 * heat - 9.5)
    nu = (60 + 2 * t) * (2 * z / a - 1) + 1.0
    for attempt in range(_ADJUSTMENTS):
        _weigh(tables, work, a, t, nu)
        _sum_partitions(tables, work, a)
        drop = _hot_drop(t)
        means = with_mass = squares = triple(0.0, 0.0, 0.0)  # for A, Z and H
        cross = 0.0
        for k in range(1, a + 1):
            number = work.kw[k] * work.q[k] / (k * work.q[0])
            inside = _heat(drop, tables.hot_volume[k], tables.hot_surface[k])
            h = 1.5 * t + inside - work.mean_gain[k] - nu * work.mean_z[k]
            x = triple(k, work.mean_z[k], h)
            means += x * number
            with_mass += x * (number * k)
            own = triple(0.0, work.variance_z[k], t * (1.5 * t + 2 * inside))
            squares += (x * x + own) * number
            cross += work.mean_z[k] * h * number
        aa, az, ah = components(with_mass)
        _, zz, hh = components(squares - with_mass * with_mass * (1 / aa))
        zz, zh = zz + 0.5, cross - az * ah / aa
        _, mean_z, mean_h = components(means)
        dz, dh = z - mean_z, energy - nu * z - (mean_h - 1.5 * t)
        determinant = zz * hh - zh * zh
        along_z, along_h = (hh * dz - zh * dh) / determinant, (zz * dh - zh * dz) / determinant
        if attempt == _ADJUSTMENTS - 1 or not along_z * dz + along_h * dh > _NEAR_ENOUGH:
            break
        damping = 1 / max(1.0, abs(along_z), 4 * t * abs(along_h))
        nu += damping * t * along_z
        t += damping * t * t * along_h
    return t


@kernel
def _draw_partition(tables: Record, work: Record, stream: Stream, z: int, a: int) -> _Partition:
    """Put trial masses and charges on the stack, the heaviest first. The size is 0 if rejected."""
    size = taken = heaviest = whole(0)
    while taken < a:
        target, k = uniform(stream) * (a - taken) * work.q[taken], 1
        while taken + k < a:
            target -= work.kw[k] * work.q[taken + k]
            if target < 0:
                break
            k += 1
        work.a[size] = k
        if k > work.a[heaviest]:
            heaviest = size
        size, taken = size + 1, taken + k
    work.a[0], work.a[heaviest] = work.a[heaviest], work.a[0]
    for row in range(1, size):
        k = work.a[row]
        step, _ = pick(work.charge_weight[k], uniform(stream) * work.charge_sum[k])
        work.z[row] = work.lowest_z[k] + step
        z -= work.z[row]
    work.z[0], k = z, work.a[0]
    step = z - work.lowest_z[k]
    weights = work.charge_weight[k]
    if not (0 <= step < _WINDOW and uniform(stream) * work.charge_sum[k] < weights[step]):
        return _Partition(0, 0.0, 0.0, 0.0)
    cold = volume = surface = 0.0
    for row in range(size):
        k = work.a[row]
        cold -= tables.gain[k, work.z[row]]
        volume += tables.hot_volume[k]
        surface += tables.hot_surface[k]
    return _Partition(size, cold, volume, surface)


@kernel
def _thermal_energy(partition: _Partition, t: float) -> float:
    """The partition's energy of motion and of heat [MeV]."""
    return 1.5 * (partition.size - 1) * t + _heat(_hot_drop(t), partition.volume, partition.surface)


@kernel
def _own_temperature(stream: Stream, partition: _Partition, energy: float, trial: float) -> float:
    """The temperature at which the partition has `energy`, or 0 if it is rejected."""
    heat = energy - partition.cold
    if heat <= 0:
        return 0.0
    t = trial
    for _ in range(10):  # the heat grows as T to a power near 1 or 2, so this converges
        t *= (heat / _thermal_energy(partition, t)) ** 0.625
    size, _, volume, surface = partition
    gained = _entropy(_hot_drop(t), volume, surface) - _entropy(_hot_drop(trial), volume, surface)
    excess = heat - _thermal_energy(partition, trial)
    gained += 1.5 * (size - 1) * math.log(t / trial) - excess / trial
    return t if uniform(stream) < math.exp(gained) else 0.0


@kernel
def fragment(tables: Record, work: Record, stream: Stream, parent: Nucleus) -> tuple[int, float]:
    """Put the fragments on the empty stack, with momenta yet to be scaled.

    Return their number and their kinetic energy [MeV]. The number is 0 if the nucleus stays whole.
    """
    z, a, excitation, spin = parent
    heat = (excitation - rotational_energy(tables, parent)) / a
    onset = (ONSET[0] + (ONSET[1] - ONSET[0]) * uniform(stream)) * tables.onset[a]
    if heat < onset or z == 0 or z == a:
        return 0, 0.0
    omega = spin / (tables.inertia[a] * (1 + KAPPA) ** (2 / 3))
    energy = excitation - 0.5 * spin * omega - tables.gain[a, z]
    trial = _adjust_ensemble(tables, work, z, a, energy, heat)
    size, t = 0, 0.0
    for _ in range(_TRIALS):
        partition = _draw_partition(tables, work, stream, z, a)
        if partition.size > 0:
            size, t = partition.size, _own_temperature(stream, partition, energy, trial)
            if t > 0:
                break
    if t == 0 or size == 1:
        return 0, 0.0
    drop, kinetic = _hot_drop(t), excitation - tables.binding[z, a - z]
    for row in range(size):
        z, a = work.z[row], work.a[row]
        spin = omega * tables.inertia[a] if a > 4 else 0.0
        inside = _heat(drop, tables.hot_volume[a], tables.hot_surface[a]) + 0.5 * spin * omega
        place(tables, work, row, Nucleus(z, a, inside, spin))
        kinetic += tables.binding[z, a - z] - inside
    if kinetic <= 0:
        return 0, 0.0
    repel(tables, work, stream, size, parent.a, t, omega)
    return size, kinetic
