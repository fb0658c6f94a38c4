"""What the axes of binned data mean: which are observables, and which is b."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.names import listing, matches, plain, without_unit
from impaqmd.recon.read.bins import Bins, Floats, centres_of, is_whole
from impaqmd.recon.read.contents import as_counts
from impaqmd.recon.read.data import Histogram, position, summed
from impaqmd.recon.read.integers import SLACK, integer_bins


def to_histogram(
    bins: Bins, observables: Sequence[str], truth: str | None, events: float | None
) -> Histogram:
    """Contents over the chosen axes, summed over any others."""
    bins = as_counts(_trim_flows(bins), events)
    names, aliases = _axis_names(bins)
    b_axis = None
    if truth is not None and bins.with_truth is None:
        if len(names) == 1 or not matches(truth, [*names, *aliases]):
            raise InputError(f"--truth {truth}: {bins.label} has only the axes {listing(names)}")
        b_axis = position(truth, names, aliases)
    axes = _choose_axes(bins.label, observables, names, aliases, b_axis)
    spectrum, notes = _trim_flows(_project(bins, axes)), list(bins.notes)
    with_b = None
    if b_axis is not None:
        with_b = _project(bins, [*axes, b_axis])
    elif bins.with_truth is not None:
        with_b = _with_b_last(as_counts(_trim_flows(bins.with_truth), None), spectrum)
    with_b = with_b and _rebin_truth(spectrum.edges, _trim_flows(with_b))

    integer = []
    for k, axis in enumerate(axes):
        counted = integer_bins(_project(spectrum, [k]), names[axis], notes)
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
    label: str,
    observables: Sequence[str],
    names: list[str],
    aliases: dict[str, int],
    b_axis: int | None,
) -> list[int]:
    free = [k for k in range(len(names)) if k != b_axis]
    is_axis = [bool(matches(name, [*names, *aliases])) for name in observables]
    if observables and all(is_axis):
        axes = [position(name, names, aliases) for name in observables]
    elif not any(is_axis) and len(observables) in (0, len(free)):  # They name the axes in order.
        axes = free
    else:
        name = observables[is_axis.index(False)]
        raise InputError(f"{label} has no axis {name!r}: it has {listing(names)}")
    if len(set(axes)) < len(axes) or b_axis in axes:
        raise InputError("an axis is named twice among the observables and the truth")
    for axis in axes:
        if plain(names[axis]) in ("b", "impactparameter") and not observables:
            raise InputError(
                f"{label} has the impact parameter as an axis, and that is no observable: "
                f"add --truth {names[axis]}, or choose the axes with --observables"
            )
    return axes


def _trim_flows(bins: Bins) -> Bins:
    """Without the under- and overflows that are empty."""
    kept = []
    for k, edges in enumerate(bins.edges):
        under, over = (np.isinf(edges[i]) and not bins.values.take(i, k).any() for i in (0, -1))
        kept.append(slice(1 if under else None, -1 if over else None))
    inner = (edges[part] for edges, part in zip(bins.edges, kept, strict=True))
    return bins.regridded(inner, lambda array: array[*kept])


def _project(bins: Bins, axes: Sequence[int]) -> Bins:
    """Summed over all but `axes`, which come in the order given."""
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
    count = len(spectrum.edges)
    if len(with_b.edges) != count + 1:
        raise InputError(
            f"--truth needs a histogram of the observables and b: {with_b.label} is not"
        )
    orders = [[*(k for k in range(count + 1) if k != b), b] for b in range(count + 1)]
    for order in orders:
        titles = [with_b.names[k] for k in order[:-1]]
        if all(titles) and titles == list(spectrum.names):
            return _project(with_b, order)
    for order in orders:
        turned = _project(with_b, order)
        if all(np.isclose(_mean(turned, k), _mean(spectrum, k), 0.05) for k in range(count)):
            return turned
    raise InputError(f"--truth: no axis of {with_b.label} shows the spectrum of {spectrum.label}")


def _mean(bins: Bins, axis: int) -> float:
    centres, values = centres_of(bins.edges[axis]), _project(bins, [axis]).values
    finite = np.isfinite(centres)
    return float(centres[finite] @ values[finite] / (values[finite].sum() or 1))


def _rebin_truth(edges: Sequence[Floats], with_b: Bins) -> Bins:
    """The histogram of true b, in the spectrum's bins."""
    if not np.isfinite(with_b.edges[-1]).all() or with_b.edges[-1][0] < 0:
        raise InputError(f"--truth: b in {with_b.label} is negative, or overflows its axis")
    for axis, wanted in enumerate(edges):
        own = with_b.edges[axis][np.isfinite(with_b.edges[axis])]
        inside = wanted[(wanted > own[0]) & (wanted < own[-1])]
        if not is_whole(np.interp(inside, own, np.arange(len(own))), 0.01):
            raise InputError(f"--truth: the bins of {with_b.label} straddle those of the spectrum")
        points = centres_of(with_b.edges[axis]).clip(own[0] - SLACK, own[-1] + SLACK)
        with_b = _rebin(with_b, axis, points, wanted)
    return with_b
