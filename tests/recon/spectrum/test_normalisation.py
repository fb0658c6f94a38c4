"""What 100% is: never guessed, and always said."""

import numpy as np
import pytest

import impaqmd
from impaqmd.errors import InputError
from support.known import B_MAX, assert_true, column, ours

WALL = {"name": "wall", "arrays": [{"efficiency": 0.9}]}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "add --complete"),
        ({"sigma": 4500}, "add --complete"),
        ({"threshold": 30}, "add --anchor"),
        ({"anchor": 0.5}, "needs --threshold"),
        ({"recorded": 0.9}, "--recorded needs --threshold"),
        ({"threshold": 30, "recorded": 93}, "not a percentage"),
        ({"threshold": 30, "recorded": 0.9, "anchor": 0.6}, "not both"),
        ({"complete": "no"}, "--complete"),
        ({"complete": True, "energy": 1.23}, "for 1.23 GeV/u, give 1230"),
        ({"complete": True, "energy": 10.7}, "give 10700"),
        ({"complete": True, "beta2": 0.3}, "--beta2 needs --projectile"),
        ({"threshold": 30, "anchor": 60}, "not a percentage"),
        ({"threshold": 30, "sigma_above": 5000, "sigma": 4500}, "exceeds"),
        ({"threshold": 30, "sigma_above": 3000, "percentiles": [10]}, "add --sigma"),
        ({"threshold": 30, "anchor": 0.6, "percentiles": [10, 80]}, "cannot go on to 80"),
        ({"threshold": 3000, "anchor": 0.6}, "too few events"),
        ({"complete": True, "sigma": 4.5}, "give it in mb"),
        ({"complete": True, "b_max": 1}, "give it in fm"),
        ({"threshold": 30, "sigma_above": 1.6}, "give it in mb"),
        ({"complete": True, "truth": "b"}, "add --sigma"),
        ({"complete": True, "blur": 0.4}, "add --sigma"),
    ],
)
def test_we_refuse_to_guess(table, options, cause):
    with pytest.raises(InputError, match=cause):
        impaqmd.reconstruct(table, observables="n", **options)


def test_without_a_cross_section_lengths_are_relative(table, tmp_path):
    options = {"observables": "n", "complete": True, "blur": 0}
    relative, absolute = (impaqmd.reconstruct(table, **options, b_max=r) for r in (None, B_MAX))
    np.testing.assert_allclose(B_MAX * column(relative, "b_mean"), column(absolute, "b_mean"))
    assert "units of b_max" in str(relative)
    assert column(relative, "c_b_mean") @ column(relative, "fraction") == pytest.approx(
        0.5, abs=1e-3
    )


def test_percentiles_are_shares_of_the_whole(table):
    recorded, anchor = table[table.n >= 50], (table.n >= 50).mean()
    options = {"observables": "n", "percentiles": [10, 30], "b_max": B_MAX}
    cut = impaqmd.reconstruct(recorded, threshold=50, anchor=anchor, **options)
    whole = impaqmd.reconstruct(table, complete=True, **options)
    assert column(cut, "cut")[:2].tolist() == column(whole, "cut")[:2].tolist()
    assert cut.classes[-1].percentiles[1] == pytest.approx(100 * anchor)


@pytest.mark.parametrize("form", ["events", "weights", "histogram"])
def test_the_recorded_share_stands_for_the_anchor(table, form):
    recorded = table[np.random.default_rng(2).random(len(table)) < (table.n / 30) ** 2]
    options = {"threshold": 30, "sigma": 4524, "cuts": [150, 80], "blur": 0, "observables": "n"}
    options |= {"recorded": len(recorded) / len(table), "recorded_error": 0.02}
    data = recorded
    if form == "weights":  # Low values are prescaled by 4.
        low = recorded.n < 25
        data = recorded.assign(w=np.where(low, 4, 1))[~low | (recorded.index % 4 == 0)]
        options["weights"] = "w"
    if form == "histogram":
        data = np.histogram(recorded.n, np.arange(300) - 0.5)
    result = impaqmd.reconstruct(data, **options)
    assert result.normalisation.anchor == pytest.approx((table.n >= 30).mean(), rel=0.01)
    true = [table.b[table.n.between(*ends)].mean() for ends in [(150, 999), (80, 149), (30, 79)]]
    np.testing.assert_allclose(column(result, "b_mean"), true, atol=0.07)
    # Every b goes as the square root of the share.
    moved = 1.96 * 0.02 / options["recorded"] / 2 * result.classes[1].b_mean
    assert result.classes[1].band_terms["b_mean"]["anchor"][0] == pytest.approx(moved)


def test_our_own_tables_carry_geometry_directions_and_energy(table):
    result = impaqmd.reconstruct(ours(table), observables="z_bound")
    assert result.normalisation.b_max == B_MAX
    assert result.rising == ["z_bound"]
    assert result.band["not_given"] == []
    assert "120 MeV/u" in result.blur.origin


def test_our_own_trigger_is_anchored_by_the_events_generated(table):
    triggered = ours(table[table.n >= 40], generated=len(table))
    with pytest.raises(InputError, match="add --threshold"):
        impaqmd.reconstruct(triggered)
    assert_true(impaqmd.reconstruct(triggered, threshold=40, blur=0, truth="b"), width=0.1)


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"geometry": {"weight": "flat", "b_min": 0, "b_max": 7}}, {"complete": True}, "flat b"),
        ({"geometry": {"weight": "fixed", "b_min": 2, "b_max": 2}}, {}, "fixed b"),
        ({"geometry": {"weight": "geometric", "b_min": 3, "b_max": 7}}, {}, "from 3 fm"),
        ({"geometry": {"weight": "table", "b_min": 0, "b_max": 7}}, {}, "b table"),
        ({"geometry": None, "ranges": []}, {}, "add --complete"),
        ({"rows": 200_000}, {}, "of its 200,000 rows"),
        ({}, {"select": "b < 8"}, "may not be geometric"),
        ({}, {"rising": "multiplicity"}, "falls with b"),
        ({"settings": {"acceptance": WALL}}, {"observables": "z_bound"}, "detector"),
        ({}, {"observables": "other"}, "put another first"),
    ],
)
def test_our_own_tables_with_another_prior_are_refused(table, changes, options, cause):
    with pytest.raises(InputError, match=cause):
        impaqmd.reconstruct(ours(table, **changes), **options)


@pytest.mark.parametrize(
    "changes",
    [{"geometry": {"weight": "table", "b_min": 0, "b_max": 7}}, {"reweighted": {"class": 0}}],
)
def test_events_matched_to_a_class_are_not_cut_again(table, result, changes):
    matched = table.copy()
    matched.attrs = ours(table, **changes).attrs
    with pytest.raises(InputError, match="narrow it twice"):
        result.predict(matched)
