"""Every setting of a run, with its unit, default and help, and the checks on it.

A setting has one name in Python, on the command line and in a config file. This file loads no
heavy library, so that `--help` is instant.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from impaqmd.checks import build, choice, real, seed_or_new, switch, whole
from impaqmd.errors import InputError
from impaqmd.files.btable import impact_parameter, read_b_table
from impaqmd.options import Checked, CommandLine
from impaqmd.sim.setup.beam import Beam
from impaqmd.sim.setup.forces import Force
from impaqmd.sim.setup.model import Model, Physics

EVENT_LIMIT = 10**12

FrameName = Literal["lab", "cm", "nn", "projectile"]


@dataclass(frozen=True, kw_only=True)
class ParticleInput(Checked):
    """What a file of particles may leave unsaid."""

    projectile: str | None = None
    """The beam nucleus, where the file does not state it."""
    target: str | None = None
    """The target nucleus, likewise."""
    energy: float | None = None
    """Kinetic energy of the beam [MeV/u], likewise."""
    frame: FrameName | None = None
    """Frame of the momenta, likewise. cm is that of the nuclei, and nn that of two nucleons."""
    columns: Annotated[Mapping[str, str] | Sequence[str] | None, CommandLine(list[str])] = None
    """A table's own names for our columns, as in z=Zpart a=Apart."""
    unit: str | None = None
    """MeV, GeV or MeV/u, for a table's momenta and energies whose names have no unit."""


@dataclass(frozen=True, kw_only=True)
class Reaction:
    """What collides, and how often."""

    projectile: str
    """The beam nucleus, with A from 12 to 238: 112Sn, Sn112 or sn-112."""
    target: str
    """The nucleus at rest."""
    energy: float
    """Kinetic energy of the beam, from 20 to 500 [MeV/u]."""
    events: int
    """Number of events to generate, before any trigger."""
    seed: int | None = None
    """Seed of the random numbers. Default: drawn afresh, shown and stored."""


@dataclass(frozen=True, kw_only=True)
class Collision(Reaction):
    """A reaction with its impact parameters, and the numbers of its events."""

    b: float | None = None
    """One impact parameter for all events [fm]. Default: minimum bias, in which every event is
    a reaction and b has no cut."""
    b_range: tuple[float, float] | None = None
    """Smallest and largest impact parameter, up to 50 [fm]."""
    b_weight: Literal["geometric", "flat"] | None = None
    """Distribution over the range: proportional to b (the default), or flat. Flat alone
    reaches as far as any reaction does."""
    b_table: Path | Mapping[str, Any] | None = None
    """Table of b_fm and density to draw b from, such as a class of a reconstruction. It is the
    whole distribution, and linear between its rows."""
    first_event: int = 0
    """Number of the first event. Batch jobs share a seed and take different ranges."""


@dataclass(frozen=True, kw_only=True)
class Study(Physics, Reaction):
    """The settings of a fluctuation study, which runs every `init` and `mode` at one b."""

    b: float
    """Impact parameter [fm]."""
    clusters: Literal["coalescence", "mst", "iso-mst"] = "mst"
    """Fragment finder, as for simulate. The paper's is a plain spanning tree."""
    decay: Literal["statistical", "none"] | None = "none"
    """Whether hot fragments decay, which adds fluctuations of its own."""


@dataclass(frozen=True, kw_only=True)
class Settings(Model, Collision):
    """All that decides an event table: the collision, the transport model and what is recorded.

    Example:
        >>> settings = Settings(projectile="40Ca", target="40Ca", energy=50, events=3, b=2, seed=1)
        >>> impaqmd.simulate(settings, force="sm").b.tolist()
        [2.0, 2.0, 2.0]
    """

    acceptance: Path | Mapping[str, Any] | None = None
    """A detector: microball, indra, indra-fazia, or a TOML file, which may add a trigger.
    Default: every charged particle is seen."""
    fragments: bool = False
    """Also store each fragment's true A, Z and momentum; without decay, its excitation and spin."""
    seen: bool = False
    """Also store the particles that the detector identified, as it measured them."""
    spectrum: bool = False
    """Also store each event's 30 x 30 spectrum in pt and rapidity."""

    def stored(self) -> dict[str, Any]:
        """Every setting, checked and with its default filled in, as plain JSON values.

        Files are replaced by their content, and a missing seed is drawn. Given back as settings,
        the result gives the same events.
        """
        beam = self._beam()
        model = self._model().resolved(beam)
        events = whole("events", self.events, 1, EVENT_LIMIT)
        first = whole("first_event", self.first_event, 0, EVENT_LIMIT - events)
        if first and self.seed is None:
            raise InputError("the ranges of one run share a seed: add --seed to --first-event")
        if self.seen and self.acceptance is None:
            raise InputError("--seen needs a detector: add --acceptance, or use --fragments")
        return {
            "projectile": str(beam.projectile),
            "target": str(beam.target),
            "energy": beam.energy,
            "events": events,
            **self._geometry(beam.widest_b(model.parameters.spread)),
            "seed": seed_or_new("seed", self.seed),
            "first_event": first,
            **asdict(model),
            "acceptance": self._detector(),
            "fragments": switch("fragments", self.fragments),
            "seen": switch("seen", self.seen),
            "spectrum": switch("spectrum", self.spectrum),
        }

    def _beam(self) -> Beam:
        energy = real("energy", self.energy)
        return Beam.named(self.projectile, self.target, energy)

    def _model(self) -> Model:
        values = {field.name: getattr(self, field.name) for field in fields(Model)}
        if isinstance(self.force, Mapping):
            values["force"] = build(Force, self.force, "force parameter")
        return Model(**values)

    def _geometry(self, widest: float) -> dict[str, Any]:
        given = [name for name in ("b", "b_range", "b_table") if getattr(self, name) is not None]
        if self.b_weight is not None and given in (["b"], ["b_table"]):
            given.append("b_weight")
        if len(given) > 1:
            both = " and ".join(f"--{name.replace('_', '-')}" for name in given[:2])
            raise InputError(f"{both} exclude each other: give one of them")
        unset = dict.fromkeys(("b", "b_range", "b_weight", "b_table"))
        if self.b is not None:
            return unset | {"b": impact_parameter("b", self.b)}
        if self.b_table is not None:
            return unset | {"b_table": read_b_table(self.b_table)}
        weight = choice("b_weight", self.b_weight or "geometric", ("geometric", "flat"))
        if self.b_range is None and weight == "geometric":
            return unset
        ends = (0.0, widest) if self.b_range is None else self.b_range
        if not hasattr(ends, "__len__") or len(ends) != 2:
            raise InputError(f"b_range must be two numbers, such as (0, 7), not {ends!r}")
        low, high = (impact_parameter("b_range", end) for end in ends)
        if low >= high:
            raise InputError(
                f"b_range must rise, not go from {low:g} to {high:g}: for one b, use --b"
            )
        return unset | {"b_range": [low, high], "b_weight": weight}

    def _detector(self) -> dict[str, Any] | None:
        if self.acceptance is None:
            return None
        from impaqmd.sim.detector.acceptance import Detector

        return Detector.load(self.acceptance).as_dict()
