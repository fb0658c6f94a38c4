"""Every setting of a run, with its unit, default and help, and the checks on it.

A setting has one name in Python, on the command line and in a config file. This file loads no
heavy library, so that `--help` is instant.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from impaqmd.errors import InputError
from impaqmd.files.btable import B_LIMIT, read_b_table
from impaqmd.options import (
    Checked,
    CommandLine,
    Definitions,
    Range,
    Seed,
    Threaded,
    flag,
    seed_or_new,
)
from impaqmd.sim.setup.beam import Beam
from impaqmd.sim.setup.model import Model

EVENT_LIMIT = 10**12  # Of a run. Each event has 2^20 random streams, all numbered in 64 bits.
FileOrContent = Annotated[Any, CommandLine(Path | Mapping, is_input=True)]
FrameName = Literal["lab", "cm", "nn", "projectile"]


@dataclass(frozen=True, kw_only=True)
class ParticleInput(Checked):
    """What a file of particles may leave unsaid."""

    projectile: str | None = None
    """The beam nucleus, where the file does not state it."""
    target: str | None = None
    """The target nucleus, where the file does not state it."""
    energy: float | None = None
    """Kinetic energy of the beam [MeV/u], where the file does not state it."""
    frame: FrameName | None = None
    """Frame of the file's momenta. cm is that of the nuclei, and nn that of two nucleons."""
    columns: Annotated[Mapping[str, str] | Sequence[str] | None, CommandLine(list[str])] = None
    """A table's own names for our columns, as in z=Zpart a=Apart."""
    unit: str | None = None
    """MeV, GeV or MeV/u, for a table's momenta and energies whose names have no unit."""


@dataclass(frozen=True, kw_only=True)
class Reaction(Checked):
    """What collides, and how often."""

    projectile: str
    """The beam nucleus, with A from 12 to 238: 112Sn, Sn112 or sn-112."""
    target: str
    """The nucleus at rest."""
    energy: float
    """Kinetic energy of the beam, from 20 to 500 [MeV/u]."""
    events: Annotated[int, Range(1, EVENT_LIMIT)]
    """Number of events to generate, before any trigger."""
    seed: Seed = None
    """Seed of the random numbers. Default: drawn afresh, shown and stored."""


@dataclass(frozen=True, kw_only=True)
class Collision(Reaction):
    """A reaction with its impact parameters, and the numbers of its events."""

    b: Annotated[float | None, Range(0, B_LIMIT, "fm")] = None
    """One impact parameter for all events [fm]. Default: minimum bias, in which every event is
    a reaction and b has no cut."""
    b_range: Annotated[tuple[float, float] | None, Range(0, B_LIMIT, "fm")] = None
    """Smallest and largest impact parameter, up to 50 [fm]."""
    b_weight: Literal["geometric", "flat"] | None = None
    """Distribution over the range: proportional to b (the default), or flat. Flat alone
    reaches as far as any reaction does."""
    b_table: FileOrContent = None
    """Table of b_fm and density to draw b from, such as a class of a reconstruction. It is the
    whole distribution, and linear between its rows."""
    first_event: Annotated[int, Range(0, EVENT_LIMIT)] = 0
    """Number of the first event. Batch jobs share a seed and take different ranges."""


@dataclass(frozen=True, kw_only=True)
class Recording(Checked):
    """What sees the particles, and what is stored beside the observables."""

    acceptance: FileOrContent = None
    """A detector: microball, indra, indra-fazia, or a TOML file, which may add a trigger.
    Default: all charged particles are seen, unless an input has a detector of its own."""
    fragments: bool = False
    """Also store each particle's true A, Z and momentum; without decay, its excitation and spin."""
    seen: bool = False
    """Also store the particles that the detector identified, as it measured them."""
    spectrum: bool = False
    """Also store each event's 30 x 30 spectra in pt and rapidity, of particles and of charge."""
    define: Definitions = None
    """Further columns, as NAME=EXPRESSION, such as "nz=leading(N / Z, Z, y0 > 0 and resolved)".
    count, sum, mean, leading and histogram go over an event's particles."""
    select_particles: str | None = None
    """A condition that particles must meet to count in any column, such as "theta_lab > 14"."""
    select: str | None = None
    """A condition that events must meet to be stored, such as "z_total > 40"."""


