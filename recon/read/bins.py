"""Binned data as a file states them, and whether their values are counts, shares or densities."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.files.names import plain, word_of

Floats = NDArray[np.float64]
_MOST_BINS = 20_000_000  # 160 MB for each copy of the contents
_ROUNDING = 0.02  # Printed edges may miss each other by this share of a bin.
_SPARSE = 10  # A bin may be left out for being empty only beside one with at most this many events.
_WIDEST_GAP = 1000  # Bins. A wider gap, as that up to an outlier, becomes one empty bin.
_NUMBER = r"(\d+(?:\.\d*)?)"
_OPEN = re.compile(rf"(?:>=|\u2265|(>))\s*{_NUMBER}|{_NUMBER}\s*(?:\+|and above|or more)")
_RANGE = re.compile(rf"{_NUMBER}\s*(?:-|\u2013|(?i:to))\s*{_NUMBER}")
_DENSITY = re.compile(r"dens|pdf|d(n|p|sigma|\u03c3)\w*\)?/d|^dnd|/\(?[kmgt]ev|ev\^?1")
_COUNTS = re.compile(r"(n|bin)?(counts?|entries|share|fraction|freq|frequency|proportion|sumw)")


@dataclass(frozen=True)
class Bins:
    """Values on a grid. An infinite edge marks an under- or overflow."""

    label: str
    names: tuple[str, ...]  # The axes' titles, which may be empty.
    edges: tuple[Floats, ...]
    values: Floats
    variances: Floats | None = None
    contents: Literal["counts", "density"] | None = None  # Where the format or the user says.
    weighted: bool = False  # Whether whole values are known not to be numbers of events.
    doubt: str = ""  # Why some edges are only guessed. That does for a density, but not for counts.
    title: str = ""  # What the values are called.
    object_name: str = ""
    with_truth: "Bins | None" = None  # The same events, with known b as a further axis.
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not self.values.size or self.values.shape != tuple(len(e) - 1 for e in self.edges):
            raise InputError(f"{self.label} has no bins, or not one value for each")
        if not all(np.all(x[1:] > x[:-1]) and np.isfinite(x).sum() > 1 for x in self.edges):
            raise InputError(f"{self.label} has bin edges that do not rise, or no finite bin")
        variances = np.zeros(1) if self.variances is None else self.variances
        if not (np.isfinite(self.values.sum() ** 2 + variances.sum()) and variances.min() >= 0):
            raise InputError(f"{self.label} has a bin whose content or error is no finite number")

    def regridded(self, edges: Iterable[Floats], move: Callable[[Floats], Floats]) -> "Bins":
        """The same events in other bins, into which `move` takes values and variances alike."""
        variances = None if self.variances is None else move(self.variances)
        return replace(self, edges=tuple(edges), values=move(self.values), variances=variances)


def finite_edges(edges: Floats) -> Floats:
    """A histogram's edges, with an under- or overflow as wide as its neighbour, as in ROOT."""
    flows = np.isinf([edges[0], edges[-1]]).astype(int)
    return np.pad(np.array(edges, float)[np.isfinite(edges)], flows, "reflect", reflect_type="odd")


def centres_of(edges: Floats) -> Floats:
    return (edges[1:] + edges[:-1]) / 2


def is_whole(values: Floats, tolerance: float = 1e-6) -> bool:
    return bool(np.all(np.abs(values - np.round(values)) <= tolerance))


def are_counts(values: Floats) -> bool:
    """Whether all are integers, to the digits of a printed table, and not merely tiny."""
    return bool(np.allclose(values, np.round(values), rtol=2e-6, atol=0))


def statistical_errors(labels: Sequence[str]) -> list[int]:
    """Those so labelled, or else all but systematics. A total is not counted beside its parts."""
    named = [k for k, label in enumerate(labels) if "stat" in label.lower()]
    others = re.compile(r"(?i)sys|norm|lumi|scale|(?<!un)corr")
    rest = [k for k, label in enumerate(labels) if not others.search(label)]
    return named or [k for k in rest if "tot" not in labels[k].lower()] or rest


def span_of(text: str) -> tuple[float, float]:
    """The bin that a number, or words such as `>=24`, `24+` or `5-9`, stand for."""
    if match := _OPEN.fullmatch(text):
        return float(match[2] or match[3]) + bool(match[1]), np.inf  # >23 starts at 24
    low, high = match.groups() if (match := _RANGE.fullmatch(text)) else (text, text)
    if not float(low) <= float(high):
        raise ValueError(f"{text!r} is no bin")
    return float(low), float(high)


