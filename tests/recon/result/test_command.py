"""The commands, the result folder and the report."""

import json
import pickle
import shutil
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import impaqmd
from impaqmd.cli import main
from impaqmd.errors import FitError, InputError
from impaqmd.report import Section
from support.known import column
from support.places import DATA


def fails(capsys, *words):
    """The one line that a failing command prints."""
    with pytest.raises(SystemExit) as stop:
        main(words)
    assert stop.value.code
    (line,) = capsys.readouterr().err.splitlines()
    return line


def test_folder_holds_the_documented_result(result, folder):
    stored = json.loads((folder / "result.json").read_text())
    assert (stored["format"], stored["status"]) == (2, "converged")
    assert stored["chi2_reduced"] == result.chi2_reduced
    assert {"models", "statistics"} <= set(stored["band"]["included"])
    for item in stored["classes"]:
        assert item["b_mean_band"][0] < item["b_mean"] < item["b_mean_band"][1]
        assert item["b_std_band"][0] < item["b_std"] < item["b_std_band"][1]
        assert {"fraction", "centroid", "true_b_mean", "true_b_std", "wasserstein"} <= set(item)
        b, density = pd.read_csv(folder / item["table"])[["b_fm", "density"]].to_numpy().T
        assert np.trapezoid(density, b) == pytest.approx(1, abs=1e-5)
        assert np.trapezoid(b * density, b) == pytest.approx(item["b_mean"], abs=1e-4)
    pd.testing.assert_frame_equal(pd.read_csv(folder / "classes.csv"), result.table())
    html = (folder / "report.html").read_text()
    assert html.count("<img") == html.count('src="data:image/png') == 3
    assert "://" not in html


def test_result_json_alone_gives_the_result_back(table, result, folder, tmp_path):
    shutil.copy(folder / "result.json", tmp_path)
    loaded = impaqmd.load(tmp_path)
    assert str(loaded) == str(result)
    pd.testing.assert_frame_equal(loaded.predict(table[:3000]), result.predict(table[:3000]))
    assert "<img" in loaded._repr_html_()


ANSWERS_OF_RELEASE_0_4 = {
    1: [[1.6676, 0.8955, 2.4205, 0, 1.09, 1], [10.979, 10.5788, 11.4125, 2, 84.39, 1]],
    2: [[1.7003, 0.9127, 2.4693, 0, 1.2137, 1], [11.0703, 10.5912, 11.5664, 2, 84.7205, 1]],
}


@pytest.mark.parametrize("version", ANSWERS_OF_RELEASE_0_4)
def test_a_result_of_each_format_gives_the_answers_that_it_gave(version):
    result = impaqmd.load(DATA / f"result-format-{version}.json")
    answers = result.predict({"n": [200, 20], "pt": [60, 4]})
    np.testing.assert_allclose(answers, ANSWERS_OF_RELEASE_0_4[version], atol=1e-3)


def test_a_result_survives_pickling_and_copying(result):
    for copy in (pickle.loads(pickle.dumps(result)), deepcopy(result), replace(result)):
        assert str(copy) == str(result) and str(copy.classes) == str(result.classes)
    assert "centrality" in str(result.classes) and "b_mean_band" in str(result.classes[0])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace('"covariance"', '"other"'), "damaged"),
        (lambda text: text.replace('"format": 2', '"format": 3'), "upgrade"),
    ],
)
def test_a_damaged_or_newer_result_is_refused(folder, tmp_path, spoil, cause):
    (tmp_path / "result.json").write_text(spoil((folder / "result.json").read_text()))
    with pytest.raises(InputError, match=cause):
        impaqmd.load(tmp_path)


def test_reconstruct_then_predict(table, tmp_path, capsys):
    name = "<script>$x^$"
    data, output = tmp_path / "events.csv", tmp_path / "classes"
    table[:20_000].rename(columns={"n": name}).to_csv(data, index=False)
    words = [
        "reconstruct",
        data,
        "--observables",
        name,
        "--complete",
        "--sigma",
        "4524",
        "-o",
        output,
    ]
    main([*words, "--percentiles", "10", "30"])
    assert "100% is 4524 mb" in capsys.readouterr().out
    assert "<script>" not in (output / "report.html").read_text()
    assert "--overwrite" in fails(capsys, *words)

    main(["predict", output, data, "--keep", "b", "-o", tmp_path / "b.parquet"])
    found = pd.read_parquet(tmp_path / "b.parquet")
    assert list(found) == [
        "b",
        "b_mean",
        "b_low",
        "b_high",
        "class",
        "percentile",
        "trigger_weight",
    ]
    np.testing.assert_allclose(found.b, table.b[:20_000])
    assert (found.b_mean - found.b).abs().mean() < 0.6
    pd.read_csv(data).to_parquet(data := tmp_path / "events.parquet")
    assert "also an input" in fails(capsys, "predict", output, data, "-o", data, "--overwrite")
    assert "--level" in fails(
        capsys, "predict", output, data, "--level", "68", "-o", tmp_path / "c"
    )


def test_a_failed_fit_is_stored_with_its_reason_and_no_classes(tmp_path, capsys):
    data, output = tmp_path / "bump.parquet", tmp_path / "bump"
    pd.DataFrame({"n": np.random.default_rng(0).poisson(80, 20_000)}).to_parquet(data)
    line = fails(capsys, "reconstruct", data, "--complete", "-o", output)
    stored = json.loads((output / "result.json").read_text())
    assert stored["status"] != "converged"
    assert stored["status"] in line
    assert stored["classes"] == []
    assert "FAILED" in (output / "report.html").read_text()
    assert "failed" in fails(capsys, "predict", output, data, "-o", tmp_path / "b.parquet")
    with pytest.raises(FitError) as error:
        impaqmd.reconstruct(data, complete=True)
    assert str(pickle.loads(pickle.dumps(error.value))) == stored["status"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda table: table[:300], "too few events"),
        (lambda table: table.drop(columns="pt"), "pt"),
        (lambda table: table.assign(pt=3.0), "pt is constant"),
        (lambda table: table.assign(pt=table.pt.where(table.index != 7)), "pt"),
        (lambda table: table.assign(pt="high"), "pt"),
        (lambda table: table.assign(pt=2 * table.n + 1), "pt follows from"),
    ],
)
def test_bad_data_get_one_line_and_no_folder(table, tmp_path, capsys, spoil, cause):
    spoil(table[:5000]).to_parquet(data := tmp_path / "events.parquet")
    words = ["reconstruct", data, "--observables", "n", "pt", "--complete", "-o", tmp_path / "out"]
    assert cause in fails(capsys, *words)
    assert list(tmp_path.iterdir()) == [data]


def test_a_report_takes_further_sections(table, tmp_path):
    result = impaqmd.reconstruct(
        table[:20_000], observables=["n", "pt", "other"], complete=True, classes=3
    )
    result.save(tmp_path / "r", sections=[Section("More <b>", ["text"], [["a"], ["1"]])])
    assert "<h2>More &lt;b&gt;</h2>" in (tmp_path / "r" / "report.html").read_text()
    assert (tmp_path / "r" / "class_0.csv").read_text().startswith("b_over_b_max,density")
    assert len(column(result, "b_mean")) == 3
