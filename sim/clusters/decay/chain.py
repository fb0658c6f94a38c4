"""The chain of decays that takes a hot nucleus to what a detector could see.

Nuclei wait on a stack. Each in turn either splits into parts that go back on the stack, or gives
its excitation to photons and is written out. A split makes every part lighter than its parent, so
a nucleus of A nucleons splits at most A - 1 times, and the chain ends.

Every split conserves energy and momentum relativistically. Photons take energy but no momentum.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from impaqmd.errors import InputError
from impaqmd.jit import entry, formula, kernel
from impaqmd.sim.base.kinematics import boost, isotropic, total_energy, two_body_momentum
from impaqmd.sim.base.lanes import Triple, get, put
from impaqmd.sim.base.streams import Purpose, Stream, start, uniform
from impaqmd.sim.base.system import Record, record
from impaqmd.sim.clusters.decay import barriers, evaporation, nuclides, threshold
from impaqmd.sim.clusters.decay.barriers import CHANNELS
from impaqmd.sim.clusters.decay.nuclides import (
    LEVEL_DENSITY,
    MAX_A,
    STAYS,
    Nucleus,
    Split,
    no_split,
    released,
    rotation,
)
from impaqmd.sim.clusters.masses import MAX_N, MAX_Z, ground_mass


class Products(NamedTuple):
    """Rows of final nuclei and nucleons. `momentum` [MeV/c] has the shape (3, rows)."""

    a: NDArray[np.int16]
    z: NDArray[np.int16]
    momentum: NDArray[np.float64]


class Decays(NamedTuple):
    """What `decay_all` gives: the `products`, the index of each one's `parent`, and `photons`.

    `photons` is the energy [MeV] that they took from each parent.
    """

    products: Products
    parent: NDArray[np.int64]
    photons: NDArray[np.float64]


@cache
def tables() -> Record:
    """All that the decay looks up. The field `binding` is `masses.binding_energies()`."""
    stages = (nuclides, barriers, evaporation)
    return record(**{name: x for stage in stages for name, x in stage.tabulate().items()})


def workspace() -> Record:
    """The stack and the scratch space of one thread."""
    return record(
        z=np.zeros(MAX_A, np.int64),
        a=np.zeros(MAX_A, np.int64),
        excitation=np.zeros(MAX_A),
        spin=np.zeros(MAX_A),
        momentum=np.zeros((3, MAX_A)),
        width=np.zeros(CHANNELS, np.float32),
        heat=np.zeros(CHANNELS, np.float32),
    )


@formula
def _push(work: Record, top: int, nucleus: Nucleus, momentum: Triple) -> None:
    work.z[top], work.a[top], work.excitation[top], work.spin[top] = nucleus
    put(work.momentum, top, momentum)


@formula
def _mass(tables: Record, nucleus: Nucleus) -> float:
    return ground_mass(tables.binding, nucleus.z, nucleus.a) + nucleus.excitation


@formula
def _choose(tables: Record, work: Record, stream: Stream, nucleus: Nucleus) -> Split:
    """The next split of a nucleus that is above its threshold."""
    z, a, excitation, spin = nucleus
    # No state lies under the yrast line.
    spin = min(spin, math.sqrt(2 * tables.inertia[a] * max(excitation, 0.0)))
    parent = Nucleus(z, a, excitation, spin)
    heat = excitation - rotation(tables, parent) - tables.pairing[z, a - z]
    entropy = 2 * math.sqrt(LEVEL_DENSITY * a * max(heat, 0.0))
    split = no_split()
    if 0 < z < a:
        width = evaporation.widths(tables, work, parent, entropy)
        if width > 0:
            return evaporation.emit(tables, work, stream, parent, width * uniform(stream))
        split = threshold.tunnel(tables, stream, parent, entropy)
    fate = np.int64(tables.fate[z, a - z])
    if split.part.a == 0 and fate != STAYS:
        return threshold.shed(
            tables, stream, parent, fate if fate > 0 else (9 if 2.6 * z > a else 1)
        )
    return split


@kernel
def decay(
    tables: Record,
    work: Record,
    stream: Stream,
    z: int,
    a: int,
    excitation: float,
    spin: float,
    momentum: Triple,
    out: Products,
    n: int,
) -> tuple[int, float]:
    """Decay a nucleus of mass `ground_mass` + `excitation` [MeV] and of `spin` [hbar].

    Its products, at most `a`, are written to `out` from row `n` on. Return the next free row, and
    the energy that photons took in the frame where the nucleus has `momentum` [MeV/c]. That energy
    is negative where a nucleus outside the mass table was too cold to leave it unaided.
    """
    _push(work, 0, Nucleus(np.int64(z), np.int64(a), float(excitation), float(spin)), momentum)
    top, photons = 1, 0.0
    while top > 0:
        top -= 1
        parent = Nucleus(work.z[top], work.a[top], work.excitation[top], work.spin[top])
        p, mass = get(work.momentum, top), _mass(tables, parent)
        split = no_split()
        if parent.excitation > tables.threshold[parent.z, parent.a - parent.z]:
            split = _choose(tables, work, stream, parent)
        part = split.part
        if part.a == 0:
            out.z[n], out.a[n] = parent.z, parent.a
            put(out.momentum, n, p)
            n += 1
            if parent.excitation != 0:
                photons += total_energy(mass, p) - total_energy(mass - parent.excitation, p)
            continue
        left = released(tables, parent, part.z, part.a) - part.excitation - split.kinetic
        rest = Nucleus(parent.z - part.z, parent.a - part.a, left, split.spin)
        part_mass = _mass(tables, part)
        q = isotropic(stream) * two_body_momentum(split.kinetic, part_mass, _mass(tables, rest))
        q = boost(q, part_mass, p, mass)
        _push(work, top, rest, p - q)
        _push(work, top + 1, part, q)
        top += 2
    return n, photons


@entry
def _decay_each(
    tables: Record,
    work: Record,
    seed: int,
    nuclei: Products,
    excitation: NDArray[np.float64],
    spin: NDArray[np.float64],
    out: Products,
    stream: Stream,
    ends: NDArray[np.int64],
    photons: NDArray[np.float64],
) -> None:
    n = np.int64(0)
    for k in range(len(ends)):
        start(stream, seed, k, Purpose.DECAY.value)
        z, a, p = np.int64(nuclei.z[k]), np.int64(nuclei.a[k]), get(nuclei.momentum, k)
        n, photons[k] = decay(tables, work, stream, z, a, excitation[k], spin[k], p, out, n)
        ends[k] = n


def decay_all(
    z: ArrayLike,
    a: ArrayLike,
    excitation: ArrayLike,
    spin: ArrayLike = 0.0,
    momentum: ArrayLike = (0.0, 0.0, 0.0),
    seed: int = 1,
) -> Decays:
    """Decay many nuclei, with `excitation` [MeV], `spin` [hbar] and `momentum` [MeV/c].

    The arguments broadcast to one row for each nucleus, and `momentum` to the shape (3, rows).
    Nucleus k draws the random numbers of event k.

    Example:
        decays = decay_all(50, 112, np.full(1000, 112.0))
        neutrons = (decays.products.z == 0).sum() / 1000
    """
    columns = np.broadcast_arrays(z, a, excitation, spin, *np.asarray(momentum))
    given = np.array(columns, np.float64).reshape(len(columns), -1)
    if len(given) != 7 or not np.isfinite(given).all():
        raise InputError("nuclei to decay need finite numbers, and momenta of shape (3, rows)")
    protons, neutrons = given[0], given[1] - given[0]
    fits = (protons >= 0) & (protons <= MAX_Z) & (neutrons >= 0) & (neutrons <= MAX_N)
    if not (fits & (given[1] > 0)).all() or (given[:2] % 1).any():
        raise InputError(f"a nucleus needs A > 0, and whole Z up to {MAX_Z} and N up to {MAX_N}")
    if (given[2:4] < 0).any():
        raise InputError("excitation and spin cannot be negative")
    nuclei = Products(given[1].astype(np.int16), given[0].astype(np.int16), given[4:])
    rows, count = int(given[1].sum()), given.shape[1]
    out = Products(np.empty(rows, np.int16), np.empty(rows, np.int16), np.empty((3, rows)))
    stream, ends, photons = np.empty(1, np.uint64), np.empty(count, np.int64), np.empty(count)
    _decay_each(tables(), workspace(), seed, nuclei, given[2], given[3], out, stream, ends, photons)
    parent = np.repeat(np.arange(count), np.diff(ends, prepend=0))
    return Decays(Products(*(column[..., : len(parent)].copy() for column in out)), parent, photons)
