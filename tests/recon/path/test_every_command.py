"""Every command against every step of the path.

Each step has a table that is spoiled in the way that the step mends, so badly that a command which
skips it is far off. What is right is worked out here, with pandas, from the events before that.
"""

import shutil
import subprocess
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
import pytest

import impaqmd
from impaqmd.errors import InputError

EVENTS = 12_000
CUTS = [200, 80]
FIT = {"observables": "et", "cuts": CUTS, "kernel": "gamma", "degrees": (3, 0)}
FIT |= {"complete": True, "b_max": 10, "blur": 0}
BEAM = {"projectile": "40Ca", "target": "40Ca", "energy": 400, "frame": "cm"}


def mean_zsum(b):
    return 10 + b**2 / 2


def reactions(count, seed):
    """`et` [MeV] falls with b, and `zsum` scatters around its mean on its own."""
    random = np.random.default_rng(seed)
    b = 10 * np.sqrt(random.random(count))
    return pd.DataFrame(
        {
            "event": np.arange(count),
            "b": b,
            "et": random.gamma((300 * np.exp(-((b / 6) ** 2)) + 15) / 3, 3),
            "zsum": random.normal(mean_zsum(b), 4),
            "protons": 2 + random.poisson(3, count),
        }
    )


def intruders(events, count, **columns):
    """Rows that are no reactions of this kind. They look central, and are wrong in all else."""
    rows = events.nlargest(count, "et").sample(frac=1, random_state=0)
    rows = rows.assign(event=rows.event + 10**5, et=0.99 * rows.et)
    return rows.assign(b=rows.b + 4, zsum=rows.zsum + 40, protons=12).assign(**columns)


def mixed(*tables):
    return pd.concat(tables).sample(frac=1, random_state=1).reset_index(drop=True)


@dataclass
class Case:
    table: pd.DataFrame
    """As the user has it."""
    right: pd.DataFrame
    """Each real event once, as it truly was, with its weight `w`."""
    options: dict = field(default_factory=dict)
    """What the user says when the result or the model is made."""
    first_table: pd.DataFrame | None = None
    """What that is made from, if not from `table`."""

    def __post_init__(self):
        self.right = self.right if "w" in self.right else self.right.assign(w=1.0)
        self.first_table = self.table if self.first_table is None else self.first_table


def units(events):
    in_gev = events.assign(et=events.et / 1000).rename(columns={"et": "ET [GeV]"})
    return Case(in_gev, events, first_table=events.rename(columns={"et": "et (MeV)"}))


