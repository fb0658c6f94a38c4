"""The checks of validate_physics.py. Each has `measure(size)`, and some have `draw(table)`."""

import numpy as np
from numpy.typing import NDArray

from impaqmd.constants import HBAR, MASS


def scaled(events: int, size: float) -> int:
    """A share of the full number of events."""
    return max(round(events * size), 3)


def fermi_momentum(density: float) -> float:
    """Of symmetric matter [MeV/c]."""
    return HBAR * (1.5 * np.pi**2 * density) ** (1 / 3)


def isotropic(rng: np.random.Generator, lengths: NDArray[np.float64]) -> NDArray[np.float64]:
    """Vectors of these lengths in random directions."""
    vectors = rng.normal(size=(len(lengths), 3))
    return vectors * (lengths / np.linalg.norm(vectors, axis=1))[:, None]


def kinetic(p: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of nucleons with momenta along the last axis [MeV]."""
    return np.sqrt(MASS**2 + (p**2).sum(axis=-1)) - MASS
