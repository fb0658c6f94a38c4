"""The event plane: where it points, how it is made flat, and how well it finds the true plane.

The plane points along the gradient g of a least-squares fit of the rapidity w to the transverse
velocity v = pt/A, over an event's charged nuclei of mass m:

    g = C^-1 Q,    Q = sum m (w - <w>) v,    C = sum m v v^T.

Q is the flow vector of Danielewicz and Odyniec (1985). Momentum conservation shifts the velocities
of all the others against that of any one particle. Taking off the mean <w> of similar events makes
Q blind to that shift (Borghini et al., nucl-th/0202013), whatever the system or the part of it that
is seen. The others also make up for a particle's share of C, which would bias v2, and C^-1 makes g
blind to that.

Vectors in the transverse plane are complex numbers.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from impaqmd.event_plane.tracks import Block, Tracks
from impaqmd.jit import entry, formula

FEWEST = 8
"""Charged nuclei that an event needs for a plane, so that each half has enough for the fit."""
_HEAVIEST = 4
"""A fragment counts for at most this many nucleons, so that no single one decides the plane."""
_REACH = 0.8
"""w runs from -1 at the target to 1 at the projectile, and is clipped here."""
_SPENT = 1
"""The particles that the fit costs, as found for independent particles."""
_FEWEST_FLATTENED, _ROUNDS = 50, 8

Moments = tuple[float, float, complex, complex]
"""The sums of m, of m times the squared length of v, of m (w - <w>) v, and of m v v."""
Floats = NDArray[np.float64]
Vectors = NDArray[np.complex128]
Rows = NDArray[np.intp]
NO_MOMENTS = (0.0, 0.0, 0j, 0j)


@formula
def _mass(tracks: Tracks, i: int) -> int:
    """What particle i counts for in the plane."""
    return min(int(tracks.a[i]), _HEAVIEST) if tracks.z[i] > 0 else 0


@formula
def _side(tracks: Tracks, i: int, target: float) -> float:
    """w, if the target nucleus is at y0 = `target`."""
    return min(max((2 * float(tracks.y0[i]) - 1 - target) * (1 / (1 - target)), -_REACH), _REACH)


@formula
def plus(sums: Moments, tracks: Tracks, i: int, sides: tuple[float, float], times: int) -> Moments:
    """With particle i added so many `times`. `sides` has the target's y0, and <w>."""
    m = times * _mass(tracks, i)
    if m == 0:
        return sums
    v, w = tracks.pt[i] * (1 / tracks.a[i]), _side(tracks, i, sides[0]) - sides[1]
    mass, trace, flow, stretch = sums
    return mass + m, trace + m * (v.real**2 + v.imag**2), flow + m * w * v, stretch + m * v * v


@formula
def _gradient(sums: Moments) -> complex:
    """g, times det C / tr C and over the mass, which keeps it finite."""
    mass, trace, flow, stretch = sums
    return (flow - stretch * flow.conjugate() * (1 / max(trace, 1e-9))) * (
        min(mass, 1) / max(mass, 1)
    )


@formula
def unit(vector: complex) -> complex:
    return vector * (1 / np.sqrt(vector.real**2 + vector.imag**2 + 1e-30))


@formula
def direction(sums: Moments, flatten: Vectors) -> complex:
    """The unit vector along the event plane, after the map that `flattening` gave."""
    found = _gradient(sums)
    return unit(flatten[0] * found + flatten[1] * found.conjugate() + flatten[2])


@entry
def _census(
    tracks: Tracks, offsets: NDArray[np.int64], target: float
) -> tuple[Any, Floats, Floats]:
    """Each event's number of charged nuclei, and their sums of m and of m w."""
    events = len(offsets) - 1
    counts, masses, sides = np.zeros(events, np.int64), np.zeros(events), np.zeros(events)
    for event in range(events):
        for i in range(offsets[event], offsets[event + 1]):
            m = _mass(tracks, i)
            if m > 0:
                counts[event] += 1
                masses[event] += m
                sides[event] += m * _side(tracks, i, target)
    return counts, masses, sides


@entry
def _gradients(
    tracks: Tracks,
    offsets: NDArray[np.int64],
    counts: NDArray[np.int64],
    draws: NDArray[np.float32],
    rows: Rows,
    sides: tuple[float, float],
) -> Vectors:
    """The halves are chosen by `draws`, which has a uniform number for each particle."""
    found = np.zeros((3, len(rows)), np.complex128)
    for k, event in enumerate(rows):
        left, wanted = counts[event], counts[event] // 2
        omitted = k % max(left, 1)
        rest = first = second = NO_MOMENTS
        for i in range(offsets[event], offsets[event + 1]):
            if _mass(tracks, i) > 0:
                chosen = int(draws[i] * left < wanted)
                left, wanted = left - 1, wanted - chosen
                rest = plus(rest, tracks, i, sides, int(left != omitted))
                first = plus(first, tracks, i, sides, chosen)
                second = plus(second, tracks, i, sides, 1 - chosen)
        found[0, k], found[1, k], found[2, k] = _gradient(rest), _gradient(first), _gradient(second)
    return found


