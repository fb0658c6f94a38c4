"""What a reconstruction found and was made from: the fields that result.json stores."""

import hashlib
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from impaqmd.errors import FitError
from impaqmd.files.names import places_of
from impaqmd.options import flag
from impaqmd.progress import progress
from impaqmd.quantities import BAND
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.classes.classifier import Classifier
from impaqmd.recon.classes.table import CentralityClass, ClassTable
from impaqmd.recon.correct.correction import Correction
from impaqmd.recon.fit.diagnostics import Diagnostics, FitSummary
from impaqmd.recon.fit.goodness import CONVERGED
from impaqmd.recon.glauber.model.samples import Glauber
from impaqmd.recon.kernel.blur import SHARP, Blur, Width, geometries
from impaqmd.recon.kernel.geometry import Geometry
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.quality.reference import ReferenceSample
from impaqmd.recon.spectrum.normalisation import Normalisation

_MOST_BYTES = 4e9  # Of more we read a small part, so checksums would take longer than the fit.


@dataclass(frozen=True, kw_only=True)
class Input:
    name: str
    size: int  # In bytes.
    sha256: str | None  # As sha256sum prints it. None if the files together hold more than 4 GB.


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """The inputs of a result, and the command that makes it again."""

    command: str  # With a config file's options. For data in memory, it is the call in Python.
    inputs: Sequence[Input]
    values_sha256: str  # Of the observables or bin contents, as little-endian doubles.

    def statements(self) -> list[str]:
        lines = [f"Command: {self.command}"]
        for x in self.inputs:
            lines.append(f"Input: {x.name}, {x.size} bytes, SHA-256 {x.sha256 or 'not computed'}")
        return [*lines, f"SHA-256 of the values that were read: {self.values_sha256}"]


def provenance_of(data: Any, values: Array, options: Mapping[str, Any]) -> Provenance:
    """Of the `values` that were read from `data` to be reconstructed with these `options`."""
    places = places_of(data)
    sizes = {place.path: place.path.stat().st_size for place in places}
    inputs, is_small = [], sum(sizes.values()) <= _MOST_BYTES
    with progress("Checksums", len(sizes), unit="files") as advance:
        for path, size in sizes.items():
            with path.open("rb") as file:
                sha256 = hashlib.file_digest(file, "sha256").hexdigest() if is_small else None
            inputs.append(Input(name=str(path), size=size, sha256=sha256))
            advance(1)
    words = [f"{path}:{inside}" if inside else str(path) for path, inside, _ in places]
    for name, value in options.items():
        words += [flag(name), *([] if value is True else map(str, np.ravel(value).tolist()))]
    arguments = (f"{name}={np.asarray(value).tolist()!r}" for name, value in options.items())
    call = f"impaqmd.reconstruct({', '.join(['data', *arguments])})"
    return Provenance(
        command=shlex.join(["impaqmd", "reconstruct", *words]) if places else call,
        inputs=inputs,
        values_sha256=hashlib.sha256(np.ascontiguousarray(values, "<f8").data).hexdigest(),
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class Ranking:
    """Each table has two rows, of which the first rises. Between its points it is interpolated
    linearly, and beyond its ends it keeps their values."""

    percentiles: Array
    """The corrected first observable, and the percentage of the 100% on its central side."""
    by_centrality: Array | None = None
    """For events in classes of the rule "centrality": the same by the posterior mean of c_b."""
    weights: Array | None = None
    """The first observable as it was measured, and the inverse of the trigger's efficiency, which
    is 1 at the threshold. None if no event lay beyond it, or if the 100% ends there."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Reconstruction:
    """The numbers of a `Result`, from which its words, tables and figures are made."""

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

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", self.class_table)

    @cached_property
    def class_table(self) -> ClassTable:
        return ClassTable(self.classes, self.b, self.b_unit, self.observables, bool(self.pile_up))

    @property
    def b_unit(self) -> str:
        """ "fm", or "b_max" if no cross-section was given."""
        return "fm" if self.normalisation.b_max else "b_max"

    @property
    def band_name(self) -> str:
        return "range" if self.method == "paper" else BAND

    @property
    def geometry(self) -> Geometry:
        return geometries(self.normalisation.b_max, self.blur, self.edge)[0]

    @property
    def b(self) -> Array:
        """The impact parameters at which each class's `density` is given."""
        return self.geometry.b

    def is_usable(self) -> bool:
        return self.status == CONVERGED

    def usable_classifier(self) -> Classifier:
        """The rule of the classes, unless the reconstruction failed."""
        if not self.is_usable() or self.classifier is None:
            raise FitError(f"this reconstruction failed, and gives no b: {self.status}")
        return self.classifier
