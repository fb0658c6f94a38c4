"""The layout of `--help`: plain columns, which are drawn faster than boxes and copy cleanly."""

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any

_COLUMN = 28  # Where the meaning of an option starts [characters].
_WIDEST = 100  # The longest line that is still easy to read [characters].
_SHARED = (
    "Units: fm, fm/c, MeV/u, mb. Every command also takes --config FILE.toml, whose keys are the "
    "names of its options; the command line overrides the file."
)


def usage(command: Callable[..., Any]) -> str:
    """The line that shows a command's arguments."""
    arguments = [
        parameter.name.upper().strip("_") + ("..." if "list[" in str(parameter.annotation) else "")
        for parameter in inspect.signature(command).parameters.values()
        if parameter.kind is not parameter.KEYWORD_ONLY
    ]
    return " ".join(["Usage: impaqmd", command.__name__, *arguments, "[OPTIONS]"])


def epilogue(documented: Callable[..., Any] | str) -> str:
    """A docstring's examples, which cyclopts leaves out, and what all commands share."""
    text = documented if isinstance(documented, str) else inspect.getdoc(documented) or ""
    examples = re.findall(r"^Examples?:\n(?: .*\n?)+", text, re.MULTILINE)
    return "\n\n".join([*map(str.rstrip, examples), _SHARED])


def print_options(console: Any, options: Any, panel: Any) -> None:
    """Print a cyclopts `HelpPanel`. Nested options, as in --force.alpha, are left to configs."""
    lines, width = [f"{panel.title}:"], max(min(console.width, _WIDEST) - _COLUMN, 20)
    for entry in panel.entries:
        label = " ".join([entry.positional_label or "", *entry.all_options]).strip()
        if "." in label:
            continue
        value = "|".join(entry.choices or ()) or (entry.metavar or "").partition("|")[0]
        label = f"  {label} {'' if entry.positional_label else value}".rstrip()
        words = "".join(part.text for part in console.render(entry.description or "")).split()
        if entry.required:
            words.append("Required.")
        elif entry.default not in (None, "False", "()"):
            words.append(f"Default: {entry.default}.")
        text = [" " * _COLUMN + line for line in textwrap.wrap(" ".join(words), width)]
        if text and len(label) + 2 <= _COLUMN:
            label += text.pop(0)[len(label) :]
        lines += [label, *text]
    if panel.entries:
        console.out("\n".join(lines), highlight=False)
