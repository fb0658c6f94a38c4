"""Our evaluation of the trees, against LightGBM's own."""

import lightgbm
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from impaqmd.recon.learn.forest import forest


def grown(x, b, leaves):
    options = {"num_leaves": leaves, "min_data_in_leaf": 1, "verbose": -1}
    return lightgbm.train(options, lightgbm.Dataset(x, b), 8)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(2, 300), st.sampled_from([1e-30, 1, 1e12]), st.integers(0, 400))
@example(16, 1, 128)
def test_the_numbers_are_lightgbms_even_on_a_cut(leaves, unit, count):
    random = np.random.default_rng(leaves)
    x = np.c_[unit * random.normal(size=(1000, 2)), random.poisson(1, (1000, 2))].astype("f4")
    trees = grown(x, x[:, 0] / unit * x[:, 2] + random.normal(size=1000), leaves)
    ours = forest(trees.model_to_string())
    beside = [np.nextafter(ours.cut, -np.inf), ours.cut, np.nextafter(ours.cut, np.inf)]
    new = x[:count].copy()
    for row in new:
        k = random.integers(len(ours.cut))
        row[ours.feature[k]] = beside[random.integers(3)][k]
    new[np.abs(new) < 2e-35] = 0  # LightGBM takes these for zero.
    assert np.array_equal(ours.estimate(new), trees.predict(new) if count else [])


def test_a_tree_may_be_one_leaf():
    x = np.ones((50, 2), np.float32)
    assert forest(grown(x, np.arange(50), 4).model_to_string()).estimate(x[:1]) == [24.5]


def test_trees_never_read_beyond_an_event():
    x = np.c_[np.zeros(50), np.arange(50)]
    with pytest.raises(ValueError, match="not grown on 1 features"):
        forest(grown(x, x[:, 1], 4).model_to_string()).estimate(x[:, :1])
