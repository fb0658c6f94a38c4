"""The conventional fit: Glauber collisions make sources, and each source a negative binomial.

A sum of negative binomials with one Fano factor F is another. So a collision needs only its mean m,
which is proportional to its sources, and two collisions in one event add their m. The spectrum is
the distribution of m on a grid, folded once with a kernel of variance F m. Nothing is drawn at
random, so the cost is smooth, and least squares finds its minimum.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.sparse import csr_array

from impaqmd.errors import FitError
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Family
from impaqmd.recon.base.statistics import running_total
from impaqmd.recon.fit.goodness import Goodness, deviance
from impaqmd.recon.glauber.model.samples import Collisions
from impaqmd.recon.kernel.families import cumulative
from impaqmd.recon.spectrum.cells import spaced_bounds
from impaqmd.recon.spectrum.measured import MeasuredSpectrum
from impaqmd.recon.spectrum.window import Window

_BINS = 70  # Several to the width of any knee.
_FEWEST_BINS = 10  # About twice the parameters. By hand.
_FEWEST_IN_BIN = 10  # Events, so that a bin's deviance follows a chi-square.
_CONTENT_ERROR = 0.01  # The model is trusted with a bin's content to this share at best. By hand.
_PLACE_ERROR = 0.005  # Likewise with its place, which matters in the steep tail. By hand.
_OUTER_ERROR = 0.07  # Likewise beyond the fit's end. Set on UrQMD's tracks, at up to 20% off.
_GRID = 240  # Values of m, evenly spaced in sqrt(m) as the kernel's width is.
_GRID_SHARES = (np.arange(1, _GRID + 1) / _GRID) ** 2  # Those values, over the largest.
_CENTRAL = slice(-20, None)  # The most central groups of collisions, which set the signal's scale.
_MOST_COUNT = 2000  # Beyond it, the gamma distribution is as good as the negative binomial.


class SourceParameter(NamedTuple):
    """Its limits, a step that changes the cost a little, and its Gaussian prior."""

    low: float
    high: float
    step: float = 0.03
    centre: float = 0.0
    width: float = np.inf


class SourceForm(NamedTuple):
    """The sources are N (1 - loss (N / Nmax)^exponent), with N = (f Npart + (1 - f) Ncoll)^power.

    Unless they are among its `parameters`, f and the power are 1, and the loss is 0.
    """

    text: str
    parameters: dict[str, SourceParameter]
    exponent: int = 1


def source_forms(collisions: Collisions) -> list[SourceForm]:
    """As ALICE, HADES and STAR have them. The last is freer, and only shows how sure they are."""
    # For heavy nuclei, published f lie between STAR's 0.77 and HADES's 1. A spectrum with a high
    # threshold cannot fix f. In small systems, groups take Npart or Ncoll alone.
    is_small = collisions.system.is_small
    f = SourceParameter(0, 1, centre=0.5 if is_small else 0.85, width=0.5 if is_small else 0.1)
    loss = SourceParameter(0, 0.5, width=0.2)  # Of a crowded detector. More would turn the signal.
    power = SourceParameter(0.5, 1.5, centre=1, width=0.05)
    hades = SourceForm("Npart (1 - loss (Npart / Nmax)^2)", {"loss": loss._replace(high=0.33)}, 2)
    return [
        SourceForm("f Npart + (1 - f) Ncoll", {"f": f}),
        *([] if is_small else [hades]),
        SourceForm(
            "N (1 - loss N / Nmax), with N = f Npart + (1 - f) Ncoll", {"f": f, "loss": loss}
        ),
        SourceForm("free", {"f": f, "loss": loss._replace(low=-0.3), "power": power}),
    ]


def spectrum_peak(sample: MeasuredSpectrum) -> tuple[int, float]:
    """The narrow bin in which events crowd most, and its centre."""
    peak = int(np.argmax(sample.spectrum / -np.diff(sample.edges)))
    return peak, float(sample.edges[peak : peak + 2].mean())


class FittedBins:
    """Bins from the central end of a window to its narrow bin `stop`, and the kernel on them.

    With an `anchor_error`, the window's anchor is known to that share, and holds the fit. A
    pedestal of up to `most_pedestal` is fitted, with the width of its noise.
    """

    def __init__(
        self, window: Window, stop: int, anchor_error: float | None, most_pedestal: float
    ) -> None:
        sample, self.window, self.stop = window.sample, window, stop
        self.anchor_error, self.most_pedestal = anchor_error, most_pedestal
        self.bounds = spaced_bounds(sample, window.start, stop, _BINS, _FEWEST_IN_BIN)
        if len(self.bounds) <= _FEWEST_BINS:
            raise FitError(
                f"too few bins: {sample.names[0]} has {len(self.bounds) - 1} well-filled ones, and "
                f"a Glauber fit needs {_FEWEST_BINS}. Use finer bins or a lower threshold"
            )
        self.variances = np.add.reduceat(sample.spectrum_variances[:stop], self.bounds[:-1])
        contents = np.add.reduceat(sample.spectrum[:stop], self.bounds[:-1])
        self.contents = np.maximum(contents, 1e-3 * np.sqrt(self.variances))
        edges = sample.edges[self.bounds]
        slope = np.gradient(np.log(self.contents / -np.diff(edges)), np.log(edges[1:] + edges[:-1]))
        model_variances = self.contents**2 * (_CONTENT_ERROR**2 + (_PLACE_ERROR * slope) ** 2)
        self.precision = self.contents / (self.variances + model_variances)

        # A few outer bins lead on from the fitted ones to the spectrum's peak, and to its end.
        self.peak = spectrum_peak(sample)[0]
        to_peak = np.linspace(stop, max(self.peak + 1, stop), 5, dtype=int)
        self.outer_bounds = np.union1d(to_peak, sample.axes[0].size)
        outer_edges = np.append(sample.edges[:-1], -np.inf)[self.outer_bounds[1:]]
        self._edges = np.r_[edges[0] if window.start else np.inf, edges[1:], outer_edges]

        # Where the knee may be, whatever the anchor and the pile-up. The grid holds twice that.
        ranks = np.array([0.003, 0.01, 0.03, 0.1, 0.2, 0.4])
        self.knees = replace(window, stop=stop, anchor=1.0).value_at(ranks)
        self.top = top = 2.4 * (float(self.knees[0]) - most_pedestal)
        is_small_count = sample.axes[0].integer and most_pedestal + top < _MOST_COUNT
        self.family: Family = "discrete" if is_small_count else "gamma"
        self.below = lru_cache(64)(self._below)  # All forms share their start values.
        least_fano = max(2 * top / _GRID**2, 0.02 if is_small_count else 0)  # As the grid resolves.
        self.parameters = {
            "log_central_m": SourceParameter(np.log(top / 30), np.log(top), 0.01),
            "log_fano": SourceParameter(np.log(least_fano), np.log(top / 10), 0.1),
            "pile_up": SourceParameter(0, 0.5, 0.001),
        }
        if most_pedestal:
            self.parameters["pedestal_over_top"] = SourceParameter(0, most_pedestal / top, 0.001)
            self.parameters["noise_over_top"] = SourceParameter(0, most_pedestal / top, 0.001)

    def _below(self, fano: float, pedestal: float, noise: float) -> Array:
        """P(x < edge | m), of shape (edges of the fitted and the outer bins, grid)."""
        grid = self.top * _GRID_SHARES
        return cumulative(self.family, self._edges, pedestal + grid, noise**2 + fano * grid)


def _on_grid(means: Array) -> tuple[Array, Array]:
    """The two points of the grid around each of the `means`, which are in units of its top.

    Each point comes with its share of the mean's weight, so that a histogram moves smoothly.
    """
    place = np.clip(np.sqrt(means.clip(0)) * _GRID - 1, 0, _GRID - 1.000001)
    point = place.astype(int)
    return np.array([point, point + 1]), np.array([point + 1 - place, place - point])


@cache
def _pairs_on_grid() -> csr_array:
    """It takes the weights of all pairs of points to the histogram of their sums."""
    points, shares = _on_grid(np.add.outer(_GRID_SHARES, _GRID_SHARES).ravel())
    return csr_array((shares.ravel(), (points.ravel(), np.tile(np.arange(_GRID**2), 2))))


@dataclass(eq=False)
class SourceFit:
    """One form of the sources with `values` for its parameters, and the spectrum that follows."""

    bins: FittedBins
    collisions: Collisions
    form: SourceForm
    values: dict[str, float]
    covariance: Array | None = None

    def __post_init__(self) -> None:
        bins, (n_part, n_coll, weights) = self.bins, self.collisions.groups
        self.fano, self.pile_up = float(np.exp(self.values["log_fano"])), self.values["pile_up"]
        self.pedestal = self.values.get("pedestal_over_top", 0.0) * bins.top
        self.noise = self.values.get("noise_over_top", 0.0) * bins.top
        self._n_max = self._lossless(n_part[_CENTRAL], n_coll[_CENTRAL]).mean()
        sources = self._sources(n_part, n_coll)
        self.mu = float(np.exp(self.values["log_central_m"]) / sources[_CENTRAL].mean())
        """The mean signal of one source."""
        points, shares = _on_grid(self.mu / bins.top * sources)
        single = np.bincount(points.ravel(), (shares * weights).ravel(), _GRID)
        double = _pairs_on_grid() @ np.outer(single, single).ravel()
        one, two = [single, double] @ bins.below(self.fano, self.pedestal, self.noise).T
        singles = (1 - self.pile_up) * np.maximum(-np.diff(one), 0)
        both = singles + self.pile_up * np.maximum(-np.diff(two), 0) + 1e-12
        fitted = len(bins.contents)
        self._purity, self._beyond_upper = ((singles + 1e-12) / both)[:fitted], max(1 - one[0], 0)
        self.total = float(bins.precision @ bins.contents / (bins.precision @ both[:fitted]))
        """The events that a perfect trigger would have recorded."""
        self.expected, self._outer_expected = np.split(self.total * both, [fitted])
        self.ndf = fitted - 1 - len(self.values)

    def _lossless(self, n_part: Array, n_coll: Array) -> Array:
        f = self.values.get("f", 1)
        return (f * n_part + (1 - f) * n_coll) ** self.values.get("power", 1)

    def _sources(self, n_part: Array, n_coll: Array) -> Array:
        n = self._lossless(n_part, n_coll)
        return n * (1 - self.values.get("loss", 0) * (n / self._n_max) ** self.form.exponent)

    def means(self, collisions: Collisions) -> Array:
        """The mean of the observable for each of any collisions."""
        return self.pedestal + self.mu * self._sources(collisions.n_part, collisions.n_coll)

    @cached_property
    def knee(self) -> float:
        return float(self.means(self.collisions)[self.collisions.b < 0.5].mean())

    @property
    def reported(self) -> dict[str, float]:
        """The parameters as the field gives them. With F > 1, k is the negative binomial's."""
        reported = {"mu": self.mu, "fano": self.fano}
        if self.fano > 1:
            reported["k"] = self.mu / (self.fano - 1)
        if self.pedestal:
            reported |= {"pedestal": self.pedestal, "noise": self.noise}
        return reported | {name: self.values[name] for name in self.form.parameters}

    @property
    def purity(self) -> Array:
        """The share of single collisions in each narrow bin of the spectrum."""
        narrow_bins = np.arange(self.bins.window.sample.axes[0].size)
        return self._purity[np.searchsorted(self.bins.bounds[1:-1], narrow_bins, "right")]

    def share_before(self, stop: int) -> float:
        """The share of all collisions on the central side of a narrow bin, by the data's count."""
        inside = slice(self.bins.window.start, stop)
        counted = self.bins.window.sample.spectrum[inside] @ self.purity[inside]
        return float(self._beyond_upper + counted / (self.total * (1 - self.pile_up)))

    @property
    def anchor(self) -> float:
        """The share of the model's cross-section that the threshold keeps."""
        return self.share_before(self.bins.window.stop)

    @property
    def excess_pulls(self) -> Array:
        """How far the outer bins lie above the fit: no trigger does that, but a pedestal does.

        Empty events may crowd there too, and so no pull goes beyond 5.
        """
        sample, bounds = self.bins.window.sample, self.bins.outer_bounds
        excess = np.diff(running_total(sample.spectrum)[bounds]) - self._outer_expected
        variances = np.diff(running_total(sample.spectrum_variances)[bounds])
        errors = np.sqrt(variances + (_OUTER_ERROR * self._outer_expected) ** 2)
        return 5 * np.tanh(excess.clip(0) / errors / 5)

    @cached_property
    def pulls(self) -> Array:
        bins, priors = self.bins, self.form.parameters.items()
        sizes = np.sqrt(bins.precision * np.maximum(deviance(bins.contents, self.expected), 0))
        others = [(self.values[name] - prior.centre) / prior.width for name, prior in priors]
        if bins.anchor_error:
            others.append((self.anchor / bins.window.anchor - 1) / bins.anchor_error)
        if bins.most_pedestal:
            others.extend(self.excess_pulls)
        return np.append(np.sign(bins.contents - self.expected) * sizes, others)

    @property
    def cost(self) -> float:
        """The chi-square, with the model's own error and the priors."""
        return float(self.pulls @ self.pulls)

    @property
    def goodness(self) -> Goodness:
        """With statistical errors alone."""
        return Goodness(
            contents=self.bins.contents,
            expected=self.expected,
            precision=self.bins.contents / self.bins.variances,
            parameters=len(self.values),
            slack=self.bins.window.slack[self.bins.bounds[1:]],
        )

    @cached_property
    def errors(self) -> dict[str, float]:
        """The standard errors of the anchor, the pile-up and all `reported`, scaled by a misfit."""
        assert self.covariance is not None
        steps = (self.values | {key: value + 1e-5} for key, value in self.values.items())
        fits = [self, *(replace(self, values=values) for values in steps)]
        here, *moved = ({"anchor": x.anchor, "pile_up": x.pile_up, **x.reported} for x in fits)
        slopes = np.array([[there[name] - here[name] for there in moved] for name in here]) / 1e-5
        variances = np.vecdot(slopes @ self.covariance, slopes) * max(self.cost / self.ndf, 1)
        return dict(zip(here, np.sqrt(variances).tolist(), strict=True))

    def minimised(self) -> "SourceFit":
        """The fit at the nearest minimum of the cost."""
        parameters = self.bins.parameters | self.form.parameters
        low, high, steps, *_ = np.array([*parameters.values()]).T
        start = np.clip([self.values[name] for name in parameters], low + 1e-4, high - 1e-4)

        def at(point: Array) -> SourceFit:
            return replace(self, values=dict(zip(parameters, point.tolist(), strict=True)))

        least = least_squares(
            lambda x: at(x).pulls, start, bounds=(low, high), x_scale=steps, ftol=1e-4, max_nfev=60
        )
        return replace(at(least.x), covariance=np.linalg.pinv(least.jac.T @ least.jac))


def fit_form(bins: FittedBins, collisions: Collisions, form: SourceForm) -> SourceFit:
    """The best fit of one form, from start values that are read off the spectrum."""
    centres = {name: prior.centre for name, prior in form.parameters.items()}
    knee_widths = (0.2, 0.4) if collisions.system.is_small else (0.04, 0.12)
    pedestals = np.unique(bins.most_pedestal * np.array([0.3, 1]))
    starts = []
    for width, knee, pedestal, pile_up in product(knee_widths, bins.knees, pedestals, (1e-4, 0.02)):
        m = max(knee - pedestal, bins.top / 30)
        values = np.log(m), np.log(m * width**2), pile_up, pedestal / bins.top, 0.003
        common = dict(zip(bins.parameters, values, strict=False))
        starts.append(SourceFit(bins, collisions, form, common | centres))
    return min(starts, key=lambda fit: fit.cost).minimised()
