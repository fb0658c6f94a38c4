"""The options of the generator's commands. This file loads no heavy library."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from impaqmd.errors import InputError
from impaqmd.files.names import TABLE_FORMATS, output_format
from impaqmd.options import (
    Checked,
    CommandLine,
    FileOutput,
    FolderOutput,
    Output,
    PathLike,
    Range,
    Seed,
    Threaded,
    flag,
)
from impaqmd.sim.settings import Distributed, ParticleInput, Reaction, Recording, Settings
from impaqmd.sim.setup.forces import Force
from impaqmd.sim.setup.model import ClusterFinder, Physics


@dataclass(frozen=True, kw_only=True)
class EventOutput(FileOutput):
    """The options of a command that writes events."""

    output: Output = None
    """The file to write: .parquet or .root for the table of observables, and .hepmc3 or .oscar
    (also with .gz) for the particles."""
    lab: bool = False
    """Write HepMC3 or OSCAR2013 in the laboratory, with each event at a random azimuth, as a
    detector simulation needs it. Default: the centre-of-mass frame, with b along x."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lab and not self.lists_particles:
            raise InputError(
                "--lab is for HepMC3 and OSCAR2013: tables hold centre-of-mass momenta, so leave "
                "it out, or name the output .hepmc3"
            )
        for name in ("spectrum", "seen", "select_particles"):
            if self.lists_particles and getattr(self, name, False):
                raise InputError(
                    f"{self.output} holds only the true particles: leave out {flag(name)}, or name "
                    "the output .parquet or .root"
                )

    @property
    def lists_particles(self) -> bool:
        """Whether the output holds particles in place of columns."""
        return self.output is not None and output_format(self.output) not in TABLE_FORMATS

    def message(self, returned: Any, seconds: float) -> str:
        from impaqmd.files.read import read_run

        frame = " in the laboratory" if self.lab else " in the centre-of-mass frame"
        events = f"{returned}: {read_run(returned).rows:,} events"
        return f"{events}{frame if self.lists_particles else ''}, {seconds:.1f} s"


@dataclass(frozen=True, kw_only=True)
class SimulateOptions(Distributed, EventOutput, Settings):
    """Generate QMD events, and write a row of observables, or the particles, of each.

    A run that was stopped, in whatever way, continues when the command is repeated.

    Example:
      impaqmd simulate --projectile 112Sn --target 112Sn --energy 120 \\
        --events 100000 --seed 1 -o sn.parquet
      impaqmd simulate --projectile 40Ca --target 40Ca --energy 120 \\
        --events 1000000 -o ca.hepmc3
    """

    overwrite: bool = False
    """Replace the output, and discard an unfinished run with other settings."""


@dataclass(frozen=True, kw_only=True)
class Afterburning(Checked):
    """How another code's nucleons are made into fragments."""

    clusters: Literal["coalescence", "mst", "iso-mst"] | None = None
    """Join another code's nucleons into fragments, with this finder of simulate. Default: they
    stay single."""
    cluster_radius: float | None = None
    """Its linking radius [fm], as for simulate."""
    decay: Literal["statistical", "none"] | None = None
    """Whether the hot fragments then decay, as they do by default."""
    force: Annotated[str | Force | None, CommandLine(str)] = None
    """The force that gives the fragments their excitation. Default: stiff."""
    excitation_offset: Annotated[float | None, Range(-30, 30, "MeV/u")] = None
    """What that force gives the code's cold nuclei, to be taken from every fragment [MeV/u].
    Default: measured on the nuclei that stay whole."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("cluster_radius", "decay", "force", "excitation_offset"):
            if getattr(self, name) is not None and not self.clusters:
                raise InputError(f"{flag(name)} needs fragments: add --clusters coalescence")


@dataclass(frozen=True)
class ObserveOptions(EventOutput, Afterburning, ParticleInput, Recording):
    """Compute our observables from lists of particles, as a detector would see them.

    Example:
      impaqmd observe urqmd/*.f14 --acceptance microball -o urqmd.parquet
      impaqmd observe urqmd/*.f14 --clusters coalescence --decay statistical \\
        --acceptance indra -o fragments.parquet
      impaqmd observe run.root --projectile 58Ni --target 64Ni --energy 52 --frame lab \\
        --select-particles "idcode in [2, 3]" --define "zf=sum(Z, y0 > 0)" -o run.parquet
    """

    data: Annotated[Any, CommandLine(list[str], alias="--files")]
    """Our stored fragments; events of UrQMD, OSCAR, HepMC, MCini, UniGen, AMPT or JAM; or a table
    of measured particles (text, Parquet, FILE.root:TREE, or in Python a DataFrame)."""
    _: KW_ONLY
    seed: Seed = None
    """Seed of the detector and the decay. Default: that of our own run, or else drawn afresh, shown
    and stored."""
    keep: Sequence[str] = ()
    """A table's columns with one value for each event, such as its vertex, to pass on."""


@dataclass(frozen=True)
class _MergedFiles:
    """A base of its own, so that the files come before the output."""

    files: Annotated[Any, CommandLine(list[str])]
    """Event tables, as Parquet or ROOT. HepMC3 and OSCAR2013 need their stored fragments."""


@dataclass(frozen=True)
class MergeOptions(EventOutput, _MergedFiles):
    """Join event tables of one run, in the order of their events, or convert a single one.

    Files with different settings or code, or with the same event twice, are refused.

    Example:
      impaqmd merge parts/*.parquet -o all.parquet
      impaqmd merge all.parquet -o all.root
    """

    output: Output = None
    """The file to write, whose suffix is .parquet, .root, .hepmc3 or .oscar."""


@dataclass(frozen=True)
class InfoOptions(Checked):
    """Print an event table's settings as a config that reproduces it.

    Given the name of a preset detector, it prints that detector's file, to copy and edit. Given
    that of a force, it prints its parameters and the properties of its nuclear matter.

    Example:
      impaqmd info sn.parquet > sn.toml
      impaqmd simulate --config sn.toml -o again.parquet
      impaqmd info indra > my-indra.toml
    """

    path: Annotated[PathLike, CommandLine(Path, alias="--file")]
    """An event table, a force, or a preset: microball, indra or indra-fazia."""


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
