"""What a method tells its user, besides the numbers."""

import numpy as np

from impaqmd.recon.base.options import Options
from impaqmd.recon.classes.sorting import Sorting
from impaqmd.recon.fit.ensemble import Ensemble
from impaqmd.recon.quality.direction import looks_mirrored
from impaqmd.recon.spectrum.measured import MeasuredSpectrum


def count_notes(sample: MeasuredSpectrum) -> list[str]:
    """A note, if the data have no statistical errors."""
    if sample.counted:
        return []
    return [
        "The data give neither an event count nor errors: there is no chi-square and no "
        "statistical error. Add --events N for both."
    ]


def pile_up_notes(share: float, name: str, sorting: Sorting | None) -> list[str]:
    """A note, if a `share` of the events is fitted as pile-up."""
    if share <= 0:
        return []
    note = f"Pile-up of {share:.2%} is fitted to the tail past the knee"
    if sorting is not None and sorting.classifier.upper is not None:
        note += f", and events with {name} above {sorting.classifier.upper:g} are in no class"
    return [
        f"{note}. If your rate cannot give so much, that tail holds mismeasured events, which "
        "smear the central classes beyond their bands."
    ]


def bayesian_notes(ensemble: Ensemble, sorting: Sorting | None, options: Options) -> list[str]:
    """What the Bayesian method did by itself, and what looks odd in the data or the options."""
    window, sample = ensemble.window, ensemble.window.sample
    name, axis, notes = sample.names[0], sample.axes[0], count_notes(sample)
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
    notes += pile_up_notes(ensemble.preferred.pile_up, name, sorting)
    if options.cuts and sample.binned and not axis.integer:
        edges = [sample.edges[sample.bins_within(cut)] for cut in options.cuts]
        if not np.allclose(edges, options.cuts, rtol=1e-4):
            listed = ", ".join(f"{edge:.5g}" for edge in edges)
            notes.append(f"Bins are not divided, so the cuts act at the edges {listed}.")
    return notes