def from_rows(
    label: str, names: Sequence[str], spans: Floats, values: Floats, variances: Any, **facts: Any
) -> Bins:
    """From a row for each bin, in any order. The `spans` have the shape (axes, 2, rows).

    A bin that is given by one point has low equal to high, or an infinite high for "and above".
    One whose value is NaN is no bin at all, and not one that holds 0.
    """
    given = ~np.isnan(values)
    if lacking := np.count_nonzero(~given & np.isfinite(spans).all(axis=(0, 1))):
        note = f"{lacking} bin(s) are masked or have no value, and are left out."
        facts["notes"] = [*facts.get("notes", ()), note]
    axes = [_axis_of_rows(label, low, high, values[given]) for low, high in spans[..., given]]
    edges, places, doubts = zip(*axes, strict=True)
    shape = tuple(len(axis) - 1 for axis in edges)
    if np.prod(shape, dtype=float) > _MOST_BINS:
        raise InputError(f"{label} would have {shape} bins, and we take {_MOST_BINS:,} at most")
    cells = np.ravel_multi_index(places, shape)
    if len(np.unique(cells)) < len(cells):
        raise InputError(f"{label} lists a bin twice: give one histogram, with a row for each bin")

    def on_grid(column: Floats) -> Floats:
        return np.bincount(cells, column[given], np.prod(shape)).reshape(shape).astype(float)

    variances = None if variances is None else on_grid(variances)
    return Bins(label, tuple(names), edges, on_grid(values), variances, doubt=max(doubts), **facts)


def _axis_of_rows(
    label: str, low: Floats, high: Floats, values: Floats
) -> tuple[Floats, NDArray[np.intp], str]:
    """An axis's edges, each row's bin on it, and any doubt about them."""
    if not np.all((high >= low) & (low < np.inf) & (high > -np.inf)):
        raise InputError(f"{label} has a bin whose edges are not numbers, or in the wrong order")
    lows, first, row_bin = np.unique(low, return_index=True, return_inverse=True)
    if len(highs := high[first]) < 2:
        raise InputError(f"{label} has fewer than two bins")
    if np.any(highs[row_bin] != high) or np.isinf(highs[:-1]).any():
        raise InputError(f"{label} has bins that overlap")
    are_centres = np.array_equal(lows[:-1], highs[:-1]) and highs[-1] in (np.inf, lows[-1])
    is_count = False
    if are_centres:
        steps = np.diff(lows)
        width = float(steps[steps < 1.5 * steps.min()].mean())  # Longer steps skip empty bins.
        if not is_whole(steps[steps < 10 * width] / width, 0.1):
            edges = np.r_[lows[0] - steps[0] / 2, lows[1:] - steps / 2, highs[-1] + steps[-1] / 2]
            return edges, row_bin, "its bin centres are unevenly spaced"
        is_count = width == 1 and is_whole(lows)
        lows, highs = lows - width / 2, highs + width / 2
    elif np.all(lows[1:] - highs[:-1] == 1) and is_whole(lows[1:]):  # 5 to 9, 10 to 14
        lows, highs = lows - 0.5, highs + 0.5
    gaps = _gaps(label, lows, highs, are_centres)

    # A gap stands for empty bins only where the spectrum is sparse. Elsewhere we close it.
    sums, doubt = np.bincount(row_bin, values), ""
    one_event = 1 if are_counts(values) else np.abs(values[values != 0]).min()
    is_hole = (gaps > 0) & (np.minimum(sums[1:], sums[:-1]) > _SPARSE * one_event)
    if is_hole.sum() > (2 if is_count else 0):  # A count may skip a value or two.
        doubt = f"it has no bin from {highs[:-1][is_hole][0]:g} to {lows[1:][is_hole][0]:g}"
        gaps[is_hole] = 0
    empty_bins = np.where(gaps > _WIDEST_GAP, 1, np.maximum(gaps.round(), gaps > 0)).astype(int)
    if empty_bins.sum() > _MOST_BINS:
        raise InputError(f"{label} would have more than {_MOST_BINS:,} bins")
    between = [
        np.linspace(end, start, count + 1) if count else [(end + start) / 2]
        for end, start, count in zip(highs[:-1], lows[1:], empty_bins, strict=True)
    ]
    places = np.r_[0, np.cumsum(empty_bins + 1)]
    return np.concatenate([lows[:1], *between, highs[-1:]]), places[row_bin], doubt


def _gaps(label: str, lows: Floats, highs: Floats, from_centres: bool) -> Floats:
    """The room between each bin and the next, in bins; 0 where it is only rounding."""
    widths = highs - lows
    narrower = np.minimum(widths[1:], widths[:-1])
    if not np.all((narrower > 0) & (narrower < np.inf)):
        raise InputError(f"{label} has a bin of no width, or none of finite width")
    gaps = (lows[1:] - highs[:-1]) / narrower
    last_digit = 1e-3 * np.abs(lows[1:]) / narrower  # Of an edge that is printed with four.
    rounding = 0.25 if from_centres else np.minimum(_ROUNDING + last_digit, 0.5)
    gaps[np.abs(gaps) <= rounding] = 0
    if gaps.min() < 0:
        raise InputError(f"{label} has bins that overlap, near {lows[1:][gaps.argmin()]:g}")
    return gaps


