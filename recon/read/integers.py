"""Spectra of counts, such as multiplicities: the integers that each bin really holds.

Multiplicities are booked on [n, n + 1), centred on n, or in bins that ignore the integers. All
come out with edges at half-integers, so that the booking cannot move a class.
"""

import re

import numpy as np
from numpy.typing import NDArray

from impaqmd.recon.read.bins import Bins, Floats, is_whole

SLACK = 1e-3  # How far a stored edge may lie from the number that it stands for.
_DIMENSIONED = re.compile(r"[kMGT]eV|\bfm\b|(?i:\b[kmgt]ev\b)")
COUNTED = re.compile(r"(?i)mult|tracks|trk|hits|(?<![a-z])h?n_?(ch|part|coll|imf|lcp|c\b)")
_WELL_FILLED = 8  # Between bins with this many events, an empty one is no accident.


def integer_bins(line: Bins, name: str, notes: list[str]) -> tuple[Floats, Floats] | None:
    """A point for each bin of a spectrum, and new edges to sort them by; None if it is no count."""
    finite = np.isfinite(line.edges[0])
    edges, values = line.edges[0][finite], line.values[finite[1:] & finite[:-1]]
    if _DIMENSIONED.search(line.names[0]) or np.abs(edges).max() > 1e9:
        return None
    narrowest, moved = np.diff(edges).min(), _first_integers(line.edges[0]) - 0.5
    if narrowest > 0.5 and is_whole(edges + 0.5, SLACK):
        return moved[:-1], moved
    if is_whole(edges, SLACK) and round(narrowest) == 1:
        notes.append(f"{name} is read as a count: the bin [n, n + 1) holds n.")
        holes = _holes(line)
        if len(holes):
            notes.append(f"{len(holes)} empty bin(s) amid full ones are joined to the bin below.")
        return moved[:-1], np.delete(moved, holes)
    if np.count_nonzero(values) < 6:
        return None
    if narrowest < 1 and _is_comb(edges, values):
        nearest = np.round((line.edges[0][1:] + line.edges[0][:-1]) / 2)
        ends = np.r_[nearest - 0.5, nearest + 0.5, moved[~finite]]
        notes.append(f"{name} is read as a count, since only bins around integers are filled.")
        return nearest, np.unique(ends)
    integers = np.diff(_first_integers(edges))
    if np.any(values[integers == 0]) or narrowest < 0.9:
        return None
    per_integer, per_width = (
        np.abs(np.diff((values / size.clip(0.1))[integers > 0], 4)).sum()
        for size in (integers, np.diff(edges))
    )
    # A corrected multiplicity is continuous, and only the contents can tell.
    expected = COUNTED.search(name) and "corr" not in name.lower()
    if per_integer < 0.6 * per_width:
        notes.append(f"{name} is read as a count, since bins with one more integer are fuller.")
    elif per_width >= 0.6 * per_integer and (expected or np.allclose(np.diff(edges), 1, atol=0.01)):
        notes.append(f"{name} is read as a count: each bin holds the integers that lie in it.")
    else:
        return None
    return moved[:-1], np.unique(moved)


def _first_integers(edges: Floats) -> Floats:
    """The least integer at or above each edge. An edge of 1.001 may really mean just that."""
    finite = np.nan_to_num(edges, posinf=0, neginf=0)
    return np.ceil(edges - (SLACK if is_whole(finite, SLACK) else 1e-6 * np.abs(finite) + 1e-9))


def _holes(line: Bins) -> NDArray[np.intp]:
    """Rounding puts a value on an edge into the bin below: boost-histogram does so now and then."""
    if line.variances is None:
        return np.zeros(0, int)
    events = np.divide(line.values**2, line.variances, out=0 * line.values, where=line.values > 0)
    before, doubled, hole, after = events[:-3], events[1:-2], events[2:-1], events[3:]
    spike = (after >= _WELL_FILLED) & (doubled > np.maximum(before, after))
    return 2 + np.flatnonzero(spike & (hole == 0))


def _is_comb(edges: Floats, values: Floats) -> bool:
    """Whether the bins that touch no integer, of which there are several, are all empty."""
    filled = np.flatnonzero(values)
    touches = np.floor(edges[1:] + SLACK) >= np.ceil(edges[:-1] - SLACK)
    held = np.round((edges[filled] + edges[filled + 1]) / 2)
    empty = filled[-1] - filled[0] + 1 - len(filled)
    return bool(touches[filled].all() and empty >= 5 and len(np.unique(held)) == len(held))
