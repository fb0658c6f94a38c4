"""Whole events: ground states, the approach, conservation laws, fragments and the steps."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.sparse.csgraph import connected_components

import impaqmd
from impaqmd import FORCES, Beam, Generator, Model
from samples import PAPERS
from support import plain_qmd
from validation import matter, nuclei

BARE = {"decay": "none", "clusters": "mst", "time": 200}
WIDE_PACKETS = {"width": 2**0.5, "width_slope": 0, "spread": 0, "step": 0}
TIN = Beam.named("112Sn", "112Sn", 120)


def multiplicities(fragments):
    return np.add.reduceat(fragments.z > 0, fragments.offsets[:-1])


@pytest.mark.parametrize(
    ("name", "binding"), [("40Ca", 8.551), ("112Sn", 8.514), ("132Sn", 8.355), ("197Au", 7.916)]
)
def test_nuclei_have_their_measured_binding_energy_and_radius(name, binding):
    found = nuclei.follow("iq2", name, 0.1)
    assert found["binding"] == pytest.approx(binding, abs=0.002)
    assert found["radius_start"] == pytest.approx(found["radius_measured"], rel=0.02)
    assert found["radius_mean"] == pytest.approx(found["radius_measured"], rel=0.05)


def test_nuclei_with_momentum_dependence_have_their_binding_energy():
    assert nuclei.follow("hm", "40Ca", 0.02)["binding"] == pytest.approx(8.551, abs=0.002)


def test_nuclei_that_miss_each_other_hold_together_without_being_frozen():
    generator = Generator(TIN, Model(**PAPERS), seed=1)
    history = generator.history(range(300), 40, [0])
    assert multiplicities(history.fragments).mean() < 3.5
    assert generator.distances(history).mean() > 15


def test_each_force_saturates_where_its_formula_does():
    found = matter.measure(0.05).set_index("force")
    published = {
        "sly4": (0.160, -15.97, 230),
        "stiff": (0.160, -16.0, 334),
        "sm": (0.160, -16.0, 200),
        "hm": (0.160, -16.0, 380),
    }
    for name, (density, energy, stiffness) in published.items():
        assert found["density_kernel"][name] == pytest.approx(density, rel=0.03)
        # Randomly placed packets fluctuate in density, which costs some tenths of an MeV.
        assert found["energy_kernel"][name] == pytest.approx(energy, abs=0.7)
        assert found["k_kernel"][name] == pytest.approx(stiffness, rel=0.05)


@pytest.mark.parametrize(("energy", "b"), [(20, 0.0), (20, 9.0), (50, 5.0), (50, 40.0)])
def test_the_nuclei_start_on_the_orbit_that_comes_from_b(energy, b):
    beam = Beam.named("40Ca", "197Au", energy)
    history = Generator(beam, Model(time=1), seed=1).history([0], b, [0])
    ours = np.isin(np.arange(237), np.r_[:20, 99:119])
    r, p = history.r[0, 0], history.p[0, 0]
    np.testing.assert_allclose([r.mean(axis=0), p.mean(axis=0)], 0, atol=1e-4)

    # Follow two point charges back to far away.
    mu, charges = plain_qmd.MASS * 40 * 197 / 237, 20 * 79 * plain_qmd.E2
    momentum = p[ours].sum(axis=0) * np.sqrt(2 * mu * energy * 40 * 197 / 237) / beam.cm_momentum
    start = np.r_[r[ours].mean(axis=0) - r[~ours].mean(axis=0), momentum]

    def motion(_, y):
        return np.r_[y[3:] / mu, charges * y[:3] / np.linalg.norm(y[:3]) ** 3]

    far = solve_ivp(motion, (0, -1e7), start, rtol=1e-10, atol=1e-10).y[:, -1]
    speed = np.linalg.norm(far[3:])
    assert speed**2 / (2 * mu) == pytest.approx(energy * 40 * 197 / 237, rel=1e-4)
    assert far[3:] / speed == pytest.approx([0, 0, 1], abs=1e-4)
    assert np.cross(far[3:], far[:3])[1] / speed == pytest.approx(b, abs=1e-3)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    projectile=st.sampled_from(["12C", "12Be", "16O", "48Ca", "58Ni", "238U"]),
    target=st.sampled_from(["12C", "17F", "27Al", "124Sn"]),
    energy=st.floats(20, 500),
    b=st.floats(0, 12),
    force=st.sampled_from(list(FORCES)),
    cross_section=st.sampled_from(["free", "reduced", "fu3fp1", 40]),
    seed=st.integers(0, 2**63 - 1),
)
def test_any_event_conserves_what_it_must(
    projectile, target, energy, b, force, cross_section, seed
):
    beam = Beam.named(projectile, target, energy)
    generator = Generator(beam, Model(force=force, cross_section=cross_section, **BARE), seed)
    history = generator.history([0], b, [0, 200])
    fragments, protons = history.fragments, beam.projectile.z + beam.target.z
    assert (fragments.a.sum(), fragments.z.sum()) == (generator.nucleons, protons)
    np.testing.assert_allclose(fragments.momentum.sum(axis=0), 0, atol=0.05)
    variance = FORCES[force].variance(beam.projectile.a, beam.target.a)
    start, end = (
        plain_qmd.hamiltonian(r, p, protons, FORCES[force], variance) / generator.nucleons
        for r, p in zip(history.r[0], history.p[0], strict=True)
    )
    # The lightest systems drift most, and these run nearly three times as long as by default.
    limit = {"optical": 1.0, "stiff": 0.6, "sm": 0.6, "hm": 0.6}.get(force, 0.2)
    assert end == pytest.approx(start, abs=limit)


@pytest.mark.parametrize(
    ("force", "energy", "events", "limit"),
    [
        ("stiff", 120, 100, 0.2),
        ("iq2", 50, 100, 0.1),
        ("iq2", 120, 100, 0.1),
        ("iq2", 400, 100, 0.1),
        ("hm", 270, 20, 0.67),
    ],
)
def test_energy_is_conserved_through_many_collisions(force, energy, events, limit):
    generator = Generator(Beam.named("112Sn", "112Sn", energy), Model(force=force, **BARE), seed=2)
    history = generator.history(range(events), np.linspace(0, 8, events), [0, 200])
    assert history.collisions[:, -1].mean() > 300
    assert np.abs(np.diff(history.energy)).max() / 224 < limit


def test_the_narrowest_packets_conserve_energy_too():
    generator = Generator(Beam.named("12C", "12C", 250), Model(force="iq1", **BARE), seed=2)
    history = generator.history(range(1000), np.linspace(0, 5, 1000), [0, 200])
    assert np.quantile(np.abs(np.diff(history.energy)), 0.99) / 24 < 0.1


@pytest.mark.parametrize(("b", "mean", "width"), [(2, 65.75, 4.60), (7, 23.89, 4.36)])
def test_the_papers_physics_gives_the_multiplicities_of_version_0_3(b, mean, width):
    multiplicity = multiplicities(Generator(TIN, Model(**PAPERS), 3).fragments(range(400), b))
    assert multiplicity.mean() == pytest.approx(mean, abs=1.0)  # four standard errors
    assert multiplicity.std() == pytest.approx(width, rel=0.15)


def test_the_default_step_agrees_with_one_four_times_smaller():
    beam = Beam.named("40Ca", "40Ca", 120)
    fine = Model(dt=Model().resolved(beam).dt / 4)
    usual, finer = (
        multiplicities(Generator(beam, model, seed=4).fragments(range(1000), 1.0)).mean()
        for model in (Model(), fine)
    )
    assert usual == pytest.approx(finer, rel=0.02)  # the statistical error is 0.5%


@pytest.mark.parametrize(
    ("options", "pp", "others"),
    [({}, 3.5, 3.5), ({"cluster_radius": 4.8}, 4.8, 4.8), ({"clusters": "iso-mst"}, 2.8, 3.8)],
)
@pytest.mark.parametrize("force", ["iq2", "sm"])
def test_fragments_are_the_connected_components(options, pp, others, force):
    history = Generator(TIN, Model(force=force, **BARE | options), seed=5).history(
        [0, 1], [2, 8], [200]
    )
    proton, found = np.arange(224) < 100, history.fragments
    for k, (r, p) in enumerate(zip(history.r[:, 0], history.p[:, 0], strict=True)):
        dr, dp = (np.linalg.norm(x[:, None] - x, axis=-1) for x in (r, p))
        links = (dr <= np.where(np.outer(proton, proton), pp, others)) & (dp <= 250)
        labels = connected_components(links)[1]
        expected = [np.bincount(labels, weights) for weights in (None, proton, *p.T)]
        rows = slice(*found.offsets[k : k + 2])
        given = [found.a[rows], found.z[rows], *found.momentum[rows].T]
        expected, given = (np.array(x)[:, np.argsort(x[2])] for x in (expected, given))
        np.testing.assert_allclose(given, expected, rtol=1e-6, atol=1e-4)


def test_an_event_depends_on_the_seed_and_its_number_alone():
    beam = Beam.named("48Ca", "27Al", 80)
    together = Generator(beam, Model(), seed=6).history([3, 4, 5], [1, 9, 2], [200])
    alone, other = (Generator(beam, Model(), seed).history([5], 2, [200]) for seed in (6, 7))
    np.testing.assert_array_equal(alone.r[0], together.r[2])
    assert np.abs(other.r - alone.r).mean() > 1


def test_the_projectile_side_is_deflected_to_positive_x_at_high_energy():
    tmep = impaqmd.Force(alpha=-209.2, beta=156.4, gamma=1.35, rho0=0.16, c_s=36, **WIDE_PACKETS)
    beam = Beam.named("197Au", "197Au", 400)
    generator = Generator(beam, Model(force=tmep, cross_section=40, **BARE | {"time": 140}), seed=8)
    slope = impaqmd.flow(generator.fragments(range(150), 7.0), beam).px_slope
    assert slope.value == pytest.approx(143, abs=2 * np.hypot(19, slope.error))


def test_a_force_that_binds_matter_but_not_a_nucleus_is_refused():
    diffuse = Model(force=impaqmd.Force(width=4))
    with pytest.raises(impaqmd.ImpaqmdError, match="cannot bind 12C"):
        Generator(Beam.named("12C", "16O", 50), diffuse, 1).fragments([0], 1.0)


@pytest.mark.parametrize("energy", [20, 120, 500])
@pytest.mark.parametrize("time", [1, 37.3, 200])
def test_the_steps_end_at_the_time_asked_for(energy, time):
    generator = Generator(Beam.named("12C", "12C", energy), Model(time=time), seed=1)
    assert generator.history([0], 1.0, [1e4]).times == pytest.approx([time])
