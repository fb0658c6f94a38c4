import numpy as np
import pandas as pd
import pytest

import impaqmd
from impaqmd.cli import main
from impaqmd.errors import InputError
from support.collisions import SHARP, collisions

RULES = {
    "cuts": {"observables": "n"},
    "kmeans": {"observables": ["n", "energy"]},
    "centrality": {"observables": ["n", "energy"], "percentiles": [5, 20, 50]},
}


@pytest.mark.parametrize("rule", RULES)
def test_another_seed_agrees_and_a_gain_of_four_percent_does_not(data, rule):
    recorded = data[data.n >= 8]
    options = {"threshold": 8, "anchor": len(recorded) / len(data), **SHARP}
    result = impaqmd.reconstruct(recorded, **RULES[rule], **options)
    assert result.classifier.rule == rule
    geometric = collisions(40_000, 2)
    right = {
        "geometric": geometric,
        "triggered": geometric[geometric.n >= 6],
        "flat": collisions(0, 3, np.linspace(0, 10, 40_000)),
        "grid": collisions(0, 4, (np.arange(40_000) % 40 + 0.5) / 4),
    }
    found = impaqmd.compare(result, recorded, right | {"wrong": collisions(40_000, 5, gain=1.04)})
    assert found.agrees == dict.fromkeys(right, True) | {"wrong": False}
    assert found.agreement().classes.min() >= 4
    wrong = found.agreement().query("simulation == 'wrong'").set_index("column")
    assert list(wrong.verdict[["n", "apart", "peaked"]]) == ["differs", "differs", "agrees"]


def test_the_bias_of_a_class_is_no_difference_as_it_would_be_by_b_alone(result, data):
    model = collisions(40_000, 2)
    row = impaqmd.compare(result, data, model, columns="energy").table().iloc[0]
    assert row.data_mean == pytest.approx(data.energy[data.n >= result.classes[0].cut].mean())
    assert row.ratio == pytest.approx(1, abs=0.01)
    assert row.simulation_std == pytest.approx(row.data_std, rel=0.1)
    by_b = impaqmd.reweight(model, result, 0)
    assert by_b.weight @ by_b.energy < 0.92 * row.data_mean


def test_a_simulation_has_the_b_of_each_class_whatever_its_scale(result, data):
    model = collisions(40_000, 2, gain=3).assign(radius=lambda x: x.b)
    found = impaqmd.compare(result, data, model, columns="apart=radius").table()
    np.testing.assert_allclose(found.simulation_mean, result.table().b_mean, atol=0.01)
    np.testing.assert_allclose(found.simulation_std, result.table().b_std, atol=0.02)


def test_an_error_of_the_cross_section_is_in_the_band(data):
    options = {"observables": "n", "complete": True, "sigma": 1.1 * 3142, "blur": 0}
    model = collisions(0, 2, np.linspace(0, 12, 40_000))
    for error, agrees in (None, False), (300, True):
        result = impaqmd.reconstruct(data, sigma_error=error, **options)
        assert impaqmd.compare(result, data, {"a": model}).agrees == {"a": agrees}


def test_a_histogram_gives_what_its_events_give(result, data):
    model = collisions(20_000, 2).rename(columns={"n": "hits"})
    histogram = np.histogram(data.n, np.arange(-0.5, 100))
    ours, theirs = (
        impaqmd.compare(result, x, model, columns="n=hits").table() for x in (histogram, data)
    )
    pd.testing.assert_frame_equal(ours, theirs)
    with pytest.raises(InputError, match="does not fit"):
        impaqmd.compare(
            result, np.histogram(2 * data.n, np.arange(-0.5, 200)), model, columns="n=hits"
        )


def test_a_simulation_is_binned_as_coarsely_as_a_histogram(result, data):
    edges = np.arange(-0.5, 100), np.linspace(0, 600, 7)
    histogram = np.histogram2d(data.n, data.energy, edges)
    found = impaqmd.compare(result, histogram, {"a": collisions(20_000, 2)}, columns="energy")
    assert found.agrees == {"a": True} and found.table().data_mean.min() > 49


def test_classes_that_a_simulation_lacks_are_named_and_not_judged(result, data):
    found = impaqmd.compare(result, data, collisions(0, 2, np.linspace(0, 6.5, 9000)), columns="n")
    assert list(found.table().deviation.isna()) == [False, False, True, True, True]
    assert "over 2 of 5 classes" in repr(found) and "range of class 2" in repr(found)
    assert len(found.plot().axes) == 3


def test_data_that_fill_the_classes_otherwise_get_a_warning(result, data):
    model = collisions(5000, 2)
    assert "selected" not in repr(impaqmd.compare(result, data[:1000], model))
    assert "selected within" in impaqmd.compare(result, data, model, select="peaked > 5").notes[-1]


