"""The options that shape the Glauber model's nuclei, for `glauber` and `reconstruct` alike."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class NuclearShapes:
    """Shapes of the nuclei in the Glauber model."""

    radius: Sequence[float] | None = None
    """Woods-Saxon radius [fm]: one for both nuclei, or one for each. Default: as measured."""
    diffuseness: Sequence[float] | None = None
    """Woods-Saxon diffuseness [fm], likewise."""
    beta2: Sequence[float] | None = None
    """Quadrupole deformation, likewise."""
    beta4: Sequence[float] | None = None
    """Hexadecapole deformation, likewise."""
    hard_core: float | None = None
    """The least distance between two nucleons of a nucleus [fm]. Default: 0.4."""
