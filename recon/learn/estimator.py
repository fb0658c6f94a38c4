"""What all our scikit-learn estimators share: all but the learner itself."""

import io
import json
import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass, fields, replace
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.random import Generator
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from impaqmd.errors import FitError, InputError
from impaqmd.files.btable import write_b_table
from impaqmd.files.names import listed, listing
from impaqmd.files.run import FOREIGN, Run
from impaqmd.files.store import from_plain, to_plain, write_json
from impaqmd.files.table import Table
from impaqmd.options import SEED_LIMIT, whole, within
from impaqmd.quantities import DataTable, Quantity
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import group_means, is_count, subsample
from impaqmd.recon.learn.features import SEVEN, Features
from impaqmd.recon.learn.held_out import HeldOut, LabelledEvents, mean_errors, split, without_gaps
from impaqmd.recon.learn.options import MOST_ROUNDS
from impaqmd.recon.path.steps import Steps, column_of
from impaqmd.recon.quality.compatibility import CompatibilityTest
from impaqmd.recon.quality.reference import ReferenceSample, origin_of
from impaqmd.recon.read.reader import open_events
from impaqmd.report import Plot, Report, Section
from impaqmd.version import __version__

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from impaqmd.style import Ax

State = dict[str, Any]  # All that a learner has learned: arrays and text, by name.
Curve = list[tuple[float, float]]  # The held-out events' `mean_errors` after each round.
Learned = tuple[State, Curve]

FORMAT = 1  # Of model.json and the files that it lists: see docs/reference/formats.md.
CURE = "add --calibrate, or train on events of this reaction as seen by the data's detector"
_BACKGROUND_EVENTS = 16  # From which sampled SHAP values start. Their cost grows with this.
_B_BINS = 40  # Of the stored distribution of the training's b.
_ERRORS = ("mean_absolute_error", "root_mean_square_error")


