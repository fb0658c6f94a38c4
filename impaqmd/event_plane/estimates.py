"""From the sums of one class to its tables of flow, with the resolution corrected and with errors.

Arrays here have an axis of replicas: the whole sample, and then the sample without each of its
groups of events in turn. Their scatter is the jackknife's error, in which the particles of one
event go together, and which holds the error of the resolution too. A result has an axis of variants
before that: the result itself, and then any that treat nonflow otherwise.
"""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import groupby, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from impaqmd.event_plane import sums
from impaqmd.event_plane.plane import SLICES, chi_of, resolution
from impaqmd.event_plane.sums import BINS, COUNT, REGIONS, WEIGHT, Binning, EventSums, Strata
from impaqmd.event_plane.tracks import Floats

_FLOOR = 0.3  # In a resolved class, the few particles whose plane is weaker get this resolution.
_FEWEST_PARTICLES = 20  # A bin with fewer has no row, since its error could not be trusted.
_SIGNIFICANCE = 4  # The standard errors by which a plane must be better than chance.
_NEARLY_ALL = 0.9  # A sample is not cut down if this share of its nuclei has a resolved plane.

PlaneKind = Literal["true", "event", "column", "definition"]
"""The last two are the user's. A definition is made of the event's particles, and a column not."""


class Method(NamedTuple):
    plane: PlaneKind  # What the flow is wanted about.
    with_true: bool  # Whether the true plane is known, so that the flow about it is given too.
    weakest: float  # The least resolution of the event plane that is corrected for.


