"""The rows of an event table, and their units. docs/reference/columns.md describes the columns."""

from dataclasses import replace
from typing import Any

import pyarrow as pa
from numpy.typing import DTypeLike

from impaqmd.files.batches import to_batch
from impaqmd.files.run import Run
from impaqmd.sim.base.event_batch import EventBatch
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.detector.apparatus import Apparatus, observe_batch
from impaqmd.sim.detector.observables import COLUMNS

TRUE_COLUMNS = ("fragment_", "photon_energy")
"""How the names begin of the columns that `--fragments` adds."""
SEEN_COLUMNS = ("seen_", "reaction_plane")
"""Likewise for `--seen`."""


def table_rows(
    batch: EventBatch, apparatus: Apparatus, *, fragments: bool, seen: bool
) -> pa.RecordBatch:
    """A row for each recorded event, perhaps with its true `fragments` and those `seen`."""
    observed = observe_batch(batch, apparatus)
    columns: dict[str, Any] = dict(observed.columns)
    photons = columns.pop("photon_energy", None)
    if fragments:
        if photons is not None:
            columns["photon_energy"] = photons
        columns |= _lists("fragment", batch.particles, apparatus.dtype)
    if seen:
        columns |= _lists("seen", observed.particles, apparatus.dtype)
        columns["reaction_plane"] = observed.plane.astype(apparatus.dtype)
    return to_batch(columns, observed.recorded)


def _lists(prefix: str, particles: Particles, dtype: DTypeLike) -> dict[str, tuple[Any, Any]]:
    """Our generator's fragments need no masses, which follow from A."""
    px, py, pz = particles.momentum.T.astype(dtype)
    lists = {"a": particles.a, "z": particles.z, "px": px, "py": py, "pz": pz}
    if particles.pdg is not None or particles.resolved is not None:
        lists["mass"] = particles.mass.astype(dtype)
    for name in ("pdg", "resolved", "excitation", "spin"):
        if (values := getattr(particles, name)) is not None:
            lists[name] = values.astype(dtype) if values.dtype.kind == "f" else values
    return {f"{prefix}_{name}": (particles.offsets, values) for name, values in lists.items()}


def with_columns(run: Run) -> Run:
    """The run, with the units and trends of the columns that its settings ask for."""
    settings, made = run.settings, TRUE_COLUMNS + SEEN_COLUMNS
    units = {name: unit for name, unit in run.units.items() if not name.startswith(made)}
    units |= {"event": "", "b": "fm"} | {name: column.unit for name, column in COLUMNS.items()}
    if settings["fragments"]:
        units |= {f"fragment_p{axis}": "MeV/c" for axis in "xyz"}
        if not run.geometry:
            units["fragment_mass"] = "MeV"
        if settings.get("decay") == "none":
            units |= {"fragment_excitation": "MeV", "fragment_spin": "hbar"}
        elif settings.get("decay"):
            units["photon_energy"] = "MeV"
    if settings["seen"]:
        units |= {"seen_a": "", "seen_z": ""} | {f"seen_p{axis}": "MeV/c" for axis in "xyz"}
        units |= {"seen_mass": "MeV", "seen_resolved": "", "reaction_plane": "rad"}
    rising = [name for name, column in COLUMNS.items() if column.trend == "rises"]
    falling = [name for name, column in COLUMNS.items() if column.trend == "falls"]
    return replace(run, units=units, rising=rising, falling=falling)
