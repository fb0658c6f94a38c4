"""The statistical decay, against its formulae integrated plainly, the mass table and Geant4."""

import math
from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize

from impaqmd.constants import AMU, E2, HBAR
from impaqmd.errors import InputError
from impaqmd.jit import entry
from impaqmd.sim.clusters import masses
from impaqmd.sim.clusters.decay import evaporation, fission, multifragmentation
from impaqmd.sim.clusters.decay.chain import decay_all, tables, workspace
from impaqmd.sim.clusters.decay.nuclides import LEVEL_DENSITY, Nucleus
from validation import decay as validation

BINDING = masses.binding_energies()


def binding(z, a):
    return BINDING[z, a - z]


def energy(z, a, excitation, momentum):
    z, a = np.asarray(z, int), np.asarray(a, int)
    mass = masses.ground_mass.py_func(BINDING, z, a) + excitation
    return np.sqrt(mass**2 + (np.asarray(momentum) ** 2).sum(axis=0))


def channels(z, a, excitation, count=200):
    """The share of each set of products, as sorted pairs (Z, A)."""
    products, parent, _ = decay_all(z, a, np.full(count, float(excitation)))
    pairs = pd.Series(zip(products.z.tolist(), products.a.tolist(), strict=True))
    return (
        pairs.groupby(parent).agg(lambda x: tuple(sorted(x))).value_counts(normalize=True).to_dict()
    )


def entropy(z, a, excitation):
    delta = 12 / math.sqrt(a) * ((z % 2 == 0) + ((a - z) % 2 == 0))
    heat = excitation * (1 - delta / math.hypot(excitation, delta))
    return 2 * math.sqrt(LEVEL_DENSITY * a * heat)


@entry
def _emissions(tables, work, parent, entropy, channel, kinetic):
    stream = np.ones(1, np.uint64)
    evaporation.widths(tables, work, parent, entropy)
    target = np.float64(work.width[:channel].sum() + 0.5 * work.width[channel])
    for k in range(len(kinetic)):
        kinetic[k] = evaporation.emit(tables, work, stream, parent, target).kinetic


@entry
def _fissions(tables, parent, entropy, mass, kinetic):
    stream = np.ones(1, np.uint64)
    for k in range(len(kinetic)):
        split = fission.divide(tables, stream, parent)
        mass[k], kinetic[k] = split.part.a, split.kinetic
    return fission.width(tables, parent, entropy)


@entry
def _multiplicities(tables, work, parent, out):
    stream = np.ones(1, np.uint64)
    for k in range(len(out)):
        out[k] = max(multifragmentation.fragment(tables, work, stream, parent)[0], 1)


