"""From the sums of one class to its flow, with the resolution corrected and with errors.

Arrays here start with an axis of replicas: the whole sample, and then the sample without each of
its groups of events in turn. Their scatter is the jackknife's error, in which the particles of one
event go together, and which holds the error of the resolution too.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from impaqmd.event_plane import sums
from impaqmd.event_plane.plane import Floats, resolution, strength
from impaqmd.event_plane.sums import COUNT, EVENT, EVENTS, OWN, PLANES, SHUFFLED, TRUE, WEIGHT

WEAKEST = 0.5
"""The least resolution that is corrected for. Below it, correlations that are not flow can make or
hide the whole of the plane."""
_SIGNIFICANCE = 4
"""The two halves' planes must go together by so many standard errors."""
_NEARLY_ALL = 0.9
"""If this share of the particles has a resolved plane, the others are corrected as the weakest."""
NONFLOW = 0.25
"""The share of a particle's pull on the plane that its neighbours may take back. Generated events
show about 0.2. It sets an error, and moves no value."""


class Estimate(NamedTuple):
    """A value and its standard error."""

    value: float
    error: float

    def __repr__(self) -> str:
        return f"{self.value:.4g} +- {self.error:.2g}"


class Values(NamedTuple):
    """Some numbers, with their errors."""

    value: Floats
    statistical: Floats
    nonflow: Floats | float = 0.0

    @property
    def error(self) -> Floats:
        return np.hypot(self.statistical, self.nonflow)


class Stratum:
    """Events of a range of multiplicity, and how good their planes are."""

    def __init__(self, run: Sequence[int], groups: Floats) -> None:
        self.low, self.high = int(sums.SLICES[run[0]]), int(sums.SLICES[run[-1] + 1]) - 1
        self.run, self.events = run, int(groups[:, EVENTS, COUNT].sum())
        events, planes = _replicas(groups[:, EVENTS]), _replicas(groups[:, PLANES])
        self.particles, self.multiplicity = planes[0, WEIGHT], planes[:, WEIGHT] / events[:, WEIGHT]
        self.true = planes[:, TRUE : TRUE + 2] / planes[:, [WEIGHT]]
        halves = np.nan_to_num(planes[:, EVENT] / planes[:, WEIGHT]) * (self.low > 0)
        self.chi_squared = np.nan_to_num(strength(halves, self.multiplicity))
        self.resolution = resolution(self.chi_squared)
        # A few events may agree by chance, which their scatter would not show.
        chance = _SIGNIFICANCE * max(halves[1:].std() * sums.GROUPS**0.5, (2 * self.events) ** -0.5)
        self.resolved = bool(self.resolution[0, 0] >= WEAKEST and halves[0] > chance)


