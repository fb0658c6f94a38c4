"""The generator's kernels outside a collision: on a given state, and in a periodic box."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.jit import Record, entry
from impaqmd.report import Printable
from impaqmd.sim.base import batch as batches
from impaqmd.sim.base.batch import Batch, arrange
from impaqmd.sim.base.lanes import WIDTH, put
from impaqmd.sim.base.streams import Purpose, start
from impaqmd.sim.base.system import FIELD_SLOTS, SLOTS, System, allocate, read_state, write_state
from impaqmd.sim.setup.forces import FORCES, Force
from impaqmd.sim.transport import crosssections
from impaqmd.sim.transport.collisions import collide, set_courses
from impaqmd.sim.transport.meanfield import begin_step, evaluate
from impaqmd.sim.transport.skyrme import coefficients, potential_energy

Array = NDArray[np.float64]

_PADDING = 16  # The most lanes of any CPU. Each species is padded to a multiple of this at most.


@dataclass(frozen=True, repr=False)
class MeanField(Printable):
    """The potential energy and Hamilton's equations. Arrays have a row for each nucleon."""

    potential: float
    """U [MeV]."""
    dp_dt: Array
    dr_dt: Array
    density: Array
    """u, the interaction density over rho0."""


@dataclass(frozen=True, repr=False)
class Cascade(Printable):
    """What happened in a box."""

    attempts: Array
    """Collisions tried in each step, per fm/c."""
    collisions: Array
    """Those that were not blocked, per fm/c."""
    p: Array
    """The final momenta [MeV/c]."""


def mean_field(
    r: ArrayLike, p: ArrayLike, protons: int, force: Force, variance: float, *, double: bool = False
) -> MeanField:
    """The mean field of nucleons at `r` [fm] with `p` [MeV/c], each (nucleons, 3), protons first.

    `variance` is the packets' L [fm^2].
    """
    state = _state(r, p, protons, FIELD_SLOTS - 2 * _PADDING)
    batch, system = batches.allocate(double), allocate(double, 1)[0]
    potential = _evaluate(batch, system, coefficients(force, variance), protons, state)
    slots = WIDTH * np.r_[:protons, system["start"][1] : system["end"][1]]
    velocity = state[3:6] / np.sqrt(MASS**2 + (state[3:6] ** 2).sum(axis=0))
    return MeanField(
        potential=potential,
        dp_dt=batch["force"].T[slots].astype(float),
        dr_dt=velocity.T + batch["drift"].T[slots],
        density=batch["u"][slots].astype(float),
    )


def matter_potential(
    r: ArrayLike, p: ArrayLike, side: float, force: Force, variance: float, protons: int = 0
) -> float:
    """U [MeV] of matter in a periodic cube of `side` fm, without Coulomb.

    The other arguments are as in `mean_field`. Without `protons`, the matter is symmetric.
    """
    if not protons:  # One species with no isospin terms stands for equal numbers of both.
        force = replace(force, c_s=0.0, b_s=0.0, md_iso=0.0)
    state = _state(r, p, protons, FIELD_SLOTS - 2 * _PADDING, periodic=True)
    system = allocate(False, 1)[0]
    return _matter(system, coefficients(force, variance), protons, state, float(side))


def box_cascade(
    r: ArrayLike,
    p: ArrayLike,
    protons: int,
    *,
    side: float,
    cross_section: float,
    steps: int,
    dt: float = 1.0,
    blocking: bool = False,
    force: Force = FORCES["optical"],
    variance: float = 2.0,
    seed: int = 0,
) -> Cascade:
    """Collisions with no mean field, in a periodic cube of `side` fm.

    The `cross_section` [mb] is constant, and the `force` gives only its scheme of blocking. The
    other arguments are as in `mean_field`.
    """
    state = _state(r, p, protons, SLOTS, periodic=True)
    field = coefficients(FORCES["jqmd"], variance)  # any with no momentum dependence
    scattering = crosssections.tables(cross_section, force, variance, 1.0, blocking)
    counts = np.zeros((2, steps + 1))
    batch, systems = batches.allocate(False), allocate(False, WIDTH)
    side, dt = float(side), float(dt)
    try:
        _cascade(batch, systems, field, scattering, protons, state, side, dt, seed, counts)
    except OverflowError:
        raise InputError("too many collisions in one step: give a smaller dt") from None
    attempts, collisions = np.diff(counts) / dt
    return Cascade(attempts, collisions, state[3:6].T)


def _state(r: ArrayLike, p: ArrayLike, protons: int, room: int, *, periodic: bool = False) -> Array:
    r, p = np.asarray(r, float), np.asarray(p, float)
    if r.ndim != 2 or r.shape != p.shape or r.shape[1] != 3 or not 0 <= protons <= len(r) <= room:
        raise InputError(f"r and p must have shape (n, 3), with protons <= n <= {room}")
    if not np.isfinite([r, p]).all():
        raise InputError("r and p must be finite")
    if periodic and (protons % _PADDING or len(r) % _PADDING):  # padding would wrap into the box
        raise InputError(f"a box needs multiples of {_PADDING} protons and neutrons")
    return np.ascontiguousarray(np.c_[r, p].T)


@entry
def _evaluate(batch: Batch, system: System, field: Record, protons: int, state: Array) -> float:
    read_state(system, protons, state)
    arrange(batch, system)
    evaluate(batch, field)
    return potential_energy(system, field, None)


@entry
def _matter(system: System, field: Record, protons: int, state: Array, side: float) -> float:
    read_state(system, protons, state)
    return potential_energy(system, field, side)


@entry
def _cascade(
    batch: Batch,
    systems: NDArray[Any],
    field: Record,
    scattering: Record,
    protons: int,
    state: Array,
    side: float,
    dt: float,
    seed: int,
    counts: Array,
) -> None:
    """The box is the first lane; the clocks of the others stand still."""
    system = systems[0]
    read_state(system, protons, state)
    arrange(batch, system)
    put(batch.dt, 0, dt)
    put(batch.next_dt, 0, dt)
    start(system.stream, seed, 0, Purpose.COLLISIONS)
    for step in range(1, counts.shape[1]):
        begin_step(batch, field)
        set_courses(batch, systems)
        collide(batch, 0, system, field, scattering, side)
        counts[0, step], counts[1, step] = system.attempts, system.collisions
    write_state(system, state)
