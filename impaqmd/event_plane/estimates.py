"""From the sums of one class to its tables of flow, with the resolution corrected and with errors.

Arrays here start with an axis of replicas: the whole sample, and then the sample without each of
its groups of events in turn. Their scatter is the jackknife's error, in which the particles of one
event go together, and which holds the error of the resolution too.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from impaqmd.event_plane import sums
from impaqmd.event_plane.plane import Floats, chi_squared_of, resolution
from impaqmd.event_plane.sums import (
    BINS,
    COUNT,
    EVENT,
    EVENTS,
    OWN,
    PLANES,
    REGIONS,
    SHUFFLED,
    TRUE,
    WEIGHT,
    Binning,
    CellSums,
)

WEAKEST = 0.5
"""The least resolution that is corrected for. Below it, correlations that are not flow can make or
hide the whole of the plane."""
FEWEST_PARTICLES = 20  # A bin with fewer has no row, since its error could not be trusted.
_SIGNIFICANCE = 4  # The two halves' planes must go together by at least this many standard errors.
_NEARLY_ALL = 0.9
"""If this share of the particles has a resolved plane, the others are corrected as the weakest."""
NONFLOW = 0.25
"""The share of a particle's pull on the plane that its neighbours may take back. Generated events
show about 0.2. It sets an error, and moves no value."""

Quantity = Callable[[Floats, Floats], Floats]
"""Any function of the cells' weights w, and of their sums c of cosines for n = 1 and 2."""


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


class MultiplicityRange:
    """The events of some neighbouring slices, and how good their planes are."""

    def __init__(self, slices: Sequence[int], strata: Sequence[CellSums]) -> None:
        self.low, self.high = int(sums.SLICES[slices[0]]), int(sums.SLICES[slices[-1] + 1]) - 1
        self.strata, self.events = strata, sum(stratum.events for stratum in strata)
        groups = sums.total(strata, sums.BINS)
        events, planes = _replicas(groups[:, EVENTS]), _replicas(groups[:, PLANES])
        self.particles, self.multiplicity = planes[0, WEIGHT], planes[:, WEIGHT] / events[:, WEIGHT]
        self.true_resolution = planes[:, TRUE : TRUE + 2] / planes[:, [WEIGHT]]
        halves = np.nan_to_num(planes[:, EVENT] / planes[:, WEIGHT])
        if self.low == 0:  # These events have too few nuclei for a plane.
            halves[:] = 0
        self.chi_squared = np.nan_to_num(chi_squared_of(halves, self.multiplicity))
        self.resolution = resolution(self.chi_squared)
        # A few events may agree by chance, which their scatter would not show.
        chance = _SIGNIFICANCE * max(halves[1:].std() * sums.GROUPS**0.5, (2 * self.events) ** -0.5)
        self.resolved = bool(self.resolution[0, 0] >= WEAKEST and halves[0] > chance)


