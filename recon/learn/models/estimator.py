"""What all our scikit-learn estimators share: all but the learner itself."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from impaqmd.checks import SEED_LIMIT, real, whole, within
from impaqmd.errors import FitError, InputError
from impaqmd.files.btable import write_b_table
from impaqmd.files.names import listed, listing
from impaqmd.files.run import FOREIGN, Run
from impaqmd.files.store import from_plain
from impaqmd.files.table import Table
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import subsample
from impaqmd.recon.learn.inputs.features import SEVEN, Features, measurable
from impaqmd.recon.learn.inputs.grid import without_gaps
from impaqmd.recon.learn.inputs.held_out import ONE_SIGMA, HeldOut, LabelledEvents, split
from impaqmd.recon.learn.models.folder import write_model
from impaqmd.recon.learn.options import MOST_ROUNDS
from impaqmd.recon.path.steps import Steps
from impaqmd.recon.quality.compatibility import CompatibilityTest
from impaqmd.recon.quality.reference import ReferenceSample
from impaqmd.recon.read.reader import open_events
from impaqmd.recon.result.sampling import origin_of
from impaqmd.report import Plot, Report, Rows, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from impaqmd.style import Ax

State = dict[str, Any]
"""All that a learner has learned: arrays and text, by name."""
Curve = list[tuple[float, float]]
"""The held-out events' mean absolute and root mean square error after each round [fm]."""

CURE = "add --calibrate, or train on events of this reaction as seen by the data's detector"
_BACKGROUND_EVENTS = 16  # From which sampled SHAP values start. Their cost grows with this.
_B_BINS = 40  # Of the stored distribution of the training's b.
_ERRORS = ("mean_absolute_error", "root_mean_square_error")


@dataclass(frozen=True, eq=False)
class Domain:
    """The ranges of the training events, and where they came from."""

    b_range: tuple[float, float]
    low: Array  # Of each part of the features.
    high: Array
    origin: dict[str, Any]

    @property
    def run(self) -> Run:
        return Run.from_metadata(self.origin)


