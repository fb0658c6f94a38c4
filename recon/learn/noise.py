"""Held-out events made to fluctuate as some data do, without knowing the data's b.

Fluctuations that all features share, such as a gain that changes from event to event, soften the
ends of their spectra. `with_shared_noise` gives the held-out events as much of those.

Those of each feature alone make the features agree less. Among events with the same estimate, a
feature's scatter over its slope along the estimate is its own resolution. `widening` takes the
estimate's resolution to change as those of the telling features do. It works with ranks, which no
unit or gain changes, at several centralities.

A fluctuation that moves all features along their common ridge, as the nucleons' positions do, looks
exactly like another b. So its change cannot be measured, and is taken to follow what can be.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import Ranks, even_numbers, midranks
from impaqmd.recon.learn.estimator import Regressor
from impaqmd.recon.learn.held_out import HeldOut, effective_events

_SIZES = 0.6 * np.linspace(0, 1, 16) ** 1.5  # The relative sizes of shared noise that are tried.
_OWN_SHARES = (0, 0.1, 0.3, 0.6, 1)  # Those tried of its variance for each feature's own part.
_TAIL_RANKS = np.linspace(0.97, 0.997, 10)  # Where a spectrum is beyond its knee. By hand.
_KNEE_RANK = 0.88  # By hand.
_BODY_RANKS = np.linspace(0.5, 0.7, 10)  # By hand.
_USUAL_SOFTENING = 0.15  # The share by which other physics alone may soften a knee. By hand.

_KNOTS = np.linspace(0.08, 0.92, 6)  # The ranks of the estimate at which the resolution is found.
_WINDOW = 0.08  # The width in rank over which events are averaged: half the knots' distance.
_SMOOTHING = 0.2  # The width in rank over which the knots are then averaged. By hand.
_FLAT = 0.03  # A slope between ranks that is as good as none. By hand.
_LEAST_FACTOR = 0.6  # On the error of b, which the nucleons' positions blur in any physics.
_MOST_FACTOR = 5  # The error is then about as wide as the whole range of b.
# These three were set on the reactions that docs/methods/learning-paper.md lists.
_FLOOR = 0.1  # The share that is added to a feature's variance, so that none seems exact.
_GAIN = 1.15  # The estimate's resolution changes as this power of that of the features.
_CHANCE = 0.05  # How unevenly the features' resolutions change by chance.


def _ranks(columns: Iterable[Array], weight: Array) -> Array:
    """The rank of each event in each column, from 0 to 1: shape (columns, events)."""
    levels = (np.unique(column, return_inverse=True)[1] for column in columns)
    return np.array([midranks(np.bincount(x, weight) / weight.sum())[x] for x in levels])


def trends(parts: Array, estimate: Array, weight: Array) -> Array:
    """How each feature's rank follows that of the estimate, from -1 to 1, in any unit."""
    covariance = np.cov(_ranks([estimate, *parts.T], weight), aweights=weight, ddof=0)
    return 12 * covariance[0, 1:]  # Ranks have a variance of 1/12.


def disagreement(falling: Array, weight: Array) -> float:
    """ln(noise / signal) of features that all fall with b. Their mean rank is the signal."""
    ranks = _ranks(falling.T, weight)
    noise, signal = weight @ ranks.var(axis=0), weight @ (ranks.mean(axis=0) - 0.5) ** 2
    return float(np.log((noise + 1e-12) / (signal + 1e-12)) / 2)


def with_shared_noise(
    model: Regressor, reference: HeldOut, falling: Array, parts: Array, weight: Array
) -> HeldOut:
    """The `reference`, with noise on its `falling` features, to match the data's `parts`.

    A random gain makes its knee as soft as the data's. Where the data go below zero, a random
    pedestal does the same for the other end. The share of the noise that is each feature's own
    makes its features agree as little. Unless an end clearly differs, it is returned itself.
    """
    if not len(falling) or parts.shape[1] != model.n_features_in_:
        return reference
    data, clean = parts[:, falling], reference.parts[:, falling]
    normal = np.random.default_rng(0).normal(size=clean.shape)
    shared = ndtri(even_numbers(len(clean)))[:, None]
    knees = np.quantile(clean, 0.97, axis=0)

    def with_noise(gain: float, pedestal: float, own: float = 0) -> Array:
        size = np.hypot(gain * clean, pedestal * knees)
        moved = clean + size * (np.sqrt(own) * normal + np.sqrt(1 - own) * shared)
        return moved if pedestal else np.maximum(moved, 0.1 * clean)

    def matching_size(side: int, variant: Callable[[float], Array]) -> float:
        """The size of noise at which one end is as soft as the data's."""
        wanted = _softness(side * data, weight)
        ratios = (
            np.median(_softness(side * variant(x), reference.weight) / wanted) for x in _SIZES
        )
        by_chance = 6 / np.sqrt(min(effective_events(weight), len(clean)))
        first = next(ratios)
        if first * (1 + np.hypot(_USUAL_SOFTENING, by_chance)) > 1:
            return 0.0
        return float(np.interp(1, np.maximum.accumulate([first, *ratios]), _SIZES))

    negative = np.median((data < 0).mean(axis=0)) > 0.005
    pedestal = matching_size(-1, lambda x: with_noise(0, x)) if negative else 0.0
    gain = matching_size(1, lambda x: with_noise(x, pedestal))
    if not (gain or pedestal):
        return reference
    tried = [disagreement(with_noise(gain, pedestal, own), reference.weight) for own in _OWN_SHARES]
    own = np.interp(disagreement(data, weight), np.maximum.accumulate(tried), _OWN_SHARES)
    x = reference.parts.copy()
    x[:, falling] = with_noise(gain, pedestal, own)
    return HeldOut.of(model.estimate(x), reference.b, reference.weight, x)


