"""The event plane: where it points, how it is made flat, and how well it is resolved.

It points along the slope of a least-squares fit of the transverse velocity v = pt/A to the arm x,
which rises with the rapidity, over an event's charged nuclei of mass m:

    Q = sum m x v,    W = sum m x^2.

Q is the flow vector of Danielewicz and Odyniec (1985). Q / sqrt(W) is the flow's slope times
sqrt(W), plus a noise that the fit's residuals show. Their ratio is chi, which gives the resolution
(Ollitrault, nucl-ex/9711003). A particle is measured about the plane of the others, and these
remember it in two ways:

- They all recoil against it. So x is counted from its mean in similar events, which makes Q blind
  to that on average (Borghini et al., nucl-th/0202013).
- Those on its own side recoil most. Q gets that share of its momentum back.

Vectors in the transverse plane are complex numbers.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ive

from impaqmd.event_plane.tracks import Floats, Integers, TrackBlock, Tracks, Vectors
from impaqmd.jit import entry, formula

_OWN_SIDE = 0.5
"""How far a particle's recoil is taken up by its own side alone (1), and not by both alike (0).
Generated events range from 0 in central collisions to 1 in peripheral ones."""
FEWEST_FLATTENED = 50  # Fewer events than these would be flattened by their own noise.
_ROUNDS = 8  # Of flattening. Each takes off most of what is left.

SLICES = np.r_[0, np.unique(np.round(8 * 1.15 ** np.arange(-4, 90))).astype(int)]
"""The least multiplicity of each slice, in steps of 15%. A class's events in one are similar."""

_CHI = np.r_[0, np.geomspace(0.01, 100, 400)]
_RESOLUTIONS = [
    np.sqrt(np.pi) * _CHI / 2 * (ive((n - 1) / 2, _CHI**2 / 2) + ive((n + 1) / 2, _CHI**2 / 2))
    for n in (1, 2)
]


class EventFits(NamedTuple):
    """The fits of many events. All but the first two fields are 0 where there is none."""

    multiplicity: Integers  # Of the charged nuclei.
    centre: Floats  # What x is counted from.
    flow: Vectors  # Q
    vector: Vectors  # Q / sqrt(W)
    rest: Vectors  # The same of all nuclei but one, which is what a particle meets.
    lever: Floats  # The sqrt(W) of those.
    information: Floats  # W
    shift: Floats  # How Q moves if all velocities do,
    tilt: Floats  # and if each moves by its side.
    residual: Floats  # Over `freedom`, each summed over events, it is the noise of the vector.
    freedom: Floats

    def noise(self, events: Integers) -> float:
        """The mean square that the vectors of these events would have with no flow."""
        return float(self.residual[events].sum() / self.freedom[events].sum())

    def recoil(self, nucleons: float) -> Floats:
        """The share of the noise that the recoil on each side takes away."""
        return _OWN_SIDE * self.tilt**2 / self.information.clip(1e-30) / nucleons


def event_fits(block: TrackBlock) -> EventFits:
    m, x, events = block.tracks.m, block.tracks.x, len(block.counts)
    event = np.repeat(np.arange(events), block.counts)
    multiplicity, mass, arm = (np.bincount(event, values, events) for values in (m > 0, m, m * x))
    similar = (block.label + 1) * len(SLICES) + slice_of(multiplicity)
    centres = np.bincount(similar, arm) / np.bincount(similar, mass).clip(1)
    vectors, numbers = np.zeros((3, events), complex), np.zeros((6, events))
    fits = EventFits(multiplicity.astype(int), centres[similar], *vectors, *numbers)
    _fit_events(block.tracks, block.counts, fits)
    return fits