def marks(events):
    return Case(mixed(events, intruders(events, len(events) // 100, et=777.0)), events)


def repeats(events):
    twice = events[events.zsum > mean_zsum(events.b)].query("et > 120")
    return Case(pd.concat([events, twice, twice], ignore_index=True), events)


def misses(events):
    table = mixed(events.assign(reacted=True), intruders(events, len(events) // 8, reacted=False))
    return Case(table, events)


def selection(events):
    table = mixed(events.assign(vz=0.5), intruders(events, len(events) // 8, vz=-9.0))
    return Case(table, events, {"select": "abs(vz) < 2"})


def weights(events):
    common = (events.b > 7) | (events.zsum < mean_zsum(events.b)) | (events.protons < 4)
    kept = events.assign(w=np.where(common, 3.0, 1))[~common | (events.event % 3 == 0)]
    return Case(kept.rename(columns={"w": "prescale"}), kept, {"weights": "prescale"})


def corrections(events):
    run = events.event * 4 // len(events)
    table = events.assign(run=run, et=events.et * np.array([0.75, 4 / 3, 1.25, 0.8])[run])
    return Case(table, events, {"correct_for": "run"})


def definitions(events):
    """No table has `et` itself, and the sum would hide the marks of a part."""
    outside = intruders(events, len(events) // 8, vz=-9.0, part=0.0)
    marked = intruders(events, len(events) // 100, vz=0.5, part=-999.0)
    marked = marked.assign(event=marked.event + 10**5, et=marked.et / 2)
    table = mixed(events.assign(vz=0.5, part=events.et / 4), outside, marked)
    table = table.assign(rest=table.et - table.part).drop(columns="et")
    define = ["offset=abs(vz)", "ET=where(sign(rest) > 0, part + rest, 0)"]
    return Case(table, events, {"define": define, "select": "offset < 2"})


STEPS = [units, definitions, marks, repeats, misses, selection, weights, corrections]
every_step = pytest.mark.parametrize("step", STEPS, ids=lambda step: step.__name__)


@cache
def data(step):
    return step(reactions(EVENTS, 1))


@cache
def simulation(step):
    """The same physics with another seed, and spoiled alike."""
    return step(reactions(EVENTS, 2))


@cache
def result(step):
    case = data(step)
    return impaqmd.reconstruct(case.first_table.drop(columns="b"), **FIT, **case.options)


def measured(step):
    return data(step).table.drop(columns="b")


def true_class(et):
    return np.searchsorted(-np.array(CUTS), -np.asarray(et))


def class_means(step, column):
    right = data(step).right
    label = true_class(right.et)
    return np.bincount(label, right.w * right[column]) / np.bincount(label, right.w)


def precision(step):
    """Gains are fitted, so a few events near a cut change their class. All else is exact."""
    return 0.02 if step is corrections else 1e-6


def assert_classes_are_right(step, labels):
    table, right = data(step).table, data(step).right
    expected = table.event.map(dict(zip(right.event, true_class(right.et), strict=True)))
    assert np.mean(labels != expected.fillna(-1)) < precision(step)


@every_step
def test_reconstruct(step):
    classes, right = result(step).table(), data(step).right
    shares = np.bincount(true_class(right.et), right.w) / right.w.sum()
    np.testing.assert_allclose(classes.fraction, shares, atol=max(precision(step) / 2, 1e-3))
    np.testing.assert_allclose(classes.b_mean, class_means(step, "b"), atol=0.1)


@every_step
def test_predict(step, tmp_path):
    file = impaqmd.predict(result(step), measured(step), keep=None, output=tmp_path / "b.parquet")
    rows = pd.read_parquet(file)
    assert_classes_are_right(step, rows["class"].to_numpy())
    numbers = rows[["b_mean", "percentile", "trigger_weight"]]
    if step is misses:
        numbers = numbers.drop(columns="b_mean")
    assert (numbers.isna().all(axis=1) == (rows["class"].to_numpy() < 0)).all()


def test_a_miss_gets_the_b_of_a_reaction_that_looks_the_same():
    events = measured(misses).query("reacted")
    pairs = pd.concat([events, events.assign(reacted=False)], ignore_index=True)
    rows = impaqmd.predict(result(misses), pairs)
    reacted, missed = rows[: len(events)], rows[len(events) :]
    assert missed.b_mean.notna().all() and set(missed["class"]) == {-1}
    np.testing.assert_array_equal(missed.b_mean, reacted.b_mean)


@pytest.mark.parametrize(
    "step", [units, definitions, marks, selection], ids=lambda step: step.__name__
)
def test_a_stored_result_repeats_its_steps(step, tmp_path):
    rows = impaqmd.predict(result(step).save(tmp_path / "result"), measured(step))
    assert_classes_are_right(step, rows["class"].to_numpy())


@pytest.mark.parametrize("mark", [-1, -777, -999, 65535])
def test_a_new_mark_gets_no_number_even_beyond_the_threshold(mark):
    events = reactions(EVENTS, 1)
    recorded = events[events.et >= 60]
    options = FIT | {"complete": False, "threshold": 60, "anchor": len(recorded) / EVENTS}
    later = events.assign(et=events.et.mask(events.event % 100 == 0, mark))
    rows = impaqmd.reconstruct(recorded, **options).predict(later)
    assert (
        list(rows.percentile.isna()) == list(rows.trigger_weight.isna()) == list(later.et == mark)
    )


def test_a_histogram_cannot_repeat_a_selection_or_a_correction():
    histogram = np.histogram(data(selection).right.et, np.arange(0, 500, 2.0))
    with pytest.raises(InputError, match=r"histogram, and --select .* add --select none"):
        impaqmd.compare(result(selection), histogram, reactions(3000, 3))
    spoiled = {"model": simulation(selection).table}
    compared = impaqmd.compare(result(selection), histogram, spoiled, select="none")
    assert compared.agrees == {"model": True}
    with pytest.raises(InputError, match="give events, not a histogram"):
        impaqmd.compare(result(corrections), histogram, spoiled)


@every_step
def test_unfold(step):
    model = {"model": simulation(step).table}
    unfolded = impaqmd.unfold(result(step), measured(step), columns="zsum", simulations=model)
    curve = unfolded.curves["zsum"]
    at = (curve.b >= 3) & (curve.b <= 8)
    np.testing.assert_allclose(curve.mean[at], mean_zsum(curve.b[at]), rtol=0.04)
    b, mean, error = unfolded.simulations["model"]["zsum"]
    assert np.all(np.abs(mean - mean_zsum(b)) < 4 * error)


@every_step
def test_compare(step):
    models = {"spoiled": simulation(step).table, "clean": reactions(EVENTS, 3)}
    compared = impaqmd.compare(result(step), measured(step), models, columns="zsum")
    for _, rows in compared.table().groupby("simulation"):
        np.testing.assert_allclose(rows.data_mean, class_means(step, "zsum"), precision(step))
        np.testing.assert_allclose(rows.ratio, 1, atol=0.03)
    assert compared.agrees == {"spoiled": True, "clean": True}


@every_step
def test_reweight(step):
    case = simulation(step)
    rows = impaqmd.reweight(case.table, result(step), 1)
    assert list(rows.event) == list(case.table.event)
    assert sorted(rows.event[rows.weight > 0]) == sorted(set(rows.event[rows.weight > 0]))
    assert set(rows.event[rows.weight > 0]) <= set(case.right.event)
    assert rows.weight @ rows.b == pytest.approx(result(step).classes[1].b_mean, abs=0.01)
    assert rows.weight @ (rows.zsum - mean_zsum(rows.b)) == pytest.approx(0, abs=0.25)


@cache
def model(step):
    case = data(step)
    options = case.options | ({"marks": "et=777"} if step is marks else {})
    return impaqmd.train(case.first_table, model="lightgbm", features="et", rounds=60, **options)


steps_of_models = pytest.mark.parametrize(
    "step", [units, definitions, marks, repeats, selection, weights], ids=lambda step: step.__name__
)


@steps_of_models
def test_train_and_predict_with_the_model(step):
    table, right = data(step).table, data(step).right
    assert model(step).domain_.origin["events"] <= len(right)
    b = impaqmd.predict(model(step), measured(step)).b_mean.to_numpy()
    assert list(np.isfinite(b)) == list(table.event.isin(right.event))
    predicted = right.event.map(dict(zip(table.event, b, strict=True)))
    label = true_class(right.et)
    means = np.bincount(label, right.w * predicted) / np.bincount(label, right.w)
    np.testing.assert_allclose(means, class_means(step, "b"), atol=0.08)


@steps_of_models
def test_explain(step):
    table, right = data(step).table, data(step).right
    explained = impaqmd.explain(model(step), table, events=3000).values
    events = table.event.iloc[explained.index]
    assert events.is_unique
    np.testing.assert_allclose(explained.iloc[:, 0], right.set_index("event").et[events], 1e-5)


@pytest.mark.parametrize("step", [x for x in STEPS if x is not repeats], ids=lambda x: x.__name__)
def test_flow(step):
    events = measured(step).sort_values("event")
    rows = events.iloc[np.repeat(np.arange(len(events)), events.protons)].drop(columns="protons")
    momenta = np.random.default_rng(0).normal(0, 200, (3, len(rows)))
    rows = rows.assign(Z=1, A=1, px=momenta[0], py=momenta[1], pz=momenta[2])
    rows = rows.drop(columns="zsum")
    flow = impaqmd.flow(rows, classes=result(step), species="p", unit="MeV", **BEAM)
    expected = class_means(step, "protons")
    np.testing.assert_allclose(flow.table().multiplicity, expected, max(precision(step), 1e-5))


@pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
@pytest.mark.parametrize(
    ("step", "columns"),
    [
        (marks, ["et"]),
        (selection, ["et", "vz"]),
        (corrections, ["et", "run"]),
        (definitions, ["rest", "part", "vz"]),
    ],
    ids=["marks", "selection", "corrections", "definitions"],
)
def test_the_header(step, columns, tmp_path):
    impaqmd.export(result(step), tmp_path / "classes.h")
    arguments = ", ".join(f"x[{k}]" for k in range(len(columns)))
    (tmp_path / "main.cc").write_text(f"""
        #include "classes.h"
        #include <cstdio>
        int main() {{
            for (double x[{len(columns)}]; std::fread(x, sizeof x, 1, stdin);)
                std::printf("%d ", impaqmd::centrality_class({arguments}));
        }}""")
    subprocess.run(["g++", "main.cc", "-o", "main"], cwd=tmp_path, check=True)
    events = data(step).table[columns].to_numpy(float).tobytes()
    labels = subprocess.check_output([tmp_path / "main"], input=events).split()
    assert_classes_are_right(step, np.array(labels, int))


LATER_COMMANDS = {
    "predict": impaqmd.predict,
    "unfold": lambda *given, **options: impaqmd.unfold(*given, columns="zsum", **options),
    "compare": lambda *given, **options: impaqmd.compare(*given, reactions(3000, 3), **options),
}


@pytest.mark.parametrize("command", LATER_COMMANDS)
def test_a_missing_column_is_named_with_the_way_to_go_on(command):
    run, selected = LATER_COMMANDS[command], data(selection).right.drop(columns=["b", "w"])
    with pytest.raises(InputError, match=r"no column 'vz'.* add --select none"):
        run(result(selection), selected)
    run(result(selection), selected, select="none")
    with pytest.raises(InputError, match="no column 'run', which the correction needs"):
        run(result(corrections), selected)
    if command != "predict":  # No event's class depends on its weight.
        with pytest.raises(InputError, match=r"no column 'prescale'.* --weights none"):
            run(result(weights), selected)
    run(result(weights), selected, **({} if command == "predict" else {"weights": "none"}))
