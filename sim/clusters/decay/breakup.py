"""Fermi break-up: a light nucleus falls in one step into fragments in the states of `levels.py`.

A partition into n fragments has the weight of its phase space in a volume V (Fermi, Prog. Theor.
Phys. 5, 570; in the form of Bondorf et al., Phys. Rep. 257, 133):

    W = (prod g_i / G) [V / (2 pi hbar)^3]^(n - 1) (prod m_i / sum m_i)^(3/2)
        (2 pi)^(3 (n - 1) / 2) K^(3 n / 2 - 5 / 2) / Gamma(3 (n - 1) / 2),
    K = E* - S - sum E_i - E_C,
    E_C = (3/5) (e^2 / r0) (1 + kappa)^(-1/3) [Z^2 / A^(1/3) - sum Z_i^2 / A_i^(1/3)].

G is the number of ways to permute identical fragments, and V = kappa (4 pi / 3) r0^3 A. The
fragments leave with K + E_C. Each nucleus's partitions are listed once, in order of threshold.
"""

import math
from typing import Any

import numpy as np

from impaqmd.jit import Record, kernel
from impaqmd.sim.base.elementary import exp2, log2
from impaqmd.sim.base.lanes import WIDTH, blocks, largest, load, maximum, store, total, whole
from impaqmd.sim.base.streams import Stream, uniform
from impaqmd.sim.clusters.decay.flight import cells, draw_thermal_momenta, place, screened_coulomb
from impaqmd.sim.clusters.decay.levels import LEVELS, RESONANCES
from impaqmd.sim.clusters.decay.nuclides import CLOSED, RADIATES, Nucleus, pick
from impaqmd.sim.clusters.masses import binding_energies

HEAVIEST = 16  # The largest A that breaks up in this way.
RADIUS = 1.3  # r0 [fm] of a light nucleus.
_MOST_PARTITIONS = 4096  # Room for the partitions of one nucleus.
_PADDING = 16  # Entries after the last partition, so that whole lanes can be loaded.
_SUMS = ("a", "z", "energy", "log_weight", "n")  # What is summed over the states of a set.


def _multisets(a: Any, energy: Any, log_weight: Any, z: Any) -> dict[str, Any]:
    """Every set of the given states with at most `HEAVIEST` nucleons, and the sums over it.

    A set is its `last` state and the index of the `rest`, which is an earlier set, or -1.
    """
    states = np.arange(len(a))
    sets = {"a": a, "z": z, "energy": energy, "log_weight": log_weight, "last": states}
    sets |= {"rest": np.full_like(a, -1), "repeats": np.ones_like(a), "n": np.ones_like(a)}
    generations, first = [sets], 0
    while len(sets["a"]):
        fits = sets["a"][:, None] + a <= HEAVIEST
        old, new = np.nonzero((states <= sets["last"][:, None]) & fits)
        repeats = np.where(new == sets["last"][old], sets["repeats"][old] + 1, 1)
        grown = {name: sets[name][old] + generations[0][name][new] for name in _SUMS}
        grown["log_weight"] -= np.log(repeats)
        grown |= {"last": new, "rest": first + old, "repeats": repeats}
        first, sets = first + len(sets["a"]), grown
        generations.append(sets)
    return {name: np.concatenate([sets[name] for sets in generations]) for name in sets}


