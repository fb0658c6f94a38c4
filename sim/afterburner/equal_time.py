"""Another code's nucleons at one time in the centre-of-mass frame, as our clusters need them.

A list may hold each nucleon at the time of its last collision, and one time in the laboratory is
many times in the centre-of-mass frame. So each nucleon is carried forward to the event's latest
time. A free one flies on a straight line. The nucleons of a nucleus, which are listed close
together at one time, all move with its velocity, since their own Fermi motion would dissolve it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from impaqmd.sim.base.particles import Particles
from impaqmd.sim.clusters.primaries import LIGHT

_LINK = 3.0
"""Nucleons within this distance [fm] of each other belong to one nucleus."""
_MOMENT = 0.01
"""Times that differ by less [fm/c] are the same."""

Floats = NDArray[np.float64]


def at_one_time(nucleons: Particles, rapidity: float) -> tuple[Floats, Floats, Floats]:
    """Each event's time, each nucleon's position then, and the time of its last collision or NaN.

    Adding `rapidity` took the momenta to the centre-of-mass frame. The `track` is yet to follow.
    """
    assert nucleons.track is not None
    t, x, y, z, _, last = nucleons.track.T
    event, energy = nucleons.event, nucleons.energy
    frozen_out = t < _latest(nucleons, t)[event] - _MOMENT
    flown = np.where(np.isnan(last) & frozen_out, 0.0, t - last)
    cosh, sinh = math.cosh(rapidity), math.sinh(rapidity)
    flown *= energy / (cosh * energy - sinh * nucleons.momentum[:, 2])  # The same proper time.
    time, r = cosh * t + sinh * z, np.column_stack([x, y, cosh * z + sinh * t])
    now = _latest(nucleons, time)
    if np.any((wait := now[event] - time) > _MOMENT):
        places = np.column_stack([x, y, z, t * (_LINK / _MOMENT), event * 2 * _LINK])
        r += wait[:, None] * _velocities(places, nucleons.momentum, energy)
    return now, r, time - flown


def _latest(nucleons: Particles, times: Floats) -> Floats:
    """Of each event."""
    latest = np.full(nucleons.events, -np.inf)
    np.maximum.at(latest, nucleons.event, times)
    return latest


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
