"""Data that are not one detector's one spectrum give the right result, or are refused by name."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng

import impaqmd
from impaqmd.errors import FitError, InputError
from impaqmd.recon.quality.shape import odd_shape, second_knee
from impaqmd.recon.read.data import Histogram
from impaqmd.recon.spectrum.window import choose_window
from support.known import WHOLE, assert_true, column, events

QUICK = {"observables": "n", "cuts": [50, 30], "kernel": "gamma", "degrees": (3, 0)}


def fit(data, **options):
    return impaqmd.reconstruct(data, **WHOLE | QUICK | options)


@pytest.fixture(scope="module")
def counts():
    table = events(20_000, knee=60, fano=0.6, shape="count", seed=21)
    return table.assign(n=table.n + 1, event=table.index)


def assert_same(result, other, fm=1e-9):
    np.testing.assert_allclose(column(result, "b_mean"), column(other, "b_mean"), atol=fm)


ORDINARY = {
    "sorted_by_b": lambda t: t.sort_values("b"),
    "histogram_as_events": lambda t: t.sort_values("n").drop(columns="event"),
    "ranges_of_b": lambda t: t.assign(run=t.b // 4).sort_values("run"),
    "runs": lambda t: t.assign(event=t.event % 400, run=t.event // 400),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_the_order_of_the_rows_is_no_drift(counts, name):
    result = fit(ORDINARY[name](counts))
    assert_same(result, fit(counts))
    assert result.notes == []


@pytest.mark.parametrize(("border", "prescale"), [(12, 2), (25, 2), (40, 2), (15, 10)])
def test_a_prescale_is_refused_until_it_is_undone(counts, border, prescale):
    table = counts[(counts.n >= border) | (counts.event % prescale == 0)]
    with pytest.raises(FitError, match=f"step near {border - 0.5}"):
        fit(table)
    weighted = table.assign(w=np.where(table.n < border, prescale, 1))
    assert_true(fit(weighted, weights="w"), mean=0.2, width=0.2)


@pytest.mark.parametrize("names", [["pt"], ["n", "pt"]])
def test_periods_with_different_gains_are_refused(counts, names):
    early = counts.assign(pt=counts.pt * np.where(counts.event < 12_000, 0.7, 1))
    with pytest.raises(InputError, match=r"spectrum of pt changes.* of rows"):
        fit(early, observables=names)
    runs = early.assign(run_number=1 + (early.event >= 12_000)).sample(frac=1, random_state=1)
    with pytest.raises(InputError, match=r"of run 2 and \d+% of run 1"):
        fit(runs, observables=names)


def streams(table, border):
    """The central trigger's events, and then a fifth of the others."""
    rest = table[table.n < border][::5]
    return pd.concat([table[table.n >= border].assign(w=1), rest.assign(w=5)])


@pytest.mark.parametrize("border", [8, 20, 45])
def test_trigger_streams_may_follow_each_other(counts, border):
    assert_true(fit(streams(counts, border), weights="w"), mean=0.2, width=0.2)


def test_weights_do_not_hide_a_change_of_gain(counts):
    late = counts.event >= 10_000
    table = counts.assign(pt=counts.pt * np.where(late, 0.75, 1), w=np.where(late, 3, 1))
    with pytest.raises(InputError, match="spectrum of pt changes"):
        fit(table, observables="pt", weights="w")


COMBS = {
    "over an efficiency": lambda n, random: np.rint(n / 0.87),
    "rarely a hole": lambda n, random: np.rint(n / 0.97),
    "times a gain": lambda n, random: np.floor(n * 0.9),
    "odd and even": lambda n, random: n + n % 2 * (random.random(len(n)) < 0.3),
    "single particles": lambda n, random: random.normal(n, 0.12 * n**0.5),
    "two decimals": lambda n, random: random.gamma(4 * n, 0.07).round(2),
}