def add(parts: Sequence[Bins]) -> Bins:
    """The sum of histograms of different events, such as one for each run."""
    total, *others = parts
    if not others:
        return total
    for part in parts:
        if not are_counts(part.values) and (part.variances is None or _is_normalised(part.values)):
            raise InputError(f"{part.label} does not hold counts, so it cannot be added to others")
        agree = (np.allclose(a, b, rtol=1e-6) for a, b in zip(part.edges, total.edges, strict=True))
        if part.values.shape != total.values.shape or not all(agree):
            raise InputError(f"{total.label} and {part.label} have different bins")
    truths = [part.with_truth for part in parts if part.with_truth]
    return replace(
        total,
        label=f"{total.label} and {len(others)} more",
        values=np.sum([part.values for part in parts], axis=0),
        variances=np.sum([p.values if p.variances is None else p.variances for p in parts], axis=0),
        with_truth=add(truths) if len(truths) == len(parts) else None,
        notes=[note for part in parts for note in part.notes],
    )


def _is_normalised(values: Floats) -> bool:
    return bool(np.isclose(values.sum(), [1, 100], rtol=2e-3).any())  # A printed table is rounded.


def named_as(title: str) -> str | None:
    if _DENSITY.search(plain(title)):
        return "density"
    return "counts" if _COUNTS.fullmatch(word_of(title)) else None


def as_counts(bins: Bins, events: float | None) -> Bins:
    """Contents proportional to the events in each bin, with variances if they are known."""
    values, notes = bins.values, list(bins.notes)
    variances = bins.variances if bins.variances is not None and bins.variances.any() else None
    if values.min() < 0:
        if variances is None or np.any(values < -3 * np.sqrt(variances)):
            raise InputError(f"{bins.label} has a negative content, {values.min():g}")
        notes.append(f"{np.sum(values < 0)} bin(s) below 0, within their errors, are taken as 0.")
        values = values.clip(0)
    if not values.any():
        raise InputError(f"{bins.label} is empty: every bin holds 0")

    volume = reduce(np.multiply.outer, (np.diff(finite_edges(edges)) for edges in bins.edges))
    if (bins.contents or _infer_contents(bins, volume)) == "density":
        values = values * volume
        variances = None if variances is None else variances * volume**2
        notes.append("The values are densities: each is multiplied by the width of its bin.")
        if bins.doubt:
            notes.append(f"{bins.label}: {bins.doubt}, so neighbouring bins meet halfway.")
    elif bins.doubt:
        raise InputError(
            f"{bins.label} does not fix its bins: {bins.doubt}. Give every bin with its edges, "
            "in columns named low and high, or add --contents density if the values are one"
        )
    are_shares = values.sum() in (1, 100)  # Percentages may be whole too.
    if events is not None:
        scale = events / values.sum()
        values = values * scale
        variances = values if variances is None else variances * scale**2
    elif variances is None and are_counts(values) and not (bins.weighted or are_shares):
        values = variances = np.round(values)
    if variances is not None and (lacking := (variances == 0) & (values > 0)).any():
        with_error = (variances > 0) & (values > 0)
        ratios = variances[with_error] / values[with_error]
        per_content = np.median(ratios) if len(ratios) else 1.0
        variances = np.where(lacking, per_content * values, variances)
        notes.append(f"{lacking.sum()} filled bin(s) have no error, and get a typical one.")
    return replace(bins, values=values, variances=variances, contents="counts", notes=notes)


def _infer_contents(bins: Bins, volume: Floats) -> str:
    """What the numbers, or else their name, prove them to be."""
    values, named = bins.values, named_as(bins.title)
    if are_counts(values) and named != "density":
        return "counts"
    if are_counts(values * volume):
        return "density"
    if volume.max() < 1.01 * volume.min():  # In even bins the two differ by a constant alone.
        return "counts"
    as_shares, as_density = _is_normalised(values), _is_normalised(values * volume)
    by_sum = None if as_shares == as_density else "counts" if as_shares else "density"
    if len(readings := set(filter(None, [by_sum, named]))) == 1:  # One speaks, or both agree.
        return readings.pop()
    raise InputError(
        f"{bins.label} has uneven bins, and does not say whether their values are divided by "
        "their widths: add --contents density if they are, or --contents counts"
    )
