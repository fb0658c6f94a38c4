"""The options of `impaqmd fluctuations`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from impaqmd.errors import InputError
from impaqmd.options import FolderOutput, Range, Threaded
from impaqmd.sim.settings import Reaction
from impaqmd.sim.setup.model import ClusterFinder, Physics


@dataclass(frozen=True, kw_only=True)
class FluctuationsOptions(FolderOutput, Threaded, Physics, Reaction):
    """Find how much of the spread at fixed b comes from the initial state, and from collisions.

    Example:
      impaqmd fluctuations --projectile 112Sn --target 112Sn --energy 120 \\
        --b 2 --events 1000 -o widths
    """

    main_file = "study.json"

    events: Annotated[int, Range(2, 10**6)]
    """Number of events of each of the four cases: {standard, perturbative} x {full, Vlasov}."""
    b: float
    """Impact parameter [fm]."""
    clusters: ClusterFinder = "mst"
    """Fragment finder, as for simulate. The paper's is a plain spanning tree."""
    decay: Literal["statistical", "none"] | None = "none"
    """Whether hot fragments decay, which adds fluctuations of its own."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.precision == "single":
            raise InputError("perturbative cases need double precision: drop --precision single")
