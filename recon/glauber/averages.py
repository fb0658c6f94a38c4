"""OLD: the whole file. Use glauber/geometry.py.

A class is known by its acceptance P(class | c) at the kernel's nodes, where c is the share of all
collisions that are more central. Glauber's collisions get their c from their order: by Npart, or by
the sources of a Glauber fit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.glauber.model.samples import Collisions, Samples
from impaqmd.recon.kernel.geometry import node_weights

GEOMETRY = ("n_part", "n_coll", "overlap", "eccentricity_2", "eccentricity_3")
Order = Callable[[Collisions], Array]
"""A number for each collision, which is larger the more central that counts as."""
_FEWEST = 20  # The collisions that stand for a node beyond the last of them.
_SMOOTHING = 0.25  # [fm], of a histogram of b.


def by_participants(collisions: Collisions) -> Array:
    return collisions.n_part + 1e-4 * collisions.n_coll


def by_b(collisions: Collisions) -> Array:
    return -collisions.b


@dataclass(frozen=True, eq=False)
class Ranked:
    """Collisions in an order. Where a `sigma` [mb] is asked for, it is the 100% of the nodes."""

    collisions: Collisions
    order: Order

    @cached_property
    def _rows(self) -> Array:
        return np.argsort(-self.order(self.collisions))

    @cached_property
    def _sums(self) -> Array:
        found = self.collisions
        columns = [found.b, found.b**2, *(getattr(found, name) for name in GEOMETRY)]
        return np.pad(np.cumsum([x[self._rows] for x in columns], axis=1), [(0, 0), (1, 0)])

    def _spans(self, count: int, sigma: float) -> tuple[Array, Array]:
        """The first collision of each of so many nodes, and the one after its last."""
        size = len(self._rows)
        at = np.rint(np.linspace(0, 1, count + 1) ** 2 * size * sigma / self.collisions.sigma)
        starts = np.minimum(at[:-1], size - _FEWEST).astype(int)
        return starts, np.clip(at[1:].astype(int), starts + 1, size)

    def at_nodes(self, count: int, sigma: float) -> Array:
        """The number that gives the order, in the middle of each node."""
        return self.order(self.collisions)[self._rows[np.add(*self._spans(count, sigma)) // 2]]

    def means(self, acceptance: Array, sigma: float) -> dict[str, Array]:
        """`b_mean`, `b_std`, and the mean of each of `GEOMETRY`, for each class."""
        starts, stops = self._spans(acceptance.shape[1], sigma)
        by_node = (self._sums[:, stops] - self._sums[:, starts]) / (stops - starts)
        b, square, *others = by_node @ _shares(acceptance).T
        named = {f"{name}_mean": x for name, x in zip(GEOMETRY, others, strict=True)}
        return {"b_mean": b, "b_std": np.sqrt(square - b**2)} | named

    def densities(self, acceptance: Array, sigma: float, b: Array) -> Array:
        """P(b | class) at evenly spaced `b` from 0, smoothed in a way that keeps its width."""
        at = np.rint(self.collisions.b[self._rows] / b[1]).astype(int).clip(1, len(b) - 1)
        spans = zip(*self._spans(acceptance.shape[1], sigma), strict=True)
        by_node = [np.bincount(at[i:j], minlength=len(b)) / (j - i) for i, j in spans]
        # The mirror image makes the density vanish at b = 0.
        near, image = (np.exp(-(((b[:, None] + s * b) / _SMOOTHING) ** 2) / 2) for s in (-1, 1))
        smooth = (near - image) / near[len(b) // 2].sum()
        density = (_shares(acceptance) @ by_node @ (2 * smooth - smooth @ smooth)).clip(0)
        return density / np.trapezoid(density, b)[:, None]


def _shares(acceptance: Array) -> Array:
    shares = acceptance.clip(0) * node_weights(acceptance.shape[1])
    return shares / shares.sum(axis=1, keepdims=True)


def parameter_errors(
    samples: Samples, order: Order, acceptance: Array, sigma: float, *, measured: bool
) -> dict[str, Array]:
    """The standard errors of `Ranked.means` from the model's parameters.

    A class keeps its cross-section if that was `measured`, and else its share of Glauber's.
    """

    def means(collisions: Collisions) -> dict[str, Array]:
        whole = samples.base if measured else collisions
        return Ranked(collisions, order).means(
            acceptance, sigma * whole.sigma / samples.usual.sigma
        )

    base, moved = means(samples.base), list(map(means, samples.variants.values()))
    return {name: np.linalg.norm([x[name] - base[name] for x in moved], axis=0) for name in base}
