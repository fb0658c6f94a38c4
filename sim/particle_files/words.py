"""Writing text with a line for each particle. Arrow formats the numbers, a column at a time."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from impaqmd.files.batches import to_arrow
from impaqmd.files.run import KEY, Run
from impaqmd.sim.base.event_batch import EventBatch
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.particle_files.species import GEV, pdg_codes

DIGITS = 9
"""Significant digits of a number: the fewest that give back every single-precision one."""
_POWERS = 10.0 ** np.arange(23)
"""The powers of ten that are exact in double precision."""


class Preamble(NamedTuple):
    """What is written at the top of a file."""

    run: Run
    columns: Sequence[str]
    """Those that each event has: `event`, and perhaps `b`, `weight` and `reacted`."""
    frame: str
    """cm or lab."""
    nuclei: Particles
    """The projectile and the target, in that frame."""

    def pairs(self) -> dict[str, str]:
        """What `files.read.text_header` reads back. No value has a space in it."""
        run = json.dumps(self.run.to_metadata(), separators=(",", ":")).replace(" ", "\\u0020")
        return {f"{KEY}_frame": self.frame, f"{KEY}_columns": ",".join(self.columns), KEY: run}


def event_rows(batch: EventBatch) -> Iterator[tuple[Any, ...]]:
    """Each event's number, count of particles, plane, b, weight, and whether it reacted."""
    absent = {"b": None, "weight": None, "reacted": True}
    optional = [batch.columns.get(name, np.full(batch.size, x)) for name, x in absent.items()]
    columns = batch.numbers, batch.particles.counts, batch.plane, *optional
    return zip(*(column.tolist() for column in columns), strict=True)


def kinematics(particles: Particles) -> list[pa.Array]:
    """Each particle's px, py, pz, energy and mass in GeV, and its PDG code, as text."""
    reals = [to_words(rounded(x / GEV)) for x in (*particles.momentum.T, particles.energy)]
    return [*reals, *map(_recurring_words, (rounded(particles.mass / GEV), pdg_codes(particles)))]


def rounded(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """To `DIGITS` significant digits, so that Arrow's shortest exact form has no more."""
    exponent = np.floor(np.log10(np.abs(values) + 1e-30)).astype(int)
    scale = _POWERS[(DIGITS - 1 - exponent).clip(0, len(_POWERS) - 1)]
    return np.rint(values * scale) / scale + 0.0  # The sum turns -0 into 0.


def to_words(values: NDArray[Any]) -> pa.Array:
    """Numbers as text."""
    return to_arrow(values).cast(pa.string())


def places_in_event(particles: Particles, first: int) -> pa.Array:
    """Each particle's place in its event, counted from `first`, as text."""
    place = np.arange(len(particles.a)) - particles.offsets[particles.event]
    return to_words(np.arange(place.max(initial=0) + 1) + first).take(to_arrow(place))


def join_events(
    heads: list[str], fields: list[Any], tails: list[str], particles: Particles
) -> pa.Buffer:
    """For each event: its head, a line of `fields` for each particle, and its tail.

    The last field ends the line, and so must end in a line feed.
    """
    lines = pc.binary_join_element_wise(*fields, " ")
    events = pa.ListArray.from_arrays(to_arrow(particles.offsets.astype(np.int32)), lines)
    text = pc.binary_join_element_wise(
        pa.array(heads), pc.binary_join(events, ""), pa.array(tails), ""
    )
    _, offsets, characters = text.buffers()
    return characters[: np.frombuffer(offsets, np.int32)[len(text)]]


def _recurring_words(values: NDArray[Any]) -> pa.Array:
    """`to_words`, which is faster where there are few distinct values."""
    encoded = to_arrow(values).dictionary_encode()
    return encoded.dictionary.cast(pa.string()).take(encoded.indices)
