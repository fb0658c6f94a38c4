"""The one way from particles to columns, which `simulate`, `observe` and `flow` all take.

source > detector > observables > trigger
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike, NDArray

from impaqmd.errors import InputError
from impaqmd.sim.base.event_batch import Columns, EventBatch
from impaqmd.sim.base.particles import Frame, Particles
from impaqmd.sim.detector.acceptance import Detector
from impaqmd.sim.detector.observables import compute_observables


@dataclass(frozen=True)
class Apparatus:
    """All that decides what is recorded of an event's particles."""

    beam: Frame | None
    """Without it there are only the columns that a boost along the beam leaves alone."""
    detector: Detector | None = None
    """Without one the particles stay as they are, the neutral ones too."""
    seed: int | None = None
    """Of the detector's random numbers."""
    dtype: DTypeLike = np.float64
    """The precision of stored momenta, and of the columns."""
    spectrum: bool = False
    """Whether the column `spectrum` is made."""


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
    if beam is None:
        raise InputError("a detector needs the beam: add --projectile, --target and --energy")

    signals = detector.response.to(particles, beam.cm_rapidity, apparatus.seed or 0, batch.numbers)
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