@dataclass(frozen=True, kw_only=True)
class Settings(Recording, Model, Collision):
    """All that decides an event table: the collision, the transport model and what is recorded.

    Example:
        >>> settings = Settings(projectile="40Ca", target="40Ca", energy=50, events=3, b=2, seed=1)
        >>> impaqmd.simulate(settings, force="sm").b.tolist()
        [2.0, 2.0, 2.0]
    """

    def stored(self) -> dict[str, Any]:
        """Every setting, checked and with its default filled in, as plain JSON values.

        Files are replaced by their content, and a missing seed is drawn. Given back as settings,
        the result gives the same events.
        """
        from impaqmd.sim.detector.acceptance import Detector
        from impaqmd.sim.detector.analysis import Analysis
        from impaqmd.sim.detector.apparatus import Apparatus

        beam = Beam.named(self.projectile, self.target, self.energy)
        model = Model.from_settings(vars(self)).resolved(beam)
        if self.first_event + self.events > EVENT_LIMIT:
            raise InputError(f"events are numbered up to {EVENT_LIMIT:,}: lower --first-event")
        if self.first_event and self.seed is None:
            raise InputError("the ranges of one run share a seed: add --seed to --first-event")
        if self.seen and self.acceptance is None:
            raise InputError("--seen needs a detector: add --acceptance, or use --fragments")
        detector = None if self.acceptance is None else Detector.load(self.acceptance)
        analysis = Analysis.of(vars(self))
        given = ["event", "b", "reacted", *(["photon_energy"] if model.decay != "none" else [])]
        analysis.check(given, Apparatus(beam, detector).observables, (), beam)
        return {
            "projectile": str(beam.projectile),
            "target": str(beam.target),
            "energy": beam.energy,
            "events": self.events,
            **dict.fromkeys(("b", "b_range", "b_weight", "b_table")),
            **self._choice_of_b(model.widest_b(beam)),
            "seed": seed_or_new("seed", self.seed),
            "first_event": self.first_event,
            **asdict(model),
            "acceptance": detector and detector.as_dict(),
            "fragments": self.fragments,
            "seen": self.seen,
            "spectrum": self.spectrum,
            **analysis.settings(),
        }

    def _choice_of_b(self, widest: float) -> dict[str, Any]:
        """The settings that choose b; none for minimum bias. No reaction is beyond `widest`."""
        given = [name for name in ("b", "b_range", "b_table") if getattr(self, name) is not None]
        if self.b_weight is not None and given in (["b"], ["b_table"]):
            given.append("b_weight")
        if len(given) > 1:
            both = " and ".join(map(flag, given[:2]))
            raise InputError(f"{both} exclude each other: give one of them")
        if self.b is not None:
            return {"b": self.b}
        if self.b_table is not None:
            return {"b_table": read_b_table(self.b_table)}
        if self.b_range is None and self.b_weight != "flat":
            return {}
        low, high = self.b_range or (0.0, widest)
        if low >= high:
            raise InputError(f"--b-range must rise, not go from {low:g} to {high:g}: or use --b")
        return {"b_range": [low, high], "b_weight": self.b_weight or "geometric"}


@dataclass(frozen=True, kw_only=True)
class Distributed(Threaded):
    """The options of a command whose events a cluster may make."""

    scheduler: Annotated[Any, CommandLine(str)] = None
    """Address of a Dask scheduler, whose workers then make the events. In Python it may also be a
    client."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.workers is not None and self.scheduler is not None:
            raise InputError("--workers counts local threads: leave it out with --scheduler")
