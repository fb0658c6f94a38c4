"""What the axes of binned data mean: which are observables, which is b, and which are counts.

Counts, such as multiplicities, are booked on [n, n + 1), centred on n, or in bins that ignore the
integers. All come out with edges at half-integers, so that the booking cannot move a class.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.files.names import listing, matches, plain, without_unit
from impaqmd.recon.read.bins import Bins, Floats, as_counts, centres_of, finite_edges, is_whole
from impaqmd.recon.read.data import Histogram, position, summed

_SLACK = 1e-3  # How far a stored edge may lie from the number that it stands for.
_HAS_UNIT = re.compile(r"[kMGT]eV|\bfm\b|(?i:\b[kmgt]ev\b)")
_NAMES_A_COUNT = re.compile(r"(?i)mult|tracks|trk|hits|(?<![a-z])h?n_?(ch|part|coll|imf|lcp|c\b)")
_LARGEST_COUNT = 1e9
_FEWEST_FILLED = 6  # Fewer filled bins show no pattern.
_WELL_FILLED = 8  # Between bins with this many events, an empty one is no accident.
_SMOOTHER = 0.6  # One reading is clearly smoother than another below this ratio of roughness.


def to_histogram(
    bins: Bins, observables: Sequence[str], truth: str | None, events: float | None
) -> Histogram:
    """Contents over the chosen axes, summed over any others."""
    bins = as_counts(_trim_flows(bins), events)
    names, aliases = _axis_names(bins)
    axes, b_axes = _choose_axes(bins, observables, None if bins.with_truth else truth)
    spectrum, notes = _trim_flows(_project(bins, axes)), list(bins.notes)
    with_b = _project(bins, axes + b_axes) if b_axes else None
    if bins.with_truth is not None:
        with_b = _with_b_last(as_counts(_trim_flows(bins.with_truth), None), spectrum)
    with_b = with_b and _rebin_truth(spectrum.edges, _trim_flows(with_b))

    integer = []
    for k, axis in enumerate(axes):
        counted = _integer_bins(_project(spectrum, [k]), names[axis], notes)
        integer.append(counted is not None)
        if counted:
            spectrum = _rebin(spectrum, k, *counted)
            with_b = with_b and _rebin(with_b, k, *counted)
    others = aliases | {name: axis for axis, name in enumerate(names)}
    return Histogram(
        names=tuple(observables or (names[axis] for axis in axes)),
        edges=spectrum.edges,
        integer=tuple(integer),
        contents=spectrum.values,
        variances=spectrum.variances,
        truth=(with_b.edges[-1], with_b.values) if with_b else None,
        notes=notes,
        aliases={name: axes.index(axis) for name, axis in others.items() if axis in axes},
    )


def _axis_names(bins: Bins) -> tuple[list[str], dict[str, int]]:
    """Each axis's title without its unit and TeX, and what else a user might call it."""
    letters = "xyzw" if len(bins.names) <= 4 else [f"x{k}" for k in range(len(bins.names))]
    names = [re.sub(r"[{}$\\#]", "", without_unit(title)).strip() for title in bins.names]
    aliases = dict(zip(letters, range(len(names)), strict=False))
    aliases |= {title: k for k, title in enumerate(bins.names) if title}
    if len(names) == 1 and bins.object_name:
        names, aliases = [names[0] or bins.object_name], aliases | {bins.object_name: 0}
    # An axis with no name of its own goes by its letter.
    return [n if n and names.count(n) == 1 else letters[k] for k, n in enumerate(names)], aliases