class PlaneFit:
    """The gradients of a block's events, whose target nucleus is at y0 = `target`."""

    def __init__(self, block: Block, target: float, random: np.random.Generator) -> None:
        self._tracks, self._target = block.tracks, target
        self.offsets = np.r_[0, np.cumsum(block.counts)]
        self.multiplicity, self._masses, self._sides = _census(block.tracks, self.offsets, target)
        self._draws = random.random(self.offsets[-1], np.float32)

    def sides(self, rows: Rows) -> tuple[float, float]:
        """The target's y0, and <w> of these events."""
        return self._target, self._sides[rows].sum() / max(self._masses[rows].sum(), 1)

    def vectors(self, rows: Rows) -> Vectors:
        """Shape (3, rows): from all charged nuclei but one, and from each of two random halves."""
        given = self._tracks, self.offsets, self.multiplicity, self._draws
        return _gradients(*given, rows, self.sides(rows))


def are_strong(vectors: Vectors) -> bool:
    """Whether the halves of events go together so well that the resolution is above 0.75."""
    first, second = (x - x.mean() for x in vectors[1:])
    return bool(np.vdot(first, second).real > np.linalg.norm(first) * np.linalg.norm(second) / 3)


def are_turned(vectors: Vectors) -> bool:
    """Whether the halves of events go together across x nearly as much as along it."""
    if not vectors.size:
        return False
    first, second = (x * _inverse_length(x) for x in vectors[1:])
    across = np.mean(first.imag * second.imag) - first.imag.mean() * second.imag.mean()
    return bool(across > max(np.mean(first.real * second.real) / 2, 0.04, 2 / len(first) ** 0.5))


def flattening(vectors: Vectors, *, needed: bool, strong: bool) -> tuple[Vectors, Vectors]:
    """A map z -> a z + b z* + c after which the first two harmonics of the angle vanish.

    This is recentring, twist and rescaling, which undo a detector's holes and an offset beam.
    `strong` vectors lie on a ring, and are centred on that, even where one side of it has more.

    Returns:
        (a, b, c), and the unit vectors that it gives.
    """
    terms = np.array([1, 0, 0], complex)
    for _ in range(_ROUNDS * (needed and len(vectors) >= _FEWEST_FLATTENED)):
        inverse = _inverse_length(vectors)
        units = vectors * inverse
        # Newton's steps would be 2 and 1. These are damped.
        shift, stretch = 1.5 * units.sum() / (inverse.sum() or 1), 0.8 * np.mean(units * units)
        if strong:
            length, mean = np.abs(vectors), units.mean()
            shift = 1.5 * np.mean((length - length.mean()) * (units - mean))
            stretch = 1.5 * np.mean((length / length.mean() - 1) * units * units)
        vectors = vectors - stretch * vectors.conj() - shift
        terms = terms - stretch * terms[[1, 0, 2]].conj() - [0, 0, shift]
    return terms, vectors * _inverse_length(vectors)


def preferences(units: Vectors) -> Vectors:
    """The means of each row's unit vectors, and of their squares.

    Holes make a class of multiplicity prefer some directions of the plane, and then fake a flow.
    The first row is the true plane, whose means count only where chance could not give them.
    """
    means = np.column_stack([units.mean(axis=1), (units * units).mean(axis=1)])
    means[0] *= np.abs(means[0]) > 3 / units.shape[1] ** 0.5
    return means * (np.abs(means) < 0.9) * (units.shape[1] >= _FEWEST_FLATTENED)


def _inverse_length(vectors: Vectors) -> Floats:
    length = np.sqrt(vectors.real**2 + vectors.imag**2)
    return np.divide(1, length, out=np.zeros(len(length)), where=length > 0)


def strength(halves: Floats, multiplicity: Floats) -> Floats:
    """chi^2 of the plane of all particles but one, from the mean cosine between two halves' planes.

    chi is the mean vector over its fluctuation, and its square grows with the number of particles
    (Ollitrault, nucl-ex/9711003).
    """
    squares, curves = _curves()
    of_half = np.interp(halves, curves[0] ** 2, squares)
    return of_half * (multiplicity - 1 - _SPENT) / np.maximum(multiplicity / 2 - _SPENT, 1)


def resolution(chi_squared: Floats) -> Floats:
    """The means of cos n(event plane - true plane) for n = 1 and 2, along a new last axis."""
    squares, curves = _curves()
    return np.stack([np.interp(chi_squared, squares, curve) for curve in curves], axis=-1)


@cache
def _curves() -> tuple[Floats, Any]:
    from scipy.special import ive

    squares = np.r_[0, np.geomspace(1e-4, 1e4, 2000)]
    bessel = (ive((n - 1) / 2, squares / 2) + ive((n + 1) / 2, squares / 2) for n in (1, 2))
    return squares, [np.sqrt(np.pi * squares) / 2 * x for x in bessel]
