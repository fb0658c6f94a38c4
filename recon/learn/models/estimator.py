"""What all our scikit-learn estimators share: all but the learner itself."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from impaqmd.checks import SEED_LIMIT, real, whole
from impaqmd.errors import FitError, InputError
from impaqmd.files.columns import EventSource
from impaqmd.files.names import listed
from impaqmd.files.output import PathLike, new_folder
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.inputs.features import SEVEN, Features, measurable
from impaqmd.recon.learn.inputs.grid import without_gaps
from impaqmd.recon.learn.inputs.held_out import HeldOut, LabelledEvents, split
from impaqmd.recon.learn.inputs.records import CURE, Domain, State, Trained
from impaqmd.recon.learn.show.folder import write_model
from impaqmd.recon.quality.reference import origin_of, other_origin
from impaqmd.recon.read.reader import open_events
from impaqmd.report import Report, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from impaqmd.style import Ax

Curve = list[tuple[float, float]]
"""The held-out events' mean absolute and root mean square error after each round [fm]."""
MOST_ROUNDS = 100_000
_BACKGROUND = 16


@dataclass(eq=False, repr=False)
class Regressor(Report, RegressorMixin, Trained):
    """b [fm] from an event's features. Its fields are the settings that every learner has."""

    features: Sequence[str] | None = None
    _: KW_ONLY
    rounds: int = 2000
    validation: float = 0.15
    seed: int = 0
    _usual: ClassVar[Sequence[str]] = SEVEN

    @abstractmethod
    def _learn(
        self, training: LabelledEvents, held: LabelledEvents, random: np.random.Generator
    ) -> tuple[State, Curve]: ...

    @abstractmethod
    def _estimate(self, state: State, x: Array) -> Array: ...

    def default_features(self, source: EventSource) -> Sequence[str]:
        """What it learns from in one of our own tables, unless it is given `features`."""
        return self._usual or measurable(source)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the impact parameters `y` [fm] from an array or a DataFrame.

        Every column is a feature, unless `features` names some. Of a whole event table of ours,
        which holds `b` or `event`, only the default features are used.
        """
        source = open_events(X) if hasattr(X, "iloc") else None
        if source is not None:
            columns = listed(getattr(X, "columns", source.names))  # An index is no feature.
            whole_table = source.metadata is not None and {"b", "event"} & set(columns)
            names = self.features or (self.default_features(source) if whole_table else None)
            features = Features.of(source, listed(names or columns))
            X = np.concatenate([x for _, x in features.batches(source)])
        x, b = validate_data(self, X, y, dtype=np.float32, y_numeric=True, ensure_min_samples=5)
        if source is None:
            features = Features([f"x{k}" for k in range(x.shape[1])], [1] * x.shape[1])
        weight = np.ones(len(b))
        if sample_weight is not None:
            weight = check_array(sample_weight, ensure_2d=False, dtype=float)
        if weight.shape != b.shape or weight.min() < 0 or np.count_nonzero(weight) < 5:
            raise InputError(
                f"sample_weight needs a number for each of the {len(b):,} events, with none "
                "negative and at least five above zero"
            )
        return self.fit_events(LabelledEvents(x, b.astype(float), weight), features, source)

    def fit_events(
        self, events: LabelledEvents, features: Features, source: EventSource | None
    ) -> Self:
        """As `fit`, for events that have been read from `source`."""
        whole("rounds", self.rounds, 1, MOST_ROUNDS)
        if not 0 < real("validation", self.validation) <= 0.5:
            raise InputError(
                "--validation is the share of events that is held out: give a number above 0 and "
                f"up to 0.5, not {self.validation}"
            )
        random = np.random.default_rng(whole("seed", self.seed, 0, SEED_LIMIT))
        start = time.process_time()
        if source is not None:
            _refuse_leaks(events, features)
        events = without_gaps(events, random, strict=source is not None)
        training, held = split(events, self.validation, random)
        state, curve = self._learn(training, held, random)
        totals, b_range = features.totals(events.x), (float(events.b.min()), float(events.b.max()))
        metadata, offered = (source.metadata, source.rows) if source else (None, None)
        origin = origin_of(metadata, len(events.b), offered)
        domain = Domain(b_range, totals.min(axis=0), totals.max(axis=0), origin)
        estimate = self._estimate(state, held.x).clip(*domain.b_range)
        if not np.isfinite(estimate).all():
            raise FitError("the training gave no finite b: choose a lower learning_rate")
        order = np.argsort(estimate, kind="stable")
        parts = features.totals(held.x)
        held_out = HeldOut(estimate[order], held.b[order], held.weight[order], parts[order])
        typical = np.searchsorted(held_out.ranks, (np.arange(_BACKGROUND) + 0.5) / _BACKGROUND)
        self.features_, self.named_ = features, source is not None
        self.state_, self.curve_ = state, np.array(curve)
        self.domain_, self.held_out_ = domain, held_out
        self.background_ = held.x[order[typical.clip(max=len(order) - 1)]]
        self.seconds_ = time.process_time() - start
        return self.complete()

    def estimate(self, x: Array) -> Array:
        """The learner's own output for a matrix of features, unchecked and unbounded."""
        return self._estimate(self.state_, x) if len(x) else np.empty(0)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean b of each event [fm] and, with `return_std`, the width of its posterior.

        `impaqmd.predict` also gives intervals and classes, calibrates, and refuses data whose
        values plainly differ from the training events.
        """
        check_is_fitted(self)
        if self.named_ and (hasattr(X, "iloc") or isinstance(X, str | Path)):
            source = open_events(X)
            if difference := other_origin(self.domain_.origin, source.metadata, physics=False):
                raise InputError(f"the model does not fit {source.label}: {difference}; {CURE}")
            parts = [self.estimate(x) for _, x in self.features_.batches(source)]
        else:
            x = X.to_numpy() if hasattr(X, "iloc") else X
            parts = [self.estimate(validate_data(self, x, dtype=np.float32, reset=False))]
        b = np.concatenate([np.empty(0), *parts]).clip(*self.limits_)
        if not return_std:
            return b
        posterior = self.held_out_.posterior(0.68)
        return b, np.interp(b, posterior.estimate, posterior.std)

    def plot(self, ax: "Ax" = None) -> "Figure":
        """The held-out events' estimates against their true b, their errors, and the training.

        Args:
            ax: Three Matplotlib axes to draw into. Default: those of a new figure.
        """
        from impaqmd.recon.learn.show.figures import training

        check_is_fitted(self)
        return training(self, ax)

    def summary(self) -> Sequence[Section]:
        """What it was trained on, and how well it does. Before training, its settings."""
        from impaqmd.recon.learn.show.report import training_section

        return [
            training_section(self) if hasattr(self, "state_") else Section(Trained.__repr__(self))
        ]

    def save(self, folder: PathLike, *, overwrite: bool = False) -> Path:
        """Write the model as plain data, with a report. `impaqmd.load` reads it back."""
        check_is_fitted(self)
        with new_folder(folder, overwrite=overwrite) as draft:
            write_model(self, draft)
        return Path(folder)

    def _repr_mimebundle_(self, **_: Any) -> None:
        """A notebook would show scikit-learn's diagram in place of the `summary`."""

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


def _refuse_leaks(events: LabelledEvents, features: Features) -> None:
    """No observable orders events exactly as b does."""
    some = slice(None, None, len(events.b) // 2000 + 1)
    order = np.argsort(events.b[some])
    steps = np.sign(np.diff(features.totals(events.x[some])[order], axis=0))
    steps = steps[np.diff(events.b[some][order]) > 0]
    for name, net in zip(features.parts, steps.sum(axis=0), strict=True):
        if len(steps) >= 100 and abs(net) > 0.95 * len(steps):
            raise InputError(
                f"{name} is b itself, or a function of it: leave it out of the features"
            )
