"""A result is "converged" only if its fit describes the spectrum, and the spectrum fixes b."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import impaqmd
from impaqmd.errors import FitError
from impaqmd.recon.fit.goodness import Goodness
from support.known import B_MAX, WHOLE, assert_true, events

BLIND = WHOLE | {"truth": None, "observables": "n"}


def goodness(random, total, distortion=0.0, **more):
    """Poisson contents about a falling spectrum times 1 + `distortion`, beside that spectrum."""
    expected = np.geomspace(1, 30, 60)
    expected *= total / expected.sum()
    contents = random.poisson(expected * (1 + distortion)).astype(float)
    return Goodness(
        contents=contents, expected=expected, precision=np.ones(60), parameters=0, **more
    )


@pytest.mark.parametrize("total", [1e3, 1e4, 1e7])
def test_chance_alone_is_no_misfit(total):
    random = np.random.default_rng(0)
    fits = [goodness(random, total) for _ in range(1000)]
    assert sum(bool(fit.misfit) for fit in fits) <= 3
    assert np.mean([fit.chi2_reduced for fit in fits]) == pytest.approx(1, abs=0.1)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.floats(0.005, 0.2), st.floats(2, 5))
def test_the_residual_is_the_size_of_a_smooth_distortion(size, period):
    wave = size * np.sqrt(2) * np.sin(np.arange(60) / period)
    fit = goodness(np.random.default_rng(1), 1e8, wave)
    assert fit.residual == pytest.approx(size, rel=0.15)
    if not 0.035 < size < 0.055:
        assert bool(fit.misfit) == (size > 0.04)


def test_a_comb_is_a_misfit_unless_rounding_explains_it():
    random, comb = np.random.default_rng(2), 0.2 * (-1) ** np.arange(60)
    assert goodness(random, 1e6, comb).misfit == "off by 20% a bin"
    assert not goodness(random, 1e6, comb, slack=3e4).misfit


def test_a_count_whose_even_values_are_commoner_is_reconstructed():
    table = events(knee=40, fano=0.8, shape="count")
    even = np.random.default_rng(3).choice([-1, 1], len(table)) * (table.n % 2)
    table["n"] += even * (table.index % 4 == 0)
    result = impaqmd.reconstruct(table, observables="n", **WHOLE)
    assert result.residual > 0.15
    assert_true(result, mean=0.15, width=0.2)


def wavy(n, random):
    """A detector whose efficiency wavers by 6% with the signal."""
    return n[random.random(len(n)) < (1 + 0.085 * np.sin(n / 4)) / 1.085]


def mismeasured(n, random, rate, size):
    """Each track has a small chance, the `rate`, to add a false signal of this mean `size`."""
    return n + size * random.gamma(random.poisson(rate * n) + 1e-12)


BAD_SPECTRA = {
    "exponential": ("no knee", lambda n, r: r.exponential(50, len(n))),
    "wide": ("no knee", lambda n, r: events(30_000, knee=30, fano=20).n),
    "lognormal": ("no knee|no fit describes", lambda n, r: r.lognormal(3, 1, 30_000)),
    "central": ("central selection|no knee", lambda n, r: events(300_000).query("b < 3.5").n),
    "gaussian": ("central selection|no knee", lambda n, r: r.normal(100, 10, len(n))),
    "overflow": ("ends abruptly", lambda n, r: np.minimum(np.rint(n), 150)),
    "cut_off": ("ends abruptly", lambda n, r: n[n < 150]),
    "six_bins": ("too few bins", lambda n, r: np.histogram(n, 6)),
    "wavy": ("no fit describes .* [56]% a bin", wavy),
    "long_tail": ("not that of pile-up", lambda n, r: mismeasured(n, r, 2e-4, 120)),
    "short_tail": ("not that of pile-up", lambda n, r: mismeasured(n, r, 1.5e-3, 40)),
    "faint_tail": ("not that of pile-up", lambda n, r: mismeasured(n, r, 4e-4, 50)),
    "false_peak": (None, lambda n, r: np.append(n, r.normal(120, 2, 20_000))),  # Any cause.
}


@pytest.mark.parametrize("name", BAD_SPECTRA)
def test_a_spectrum_that_cannot_fix_b_is_refused(name):
    cause, make = BAD_SPECTRA[name]
    data = make(events(200_000).n.to_numpy(), np.random.default_rng(6))
    with pytest.raises(FitError, match=cause):
        impaqmd.reconstruct(data, **BLIND)


@pytest.mark.parametrize("seed", range(3))
def test_bins_much_wider_than_the_kernel_are_refused_or_harmless(seed):
    table = events(knee=2000, fano=1, seed=seed)
    binned = np.histogram(table.n, np.linspace(0, 2240, 15))
    try:
        result = impaqmd.reconstruct(binned, cuts=[1600, 800], **BLIND)
    except FitError as error:
        assert "too coarse" in str(error)
    else:
        assert result.classes[0].b_mean == pytest.approx(table.b[table.n > 1600].mean(), abs=0.1)


def test_a_low_threshold_with_its_cross_section_alone_shows_no_second_knee():
    """The plateau of 40Ca+40Ca at 50 MeV/u rises a little to the grazing collisions' peak."""
    counts = [115, 445, 778, 950, 1042, 1147, 1116, 1070, 959, 963, 993, 940, 950, 998, 1005, 1016]
    counts += [1087, 1085, 1026, 825, 634, 441, 231, 107, 51, 19, 7]
    spectrum = np.array(counts), np.arange(28)
    told = {"threshold": 3, "sigma_above": 2400, "energy": 50}
    alone, whole = (
        impaqmd.reconstruct(spectrum, cuts=[17, 13], sigma=sigma, **told).table().b_mean[:2]
        for sigma in (None, 2570)
    )
    np.testing.assert_allclose(alone, whole, atol=0.15)


