"""What `impaqmd glauber` takes. This file loads no heavy library, so that `--help` is instant."""

from dataclasses import dataclass
from typing import Annotated, Any

from impaqmd.errors import InputError
from impaqmd.options import FileOutput, Range, Seed, Threaded
from impaqmd.recon.base.options import NuclearShapes


@dataclass(frozen=True, kw_only=True)
class GlauberOptions(FileOutput, Threaded, NuclearShapes):
    """Generate the geometry of minimum-bias collisions with a Monte Carlo Glauber model.

    Each row has b, the numbers of participants and of nucleon collisions, and
    two eccentricities. For their means in the centrality classes of measured
    data, give the nuclei to impaqmd reconstruct instead.

    Example:
      impaqmd glauber --projectile 208Pb --target 208Pb --sqrt-s 5020 \\
        --events 100000 -o pb.parquet
    """

    projectile: str
    """A nucleus, such as 208Pb, Pb208, 3He, d or p."""
    target: str
    """The other nucleus."""
    events: Annotated[int, Range(1, 10**12)]
    """Number of collisions. Each has at least two participants."""
    energy: Annotated[float | None, Range(0, 6e12, "MeV/u", positive=True)] = None
    """Kinetic energy of the beam on a target at rest [MeV/u]."""
    sqrt_s: float | None = None
    """In its place, the energy of a pair of nucleons in their own frame [GeV]."""
    seed: Seed = None
    """Seed of the random numbers. Default: drawn afresh, shown and stored."""
    first_event: Annotated[int, Range(0, 10**12)] = 0
    """Number of the first event. Batch jobs share a seed and take different ranges."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.first_event and self.seed is None:
            raise InputError("the ranges of one run share a seed: add --seed to --first-event")

    def message(self, returned: Any, seconds: float) -> str:
        from impaqmd.files.read import read_run

        run = read_run(returned)
        assert run.geometry and run.geometry.sigma
        sigma = run.geometry.sigma
        return (
            f"{returned}: {self.events:,} events, sigma = {sigma:.0f} +- "
            f"{sigma * (run.sigma_error or 0):.0f} mb (statistical), "
            f"with sigma_NN = {run.settings['sigma_nn']:g} mb"
        )
