"""From the sums of one class to its tables of flow, with the resolution corrected and with errors.

Arrays here start with an axis of replicas: the whole sample, and then the sample without each of
its groups of events in turn. Their scatter is the jackknife's error, in which the particles of one
event go together, and which holds the error of the resolution too.
"""

from collections import ChainMap, Counter
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import groupby, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from impaqmd.event_plane import sums
from impaqmd.event_plane.plane import SLICES, chi_of, resolution
from impaqmd.event_plane.sums import (
    BINS,
    COUNT,
    REGIONS,
    WEIGHT,
    Binning,
    EventSums,
    Stratum,
    StratumKey,
)
from impaqmd.event_plane.tracks import Floats

_FLOOR = 0.3  # In a resolved class, the few particles whose plane is weaker get this resolution.
FEWEST_PARTICLES = 20  # A bin with fewer has no row, since its error could not be trusted.
_SIGNIFICANCE = 4  # The standard errors by which a plane must be better than chance.
_NEARLY_ALL = 0.9  # A sample is not cut down if this share of its nuclei has a resolved plane.

PlaneKind = Literal["true", "event", "column", "definition"]
"""The last two are the user's. A definition is made of the event's particles, and a column not."""
Formula = Callable[[Floats, Floats], Floats]
"""Any function of the cells' weights w, and of their sums c of cosines for n = 1 and 2."""


class Values(NamedTuple):
    value: Floats
    statistical: Floats
    nonflow: Floats

    @property
    def error(self) -> Floats:
        return np.hypot(self.statistical, self.nonflow)