@pytest.mark.parametrize("name", COMBS)
def test_a_comb_is_sound_and_moves_no_class(name):
    table = events(200_000, knee=60, fano=0.6, shape="count", seed=30)
    combed = table.assign(n=COMBS[name](table.n.to_numpy() + 1, default_rng(5)))
    assert_true(fit(combed, cuts=None, percentiles=[10, 30], degrees=None), mean=0.15, width=0.2)


@pytest.mark.parametrize("name", ["multiplicity", "M", "energy"])
def test_a_central_peak_is_sound_whatever_its_name(name):
    random = default_rng(6)
    n = 2 + random.binomial(60, 0.04 + 0.8 / (1 + (random.random(20_000) / 0.45) ** 3.5))
    result = fit({name: n}, observables=name, truth=None, cuts=[40], kernel=None, degrees=None)
    assert result.knee == pytest.approx(2 + 60 * 0.84, rel=0.1)


def test_the_peak_of_a_light_beam_that_fuses_is_sound():
    """Generated 22Ne+89Y at 43 MeV/u, whose second peak lies at a centrality of a third."""
    contents = [660, 1156, 1031, 857, 644, 586, 600, 738, 824, 1090, 1115, 1026, 760, 501, 262, 108]
    n = default_rng(1).permutation(np.repeat(np.arange(2, 21), [*contents, 33, 7, 2]))
    assert impaqmd.reconstruct({"n": n}, complete=True, sigma=3300, energy=43).is_usable()


@cache
def million():
    return np.histogram(events(1_000_000, seed=31).n, np.linspace(0, 280, 201))


def spectrum_with(factor, unit):
    """A million events in 200 bins, whose contents are multiplied by a function of the value."""
    contents, edges = million()
    contents = contents * factor(edges[:-1])
    histogram = Histogram(
        names=("x",), edges=(unit * edges,), integer=(False,), contents=contents, variances=contents
    )
    return choose_window(histogram, [False])


@pytest.mark.parametrize("unit", [1e-4, 1, 1e5])
def test_the_scan_tells_a_step_from_fine_structure_in_any_unit(unit):
    rough = spectrum_with(lambda x: default_rng(7).normal(1, 0.15, len(x)), unit)
    assert odd_shape(rough, generated=False) == second_knee(rough, 0) == ""
    stepped = spectrum_with(lambda x: np.where(x < 69, 0.8, 1), unit)
    assert f"step near {70 * unit:.4g}" in odd_shape(stepped, generated=False)


@pytest.mark.parametrize(
    ("mean", "cause"), [(0, "at 0, as if they were empty"), (1.2, "background")]
)
def test_triggers_without_a_reaction_are_refused_until_they_are_left_out(mean, cause):
    n = events(20_000, knee=400, seed=22).n.round()
    random, options = default_rng(1), {"truth": None, "cuts": [300, 150]}
    mixed = {"n": random.permutation(np.append(n, random.poisson(mean, 5000)))}
    with pytest.raises(FitError, match=cause):
        fit(mixed, **options)
    cut = fit(mixed, complete=False, threshold=30, anchor=(n >= 30).mean(), **options)
    clean = fit({"n": n}, **options)
    np.testing.assert_allclose(column(cut, "b_mean")[:2], column(clean, "b_mean")[:2], atol=0.02)


def test_an_observable_that_turns_back_is_refused(counts):
    random = default_rng(2)
    # As in a forward calorimeter, through whose beam hole the spectators escape.
    peaked = random.normal(np.interp(counts.b, [0, 6, 8, 11, 12], [80, 112, 100, 15, 8]), 6)
    with pytest.raises(FitError, match="turns back"):
        fit(counts.assign(n=peaked), falling="n")
    fused = (counts.b < 4) & (random.random(len(counts)) < 0.6)
    table = counts.assign(z=random.normal(np.where(fused, 28, 5 + 3.5 * counts.b), 3))
    with pytest.raises(InputError, match=r"z turns back.*Put n first"):
        fit(table, observables=["z", "n"], rising="z")
    assert fit(table, observables=["n", "z"], rising="z").observables[0] == "n"