def test_a_subset_of_a_class_has_another_b_in_data_and_simulation_alike(result):
    data, model = collisions(60_000, 1), collisions(60_000, 2)
    options = {"columns": ["apart", "peaked"], "select": "energy > 5.5 * n or apart < 20"}
    compared = impaqmd.compare(result, data.drop(columns="b"), {"a": model}, **options)
    assert compared.agrees == {"a": True}
    third = data[data.n.between(result.classes[2].cut, result.classes[1].cut, "left")]
    subset = third.query(options["select"]).apart.mean()
    effect = third.apart.mean() - subset
    assert effect > 1 and abs(compared.table().simulation_mean[2] - subset) < effect / 4


def test_a_condition_that_a_simulation_cannot_take_is_reported(result, data):
    measured = data.assign(vz=1.0)
    compared = impaqmd.compare(result, measured, collisions(3000, 2), select="vz < 2 && peaked < 9")
    assert "simulation 1: The condition vz < 2 is not applied: there is no vz." in compared.notes
    assert "Not compared, since simulation 1 has no such column: vz." in compared.notes


def test_a_steady_offset_differs_though_no_class_does_alone(data):
    result = impaqmd.reconstruct(data, observables="n", complete=True, classes=9, **SHARP)
    random, model = np.random.default_rng(4), collisions(40_000, 2)
    flat = {"n": data.n, "flat": random.normal(0, 1, len(data))}
    model = model.assign(flat=random.normal(0, 1, len(model)))
    rows = impaqmd.compare(result, flat, model, columns="flat").table()
    errors = np.hypot(rows.data_error, rows.simulation_error)
    # Each class of the data is put two standard errors above the simulation.
    shift = (rows.simulation_mean - rows.data_mean + 2 * errors).to_numpy()
    flat["flat"] += shift[result.predict(data)["class"]]
    compared = impaqmd.compare(result, flat, model, columns="flat")
    row = compared.agreement().iloc[0]
    assert abs(row.deviation) < compared.limit and row.verdict == "differs"
    assert row.chi2 == pytest.approx(9 * 2**2, rel=0.1)


def test_an_error_of_the_scale_excuses_a_stretch_of_b_but_not_a_zigzag(data):
    options = {"observables": "n", "complete": True, "sigma": 3142, "sigma_error": 300, "blur": 0}
    result = impaqmd.reconstruct(data, percentiles=[5, 20, 40, 70], **options)
    model, label = collisions(40_000, 2), result.predict(data)["class"].to_numpy()
    for factors, verdict in ([1.1] * 5, "agrees"), ([1.1, 0.9] * 3, "differs"):
        moved = data.assign(apart=10 + (data.apart - 10) * np.array(factors)[label])
        compared = impaqmd.compare(result, moved, model, columns="apart")
        assert compared.table().deviation.abs().max() < compared.limit
        assert list(compared.agreement().verdict) == [verdict]


def test_units_are_converted_and_a_column_is_found_without_its_unit(result, data):
    measured = data.rename(columns={"energy": "Energy (MeV)"})
    model = collisions(20_000, 2).eval("energy = energy / 1000")
    compared = impaqmd.compare(result, measured, model.rename(columns={"energy": "energy [GeV]"}))
    np.testing.assert_allclose(compared.table().query("column == 'Energy (MeV)'").ratio, 1, 0.03)
    assert compared.plot("energy").axes[0].get_xlabel() == "Energy [MeV]"
    with pytest.raises(InputError, match="in fm, which is no unit of energy"):
        impaqmd.compare(result, measured, model.rename(columns={"energy": "energy (fm)"}))


def test_a_simulation_that_ends_at_b_max_is_judged_in_the_last_class_too():
    events = collisions(20_000, 1)
    result = impaqmd.reconstruct(events, observables="n", complete=True, b_max=10, edge=0.6)
    compared = impaqmd.compare(result, events, {"same": events})
    assert compared.agrees == {"same": True} and set(compared.agreement().classes) == {5}


def test_any_number_of_simulations_is_compared(result, data):
    models = {f"gain {k}": collisions(2000, k, gain=1 + k / 100) for k in range(22)}
    compared = impaqmd.compare(result, data[:5000], models, columns="n")
    assert compared.agrees["gain 0"] and not compared.agrees["gain 21"]
    legend = compared.plot().axes[1].get_legend()
    assert [text.get_text() for text in legend.texts] == ["data", "gain 0", "to gain 21"]


def as_generated(events, generated, trigger=None, **geometry):
    """With the metadata of our own generator."""
    settings = {"projectile": "40Ca", "target": "40Ca", "energy": 100, "seed": 1}
    if trigger:
        settings["acceptance"] = {"name": "", "arrays": [], "trigger": trigger}
    geometry = {"weight": "flat", "b_min": 0.0, "b_max": events.b.max()} | geometry
    events = events.copy()
    events.attrs["impaqmd"] = {"format": 1, "settings": settings, "geometry": geometry}
    events.attrs["impaqmd"] |= {"ranges": [[0, generated]], "rows": len(events)}
    return events


