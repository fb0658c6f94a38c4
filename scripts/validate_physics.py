"""Validate the generator, and write the tables and figures of docs/methods/validation.md.

Usage: python scripts/validate_physics.py [--quick] [-o FOLDER] [CHECK ...]

All checks take about 15 minutes on one core. Event samples are kept and reused.
"""

import argparse
from importlib import import_module
from pathlib import Path

from impaqmd import style
from samples import ROOT

CHECKS = ["nuclei", "matter", "box", "energy", "steps", "flow", "isospin", "medium", "decay"]
CHECKS += ["measured"]


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(CHECKS)}; default: all")
    parser.add_argument("--quick", action="store_true", help="a hundredth of the events")
    parser.add_argument("-o", "--output", type=Path, help="default: figures/validation")
    options = parser.parse_args(words)
    if unknown := set(options.checks) - set(CHECKS):
        parser.error(f"there is no check {unknown.pop()}")
    usual = ROOT / ("samples/quick" if options.quick else "figures") / "validation"
    folder = options.output or usual
    folder.mkdir(parents=True, exist_ok=True)
    for name in options.checks or CHECKS:
        check = import_module(f"validation.{name}")
        table = check.measure(0.01 if options.quick else 1.0)
        table.to_csv(folder / f"{name}.csv", index=False, float_format="%.5g")
        print(f"\n{check.__doc__}\n{table.to_string(index=False, float_format='{:.4g}'.format)}")
        if hasattr(check, "draw"):
            style.save(check.draw(table), folder / f"{name}.png")


if __name__ == "__main__":
    main()
