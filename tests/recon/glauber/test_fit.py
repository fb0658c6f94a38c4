"""Npart for every class, and the Glauber fit, on spectra whose truth is known."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import impaqmd
from impaqmd.cli import main
from support.manual import run_page
from support.reference import published

XENON = {"projectile": "129Xe", "target": "129Xe", "sqrt_s": 5440}
FIT = XENON | {"method": "glauber"}
GEOMETRY = ("n_part", "n_coll", "overlap", "eccentricity_2", "eccentricity_3")
ENDS = [5, 10, 20, 40, 60, 80]


def efficiency(n):
    return 1 - 0.7 * np.exp(-n / 15)


@cache
def collisions():
    """Tracks in a crowded detector: drawn source by source, which the fit does not do."""
    events, random = impaqmd.glauber(**XENON, events=60_000, seed=7), np.random.default_rng(7)
    sources = 0.8 * events.n_part + 0.2 * events.n_coll
    made = random.negative_binomial(1.5 * sources, 1.5 / (1.5 + 2))
    events["n"] = random.binomial(made, 0.95 - made / 15_000)
    events["fired"] = random.random(len(events)) < efficiency(events.n)
    events.attrs = {"sigma": events.attrs["impaqmd"]["geometry"]["sigma"]}
    return events


def check_classes(result, n_part=0.03):
    events = collisions()
    labels = result.classifier.label(events[["n"]].to_numpy())
    truth = events.assign(overlap=events.n_coll / result.glauber.system.sigma_nn).groupby(labels)
    for k, item in enumerate(result.classes):
        true = truth.get_group(k)
        assert item.n_part_mean == pytest.approx(true.n_part.mean(), rel=n_part)
        assert item.b_mean == pytest.approx(true.b.mean(), abs=0.2)
        for name in GEOMETRY + ("b",) * (result.method == "glauber"):
            low, high = getattr(item, f"{name}_mean_band")
            assert low < true[name].mean() < high, (k, name)
            assert k or high < 1.6 * low


def test_the_nuclei_give_the_scale_the_edge_and_each_class_its_geometry():
    result = impaqmd.reconstruct(collisions()[["n"]], complete=True, percentiles=ENDS, **XENON)
    check_classes(result)
    assert result.glauber.sigma == pytest.approx(collisions().attrs["sigma"], rel=0.01)
    assert result.edge.origin == "from the Glauber model" and result.band["not_given"] == []
    table = result.table()
    assert (table.n_coll_mean_low < table.n_coll_mean).all() and "Npart" in str(result)


def test_a_measured_cross_section_above_the_threshold_sets_npart():
    above = collisions().attrs["sigma"] * np.mean(collisions().n >= 60)
    data, told = collisions()[["n"]], {"threshold": 60, "sigma_above": above, "cuts": [400, 200]}
    told["sigma_above_error"] = 0.004 * above  # Counting so many collisions is no more precise.
    results = [impaqmd.reconstruct(data, **told, **XENON, sigma=sigma) for sigma in (None, 7000)]
    check_classes(results[0])
    np.testing.assert_allclose(*(result.table().n_part_mean for result in results), rtol=0.01)


def test_a_threshold_alone_gives_the_anchor_the_classes_and_the_efficiency(tmp_path, capsys):
    events, folder = collisions(), tmp_path / "fit"
    events[events.fired][["n", "b"]].to_parquet(tmp_path / "n.parquet")
    words = [x for key, value in FIT.items() for x in ("--" + key.replace("_", "-"), value)]
    words += ["--observables", "n", "--truth", "b", "--threshold", 60, "--percentiles", *ENDS]
    main(["reconstruct", *map(str, [tmp_path / "n.parquet", *words, "-o", folder])])
    result = impaqmd.load(folder)
    assert str(result) in capsys.readouterr().out
    scale = result.normalisation
    assert scale.anchor == pytest.approx(np.mean(events.n >= 60), rel=min(scale.anchor_error, 0.03))
    assert result.classes[-1].cut < 30 and len(result.classes) == len(ENDS)
    check_classes(result, n_part=0.15)
    found = pd.read_csv(folder / "efficiency.csv").query("observable > 5")
    assert np.median(abs(found.efficiency / efficiency(found.observable) - 1)) < 0.08
    assert result.glauber.fit.efficiency == pytest.approx(events.fired.mean(), rel=0.03)

    recorded = result.predict(events[events.fired]).query("`class` >= 0").groupby("class")
    shares = recorded.trigger_weight.sum().to_numpy() / len(events)
    assert shares == pytest.approx([item.fraction for item in result.classes], rel=0.05)
    assert recorded.b_mean.mean().to_numpy() == pytest.approx(result.table().b_mean, abs=0.12)
    for item in result.classes:
        difference = abs(item.b_mean - item.cross_check["b_mean"])
        assert 0 < difference == item.band_terms["b_mean"]["cross_check"][0] < 0.15
    assert "The Bayesian cross-check" in (folder / "report.html").read_text()


def joules(events, random):
    return 1e-9 * random.gamma(1.6 * (0.9 * events.n_part + 0.1 * events.n_coll))


def sub_poisson(events, random):
    return random.binomial(events.n_part, 0.7)


@pytest.mark.parametrize(("draw", "pile_up"), [(sub_poisson, 0), (joules, 0.05)])
def test_other_observables_and_pile_up(draw, pile_up):
    random = np.random.default_rng(1)
    x = draw(collisions(), random)
    seen, threshold = x + x[::-1] * (random.random(len(x)) < pile_up), np.quantile(x, 0.3)
    result = impaqmd.reconstruct({"x": seen}, threshold=threshold, **FIT)
    assert result.normalisation.anchor == pytest.approx(np.mean(x >= threshold), rel=0.03)
    assert result.pile_up == pytest.approx(pile_up, abs=0.005)
    assert (result.classifier.upper is None) == (pile_up == 0)


@pytest.mark.parametrize(("mean", "width"), [(40, 0), (25, 6)])
def test_a_pedestal_or_noise_does_not_move_the_anchor(mean, width):
    random = np.random.default_rng(2)
    x = 2e9 * joules(collisions(), random) + random.normal(mean, width, len(collisions()))
    threshold = np.quantile(x, 0.4)
    result = impaqmd.reconstruct({"x": x}, threshold=threshold, percentiles=[10, 40, 80], **FIT)
    (form,) = (form for form in result.glauber.fit.forms if form.preferred)
    assert form.parameters["pedestal"][0] == pytest.approx(mean, abs=2 * 3.2)  # Two sources.
    assert result.normalisation.anchor == pytest.approx(0.6, rel=0.05)
    assert result.classes[-1].cut == pytest.approx(np.quantile(x, 0.2), rel=0.1)
    assert "pedestal" in " ".join(result.notes)


def test_only_the_part_that_the_model_describes_is_fitted():
    """The trigger loses events far above the threshold that it is given."""
    n = collisions().n
    kept = np.random.default_rng(3).random(len(n)) > 0.7 * np.exp(-((n / 70) ** 4))
    result = impaqmd.reconstruct({"n": n[kept]}, threshold=15, percentiles=[5, 10, 20], **FIT)
    error, shares = result.normalisation.anchor_error, [np.mean(n >= x.cut) for x in result.classes]
    assert error < 0.05 and shares[:3] == pytest.approx([0.05, 0.1, 0.2], rel=2 * error)
    start = result.glauber.fit.fitted_from
    assert start > 60 and f"use --threshold {start:g}" in " ".join(result.notes)
    assert result.predict({"n": n}, unchecked=True).trigger_weight.min() == 1


def test_spectra_that_the_model_cannot_have_made_are_refused():
    n = collisions().n
    with pytest.raises(impaqmd.InputError, match="correct its pedestal"):
        impaqmd.reconstruct({"n": n - 30}, threshold=60, **FIT)
    with pytest.raises(impaqmd.FitError, match="no Glauber fit describes"):
        impaqmd.reconstruct({"n": n[collisions().b < 5]}, threshold=60, **FIT)


@pytest.mark.parametrize("upper", [None, 390])
def test_the_peak_of_a_saturated_detector_is_no_pedestal(upper):
    with pytest.raises(impaqmd.FitError, match="knee"):
        impaqmd.reconstruct({"n": collisions().n.clip(upper=400)}, threshold=60, upper=upper, **FIT)


@pytest.mark.parametrize("told", ["recorded", "complete"])
def test_a_known_anchor_is_kept(told):
    events = collisions()
    anchor, fired = np.mean(events.n >= 300), events.fired
    options = {
        "recorded": {"threshold": 300, "recorded": fired.mean(), "recorded_error": 0.003},
        "complete": {"complete": True},
    }[told]
    data = events[["n"]] if told == "complete" else events[fired][["n"]]
    result = impaqmd.reconstruct(data, percentiles=[5, 20, 40, 60], **options, **FIT)
    assert result.normalisation.anchor == pytest.approx(1 if told == "complete" else anchor)
    shares = [np.mean(events.n >= item.cut) for item in result.classes[:4]]
    assert shares == pytest.approx([0.05, 0.2, 0.4, 0.6], rel=0.025)
    assert all(item.cross_check for item in result.classes)


@pytest.mark.parametrize(
    ("beam", "mu", "k", "trigger", "recorded", "n_coll"),
    [
        ("p", 3.14, 0.47, (1.076, 0.602), 84, [8.20, 6.06, 4.43, 2.62]),
        ("d", 3.04, 0.46, (0.897, 0.612), 88, [15.1, 10.2, 6.6, 3.2]),
    ],
)
def test_the_small_systems_of_phenix(beam, mu, k, trigger, recorded, n_coll):
    """Its signals, triggers and Ncoll, as D. McGlinchey's shrinking-proton quotes them."""
    system = {"projectile": beam, "target": "Au", "sqrt_s": 200, "radius": 6.4}
    events, random = impaqmd.glauber(**system, events=60_000, seed=1), np.random.default_rng(1)
    charge = random.gamma(k * events.n_coll, 1 + mu / k) * mu / (k + mu)
    fired = random.random(len(charge)) < 1 - np.exp(-((charge / trigger[0]) ** trigger[1]))
    told = {"threshold": 15, "recorded": fired.mean(), "percentiles": [20, 40, 60, recorded]}
    result = impaqmd.reconstruct({"charge": charge[fired]}, **told, **system)
    assert result.method == "glauber" and result.glauber.system.target.radius == 6.4
    truth = events.groupby(result.classifier.label(charge[:, None])).mean().loc[0:]
    assert result.table().n_coll_mean.to_numpy() == pytest.approx(truth.n_coll, rel=0.04)
    assert result.table().b_mean.to_numpy() == pytest.approx(truth.b, abs=0.1)
    assert result.table().n_coll_mean.to_numpy() == pytest.approx(n_coll, rel=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "glauber", "threshold": 9}, "needs the nuclei"),
        (FIT, "needs --threshold"),
        (FIT | {"threshold": 9, "sigma": 5600, "sigma_error": 99}, "leave out its error"),
        (FIT | {"threshold": 900, "rising": "n"}, "rises with b"),
        (XENON | {"threshold": 9}, "fit it with --method glauber"),
        (XENON | {"complete": True, "sqrt_s": None}, "--sqrt-s GEV"),
        (XENON | {"complete": True, "target": None}, "--projectile needs --target"),
        (XENON | {"complete": True, "sqrt_s": None, "energy": 50}, "too slowly.*--sigma MB"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(impaqmd.InputError, match=message):
        impaqmd.reconstruct(collisions()[["n"]], **options)


def test_slow_nuclei_get_no_npart_and_are_told_so():
    slow = XENON | {"sqrt_s": None, "energy": 50}
    result = impaqmd.reconstruct(collisions()[["n"]], complete=True, sigma=5600, **slow)
    assert result.glauber is None and "n_part_mean" not in result.table()
    assert "There is no Npart" in str(result)


def test_the_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = run_page("docs/guides/glauber.md", most_events=30_000)
    assert found["result"].normalisation.anchor == pytest.approx(found["truth"], rel=0.06)


def test_atlas_gets_its_own_cuts():
    lead = {"projectile": "208Pb", "target": "208Pb", "sqrt_s": 2760, "method": "glauber"}
    data = published("atlas-pbpb-sumet.yoda")
    result = impaqmd.reconstruct(data, threshold=120, percentiles=[5, 10, 20, 40], **lead)
    assert result.table().cut[:4].to_numpy() == pytest.approx([2934, 2429, 1677, 740], rel=0.03)


@pytest.mark.parametrize(
    ("name", "told", "threshold"),
    [
        ("cbm-urqmd-auau-12agev.root:hMult", {"energy": 11_100}, 32),
        ("hades-glauber-hits.csv", {"energy": 1230}, 12),
        ("dcm-smm-tracks.csv", {"sqrt_s": 11, "sigma": 6075}, 18),
    ],
)
def test_the_anchors_of_other_generators(name, told, threshold):
    data, truth = published(name), 0.6018
    if name.endswith(".csv"):
        table = pd.read_csv(data)
        counts = np.bincount(table.observable, table["count"])
        data, truth = (counts, np.arange(len(counts) + 1)), counts[threshold:].sum() / counts.sum()
    gold = {"projectile": "197Au", "target": "197Au", "method": "glauber"}
    scale = impaqmd.reconstruct(data, threshold=threshold, **gold, **told).normalisation
    assert scale.anchor == pytest.approx(truth, rel=min(scale.anchor_error, 0.03))
