"""The conventional fit: Glauber collisions make sources, and each source a negative binomial.

A sum of negative binomials with one Fano factor F is another. So a collision needs only its mean m,
which is proportional to its sources, and two collisions in one event add their m. Nothing is drawn
at random, so the cost is smooth, and least squares finds its minimum.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import running_total
from impaqmd.recon.fit.goodness import Goodness, deviance
from impaqmd.recon.glauber.fit.bins import GRID, FittedBins, Pedestal
from impaqmd.recon.glauber.model.nuclei import System
from impaqmd.recon.glauber.model.samples import Collisions


class SourcePrior(NamedTuple):
    """A Gaussian prior on a parameter of the sources, between limits."""

    centre: float
    width: float
    low: float
    high: float


class SourceForm(NamedTuple):
    """How the number of sources follows from Npart and Ncoll."""

    text: str
    sources: Callable[..., Array]
    priors: dict[str, SourcePrior]


def _two_components(
    n_part: Array, n_coll: Array, f: float, loss: float = 0.0, power: float = 1.0
) -> Array:
    sources = (f * n_part + (1 - f) * n_coll) ** power
    return sources * (1 - loss * sources / _most_central(sources))


def _participants(n_part: Array, n_coll: Array, loss: float) -> Array:
    return n_part * (1 - loss * (n_part / _most_central(n_part)) ** 2)


def _most_central(values: Array) -> float:
    """Nmax: the mean over the most central groups of collisions, which come last."""
    return float(values[-20:].mean())


_F = SourcePrior(centre=0.85, width=0.1, low=0, high=1)
"""Published fits lie between STAR's 0.77 and HADES's 1. A spectrum with a high threshold cannot fix
f, and would take it from details of the knee."""
_LOSS = SourcePrior(centre=0, width=0.2, low=0, high=0.5)
"""The share of the signal that a crowded detector loses. Beyond its limit the signal would fall."""
FORMS = (
    SourceForm("f Npart + (1 - f) Ncoll", _two_components, {"f": _F}),
    SourceForm(
        "Npart (1 - loss (Npart / Nmax)^2)", _participants, {"loss": _LOSS._replace(high=0.33)}
    ),
    SourceForm(
        "N (1 - loss N / Nmax), with N = f Npart + (1 - f) Ncoll",
        _two_components,
        {"f": _F, "loss": _LOSS},
    ),
)
"""As ALICE, HADES and STAR have them."""
FREE_FORM = SourceForm(
    "a power of the last form",
    _two_components,
    {"f": _F, "loss": _LOSS._replace(low=-0.3), "power": SourcePrior(1, 0.05, 0.5, 1.5)},
)
"""More freedom than any of them has. It gives no result, but shows how far one can be trusted."""
_EXTRAPOLATION_ERROR = 0.07
"""The relative error of the fit beyond its end. Set on UrQMD's tracks, at up to 20% off."""


def forms_for(system: System) -> list[SourceForm]:
    """The forms that are fitted, and last the free one.

    In small systems, groups take Npart or Ncoll alone, so any f is likely.
    """
    if not system.is_small:
        return [*FORMS, FREE_FORM]
    any_f = {"f": SourcePrior(centre=0.5, width=0.5, low=0, high=1)}
    return [form._replace(priors=form.priors | any_f) for form in (FORMS[0], FORMS[2], FREE_FORM)]


class GivenAnchor(NamedTuple):
    """The share of the model's cross-section that the threshold is known to keep."""

    share: float
    error: float


class _BinShares(NamedTuple):
    """Shares of all events."""

    singles: Array
    """Single collisions in each fitted bin."""
    pairs: Array
    """Two collisions, likewise."""
    outer: Array
    """Both, in the outer bins."""
    beyond_upper: float
    """The share of the collisions that lie beyond an upper limit."""


