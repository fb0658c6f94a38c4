"""How much better or worse some data resolve b than the held-out events do, without knowing b.

Among events with the same estimate, each feature still scatters. That scatter, over the feature's
slope along the estimate, is its own resolution, and shows in any data. The estimate's resolution is
taken to change as those of the telling features do. All of this is done with ranks, which no unit
or gain changes, at several centralities.

A fluctuation that moves all features along their common ridge, as the nucleons' positions do, looks
exactly like another b. So its change cannot be measured, and is taken to follow what can be.
"""

from typing import NamedTuple

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.inputs.held_out import HeldOut
from impaqmd.recon.learn.inputs.ridge import own_ranks

KNOTS = np.linspace(0.08, 0.92, 6)
"""The ranks of the estimate at which the resolution is found."""
_WINDOW = 0.08
"""The width in rank over which events are averaged at each knot: half the knots' distance."""
_SMOOTHING = 0.2
"""The width in rank over which the knots are then averaged. By hand."""
_FLAT = 0.03
"""A slope that is as good as none. By hand."""
_FLOOR = 0.1
"""The share of a feature's variance that is added to it, so that none seems exact. Set on the
reactions that docs/methods/learning-paper.md lists."""
_GAIN = 1.15
"""The estimate's resolution changes as this power of that of the features. Set likewise."""
_CHANCE = 0.05
"""How unevenly the features' resolutions change by chance. Set likewise."""
_LEAST_FACTOR = 0.6
"""On the error of b. The nucleons' positions blur b in any physics. By hand."""
_MOST_FACTOR = 5
"""Beyond this, the error is about as wide as the whole range of b."""


class _Line(NamedTuple):
    """A straight line through the features' ranks, and their covariance about it."""

    slope: Array
    covariance: Array


def widening(
    reference: HeldOut, parts: Array, estimate: Array, weight: Array, *, noisier: bool
) -> Array:
    """At each of the `KNOTS`: the error of b in the data, over that in the `reference`.

    `parts`, `estimate` and `weight` are those of the data. If their knee has shown them to be
    `noisier`, the reference has that noise already. It measures the most central events directly,
    so none of it is taken back there, and the other knots count from the first.
    """
    usual, true = (
        _fit_lines(reference.parts, x, reference.weight) for x in (reference.estimate, reference.b)
    )
    change, uneven = np.array(
        [*map(_change_at_knot, _fit_lines(parts, estimate, weight), usual, true)]
    ).T
    # Where the features change unevenly, their mean says little, and the knots nearby say more.
    near = np.exp(-(((KNOTS[:, None] - KNOTS) / _SMOOTHING) ** 2) / 2) / (uneven**2 + _CHANCE**2)
    if noisier:
        change -= min(change[0], 0)
    return np.exp(_GAIN * near @ change / near.sum(axis=1)).clip(_LEAST_FACTOR, _MOST_FACTOR)


def _fit_lines(parts: Array, along: Array, weight: Array) -> list[_Line]:
    """One at each of the `KNOTS` of the rank of `along`."""
    ranks = np.column_stack([own_ranks(x, weight) for x in (along, *parts.T)])
    lines = []
    for knot in KNOTS:
        near = weight * np.exp(-(((ranks[:, 0] - knot) / _WINDOW) ** 2) / 2)
        whole = np.cov(ranks.T, aweights=near, ddof=0)
        slope = whole[0, 1:] / (whole[0, 0] + 1e-9)
        lines.append(_Line(slope, whole[1:, 1:] - np.outer(slope, whole[0, 1:])))
    return lines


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
