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
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from impaqmd.event_plane.tracks import TrackBlock, Tracks
from impaqmd.jit import entry, formula

FEWEST_NUCLEI = 8
"""Charged nuclei that an event needs for a plane, so that each half has enough for the fit."""
HEAVIEST = 4
"""A fragment counts for at most this many nucleons, so that no single one decides the plane."""
_REACH = 0.8  # w runs from -1 at the target to 1 at the projectile, and is clipped here.
_SPENT = 1  # The particles that the fit costs, as found for independent particles.
_FEWEST_FLATTENED = 50  # Fewer events than these would be flattened by their own noise.
_ROUNDS = 8  # Of flattening. Each takes off most of what is left.
_STRONG = 1 / 3  # The correlation between the halves' vectors at a resolution of 0.75.
_LEAST_TURNED = 0.04
"""The halves' covariance across x that nonflow cannot give. Set on our generator's events."""
_PREFERRING = 3
"""Standard errors by which the true planes must prefer a direction, for that to be taken off."""
_ONE_DIRECTION = 0.9
"""Planes whose mean unit vector is longer all have one direction, which is no fault of holes."""

Moments = tuple[float, float, complex, complex]
"""The sums of m, of m times the squared length of v, of m (w - <w>) v, and of m v v."""
Floats = NDArray[np.float64]
Vectors = NDArray[np.complex128]
Rows = NDArray[np.intp]
NO_MOMENTS = (0.0, 0.0, 0j, 0j)


class Sides(NamedTuple):
    """What turns a rapidity y0 into w - <w>."""

    target: float  # The y0 of the target nucleus.
    mean: float  # <w> of similar events.


@formula
def _mass(tracks: Tracks, i: int) -> int:
    """What particle i counts for in the plane."""
    return min(int(tracks.a[i]), HEAVIEST) if tracks.z[i] > 0 else 0


@formula
def _side(tracks: Tracks, i: int, target: float) -> float:
    """w, if the target nucleus is at y0 = `target`."""
    return min(max((2 * float(tracks.y0[i]) - 1 - target) * (1 / (1 - target)), -_REACH), _REACH)


@formula
def add_moments(sums: Moments, tracks: Tracks, i: int, sides: Sides, times: int) -> Moments:
    """The sums with particle i added, if `times` is 1, or taken out, if it is -1."""
    m = times * _mass(tracks, i)
    if m == 0:
        return sums
    v, w = tracks.pt[i] * (1 / tracks.a[i]), _side(tracks, i, sides.target) - sides.mean
    mass, trace, flow, stretch = sums
    return mass + m, trace + m * (v.real**2 + v.imag**2), flow + m * w * v, stretch + m * v * v


@formula
def _gradient(sums: Moments) -> complex:
    """g, times det C / tr C and over the mass, which keeps it finite."""
    mass, trace, flow, stretch = sums
    gradient = flow - stretch * flow.conjugate() * (1 / max(trace, 1e-9))
    return gradient * (min(mass, 1) / max(mass, 1))


@formula
def unit(vector: complex) -> complex:
    """The vector with length 1, or 0 if it has none."""
    return vector * (1 / np.sqrt(vector.real**2 + vector.imag**2 + 1e-30))


@formula
def direction(sums: Moments, flatten: Vectors) -> complex:
    """The unit vector along the event plane, after the map that `flattening` gave."""
    gradient = _gradient(sums)
    return unit(flatten[0] * gradient + flatten[1] * gradient.conjugate() + flatten[2])


@entry
def _count_nuclei(
    tracks: Tracks, offsets: NDArray[np.int64], target: float
) -> tuple[NDArray[np.int64], Floats, Floats]:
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
    sides: Sides,
) -> Vectors:
    """The halves are chosen by `draws`, which has a uniform number for each particle."""
    gradients = np.zeros((3, len(rows)), np.complex128)
    for k, event in enumerate(rows):
        left, wanted = counts[event], counts[event] // 2
        omitted = k % max(left, 1)
        rest = first = second = NO_MOMENTS
        for i in range(offsets[event], offsets[event + 1]):
            if _mass(tracks, i) > 0:
                chosen = int(draws[i] * left < wanted)
                left, wanted = left - 1, wanted - chosen
                rest = add_moments(rest, tracks, i, sides, int(left != omitted))
                first = add_moments(first, tracks, i, sides, chosen)
                second = add_moments(second, tracks, i, sides, 1 - chosen)
        gradients[0, k] = _gradient(rest)
        gradients[1, k], gradients[2, k] = _gradient(first), _gradient(second)
    return gradients


