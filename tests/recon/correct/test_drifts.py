"""A detector that drifts gives the classes of a steady one, or is refused by name."""

import hashlib
import json
import shlex

import numpy as np
import pandas as pd
import pytest

import impaqmd
from impaqmd.cli import main
from impaqmd.errors import InputError
from impaqmd.recon.correct.correction import uniforms
from impaqmd.recon.correct.drift import correct_drift
from impaqmd.recon.path.gather import read
from support import drifting
from support.known import WHOLE, column

QUICK = WHOLE | {"observables": "n", "kernel": "gamma", "degrees": (3, 0)}
COLUMNS = ["run", "vz"]


@pytest.fixture(scope="module")
def drifts():
    return drifting.events(seed=31)


@pytest.fixture(scope="module")
def level():
    """The runs of a steady detector."""
    return drifting.events(100_000, drift=0, vertex=0, bad=False, seed=32)


@pytest.fixture(scope="module")
def corrected(drifts):
    options = WHOLE | {"observables": ["n", "pt"], "percentiles": [5, 10, 20, 40, 60]}
    return impaqmd.reconstruct(drifts, correct_for=COLUMNS, **options)


def steady_of(table, columns=COLUMNS, threshold=None, name="n", rising=False):
    return correct_drift(
        read(table, observables=name, correct_for=columns), columns, threshold, rising
    )


def bad_runs(correction):
    return tuple(run.value for factor in correction.factors for run in factor.bad)


def gain_error(correction, table):
    """The scatter of the gains that were found over the true ones."""
    found = correction.gains(table[correction.columns].to_numpy(float))[:, 0]
    return np.nanstd(np.log(found / table.gain))


def with_gain(table, gain):
    spread = table.steady + np.random.default_rng(0).random(len(table)) - 0.5
    return table.assign(gain=gain, n=(spread * gain).round())


def triggered(table):
    """The trigger's efficiency rises from 0 at n = 5 to 1 at n = 27, whatever the gain."""
    return table[np.random.default_rng(1).random(len(table)) < (table.n - 5) / 22]


def test_twenty_drifting_runs_give_the_classes_of_the_steady_detector(drifts, corrected):
    good = drifts[~drifts.run.isin(drifting.BAD)]
    steady = good.assign(n=good.steady, pt=good.pt / good.gain**0.5)
    options = {k: v for k, v in corrected.options.items() if k != "correct_for"}
    right = impaqmd.reconstruct(steady, **options)
    for name in "b_mean", "b_std", "true_b_mean", "true_b_std":
        np.testing.assert_allclose(column(corrected, name), column(right, name), atol=0.03)
    assert bad_runs(corrected.correction) == drifting.BAD
    assert "run 1007, run 1015" in str(corrected)
    assert gain_error(corrected.correction, drifts) < 0.006


