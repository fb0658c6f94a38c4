"""Runs the examples on a page of the manual, as a reader would, in the current folder."""

import re
import shlex

from impaqmd.cli import main
from support.places import ROOT


def run_page(page, most_events=3000):
    """Run the blocks fenced as `sh` and `python`, in order, and return Python's variables.

    Larger counts after `--events` or `events=` are cut down to `most_events`.
    """
    text = re.sub(
        r"(--events |\bevents=)(\d[\d_]*(?:e\d)?)",
        lambda found: f"{found[1]}{min(int(float(found[2])), most_events)}",
        (ROOT / page).read_text(encoding="utf-8").replace("\\\n", ""),
    )
    variables = {}
    for kind, code in re.findall(r"(?s)```(sh|python)\n(.*?)```", text):
        if kind == "python":
            exec(code, variables)
        for line in code.splitlines() if kind == "sh" else ():
            if words := shlex.split(line, comments=True):
                assert words[0] == "impaqmd", f"fence this as console: {line}"
                main(words[1:])
    return variables
