"""The paper's LightGBMa and LightGBMb, ANNb and CNNa, and our most accurate model."""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.optimize import nnls
from threadpoolctl import threadpool_limits

from impaqmd.errors import ImpaqmdError, InputError
from impaqmd.expressions import definitions_of
from impaqmd.files.store import read_record
from impaqmd.files.table import Table
from impaqmd.options import whole
from impaqmd.progress import progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.estimator import FORMAT, Curve, Learned, Regressor, State
from impaqmd.recon.learn.held_out import LabelledEvents, mean_errors

_TREE_PATIENCE = 30  # Trees without a gain, after which training stops. By hand.
_ANN_PATIENCE = 8  # Epochs without a gain, after which training stops. By hand.
_BATCH = 256  # Events in one step of the dense network's Adam. By hand.
_BLOCK = 4096  # Events that are estimated at once, so that their units stay in the cache.
_FEWEST_IN_ROUND = 20_000  # A round is an epoch, but a smaller sample is repeated. By hand.
_MOST_IN_ROUND = 200_000  # A larger one is taken in parts. By hand.
_SMALLEST_SIDE = 10  # Cells of an image: two filters of 5 x 5 and an average of 2 x 2 leave one.
_SCALING_EVENTS = 1024  # Events that set the scale of the images and of the output, to about 3%.
_NETWORKS = 2  # Dense networks in the best model, which differ in their random starts. By hand.
_UNMEASURABLE = ("event", "b", "reacted", "photon_energy", "reaction_plane", "weight")
_NEEDS_OPENMP = "LightGBM needs OpenMP: install libgomp1 (libgomp) on Linux, or libomp on macOS"
_NEEDS_JAX = "the CNN needs JAX and Optax: in impaqmd's folder, run pip install '.[cnn]'"


