"""What leaves a collision: whole nuclei after a miss, balanced energy, clusters and fragments."""

import numpy as np
import periodictable
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from impaqmd import FORCES, Beam, Generator, Model
from impaqmd.jit import entry
from impaqmd.sim.base.lanes import get, put
from impaqmd.sim.clusters import final_state, primaries
from impaqmd.sim.clusters.masses import binding_energies

U = 931.494
UNBOUND = {(0, 2), (2, 2), (1, 4), (2, 5), (3, 5), (4, 6), (4, 8), (5, 9)}


def mass(z, a):
    """Straight from the table, which fails for a nucleus that it does not know."""
    return U * (periodictable.elements[int(z)][int(a)] if z else periodictable.elements.n).mass


def sums(fragments, values):
    return np.add.reduceat(np.asarray(values, float), fragments.offsets[:-1])


def total_energy(beam):
    projectile, target = (mass(n.z, n.a) for n in (beam.projectile, beam.target))
    return np.sqrt((projectile + target) ** 2 + 2 * target * beam.energy * beam.projectile.a)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    projectile=st.sampled_from(["12C", "20O", "27Al", "48Ca", "238U"]),
    target=st.sampled_from(["12C", "17F", "58Ni", "238U"]),
    energy=st.sampled_from([20, 35]) | st.floats(20, 500),
    b=st.none() | st.floats(0, 16),
    clusters=st.sampled_from(["coalescence", "coalescence", "mst"]),
    force=st.sampled_from(["stiff", "optical"]),
    seed=st.integers(0, 2**63 - 1),
)
def test_every_event_balances_and_holds_only_bound_nuclei(
    projectile, target, energy, b, clusters, force, seed
):
    beam = Beam.named(projectile, target, energy)
    made = Generator(beam, Model(force=force, clusters=clusters), seed).history(range(16), b)
    found = made.fragments
    assert (sums(found, found.a) == beam.projectile.a + beam.target.a).all()
    assert (sums(found, found.z) == beam.projectile.z + beam.target.z).all()
    np.testing.assert_allclose(sums(found, found.momentum), 0, atol=1e-6)
    nuclides = list(zip(found.z.tolist(), found.a.tolist(), strict=True))
    assert not UNBOUND & set(nuclides) and all(z or a == 1 for z, a in nuclides)
    energies = np.hypot([mass(*x) for x in nuclides], np.linalg.norm(found.momentum, axis=1))
    np.testing.assert_allclose(sums(found, energies) + made.photons, total_energy(beam), atol=0.01)


@pytest.mark.parametrize(("name", "energy"), [("12C", 95), ("112Sn", 50), ("197Au", 400)])
def test_the_transport_leaves_little_for_the_balance_to_close(name, energy):
    scale = Generator(Beam.named(name, name, energy), Model(), 1).history(range(100)).energy_scale
    assert np.median(scale) == pytest.approx(1, abs=0.01)
    assert np.quantile(np.abs(scale - 1), 0.9) < 0.06


@pytest.mark.parametrize("name", ["12C", "40Ar", "136Xe", "238U"])
@pytest.mark.parametrize("force", ["stiff", "optical"])
def test_nuclei_that_miss_leave_whole_on_rutherfords_orbit(name, force):
    beam = Beam.named(name, "27Al", 30)
    made = Generator(beam, Model(force=force), 1).history(range(32), 40)
    assert made.fragments.a.tolist() == [beam.projectile.a, 27] * 32
    assert not made.photons.any()
    px, _, pz = made.fragments.momentum[0]
    reduced = 30 * beam.projectile.a * 27 / (beam.projectile.a + 27)
    tangent = beam.projectile.z * 13 * 1.44 / (2 * reduced * 40)
    assert np.arctan2(px, pz) == pytest.approx(2 * np.arctan(tangent), rel=1e-3)


