"""The Glauber model against plain NumPy, exact results and published tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import impaqmd
import plain_glauber
from impaqmd.cli import main
from impaqmd.recon.base.options import NuclearShapes
from impaqmd.recon.glauber.model.collide import collide, draw_nuclei
from impaqmd.recon.glauber.model.nuclei import Shape, System, beam_energy, nucleon_cross_section

CALCIUM = {"projectile": "40Ca", "target": "16O", "energy": 2000, "seed": 3, "workers": 1}


@pytest.mark.parametrize(
    "names", [("208Pb", "208Pb"), ("12C", "238U"), ("129Xe", "32S"), ("d", "Au")]
)
def test_given_nucleons_collide_as_in_plain_numpy(names):
    system, random = System.of(*names, 1e6, NuclearShapes()), np.random.default_rng(1)
    pair = [draw_nuclei(shape, 0.4, 150, random) for shape in (system.projectile, system.target)]
    b = np.linspace(0, system.b_limit, 150)
    ours = collide(system, *pair, b, np.random.default_rng(2)).T
    shifts = b * np.exp(2j * np.pi * np.random.default_rng(2).random(150, np.float32))
    beams, targets = (x[:, 0].astype(float) + 1j * x[:, 1] for x in pair)
    each = zip(beams + shifts[:, None], targets, strict=True)
    plain = [plain_glauber.collision(*nucleons, system.sigma_nn) for nucleons in each]
    assert 50 < np.count_nonzero(ours[:, 0]) < 150
    np.testing.assert_allclose(ours, plain, atol=1e-4)


@pytest.mark.parametrize(("name", "core"), [("238U", 0.4), ("40Ca", 1.0)])
def test_nuclei_have_the_size_and_the_shape_of_plain_numpys(name, core):
    shape, random = Shape.named(name), np.random.default_rng(1)
    drawn, maker = draw_nuclei(shape, core, 4000, random), plain_glauber.Nuclei(shape, core, random)
    ours, plain = drawn[:, 0] + 1j * drawn[:, 1], np.array([maker.one() for _ in range(600)])
    for measure in (lambda z: abs(z) ** 2, lambda z: abs(z) ** 6, lambda z: z**2):
        a, b = (abs(measure(z).mean(axis=1)) for z in (ours, plain))
        assert a.mean() == pytest.approx(b.mean(), abs=4 * b.std() / np.sqrt(500))
    assert abs((ours**2).mean()) < 0.01 * (abs(ours) ** 2).mean()  # No direction is preferred.


def test_a_hard_core_keeps_close_pairs_apart():
    shape, random = Shape.named("40Ca"), np.random.default_rng(1)
    free, hard = (
        sum(np.sum(pdist(x.T) < 0.3) for x in draw_nuclei(shape, core, 500, random))
        for core in (0, 1)
    )
    assert hard < 0.8 * free


def test_all_pairs_share_out_the_nucleon_cross_section():
    """Over all b, each of the A B pairs collides within sigma_NN."""
    events = impaqmd.glauber(**CALCIUM, sigma_nn=30, events=30_000)
    sigma = events.attrs["impaqmd"]["geometry"]["sigma"]
    assert sigma * events.n_coll.mean() == pytest.approx(40 * 16 * 30, rel=0.025)


ALICE = (
    ("208Pb", 64, 7640, [0, 5, 10, 20, 30, 40, 50, 60, 70]),
    [3.50, 4.94, 6.98, 8.55, 9.88, 11.04, 12.09, 13.05],
    [382.8, 329.7, 260.5, 186.4, 128.9, 85.0, 52.8, 30.0],
    [1684, 1316, 921, 557, 320, 171, 84.3, 37.9],
)
"""Phys. Rev. C 88, 044909."""
PHENIX = (
    ("197Au", 42, 6850, [0, 10, 20, 30, 40, 50, 60]),
    None,
    [325.2, 234.6, 166.6, 114.2, 74.4, 45.5],
    [955.4, 602.6, 373.8, 219.8, 120.3, 61.0],
)
"""Phys. Rev. C 69, 034909."""


@pytest.mark.parametrize(("setup", "b", "n_part", "n_coll"), [ALICE, PHENIX])
def test_published_tables(setup, b, n_part, n_coll):
    name, sigma_nn, sigma, ends = setup
    system, random = (
        System.of(name, name, 1e7, NuclearShapes(sigma_nn=sigma_nn)),
        np.random.default_rng(0),
    )
    pair = [draw_nuclei(system.target, system.hard_core, 30_000, random) for _ in range(2)]
    tried = system.b_limit * np.sqrt(np.linspace(0, 1, 600_000))
    found = np.vstack([tried, collide(system, *pair, tried, random)])
    found = found[:, found[1] > 0]
    assert 10 * np.pi * system.b_limit**2 * found.shape[1] / len(tried) == pytest.approx(
        sigma, 0.01
    )
    classes = np.split(found, np.multiply(ends, found.shape[1]) // 100, axis=1)[1:-1]
    assert b is None or [x[0, -1] for x in classes] == pytest.approx(b, rel=0.01)
    assert [x[1].mean() for x in classes] == pytest.approx(n_part, rel=0.02)
    assert [x[2].mean() for x in classes] == pytest.approx(n_coll, rel=0.04)


@pytest.mark.parametrize(("beam", "n_coll"), [("p", 4.67), ("d", 7.6), ("3He", 10.45)])
def test_light_beams_on_gold(beam, n_coll):
    """PHENIX's means over all collisions, as D. McGlinchey's shrinking-proton quotes them."""
    events = impaqmd.glauber(projectile=beam, target="Au", sqrt_s=200, events=20_000, seed=1)
    assert events.n_coll.mean() == pytest.approx(n_coll, rel=0.04)
    assert (events.n_part <= events.n_coll + Shape.named(beam).a).all()
    assert events.b.max() < events.attrs["impaqmd"]["geometry"]["b_limit"] - 0.3


def test_protons_on_beryllium():
    """Barashenkov's inelastic cross-section at 100 GeV, as Geant4 has it."""
    events = impaqmd.glauber(projectile="p", target="9Be", energy=1e5, events=20_000, seed=1)
    assert events.attrs["impaqmd"]["geometry"]["sigma"] == pytest.approx(210, rel=0.08)


