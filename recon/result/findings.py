"""What a reconstruction has found, and what can be asked of it. `Result` shows and saves it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from impaqmd.errors import FitError, InputError
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.provenance import Provenance
from impaqmd.recon.classes.classifier import Classifier
from impaqmd.recon.classes.table import CentralityClass
from impaqmd.recon.correct.correction import Correction
from impaqmd.recon.fit.diagnostics import Diagnostics
from impaqmd.recon.fit.verdict import CONVERGED
from impaqmd.recon.glauber.model.record import Glauber
from impaqmd.recon.kernel.blur import SHARP, Blur, Width, geometries
from impaqmd.recon.kernel.geometry import Distribution, Geometry
from impaqmd.recon.kernel.kernel import Kernel, Selection
from impaqmd.recon.quality.reference import ReferenceSample
from impaqmd.recon.read.reader import selected
from impaqmd.recon.result.ranking import Ranking
from impaqmd.recon.spectrum.normalisation import Normalisation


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
class Findings:
    """All that result.json holds."""

    status: str
    """"converged", or the reason why the result cannot be used."""
    method: str
    observables: Sequence[str]
    units: Sequence[str]
    """Of the observables, where the data give them; else empty."""
    rising: Sequence[str]
    normalisation: Normalisation
    chi2_reduced: float | None
    """Of the preferred fit. None if the data have neither an event count nor errors."""
    residual: float
    """The root mean square of data / fit - 1, beyond statistical fluctuations."""
    knee: float
    """The first observable's mean at b = 0."""
    pile_up: float
    """The fitted share of events that are two collisions."""
    blur: Blur
    edge: Width = SHARP
    """The width over which reactions fade out at b_max."""
    band: dict[str, list[str]]
    """What went into the bands ("included"), and what was "not_given"."""
    notes: Sequence[str]
    classes: Sequence[CentralityClass]
    """Most central first."""
    fits: Sequence[FitSummary]
    options: dict[str, Any]
    classifier: Classifier | None
    kernel: Kernel
    diagnostics: Diagnostics
    seen: ReferenceSample | None = None
    """A sample of the data, on which `predict` checks other data."""
    correction: Correction | None = None
    """For drifts of the detector. All else here refers to the corrected observables."""
    ranking: Ranking | None = None
    """Each event's percentile and trigger weight. None if the reconstruction failed."""
    provenance: Provenance | None = None
    glauber: Glauber | None = None
    """The Glauber model, if the nuclei were given, and any fit of it."""

    @property
    def b_unit(self) -> str:
        """ "fm", or "b_max" if no cross-section was given."""
        return "fm" if self.normalisation.b_max else "b_max"

    @property
    def geometry(self) -> Geometry:
        return geometries(self.normalisation.b_max, self.blur, self.edge)[0]

    @property
    def b(self) -> Array:
        """The impact parameters at which each class's `density` is given."""
        return self.geometry.b

    def distribution(self, selection: str | Selection) -> Distribution:
        """P(b | selection), for any condition on the observables (Eq. 18).

        The condition is text, as in "n >= 40 and pt < 12", or a function of the observables by
        name, as in `lambda x: x["n"] >= 40`.
        """
        self.usable_classifier()
        passes = partial(selected, selection) if isinstance(selection, str) else selection
        name = self.observables[0]
        acceptance = self.kernel.acceptance(passes)
        if acceptance.max() < 1e-7:
            raise InputError("no events pass this selection")
        found = self.geometry.distribution(acceptance)
        if (threshold := self.normalisation.threshold) is not None:
            far = np.sign(self.kernel.mean[-1, 0] - self.kernel.mean[0, 0])
            lost = self.kernel.acceptance(lambda x: passes(x) & (far * x[name] > far * threshold))
            if (lost - 0.01 * acceptance) @ np.sqrt(self.kernel.centrality) > 0:
                raise InputError(
                    f"this selection reaches beyond the threshold {name} = {threshold:g}"
                )
        fraction = found.fraction / self.normalisation.hundred_percent
        return Distribution(found.b, found.density, fraction)

    def selection(self, k: int) -> Selection:
        """Class `k` as a condition on the observables, for Eq. 18 with any other kernel."""
        if (classifier := self.classifier) is None or not 0 <= k < len(classifier):
            raise InputError(f"there is no class {k}: this result has {len(self.classes)}")
        names, kernel = self.observables, self.kernel
        return lambda x: classifier.label(np.column_stack([x[name] for name in names]), kernel) == k

    def usable_classifier(self) -> Classifier:
        """The rule of the classes, unless the reconstruction failed."""
        if self.status != CONVERGED or self.classifier is None:
            raise FitError(f"this reconstruction failed, and gives no b: {self.status}")
        return self.classifier