@dataclass(eq=False, repr=False)
class Regressor(Report, RegressorMixin, BaseEstimator):
    """b [fm] from an event's features. Its fields are the settings that every learner has.

    Attributes:
        features_: The columns that it has learned from.
        named_: Whether those have names, or are only the places in an array.
        steps_: The selection, weights and marks of its training, which later commands repeat.
        state_: All that the learner has learned.
        curve_: The `errors_` after each round of training, of shape (rounds, 2).
        domain_: The ranges of the training events, and where they came from.
        held_out_: The events from which intervals and calibrations are made.
        background_: Some typical events, from which SHAP values start.
        limits_: The mean b of the most central and the most peripheral events that it can tell
            [fm]. A learner may overshoot them, and a prediction does not.
        errors_: The mean absolute and root mean square error on the held-out events [fm].
        seconds_: The processor time that training took.
    """

    features: Sequence[str] | None = None
    _: KW_ONLY
    rounds: int = 2000
    validation: float = 0.15
    seed: int = 0

    kind: ClassVar[str]
    """Its name for `--model`."""
    _learned: ClassVar[str]
    """A name in the `state_` of this kind, and of no other."""
    _usual_features: ClassVar[Sequence[str]] = SEVEN

    @abstractmethod
    def _learn(
        self, training: LabelledEvents, held: LabelledEvents, random: np.random.Generator
    ) -> tuple[State, Curve]: ...

    @abstractmethod
    def _estimate(self, state: State, x: Array) -> Array: ...

    def default_features(self, table: Table) -> Sequence[str]:
        """What it learns from in one of our own tables, unless it is given `features`."""
        return self._usual_features or measurable(table)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the impact parameters `y` [fm] from every row of an array or a DataFrame.

        Every column is a feature, unless `features` names some. Of a whole event table of ours,
        which holds `b` or `event`, only the default features are used.
        """
        table = open_events(X) if hasattr(X, "iloc") else None
        if table is not None:
            columns = listed(getattr(X, "columns", table.names))  # An index is no feature.
            is_whole = table.run.is_ours and {"b", "event"} & set(columns)
            names = self.features or (self.default_features(table) if is_whole else columns)
            features = Features.of(table, listed(names or columns))
            X = np.concatenate(list(features.matrices(table)))
        x, b = validate_data(self, X, y, dtype=np.float32, y_numeric=True, ensure_min_samples=5)
        if table is None:
            features = Features([f"x{k}" for k in range(x.shape[1])], [1] * x.shape[1])
        weight = np.ones(len(b))
        if sample_weight is not None:
            weight = check_array(sample_weight, ensure_2d=False, dtype=float)
        if weight.shape != b.shape or weight.min() < 0 or np.count_nonzero(weight) < 5:
            raise InputError(
                f"sample_weight needs a number for each of the {len(b):,} events, with none "
                "negative and at least five above zero"
            )
        return self.fit_events(
            LabelledEvents(x, b.astype(float), weight),
            features,
            origin=origin_of(table.run if table else FOREIGN, len(b)),
            steps=Steps(),
            named=table is not None,
        )

    def fit_events(
        self,
        events: LabelledEvents,
        features: Features,
        *,
        origin: dict[str, Any],
        steps: Steps,
        named: bool,
    ) -> Self:
        """As `fit`, for events that have been read already."""
        whole("rounds", self.rounds, 1, MOST_ROUNDS)
        if not 0 < real("validation", self.validation) <= 0.5:
            raise InputError(
                "--validation is the share of events that is held out: give a number above 0 and "
                f"up to 0.5, not {self.validation}"
            )
        within("learning_rate", getattr(self, "learning_rate", 1), 1e-12, 1e12)
        random = np.random.default_rng(whole("seed", self.seed, 0, SEED_LIMIT))
        start = time.process_time()
        if named:
            _refuse_copies_of_b(events, features)
        events = without_gaps(events, random, strict=named)
        training, held = split(events, self.validation, random)
        state, curve = self._learn(training, held, random)

        totals, b_range = features.totals(events.x), (float(events.b.min()), float(events.b.max()))
        estimate = self._estimate(state, held.x).clip(*b_range)
        if not np.isfinite(estimate).all():
            raise FitError("the training gave no finite b: choose a lower learning_rate")
        order = np.argsort(estimate, kind="stable")
        held = held.rows(order)
        self.features_, self.named_, self.steps_ = features, named, steps
        self.state_, self.curve_ = state, np.array(curve)
        self.domain_ = Domain(b_range, totals.min(axis=0), totals.max(axis=0), origin)
        self.held_out_ = HeldOut(estimate[order], held.b, held.weight, features.totals(held.x))
        even_ranks = (np.arange(_BACKGROUND_EVENTS) + 0.5) / _BACKGROUND_EVENTS
        typical = np.searchsorted(self.held_out_.ranks, even_ranks)
        self.background_ = held.x[typical.clip(max=len(order) - 1)]
        self.seconds_ = time.process_time() - start
        return self._derive_attributes()

    def _derive_attributes(self) -> Self:
        held, self.n_features_in_ = self.held_out_, sum(self.features_.widths)
        self.limits_ = held.posterior(ONE_SIGMA).mean[[0, -1]].clip(*self.domain_.b_range)
        events = LabelledEvents(held.parts, held.b, held.weight)
        self.errors_ = events.errors(held.estimate.clip(*self.limits_))
        return self

    def _keep_best(
        self, states: Iterable[State], held: LabelledEvents, patience: int
    ) -> tuple[State, Curve]:
        """Stop early: once `patience` rounds have not lowered the held-out error."""
        best, curve, since = State(), Curve(), 0
        for state in states:
            curve.append(held.errors(self._estimate(state, held.x)))
            improved = all(curve[-1][1] < earlier for _, earlier in curve[:-1])
            best, since = (state, 0) if improved else (best, since + 1)
            if since >= patience:
                break
        return best, curve

    def estimate(self, x: Array) -> Array:
        """The learner's own output for a matrix of features, unchecked and unbounded."""
        return self._estimate(self.state_, x) if len(x) else np.empty(0)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean b of each row [fm] and, with `return_std`, the width of its posterior.

        `impaqmd.predict` also repeats the training's selection, gives intervals and classes,
        calibrates, and refuses data whose values plainly differ from the training events.
        """
        check_is_fitted(self)
        if self.named_ and (hasattr(X, "iloc") or isinstance(X, str | Path)):
            table = open_events(X)
            if difference := self.domain_.run.other_conditions(table.run, physics=False):
                raise InputError(f"the model does not fit {table.label}: {difference}; {CURE}")
            parts = [self.estimate(x) for x in self.features_.matrices(table)]
        else:
            x = X.to_numpy() if hasattr(X, "iloc") else X
            parts = [self.estimate(validate_data(self, x, dtype=np.float32, reset=False))]
        b = np.concatenate([np.empty(0), *parts]).clip(*self.limits_)
        if not return_std:
            return b
        posterior = self.held_out_.posterior(ONE_SIGMA)
        return b, np.interp(b, posterior.estimate, posterior.std)

    def steps_for(self, table: Table) -> Steps:
        """The training's steps, as a table repeats them. It need not have the same weights."""
        weights = self.steps_.weights if self.steps_.weights in table.names else None
        units = self.domain_.run.units
        return replace(self.steps_, weights=weights, units=units, reactions_only=False)

    def reference_sample(self) -> ReferenceSample:
        """The held-out events, with the range of all the training's."""
        return ReferenceSample(
            columns=self.held_out_.parts.T.astype(float),
            weight=self.held_out_.weight,
            low=self.domain_.low.astype(float),
            high=self.domain_.high.astype(float),
            origin=self.domain_.origin,
        )

    def compatibility_test(self) -> CompatibilityTest:
        """A new test of other events against those that were held out."""
        held, names = self.held_out_, list(self.features_.parts)
        return CompatibilityTest(self.reference_sample(), names, held.estimate, held.b)

    def plot(self, ax: "Ax" = None) -> "Figure":
        """The held-out estimates and errors, and the training. `ax` takes three axes of yours."""
        from impaqmd.recon.learn.figures import training_figure

        check_is_fitted(self)
        return training_figure(self.held_out_, self.domain_.b_range, self.curve_, ax)

    def heading(self) -> Section:
        (low, high), origin = self.domain_.b_range, self.domain_.origin
        lines = [
            f"Model {self.kind}, trained on {origin['events']:,} events with "
            f"b from {low:.2f} to {high:.2f} fm."
        ]
        if (settings := origin["settings"] or {}).get("energy"):
            reaction = "{projectile}+{target} at {energy:g} MeV/u".format(**settings)
            detector = settings.get("acceptance")
            seen = (
                f"the detector {detector['name'] or 'in model.json'}" if detector else "no detector"
            )
            lines.append(f"{reaction}, through {seen}.")
        lines.append(f"Features: {listing(self.features_.names)}.")
        if self.steps_.select:
            lines.append(f"It is for events that pass the selection {self.steps_.select}.")
        lines.append(
            f"On the {len(self.held_out_.b):,} events that were held out, the mean absolute error "
            "is {:.3f} fm, and the root mean square error {:.3f} fm.".format(*self.errors_)
        )
        return Section("A model of the impact parameter", lines)

    def summary(self) -> Sequence[Section]:
        if not hasattr(self, "state_"):
            return [Section(BaseEstimator.__repr__(self))]
        return [Section("", self.heading().text, self._error_table())]

    def sections(self) -> Sequence[Section]:
        text = (
            "An estimate is the mean b of events that look alike. Near the ends of the range it is "
            "therefore pulled inwards, and a histogram of estimates is narrower than that of b."
        )
        return [
            Section("Held-out events", [text], self._error_table(), Plot("training", self.plot)),
            Section("Settings", code=[f"{name} = {x!r}" for name, x in self.get_params().items()]),
        ]

    def tables(self) -> dict[str, Rows]:
        curve = enumerate(self.curve_.tolist(), 1)
        rows = [{"round": k} | dict(zip(_ERRORS, errors, strict=True)) for k, errors in curve]
        return {"learning_curve": rows}

    def _error_table(self) -> list[list[str]]:
        """The held-out errors in each quarter of the range of b."""
        held, edges = self.held_out_, np.linspace(*self.domain_.b_range, 5)
        quarter = np.searchsorted(edges[1:-1], held.b)
        off = held.estimate.clip(*self.limits_) - held.b
        table = [["true b [fm]", "events", "mean of estimate - b [fm]", "mean absolute error [fm]"]]
        for k in np.unique(quarter):
            here = quarter == k
            means = np.average([off[here], abs(off[here])], axis=1, weights=held.weight[here])
            span = f"{edges[k]:.1f}-{edges[k + 1]:.1f}"
            table.append([span, f"{here.sum():,}", *(f"{mean:.2f}" for mean in means)])
        return table

    def _repr_mimebundle_(self, **_: Any) -> None:
        """A notebook would show scikit-learn's diagram in place of the `summary`."""

    def write(self, folder: Path, *, sections: Sequence[Section] = ()) -> None:
        """Write the model as plain data, with a report. `impaqmd.load` reads it back."""
        check_is_fitted(self)
        held, domain = self.held_out_, self.domain_
        description = {
            "model": self.kind,
            "features": self.features_.names,
            "widths": self.features_.widths,
            "named": self.named_,
            "settings": {name: np.asarray(x).tolist() for name, x in self.get_params().items()},
            "b_range": domain.b_range,
            "training": domain.origin,
            "steps": self.steps_.stored(),
            **dict(zip(_ERRORS, self.errors_, strict=True)),
            "seconds": self.seconds_,
        }
        contents = {f"held_out_{name}": x for name, x in asdict(held).items()}
        contents |= {"low": domain.low, "high": domain.high}
        contents |= {"background": self.background_, "curve": self.curve_}
        for name, learned in self.state_.items():
            contents[name if isinstance(learned, str) else f"learned_{name}"] = learned
        write_model(folder, description, contents)
        density, edges = np.histogram(held.b, _B_BINS, domain.b_range, True, held.weight)
        b = np.r_[edges[0], (edges[1:] + edges[:-1]) / 2, edges[-1]]
        write_b_table(folder / "training_b.csv", b, np.pad(density, 1, "edge"))
        super().write(folder, sections=sections)

    @classmethod
    def restore(cls, stored: dict[str, Any], contents: dict[str, Any]) -> Self:
        """The model that `write` stored. Parts that do not fit together raise a ValueError."""
        model, origin, (low, high) = (
            cls(**stored["settings"]),
            stored["training"],
            stored["b_range"],
        )
        model.features_ = from_plain({"names": stored["features"], **stored}, Features)
        model.named_, model.seconds_ = stored["named"], stored["seconds"]
        model.steps_, model.curve_ = Steps.of(stored.get("steps", {})), contents.pop("curve")
        model.domain_ = Domain((low, high), contents.pop("low"), contents.pop("high"), origin)
        model.held_out_ = HeldOut(*(contents.pop(f"held_out_{x.name}") for x in fields(HeldOut)))
        model.background_ = contents.pop("background")
        model.state_ = {name.removeprefix("learned_"): x for name, x in contents.items()}
        checks = [
            cls._learned in model.state_ and model.rounds > 0,
            model.background_.shape[1] == sum(model.features_.widths),
            len(model.features_.parts) == len(model.domain_.low),
            low <= high and origin["events"] > 0 and isinstance(origin["settings"], dict | None),
            all(isinstance(unit, str) for unit in model.domain_.run.units.values()),
        ]
        if not all(checks):
            raise ValueError("its parts do not fit together")
        return model._derive_attributes()


def _refuse_copies_of_b(events: LabelledEvents, features: Features) -> None:
    """No observable orders events exactly as b does."""
    some = LabelledEvents(*(subsample(array, 2000) for array in events))
    some = some.rows(np.argsort(some.b))
    steps = np.sign(np.diff(features.totals(some.x), axis=0))[np.diff(some.b) > 0]
    for name, net in zip(features.parts, steps.sum(axis=0), strict=True):
        if len(steps) >= 100 and abs(net) > 0.95 * len(steps):
            raise InputError(
                f"{name} is b itself, or a function of it: leave it out of the features"
            )
