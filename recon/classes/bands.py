"""95% bands on each class's mean b and width: independent terms, added in quadrature."""

from typing import Any

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Options
from impaqmd.recon.classes.posterior import Acceptances, moments
from impaqmd.recon.kernel.blur import Variants
from impaqmd.recon.kernel.geometry import Geometry
from impaqmd.recon.spectrum.normalisation import Normalisation

Z95 = 1.96  # Derived: the Gaussian 95% range.
METHOD_ERROR = 0.07
"""On the mean and the width, as a share of a class's smearing: what the bands need beyond their
other terms to hold 95% of generated means. scripts/measure_blur.py finds 0.05; raised
by hand."""


def range_terms(found: Acceptances, geometry: Geometry, *_: Any) -> dict[str, Array]:
    """The paper's band: the range over its accepted fits, and nothing else."""
    by_fit = moments(geometry, np.array(found.fits))
    return {"models": _envelope(by_fit, moments(geometry, found.mean))}


def band_terms(
    found: Acceptances,
    geometry: Geometry,
    variants: Variants,
    normalisation: Normalisation,
    sharp_widths: Array,
    counted: bool,
) -> dict[str, Array]:
    """Each term, of shape (2: down and up, 2: mean and width, classes)."""
    centre, by_fit = moments(geometry, found.mean), moments(geometry, np.array(found.fits))
    terms = {"models": np.maximum(Z95 * by_fit.std(axis=1), _envelope(by_fit, centre))}
    if counted:
        slopes = (moments(geometry, found.mean + 1e-3 * found.shifts) - centre[:, None]) / 1e-3
        terms["statistics"] = Z95 * np.linalg.norm(slopes, axis=1)
    terms["periphery"] = np.abs(moments(geometry, found.mean + found.periphery) - centre)
    for name, ends in variants.items():
        terms[name] = _envelope(np.stack([moments(end, found.mean) for end in ends], 1), centre)
    # How far the fluctuations smear a class beyond its ring sets the size of what the model misses.
    smear = np.sqrt(np.maximum(centre[1] ** 2 - sharp_widths**2, 0))
    terms["method"] = np.outer([1, 1], METHOD_ERROR * smear)
    if found.doubt.any():
        # A spectrum barely shows how the fluctuations across its ridge go with b.
        terms["correlation"] = np.outer([1, 0.5], found.doubt * smear)
    # Every b goes as the square root of the cross-section that the threshold keeps.
    errors = {"cross_section": normalisation.sigma_error, "anchor": normalisation.anchor_error}
    terms |= {name: Z95 * error / 2 * centre for name, error in errors.items() if error is not None}
    return {name: np.broadcast_to(term, (2, *centre.shape)) for name, term in terms.items()}


def _envelope(variants: Array, centre: Array) -> Array:
    change = variants - centre[:, None]
    return np.maximum([-change.min(axis=1), change.max(axis=1)], 0)


def band(centre: Array, terms: dict[str, Array]) -> Array:
    """The low and the high end, on a new first axis."""
    down, up = np.linalg.norm(list(terms.values()), axis=0)
    return np.array([np.maximum(centre - down, 0), centre + up])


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
    return missing


def density_band(found: Acceptances, geometry: Geometry, variants: Variants) -> Array:
    """The envelope of P(b | class) over fits, blurs and edges, of shape (classes, 2, points)."""
    pairs = [(geometry, table) for table in found.fits]
    pairs += [(end, found.mean) for ends in variants.values() for end in ends]
    densities = np.array([[g.distribution(row).density for row in table] for g, table in pairs])
    return np.stack([densities.min(axis=0), densities.max(axis=0)], axis=1)
