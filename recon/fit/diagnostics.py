"""The numbers behind the report's pictures of the fit, so that a stored result can redraw them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import ndtr

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import histogram
from impaqmd.recon.fit.ensemble import Ensemble
from impaqmd.recon.kernel.families import cumulative
from impaqmd.recon.kernel.geometry import node_weights
from impaqmd.recon.kernel.kernel import from_regressions
from impaqmd.recon.spectrum.measured import MeasuredSpectrum
from impaqmd.report import Printable

_PLANE_BINS = 70  # Of each observable, in the picture of the first two.


@dataclass(frozen=True, kw_only=True)
class FitSummary:
    """One of the fits that were tried."""

    kernel: str
    degrees: Sequence[int]
    parameters: int
    chi2_reduced: float | None
    converged: bool
    accepted: bool
    preferred: bool


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Diagnostics(Printable):
    """The spectrum beside the preferred fit, and the spread of the acceptable kernels."""

    stored_compactly: ClassVar[bool] = True
    edges: Array  # Of bins of the first observable, from the central side.
    contents: Array
    errors: Array
    expected: Array  # NaN in the bins that are not fitted.
    cell_centres: Array  # Shape (cells, observables), for the fitted cells.
    cell_residuals: Array  # data / fit - 1 in each.
    mean_range: Array  # Shape (2, nodes, observables): lowest and highest of the acceptable fits.
    covariance_range: Array
    reach: float  # The centrality up to which the spectrum was fitted.
    plane_x: Array | None = None  # Edges in the first two observables, the events, and Eq. 9.
    plane_y: Array | None = None
    plane_contents: Array | None = None
    plane_expected: Array | None = None


def summarise_fits(ensemble: Ensemble) -> list[FitSummary]:
    """Every fit that was tried, simplest first."""
    summaries, counted = [], ensemble.window.sample.counted
    for fit in ensemble.fits:
        family, curves = fit.likelihood.family, fit.likelihood.curves
        summary = FitSummary(
            kernel=f"{family}, saturating" if curves.saturating else family,
            degrees=(curves.degrees[0], max(curves.column_degrees[curves.size :])),
            parameters=len(fit.parameters),
            chi2_reduced=fit.goodness.chi2_reduced if counted and np.isfinite(fit.cost) else None,
            converged=fit.converged,
            accepted=fit in ensemble.accepted,
            preferred=fit is ensemble.preferred,
        )
        summaries.append(summary)
    return sorted(summaries, key=lambda summary: (summary.kernel, summary.degrees))


def diagnose(ensemble: Ensemble) -> Diagnostics:
    fit, sample = ensemble.preferred, ensemble.window.sample
    spectrum, expected = fit.likelihood.spectrum, fit.goodness.expected
    cells, fitted = spectrum.cells, slice(int(spectrum.limited), -1 if spectrum.pooled else None)
    kernels = [from_regressions(x.regressions, len(sample.names)) for x in ensemble.members]
    means, covariances = map(np.array, zip(*kernels, strict=True))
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
    """The spectrum's fields, for a fit that expects these contents between `inner` narrow bins."""
    # The parts that are not fitted are shown in bins as wide as the fitted ones.
    size, step = sample.axes[0].size, max(int(np.median(np.diff(inner))), 1)
    before, after = np.arange(0, inner[0], step), np.arange(inner[-1] + step, size, step)
    bounds = np.unique(np.concatenate([before, inner, after, [size]]))
    by_bin = np.full(len(bounds) - 1, np.nan)
    by_bin[len(before) : len(before) + len(inner) - 1] = expected
    errors = np.sqrt(np.add.reduceat(sample.spectrum_variances, bounds[:-1]))
    return {
        "edges": sample.edges[bounds],
        "contents": np.add.reduceat(sample.spectrum, bounds[:-1]),
        "errors": errors if sample.counted else np.zeros_like(errors),
        "expected": by_bin,
    }


def _plane(ensemble: Ensemble) -> dict[str, Array]:
    """The fields that show the first two observables."""
    fit, sample = ensemble.preferred, ensemble.window.sample
    (x, i), (y, j) = _wide_bins(sample, 0), _wide_bins(sample, 1)
    contents = histogram((i, j), (len(x) - 1, len(y) - 1), sample.weights)
    size, regressions = len(sample.names), fit.regressions
    below = cumulative(fit.likelihood.family, x, regressions[0], np.exp(regressions[size]))
    slope, middles = regressions[2 * size], (x[1:, None] + x[:-1, None]) / 2
    centre = regressions[1] + slope * (middles - regressions[0])
    width = np.sqrt(np.exp(regressions[size + 1]) + (slope * np.diff(x)[:, None]) ** 2 / 12)
    second = np.diff(ndtr((y[:, None, None] - centre) / width), axis=0)
    collisions = ensemble.window.total * node_weights(regressions.shape[1])
    expected = np.einsum("xn,yxn,n->xy", np.diff(below, axis=0), second, collisions)
    return {"plane_x": x, "plane_y": y, "plane_contents": contents, "plane_expected": expected}


def _wide_bins(sample: MeasuredSpectrum, k: int) -> tuple[Array, Array]:
    """Rising edges of wider bins of observable k, and each point's bin."""
    axis, index = sample.axes[k], sample.indices[k]
    step = -(-axis.size // _PLANE_BINS)
    index = axis.outward_index(index) if k == 0 else index
    return np.append(axis.edges[:-1:step], axis.edges[-1]), index // step