def _softness(columns: Array, weight: Array) -> Array:
    """How far each spectrum goes on beyond its knee, over the width of its body.

    No gain, pedestal or unit changes it.
    """
    places = _TAIL_RANKS, np.array([_KNEE_RANK]), _BODY_RANKS
    spectra = [Ranks.of(column, weight) for column in columns.T]
    tail, knee, body = (np.array([x.value(at).mean() for x in spectra]) for at in places)
    return (tail - knee + 1e-12) / (knee - body + 1e-12)


def with_resolution(reference: HeldOut, factor: Array | float) -> HeldOut:
    """The `reference`, with estimates that scatter by `factor` times as much at fixed b.

    They are given further noise, or else drawn as a quieter measurement would be, given theirs.
    """
    groups = np.array_split(np.argsort(reference.b), np.clip(len(reference.b) // 100, 2, 20))
    off = reference.estimate - reference.b
    b = [reference.b[k].mean() for k in groups]
    bias = np.interp(reference.b, b, [off[k].mean() for k in groups])
    width = np.interp(reference.b, b, [off[k].std() for k in groups])
    kept = np.minimum(np.square(factor), 1)
    noise = width * np.sqrt(np.square(factor) - kept**2) * ndtri(even_numbers(len(off)))
    estimate = reference.estimate - (1 - kept) * (off - bias) + noise
    return HeldOut.of(estimate, reference.b, reference.weight, reference.parts)


class _Line(NamedTuple):
    """A straight line through the features' ranks, and their covariance about it."""

    slope: Array
    covariance: Array


def widening(
    reference: HeldOut, parts: Array, estimate: Array, weight: Array, *, noisier: bool
) -> Array:
    """For each event of the `reference`: the error of b in the data there, over its own.

    `parts`, `estimate` and `weight` are those of the data. If their knee has shown them to be
    `noisier`, the reference has that noise already. It measures the most central events directly,
    so none of it is taken back there, and the other knots count from the first.
    """
    usual = _fit_lines(reference.parts, reference.estimate, reference.weight)
    true = _fit_lines(reference.parts, reference.b, reference.weight)
    data = _fit_lines(parts, estimate, weight)
    change, uneven = np.array([*map(_change_at_knot, data, usual, true)]).T
    # Where the features change unevenly, their mean says little, and the knots nearby say more.
    near = np.exp(-(((_KNOTS[:, None] - _KNOTS) / _SMOOTHING) ** 2) / 2) / (uneven**2 + _CHANCE**2)
    if noisier:
        change -= min(change[0], 0)
    factors = np.exp(_GAIN * near @ change / near.sum(axis=1)).clip(_LEAST_FACTOR, _MOST_FACTOR)
    return np.interp(reference.ranks, _KNOTS, factors)


def _fit_lines(parts: Array, along: Array, weight: Array) -> Iterator[_Line]:
    """One at each of the `_KNOTS` of the rank of `along`."""
    ranks = _ranks([along, *parts.T], weight).T
    for knot in _KNOTS:
        near = weight * np.exp(-(((ranks[:, 0] - knot) / _WINDOW) ** 2) / 2)
        whole = np.cov(ranks.T, aweights=near, ddof=0)
        slope = whole[0, 1:] / (whole[0, 0] + 1e-9)
        yield _Line(slope, whole[1:, 1:] - np.outer(slope, whole[0, 1:]))


def _change_at_knot(data: _Line, usual: _Line, true: _Line) -> tuple[float, float]:
    """The logarithm of the factor at one knot, and how unevenly the features have changed.

    `data` and `usual` run along the estimates of the data and of the reference, and `true` runs
    along the reference's b.
    """
    floor = np.diag(_FLOOR * np.diag(true.covariance) + 1e-5)
    noise, new, old = (line.covariance + floor for line in (true, data, usual))
    inverse, along = np.linalg.inv(noise), usual.slope / np.diag(old)
    best = inverse @ true.slope  # the features' weights in the best linear estimate of b
    if best @ true.slope < 1e-3 or not along.any():
        return 0.0, 0.0
    wider = np.sqrt(np.diag(new) / np.diag(old))
    changes = np.log(wider * (np.abs(usual.slope) + _FLAT) / (np.abs(data.slope) + _FLAT))
    mean = np.average(changes, weights=along * usual.slope)
    uneven = np.sqrt(np.average((changes - mean) ** 2, weights=along * usual.slope))
    # The larger the fluctuations that features have in common, the more of them the estimate takes
    # up, and the less is left in the scatter about it. That counts by their share of its variance.
    left = np.log((along / wider) @ new @ (along / wider) / (along @ old @ along)) / 2
    common = max(1 - best**2 @ (1 / np.diag(inverse)) / (best @ true.slope), 0)
    return mean - common * left, uneven