def test_nuclei_that_graze_stay_whole_although_their_nucleons_move():
    """Here the whole transport runs, and the bare nuclei would lose nucleons."""
    beam = Beam.named("136Xe", "12C", 168)
    b = beam.widest_b(FORCES["stiff"].spread) - 0.5
    made = Generator(beam, Model(), 2).history(range(200), b, [0, 1000])
    assert (np.diff(made.fragments.offsets) == 2).mean() > 0.97
    xenon = made.p[:, 0, :54]
    assert xenon.std(axis=1).mean() > 90  # A Fermi gas has 100 to 115 MeV/c on each axis.
    bare = Generator(beam, Model(clusters="mst", decay="none"), 2).fragments(range(200), b)
    assert (np.diff(bare.offsets) == 2).mean() < 0.5


def test_watching_an_event_does_not_change_it():
    generator = Generator(Beam.named("16O", "27Al", 100), Model(), 3)
    b = np.linspace(4, 11, 100)
    plain, watched = generator.fragments(range(100), b), generator.history(range(100), b, [30])
    for ours, theirs in zip(plain, watched.fragments, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_without_decay_the_excitation_closes_the_books():
    beam = Beam.named("40Ca", "58Ni", 60)
    made = Generator(beam, Model(decay="none"), 4).history(range(50))
    found, neutrons = made.fragments, made.fragments.a - made.fragments.z
    ground = found.z * mass(1, 1) + neutrons * mass(0, 1) - binding_energies()[found.z, neutrons]
    energies = np.hypot(ground + made.excitation, np.linalg.norm(found.momentum, axis=1))
    np.testing.assert_allclose(sums(found, energies), total_energy(beam), atol=0.01)
    light, heavy = found.a <= 4, found.a > 20
    assert not made.excitation[light].any() and not made.spin[light].any()
    assert 0.5 < np.mean(made.excitation[heavy] / found.a[heavy]) < 4
    assert 3 < made.spin[heavy].mean() < 60


@pytest.mark.parametrize("force", ["stiff", "iq2"])
def test_a_new_nucleus_has_neither_excitation_nor_spin(force):
    model = Model(force=force, clusters="mst", cluster_radius=5, decay="none", time=1)
    made = Generator(Beam.named("112Sn", "112Sn", 20), model, 5).history(range(20), 40)
    whole = made.fragments.a == 112
    assert whole.sum() > 30
    # One step of 1 fm/c moves its energy by a little.
    assert made.excitation[whole].mean() / 112 < 0.03 and made.spin[whole].max() < 1


@pytest.mark.parametrize("force", ["stiff", "optical"])
def test_central_xenon_on_tin_breaks_into_many_fragments(force):
    """INDRA sees six or seven with Z >= 3, and no evaporation residue."""
    generator = Generator(Beam.named("129Xe", "119Sn", 50), Model(force=force), 6)
    found = generator.fragments(range(64), 1.5)
    assert 5 < sums(found, (found.z >= 3) & (found.z <= 20)).mean() < 9
    assert np.maximum.reduceat(found.z, found.offsets[:-1]).mean() < 25


@pytest.mark.parametrize("force", ["stiff", "optical"])
def test_the_two_residues_of_a_symmetric_system_are_alike(force):
    generator = Generator(Beam.named("58Ni", "58Ni", 40), Model(force=force, decay="none"), 8)
    made = generator.history(range(600), 9)
    residue, side = made.fragments.a > 30, np.sign(made.fragments.momentum[:, 2])
    for values in (made.fragments.a, made.excitation):
        forward_excess = sums(made.fragments, residue * side * values)
        assert abs(forward_excess.mean()) < 3.5 * forward_excess.std() / 600**0.5


@entry
def _cluster(found, rules, binding, rows, now):
    """Rows are A, Z, internal energy, tag, time of the last collision or mixing, r and p."""
    found.count = 0
    for k in range(rows.shape[1]):
        a, z = int(rows[0, k]), int(rows[1, k])
        row = primaries.add(found, a, z, get(rows[5:8], k), get(rows[8:], k), rows[2, k])
        put(found.tag, row, rows[3, k])
        put(found.freed, row, rows[4, k])
        put(found.mixing, row, rows[4, k])
    final_state.give_back(found, rules, binding)
    final_state.coalesce(found, rules, now)
    final_state.close_gaps(found)


def clustered(*rows):
    beam, found = Beam.named("40Ca", "40Ca", 100), primaries.allocate(False)
    rules = final_state.rules(beam, Model(force="stiff").resolved(beam))
    _cluster(found, rules, binding_energies(), np.array(rows, float).T.copy(), 100.0)
    return sorted(zip(*(found[x][: found["count"]].astype(int) for x in "za"), strict=True))


def nucleon(z, p, freed=20, tag=1):
    """It left the origin at 20 fm/c."""
    return (1, z, 0, tag, freed, *(80 * np.array(p) / np.hypot(938.9, np.linalg.norm(p))), *p)


@pytest.mark.parametrize(
    ("nucleons", "expected"),
    [
        ([(1, (500, 0, 0)), (0, (500, 150, 0))], [(1, 2)]),  # 11 fm apart by now
        ([(1, (500, 0, 0)), (0, (500, 150, 0), 90)], [(0, 1), (1, 1)]),  # It scattered since.
        ([(1, (500, 0, 0)), (0, (500, 260, 0))], [(0, 1), (1, 1)]),
        ([(0, (500, 0, 0)), (0, (500, 10, 0))], [(0, 1), (0, 1)]),
        ([(z, (500, 40 * k, 0)) for k, z in enumerate((1, 0, 0, 0))], [(0, 1), (1, 3)]),
        ([(z, (500, 40 * k, 0)) for k, z in enumerate((1, 0, 1, 0, 1))], [(1, 1), (2, 4)]),
    ],
)
def test_nucleons_coalesce_where_they_last_met(nucleons, expected):
    assert clustered(*(nucleon(*x) for x in nucleons)) == expected


@pytest.mark.parametrize(
    ("excitation", "mixing", "tag", "momentum", "taken"),
    [
        (-5, 0, 1, 100, True),
        (10, 0, -1, 100, True),
        (10, 0, 1, 100, False),
        (150, 0, -1, 100, False),
        (150, 1, 1, 100, True),
        (300, 1, 1, 100, False),
        (-5, 0, -1, 400, False),
    ],
)
def test_a_cool_fragment_takes_back_what_it_lost_untouched(
    excitation, mixing, tag, momentum, taken
):
    calcium = (40, 20, excitation - binding_energies()[20, 20], 0, mixing, *np.zeros(6))
    found = clustered(calcium, nucleon(0, (momentum, 0, 0), tag=tag))
    assert found == ([(20, 41)] if taken else [(0, 1), (20, 40)])


@pytest.mark.parametrize(
    ("excitation", "momentum", "taken"),
    [(1, 40, True), (1, 120, False), (-1, 120, True), (-1, 260, False)],
)
def test_a_spectator_takes_back_a_piece_that_drifted_off_or_that_it_sank_for(
    excitation, momentum, taken
):
    tin = (100, 44, excitation - binding_energies()[44, 56], 0, 0, *np.zeros(6))
    carbon = (12, 6, -binding_energies()[6, 6], 0, 0, 20, 0, 0, 12 * momentum, 0, 0)
    assert clustered(tin, carbon) == ([(50, 112)] if taken else [(6, 12), (44, 100)])


def test_grazing_collisions_at_low_energy_seldom_break_a_heavy_nucleus():
    beam = Beam.named("112Sn", "112Sn", 50)
    found = Generator(beam, Model(), 7).fragments(range(96), 13.0)
    assert sums(found, found.z >= 3).mean() < 2.25


def test_only_our_own_forces_bring_their_own_cross_sections():
    beam = Beam.named("12C", "12C", 100)
    found = {name: Model(force=name).resolved(beam).cross_section for name in FORCES}
    assert found == dict.fromkeys(FORCES, "reduced") | {"stiff": "fu3fp1", "optical": "fitted"}