class Estimates:
    """The flow of one class, from its slices.

    About the event plane, a class that is `whole` has results only if nearly all of it has a
    resolved plane. Any other sample is cut down to the range of multiplicity that has.
    """

    def __init__(self, slices: Mapping[int, Floats], *, event_plane: bool, whole: bool) -> None:
        def total(run: Sequence[int]) -> Floats:
            return reduce(np.add, (slices[k] for k in run))

        runs = sums.joined({k: x[:, EVENTS, COUNT].sum() for k, x in slices.items()})
        self.strata = [Stratum(run, total(run)) for run in runs]
        good, used = _longest_resolved(self.strata), self.strata
        self.resolved = _particles(good) >= _NEARLY_ALL * _particles(used) > 0
        if good and event_plane and not (whole or self.resolved):
            used, self.resolved = good, True
        self.used, self.event_plane = used, event_plane
        self.events = sum(stratum.events for stratum in used)
        groups = total([k for stratum in used for k in stratum.run])
        self._filled = np.r_[True, groups[:, EVENTS, COUNT] > 0]
        self._sums = _replicas(groups)
        self.counts = self._sums[0, :, COUNT].astype(int)
        # Sums of cosines over the resolution: as they are, and about another event's plane; with
        # nonflow in both the cosines and the resolution, and in the resolution alone.
        self._corrected = np.zeros((4, *self._sums.shape[:2], 2))
        for stratum in used if event_plane else ():
            terms = _replicas(total(stratum.run))
            rest, own, other = (terms[..., k : k + 2] for k in (EVENT, OWN, SHUFFLED))
            chi_squared = np.maximum(stratum.chi_squared, _weakest() * (not stratum.resolved))
            found, better = (
                resolution(x)[:, None] for x in (chi_squared, (chi_squared + 1) / (1 - NONFLOW) - 1)
            )
            mended = rest + NONFLOW * (own - rest)
            self._corrected += rest / found, other / found, mended / better, rest / better
        self._corrected *= 1 if self.resolved else np.nan

    def about(self, plane: str, of: Callable[[Floats, Floats], Floats]) -> Values:
        """Any function `of` the cells' weights and of their sums of cosines, for n = 1 and 2.

        The `plane` is true, event, shuffled, or raw for the event plane with no correction.
        """
        weights, (event, shuffled, *varied) = self._sums[..., WEIGHT], self._corrected
        true, raw = (self._sums[..., k : k + 2] for k in (TRUE, EVENT))
        cosines = {"true": true, "raw": raw, "event": event, "shuffled": shuffled}[plane]
        found = self.spread(of(weights, cosines))
        if plane != "event":
            return found
        # The two effects of nonflow cancel in some bins, which cannot be relied on.
        both, one = (of(weights[:1], x[:1])[0] - found.value for x in varied)
        return found._replace(nonflow=np.hypot(both, one / 2))

    def spread(self, replicas: Floats) -> Values:
        """The value for the whole sample, and its error."""
        others = replicas[self._filled][1:]
        return Values(replicas[0], others.std(axis=0) * np.sqrt(len(others) - 1 or np.nan))

    def resolution(self, *, true: bool = False) -> Values:
        """Of the events that are used, for n = 1 and 2: as estimated, or from the `true` plane."""
        parts = [x.particles * np.nan_to_num(x.true if true else x.resolution) for x in self.used]
        return self.spread(np.sum(parts, axis=0) / _particles(self.used))

    def numbers(self, plane: str) -> dict[str, Values]:
        """The single numbers that sum a sample up."""
        return {name: self.about(plane, of) for name, of in NUMBERS.items()}


def _replicas(groups: Floats) -> Floats:
    return groups.sum(axis=0) - np.r_[0 * groups[:1], groups]


def _particles(strata: Sequence[Stratum]) -> float:
    return sum(stratum.particles for stratum in strata)


def _longest_resolved(strata: Sequence[Stratum]) -> list[Stratum]:
    """Neighbours only: across a range with no plane, the flow may have changed its sign."""
    runs: list[list[Stratum]] = [[]]
    for stratum in strata:
        runs[-1] += [stratum] * stratum.resolved
        runs += [[]] * (not stratum.resolved)
    return max(runs, key=_particles)


def _weakest() -> float:
    squares = np.linspace(0, 2, 201)
    return float(np.interp(WEAKEST, resolution(squares)[:, 0], squares))


def _slope(moments: Floats, sides: Floats, powers: list[int]) -> Floats:
    """The coefficient of y0 in a least-squares fit, from sums by the power of y0."""
    matrix = moments[:, np.add.outer(powers, powers)]
    solved = (np.linalg.pinv(matrix) @ sides[:, powers, None])[:, 1, 0]
    return np.where(np.linalg.matrix_rank(matrix) == len(powers), solved, np.nan)


def _variance(moments: Floats) -> Floats:
    return moments[:, 2] / moments[:, 0] - (moments[:, 1] / moments[:, 0]) ** 2


NUMBERS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "v1_slope": lambda w, c: _slope(w[:, sums.V1_FIT :], c[:, sums.V1_FIT :, 0], [0, 1, 3]),
    "v2": lambda w, c: c[:, sums.MIDRAPIDITY, 1] / w[:, sums.MIDRAPIDITY],
    "vartl": lambda w, _: _variance(w[:, sums.ALONG_X :]) / _variance(w[:, sums.ALONG_Z :]),
    "proton_yield": lambda w, _: w[:, sums.PROTONS] / w[:, EVENTS],
    "multiplicity": lambda w, _: w[:, sums.CHARGED] / w[:, EVENTS],
    "px_slope": lambda w, c: _slope(w[:, sums.PX_FIT :], c[:, sums.PX_FIT + 3 :, 0], [0, 1]),
}
