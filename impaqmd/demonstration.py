"""`impaqmd demo`: both halves at work on one collision."""

import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import impaqmd
from impaqmd.command import command
from impaqmd.options import CommandLine, PathLike, Range, Seed, Threaded

_COLLISION: dict[str, Any] = {"projectile": "112Sn", "target": "112Sn", "energy": 120}
_COMPILE = f"import impaqmd; impaqmd.simulate(**{_COLLISION}, b=2, events=1, precision='double')"


@dataclass(frozen=True, kw_only=True)
class DemoOptions(Threaded):
    """Simulate 112Sn+112Sn at 120 MeV/u, reconstruct b without seeing it, and compare with truth.

    Example:
      impaqmd demo -o demo
    """

    events: Annotated[int, Range(1, 10**8)] = 20_000
    """Number of minimum-bias events."""
    seed: Seed = 1
    """Seed of the random numbers."""
    output: Annotated[PathLike, CommandLine(Path, alias="-o")] = Path("demo")
    """The folder to write. An earlier demo in it is replaced."""


@command(DemoOptions)
def demo(options: DemoOptions) -> str:
    """Simulate, reconstruct and study the fluctuations, and return the summary of the report."""
    from impaqmd.files.output import new_folder

    folder = Path(options.output)
    run: dict[str, Any] = _COLLISION | {"seed": options.seed, "workers": options.workers}
    with ExitStack() as stack:
        draft = stack.enter_context(new_folder(folder, overwrite=(folder / "demo.toml").is_file()))
        if options.workers != 1:
            # The study needs double precision. A process compiles on one core only, so a second
            # one puts that into the cache meanwhile.
            other = subprocess.Popen([sys.executable, "-Pc", _COMPILE], stderr=subprocess.DEVNULL)
            stack.enter_context(other)
            stack.callback(other.kill)
        table = impaqmd.simulate(**run, events=options.events, output=draft / "events.parquet")
        (draft / "demo.toml").write_text(impaqmd.describe(table), encoding="utf-8")
        result = impaqmd.reconstruct(table, classes=5, truth="b")
        study = impaqmd.fluctuations(**run, b=2, events=max(options.events // 100, 2))
        result.write(draft, sections=study.sections())
    return f"{result}\n\n{study}\n\nReport: {folder / 'report.html'}"