def test_a_low_threshold_with_its_cross_section_alone_has_its_grazing_peak_pooled():
    """Generated 40Ca+40Ca at 50 MeV/u. No smooth kernel describes it down to the threshold."""
    counts = [1610, 3688, 4224, 4270, 3783, 3442, 3040, 2938, 2824, 2755, 2606, 2524, 2413, 2237]
    counts += [2298, 2318, 2297, 2194, 2029, 1686, 1429, 1183, 940, 651, 378, 161, 65, 15, 1, 1]
    spectrum = np.array(counts), np.arange(1.5, 32)
    told = {"threshold": 3, "sigma_above": 3005, "energy": 50, "cuts": [20, 15, 10]}
    alone, whole = (impaqmd.reconstruct(spectrum, sigma=x, **told) for x in (None, 3088))
    np.testing.assert_allclose(alone.table().b_mean[:3], whole.table().b_mean[:3], atol=0.15)


def test_two_gains_are_refused_with_a_cross_section_alone():
    n = events(30_000, seed=27).n * np.random.default_rng(4).choice([0.55, 1], 30_000)
    with pytest.raises(FitError, match="second knee"):
        impaqmd.reconstruct({"n": n}, threshold=30, sigma_above=2400)


def test_an_upper_limit_must_leave_the_knee(table):
    with pytest.raises(FitError, match="cuts off the knee"):
        impaqmd.reconstruct(table, upper=202, **BLIND)


@pytest.mark.parametrize("share", [0.02, 0.1])
def test_true_pile_up_is_no_false_tail(share):
    table, random = events(500_000), np.random.default_rng(4)
    second = random.permutation(table.n) * (random.random(len(table)) < share)
    result = impaqmd.reconstruct(table.n + second, cuts=[150, 80], **BLIND)
    assert result.pile_up == pytest.approx(share, rel=0.15)
    assert result.classes[0].b_mean == pytest.approx(table.b[table.n >= 150].mean(), abs=0.06)


def test_a_first_bin_that_starts_at_0_is_not_called_empty():
    n = np.random.default_rng(5).poisson(370 * np.exp(-4.5 * np.linspace(0, 1, 50_000)))

    def notes(width):
        counts, edges = np.histogram(n if width > 1 else n // 4, np.arange(0, 620, width))
        data = {"n_low": edges[:-1], "n_high": edges[1:], "counts": counts}
        return " ".join(impaqmd.reconstruct(data, complete=True, b_max=B_MAX).notes)

    assert "are empty" in notes(1)
    assert "are empty" not in notes(20)
