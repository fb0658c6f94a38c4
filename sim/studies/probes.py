"""The generator's kernels outside a collision: on a given state, and in a periodic box."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.jit import entry
from impaqmd.sim.base.neighbours import find_windows
from impaqmd.sim.base.streams import Purpose, start
from impaqmd.sim.base.system import (
    FIELD_SLOTS,
    SLOTS,
    STATE,
    Record,
    System,
    allocate,
    clear,
    read_state,
    write_state,
)
from impaqmd.sim.setup.forces import FORCES, Force
from impaqmd.sim.transport import crosssections, meanfield
from impaqmd.sim.transport.collisions import collide
from impaqmd.sim.transport.encounters import Interval
from impaqmd.sim.transport.leapfrog import begin_step, evaluate, sort

Array = NDArray[np.float64]

_PADDING = 16


@dataclass(frozen=True)
class MeanField:
    """The potential energy and Hamilton's equations. Arrays have a row for each nucleon."""

    potential: float
    """U [MeV]."""
    dp_dt: Array
    dr_dt: Array
    density: Array
    """u, the interaction density over rho0."""


@dataclass(frozen=True)
class Cascade:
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
    system = allocate(double)
    potential = _evaluate(system, meanfield.coefficients(force, variance, double), protons, state)
    slots = np.r_[:protons, system["start"][1] : system["end"][1]]
    slots = slots[np.argsort(system["label"][slots])]
    velocity = state[3:6] / np.sqrt(MASS**2 + (state[3:6] ** 2).sum(axis=0))
    return MeanField(
        potential=potential,
        dp_dt=system["force"].T[slots].astype(float),
        dr_dt=velocity.T + system["drift"].T[slots],
        density=system["u"][slots].astype(float),
    )


def matter_potential(
    r: ArrayLike, p: ArrayLike, side: float, force: Force, variance: float
) -> float:
    """U [MeV] of symmetric matter in a periodic cube of `side` fm, without Coulomb.

    The other arguments are as in `mean_field`.
    """
    state = _state(r, p, 0, FIELD_SLOTS - 2 * _PADDING, periodic=True)
    # One uncharged species with no symmetry term stands for equal numbers of both.
    field = meanfield.coefficients(replace(force, c_s=0.0), variance, False)
    return _matter(allocate(False), field, state, float(side))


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
    variance: float = 2.0,
    seed: int = 0,
) -> Cascade:
    """Collisions with no mean field, in a periodic cube of `side` fm.

    The `cross_section` [mb] is constant. The other arguments are as in `mean_field`.
    """
    state = _state(r, p, protons, SLOTS, periodic=True)
    field = meanfield.coefficients(FORCES["jqmd"], variance, False)  # only its t_md = 0 is read
    scattering = crosssections.tables(cross_section, variance, blocking=blocking)
    counts = np.zeros((2, steps + 1))
    _cascade(
        allocate(False), field, scattering, protons, state, float(side), float(dt), seed, counts
    )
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
    state = np.empty((STATE, len(r)))
    state[:3], state[3:6], state[6] = r.T, p.T, -1 - np.arange(len(r))
    return state


@entry
def _evaluate(system: System, field: Record, protons: int, state: Array) -> float:
    clear(system, protons, state.shape[1] - protons)
    read_state(system, state)
    sort(system, field)
    evaluate(system, field)
    return meanfield.potential_energy(system, field)


@entry
def _matter(system: System, field: Record, state: Array, side: float) -> float:
    clear(system, 0, state.shape[1])
    read_state(system, state)
    find_windows(system, np.inf)
    meanfield.densities(system, field, side)
    meanfield.add_momentum_dependence(system, field)
    return meanfield.potential_energy(system, field)


@entry
def _cascade(
    system: System,
    field: Record,
    scattering: Record,
    protons: int,
    state: Array,
    side: float,
    dt: float,
    seed: int,
    counts: Array,
) -> None:
    clear(system, protons, state.shape[1] - protons)
    read_state(system, state)
    find_windows(system, np.inf)
    start(system.stream, seed, 0, Purpose.COLLISIONS)
    for step in range(1, counts.shape[1]):
        begin_step(system, field, dt)
        collide(system, field, scattering, Interval(0.0, dt / 2), side)
        counts[0, step], counts[1, step] = system.attempts, system.collisions
    write_state(system, state)
