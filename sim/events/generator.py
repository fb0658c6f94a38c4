"""The event generator as Python sees it: events by number, as fragments or as histories."""

import math
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from impaqmd.errors import InputError
from impaqmd.jit import records
from impaqmd.nuclide import sharp_radius
from impaqmd.report import Printable, Section
from impaqmd.sim.base import batch, system
from impaqmd.sim.base.lanes import WIDTH
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.clusters import final_state, primaries
from impaqmd.sim.clusters.decay import chain
from impaqmd.sim.events import event
from impaqmd.sim.events.event import RunStatus
from impaqmd.sim.initial import approach, nucleus
from impaqmd.sim.setup.beam import Beam
from impaqmd.sim.setup.model import Model, time_steps
from impaqmd.sim.transport import crosssections, skyrme

MOMENTUM_UNIT = 263.0  # P_0 of the phase-space distance [MeV/c].
PERTURBATION = 4e-8  # The farthest in phase space that a perturbative event is moved.
_threads = threading.local()  # Their workspaces, by precision.


@dataclass(frozen=True, repr=False)
class History(Printable):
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
    fragments: Particles
    """Those that leave the collision. The projectile passes at positive x."""
    b: NDArray[np.float64]
    """Each event's impact parameter [fm]."""
    trials: NDArray[np.int64]
    """How many impact parameters were drawn for it until one gave a reaction; 1 if b was given."""
    reacted: NDArray[np.bool_]
    """Whether a nucleus has changed in each event. Minimum bias keeps these events alone."""
    excitation: NDArray[np.float64]
    """Of each fragment [MeV]; zero after decay."""
    spin: NDArray[np.float64]
    """Of each fragment [hbar]; zero after decay."""
    photons: NDArray[np.float64]
    """The energy that they took in each event's decays [MeV]."""
    energy_scale: NDArray[np.float64]
    """The factor on each event's kinetic and excitation energies that balanced its energy."""


