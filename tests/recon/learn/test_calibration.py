"""Other physics, other priors and triggers, against the known b that calibration never sees."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import impaqmd
from support import linear

GEOMETRIC = {"b_fm": [0, linear.B_MAX], "density": [0, 1]}


def test_ranks_remove_the_shift_of_other_physics(model, fresh):
    own, other = linear.error(impaqmd.predict(model, fresh), fresh), linear.other_physics(fresh)
    assert linear.error(impaqmd.predict(model, other), fresh) > 1.8 * own
    found = impaqmd.predict(model, other.drop(columns="b"), calibrate="training")
    assert linear.error(found, fresh) < 1.03 * own
    assert linear.coverage(found, fresh) == pytest.approx(0.68, abs=0.03)
    assert found.equals(impaqmd.predict(model, other, calibrate="training"))


@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.sampled_from([1e-3, 0.5, 1e3]), st.floats(0.5, 2))
def test_another_unit_or_response_is_refused_or_calibrated_away(model, fresh, unit, power):
    other = fresh.assign(et=unit * 9000 * (fresh.et / 9000) ** power)
    with pytest.raises(impaqmd.InputError, match=r"et.*--calibrate"):
        impaqmd.predict(model, other)
    found = impaqmd.predict(model, other, calibrate="training")
    assert linear.error(found, fresh) < 1.03 * linear.error(impaqmd.predict(model, fresh), fresh)


@pytest.mark.parametrize("noise", [0.8, 1.5])
def test_intervals_follow_the_resolution_of_the_data(model, noise):
    table = linear.events(8000, 6, noise=noise)
    found = impaqmd.predict(model, table, calibrate="training")
    assert linear.coverage(found, table) == pytest.approx(0.68, abs=0.04)


def test_a_flat_model_is_unbiased_on_geometric_data(model):
    table = linear.events(20_000, 7, geometric=True)
    plain, found = (impaqmd.predict(model, table, calibrate=x) for x in (None, GEOMETRIC))
    central = plain.b_mean < 2
    assert (plain.b_mean - table.b)[central].mean() < -0.12
    assert (found.b_mean - table.b)[central].mean() == pytest.approx(0, abs=0.06)
    flat = linear.events(20_000, 8)
    weighted = impaqmd.predict(model, flat.assign(w=flat.b), calibrate=GEOMETRIC, weights="w")
    assert np.average(weighted.b_mean - flat.b, weights=flat.b) == pytest.approx(0, abs=0.03)


@pytest.fixture(scope="module")
def triggered():
    """Events of a disc of 12 fm, of which a trigger keeps about a quarter, and loses some more."""
    table = linear.other_physics(linear.events(40_000, 9, geometric=True, b_max=12))
    anchor = (table.n >= 104).mean()
    table = table[(table.n >= 104) | ((table.n > 95) & (table.index % 2 == 0))]
    options = {"observables": "n", "threshold": 104, "anchor": anchor, "b_max": 12, "blur": 0}
    return table.reset_index(drop=True), impaqmd.reconstruct(table, classes=3, **options)


@pytest.mark.parametrize("features", [linear.NAMES, ["et", "z"]])
def test_triggered_data_get_b_and_classes(triggered, features):
    table, result = triggered
    model = impaqmd.train(linear.events(30_000, 1), model="lightgbm", features=features)
    options = {"calibrate": result, "percentiles": [3, 10]}
    found, inside = impaqmd.predict(model, table, **options), table.n >= 104
    assert (found["class"] >= 0).equals(inside) and found.b_mean.notna().equals(inside)
    assert (found.b_mean - table.b).mean() == pytest.approx(0, abs=0.05)
    assert linear.coverage(found[inside], table[inside]) == pytest.approx(0.68, abs=0.05)
    classes = impaqmd.classify(model, table, **options)
    assert classes.percentiles[:3] == pytest.approx([0, 3, 10], abs=0.1)
    for k, item in enumerate(classes.distributions):
        b = table.b[found["class"] == k]
        assert item.fraction == pytest.approx(len(b) / 40_000, rel=0.01)
        assert item.mean == pytest.approx(b.mean(), abs=0.08)
        assert item.std == pytest.approx(b.std(), rel=0.12)
    shares = impaqmd.predict(model, table, calibrate=result)["class"][inside].value_counts()
    wanted = [item.fraction for item in result.classes]
    assert (shares.sort_index() / 40_000).tolist() == pytest.approx(wanted, abs=1e-3)
    # The estimates alone would give the most central class too few events near b = 0.
    assert found.b_mean[found["class"] == 0].std() < 0.8 * classes.distributions[0].std


def test_a_target_that_cannot_be_right_is_refused(model, fresh, triggered):
    table, result = triggered
    for data, options, cause in [
        (fresh, {"calibrate": {"b_fm": [0, 12], "density": [0, 1]}}, "56% of the b table lies"),
        (table[table.n > 125], {"calibrate": result}, "reconstruction of these data"),
        (table, {"calibrate": result, "percentiles": [10, 50]}, "cannot go on to 50"),
        (fresh.assign(z=-fresh.z), {"calibrate": "training"}, "z no longer"),
        (fresh.assign(n=1, et=1, z=1), {"calibrate": "training"}, "n, et, z no longer"),
        (fresh[:100], {"calibrate": "training"}, "too few events"),
        (fresh, {"calibrate": "traning"}, "takes training"),
        (fresh, {"classes": 3}, "add --calibrate"),
        (fresh, {"calibrate": "training", "classes": 10**9}, "from 1 to 100"),
        (fresh, {"calibrate": "training", "percentiles": [0.01]}, "too few events to tell"),
    ]:
        with pytest.raises(impaqmd.InputError, match=cause):
            impaqmd.predict(model, data, **options)


def test_large_data_are_ranked_from_a_fair_part_even_when_sorted(model):
    table = linear.events(350_000, 10).sort_values("b")
    assert linear.error(impaqmd.predict(model, table, calibrate="training"), table) < 0.385


def test_events_out_of_range_are_counted(model, fresh, capsys):
    wild = pd.concat([fresh[:5].assign(z=[1e300, 20, 20, -50, 20]), fresh[5:50]])
    assert np.flatnonzero(impaqmd.predict(model, wild).b_mean.isna()).tolist() == [0, 3]
    assert (
        "2 of 50 events lie outside the range that was seen (2 so far that they get no b)"
        in capsys.readouterr().err
    )


def test_a_loss_of_efficiency_in_measured_events_stops_the_prediction(model, fresh):
    lossy = fresh.assign(n=0.93 * fresh.n)
    with pytest.raises(impaqmd.InputError, match=r"of n is the one seen, times 0.9"):
        impaqmd.predict(model, lossy)
    assert linear.error(impaqmd.predict(model, lossy, calibrate="training"), fresh) < 0.42


def test_quieter_data_get_narrower_classes(model):
    table = linear.events(8000, 11, noise=0.65)
    options = {"calibrate": "training", "percentiles": [45, 55]}
    found = impaqmd.predict(model, table, **options)
    assert linear.coverage(found, table) == pytest.approx(0.68, abs=0.04)
    middle = impaqmd.classify(model, table, **options).distributions[1]
    assert middle.std == pytest.approx(table.b[found["class"] == 1].std(), rel=0.1)


def test_intervals_follow_a_resolution_that_changes_with_centrality(model):
    b = linear.events(20_000, 12).b.to_numpy()
    table = linear.events(20_000, 12, noise=0.7 + 0.1 * b)
    found = impaqmd.predict(model, table, calibrate="training")
    for half in (found.b_mean < 4, found.b_mean > 4):
        assert linear.coverage(found[half], table[half]) == pytest.approx(0.68, abs=0.04)


@pytest.mark.parametrize("calibrate", [None, "training"])
def test_a_long_tail_or_a_rare_count_is_no_mark(calibrate):
    random = np.random.default_rng(13)
    table = linear.events(6000, 13).assign(
        ratio=random.exponential(size=6000) / random.exponential(size=6000) ** 3,
        rare=np.r_[1, 1, np.zeros(5995), 3, 3, 4],
    )
    model = impaqmd.train(table[:300], model="lightgbm", features=["n", "et", "ratio", "rare"])
    found = impaqmd.predict(model, table, calibrate=calibrate)
    assert found.b_mean.notna().all()


def test_a_result_with_a_correction_is_no_target(model, triggered):
    table, result = triggered
    with pytest.raises(impaqmd.InputError, match="one run period"):
        impaqmd.predict(model, table, calibrate=replace(result, correction=object()))
