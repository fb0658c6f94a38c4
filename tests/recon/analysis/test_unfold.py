import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import impaqmd
from impaqmd.cli import main
from impaqmd.errors import InputError
from support.collisions import MEANS, SHARP, collisions


def error(curve, name):
    """The largest relative error up to 70% centrality."""
    return np.abs(curve.mean / MEANS[name](curve.b) - 1)[curve.b < 8.4].max()


def holds_the_truth(curve, name):
    true = MEANS[name](curve.b)
    return np.all(((curve.low <= true) & (true <= curve.high))[curve.b < 8.4])


@pytest.fixture(scope="module")
def curves(result, data):
    return impaqmd.unfold(result, data, columns=list(MEANS)).curves


@pytest.mark.parametrize("name", MEANS)
def test_the_band_holds_the_truth_whatever_the_correlation(curves, name):
    curve = curves[name]
    assert holds_the_truth(curve, name) and curve.b[0] == 0
    assert np.median((curve.high - curve.low) / 2 / curve.mean) < 0.12


def test_it_undoes_the_bias_of_the_central_class(curves, result, data):
    central = result.classes[0]
    assert data.n[data.n >= central.cut].mean() > 1.06 * MEANS["n"](central.b_mean)
    assert error(curves["n"], "n") < 0.03


def test_a_response_gives_its_correlations_but_not_its_curves(curves, result, data):
    flat = np.random.default_rng(5).uniform(0, 10, 40_000)
    other = collisions(0, 6, b=flat, gain=1.25)
    found = impaqmd.unfold(result, data, columns=list(MEANS), response=other).curves
    for name, curve in found.items():
        assert error(curve, name) < 0.08 and holds_the_truth(curve, name)
        assert np.all(curve.terms["correlation"] <= curves[name].terms["correlation"])
    assert error(curves["apart"], "apart") > 2 * error(found["apart"], "apart")


def test_behind_a_trigger_data_and_simulation_are_those_that_pass_it(data):
    recorded = data[data.n >= 12]
    options = {"threshold": 12, "anchor": len(recorded) / len(data), **SHARP}
    result = impaqmd.reconstruct(recorded, observables=["n", "energy"], **options)
    found = impaqmd.unfold(result, recorded, columns="n", simulations=collisions(80_000, 3))
    curve, (b, mean, _) = found.curves["n"], found.simulations["simulation 1"]["n"]
    # The mean multiplicity is 11.5 at 7.9 fm, where half of the collisions are lost.
    assert curve.b[-1] == pytest.approx(7.9, abs=0.3) and curve.kept[-1] < 0.7 < curve.kept[-4]
    assert curve.mean[-1] > 1.1 * MEANS["n"](curve.b[-1])
    np.testing.assert_allclose(curve.mean[-12:], np.interp(curve.b[-12:], b, mean), rtol=0.05)


def test_weights_make_up_for_a_prescale(curves, result, data):
    kept = data[(data.n > 25) | (data.index % 4 == 0)]
    kept = kept.assign(weight=np.where(kept.n > 25, 1, 4))
    with pytest.raises(InputError, match="--weights weight"):
        impaqmd.unfold(result, kept, columns="apart")
    found = impaqmd.unfold(result, kept, columns="apart", weights="weight").curves["apart"]
    np.testing.assert_allclose(found.mean, curves["apart"].mean, rtol=0.01)
    assert found.terms["statistics"][-1] > 1.7 * curves["apart"].terms["statistics"][-1]


@pytest.mark.parametrize("mark", [np.nan, np.inf, -999])
def test_missing_values_are_left_out(curves, result, data, mark):
    holed = data.assign(apart=data.apart.where(data.index % 5 > 0, mark))
    found = impaqmd.unfold(result, holed, columns="apart")
    np.testing.assert_allclose(found.curves["apart"].mean, curves["apart"].mean, rtol=0.01)
    assert "20.00% of the events" in repr(found)
    np.testing.assert_allclose(found.curves["apart"].kept, 0.8 * curves["apart"].kept, atol=0.03)


def test_a_column_with_a_value_in_few_events_has_a_curve_that_says_so(curves, result, data):
    rare = data.assign(apart=data.apart.where(data.index % 4 == 0))
    curve = impaqmd.unfold(result, rare, columns="apart").curves["apart"]
    assert list(curve.b) == list(curves["apart"].b)
    np.testing.assert_allclose(curve.kept, 0.25, atol=0.02)