def test_predict_applies_the_stored_correction(drifts, corrected, tmp_path, capsys):
    folder = corrected.save(tmp_path / "result")
    found = impaqmd.predict(folder, drifts)
    assert found.equals(corrected.predict(drifts))
    bad = drifts.run.isin(drifting.BAD)
    assert (found["class"][bad] == -1).all() and found[bad].drop(columns="class").isna().all(
        axis=None
    )
    assert f"{bad.sum():,} event(s) get no class" in capsys.readouterr().err
    good = found[~bad]
    shares = np.bincount(good["class"]) / len(good)
    np.testing.assert_allclose(shares, column(corrected, "fraction"), atol=1e-4)
    ends = column(corrected, "percentiles")[good["class"]]
    assert good.percentile.between(ends[:, 0] - 0.01, ends[:, 1] + 0.01).all()
    flat = np.quantile(good.percentile, np.linspace(0, 1, 51))
    np.testing.assert_allclose(flat, np.linspace(0, 100, 51), atol=0.7)
    central = (good.percentile < 10).groupby(drifts.run[~bad]).mean()
    np.testing.assert_allclose(central, 0.1, atol=0.012)

    # An event's numbers are its own, wherever it stands and however vz is stored.
    some = drifts[::-7].astype({"vz": np.float32})
    assert (
        corrected.predict(some).n_corrected.fillna(0) != found.n_corrected[::-7].fillna(0).values
    ).sum() < 3
    unknown = drifts[:3].assign(run=[1001, 1021, 1001], vz=[np.nan, 0, 40])
    assert corrected.predict(unknown)["class"].tolist() == [-1, -1, -1]
    with pytest.raises(InputError, match="no column 'vz'"):
        corrected.predict(drifts.drop(columns="vz"))

    assert "Bad: run 1007" in (folder / "report.html").read_text()
    table = pd.read_csv(folder / "corrections.csv")
    assert table.value[table.bad.notna()].tolist() == list(drifting.BAD)
    stored = json.loads((folder / "result.json").read_text())
    stored["correction"]["factors"][0]["points"].reverse()
    (folder / "result.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match="damaged"):
        impaqmd.load(folder)


def test_the_trigger_does_not_scale_with_the_gain():
    table = drifting.events(drift=0.4, bad=False, seed=33)
    limits = {"complete": False, "threshold": 30, "anchor": (table.n >= 30).mean()}
    recorded = triggered(table)
    result = impaqmd.reconstruct(
        recorded, correct_for=COLUMNS, cuts=[150, 60, 36], **QUICK | limits
    )
    assert bad_runs(result.correction) == () and gain_error(result.correction, table) < 0.008
    # The classes hold what they would of all collisions, down to the threshold itself.
    every = result.predict(table)["class"]
    shares = np.bincount(every[every >= 0]) / len(table)
    np.testing.assert_allclose(column(result, "fraction"), shares, atol=0.003)
    weight = result.predict(recorded).trigger_weight
    assert (weight.values[recorded.n >= 30] == 1).all()
    for n in 14, 20, 26:
        assert weight.values[recorded.n == n] == pytest.approx(22 / (n - 5), rel=0.2)


def test_percentiles_and_weights_need_no_correction(level):
    limits = {"complete": False, "threshold": 30, "anchor": (level.n >= 30).mean()}
    result = impaqmd.reconstruct(recorded := triggered(level), **QUICK | limits)
    found = result.predict(recorded.assign(percentile=1), keep=["percentile", "n"])
    rank = 100 * level.n.rank(ascending=False, pct=True)[recorded.index].values
    error = (found.percentile_predicted - rank).abs()
    assert error[found.n >= 30].max() < 0.01 and error.max() < 3
    assert found.trigger_weight.sum() == pytest.approx(len(level), rel=0.02)


@pytest.mark.parametrize("columns", [COLUMNS, ["run"]])
def test_scaled_counts_make_no_spikes(level, columns):
    table = with_gain(level, np.where(level.run > 1010, 1.08, 0.93))
    counts = np.bincount(steady_of(table, columns).events.values[:, 0].astype(int))[20:150]
    bumps = np.diff(counts, 2) / np.sqrt(6 * counts[1:-1])
    assert bumps.std() < 1.2


def test_the_random_number_is_splitmix64_of_the_events_values():
    def mixed(z):
        z = (z + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    assert mixed(1234567) == 6457827717110365317  # The generator's published first value.
    state = 0
    for bits in 0x41200000, 0, 0xBFC00000:  # 10, 0 and -1.5 in single precision
        state = mixed(state + bits)
    assert uniforms(np.array([[10]]), np.array([[-0.0, -1.5]])) == (mixed(state) >> 11) / 2**53


GOOD = {
    "steady": lambda run: np.ones(len(run)),
    "scattered": lambda run: np.random.default_rng(2).uniform(0.95, 1.05, 20)[run],
    "sawtooth": lambda run: 1.05 - 0.025 * (run % 5),
    "a_short_period": lambda run: np.where(run < 3, 1.25, 1),
    "another_unit": lambda run: np.where(run < 10, 1000, 1),
}


@pytest.mark.parametrize("name", GOOD)
@pytest.mark.parametrize("threshold", [None, 30])
def test_good_runs_are_corrected_and_not_flagged(level, name, threshold):
    table = with_gain(level, GOOD[name](level.run.values - drifting.FIRST))
    found = steady_of(table, threshold=threshold).correction
    assert bad_runs(found) == () and gain_error(found, table) < 0.012


BAD = {
    "low_gain": lambda n, random: 0.8 * n,
    "dead": lambda n, random: 0 * n,
    "saturated": lambda n, random: n.clip(max=150),
    "pile_up": lambda n, random: n + random.permutation(n) * (random.random(len(n)) < 0.1),
    "tripped_half_way": lambda n, random: n * random.choice([0.5, 1], len(n)),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_run_is_named(level, name):
    spoilt = BAD[name](level.steady.values, np.random.default_rng(3)).round()
    table = level.assign(n=level.n.where(level.run != 1009, spoilt))
    assert bad_runs(steady_of(table, threshold=30).correction) == (1009,)


def test_one_wild_value_does_not_spoil_its_run(level):
    assert (
        bad_runs(steady_of(level.assign(n=level.n.where(level.index != 3, 1e9))).correction) == ()
    )


def test_small_runs_lean_on_their_neighbours():
    table = drifting.events(100_000, runs=1000, bad=False, seed=34)
    table["run"] = table.run.where(~table.run.between(1500, 1519), 1500)
    table = with_gain(table, table.gain * np.where(table.run == 1500, 1.08, 1))
    found = steady_of(table).correction
    before, jumped = found.gains(np.array([[1499, 0], [1500, 0]]))[:, 0]
    assert jumped / before == pytest.approx(1.08, abs=0.03)
    assert np.median(found.factors[0].errors) > 0.03
    assert bad_runs(found) == () and gain_error(found, table) < 0.01


def test_a_rising_observable_and_a_time_are_corrected(level):
    gain = np.where(level.index < 30_000, 1.1, 1)
    table = level.assign(forward=level.forward * gain, gain=gain, time=1.7e9 + level.index)
    found = steady_of(table, ["time"], 55, "forward", rising=True).correction
    assert not found.factors[0].discrete and gain_error(found, table) < 0.012


def test_our_own_table_may_lose_a_bad_run(run):
    table = impaqmd.simulate(**run | {"projectile": "20Ne", "target": "20Ne"}, events=4000)
    table["run"] = np.arange(len(table)) // 400
    table.loc[table.run == 4, "pt_total"] *= 0.4
    result = impaqmd.reconstruct(table, observables="pt_total", correct_for="run")
    assert bad_runs(result.correction) == (4,) and result.normalisation.anchor == 1


def test_what_cannot_be_corrected_is_refused(level):
    for data, columns, cause in (
        (level, "pt", "pt goes with centrality"),
        (level, "n", "named twice"),
        (level.assign(run="a"), "run", "'run'"),
        (level.assign(n=level.n + 60 * (level.run > 1010)), "run", "changes its shape with run"),
        (np.histogram(level.n, 100), "run", "--correct-for needs a list of events"),
    ):
        with pytest.raises(InputError, match=cause):
            impaqmd.reconstruct(data, correct_for=columns, **QUICK | {"truth": None})


@pytest.mark.parametrize(
    ("start", "stop", "gain"),
    [(0, 10_000, 1.13), (0, 8000, 0.8), (0, 2000, 1.3), (41_000, 46_000, 0.5), (93_000, None, 1.2)],
)
def test_a_short_period_with_no_run_column_is_refused(level, start, stop, gain):
    gains = np.ones(len(level))
    gains[start:stop] = gain
    with pytest.raises(InputError, match=r"of rows.*--correct-for"):
        impaqmd.reconstruct(with_gain(level, gains).drop(columns="run"), **QUICK)


def test_drifting_runs_are_refused_with_the_cure(drifts):
    with pytest.raises(InputError, match="Add --correct-for run"):
        impaqmd.reconstruct(drifts, correct_for="vz", **QUICK)


def test_a_result_names_its_inputs_and_its_command(level, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    level[:20_000].to_parquet(file := tmp_path / "run 1.parquet")
    result = impaqmd.reconstruct("run*.parquet", select="vz > -9", cuts=[100, 50], **QUICK)
    (named,) = result.provenance.inputs
    assert (named.name, named.sha256) == (file.name, hashlib.sha256(file.read_bytes()).hexdigest())
    main([*shlex.split(result.provenance.command)[1:], "-o", "again"])
    again = impaqmd.load("again")
    assert again.table().equals(result.table())
    assert again.provenance.values_sha256 == result.provenance.values_sha256
    assert named.sha256 in (tmp_path / "again" / "report.html").read_text()
    assert len(repr(again.classes)) < 600 and "<table" in again.classes._repr_html_()
    assert len(repr(again.classes[:2])) < 2000


@pytest.mark.parametrize("steps", [None, 20])
def test_a_column_that_follows_centrality_closely_is_no_gain(level, steps):
    other = level.n * np.random.default_rng(3).normal(1, 0.08, len(level))
    table = level.assign(other=pd.qcut(other, steps, labels=False) if steps else other)
    with pytest.raises(InputError, match="other goes with centrality"):
        steady_of(table, ["other"])


def test_nor_is_one_that_follows_it_loosely_or_through_a_rising_observable(level):
    few, random = level[::30], np.random.default_rng(4)
    loose = few.assign(other=(few.n + 1) * random.lognormal(0, 0.4, len(few)))
    with pytest.raises(InputError, match="other goes with centrality"):
        steady_of(loose, ["other"], threshold=30)
    with pytest.raises(InputError, match="other goes with centrality"):
        steady_of(few.assign(other=random.normal(few.b, 0.5)), ["other"], None, "forward", True)


def test_periods_in_very_different_units_are_still_a_gain(level):
    table = with_gain(level, np.where(level.run < level.run.median(), 1, 30))
    assert gain_error(steady_of(table, ["run"]).correction, table) < 0.02
