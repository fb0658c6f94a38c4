"""Marks are values such as -999 or 65535, which stand for a measurement that is missing.

A mark lies apart from all real values. It is also either repeated, or one of the usual ones.
"""

from collections.abc import Sequence, Set
from dataclasses import replace

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.names import plain
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import subsample
from impaqmd.recon.path.units import same_name
from impaqmd.recon.read.bins import centres_of, finite_edges
from impaqmd.recon.read.data import Events, Histogram, summed

# What programs write for no value: -1, runs of nines, and the ends of integers and of ADCs.
_NINES = 10.0 ** np.arange(1, 10) - 1
_ENDS = np.r_[-(2.0**15), -(2.0**31), 2.0 ** np.array([8, 10, 12, 14, 15, 16, 31, 32]) - 1]
USUAL_MARKS = np.unique(np.r_[-1, -_NINES, -_NINES[1:] - 1, _NINES[2:], _ENDS])
_LOOKED_AT = 200_000  # Events that are searched for marks.
_FEWEST_REPEATS = 4  # Any other mark must come this often. By hand.
_FEWEST_LEVELS = 8  # Fewer different values show no bulk. By hand.
_LEAST_SHARE = 1e-3  # A mark holds this share of the events, unlike a sparse tail. By hand.
_GAP = 0.15  # The gap on both sides of a mark, as a share of the range of most values. By hand.
_ZERO_GAP = 0.5  # The same for zero, which is a natural value. By hand.
_GAP_STEPS = 4  # The gap must also be this many usual steps between values. By hand.
_FAR = 10  # No real value lies this many times the range of all others beyond them. By hand.
MOST_MARKED = 0.015  # Leaving out this share, even if all are peripheral, moves b by under 0.8%.


def find_marks(column: Array) -> Array:
    values = subsample(column, _LOOKED_AT)
    sampled, counts = np.unique(values[np.isfinite(values)].astype(float), return_counts=True)
    levels = np.union1d(sampled, extremes(column))
    return _marks_among(levels, np.isin(levels, sampled[counts >= _FEWEST_REPEATS]))


def extremes(column: Array) -> Array:
    """The least and the greatest value, if they are finite. A sample could miss a rare mark."""
    ends = [np.fmin.reduce(column), np.fmax.reduce(column)] if len(column) else []
    return np.array(ends, float)[np.isfinite(ends)]


def _marks_among(levels: Array, repeated: Array) -> Array:
    """Those of a column's rising `levels` that lie apart. Some levels are `repeated`."""
    if len(levels) < 2 or np.array_equal(levels, -levels[::-1]):  # As the sign of a charge is.
        return levels[:0]
    gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
    if len(levels) >= _FEWEST_LEVELS:
        bulk = np.ptp(np.quantile(levels, [0.2, 0.8], method="nearest"))
        least_gap = np.where(levels == 0, _ZERO_GAP, _GAP) * bulk
        least_gap = least_gap.clip(_GAP_STEPS * np.median(gaps))
    else:
        least_gap = _FAR * len(levels) * gaps.min()
    apart = np.minimum(gaps[1:], gaps[:-1]) > least_gap
    negative = (levels < 0) & ~apart
    if negative.sum() == 1:  # A sign is as good as a gap.
        apart |= negative & (levels == np.rint(levels))
    marked = apart & repeated
    if len(real := levels[~marked & ~np.isin(levels, USUAL_MARKS)]):
        marked |= np.isin(levels, marks_beyond(real[0], real[-1]))
    return levels[marked]


def marks_beyond(low: float, high: float) -> Array:
    """The usual marks that lie clear of real values from `low` to `high`."""
    gap = max(_ZERO_GAP * (high - low), _GAP_STEPS)
    below = (0 if low >= 0 else low - gap) > USUAL_MARKS
    return USUAL_MARKS[below | (high + gap < USUAL_MARKS)]


