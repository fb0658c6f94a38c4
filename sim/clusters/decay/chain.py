"""The chain of decays that takes a hot nucleus to what a detector could see.

Nuclei wait on a stack. Each in turn either splits into parts that go back on the stack, or gives
its excitation to photons and is written out. A split makes every part lighter than its parent, so
a nucleus of A nucleons splits at most A - 1 times, and the chain ends.

A nucleus of A <= 16 breaks up in one step. A heavier one evaporates or fissions, or, if it is very
hot and the first of its chain, falls into many fragments.

Each stage's `tabulate` gives its fields of `tables`, and its `scratch` those of `workspace`.
Every split conserves energy and momentum relativistically. Photons take energy but no momentum.
"""

import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from impaqmd.errors import InputError
from impaqmd.jit import Record, entry, kernel, record
from impaqmd.sim.base.kinematics import boost, isotropic, total_energy, two_body_momentum
from impaqmd.sim.base.lanes import Triple, get, put, whole
from impaqmd.sim.base.streams import Purpose, Stream, start, uniform
from impaqmd.sim.clusters.decay import breakup, evaporation, fission, flight, nuclides
from impaqmd.sim.clusters.decay import multifragmentation as shattering
from impaqmd.sim.clusters.decay.nuclides import NO_SPLIT, Nucleus, Split, mass_of
from impaqmd.sim.clusters.masses import MAX_N, MAX_Z
from impaqmd.sim.setup.forces import Force


class Products(NamedTuple):
    """Rows of final nuclei and nucleons. `momentum` [MeV/c] has the shape (3, rows)."""

    a: NDArray[np.int16]
    z: NDArray[np.int16]
    momentum: NDArray[np.float64]


def empty_products(rows: int) -> Products:
    """Room for this number of them."""
    return Products(np.empty(rows, np.int16), np.empty(rows, np.int16), np.empty((3, rows)))


class Decays(NamedTuple):
    products: Products
    parent: NDArray[np.int64]  # The index of each product's.
    photons: NDArray[np.float64]  # The energy [MeV] that they took from each parent.


@cache
def _tabulated() -> dict[str, Any]:
    stages = (nuclides, evaporation, fission, breakup, shattering)
    return {name: x for stage in stages for name, x in stage.tabulate().items()}


@lru_cache(maxsize=2)
def tables(pairing: float) -> Record:
    """All that the decay looks up. The field `binding` is `masses.binding_energies()`."""
    return record(pairing=float(pairing), **_tabulated())


def workspace() -> Record:
    """The stack and the scratch space of one thread."""
    stages = (flight, evaporation, breakup, shattering)
    return record(**{name: x for stage in stages for name, x in stage.scratch().items()})


@kernel
def _choose_split(tables: Record, work: Record, stream: Stream, parent: Nucleus) -> Split:
    """The next split in two of a nucleus that is above its threshold, if it has one."""
    z, a = parent.z, parent.a
    heat = parent.excitation - nuclides.rotational_energy(tables, parent)
    entropy = nuclides.entropy_at(tables, parent, heat)
    fate = whole(tables.fate[z, a - z])
    if a > breakup.HEAVIEST and 0 < z < a:
        emitting = evaporation.widths(tables, work, parent, entropy)
        dividing = fission.width(tables, parent, entropy)
        target = (emitting + dividing) * uniform(stream)
        if target < emitting:
            return evaporation.emit(tables, work, stream, parent, target)
        if dividing > 0 or fate == nuclides.FISSIONS:
            return fission.divide(tables, stream, parent)
    split = evaporation.tunnel(tables, stream, parent, entropy) if 0 < z < a else NO_SPLIT
    if split.part.a == 0 and fate != nuclides.STAYS:
        return evaporation.shed(tables, stream, parent, fate)
    return split


@kernel
def _step(
    tables: Record, work: Record, stream: Stream, parent: Nucleus, p: Triple, row: int, fresh: bool
) -> int:
    """Put the parts of one decay on the stack from `row` on, and return the next free row.

    Only a `fresh` nucleus, the first of its chain, can multifragment.
    """
    z, a, excitation, spin = parent
    # No state lies under the yrast line. The levels of a light nucleus are summed over spin.
    if a <= breakup.HEAVIEST:
        spin = 0.0
    elif nuclides.rotational_energy(tables, parent) > excitation:
        spin = math.sqrt(2 * tables.inertia[a] * max(excitation, 0.0))
    parent, mass = Nucleus(z, a, excitation, spin), mass_of(tables, parent)
    end, kinetic = row, 0.0
    if a <= breakup.HEAVIEST:
        end, kinetic = breakup.break_up(tables, work, stream, parent, row)
    elif fresh:
        end, kinetic = shattering.fragment(tables, work, stream, parent)
    if end > row:
        flight.launch(work, row, end, kinetic, mass, p)
        return end
    part, kinetic, spin = _choose_split(tables, work, stream, parent)
    if part.a == 0:
        return row
    left = nuclides.energy_released(tables, parent, part.z, part.a) - part.excitation - kinetic
    rest_mass = flight.place(tables, work, row, Nucleus(z - part.z, a - part.a, left, spin))
    part_mass = flight.place(tables, work, row + 1, part)
    q = isotropic(stream) * two_body_momentum(kinetic, part_mass, rest_mass)
    q = boost(q, part_mass, p, mass)
    put(work.momentum, row, p - q)
    put(work.momentum, row + 1, q)
    return row + 2