def _choose_axes(
    bins: Bins, observables: Sequence[str], truth: str | None
) -> tuple[list[int], list[int]]:
    """Those of the observables, and that of the truth if there is one."""
    names, aliases = _axis_names(bins)
    if truth and (len(names) == 1 or not matches(truth, [*names, *aliases])):
        raise InputError(f"--truth {truth}: {bins.label} has only the axes {listing(names)}")
    b_axes = [position(truth, names, aliases)] if truth else []
    axes = [k for k in range(len(names)) if k not in b_axes]
    unknown = [name for name in observables if not matches(name, [*names, *aliases])]
    if unknown and not len(unknown) == len(observables) == len(axes):  # Else they label the axes.
        raise InputError(f"{bins.label} has no axis {unknown[0]!r}: it has {listing(names)}")
    if observables and not unknown:
        axes = [position(name, names, aliases) for name in observables]
    if len({*axes, *b_axes}) < len(axes + b_axes):
        raise InputError("an axis is named twice among the observables and the truth")
    for axis in axes:
        if plain(names[axis]) in ("b", "impactparameter") and not observables:
            raise InputError(
                f"{bins.label} has b, which is no observable: add --truth {names[axis]}"
            )
    return axes, b_axes


def _trim_flows(bins: Bins) -> Bins:
    """Without the under- and overflows that are empty."""
    kept = []
    for k, edges in enumerate(bins.edges):
        under, over = (np.isinf(edges[i]) and not bins.values.take(i, k).any() for i in (0, -1))
        kept.append(slice(1 if under else None, -1 if over else None))
    inner = (edges[part] for edges, part in zip(bins.edges, kept, strict=True))
    return bins.regridded(inner, lambda array: array[*kept])


def _project(bins: Bins, axes: Sequence[int]) -> Bins:
    fewer = bins.regridded((bins.edges[k] for k in axes), lambda array: summed(array, axes))
    return replace(fewer, names=tuple(bins.names[k] for k in axes))


def _rebin(bins: Bins, axis: int, points: Floats, edges: Floats) -> Bins:
    """Each old bin on `axis` goes to the new one that holds its point."""
    index = (np.searchsorted(edges, points, side="right") - 1).clip(0, len(edges) - 2)

    def gather(array: Floats) -> Floats:
        result = np.zeros((len(edges) - 1, *np.delete(array.shape, axis)))
        np.add.at(result, index, np.moveaxis(array, axis, 0))
        return np.ascontiguousarray(np.moveaxis(result, 0, axis))

    return bins.regridded((*bins.edges[:axis], edges, *bins.edges[axis + 1 :]), gather)


def _with_b_last(with_b: Bins, spectrum: Bins) -> Bins:
    """Of another histogram's axes, b is the one that the spectrum lacks: by title, or by mean."""
    count, label = len(spectrum.edges), with_b.label
    if len(with_b.edges) != count + 1:
        raise InputError(f"--truth needs a histogram of the observables and b: {label} is not")

    def means(bins: Bins) -> list[float]:
        along = [(finite_edges(bins.edges[k]), summed(bins.values, [k])) for k in range(count)]
        return [np.average(centres_of(edges), weights=values) for edges, values in along]

    axes = range(count + 1)
    choices = [_project(with_b, [*axes[:b], *axes[b + 1 :], b]) for b in axes]
    by_title = [x for x in choices if all(spectrum.names) and x.names[:-1] == spectrum.names]
    if fitting := by_title or [x for x in choices if np.allclose(means(x), means(spectrum), 0.05)]:
        return fitting[0]
    raise InputError(f"--truth: no axis of {label} shows the spectrum of {spectrum.label}")


def _rebin_truth(edges: Sequence[Floats], with_b: Bins) -> Bins:
    """The histogram of true b, in the spectrum's bins."""
    if not np.isfinite(with_b.edges[-1]).all() or with_b.edges[-1][0] < 0:
        raise InputError(f"--truth: b in {with_b.label} is negative, or overflows its axis")
    for axis, wanted in enumerate(edges):
        own = with_b.edges[axis][np.isfinite(with_b.edges[axis])]
        inside = wanted[(wanted > own[0]) & (wanted < own[-1])]
        if not is_whole(np.interp(inside, own, np.arange(len(own))), 0.01):
            raise InputError(f"--truth: the bins of {with_b.label} straddle those of the spectrum")
        points = centres_of(with_b.edges[axis]).clip(own[0] - _SLACK, own[-1] + _SLACK)
        with_b = _rebin(with_b, axis, points, wanted)
    return with_b


