"""The options that set the Glauber model's parameters, for `glauber` and `reconstruct` alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from impaqmd.options import Checked, Range


@dataclass(frozen=True, kw_only=True)
class NuclearShapes(Checked):
    """Parameters of the Glauber model."""

    sigma_nn: Annotated[float | None, Range(5, 500, "mb")] = None
    """The cross-section of two nucleons in the Glauber model [mb]. Default: from the energy."""
    radius: Annotated[Sequence[float] | None, Range(2, 10, "fm")] = None
    """Woods-Saxon radius [fm]: one for both nuclei, or one for each. Default: as measured."""
    diffuseness: Annotated[Sequence[float] | None, Range(0.1, 1, "fm")] = None
    """Woods-Saxon diffuseness [fm], likewise."""
    beta2: Annotated[Sequence[float] | None, Range(-0.6, 0.6)] = None
    """Quadrupole deformation, likewise."""
    beta4: Annotated[Sequence[float] | None, Range(-0.3, 0.3)] = None
    """Hexadecapole deformation, likewise."""
    hard_core: Annotated[float | None, Range(0, 1, "fm")] = None
    """The least distance between two nucleons of a nucleus [fm]. Default: 0.4."""