def test_a_value_that_may_be_real_or_a_mark_is_asked_about(result, data):
    fused = data.assign(z=np.where(data.index % 10 == 0, 40, 5 + data.peaked))
    with pytest.raises(InputError, match=r'--marks "z=40".*--marks "z=none"'):
        impaqmd.unfold(result, fused, columns="z")
    for marks, share in ("z=40", 0), ("Z=none", 0.1):
        curve = impaqmd.unfold(result, fused, columns="z", marks=marks).curves["z"]
        true = 40 * share + (1 - share) * (5 + MEANS["peaked"](8))
        assert np.interp(8, curve.b, curve.mean) == pytest.approx(true, rel=0.04)


def test_a_histogram_gives_what_its_events_give(curves, result, data):
    table = data.groupby(["n", "peaked"]).size().rename("counts").reset_index()
    found = impaqmd.unfold(result, table, columns="peaked").curves["peaked"]
    np.testing.assert_allclose(found.mean, curves["peaked"].mean, rtol=1e-4)
    np.testing.assert_allclose(found.high, curves["peaked"].high, rtol=1e-4)


def test_the_corrections_and_the_selection_of_the_result_hold(data):
    run, gain = data.index // 10_000, np.array([0.8, 1.2, 0.9, 1.1])
    drifting = data.assign(run=run, energy=data.energy * gain[run], good=1)
    drifting = pd.concat([drifting, drifting[::10].assign(good=0, apart=200.0)])
    options = {"complete": True, "correct_for": "run", "select": "good == 1", **SHARP}
    result = impaqmd.reconstruct(drifting, observables="energy", **options)
    assert holds_the_truth(
        impaqmd.unfold(result, drifting, columns="apart").curves["apart"], "apart"
    )
    one = impaqmd.unfold(result, drifting[drifting.run == 0], columns="energy").curves["energy"]
    assert error(one, "energy") < 0.06


def test_the_command_writes_its_tables(files, refusal):
    pd.read_parquet("model.parquet").rename(columns={"apart": "=z"}).to_csv("a.csv", index=False)
    words = ["unfold", "result", "data.csv", "--columns", "n", "Apart==z", "--simulations", "a.csv"]
    main([*words, "-o", "curves"])
    table = pd.read_csv("curves/unfolded.csv")
    assert list(table) == ["column", "b_fm", "mean", "low", "high"]
    assert table.set_index(["column", "b_fm"])["mean"]["apart", 6] == pytest.approx(28, rel=0.03)
    model = pd.read_csv("curves/simulations.csv").query("column == 'apart'")
    assert np.all(abs(model["mean"] - MEANS["apart"](model.b_fm)) < 4 * model.error)
    assert "--overwrite" in refusal(*words, "-o", "curves")
    assert "would be lost" in refusal(*words, "-o", "result", "--overwrite")
    assert "apart=ITS_NAME" in refusal(*words[:4], "apart", *words[6:], "-o", "other")


def test_it_draws_on_the_axes_of_the_user(result, data):
    axes = Figure().subplots()
    impaqmd.unfold(result, data, columns=["n", "apart"]).plot("apart", ax=axes)
    assert axes.get_ylabel() == "mean apart"


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: x, {"columns": "z"}, "no column 'z'"),
        (lambda x: x, {"columns": ["n", "N"]}, "twice"),
        (lambda x: x, {"columns": []}, "name from 1"),
        (lambda x: x, {"select": "n < 0"}, "n < 0 kept 0 of 40,000"),
        (lambda x: x, {"response": collisions(0, 0, np.linspace(0, 5, 5000))}, "does not fill"),
        (lambda x: x[:500], {}, "too few events"),
        (lambda x: x.assign(n=2 * x.n), {}, "does not fit"),
        (lambda x: x.assign(apart=np.nan), {}, "holds no numbers"),
        (lambda x: x.assign(apart="high"), {}, "holds 'high' in row 1"),
    ],
)
def test_what_cannot_be_unfolded_is_refused(result, data, change, options, message):
    with pytest.raises(InputError, match=message):
        impaqmd.unfold(result, change(data), **({"columns": "apart"} | options))


@pytest.mark.parametrize("signal", [0, 0.02])
def test_a_weak_signal_has_a_band_that_is_smaller_than_itself(result, data, signal):
    random, b = np.random.default_rng(3), collisions(40_000, 1).b
    weak = data.assign(nz=random.normal(1.1 + signal * b / 10, 0.08))
    curve = impaqmd.unfold(result, weak, columns="nz").curves["nz"]
    true, band = 1.1 + signal * curve.b / 10, (curve.high - curve.low) / 2
    assert np.mean(np.abs(curve.mean - true) < band) > 0.85
    assert np.all(band < max(0.75 * signal, 1.6 * curve.terms["statistics"].max()))