def _integer_bins(spectrum: Bins, name: str, notes: list[str]) -> tuple[Floats, Floats] | None:
    """A point for each bin of one axis, and new edges to sort them by; None if it is no count."""
    with_flows = spectrum.edges[0]
    finite = np.isfinite(with_flows)
    edges, values = with_flows[finite], spectrum.values[finite[1:] & finite[:-1]]
    if _HAS_UNIT.search(spectrum.names[0]) or np.abs(edges).max() > _LARGEST_COUNT:
        return None
    narrowest, half_integers = np.diff(edges).min(), _first_integers(with_flows) - 0.5
    if narrowest > 0.5 and is_whole(edges + 0.5, _SLACK):  # It is booked as we would.
        return half_integers[:-1], half_integers
    if is_whole(edges, _SLACK) and round(narrowest) == 1:
        notes.append(f"{name} is read as a count: the bin [n, n + 1) holds n.")
        if len(holes := _holes(spectrum)):
            notes.append(f"{len(holes)} empty bin(s) amid full ones are joined to the bin below.")
        return half_integers[:-1], np.delete(half_integers, holes)
    if np.count_nonzero(values) < _FEWEST_FILLED:
        return None
    if narrowest < 1 and _is_comb(edges, values):
        notes.append(f"{name} is read as a count, since only bins around integers are filled.")
        nearest = np.round(centres_of(with_flows))
        return nearest, np.unique(np.r_[nearest - 0.5, nearest + 0.5, half_integers[~finite]])
    if narrowest >= 0.9 and (reason := _why_counted(name, edges, values)):
        notes.append(f"{name} is read as a count{reason}.")
        return half_integers[:-1], np.unique(half_integers)
    return None


def _why_counted(name: str, edges: Floats, values: Floats) -> str | None:
    """For bins that hold unequal numbers of integers, and so make a count's spectrum jagged."""
    integers, widths = np.diff(_first_integers(edges)), np.diff(edges)
    if np.any(values[integers == 0]):
        return None

    def roughness(sizes: Floats) -> float:
        """Of the contents per size. Fourth differences all but vanish on a smooth curve."""
        return np.abs(np.diff(values[integers > 0] / sizes[integers > 0], 4)).sum()

    if roughness(integers) < _SMOOTHER * roughness(widths):
        return ", since bins with one more integer are fuller"
    if roughness(widths) < _SMOOTHER * roughness(integers):
        return None
    # The contents do not tell. A corrected multiplicity is continuous.
    is_named = _NAMES_A_COUNT.search(name) and "corr" not in name.lower()
    has_unit_bins = np.allclose(widths, 1, atol=0.01)
    return ": each bin holds the integers that lie in it" if is_named or has_unit_bins else None


def _first_integers(edges: Floats) -> Floats:
    """The least integer at or above each edge. An edge of 1.001 may really mean just that."""
    finite = np.nan_to_num(edges, posinf=0, neginf=0)
    return np.ceil(edges - (_SLACK if is_whole(finite, _SLACK) else 1e-6 * np.abs(finite) + 1e-9))


def _holes(spectrum: Bins) -> NDArray[np.intp]:
    """Empty bins after a spike: boost-histogram now and then rounds a value into the bin below."""
    values, variances = spectrum.values, spectrum.variances
    if variances is None:
        return np.zeros(0, int)
    events = np.divide(values**2, variances, out=0 * values, where=values > 0)
    before, doubled, hole, after = events[:-3], events[1:-2], events[2:-1], events[3:]
    is_spike = (after >= _WELL_FILLED) & (doubled > np.maximum(before, after))
    return 2 + np.flatnonzero(is_spike & (hole == 0))


def _is_comb(edges: Floats, values: Floats) -> bool:
    """Whether each filled bin touches an integer of its own, with several empty bins between."""
    filled = np.flatnonzero(values)
    touches_integer = np.floor(edges[1:] + _SLACK) >= np.ceil(edges[:-1] - _SLACK)
    integers = np.unique(np.round(centres_of(edges)[filled]))
    empty = filled[-1] - filled[0] + 1 - len(filled)
    return bool(touches_integer[filled].all() and len(integers) == len(filled) and empty >= 5)