@pytest.mark.parametrize("seed", range(6))
def test_a_hard_cut_is_refused_in_every_sample(seed):
    with pytest.raises(FitError, match="ends abruptly"):
        fit(events(10_000, seed=seed).query(f"n < {120 + 15 * seed}"))


def test_a_sharp_knee_is_no_cut():
    table = events(50_000, knee=20_000, fano=1, seed=23)
    assert_true(fit(table, cuts=[15_000, 8000]), mean=0.1, width=0.1)


def piled(share):
    table = events(40_000, seed=24)
    second = events(len(table), seed=25).n * (default_rng(1).random(len(table)) < share)
    return table, {"n": table.n + second}


def test_heavy_pile_up_is_taken_out():
    table, data = piled(0.14)
    result, clean = (fit(x, truth=None, cuts=[170, 120, 60]) for x in (data, table))
    assert result.pile_up == pytest.approx(0.14, abs=0.02)
    assert_same(result, clean, fm=0.15)


def test_pile_up_that_hides_the_knee_is_refused():
    with pytest.raises(FitError, match="pile-up hides it"):
        fit(piled(0.3)[1], truth=None)


@pytest.mark.parametrize("share", [0.1, 0.17, 0.25, 0.3])
@pytest.mark.parametrize(("knee", "fano"), [(16, 0.3), (60, 1.2)])
def test_pile_up_on_a_weak_knee_is_taken_out_or_refused(knee, fano, share):
    n, random = events(30_000, knee=knee, fano=fano, shape="count", seed=26).n + 1, default_rng(3)
    options = {"truth": None, "cuts": [round(0.7 * knee), round(0.4 * knee)]}
    data = {"n": n + random.permutation(n) * (random.random(len(n)) < share)}
    try:
        result = fit(data, **options)
    except FitError as error:
        assert share > 0.2 and "pile-up hides it" in str(error)
    else:
        found, clean = result.table(), column(fit({"n": n}, **options), "b_mean")
        assert np.all((found.b_mean_low - 0.05 < clean) & (clean < found.b_mean_high + 0.05))
        assert result.pile_up == pytest.approx(share, abs=0.07)


def test_two_gains_in_shuffled_rows_are_refused():
    n = events(30_000, seed=27).n
    gain = np.where(default_rng(4).random(len(n)) < 0.5, 0.55, 1)
    with pytest.raises(FitError, match="second knee"):
        fit({"n": n * gain}, truth=None, kernel=None, degrees=None)


def test_a_small_disc_is_a_cut_in_b_only_if_its_spectrum_ends_in_a_tail():
    table, options = events(150_000, seed=28), {"b_max": 6, "cuts": [170, 140]}
    assert_true(fit(table[table.b < 6], **options), mean=0.1, width=0.1)
    with pytest.raises(FitError, match="central selection"):
        fit(table[table.n > 110], **options)


def test_a_first_bin_that_holds_0_and_1_changes_no_class():
    n = events(50_000, knee=40, fano=1.3, shape="count", seed=29).n.clip(1)
    unit, wide = (
        fit(np.histogram(n, edges), observables=None, truth=None, cuts=[20, 8, 4])
        for edges in (np.arange(-0.5, 101), np.linspace(0, 100.1, 101))
    )
    assert_same(unit, wide, fm=0.005)


def test_the_papers_method_takes_a_rising_observable(counts):
    options = {"method": "paper", "kernel": None, "degrees": (3, 1), "cuts": [30, 45]}
    result = fit(events(20_000), observables="forward", rising="forward", **options)
    assert_true(result, mean=0.15, width=0.2)


def test_a_truth_that_was_never_filled_is_refused(counts):
    with pytest.raises(InputError, match="b is the same in every event"):
        fit(counts.assign(b=0.0))
