"""What no sum of kernels looks like: a step, a second peak or knee, or a sudden end.

A fit would bend to follow such a shape, or not see it in the pooled periphery, and then give a
wrong b with a small chi-square. So these tests use the spectrum alone.
"""

import numpy as np

from impaqmd.recon.base.arrays import Array, tally
from impaqmd.recon.read.integers import COUNTED
from impaqmd.recon.spectrum.cells import spaced_bounds
from impaqmd.recon.spectrum.window import Window

_LEAST = 25
"""Events from which a density is taken. By hand."""
_END_SLOPE, _END_HEIGHT = 0.55, 0.25
"""The outermost events may lie at most so densely, against the next ones or against the plateau. By
hand."""
_LEAST_STEP, _STEP_SIGMAS = 0.12, 5.0
"""A step in the logarithm of the density counts from this size and significance. By hand."""
_FALLS_FROM, _RISES, _PAST_THE_PEAK = 0.03, (0.2, 0.6), 0.9
"""The ranks at which steps down and steps up, toward the periphery, are looked for. By hand."""
_WIDEST = 0.6  # Over more of the events than this, a shoulder looks like a step. By hand.
_KNEE_PEAK, _OTHER_PEAK, _KNEE_SHARE, _PEAK_SHARE = 2.0, 1.3, 0.35, 0.02
"""How far a second peak may rise above its valley: at the knee, where an observable may saturate,
and elsewhere. The knee's valley lies within the third number's rank, and a peak with less than the
last share of the events is passed over. By hand, with generated spectra in view."""
_FULL_PEAK, _FULL_RANKS = 4.0, (0.3, 0.75)
"""A multiplicity does not turn back, but saturates where the nuclei break up or fuse. Its peak may
be so high, if that and its valley lie within these ranks. By hand, on generated spectra."""
_KNEE_RANKS, _KNEE_WIDTHS = (0.003, 0.45), np.array([0.06, 0.09])
"""A second knee is looked for between these ranks, in stretches of these shares of the knee."""
_LEAST_RISE, _RISE_ERROR, _KNEE_SIGMAS = 0.1, 0.04, 2.8
"""Its rise in the logarithm of the density must exceed its neighbours' by the first number, and by
so many errors of at least the second. By hand: the 396 spectra that set the blur reach 1.8."""
_EMPTY_RATIO, _MOST_EMPTY = 3, 0.05
"""The last value may hold so many times the events next to it, and this share of all besides."""


class _Counts:
    """The density of events between any of a window's edges, counted from the central side."""

    def __init__(self, window: Window) -> None:
        sample, inside = window.sample, slice(window.start, window.stop)
        variances = sample.spectrum
        if sample.variances is not None:
            variances = tally(sample.indices[:1], variances.shape, sample.variances)
        self.edges = sample.edges[window.start : window.stop + 1]
        self.least = _LEAST * sample.spectrum.sum() / sample.effective_events
        self.below = np.append(0, np.cumsum(np.maximum(window.contents, 0)))
        self._variance = np.append(0, np.cumsum(variances[inside]))

    def log_density(self, start: Array, stop: Array) -> tuple[Array, Array]:
        """Also its variance. An empty stretch counts as one event."""
        one = self.least / _LEAST
        content = np.maximum(self.below[stop] - self.below[start], one)
        variance = np.maximum(self._variance[stop] - self._variance[start], one * one)
        return np.log(content / np.abs(self.edges[stop] - self.edges[start])), variance / content**2


def odd_shape(window: Window, *, generated: bool) -> str:
    """What is wrong with the spectrum, if anything. A `generated` one can only be cut off."""
    counts = _Counts(window)
    for test in (_cut_off,) if generated else (_empty, _cut_off, _step, _valley):
        if cause := test(window, counts):
            return f"the spectrum of {window.sample.names[0]} {cause}"
    return ""


