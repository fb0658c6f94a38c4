"""What a model, its classes and its explanation hold. Figures, reports and folders take these."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Self

from sklearn.base import BaseEstimator

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.kernel.geometry import Distribution
from impaqmd.recon.learn.inputs.features import Features
from impaqmd.recon.learn.inputs.held_out import HeldOut, LabelledEvents
from impaqmd.recon.quality.compatibility import CompatibilityTest
from impaqmd.recon.quality.reference import ReferenceSample

if TYPE_CHECKING:
    import pandas as pd

State = dict[str, Any]
"""All that a learner has learned: arrays and text, by name."""


CURE = "add --calibrate, or train on events of this reaction as seen by the data's detector"


@dataclass(frozen=True, eq=False)
class Domain:
    """The ranges of the training events, and where they came from."""

    b_range: tuple[float, float]
    low: Array
    """Of each part of the features."""
    high: Array
    origin: dict[str, Any]


class Trained(BaseEstimator):
    """What a fitted model holds."""

    kind: ClassVar[str]
    """Its name for `--model`."""
    mark: ClassVar[str]
    """A name in the `state_` of this kind, and of no other."""
    features_: Features
    named_: bool
    """Whether its features are columns with names, or only the places in an array."""
    state_: State
    curve_: Array
    """The `errors_` after each round of training, of shape (rounds, 2)."""
    domain_: Domain
    held_out_: HeldOut
    """The events from which intervals and calibrations are made."""
    background_: Array
    """Some typical events, from which SHAP values start."""
    seconds_: float
    """The processor time that training took."""

    def seen(self) -> ReferenceSample:
        """The held-out events, with the range of all the training's."""
        held, domain = self.held_out_, self.domain_
        return ReferenceSample(
            columns=held.parts.T.astype(float),
            weight=held.weight,
            low=domain.low.astype(float),
            high=domain.high.astype(float),
            origin=domain.origin,
        )

    def comparison(self) -> CompatibilityTest:
        """A new one, of other events with those that were held out."""
        held = self.held_out_
        return CompatibilityTest(self.seen(), list(self.features_.parts), held.estimate, held.b)

    def complete(self) -> Self:
        """Add what follows from the attributes above.

        `limits_` are the mean b of the most central and the most peripheral events that it can tell
        [fm]. A learner may overshoot them, and a prediction does not. `errors_` are the mean
        absolute and root mean square error on the held-out events [fm].
        """
        held, self.n_features_in_ = self.held_out_, sum(self.features_.widths)
        self.limits_ = held.posterior(0.68).mean[[0, -1]].clip(*self.domain_.b_range)
        events = LabelledEvents(held.parts, held.b, held.weight)
        self.errors_ = events.errors(held.estimate.clip(*self.limits_))
        return self


@dataclass(frozen=True, eq=False, repr=False)
class Sorted:
    """Classes of events, the most central first."""

    percentiles: Array
    """Where the classes start, and where the last ends, as achieved."""
    distributions: Sequence[Distribution]
    bands: Array
    """95% bands [fm], of shape (2: low and high, 2: mean and width, classes)."""
    statement: str
    """What the classes rest on."""

    def spans(self) -> list[str]:
        """Each class's range of centrality [%], as text."""
        return [f"{start:.1f}-{end:.1f}" for start, end in pairwise(self.percentiles)]

    def table(self) -> "pd.DataFrame":
        """A row for each class, as in classes.csv. Lengths are in fm."""
        import pandas as pd

        rows = [(k, x.fraction, x.mean, x.std) for k, x in enumerate(self.distributions)]
        table = pd.DataFrame(rows, columns=["class", "fraction", "b_mean", "b_std"])
        table.insert(2, "percentile_from", self.percentiles[:-1])
        table.insert(3, "percentile_to", self.percentiles[1:])
        for k, name in enumerate(("b_mean", "b_std")):
            table[f"{name}_low"], table[f"{name}_high"] = self.bands[:, k]
        return table


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explained:
    """A model's SHAP values, with its features' importance and correlations."""

    importance: "pd.DataFrame"
    """A row for each feature, the most important first: `mean_abs_shap`, `pearson` with b and, for
    LightGBM, the feature's share of all `gain` and its number of `splits`."""
    contributions: "pd.DataFrame"
    """SHAP values: a column for each feature, and a row for each event, by its row in the data."""
    base: float
    """An event's estimate is this plus its contributions."""
    values: "pd.DataFrame"
    """The same events' features."""
    units: dict[str, str]
    """Of the features, where the training events gave them."""
    b: Array
    """Their true b if it is known, or else their estimates."""
    known: bool
    pearson: "pd.DataFrame"
    """The correlations of b and the features with each other."""

    @property
    def estimate(self) -> Array:
        return self.base + self.contributions.to_numpy().sum(axis=1)