@pytest.mark.parametrize(("threshold", "classes"), [(None, 3), (12, 3), (15, 4)])
def test_a_simulation_is_judged_only_where_its_trigger_loses_nothing(data, threshold, classes):
    anchor = {"threshold": threshold, "anchor": np.mean(data.n >= (threshold or 0))}
    options = (anchor if threshold else {"complete": True}) | SHARP
    result = impaqmd.reconstruct(data, observables="n", cuts=[60, 50, 42], **options)
    model = collisions(40_000, 2).assign(reacted=True)
    model = as_generated(model[model.n >= 15], len(model), trigger={"n": 15})
    compared = impaqmd.compare(result, data, {"a": model}, columns=["n", "apart"])
    assert compared.agrees == {"a": True} and set(compared.agreement().classes) == {classes}
    assert any("its trigger n >= 15" in note for note in compared.notes) == (classes == 3)


def test_an_old_run_of_given_b_is_used_only_where_no_event_can_have_missed(result, data):
    model = collisions(0, 2, np.linspace(0, 12, 30_000))
    old = as_generated(model.assign(n=model.n.where(model.b < 10, 0)), len(model))
    assert "no column reacted" in repr(impaqmd.compare(result, data, old, columns="n"))
    soft = impaqmd.reconstruct(data, observables="n", complete=True, b_max=10, edge=0.5)
    assert impaqmd.compare(soft, data, old, columns="n").table().deviation.isna().iloc[-1]
    with pytest.raises(InputError, match=r"does not fill.* no column reacted"):
        impaqmd.reweight(old, soft, 4)


def test_the_command_writes_one_report(files, capsys, refusal):
    collisions(8000, 3, gain=1.2).assign(event=1).to_csv("<b>.csv", index=False)
    pd.read_csv("data.csv")[["n", "apart"]].assign(event=1).to_csv("two.csv", index=False)
    words = ["compare", "result", "two.csv", "model.parquet", "<b>.csv", "-o", "out"]
    main(words)
    assert "model agrees with the data: chi2 is" in capsys.readouterr().out
    assert list(pd.read_csv("out/agreement.csv").verdict) == ["agrees"] * 2 + ["differs"] * 2
    assert len(pd.read_csv("out/compared.csv")) == 2 * 2 * 5
    shares = pd.read_csv("out/distributions.csv").query("source == 'data'")
    np.testing.assert_allclose(shares.groupby(["column", "class"]).share.sum(), 1, atol=0.03)
    report = (files / "out" / "report.html").read_text()
    assert report.count("<img") == 2 and "&lt;b&gt;.csv" in report
    assert "--overwrite" in refusal(*words)


def test_a_label_may_be_named_like_the_column_of_b(files, result, data):
    model = collisions(8000, 2)
    columns = {name: model[name].to_numpy() for name in model}
    for given in model, columns, "model.parquet":
        compared = impaqmd.compare(result, data, {"A": model, "B": given}, columns="n")
        assert list(compared.agrees) == ["A", "B"]
    for table in columns, dict(model):
        assert list(impaqmd.compare(result, data, table, columns="n").agrees) == ["simulation 1"]


def test_a_label_stays_text_in_a_spreadsheet(result, data, tmp_path):
    compared = impaqmd.compare(result, data, {"=1+1": collisions(8000, 2)}, columns="apart")
    compared.save(tmp_path / "out")
    for name in "compared", "agreement":
        assert set(pd.read_csv(tmp_path / "out" / f"{name}.csv").simulation) == {"'=1+1"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.drop(columns="b"), "no column 'b'"),
        (lambda x: x.drop(columns="n"), "n=ITS_NAME"),
        (lambda x: x.assign(b=-x.b), "negative"),
        (lambda x: x.assign(b=3.0), "does not fill"),
        (lambda x: x.assign(weight=x.b, genWeight=1), "keep only one"),
        (lambda x: x.assign(n=np.nan), "NaN"),
        (lambda x: x[:0], "no events"),
    ],
)
def test_what_cannot_be_compared_is_refused(result, data, change, message):
    with pytest.raises(InputError, match=message):
        impaqmd.compare(result, data, change(collisions(3000, 2)), columns="apart")


def test_columns_that_differ_only_in_letter_case_keep_their_values_and_units(result, data):
    def with_twins(events):
        events = events.assign(e=events.energy, E=events.n * 3.0)
        events.attrs = {}
        return events.rename(columns={"e": "e [MeV]", "E": "E [GeV]"})

    model = collisions(40_000, 2)
    found = impaqmd.compare(
        result, with_twins(data), with_twins(model), columns=["e [MeV]", "E [GeV]"]
    )
    assert found.units == {"e [MeV]": "MeV", "E [GeV]": "GeV"}
    plain = impaqmd.compare(result, data, model, columns=["energy", "n"]).table()
    factors = np.where(plain.column == "n", 3, 1)
    np.testing.assert_allclose(found.table().simulation_mean, plain.simulation_mean * factors)
