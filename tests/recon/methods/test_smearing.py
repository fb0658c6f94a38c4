"""The soft edge, the flat core, samples that are cut at some b, and weak knees."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import impaqmd
from impaqmd.errors import InputError
from impaqmd.recon.kernel.geometry import node_weights, nodes
from support.known import assert_true, column
from support.reference import published

RADIUS, EDGE = 12.0, 1.0
SIGMA = 10 * np.pi * RADIUS**2
TENTHS = {"percentiles": [10, 20, 30, 40, 50, 60, 70, 80], "truth": "b", "observables": "n"}


@pytest.fixture(scope="module")
def fading():
    """Reactions that fade out about RADIUS, with counts that end at a grazing one's few."""
    random = np.random.default_rng(0)
    b = 18 * np.sqrt(random.random(150_000))
    b = b[random.random(len(b)) < ndtr((np.sqrt(RADIUS**2 - EDGE**2) - b) / EDGE)]
    c = (np.hypot(b + random.normal(0, 0.5, len(b)), random.normal(0, 0.5, len(b))) / RADIUS) ** 2
    return pd.DataFrame({"b": b, "n": 1 + random.poisson(250 * np.exp(-3 * c - 2 * c**3))})


@pytest.fixture(scope="module")
def soft(fading):
    return impaqmd.reconstruct(fading, complete=True, sigma=SIGMA, **TENTHS)


@pytest.mark.parametrize(("blur", "core"), [(0, 0), (0.6, 0), (0.9, 4)])
def test_the_prior_keeps_its_area_and_the_nodes_sum_to_it(blur, core):
    geometry = impaqmd.Geometry(RADIUS, blur, EDGE, core)
    assert np.interp(3, geometry.b, geometry.prior) == pytest.approx(6 / RADIUS**2, rel=1e-3)
    central = 1 / (1 + np.exp((nodes(48) - 0.6) / 0.05))
    selected = geometry.distribution(central)
    assert selected.fraction == pytest.approx(central @ node_weights(48), rel=0.01)
    np.testing.assert_allclose(geometry.distribution(np.ones(48)).density, geometry.prior)


def test_peripheral_classes_need_the_edge(fading, soft):
    assert_true(soft, mean=0.15, width=0.3)
    assert soft.classes[-1].b_std == pytest.approx(soft.classes[-1].true_b_std, rel=0.15)
    sharp = impaqmd.reconstruct(fading, complete=True, sigma=SIGMA, edge=0, **TENTHS)
    assert sharp.b[-1] == pytest.approx(RADIUS)
    assert sharp.classes[-1].b_std < 0.8 * sharp.classes[-1].true_b_std
    assert max(soft.classes[-1].band_terms["b_std"]["edge"]) > 0.05


def test_predict_and_reweight_reach_beyond_b_max(fading, soft, tmp_path):
    stored, last = impaqmd.load(soft.save(tmp_path / "result")), len(soft.classes) - 1
    assert stored.predict(fading).b_high.max() > RADIUS + 0.5
    weighted = impaqmd.reweight(fading[["b"]], stored, last)
    beyond = (fading.b[stored.predict(fading)["class"].to_numpy() == last] > RADIUS).mean()
    assert weighted.weight[weighted.b > RADIUS].sum() == pytest.approx(beyond, abs=0.05)


@pytest.mark.parametrize("cut", [7, 9])
def test_a_cut_sample_stays_sharp_and_keeps_its_blur(fading, soft, cut):
    options = TENTHS | {"percentiles": [25, 50, 75]}
    result = impaqmd.reconstruct(fading[fading.b < cut], complete=True, b_max=cut, **options)
    assert result.b[-1] == cut
    assert result.blur.value == pytest.approx(soft.blur.value, rel=0.1)
    assert_true(result, mean=0.1, width=0.15)


@pytest.mark.parametrize("cut", [10.5, 11])
def test_b_max_says_that_a_sample_was_cut(fading, cut):
    """So near the edge, the spectrum looks like that of all reactions."""
    inside = fading[fading.b < cut]
    b_max = RADIUS * np.sqrt(len(inside) / len(fading))
    result = impaqmd.reconstruct(inside, observables="n", complete=True, b_max=b_max, truth="b")
    assert result.edge.value == 0
    assert_true(result, mean=0.1, width=0.2)


def test_the_bands_hold_all_reactions_that_are_given_with_b_max(fading):
    table = impaqmd.reconstruct(fading, complete=True, b_max=RADIUS, **TENTHS).table()
    assert table.true_b_mean.between(table.b_mean_low, table.b_mean_high).all()
    assert table.true_b_std.between(table.b_std_low, table.b_std_high).all()


