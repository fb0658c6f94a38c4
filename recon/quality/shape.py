"""What no sum of kernels looks like: a step, a second knee or peak, or a sudden end.

A fit would bend to follow such a shape, or not see it in the pooled periphery, and then give a
wrong b with a small chi-square. So the spectrum is scanned on its own.

Around each bin edge we lay a row of stretches, whose length is a part of the observable's own
fluctuation there. Anything finer, such as a comb from rounding or a peak for each particle, cannot
change b: it is averaged out, or it counts as noise. The limits were set on the trial spectra that
docs/reference/fit-rules.md describes.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import running_total
from impaqmd.recon.spectrum.window import KNEE_RANK, Window

_SIDE = 8
"""Stretches on each side of a row's middle. Set on the trial spectra: with 6, a step's error is
too uncertain."""
_LENGTHS = (0.35, 0.7)
"""Of the stretches, in fluctuations. Set on the trial spectra: two gains show at the first."""
_SIGMAS = 3.3
"""Standard errors by which a feature must pass its limit. Set on the trial spectra."""
_LEAST_STEP = 0.12
"""In the logarithm of the density. By hand: a smaller step moves no rank by over 3%."""
_LEAST_AT_KNEE = 0.8
"""The same near the knee, whose bend mimics a small step. Set on the trial spectra."""
_STEP_SIGMAS = 4.5
"""Derived: chance gives so large a step in one spectrum of a thousand, at any of 150 places."""
_GRAZING = 0.3
"""The last share of the events beyond a place, whose peak no smooth curve need follow. Set on the
trial spectra."""
_PLATEAU_END = 0.45
"""The rank from which the density may rise as it likes, toward the grazing collisions. Set on the
trial spectra."""
_SECOND_PEAK = 1.3
"""How far a second peak may rise above its valley. Set on the trial spectra."""
_SATURATED_PEAK = 4.0
"""The same for a central peak, where the nuclei break up or fuse and an observable saturates. Set
on our generated multiplicities."""
_SATURATED_RANKS = (0.3, 0.75)
"""That peak lies within the first rank, and its valley within the second. Set on the same."""
_END_DENSITY = 0.25
"""The density at the central end, over that of the plateau. By hand: a Gaussian knee has fallen so
far within 0.7 widths."""
_END_LENGTH = 0.1
"""Of the last stretch, in fluctuations. Set on a Poisson count of 20,000, the sharpest knee."""
_EMPTY_RATIO = 3.0
"""The events with nothing, over those with one particle. By hand: it is 2 where the most grazing
reactions give 0.1 particles on average."""
_PARTICLE = 1.5
"""The fluctuations near 0 within which the sums of one particle lie. By hand: a Poisson number of
equal signals fluctuates there by one signal."""
_MOST_EMPTY = 0.05
"""The share of all events that may have nothing besides. By hand: it moves every b by 2.5%."""


@dataclass(frozen=True, kw_only=True)
class _Scan:
    """Rows of stretches from the central side, in arrays of shape (rows, stretches)."""

    values: Array
    """Of the first observable at the middle of each row."""
    ranks: Array
    """The share of all collisions on the central side of that."""
    length: Array
    """Of a row's stretches, in fluctuations. None is shorter than a bin."""
    offsets: Array
    """Of each stretch's centre from the middle of its row, in such lengths."""
    widths: Array
    """In the observable's unit. It is 0 past the ends of the window."""
    shares: Array
    """Of all collisions."""
    variances: Array
    """Of the shares, and at least that of one event."""
    one_event: float
    """The share of an event of the usual weight."""
    slack: Array
    """The share that rounding may have moved across the middle of each row."""

    @classmethod
    def of(cls, window: Window, length: float) -> Self:
        sample, inside = window.sample, slice(window.start, window.stop + 1)
        values = sample.edges[inside]
        edges, fluctuation = sample.axes[0].sign * values, window.fluctuation(values)
        lengths = np.maximum(length * fluctuation, np.gradient(edges))
        # Fine bins need no more than a few rows for each stretch.
        rows = np.flatnonzero(np.diff(np.cumsum(np.gradient(edges) / lengths) // 0.2, append=-1))
        rows = np.union1d(0, rows)
        middle, lengths = edges[rows, None], lengths[rows, None]
        wanted = middle + lengths * np.arange(-_SIDE, _SIDE + 1)
        ends = np.searchsorted((edges[1:] + edges[:-1]) / 2, wanted)
        variances = np.diff(running_total(sample.spectrum_variances)[inside][ends])
        one_event = sample.spectrum.sum() / sample.effective_events
        return cls(
            values=values[rows],
            ranks=window.ranks[rows],
            length=lengths[:, 0] / fluctuation[rows],
            offsets=((edges[ends[:, 1:]] + edges[ends[:, :-1]]) / 2 - middle) / lengths,
            widths=np.diff(edges[ends]),
            shares=np.maximum(np.diff(window.ranks[ends]), 0.5 * one_event / window.total),
            variances=np.maximum(variances, one_event**2) / window.total**2,
            one_event=one_event / window.total,
            slack=window.slack[inside][rows] / window.total,
        )

    def rise(self, step: Array, degree: int) -> tuple[Array, Array]:
        """How far log(density) rises in each row, and the error of that.

        The row is fitted as a polynomial plus a multiple of the `step`, which goes from 0 to 1. The
        error is that of the counts, or that of the stretches' scatter about the fit if it is more.
        """
        # Neither the steep tail nor the peak of the grazing collisions follows a polynomial.
        ranks = np.cumsum(self.shares, axis=1) - self.shares / 2
        ranks += (self.ranks - self.shares[:, :_SIDE].sum(axis=1))[:, None]
        used = (self.widths > 0) & (ranks > KNEE_RANK / 10)
        used &= 1 - ranks > _GRAZING * (1 - self.ranks[:, None])
        logs = np.log(self.shares / np.where(used, self.widths, 1)) * used
        terms = [step, *(self.offsets**power for power in range(degree + 1))]
        design = np.stack(terms, axis=-1) * used[..., None]
        solver = np.linalg.solve(design.mT @ design + 1e-9 * np.eye(len(terms)), design.mT)
        fitted = np.matvec(solver, logs)
        freedom = used.sum(axis=1) - len(terms)
        scatter = np.sum((logs - np.matvec(design, fitted)) ** 2, axis=1) / freedom.clip(1)
        squares = solver[:, 0] ** 2
        counted = np.vecdot(squares, self.variances / self.shares**2)
        error = np.sqrt(np.maximum(counted, squares.sum(axis=1) * scatter))
        sides = np.minimum(used[:, :_SIDE].sum(axis=1), used[:, _SIDE:].sum(axis=1))
        # The peak of one particle is a fluctuation wide, and its flank alone looks like a step.
        whole = (sides >= 3) & (freedom >= 3) & (sides * self.length >= 2)
        return fitted[:, 0], np.where(whole, error, np.inf)

    def density(self) -> tuple[Array, Array]:
        """The least and greatest that the density can be, smoothed over half a fluctuation."""
        distance = self.offsets * self.length[:, None] / 0.5
        weights = np.exp(-0.5 * np.minimum(distance**2, 100)) * (self.widths > 0)
        share, length = np.vecdot(weights, self.shares), np.vecdot(weights, self.widths)
        margin = _SIGMAS * np.sqrt(np.vecdot(weights**2, self.variances))
        margin += self.slack / 2 * weights.max(axis=1)
        return (share - margin) / length, (share + margin) / length


def odd_shape(window: Window, *, generated: bool) -> str:
    """What is wrong with the spectrum, if anything. A `generated` one can only be cut off."""
    if generated:
        cause = _sudden_end(window)
    else:
        cause = _empty_events(window) or _sudden_end(window) or _step(window) or _valley(window)
    return cause and f"the spectrum of {window.sample.names[0]} {cause}"


def second_knee(window: Window, pile_up: float) -> str:
    """Two gains give two knees: a step up within the plateau, as soft as the fluctuations.

    The knee over the tail of the fitted `pile_up` is one too, and is passed over.
    """
    scan = _Scan.of(window, _LENGTHS[0])
    height, error = scan.rise(ndtr(scan.offsets), degree=2)
    plateau = (scan.ranks > 1.5 * KNEE_RANK + pile_up) & (scan.ranks < _PLATEAU_END)
    sigmas = (height - _LEAST_STEP) / error * plateau
    if sigmas.max() < _SIGMAS:
        return ""
    return (
        f"the spectrum of {window.sample.names[0]} has a second knee near "
        f"{scan.values[sigmas.argmax()]:.4g}, as when it mixes two gains or two targets: correct "
        "the gain with --correct-for run, or take one kind of event with --select"
    )


def _step(window: Window) -> str:
    """A prescale makes a sharp step down toward the periphery, and two joined samples either."""
    for length in _LENGTHS:
        scan = _Scan.of(window, length)
        height, error = scan.rise(scan.offsets > 0, degree=3)
        # A sharp knee over pile-up is a step up, and a rising observable's saturation one down.
        down = (scan.ranks > KNEE_RANK) & (scan.ranks < 1 - KNEE_RANK)
        if window.sample.axes[0].rising:
            down &= scan.ranks < 1 - _GRAZING / 3
        up = (scan.ranks > _PLATEAU_END / 2) & (scan.ranks < _PLATEAU_END)
        least = np.where(scan.ranks < 5 * KNEE_RANK, _LEAST_AT_KNEE, _LEAST_STEP)
        judged = np.where(height < 0, down, up) & (np.abs(height) > least)
        sigmas = np.abs(height) / error * judged
        if sigmas.max() > _STEP_SIGMAS:
            return (
                f"has a step near {scan.values[sigmas.argmax()]:.4g}, as where a prescaled trigger "
                "ends or two samples meet: give each event its prescale with --weights, or put "
                "--threshold on the central side of the step"
            )
    return ""


def _valley(window: Window) -> str:
    """Each ring of b holds more collisions than the last, so the spectrum has one peak."""
    # The last bin may hold the events with nothing in them, which are judged apart.
    scan = _Scan.of(replace(window, stop=window.stop - 1), _LENGTHS[0])
    low, high = scan.density()
    central, peripheral = np.maximum.accumulate(low), np.maximum.accumulate(low[::-1])[::-1]
    central_rank = np.maximum.accumulate(scan.ranks * (low == central))
    saturates = (central_rank < _SATURATED_RANKS[0]) & (scan.ranks < _SATURATED_RANKS[1])
    allowed = np.where(saturates, _SATURATED_PEAK, _SECOND_PEAK)
    between = (scan.ranks > KNEE_RANK) & (scan.ranks < window.anchor - KNEE_RANK)
    excess = np.minimum(central, peripheral) / (allowed * high) * between
    if excess.max() <= 1:
        return ""
    return (
        f"has two peaks, with a valley near {scan.values[excess.argmax()]:.4g}. If the observable "
        "turns back with b, use another. If one peak is background, as from an empty target, leave "
        "it out with --threshold or --upper. Undo a prescale with --weights"
    )


def _sudden_end(window: Window) -> str:
    """Past the knee the events thin out, unless a cut or an overflow has taken the tail."""
    if window.start > 0:
        return ""
    plateau = min(5 * KNEE_RANK, window.anchor / 2)
    end = window.sample.edges[0]
    density = plateau / abs(window.value_at(plateau) - end)
    # A sharp knee is thin in its very last stretch, where a cut is as dense as further in.
    pulls = []
    for length in _END_LENGTH, *_LENGTHS:
        scan = _Scan.of(window, length)
        allowed = _END_DENSITY * density * scan.widths[0, _SIDE] + scan.one_event
        pulls.append((scan.shares[0, _SIDE] - allowed) / np.sqrt(allowed * scan.one_event))
    if pulls[0] < 0 or max(pulls) < _SIGMAS:
        return ""
    return (
        f"ends abruptly at {end:.4g}, as at a cut or an overflow, or its bins are too "
        "coarse to show the knee: give its whole central tail, in finer bins"
    )


def _empty_events(window: Window) -> str:
    """Events with no collision all have the same value, and would be counted into the 100%."""
    if window.anchor < 1:
        return ""
    edges = window.sample.edges[window.start : window.stop + 1]
    inner, end = edges[-2:]
    counts = window.sample.axes[0].integer
    particle = 1.0 if counts else _PARTICLE * float(window.fluctuation(end))
    if abs(end - inner) > particle:
        return ""
    from_end = np.abs(edges - end)[::-1]
    last = 1 - window.ranks[-2]
    beside = np.interp(from_end[1] + particle, from_end, 1 - window.ranks[::-1]) - last
    if last - window.slack[window.stop - 1] / window.total - _EMPTY_RATIO * beside < _MOST_EMPTY:
        return ""
    value = (inner + end) / 2 if counts else end
    return (
        f"has {last:.0%} of its events at {value:.4g}, as if they were empty, with no collision. "
        "If they are no part of the cross-section, leave them out with --select. If they are, "
        "put --threshold just past them, with its --anchor"
    )
