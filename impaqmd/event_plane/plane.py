"""The default event plane: where it points, how it is made flat, and how well it is resolved.

It points along the slope of a least-squares fit of the transverse velocity v = pt/A to the side x,
over an event's charged nuclei of mass m:

    Q = sum m x v,    W = sum m x^2.

Q is the flow vector of Danielewicz and Odyniec (1985). Q / sqrt(W) is the flow's slope times
sqrt(W), plus a noise that the fit's residuals show. Their ratio is chi, which gives the resolution
(Ollitrault, nucl-ex/9711003). A particle is measured about the plane of the others, and these
remember it in three ways:

- They all recoil against it. So x is counted from its mean in similar events, which makes Q blind
  to that on average (Borghini et al., nucl-th/0202013).
- Those on its own side recoil most. Q gets that share of its momentum back.
- They make up for its share of C = sum m v v^T, which would bias v2. C^-1 Q is blind to that.

Vectors in the transverse plane are complex numbers.
"""

from functools import cache
from typing import NamedTuple, Self

import numpy as np

from impaqmd.event_plane.tracks import HEAVIEST_LIGHT, Floats, Integers, TrackBlock, Tracks, Vectors
from impaqmd.jit import entry, formula
from impaqmd.sim.setup.beam import Beam

_FERMI_ENERGY = 100
"""In MeV/u. Up to here the heavy fragments carry the flow. Above, they are mere spectators."""
_HYDROGEN = 0.5  # At Fermi energies, its slope over that of heavier nuclei in generated events.
_OWN_SIDE = 0.5
"""How far a particle's recoil is taken up by its own side alone (1), and not by both alike (0).
Generated events range from 0 in central collisions to 1 in peripheral ones."""
_WEAKEST = 0.5  # Below this resolution, what is not flow can make or hide the whole of the plane.
_WEAKEST_OF_FRAGMENTS = 0.6  # Their random kicks alone feign up to 0.52 in generated events.
_SPENT = 3.3  # The nuclei that C^-1 costs, as found for independent particles.
FEWEST_FLATTENED = 50  # Fewer events than these would be flattened by their own noise.
_ROUNDS = 8  # Of flattening. Each takes off most of what is left.

SLICES = np.r_[0, np.unique(np.round(8 * 1.15 ** np.arange(-4, 90))).astype(int)]
"""The least multiplicity of each slice, in steps of 15%. A class's events in one are similar."""

Moments = tuple[int, float, float, float, float, complex, complex]
"""The number of nuclei, and the sums of m times x, x^2, x side, |v|^2, x v and v v."""
_NO_MOMENTS = (0, 0.0, 0.0, 0.0, 0.0, 0j, 0j)


class Weighting(NamedTuple):
    """What the nuclei count for in the plane."""

    heaviest: int  # m is the mass number, but at most this.
    hydrogen: float  # x is the side, times this for hydrogen.
    inverts: bool  # Whether C^-1 is applied. Where a fragment's flow fills C, it only costs.
    weakest: float  # The least resolution that is corrected for.
    nucleons: int  # Those of both nuclei, which take up a recoil.

    @classmethod
    def of(cls, beam: Beam) -> Self:
        nucleons = beam.projectile.a + beam.target.a
        if beam.energy <= _FERMI_ENERGY:
            return cls(nucleons, _HYDROGEN, False, _WEAKEST_OF_FRAGMENTS, nucleons)
        return cls(HEAVIEST_LIGHT, 1.0, True, _WEAKEST, nucleons)


class SlopeFit(NamedTuple):
    """The fit to some of an event's nuclei."""

    vector: complex  # Q / sqrt(W)
    information: float  # W
    stretch: complex  # The part of C that is not round, over its trace.
    lever: float  # sqrt(W), less the nuclei that C^-1 costs. chi is in proportion to it.
    shifted: float  # How the `vector` moves if all velocities do,
    tilted: float  # and if each moves by its side.


class EventFits(NamedTuple):
    """The fits of many events."""

    multiplicity: Integers  # Of the charged nuclei.
    centre: Floats  # What x is counted from.
    vector: Vectors
    information: Floats
    stretch: Vectors
    recoil: Floats  # The share of the vector's noise that the recoil on each side takes away.
    residual: Floats  # Over `freedom`, each summed over events, it is the noise of the vector.
    freedom: Floats
    rest: Vectors  # The direction from all nuclei but one, which is what a particle meets.
    lever: Floats  # Likewise.


@formula
def _nucleus(tracks: Tracks, i: int, weighting: Weighting) -> tuple[int, float, complex]:
    """m, x and v of particle i. m is 0 for any but a charged nucleus."""
    m = min(int(tracks.a[i]), weighting.heaviest) if tracks.z[i] > 0 else 0
    x = tracks.side[i] * (weighting.hydrogen if tracks.z[i] == 1 else 1.0)
    return m, x, tracks.pt[i] * (1 / max(tracks.a[i], 1))


@formula
def square(vector: complex) -> float:
    return vector.real**2 + vector.imag**2


@formula
def unit(vector: complex) -> complex:
    """The vector with length 1, or 0 if it has none."""
    return vector * (1 / np.sqrt(square(vector) + 1e-30))


@formula
def _add_moments(
    sums: Moments, tracks: Tracks, i: int, weighting: Weighting, centre: float, times: int
) -> Moments:
    """The sums with particle i added, if `times` is 1, or taken out, if it is -1."""
    m, x, v = _nucleus(tracks, i, weighting)
    count, m, x = times * (m > 0), times * m, x - centre
    of_x = sums[0] + count, sums[1] + m * x, sums[2] + m * x * x, sums[3] + m * x * tracks.side[i]
    of_v = sums[4] + m * square(v), sums[5] + m * x * v, sums[6] + m * v * v
    return of_x + of_v


