"""Every command is its Python function, and takes the fields of its class of options."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from inspect import Parameter
from typing import Any, NamedTuple, get_args, get_origin

from impaqmd.command import parameters
from impaqmd.options import UNIONS, CommandLine, bare_type, flag, marker


class Command(NamedTuple):
    job: str  # The heading under which it stands.
    module: str  # Where its options are declared: those of `simulate` as `SimulateOptions`.
    summary: str
    function: str | None = None  # Its Python function, where that has another name.


_start = partial(Command, "Start here")
_make = partial(Command, "Make events")
_find = partial(Command, "Find the impact parameter b")
_analyse = partial(Command, "Analyse in classes of centrality, and publish")
_study = partial(Command, "Study the models")
COMMANDS = {
    "demo": _start("demonstration", "Simulate, reconstruct b, and check it by the truth."),
    "simulate": _make("sim.options", "Generate QMD events."),
    "observe": _make("sim.options", "Make events of any particles, through a detector."),
    "merge": _make("sim.options", "Join event tables of one run."),
    "info": _make("sim.options", "Print the settings that reproduce an event table.", "describe"),
    "reconstruct": _find("recon.base.options", "Sort events into classes, and find their b."),
    "train": _find("recon.learn.options", "Train a model of b on simulated events."),
    "predict": _find("recon.path.options", "Give each event its b and its class."),
    "compare": _analyse("recon.analysis.options", "Give class means, with any simulations."),
    "unfold": _analyse("recon.analysis.options", "Find measured means against the true b."),
    "flow": _analyse("event_plane.options", "Measure directed and elliptic flow."),
    "reweight": _analyse("recon.analysis.options", "Give a simulation the b of a class."),
    "export": _analyse("publish.options", "Write a result as LaTeX, HEPData, ROOT or C++."),
    "tune": _study("tuning.options", "Fit settings of the generator to data."),
    "glauber": _study("recon.glauber.options", "Generate geometries with a Glauber model."),
    "fluctuations": _study("sim.options", "Find where the fluctuations at one b come from."),
    "explain": _study("recon.learn.options", "Show what a trained model has learned."),
}


def options_of(name: str) -> Any:
    """The class of a command's options. Importing it loads none of the work's own code."""
    return getattr(import_module(f"impaqmd.{COMMANDS[name].module}"), f"{name.title()}Options")


class Option:
    """A field of a class of options, as the command line has it."""

    def __init__(self, field: Parameter, use: CommandLine) -> None:
        self.name, self.default, is_output = field.name, field.default, field.name == "output"
        self.flags = [flag(field.name), *filter(None, [use.alias])]
        self.is_argument = field.kind is not field.KEYWORD_ONLY and not is_output
        self.is_required = field.default is field.empty or (is_output and field.default is None)
        self.kinds = get_args(use.kind) if get_origin(use.kind) in UNIONS else (use.kind,)
        """The types that it takes. Words are read as the first, and tables as any other."""
        origin, parts = get_origin(self.kinds[0]), get_args(self.kinds[0])
        self.is_list = origin in (list, Sequence)
        self.items = parts if self.is_list or origin is tuple else self.kinds[:1]
        """The type of each of its words, or in a list that of all."""


def command_options(command: str) -> list[Option]:
    """All that do not belong to Python alone, with the arguments first."""
    uses = [
        (x, marker(x.annotation, CommandLine) or CommandLine(bare_type(x.annotation)))
        for x in parameters(options_of(command))
    ]
    return [Option(field, use) for field, use in uses if use.kind is not None]
