import json
import math

import numpy as np
import pandas as pd
import pytest

import impaqmd
from impaqmd.cli import main
from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.nuclide import Nuclide
from impaqmd.sim.base.particles import EventBatch, Particles
from impaqmd.sim.detector.acceptance import Array, Detector
from impaqmd.sim.detector.apparatus import Apparatus, observe_batch
from impaqmd.sim.setup.beam import Beam
from support.places import ROOT

EXAMPLE = ROOT / "examples" / "detector.toml"
BEAM = Beam(Nuclide(20, 40), Nuclide(50, 124), 100)
OLD = {
    "arrays": [
        {"theta": [5, 60], "phi": [-40, 200], "efficiency": 0.7, "thresholds": {1: 3, 3: 5}},
        {"theta": [40, 150], "efficiency": 0.9, "charge": [1, 4]},
    ]
}
RUN = {"projectile": "40Ca", "target": "40Ca", "energy": 80, "events": 150, "seed": 4}


def share_seen(array, theta, energy, a=4, z=2, events=4000):
    """Of events with one fragment at this angle and MeV/u in the laboratory, always at phi = 0."""
    e = a * (MASS + energy)
    p, y = math.sqrt(e**2 - (a * MASS) ** 2), BEAM.cm_rapidity
    pt, pz = p * math.sin(math.radians(theta)), p * math.cos(math.radians(theta))
    momentum = np.tile([pt, 0, pz * math.cosh(y) - e * math.sinh(y)], (events, 1))
    one = Particles.of_nuclei(
        np.arange(events + 1), np.full(events, a), np.full(events, z), momentum
    )
    detector = Detector(arrays=(array,), trigger={"multiplicity": 1})
    seen = observe_batch(EventBatch.of(one), Apparatus(BEAM, detector, seed=1))
    np.testing.assert_array_equal(seen.recorded, seen.columns["multiplicity"])
    return seen.recorded.mean()


def test_angles_and_thresholds_are_those_of_the_laboratory():
    array = Array(theta=(10, 40), thresholds={"1": 2, "3": 8}, charge=(1, 6))
    assert [share_seen(array, theta, 30) for theta in (9.9, 10.1, 39.9, 40.1)] == [0, 1, 1, 0]
    assert [share_seen(array, 20, energy) for energy in (1.99, 2.01)] == [0, 1]
    assert [share_seen(array, 20, energy, a=12, z=6) for energy in (7.99, 8.01)] == [0, 1]
    assert share_seen(array, 20, 30, a=14, z=7) == 0


def test_efficiency_and_a_random_azimuth():
    # A third of the circle, times 0.6; 4000 events fix it to 0.006.
    assert share_seen(Array(phi=(-30, 90), efficiency=0.6), 20, 30) == pytest.approx(0.2, abs=0.02)


