"""A spectrum as a reference times a gain. Runs, stretches of rows and later data are fitted so."""

import numpy as np

from impaqmd.recon.base.arrays import Array, indices_by_block
from impaqmd.recon.base.statistics import even_numbers, group_means, subsample, weighted_quantile

SEED = 7_041_923  # Not a common one, or simulated data might go with our own random numbers.
MOST_ROWS = 200_000  # Events that show a spectrum. By hand: they give its gain to 0.1%.
_BIN_ENDS = 0.6 * np.linspace(0, 1, 15)[1:] ** 2
"""The shares at which the bins end, evenly in b. One bin holds all the periphery, whose shape is
set by pedestals and small counts as much as by the gain. By hand."""
APART = 0.9  # Of a selection, on one side of the others' median. By hand: a gain would exceed 3.
_NARROW = 0.7  # The relative width of a range of b over the other events'. Set on known kernels.


def spacing_of(values: Array) -> float:
    """The distance between an observable's values, or 0 if it is too fine to matter."""
    levels = np.unique(subsample(values, 100_000))
    step = float(f"{np.diff(levels).min(initial=np.ptp(levels)):.4g}")
    with np.errstate(all="ignore"):
        regular = np.abs(levels / step - np.rint(levels / step)).max() < 0.01
    return step if regular and (step == 1 or np.ptp(levels) < 1e4 * step) else 0.0


def spread(values: Array, step: float | None = None) -> Array:
    """Values that are spread evenly over their spacing, so that any gain can stretch them."""
    step = spacing_of(values) if step is None else step
    return values + step * (even_numbers(len(values)) - 0.5) if step else values


def share_sorted(away: Array, group: Array, weights: Array) -> float:
    """The share of events whose group is a range of b, which lacks the far half of the spectrum.

    It is 0 unless those groups are narrow too, since a gain keeps a spectrum broad.
    """
    median = weighted_quantile(away, [0.5], weights)
    enough = np.bincount(group) >= min(30, len(group) // 100)
    central = np.flatnonzero(enough & (group_means(group, away <= median, None) > APART))
    others = away[~np.isin(group, central)]
    if not (len(central) and len(others)):
        return 0

    def relative_width(x: Array) -> float:
        low, middle, high = np.quantile(x, [0.1, 0.5, 0.9])
        return float((high - low) / (abs(middle) + 1e-9))

    most_central = central[np.argsort(group_means(group, away, None)[central])[:9]]
    usual = np.median([relative_width(away[group == k]) for k in most_central])
    return 1 - len(others) / len(away) if usual < _NARROW * relative_width(others) else 0


class ScaledSpectrum:
    """A reference spectrum of values that rise with b, and what a gain would make of it.

    Past the `limit`, a trigger may have lost events. Some 15 bins, with these far `edges`, show a
    gain well. An event in each gives its entry of `scores` as an estimate of a small log(gain),
    with a variance of one over Fisher's `information`.
    """

    def __init__(self, away: Array, weights: Array, limit: float = np.inf) -> None:
        rows = subsample(np.flatnonzero(away <= limit), MOST_ROWS)
        rows = rows[np.argsort(away[rows])]
        self._values, self._limit = away[rows].astype(float), limit
        self._below = np.cumsum(weights[rows], dtype=float)
        ends = self.value_at(_BIN_ENDS if limit == np.inf else np.append(_BIN_ENDS, [0.73, 0.87]))
        self.edges = np.append(np.unique(ends[ends < limit]), limit)
        # With few events, a slope over a shorter stretch would be mostly noise.
        stretch = max(0.02, len(rows) ** (-1 / 3))
        usual, up, down = self.shares(self.edges, np.exp([0, stretch, -stretch]))
        slopes = (up - down) / (2 * stretch * usual)
        self.information = float(usual @ slopes**2) + 1e-9
        self.scores = np.append(slopes / self.information, 0)

    def value_at(self, shares: Array) -> Array:
        """The values within which these shares of the events lie, from the central side."""
        return np.interp(shares * self._below[-1], self._below, self._values)

    def bins(self, away: Array) -> Array:
        return indices_by_block(
            len(away), len(self.edges), lambda rows: np.searchsorted(self.edges, away[rows])
        )

    def shares(self, edges: Array, gains: Array) -> Array:
        """How the events share out over bins with these far `edges`, of shape (gains, bins)."""
        at = edges / gains[:, None]
        below = np.interp(at, self._values, self._below)
        if self._limit < np.inf:  # Past the limit, the spectrum goes on as it came.
            mirrored = self._limit - (at - self._limit).clip(0)
            below += self._below[-1] - np.interp(mirrored, self._values, self._below)
        contents = np.diff(below, prepend=0).clip(1e-9 * self._below[-1])
        return contents / contents.sum(axis=1, keepdims=True)
