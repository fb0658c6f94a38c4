"""The whole reconstruction on events of known kernels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import impaqmd
from impaqmd.errors import FitError, InputError
from support.known import B_MAX, WHOLE, assert_true, column, events

BLIND = WHOLE | {"truth": None}


def test_two_observables_give_the_true_classes(result):
    assert_true(result)
    assert result.chi2_reduced < 1.3
    assert result.knee == pytest.approx(200, rel=0.015)


def test_classes_sum_to_the_prior(result):
    total = column(result, "fraction") @ column(result, "density")
    np.testing.assert_allclose(total, 2 * result.b / B_MAX**2, atol=2e-4)


def test_true_b_changes_no_reconstructed_number(table, result):
    blind = impaqmd.reconstruct(table.drop(columns="b"), observables=["n", "pt"], **BLIND)
    for name in ("fraction", "density", "b_mean_band", "b_std_band", "centroid"):
        np.testing.assert_array_equal(column(blind, name), column(result, name))


@pytest.mark.parametrize(
    ("names", "rising"),
    [
        (["forward"], "forward"),
        (["n", "forward"], "forward"),
        (["n", "pt", "forward", "other"], "forward"),
    ],
)
def test_rising_and_anticorrelated_observables(table, names, rising):
    result = impaqmd.reconstruct(table[:50_000], observables=names, rising=rising, **WHOLE)
    assert_true(result, mean=0.1, width=0.2)
    if len(names) == 2:
        assert np.all(result.kernel.covariance[:, 0, 1] < 0)


@pytest.mark.parametrize(
    ("shape", "knee", "fano"),
    [("count", 12, 0.25), ("count", 30, 2.0), ("gaussian", 80, 0.4), ("gamma", 20_000, 25)],
)
def test_any_scale_on_both_sides_of_poisson(shape, knee, fano):
    table = events(200_000, knee=knee, fano=fano, shape=shape)
    result = impaqmd.reconstruct(table, observables="n", **WHOLE)
    # The hardest, with a knee of 12, is off by 0.09 fm and 10%, give or take 0.02 fm and 2%.
    assert_true(result, mean=0.18, width=0.18)


def test_blur_restores_the_widths():
    table = events(blur=0.6)
    options = WHOLE | {"observables": "n", "percentiles": [5, 10, 20, 40, 60]}
    assert_true(impaqmd.reconstruct(table, **options | {"blur": 0.6, "edge": 0}), mean=0.06)
    sharp = impaqmd.reconstruct(table, **options)
    assert np.all((column(sharp, "b_std") / column(sharp, "true_b_std"))[1:5] < 0.9)


def test_direction_that_looks_mirrored_is_remarked_on(table, result):
    mirrored = impaqmd.reconstruct(table[:20_000], observables="n", rising="n", **BLIND)
    assert any("--rising" in note for note in mirrored.notes)
    assert result.notes == []


def test_a_forgotten_rising_is_refused(table):
    mirrored = 300 - table.n[:20_000].rename("n")
    with pytest.raises(InputError, match="crowd at high n, as peripheral ones do: add --rising n"):
        impaqmd.reconstruct(mirrored, **BLIND)
    with pytest.raises(FitError, match="falls by only"):
        impaqmd.reconstruct(mirrored, falling="n", **BLIND)


def saturating(count, seed=0):
    """An energy that levels off at 65% centrality, with a width that grows with it."""
    random = np.random.default_rng(seed)
    c = random.random(count)
    mean = 70 - 50 * np.maximum(1 - c / 0.65, 0) ** 2
    return pd.DataFrame({"b": B_MAX * np.sqrt(c), "e": random.normal(mean, 0.45 * np.sqrt(mean))})


def test_the_band_holds_an_observable_that_saturates():
    options = WHOLE | {"observables": "e", "rising": "e", "percentiles": [10, 30, 40, 50, 60]}
    runs = [impaqmd.reconstruct(saturating(200_000, seed), **options).table() for seed in range(4)]
    found = pd.concat(runs)
    for name in ("b_mean", "b_std"):
        held = found[f"true_{name}"].between(found[f"{name}_low"], found[f"{name}_high"])
        assert held.mean() > 0.9
    # Over 20 other seeds, the worst class was off by 0.23 fm, with a spread of 0.05 fm.
    worst = [(run.b_mean - run.true_b_mean).abs().max() for run in runs]
    assert np.mean(worst) < 0.23 + 4 * 0.05 / np.sqrt(len(runs))


def test_the_tail_past_a_peak_is_no_class():
    table = saturating(30_000)
    fused = table.index[table.b < 4][::16][:200]
    table.loc[fused, "e"] = np.linspace(90, 130, 200)
    result = impaqmd.reconstruct(table, observables="e", rising="e", **WHOLE)
    # Over 8 seeds the worst class is off by 0.59 +- 0.04 fm. The tail's own would be by 5.7 fm.
    assert_true(result, mean=0.75, width=0.5)


def test_an_observable_with_two_branches_is_left_out():
    """The largest fragment, which a detector sees in some events, and more often at large b."""
    table, random = events(30_000, fano=5), np.random.default_rng(8)
    seen = random.random(len(table)) < 1 / (1 + np.exp(1.5 * (5 - table.b)))
    table["z"] = np.where(seen, 25 + table.b, 3) + random.normal(size=len(table))
    alone = impaqmd.reconstruct(table, observables="n", **WHOLE)
    binned = np.histogram2d(table.n, table.z, 80)
    for data in (table, binned):
        result = impaqmd.reconstruct(data, observables=["n", "z"], rising="z", **BLIND)
        assert result.observables == ("n",) and any("z is left out" in x for x in result.notes)
        np.testing.assert_allclose(column(result, "b_mean"), column(alone, "true_b_mean"), atol=0.3)


def test_an_observable_that_nearly_follows_from_the_first_still_predicts(table):
    some = table[:5000].assign(
        pt=lambda x: 2 * x.n + np.random.default_rng(0).normal(0, 0.02, 5000)
    )
    result = impaqmd.reconstruct(some, observables=["n", "pt"], **WHOLE)
    assert_true(result, mean=0.2, width=0.3)
    assert np.corrcoef(result.predict(some).b_mean, some.b)[0, 1] > 0.97


def test_trigger_losses_below_the_threshold_do_not_matter(table):
    kept = table[np.random.default_rng(1).random(len(table)) < (table.n / 40) ** 3]
    above = (table.n >= 40).mean()
    common = {"observables": "n", "threshold": 40, "cuts": [180, 120, 70], "blur": 0, "truth": "b"}
    by_share = impaqmd.reconstruct(kept, anchor=above, b_max=B_MAX, **common)
    by_area = impaqmd.reconstruct(kept, sigma_above=above * 10 * np.pi * B_MAX**2, **common)
    assert_true(by_share, mean=0.07)
    assert_true(by_area, mean=0.07)
    assert column(by_share, "fraction").sum() == pytest.approx(above)
    assert column(by_share, "cut").tolist() == [180, 120, 70, 40]
    assert column(by_area, "fraction").sum() == pytest.approx(1)


@pytest.mark.parametrize("names", [["n"], ["n", "pt"]])
@pytest.mark.parametrize("classes", [{"classes": 5}, {"percentiles": [5, 10, 20, 40]}])
def test_pile_up_is_found_and_taken_out(table, names, classes):
    piled = table[names].to_numpy(float, copy=True)
    piled[::100] += events(1000, seed=5).round({"n": 0})[names].to_numpy()
    clean, dirty = (
        impaqmd.reconstruct(data, observables=names, **classes, **BLIND) for data in (table, piled)
    )
    assert clean.pile_up == 0
    assert dirty.pile_up == pytest.approx(0.01, rel=0.3)
    assert any("Pile-up" in note for note in dirty.notes)
    # K-means may put a border one count away, which moves a mean by up to 0.05 fm.
    allowed = 0.08 if "classes" in classes else 0.03
    np.testing.assert_allclose(column(dirty, "b_mean"), column(clean, "b_mean"), atol=allowed)


def test_pile_up_is_taken_out_below_an_upper_limit_too(table):
    piled = table.n.to_numpy(float, copy=True)
    piled[::100] += events(1000, seed=5).n.round()
    options = BLIND | {"observables": "n", "cuts": [190, 150, 80]}
    clean, dirty = (
        impaqmd.reconstruct(table, **options),
        impaqmd.reconstruct(piled, upper=330, **options),
    )
    assert dirty.classifier.upper < 330
    np.testing.assert_allclose(column(dirty, "b_mean"), column(clean, "b_mean"), atol=0.04)


def test_upper_limit_leaves_out_a_false_peak(table):
    pulser = np.append(table.n, np.full(5000, 300))
    options = BLIND | {"observables": "n", "cuts": [150, 80]}
    clean, cut = (
        impaqmd.reconstruct(table, **options),
        impaqmd.reconstruct(pulser, upper=250, **options),
    )
    np.testing.assert_allclose(column(cut, "b_mean"), column(clean, "b_mean"), atol=0.01)
    np.testing.assert_allclose(column(cut, "fraction"), column(clean, "fraction"), atol=3e-4)


def test_one_outlier_moves_nothing(table, result):
    wild = table.copy()
    wild.loc[0, ["n", "pt"]] = 10**9, -1e12
    moved = impaqmd.reconstruct(wild, observables=["n", "pt"], **WHOLE)
    np.testing.assert_allclose(column(moved, "b_mean"), column(result, "b_mean"), atol=0.02)


def test_weights_count_as_events_do():
    table = events(300_000, seed=3)
    weight = np.where(table.b < 6, 1.0, 8.0)
    thinned = table.assign(w=weight * 1e-6)[
        np.random.default_rng(4).random(len(table)) < 1 / weight
    ]
    result = impaqmd.reconstruct(thinned, observables="n", weights="w", **WHOLE)
    assert_true(result)
    assert 0.5 < result.chi2_reduced < 1.6


def test_histograms_give_what_their_events_give(table):
    options = BLIND | {"percentiles": [5, 20, 50]}
    listed = impaqmd.reconstruct(table, observables="n", **options)
    counts = np.bincount(table.n)
    for shift in (0, -0.5):
        binned = impaqmd.reconstruct((counts, np.arange(len(counts) + 1) + shift), **options)
        assert column(binned, "cut").tolist() == column(listed, "cut").tolist()
        np.testing.assert_allclose(column(binned, "b_mean"), column(listed, "b_mean"), atol=1e-3)


def test_uneven_bins_meet_percentiles_exactly():
    table = events()
    binned = np.histogram(table.n, np.geomspace(1, 300, 70))
    result = impaqmd.reconstruct(binned, percentiles=[5, 20, 50], contents="counts", **BLIND)
    np.testing.assert_allclose(column(result, "fraction"), [0.05, 0.15, 0.3, 0.5], atol=1e-4)
    cuts = column(result, "cut")[:3].astype(float)
    np.testing.assert_allclose(cuts, np.quantile(table.n, [0.95, 0.8, 0.5]), rtol=0.01)
    assert result.classes[0].b_mean == pytest.approx(table.b[table.n >= cuts[0]].mean(), abs=0.06)


def test_a_hundred_million_events_pass_with_a_poor_chi_square(table):
    smooth = np.convolve(np.bincount(table.n), [1, 4, 6, 4, 1])
    result = impaqmd.reconstruct((smooth * 62, np.arange(len(smooth) + 1) - 2.5), **BLIND)
    assert result.chi2_reduced > 50
    assert result.residual < 0.05


def test_statistical_band_matches_the_scatter_of_samples():
    options = BLIND | {"observables": "n", "cuts": [190, 120], "kernel": "gamma", "degrees": (3, 0)}
    results = [impaqmd.reconstruct(events(10_000, seed=seed), **options) for seed in range(25)]
    scatter = np.std([column(result, "b_mean") for result in results], axis=0, ddof=1)
    terms = [[t["b_mean"]["statistics"][0] for t in column(r, "band_terms")] for r in results]
    np.testing.assert_allclose(np.mean(terms, axis=0) / 1.96, scatter, rtol=0.4)


def test_errors_of_the_normalisation_widen_the_band(table):
    options = {"observables": "n", "threshold": 40, "anchor": 0.6, "sigma": 4500, "cuts": [100]}
    plain = impaqmd.reconstruct(table, **options)
    wide = impaqmd.reconstruct(table, **options, sigma_error=450, anchor_error=0.03)
    moved = impaqmd.reconstruct(table, **options | {"anchor": 0.63})
    terms = wide.classes[1].band_terms["b_mean"]
    shift = moved.classes[1].b_mean - plain.classes[1].b_mean
    assert terms["anchor"][1] == pytest.approx(1.96 * shift, rel=0.1)
    assert terms["cross_section"][1] == pytest.approx(2 * terms["anchor"][1])
    assert len(plain.band["not_given"]) == 2
    assert wide.band["not_given"] == []


@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.floats(-8, 8))
def test_the_unit_of_an_observable_does_not_matter(exponent):
    table = events(20_000)
    plain, scaled = (
        impaqmd.reconstruct(table.n * unit, observables="n", **BLIND) for unit in (1, 10**exponent)
    )
    np.testing.assert_allclose(column(scaled, "b_mean"), column(plain, "b_mean"), atol=0.01)
