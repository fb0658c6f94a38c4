"""The terms of the 95% bands on each class's mean b and width.

Each term has the shape (2: mean and width, classes), or a further first axis for down and up.
"""

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95, envelope
from impaqmd.recon.base.options import Options
from impaqmd.recon.classes.posterior import Acceptances, moments
from impaqmd.recon.classes.sorting import Sorting
from impaqmd.recon.fit.likelihood import KernelFit
from impaqmd.recon.kernel.blur import Variants
from impaqmd.recon.kernel.geometry import Geometry
from impaqmd.recon.spectrum.normalisation import Normalisation

METHOD_ERROR = 0.07
"""On the mean and the width, as a share of a class's smearing: what the bands need beyond their
other terms to hold 95% of generated means. scripts/measure_blur.py finds 0.05; raised by hand."""
_DERIVATIVE_STEP = 1e-3
"""Of the fit's parameters, in their standard errors: small enough for a linear response."""
_CORRELATION_ERROR = 0.2
"""The 95% error of the correlation between b and the fluctuations across the spectrum's ridge,
where the kernel fits exactly. By hand, with the closure study in view."""
_CORRELATION_ERROR_PER_RESIDUAL = 2
"""How that error grows with the fit's residual. Set likewise."""
_MOST_CORRELATION_ERROR = 0.6
"""Where it stops growing. Set likewise."""
_MOST_DOUBT = 0.45
"""An observable that may move a class's mean b by more than this share of its smearing is left out.
By hand, with the closure study's worst class known."""


def fit_range(acceptances: Acceptances, geometry: Geometry) -> Array:
    """The range over the acceptable fits. It is all of the paper's band."""
    by_fit = [moments(geometry, table) for table in acceptances.fits]
    return envelope(by_fit, moments(geometry, acceptances.mean))


def uncertainty_terms(
    acceptances: Acceptances,
    sorting: Sorting,
    fit: KernelFit,
    *,
    geometry: Geometry,
    variants: Variants,
    normalisation: Normalisation,
    sharp_widths: Array,
) -> dict[str, Array]:
    """Every source of uncertainty that we can size, by its name. `fit` is the preferred one."""
    mean = acceptances.mean
    centre = moments(geometry, mean)
    spread = moments(geometry, np.array(acceptances.fits)).std(axis=1)
    terms = {"models": np.maximum(Z95 * spread, fit_range(acceptances, geometry))}
    if sorting.singles.window.sample.counted:
        moved = moments(geometry, mean + _DERIVATIVE_STEP * acceptances.shifts)
        slopes = (moved - centre[:, None]) / _DERIVATIVE_STEP
        terms["statistics"] = Z95 * np.linalg.norm(slopes, axis=1)
    terms["periphery"] = moments(geometry, mean + acceptances.periphery) - centre
    for name, ends in variants.items():
        terms[name] = envelope([moments(end, mean) for end in ends], centre)
    # How far the fluctuations smear a class beyond its ring sets the size of what the model misses.
    smearing = np.sqrt(np.maximum(centre[1] ** 2 - sharp_widths**2, 0))
    terms["method"] = np.outer([1, 1], METHOD_ERROR * smearing)
    doubt = np.linalg.norm(_doubts_across_ridge(sorting, fit), axis=1)
    if doubt.any():
        terms["correlation"] = np.outer([1, 0.5], doubt * smearing)
    # Every b goes as the square root of the cross-section that the threshold keeps.
    errors = {"cross_section": normalisation.sigma_error, "anchor": normalisation.anchor_error}
    terms |= {name: Z95 * error / 2 * centre for name, error in errors.items() if error is not None}
    return terms


def _doubts_across_ridge(sorting: Sorting, fit: KernelFit) -> Array:
    """How far each later observable may move each class's mean b, in units of its smearing.

    A spectrum barely shows how the fluctuations across its ridge go with b. So the further a class
    lies from the ridge, and the worse the kernel fits, the less is known of its b.
    """
    shares = sorting.members[:-1] * sorting.singles.share
    distances = shares @ sorting.singles.cells.normal_scores() / shares.sum(axis=1, keepdims=True)
    error = _CORRELATION_ERROR + _CORRELATION_ERROR_PER_RESIDUAL * fit.goodness.residual
    return min(error, _MOST_CORRELATION_ERROR) * np.abs(distances)


def misleading_observable(sorting: Sorting, fit: KernelFit) -> int | None:
    """The observable, if any, that parts classes whose b the fit cannot tell apart."""
    doubts = _doubts_across_ridge(sorting, fit)
    worst_class = doubts[np.linalg.norm(doubts, axis=1).argmax()]
    return 1 + int(worst_class.argmax()) if np.linalg.norm(worst_class) > _MOST_DOUBT else None


def not_given(normalisation: Normalisation, options: Options, counted: bool) -> list[str]:
    """What the bands lack, because the user or the data did not give it."""
    missing = []
    if not counted:
        missing.append("statistics: the data have neither an event count nor errors (--events)")
    if normalisation.b_max and normalisation.sigma_error is None and not normalisation.generated:
        option = "--sigma-above-error" if options.sigma_above else "--sigma-error"
        missing.append(f"the error of the cross-section ({option})")
    if options.anchor and normalisation.anchor_error is None:
        missing.append("the error of the anchor (--anchor-error)")
    if options.recorded and normalisation.anchor_error is None:
        missing.append("the error of the recorded share (--recorded-error)")
    return missing


def density_envelopes(acceptances: Acceptances, geometry: Geometry, variants: Variants) -> Array:
    """The envelope of P(b | class) over fits, blurs and edges, of shape (classes, 2, points)."""
    cases = [(geometry, table) for table in acceptances.fits]
    cases += [(end, acceptances.mean) for ends in variants.values() for end in ends]
    densities = np.array([[g.distribution(row).density for row in table] for g, table in cases])
    return np.stack([densities.min(axis=0), densities.max(axis=0)], axis=1)