class MultiplicityRange:
    """The events of some neighbouring slices, and how good their event planes are.

    What depends on the recoil on each side has two rows: with it, and as if there were none.
    """

    def __init__(self, strata: dict[StratumKey, Stratum], weakest: float) -> None:
        self.strata, slices = strata, [index for _, index in strata]
        self.low, self.high = int(SLICES[min(slices)]), int(SLICES[max(slices) + 1]) - 1
        groups = np.sum([stratum.events for stratum in strata.values()], axis=0)
        self.totals = totals = EventSums(*_replicas(groups).T)
        self.events, self.nuclei = int(totals.events[0]), totals.multiplicity[0]

        noise = totals.residual / totals.freedom * (totals.fitted - np.outer([1, 0], totals.recoil))
        excess = np.nan_to_num(totals.power / noise - 1)  # The mean of chi^2.
        self.chi_per_lever = np.sqrt(excess.clip(0) * totals.fitted / totals.information.clip(1e-9))
        self.resolution = resolution(self.chi_per_lever * totals.lever / totals.weight)
        # A few events may agree by chance, which their scatter would not show.
        chance = max(excess[1, 1:].std() * sums.GROUPS**0.5, self.events**-0.5)
        self.resolved = (
            excess[1, 0] > _SIGNIFICANCE * chance and self.resolution[0, 0, 0] >= weakest
        )

    def true_resolution(self, plane: str = "true") -> Floats:
        """As the true plane shows it, for the event plane or for the "chosen" one."""
        return np.transpose(
            [getattr(self.totals, f"{plane}_{n}") / self.totals.weight for n in (1, 2)]
        )

    def corrected(self, cells: int) -> Floats:
        """The sums of cosines over the resolution, of shape (2, replicas, cells, terms)."""
        terms = _replicas(sums.total(self.strata.values(), cells))
        chi = self.chi_per_lever[..., None] * terms[..., sums.LEVER] / terms[..., COUNT].clip(1)
        return terms / np.tile(resolution(chi.clip(chi_of(_FLOOR))), terms.shape[-1] // 2)


class Estimates:
    """The flow of one class, or of a whole sample.

    Args:
        strata: Its sums.
        cells: How many of their cells are wanted.
        plane: What the flow is wanted about.
        weakest: The least resolution of the event plane that is corrected for.
        is_class: A class is resolved as a whole, or not at all. A whole sample is cut down to the
            range of multiplicity in which the event plane is resolved.
    """

    def __init__(
        self,
        strata: dict[StratumKey, Stratum],
        cells: int,
        plane: PlaneKind,
        weakest: float,
        is_class: bool,
    ) -> None:
        events = Counter[int]()
        for (_, index), stratum in strata.items():
            events[index] += int(stratum.events[:, 0].sum())
        self.ranges = used = [
            MultiplicityRange({key: x for key, x in strata.items() if key[1] in run}, weakest)
            for run in sums.join_slices(events)
        ]
        if plane != "true" and not is_class:
            used = _resolved_part(used)
        self.plane, self._parts = plane, used
        self.used = MultiplicityRange(dict(ChainMap(*(x.strata for x in used))), weakest)
        self.resolved = self.used.resolved
        self._filled = self.used.totals.events[1:] < self.used.events
        self._sums = terms = _replicas(sums.total(self.used.strata.values(), cells))
        self.counts = terms[0, :, COUNT].astype(int)
        self._cosines = {"true": _pair(terms, sums.TRUE)[None]}
        if plane == "true":
            return

        # The result, and then the result without the recoil in the resolution, and in all.
        corrected = reduce(np.add, (part.corrected(cells) for part in used))[[0, 1, 1]]
        raw, event = _pair(corrected, sums.RAW), _pair(corrected, sums.EVENT).copy()
        event[2] = raw[2]
        self._resolution = self._mean([part.resolution for part in used])
        shuffled, plain = _pair(corrected[:1], sums.SHUFFLED), _pair(terms, sums.RAW)
        if plane != "event":
            # A plane that is made of the particles feels the recoil on each side, as ours does.
            recoil = event - raw if plane == "definition" else 0 * raw
            own, signs = self._about_chosen(event - recoil)
            event = own + signs * (recoil + _pair(corrected, sums.UNCHOSEN))
            plain = _pair(terms, sums.CHOSEN) + signs * _pair(terms, sums.UNCHOSEN)
            shuffled = _pair(terms, sums.SHUFFLED) / self._resolution[:1, :, None]
        if not self.resolved:
            event, shuffled = event * np.nan, shuffled * np.nan
        self._cosines |= {"event": event, "shuffled": shuffled, "raw": plain[None]}

    def _about_chosen(self, event: Floats) -> tuple[Floats, Floats]:
        """The flow about the user's plane, and the signs that turn the `event` plane's into it.

        About that plane, a particle's mean cosine is R v1 - k pt, where k is the plane's recoil
        against it. Two sums of light particles, whose v1 the event plane gives, fix R and k.
        """
        cosines, pt = _pair(self._sums, sums.CHOSEN), self._sums[..., sums.PT]
        (c0, c1), (pt0, pt1), (v0, v1) = (
            np.moveaxis(_pair(x, sums.LIGHT), -1, 0) for x in (cosines[..., 0], pt, event[..., 0])
        )
        seen, expected = c1 * pt0 - c0 * pt1, v1 * pt0 - v0 * pt1
        is_usable = self.resolved and expected[:, 0].min() > 0  # Else recoil outweighs their flow.
        signed = seen / (expected if is_usable else np.nan * expected)
        recoil = ((signed * v0 - c0) / pt0)[..., None] * pt
        self._resolution = resolution(chi_of(np.abs(signed)))
        self._resolution[..., 0] = np.abs(signed)
        first = self.resolution()
        least, most = _SIGNIFICANCE * first.statistical[0], 1 + _SIGNIFICANCE * first.error[0]
        self.resolved = least < first.value[0] < most
        flow = (cosines + recoil[..., None] * [1, 0]) / self._resolution[:, :, None]
        return flow, np.array([np.copysign(1, seen[0]), 1])

    def _mean(self, of_ranges: Sequence[Floats]) -> Floats:
        """Over the nuclei of the ranges that are used."""
        nuclei = [part.nuclei + 1e-30 for part in self._parts]
        return np.average(np.nan_to_num(of_ranges), axis=0, weights=nuclei)

    def values(self, replicas: Floats) -> Values:
        """From replicas of a result, along the second axis. Along the first, nonflow may vary it.

        Its effects on the cosines and on the resolution cancel in some bins, which cannot be relied
        on. So the second is counted once more on its own.
        """
        others = replicas[0, 1:][self._filled]
        statistical = others.std(axis=0) * np.sqrt(len(others) - 1 or np.nan)
        return Values(replicas[0, 0], statistical, np.hypot.reduce(replicas[:, 0] - replicas[0, 0]))

    def about(self, plane: str, formula: Formula) -> Values:
        """The `plane` is true, event, shuffled, or raw for the event plane with no correction."""
        weights = self._sums[..., WEIGHT]
        return self.values(np.array([formula(weights, x) for x in self._cosines[plane]]))

    def resolution(self, *, true: bool = False) -> Values:
        """Of the events that are used, for n = 1 and 2: as estimated, or from the `true` plane."""
        if not true:
            return self.values(self._resolution)
        plane = "true" if self.plane == "event" else "chosen"
        return self.values(self._mean([part.true_resolution(plane) for part in self._parts])[None])

    def numbers(self, plane: str) -> dict[str, Values]:
        """The single numbers that sum a sample up."""
        numbers = {name: self.about(plane, formula) for name, formula in NUMBERS.items()}
        for name, cell in (("proton_yield", sums.PROTONS), ("multiplicity", sums.CHARGED)):
            numbers[name] = self.values(self._sums[None, :, cell, WEIGHT] / self.used.totals.weight)
        return numbers


def _replicas(groups: Floats) -> Floats:
    """The sum of all groups, and then the sum without each."""
    return groups.sum(axis=0) - np.r_[0 * groups[:1], groups]


def _pair(terms: Floats, first: int) -> Floats:
    return terms[..., first : first + 2]


def _resolved_part(ranges: list[MultiplicityRange]) -> list[MultiplicityRange]:
    """Neighbours only: across a range with no plane, the flow may have changed its sign."""

    def nuclei(run: Sequence[MultiplicityRange]) -> float:
        return sum(part.nuclei for part in run)

    runs = [list(run) for resolved, run in groupby(ranges, lambda x: x.resolved) if resolved]
    longest = max(runs, key=nuclei, default=ranges)
    return ranges if nuclei(longest) >= _NEARLY_ALL * nuclei(ranges) else longest


def _slope(moments: Floats, sides: Floats, powers: list[int]) -> Floats:
    """The coefficient of y0 in a least-squares fit, from sums by the power of y0."""
    matrix = moments[:, np.add.outer(powers, powers)]
    solved = (np.linalg.pinv(matrix) @ sides[:, powers, None])[:, 1, 0]
    return np.where(np.linalg.matrix_rank(matrix) == len(powers), solved, np.nan)


def _variance(moments: Floats) -> Floats:
    return moments[:, 2] / moments[:, 0] - (moments[:, 1] / moments[:, 0]) ** 2


NUMBERS: dict[str, Formula] = {
    "v1_slope": lambda w, c: _slope(w[:, sums.V1_FIT :], c[:, sums.V1_FIT :, 0], [0, 1, 3]),
    "v2": lambda w, c: c[:, sums.MIDRAPIDITY, 1] / w[:, sums.MIDRAPIDITY],
    "px_slope": lambda w, c: _slope(w[:, sums.PX_FIT :], c[:, sums.PX_FIT + 3 :, 0], [0, 1]),
    "vartl": lambda w, _: _variance(w[:, sums.ALONG_X :]) / _variance(w[:, sums.ALONG_Z :]),
}


def class_tables(
    estimates: Estimates, species: Sequence[str], binning: Binning, with_true: bool
) -> dict[str, pd.DataFrame]:
    """The tables by their names. `with_true` adds the true plane's columns to the event plane's."""
    planes = {"": "true"}  # By the suffix of their columns.
    if estimates.plane != "true":
        planes = {"": "event", "_raw": "raw", "_shuffled": "shuffled"}
        planes |= {"_true": "true"} if with_true else {}
    bins = _bin_edges(species, binning).assign(particles=estimates.counts[BINS:])
    for suffix, plane in planes.items():
        means = estimates.about(plane, lambda w, c: c[:, BINS:] / w[:, BINS:, None])
        for n in (1, 2):
            bins = bins.assign(
                **_columns(f"v{n}{suffix}", means, ..., n - 1, apart=plane == "event")
            )
    bins = bins[bins.particles >= FEWEST_PARTICLES]
    return {
        "by_class": pd.DataFrame([_summary_row(estimates, planes)]),
        "rapidity": bins[bins.pt_low.isna()].drop(columns=["region", "pt_low", "pt_high"]),
        "pt": bins[bins.pt_low.notna()].drop(columns=["y0_low", "y0_high"]),
        "planes": pd.DataFrame([_range_row(estimates, x, with_true) for x in estimates.ranges]),
    }


def _columns(name: str, values: Values, *index: Any, apart: bool = False) -> dict[str, Any]:
    """A value and its error, with the part of that from nonflow `apart`."""
    columns = {name: values.value[index], f"{name}_error": values.error[index]}
    return columns | {f"{name}_nonflow": values.nonflow[index]} if apart else columns


def _bin_edges(species: Sequence[str], binning: Binning) -> pd.DataFrame:
    """A row for each cell from `BINS` on."""
    none = np.nan, np.nan
    cells = [("", *ends, *none) for ends in pairwise(binning.y_edges)]
    cells += [(region, *none, *ends) for region in REGIONS for ends in pairwise(binning.pt_edges)]
    names = ["species", "region", "y0_low", "y0_high", "pt_low", "pt_high"]
    return pd.DataFrame([(name, *cell) for name in species for cell in cells], columns=names)


def _summary_row(estimates: Estimates, planes: Mapping[str, str]) -> dict[str, Any]:
    whole, is_event = estimates.used, planes[""] == "event"
    row: dict[str, Any] = {"events": whole.events}
    if is_event:
        row |= {"multiplicity_from": whole.low, "multiplicity_to": whole.high}
        row["resolved"] = estimates.resolved
    for suffix in (x for x in ("", "_true") if x in planes):
        for n in (1, 2) if is_event else ():
            row |= _columns(
                f"resolution_{n}{suffix}",
                estimates.resolution(true=bool(suffix)),
                n - 1,
                apart=not suffix,
            )
        for name, values in estimates.numbers(planes[suffix]).items():
            is_flow = name in ("v1_slope", "v2", "px_slope")
            if is_flow or not suffix:
                row |= _columns(name + suffix, values, apart=is_flow and planes[suffix] == "event")
    return row


def _range_row(estimates: Estimates, part: MultiplicityRange, with_true: bool) -> dict[str, Any]:
    row = {"multiplicity_from": part.low, "multiplicity_to": part.high, "events": part.events}
    row |= {"multiplicity": part.nuclei / part.totals.weight[0], "resolved": part.resolved}
    for n in (1, 2):
        row |= _columns(f"resolution_{n}", estimates.values(part.resolution), n - 1)
        if with_true:
            row[f"resolution_{n}_true"] = part.true_resolution()[0, n - 1]
    return row
