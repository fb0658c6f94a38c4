"""The Bayesian method: fit the kernel, sort the events into classes, and give each its P(b).

`--method paper` takes the same steps with none of our additions.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from impaqmd.errors import FitError
from impaqmd.recon.base.options import Options
from impaqmd.recon.classes.bands import band_terms, range_terms
from impaqmd.recon.classes.posterior import combined_kernel
from impaqmd.recon.classes.ridge import misleading
from impaqmd.recon.classes.smearing import smearing
from impaqmd.recon.classes.sorting import by_maximum, by_range, singles, sort, without_pile_up
from impaqmd.recon.classes.truth import true_classes
from impaqmd.recon.fit.diagnostics import diagnose
from impaqmd.recon.fit.ensemble import best_ensemble
from impaqmd.recon.fit.goodness import CONVERGED
from impaqmd.recon.fit.paper import paper_ensemble, paper_misfit
from impaqmd.recon.fit.verdict import judge, residual_misfit
from impaqmd.recon.glauber.model.nuclei import beam_energy
from impaqmd.recon.glauber.model.samples import Samples
from impaqmd.recon.methods.outcome import Outcome
from impaqmd.recon.methods.prepare import anchored
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.result.describe import describe_classes, describe_fits, remarks, with_geometry
from impaqmd.recon.spectrum.normalisation import normalise
from impaqmd.recon.spectrum.window import Window


def bayesian_outcome(
    data: Events | Histogram,
    window: Window,
    options: Options,
    samples: Samples | None,
    advance: Callable[[int], object],
) -> Outcome:
    """`samples` are Glauber collisions, if the nuclei are known. `advance` counts the fits."""
    ours = options.method != "paper"
    kept = float(window.sample.spectrum[: window.stop].sum())
    normalisation = normalise(options, data, kept, samples.modelled if samples else None)
    window = anchored(window, normalisation, data, options)
    ensemble = (best_ensemble if ours else paper_ensemble)(window, options, advance)
    fit = ensemble.preferred
    status = judge(
        ensemble, residual_misfit if ours else paper_misfit, normalisation, options.b_max
    )
    if not np.isfinite(fit.cost):
        raise FitError(status)

    collisions = singles(*without_pile_up(ensemble.window, fit))
    kernel = combined_kernel(collisions, ensemble.members, fit, balanced=ours)
    sorting, classes = None, []
    if status == CONVERGED or not ours:
        sorting = sort(collisions, options, kernel, by_range if ours else by_maximum)
    told = options
    if options.sqrt_s:
        told = replace(options, energy=beam_energy(None, options.sqrt_s), sqrt_s=None)
    blur, edge = smearing(kernel, window, data.metadata, told, normalisation, measured=ours)
    if samples and edge.value and options.edge is None and not normalisation.generated:
        edge = samples.edge
    misled = misleading(sorting, fit) if sorting and ours else None
    if sorting is not None and not misled:
        known = ensemble, sorting, normalisation, blur, edge, true_classes(data, sorting)
        terms = band_terms if ours else range_terms
        classes = describe_classes(*known, balanced=ours, band_terms=terms)
        classes = with_geometry(classes, samples, normalisation) if samples else classes
    return Outcome(
        status=status,
        normalisation=normalisation,
        chi2_reduced=fit.goodness.chi2_reduced if window.sample.counted else None,
        residual=fit.goodness.residual,
        knee=float(kernel.mean[0, 0]),
        pile_up=fit.pile_up,
        blur=blur,
        edge=edge,
        notes=remarks(ensemble, sorting, options),
        kernel=kernel,
        diagnostics=diagnose(ensemble),
        classifier=sorting.classifier if sorting else None,
        classes=classes,
        fits=describe_fits(ensemble),
        glauber=samples.record if samples else None,
        misleading=misled,
    )
