"""The event generator as Python sees it: events by number, as fragments or as histories."""

import math
import threading
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from impaqmd.errors import InputError
from impaqmd.nuclide import sharp_radius
from impaqmd.sim.base import system
from impaqmd.sim.base.fragments import Fragments
from impaqmd.sim.clusters import spanning_tree
from impaqmd.sim.events import event
from impaqmd.sim.initial import approach, nucleus
from impaqmd.sim.setup.beam import Beam
from impaqmd.sim.setup.model import Model
from impaqmd.sim.setup.steps import time_steps
from impaqmd.sim.transport import crosssections, meanfield

MOMENTUM_UNIT = 263.0
"""P_0 of the phase-space distance [MeV/c]."""
PERTURBATION = 4e-8
"""The phase-space distance that a perturbative event can have, at most, from the common one."""


@dataclass(frozen=True)
class History:
    """Events at chosen times.

    Nucleons keep their place: the projectile's protons, the target's, and then their neutrons.
    """

    times: NDArray[np.float64]
    """The ends of the steps nearest to the times asked for [fm/c]."""
    r: NDArray[np.float64]
    """Shape (events, times, nucleons, 3), in fm."""
    p: NDArray[np.float64]
    """The same shape, in MeV/c."""
    energy: NDArray[np.float64]
    """H without the rest masses, shape (events, times), in MeV."""
    attempts: NDArray[np.int64]
    """Collisions tried so far, shape (events, times)."""
    collisions: NDArray[np.int64]
    """Those of them that were not blocked."""
    fragments: Fragments
    """At the final time."""


class Generator:
    """Makes event k from the beam, the model, the seed and k alone. Threads may share one.

    Example:
        >>> beam = Beam.named("40Ca", "40Ca", 100)
        >>> history = Generator(beam, Model(), seed=1).history(range(10), 2.0, times=[0, 200])
        >>> drift = history.energy[:, 1] - history.energy[:, 0]
    """

    def __init__(self, beam: Beam, model: Model, seed: int) -> None:
        self.beam, self.model = beam, model.resolved(beam)
        self.nucleons = beam.projectile.a + beam.target.a
        self.length_unit = sharp_radius(self.nucleons)
        """R_0 of the phase-space distance [fm]."""
        self._double = self.model.precision == "double"
        self._threads = threading.local()
        force = self.model.parameters
        variance = force.variance(beam.projectile.a, beam.target.a)
        nudge = PERTURBATION / math.sqrt(6 * self.nucleons) * (self.model.init == "perturbative")
        self._setup = event.Setup(
            projectile=nucleus.recipe(beam.projectile),
            target=nucleus.recipe(beam.target),
            orbit=approach.orbit(beam),
            field=meanfield.coefficients(force, variance, self._double),
            scattering=crosssections.tables(self.model.cross_section, variance),
            links=spanning_tree.links(self.model.cluster_radius),
            steps=np.r_[0.0, time_steps(beam, self.model)],
            seed=int(seed),
            collisions=self.model.mode == "full",
            nudges=(nudge * self.length_unit, nudge * MOMENTUM_UNIT),
        )

    def distances(self, history: History) -> NDArray[np.float64]:
        """D_1k, the distance in phase space from the first event to each other one, at each time.

        D^2 sums |dr|^2 / R_0^2 + |dp|^2 / P_0^2 over the nucleons.
        """
        dr = (history.r[1:] - history.r[0]) / self.length_unit
        dp = (history.p[1:] - history.p[0]) / MOMENTUM_UNIT
        return np.sqrt((dr**2 + dp**2).sum(axis=(2, 3)))

    def fragments(self, events: ArrayLike, b: ArrayLike) -> Fragments:
        """The final fragments of the numbered events, at impact parameters `b` [fm]."""
        return self.history(events, b, ()).fragments

    def history(self, events: ArrayLike, b: ArrayLike, times: Iterable[float]) -> History:
        """The same events, with their nucleons at `times` [fm/c]."""
        events = np.array(events, np.int64)
        b = np.array(np.broadcast_to(b, events.shape), np.float64)
        if events.ndim != 1 or not ((b >= 0) & (b < 1000)).all():
            raise InputError("give a list of event numbers, and impact parameters from 0 fm")
        ends = np.cumsum(self._setup.steps)
        at = np.unique([np.abs(ends - time).argmin() for time in times]).astype(int)
        snapshot_at = np.full(len(ends), -1)
        snapshot_at[at] = np.arange(len(at))
        rows = len(events) * self.nucleons
        out = event.Output(
            offsets=np.zeros(len(events) + 1, np.int64),
            a=np.empty(rows, np.int16),
            z=np.empty(rows, np.int16),
            momentum=np.empty((3, rows)),
            snapshot_at=snapshot_at,
            states=np.empty((len(events), len(at), system.STATE, self.nucleons)),
            tallies=np.empty((len(events), len(at), 3)),
        )
        if not hasattr(self._threads, "system"):
            self._threads.system = system.allocate(self._double)
        scratch = np.empty((2, system.STATE, self.nucleons))
        try:
            unbound = event.run(self._threads.system, self._setup, events, b, scratch, out)
        except OverflowError as error:
            raise InputError(f"{error}: give a smaller --dt") from None
        if unbound:
            nuclide = (self.beam.projectile, self.beam.target)[unbound - 1]
            raise InputError(f"this force cannot bind {nuclide}: choose another --force")

        n = out.offsets[-1]
        if not np.isfinite(out.momentum[:, :n]).all():
            raise InputError("the nucleons' momenta diverged: check the force's parameters")
        fragments = Fragments(out.offsets, out.a[:n], out.z[:n], out.momentum[:, :n].T.copy())
        states, counts = out.states.swapaxes(2, 3), out.tallies[..., 1:].astype(np.int64)
        return History(
            times=ends[at],
            r=states[..., :3],
            p=states[..., 3:6],
            energy=out.tallies[..., 0],
            attempts=counts[..., 0],
            collisions=counts[..., 1],
            fragments=fragments,
        )
