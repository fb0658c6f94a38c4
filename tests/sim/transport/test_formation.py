"""Light clusters that form in the transport, and what the force `optical` does to isospin."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from impaqmd import FORCES, Beam, Generator, Model
from support import plain_qmd

CALCIUM = Beam.named("40Ca", "40Ca", 80)
OPTICAL = FORCES["optical"]


def history_of(events, times=(1e3,), **settings):
    return Generator(CALCIUM, Model(force="optical", **settings), 1).history(
        range(events), 1, times
    )


def moving_together(p):
    """The groups of two or more nucleons that have one momentum."""
    labels = connected_components(np.linalg.norm(p[:, None] - p, axis=-1) < 0.01)[1]
    return [np.flatnonzero(labels == k) for k in np.flatnonzero(np.bincount(labels) > 1)]


def test_clusters_are_d_t_3he_and_4he_and_move_as_rigid_bodies():
    history, kinds = history_of(30, [70, 1e3]), set()
    for r, p in zip(history.r, history.p, strict=True):
        earlier = [group.tolist() for group in moving_together(p[0])]
        for group in moving_together(p[1]):
            kinds.add((int(np.sum(group < 40)), len(group)))
            if group.tolist() in earlier:
                np.testing.assert_allclose(np.ptp(r[1, group] - r[0, group], axis=0), 0, atol=0.01)
    assert kinds == {(1, 2), (1, 3), (2, 3), (2, 4)}


@pytest.mark.parametrize(
    "settings", [{"formation_density": 0}, {"clusters": "mst"}, {"mode": "vlasov"}]
)
def test_none_form_without_a_density_coalescence_or_collisions(settings):
    assert not any(moving_together(p) for p in history_of(10, **settings).p[:, 0])


def test_the_energy_that_clusters_freeze_is_kept_to_the_end():
    history = history_of(60, [0, 1e3], dt=0.5, dt_growth=1)
    plain = [
        plain_qmd.hamiltonian(r, p, 40, OPTICAL, OPTICAL.variance(40))
        for r, p in zip(history.r[:, 1], history.p[:, 1], strict=True)
    ]
    frozen = history.energy[:, 0] - plain
    assert frozen.mean() > 80
    assert np.abs(np.diff(history.energy)).max() < 0.05 * frozen.mean()
    np.testing.assert_allclose(history.p[:, 1].sum(axis=1), 0, atol=0.05)
    # Had the hand-over lost it, the balance would have to make up a twentieth or more.
    assert history.energy_scale.mean() == pytest.approx(1, abs=0.02)


def test_they_take_the_place_of_fast_protons():
    def fast_protons(**settings):
        fragments = history_of(800, (), **settings).fragments
        fast = np.linalg.norm(fragments.momentum, axis=1) > 250
        return np.sum(fast & (fragments.a == 1) & (fragments.z == 1))

    assert fast_protons() < 0.93 * fast_protons(formation_density=0)  # The error is 2%.


@pytest.mark.parametrize("settings", [{}, {"effective_mass": 0.65}])
def test_the_default_steps_keep_the_energy(settings):
    generator = Generator(Beam.named("112Sn", "112Sn", 120), Model(force="optical", **settings), 2)
    drift = np.diff(generator.history(range(60), times=[0, 1e3]).energy) / 224
    assert abs(drift.mean()) < 0.08 and np.quantile(abs(drift), 0.9) < 0.16


def test_a_soft_symmetry_energy_drives_out_more_fast_neutrons():
    def neutrons_per_proton(slope):
        model = Model(force="optical", symmetry_slope=slope)
        made = Generator(Beam.named("124Sn", "124Sn", 50), model, 3).fragments(range(400), 1.0)
        fast = (made.a <= 4) & (np.linalg.norm(made.momentum, axis=1) > 200 * made.a)
        return np.sum((made.a - made.z)[fast]) / np.sum(made.z[fast])

    assert neutrons_per_proton(20) > 1.05 * neutrons_per_proton(130)  # The error is 2%.