@dataclass(frozen=True, eq=False)
class SourceFit:
    """One form of the sources, with values for its parameters."""

    bins: FittedBins
    collisions: Collisions
    form: SourceForm
    parameters: Array
    """log(m) of the most central collisions, log(F), the pile-up, any pedestal in units of the
    grid's top, and then the form's own."""
    given: GivenAnchor | None = None
    covariance: Array | None = None

    @cached_property
    def mu(self) -> float:
        """The mean signal of one source."""
        return float(np.exp(self.parameters[0])) / _most_central(self._sources)

    @property
    def fano(self) -> float:
        return float(np.exp(self.parameters[1]))

    @property
    def pile_up(self) -> float:
        """The share of the events that are two collisions."""
        return float(self.parameters[2])

    @property
    def pedestal(self) -> Pedestal:
        most = self.bins.most_pedestal
        if most is None:
            return Pedestal()
        mean = float(self.parameters[3]) * self.bins.top
        return Pedestal(mean, most.variance * mean / most.mean)

    @property
    def _own(self) -> Array:
        return self.parameters[-len(self.form.priors) :]

    @property
    def values(self) -> dict[str, float]:
        """The parameters as they are reported. With F > 1, k is the negative binomial's."""
        values = {"mu": self.mu, "fano": self.fano}
        if self.fano > 1:
            values["k"] = self.mu / (self.fano - 1)
        if self.bins.most_pedestal:
            values["pedestal"] = self.pedestal.mean
        return values | dict(zip(self.form.priors, self._own.tolist(), strict=True))

    def means(self, collisions: Collisions) -> Array:
        """The mean of the observable for each of any collisions."""
        groups = self.collisions.groups  # They are put last, and so set Nmax as in the fit.
        n_part = np.append(collisions.n_part, groups.n_part)
        n_coll = np.append(collisions.n_coll, groups.n_coll)
        sources = self.form.sources(n_part, n_coll, *self._own)
        return self.pedestal.mean + self.mu * sources[: len(collisions.b)]

    @cached_property
    def knee(self) -> float:
        """The mean of the observable in head-on collisions."""
        return float(self.means(self.collisions)[self.collisions.b < 0.5].mean())

    @cached_property
    def _sources(self) -> Array:
        groups = self.collisions.groups
        return self.form.sources(groups.n_part, groups.n_coll, *self._own)

    @cached_property
    def _shares(self) -> _BinShares:
        single = self.bins.on_grid(self.mu * self._sources, self.collisions.groups.share)
        below = self.bins.below(self.fano, self.pedestal)
        one, two = (below @ np.c_[single, self.bins.doubled(single)]).T
        singles = (1 - self.pile_up) * np.maximum(-np.diff(one), 0)
        pairs = self.pile_up * np.maximum(-np.diff(two), 0) + 1e-12
        n = len(self.bins.contents)
        return _BinShares(singles[:n], pairs[:n], (singles + pairs)[n:], max(1 - one[0], 0))

    @cached_property
    def total(self) -> float:
        """The events that a perfect trigger would have recorded."""
        bins, shares = self.bins, self._shares.singles + self._shares.pairs
        return float(bins.precision @ bins.contents / (bins.precision @ shares))

    @property
    def total_singles(self) -> float:
        """Those of them that are single collisions."""
        return self.total * (1 - self.pile_up)

    @property
    def expected(self) -> Array:
        """The content of each fitted bin."""
        return self.total * (self._shares.singles + self._shares.pairs)

    @property
    def purity(self) -> Array:
        """The share of single collisions in each narrow bin of the spectrum."""
        singles, pairs = self._shares.singles, self._shares.pairs
        narrow_bins = np.arange(self.bins.window.sample.axes[0].size)
        fitted_bin = np.searchsorted(self.bins.bounds[1:-1], narrow_bins, "right")
        return ((singles + 1e-12) / (singles + pairs))[fitted_bin]

    def share_before(self, stop: int) -> float:
        """The share of all collisions on the central side of a narrow bin, by the data's count."""
        inside = slice(self.bins.window.start, stop)
        counted = self.bins.window.sample.spectrum[inside] @ self.purity[inside]
        return float(self._shares.beyond_upper + counted / self.total_singles)

    @property
    def anchor(self) -> float:
        """The share of the model's cross-section that the threshold keeps."""
        return self.share_before(self.bins.window.stop)

    @property
    def excess_pulls(self) -> Array:
        """How far the data lie above the fit, between its end and the spectrum's peak.

        A trigger only loses events, so an excess speaks for a pedestal. Empty events may crowd
        there too, and so no pull goes beyond 5.
        """
        sample, bounds = self.bins.window.sample, self.bins.outer_bounds
        contents = np.diff(running_total(sample.spectrum)[bounds])
        variances = np.diff(running_total(sample.spectrum_variances)[bounds])
        expected = self.total * self._shares.outer
        errors = np.sqrt(variances + (_EXTRAPOLATION_ERROR * expected) ** 2)
        return 5 * np.tanh((contents - expected).clip(0) / errors / 5)

    @cached_property
    def pulls(self) -> Array:
        """Of the bins, the priors, any given anchor, and any excess that a pedestal should mend."""
        contents, expected = self.bins.contents, self.expected
        sizes = np.sqrt(self.bins.precision * np.maximum(deviance(contents, expected), 0))
        priors = zip(self._own, self.form.priors.values(), strict=True)
        others = [(value - prior.centre) / prior.width for value, prior in priors]
        if self.given:
            others.append((self.anchor - self.given.share) / self.given.error)
        if self.bins.most_pedestal:
            others += list(self.excess_pulls)
        return np.append(np.sign(contents - expected) * sizes, others)

    @property
    def cost(self) -> float:
        """The chi-square, with the model's own error and the priors."""
        return float(self.pulls @ self.pulls)

    @property
    def ndf(self) -> int:
        return len(self.bins.contents) - 1 - len(self.parameters)

    @property
    def goodness(self) -> Goodness:
        """With statistical errors alone."""
        return Goodness(
            contents=self.bins.contents,
            expected=self.expected,
            precision=self.bins.counting_precision,
            parameters=len(self.parameters),
            slack=self.bins.window.slack[self.bins.bounds[1:]],
        )

    def error(self, quantity: Callable[["SourceFit"], float]) -> float:
        """The standard error of a quantity. It grows with the misfit."""
        assert self.covariance is not None
        step = 1e-5
        moved = self.parameters + step * np.eye(len(self.parameters))
        slope = (
            np.array([quantity(replace(self, parameters=x)) for x in moved]) - quantity(self)
        ) / step
        return float(np.sqrt(slope @ self.covariance @ slope * max(self.cost / self.ndf, 1)))


