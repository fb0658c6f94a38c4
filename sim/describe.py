"""An event table's settings as a config file that reproduces it, or a preset's, or a force's."""

import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tomli_w

from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.files.names import listing
from impaqmd.files.read import open_run
from impaqmd.files.run import FORMAT
from impaqmd.sim.detector.acceptance import PRESETS, Detector, preset
from impaqmd.sim.options import InfoOptions
from impaqmd.sim.setup.forces import FORCES, Force
from impaqmd.sim.setup.model import Model

_OLDEST_FORCE = asdict(FORCES["stiff"]) | {"spread": 0, "step": 0, "cross_section": "reduced"}
"""What a force had in the versions that did not yet store one of its parameters."""


@command(InfoOptions)
def describe(options: InfoOptions) -> str:
    """TOML for `impaqmd simulate --config`, under comments that say what the file holds.

    For a preset detector it gives the text of its file, which you can copy and edit. For the
    name of a force it gives its parameters, under the properties of its nuclear matter.

    Example:
        >>> run = {"projectile": "12C", "target": "12C", "energy": 120, "events": 3, "seed": 1}
        >>> config = describe(impaqmd.simulate(**run, output="c.parquet"))
        >>> 'projectile = "12C"' in config.splitlines()
        True
    """
    if file := preset(options.path):
        return file.read_text(encoding="utf-8")
    if str(options.path) in FORCES and not Path(options.path).is_file():
        force = FORCES[str(options.path)]
        return _config([_matter(force)], {"force": asdict(force)})
    table = open_run(options.path)
    run, ranges = table.run, table.run.ranges
    if not run.is_ours:
        names = listing(table.names)
        raise InputError(f"{table.label} is not an event table of impaqmd: its columns are {names}")
    settings = {name: value for name, value in run.settings.items() if value is not None}
    if isinstance(settings.get("force"), dict):
        settings["force"] = _OLDEST_FORCE | settings["force"]
    for name, file in PRESETS.items():
        if settings.get("acceptance") == Detector.load(file).as_dict():
            settings["acceptance"] = name
    columns = (f"{x} [{run.units[x]}]" if run.units.get(x) else x for x in table.names)
    spans = ", ".join(f"{first} to {stop - 1}" for first, stop in ranges)
    comments = [
        f"Written by impaqmd {run.version}, code {run.code}, in format {FORMAT}.",
        f"{table.rows:,} rows" + (f", of events {spans}." if spans else "."),
        f"Columns: {', '.join(columns)}.",
    ]
    if sigma := run.geometry and run.geometry.sigma:
        comments.append(f"Minimum bias, with a reaction cross-section of {sigma:.0f} mb.")
    if "dt" in settings:  # The events are from our transport.
        comments.append(_matter(Model.from_settings(settings).parameters))
    if table.rows != run.rows:
        comments.append(f"It was edited: it was written with {run.rows:,} rows.")
    if len(ranges) > 1:
        settings |= {"first_event": ranges[0][0], "events": ranges[0][1] - ranges[0][0]}
        comments.append("These settings give the first range. Run each of the others, and merge.")
    return _config(comments, settings)


def _matter(force: Force) -> str:
    properties = (f"{name} {round(x, 3) + 0:.3g}" for name, x in asdict(force.matter).items())
    return f"The force's nuclear matter, in MeV and fm: {', '.join(properties)}."


def _config(comments: list[str], settings: dict[str, Any]) -> str:
    printable = ("".join(c if c.isprintable() else " " for c in text) for text in comments)
    lines = (line for text in printable for line in textwrap.wrap(text, 98))
    return "".join(f"# {line}\n" for line in lines) + tomli_w.dumps(settings)