def tabulate() -> dict[str, Any]:
    states = [
        (*key, *level, RADIATES if table is LEVELS and level[0] else 0.0)
        for table in (LEVELS, RESONANCES)
        for key in table
        for level in table[key]
        if key[1] < HEAVIEST
    ]
    z, a, level, g, spin = map(np.array, zip(*states, strict=True))
    binding = binding_energies()
    energy = level - binding[z, a - z] - screened_coulomb(RADIUS, z, a)
    sets = _multisets(a, energy, np.log(g * a**1.5), z)

    a_0, z_0, n = sets["a"], sets["z"], sets["n"]
    threshold = sets["energy"] + binding[z_0, a_0 - z_0] + screened_coulomb(RADIUS, z_0, a_0)
    log_gamma = np.array([math.lgamma(1.5 * max(k - 1, 1)) for k in range(HEAVIEST + 1)])
    log_weight = sets["log_weight"] + (n - 1) * np.log(cells(RADIUS) * a_0) - log_gamma[n]
    parent = a_0 * (HEAVIEST + 1) + z_0
    order = np.lexsort((threshold, parent))
    order = order[n[order] > 1]
    columns = {
        "partition_threshold": threshold,
        "partition_log2": log_weight / math.log(2),
        "partition_power": 1.5 * n - 2.5,
    }
    padded = np.r_[order, order[:_PADDING]]
    return {name: column[padded].astype(np.float32) for name, column in columns.items()} | {
        "partitions": np.searchsorted(parent[order], np.arange((HEAVIEST + 1) ** 2 + 1)),
        "partition_set": order.astype(np.int32),
        "set_last": sets["last"].astype(np.int16),
        "set_rest": sets["rest"].astype(np.int32),
        "state_z": z,
        "state_a": a,
        "state_level": level,
        "state_spin": spin,
    }


def scratch() -> dict[str, Any]:
    return {
        "weight": np.zeros(_MOST_PARTITIONS + _PADDING, np.float32),
        "block_weight": np.zeros(_MOST_PARTITIONS // WIDTH, np.float32),
    }


@kernel
def _draw_partition(tables: Record, work: Record, stream: Stream, parent: Nucleus) -> int:
    """The index of a set of states, or -1 if the excitation is under every threshold."""
    key = parent.a * (HEAVIEST + 1) + parent.z
    first = low = tables.partitions[key]
    high = tables.partitions[key + 1]
    while low < high:  # bisect for the first closed partition
        middle = (low + high) // 2
        if tables.partition_threshold[middle] < parent.excitation:
            low = middle + 1
        else:
            high = middle
    count = low - first
    if count <= 1:
        return whole(tables.partition_set[first]) if count else -1
    for k in blocks(0, count):
        energy = maximum(parent.excitation - load(tables.partition_threshold, first + k), 1e-9)
        power = load(tables.partition_power, first + k) * log2(energy)
        store(work.weight, k, load(tables.partition_log2, first + k) + power)
    store(work.weight, count, -CLOSED)
    peak = load(work.weight, 0)
    for k in blocks(0, count):
        peak = maximum(peak, load(work.weight, k))
    scale, summed = largest(peak), 0.0
    for k in blocks(0, count):
        weight = exp2(load(work.weight, k) - scale)
        store(work.weight, k, weight)
        work.block_weight[k // WIDTH] = total(weight)
        summed += total(weight)
    block, target = pick(work.block_weight[: -(-count // WIDTH)], summed * uniform(stream))
    skip = block * WIDTH
    lane, _ = pick(work.weight[skip : min(skip + WIDTH, count)], target)
    return whole(tables.partition_set[first + skip + lane])


@kernel
def break_up(
    tables: Record, work: Record, stream: Stream, parent: Nucleus, first: int
) -> tuple[int, float]:
    """Put the fragments on the stack from row `first` on, with momenta yet to be scaled.

    Return the next free row, which is `first` if nothing is open, and their kinetic energy [MeV].
    """
    members = _draw_partition(tables, work, stream, parent)
    kinetic = parent.excitation - tables.binding[parent.z, parent.a - parent.z]
    row = first
    while members >= 0:  # each set points to an earlier one
        state = tables.set_last[members]
        z, a, level = tables.state_z[state], tables.state_a[state], tables.state_level[state]
        place(tables, work, row, Nucleus(z, a, level, tables.state_spin[state]))
        kinetic += tables.binding[z, a - z] - level
        row, members = row + 1, whole(tables.set_rest[members])
    if kinetic <= 0:  # a threshold in single precision can be a hair too low
        return first, 0.0
    draw_thermal_momenta(work, stream, first, row, 1.0)
    return row, kinetic
