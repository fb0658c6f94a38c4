"""The one way from particles to columns, which `simulate`, `observe` and `flow` all take.

source > detector > trigger > --select-particles > observables > --define > --select > rows
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from impaqmd.expressions import definitions_of, is_true
from impaqmd.files.run import Run
from impaqmd.files.table import to_batch
from impaqmd.sim.base.particles import EventBatch, Particles
from impaqmd.sim.detector.acceptance import Detector
from impaqmd.sim.detector.analysis import SEEN_NAMES, TRUE_NAMES, Analysis
from impaqmd.sim.detector.observables import COLUMNS, SPECTRA, made_columns, our_columns, spectra
from impaqmd.sim.detector.quantities import ParticleTable
from impaqmd.sim.setup.beam import Beam

_UNITS = {"event": "", "b": "fm", "reaction_plane": "rad", "photon_energy": "MeV"}
_UNITS |= {"fragment_excitation": "MeV", "fragment_spin": "hbar"}
for _kind in ("fragment", "seen"):
    _UNITS |= {f"{_kind}_p{axis}": "MeV/c" for axis in "xyz"} | {f"{_kind}_mass": "MeV"}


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
    analysis: Analysis = field(default_factory=Analysis)

    @property
    def observables(self) -> list[str]:
        """Those of our columns that it makes."""
        return made_columns(self.beam) + (["hits"] if self.detector and self.detector.cells else [])

    def passed(self, names: Sequence[str]) -> list[str]:
        """Those of a source's columns that still hold, and that it does not make anew."""
        remade = {*COLUMNS, *SPECTRA, *(x.name for x in self.analysis.definitions)}
        if not self.detector:
            remade.remove("hits")
        dropped = SEEN_NAMES if self.fragments else SEEN_NAMES + TRUE_NAMES
        return [name for name in names if name not in remade and not name.startswith(dropped)]

    @cached_property
    def response(self) -> Any:
        from impaqmd.sim.detector.response import Response  # Numba is slow to import.

        return self.detector and Response(self.detector.arrays)


def observe_batch(
    batch: EventBatch, apparatus: Apparatus, ours: Collection[str] = COLUMNS
) -> EventBatch:
    """The events as the apparatus sees them, with `recorded` false where they fail a condition.

    A detector turns each event to a random azimuth, and gives the particles that it identifies,
    as it measures them. Their momenta are still in the centre-of-mass frame. The defined columns
    join the batch's own. So do the observables that are among `ours`, or that the analysis needs.
    """
    beam, detector, dtype = apparatus.beam, apparatus.detector, apparatus.dtype
    analysis, recorded, plane = apparatus.analysis, batch.recorded, batch.plane
    # Momenta are rounded as they are when stored, so that stored particles give the same columns.
    momentum = batch.particles.momentum.astype(dtype, copy=False).astype(np.float64, copy=False)
    seen, hits = batch.particles._replace(momentum=momentum), {}
    if detector:
        assert beam is not None  # `Source.apparatus` refuses a detector without it.
        signals = apparatus.response.to(seen, beam.cm_rapidity, apparatus.seed or 0, batch.numbers)
        (seen, hits), plane = signals.seen(), plane + signals.plane
        if detector.trigger:  # It fires before any particle is selected.
            fired, counted = signals.seen(among=signals.in_trigger)
            counted |= our_columns(ParticleTable(fired, beam), detector.trigger, dtype)
            for name, least in detector.trigger.items():
                recorded = recorded & (counted[name] >= least)

    table = ParticleTable(seen, beam, batch.columns)
    if analysis.particle_cuts:
        table = ParticleTable(seen.where(table.holds(*analysis.particle_cuts)), beam, batch.columns)
    table.columns |= our_columns(table, [*ours, *analysis.ours], dtype)
    table.columns |= spectra(table) if apparatus.spectrum else {}
    table.columns |= hits if "hits" in apparatus.observables else {}
    for name, _, expression in analysis.definitions:
        values = table.per_event(expression)
        with np.errstate(over="ignore"):
            table.columns[name] = values.astype(dtype) if values.dtype.kind == "f" else values
    for condition in analysis.event_cuts:
        recorded = recorded & is_true(table.per_event(condition))
    return EventBatch(table.particles, batch.numbers, table.columns, plane, recorded)


def table_rows(batch: EventBatch, apparatus: Apparatus) -> pa.RecordBatch:
    observed = observe_batch(batch, apparatus)
    columns = dict(observed.columns)
    if (photons := columns.pop("photon_energy", None)) is not None and apparatus.fragments:
        columns["photon_energy"] = photons
    if apparatus.fragments:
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
    """The run, with the units, trends and edges of the columns that its settings ask for."""
    settings, units = run.settings, {**run.units, **_UNITS}
    units |= {name: column.unit for name, column in COLUMNS.items()}
    rising = [name for name, column in COLUMNS.items() if column.trend == "rises"]
    falling = [name for name, column in COLUMNS.items() if column.trend == "falls"]
    edges = {}
    for name, definition in definitions_of(settings).items():
        # A column with a unit is ours, and so has no marks. A copy has its original's unit.
        copied = definition.expression.term
        if definition.unit or units.keys() >= set(definition.expression.names):
            units[name] = definition.unit or units.get(copied, "")
        rising += [name] * (copied in rising)
        falling += [name] * (copied in falling)
        if definition.edges:
            edges[name] = definition.edges
    return replace(run, units=units, rising=rising, falling=falling, edges=edges)