class Estimates:
    """The flow of one class, or of a whole sample.

    Args:
        slices: The strata of each slice of multiplicity.
        cells: How many of their cells are wanted.
        event_plane: Whether the flow about the event plane is wanted.
        is_class: A class has such a flow only if nearly all of it has a resolved plane. A whole
            sample is cut down to the range of multiplicity that has.
    """

    def __init__(
        self,
        slices: Mapping[int, Sequence[CellSums]],
        cells: int,
        *,
        event_plane: bool,
        is_class: bool,
    ) -> None:
        events = {k: sum(stratum.events for stratum in strata) for k, strata in slices.items()}
        self.ranges = [
            MultiplicityRange(run, [stratum for k in run for stratum in slices[k]])
            for run in sums.join_slices(events)
        ]
        good, used = _longest_resolved(self.ranges), self.ranges
        self.resolved = _particles(good) >= _NEARLY_ALL * _particles(used) > 0
        if good and event_plane and not (is_class or self.resolved):
            used, self.resolved = good, True
        self.used, self.event_plane = used, event_plane
        self.events = sum(part.events for part in used)
        groups = sums.total([stratum for part in used for stratum in part.strata], cells)
        self._filled = np.r_[True, groups[:, EVENTS, COUNT] > 0]
        self._sums = _replicas(groups)
        self.counts = self._sums[0, :, COUNT].astype(int)
        self._corrected = np.full((4, *self._sums.shape[:2], 2), 0.0 if self.resolved else np.nan)
        for part in used if event_plane and self.resolved else ():
            self._corrected += _corrected_cosines(part, cells)

    def about(self, plane: str, quantity: Quantity) -> Values:
        """The `plane` is true, event, shuffled, or raw for the event plane with no correction."""
        weights, (event, shuffled, *varied) = self._sums[..., WEIGHT], self._corrected
        true, raw = (self._sums[..., k : k + 2] for k in (TRUE, EVENT))
        cosines = {"true": true, "raw": raw, "event": event, "shuffled": shuffled}[plane]
        values = self.jackknife(quantity(weights, cosines))
        if plane != "event":
            return values
        # The two effects of nonflow cancel in some bins, which cannot be relied on.
        both, one = (quantity(weights[:1], x[:1])[0] - values.value for x in varied)
        return values._replace(nonflow=np.hypot(both, one / 2))

    def jackknife(self, replicas: Floats) -> Values:
        """The value for the whole sample, and its error."""
        others = replicas[self._filled][1:]
        return Values(replicas[0], others.std(axis=0) * np.sqrt(len(others) - 1 or np.nan))

    def resolution(self, *, true: bool = False) -> Values:
        """Of the events that are used, for n = 1 and 2: as estimated, or from the `true` plane."""
        parts = [
            part.particles * np.nan_to_num(part.true_resolution if true else part.resolution)
            for part in self.used
        ]
        return self.jackknife(np.sum(parts, axis=0) / _particles(self.used))

    def numbers(self, plane: str) -> dict[str, Values]:
        """The single numbers that sum a sample up."""
        return {name: self.about(plane, quantity) for name, quantity in NUMBERS.items()}


def _corrected_cosines(part: MultiplicityRange, cells: int) -> Floats:
    """The sums of cosines over the resolution, in four ways.

    They are as measured, and about another event's plane; then with nonflow allowed for in both
    the cosines and the resolution, and in the resolution alone.
    """
    terms = _replicas(sums.total(part.strata, cells))
    rest, own, other = (terms[..., k : k + 2] for k in (EVENT, OWN, SHUFFLED))
    chi_squared = np.maximum(part.chi_squared, 0 if part.resolved else _weakest_chi_squared())
    measured = resolution(chi_squared)[:, None]
    better = resolution((chi_squared + 1) / (1 - NONFLOW) - 1)[:, None]
    mended = rest + NONFLOW * (own - rest)
    return np.array([rest / measured, other / measured, mended / better, rest / better])


def _replicas(groups: Floats) -> Floats:
    """The sum of all groups, and then the sum without each."""
    return groups.sum(axis=0) - np.r_[0 * groups[:1], groups]


def _particles(ranges: Sequence[MultiplicityRange]) -> float:
    return sum(part.particles for part in ranges)


def _longest_resolved(ranges: Sequence[MultiplicityRange]) -> list[MultiplicityRange]:
    """Neighbours only: across a range with no plane, the flow may have changed its sign."""
    runs = [list(run) for resolved, run in groupby(ranges, lambda x: x.resolved) if resolved]
    return max(runs, key=_particles, default=[])


def _weakest_chi_squared() -> float:
    """The chi^2 that gives the resolution `WEAKEST`."""
    squares = np.linspace(0, 2, 201)
    return float(np.interp(WEAKEST, resolution(squares)[:, 0], squares))


def _slope(moments: Floats, sides: Floats, powers: list[int]) -> Floats:
    """The coefficient of y0 in a least-squares fit, from sums by the power of y0."""
    matrix = moments[:, np.add.outer(powers, powers)]
    solved = (np.linalg.pinv(matrix) @ sides[:, powers, None])[:, 1, 0]
    return np.where(np.linalg.matrix_rank(matrix) == len(powers), solved, np.nan)


def _variance(moments: Floats) -> Floats:
    return moments[:, 2] / moments[:, 0] - (moments[:, 1] / moments[:, 0]) ** 2


