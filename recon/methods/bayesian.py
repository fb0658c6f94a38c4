"""The Bayesian method: fit the kernel, sort the events into classes, and give each its P(b).

`--method paper` takes the same steps with none of our additions.
"""

import numpy as np

from impaqmd.errors import FitError
from impaqmd.recon.base.options import Options
from impaqmd.recon.classes.bands import bayesian_classes, true_classes
from impaqmd.recon.classes.posterior import combined_kernel
from impaqmd.recon.classes.sorting import Singles, Sorting, without_pile_up
from impaqmd.recon.fit.diagnostics import diagnose, summarise_fits
from impaqmd.recon.fit.ensemble import Ensemble, best_ensemble, paper_ensemble
from impaqmd.recon.fit.goodness import CONVERGED
from impaqmd.recon.fit.verdict import judge
from impaqmd.recon.glauber.geometry import with_geometry
from impaqmd.recon.glauber.model.samples import Samples
from impaqmd.recon.methods.common import anchored, result_of
from impaqmd.recon.methods.smearing import Smearing
from impaqmd.recon.quality.direction import looks_mirrored
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.result.result import Result
from impaqmd.recon.spectrum.normalisation import normalise
from impaqmd.recon.spectrum.window import Window


def bayesian_result(
    data: Events | Histogram, window: Window, options: Options, samples: Samples | None
) -> Result:
    """`samples` are Glauber collisions, if the nuclei are known."""
    paper, glauber = options.method == "paper", samples.record if samples else None

    # Settle which share of all reactions the window holds.
    normalisation = normalise(options, data, window, glauber)
    window = anchored(window, normalisation, data, options)

    # Fit kernels of several shapes and degrees to the spectrum (Eqs. 9 to 12), and judge them.
    ensemble = (paper_ensemble if paper else best_ensemble)(window, options)
    fit, status = ensemble.preferred, judge(ensemble, normalisation, options)
    if not np.isfinite(fit.cost):
        raise FitError(status)

    # Take out the pile-up, and average the acceptable kernels.
    collisions = Singles(*without_pile_up(ensemble.window, fit))
    kernel = combined_kernel(collisions, ensemble, balanced=not paper)

    # Add what no spectrum shows: how nucleon positions blur b, and how reactions fade out.
    smearing = Smearing(window, data.run, options, normalisation)
    if status == CONVERGED:
        smearing.check_edge_is_stated(data.truth if isinstance(data, Events) else None)
    blur, edge = smearing.blur(kernel), smearing.edge(kernel, samples.edge if samples else None)

    # Sort the events into classes. The paper shows those of a rejected fit too.
    sorting, classes = None, []
    if status == CONVERGED or paper:
        sorting = Sorting(collisions, options, kernel)

        # Bayes's theorem gives each class its distribution of b (Eq. 18).
        truth = true_classes(data, sorting.sample, sorting.labels, len(sorting.classifier))
        classes = bayesian_classes(
            ensemble, sorting, normalisation, blur=blur, edge=edge, truth=truth, as_in_paper=paper
        )
        if samples and options.projectile:  # A Glauber fit's cross-check names no nuclei.
            classes = with_geometry(classes, samples, normalisation)

    return result_of(
        data,
        window,
        options,
        fit.goodness,
        sorting,
        _notes(ensemble, options),
        status=status,
        normalisation=normalisation,
        knee=float(kernel.mean[0, 0]),
        pile_up=fit.pile_up,
        blur=blur,
        edge=edge,
        kernel=kernel,
        diagnostics=diagnose(ensemble),
        classes=classes,
        fits=summarise_fits(ensemble),
        glauber=glauber,
    )


def _notes(ensemble: Ensemble, options: Options) -> list[str]:
    """What the Bayesian method did by itself, and what looks odd in the data or the options."""
    window, sample = ensemble.window, ensemble.window.sample
    name, axis, notes = sample.names[0], sample.axes[0], []
    scaled = options.sigma or options.b_max
    kept = sample.spectrum[: window.stop].sum() / sample.spectrum.sum()
    if kept < 0.95 * window.anchor and (options.anchor or scaled):
        notes.append(
            f"The threshold keeps only {kept:.1%} of the recorded events, less than "
            "its anchor: that holds only if some of those beyond it are not collisions."
        )
    if options.sigma_error and options.sigma_above and scaled:
        notes.append(
            "The b of these classes follows from --sigma-above, so --sigma-error is not in the "
            "bands. It is the error of their percentiles."
        )
    last_is_zero = axis.integer and sample.edges[-2:].tolist() == [0.5, -0.5]
    empty = sample.spectrum[-1] / sample.spectrum.sum()
    if options.complete and last_is_zero and empty > 0.02:
        notes.append(f"{empty:.0%} of the events are empty ({name} = 0), and count as collisions.")
    if looks_mirrored(window) and (options.rising or options.falling):
        notes.append(
            f"Events crowd on the central side of {name}, and not as usual on the peripheral side: "
            "check --rising and --falling."
        )
    if ensemble.whole:
        notes.append(
            f"{name} may saturate, so {len(ensemble.whole)} fit(s) that follow its spectrum into "
            "the periphery are averaged with the others."
        )
    if options.cuts and sample.binned and not axis.integer:
        edges = [sample.edges[sample.bins_within(cut)] for cut in options.cuts]
        if not np.allclose(edges, options.cuts, rtol=1e-4):
            listed = ", ".join(f"{edge:.5g}" for edge in edges)
            notes.append(f"Bins are not divided, so the cuts act at the edges {listed}.")
    return notes
