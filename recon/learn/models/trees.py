"""Boosted trees: the paper's LightGBMa on the spectrum, and LightGBMb on the seven features."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from impaqmd.checks import whole
from impaqmd.errors import ImpaqmdError
from impaqmd.progress import progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.inputs.held_out import LabelledEvents
from impaqmd.recon.learn.models.estimator import Curve, Regressor, State

_PATIENCE = 30  # Trees without a gain, after which training stops. By hand.


@dataclass(eq=False, repr=False, kw_only=True)
class LightGBMRegressor(Regressor):
    """b [fm] by LightGBM.

    Args:
        features: Columns to learn from. Default: the paper's seven.
        rounds: The most trees.
        learning_rate: The share of each tree's correction that is applied.
        leaves: The most leaves of a tree.
        validation: The share of events that is held out, up to 50,000.
        seed: Of that choice, and of the learner.

    >>> b = np.linspace(0, 8, 500)
    >>> impaqmd.LightGBMRegressor().fit(100 - 10 * b[:, None], b).predict([[60]]).round()
    array([4.])
    """

    kind = "lightgbm"
    _learned = "trees"
    learning_rate: float = 0.1
    leaves: int = 16

    def _learn(
        self, training: LabelledEvents, held: LabelledEvents, random: np.random.Generator
    ) -> tuple[State, Curve]:
        lightgbm = _import_lightgbm()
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
                lightgbm.early_stopping(_PATIENCE, True, verbose=False, min_delta=least),
                lightgbm.record_evaluation(history),
                lambda _: advance(1),
            ]
            trees = lightgbm.train(settings, sets[0], self.rounds, sets[1:], callbacks=callbacks)
        errors = history["valid_0"]
        curve = list(zip(errors["l1"], errors["rmse"], strict=True))
        return {"trees": trees.model_to_string()}, curve

    def _estimate(self, state: State, x: Array) -> Array:
        from impaqmd.recon.learn.models.forest import forest

        return forest(state["trees"]).estimate(x)


@lru_cache(maxsize=4)
def booster(trees: str) -> Any:
    """LightGBM's own model, from its text."""
    return _import_lightgbm().Booster(model_str=trees)


def _import_lightgbm() -> Any:
    try:
        import lightgbm
    except OSError:
        raise ImpaqmdError(
            "LightGBM needs OpenMP: install libgomp1 (libgomp) on Linux, or libomp on macOS"
        ) from None
    return lightgbm
