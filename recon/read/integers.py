"""Spectra of counts, such as multiplicities: the integers that each bin really holds.

Multiplicities are booked on [n, n + 1), centred on n, or in bins that ignore the integers. All
come out with edges at half-integers, so that the booking cannot move a class.
"""

import re

import numpy as np
from numpy.typing import NDArray

from impaqmd.recon.read.bins import Bins, Floats, centres_of, is_whole

SLACK = 1e-3  # How far a stored edge may lie from the number that it stands for.
_HAS_UNIT = re.compile(r"[kMGT]eV|\bfm\b|(?i:\b[kmgt]ev\b)")
_NAMES_A_COUNT = re.compile(r"(?i)mult|tracks|trk|hits|(?<![a-z])h?n_?(ch|part|coll|imf|lcp|c\b)")
_LARGEST_COUNT = 1e9
_FEWEST_FILLED = 6  # Fewer filled bins show no pattern.
_WELL_FILLED = 8  # Between bins with this many events, an empty one is no accident.
_SMOOTHER = 0.6  # One reading is clearly smoother than another below this ratio of roughness.


def integer_bins(spectrum: Bins, name: str, notes: list[str]) -> tuple[Floats, Floats] | None:
    """A point for each bin of one axis, and new edges to sort them by; None if it is no count."""
    with_flows = spectrum.edges[0]
    finite = np.isfinite(with_flows)
    edges, values = with_flows[finite], spectrum.values[finite[1:] & finite[:-1]]
    if _HAS_UNIT.search(spectrum.names[0]) or np.abs(edges).max() > _LARGEST_COUNT:
        return None
    narrowest, half_integers = np.diff(edges).min(), _first_integers(with_flows) - 0.5
    if narrowest > 0.5 and is_whole(edges + 0.5, SLACK):  # It is booked as we would.
        return half_integers[:-1], half_integers
    if is_whole(edges, SLACK) and round(narrowest) == 1:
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
    return np.ceil(edges - (SLACK if is_whole(finite, SLACK) else 1e-6 * np.abs(finite) + 1e-9))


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
    touches_integer = np.floor(edges[1:] + SLACK) >= np.ceil(edges[:-1] - SLACK)
    integers = np.unique(np.round(centres_of(edges)[filled]))
    empty = filled[-1] - filled[0] + 1 - len(filled)
    return bool(touches_integer[filled].all() and len(integers) == len(filled) and empty >= 5)
