"""Each learner against the exact posterior, and as scikit-learn expects it."""

import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import correlate
from sklearn.utils.estimator_checks import check_estimator

import impaqmd
from impaqmd.files.read import open_table
from support import linear


@pytest.mark.parametrize("kind", ["lightgbm", "ann", "best"])
def test_a_learner_nearly_finds_the_exact_posterior(kind, fresh, tmp_path):
    rounds = {"lightgbm": None, "ann": 15, "best": 200}[kind]
    model = impaqmd.train(
        linear.events(10_000, 3), model=kind, features=linear.NAMES, rounds=rounds
    )
    exact, (b, width) = linear.posterior(fresh), model.predict(fresh, return_std=True)
    assert np.abs(b - fresh.b).mean() < 1.04 * np.abs(exact.mean() - fresh.b).mean()
    assert width.mean() == pytest.approx(exact.std().mean(), rel=0.08)
    loaded = impaqmd.load(model.save(tmp_path / "model"))
    assert type(loaded) is type(model) and np.array_equal(loaded.predict(fresh), b)


@pytest.mark.parametrize("level", [0.68, 0.9])
def test_intervals_are_the_exact_ones(model, fresh, level):
    found, exact = impaqmd.predict(model, fresh, level=level), linear.posterior(fresh)
    # 4,500 held-out and 6,000 fresh events leave an error of 0.009.
    assert linear.coverage(found, fresh) == pytest.approx(level, abs=0.025)
    for ours, theirs in zip((found.b_low, found.b_high), exact.interval(level), strict=True):
        assert np.abs(ours - theirs).mean() < 0.09


def test_training_stops_early(model):
    assert len(model.curve_) < 300 and model.curve_[-1, 1] < model.curve_[0, 1] / 3


@pytest.mark.parametrize("kind", ["lightgbm", "ann"])
def test_weights_set_the_prior(kind):
    table = linear.events(6000, 4).assign(w=lambda x: 1e-6 * x.b)
    options = {"model": kind, "features": "junk", "rounds": 5}
    weighted = impaqmd.train(table, weights="w", **options).predict(table).mean()
    assert weighted == pytest.approx(2 / 3 * linear.B_MAX, abs=0.15)
    assert impaqmd.train(table, **options).predict(table).mean() == pytest.approx(4, abs=0.15)


@pytest.mark.parametrize(
    "estimator",
    [
        impaqmd.LightGBMRegressor(rounds=20),
        impaqmd.ANNRegressor(rounds=5, learning_rate=0.02, layers=[16]),
    ],
    ids=lambda estimator: estimator.kind,
)
def test_scikit_learns_own_checks(estimator):
    held_out = {"check_sample_weight_equivalence_on_dense_data": "repeats are split up"}
    check_estimator(estimator, expected_failed_checks=held_out, on_skip=None)


def test_the_cnn_learns_where_a_spot_is(tmp_path):
    random = np.random.default_rng(5)
    b = random.uniform(1, 10, 1300)
    spot = np.exp(-((np.arange(12)[:, None] - b[:, None, None]) ** 2) / 4) * np.ones(12)
    table = pd.DataFrame({"b": b, "image": list(random.poisson(spot).reshape(len(b), -1))})
    model = impaqmd.train(table[:1000], model="cnn", features="image", rounds=4)
    found = impaqmd.load(model.save(tmp_path / "cnn")).predict(table[1000:])
    # The centroid of 42 counts, 1.4 cells wide, is off by 0.17 on average; a guess by 2.25.
    assert np.abs(found - b[1000:]).mean() < 0.45
    rows = impaqmd.predict(model, table[1000:])
    assert rows.b_mean.between(rows.b_low, rows.b_high).all()
    assert np.allclose(found[:3], model.predict(table[1000:1003]), atol=1e-4)


@settings(max_examples=4, derandomize=True, deadline=None)
@given(st.integers(6, 27), st.sampled_from([1, 3]))
def test_the_fast_convolution_is_the_plain_one(side, inputs):
    import jax

    from impaqmd.recon.learn.convolution import convolve

    random = np.random.default_rng(side)
    x, filters = random.normal(size=(side, side, 1, inputs)), random.normal(size=(5, 5, inputs, 1))
    plain = correlate(x[:, :, 0], filters[..., 0], "valid")
    assert np.allclose(jax.jit(convolve)(x, filters)[..., 0], plain, atol=1e-4)


def test_a_stored_network_of_64_filters_gives_the_answers_of_release_0_4():
    from impaqmd.recon.learn.convolution import outputs

    random = np.random.default_rng(6)
    weights = {"dense": random.normal(size=(2, 2, 64)), "bias": np.array(0.5)}
    for k, inputs in enumerate((1, 64)):
        weights[f"filters{k}"] = random.normal(0, 0.1, (5, 5, inputs, 64))
        for name in ("scale", "shift", "leak", "mean", "variance"):
            weights[f"{name}{k}"] = random.uniform(0.2, 1, 64)
    found = outputs(weights, random.random((3, 12, 12)))
    np.testing.assert_allclose(found, [0.02728191, 0.5559262, 0.2865792], atol=1e-4)


def test_without_jax_one_line_says_how_to_get_it(monkeypatch):
    monkeypatch.delitem(sys.modules, "impaqmd.recon.learn.convolution", raising=False)
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(impaqmd.ImpaqmdError, match=r"pip install '\.\[cnn\]'"):
        impaqmd.CNNRegressor().fit(np.eye(100), np.arange(100))


def test_our_tables_never_show_what_a_detector_cannot_see(run):
    table = impaqmd.simulate(**run, events=400, fragments=True, spectrum=True)
    hidden = table.assign(collisions=table.b * 3)
    for model in (
        impaqmd.train(hidden, rounds=20),
        impaqmd.BestRegressor(rounds=20).fit(hidden, table.b),
    ):
        unused = {name for name in hidden if name not in model.features_.names}
        assert {name.partition("_")[0] for name in unused} - {"reacted"} == {
            *("event", "b", "spectrum", "charge", "fragment", "photon", "collisions")
        }
    for columns, default in (table, "charge_spectrum"), (table[["spectrum"]], "spectrum"):
        assert impaqmd.CNNRegressor().default_features(open_table(columns)) == [default]
    with pytest.raises(impaqmd.InputError, match="true impact parameter"):
        impaqmd.train(table, features=["multiplicity", "b"])
    detected = impaqmd.simulate(**run, events=5, acceptance={"arrays": [{"efficiency": 0.9}]})
    with pytest.raises(impaqmd.InputError, match="another detector"):
        impaqmd.predict(model, detected)
    with pytest.raises(impaqmd.InputError, match="its energy is 100"):
        model.predict(impaqmd.simulate(**run | {"energy": 100}, events=5))
    with pytest.raises(impaqmd.InputError, match="the data's own distribution"):
        impaqmd.predict(model, impaqmd.simulate(**run, events=250, b=1), calibrate="training")
    assert len(impaqmd.predict(model, impaqmd.simulate(**run, events=250, b=1))) == 250


def test_a_copy_of_the_truth_is_refused(fresh):
    with pytest.raises(impaqmd.InputError, match="twin is b itself"):
        impaqmd.train(fresh.assign(twin=fresh.b * 2), features=["n", "twin"])
    with pytest.raises(impaqmd.InputError, match="b is b itself"):
        impaqmd.LightGBMRegressor().fit(fresh, fresh.b)


def test_an_index_is_no_feature(fresh):
    model = impaqmd.LightGBMRegressor(rounds=3).fit(fresh[["n"]].rename_axis("event"), fresh.b)
    assert model.features_.names == ["n"]
