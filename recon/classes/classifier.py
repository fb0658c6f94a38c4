"""The rule that gives an event its class, 0 for the most central: cuts, or K-means (Eq. 13)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.cluster.vq import vq

from impaqmd.recon.base.arrays import Array, indices_by_block
from impaqmd.recon.base.statistics import group_means
from impaqmd.recon.kernel.kernel import Kernel

_MOST_ROUNDS = 1000  # Of Lloyd's iteration. It only guards against a cycle between ties.
_SINGLE_PRECISION = 0.001  # A posterior mean of c_b in 32 bits is off by less than this share.


@dataclass(frozen=True, kw_only=True, eq=False)
class Classifier:
    """The rule that gives an event its class, or -1 beyond the threshold or the upper limit."""

    rule: Literal["cuts", "kmeans", "centrality"]
    rising: bool  # Whether the first observable rises with b.
    threshold: float | None = None
    upper: float | None = None
    borders: Sequence[float] = ()
    """Where each class but the last ends: in the first observable for "cuts", and in the posterior
    mean of c_b for "centrality". An event at a border is in the class that it ends."""
    centres: Array | None = None
    """For "kmeans", of shape (classes, observables). An event is in the class of the nearest."""
    scale: Array | None = None  # For "kmeans": the unit of each observable in that distance.

    def __len__(self) -> int:
        return len(self.borders) + 1 if self.centres is None else len(self.centres)

    @property
    def sign(self) -> int:
        """The first observable times this grows with b."""
        return 1 if self.rising else -1

    def inside(self, first: Array) -> Array:
        """Which values of the first observable lie between the upper limit and the threshold."""
        outward = self.sign * first.astype(float)
        low = -np.inf if self.upper is None else self.sign * self.upper
        high = np.inf if self.threshold is None else self.sign * self.threshold
        return (outward >= low) & (outward <= high)

    def label(self, values: Array, kernel: Kernel | None = None) -> Array:
        """The class of events of shape (events, observables). "centrality" needs the `kernel`."""
        return indices_by_block(len(values), len(self), lambda at: self.rank(values[at], kernel)[0])

    def rank(self, values: Array, kernel: Kernel | None) -> tuple[Array, Array | None]:
        """As `label`, with the posterior means of c_b if the rule goes by them."""
        values, centrality = values.astype(float, copy=False), None
        if self.centres is not None and self.scale is not None:
            labels = vq(values / self.scale, self.centres / self.scale, check_finite=False)[0]
        elif self.rule == "centrality" and kernel is not None:
            # Near a border, double precision makes the class the same on every machine.
            centrality = kernel.mean_centrality(values)
            margins = np.outer(self.borders, [1 - _SINGLE_PRECISION, 1 + _SINGLE_PRECISION])
            near = np.searchsorted(np.sort(margins, None), centrality) % 2 == 1
            centrality[near] = kernel.mean_centrality(values[near], np.float64)
            labels = np.searchsorted(self.borders, centrality)
        else:
            labels = np.searchsorted(self.sign * np.asarray(self.borders), self.sign * values[:, 0])
        return np.where(self.inside(values[:, 0]), labels, -1), centrality

    def as_code(self, names: Sequence[str]) -> list[str]:
        """The rule as lines to paste into an analysis, for observables with these `names`."""
        first = names[0]
        central, peripheral = ("<=", ">") if self.rising else (">=", "<")
        within = ">=" if self.rising else "<="
        upper = [] if self.upper is None else [f"{first} {within} {self.upper:.10g}"]
        threshold = [] if self.threshold is None else [f"{first} {central} {self.threshold:.10g}"]
        if self.rule == "cuts":
            starts = [upper, *([f"{first} {peripheral} {cut:.10g}"] for cut in self.borders)]
            ends = [*([f"{first} {central} {cut:.10g}"] for cut in self.borders), threshold]
            conditions = (" && ".join(end + start) for start, end in zip(starts, ends, strict=True))
            return [f"class {k}: {text or 'all events'}" for k, text in enumerate(conditions)]
        lines = [f"Events need {' && '.join(threshold + upper)}."] if threshold or upper else []
        if self.centres is None or self.scale is None:
            borders = ", ".join(f"{border:.5f}" for border in self.borders)
            lines.append(f"Classes end at these posterior means of c_b: {borders}.")
            return [*lines, "Apply them with impaqmd predict."]
        lines.append("An event is in the class with the smallest:")
        for k, centre in enumerate(self.centres):
            parts = zip(names, centre, self.scale, strict=True)
            squares = (f"pow(({name} - {x:.7g}) / {unit:#.7g}, 2)" for name, x, unit in parts)
            lines.append(f"class {k}: {' + '.join(squares)}")
        return lines


def kmeans(points: Array, weights: Array, starts: Array) -> tuple[Array, Array]:
    """The centres, and each point's nearest, by Lloyd's iteration from `starts`.

    SciPy's own K-means takes no weights, and scikit-learn takes longer to import than a whole fit.
    """
    centres, earlier_labels = np.array(starts, float), np.zeros(0)
    for _ in range(_MOST_ROUNDS):
        labels, distances = vq(points, centres, check_finite=False)
        if np.array_equal(labels, earlier_labels):
            break
        earlier_labels = labels
        centres = np.column_stack([group_means(labels, x, weights, len(centres)) for x in points.T])
        empty = np.isnan(centres[:, 0])
        if empty.any():  # They start again at the farthest points.
            centres[empty] = points[np.argsort(-distances * (weights > 0))[: empty.sum()]]
    return centres, labels