def test_a_detector_is_stored_by_its_content():
    detector = Detector.load(EXAMPLE)
    assert Detector.load(json.loads(json.dumps(detector.as_dict()))) == detector


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "at least one"),
        ("[arrays]", "two brackets"),
        ("[[arrays]]\ntheta = ", "line 2|end of document"),
        ("[[arrays]]\neficiency = 1", "did you mean 'efficiency'"),
        ("[[arrays]]\nefficiency = 90", "from 0 to 1"),
        ("[[arrays]]\nefficiency = nan", "finite"),
        ("[[arrays]]\ntheta = [40, 10]", "lower end first"),
        ("[[arrays]]\ntheta = 40", "theta takes 2 values"),
        ("[[arrays]]\nthresholds = { x = 2 }", "by charge"),
        ("[[arrays]]\nthresholds = [2]", "finite number"),
        ("[[arrays]]\n[trigger]\nb = 2", "unknown key 'b'"),
        ("[[arrays]]\n[trigger]\nhits = 2", "needs an array with cells"),
        ("[[arrays]]\nin_trigger = false\n[trigger]\nz_max = 2", "no array takes part"),
        ("[[arrays]]\n[[arrays]]\ncells = 0", "array 2: cells must be a whole number"),
        ("[[arrays]]\ncells = [2000, 2000]", "at most 1,000,000 cells"),
        ("[[arrays]]\ncells = 4\nabsent = [5]", "from 1 to 4"),
        ("[[arrays]]\ncells = 4\nabsent = '3, 4'", "absent must be a whole number"),
        ("[[arrays]]\nabsent = [3]", "need cells"),
        ("[[arrays]]\ncells = 4\ncell_width = 91", "to 90 degrees"),
        ("[[arrays]]\ncells = 4\nphi = [-360, 360]", "at most one turn"),
        ("[[arrays]]\nhorizontal = [1, 5]", "both horizontal and vertical"),
        ("[[arrays]]\nhorizontal = [1, 5]\nvertical = [1, 5]\ncells = 4", "must be a pair"),
        ("[[arrays]]\nhorizontal = [1, 5]\nvertical = [1, 5]\nphi = [0, 9]", "either theta"),
        ("[[arrays]]\nlike = 'ring 1'", "an earlier array"),
        ("[[arrays]]\nthresholds = { d = 2, 2H = 3 }", "twice"),
        ("[[arrays]]\nthresholds = { 1He = 2 }", "by charge or isotope"),
        ("[[arrays]]\nenergy_resolution = 2", "from 0 to 0.3"),
    ],
)
def test_bad_detectors(tmp_path, content, cause):
    (tmp_path / "d.toml").write_text(content)
    with pytest.raises(InputError, match=cause):
        Detector.load(tmp_path / "d.toml")


def test_a_misspelt_preset_is_answered_with_the_presets():
    with pytest.raises(InputError, match="one of indra, indra-fazia, microball"):
        Detector.load("indra_fazia")


def test_a_file_without_cells_gives_the_numbers_of_version_0_3():
    random = np.random.default_rng(0)
    z = random.integers(0, 8, 3000)
    a = np.maximum(2 * z, 1)
    made = Particles.of_nuclei(
        np.arange(0, 3001, 30), a, z, a[:, None] * random.normal(0, 90, (3000, 3))
    )
    columns = observe_batch(
        EventBatch.of(made), Apparatus(BEAM, Detector.load(OLD), seed=7)
    ).columns
    assert "hits" not in columns
    assert (columns["z_total"] @ np.arange(100), columns["pt_total"].sum()) == pytest.approx(
        (225296, 190.82754194672526), rel=1e-12
    )


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return impaqmd.simulate(
        **RUN, fragments=True, output=tmp_path_factory.mktemp("run") / "f.parquet"
    )


def test_observing_stored_fragments_equals_simulating_with_the_detector(stored, tmp_path):
    direct = impaqmd.simulate(**RUN, acceptance=EXAMPLE, spectrum=True)
    main(["observe", stored, "--acceptance", EXAMPLE, "--spectrum", "-o", tmp_path / "o.parquet"])
    later = impaqmd.read_events(tmp_path / "o.parquet")
    assert 0 < len(later) < RUN["events"]
    pd.testing.assert_frame_equal(later, direct, check_exact=True)
    assert later.attrs == direct.attrs


def test_fragments_in_memory_give_their_own_columns_again(stored):
    events = pd.read_parquet(stored)
    again = impaqmd.observe(events)
    pd.testing.assert_frame_equal(again, events[again.columns], check_exact=True)
    assert impaqmd.flow(stored).table().equals(impaqmd.flow(events).table())


def test_what_stored_fragments_cannot_give(stored):
    triggered = impaqmd.simulate(**RUN, fragments=True, acceptance=EXAMPLE)
    with pytest.raises(InputError, match="missed its own trigger"):
        impaqmd.observe(triggered, acceptance={"arrays": [{}]})
    with pytest.raises(InputError, match="--fragments"):
        impaqmd.observe(impaqmd.observe(triggered))
    with pytest.raises(InputError, match="the file states 80"):
        impaqmd.observe(stored, energy=90)
    with pytest.raises(InputError, match="also an input"):
        impaqmd.observe(stored, output=stored, overwrite=True)
