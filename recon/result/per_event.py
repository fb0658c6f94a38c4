"""A reconstruction applied to single events: the posterior of b under its kernel."""

from contextlib import suppress

import numpy as np
from threadpoolctl import threadpool_limits

from impaqmd.errors import InputError
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.likeness import Comparison
from impaqmd.recon.base.seen import other_origin
from impaqmd.recon.read.selection import Selection
from impaqmd.recon.response.blur import geometries
from impaqmd.recon.result.findings import Findings
from impaqmd.recon.result.rows import Rows, Stream
from impaqmd.recon.spectrum.normalisation import refuse_matched

_CURE = "give the units and gains of the fit, or reconstruct these data themselves"
_THINNING = 4
"""Quantiles are interpolated between every so many points of the table of b."""
_HALF_TRUST = 0.2
"""At this residual of the fit, the later observables count for half. By hand."""


def posterior_batches(result: Findings, rows: Rows) -> Stream:
    """Each event's b and class. Those in no class get no b."""
    classifier, source = result.usable_classifier(), rows.source
    refuse_matched(source.metadata)
    names = [source.find(name) for name in result.observables]
    seen = result.seen
    assert seen is not None
    rows.refuse("the reconstruction", other_origin(seen.origin, source.metadata), _CURE)
    # An observable that the stored sample lacks gets the value that the first one implies.
    size, known, mean = len(seen.columns), seen.columns.T, result.kernel.mean
    nearest = np.abs(known[:, :1] - mean[:, 0]).argmin(axis=1)
    estimate = _impact_parameters(result, np.c_[known, mean[nearest, size:]], rows.level)[0]
    estimate[~classifier.inside(known[:, 0])] = np.nan
    comparison = Comparison(seen, names[:size], estimate, threshold=classifier.threshold)
    # Events that the fit's own condition left out need not be like those that it saw.
    selection = None
    with suppress(KeyError, InputError):
        selection = Selection(result.options["select"], source)
    for batch in source.batches([*names, *(selection.names if selection else ())], rows.kept):
        values = np.column_stack([source.numbers(batch, name) for name in names])
        with threadpool_limits(1):  # The matrices are small: threads gain nothing.
            labels = classifier.label(values, result.kernel)
            b = _impact_parameters(result, values, rows.level)
        b = np.where(labels >= 0, b, np.nan)
        met = selection.meets(batch) if selection else slice(None)
        if not (real := comparison.add(values[met, :size], b[0, met])).all():
            marked = np.arange(len(labels))[met][~real]
            labels[marked], b[:, marked] = -1, np.nan
        yield batch, b, labels
    rows.judge("the reconstruction", comparison, _CURE)


def _impact_parameters(result: Findings, values: Array, level: float) -> Array:
    """The posterior mean of b and the ends of its central interval: shape (3, events).

    The interval holds the blur's range too, by a three-point Gaussian rule.
    """
    kernel = result.kernel
    geometry, variants = geometries(result.normalisation.b_max, result.blur, result.edge)
    below = geometry.node_cumulatives(len(kernel.mean))
    means = np.trapezoid(1 - below, geometry.b).astype(np.float32)
    others = variants.get("blur", [geometry] * 2)
    below = (4 * below + sum(other.node_cumulatives(len(kernel.mean)) for other in others)) / 6
    below, b = below[:, ::_THINNING].astype(np.float32), geometry.b[::_THINNING]
    spread: Array | slice = slice(None)
    if values.shape[1] == 1:
        distinct, spread = np.unique(values[:, 0], return_inverse=True)
        values = distinct[:, None]
    parts = [np.empty((3, 0))]
    trust = 1 / (1 + (result.residual / _HALF_TRUST) ** 2)
    for posterior in kernel.posteriors(values, trust=trust):
        cumulative, rows = posterior @ below, np.arange(len(posterior))
        ends = []
        for share in ((1 - level) / 2, (1 + level) / 2):
            after = np.clip(np.argmax(cumulative >= min(share, 0.99999), axis=1), 1, len(b) - 1)
            low, high = cumulative[rows, after - 1], cumulative[rows, after]
            ends.append(b[after - 1] + b[1] * np.clip((share - low) / (high - low + 1e-12), 0, 1))
        parts.append(np.array([posterior @ means, *ends]))
    return np.concatenate(parts, axis=1).astype(np.float32)[:, spread]