@entry
def _fit_events(tracks: Tracks, counts: Integers, fits: EventFits) -> None:
    """Fill the `fits`, which have their centres. A residual counts as its nucleus does in Q."""
    stop = 0
    for k, count in enumerate(counts):
        start, stop = stop, stop + count
        flow, information, shift, tilt = 0j, 0.0, 0.0, 0.0
        for i in range(start, stop):
            m, x, v = _nucleus(tracks, i, fits.centre[k])
            flow, information = flow + m * x * v, information + m * x * x
            shift, tilt = shift + m * x, tilt + m * x * tracks.side[i]
        if fits.multiplicity[k] < 2 or information < 1e-6:
            continue
        fits.flow[k], fits.information[k] = flow, information
        fits.vector[k], fits.shift[k], fits.tilt[k] = flow * information**-0.5, shift, tilt
        for i in range(start, stop):
            m, x, v = _nucleus(tracks, i, fits.centre[k])
            share, miss = m * x * x / information, v - flow * (x / information)
            fits.residual[k] += share * m * (miss.real**2 + miss.imag**2)
            fits.freedom[k] += share * (1 - share)
        fits.rest[k], _, fits.lever[k] = plane_of_others(fits, k, tracks, start + k % count, np.inf)


@formula
def _nucleus(tracks: Tracks, i: int, centre: float) -> tuple[int, float, complex]:
    """m, x and v of particle i."""
    return tracks.m[i], tracks.x[i] - centre, tracks.pt[i] * (1 / (tracks.a[i] or 1))


@formula
def plane_of_others(
    fits: EventFits, k: int, tracks: Tracks, i: int, nucleons: float
) -> tuple[complex, complex, float]:
    """What particle i of event k meets: a vector, the same with its recoil back, and the lever.

    Its recoil is shared among `nucleons`. chi is in proportion to the lever. The flow goes with the
    arm from midrapidity, so the others have less of it if a heavy one leaves them lopsided, and
    what a particle gives back holds its own flow too.
    """
    m, x, v = _nucleus(tracks, i, fits.centre[k])
    flow, information = fits.flow[k] - m * x * v, fits.information[k] - m * x * x
    if fits.multiplicity[k] - (m > 0) < 2 or information < 1e-6:
        return 0j, 0j, 0.0
    side, scale = tracks.side[i], 1 / np.sqrt(information)
    shift, tilt = fits.shift[k] - m * x, fits.tilt[k] - m * x * side
    recoil = (shift + _OWN_SIDE * side * tilt) / nucleons
    lever = information + fits.centre[k] * shift + m * tracks.x[i] * recoil
    return flow * scale, (flow + recoil * tracks.pt[i]) * scale, lever * scale


def slice_of(multiplicity: Integers | Floats) -> Integers:
    return np.searchsorted(SLICES, multiplicity, "right") - 1


def flattening(vectors: Vectors, *, strong: bool) -> tuple[Vectors, Vectors]:
    """A map z -> a z + b z* + c after which the first two harmonics of the angle vanish.

    This is recentring, twist and rescaling, which undo a detector's holes and an offset beam.
    `strong` vectors lie on a ring, and are centred on that, even where one side of it has more.

    Returns:
        (a, b, c), and the unit vectors that it gives.
    """
    terms, has_plane = np.array([1, 0, 0], complex), vectors != 0
    moved = vectors[has_plane]
    for _ in range(_ROUNDS if len(moved) >= FEWEST_FLATTENED else 0):
        length = np.abs(moved) + 1e-30
        units = moved / length
        # Newton's steps would be 2 and 1. These are damped.
        shift, stretch = 1.5 * units.sum() / np.sum(1 / length), 0.8 * np.mean(units * units)
        if strong:
            shift = 1.5 * np.mean((length - length.mean()) * (units - units.mean()))
            stretch = 1.5 * np.mean((length / length.mean() - 1) * units * units)
        moved = moved - stretch * moved.conj() - shift
        terms = terms - stretch * terms[[1, 0, 2]].conj() - [0, 0, shift]
    units = np.zeros_like(vectors)
    units[has_plane] = np.sign(moved)
    return terms, units


def resolution(chi: Floats) -> Floats:
    """The means of cos n(event plane - true plane) for n = 1 and 2, along a new last axis."""
    return np.stack([np.interp(chi, _CHI, curve) for curve in _RESOLUTIONS], axis=-1)


def chi_of(first: Floats | float) -> Floats:
    """The chi that gives this resolution for n = 1."""
    return np.asarray(np.interp(first, _RESOLUTIONS[0], _CHI))
