"""Data that are not one detector's one spectrum give the right result, or are refused by name."""

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng

import impaqmd
from impaqmd.errors import FitError, InputError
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


def particles(table):
    return table.loc[table.index.repeat(table.n)]


REPEATS = {
    "twice": lambda t: pd.concat([t, t]),
    "twice_unnumbered": lambda t: pd.concat([t, t]).drop(columns="event"),
    "twice_renumbered": lambda t: pd.concat([t, t]).assign(event=np.arange(2 * len(t))),
    "overlap": lambda t: pd.concat([t[:12_000], t[9000:]]).drop(columns="event"),
    "two_streams": lambda t: pd.concat([t, t[t.n > 35]]).rename(columns={"event": "fEventNr"}),
    "particles": particles,
    "shuffled_particles": lambda t: particles(t).sample(frac=1, random_state=1),
    "particles_of_many_files": lambda t: particles(t.assign(event=t.event % 500)),
}


@pytest.mark.parametrize("name", REPEATS)
def test_each_event_counts_once(counts, name):
    result, clean = fit(repeated := REPEATS[name](counts)), fit(counts)
    assert_same(result, clean)
    assert result.chi2_reduced == pytest.approx(clean.chi2_reduced)
    assert f"{len(repeated) - len(counts):,} rows repeat" in result.notes[0]


def test_rows_of_particles_that_cannot_be_joined_are_refused(counts):
    rows = particles(counts)
    with pytest.raises(InputError, match="a row for each particle"):
        fit(rows.drop(columns="event"))
    with pytest.raises(InputError, match="differ in n, as particles do"):
        fit(rows.assign(n=default_rng(1).gamma(3, 10, len(rows))))


ORDINARY = {
    "sorted_by_b": lambda t: t.sort_values("b"),
    "histogram_as_events": lambda t: t.sort_values("n").drop(columns="event"),
    "ranges_of_b": lambda t: t.assign(run=t.b // 4).sort_values("run"),
    "numbers_start_anew": lambda t: t.assign(event=t.event % 400),
    "runs": lambda t: t.assign(event=t.event % 400, run=t.event // 400),
    "one_number": lambda t: t.assign(event=0),
    "names": lambda t: t.assign(event="a", run=np.nan),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_order_and_numbering_change_nothing(counts, name):
    result = fit(ORDINARY[name](counts))
    assert_same(result, fit(counts))
    assert result.notes == []


def test_a_file_may_lack_the_event_number(counts, tmp_path):
    counts[:9000].to_parquet(first := tmp_path / "a.parquet")
    counts[9000:].drop(columns="event").to_csv(text := tmp_path / "b.csv", index=False)
    assert_same(fit([first, text]), fit(counts))


@pytest.mark.parametrize("values", [[-999], [-1], [9999], [127], [-999, 65535]])
def test_a_few_markers_are_left_out(counts, values):
    marked = counts.event % 100 == 0
    table = counts.assign(n=counts.n.where(~marked, np.resize(np.repeat(values, 100), len(counts))))
    clean = fit(counts[~marked])
    spectrum = table.n.value_counts().sort_index().rename("counts").reset_index()
    for result in fit(table), fit(spectrum, truth=None):
        assert_same(result, clean, fm=1e-3)
        assert any(f"n is {values[0]}" in note for note in result.notes)


def test_many_markers_are_refused_unless_a_threshold_leaves_them_out(counts):
    table = counts.assign(n=counts.n.where(counts.n > 5, -999))
    with pytest.raises(InputError, match='--select "n != -999"'):
        fit(table)
    anchored = {"complete": False, "threshold": 8, "anchor": (counts.n >= 8).mean()}
    assert_same(fit(table, **anchored), fit(counts, **anchored), fm=1e-3)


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
    with pytest.raises(FitError, match="of pile-up"):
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
        assert share > 0.2 and "pile-up that hides it" in str(error)
    else:
        found, clean = result.table(), column(fit({"n": n}, **options), "b_mean")
        assert np.all((found.b_mean_low - 0.05 < clean) & (clean < found.b_mean_high + 0.05))
        assert result.pile_up == pytest.approx(share, abs=0.07)


def test_two_gains_in_shuffled_rows_are_refused():
    n = events(30_000, seed=27).n
    gain = np.where(default_rng(4).random(len(n)) < 0.5, 0.55, 1)
    with pytest.raises(FitError, match="second knee"):
        fit({"n": n * gain}, truth=None)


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
