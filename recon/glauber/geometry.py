"""The geometry of classes: means over the Glauber collisions that each class accepts.

A class is known by its acceptance P(class | c) at the kernel's nodes, where c is the share of all
collisions that are more central. Glauber's collisions get their c from their order: by Npart, or by
the sources of a Glauber fit.
"""

from collections.abc import Callable, Sequence

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.band import Z95, Band
from impaqmd.recon.base.statistics import running_total
from impaqmd.recon.classes.table import GEOMETRY, CentralityClass
from impaqmd.recon.glauber.model.samples import Collisions, Samples
from impaqmd.recon.kernel.geometry import node_weights
from impaqmd.recon.spectrum.normalisation import Normalisation

Order = Callable[[Collisions], Array]  # Its numbers are larger for more central collisions.
_FEWEST = 20  # The most peripheral collisions, which stand for any node beyond the last of them.
_SMOOTHING = 0.25  # fm, for a histogram of b: half the width of the narrowest classes.
_OF_B_ALONE = ("blur", "edge", "nuclei")  # These terms of b's band move no collision.


def by_participants(collisions: Collisions) -> Array:
    return collisions.n_part + 1e-4 * collisions.n_coll


class RankedCollisions:
    """Collisions in an order. Where a `sigma` [mb] is asked for, it is the 100% of the nodes."""

    def __init__(self, collisions: Collisions, order: Order) -> None:
        self.collisions, self.order, self._rows = collisions, order, np.argsort(-order(collisions))

    def _spans(self, nodes: int, sigma: float) -> tuple[Array, Array]:
        """The first collision of each node, and the one after its last."""
        size = len(self._rows)
        ends = np.rint(np.linspace(0, 1, nodes + 1) ** 2 * size * sigma / self.collisions.sigma)
        starts = np.minimum(ends[:-1], size - _FEWEST).astype(int)
        return starts, np.clip(ends[1:].astype(int), starts + 1, size)

    def at_nodes(self, nodes: int, sigma: float) -> Array:
        """The number that gives the order, in the middle of each node."""
        starts, stops = self._spans(nodes, sigma)
        return self.order(self.collisions)[self._rows[(starts + stops) // 2]]

    def means(self, acceptances: Array, sigma: float) -> dict[str, Array]:
        """`b_mean`, `b_std` and each of `GEOMETRY`, for each class."""
        starts, stops = self._spans(acceptances.shape[1], sigma)
        geometry = [getattr(self.collisions, name.removesuffix("_mean")) for name in GEOMETRY]
        columns = self.collisions.b, self.collisions.b**2, *geometry
        sums = (running_total(column.take(self._rows)) for column in columns)
        by_node = np.array([x[stops] - x[starts] for x in sums]) / (stops - starts)
        b, b_squared, *geometry = by_node @ _node_shares(acceptances).T
        moments = {"b_mean": b, "b_std": np.sqrt(b_squared - b**2)}
        return moments | dict(zip(GEOMETRY, geometry, strict=True))

    def densities(self, acceptances: Array, sigma: float, b: Array) -> Array:
        """P(b | class) at evenly spaced `b` from 0, smoothed in a way that keeps its width."""
        point = np.rint(self.collisions.b[self._rows] / b[1]).astype(int).clip(1, len(b) - 1)
        spans = zip(*self._spans(acceptances.shape[1], sigma), strict=True)
        by_node = [np.bincount(point[i:j], minlength=len(b)) / (j - i) for i, j in spans]
        # The mirror image makes the density vanish at b = 0.
        near, image = (np.exp(-(((b[:, None] + s * b) / _SMOOTHING) ** 2) / 2) for s in (-1, 1))
        smooth = (near - image) / near[len(b) // 2].sum()
        density = (_node_shares(acceptances) @ by_node @ (2 * smooth - smooth @ smooth)).clip(0)
        return density / np.trapezoid(density, b)[:, None]


def _node_shares(acceptances: Array) -> Array:
    """P(node | class)."""
    shares = acceptances.clip(0) * node_weights(acceptances.shape[1])
    return shares / shares.sum(axis=1, keepdims=True)


def parameter_errors(
    samples: Samples, order: Order, acceptances: Array, normalisation: Normalisation
) -> dict[str, Array]:
    """The standard errors of `RankedCollisions.means` from the model's parameters.

    A class keeps its cross-section if that was measured, and else its share of Glauber's.
    """

    def means(collisions: Collisions) -> dict[str, Array]:
        whole = samples.base if normalisation.measured else collisions
        sigma = normalisation.sigma * whole.sigma / samples.usual.sigma
        return RankedCollisions(collisions, order).means(acceptances, sigma)

    base, moved = means(samples.base), list(map(means, samples.variants))
    return {name: np.linalg.norm([x[name] - base[name] for x in moved], axis=0) for name in base}


def with_geometry(
    classes: Sequence[CentralityClass],
    samples: Samples,
    normalisation: Normalisation,
    ranked: RankedCollisions | None = None,
    errors: dict[str, Array] | None = None,
) -> list[CentralityClass]:
    """The classes with their Npart, Ncoll, overlap and eccentricities.

    Unless a Glauber fit has `ranked` the collisions, with these `errors`, Npart orders them.
    """
    acceptances, sigma = np.array([item.acceptance for item in classes]), normalisation.sigma
    by_b = None
    if ranked is None:
        ranked = RankedCollisions(samples.usual, by_participants)
        by_b = RankedCollisions(samples.usual, lambda x: -x.b).means(acceptances, sigma)
    means, more_central = ranked.means(acceptances, sigma), ranked.means(acceptances, 0.96 * sigma)
    errors = errors or parameter_errors(samples, ranked.order, acceptances, normalisation)
    passed_over = _OF_B_ALONE if normalisation.measured else (*_OF_B_ALONE, "cross_section")
    described = []
    for k, item in enumerate(classes):
        b_terms = item.band("b_mean").without(*passed_over).symmetric().terms
        b_step = more_central["b_mean"][k] - means["b_mean"][k]
        for name in GEOMETRY:
            # Whatever else moves a class's b moves it along the Glauber model's curve.
            slope = (more_central[name][k] - means[name][k]) / b_step
            terms = {source: slope * term for source, term in b_terms.items()}
            terms["nuclei"] = Z95 * errors[name][k]
            if by_b:
                terms["order"] = by_b[name][k] - means[name][k]
            item = item.with_band(name, Band(means[name][k], **terms))
        described.append(item)
    return described
