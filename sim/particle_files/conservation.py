"""Whether a list of particles can have come from one collision of the stated beam.

A list may lack any number of particles, so only upper bounds hold: on charge, on nucleons, and on
energy. The last is sum(T) + P^2/2M <= T_cm, where the particles that are not listed, of mass M,
must balance the momentum P of those that are.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.setup.beam import Beam

_FERMI, _RELEASE = 40.0, 2.0
"""MeV: the Fermi motion that a transport code may leave to each free nucleon, and the binding
energy that a reaction may release for each nucleon of the system."""
_ENERGY_SLACK, _MASS_SLACK = 1.35, 1.1
"""For a detector's resolution, and for mass numbers that it has estimated from the charges."""
_PILE_UP, _RARE = 2.0, 0.05
"""Up to this share of the events may hold more than one collision can, but no more than two."""
_CURE = "check the units, the beam, the frame, and that each event is one collision"
_WHAT = ("charge", "nucleons", "energy")


def _loads(particles: Particles, beam: Beam) -> NDArray[np.float64]:
    """Each event's charge, nucleons and energy, over the most that it can have; shape (3, events).

    The momenta are in the centre-of-mass frame.
    """
    event, a = particles.event, particles.a

    def total(values: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(event, values, particles.events)

    ap, at = beam.projectile.a, beam.target.a
    energies = np.hypot(MASS * np.array([ap, at]), beam.cm_momentum)
    available = energies.sum() - MASS * (ap + at)
    made = 1 + available / (2 * MASS)  # Nucleons that can be made in pairs, or change their charge.
    nucleons = total(a)
    unlisted = MASS * np.maximum(ap + at - nucleons, (ap + at) / 2)
    recoil = np.hypot(unlisted, total(particles.momentum[:, 2])) - unlisted
    kinetic = total(particles.energy - particles.mass) + recoil
    room = available + _FERMI * total(a == 1) + _RELEASE * (ap + at)
    return np.array(
        [
            total(particles.z * (a > 0)) / (beam.projectile.z + beam.target.z + made),
            nucleons / (_MASS_SLACK * (ap + at) + made),
            kinetic / (_ENERGY_SLACK * room),
        ]
    )


def lacks_energy(particles: Particles, beam: Beam) -> bool:
    """Whether these nuclei can give the events, but only at a higher energy."""
    over = (_loads(particles, beam) > 1).sum(axis=1) > _RARE * particles.events
    return over.tolist() == [False, False, True]


class Conservation:
    """Tells a few piled-up events, which are left out, from a wrong unit, beam or frame."""

    def __init__(self, beam: Beam) -> None:
        self._beam, self._worst = beam, ""
        self._seen = self.left_out = 0

    def possible(self, particles: Particles, numbers: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which of these events one collision can give. `numbers` names them in a refusal."""
        load = _loads(particles, self._beam)
        possible = load.max(axis=0) <= 1
        self._seen += particles.events
        self.left_out += int((~possible).sum())
        if not possible.all():
            kind, k = np.unravel_index(load.argmax(), load.shape)
            beam = self._beam
            self._worst = (
                f"event {numbers[k]:.0f} has {load[kind, k]:.3g} times the {_WHAT[kind]} that a "
                f"collision of A = {beam.projectile.a} on A = {beam.target.a} at {beam.energy:g} "
                "MeV/u can give"
            )
            if load[kind, k] > _PILE_UP:
                raise InputError(f"{self._worst}: {_CURE}")
            self.check_share(at_least=1000)
        return possible

    def check_share(self, at_least: int = 0) -> None:
        """Refuse if impossible events are common, among those so far or `at_least` as many."""
        if self.left_out > _RARE * max(self._seen, at_least):
            count = f"{self.left_out:,} of {self._seen:,} events are impossible"
            raise InputError(f"{self._worst}, and {count}: {_CURE}")
