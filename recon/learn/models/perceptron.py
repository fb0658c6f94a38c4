"""The paper's ANNb: scikit-learn's multilayer perceptron."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, takewhile

import numpy as np
from threadpoolctl import threadpool_limits

from impaqmd.checks import whole
from impaqmd.progress import progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.inputs.held_out import LabelledEvents
from impaqmd.recon.learn.models.estimator import Curve, Regressor, State

_PATIENCE = 8  # Epochs without a gain, after which training stops. By hand.
_BATCH = 256  # Events in one step of Adam. By hand.
_BLOCK = 4096
"""Events that are estimated at once, so that their units stay in the processor's cache."""
_FEWEST_IN_ROUND = 20_000
"""A round is an epoch, but a sample with fewer events than this is repeated. By hand."""
_MOST_IN_ROUND = 200_000  # One with more events than this is taken in parts. By hand.


@dataclass(eq=False, repr=False, kw_only=True)
class ANNRegressor(Regressor):
    """b [fm] by a dense network of rectified units.

    Args:
        features: Columns to learn from. Default: the paper's seven.
        rounds: The most epochs.
        learning_rate: Of Adam.
        layers: The units in each hidden layer.
        validation: The share of events that is held out, up to 50,000.
        seed: Of that choice, and of the learner.

    >>> b = np.linspace(0, 8, 500)
    >>> impaqmd.ANNRegressor(rounds=10).fit(100 - 10 * b[:, None], b).predict([[60]]).round()
    array([4.])
    """

    kind = "ann"
    _learned = "matrix0"
    rounds: int = 100
    learning_rate: float = 0.002
    layers: Sequence[int] = (64, 64)

    def _learn(
        self, training: LabelledEvents, held: LabelledEvents, random: np.random.Generator
    ) -> tuple[State, Curve]:
        # The matrices are small: threads would cost more than they gain.
        with threadpool_limits(1):
            return self._keep_best(self._epochs(training, random), held, _PATIENCE)

    def _epochs(self, training: LabelledEvents, random: np.random.Generator) -> Iterator[State]:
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
        layers = list(takewhile(lambda k: f"matrix{k}" in state, count()))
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
