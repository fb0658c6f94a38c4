"""The one way from particles to columns, which `simulate`, `observe` and `flow` all take.

source > detector > observables > trigger > the rows of an event table
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from impaqmd.files.batches import to_batch
from impaqmd.files.run import Run
from impaqmd.sim.base.particles import Columns, EventBatch, Particles
from impaqmd.sim.detector.acceptance import Detector
from impaqmd.sim.detector.observables import COLUMNS, compute_observables
from impaqmd.sim.setup.beam import Beam

TRUE_NAMES = ("fragment_", "photon_energy")  # How the names begin that `--fragments` adds.
SEEN_NAMES = ("seen_", "reaction_plane")  # Likewise for `--seen`.


@dataclass(frozen=True)
class Apparatus:
    """All that decides what is recorded of an event's particles."""

    beam: Beam | None  # Without it there are only the columns that a boost along z leaves alone.
    detector: Detector | None = None  # Without one the particles stay as they are, neutrons too.
    seed: int | None = None  # Of the detector's random numbers.
    dtype: DTypeLike = np.float64  # The precision of stored momenta, and of the columns.
    spectrum: bool = False  # Whether the column `spectrum` is made.
    fragments: bool = False  # Whether a row lists the true particles,
    seen: bool = False  # and whether it lists those that were seen.

    @cached_property
    def response(self) -> Any:
        """The detector's arrays, laid out for the compiled code."""
        from impaqmd.sim.detector.response import Response  # Numba is slow to import.

        return self.detector and Response.of(self.detector.arrays)


def observe_batch(batch: EventBatch, apparatus: Apparatus, observables: bool = True) -> EventBatch:
    """The events as the apparatus sees them, with `recorded` false where they miss its trigger.

    A detector turns each event to a random azimuth, and gives the particles that it identifies,
    as it measures them. Their momenta are still in the centre-of-mass frame. The `observables`
    join the batch's columns. They take time, and an analysis of the particles may do without.
    """
    beam, detector, dtype = apparatus.beam, apparatus.detector, apparatus.dtype
    # Momenta are rounded as they are when stored, so that stored particles give the same columns.
    momentum = batch.particles.momentum.astype(dtype).astype(np.float64)
    particles = batch.particles._replace(momentum=momentum)

    def columns_of(seen: Particles, hits: NDArray[np.int32] | None = None) -> Columns:
        columns = compute_observables(seen, beam, spectrum=apparatus.spectrum, dtype=dtype)
        return columns if hits is None else columns | {"hits": hits}

    if detector is None:
        columns = columns_of(particles) if observables else {}
        return batch._replace(particles=particles, columns=batch.columns | columns)

    assert beam is not None  # `Source.apparatus` refuses a detector without it.
    signals = apparatus.response.to(particles, beam.cm_rapidity, apparatus.seed or 0, batch.numbers)
    seen, hits = signals.of_arrays([True] * len(detector.arrays))
    columns = columns_of(seen, hits) if observables else {}

    recorded = batch.recorded
    if detector.trigger:
        in_trigger = [array.in_trigger for array in detector.arrays]
        is_known = observables and all(in_trigger)
        triggering = columns if is_known else columns_of(*signals.of_arrays(in_trigger))
        for name, least in detector.trigger.items():
            recorded = recorded & (triggering[name] >= least)
    plane = batch.plane + signals.plane
    return EventBatch(seen, batch.numbers, batch.columns | columns, plane, recorded)


def table_rows(batch: EventBatch, apparatus: Apparatus) -> pa.RecordBatch:
    """A row for each recorded event."""
    observed = observe_batch(batch, apparatus)
    columns: dict[str, Any] = dict(observed.columns)
    photons = columns.pop("photon_energy", None)
    if apparatus.fragments:
        if photons is not None:
            columns["photon_energy"] = photons
        columns |= _lists("fragment", batch.particles, apparatus.dtype)
    if apparatus.seen:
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


def with_units(run: Run) -> Run:
    """The run, with the units and trends of the columns that its settings ask for."""
    settings, made = run.settings, TRUE_NAMES + SEEN_NAMES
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
