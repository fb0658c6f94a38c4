"""Write docs/reference/commands.md from the commands' help."""

import os
import re
from collections import defaultdict

from impaqmd.cli.commands import COMMANDS
from impaqmd.cli.help import command_help
from samples import ROOT

HEAD = """# Commands

`python scripts/write_reference.py` makes this page from each command's `--help`. An option that
several commands share is explained at the first of them.

Units are fm, fm/c, MeV/u of beam kinetic energy, and mb. An option has the same name
[in Python](python.md), with `_` for `-`, and in the TOML file that every command takes as
`--config`.
"""
ENTRY = re.compile(r"(?m)^  (--[\w-]+).*\n(?: {28}.*\n)*")  # An option, and what it means.


def section(name: str, first: dict[str, str]) -> str:
    """The help of a command. `first` has the command that first had each entry, and is added to."""
    shared = defaultdict(list)

    def once(entry: re.Match[str]) -> str:
        if (owner := first.setdefault(entry[0], name)) == name:
            return entry[0]
        shared[owner].append(f"`{entry[1]}`")
        return ""

    text = ENTRY.sub(once, command_help(name).partition("\nUnits: ")[0])
    text = re.sub(r"(?m)^\S.*:\n(?=\n|\Z)\n?", "", text)  # A group that has no option left.
    lines = [f"## {name}\n\n```text", *map(str.rstrip, text.strip().splitlines()), "```\n"]
    lines += [f"- As for [{x}](#{x}): {', '.join(flags)}" for x, flags in shared.items()]
    return "\n".join(lines).rstrip() + "\n"


if __name__ == "__main__":
    os.environ["COLUMNS"] = "100"
    explained: dict[str, str] = {}
    parts = [HEAD, *(section(name, explained) for name in COMMANDS)]
    (ROOT / "docs/reference/commands.md").write_text("\n".join(parts), encoding="utf-8")
