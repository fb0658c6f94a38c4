"""Data alone, histograms, the ranking, selected events, two systems and a trained model."""

import numpy as np
import pandas as pd
import pytest

import impaqmd
from impaqmd.cli import main
from impaqmd.errors import InputError
from support.collisions import MEANS, SHARP, collisions

SUBSET = "peaked > 4 and apart > 5"  # It prefers some b among events with one n.


@pytest.fixture(scope="module")
def truth(result):
    events = collisions(40_000, 1)
    return events.assign(label=result.predict(events)["class"])


def with_histogram(events, seed, share=0.5, bins=4, **settings):
    """As observe would store `h`, which shares the n particles of an event among its bins."""
    chances = share ** np.arange(bins)
    counts = np.random.default_rng(seed).multinomial(events.n, chances / chances.sum())
    events = events.assign(h=list(counts))
    settings |= {"projectile": "40Ca", "target": "40Ca", "energy": 100}
    run = {"format": 1, "settings": settings, "ranges": [[0, len(events)]], "rows": len(events)}
    events.attrs["impaqmd"] = run | {"edges": {"h": list(range(bins + 1))}}
    return events


def test_data_alone_have_their_means_at_the_b_of_the_classes(files, result, truth, capsys):
    main(["compare", "result", "data.csv", "--define", "each=energy / (n + 1)", "-o", "out"])
    rows = pd.read_csv("out/compared.csv").query("column == 'each'")
    each = truth[:8000].eval("energy / (n + 1)").groupby(truth.label)
    np.testing.assert_allclose(rows[["data_mean", "data_error"]], each.agg(["mean", "sem"]), 1e-5)
    np.testing.assert_allclose(rows.b_mean_fm, result.table().b_mean, 1e-5)
    assert (rows.b_error_fm > 0).all() and (rows.data_systematic > 0).all()
    assert "b [fm]" in capsys.readouterr().out and not (files / "out/ranking.csv").exists()
    loaded = impaqmd.load("out")
    np.testing.assert_allclose(loaded.table().query("column == 'each'").data_mean, each.mean())
    again = impaqmd.compare("result", "data.csv", define="each=energy / (n + 1)")
    assert (loaded.means("each", 5) - again.means("each", 5)).error < 1e-9


def test_a_histogram_comes_class_by_class_and_ranks_the_models(result, data, truth):
    measured, events = with_histogram(data, 1), collisions(20_000, 2)
    models = {share: with_histogram(events, 2, share) for share in (0.6, 0.5, 0.52)}
    compared = impaqmd.compare(result, measured, models, columns=["h", "apart"])
    true = pd.DataFrame([*measured.h]).groupby(truth.label).mean()
    np.testing.assert_allclose(compared.means("h").value, true.T)
    assert list(compared.ranking().simulation) == ["0.5", "0.52", "0.6"]
    assert compared.agrees == {"0.6": False, "0.5": True, "0.52": False}
    assert len(compared.table().query("column == 'h' and low == 3 and high == 4")) == 3 * 5
    # The bins share out the multiplicity, so their sum has its error, and not theirs.
    whole = truth.n.groupby(truth.label).sem()
    np.testing.assert_allclose(compared.means("h").sum().error, whole, 1e-3)
    assert [x.get_title()[:4] for x in compared.plot("h").axes[:2]] == ["0-5%", "5-20"]
    with pytest.raises(InputError, match="other bins for h"):
        impaqmd.compare(result, measured, with_histogram(events[:2000], 2, bins=5))
    with pytest.raises(InputError, match="h is a histogram"):
        impaqmd.unfold(result, measured, columns="h")
    with pytest.raises(InputError, match="601 columns and bins are too many"):
        impaqmd.compare(result, with_histogram(data[:500], 1, bins=601), columns="h")


def test_a_column_that_repeats_another_adds_little_to_the_chi_square(result, data):
    model = collisions(20_000, 2).eval("peaked = peaked * 1.04")
    once, twice = (
        impaqmd.compare(result, data, model, define="again=2 * peaked", columns=x).ranking().chi2[0]
        for x in (["peaked"], ["peaked", "again"])
    )
    assert 20 < once <= twice < 1.15 * once


def test_selected_events_get_their_own_b(result, data, truth):
    true = truth.query(SUBSET).groupby("label").b.mean()
    assert np.abs(true - result.table().b_mean).max() > 0.45
    other = collisions(30_000, 2, gain=1.15)
    compared = impaqmd.compare(result, data, {"other": other}, columns="n", select=SUBSET)
    np.testing.assert_allclose(compared.b["n"].value, true, atol=0.15)
    assert "found with other" in repr(compared)

    alone = impaqmd.compare(result, data, columns="n", select=SUBSET)
    assert np.all(np.abs(alone.b["n"].value - true) < 2.5 * alone.b["n"].error)
    assert "no simulation or trained model passes the same selection" in repr(alone)

    # The rarer a selection is in a class, the less is known of its b without a simulation.
    true = truth.query("apart < 45").groupby("label").b.mean()
    rare = impaqmd.compare(result, data, columns="n", select="apart < 45").b["n"]
    assert np.all(np.abs(rare.value - true) < 2.5 * rare.error) and rare.error[0] < 0.15

    # A column without a value is selected too, and the others are not.
    define = f"some=where({SUBSET}, n, log(-1 - n))"
    missing = impaqmd.compare(result, data, other, define=define, columns=["some", "n"])
    np.testing.assert_allclose(missing.b["some"].value, compared.b["n"].value, atol=0.01)
    np.testing.assert_allclose(missing.b["n"].value, result.table().b_mean)