def _empty(window: Window, counts: _Counts) -> str:
    """Events with no collision all have the same value, and would be counted into the 100%."""
    distance = np.abs(counts.edges - counts.edges[-1])
    distance /= abs(window.value_at(0.01) - counts.edges[-1])
    if window.anchor < 1 or not (window.sample.axes[0].integer or distance[-2] < 0.005):
        return ""
    near = min(int(np.argmax(distance < distance[-2] + 0.02)), len(distance) - 3)
    last, beside = -np.diff(counts.below[[-1, -2, near]]) / counts.below[-1]
    if last - _EMPTY_RATIO * beside < _MOST_EMPTY:
        return ""
    value = counts.edges[-2:].mean() if window.sample.axes[0].integer else counts.edges[-1]
    return (
        f"has {last:.0%} of its events at {value:.4g}, as if they were empty, with no collision. "
        "If they are no part of the cross-section, leave them out with --select. If they are, "
        "put --threshold just past them, with its --anchor"
    )


def _cut_off(window: Window, counts: _Counts) -> str:
    """Past the knee the events thin out, unless a cut or an overflow has taken the tail."""
    below, size = counts.below, len(counts.edges) - 1
    if window.start > 0 or size < 3:
        return ""
    first, second = counts.log_density(np.arange(2), np.arange(1, 3))[0]
    start = int(below[1] > counts.least and first > second + np.log(1.5))  # An overflow bin.
    end = np.searchsorted(below, below[start] + counts.least / 2)
    inner = max(np.searchsorted(below, below[min(end, size)] + 4 * counts.least), end + 1)
    plateau = np.searchsorted(below, below[-1] * 0.15 / max(window.anchor, 0.3))
    if inner > size:
        return ""
    starts, stops = np.array([start, end, end]), np.array([end, inner, max(plateau, inner)])
    outermost, beside, typical = np.exp(counts.log_density(starts, stops)[0])
    if outermost < _END_SLOPE * beside or outermost < _END_HEIGHT * typical:
        return ""
    return (
        f"ends abruptly at {counts.edges[start]:.4g}, as at a cut or an overflow, or its bins are "
        "too coarse to show the knee: give its whole central tail, in finer bins"
    )


