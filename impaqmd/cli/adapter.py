"""Every command is its Python function, called with the fields of its class of options."""

import inspect
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Annotated, Any, NamedTuple

from cyclopts import Parameter

import impaqmd
from impaqmd.command import parameters
from impaqmd.options import CommandLine, bare_type, marker


class Command(NamedTuple):
    """A line of the list of commands."""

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


def command_parameters(kind: type) -> list[inspect.Parameter]:
    """The options that the command line has, with the arguments first."""
    return sorted(filter(None, map(_on_command_line, parameters(kind))), key=lambda x: x.kind)


def command_function(name: str) -> Callable[..., None]:
    """A function whose signature gives cyclopts the command's options."""
    kind = options_of(name)
    signature = inspect.Signature(taken := command_parameters(kind))

    def run(*values: Any, **named: Any) -> None:
        given, start = signature.bind(*values, **named).arguments, time.monotonic()
        returned = getattr(impaqmd, COMMANDS[name].function or name)(**given)
        print(kind(**given).message(returned, time.monotonic() - start).rstrip("\n"))

    run.__annotations__ = {parameter.name: parameter.annotation for parameter in taken}
    run.__signature__ = signature  # type: ignore[attr-defined]
    return run


def _on_command_line(parameter: inspect.Parameter) -> inspect.Parameter | None:
    """A parameter with the type that its words are read as, or None if only Python has it."""
    use = marker(parameter.annotation, CommandLine) or CommandLine(bare_type(parameter.annotation))
    if use.kind is None:
        return None
    if parameter.name == "output":
        default = parameter.empty if parameter.default is None else parameter.default
        parameter = parameter.replace(kind=parameter.KEYWORD_ONLY, default=default)
    kind = use.kind | None if parameter.default is None else use.kind
    return parameter.replace(annotation=Annotated[kind, Parameter(alias=use.alias)])
