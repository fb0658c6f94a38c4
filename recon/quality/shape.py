"""What no sum of kernels looks like: a step, a second knee or peak, or a sudden end.

A fit would bend to follow such a shape, or not see it in the pooled periphery, and then give a
wrong b with a small chi-square. So the spectrum is scanned on its own.

Around each bin edge we lay a row of stretches, whose length is a part of the observable's own
fluctuation there. Anything finer, such as a comb from rounding or a peak for each particle, cannot
change b: it is averaged out, or it counts as noise. The limits were set on the trial spectra that
docs/guides/refused.md describes.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import running_total
from impaqmd.recon.spectrum.window import KNEE_RANK, Window

_SIDE = 8  # Stretches on each side of a row's middle. With 6, a step's error is too uncertain.
_LENGTH = 0.35  # Of a stretch, in fluctuations. Two gains show best at this length.
_SIGMAS = 3.3  # Standard errors by which a knee, a peak or an end must pass its limit.
_STEP_SIGMAS = 4.5  # Derived: chance gives more in one spectrum of 1,000, at any of 150 places.
_LEAST_STEP = 0.12  # In log(density). A smaller step moves no rank by over 3%.
_LEAST_LONG_STEP = 0.5  # At twice the length, where a narrow peak's flank mimics a step.
_LEAST_AT_KNEE = 0.8  # The same near the knee, whose bend mimics a small step.
_GRAZING = 0.3  # The last share of the events beyond a place, which its row leaves out.
_PLATEAU_END = 0.45  # The rank from which the density may rise as it likes.
_LAST_PEAK = 0.1  # The last share of the events, where an observable may have peaks of its own.
_SECOND_PEAK = 1.3  # How far a second peak may rise above its valley.
_SATURATED_PEAK = 4.0  # The same for a central peak, where the nuclei break up or fuse.
_SATURATED_RANKS = (0.4, 0.75)  # Within which that peak and its valley lie. Set on Ne+Y.
_END_DENSITY = 0.25  # Over the plateau's. A Gaussian knee has fallen so far within 0.7 widths.
_EMPTY_RATIO = 3.0  # Events with no particle over those with one. It is 2 at a least mean of 0.1.
_MOST_EMPTY = 0.05  # The share of all events that may be empty besides. It moves b by 2.5%.


class _Scan:
    """Rows of stretches of a `length` in fluctuations, or of one bin if that is more.

    Each row has the value, rank and slack of the edge at its middle, and its `length`. In arrays of
    shape (rows, stretches) there are the stretches' `offsets` from the middle in that length, their
    `widths`, which are 0 outside the window, and their `shares` of all collisions.
    """

    def __init__(self, window: Window, length: float) -> None:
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
        self.values, self.ranks = values[rows], window.ranks[rows]
        self.slack = window.slack[inside][rows] / window.total
        self.length = lengths[:, 0] / fluctuation[rows]
        self.offsets = ((edges[ends[:, 1:]] + edges[ends[:, :-1]]) / 2 - middle) / lengths
        self.widths = np.diff(edges[ends])
        self.one_event = sample.spectrum.sum() / sample.effective_events / window.total
        self.shares = np.maximum(np.diff(window.ranks[ends]), self.one_event / 2)
        variances = np.diff(running_total(sample.spectrum_variances)[inside][ends])
        self.variances = np.maximum(variances / window.total**2, self.one_event**2)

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
        margin += self.slack * weights.max(axis=1)
        return (share - margin) / length, (share + margin) / length


def odd_shape(window: Window, *, generated: bool) -> str:
    """What is wrong with the spectrum, if anything. A `generated` one can only be cut off."""
    if generated:
        cause = _sudden_end(window)
    else:
        cause = _empty_events(window) or _sudden_end(window) or _step(window, _LENGTH, _LEAST_STEP)
        cause = cause or _step(window, 2 * _LENGTH, _LEAST_LONG_STEP) or _valley(window)
    return cause and f"the spectrum of {window.sample.names[0]} {cause}"


def second_knee(window: Window, pile_up: float) -> str:
    """Two gains give a soft step up within the plateau. That over the `pile_up` is passed over."""
    scan = _Scan(window, _LENGTH)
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


def _step(window: Window, length: float, least_step: float) -> str:
    """A prescale makes a sharp step down toward the periphery, and two joined samples either."""
    scan = _Scan(window, length)
    height, error = scan.rise(scan.offsets > 0, degree=3)
    # A sharp knee over pile-up is a step up, and a rising observable's saturation one down.
    last = _LAST_PEAK if window.sample.axes[0].rising else KNEE_RANK
    down = (scan.ranks > KNEE_RANK) & (scan.ranks < 1 - last)
    up = (scan.ranks > _PLATEAU_END / 2) & (scan.ranks < _PLATEAU_END)
    least = np.where(scan.ranks < 5 * KNEE_RANK, _LEAST_AT_KNEE, least_step)
    judged = np.where(height < 0, down, up) & (np.abs(height) > least)
    sigmas = np.abs(height) / error * judged
    if sigmas.max() < _STEP_SIGMAS:
        return ""
    return (
        f"has a step near {scan.values[sigmas.argmax()]:.4g}, as where a prescaled trigger ends or "
        "two samples meet: give each event its prescale with --weights, or put --threshold on the "
        "central side of the step"
    )


def _valley(window: Window) -> str:
    """Each ring of b holds more collisions than the last, so the spectrum has one peak."""
    # The last bin may hold the events with nothing in them, which are judged apart.
    scan = _Scan(replace(window, stop=window.stop - 1), _LENGTH)
    low, high = scan.density()
    central, peripheral = np.maximum.accumulate(low), np.maximum.accumulate(low[::-1])[::-1]
    central_rank = np.maximum.accumulate(scan.ranks * (low == central))
    saturates = (central_rank < _SATURATED_RANKS[0]) & (scan.ranks < _SATURATED_RANKS[1])
    single_particles = scan.ranks > window.anchor - _LAST_PEAK
    allowed = np.where(saturates | single_particles, _SATURATED_PEAK, _SECOND_PEAK)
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
    for length in _LENGTH * np.array([0.3, 1, 2]):
        scan = _Scan(window, length)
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
    # Near 0, a sum over particles fluctuates by about one particle's signal.
    particle = 1.0 if counts else 1.5 * float(window.fluctuation(end))
    if abs(end - inner) > particle:
        return ""
    if counts and window.slack.any():  # The next value may be a hole of a comb.
        particle = 2.0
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