@pytest.mark.parametrize(("name", "charge_radius"), [("d", 2.22), ("3He", 1.966), ("Be", 2.519)])
def test_light_nuclei_have_their_measured_size(name, charge_radius):
    """Hulthen's wave function, integrated, is 4% larger than the measured deuteron."""
    drawn = draw_nuclei(Shape.named(name), 0, 50_000, np.random.default_rng(1))
    assert np.sqrt(3 * (drawn**2).mean() + 0.878**2) == pytest.approx(charge_radius, rel=0.015)
    assert abs(drawn.mean(axis=2)).max() < 1e-5


def test_the_nucleon_cross_section_follows_the_energy():
    at = [nucleon_cross_section(beam_energy(None, s)) for s in (2.41, 7.7, 200, 5020, 13_000)]
    assert at == pytest.approx([23.6, 30.8, 42, 67.6, 77.6], rel=0.015)
    steps = np.diff(np.log([nucleon_cross_section(x) for x in np.geomspace(100, 1e12, 2000)]))
    assert abs(steps).max() < 0.015


def test_each_variant_moves_one_parameter():
    system = System.of("197Au", "208Pb", 1e4, NuclearShapes())
    variants = system.variants()
    assert variants["deformation"].target == system.target != variants["radius"].target
    assert variants["deformation"].projectile.beta2 < 0
    assert "deformation" not in replace(system, projectile=system.target).variants()


@pytest.mark.parametrize("change", [{"beta2": [0.3, 0]}, {"projectile": "d", "radius": 2.7}])
def test_jobs_merge_into_one_run_and_its_settings_repeat_it(change, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = CALCIUM | change
    whole = impaqmd.glauber(**settings | {"workers": 2}, events=5000)
    parts = [
        impaqmd.glauber(**settings, first_event=first, events=count, output=f"{first}.parquet")
        for first, count in ((0, 2100), (2100, 2900))
    ]
    (tmp_path / "run.toml").write_text(impaqmd.describe(impaqmd.merge(parts, "merged.parquet")))
    main(["glauber", "--config", "run.toml", "-o", "again.parquet"])
    for name in "merged.parquet", "again.parquet":
        pd.testing.assert_frame_equal(found := impaqmd.read_events(name), whole)
        assert found.attrs["impaqmd"]["geometry"] == whole.attrs["impaqmd"]["geometry"]
    with pytest.raises(impaqmd.InputError, match="overwrite"):
        impaqmd.glauber(**settings, events=5, output="again.parquet")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"energy": 50}, "too slowly.*--sigma-nn"),
        ({"energy": None}, "--energy MEV_PER_U, or else --sqrt-s"),
        ({"energy": None, "sqrt_s": 1.2}, "--sqrt-s must be from 1.88"),
        ({"sigma_nn": 4.2}, "--sigma-nn must be from 5 to 500 mb"),
        ({"radius": [3, 3, 3]}, "one for each"),
        ({"projectile": "d", "radius": [3, 3]}, "with A >= 12"),
        ({"radius": 2, "hard_core": 1}, "do not fit"),
        ({"target": "11Li"}, "no shape for 11Li"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(impaqmd.InputError, match=message):
        impaqmd.glauber(**CALCIUM | change, events=5)