@dataclass(eq=False, repr=False)
class Regressor(Report, RegressorMixin, BaseEstimator):
    """b [fm] from an event's features. Its fields are the settings that every learner has.

    `validation` is the share of events that is held out, up to 50,000. `seed` is that of their
    choice, and of the learner.

    Attributes:
        features_: The columns that it has learned from.
        steps_: The selection, weights and marks of its training, which later commands repeat.
        b_range_: That of the training events [fm].
        held_out_: The events from which intervals and calibrations are made.
        errors_: The mean absolute and root mean square error on those events [fm].
        curve_: The same after each round of training, of shape (rounds, 2).
        limits_: The mean b of the most central and the most peripheral events that it can tell
            [fm]. A learner may overshoot them, and a prediction does not.
        seconds_: The processor time that training took.
    """

    features: Sequence[str] | None = None
    _: KW_ONLY
    rounds: int = 2000
    validation: float = 0.15
    seed: int = 0

    kind: ClassVar[str]  # Its name for `--model`.

    @abstractmethod
    def _learn(
        self, training: LabelledEvents, held: LabelledEvents, random: Generator
    ) -> Learned: ...

    @abstractmethod
    def _estimate(self, state: State, x: Array) -> Array: ...

    def default_features(self, table: Table) -> Sequence[str]:
        """What it learns from in one of our own tables, unless it is given `features`."""
        return SEVEN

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
            X = np.concatenate(list(features.matrices(table, Steps())))
        x, b = validate_data(self, X, y, dtype=np.float32, y_numeric=True, ensure_min_samples=5)
        if table is None:
            features = Features([f"x{k}" for k in range(x.shape[1])], [1] * x.shape[1])
        weight = np.ones(len(b)) if sample_weight is None else sample_weight
        weight = check_array(weight, ensure_2d=False, dtype=float)
        if weight.shape != b.shape or weight.min() < 0 or np.count_nonzero(weight) < 5:
            raise InputError("each event needs a weight, with none negative and five above zero")
        events = LabelledEvents(x, b.astype(float), weight)
        origin = origin_of(table.run if table else FOREIGN, len(b))
        return self.fit_events(events, features, origin, Steps(), named=table is not None)

    def fit_events(
        self,
        data: LabelledEvents,
        features: Features,
        origin: dict[str, Any],
        steps: Steps,
        named: bool,
    ) -> Self:
        """As `fit`, for events that have been read already."""
        whole("rounds", self.rounds, 1, MOST_ROUNDS)
        within("--validation, a share of the events,", self.validation, 1e-6, 0.5)
        within("learning_rate", getattr(self, "learning_rate", 1), 1e-12, 1e12)
        random = np.random.default_rng(whole("seed", self.seed, 0, SEED_LIMIT))
        start = time.process_time()
        data = data if data.weight.all() else data.rows(data.weight > 0)
        if named:
            _refuse_copies_of_b(data, features)
        events = without_gaps(data, random, strict=named)
        training, held = split(events, self.validation, random)
        state, curve = self._learn(training, held, random)

        totals, b_range = features.totals(events.x), (float(events.b.min()), float(events.b.max()))
        estimate = self._estimate(state, held.x).clip(*b_range)
        if not np.isfinite(estimate).all():
            raise FitError("the training gave no finite b: choose a lower learning_rate")
        self.features_, self.named_, self.steps_ = features, named, steps
        self.state_, self.curve_, self.b_range_ = state, np.array(curve), b_range
        self.held_out_ = HeldOut.of(estimate, held.b, held.weight, features.totals(held.x))
        even_ranks = (np.arange(_BACKGROUND_EVENTS) + 0.5) / _BACKGROUND_EVENTS
        typical = np.searchsorted(self.held_out_.ranks[:-1], even_ranks)
        self.background_ = held.x[np.argsort(estimate, kind="stable")[typical]]
        self.seconds_ = time.process_time() - start
        return self._complete(totals.min(axis=0), totals.max(axis=0), origin)

    def _complete(self, low: Array, high: Array, origin: dict[str, Any]) -> Self:
        """Set the attributes that follow from the held-out events, and from the features' range."""
        held, self.run_ = self.held_out_, Run.from_metadata(origin)
        columns, low, high = (x.astype(float) for x in (held.parts.T, low, high))
        self.domain_ = ReferenceSample(columns, held.weight, low, high, origin)
        self.n_features_in_ = sum(self.features_.widths)
        self.limits_ = held.posterior().mean[[0, -1]].clip(*self.b_range_)
        self.errors_ = mean_errors(held.estimate.clip(*self.limits_), held)
        return self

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
            if difference := self.run_.other_conditions(table.run, physics=False):
                raise InputError(f"the model does not fit {table.label}: {difference}; {CURE}")
            parts = list(map(self.estimate, self.features_.matrices(table, self.steps_for(table))))
        else:
            x = X.to_numpy() if hasattr(X, "iloc") else X
            parts = [self.estimate(validate_data(self, x, dtype=np.float32, reset=False))]
        b = np.concatenate([np.empty(0), *parts]).clip(*self.limits_)
        if not return_std:
            return b
        posterior = self.held_out_.posterior()
        return b, np.interp(b, posterior.estimate, posterior.std)

    def steps_for(self, table: Table) -> Steps:
        """The training's steps, as a table repeats them. It need not have the same weights."""
        steps = replace(self.steps_, units=self.run_.units, reactions_only=False)
        is_weighted = steps.weights and column_of(table, steps.weights, steps)
        return steps if is_weighted else replace(steps, weights=None)

    def compatibility_test(self) -> CompatibilityTest:
        """A new test of other events against those that were held out."""
        held, names = self.held_out_, list(self.features_.parts)
        return CompatibilityTest(self.domain_, names, held.estimate, held.b)

    def plot(self, ax: "Ax" = None) -> "Figure":
        """The held-out estimates and errors, and the training. `ax` takes three axes of yours."""
        from impaqmd.style import COLOURS, GREY, panels

        check_is_fitted(self)
        held, curve, true_b = self.held_out_, self.curve_, self.label("b", "fm", "true $b$")
        with panels(ax, 3, 3) as (figure, (plane, errors, learning)):
            draw_density(plane, held.b, held.estimate, held.weight)
            plane.plot(self.b_range_, self.b_range_, color=COLOURS[1], linewidth=0.8)
            plane.set(xlabel=true_b, ylabel="estimate [fm]")

            table = self._errors(int(np.clip(len(held.b) // 100, 3, 20)))
            for column in table.columns:
                errors.stairs(column.values, table.axis.values, baseline=None, label=column.words)
            errors.axhline(0, color=GREY, linewidth=0.5)
            errors.set(xlabel=true_b, ylabel="error [fm]")
            errors.legend()

            rounds = np.arange(len(curve)) + 1
            for label, y in zip(("mean absolute", "root mean square"), curve.T, strict=True):
                learning.plot(rounds, y, "o-" if len(rounds) < 30 else "-", label=label)
            learning.set(xlabel="round", ylabel="held-out error [fm]")
            learning.set_ylim(0, 2 * curve[:, 1].min() or 1)
            learning.locator_params("x", nbins=5, integer=True)
            learning.legend()
        return figure

    def heading(self) -> Section:
        origin, b_range = self.domain_.origin, "from {:.2f} to {:.2f} fm".format(*self.b_range_)
        lines = [f"Model {self.kind}, trained on {origin['events']:,} events with b {b_range}."]
        if (settings := self.run_.settings).get("energy"):
            reaction = "{projectile}+{target} at {energy:g} MeV/u".format(**settings)
            detector = settings.get("acceptance")
            name = detector and f"the detector {detector['name'] or 'in model.json'}"
            lines.append(f"{reaction}, through {name or 'no detector'}.")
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
        return [Section("", self.heading().text, self._errors(4).text())]

    def sections(self) -> Sequence[Section]:
        text = "An estimate is the mean b of events that look alike, so the ends are drawn inwards."
        settings = [f"{name} = {x!r}" for name, x in self.get_params().items() if x is not None]
        return [
            Section("Held-out events", [text], self._errors(4).text(), Plot("training", self.plot)),
            Section("Settings", code=settings),
        ]

    def data_tables(self) -> list[DataTable]:
        rounds = Quantity("round", np.arange(len(self.curve_)) + 1)
        curves = [Quantity(x, y, unit="fm") for x, y in zip(_ERRORS, self.curve_.T, strict=True)]
        learning = "The held-out errors after each round."
        return [self._errors(4), DataTable("learning_curve", learning, rounds, curves, False)]

    def _errors(self, bins: int) -> DataTable:
        held, edges = self.held_out_, np.linspace(*self.b_range_, bins + 1)
        step, off = np.searchsorted(edges[1:-1], held.b), held.estimate.clip(*self.limits_) - held.b
        columns = []
        for name, y in (("mean_absolute_error", np.abs(off)), ("mean_error", off)):
            means = group_means(step, y, held.weight, bins)
            columns.append(Quantity(name, means, name.replace("_", " "), unit="fm", digits=2))
        axis = Quantity("b", edges, "true b", unit="fm")
        return DataTable("errors", "The estimate less b, in the held-out events.", axis, columns)

    def _repr_mimebundle_(self, **_: Any) -> None:
        """A notebook would show scikit-learn's diagram in place of the `summary`."""

    def write(self, folder: Path, *, sections: Sequence[Section] = ()) -> None:
        """Write the model as plain data, with a report. `impaqmd.load` reads it back."""
        check_is_fitted(self)
        held, domain = self.held_out_, self.domain_
        arrays = {f"held_out_{name}": x for name, x in asdict(held).items()}
        arrays |= {"low": domain.low.astype(np.float32), "high": domain.high.astype(np.float32)}
        arrays |= {"background": self.background_, "curve": self.curve_}
        arrays |= {f"learned_{name}": x for name, x in self.state_.items() if type(x) is not str}
        np.savez_compressed(archive := io.BytesIO(), allow_pickle=False, **arrays)
        files = {"arrays.npz": archive.getvalue()}
        files |= {f"{name}.txt": x.encode() for name, x in self.state_.items() if type(x) is str}
        for name, content in files.items():
            (folder / name).write_bytes(content)
        stored = {"format": FORMAT, "kind": "model", "version": __version__} | {
            "model": self.kind,
            "features": self.features_.names,
            "widths": self.features_.widths,
            "named": self.named_,
            "settings": {name: np.asarray(x).tolist() for name, x in self.get_params().items()},
            "b_range": self.b_range_,
            "training": domain.origin,
            "steps": self.steps_.stored(),
            **dict(zip(_ERRORS, self.errors_, strict=True)),
            "seconds": self.seconds_,
            "files": {name: sha256(content).hexdigest() for name, content in files.items()},
        }
        write_json(folder / "model.json", to_plain(stored) | {"checksum": _checksum(stored)})
        density, edges = np.histogram(held.b, _B_BINS, self.b_range_, True, held.weight)
        b = np.r_[edges[0], (edges[1:] + edges[:-1]) / 2, edges[-1]]
        write_b_table(folder / "training_b.csv", b, np.pad(density, 1, "edge"))
        super().write(folder, sections=sections)

    @classmethod
    def restore(cls, stored: dict[str, Any], folder: Path) -> Self:
        """The model that `write` stored. Its checksums show that no part of it has changed."""
        if stored.pop("checksum") != _checksum(stored):
            raise ValueError("it was edited")
        contents: dict[str, Any] = {}
        for name, digest in stored["files"].items():
            part = folder / Path(name).name
            if not part.is_file() or sha256(content := part.read_bytes()).hexdigest() != digest:
                raise InputError(f"{part} is missing or damaged: copy the whole folder again")
            if part.suffix == ".npz":
                contents |= np.load(io.BytesIO(content), allow_pickle=False)
            else:
                contents[part.stem] = content.decode()

        model = cls(**stored["settings"])
        model.features_ = from_plain({"names": stored["features"], **stored}, Features)
        model.named_, model.seconds_ = stored["named"], stored["seconds"]
        model.steps_, model.curve_ = Steps.of(stored.get("steps", {})), contents.pop("curve")
        model.held_out_ = HeldOut(*(contents.pop(f"held_out_{x.name}") for x in fields(HeldOut)))
        model.background_, model.b_range_ = contents.pop("background"), tuple(stored["b_range"])
        model._complete(contents.pop("low"), contents.pop("high"), stored["training"])
        model.state_ = {name.removeprefix("learned_"): x for name, x in contents.items()}
        return model


def draw_density(axes: "Axes", x: Array, y: Array, weight: Array | None) -> None:
    """Events as a shaded map. If `y` is a small count, each of its values gets a row of cells."""
    low, high = np.quantile(y.astype(float), [0.001, 0.999])
    y_edges = np.linspace(low, high + 1e-6, 41)
    if is_count(y) and high - low < 200:
        y_edges = np.arange(round(low) - 0.5, high + 1)
    x_edges = np.linspace(x.min() - 1e-3, x.max() + 1e-3, 41)
    counts = np.histogram2d(x, y, (x_edges, y_edges), weights=weight)[0]
    mesh = axes.pcolormesh(x_edges, y_edges, np.ma.masked_equal(counts.T, 0), rasterized=True)
    mesh.set(cmap="cividis_r", norm="log", clim=counts.max(initial=1e-9) * np.array([0.01, 1]))


def _checksum(stored: dict[str, Any]) -> str:
    return sha256(json.dumps(to_plain(stored), sort_keys=True).encode()).hexdigest()


def _refuse_copies_of_b(events: LabelledEvents, features: Features) -> None:
    """No observable orders events exactly as b does."""
    some = LabelledEvents(*(subsample(array, 2000) for array in events))
    some = some.rows(np.argsort(some.b))
    steps = np.sign(np.diff(features.totals(some.x), axis=0))[np.diff(some.b) > 0]
    for name, net in zip(features.parts, steps.sum(axis=0), strict=True):
        if len(steps) >= 100 and abs(net) > 0.95 * len(steps):
            raise InputError(f"{name} is b itself, or a function of it: leave that feature out")
