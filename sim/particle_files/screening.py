"""Particles and events that cannot be right. A few are left out, and many mean a wrong reading.

A list may lack any number of particles, so only upper bounds hold for an event: on charge, on
nucleons, and on energy. The last is sum(T) + P^2/2M <= T_cm, where the particles that are not
listed, of mass M, must balance the momentum P of those that are.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.progress import note
from impaqmd.sim.base.particles import EventBatch, Particles
from impaqmd.sim.setup.beam import Beam

_RARE = 0.05  # Up to this share may be impossible, as pile-up and misidentification make some.
_EARLY = 1000  # While a file is still being read, that share is taken of at least this many.
_HEAVIEST = 500  # No nucleus has more nucleons.
_LARGEST = 1e15  # MeV/c or fm: no momentum or position is larger, and its square stays finite.
_NUCLEUS_MASS_LEEWAY = 1.3  # The factor between a nucleus's mass and that of its nucleons, at most.
_NUCLEON_MASS_LEEWAY = 3.0  # A transport code may have a nucleon far off its mass shell.
_FERMI = 40.0  # MeV: the Fermi motion that a transport code may leave to each free nucleon.
_RELEASE = 2.0  # MeV for each nucleon of the system: the binding energy that a reaction may free.
_ENERGY_SLACK = 1.35  # For resolution. Set on our events from 25 to 500 MeV/u, smeared by 2.5%.
_MASS_SLACK = 1.1  # For mass numbers that a detector has estimated from the charges.
_SLOWEST = 0.5  # MeV: light particles have a higher median energy, unless GeV were read as MeV.
_HARDEST = 1e4  # MeV/c: they have a lower median pt, unless MeV were read as GeV.
_ENOUGH = 10  # The fewest particles whose median says anything.
_PLENTY = 2000  # More particles would not improve it.


def _is_common(count: int, among: int, share: float = _RARE) -> bool:
    """Whether `count` exceeds this share. A single one among others never does."""
    return count > max(share * among, 1) or count == among > 0


@dataclass
class _LeftOut:
    """A count of the particles or events that are left out for one reason."""

    what: str
    cure: str
    most: float = _RARE  # The share beyond which the data are refused.
    seen: int = 0
    count: int = 0
    example: str = ""

    def add(self, odd: NDArray[np.bool_], describe: Callable[[int], str]) -> None:
        """Count those that are `odd`. `describe` words one of them, given its place."""
        self.seen, self.count = self.seen + len(odd), self.count + int(odd.sum())
        if odd.any() and not self.example:
            self.example = describe(int(odd.argmax()))
        if self.count > self.most * max(self.seen, _EARLY):
            self.report()

    def report(self) -> None:
        words = f"{self.count:,} of {self.seen:,} {self.what}"
        if _is_common(self.count, self.seen, self.most):
            raise InputError(f"{self.example}, and {words}: {self.cure}")
        if self.count:
            note(f"{words}, and are left out: {self.example}")


class Screen:
    """Checks the batches of one sample as they pass. Messages call the file `label`."""

    def __init__(self) -> None:
        self._unmeasured = _LeftOut("particles were not measured", "check the columns", most=1)
        self._particles = _LeftOut("particles cannot exist", "check the columns and their units")
        cure = "check the units, the beam, the frame, and that each event is one collision"
        self._events = _LeftOut("events hold more than one collision can give", cure)
        self._assumed = 0

    def sound_particles(self, batch: EventBatch, label: str) -> Particles:
        particles = batch.particles

        def event_of(row: int) -> str:
            return f"event {batch.numbers[particles.event[row]]} of {label} has a particle with"

        missing = np.isnan(np.abs(particles.momentum) @ np.ones(3))
        if particles.pdg is None:
            missing |= np.isnan(particles.z)
        self._unmeasured.add(missing, lambda row: f"{event_of(row)} no charge or no momentum")
        if missing.any():
            particles = particles.where(~missing)
        possible = _can_exist(particles)
        self._particles.add(~possible, lambda row: f"{event_of(row)} {_describe(particles, row)}")
        if not possible.all():
            particles = particles.where(possible)
        if particles.resolved is not None:
            self._assumed += int((~particles.resolved).sum())
        return particles._replace(a=particles.a.astype(np.int16), z=particles.z.astype(np.int16))

    def possible_events(self, batch: EventBatch, beam: Beam, label: str) -> NDArray[np.bool_]:
        """Which events one collision can give. They are in its centre-of-mass frame."""
        loads = _loads(batch.particles, beam)
        load = np.max(list(loads.values()), axis=0)

        def describe(k: int) -> str:
            what = max(loads, key=lambda name: loads[name][k])
            return (
                f"event {batch.numbers[k]} of {label} has {load[k]:.4g} times the {what} that "
                f"A = {beam.projectile.a} on A = {beam.target.a} at {beam.energy:g} MeV/u can give"
            )

        self._events.add(load > 1, describe)
        return load <= 1

    def report(self) -> None:
        """At the end of the sample, say what was left out or assumed, or refuse it."""
        for left_out in (self._unmeasured, self._particles, self._events):
            left_out.report()
        if self._assumed:
            note(
                f"{self._assumed:,} of {self._particles.seen:,} particles have no mass number that "
                "was measured. Where the table gives none, they get the usual one for their charge"
            )


def _can_exist(particles: Particles) -> NDArray[np.bool_]:
    a, z, mass = particles.a, particles.z, particles.mass
    leeway = np.where(a > 1, _NUCLEUS_MASS_LEEWAY, _NUCLEON_MASS_LEEWAY)
    has_its_mass = (a * MASS / leeway < mass) & (mass < a * MASS * leeway)
    is_nucleus = (z >= 0) & (z <= a) & (a <= _HEAVIEST) & has_its_mass
    is_other = (a == 0) & (np.abs(z) <= 2) & ((z == 0) | (mass > 0))
    size = np.abs(mass) + np.abs(particles.momentum) @ np.ones(3)
    if particles.track is not None:
        size += np.abs(particles.track[:, :4]).sum(axis=1)
    return (is_nucleus | is_other) & (z == np.rint(z)) & (size < _LARGEST)


def _describe(particles: Particles, row: int) -> str:
    a, z, mass = particles.a[row], particles.z[row], particles.mass[row]
    if np.isnan(z) and particles.pdg is not None:
        return f"the code {particles.pdg[row]}, which is no PDG code"
    if not np.abs(particles.momentum[row]).max() < _LARGEST:
        return "an impossible momentum or angle"
    return f"Z = {z:g}, A = {a:g} and " + (f"a mass of {mass:.4g} MeV" if mass else "no mass")


def lacks_energy(particles: Particles, beam: Beam) -> bool:
    """Whether these nuclei can give the events, but only at a higher energy."""
    counts = {name: int(np.sum(load > 1)) for name, load in _loads(particles, beam).items()}
    return [name for name in counts if _is_common(counts[name], particles.events)] == ["energy"]


def _loads(particles: Particles, beam: Beam) -> dict[str, NDArray[np.float64]]:
    """Each event's charge, nucleons and energy, as shares of the most that it can have."""
    a, total = particles.a, partial(np.bincount, particles.event, minlength=particles.events)
    ap, at = beam.projectile.a, beam.target.a
    available = np.hypot(MASS * np.array([ap, at]), beam.cm_momentum).sum() - MASS * (ap + at)
    made = 1 + available / (2 * MASS)  # Nucleons that can be made in pairs, or change their charge.
    nucleons = total(a)
    unlisted = MASS * np.maximum(ap + at - nucleons, (ap + at) / 2)
    recoil = np.hypot(unlisted, total(particles.momentum[:, 2])) - unlisted
    kinetic = total(particles.energy - particles.mass) + recoil
    room = available + _FERMI * total(a == 1) + _RELEASE * (ap + at)
    return {
        "charge": total(particles.z * (a > 0)) / (beam.projectile.z + beam.target.z + made),
        "nucleons": nucleons / (_MASS_SLACK * (ap + at) + made),
        "energy": kinetic / (_ENERGY_SLACK * room),
    }


def check_scale(particles: Particles, label: str) -> None:
    """Refuse momenta that are MeV for GeV, or the reverse. It needs no beam."""
    light = np.flatnonzero((particles.z != 0) & (np.abs(particles.z) <= 2))[:_PLENTY]
    sample = particles.take(light[(np.abs(particles.momentum[light]) < _LARGEST).all(axis=1)])
    if len(sample.z) < _ENOUGH:
        return
    kinetic = np.median(sample.kinetic_energy)
    if kinetic < _SLOWEST or np.median(np.hypot(*sample.momentum.T[:2])) > _HARDEST:
        raise InputError(
            f"{label} gives its light particles a typical kinetic energy of {kinetic:.3g} MeV, "
            "which no nuclear collision does: are MeV and GeV mixed up?"
        )
