"""Training, prediction, calibration and explanation take one way from a table to its events."""

import numpy as np
import pandas as pd
import pytest

import impaqmd
from support import linear, toy

QUICK = {"model": "lightgbm", "features": linear.NAMES, "rounds": 60}


def spoiled(table, step):
    """The table with rows that one step must leave out, and the options that it needs."""
    junk = linear.events(len(table) // 100, 30, b_max=2).assign(b=7.9)
    if step == "selection":
        return pd.concat([table.assign(good=1), junk.assign(good=0)]), {"select": "good == 1"}
    if step == "stated mark":
        return pd.concat([table, junk.assign(z=12.5)]), {"marks": ["z=12.5"]}
    if step == "usual mark":
        return pd.concat([table, junk.assign(z=-1)]), {}
    assert step == "repeats"
    numbered = table.assign(event=np.arange(len(table)))
    return pd.concat([numbered, numbered[numbered.b < 2]]), {}


STEPS = ["selection", "stated mark", "usual mark", "repeats"]


@pytest.mark.parametrize("step", STEPS)
def test_rows_that_a_step_leaves_out_teach_nothing(fresh, step):
    table, options = spoiled(fresh, step)
    clean, model = impaqmd.train(fresh, **QUICK), impaqmd.train(table, **QUICK, **options)
    assert np.array_equal(model.predict(fresh), clean.predict(fresh))


@pytest.mark.parametrize("step", STEPS)
def test_they_set_no_ranks_either(model, fresh, step):
    table, options = spoiled(fresh, step)
    clean = impaqmd.predict(model, fresh, calibrate="training")
    rows = impaqmd.predict(model, table, calibrate="training", **options)
    np.testing.assert_allclose(rows[: len(fresh)], clean, atol=1e-5)
    assert rows.b_mean[len(fresh) :].isna().all() == (step != "repeats")


@pytest.mark.parametrize("step", STEPS[:-1])
def test_a_stored_model_repeats_its_steps(fresh, step, tmp_path):
    table, options = spoiled(fresh, step)
    impaqmd.train(table, **QUICK, **options, output=tmp_path / "model")
    for calibrate in (None, "training"):
        rows = impaqmd.predict(tmp_path / "model", table, calibrate=calibrate)
        assert np.flatnonzero(rows.b_mean.notna()).tolist() == list(range(len(fresh)))
    explained = impaqmd.explain(tmp_path / "model", table, events=len(table))
    assert explained.values.index.tolist() == list(range(len(fresh)))


def test_a_selection_needs_its_column_but_not_the_truth_or_the_numbers_of_events(fresh):
    table = fresh.assign(good=fresh.index % 2, event=fresh.index)
    model = impaqmd.train(table, **QUICK, select="b < 7.9 and good == 1 and event < 5000")
    rows = impaqmd.predict(model, table.drop(columns="b"))
    assert np.array_equal(rows.b_mean.notna(), table.good == 1)
    with pytest.raises(impaqmd.InputError, match=r"no column 'good'.*--select none"):
        impaqmd.predict(model, fresh)
    assert impaqmd.predict(model, fresh, select="none").b_mean.notna().all()


def test_a_condition_on_a_column_that_is_spelt_like_the_truth_is_kept():
    table = linear.events(4000, 1).assign(B=np.arange(4000) % 2)  # Such as a magnet's polarity.
    assert impaqmd.train(table, **QUICK, select="B == 1 and b < 9").steps_.select == "B == 1"


def test_a_selected_training_calibrates_the_same_selection_of_all_data(fresh):
    model = impaqmd.train(linear.events(20_000, 31), **QUICK, select="n > 110")
    rows, chosen = impaqmd.predict(model, fresh, calibrate="training"), fresh.n > 110
    assert rows.b_mean.notna().equals(chosen)
    assert (rows.b_mean - fresh.b).mean() == pytest.approx(0, abs=0.05)


def test_only_the_events_that_a_reconstruction_selects_get_a_class():
    model = impaqmd.train(
        toy.at(np.linspace(0, toy.B_MAX, 8000), 3), **QUICK | {"features": toy.NAMES}
    )
    data = toy.minimum_bias(8000, 2).assign(good=lambda x: x.index % 4)
    whole = {"complete": True, "b_max": toy.B_MAX, "classes": 3}
    result = impaqmd.reconstruct(data, observables="n", select="good > 0", **whole)
    rows = impaqmd.predict(model, data, calibrate=result)
    assert (rows["class"] >= 0).equals(data.good > 0)


def test_a_frequent_mark_is_a_finding_that_the_model_learns(fresh):
    """As where a detector sees no residue, which happens only in central collisions."""
    table = fresh.assign(z=fresh.z.where(fresh.b > 2, -1))
    model = impaqmd.train(table, **QUICK)
    for calibrate in (None, "training"):
        b = impaqmd.predict(model, table, calibrate=calibrate).b_mean
        assert b.notna().all() and np.mean((b > 2) == (table.b > 2)) > 0.97


def test_weights_count_in_an_explanation_as_copies_of_events_would(model, fresh):
    table = fresh[:1500].assign(w=lambda x: np.where(x.b < 2, 5, 1))
    copies = table.loc[table.index.repeat(table.w)]
    weighted = impaqmd.explain(model, table, weights="w", truth="b")
    copied = impaqmd.explain(model, copies, repeats="keep", truth="b", events=len(copies))
    pd.testing.assert_frame_equal(weighted.importance, copied.importance, rtol=1e-6)
    wanted = copies[["b", *linear.NAMES]].corr()
    pd.testing.assert_frame_equal(weighted.pearson, wanted, atol=1e-5)


def test_a_miss_gets_a_b_but_no_class_of_a_reconstruction():
    flat = toy.at(np.linspace(0, 13, 8000), 3).assign(reacted=lambda x: x.b < toy.B_MAX)
    model = impaqmd.train(flat, **QUICK | {"features": toy.NAMES})
    assert impaqmd.predict(model, flat).b_mean[~flat.reacted].mean() > 10.5
    reactions = toy.minimum_bias(8000, 2).assign(reacted=True)
    result = impaqmd.reconstruct(reactions, observables="n", complete=True, b_max=toy.B_MAX)
    rows = impaqmd.predict(model, pd.concat([reactions, flat[~flat.reacted]]), calibrate=result)
    alone = impaqmd.predict(model, reactions, calibrate=result)
    assert rows["class"].tolist() == [*alone["class"], *[-1] * (~flat.reacted).sum()]
    unmarked = pd.concat([reactions, flat[~flat.reacted][:5].assign(reacted=True)])
    as_reactions = impaqmd.predict(model, unmarked, calibrate=result).b_mean[8000:]
    np.testing.assert_allclose(rows.b_mean[8000:8005], as_reactions, atol=0.1)
    assert rows.b_mean[8000:].mean() > 9.5


def test_repeats_do_not_lower_the_number_of_explained_events(model, fresh):
    numbered = fresh.assign(event=fresh.index)
    explained = impaqmd.explain(model, pd.concat([numbered] * 3), events=50)
    assert len(explained.values) == 50 and explained.values.index.max() < len(fresh)


def test_a_defined_weight_counts_in_the_calibration_too():
    flat = linear.events(12_000, 32).assign(prescale=lambda x: np.where(x.b < 4, 1, 4))
    prescaled = flat[flat.index % flat.prescale == 0]
    model = impaqmd.train(prescaled, **QUICK, define="w=1 * prescale", weights="w")
    rows = impaqmd.predict(model, prescaled, calibrate="training")
    assert linear.error(rows, prescaled) < 0.45


def test_events_of_no_weight_are_no_part_of_a_models_range(fresh):
    model = impaqmd.train(fresh.assign(w=1.0 * (fresh.b < 5)), **QUICK, weights="w")
    assert model.b_range_ == pytest.approx((0, 5), abs=0.02)


def test_a_models_units_hold_for_an_estimator_and_under_a_result():
    def stating(table, unit):
        table.attrs = {"impaqmd": {"format": 1, "units": {"et": unit}}}
        return table

    flat, data = toy.at(np.linspace(0, toy.B_MAX, 4000), 3), toy.minimum_bias(4000, 2)
    model = impaqmd.train(stating(flat, "MeV"), **QUICK | {"features": toy.NAMES})
    other = stating(data.assign(et=data.et / 1000), "GeV")
    np.testing.assert_allclose(model.predict(other), model.predict(data), atol=0.02)
    result = impaqmd.reconstruct(data, observables="n", complete=True, b_max=toy.B_MAX)
    given, converted = (impaqmd.predict(model, x, calibrate=result).b_mean for x in (data, other))
    np.testing.assert_allclose(converted, given, atol=0.02)