class Generator(Printable):
    """Makes event k from the beam, the model, the seed and k alone. Threads may share one.

    Example:
        >>> beam = Beam.named("40Ca", "40Ca", 100)
        >>> history = Generator(beam, Model(), seed=1).history(range(10), 2.0, times=[0, 200])
        >>> drift = history.energy[:, 1] - history.energy[:, 0]
    """

    def __init__(self, beam: Beam, model: Model, seed: int) -> None:
        self.beam, self.model = beam, model.resolved(beam)
        self.nucleons = beam.projectile.a + beam.target.a
        self.length_unit = sharp_radius(self.nucleons)  # R_0 of the phase-space distance [fm].
        model, force = self.model, self.model.parameters
        assert model.time and model.dt and model.dt_growth
        steps = time_steps(beam, time=model.time, dt=model.dt, growth=model.dt_growth)
        constant = model.constant_cross_section
        cross_section = str(model.cross_section) if constant is None else constant
        variance = force.variance(beam.projectile.a, beam.target.a)
        nudge = PERTURBATION / math.sqrt(6 * self.nucleons) if model.init == "perturbative" else 0.0
        recipes = [nucleus.recipe(one, force.spread) for one in (beam.projectile, beam.target)]
        self._setup = event.EventSetup(
            nuclei=np.array(recipes),
            orbit=approach.orbit(beam, model),
            field=skyrme.coefficients(force, variance),
            scattering=crosssections.tables(cross_section, force, variance, model.medium_factor),
            rules=final_state.rules(beam, model),
            tables=chain.tables(force.pairing),
            steps=np.r_[0.0, steps, 0.0],
            seed=int(seed),
            collisions=model.mode == "full",
            nudges=(nudge * self.length_unit, nudge * MOMENTUM_UNIT),
        )

    def summary(self) -> list[Section]:
        """The beam, and the model with its defaults filled in."""
        beam = self.beam
        text = f"{beam.projectile}+{beam.target} at {beam.energy:g} MeV/u, seed {self._setup.seed}."
        rows = ([name, str(value)] for name, value in vars(self.model).items())
        return [Section("", [text], [["setting", "value"], *rows])]

    def distances(self, history: History) -> NDArray[np.float64]:
        """D_1k, the distance in phase space from the first event to each other one, at each time.

        D^2 sums dr^2 / R_0^2 + dp^2 / P_0^2 over the nucleons.
        """
        dr = (history.r[1:] - history.r[0]) / self.length_unit
        dp = (history.p[1:] - history.p[0]) / MOMENTUM_UNIT
        return np.sqrt((dr**2 + dp**2).sum(axis=(2, 3)))

    def fragments(self, events: ArrayLike, b: ArrayLike | None = None) -> Particles:
        """The final fragments of the numbered events, at `b` [fm] or in minimum bias."""
        return self.history(events, b).fragments

    def history(
        self, events: ArrayLike, b: ArrayLike | None = None, times: Iterable[float] = ()
    ) -> History:
        """The same events, with their nucleons at `times` [fm/c]."""
        events, minimum_bias = np.array(events, np.int64), b is None
        b = np.array(np.broadcast_to(0.0 if b is None else b, events.shape), np.float64)
        if events.ndim != 1 or not ((b >= 0) & (b < 1000)).all():
            raise InputError("give a list of event numbers, and impact parameters from 0 fm")
        passed = math.ceil(2 * self.beam.overlap_time)
        if minimum_bias and self.model.time and self.model.time < passed:
            raise InputError(
                "minimum bias must follow the nuclei until they have passed each other: give a "
                f"--time of at least {passed} fm/c, or a --b"
            )
        ends = np.cumsum(self._setup.steps[:-1])
        at = np.unique([np.abs(ends - time).argmin() for time in times]).astype(int)
        out = self._run(events, b, minimum_bias, at)

        offsets = np.r_[0, np.cumsum(out.counts)]
        gaps = np.arange(len(events)) * self.nucleons - offsets[:-1]
        used = np.arange(offsets[-1]) + np.repeat(gaps, out.counts)
        a, z, momentum = out.fragments.products
        fragments = Particles.of_nuclei(offsets, a[used], z[used], momentum.T[used])
        if not np.isfinite(fragments.momentum).all():
            raise InputError("the nucleons' momenta diverged: check the force's parameters")
        states, counts = out.states.swapaxes(2, 3), out.tallies[..., 1:].astype(np.int64)
        return History(
            times=ends[at],
            r=states[..., :3],
            p=states[..., 3:],
            energy=out.tallies[..., 0],
            attempts=counts[..., 0],
            collisions=counts[..., 1],
            fragments=fragments,
            b=b,
            trials=out.trials,
            reacted=out.reacted,
            excitation=out.fragments.excitation[used],
            spin=out.fragments.spin[used],
            photons=out.photons,
            energy_scale=out.scale,
        )

    def _run(
        self, events: NDArray[np.int64], b: NDArray[np.float64], minimum_bias: bool, snapshots: Any
    ) -> event.EventArrays:
        """The events at `b`, with their nucleons after the steps that `snapshots` numbers."""
        snapshot_at = np.full(len(self._setup.steps), -1)
        snapshot_at[snapshots] = np.arange(len(snapshots))
        out = event.EventArrays(
            b=b,
            minimum_bias=minimum_bias,
            trials=np.zeros(len(b), np.int64),
            reacted=np.zeros(len(b), bool),
            counts=np.zeros(len(b), np.int64),
            fragments=final_state.allocate(len(b) * self.nucleons),
            photons=np.zeros(len(b)),
            scale=np.ones(len(b)),
            snapshot_at=snapshot_at,
            states=np.empty((len(b), len(snapshots), 6, self.nucleons)),
            tallies=np.empty((len(b), len(snapshots), 3)),
        )
        try:
            status = event.run(self._workspace(), self._setup, events, out)
        except OverflowError:
            raise InputError("too many collisions in one step: give a smaller --dt") from None
        if status == RunStatus.NO_REACTION:
            raise InputError(f"no reaction in {event.MOST_TRIALS} tries: give a --b")
        if status != RunStatus.DONE:
            is_target = status == RunStatus.UNBOUND_TARGET
            unbound = self.beam.target if is_target else self.beam.projectile
            raise InputError(f"this force cannot bind {unbound}: choose another --force")
        return out

    def _workspace(self) -> event.Workspace:
        """This thread's work arrays. They are large, so generators of one precision share them."""
        double = self.model.precision == "double"
        by_precision: dict[bool, event.Workspace] = vars(_threads).setdefault("workspaces", {})
        if double not in by_precision:
            by_precision[double] = event.Workspace(
                batch=batch.allocate(double),
                systems=system.allocate(double, WIDTH + 1),
                nuclei=system.allocate(double, 2 * WIDTH),
                primaries=primaries.allocate(double),
                decay=chain.workspace(),
                lanes=records(WIDTH, **event.LANE),
            )
        return by_precision[double]
