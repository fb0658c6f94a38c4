"""The paper's CNNa, as an estimator. The network itself is in `convolution`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from impaqmd.errors import ImpaqmdError, InputError
from impaqmd.progress import progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.inputs.features import SPECTRUM
from impaqmd.recon.learn.inputs.held_out import LabelledEvents
from impaqmd.recon.learn.models.estimator import Curve, Regressor, State

_PATIENCE = 4  # Epochs without a gain, after which training stops. By hand.
_SMALLEST_SIDE = 10
"""Cells of an image's side: two filters of 5 x 5 and an average of 2 x 2 leave one of these."""
_SCALING_EVENTS = 1024  # Events that set the scale of the images and of the output, to about 3%.


@dataclass(eq=False, repr=False, kw_only=True)
class CNNRegressor(Regressor):
    """b [fm] by the paper's convolutional network. It needs the `cnn` extra.

    Args:
        features: Columns that together fill a square image, row by row, of at least 10 x 10.
            Default: the spectrum.
        rounds: The most epochs. The learning rate falls to zero over them.
        learning_rate: Of Adam, at the start.
        validation: The share of events that is held out, up to 50,000.
        seed: Of that choice, and of the learner.

    >>> impaqmd.CNNRegressor(rounds=5).fit(events, events["b"])  # doctest: +SKIP
    """

    kind = "cnn"
    _learned = "filters0"
    _usual_features = SPECTRUM
    rounds: int = 10
    learning_rate: float = 0.01

    def _learn(
        self, training: LabelledEvents, held: LabelledEvents, random: np.random.Generator
    ) -> tuple[State, Curve]:
        width = training.x.shape[1]
        if math.isqrt(width) ** 2 != width or width < _SMALLEST_SIDE**2:
            raise InputError(
                f"the CNN needs a square image of at least {_SMALLEST_SIDE} x {_SMALLEST_SIDE}, "
                f"such as --features spectrum, and not {width} number(s)"
            )
        return self._keep_best(self._epochs(training, random), held, _PATIENCE)

    def _epochs(self, training: LabelledEvents, random: np.random.Generator) -> Iterator[State]:
        some = training.rows(random.permutation(len(training.b))[:_SCALING_EVENTS])
        # One wild cell, in training or later, must not decide the answer.
        low, high = np.quantile(some.x.min(axis=1), 0.01), np.quantile(some.x.max(axis=1), 0.99)
        limits = np.array([2 * low - high, 2 * high - low], np.float32)
        unit = np.float32(some.x.clip(*limits).std() or 1)
        state = {"limits": limits, "unit": unit, "b": np.array([0, 1])}
        wanted = (training.b - training.b.mean()) / (training.b.std() or 1)
        with progress("Training", self.rounds * len(wanted)) as advance:
            for weights, losses in _import_network().epochs(
                _images(state, training.x),
                wanted.astype(np.float32),
                training.weight.astype(np.float32),
                count=self.rounds,
                rate=self.learning_rate,
                random=random,
                advance=advance,
            ):
                # Without dropout the output has another scale, so that is fitted last.
                output = self._estimate(state | weights, some.x)
                root = np.sqrt(some.weight)
                terms = np.column_stack([root, root * np.nan_to_num(output)])
                scale = np.linalg.lstsq(terms, root * some.b)[0]
                yield state | weights | {"b": scale, "losses": losses * training.b.var()}

    def _estimate(self, state: State, x: Array) -> Array:
        weights = {name: state[name] for name in state.keys() - {"limits", "unit", "b", "losses"}}
        return state["b"][0] + state["b"][1] * _import_network().outputs(weights, _images(state, x))


def _images(state: State, x: Array) -> Array:
    side = math.isqrt(x.shape[1])
    images = x.clip(*state["limits"]).reshape(-1, side, side)
    return np.divide(images, state["unit"], out=images)


def _import_network() -> Any:
    try:
        return import_module("impaqmd.recon.learn.models.convolution")
    except ImportError:
        raise ImpaqmdError(
            "the CNN needs JAX and Optax: in impaqmd's folder, run pip install '.[cnn]'"
        ) from None