class PlaneFit:
    """The gradients of a block's events, whose target nucleus is at y0 = `target`."""

    def __init__(self, block: TrackBlock, target: float, random: np.random.Generator) -> None:
        self._tracks, self._offsets, self._target = block.tracks, block.offsets, target
        census = _count_nuclei(block.tracks, self._offsets, target)
        self.multiplicity, self._masses, self._sides = census
        self._draws = random.random(self._offsets[-1], np.float32)

    def sides(self, rows: Rows) -> Sides:
        """With the <w> of these events."""
        return Sides(self._target, self._sides[rows].sum() / max(self._masses[rows].sum(), 1))

    def vectors(self, rows: Rows) -> Vectors:
        """Shape (3, rows): from all charged nuclei but one, and from each of two random halves."""
        sides = self.sides(rows)
        return _gradients(self._tracks, self._offsets, self.multiplicity, self._draws, rows, sides)


def are_strong(vectors: Vectors) -> bool:
    """Whether the halves of events go together so well that the resolution is above 0.75."""
    first, second = (x - x.mean() for x in vectors[1:])
    most = np.linalg.norm(first) * np.linalg.norm(second)
    return bool(np.vdot(first, second).real > _STRONG * most)


def are_turned(vectors: Vectors) -> bool:
    """Whether the halves of events go together across x nearly as much as along it."""
    if not vectors.size:
        return False
    first, second = (x * _inverse_length(x) for x in vectors[1:])
    across = np.mean(first.imag * second.imag) - first.imag.mean() * second.imag.mean()
    along, chance = np.mean(first.real * second.real), 2 / len(first) ** 0.5
    return bool(across > max(along / 2, _LEAST_TURNED, chance))


def flattening(vectors: Vectors, *, needed: bool, strong: bool) -> tuple[Vectors, Vectors]:
    """A map z -> a z + b z* + c after which the first two harmonics of the angle vanish.

    This is recentring, twist and rescaling, which undo a detector's holes and an offset beam.
    `strong` vectors lie on a ring, and are centred on that, even where one side of it has more.

    Returns:
        (a, b, c), and the unit vectors that it gives.
    """
    terms = np.array([1, 0, 0], complex)
    if not needed or len(vectors) < _FEWEST_FLATTENED:
        return terms, vectors * _inverse_length(vectors)
    for _ in range(_ROUNDS):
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
    events = units.shape[1]
    if events < _FEWEST_FLATTENED:
        return np.zeros_like(means)
    means[0, np.abs(means[0]) <= _PREFERRING / events**0.5] = 0
    means[np.abs(means) >= _ONE_DIRECTION] = 0
    return means


def _inverse_length(vectors: Vectors) -> Floats:
    length = np.sqrt(vectors.real**2 + vectors.imag**2)
    return np.divide(1, length, out=np.zeros(len(length)), where=length > 0)


def chi_squared_of(halves: Floats, multiplicity: Floats) -> Floats:
    """chi^2 of the plane of all particles but one, from the mean cosine between two halves' planes.

    chi is the mean vector over its fluctuation, and its square grows with the number of particles
    (Ollitrault, nucl-ex/9711003).
    """
    squares, curves = _resolution_curves()
    of_half = np.interp(halves, curves[0] ** 2, squares)
    return of_half * (multiplicity - 1 - _SPENT) / np.maximum(multiplicity / 2 - _SPENT, 1)


def resolution(chi_squared: Floats) -> Floats:
    """The means of cos n(event plane - true plane) for n = 1 and 2, along a new last axis."""
    squares, curves = _resolution_curves()
    return np.stack([np.interp(chi_squared, squares, curve) for curve in curves], axis=-1)


@cache
def _resolution_curves() -> tuple[Floats, list[Floats]]:
    """A table of chi^2, and of the resolutions for n = 1 and 2 by Ollitrault's formula."""
    from scipy.special import ive

    squares = np.r_[0, np.geomspace(1e-4, 1e4, 2000)]
    bessel = (ive((n - 1) / 2, squares / 2) + ive((n + 1) / 2, squares / 2) for n in (1, 2))
    return squares, [np.sqrt(np.pi * squares) / 2 * x for x in bessel]
