"""The options of `tune`. This file loads no heavy library."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from impaqmd.errors import InputError, refusing
from impaqmd.options import (
    SEED_LIMIT,
    CommandLine,
    FolderOutput,
    OneTable,
    PathLike,
    Range,
    Stored,
    Tables,
    check_spelling,
    marker,
    within,
)
from impaqmd.recon.path.options import CalibrationOptions
from impaqmd.sim.settings import Distributed, FileOrContent
from impaqmd.sim.setup.model import Physics

UNITS = {x.name: limits.unit for x in fields(Physics) if (limits := marker(x.type, Range))}
UNITS["cross_section"] = "mb"
"""Of every setting that can be varied."""
NUISANCE = {
    "width_factor": 0.1,
    "formation_density": 0.2,
    "formation_radius": 0.1,
    "formation_momentum": 0.1,
    "cluster_radius": 0.1,
    "coalescence_momentum": 0.1,
    "spectator_heat": 0.25,
    "fused_heat": 0.2,
    "hand_over": 0.15,
    "pairing": 0.2,
}
"""The model's own constants, each with the share of its default by which it is free either way."""
Named = Annotated[Any, CommandLine(list[str])]  # Words NAME=VALUE, or in Python also a mapping.


@dataclass(frozen=True)
class TuneOptions(FolderOutput, Distributed, Physics, CalibrationOptions):
    r"""Fit settings of the generator to data in centrality classes, and give their posterior.

    It simulates a design of settings, and keeps it. So a run that was stopped
    continues when it is repeated, and other columns or data take only seconds.

    Example:
      impaqmd tune centrality data.parquet --projectile 48Ca --target 64Ni \
        --energy 140 --acceptance indra --columns multiplicity et_light z_max \
        --vary incompressibility=200:380 medium_factor=0.5:1.5 \
        --systematic 3% -o tuned
    """

    main_file = "tuned.csv"
    result: Stored
    """The result of reconstruct, or a trained model with --calibrate, or the folder of either."""
    data: OneTable
    """Events with the result's observables, or a histogram."""
    _: KW_ONLY
    vary: Named
    """The settings of simulate to fit, as NAME=LOW:HIGH. The prior is flat between the two."""
    fix: Sequence[str] = ()
    """Those of the model's own constants, such as width_factor, to hold at their defaults, or all.
    Default: each is free and is integrated out, unless it is given another value."""
    also: Tables = ()
    """Further reactions in the same fit, each as its RESULT and its DATA."""
    projectile: Sequence[str] = ()
    """The beam nucleus: one for all reactions, or one for each. Default: as the data state it."""
    target: Sequence[str] = ()
    """The nucleus at rest, likewise."""
    energy: Sequence[float] = ()
    """Kinetic energy of the beam [MeV/u], likewise."""
    acceptance: FileOrContent = None
    """The detector, as for simulate. Default: any that the data state."""
    select_particles: str | None = None
    """A condition that simulated particles must meet. Default: any that the data state."""
    columns: Sequence[str] | None = None
    """The columns to fit, as for compare. Default: every one that the data and the model have."""
    ratios: Sequence[str] = ()
    """Columns that enter only as ratios of each further reaction to the first, class by class."""
    systematic: Named = ()
    """The data's relative systematic standard error, such as 3%, which cancels in ratios.
    COLUMN=5% gives a column or a ratio its own. Default: none."""
    correlation: Annotated[float, Range(0, 1)] = 0.5
    """Between a column's systematic errors in any two classes, bins or reactions."""
    contents: Literal["events", "counts", "density"] | None = None
    """What the data's rows or bins hold, where the file does not settle it."""
    design: Annotated[PathLike | None, CommandLine(Path)] = None
    """The folder that keeps the simulations. Default: tune-design, beside the output."""
    points: Annotated[int, Range(24, 2000)] = 128
    """Number of settings in the design. A larger number continues a design."""
    events: Annotated[int, Range(100, 200_000)] = 3000
    """Number of events of each reaction at each point."""
    seed: Annotated[int, Range(0, SEED_LIMIT)] = 0
    """Seed of the design and of the sampling."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_spelling(map(_name_of, self.fix), [*NUISANCE, "all"], "constant to --fix")
        self.systematic_errors()
        if not self.ranges():
            raise InputError("name a setting to fit, as in --vary medium_factor=0.5:1.5")
        if not isinstance(self.also, list | tuple) or len(self.also) % 2:
            raise InputError("--also takes the RESULT and the DATA of each further reaction")
        if self.also and self.calibrate is not None:
            raise InputError("--calibrate is for one reaction: with --also, give reconstructions")
        if self.ratios and not self.also:
            raise InputError("--ratios needs a second reaction: add --also RESULT DATA")

    def reactions(self) -> list[tuple[Any, Any]]:
        """The result and the data of each."""
        return [(self.result, self.data), *zip(self.also[::2], self.also[1::2], strict=True)]

    def ranges(self) -> dict[str, tuple[float, float]]:
        """Those of `vary`, checked against the limits of the settings."""
        ranges = {}
        for word, ends in _pairs("--vary", self.vary):
            with refusing(f"--vary takes NAME=LOW:HIGH, and cannot read {ends}", with_cause=False):
                name = _name_of(word)
                low, high = map(float, ends.split(":") if isinstance(ends, str) else ends)
            check_spelling([name], UNITS, "numeric setting to --vary")
            if not low < high:
                raise InputError(f"--vary {name} must rise, not go from {low:g} to {high:g}")
            for end in low, high:
                Physics(**{name: end})  # type: ignore[arg-type]
            ranges[name] = low, high
        return ranges

    def physics(self) -> dict[str, Any]:
        """The settings that were given a value, and the force."""
        given = [x.name for x in fields(Physics) if getattr(self, x.name) != x.default]
        return {name: getattr(self, name) for name in ("force", *given)}

    def free_constants(self) -> list[str]:
        """Those that are neither given, nor varied, nor fixed."""
        taken = {*self.physics(), *self.ranges(), *map(_name_of, self.fix)}
        return [name for name in NUISANCE if not taken & {name, "all"}]

    def systematic_errors(self) -> dict[str, float]:
        """By column, and under "" that of all others."""
        errors = {}
        for column, size in _pairs("--systematic", self.systematic):
            with refusing(f"--systematic takes a share such as 3%, not {size}", with_cause=False):
                share = float(size[:-1]) / 100 if str(size).endswith("%") else float(size)
            errors[column] = within("--systematic", share, 0, 0.9, ", as in 0.03 or 3%")
        return errors


def _name_of(word: str) -> str:
    return word.strip(" -").lower().replace("-", "_")


def _pairs(option: str, given: Any) -> list[tuple[str, Any]]:
    """The names and the values of a mapping, or of words. A bare value has the name ""."""
    if isinstance(given, Mapping):
        pairs = [(str(name), value) for name, value in given.items()]
    else:
        words = given if isinstance(given, list | tuple) else [] if given is None else [given]
        pairs = [str(word).rpartition("=")[::2] for word in words]
    if len(dict(pairs)) < len(pairs):
        raise InputError(f"{option} gives something two values: write NAME=... once for each")
    return pairs
