"""Values such as -999 or 65535, which stand for a measurement that is missing."""

from dataclasses import replace

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Options
from impaqmd.recon.read.data import Events, Histogram, summed
from impaqmd.recon.spectrum.measured import finite_edges

_LOOKED_AT = 200_000
_FEWEST, _FEWEST_LEVELS, _LEAST_SHARE = 4, 8, 1e-3
"""A marker comes so many times, in an observable of so many values. In a histogram, whose sparse
tail is isolated too, it holds this share of the events. By hand."""
_GAP, _ZERO_GAP, _STEPS = 0.15, 0.5, 4
"""A marker lies this share of the bulk's range from all other values, and so many usual steps. Zero
is a natural value, and must lie further. By hand."""
_MOST_MARKED = 0.015
"""Even if all of so large a share are peripheral, leaving them out moves every b by under 0.8%."""


def without_markers(data: Events | Histogram, options: Options, rising: bool) -> Events | Histogram:
    """The data less a few marked events. Many are refused: they may be part of the 100%."""
    for k, name in enumerate(data.names):
        if isinstance(data, Events):
            weights, columns = data.weights, list(data.values.T)
            some = columns[k][:: len(columns[k]) // _LOOKED_AT + 1]
            found = markers_among(*np.unique(some, return_counts=True))
        else:
            weights = data.contents
            centres = [(edges[1:] + edges[:-1]) / 2 for edges in map(finite_edges, data.edges)]
            columns = list(np.meshgrid(*centres, indexing="ij", copy=False))
            filled = summed(weights, [k])
            alone = np.convolve(filled > 0, [1, 0, 1])[1:-1] == 0
            alone |= data.integer[k] & (centres[k] < 0)
            counts = _FEWEST * (alone & (filled > _LEAST_SHARE * filled.sum()))
            found = markers_among(centres[k][filled > 0], counts[filled > 0])
        if not len(found):
            continue
        marked, sign = np.isin(columns[k], found), 1 if rising else -1
        inside = np.ones(marked.shape, bool)
        for limit, side in (options.threshold, sign), (options.upper, -sign):
            inside &= limit is None or side * columns[0] <= side * limit
        share = np.average(marked & inside, weights=weights)
        listed = " or ".join(f"{value:.10g}" for value in found)
        said = f"{name} is {listed}, far from all its other values, in"
        if share > _MOST_MARKED:
            raise InputError(
                f"{said} {share:.1%} of the events. If that marks values lost at random, leave "
                f'them out, as with --select "{name} != {found[0]:.10g}". If those events are '
                "peripheral or empty, give --threshold with its --anchor"
            )
        note = f"{said} {np.average(marked, weights=weights):.2%} of the events. They are left out."
        if isinstance(data, Events):
            data = data.rows(~marked, note)
        else:
            variances = None if data.variances is None else data.variances * ~marked
            data = replace(
                data,
                contents=data.contents * ~marked,
                variances=variances,
                notes=[*data.notes, note],
            )
    return data


def markers_among(levels: Array, counts: Array) -> Array:
    """Of rising values, those that are repeated and isolated, or the one negative whole number."""
    if len(levels) < _FEWEST_LEVELS:
        return levels[:0]
    bulk = np.ptp(np.quantile(levels, [0.2, 0.8], method="nearest"))
    gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
    reach = np.maximum(np.where(levels == 0, _ZERO_GAP, _GAP) * bulk, _STEPS * np.median(gaps))
    marked = np.minimum(gaps[1:], gaps[:-1]) > reach
    negative = (levels < 0) & ~marked
    if negative.sum() == 1:
        marked |= negative & (levels == np.rint(levels))
    return levels[marked & (counts >= _FEWEST)]
