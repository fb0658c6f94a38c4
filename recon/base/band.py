"""A 95% band around some values: independent sources of uncertainty, added in quadrature."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from impaqmd.recon.base.arrays import Array

Z95 = 1.96  # Half the width of a Gaussian's central 95%, in standard deviations.


class Band:
    """Values, and how far each named source of uncertainty moves them, at 95%.

    A term with the shape of the `centre` moves it both ways alike. A term with a further first
    axis of length 2 gives the move down, and then the move up.

    >>> Band(10, statistics=3, method=[4, 0]).ends().tolist()
    [5.0, 13.0]
    """

    def __init__(self, centre: ArrayLike, /, **terms: ArrayLike) -> None:
        self.centre: Array = np.asarray(centre, float)
        self.terms: dict[str, Array] = {
            name: np.broadcast_to(np.abs(term), (2, *self.centre.shape))
            for name, term in terms.items()
        }
        """Each source's move down and up, along the first axis."""

    def __getitem__(self, index: Any) -> "Band":
        terms = {name: [down[index], up[index]] for name, (down, up) in self.terms.items()}
        return Band(self.centre[index], **terms)

    def widened(self, **terms: ArrayLike) -> "Band":
        return Band(self.centre, **(self.terms | terms))

    def without(self, *names: str) -> "Band":
        """The same band less those of these terms that it has."""
        return Band(self.centre, **{key: x for key, x in self.terms.items() if key not in names})

    def symmetric(self) -> "Band":
        """The band in which each term moves both ways by the larger of its two moves."""
        return Band(self.centre, **{name: term.max(axis=0) for name, term in self.terms.items()})

    @property
    def errors(self) -> Array:
        """All terms in quadrature: the move down and the move up, along the first axis."""
        no_move = np.zeros((2, *self.centre.shape))
        return np.sqrt(sum((term**2 for term in self.terms.values()), no_move))

    def ends(self, least: float = -np.inf, greatest: float = np.inf) -> Array:
        """The low and the high end along the first axis, within what the quantity can be."""
        down, up = self.errors
        return np.array([self.centre - down, self.centre + up]).clip(least, greatest)


def envelope(variants: ArrayLike, centre: ArrayLike) -> Array:
    """The term that reaches down and up to all `variants`, which lie along the first axis."""
    moves = np.subtract(variants, centre)
    return np.maximum([-moves.min(axis=0), moves.max(axis=0)], 0)