def test_a_selection_that_looks_like_a_gain_is_taken_and_a_gain_is_not(result, data):
    # The events that are kept have the spectrum of a gain of 0.8.
    wanted, there = (
        np.bincount(x, minlength=200) for x in (collisions(40_000, 2, gain=0.8).n, data.n)
    )
    chance = 0.3 * wanted[data.n] / there[data.n]
    thinned = data.assign(keep=np.random.default_rng(0).random(len(data)) < chance)
    with pytest.raises(InputError, match="does not fit"):
        impaqmd.compare(result, thinned[thinned.keep], columns="n")
    assert impaqmd.compare(result, thinned, columns="n", select="keep").notes
    with pytest.raises(InputError, match="does not fit"):
        impaqmd.compare(result, thinned.eval("n = 2 * n"), columns="n", select="keep")


def test_a_selection_that_made_the_data_holds_for_simulations_too(result, data):
    made = with_histogram(data.query("peaked > 3"), 1, select="peaked > 3")
    model = collisions(20_000, 2)
    compared = impaqmd.compare(result, made, model, columns="peaked")
    np.testing.assert_allclose(compared.table().ratio, 1, atol=0.06)  # It would be 0.7 without.
    cut_short = with_histogram(model.query("peaked > 3"), 1, select="peaked > 3")
    with pytest.raises(InputError, match="make it without --select"):
        impaqmd.compare(result, made, cut_short, columns="peaked")


@pytest.mark.parametrize("function", [impaqmd.compare, impaqmd.unfold])
def test_two_systems_meet_at_equal_b_and_their_common_errors_cancel(result, data, function):
    other = collisions(30_000, 7, gain=1.3).eval("apart = apart / 1.3 + 0.5")
    its_own = impaqmd.reconstruct(other, observables="n", complete=True, classes=7, **SHARP)
    b = np.array([4.0, 6, 8])
    one = function(result, data, columns="apart").means("apart", b)
    two = function(its_own, other, columns="apart").means("apart", b)
    np.testing.assert_allclose(one.value, MEANS["apart"](b), rtol=0.05)
    difference = two - one
    assert np.all(np.abs(difference.value - 0.5) < 2.5 * difference.error)
    assert np.all(difference.systematic < 0.85 * np.hypot(one.systematic, two.systematic))
    np.testing.assert_allclose(difference.statistical, np.hypot(one.statistical, two.statistical))
    assert np.isnan(function(result, data, columns="apart").means("apart", 30).value)


def test_a_trained_model_gives_classes_and_the_b_of_a_subset(result, data, truth, tmp_path):
    other = collisions(12_000, 3, gain=1.1)
    model = impaqmd.train(other, model="lightgbm", features=["n", "apart", "peaked"], seed=1)
    label = impaqmd.predict(model, data, calibrate=result)["class"]
    models = {"right": collisions(20_000, 2), "wrong": other}
    compared = impaqmd.compare(model, data, models, calibrate=result, columns=["n", "apart"])
    np.testing.assert_allclose(compared.means("n").value, data.n.groupby(label).mean())
    assert compared.agrees == {"right": True, "wrong": False}

    options = {"calibrate": result, "columns": "energy", "select": SUBSET}
    subset = impaqmd.load(impaqmd.compare(model, data, **options).save(tmp_path / "subset"))
    true = truth.query(SUBSET).b.groupby(label).mean()
    assert np.abs(true - [item.b_mean for item in subset.classes]).max() > 0.2
    np.testing.assert_allclose(subset.b["energy"].value, true, atol=0.2)
    assert "found with the trained model" in repr(subset)
    assert len(impaqmd.compare(model, other, other, calibrate="training", classes=3).classes) == 3
    with pytest.raises(InputError, match="need --calibrate"):
        impaqmd.compare(model, data)
    with pytest.raises(InputError, match="--percentiles is for trained models"):
        impaqmd.compare(result, data, percentiles=[10])


def test_a_simulations_features_are_mapped_onto_the_trainings_as_the_datas_are(data):
    def in_channels(events):
        return events.eval("apart = 100 * apart + 500")

    model = impaqmd.train(collisions(12_000, 3), model="lightgbm", features=["n", "apart"])
    simulation = collisions(20_000, 2)
    plain, mapped = (
        impaqmd.compare(model, read(data), read(simulation), calibrate="training", columns="apart")
        for read in (pd.DataFrame, in_channels)
    )
    # The trees have never seen such values. Unmapped, `apart` would not sort the simulation, whose
    # classes would lack the bias of being selected on it.
    wanted, means = (x.table().simulation_mean for x in (plain, mapped))
    np.testing.assert_allclose((means - 500) / 100, wanted, atol=0.15)
    assert mapped.agrees == {"simulation 1": True}
