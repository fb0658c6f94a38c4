"""Whether bins hold counts, shares or densities, and how well each is known."""

import re
from dataclasses import replace
from functools import reduce

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.names import plain, without_unit
from impaqmd.recon.read.bins import Bins, Floats, are_counts, is_normalised

_DENSITY = re.compile(r"dens|pdf|d(n|p|sigma|\u03c3)\w*\)?/d|^dnd|/\(?[kmgt]ev|ev\^?1")
_COUNTS = re.compile(r"(n|bin)?(counts?|entries|share|fraction|freq|frequency|proportion|sumw)")
_EITHER = re.compile(r"(n|bin)?(events|evts?|contents?|yield|probability|prob|percent)")


def bare_name(title: str) -> str:
    return plain(without_unit(title))


def names_contents(title: str) -> bool:
    """Whether a column of this name would hold bin contents."""
    return named_as(title) is not None or bool(_EITHER.fullmatch(bare_name(title)))


def named_as(title: str) -> str | None:
    """Whether the title says "counts" or "density", if it says either."""
    if _DENSITY.search(plain(title)):
        return "density"
    return "counts" if _COUNTS.fullmatch(bare_name(title)) else None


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

    volume = reduce(np.multiply.outer, map(_bin_widths, bins.edges))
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
    if not np.isfinite(values.sum() ** 2):
        raise InputError(f"{bins.label} has contents too large to be numbers of events")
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
        notes.append(
            f"{lacking.sum()} filled bin(s) have no error, and get the others' typical one."
        )
    return replace(bins, values=values, variances=variances, contents="counts", notes=notes)


def _bin_widths(edges: Floats) -> Floats:
    """An overflow has the width of its neighbour, as in ROOT."""
    widths = np.diff(edges)
    finite = np.flatnonzero(np.isfinite(widths))
    return widths[np.arange(len(widths)).clip(finite[0], finite[-1])]


def _infer_contents(bins: Bins, volume: Floats) -> str:
    """What the numbers, or else their name, prove them to be."""
    values, named = bins.values, named_as(bins.title)
    if are_counts(values) and named != "density":
        return "counts"
    if are_counts(values * volume):
        return "density"
    if volume.max() < 1.01 * volume.min():  # In even bins the two differ by a constant alone.
        return "counts"
    as_shares, as_density = is_normalised(values), is_normalised(values * volume)
    by_sum = None if as_shares == as_density else "counts" if as_shares else "density"
    if len(readings := set(filter(None, [by_sum, named]))) == 1:  # One speaks, or both agree.
        return readings.pop()
    raise InputError(
        f"{bins.label} has uneven bins, and does not say whether their values are divided by "
        "their widths: add --contents density if they are, or --contents counts"
    )
