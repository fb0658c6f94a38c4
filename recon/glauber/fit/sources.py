"""The conventional fit: Glauber collisions make sources, and each source a negative binomial.

A sum of negative binomials with one ratio F of variance to mean is another. So a collision needs
only its mean m, which is proportional to its sources, and two collisions in one event add their m.
The spectrum is the distribution of m, folded once with a kernel. Nothing is drawn at random, so the
cost is smooth, and least squares finds its minimum.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import xlogy

from impaqmd.errors import FitError
from impaqmd.recon.base.arrays import Array, tally
from impaqmd.recon.base.options import Family
from impaqmd.recon.glauber.model.samples import Collisions
from impaqmd.recon.kernel.families import cumulative
from impaqmd.recon.spectrum.cells import spaced_bounds
from impaqmd.recon.spectrum.window import Window

_BINS, _FEWEST_BINS, _LEAST = 70, 10, 10
"""The fitted bins, the fewest that will do, and the fewest events in one. By hand."""
_GRID = 240
"""Values of m, evenly spaced in its square root, as the kernel's width is."""
_ROUGH_CONTENT, _ROUGH_PLACE = 0.01, 0.005
"""No model is trusted with a bin's content, or with its place in a steep tail, to better than these
shares, however many events there are. By hand."""
_MOST_COUNT = 2000
"""Counts whose grid reaches further get the gamma distribution, as continuous observables do."""


class Parameter(NamedTuple):
    """Of a form: a Gaussian prior, between limits."""

    centre: float
    width: float
    low: float
    high: float


class Form(NamedTuple):
    """How the number of sources follows from Npart and Ncoll."""

    text: str
    sources: Callable[..., Array]
    parameters: dict[str, Parameter]


def _mixed(n_part: Array, n_coll: Array, f: float, loss: float = 0.0, power: float = 1.0) -> Array:
    sources = (f * n_part + (1 - f) * n_coll) ** power
    return sources * (1 - loss * sources / _central(sources))


def _participants(n_part: Array, _: Array, loss: float) -> Array:
    return n_part * (1 - loss * (n_part / _central(n_part)) ** 2)


def _central(values: Array) -> float:
    """The value in the most central groups, which come last."""
    return float(values[-20:].mean())


_F = Parameter(0.85, 0.1, 0, 1)
"""Published fits lie between STAR's 0.77 and HADES's 1. A spectrum with a high threshold cannot fix
f, and would take it from details of the knee."""
FORMS = (
    Form("f Npart + (1 - f) Ncoll", _mixed, {"f": _F}),
    Form("Npart (1 - loss (Npart / Nmax)^2)", _participants, {"loss": Parameter(0, 0.2, 0, 0.33)}),
    Form(
        "N (1 - loss N / Nmax), with N = f Npart + (1 - f) Ncoll",
        _mixed,
        {"f": _F, "loss": Parameter(0, 0.2, 0, 0.5)},
    ),
)
"""As ALICE, HADES and STAR have them. The loss is that of a crowded detector."""
FREE_FORM = Form(
    "a power of that",
    _mixed,
    {"f": _F, "loss": Parameter(0, 0.2, -0.3, 0.5), "power": Parameter(1, 0.05, 0.5, 1.5)},
)
"""More freedom than any of them has. It gives no result, but shows how far one can be trusted."""