@formula
def moments_of(
    tracks: Tracks, start: int, stop: int, weighting: Weighting, centre: float
) -> Moments:
    sums = _NO_MOMENTS
    for i in range(start, stop):
        sums = _add_moments(sums, tracks, i, weighting, centre, 1)
    return sums


@formula
def _fit_of(sums: Moments, weighting: Weighting) -> SlopeFit:
    count, x, information, x_side, trace, flow, stretch = sums
    if count < 2 or information < 1e-6:
        return SlopeFit(0j, 0.0, 0j, 0.0, 0.0, 0.0)
    lever = np.sqrt(information * max(1 - _SPENT * weighting.inverts / count, 0))
    scale, stretch = 1 / np.sqrt(information), stretch * (1 / max(trace, 1e-9))
    return SlopeFit(flow * scale, information, stretch, lever, x * scale, x_side * scale)


@formula
def _direction(vector: complex, fit: SlopeFit, weighting: Weighting) -> complex:
    """Along the plane: the vector itself, or C^-1 times it."""
    return vector - weighting.inverts * fit.stretch * vector.conjugate() if fit.lever else 0j


@formula
def plane_of_others(
    sums: Moments, tracks: Tracks, i: int, weighting: Weighting, centre: float
) -> tuple[complex, complex, float]:
    """What particle i meets: a direction, the same with its recoil given back, and the lever.

    The flow goes with x itself, so the others have less of it if a heavy one leaves them lopsided.
    What a particle gives back holds its own flow too.
    """
    fit = _fit_of(_add_moments(sums, tracks, i, weighting, centre, -1), weighting)
    m, x, _ = _nucleus(tracks, i, weighting)
    recoil = (fit.shifted + _OWN_SIDE * tracks.side[i] * fit.tilted) / weighting.nucleons
    mended = _direction(fit.vector + recoil * tracks.pt[i], fit, weighting)
    lever = fit.lever + centre * fit.shifted + m * x * recoil if fit.lever else 0.0
    return _direction(fit.vector, fit, weighting), mended, lever


@entry
def _census(tracks: Tracks, counts: Integers, weighting: Weighting, sums: Floats) -> None:
    """Each event's number of charged nuclei, and their sums of m and of m x."""
    stop = 0
    for k, count in enumerate(counts):
        start, stop = stop, stop + count
        for i in range(start, stop):
            m, x, _ = _nucleus(tracks, i, weighting)
            sums[0, k], sums[1, k], sums[2, k] = (
                sums[0, k] + (m > 0),
                sums[1, k] + m,
                sums[2, k] + m * x,
            )


@entry
def _fit_events(tracks: Tracks, counts: Integers, weighting: Weighting, fits: EventFits) -> None:
    """Fill the `fits`, which have their centres. A residual counts as its nucleus does in Q."""
    stop = 0
    for k, count in enumerate(counts):
        start, stop, centre = stop, stop + count, fits.centre[k]
        sums = moments_of(tracks, start, stop, weighting, centre)
        fit = _fit_of(sums, weighting)
        if not fit.information:
            continue
        fits.vector[k], fits.stretch[k] = fit.vector, fit.stretch
        fits.information[k] = fit.information
        fits.recoil[k] = _OWN_SIDE * fit.tilted**2 / weighting.nucleons
        slope = fit.vector * fit.information**-0.5
        for i in range(start, stop):
            m, x, v = _nucleus(tracks, i, weighting)
            share = m * (x - centre) ** 2 / fit.information
            fits.residual[k] += share * m * square(v - slope * (x - centre))
            fits.freedom[k] += share * (1 - share)
        one = start + k % count
        fits.rest[k], _, fits.lever[k] = plane_of_others(sums, tracks, one, weighting, centre)


def event_fits(block: TrackBlock, weighting: Weighting) -> EventFits:
    """The fit of each event of a block."""
    events, kinds = len(block.counts), dict.fromkeys(("vector", "stretch", "rest"), complex)
    _census(block.tracks, block.counts, weighting, sums := np.zeros((3, events)))
    similar = (block.label + 1) * len(SLICES) + slice_of(sums[0])
    centres = np.bincount(similar, sums[2]) / np.bincount(similar, sums[1]).clip(1)
    empty = (np.zeros(events, kinds.get(name, float)) for name in EventFits._fields[2:])
    fits = EventFits(sums[0].astype(int), centres[similar], *empty)
    _fit_events(block.tracks, block.counts, weighting, fits)
    return fits


def slice_of(multiplicity: Integers | Floats) -> Integers:
    return np.searchsorted(SLICES, multiplicity, "right") - 1


def noise_of(fits: EventFits, events: Integers) -> float:
    """The mean square that the vectors of these events would have with no flow."""
    return float(fits.residual[events].sum() / fits.freedom[events].sum())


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
    chis, curves = _resolution_curves()
    return np.stack([np.interp(chi, chis, curve) for curve in curves], axis=-1)


def chi_of(first: Floats | float) -> Floats:
    """The chi that gives this resolution for n = 1."""
    chis, curves = _resolution_curves()
    return np.asarray(np.interp(first, curves[0], chis))


@cache
def _resolution_curves() -> tuple[Floats, list[Floats]]:
    """A table of chi, and of the resolutions for n = 1 and 2 by Ollitrault's formula."""
    from scipy.special import ive

    chi = np.r_[0, np.geomspace(0.01, 100, 400)]
    bessel = (ive((n - 1) / 2, chi**2 / 2) + ive((n + 1) / 2, chi**2 / 2) for n in (1, 2))
    return chi, [np.sqrt(np.pi) * chi / 2 * x for x in bessel]
