"""What all methods share: the checks before their fit, some notes, and what they return."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from impaqmd.errors import InputError
from impaqmd.recon.base.options import Options
from impaqmd.recon.classes.classifier import Classifier
from impaqmd.recon.classes.sorting import Sorting
from impaqmd.recon.classes.table import CentralityClass
from impaqmd.recon.fit.diagnostics import Diagnostics, FitSummary
from impaqmd.recon.glauber.model.record import Glauber
from impaqmd.recon.kernel.blur import Blur, Width
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.quality.direction import check_crowding, check_turning
from impaqmd.recon.quality.stability import check_steady
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.spectrum.measured import MeasuredSpectrum
from impaqmd.recon.spectrum.normalisation import Normalisation
from impaqmd.recon.spectrum.window import Window


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The fields of a `Result` that the fit decides. They are explained there."""

    status: str
    normalisation: Normalisation
    chi2_reduced: float | None
    residual: float
    knee: float
    pile_up: float
    blur: Blur
    edge: Width
    notes: Sequence[str]
    kernel: Kernel
    diagnostics: Diagnostics
    classifier: Classifier | None = None
    classes: Sequence[CentralityClass] = ()
    fits: Sequence[FitSummary] = ()
    glauber: Glauber | None = None
    misleading: int | None = None  # An observable without which the fit must be repeated.


def anchored(
    window: Window, normalisation: Normalisation, data: Events | Histogram, options: Options
) -> Window:
    """The window with its anchor, once the checks that need an anchor have passed."""
    for name in ("truth", "blur", "edge"):
        value, b_max = getattr(options, name), normalisation.b_max
        if value and b_max is None:
            raise InputError(f"--{name} is in fm, which needs a scale: add --sigma MB")
        if value and b_max and name != "truth" and value > b_max / 2:
            raise InputError(f"--{name} is over half of b_max = {b_max:.3g} fm: give it in fm")
    window = replace(window, anchor=normalisation.anchor)
    if isinstance(data, Events) and not normalisation.generated:  # Our own events cannot drift.
        check_steady(window, data, options.correct_for or ())
    check_crowding(window, data, options)
    check_turning(window)
    return window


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
