"""SHAP values: each feature's share of one event's estimate, beyond the model's mean estimate."""

import numpy as np

from impaqmd.progress import progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.models.estimator import Regressor
from impaqmd.recon.learn.models.trees import LightGBMRegressor, booster

_BLOCK_VALUES = 2**21
"""Numbers in the mixed events that are estimated at once: 8 MB."""


def contributions(model: Regressor, x: Array) -> tuple[Array, float]:
    """Each part's contribution [fm], of shape (events, parts), and the base that they add to."""
    blocks = []
    exact = isinstance(model, LightGBMRegressor)
    paths = 1 if exact else len(model.background_) * len(model.features_.parts)
    size = int(np.clip(_BLOCK_VALUES // (paths * x.shape[1]), 1, 512))
    random = np.random.default_rng(0)
    with progress("Explaining", len(x)) as advance:
        for start in range(0, len(x), size):
            some = x[start : start + size]
            if exact:  # LightGBM's TreeSHAP, whose last column is the base.
                shap = booster(model.state_["trees"]).predict(some, pred_contrib=True)
                shap, base = model.features_.totals(shap[:, :-1]), float(shap[0, -1])
            else:
                shap, base = _sample_paths(model, some, random)
            blocks.append(shap)
            advance(len(some))
    return np.concatenate(blocks), base


def _sample_paths(model: Regressor, x: Array, random: np.random.Generator) -> tuple[Array, float]:
    """Shapley's definition, sampled: typical events become this one, a part at a time.

    The parts come in random orders, each also reversed. Every path adds up exactly.
    """
    background, parts = model.background_, list(model.features_.parts.values())
    part_of = np.empty(x.shape[1], int)
    for k, places in enumerate(parts):
        part_of[places] = k
    draws = random.random((len(x), len(background) // 2, 1, len(parts)))
    draws = np.concatenate([draws, -draws], axis=2).reshape(len(x), len(background), -1)
    turn = draws.argsort(axis=2).argsort(axis=2)
    taken = turn[:, :, None, part_of] <= np.arange(len(parts))[:, None]
    mixed = np.where(taken, x[:, None, None], background[:, None])
    start = model.estimate(background)
    along = model.estimate(mixed.reshape(-1, x.shape[1])).reshape(turn.shape)
    steps = np.diff(along, prepend=np.broadcast_to(start[:, None], (*turn.shape[:2], 1)))
    return np.take_along_axis(steps, turn, axis=2).mean(axis=1), float(start.mean())
