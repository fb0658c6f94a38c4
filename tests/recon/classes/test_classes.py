"""Classes, selections and single events."""

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans

import impaqmd
from impaqmd.errors import InputError
from impaqmd.expressions import Expression
from support.known import WHOLE, assert_true, column, events


def test_kmeans_classes_are_those_of_scikit_learn(table, result):
    scaled = table[["n", "pt"]].to_numpy() / result.classifier.scale
    start = result.classifier.centres / result.classifier.scale
    labels = KMeans(5, init=start).fit_predict(scaled)
    assert np.mean(labels == result.predict(table)["class"]) > 0.985


@pytest.mark.parametrize(
    "options",
    [
        {"observables": ["n", "pt"], "percentiles": [5, 10, 40, 80, 90]},
        {"observables": ["n", "pt"], "cuts": [150, 60]},
        {"observables": "forward", "rising": "FORWARD", "cuts": [25, 40], "upper": 5},
        {"observables": "n", "percentiles": [0, 5, 10, 100]},
    ],
)
def test_predict_gives_each_class_its_fraction(table, options):
    result = impaqmd.reconstruct(table, **options, **WHOLE)
    labels = result.predict(table)["class"]
    np.testing.assert_allclose(
        np.bincount(labels[labels >= 0]) / len(table), column(result, "fraction"), atol=1e-4
    )
    means = table.b.groupby(labels).mean()[lambda s: s.index >= 0]
    np.testing.assert_allclose(means, column(result, "true_b_mean"), atol=1e-3)
    assert_true(result, mean=0.12, width=0.2)
    if options.get("percentiles", [0])[0]:
        np.testing.assert_allclose(
            column(result, "percentiles")[:, 1], [5, 10, 40, 80, 90, 100], atol=0.02
        )


def test_an_event_at_a_cut_is_on_its_central_side(table):
    limits = {"threshold": 30, "anchor": 0.7, "upper": 260}
    result = impaqmd.reconstruct(table, observables="n", cuts=[150, 80], **limits)
    found = result.predict(pd.DataFrame({"N": [261, 260, 150, 149, 80, 79, 30, 29]}))
    assert found["class"].tolist() == [-1, 0, 0, 1, 1, 2, 2, -1]
    assert found.b_mean.isna().tolist() == (found["class"] < 0).tolist()
    values = {"n": np.arange(300)}
    labels = result.predict(values)["class"]
    for k, line in enumerate(result.class_rules()):
        passes = Expression(line.partition(": ")[2]).holds_in(values)
        np.testing.assert_array_equal(passes, labels == k)
    with pytest.raises(InputError, match="beyond the threshold"):
        result.distribution("n >= 10")


@pytest.mark.parametrize("level", [0.68, 0.9])
def test_intervals_of_single_events_cover_their_b(result, level):
    fresh = events(40_000, seed=9).round({"n": 0})
    found = result.predict(fresh, level=level, keep=["b"])
    np.testing.assert_array_equal(found.b, fresh.b)
    covered = (found.b_low <= found.b) & (found.b <= found.b_high)
    np.testing.assert_allclose(covered.groupby(found["class"]).mean(), level, atol=0.07)
    np.testing.assert_allclose(
        (found.b_mean - found.b).groupby(found["class"]).mean(), 0, atol=0.05
    )


def test_outliers_get_the_nearest_end_of_b_unless_they_cannot_have_been_measured(result):
    found = result.predict({"n": [400, 0, 1e9], "pt": [150, 0, 1e9]}, unchecked=True)
    assert np.isnan(found.b_mean[2]) and found["class"][2] == -1
    assert found.b_mean[0] < 1.5
    assert found.b_mean[1] > 10


def test_distribution_of_any_selection(table, result):
    for selection in ("n >= 60 and pt < 25", "pt > 0.28 * n and n > 100", "n < 20"):
        chosen, ours = table.query(selection).b, result.distribution(selection)
        assert ours.fraction == pytest.approx(len(chosen) / len(table), rel=0.03)
        assert ours.mean == pytest.approx(chosen.mean(), abs=0.06)
        assert ours.std == pytest.approx(chosen.std(), rel=0.12)
    assert result.distribution(result.selection(1)).mean == pytest.approx(
        result.classes[1].b_mean, abs=0.02
    )


def test_sharp_cut_is_a_ring(result):
    first = result.classes[0]
    radius = 12 * np.sqrt(first.fraction)
    assert (first.sharp_b_mean, first.sharp_b_std) == pytest.approx(
        (2 * radius / 3, radius / 18**0.5), rel=1e-3
    )
    assert first.wasserstein < first.sharp_wasserstein


def test_wasserstein_is_that_of_scipy(table, result):
    from scipy.stats import wasserstein_distance

    item, b = result.classes[2], table.b[result.predict(table)["class"] == 2]
    assert item.wasserstein == pytest.approx(
        wasserstein_distance(result.b, b, item.density), abs=0.004
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cuts": [80, 150]}, "most central first"),
        ({"cuts": [900, 100]}, "class 0 holds no events"),
        ({"percentiles": [50, 50.01]}, "class 1 holds no events"),
        ({"percentiles": [20, 10]}, "must rise"),
        ({"classes": 10**9}, "from 1 to 100"),
        ({"classes": 3, "cuts": [5]}, "--classes or --cuts"),
        ({"clases": 3}, "did you mean 'classes'"),
        ({"rising": "pt"}, "not one of the observables"),
        ({"blur": -1}, "--blur"),
        ({"upper": 150}, "cuts off the knee"),
        ({"upper": 120, "threshold": 100, "anchor": 0.27, "complete": False}, "cuts off the knee"),
    ],
)
def test_impossible_requests_name_their_cause(table, options, cause):
    with pytest.raises(impaqmd.ImpaqmdError, match=cause):
        impaqmd.reconstruct(table[:20_000], observables="n", **WHOLE | options)


def test_a_later_observable_moves_b_only_where_its_kernel_was_fitted(result, table):
    central, pooled = (table.n.quantile(share) for share in (0.8, 0.1))
    for n, moves in ((central, True), (pooled, False)):
        pt = table.pt[table.n == round(n)].quantile([0.1, 0.9])
        b = result.predict({"n": [round(n)] * 2, "pt": pt.to_numpy()}).b_mean
        assert (abs(b[1] - b[0]) > 1e-3) == moves