class Bins:
    """The fitted part of a spectrum, from the central side, and the kernel on its bins."""

    def __init__(self, window: Window, stop: int) -> None:
        """The narrow bins from `stop` up to the threshold are counted, but not fitted."""
        sample, self.window = window.sample, window
        self.bounds = spaced_bounds(sample, window.start, stop, _BINS, _LEAST)
        if len(self.bounds) <= _FEWEST_BINS:
            raise FitError(
                f"too few bins: {sample.names[0]} has {len(self.bounds) - 1} well-filled ones, and "
                f"a Glauber fit needs {_FEWEST_BINS}. Use finer bins or a lower threshold"
            )
        variances = tally(sample.indices[:1], sample.spectrum.shape, sample.variances)
        seen, variances = (
            np.add.reduceat(x[:stop], self.bounds[:-1]) for x in (sample.spectrum, variances)
        )
        self.seen = np.maximum(seen, 1e-3 * np.sqrt(variances))
        edges = sample.edges[self.bounds]
        slope = np.gradient(np.log(self.seen / -np.diff(edges)), np.log(edges[1:] + edges[:-1]))
        rough = self.seen**2 * (_ROUGH_CONTENT**2 + (_ROUGH_PLACE * slope) ** 2)
        self.exact_precision, self.precision = self.seen / [variances, variances + rough]
        self.edges = np.append(edges[0] if window.start else np.inf, edges[1:])
        shares = np.array([0.003, 0.01, 0.03, 0.1, 0.2, 0.4])
        self.knees = replace(window, stop=stop, anchor=1.0).value_at(shares)
        """Where the knee may be, whatever the anchor and the pile-up."""
        self.top = 2.4 * float(self.knees[0])
        self.grid = self.top * (np.arange(1, _GRID + 1) / _GRID) ** 2
        counts = sample.axes[0].integer and self.top < _MOST_COUNT
        self.family: Family = "discrete" if counts else "gamma"
        self.below = lru_cache(4)(
            lambda fano: cumulative(self.family, self.edges, self.grid, fano * self.grid)
        )
        self._pairs = self._places(np.add.outer(self.grid, self.grid).ravel())

    def on_grid(self, means: Array, shares: Array) -> Array:
        """The distribution of m, from collisions with these `means`."""
        return self._shared(*self._places(means), shares)

    def doubled(self, single: Array) -> Array:
        """That of two collisions."""
        return self._shared(*self._pairs, np.outer(single, single).ravel())

    def _places(self, means: Array) -> tuple[Array, Array]:
        at = np.clip(np.sqrt(means.clip(0) / self.top) * _GRID - 1, 0, _GRID - 1.000001)
        return at.astype(int), at % 1

    @staticmethod
    def _shared(low: Array, beyond: Array, shares: Array) -> Array:
        upper = shares * beyond
        return np.bincount(low, shares - upper, _GRID) + np.bincount(low + 1, upper, _GRID)