@pytest.mark.parametrize("scale", [{"sigma": 10 * np.pi * 8**2}, {}])
def test_all_reactions_without_grazing_ones_are_asked_about(fading, scale):
    options = {"observables": "n", "complete": True, "cuts": [150, 80], **scale}
    inside = fading[fading.b < 8]
    with pytest.raises(InputError, match="--b-max or add --edge 0"):
        impaqmd.reconstruct(inside, **options)
    last = impaqmd.reconstruct(inside, edge=0, **options).classes[-1]
    true = inside.b[inside.n < 80].mean() / (1 if scale else 8)
    assert last.b_mean == pytest.approx(true, rel=0.015)


def test_a_cut_that_only_the_true_b_shows_is_asked_about(fading):
    inside = fading[fading.b < 11]
    with pytest.raises(InputError, match=r"true b ends at 11 fm.*--b-max"):
        impaqmd.reconstruct(inside, complete=True, sigma=10 * np.pi * 11**2, **TENTHS)


@pytest.mark.parametrize("end", [7.5, 12])
def test_a_run_that_holds_misses_gives_the_classes_of_its_reactions(run, end):
    events = impaqmd.simulate(**run, events=6000 * round(end / 7) ** 2, b_range=(0, end))
    result = impaqmd.reconstruct(events, observables="pt_total", truth="b")
    assert result.normalisation.b_max == pytest.approx(end * np.sqrt(events.reacted.mean()))
    assert_true(result, mean=0.25, width=0.25)


def test_our_own_tables_say_whether_they_are_cut(run):
    whole, cut = (impaqmd.simulate(**run, events=3000, b_range=ends) for ends in (None, (0, 5)))
    assert impaqmd.reconstruct(whole, observables="pt_total").edge.low > 0.5
    assert impaqmd.reconstruct(cut, observables="pt_total").edge.high == 0


def test_the_paper_keeps_its_sharp_disc(fading):
    options = {"method": "paper", "degrees": (4, 2), "complete": True, "sigma": SIGMA}
    try:
        result = impaqmd.reconstruct(fading[:3000], observables="n", **options)
    except impaqmd.errors.FitError as rejected:
        result = rejected.result
    assert result.b[-1] == pytest.approx(RADIUS)


def test_an_edge_needs_a_scale(fading):
    with pytest.raises(InputError, match="--edge is in fm"):
        impaqmd.reconstruct(fading, observables="n", complete=True, edge=1)


def test_a_weak_knee_has_one_answer_that_moves_smoothly():
    """HiRA's 40Ca+58Ni at 56 MeV/u, whose whole cross-section is not well known."""
    path = published("hira-40Ca58Ni-56.csv")
    spectrum = pd.read_csv(path)
    events = spectrum.loc[spectrum.index.repeat((5000 * spectrum.share).round().astype(int))]
    options, means = {"threshold": 5, "sigma_above": 1605, "cuts": [12, 10, 8]}, []
    for sigma in (2350, 2450, 2550):
        result = impaqmd.reconstruct(path, sigma=sigma, **options)
        means.append(column(result, "b_mean"))
        by_events = result.predict(events[["multiplicity"]]).groupby("class").b_mean.mean()
        np.testing.assert_allclose(by_events, means[-1], atol=0.05)
        assert result.distribution("multiplicity >= 12").mean == pytest.approx(
            means[-1][0], abs=0.05
        )
        assert result.kernel.covariance[0, 0, 0] < 0.7 * result.knee  # Flat ones are wider.
    assert np.ptp(means, axis=0).max() < 0.2


def test_a_multiplicity_that_saturates_is_no_fault():
    random = np.random.default_rng(1)
    c = random.random(30_000)
    counts = 2 + random.binomial(50, 0.04 + 0.85 / (1 + (c / 0.42) ** 3.5))
    result = impaqmd.reconstruct({"multiplicity": counts}, complete=True, sigma=3000)
    assert result.knee == pytest.approx(46.5, rel=0.1)


@pytest.mark.parametrize(
    ("name", "sigma"), [("dcm-smm-tracks", 6075), ("hades-glauber-hits", 6630)]
)
def test_published_samples_out_to_the_edge(name, sigma):
    table = pd.read_csv(published(f"{name}.csv"))
    events = table.loc[table.index.repeat(table["count"])].sample(frac=1, random_state=0)
    options = TENTHS | {"observables": "observable", "percentiles": range(10, 80, 10)}
    result = impaqmd.reconstruct(events[["b", "observable"]], complete=True, sigma=sigma, **options)
    assert_true(result, mean=0.15, width=0.2)
