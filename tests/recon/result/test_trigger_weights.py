"""The weights that make up for a trigger, against its known efficiency."""

import numpy as np
import pytest

import impaqmd
from impaqmd.recon.result.percentiles import trigger_weights
from support import toy


@pytest.mark.parametrize("lowest_efficiency", [1, 0.3])
def test_weights_undo_a_trigger_and_are_never_below_one(lowest_efficiency):
    n = toy.minimum_bias(30_000, 21).n.to_numpy()
    efficiency = np.interp(n, [0, 20], [lowest_efficiency, 1])
    recorded = np.random.default_rng(22).random(len(n)) < efficiency
    scale = {"threshold": 20, "anchor": np.mean(n >= 20), "b_max": toy.B_MAX}
    result = impaqmd.reconstruct({"n": n[recorded]}, **scale)
    weight = result.predict({"n": n[recorded]}).trigger_weight
    assert weight.min() == 1 and weight.sum() == pytest.approx(len(n), rel=0.015)
    assert np.abs(weight * efficiency[recorded] - 1).mean() < 0.1 * (1.1 - lowest_efficiency)


@pytest.mark.parametrize("seed", range(20))
def test_weights_rise_outward_and_add_just_the_missing_events(seed):
    expected, recorded = np.random.default_rng(seed).uniform(100, 1000, (2, 8))
    weights = trigger_weights(expected, recorded)
    assert weights[0] >= 1 and (np.diff(weights) >= 0).all()
    assert weights @ recorded == pytest.approx(max(expected.sum(), recorded.sum()))
