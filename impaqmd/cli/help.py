"""`--help`: the commands by their job, and a command's options by their purpose."""

import inspect
import re
import shutil
import textwrap
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from impaqmd.cli.adapter import COMMANDS, command_parameters, options_of
from impaqmd.command import meanings
from impaqmd.options import bare_type, flag

PURPOSES = {
    "Main options": "",  # They also hold the arguments, and any option that is in no other group.
    "The classes": "calibrate classes percentiles cuts rising falling",
    "What 100% is": """sigma b_max sigma_error complete threshold anchor anchor_error recorded
        recorded_error sigma_above sigma_above_error upper""",
    "The reaction": "projectile target energy sqrt_s b b_range b_weight b_table",
    "The detector, selections and your own columns": """acceptance define select_particles
        select weights correct_for""",
    "Reading a table of particles": "frame unit observe.columns flow.columns",
    "The design of simulations": "design points tune.events tune.seed",
    "Bins and windows": "species y_bins pt_bins v1_window v2_window px_window",
    "What is written": "output overwrite fragments seen spectrum lab keep tables figures label",
    "Nuclear matter": """force cross_section incompressibility symmetry_energy symmetry_slope
        effective_mass mass_splitting medium_factor""",
    "The run": "seed workers scheduler first_event",
    "For experts: the data": "truth contents reconstruct.events marks repeats unchecked",
    "For experts: the fit": "kernel degrees blur edge rounds validation correlation",
    "For experts: the Glauber model": "sigma_nn radius diffuseness beta2 beta4 hard_core",
    "For experts: the generator": """width_factor clusters cluster_radius decay excitation_offset
        time dt dt_growth init mode precision""",
}
"""The options of each group, in order. COMMAND.NAME places an option for that command alone."""
_COLUMN = 28  # Where the meaning of an option starts [characters].
_WIDEST = 100  # The longest line that is still easy to read [characters].
_VALUES: dict[Any, str] = {bool: "", int: "N", float: "X", Path: "PATH"}  # Any other is TEXT.
_EXAMPLE = """Example:
  impaqmd simulate --projectile 112Sn --target 112Sn --energy 120 \\
    --events 20000 -o sn.parquet
  impaqmd reconstruct sn.parquet --classes 5 -o sn
  impaqmd reconstruct --help"""
_SHARED = """Units: fm, fm/c, MeV/u, mb. Every command also takes --config FILE.toml, whose
keys are the names of its options; the command line overrides the file."""


def overview() -> str:
    """The help of `impaqmd` itself."""
    jobs = groupby(COMMANDS.items(), lambda item: item[1].job)
    lists = [_list(job, ((name, x.summary) for name, x in items)) for job, items in jobs]
    about = "A fast QMD event generator, and impact parameters from measured observables."
    usage = "Usage: impaqmd COMMAND [OPTIONS], or impaqmd --version"
    return "\n\n".join([usage, about, *lists, _EXAMPLE, _SHARED])


def command_help(command: str) -> str:
    """What a command does, its examples, and its options with the expert ones last."""
    kind = options_of(command)
    taken, meaning = {x.name: x for x in command_parameters(kind)}, meanings(kind)
    arguments = {
        name: name.upper().strip("_") + "..." * _value(bare_type(x.annotation)).endswith("...")
        for name, x in taken.items()
        if x.kind is not x.KEYWORD_ONLY
    }
    listed = {name: title for title, names in PURPOSES.items() for name in names.split()}
    groups: dict[str, list[tuple[str, str]]] = {title: [] for title in PURPOSES}
    keys = {f"{command}.{x}" if f"{command}.{x}" in listed else x: x for x in taken}
    for key in [*(x for x in keys if x not in listed), *(x for x in listed if x in keys)]:
        name, option = keys[key], taken[keys[key]]
        text = re.sub(r" In Python\b.*?\.(?= Default|$)", "", meaning[name])
        if option.default is option.empty:
            text += " Required."
        elif option.default is not False and option.default not in (None, ()):
            text += f" Default: {option.default}."
        typed = f"{'-o, ' * (name == 'output')}{flag(name)} {_value(bare_type(option.annotation))}"
        is_main = name in arguments or key not in listed
        groups["Main options" if is_main else listed[key]].append(
            (arguments.get(name, typed), text)
        )
    usage = " ".join(["Usage: impaqmd", command, *arguments.values(), "[OPTIONS]"])
    lists = [_list(title, entries) for title, entries in groups.items() if entries]
    return "\n\n".join([usage, _description(kind), *lists, _SHARED])


def _description(kind: type) -> str:
    """The docstring of a command's options, with its prose fitted to the terminal."""
    paragraphs = (inspect.getdoc(kind) or "").split("\n\n")
    return "\n\n".join(x if "\n " in x else textwrap.fill(x, _width()) for x in paragraphs)


def _value(kind: Any) -> str:
    """What is typed after an option of this type."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return "|".join(parts)
    if origin is tuple:
        return " ".join(map(_value, parts))
    if parts:  # Of several types the first is named. A sequence has only one.
        return _value(parts[0]) + "..." * (len(parts) == 1)
    return _VALUES.get(kind, "TEXT")


def _list(title: str, entries: Iterable[tuple[str, str]]) -> str:
    """Names, each with its meaning in a column beside it."""
    lines = [f"{title}:"]
    for name, meaning in entries:
        name = f"  {name}".rstrip()
        text = [
            " " * _COLUMN + x
            for x in textwrap.wrap(meaning, _width() - _COLUMN, break_on_hyphens=False)
        ]
        if len(name) + 2 <= _COLUMN:
            name += text.pop(0)[len(name) :]
        lines += [name, *text]
    return "\n".join(lines)


def _width() -> int:
    return max(min(shutil.get_terminal_size().columns, _WIDEST), _COLUMN + 20)