NUCLEI = st.one_of(
    st.tuples(st.integers(0, 10), st.integers(0, 12)),
    st.tuples(st.integers(0, 200), st.integers(0, 300)),
    st.integers(5, 184).flatmap(lambda z: st.tuples(st.just(z), st.integers(z, z * 8 // 5))),
).filter(any)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(NUCLEI, st.floats(0, 1) | st.floats(0, 30), st.floats(0, 1), st.floats(0, 1000))
@example((200, 300), 30.0, 1.0, 0.0)
@example((184, 292), 0.0, 0.0, 0.0)
@example((0, 7), 0.0, 0.0, 100.0)
@example((200, 0), 1.0, 0.0, 0.0)
def test_a_decay_conserves_all_and_leaves_nothing_unbound(nucleus, heat, turning, speed):
    z, a, count = nucleus[0], sum(nucleus), 4
    momentum = np.array([0.6, 0.0, -0.8]) * speed * a
    products, parent, photons = decay_all(z, a, np.full(count, heat * a), turning * a, momentum)
    assert (np.bincount(parent, products.z) == z).all()
    assert (np.bincount(parent, products.a) == a).all()
    for axis in range(3):
        assert np.bincount(parent, products.momentum[axis]) == pytest.approx(
            momentum[axis], abs=1e-6
        )
    after = np.bincount(parent, energy(products.z, products.a, 0, products.momentum)) + photons
    assert after == pytest.approx(energy(z, a, heat * a, momentum), abs=1e-6)
    for z, a in set(zip(products.z.tolist(), products.a.tolist(), strict=True)):
        assert np.isfinite(masses.measured_binding()[z, a - z])
        for dz, da in [(0, 1), (1, 1), (0, 2), (2, 2), *[(2, 4)] * (z < 50)]:
            if dz <= z and da - dz <= a - z and da < a:
                assert binding(z, a) > binding(z - dz, a - da) + binding(dz, da)


@pytest.mark.parametrize(("z", "a", "excitation"), [(6, 12, 40), (54, 136, 200), (92, 238, 1400)])
def test_photons_of_ordinary_nuclei_take_a_little_energy_and_lend_none(z, a, excitation):
    photons = decay_all(z, a, np.full(500, float(excitation))).photons
    assert photons.min() > -1e-6
    assert 0 < photons.mean() < 0.1 * excitation


@pytest.mark.parametrize(
    ("z", "a", "excitation"),
    [(0, 1, 0), (2, 4, 19.7), (6, 12, 7.3), (8, 16, 7.1), (8, 20, 7.5), (79, 197, 5), (92, 238, 2)],
)
def test_a_nucleus_under_its_threshold_or_its_barrier_survives(z, a, excitation):
    assert channels(z, a, excitation) == {((z, a),): 1}
    assert decay_all(z, a, excitation).photons == pytest.approx(excitation)


NEUTRON, PROTON, ALPHA = (0, 1), (1, 1), (2, 4)


@pytest.mark.parametrize(
    ("z", "a", "excitation", "products"),
    [
        (0, 2, 0, (NEUTRON, NEUTRON)),
        (2, 2, 0, (PROTON, PROTON)),
        (1, 4, 0, (NEUTRON, (1, 3))),
        (2, 5, 0, (NEUTRON, ALPHA)),
        (3, 5, 0, (PROTON, ALPHA)),
        (4, 6, 0, (PROTON, PROTON, ALPHA)),
        (4, 8, 0, (ALPHA, ALPHA)),
        (5, 9, 0, (PROTON, ALPHA, ALPHA)),
        (3, 6, 2.186, ((1, 2), ALPHA)),
        (6, 12, 7.654, (ALPHA, ALPHA, ALPHA)),
        (8, 20, 7.7, (NEUTRON, (8, 19))),
        (82, 208, 7.6, (NEUTRON, (82, 207))),
    ],
)
def test_known_unbound_states_decay_as_they_do_in_nature(z, a, excitation, products):
    assert channels(z, a, excitation).get(products, 0) > 0.9


@pytest.mark.parametrize("excitation", [20.0, 200.0])
@pytest.mark.parametrize(("channel", "z", "a"), [(0, 0, 1), (1, 1, 1), (5, 2, 4)])
def test_widths_and_spectra_are_those_of_weisskopfs_integral(channel, z, a, excitation):
    z_d, a_d = 52 - z, 116 - a  # the daughter of 116Te
    root = a_d ** (1 / 3)
    g, radius, c, beta, barrier = {
        0: (2, 1.5 * root, 0.76 + 2.2 / root, (2.12 / root**2 - 0.05) / (0.76 + 2.2 / root), 0),
        1: (2, 1.5 * root, 1.1475, 0, 0.7715 * z_d * E2 / (1.45 * root + 1.0)),
        5: (1, 1.5 * (root + 4 ** (1 / 3)), 1.08, 0, 0.97 * 2 * z_d * E2 / (1.45 * root + 2.3)),
    }[channel]
    heat = excitation - binding(52, 116) + binding(z_d, a_d) + binding(z, a) - barrier
    s, s_d = entropy(52, 116, excitation), entropy(z_d, a_d, heat)
    x = np.linspace(0, heat, 100_001)
    rate = g * AMU * a * a_d / 116 * radius**2 * c * (x + beta) / (math.pi * HBAR**2)
    rate *= np.exp(s_d * np.sqrt(1 - x / heat) - s)

    work, kinetic = workspace(), np.empty(40_000)
    _emissions(tables(12.0), work, Nucleus(52, 116, excitation, 0.0), s, channel, kinetic)
    assert work["width"][channel] == pytest.approx(integrate.trapezoid(rate, x), rel=1e-3)
    mean = np.average(x, weights=rate)  # about twice the temperature
    assert kinetic.mean() - barrier == pytest.approx(mean, rel=0.015)  # four standard errors
    assert kinetic.var() == pytest.approx(np.average((x - mean) ** 2, weights=rate), rel=0.05)


@pytest.mark.parametrize(
    ("z", "a", "viola", "barrier"), [(79, 197, 134.8, 18.2), (92, 238, 169.7, 7)]
)
def test_hot_fission_has_violas_energy_and_bohr_and_wheelers_width(z, a, viola, barrier):
    mass, kinetic, s = np.empty(4000), np.empty(4000), entropy(z, a, 150)
    width = _fissions(tables(12.0), Nucleus(z, a, 150.0, 0.0), s, mass, kinetic)
    assert mass.mean() == pytest.approx(a / 2, abs=1)
    assert kinetic.mean() == pytest.approx(viola, rel=0.035)  # unequal parts repel a little less
    heat, c = 150 - barrier, math.sqrt(fission.SADDLE_DENSITY) * entropy(z, a, 150 - barrier)
    states = integrate.quad(lambda u: math.exp(c * math.sqrt(u / heat) - s), 0, heat)[0]
    assert width == pytest.approx(states / (2 * math.pi), rel=0.02)  # the barriers are rounded


def test_cool_uranium_splits_unequally():
    products = decay_all(92, 236, np.full(1000, 6.5)).products
    heavy = products.a[(products.a > 118) & (products.a < 200)]
    assert 135 < heavy.mean() < 141  # measured: 138.6, after neutrons
    assert (heavy < 122).mean() < 0.03


def test_spin_takes_heat_from_neutrons_and_brings_fission():
    def outcome(spin):
        products, parent, photons = decay_all(68, 158, np.full(500, 100.0), spin)
        fissions = np.bincount(parent, products.a > 30) > 1
        return (products.z == 0).sum() / 500, photons.mean(), fissions.mean()

    still, turning, fast = outcome(0), outcome(50), outcome(85)
    assert turning[0] < still[0] - 0.5
    assert turning[1] > still[1] + 5  # the cascade down the yrast line
    assert still[2] < 0.01 < 0.5 < fast[2]  # a drop of this mass loses its barrier near 85 hbar


def test_break_up_follows_fermis_weights():
    # These are all the partitions that are open to 7Li at 16 MeV. Two neutrons count half.
    def weight(parts, g, level=0.0):
        n, charges = len(parts), 9 / 7 ** (1 / 3) - sum(z * z / a ** (1 / 3) for z, a in parts)
        k = 16 - level - binding(3, 7) + sum(binding(*part) for part in parts)
        k -= 0.6 * E2 / 1.3 / 3 ** (1 / 3) * charges
        cell = 2 * 4 / 3 * math.pi * 1.3**3 * 7 / (2 * math.pi * HBAR) ** 3
        mass = math.prod(AMU * a for _, a in parts) / (7 * AMU)
        space = (2 * math.pi) ** (1.5 * (n - 1)) * k ** (1.5 * n - 2.5) / math.gamma(1.5 * (n - 1))
        return g * cell ** (n - 1) * mass**1.5 * space

    spins = {((1, 3), ALPHA): 2, (NEUTRON, (3, 6)): 6, (PROTON, (2, 6)): 2}
    spins |= {(NEUTRON, (1, 2), ALPHA): 6, (NEUTRON, NEUTRON, PROTON, ALPHA): 8 / 2}
    weights = {parts: weight(parts, g) for parts, g in spins.items()}
    weights[NEUTRON, (3, 6)] += weight((NEUTRON, (3, 6)), 2, 3.563)
    # The resonances of 6Li, and 5He and 5Li, fall apart afterwards.
    resonant = weight((NEUTRON, (3, 6)), 14, 2.186) + weight((NEUTRON, (3, 6)), 10, 4.31)
    weights[NEUTRON, (1, 2), ALPHA] += resonant + weight(((1, 2), (2, 5)), 12)
    weights[NEUTRON, NEUTRON, PROTON, ALPHA] += weight((NEUTRON, PROTON, (2, 5)), 16)
    weights[NEUTRON, NEUTRON, PROTON, ALPHA] += weight((NEUTRON, NEUTRON, (3, 5)), 16 / 2)
    shares = {parts: w / sum(weights.values()) for parts, w in weights.items()}
    assert channels(3, 7, 16, 20_000) == pytest.approx(shares, abs=0.012)  # 3.5 standard errors


def test_multifragmentation_gives_each_partition_its_entropy():
    z_0, a_0, excitation = 5, 11, 118.0  # above the onset, which ends at 10.5 MeV/u
    spins = {(0, 1): 2, (1, 1): 2, (1, 2): 3, (1, 3): 2, (2, 3): 2, (2, 4): 1}
    species = [*spins, *((z, a) for a in range(5, a_0 + 1) for z in range(1, a))]

    def partitions(z, a, first=0):
        if a == 0 == z:
            yield ()
        for k, (dz, da) in enumerate(species[first:], first):
            if dz <= z and da - dz <= a - z:
                yield from (((dz, da), *rest) for rest in partitions(z - dz, a - da, k))

    def coulomb(z, a):
        return 0.6 * E2 / 1.17 * z * z / (3 * a) ** (1 / 3)

    @cache
    def drop(a, t):
        """The heat and the entropy, from the free energy."""

        def free(t):
            tension = 18 * ((18**2 - t * t) / (18**2 + t * t)) ** 1.25
            return (a > 4) * (-t * t * a / 16 + (tension - 18) * a ** (2 / 3))

        s = (free(t - 1e-4) - free(t + 1e-4)) / 2e-4
        return free(t) + t * s, s

    weights = Counter()
    for parts in partitions(z_0, a_0):
        n = len(parts) - 1
        heat = excitation - binding(z_0, a_0) - coulomb(z_0, a_0)
        heat += sum(binding(*part) + coulomb(*part) for part in parts)

        def excess(t, n=n, parts=parts, heat=heat):
            return 1.5 * n * t + sum(drop(a, t)[0] for _, a in parts) - heat

        if heat > 0 and excess(14) > 0:
            t = optimize.brentq(excess, 1e-3, 14)
            cell = 2 * 4 / 3 * math.pi * 1.17**3 * a_0 * (AMU * t / (2 * math.pi * HBAR**2)) ** 1.5
            weight = math.prod(
                spins.get(p, 1) * p[1] ** 1.5 * math.exp(drop(p[1], t)[1]) for p in parts
            )
            weight /= math.prod(map(math.factorial, Counter(parts).values()))
            weights[n + 1] += weight * (cell * math.exp(1.5)) ** n
    drawn = np.empty(20_000, np.int64)
    _multiplicities(tables(12.0), workspace(), Nucleus(z_0, a_0, excitation, 0.0), drawn)
    shares = [weights[m] / weights.total() for m in range(a_0 + 1)]
    assert np.bincount(drawn, minlength=a_0 + 1) / len(drawn) == pytest.approx(shares, abs=0.012)


def test_a_central_source_gives_many_fragments_pushed_apart_by_their_charge():
    products, parent, _ = decay_all(75, 180, np.full(300, 7.0 * 180))
    # INDRA sees 6 or 7 in Xe+Sn at 50 MeV/u, from a source whose size is known only roughly.
    assert 5 < (products.z >= 3).sum() / 300 < 9
    assert 12 < pd.Series(products.z).groupby(parent).max().mean() < 18
    kinetic = (products.momentum**2).sum(axis=0) / (2 * AMU * products.a)
    assert kinetic[products.z == 6].mean() > 3 * kinetic[products.z == 0].mean()


@pytest.mark.parametrize(("z", "a"), [(18, 40), (47, 107), (54, 124)])
def test_yields_agree_with_geant4(z, a):
    peer = pd.read_csv(validation.GEANT4).query("z == @z and a == @a and excitation >= 2 * a")
    assert len(peer) == 2
    for row in peer.itertuples():
        ours = validation.yields(z, a, row.excitation, 3000)
        for name in validation.COMPARED:
            assert ours[name] == pytest.approx(getattr(row, name), rel=0.25)


def test_a_decay_does_not_depend_on_those_before_it():
    first, second = (
        decay_all([z, 60], [a, 150], [8.0 * a, 900.0]) for z, a in ((6, 12), (92, 238))
    )
    mine = [decays.products.momentum[:, decays.parent == 1] for decays in (first, second)]
    assert np.array_equal(*mine)


@pytest.mark.parametrize(
    "nucleus", [(7, 6, 1), (0, 0, 1), (201, 400, 1), (6.5, 12, 1), (6, 12, -1), (6, 12, math.nan)]
)
def test_impossible_nuclei_are_refused(nucleus):
    with pytest.raises(InputError):
        decay_all(*nucleus)
