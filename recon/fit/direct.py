"""The kernel read directly from events of known b: by their moments, or by a Gaussian fit.

These are the paper's two model-dependent checks on the kernel that is reconstructed without b.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

import numpy as np
from scipy.interpolate import PchipInterpolator

from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.options import Checked, Range, Tables
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import is_count, subsample
from impaqmd.recon.fit.likelihood import Likelihood, descend, polish
from impaqmd.recon.kernel.geometry import Distribution, Geometry, nodes
from impaqmd.recon.kernel.kernel import (
    Kernel,
    Selection,
    from_regressions,
    spread_table,
    to_regressions,
)
from impaqmd.recon.kernel.parametrisation import Curves
from impaqmd.recon.path.gather import read
from impaqmd.recon.read.data import Events
from impaqmd.recon.spectrum.cells import spaced_bounds
from impaqmd.recon.spectrum.measured import measure_spectrum
from impaqmd.recon.spectrum.window import Window, spectrum_between
from impaqmd.report import Printable, Section

_FEWEST_EVENTS = 50  # At each b, for a width that is good to 10%.
_MOST_FIXED = 200  # Values of b. With more, b is taken as continuous, and binned.
_NODES = 200  # Of the interpolated kernel.


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DirectKernel(Printable):
    """The Gaussian of Eq. 3 at each of some impact parameters."""

    names: tuple[str, ...]
    integer: tuple[bool, ...]
    b: Array  # [fm], rising.
    events: Array
    mean: Array  # Shape (b, observables).
    covariance: Array  # Shape (b, observables, observables).
    chi2_reduced: Array | None = None
    """Of the Gaussian fit at each b. Where it is NaN, the events take too few different values
    for a fit, and the moments stand in."""

    @property
    def amplitude(self) -> Array:
        """The height of Eq. 3 at each b: A = 1 / (2 pi sqrt|Sigma|) for two observables."""
        with np.errstate(divide="ignore"):
            return np.linalg.det(2 * np.pi * self.covariance) ** -0.5

    def summary(self) -> Sequence[Section]:
        rows = subsample(np.arange(len(self.b)), 12)
        first = ["b [fm]", *(f"{b:.2f}" for b in self.b[rows])]
        table = spread_table(first, self.names, self.mean[rows], self.covariance[rows])
        if self.chi2_reduced is not None:
            last = ["chi2/ndf", *(f"{x:.2f}" for x in self.chi2_reduced[rows])]
            table = [[*row, cell] for row, cell in zip(table, last, strict=True)]
        shown = f"{len(rows)} of {len(self.b)} values of b"
        text = f"Mean ± standard deviation at {shown}, from {self.events.sum():,} events."
        return [Section("Kernel from known b", [text], table)]

    def distribution(self, selection: Selection, b_max: float) -> Distribution:
        """Eq. 18 up to `b_max` [fm]. The kernel is interpolated, and constant beyond its ends."""
        if len(self.b) < 2:
            raise InputError("Eq. 18 needs the kernel at more than one b")
        names, b = self.names, np.clip(b_max * nodes(_NODES), self.b[0], self.b[-1])
        regressions = PchipInterpolator(self.b, _regressions(self.mean, self.covariance), axis=1)
        mean, covariance = from_regressions(regressions(b), len(names))
        kernel = Kernel(
            names=names, family="gaussian", mean=mean, covariance=covariance, integer=self.integer
        )
        return kernel.distribution(selection, Geometry(b_max))


@dataclass(frozen=True)
class DirectOptions(Checked):
    """The events that a kernel is read from."""

    data: Tables
    """Any table of events, as `reconstruct` takes it."""
    observables: Sequence[str] | None = None
    """Its columns. Default: multiplicity and pt_total in our own tables."""
    _: KW_ONLY
    truth: str = "b"
    """The column of known b [fm]."""
    weights: str | None = None
    """A column of event weights."""
    bins: Annotated[int, Range(1, _MOST_FIXED)] = 24
    """For b that is not fixed, its number of bins. The trend within each is taken out."""


@command(DirectOptions)
def direct_statistics(options: DirectOptions) -> DirectKernel:
    """Eqs. 4 to 8: the observables' means and covariances at each known b.

    >>> n = np.random.default_rng(0).normal(60, 5, 2000)
    >>> impaqmd.direct_statistics({"b": [4] * 2000, "n": n}, ["n"]).mean.round()
    array([[60.]])
    """
    return _direct_kernel(options, fitted=False)


@command(DirectOptions)
def direct_fit(options: DirectOptions) -> DirectKernel:
    """Eq. 3 fitted at each known b, with its chi-square."""
    return _direct_kernel(options, fitted=True)


def _direct_kernel(options: DirectOptions, *, fitted: bool) -> DirectKernel:
    names, truth = options.observables, options.truth
    events = read(options.data, observables=names, truth=truth, weights=options.weights)
    if not isinstance(events, Events) or events.truth is None:
        raise InputError("a direct kernel needs a list of events with known b, not a histogram")
    values, index = np.unique(events.truth, return_inverse=True)
    if len(values) > _MOST_FIXED:
        edges = np.linspace(values[0], values[-1], options.bins + 1)
        index = np.searchsorted(edges[1:-1], events.truth)
    rows = []
    for k in np.flatnonzero(np.bincount(index) >= _FEWEST_EVENTS):
        group = np.flatnonzero(index == k)
        at_b, b = events.values[group], events.truth[group]
        weight = None if events.weights is None else events.weights[group]
        if weight is not None and not weight.any():
            continue
        spread = np.cov(np.column_stack([at_b, b]).T, aweights=weight, ddof=0)
        mean, covariance, chi2 = np.average(at_b, 0, weight), spread[:-1, :-1], np.nan
        if fitted:
            one = Events(names=events.names, values=at_b, weights=weight)
            mean, covariance, chi2 = _gaussian_fit(one, mean, covariance)
        if np.ptp(b) > 0:  # Take out the trend with b.
            covariance = covariance - np.outer(spread[-1, :-1], spread[-1, :-1]) / spread[-1, -1]
        rows.append((np.average(b, 0, weight), len(at_b), mean, covariance, chi2))
    if not rows:
        raise InputError(f"too few events: no value or bin of b has {_FEWEST_EVENTS}")
    b_values, counts, means, covariances, chi2s = map(np.array, zip(*rows, strict=True))
    return DirectKernel(
        names=events.names,
        integer=tuple(map(is_count, events.values.T)),
        b=b_values,
        events=counts,
        mean=means,
        covariance=covariances,
        chi2_reduced=chi2s if fitted else None,
    )


def _gaussian_fit(events: Events, mean: Array, covariance: Array) -> tuple[Array, Array, float]:
    """The fit of the whole spectrum, with a single node and constant curves."""
    size = len(mean)
    try:
        sample = measure_spectrum(events, [False] * size)
    except InputError:
        return mean, covariance, np.nan
    stop = sample.axes[0].size
    bounds = spaced_bounds(sample, 0, stop, bins=40, least=10 * 4 ** (size - 1))
    spectrum = spectrum_between(Window(sample, 0, stop, 1.0), bounds, slices=max(20 // size, 4))
    scale = tuple(np.hypot(mean, np.sqrt(np.diag(covariance))))
    curves = Curves((0, 0), count=1, reach=1.0, scale=scale, exponential=(False,) * size)
    start = _regressions(mean[None], covariance[None])
    fit = polish(descend(Likelihood(spectrum, "gaussian", curves), start))
    sliced = all(np.bincount(level.parent).max() >= 3 for level in spectrum.cells.levels)
    if not (sliced and fit.converged) or len(bounds) < 4 or fit.goodness.ndf < 1:
        return mean, covariance, np.nan
    means, covariances = from_regressions(fit.regressions, size)
    return means[0], covariances[0], fit.goodness.chi2_reduced


def _regressions(mean: Array, covariance: Array) -> Array:
    """`to_regressions`, kept positive definite where all events at a b are alike."""
    values, vectors = np.linalg.eigh(covariance)
    floor = 1e-8 * max(np.abs(mean).max(axis=0).min() ** 2, 1e-30)
    return to_regressions(mean, (vectors * np.maximum(values, floor)[:, None]) @ vectors.mT)