@dataclass(frozen=True, eq=False)
class SourceFit:
    """One form of the sources, with values for its parameters."""

    bins: Bins
    collisions: Collisions
    form: Form
    x: Array
    """The logarithms of a central collision's m and of F, the pile-up, then the form's own."""
    covariance: Array | None = None

    @property
    def fano(self) -> float:
        return float(np.exp(self.x[1]))

    @property
    def pile_up(self) -> float:
        return float(self.x[2])

    @cached_property
    def mu(self) -> float:
        """The mean that one source gives."""
        return float(np.exp(self.x[0])) / _central(self._sources)

    def means(self, collisions: Collisions) -> Array:
        """The m of each of some collisions."""
        n_part, n_coll, _ = self.collisions.groups  # They come last, and so set Nmax.
        joined = np.append(collisions.n_part, n_part), np.append(collisions.n_coll, n_coll)
        return self.mu * self.form.sources(*joined, *self.x[3:])[: len(collisions.b)]

    @cached_property
    def knee(self) -> float:
        """The mean at b = 0."""
        return float(self.means(self.collisions)[self.collisions.b < 0.5].mean())

    @cached_property
    def _sources(self) -> Array:
        return self.form.sources(*self.collisions.groups[:2], *self.x[3:])

    @cached_property
    def _shares(self) -> tuple[Array, Array, float]:
        """Of all events: one collision in each bin, and two. Then the collisions before them."""
        single = self.bins.on_grid(self.mu * self._sources, self.collisions.groups[2])
        one, two = (self.bins.below(self.fano) @ np.c_[single, self.bins.doubled(single)]).T
        alone = (1 - self.pile_up) * np.maximum(-np.diff(one), 0)
        return alone, self.pile_up * np.maximum(-np.diff(two), 0) + 1e-12, max(1 - one[0], 0)

    @cached_property
    def total(self) -> float:
        """The events that a perfect trigger would have recorded."""
        bins = self.bins
        return float(bins.precision @ bins.seen / (bins.precision @ np.add(*self._shares[:2])))

    @property
    def expected(self) -> Array:
        return self.total * np.add(*self._shares[:2])

    @property
    def purity(self) -> Array:
        """The share of single collisions in each narrow bin of the spectrum."""
        alone, pairs, _ = self._shares
        narrow = np.arange(self.bins.window.sample.axes[0].size)
        at = np.searchsorted(self.bins.bounds[1:-1], narrow, "right")
        return ((alone + 1e-12) / (alone + pairs))[at]

    @property
    def collisions_seen(self) -> float:
        """The single collisions that a perfect trigger would have recorded."""
        return self.total * (1 - self.pile_up)

    def share_before(self, stop: int) -> float:
        """The share of all collisions on the central side of a narrow bin, by the data's count."""
        inside = slice(self.bins.window.start, stop)
        counted = self.bins.window.sample.spectrum[inside] @ self.purity[inside]
        return float(self._shares[2] + counted / self.collisions_seen)

    @property
    def anchor(self) -> float:
        return self.share_before(self.bins.window.stop)

    @cached_property
    def deviances(self) -> Array:
        seen, expected = self.bins.seen, self.expected
        return np.maximum(2 * (expected - seen + xlogy(seen, seen / expected)), 0)

    @cached_property
    def pulls(self) -> Array:
        """Of the bins, then of the priors."""
        centre, width = np.array([*self.form.parameters.values()]).T[:2]
        sizes = np.sqrt(self.bins.precision * self.deviances)
        return np.append(
            np.sign(self.bins.seen - self.expected) * sizes, (self.x[3:] - centre) / width
        )

    @property
    def cost(self) -> float:
        return float(self.pulls @ self.pulls)

    @property
    def ndf(self) -> int:
        return len(self.bins.seen) - 1 - len(self.x)

    @property
    def chi2_reduced(self) -> float:
        """With statistical errors alone."""
        return float(self.bins.exact_precision @ self.deviances) / self.ndf

    @property
    def residual(self) -> float:
        """The root mean square of data / fit - 1 over the events, beyond statistics."""
        size, precision = len(self.deviances), self.bins.exact_precision
        excess = precision @ self.deviances - size - np.sqrt(2 * size)
        return float(np.sqrt(max(excess, 0) / (precision @ self.bins.seen)))

    @property
    def shift(self) -> float:
        """The largest share of all events by which a cut is off, beyond statistics."""
        distance = np.abs(np.cumsum(self.bins.seen - self.expected)).max() / self.total
        return float(max(distance - (self.bins.exact_precision @ self.bins.seen) ** -0.5, 0))

    def error(self, of: Callable[["SourceFit"], float]) -> float:
        """The standard error of a quantity. It grows with the misfit."""
        steps = 1e-5 * np.eye(len(self.x))
        slope = np.array([of(replace(self, x=self.x + step)) - of(self) for step in steps]) / 1e-5
        assert self.covariance is not None
        return float(np.sqrt(slope @ self.covariance @ slope * max(self.cost / self.ndf, 1)))


def fitted(bins: Bins, collisions: Collisions, form: Form) -> SourceFit:
    """The best fit of one form, from starts that are read off the spectrum."""
    own = [parameter.centre for parameter in form.parameters.values()]
    starts = (
        SourceFit(
            bins, collisions, form, np.array([np.log(knee), np.log(knee * width**2), pile, *own])
        )
        for width, knee, pile in product((0.04, 0.12), bins.knees, (1e-4, 0.02))
    )
    return descend(min(starts, key=lambda fit: fit.cost))


def descend(fit: SourceFit) -> SourceFit:
    """Go from a fit to the nearest minimum."""
    top, (low, high) = fit.bins.top, np.array([*fit.form.parameters.values()]).T[2:]
    # The grid cannot show a narrower kernel.
    narrowest = max(2 * top / _GRID**2, 0.02 * (fit.bins.family == "discrete"))
    low = np.array([np.log(top / 30), np.log(narrowest), 0, *low])
    high = np.array([np.log(top), np.log(top / 10), 0.5, *high])
    found = least_squares(
        lambda x: replace(fit, x=x).pulls,
        np.clip(fit.x, low + 1e-4, high - 1e-4),
        bounds=(low, high),
        x_scale=[0.01, 0.1, 0.001] + [0.03] * len(fit.form.parameters),
        ftol=1e-4,
        max_nfev=60,
    )
    return replace(fit, x=found.x, covariance=np.linalg.pinv(found.jac.T @ found.jac))