@dataclass(eq=False, repr=False, kw_only=True)
class LightGBMRegressor(Regressor):
    """b [fm] by LightGBM.

    Args:
        features: Columns to learn from. Default: the paper's seven.
        rounds: The most trees.
        learning_rate: The share of each tree's correction that is applied.
        leaves: The most leaves of a tree.

    >>> b = np.linspace(0, 8, 500)
    >>> impaqmd.LightGBMRegressor().fit(100 - 10 * b[:, None], b).predict([[60]]).round()
    array([4.])
    """

    kind = "lightgbm"
    learning_rate: float = 0.1
    leaves: int = 16

    def _learn(self, training: LabelledEvents, held: LabelledEvents, random: Generator) -> Learned:
        lightgbm = _import("lightgbm", _NEEDS_OPENMP)
        settings = {
            "learning_rate": self.learning_rate,
            "num_leaves": whole("leaves", self.leaves, 2, 4096),
            "min_data_in_leaf": int(np.clip(len(training.b) // 100, 1, 100)),
            "feature_fraction": 0.7,
            "metric": ["rmse", "l1"],
            "seed": int(random.integers(2**31)),
            "deterministic": True,
            "force_col_wise": True,
            "verbose": -1,
        }
        sets = [lightgbm.Dataset(part.x, part.b, weight=part.weight) for part in (training, held)]
        history: dict[str, Any] = {}
        with progress("Training", None, unit="trees") as advance:
            # A gain that is lost in the noise of the held-out events is not worth more trees.
            least = 1e-4 * float(np.std(training.b))
            callbacks = [
                lightgbm.early_stopping(_TREE_PATIENCE, True, verbose=False, min_delta=least),
                lightgbm.record_evaluation(history),
                lambda _: advance(1),
            ]
            trees = lightgbm.train(settings, sets[0], self.rounds, sets[1:], callbacks=callbacks)
        errors = history["valid_0"]
        curve = list(zip(errors["l1"], errors["rmse"], strict=True))
        return {"trees": trees.model_to_string()}, curve

    def _estimate(self, state: State, x: Array) -> Array:
        from impaqmd.recon.learn.forest import forest

        return forest(state["trees"]).estimate(x)

    def booster(self) -> Any:
        """The trained trees, as LightGBM's own model."""
        return _import("lightgbm", _NEEDS_OPENMP).Booster(model_str=self.state_["trees"])


def _import(module: str, needs: str) -> Any:
    """A module that can be missing, or lack a library of the system."""
    try:
        return import_module(module)
    except (ImportError, OSError):
        raise ImpaqmdError(needs) from None


def _stop_early(
    model: Regressor, states: Iterable[State], held: LabelledEvents, wait: int
) -> Learned:
    """The best of the `states`, once `wait` rounds have not lowered the held-out error."""
    best, curve, since = State(), Curve(), 0
    for state in states:
        curve.append(mean_errors(model._estimate(state, held.x), held))
        improved = all(curve[-1][1] < earlier for _, earlier in curve[:-1])
        best, since = (state, 0) if improved else (best, since + 1)
        if since >= wait:
            break
    return best, curve


@dataclass(eq=False, repr=False, kw_only=True)
class ANNRegressor(Regressor):
    """b [fm] by a dense network of rectified units.

    Args:
        features: Columns to learn from. Default: the paper's seven.
        rounds: The most epochs.
        learning_rate: Of Adam.
        layers: The units in each hidden layer.
    """

    kind = "ann"
    rounds: int = 100
    learning_rate: float = 0.002
    layers: Sequence[int] = (64, 64)

    def _learn(self, training: LabelledEvents, held: LabelledEvents, random: Generator) -> Learned:
        # The matrices are small: threads would cost more than they gain.
        with threadpool_limits(1):
            return _stop_early(self, self._epochs(training, random), held, _ANN_PATIENCE)

    def _epochs(self, training: LabelledEvents, random: Generator) -> Iterator[State]:
        """The running mean of the weights, which is steadier than those of one step."""
        from sklearn.neural_network import MLPRegressor

        # Ratios such as ERAT have far tails, which would swamp the scale.
        some = training.x[random.permutation(len(training.b))[:_MOST_IN_ROUND]]
        low, high = np.quantile(some, [0.001, 0.999], axis=0).astype(np.float32)
        some = some.clip(low, high)
        spread = np.where(high > low, some.std(axis=0), 1)
        state = {"low": low, "high": high, "centre": some.mean(axis=0), "spread": spread}
        state["b"] = np.array([training.b.mean(), training.b.std() or 1])
        wanted = ((training.b - state["b"][0]) / state["b"][1]).astype(np.float32)

        size = min(int(np.clip(len(wanted), _FEWEST_IN_ROUND, _MOST_IN_ROUND)), 20 * len(wanted))
        network = MLPRegressor(
            hidden_layer_sizes=[whole("a layer", units, 1, 4096) for units in self.layers],
            learning_rate_init=self.learning_rate,
            batch_size=min(_BATCH, size),
            shuffle=False,
            random_state=int(random.integers(2**31)),
        )
        with progress("Training", None, unit="epochs") as advance:
            for epoch in range(self.rounds):
                rows = np.resize(random.permutation(len(wanted)), size)
                x, weight = _standardise(state, training.x[rows]), training.weight[rows]
                with warnings.catch_warnings():
                    # It turns Ctrl-C into a warning, and would go on.
                    warnings.filterwarnings("error", "Training interrupted")
                    try:
                        network.partial_fit(x, wanted[rows], weight.astype(np.float32))
                    except UserWarning as stop:
                        raise stop.__context__ or stop from None
                new = {f"matrix{k}": x for k, x in enumerate(network.coefs_)}
                new |= {f"bias{k}": x for k, x in enumerate(network.intercepts_)}
                share = max(0.2, 3 / (3 + epoch))
                state |= {k: share * x + (1 - share) * state.get(k, 0) for k, x in new.items()}
                advance(1)
                yield dict(state)

    def _estimate(self, state: State, x: Array) -> Array:
        layers = range(sum(name.startswith("matrix") for name in state))
        output = np.empty(len(x))
        for start in range(0, len(x), _BLOCK):
            units = _standardise(state, x[start : start + _BLOCK])
            for k in layers:
                units = np.maximum(units, 0, out=units) if k else units
                units = units @ state[f"matrix{k}"]
                units += state[f"bias{k}"]
            output[start : start + _BLOCK] = units[:, 0]
        return state["b"][0] + state["b"][1] * output


def _standardise(state: State, x: Array) -> Array:
    return (x.clip(state["low"], state["high"]) - state["centre"]) / state["spread"]


@dataclass(eq=False, repr=False, kw_only=True)
class CNNRegressor(Regressor):
    """b [fm] by the paper's convolutional network. It needs the `cnn` extra.

    Args:
        features: Columns that together fill a square image, row by row, of at least 10 x 10.
            Default: `charge_spectrum`, or `spectrum` in a table that lacks it.
        filters: In each convolution. The paper's 64 take six times as long.
        rounds: The epochs. All are run, since the learning rate falls over them; the best is kept.
        learning_rate: Of Adam, at the start.
    """

    kind = "cnn"
    filters: int = 16
    rounds: int = 10
    learning_rate: float = 0.01

    def default_features(self, table: Table) -> Sequence[str]:
        return ["charge_spectrum" if "charge_spectrum" in table.names else "spectrum"]

    def _learn(self, training: LabelledEvents, held: LabelledEvents, random: Generator) -> Learned:
        width = training.x.shape[1]
        if math.isqrt(width) ** 2 != width or width < _SMALLEST_SIDE**2:
            raise InputError(
                f"the CNN needs a square image of at least {_SMALLEST_SIDE} x {_SMALLEST_SIDE}, "
                f"such as --features charge_spectrum, and not {width} number(s)"
            )
        return _stop_early(self, self._epochs(training, random), held, self.rounds)

    def _epochs(self, training: LabelledEvents, random: Generator) -> Iterator[State]:
        some = training.rows(random.permutation(len(training.b))[:_SCALING_EVENTS])
        # One wild cell, in training or later, must not decide the answer.
        low, high = np.quantile(some.x.min(axis=1), 0.01), np.quantile(some.x.max(axis=1), 0.99)
        limits = np.array([2 * low - high, 2 * high - low], np.float32)
        unit = np.float32(some.x.clip(*limits).std() or 1)
        state = {"limits": limits, "unit": unit, "b": np.array([0, 1])}
        wanted = (training.b - training.b.mean()) / (training.b.std() or 1)
        images = LabelledEvents(_images(state, training.x), wanted, training.weight)
        network = _import("impaqmd.recon.learn.convolution", _NEEDS_JAX)
        filters = whole("filters", self.filters, 1, 256)
        for weights in network.epochs(images, filters, self.rounds, self.learning_rate, random):
            # Without dropout the output has another scale, so that is fitted last.
            output, root = self._estimate(state | weights, some.x), np.sqrt(some.weight)
            terms = np.column_stack([root, root * np.nan_to_num(output)])
            yield state | weights | {"b": np.linalg.lstsq(terms, root * some.b)[0]}

    def _estimate(self, state: State, x: Array) -> Array:
        network = _import("impaqmd.recon.learn.convolution", _NEEDS_JAX)
        return state["b"][0] + state["b"][1] * network.outputs(state, _images(state, x))


def _images(state: State, x: Array) -> Array:
    side = math.isqrt(x.shape[1])
    images = x.clip(*state["limits"]).reshape(-1, side, side)
    return np.divide(images, state["unit"], out=images)


class BestRegressor(Regressor):
    """b [fm] by a weighted mean of boosted trees and two dense networks, which err differently.

    Most of its gain comes from more features: the event's shape and the spectators' charges.

    Args:
        features: Columns to learn from. Default: every observable of our tables but the spectrum.
        rounds: The most trees. A network has at most a twentieth as many epochs.
    """

    kind = "best"

    def default_features(self, table: Table) -> Sequence[str]:
        hidden = {*_UNMEASURABLE, *definitions_of(table.run.settings)}  # A definition may know b.
        names = [name for name in table.names if name in table.run.units and name not in hidden]
        return [name for name in names if not name.startswith(("fragment_", "seen_"))]

    def _members(self) -> list[Regressor]:
        network = ANNRegressor(rounds=-(-self.rounds // 20))
        return [LightGBMRegressor(rounds=self.rounds, learning_rate=0.06), *[network] * _NETWORKS]

    def _learn(self, training: LabelledEvents, held: LabelledEvents, random: Generator) -> Learned:
        """The curve is that of the trees, and then of the whole."""
        learned = [member._learn(training, held, random) for member in self._members()]
        state = {f"{k}_{name}": x for k, (own, _) in enumerate(learned) for name, x in own.items()}
        estimates, root = self._estimates(state, held.x), np.sqrt(held.weight)
        shares = nnls(estimates * root[:, None], held.b * root)[0] + 1e-9
        state["shares"] = shares / shares.sum()
        return state, [*learned[0][1], mean_errors(estimates @ state["shares"], held)]

    def _estimate(self, state: State, x: Array) -> Array:
        return self._estimates(state, x) @ state["shares"]

    def _estimates(self, state: State, x: Array) -> Array:
        columns = []
        for k, member in enumerate(self._members()):
            own = {name[2:]: value for name, value in state.items() if name.startswith(f"{k}_")}
            columns.append(member._estimate(own, x))
        return np.column_stack(columns)


MODELS: dict[str, type[Regressor]] = {
    model.kind: model for model in (LightGBMRegressor, ANNRegressor, CNNRegressor, BestRegressor)
}


def read_model(file: Path) -> Regressor:
    """The model of a model.json."""

    def restore(stored: dict[str, Any]) -> Regressor:
        model = MODELS[stored["model"]].restore(stored, file.parent)
        if isinstance(model, CNNRegressor):  # Older files do not state it.
            model.filters = model.state_["filters0"].shape[-1]
        return model

    return read_record(file, restore, newest=FORMAT, what="a model of impaqmd train")
