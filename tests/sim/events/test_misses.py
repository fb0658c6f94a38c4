"""Which nuclei have missed each other, and that no miss throws the mean field's work away."""

import numpy as np
import pytest

from impaqmd import Beam, Generator, InputError, Model
from samples import PAPERS

TRANSPARENT = [
    Model(mode="vlasov"),
    Model(mode="vlasov", decay="statistical"),
    Model(mode="vlasov", force="sm"),
    Model(cross_section="1mb"),
]


def forward_px(a, momentum):
    """The mean px of the nucleons that fly forward."""
    forward = momentum[:, 2] > 0
    return momentum[forward, 0].sum() / a[forward].sum()


def cross_section(beam, model, events):
    """In mb."""
    generator = Generator(beam, model, seed=3)
    widest = generator.model.widest_b(beam)
    return 10 * np.pi * widest**2 / generator.history(range(events)).trials.mean()


@pytest.mark.parametrize("model", [Model(), Model(force="stiff", mode="vlasov"), Model(**PAPERS)])
def test_events_at_a_given_b_react_as_often_as_the_trials_of_minimum_bias(model):
    generator = Generator(Beam.named("12C", "16O", 100), model, seed=7)
    drawn = generator.history(range(1500))
    widest = generator.model.widest_b(generator.beam)
    given = generator.history(range(4000), widest * np.sqrt(np.linspace(0, 1, 4000)))
    assert drawn.reacted.all()
    assert given.reacted.mean() == pytest.approx(1 / drawn.trials.mean(), rel=0.08)  # 3 errors
    assert given.reacted[:100].mean() > 0.9 and not given.reacted[-100:].any()


@pytest.mark.parametrize("model", TRANSPARENT)
@pytest.mark.parametrize("system", [("12C", "27Al", 500), ("40Ca", "16O", 250)])
def test_a_head_on_projectile_flies_through_and_on(model, system):
    beam = Beam.named(*system)
    fragments = Generator(beam, model, seed=1).fragments(range(64), 0.0)
    forward = fragments.a[fragments.momentum[:, 2] > 0].sum() / 64
    assert forward == pytest.approx(beam.projectile.a, abs=2.5)


@pytest.mark.parametrize("model", TRANSPARENT)
@pytest.mark.parametrize(("name", "energy", "b"), [("12C", 400, 3), ("27Al", 150, 6.5)])
def test_fragments_keep_the_flow_that_the_nucleons_have(model, name, energy, b):
    history = Generator(Beam.named(name, name, energy), model, 2).history(range(64), b, [1e4])
    nucleons = history.p.reshape(-1, 3)
    transported = forward_px(np.ones(len(nucleons)), nucleons)
    assert abs(transported) > 8
    flow = forward_px(history.fragments.a, history.fragments.momentum)
    assert flow == pytest.approx(transported, abs=2)  # Coulomb's force acts on for a while.


@pytest.mark.parametrize("b", [3.5, 5.5, 8])
def test_nuclei_that_pass_without_a_collision_leave_as_the_transport_would_take_them(b):
    beam, ours = Beam.named("12C", "12C", 400), np.r_[:6, 12:18]
    history = Generator(beam, Model(time=300), seed=4).history(range(200), b, [300])
    missed = ~history.reacted & (history.collisions[:, 0] == 0)
    fragments = history.fragments
    px = fragments.momentum[fragments.offsets[:-1], 0]
    assert missed.sum() > 10
    np.testing.assert_allclose(px[missed], history.p[missed, 0][:, ours, 0].sum(axis=1), atol=15)


def test_vlasov_reactions_are_the_limit_of_rare_collisions_and_fill_the_disc():
    beam = Beam.named("40Ca", "40Ca", 200)
    models = [Model(mode="vlasov"), Model(cross_section="0.1mb", decay="none")]
    vlasov, rare = (cross_section(beam, model, 400) for model in models)
    assert vlasov == pytest.approx(rare, rel=0.03)  # Both draw the same b and the same nuclei.
    assert vlasov == pytest.approx(10 * np.pi * beam.b_max**2, rel=0.25)
    assert Generator(beam, models[0], 5).history(range(64), np.linspace(0, 5, 64)).reacted.all()


def test_minimum_bias_reaches_as_far_as_the_field_of_the_widest_packets():
    beam = Beam.named("40Ca", "40Ca", 100)
    generator = Generator(beam, Model(mode="vlasov", force="sly4"), seed=6)
    assert generator.history(range(300)).b.max() < generator.model.widest_b(beam) - 0.3


def test_minimum_bias_is_refused_until_the_time_gives_the_right_cross_section():
    beam = Beam.named("16O", "27Al", 100)
    with pytest.raises(InputError, match=r"--time of at least \d+ fm/c") as refusal:
        cross_section(beam, Model(time=5), 1)
    least = int(str(refusal.value).split("least ")[1].split()[0])
    shortest, usual = (cross_section(beam, Model(time=time), 1000) for time in (least, None))
    assert shortest == pytest.approx(usual, rel=0.05)


def test_minimum_bias_gives_up_where_the_nuclei_never_react():
    """The soft field alone cannot give carbon the 16 MeV that free one of its nucleons."""
    with pytest.raises(InputError, match="no reaction in 2000 tries"):
        cross_section(Beam.named("12C", "12C", 500), Model(mode="vlasov", force="iq2"), 4)
