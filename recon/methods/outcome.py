"""What every method returns."""

from collections.abc import Sequence
from dataclasses import dataclass

from impaqmd.recon.classes.classifier import Classifier
from impaqmd.recon.classes.table import CentralityClass
from impaqmd.recon.fit.diagnostics import Diagnostics, FitSummary
from impaqmd.recon.glauber.model.record import Glauber
from impaqmd.recon.kernel.blur import Blur, Width
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.spectrum.normalisation import Normalisation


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
    misleading: int | None = None
    """An observable without which the fit must be repeated. No result holds such an outcome."""
