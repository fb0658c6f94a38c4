"""`--help`: the commands by their job, and a command's options by their purpose."""

import inspect
import re
import shutil
import textwrap
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any, get_args

from impaqmd.cli.commands import COMMANDS, Option, command_options, options_of
from impaqmd.command import meanings

PURPOSES = {
    "Main options": "* train.truth output overwrite",  # The star is any that is in no group.
    "The classes": "calibrate classes percentiles cuts rising falling",
    "What 100% is": """sigma b_max sigma_error complete threshold anchor anchor_error recorded
        recorded_error sigma_above sigma_above_error upper""",
    "The reaction": "projectile target energy sqrt_s b b_range b_weight b_table",
    "The detector, selections and your own columns": """acceptance define select_particles
        select weights correct_for""",
    "Reading a table of particles": "frame unit observe.columns flow.columns",
    "The design of simulations": "design points tune.events tune.seed",
    "Bins and windows": "species y_bins pt_bins v1_window v2_window px_window",
    "What is written": "fragments seen spectrum lab keep tables figures label",
    "Nuclear matter": """force cross_section incompressibility symmetry_energy symmetry_slope
        effective_mass mass_splitting medium_factor""",
    "The run": "seed workers scheduler first_event",
    "For experts: the data": "truth contents reconstruct.events marks repeats unchecked",
    "For experts: the fit": "kernel degrees blur edge rounds validation correlation train.seed",
    "For experts: the Glauber model": "sigma_nn radius diffuseness beta2 beta4 hard_core",
    "For experts: the generator": """fix width_factor clusters cluster_radius formation_density
        formation_radius formation_momentum coalescence_momentum spectator_heat fused_heat decay
        pairing observe.force excitation_offset hand_over time dt dt_growth init mode precision""",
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
    jobs = groupby(COMMANDS.items(), lambda item: item[1].job)
    lists = [_list(job, ((name, x.summary) for name, x in items)) for job, items in jobs]
    about = "A fast QMD event generator, and impact parameters from measured observables."
    usage = "Usage: impaqmd COMMAND [OPTIONS], or impaqmd --version"
    return "\n\n".join([usage, about, *lists, _EXAMPLE, _SHARED])


def command_help(command: str) -> str:
    """What a command does, its examples, and its options with the expert ones last."""
    kind, options = options_of(command), command_options(command)
    # Prose is fitted to the terminal, and examples stand as they are.
    paragraphs = (inspect.getdoc(kind) or "").split("\n\n")
    about = [x if "\n " in x else textwrap.fill(x, _width()) for x in paragraphs]
    usage = ["Usage: impaqmd", command, *(_typed(x) for x in options if x.is_argument), "[OPTIONS]"]
    meaning, order = meanings(kind), " ".join(PURPOSES.values()).split()

    def place(option: Option) -> int:
        keys = [x for x in (f"{command}.{option.name}", option.name) if x in order]
        return order.index(keys[0]) if keys and not option.is_argument else 0

    titles = [title for title, names in PURPOSES.items() for _ in names.split()]
    groups = groupby(sorted(options, key=place), lambda x: titles[place(x)])
    lists = [
        _list(title, ((_typed(x), _explained(x, meaning)) for x in xs)) for title, xs in groups
    ]
    return "\n\n".join([" ".join(usage), *about, *lists, _SHARED])


def _typed(option: Option) -> str:
    """How an option is typed, as in --cuts X..."""
    if option.is_argument:
        name = option.name.upper().strip("_") + "..." * option.is_list
        return name if option.is_required else f"[{name}]"
    values = ["|".join(get_args(kind)) or _VALUES.get(kind, "TEXT") for kind in option.items]
    flags = "-o, --output" if "-o" in option.flags else option.flags[0]
    return " ".join([flags, *values]) + ("..." if option.is_list else "")


def _explained(option: Option, meaning: dict[str, str]) -> str:
    text = re.sub(r" In Python\b.*?\.(?= Default|$)", "", meaning[option.name])
    if option.is_required:
        return text if option.is_argument else f"{text} Required."
    is_unset = option.default is False or option.default in (None, ())
    return text if is_unset else f"{text} Default: {option.default}."


def _list(title: str, entries: Iterable[tuple[str, str]]) -> str:
    """Names, each with its meaning in a column beside it, or under it if the name is long."""
    lines, margin = [f"{title}:"], " " * _COLUMN
    wrapper = textwrap.TextWrapper(_width(), margin, margin, break_on_hyphens=False)
    for name, meaning in entries:
        name, text = f"  {name}".rstrip(), wrapper.fill(meaning)
        lines.append(name + text[len(name) :] if len(name) + 2 <= _COLUMN else f"{name}\n{text}")
    return "\n".join(lines)


def _width() -> int:
    return max(min(shutil.get_terminal_size().columns, _WIDEST), _COLUMN + 20)
