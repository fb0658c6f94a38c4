"""What a Glauber fit says of each class: the b of the collisions between the same percentiles."""

from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95, Band
from impaqmd.recon.classes.describe import class_ranks, describe_classes
from impaqmd.recon.classes.posterior import moments
from impaqmd.recon.classes.sorting import Sorting
from impaqmd.recon.classes.table import CentralityClass, means_and_widths
from impaqmd.recon.classes.truth import TrueB, true_classes
from impaqmd.recon.glauber.fit.extrapolation import fitted_acceptances, split_window
from impaqmd.recon.glauber.geometry import RankedCollisions, parameter_errors, with_geometry
from impaqmd.recon.glauber.model.samples import Samples
from impaqmd.recon.kernel.blur import Blur, Width
from impaqmd.recon.kernel.geometry import Distribution, Geometry
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.spectrum.normalisation import Normalisation
from impaqmd.recon.spectrum.window import Window


def glauber_classes(
    sorting: Sorting,
    normalisation: Normalisation,
    geometry: Geometry,
    *,
    kernel: Kernel,
    ranked: RankedCollisions,
    samples: Samples,
    truth: list[TrueB] | None,
) -> list[CentralityClass]:
    """Each class's distribution of b and its geometry, with their bands."""
    acceptances, b = fitted_acceptances(kernel, class_ranks(sorting)), geometry.b
    densities = ranked.densities(acceptances, normalisation.sigma, b)
    distributions = [Distribution(b, density, 1.0) for density in densities]
    centre = means_and_widths(distributions)
    errors = parameter_errors(samples, ranked.order, acceptances, normalisation)
    band = Band(centre, nuclei=Z95 * np.array([errors["b_mean"], errors["b_std"]]))
    # Every b goes as the square root of the cross-section that the threshold keeps.
    if normalisation.anchor_error is not None:
        band = band.widened(anchor=Z95 * normalisation.anchor_error / 2 * centre)
    if normalisation.measured and normalisation.sigma_error is not None:
        band = band.widened(cross_section=Z95 * normalisation.sigma_error / 2 * centre)
    # The envelope of a density is what stretching b within its band makes of it.
    stretches = 1 + np.outer(band.errors[0, 0] / centre[0], np.linspace(-1, 1, 9))
    envelopes = [
        np.quantile([np.interp(b / s, b, density) / s for s in stretch], [0, 1], axis=0)
        for density, stretch in zip(densities, stretches, strict=True)
    ]
    classes = describe_classes(
        sorting,
        normalisation,
        geometry,
        acceptances=acceptances,
        distributions=distributions,
        density_ranges=np.array(envelopes),
        band=band,
        truth=truth,
    )
    return with_geometry(classes, samples, normalisation, ranked)


def true_b_of(data: Events | Histogram, measured: Window, sorting: Sorting) -> list[TrueB] | None:
    """The known b of each class, from the `measured` events and not the extrapolated spectrum."""
    if data.truth is None:
        return None
    if isinstance(data, Histogram) and not measured.sample.axes[0].integer:
        measured = split_window(measured, sorting.classifier.borders)[0]
    labels = sorting.classifier.label(measured.sample.values)
    singles = replace(sorting.singles, window=measured)
    return true_classes(data, replace(sorting, singles=singles, labels=labels))


def matched_blur(ranked: RankedCollisions, normalisation: Normalisation, edge: Width) -> Blur:
    """The blur and the core that come nearest to Glauber's P(b | c). Single events get them."""
    rings = np.repeat(np.eye(10), 6, axis=1)
    wanted = ranked.means(rings, normalisation.sigma)

    def misfit(lengths: Array) -> Array:
        geometry = Geometry(normalisation.b_max or 1, lengths[0], edge.value, lengths[1])
        return (moments(geometry, rings) - [wanted["b_mean"], wanted["b_std"]]).ravel()

    nearest = least_squares(misfit, [0.5, 1], bounds=(0.1, 5), diff_step=0.02, max_nfev=4)
    blur, core = nearest.x.tolist()
    origin = "matched to the Glauber model"
    return Blur(value=blur, low=blur, high=blur, cores=[core] * 3, origin=origin)
