"""Results and models applied to other data: refused, or right about the known b."""

import json

import numpy as np
import pandas as pd
import pytest

import impaqmd
from support import toy
from support.linear import coverage

WHOLE = {"complete": True, "b_max": toy.B_MAX, "classes": 3}


def trained(table):
    return impaqmd.train(table, model="lightgbm", features=toy.NAMES)


@pytest.fixture(scope="module")
def fitted():
    return toy.minimum_bias(12_000, 1)


@pytest.fixture(scope="module")
def data():
    return toy.minimum_bias(8000, 2)


@pytest.fixture(scope="module")
def made(fitted, tmp_path_factory):
    two = impaqmd.reconstruct(fitted, observables=["n", "pt"], **WHOLE)
    file = two.save(tmp_path_factory.mktemp("made") / "two") / "result.json"
    stored = json.loads(file.read_text())
    del stored["seen"]
    file.with_name("old.json").write_text(json.dumps(stored))
    return {
        "histogram": impaqmd.reconstruct(
            np.histogram(fitted.n, np.arange(-0.5, 150)), observables="n", **WHOLE
        ),
        "two observables": impaqmd.load(file),
        "without a sample": impaqmd.load(file.with_name("old.json")),
        "model": trained(toy.at(np.linspace(0, toy.B_MAX, 20_000), 3)),
    }


KINDS = ["histogram", "two observables", "without a sample", "model"]


@pytest.mark.parametrize("kind", KINDS)
def test_another_unit_gain_or_system_is_refused(made, data, kind):
    others = [data.assign(n=data.n * g, pt=data.pt * g, et=data.et * g) for g in (1e-3, 0.7, 1.3)]
    others += [toy.minimum_bias(4000, 4, knee) for knee in (30, 130)]
    if kind != "histogram":
        others += [data[:50].assign(pt=data.pt * g) for g in (1e-3, 0.6, 1e3)]
    for other in others:
        with pytest.raises(impaqmd.InputError, match="does not fit"):
            impaqmd.predict(made[kind], other)
    assert len(impaqmd.predict(made[kind], others[1], unchecked=True)) == len(data)


@pytest.mark.parametrize("kind", KINDS)
def test_a_selection_gets_what_it_gets_among_all(made, data, kind):
    whole = impaqmd.predict(made[kind], data)
    for condition in ("n > 70", "n < 25", "20 < n < 40", "et < 300", "b < 3", "b > 7", "index < 5"):
        rows = data.eval(condition).to_numpy()
        assert np.allclose(impaqmd.predict(made[kind], data[rows]), whole[rows], atol=1e-4)


def test_a_model_takes_its_own_distribution_of_b_for_no_gain():
    b = np.linspace(0, 8, 4000)
    table = pd.DataFrame({"b": b, "n": np.random.default_rng(3).normal(100 - 10 * b, 5)})
    model = impaqmd.train(table[::2], model="lightgbm", features="n")
    assert coverage(impaqmd.predict(model, table[1::2]), table[1::2]) > 0.6