def plain_marks(column: Array, name: str) -> list[float]:
    """The marks of a column whose real values need not lie together, as those of Z_max do not.

    Zero is real there, since a mean over no particles may be given so. Any other value that lies
    apart, but could be real, is refused, unless it is so rare that it may be the end of a tail.
    """
    marks = find_marks(column)
    marks = marks[marks != 0]
    for value in marks[~np.isin(marks, USUAL_MARKS)]:
        others = column[np.isfinite(column) & ~np.isin(column, marks)]
        low, high = (others.min(), others.max()) if len(others) else (0, 0)
        if low - _FAR * (high - low) < value < high + _FAR * (high - low) and not value < 0 <= low:
            if (share := np.mean(column == value)) >= _LEAST_SHARE:
                raise InputError(
                    f"{name} is {value:.10g} in {share:.1%} of the events, far from all its other "
                    f'values: add --marks "{name}={value:.10g}" if that stands for no measurement, '
                    f'or --marks "{name}=none" if it is real'
                )
            marks = marks[marks != value]
    return list(marks)


def stated_marks(
    statements: Sequence[str] | None, name: str, twins: Set[str] = frozenset()
) -> list[float] | None:
    """The marks of one column in the option `marks`, or None if that does not mention it."""
    marks: list[float] | None = None
    for statement in statements or ():
        column, _, word = statement.rpartition("=")
        try:
            values = [] if plain(word) == "none" else [float(word)]
        except ValueError:
            column = ""
        if not column:
            raise InputError(f"--marks takes COLUMN=VALUE or COLUMN=none, not {statement!r}")
        if same_name(column, name, twins):
            marks = (marks or []) + values if values else []
    return marks


def as_statements(name: str, marks: Sequence[float] | Array) -> list[str]:
    """A column's `marks` as the option of that name has them."""
    return [f"{name}={value:.17g}" for value in marks]


def without_marks(
    data: Events | Histogram, *, threshold: float | None, upper: float | None, rising: bool
) -> Events | Histogram:
    """A spectrum less a few marked events. Many are refused, since they may be part of the 100%."""
    for k, name in enumerate(data.names):
        if (stated := stated_marks(data.marks, name, data.twins)) == []:
            continue
        if isinstance(data, Events):
            weights, columns = data.weights, list(data.values.T)
            marks = find_marks(columns[k])
        else:
            centres = [centres_of(finite_edges(edges)) for edges in data.edges]
            weights, columns = data.contents, [*np.meshgrid(*centres, indexing="ij", copy=False)]
            marks = _marks_of_bins(centres[k], summed(weights, [k]), data.integer[k])
        marked = np.isin(columns[k], [*marks, *(stated or ())])
        if not marked.any():
            continue
        doubtful, sign = marked & ~np.isin(columns[k], stated or ()), 1 if rising else -1
        if threshold is not None:
            doubtful &= sign * columns[0] <= sign * threshold
        if upper is not None:
            doubtful &= sign * columns[0] >= sign * upper
        values = " or ".join(f"{value:.10g}" for value in np.unique(columns[k][marked]))
        finding = f"{name} is {values}, far from all its other values, in"
        if (share := np.average(doubtful, weights=weights)) > MOST_MARKED:
            raise InputError(
                f"{finding} {share:.1%} of the events. If that marks values lost at random, leave "
                f'them out, as with --select "{name} != {marks[0]:.10g}". If those events are '
                "peripheral or empty, give --threshold with its --anchor"
            )
        share = np.average(marked, weights=weights)
        data = data.only(~marked, f"{finding} {share:.2%} of the events. They are left out.")
        data = replace(data, marks=[*data.marks, *as_statements(name, marks)])
    return data


def _marks_of_bins(centres: Array, contents: Array, integer: bool) -> Array:
    """In a histogram, a mark fills a bin between empty ones, or a negative bin of a count."""
    filled = contents > 0
    alone = np.convolve(filled, [1, 0, 1])[1:-1] == 0
    if integer:
        alone |= centres < 0
    large = contents > _LEAST_SHARE * contents.sum()
    return np.intersect1d(_marks_among(centres[filled], (alone & large)[filled]), centres[alone])