def _step(window: Window, counts: _Counts) -> str:
    """Of three differences between four neighbouring stretches, the middle one stands out.

    A smooth curve puts it between the other two. A step shows at two lengths of stretch alike,
    where a single odd bin fades.
    """
    size, best, cause = len(counts.edges) - 1, _STEP_SIGMAS, ""
    for length in 2 ** np.arange((size // 8).bit_length()):
        at = np.arange(4 * length, size - 4 * length + 1)
        steps = []
        for width in length, 2 * length:
            starts = at + width * np.arange(-2, 2)[:, None]
            density, variance = counts.log_density(starts, starts + width)
            before, middle, after = np.diff(density, axis=0)
            steps.append(middle - np.median([before, middle, after], axis=0))
        short, long = steps
        # The knee over a tail of pile-up, and the peak of grazing collisions, rise as suddenly.
        first, last = window.ranks[at - 4 * length], window.ranks[at + 4 * length]
        plausible = np.where(
            long < 0, first > _FALLS_FROM, (first > _RISES[0]) & (last < _RISES[1])
        )
        plausible &= (last - first < _WIDEST) | (length == 1)
        if window.sample.axes[0].rising:  # It saturates, and its peak then falls as suddenly.
            plausible &= window.ranks[at] < _PAST_THE_PEAK
        height, error = np.abs(long), np.sqrt([0.5, 2.5, 2.5, 0.5] @ variance)
        plausible &= (long * short > 0.6 * short**2) & (long * short < 2 * short**2)
        plausible &= height < 1.3 * np.abs(short) + 2 * error  # A steep slope gives a factor of 2.
        plausible &= (height > _LEAST_STEP) & np.all(variance < 1 / _LEAST, axis=0)
        sigmas = plausible * height / error
        if sigmas.max(initial=0) > best:
            best, k = sigmas.max(), sigmas.argmax()
            cause = (
                f"has a step near {counts.edges[at[k]]:.4g}, as where a prescaled trigger ends or "
                "two samples meet: give each event its prescale with --weights, or put "
                "--threshold on the central side of the step"
            )
    return cause


def _valley(window: Window, counts: _Counts) -> str:
    """Each ring of b holds more collisions than the last, so the spectrum has one peak."""
    # The last bin may hold the events with nothing in them, which are judged apart.
    bounds = spaced_bounds(window.sample, window.start, window.stop - 1, 60, 4 * _LEAST)
    bounds -= window.start
    # Stretches of two groups, so that a preference for even counts is no valley.
    starts, stops = bounds[:-2], bounds[2:]
    density, variance = counts.log_density(starts, stops)
    low, high = density - 2.5 * np.sqrt(variance), density + 2.5 * np.sqrt(variance)
    peaks = np.minimum(np.maximum.accumulate(low), np.maximum.accumulate(low[::-1])[::-1])
    ranks = window.ranks[bounds[1:-1]]
    allowed = np.where(ranks < _KNEE_SHARE, _KNEE_PEAK, _OTHER_PEAK)
    if COUNTED.search(window.sample.names[0]):
        central_peak = np.maximum.accumulate(ranks * (low == np.maximum.accumulate(low)))
        allowed[(central_peak < _FULL_RANKS[0]) & (ranks < _FULL_RANKS[1])] = _FULL_PEAK
    excess = peaks - high - np.log(allowed)
    excess[(ranks < _PEAK_SHARE) | (ranks > window.anchor - _PEAK_SHARE)] = 0
    if excess.max(initial=0) <= 0:
        return ""
    return (
        f"has two peaks, with a valley near {counts.edges[bounds[1 + excess.argmax()]]:.4g}. If "
        "the observable turns back with b, use another. If one peak is background, as from an "
        "empty target, leave it out with --threshold or --upper. Undo a prescale with --weights"
    )


def second_knee(window: Window, pile_up: float) -> str:
    """Two gains give two knees: within its plateau, the spectrum rises faster than on both sides.

    So does `pile_up`, whose tail is passed over. Of five rises between six stretches, the middle
    one is compared with the outer two.
    """
    counts, first = _Counts(window), _KNEE_RANKS[0] + pile_up / 2
    away = np.abs(counts.edges - counts.edges[0])
    knee, best, cause = np.interp(first, window.ranks, away), _KNEE_SIGMAS, ""
    for width in _KNEE_WIDTHS * max(window.value_at(first), away[-1] - knee):
        starts = np.arange(knee - width / 2, away[-1] - 6 * width, width / 3)
        at = np.interp(starts + width * np.arange(7)[:, None], away, np.arange(len(away)))
        at = np.rint(at).astype(int)
        wide = np.all(np.diff(at, axis=0) > 1, axis=0)  # Single bins have quirks of their own.
        at = at[:, wide & (window.ranks[at[3]] < _KNEE_RANKS[1])]
        density, variance = counts.log_density(at[:-1], at[1:])
        rise = np.diff(density, axis=0) * 2 * width / (away[at[2:]] - away[at[:-2]])
        variance = variance[1:] + variance[:-1]
        errors = np.sqrt(variance[2] + variance[[0, 4]] + _RISE_ERROR**2)
        sigmas = np.min((rise[2] - rise[[0, 4]] - _LEAST_RISE) / errors, axis=0)
        sigmas *= np.all(variance < 2 / _LEAST, axis=0)
        if sigmas.max(initial=0) > best:
            best, where = sigmas.max(), counts.edges[at[3, sigmas.argmax()]]
            cause = (
                f"the spectrum of {window.sample.names[0]} has a second knee near {where:.4g}, as "
                "when it mixes two gains or two targets: correct the gain with --correct-for run, "
                "or take one kind of event with --select"
            )
    return cause
