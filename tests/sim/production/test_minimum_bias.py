"""Minimum bias gives reactions alone, and their cross-section."""

import numpy as np
import pytest
from scipy import stats

import impaqmd

CARBON = {"projectile": "12C", "target": "12C", "energy": 98.8, "fragments": True}


def changed(events):
    return np.array(
        [
            (len(a), a[0]) != (2, 12) or z[0] != 6
            for a, z in zip(events.fragment_a, events.fragment_z, strict=True)
        ]
    )


@pytest.fixture(scope="module")
def reactions():
    return impaqmd.simulate(**CARBON, events=5000, seed=1)


def test_it_is_the_reactions_among_all_passes_of_a_wide_disc(reactions):
    passes = impaqmd.simulate(**CARBON, events=25_000, seed=2, b_range=(0, 13))
    reacted, geometry = changed(passes), reactions.attrs["impaqmd"]["geometry"]
    assert len(reactions) == 5000 and changed(reactions).all()
    assert "sigma" not in passes.attrs["impaqmd"]["geometry"]
    # Each has a statistical error of 1.2%.
    assert geometry["sigma"] == pytest.approx(10 * np.pi * 13**2 * reacted.mean(), rel=0.06)
    assert geometry["b_max"] == pytest.approx(np.sqrt(geometry["sigma"] / (10 * np.pi)))
    assert stats.ks_2samp(reactions.b, passes.b[reacted]).pvalue > 1e-3


def test_b_fades_out_well_before_its_limit(reactions):
    geometry = reactions.attrs["impaqmd"]["geometry"]
    assert 0.05 < (reactions.b > geometry["b_max"]).mean() < 0.25
    assert (reactions.b > geometry["b_limit"] - 0.5).mean() < 0.002


@pytest.mark.parametrize(("name", "energy", "kox"), [("12C", 300, 873), ("112Sn", 120, 5749)])
def test_the_cross_section_is_near_koxs_formula(name, energy, kox):
    events = impaqmd.simulate(projectile=name, target=name, energy=energy, events=1000, seed=3)
    assert events.attrs["impaqmd"]["geometry"]["sigma"] == pytest.approx(kox, rel=0.15)


def test_a_trigger_and_merging_leave_the_cross_section_alone(tmp_path):
    whole = impaqmd.simulate(**CARBON, events=300, seed=4).attrs["impaqmd"]["geometry"]
    detector = {"arrays": [{"theta": [3, 170]}], "trigger": {"multiplicity": 6}}
    run = CARBON | {"seed": 4, "acceptance": detector}
    parts = [
        impaqmd.simulate(**run, first_event=first, events=count, output=tmp_path / f"{first}")
        for first, count in [(0, 7), (7, 293)]
    ]
    merged = impaqmd.read_events(impaqmd.merge(parts, tmp_path / "merged"))
    assert len(merged) < 300 and merged.attrs["impaqmd"]["geometry"] == whole


def test_a_transport_too_short_for_any_reaction_is_refused():
    with pytest.raises(impaqmd.InputError, match="--time of at least"):
        impaqmd.simulate(**CARBON, events=1, seed=1, time=1, cross_section=0, cluster_radius=4.5)


def test_hot_fragments_are_stored_with_their_excitation_and_spin(reactions):
    hot = impaqmd.simulate(**CARBON, events=50, seed=1, decay="none")
    for event in hot.itertuples():
        assert len(event.fragment_excitation) == len(event.fragment_spin) == len(event.fragment_a)
    assert hot.attrs["impaqmd"]["units"]["fragment_spin"] == "hbar"
    assert "fragment_spin" not in reactions and "photon_energy" not in hot
    assert "fragment_spin" not in impaqmd.observe(hot)
