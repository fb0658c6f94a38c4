"""Every command is its Python function, called with the fields of its class of options."""

import inspect
import time
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any, NamedTuple

from cyclopts import Parameter

import impaqmd
from impaqmd.command import parameters, with_arguments
from impaqmd.options import CommandLine, bare_type, marker


class Command(NamedTuple):
    """A line of the list of commands."""

    module: str  # Where its options are declared: those of `simulate` as `SimulateOptions`.
    summary: str
    function: str | None = None  # Its Python function, where that has another name.


COMMANDS = {
    "demo": Command(
        "demonstration", "Simulate collisions, reconstruct their b, and report against the truth."
    ),
    "simulate": Command("sim.options", "Generate QMD events."),
    "observe": Command(
        "sim.options", "Compute our observables from lists of particles, through a detector."
    ),
    "glauber": Command(
        "recon.glauber.options",
        "Generate the geometry of collisions with a Monte Carlo Glauber model.",
    ),
    "flow": Command(
        "event_plane.options",
        "Measure directed and elliptic flow, about an event plane or the true plane.",
    ),
    "reweight": Command(
        "recon.analysis.options", "Weight a simulation to match a class's distribution of b."
    ),
    "fluctuations": Command("sim.options", "Find where the fluctuations at one b come from."),
    "merge": Command("sim.options", "Join event tables of one run."),
    "info": Command(
        "sim.options", "Print an event table's settings as a config that reproduces it.", "describe"
    ),
    "reconstruct": Command(
        "recon.base.options", "Sort events into centrality classes, and reconstruct their b."
    ),
    "export": Command(
        "publish.options",
        "Write a result as a C++ header, a ROOT file, a LaTeX table or for HEPData.",
    ),
    "unfold": Command(
        "recon.analysis.options", "Find the mean of measured columns against the true b."
    ),
    "compare": Command("recon.analysis.options", "Lay simulations over data, class by class."),
    "train": Command("recon.learn.options", "Train a model that gives each event its b."),
    "predict": Command("recon.path.options", "Give each event its b and its class."),
    "explain": Command("recon.learn.options", "Show what a trained model has learned."),
}


def command_function(name: str) -> Callable[..., None]:
    """A function whose signature gives cyclopts the command's options, and its docstring the help.

    The work's own code is imported only when it is called.
    """
    command = COMMANDS[name]
    kind = getattr(import_module(f"impaqmd.{command.module}"), f"{name.title()}Options")
    taken = [x for x in map(_on_command_line, parameters(kind)) if x is not None]
    signature = inspect.Signature(sorted(taken, key=lambda parameter: parameter.kind))

    def run(*values: Any, **named: Any) -> None:
        given, start = signature.bind(*values, **named).arguments, time.monotonic()
        returned = getattr(impaqmd, command.function or name)(**given)
        print(kind(**given).message(returned, time.monotonic() - start).rstrip("\n"))

    run.__name__, run.__doc__ = name, with_arguments(kind.__doc__, kind)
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
