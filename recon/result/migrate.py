"""What results of earlier releases did not store, rebuilt from the numbers behind their figures."""

from dataclasses import replace

import numpy as np

from impaqmd.files.run import FOREIGN
from impaqmd.recon.quality import reference
from impaqmd.recon.result.percentiles import PercentileScale
from impaqmd.recon.result.prediction import seen_events
from impaqmd.recon.result.result import Result


def with_sample(result: Result) -> Result:
    """A result that lacks `seen` draws it from its picture of the first one or two observables."""
    if result.seen is not None or not result.is_usable():
        return result
    shown = result.diagnostics
    outward = -1 if shown.edges[0] > shown.edges[-1] else 1
    edges, contents = [shown.edges[::outward]], shown.contents[::outward]
    if not (shown.plane_x is None or shown.plane_y is None or shown.plane_contents is None):
        edges, contents = [shown.plane_x, shown.plane_y], shown.plane_contents
    cells = np.arange(contents.size)[::outward]
    chosen, weight = reference.choose_evenly_in_b(contents.ravel()[cells])
    bins = np.unravel_index(cells[chosen], contents.shape)
    columns = reference.spread_within_bins(edges, bins, result.kernel.integer)
    origin = reference.origin_of(FOREIGN, reference.SAMPLE_SIZE)
    return replace(result, seen=reference.rounded_sample(columns, weight, edges, origin))


def with_ranking(result: Result) -> Result:
    """A result that lacks `ranking` gets it from its picture of the spectrum, and its sample."""
    if result.ranking is not None or result.seen is None or not result.is_usable():
        return result
    scale = PercentileScale(
        classifier=result.usable_classifier(),
        classes=result.classes,
        kernel=result.kernel,
        normalisation=result.normalisation,
        bin_weights=np.divide,  # The weights that these results have always been given.
    )
    ranking = scale.ranking_of_bins(
        result.diagnostics.edges,
        result.diagnostics.contents,
        measured=result.diagnostics.contents,
        gains=np.ones(1),
        points=seen_events(result),
        weights=result.seen.weight,
    )
    return replace(result, ranking=ranking)
