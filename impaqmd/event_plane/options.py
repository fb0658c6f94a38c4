"""The options of `flow`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Annotated, Any

from impaqmd.errors import InputError
from impaqmd.options import CommandLine, FolderOutput, Range, Seed, Stored, Tables, flag
from impaqmd.recon.base.options import StepOptions
from impaqmd.sim.settings import FileOrContent, ParticleInput

USUAL_SPECIES = ("p", "d", "t", "3He", "4He", "Z3-20", "pi+", "pi-")
MOST_SPECIES = 24  # Each takes one of the 32 bits that say which species a particle belongs to.
MOST_BINS = 100  # Along y0, and along pt.

Window = Annotated[float, Range(0, float("inf"), positive=True)]


@dataclass(frozen=True)
class FlowOptions(FolderOutput, ParticleInput, StepOptions):
    r"""Measure v1 and v2 against rapidity and pt, by species and by centrality class.

    y0 is the rapidity in the centre-of-mass frame, over the projectile's.

    Example:
      impaqmd flow run.root:events --projectile 197Au --target 197Au --energy 400 \
        --frame lab --classes centrality -o flow
      impaqmd flow ni.parquet --define "psi=leading(phi, Z, y0 > 0)" --plane psi \
        --classes centrality --simulations soft.parquet stiff.parquet -o flow
    """

    main_file = "flow.csv"

    events: Tables
    """Measured particles, our stored fragments or another code's events: anything that observe
    takes. In Python, also the particles that a Generator gave."""
    beam: Annotated[Any, CommandLine(None)] = None
    """The Beam, for a Generator's particles alone."""
    _: KW_ONLY
    plane: str | None = None
    """Measure about the plane that each event's particles give (event), about the true reaction
    plane (true), or about a column that holds an azimuth [rad]: that of a detector of your own, or
    one that --define makes. Default: the true plane where it is known, and else event."""
    simulations: Tables = ()
    """The particles of models, to be analysed alike and drawn over the data. In Python, a dict
    gives them labels."""
    select_particles: str | None = None
    """A condition that particles must meet to count at all, such as "idcode < 4"."""
    classes: Stored = None
    """The folder of a reconstruction, whose classes the events are sorted into. Its selection,
    weights and corrections then hold here too."""
    acceptance: FileOrContent = None
    """A detector: microball, indra, indra-fazia or a TOML file. Default: that of our own run, or
    else none."""
    species: Sequence[str] | None = None
    """Any of p, n, d, t, an isotope such as 6Li, elements such as Z2 or Z3-20, pi+, pi-, K+, K-,
    charged, and Z-weighted for all nuclei, each by its charge. Default: those of p, d, t, 3He, 4He,
    Z3-20, pi+ and pi- that occur."""
    y_bins: Sequence[float] | None = None
    """Edges of the bins in y0. Default: about 15 bins, from beyond the target to beyond the
    projectile."""
    pt_bins: Sequence[float] | None = None
    """Edges of the bins in transverse momentum per nucleon [MeV/c]. Default: 12 bins from 0."""
    v1_window: Window = 0.8
    """The largest absolute y0 in the fit of the protons' v1."""
    v2_window: Window = 0.5
    """The largest absolute y0 that counts as midrapidity, for the protons' v2 and against pt."""
    px_window: Window = 0.38
    """The largest absolute y0 in the fit of px/A."""
    seed: Seed = None
    """Seed of the detector. Default: that of our own run, or else drawn afresh and shown."""
    unchecked: bool = False
    """Go on although the events are unlike those that the classes were made from."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.plane or "").lower() in ("event", "true"):
            object.__setattr__(self, "plane", str(self.plane).lower())
        if len(set(self.species or ())) > MOST_SPECIES:
            raise InputError(f"--species takes from 1 to {MOST_SPECIES} names")
        for name in ("y_bins", "pt_bins"):
            if (edges := getattr(self, name)) is None:
                continue
            if not 2 <= len(edges) <= MOST_BINS + 1 or any(a >= b for a, b in pairwise(edges)):
                raise InputError(
                    f"{flag(name)} takes from 2 to {MOST_BINS + 1} rising edges of bins"
                )

    @property
    def column(self) -> str:
        """That of the user's plane, if there is one."""
        return "" if self.plane in (None, "event", "true") else str(self.plane)

    @property
    def names_of_species(self) -> list[str]:
        return list(dict.fromkeys(self.species or USUAL_SPECIES))