class MultiplicityRange:
    """The events of some neighbouring `slices`, and how good their event planes are.

    What depends on the recoil on each side has two variants: with it, and as if there were none.
    """

    def __init__(self, strata: Strata, slices: list[int], weakest: float) -> None:
        self.slices, self.strata = slices, [x for (_, k), x in strata.items() if k in slices]
        self.low, self.high = int(SLICES[slices[0]]), int(SLICES[slices[-1] + 1]) - 1
        groups = np.sum([stratum.events for stratum in self.strata], axis=0)
        self.totals = totals = EventSums(*_replicas(groups).T)
        self.events, self.nuclei = int(totals.events[0]), totals.multiplicity[0]

        noise = totals.residual / totals.freedom * (totals.fitted - np.outer([1, 0], totals.recoil))
        excess = np.nan_to_num(totals.power / noise - 1)  # The mean of chi^2.
        self.chi_per_lever = np.sqrt(excess.clip(0) * totals.fitted / totals.information.clip(1e-9))
        self.resolution = resolution(self.chi_per_lever * totals.lever / totals.weight)
        # As the true plane shows it, for the event plane and for the user's.
        self.true_resolution = np.transpose([totals.true_1, totals.true_2] / totals.weight)
        self.chosen_resolution = np.transpose([totals.chosen_1, totals.chosen_2] / totals.weight)
        # A few events may agree by chance, which their scatter would not show.
        chance = max(excess[1, 1:].std() * sums.GROUPS**0.5, self.events**-0.5)
        is_significant = excess[1, 0] > _SIGNIFICANCE * chance
        self.resolved = is_significant and self.resolution[0, 0, 0] >= weakest

    def corrected(self, cells: int) -> Floats:
        """The sums of cosines over the resolution, of shape (2, replicas, cells, terms)."""
        terms = _replicas(sums.total(self.strata, cells))
        chi = self.chi_per_lever[..., None] * terms[..., sums.LEVER] / terms[..., COUNT].clip(1)
        return terms / np.tile(resolution(chi.clip(chi_of(_FLOOR))), terms.shape[-1] // 2)


class Estimates:
    """The flow in the first `cells` of one class, or of a whole sample.

    A class is resolved as a whole, or not at all. A whole sample is cut down to the range of
    multiplicity in which the event plane is resolved. The cosines and the resolution about each
    plane are kept under the suffix of its columns in the tables.
    """

    def __init__(self, strata: Strata, cells: int, method: Method, *, is_class: bool) -> None:
        (plane, with_true, weakest), events = method, Counter[int]()
        for (_, index), stratum in strata.items():
            events[index] += int(stratum.events[:, 0].sum())
        self._ranges = [MultiplicityRange(strata, x, weakest) for x in sums.join_slices(events)]
        parts = self._ranges if plane == "true" or is_class else _resolved_part(self._ranges)
        self.used = MultiplicityRange(strata, [k for part in parts for k in part.slices], weakest)
        self._method, self._resolved = method, self.used.resolved
        self._sums = terms = _replicas(sums.total(self.used.strata, cells))
        self._cosines, self._resolutions = {"": _pair(terms, sums.TRUE)[None]}, dict[str, Floats]()
        if plane == "true":
            return

        def mean(of_parts: Sequence[Floats]) -> Floats:
            return np.average(np.nan_to_num(of_parts), 0, [part.nuclei + 1e-30 for part in parts])

        # The result, and then the result without the recoil in the resolution, and in all.
        corrected = reduce(np.add, (part.corrected(cells) for part in parts))[[0, 1, 1]]
        raw, event = _pair(corrected, sums.RAW), _pair(corrected, sums.EVENT).copy()
        event[2] = raw[2]
        self._resolutions[""] = mean([part.resolution for part in parts])
        shuffled, plain = _pair(corrected[:1], sums.SHUFFLED), _pair(terms, sums.RAW)
        if plane != "event":
            # A plane that is made of the particles feels the recoil on each side, as ours does.
            recoil = event - raw if plane == "definition" else 0 * raw
            own, signs = self._about_chosen(event - recoil)
            event = own + signs * (recoil + _pair(corrected, sums.UNCHOSEN))
            plain = _pair(terms, sums.CHOSEN) + signs * _pair(terms, sums.UNCHOSEN)
            shuffled = _pair(terms, sums.SHUFFLED) / self._resolutions[""][:1, :, None]
        if not self._resolved:
            event, shuffled = event * np.nan, shuffled * np.nan
        self._cosines = {"": event, "_raw": plain[None], "_shuffled": shuffled}
        if with_true:
            shown = [x.true_resolution if plane == "event" else x.chosen_resolution for x in parts]
            self._resolutions["_true"] = mean(shown)[None]
            self._cosines["_true"] = _pair(terms, sums.TRUE)[None]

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
        is_usable = self._resolved and expected[:, 0].min() > 0  # Else recoil outweighs their flow.
        signed = seen / (expected if is_usable else np.nan * expected)
        recoil, first = ((signed * v0 - c0) / pt0)[..., None] * pt, np.abs(signed)
        self._resolutions[""] = both = np.stack([first, resolution(chi_of(first))[..., 1]], axis=-1)
        statistical, nonflow = self._errors(first)
        most = 1 + _SIGNIFICANCE * np.hypot(statistical, nonflow)
        self._resolved = _SIGNIFICANCE * statistical < first[0, 0] < most
        flow = (cosines + recoil[..., None] * [1, 0]) / both[:, :, None]
        return flow, np.array([np.copysign(1, seen[0]), 1])

    def _errors(self, result: Floats) -> tuple[Floats, Floats]:
        """The statistical one, and that from nonflow.

        The effects of nonflow on the cosines and on the resolution cancel in some bins, which
        cannot be relied on. So the second is counted once more on its own.
        """
        others = result[0, 1:][self.used.totals.events[1:] < self.used.events]
        statistical = others.std(axis=0) * np.sqrt(len(others) - 1 or np.nan)
        return statistical, np.hypot.reduce(result[:, 0] - result[0, 0])

    def _columns(self, name: str, result: Floats, *, apart: bool = True) -> dict[str, Any]:
        """A value and its error, with any part of that from nonflow `apart`."""
        statistical, nonflow = self._errors(result)
        columns = {name: result[0, 0], f"{name}_error": np.hypot(statistical, nonflow)}
        return columns | {f"{name}_nonflow": nonflow} if apart and len(result) > 1 else columns

    def tables(self, species: Sequence[str], binning: Binning) -> dict[str, pd.DataFrame]:
        """Those of a `Flow`, by their names."""
        none = np.nan, np.nan
        cells = [("", *ends, *none) for ends in pairwise(binning.y_edges)]
        cells += [(x, *none, *ends) for x in REGIONS for ends in pairwise(binning.pt_edges)]
        names = ["species", "region", "y0_low", "y0_high", "pt_low", "pt_high"]
        bins = pd.DataFrame([(name, *cell) for name in species for cell in cells], columns=names)
        bins["particles"] = self._sums[0, BINS:, COUNT].astype(int)
        for suffix, cosines in self._cosines.items():
            for n in (1, 2):
                means = cosines[..., BINS:, n - 1] / self._sums[:, BINS:, WEIGHT]
                bins = bins.assign(**self._columns(f"v{n}{suffix}", means))
        bins = bins[bins.particles >= _FEWEST_PARTICLES]
        return {
            "by_class": pd.DataFrame([self.summary()]),
            "rapidity": bins[bins.pt_low.isna()].drop(columns=["region", "pt_low", "pt_high"]),
            "pt": bins[bins.pt_low.notna()].drop(columns=["y0_low", "y0_high"]),
            "planes": pd.DataFrame(map(self._range_row, self._ranges)),
        }

    def summary(self) -> dict[str, Any]:
        """The single numbers that sum it up."""
        used, weights = self.used, self._sums[None, ..., WEIGHT]
        row: dict[str, Any] = {"events": used.events}
        if self._method.plane != "true":
            row |= {"multiplicity_from": used.low, "multiplicity_to": used.high}
            row["resolved"] = self._resolved
        row |= self._flow_numbers("")
        across, along = (_variance(weights[..., first:]) for first in (sums.ALONG_X, sums.ALONG_Z))
        row |= self._columns("vartl", across / along)
        row |= self._columns("proton_yield", weights[..., sums.PROTONS] / used.totals.weight)
        row |= self._columns("multiplicity", weights[..., sums.CHARGED] / used.totals.weight)
        return row | self._flow_numbers("_true") if "_true" in self._cosines else row

    def _flow_numbers(self, suffix: str) -> dict[str, Any]:
        """Those of the single numbers that depend on the plane."""
        weights, (cos_1, cos_2) = self._sums[..., WEIGHT], np.moveaxis(self._cosines[suffix], -1, 0)
        row: dict[str, Any] = {}
        for n in (1, 2) if self._resolutions else ():
            row |= self._columns(f"resolution_{n}{suffix}", self._resolutions[suffix][..., n - 1])
        v1_slope = _slope(weights[:, sums.V1_FIT :], cos_1[..., sums.V1_FIT :], [0, 1, 3])
        px_slope = _slope(weights[:, sums.PX_FIT :], cos_1[..., sums.PX_FIT + 3 :], [0, 1])
        v2 = cos_2[..., sums.MIDRAPIDITY] / weights[:, sums.MIDRAPIDITY]
        for name, result in {"v1_slope": v1_slope, "v2": v2, "px_slope": px_slope}.items():
            row |= self._columns(name + suffix, result)
        return row

    def _range_row(self, part: MultiplicityRange) -> dict[str, Any]:
        row = {"multiplicity_from": part.low, "multiplicity_to": part.high, "events": part.events}
        row |= {"multiplicity": part.nuclei / part.totals.weight[0], "resolved": part.resolved}
        for n in (1, 2):
            row |= self._columns(f"resolution_{n}", part.resolution[..., n - 1], apart=False)
            if self._method.with_true:
                row[f"resolution_{n}_true"] = part.true_resolution[0, n - 1]
        return row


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
    solved = (np.linalg.pinv(matrix) @ sides[..., powers, None])[..., 1, 0]
    return np.where(np.linalg.matrix_rank(matrix) == len(powers), solved, np.nan)


def _variance(moments: Floats) -> Floats:
    return moments[..., 2] / moments[..., 0] - (moments[..., 1] / moments[..., 0]) ** 2
