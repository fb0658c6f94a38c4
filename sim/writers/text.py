"""What the text formats share. Arrow formats and joins the numbers, a column at a time."""

import json
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.files.batches import to_arrow
from impaqmd.files.run import KEY, Metadata
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.particle_files.block import GEV, codes_of

DIGITS = 9
"""Significant digits of a number: the fewest that give back every single-precision one."""
_POWERS = 10.0 ** np.arange(23)


class Run(NamedTuple):
    """What is written at the top of a file."""

    metadata: Metadata
    columns: list[str]
    """Those that each event has: `event`, and perhaps `b` and `weight`."""
    frame: str
    """cm or lab."""
    nuclei: Particles
    """The projectile and the target, in that frame."""

    def header(self) -> dict[str, str]:
        """What `files.table.text_header` reads back. No value has a space in it."""
        stored = json.dumps(self.metadata, separators=(",", ":")).replace(" ", "\\u0020")
        return {f"{KEY}_frame": self.frame, f"{KEY}_columns": ",".join(self.columns), KEY: stored}


class Batch(NamedTuple):
    """Events as they are to be written."""

    particles: Particles
    first: int
    """How many events stand before them in the file."""
    columns: dict[str, list[Any]]
    """Those of `Run.columns`, and `plane`, the azimuth of the projectile [rad]."""


def kinematics(particles: Particles) -> list[pa.Array]:
    """Each particle's px, py, pz, energy and mass in GeV, and its PDG code, as text."""
    codes = codes_of(particles)
    if not codes.all():
        k = np.flatnonzero(codes == 0)[0]
        raise InputError(
            f"a particle of charge {particles.z[k]} and mass {particles.mass[k]:.0f} MeV has no "
            "PDG code, which this format needs: name the output .parquet or .root"
        )
    reals = (*particles.momentum.T, particles.energy)
    return [
        *(words(rounded(x / GEV)) for x in reals),
        *map(_few, (rounded(particles.mass / GEV), codes)),
    ]


def rounded(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """To `DIGITS` significant digits, so that Arrow's shortest exact form has no more."""
    exponent = np.floor(np.log10(np.abs(values) + 1e-30)).astype(int)
    scale = _POWERS[(DIGITS - 1 - exponent).clip(0, len(_POWERS) - 1)]
    return np.rint(values * scale) / scale + 0.0  # The sum turns -0 into 0.


def words(values: NDArray[Any]) -> pa.Array:
    """Numbers as text."""
    return to_arrow(values).cast(pa.string())


def places(particles: Particles, first: int) -> pa.Array:
    """Each particle's place in its event, counted from `first`, as text."""
    place = np.arange(len(particles.a)) - particles.offsets[particles.event]
    return words(np.arange(place.max(initial=0) + 1) + first).take(to_arrow(place))


def joined(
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


def _few(values: NDArray[Any]) -> pa.Array:
    """`words`, where most values recur."""
    encoded = to_arrow(values).dictionary_encode()
    return encoded.dictionary.cast(pa.string()).take(encoded.indices)
