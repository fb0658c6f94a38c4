"""The numbers behind the report's pictures of the fit, so that a stored result can redraw them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from impaqmd.recon.base.arrays import Array, tally
from impaqmd.recon.fit.ensemble import Ensemble
from impaqmd.recon.kernel.families import cumulative
from impaqmd.recon.kernel.geometry import node_weights
from impaqmd.recon.kernel.kernel import from_regressions
from impaqmd.recon.spectrum.measured import MeasuredSpectrum
from impaqmd.report import Report

_PLANE_BINS = 70


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Diagnostics(Report):
    """The spectrum beside the preferred fit, and the spread of the acceptable kernels."""

    edges: Array
    """Of bins of the first observable, from the central side."""
    contents: Array
    errors: Array
    expected: Array
    """NaN in the bins that are not fitted."""
    cell_centres: Array
    """Shape (cells, observables), for the fitted cells."""
    cell_residuals: Array
    """data / fit - 1 in each."""
    mean_range: Array
    """Shape (2, nodes, observables): the lowest and highest over the acceptable fits."""
    covariance_range: Array
    reach: float
    """The centrality up to which the spectrum was fitted."""
    plane_x: Array | None = None
    """With several observables: edges in the first two, the events, and Eq. 9 there."""
    plane_y: Array | None = None
    plane_contents: Array | None = None
    plane_expected: Array | None = None


def diagnose(ensemble: Ensemble) -> Diagnostics:
    """Collect what the figures of the fit need."""
    fit, sample = ensemble.preferred, ensemble.window.sample
    spectrum = fit.likelihood.spectrum
    cells, fitted = spectrum.cells, slice(int(spectrum.limited), -1 if spectrum.pooled else None)
    expected = fit.beside_data[:, 1]
    kernels = [
        from_regressions(member.regressions, len(sample.names)) for member in ensemble.members
    ]
    means, covariances = (np.array(part) for part in zip(*kernels, strict=True))
    return Diagnostics(
        **shown_spectrum(sample, cells.bounds[fitted], cells.by_bin(expected)[fitted]),
        cell_centres=cells.centre[fitted],
        cell_residuals=cells.contents[fitted] / expected[fitted] - 1,
        mean_range=np.array([means.min(axis=0), means.max(axis=0)]),
        covariance_range=np.array([covariances.min(axis=0), covariances.max(axis=0)]),
        reach=fit.likelihood.curves.reach,
        **(_plane(ensemble) if len(sample.names) > 1 else {}),
    )


def shown_spectrum(sample: MeasuredSpectrum, inner: Array, expected: Array) -> dict[str, Array]:
    """The first four fields, for a fit that has these contents between the `inner` narrow bins."""
    # The parts that are not fitted are shown in bins as wide as the fitted ones.
    size, step = sample.axes[0].size, max(int(np.median(np.diff(inner))), 1)
    before, after = np.arange(0, inner[0], step), np.arange(inner[-1] + step, size, step)
    bounds = np.unique(np.concatenate([before, inner, after, [size]]))
    by_bin = np.full(len(bounds) - 1, np.nan)
    by_bin[len(before) : len(before) + len(inner) - 1] = expected
    variances = tally(sample.indices[:1], (size,), sample.variances)
    return {
        "edges": sample.edges[bounds],
        "contents": np.add.reduceat(sample.spectrum, bounds[:-1]),
        "errors": np.sqrt(np.add.reduceat(variances, bounds[:-1])) * sample.counted,
        "expected": by_bin,
    }


def _plane(ensemble: Ensemble) -> dict[str, Array]:
    fit, sample = ensemble.preferred, ensemble.window.sample
    (x, i), (y, j) = _coarse(sample, 0), _coarse(sample, 1)
    contents = tally((i, j), (len(x) - 1, len(y) - 1), sample.weights)
    size, regressions = len(sample.names), fit.regressions
    first = np.diff(
        cumulative(fit.likelihood.family, x, regressions[0], np.exp(regressions[size])), axis=0
    )
    slope, middles = regressions[2 * size], (x[1:, None] + x[:-1, None]) / 2
    centre = regressions[1] + slope * (middles - regressions[0])
    width = np.sqrt(np.exp(regressions[size + 1]) + (slope * np.diff(x)[:, None]) ** 2 / 12)
    second = np.diff(ndtr((y[:, None, None] - centre) / width), axis=0)
    expected = np.einsum("xn,yxn,n->xy", first, second, node_weights(regressions.shape[1]))
    expected *= ensemble.window.total
    return {"plane_x": x, "plane_y": y, "plane_contents": contents, "plane_expected": expected}


def _coarse(sample: MeasuredSpectrum, k: int) -> tuple[Array, Array]:
    """Rising edges of wider bins of observable k, and each point's bin."""
    axis, index = sample.axes[k], sample.indices[k]
    step = -(-axis.size // _PLANE_BINS)
    index = axis.size - 1 - index if k == 0 and not axis.rising else index
    return np.append(axis.edges[:-1:step], axis.edges[-1]), index // step