def fit_form(
    bins: FittedBins, collisions: Collisions, form: SourceForm, given: GivenAnchor | None
) -> SourceFit:
    """The best fit of one form, from start values that are read off the spectrum."""
    centres = [prior.centre for prior in form.priors.values()]
    knee_widths = (0.2, 0.4) if collisions.system.is_small else (0.04, 0.12)
    most = bins.most_pedestal
    pedestals = most.mean * np.array([0.3, 0.95]) if most else [0.0]
    starts = []
    for width, knee, pedestal, pile_up in product(knee_widths, bins.knees, pedestals, (1e-4, 0.02)):
        signal = max(knee - pedestal, bins.top / 30)
        common = [np.log(signal), np.log(signal * width**2), pile_up]
        parameters = [*common, pedestal / bins.top, *centres] if most else [*common, *centres]
        starts.append(SourceFit(bins, collisions, form, np.array(parameters), given))
    return minimise(min(starts, key=lambda fit: fit.cost))


def minimise(fit: SourceFit) -> SourceFit:
    """Go from a fit to the nearest minimum of its cost."""
    top, priors = fit.bins.top, fit.form.priors.values()
    # The grid cannot show a narrower kernel, nor can a binomial be much narrower.
    least_fano = max(2 * top / GRID**2, 0.02 if fit.bins.family == "discrete" else 0)
    ranges = [  # The limits of each parameter, and a step that changes the cost a little.
        (np.log(top / 30), np.log(top), 0.01),
        (np.log(least_fano), np.log(top / 10), 0.1),
        (0, 0.5, 0.001),
    ]
    if fit.bins.most_pedestal:
        ranges.append((0, fit.bins.most_pedestal.mean / top, 0.001))
    low, high, steps = np.array(ranges + [(prior.low, prior.high, 0.03) for prior in priors]).T
    minimum = least_squares(
        lambda parameters: replace(fit, parameters=parameters).pulls,
        np.clip(fit.parameters, low + 1e-4, high - 1e-4),
        bounds=(low, high),
        x_scale=steps,
        ftol=1e-4,
        max_nfev=60,
    )
    covariance = np.linalg.pinv(minimum.jac.T @ minimum.jac)
    return replace(fit, parameters=minimum.x, covariance=covariance)
