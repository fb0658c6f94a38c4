"""Where the true reaction plane lies, if anybody knows.

Our generator and the formats of other codes put b along x, or give its angle. A table can state the
angle in a column `reaction_plane`. A table with no more than b may have been turned, so its
particles have to confirm that b lies along x. The particles of another program's file can also
refute what the file states.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Literal

import numpy as np

from impaqmd.errors import InputError
from impaqmd.event_plane.plane import FEWEST_NUCLEI, HEAVIEST, PlaneFit, are_turned
from impaqmd.event_plane.tracks import TrackBlock, join_blocks, target_y0
from impaqmd.files.roles import columns_for
from impaqmd.sim.base.particles import EventBatch
from impaqmd.sim.particle_files.source import InMemory, Source
from impaqmd.sim.setup.beam import Beam

Evidence = Literal["confirmed", "open", "turned", "elsewhere"]

_EXAMINED = 1_000_000  # Particles that are held until they have shown where the plane lies.
_CONFIRMING = 4  # Standard errors of flow along x. Chance gives that to one sample in 16,000.
_REFUTING = 5  # Standard errors of flow across x. Chance gives that to one in two million.
_LARGEST_TILT = 0.1  # The flow across x that is let pass, over that along x. It lowers v2 by 2%.
_LARGEST_ANGLE = 4 * np.pi  # rad. A column beyond two turns is in degrees, or holds a mark.
_DOUBTS = {
    "open": "Nothing says that the true plane lies along x, and the flow is too weak to show it",
    "turned": "The events seem to be turned at random, so their true plane is not known",
    "elsewhere": "The particles flow across the direction in which the true plane should lie",
}


class TruePlane:
    """What is known of a source's reaction planes. Its first events can change that."""

    def __init__(self, source: Source, beam: Beam, *, required: bool) -> None:
        """If the plane is `required`, the user vouches for it, and a doubt is a refusal."""
        self._source, self._beam, self._required = source, beam, required
        columns = columns_for("reaction_plane", source.names)
        # What our detector saw comes with its angle already.
        self._column = columns[0] if columns and not source.detected else None
        self._is_ours = isinstance(source, InMemory) or bool(source.run.generated)
        self._is_stated = bool(self._column) or source.states_plane or required
        is_model, is_lost = self._is_ours or "b" in source.names, source.detected and not columns
        self.is_known = bool(self._column) or (is_model and not is_lost)
        self.is_along_x = self.is_known and not columns
        self.notes: list[str] = []
        if required and not self.is_known:
            raise InputError(
                f"{source.label} has neither b nor reaction_plane, so its reaction plane is not "
                "known: use --plane event"
            )

    def batches(self, names: Sequence[str]) -> Iterator[EventBatch]:
        """The source's events with these columns, and with the angles that it states."""
        batches = self._source.batches([*names, self._column] if self._column else names)
        if self._column:
            batches = map(self._with_angles, batches)
        if self._is_ours or not self.is_known:
            return batches
        first, particles = [], 0
        while particles < _EXAMINED and (batch := next(batches, None)):
            first.append(batch)
            particles += len(batch.particles.a)
        if first:
            self._judge(_evidence_in(first, self._beam))
        return chain(first, batches)

    def _with_angles(self, batch: EventBatch) -> EventBatch:
        name, label = str(self._column), self._source.label
        angles = np.asarray(batch.columns[name], float)
        if not (largest := np.abs(angles).max()) <= _LARGEST_ANGLE:
            raise InputError(f"{label}: {name} reaches {largest:.4g}, but must be in radians")
        return batch._replace(plane=batch.plane + angles)

    def _judge(self, evidence: Evidence) -> None:
        if evidence == "confirmed" or (evidence == "open" and self._is_stated):
            return
        doubt, cure = _DOUBTS[evidence], "Give each event's angle in a column reaction_plane [rad]"
        if self._required:
            raise InputError(f"{self._source.label}: {doubt}. {cure}, or use --plane event")
        if evidence == "open":
            cure = "Add --plane true if it does"
        self.notes.append(f"{doubt}. {cure}.")
        self.is_known = self.is_along_x = False


def _evidence_in(batches: Sequence[EventBatch], beam: Beam) -> Evidence:
    """Whether the particles flow along the planes that these events are said to have."""
    block = join_blocks([TrackBlock.of(batch.rotated(-batch.plane), beam) for batch in batches])
    fit = PlaneFit(block, target_y0(beam), np.random.default_rng(0))
    if are_turned(fit.vectors(np.flatnonzero(fit.multiplicity >= FEWEST_NUCLEI))):
        return "turned"
    flow, error = _total_flow_vector(block)
    if abs(flow.imag) > max(_REFUTING * error.imag, _LARGEST_TILT * abs(flow.real)):
        return "elsewhere"
    return "confirmed" if abs(flow.real) > _CONFIRMING * error.real else "open"


def _total_flow_vector(block: TrackBlock) -> tuple[complex, complex]:
    """Q summed over all events, and its errors in x and y.

    The sum needs no resolution. If the events share a plane, it grows with their number, and else
    with the root of that.
    """
    tracks, events = block.tracks, len(block.label)
    nuclei = tracks.a > 0
    a, side = tracks.a[nuclei], tracks.y0[nuclei].clip(-1, 1)
    side = side - side.sum() / max(len(side), 1)  # As for the event plane, against recoil.
    terms = side * tracks.pt[nuclei] * np.minimum(a, HEAVIEST) / a
    event = np.repeat(np.arange(events), np.diff(block.offsets))[nuclei]
    qx, qy = (np.bincount(event, part, events) for part in (terms.real, terms.imag))
    return complex(qx.sum(), qy.sum()), complex(np.linalg.norm(qx), np.linalg.norm(qy))
