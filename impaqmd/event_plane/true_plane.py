"""Where the true reaction plane lies, if anybody knows.

Our generator and the formats of other codes put b along x, or give its angle. A table can state the
angle in a column `reaction_plane`. A table with no more than b may have been turned, so its
particles have to confirm that b lies along x. The particles of another program's file can also
refute what the file states.
"""

import numpy as np

from impaqmd.errors import InputError
from impaqmd.event_plane.chosen import unit_vectors
from impaqmd.event_plane.plane import event_fits
from impaqmd.event_plane.tracks import TrackBlock
from impaqmd.files.names import columns_for
from impaqmd.sim.base.particles import EventBatch
from impaqmd.sim.particle_files.source import InMemory, Source

_CONFIRMING = 4  # Standard errors of flow along x. Chance gives that to one sample in 16,000.
_REFUTING = 5  # Standard errors of flow across x. Chance gives that to one in two million.
_LARGEST_TILT = 0.1  # The flow across x that is let pass, over that along x. It lowers v2 by 2%.
_LEAST_TURNED = 0.25
"""The flow's square across x, over the noise, that nonflow cannot give. Set on generated events."""


class TruePlane:
    """What is known of a source's reaction planes. Its first events can change that."""

    def __init__(self, source: Source, *, required: bool) -> None:
        """If the plane is `required`, the user vouches for it, and a doubt is a refusal."""
        self._label, self._required = source.label, required
        columns = columns_for("reaction_plane", source.names)
        # What our detector saw comes with its angle already.
        self.column = columns[0] if columns and not source.detected else ""
        self._is_sure = isinstance(source, InMemory) or bool(source.run.generated)
        self._is_stated = bool(self.column) or source.states_plane or required
        is_model, is_lost = self._is_sure or "b" in source.names, source.detected and not columns
        self.is_known = bool(self.column) or (is_model and not is_lost)
        self.notes: list[str] = []
        if required and not self.is_known:
            raise InputError(
                f"{source.label} has neither b nor reaction_plane, so its reaction plane is not "
                "known: use --plane event"
            )

    def stated_in(self, batch: EventBatch) -> EventBatch:
        """The events, with any angles that the source states."""
        if not self.column:
            return batch
        angles = np.asarray(batch.columns[self.column], float)
        if not unit_vectors(angles, self.column).all():
            raise InputError(f"{self._label}: some events have no value of {self.column}")
        return batch._replace(plane=batch.plane + angles)

    def judge(self, block: TrackBlock) -> None:
        """See, once, whether the particles flow along the planes that they are said to have.

        The sum of their flow vectors needs no resolution. If the events share a plane, it grows
        with their number, and else with the root of that.
        """
        if self._is_sure or not self.is_known:
            return
        self._is_sure, fits = True, event_fits(block)
        events = np.flatnonzero(fits.information)
        vectors = (fits.vector * block.true.conj())[events] / np.sqrt(fits.noise(events))
        x, y, count = vectors.real, vectors.imag, np.float64(len(events))
        along, across = x @ x / count - 1 / 2, y @ y / count - (y.sum() / count) ** 2 - 1 / 2
        cure = "Give each event's angle in a column reaction_plane [rad]"
        if across > max(along / 2, _LEAST_TURNED, _CONFIRMING / np.sqrt(count)):
            doubt = "The events seem to be turned at random, so their true plane is not known"
        elif abs(y.sum()) > max(_REFUTING * np.linalg.norm(y), _LARGEST_TILT * abs(x.sum())):
            doubt = "The particles flow across the direction in which the true plane should lie"
        elif self._is_stated or abs(x.sum()) > _CONFIRMING * np.linalg.norm(x):
            return
        else:
            doubt = (
                "Nothing says that the true plane lies along x, and the flow is too weak to tell"
            )
            cure = "Add --plane true if it does"
        if self._required:
            raise InputError(f"{self._label}: {doubt}. {cure}, or use --plane event")
        self.notes.append(f"{doubt}. {cure}.")
        self.is_known = False