@kernel
def decay(
    tables: Record, work: Record, stream: Stream, parent: Nucleus, p: Triple, out: Products, n: int
) -> tuple[int, float]:
    """Decay a nucleus of mass `ground_mass` + its excitation, and of momentum `p` [MeV/c].

    Its products, at most A, are written to `out` from row `n` on. Return the next free row, and
    the energy that photons took in the frame where the nucleus has `p`. That energy is negative
    where a nucleus outside the mass table was too cold to leave it unaided.
    """
    top, photons, a = whole(0), 0.0, parent.a
    while True:
        end = top
        limit = tables.threshold[parent.z, parent.a - parent.z]
        if parent.excitation > limit and parent.spin != nuclides.RADIATES:
            end = _step(tables, work, stream, parent, p, top, parent.a == a)
        if end == top:
            out.z[n], out.a[n] = parent.z, parent.a
            put(out.momentum, n, p)
            n += 1
            if parent.excitation != 0:
                mass = mass_of(tables, parent)
                photons += total_energy(mass, p) - total_energy(mass - parent.excitation, p)
        if end == 0:
            return n, photons
        top = end - 1
        parent = Nucleus(work.z[top], work.a[top], work.excitation[top], work.spin[top])
        p = get(work.momentum, top)


@entry
def _decay_each(
    tables: Record, work: Record, seed: int, nuclei: NDArray[np.float64], out: Products
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Decay the columns of `nuclei`. Return where each one's products end, and its photons."""
    count, n = nuclei.shape[1], whole(0)
    stream, ends, photons = np.empty(1, np.uint64), np.empty(count, np.int64), np.empty(count)
    for k in range(count):
        start(stream, seed, k, Purpose.DECAY.value)
        z, a, excitation, spin = nuclei[:4, k]
        parent, p = Nucleus(whole(z), whole(a), excitation, spin), get(nuclei[4:], k)
        n, photons[k] = decay(tables, work, stream, parent, p, out, n)
        ends[k] = n
    return ends, photons


def decay_all(
    z: ArrayLike,
    a: ArrayLike,
    excitation: ArrayLike,
    spin: ArrayLike = 0.0,
    momentum: ArrayLike = (0.0, 0.0, 0.0),
    seed: int = 1,
    pairing: float = Force.pairing,
) -> Decays:
    """Decay many nuclei, with `excitation` [MeV], `spin` [hbar] and `momentum` [MeV/c].

    The arguments broadcast to one row for each nucleus, and `momentum` to the shape (3, rows).
    Nucleus k draws the random numbers of event k. `pairing` [MeV] is the setting of `simulate`.

    Example:
        decays = decay_all(50, 112, np.full(1000, 112.0))
        neutrons = (decays.products.z == 0).sum() / 1000
    """
    columns = np.broadcast_arrays(z, a, excitation, spin, *np.asarray(momentum))
    given = np.array(columns, np.float64).reshape(len(columns), -1)
    if len(given) != 7 or not np.isfinite(given).all():
        raise InputError("nuclei to decay need finite numbers, and momenta of shape (3, rows)")
    charges, masses, heats, spins = given[:4]
    fits = (charges >= 0) & (charges <= MAX_Z) & (masses >= charges) & (masses - charges <= MAX_N)
    if not (fits & (masses > 0) & (charges % 1 == 0) & (masses % 1 == 0)).all():
        raise InputError(f"a nucleus needs A > 0, and whole Z up to {MAX_Z} and N up to {MAX_N}")
    if (heats < 0).any() or (spins < 0).any():
        raise InputError("excitation and spin cannot be negative")
    out = empty_products(int(masses.sum()))
    ends, photons = _decay_each(tables(pairing), workspace(), seed, given, out)
    parent = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
    return Decays(Products._make(x[..., : len(parent)].copy() for x in out), parent, photons)
