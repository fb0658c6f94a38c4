"""Another code's nucleons at one time in the centre-of-mass frame, as our clusters need them.

A list may hold each nucleon at the time of its last collision, and one time in the laboratory is
many times in the centre-of-mass frame. So each nucleon is carried forward to the event's latest
time. A free one flies on a straight line. The nucleons of a nucleus, which are listed close
together at one time, all move with its velocity, since their own Fermi motion would dissolve it.

"At one time" holds in the frame in which the code ran, and the list may have been boosted since.
We find that frame from the list itself, so that the fragments do not depend on the boost.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from impaqmd.sim.base.particles import Particles
from impaqmd.sim.clusters.primaries import LIGHT
from impaqmd.sim.detector.quantities import Subset

_LINK = 3.0  # fm: nucleons so close to each other belong to one nucleus.
_MOMENT = 0.01  # fm/c: times that differ by less are the same.
_LAST_STEP = 0.5
"""A nucleon within this time [fm/c] of the latest is listed at the end, and not at a collision.
That covers times with four digits, and a boost whose velocity differs from ours by 0.002."""

Floats = NDArray[np.float64]


def at_one_time(
    nucleons: Particles, to_cm: float, frames: Sequence[float]
) -> tuple[Floats, Floats, Floats]:
    """Each event's time, each nucleon's position then, and the time of its last collision or NaN.

    Adding the rapidity `to_cm` took the momenta to the centre-of-mass frame, and the `track` is yet
    to follow. Adding one of `frames` would lead from there to a frame in which a code may run.
    """
    assert nucleons.track is not None
    t, x, y, z, _, last = nucleons.track.T
    event, energy = nucleons.event, nucleons.energy
    latest = partial(Subset(None, nucleons.offsets).reduce, np.maximum, empty=-np.inf)
    time, along = _boost(t, z, to_cm)
    code_time, code_z = t, z
    if np.any(t < latest(t)[event] - _MOMENT):
        code_frame = _frame_of_code(nucleons, time, along, [*frames, -to_cm])
        code_time, code_z = _boost(time, along, code_frame[event])
    end = latest(code_time)[event]
    frozen_out = code_time < end - _LAST_STEP

    flown = np.where(np.isnan(last) & frozen_out, 0.0, t - last)
    listed_energy = math.cosh(to_cm) * energy - math.sinh(to_cm) * nucleons.momentum[:, 2]
    flown *= energy / listed_energy  # The same proper time.
    now, r = latest(time), np.column_stack([x, y, along])
    if np.any((wait := now[event] - time) > _MOMENT):
        moment = np.where(frozen_out, code_time, end)
        places = np.column_stack([x, y, code_z, moment * (_LINK / _MOMENT), event * 2 * _LINK])
        r += wait[:, None] * _velocities(places, nucleons.momentum, energy)
    return now, r, time - flown


def _boost(t: Floats, z: Floats, rapidity: Any) -> tuple[Floats, Floats]:
    cosh, sinh = np.cosh(rapidity), np.sinh(rapidity)
    return cosh * t + sinh * z, cosh * z + sinh * t


def _frame_of_code(nucleons: Particles, t: Floats, z: Floats, frames: Sequence[float]) -> Floats:
    """For each event, the one of `frames` in which most nucleons share their time with another."""
    event, shared = nucleons.event, []
    for rapidity in frames:
        times = _boost(t, z, rapidity)[0]
        steps = np.diff(times[np.lexsort([times, event])])
        is_shared = (steps < _MOMENT) & (np.diff(event) == 0)
        shared.append(np.bincount(event[1:], is_shared, nucleons.events))
    return np.take(frames, np.argmax(shared, axis=0))


def _velocities(places: Floats, momentum: Floats, energy: Floats) -> Floats:
    """That of its nucleus for each nucleon that is in one, and its own for any other."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    pairs = KDTree(places, balanced_tree=False).query_pairs(_LINK, output_type="ndarray")
    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(places),) * 2)
    _, group = connected_components(links, directed=False)
    *summed, total = (np.bincount(group, x)[group] for x in (*momentum.T, energy))
    bound = np.bincount(group)[group] > LIGHT
    return np.where(bound, summed / total, momentum.T / energy).T