NUMBERS: dict[str, Quantity] = {
    "v1_slope": lambda w, c: _slope(w[:, sums.V1_FIT :], c[:, sums.V1_FIT :, 0], [0, 1, 3]),
    "v2": lambda w, c: c[:, sums.MIDRAPIDITY, 1] / w[:, sums.MIDRAPIDITY],
    "vartl": lambda w, _: _variance(w[:, sums.ALONG_X :]) / _variance(w[:, sums.ALONG_Z :]),
    "proton_yield": lambda w, _: w[:, sums.PROTONS] / w[:, EVENTS],
    "multiplicity": lambda w, _: w[:, sums.CHARGED] / w[:, EVENTS],
    "px_slope": lambda w, c: _slope(w[:, sums.PX_FIT :], c[:, sums.PX_FIT + 3 :, 0], [0, 1]),
}


def class_tables(
    estimates: Estimates, species: Sequence[str], binning: Binning, *, with_true: bool
) -> dict[str, pd.DataFrame]:
    """The tables by their names. `with_true` adds the true plane's columns to the event plane's."""
    bins = pd.concat([_bin_edges(species, binning), _bin_flow(estimates, with_true)], axis=1)
    bins = bins[bins.particles >= FEWEST_PARTICLES]
    return {
        "flow": _summary_row(estimates, with_true),
        "rapidity": bins[bins.pt_low.isna()].drop(columns=["region", "pt_low", "pt_high"]),
        "pt": bins[bins.pt_low.notna()].drop(columns=["y0_low", "y0_high"]),
        "planes": _resolution_rows(estimates, with_true),
    }


def _with_error(name: str, values: Values, *index: Any) -> dict[str, Any]:
    return {name: values.value[index], f"{name}_error": values.error[index]}


def _bin_edges(species: Sequence[str], binning: Binning) -> pd.DataFrame:
    """A row for each cell from `BINS` on."""
    none = np.nan, np.nan
    cells = [("", *ends, *none) for ends in pairwise(binning.y_edges)]
    cells += [(region, *none, *ends) for region in REGIONS for ends in pairwise(binning.pt_edges)]
    rows = [(name, *cell) for name in species for cell in cells]
    return pd.DataFrame(
        rows, columns=["species", "region", "y0_low", "y0_high", "pt_low", "pt_high"]
    )


def _bin_flow(estimates: Estimates, with_true: bool) -> pd.DataFrame:
    """v1 and v2 in the rows of `_bin_edges`."""
    planes = {"": "true"}
    if estimates.event_plane:
        planes = {"": "event", "_raw": "raw", "_shuffled": "shuffled"}
        if with_true:
            planes["_true"] = "true"
    columns: dict[str, Any] = {"particles": estimates.counts[BINS:]}
    for suffix, plane in planes.items():
        means = estimates.about(plane, lambda w, c: c[:, BINS:] / w[:, BINS:, None])
        for n in (1, 2):
            columns |= _with_error(f"v{n}{suffix}", means, ..., n - 1)
            if plane == "event":
                columns[f"v{n}_nonflow"] = np.asarray(means.nonflow)[:, n - 1]
    return pd.DataFrame(columns)


def _summary_row(estimates: Estimates, with_true: bool) -> pd.DataFrame:
    row: dict[str, Any] = {"events": estimates.events}
    if estimates.event_plane:
        row["multiplicity_from"] = estimates.used[0].low
        row["multiplicity_to"] = estimates.used[-1].high
        row["resolved"] = estimates.resolved
        for suffix in ("", "_true") if with_true else ("",):
            resolution = estimates.resolution(true=bool(suffix))
            for n in (1, 2):
                row |= _with_error(f"resolution_{n}{suffix}", resolution, n - 1)
    for name, values in estimates.numbers("event" if estimates.event_plane else "true").items():
        row |= _with_error(name, values)
    if estimates.event_plane and with_true:
        true = estimates.numbers("true")
        for name in ("v1_slope", "v2", "px_slope"):
            row |= _with_error(f"{name}_true", true[name])
    return pd.DataFrame([row])


def _resolution_rows(estimates: Estimates, with_true: bool) -> pd.DataFrame:
    """A row for each range of multiplicity."""
    rows = []
    for part in estimates.ranges:
        row: dict[str, Any] = {
            "multiplicity_from": part.low,
            "multiplicity_to": part.high,
            "multiplicity": part.multiplicity[0],
            "events": part.events,
            "resolved": part.resolved,
        }
        for n in (1, 2):
            row |= _with_error(f"resolution_{n}", estimates.jackknife(part.resolution), n - 1)
            if with_true:
                row[f"resolution_{n}_true"] = part.true_resolution[0, n - 1]
        rows.append(row)
    return pd.DataFrame(rows)
