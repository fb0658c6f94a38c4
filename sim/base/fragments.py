"""The fragments of many events, as flat arrays: what transport gives and observables take."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


def decay_units(decay: str | None) -> dict[str, str]:
    """The columns that are stored beside the fragments for this `decay`, with their units."""
    hot = {"fragment_excitation": "MeV", "fragment_spin": "hbar"}
    return hot if decay == "none" else {"photon_energy": "MeV"}


class Fragments(NamedTuple):  # OLD
    """Event k holds rows `offsets[k]` up to `offsets[k + 1]`. Free neutrons are included.

    Momenta are those of whole fragments, in MeV/c, in the centre-of-mass frame of the two nuclei.
    The beam runs along z and the projectile passes at positive x.
    """

    offsets: NDArray[np.int64]
    a: NDArray[np.int16]
    z: NDArray[np.int16]
    momentum: NDArray[np.float64]
    """Shape (fragments, 3)."""

    def __repr__(self) -> str:
        return f"{len(self.a):,} fragments in {len(self.offsets) - 1:,} events"
