"""From a Glauber fit to classes, which may go on beyond the threshold in the fitted spectrum.

A class's b is that of the collisions that the fit puts between the same percentiles.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95, Band
from impaqmd.recon.base.options import Options
from impaqmd.recon.classes.bands import describe_classes
from impaqmd.recon.classes.posterior import moments
from impaqmd.recon.classes.sorting import LEAST_PURITY, Sorting, singles, sort, split_window
from impaqmd.recon.classes.table import CentralityClass, means_and_widths
from impaqmd.recon.classes.truth import true_classes
from impaqmd.recon.glauber.fit.sources import SourceFit
from impaqmd.recon.glauber.geometry import RankedCollisions, parameter_errors, with_geometry
from impaqmd.recon.glauber.model.samples import Samples
from impaqmd.recon.kernel.blur import Blur, geometries
from impaqmd.recon.kernel.geometry import Distribution, Geometry, node_weights
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.spectrum.normalisation import Normalisation
from impaqmd.recon.spectrum.window import Window

_NODES = 200  # Of the kernel.
_LEVELS = 600  # Values of a continuous observable, between which borders are interpolated.
_ADDED_BINS = 100  # Between 0 and the lowest measured value of a continuous observable.


class FittedModel:
    """A Glauber fit on the scale of a result's 100%."""

    def __init__(self, fit: SourceFit, samples: Samples, normalisation: Normalisation) -> None:
        self.fit, self._samples, self.normalisation = fit, samples, normalisation
        self._window = replace(fit.bins.window, anchor=normalisation.anchor)
        self._ranked = RankedCollisions(samples.usual, fit.means)
        mean = self._ranked.at_nodes(_NODES, normalisation.sigma)[:, None]
        variance = fit.noise**2 + fit.fano * (mean - fit.pedestal)
        self.kernel = Kernel(  # P(x | c), where c is the share of the 100% that has more sources.
            names=self._window.sample.names,
            family=fit.bins.family,
            mean=mean,
            covariance=variance[:, None],
            integer=(self._window.sample.axes[0].integer,),
        )
        self.blur = self._matched_blur()

    def shares(self, edges: Array | Sequence[float]) -> Array:
        """Of all collisions, between falling `edges`."""
        return -np.diff(self.kernel.below(np.asarray(edges)) @ node_weights(_NODES)).clip(max=0)

    def _matched_blur(self) -> Blur:
        """The blur and the core that come nearest to Glauber's P(b | c). Single events get them."""
        rings, b_max = np.repeat(np.eye(10), 6, axis=1), self.normalisation.b_max or 1
        wanted = self._ranked.means(rings, self.normalisation.sigma)

        def misfit(lengths: Array) -> Array:
            geometry = Geometry(b_max, lengths[0], self._samples.edge.value, lengths[1])
            return (moments(geometry, rings) - [wanted["b_mean"], wanted["b_std"]]).ravel()

        nearest = least_squares(misfit, [0.5, 1], bounds=(0.1, 5), diff_step=0.02, max_nfev=4)
        (blur, core), origin = nearest.x.tolist(), "matched to the Glauber model"
        return Blur(value=blur, low=blur, high=blur, cores=[core] * 3, origin=origin)

    def sort_events(self, options: Options) -> Sorting:
        """Classes that are asked for beyond the threshold are cut in the fit's spectrum."""
        fit, window, kernel = self.fit, self._window, self.kernel
        scale, purity = window.anchor / fit.anchor, fit.purity[: window.stop]
        start = int(max([window.start, *np.flatnonzero(purity < LEAST_PURITY) + 1]))
        beyond = scale * fit.share_before(start) if start else 0.0
        window = replace(window, start=start, beyond=beyond)
        if options.threshold is None:
            return sort(singles(window, purity), options, kernel)
        collisions = fit.total * (1 - fit.pile_up) / scale
        whole = self._extrapolate(window, total=collisions / purity[-1])
        purity = np.pad(purity, (0, whole.stop - window.stop), "edge")

        # Find where the last class ends, which then serves as the threshold.
        end = min([options.threshold, *(options.cuts or ())])
        if options.cuts:
            whole, old_bins = split_window(whole, options.cuts)
            purity = purity[old_bins]
        elif options.percentiles and options.percentiles[-1] > 100 * window.anchor:
            *others, last = options.percentiles
            last_alone = Options(percentiles=[last], upper=options.upper)
            sorting = sort(singles(whole, purity), last_alone, kernel)
            whole, purity = sorting.singles.window, sorting.singles.bin_purity
            end = min([end, *(sorting.classifier.borders or [0.0])])
            options = replace(options, percentiles=others, cuts=None if others else [end])
        stop = whole.sample.bins_within(end)
        anchor = 1 - whole.sample.spectrum[stop:] @ purity[stop:] / collisions
        classified = singles(replace(whole, stop=stop, anchor=float(anchor)), purity)
        return sort(classified, replace(options, threshold=end), kernel)

    def _extrapolate(self, window: Window, total: float) -> Window:
        """A window on all events, of weight `total`: beyond the threshold, those of the fit."""
        sample, (axis,), lowest = window.sample, window.sample.axes, window.sample.edges[-1]
        added = np.arange(-0.5, lowest) if axis.integer else np.linspace(0, lowest, _ADDED_BINS + 1)
        axis = replace(axis, edges=np.append(added[added < lowest], axis.edges))
        lost = self.shares(np.append(axis.edges[:0:-1], -np.inf)[window.stop :]) + 1e-12
        lost *= total * (1 - window.anchor) / max(lost.sum(), 1e-300)
        lost_variances = lost * sample.spectrum_variances.sum() / sample.spectrum.sum()
        whole = replace(
            sample,
            axes=(axis,),
            values=axis.centres[:, None],
            weights=np.append(sample.spectrum[: window.stop], lost)[::-1],
            variances=np.append(sample.spectrum_variances[: window.stop], lost_variances)[::-1],
            binned=sample.binned or axis.continuous,
        )
        return replace(window, sample=whole, stop=axis.size, anchor=1.0)

    def _acceptances(self, ranks: Array) -> Array:
        """P(class | c) of classes between these shares of all collisions."""
        top = self.kernel.mean[0, 0] + 6 * np.sqrt(self.kernel.covariance[0, 0, 0])
        levels = top * np.linspace(1, 0, _LEVELS) ** 2
        if self.kernel.family == "discrete":
            levels = np.arange(np.ceil(top) + 0.5, -1, -1)
        above = np.vstack([np.zeros(_NODES), 1 - self.kernel.below(levels)])
        level_ranks = above @ node_weights(_NODES)
        return np.diff([np.interp(ranks, level_ranks, column) for column in above.T]).T

    def classes(self, sorting: Sorting, data: Events | Histogram) -> list[CentralityClass]:
        """Each class's distribution of b and its geometry, with their bands."""
        normalisation, acceptances = self.normalisation, self._acceptances(sorting.ranks)
        geometry = geometries(normalisation.b_max, self.blur, self._samples.edge)[0]
        b = geometry.b
        densities = self._ranked.densities(acceptances, normalisation.sigma, b)
        distributions = [Distribution(b, density, 1.0) for density in densities]
        errors = parameter_errors(self._samples, self.fit.means, acceptances, normalisation)
        centre = means_and_widths(distributions)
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
        # Known b belongs to the measured events, and not to the extrapolated spectrum.
        measured = split_window(self._window, sorting.classifier.borders)[0]
        labels = sorting.classifier.label(measured.sample.values)
        measured_singles = replace(sorting.singles, window=measured)
        classes = describe_classes(
            sorting,
            normalisation,
            geometry,
            acceptances=acceptances,
            distributions=distributions,
            density_ranges=np.array(envelopes),
            band=band,
            truth=true_classes(data, replace(sorting, singles=measured_singles, labels=labels)),
        )
        return with_geometry(classes, self._samples, normalisation, self._ranked)