def test_even_a_cut_across_the_ridge_of_the_fitted_events_is_known_again(made, fitted):
    ratio = fitted.pt / fitted.n
    assert (
        made["two observables"].predict(fitted[ratio > ratio.quantile(0.8)]).notna().all(axis=None)
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_mark_for_no_value_gets_no_b(made, data, kind):
    n = data.n.to_numpy().copy()
    n[[5, 50, 500]] = -999, -1, 9999
    found = impaqmd.predict(made[kind], data.assign(n=n))
    assert np.flatnonzero(found.b_mean.isna()).tolist() == [5, 50, 500]


def test_events_that_the_fit_left_out_are_not_held_against_the_data(fitted):
    table = pd.concat([fitted.assign(good=1), fitted[:4000].assign(good=0, n=0)])
    result = impaqmd.reconstruct(table, observables="n", select="good == 1", **WHOLE)
    assert np.array_equal(result.predict(table).b_mean.notna(), table.good == 1)


def test_a_soft_edge_is_neither_clipped_nor_refused_and_its_beam_is_kept():
    model, data = trained(toy.soft_edge(12_000, 5)), toy.soft_edge(6000, 6)
    b = np.linspace(0, 13, 100)
    edge = {"b_fm": b, "density": b / (1 + np.exp((b - 9) / 0.5))}
    for target in (None, "training", edge):
        found = impaqmd.predict(model, data, calibrate=target)
        beyond = found.b_mean > 9.05
        assert beyond.mean() > 0.04 and abs((found.b_mean - data.b)[beyond].mean()) < 0.12
        assert coverage(found, data) == pytest.approx(0.68, abs=0.035)
    result = impaqmd.reconstruct(data, observables="n")
    weighted = impaqmd.reweight(data, result, 2)
    assert weighted.weight @ weighted.b == pytest.approx(result.classes[2].b_mean, abs=0.02)
    data.attrs["impaqmd"]["settings"]["energy"] = 60
    for made in (model, result):
        with pytest.raises(impaqmd.InputError, match="its energy is 60, not 100"):
            impaqmd.predict(made, data)


@pytest.mark.parametrize("gain", [1, 2])
@pytest.mark.parametrize("condition", ["n > 50", "n > 12", "n < 40", "b < 5"])
def test_calibration_does_not_stretch_a_selection(made, data, condition, gain):
    some = data.query(condition)
    with pytest.raises(impaqmd.InputError, match="select afterwards"):
        impaqmd.predict(made["model"], some.assign(et=gain * some.et), calibrate=toy.DISC)


def test_a_pedestal_is_no_selection(made, data):
    found = impaqmd.predict(made["model"], data + np.array([0, 25, 5, 300]), calibrate=toy.DISC)
    assert np.abs(found.b_mean - data.b).mean() < 0.55


@pytest.mark.parametrize("noise", ["shared gain", "own gain", "shared pedestal", "fewer particles"])
def test_noisier_data_get_honest_intervals_and_bands(made, data, noise):
    random, x = np.random.default_rng(7), data[toy.NAMES]
    other = {
        "shared gain": x * random.normal(1, 0.2, (len(x), 1)),
        "own gain": x * random.normal(1, 0.2, x.shape),
        "shared pedestal": x + random.normal(0, 0.1, (len(x), 1)) * x.quantile(0.97).to_numpy(),
        "fewer particles": toy.at(data.b.to_numpy(), 8, knee=25)[toy.NAMES],
    }[noise]
    options = {"calibrate": toy.DISC, "percentiles": [20, 50]}
    found = impaqmd.predict(made["model"], other, **options)
    central = found["class"] == 0
    assert coverage(found, data) == pytest.approx(0.68, abs=0.05)
    assert coverage(found[central], data[central]) == pytest.approx(0.68, abs=0.07)
    table, b = (
        impaqmd.classify(made["model"], other, **options).table(),
        data.b.groupby(found["class"]),
    )
    slack = 2 * b.sem()  # The truth is itself that of a sample.
    assert b.mean().between(table.b_mean_low - slack, table.b_mean_high + slack).all()
    assert b.std().between(table.b_std_low - slack, table.b_std_high + slack).all()
    assert (table.b_mean_high - table.b_mean_low).max() < 0.6 * b.std().max()


def test_the_bands_of_a_models_classes_hold_the_error_of_the_cross_section(made, fitted):
    result = impaqmd.reconstruct(
        fitted, observables="n", complete=True, sigma=3801, sigma_error=380
    )
    last = impaqmd.classify(made["model"], fitted, calibrate=result).table().iloc[-1]
    assert last.b_mean_high / last.b_mean - 1 == pytest.approx(1.96 * 0.05, rel=0.1)


def test_a_grid_of_b_teaches_as_much_as_a_range(made):
    model = trained(toy.at(np.repeat([0.0, 2, 4, 6, 8, 10], 3000), 9))
    between = toy.at(np.linspace(0, 10, 6000), 10)
    found, best = (impaqmd.predict(x, between) for x in (model, made["model"]))
    assert coverage(found, between) == pytest.approx(0.68, abs=0.03)
    assert (found.b_mean - between.b).std() < 1.05 * (best.b_mean - between.b).std()
    for b in (np.repeat([1.0, 5, 9], 300), np.r_[np.linspace(0, 3, 500), np.linspace(7, 9, 500)]):
        with pytest.raises(impaqmd.InputError, match="no training event has a b between"):
            trained(toy.at(b, 11))
