"""train, predict and explain as they are typed, and what they store."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import uproot

import impaqmd
from impaqmd.cli import main
from impaqmd.files.output import new_folder
from support import linear
from support.places import DATA

STORED = DATA / "model-format-1"


def test_from_a_foreign_table_to_classes_with_odd_names(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    names = {"b": "bimp", "n": "<script>", "et": "=1+1", "z": "$z^$"}
    linear.events(3000, 1).rename(columns=names).to_csv("known.csv", sep=";", index=False)
    data = linear.events(1500, 2).rename(columns=names).assign(number=np.arange(1500))
    data.to_parquet("data.parquet")
    features = [*names.values()][1:]
    words = ["known.csv", "--model", "lightgbm", "--truth", "BIMP", "--features", *features]
    main(["train", *words, "-o", "model"])
    words = ["--calibrate", "model/training_b.csv", "--classes", "3", "--keep", "number"]
    main(["predict", "model", "data.parquet", *words, "-o", "b.parquet"])
    main(["explain", "model", "data.parquet", "--events", "100", "-o", "why"])

    found, classes = pd.read_parquet("b.parquet"), pd.read_csv("b-classes/classes.csv")
    assert list(found) == ["number", "b_mean", "b_low", "b_high", "class"]
    assert found.number.equals(data.number)
    assert classes.b_mean.tolist() == pytest.approx(
        data.bimp.groupby(found["class"]).mean(), abs=0.15
    )
    assert classes.b_mean.tolist() == pytest.approx([4 / 3, 4, 20 / 3], abs=0.3)
    assert impaqmd.Settings(**run, events=1, b_table="b-classes/class_0.csv").stored()["b_table"]
    for report in ("model", "why"):
        assert "<script>" not in Path(report, "report.html").read_text()
    for table in ("importance", "pearson"):
        text = Path("why", f"{table}.csv").read_text()
        assert text.count("=1+1") == text.count("'=1+1") > 0
    shap = pd.read_parquet("why/contributions.parquet")
    assert np.allclose(shap.base + shap.filter(like="shap_").sum(axis=1), shap.estimate)


def test_a_root_tree_with_an_array_branch(tmp_path):
    table = linear.events(1000, 3)
    with uproot.recreate(tmp_path / "e.root") as file:
        arrays = {"b": table.b.to_numpy(), "all": table[linear.NAMES].to_numpy().copy()}
        file.mktree("t", {"b": "f8", "all": np.dtype(("f8", (4,)))}).extend(arrays)
    model = impaqmd.train(f"{tmp_path}/e.root:t", model="lightgbm", features="all")
    plain = impaqmd.train(table, model="lightgbm", features=linear.NAMES)
    assert np.array_equal(model.predict(f"{tmp_path}/e.root:t"), plain.predict(table))


@pytest.mark.parametrize(
    ("change", "words", "cause"),
    [
        (lambda x: x, [], "with --features"),
        (lambda x: x, ["--features", "n", "m", "pt"], "lacks the feature(s) m, pt"),
        (lambda x: x, ["--features", "n", "N"], "named twice"),
        (lambda x: x, ["--features", "n", "--model", "cnn"], "square image"),
        (lambda x: x, ["--features", "n", "--rounds", "1e9"], "rounds must be"),
        (lambda x: x, ["--features", "n", "--validation", "nan"], "finite"),
        (lambda x: x[:50], ["--features", "n"], "too few events"),
        (lambda x: x[:0], ["--features", "n"], "no events"),
        (lambda x: x.drop(columns="b"), ["--features", "n"], "no column 'b'"),
        (lambda x: x.assign(b=2.0), ["--features", "n"], "one b"),
        (lambda x: x.assign(b=x.b - 1), ["--features", "n"], "negative"),
        (lambda x: x.assign(b=x.b * 1e3), ["--features", "n"], "at most 50 fm"),
        (lambda x: x.assign(n=x.n.mask(x.index == 7)), ["--features", "n"], "row 8"),
        (lambda x: x.assign(weight=x.b), ["--features", "n"], "add --weights weight"),
        (
            lambda x: x.assign(n=[[1.0] * (2 + k % 2) for k in x.index]),
            ["--features", "n"],
            "every row",
        ),
        (lambda x: x.assign(n=[[1, np.inf]] * len(x)), ["--features", "n"], "'inf' in row 1"),
    ],
)
def test_bad_training_input_gets_one_line(change, words, cause, refusal, fresh, tmp_path):
    change(fresh[:400]).to_parquet(tmp_path / "e.parquet")
    assert cause in refusal("train", tmp_path / "e.parquet", *words, "-o", tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["e.parquet"]


def test_a_refused_prediction_leaves_nothing(folder, refusal, fresh, tmp_path):
    fresh.drop(columns=["et", "z"]).to_parquet(lacking := tmp_path / "lacking.parquet")
    fresh.assign(n=fresh.n * 0.7).to_parquet(other := tmp_path / "other.parquet")
    output = ["-o", tmp_path / "b.parquet"]
    assert "lacks the feature(s) et, z" in refusal("predict", folder, lacking, *output)
    assert "--calibrate" in refusal("predict", folder, other, *output)
    assert "--calibrate" in refusal("predict", folder, other, "--classes", "2", *output)
    assert "does not fit" in refusal("explain", folder, other, "-o", tmp_path / "why")
    assert "exists" in refusal("train", other, "-o", folder)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_model_of_format_1_gives_the_answers_of_release_0_4():
    model, table = impaqmd.load(STORED), linear.events(2000, 11)
    plain = impaqmd.predict(model, table)
    wanted = [[1.8902, 1.2578, 2.4158], [4.6093, 4.2421, 4.9211], [5.6828, 5.1912, 5.9531]]
    np.testing.assert_allclose(plain[:3], wanted, atol=1e-4)
    assert linear.error(plain, table) < 0.45
    importance = impaqmd.explain(model, table, events=5).importance.mean_abs_shap.to_dict()
    assert importance == pytest.approx(
        {"n": 0.831, "et": 0.717, "z": 0.207, "junk": 0.049}, abs=1e-3
    )

    other = linear.other_physics(linear.events(2000, 11, geometric=True, noise=1.3))
    options = {"calibrate": {"b_fm": [0, 8], "density": [0, 1]}, "percentiles": [20]}
    wanted = [[4.0879, 3.62, 4.5452, 1], [6.5056, 5.9569, 6.9909, 1], [7.0985, 6.6231, 7.6044, 1]]
    np.testing.assert_allclose(impaqmd.predict(model, other, **options)[:3], wanted, atol=1e-4)
    central = impaqmd.classify(model, other, **options)[0]
    moments = [central.b_mean, *central.b_mean_band, central.b_std, *central.b_std_band]
    np.testing.assert_allclose(moments, [2.5221, 2.2794, 2.7649, 0.9209, 0.7658, 1.0761], atol=1e-4)


def test_train_and_explain_write_their_folders_from_python(fresh, tmp_path):
    options = {"model": "lightgbm", "features": linear.NAMES, "rounds": 20}
    model = impaqmd.train(fresh, **options, output=tmp_path / "model")
    assert np.array_equal(impaqmd.load(tmp_path / "model").predict(fresh), model.predict(fresh))
    explanation = impaqmd.explain(model, fresh, events=5, output=tmp_path / "why")
    stored = pd.read_csv(tmp_path / "why" / "importance.csv", index_col="feature")
    pd.testing.assert_frame_equal(stored, explanation.importance, rtol=1e-6)


def test_a_newer_or_damaged_model_is_refused(tmp_path):
    copy = shutil.copytree(STORED, tmp_path / "model")
    stored = json.loads((copy / "model.json").read_text())
    (copy / "model.json").write_text(json.dumps(stored | {"format": 2}))
    with pytest.raises(impaqmd.InputError, match="upgrade impaqmd"):
        impaqmd.load(copy)
    (copy / "model.json").write_text(json.dumps(stored))
    for name in stored["files"]:
        (copy / name).write_bytes((STORED / name).read_bytes()[:-40])
        with pytest.raises(impaqmd.InputError, match=f"{name} is missing or damaged"):
            impaqmd.load(copy)
        shutil.copy(STORED / name, copy)


def test_an_edited_model_is_refused(tmp_path):
    copy = shutil.copytree(STORED, tmp_path / "model")
    stored = json.loads((copy / "model.json").read_text())
    (copy / "model.json").write_text(json.dumps(stored | {"b_range": [0, 7]}))
    with pytest.raises(impaqmd.InputError, match="damaged"):
        impaqmd.load(copy)


def test_no_output_folder_replaces_an_input(model, refusal, fresh, tmp_path):
    model.save(folder := tmp_path / "model")
    with new_folder(demo := tmp_path / "demo") as draft:
        fresh.to_parquet(draft / "events.parquet")
    data, sorting = demo / "events.parquet", ["--calibrate", "training", "--classes", "2"]
    for words in (
        ["explain", folder, data, "-o", folder],
        ["predict", folder, data, *sorting, "--tables", folder, "-o", tmp_path / "b.parquet"],
        ["train", data, "--features", "n", "-o", demo],
        ["reconstruct", data, "--observables", "n", "--complete", "-o", demo],
    ):
        assert "would be lost" in refusal(*words, "--overwrite")
    assert len(impaqmd.predict(folder, data)) == len(fresh)


@pytest.mark.parametrize(
    ("options", "cause"), [({"truth": ""}, "known b"), ({"weights": np.ones(300)}, "must be text")]
)
def test_columns_must_be_named(options, cause):
    with pytest.raises(impaqmd.InputError, match=cause):
        impaqmd.train(linear.events(300, 1), features=linear.NAMES, **options)
