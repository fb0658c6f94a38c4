"""Each export, read by the tool that it is meant for, and held against the result."""

import dataclasses
import json
import re
import shutil
import subprocess
import tarfile
from functools import cache

import numpy as np
import pandas as pd
import pytest
import uproot
import yaml
from hepdata_validator.full_submission_validator import FullSubmissionValidator

import impaqmd
from impaqmd.cli import main
from support import drifting, known
from support.manual import run_page
from support.places import DATA, ROOT

needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
STRICT = ["-std=c++11", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-pedantic", "-Werror"]
ODD = ['int */ "\\\n#error ??/ $x_{%&\\input{y}} <b>é η 多\\', "int"]
CASES = {
    "cuts": {"observables": ["n"], "percentiles": [5, 20, 50], "correct_for": ["run", "vz"]},
    "rising": {"observables": ["forward"], "rising": ["forward"], "cuts": [25, 40.5]},
    "kmeans": {"observables": ["n", "pt"], "correct_for": ["run", "vz"]},
    "posterior": {"observables": ["n", "pt", "other"], "percentiles": [10, 30]},
    "odd": {"observables": ODD, "percentiles": [10, 30]},
}
STORED = DATA


@cache
def case(name):
    """A result, and other events for it. The first has a trigger, and knows its nuclei."""
    options, drifts = known.WHOLE | CASES[name], "correct_for" in CASES[name]
    sizes = {"runs": 16} if drifts else {"drift": 0, "vertex": 0, "bad": False}
    fitted, fresh = (drifting.events(40_000, seed=seed, **sizes) for seed in (1, 2))
    if name == "cuts":
        fitted = fitted[fitted.n > np.random.default_rng(0).uniform(5, 25, len(fitted))]
        options = CASES[name] | {"threshold": 30, "anchor": 0.645, "upper": 260}
        options |= {"projectile": "197Au", "target": "197Au", "energy": 1230}
    if name == "odd":
        fitted, fresh = (x.rename(columns={"pt": ODD[0], "n": ODD[1]}) for x in (fitted, fresh))
    return impaqmd.reconstruct(fitted, **options), fresh


def compiled(folder, source, *flags):
    (folder / "main.cc").write_text(source)
    subprocess.run(["g++", *STRICT, *flags, "main.cc", "-o", "main"], cwd=folder, check=True)
    return folder / "main"


def by_header(result, events, folder, *flags):
    """The class, percentile, weight and corrected first observable of each event, from C++."""
    names = [*result.observables, *(result.correction.columns if result.correction else ())]
    impaqmd.export(result, folder / "classes.h")
    given = ", ".join(f"x[{k}]" for k in range(len(names)))
    source = f"""
        #include "classes.h"
        #include "classes.h"
        #include <cstdio>
        int main() {{
            double x[{len(names)}];
            while (std::fread(x, sizeof x, 1, stdin)) {{
                const double found[] = {{double(impaqmd::centrality_class({given})),
                    impaqmd::percentile({given}), impaqmd::trigger_weight({given}),
                    impaqmd::evaluate({given}).corrected[0]}};
                std::fwrite(found, sizeof found, 1, stdout);
            }}
        }}"""
    content = events[names].to_numpy(float).tobytes()
    answer = subprocess.check_output([compiled(folder, source, *flags)], input=content)
    return np.frombuffer(answer).reshape(-1, 4).T


def assert_as_predict(result, events, folder, *flags):
    label, percentile, weight, corrected = by_header(result, events, folder, *flags)
    right = impaqmd.predict(result, events, unchecked=True)
    np.testing.assert_array_equal(label, right["class"])
    np.testing.assert_allclose(percentile, right.percentile, atol=2e-3)
    np.testing.assert_allclose(weight, right.trigger_weight, rtol=1e-6)
    if result.correction:
        np.testing.assert_array_equal(corrected, right.n_corrected)
    assert set(label) >= set(range(len(result.classes)))
    return right


@needs_compiler
@pytest.mark.parametrize("name", CASES)
def test_the_header_agrees_with_predict_on_every_event(name, tmp_path):
    result, events = case(name)
    events = events.astype(float)
    for k, column in enumerate(result.observables):  # Marks, and values off the ridge.
        events.loc[10 * k : 10 * k + 3, column] = [-999, 1e6, 0, 1.3 * events[column].max()]
    events.loc[100:103, "run"], events.loc[104:106, "vz"] = (
        [7, 1002.5, 1e9, np.nan],
        [0, 99, np.nan],
    )
    right = assert_as_predict(result, events, tmp_path, *["-O2"] * (name == "kmeans"))
    rules = {"cuts": "cuts", "rising": "cuts", "kmeans": "kmeans"}
    assert result.classifier.rule == rules.get(name, "centrality")
    if name == "cuts":
        assert right.trigger_weight.max() > 2 and (right["class"][events.run == 1007] == -1).all()


SELECTIONS = [
    "abs(vz) < 2 and not (run in [3, 5]) or -1 <= vz < 0.5 * N / 40",
    "(word & 4) == 4 && (word >> 60) & 1",
    "run % -3 != -1 and vz != 0 and run not in (7,) and sqrt(vz) ** 2 > 1e-2",
    "max(vz, 0) > 0.5 or min(vz, 0) < -0.5 or isnan(vz)",
    "tag == 'a\"b' or tag not in ['x', 'a\"b'] and !(run > 4)",
    "vz",
]


@needs_compiler
def test_the_header_selects_as_predict_does(tmp_path):
    random, size = np.random.default_rng(1), 400
    events = pd.DataFrame(
        {
            "forward": random.choice([20.0, 30, 33, 45, -999, 65535], size),
            "N": random.integers(0, 200, size).astype(float),
            "vz": random.choice([np.nan, -99, -3, -0.7, 0, 0.05, 0.3, 1, 4], size),
            "run": random.integers(-4, 9, size).astype(float),
            "word": random.integers(0, 2**62, size),
            "tag": random.choice(["x", "y", 'a"b'], size),
        }
    )
    rows = events.map(lambda x: json.dumps(x).replace("NaN", "NAN")).to_dict("records")
    includes, calls, right = [], [], []
    for k, select in enumerate(SELECTIONS):
        steps = {"select": select, "marks": ["vz=-99", "forward=33"]}
        result = dataclasses.replace(case("rising")[0], options=steps)
        header = impaqmd.export(result, tmp_path / f"{k}.h", namespace=f"s{k}").read_text()
        columns = re.findall(r'is "(\w+)"', header)
        includes.append(f'#include "{k}.h"')
        calls += [f"s{k}::centrality_class({', '.join(row[x] for x in columns)})" for row in rows]
        right.append(impaqmd.predict(result, events, unchecked=True)["class"])
        assert 10 < (right[-1] >= 0).sum() < 0.5 * size
    body = f'const int k[] = {{{", ".join(calls)}}}; for (int x : k) std::printf("%d ", x);'
    source = "\n".join([*includes, "#include <cstdio>", f"int main() {{ {body} }}"])
    labels = subprocess.check_output([compiled(tmp_path, source)]).split()
    np.testing.assert_array_equal(np.array(labels, int).reshape(-1, size), right)


@needs_compiler
def test_the_header_tells_apart_columns_that_differ_only_in_case(tmp_path):
    random = np.random.default_rng(0)
    events = pd.DataFrame({"Z": random.poisson(200 * np.exp(-3 * random.random(20_000)))})
    events = events.assign(z=random.normal(0, 5, len(events)), Tag=random.integers(0, 9, 20_000))
    told = {"complete": True, "b_max": 12, "select": "z < 4 and Tag > 0 and tag < 8"}
    result = impaqmd.reconstruct(events, observables="Z", **told)
    header = impaqmd.export(result, tmp_path / "twins.h", namespace="s").read_text()
    assert re.findall(r'is "(\w+)"', header) == ["Z", "z", "Tag"]
    calls = [f"s::centrality_class({x.Z}, {x.z}, {x.Tag})" for x in events[:200].itertuples()]
    body = f'const int k[] = {{{", ".join(calls)}}}; for (int x : k) std::printf("%d ", x);'
    source = f'#include "twins.h"\n#include <cstdio>\nint main() {{ {body} }}'
    labels = np.array(subprocess.check_output([compiled(tmp_path, source)]).split(), int)
    np.testing.assert_array_equal(labels, impaqmd.predict(result, events)["class"][:200])
    with pytest.raises(impaqmd.InputError, match="no column 'z'"):
        impaqmd.predict(result, events.drop(columns="z"))

    del result.seen.origin["twins"]  # As in a result of 0.4.0.
    header = impaqmd.export(result, tmp_path / "earlier.h").read_text()
    assert re.findall(r'is "(\w+)"', header) == ["Z", "z", "Tag", "tag"]


@needs_compiler
@pytest.mark.parametrize("number", [1, 2])
def test_results_of_earlier_versions(number, tmp_path):
    file = STORED / f"result-format-{number}.json"
    result = impaqmd.load(file)
    mean = np.repeat(result.kernel.mean, 20, axis=0)
    values = mean * np.random.default_rng(1).normal(1, 0.05, mean.shape)
    assert_as_predict(result, pd.DataFrame(values, columns=result.observables), tmp_path)
    for suffix in ("root", "tex", "tar.gz"):
        main(["export", file, "-o", tmp_path / f"x.{suffix}"])
    assert FullSubmissionValidator().validate(archive=str(tmp_path / "x.tar.gz"))


@needs_compiler
def test_two_headers_in_one_program_and_their_text(tmp_path):
    cuts, odd = case("cuts")[0], case("odd")[0]
    impaqmd.export(cuts, tmp_path / "a.h", namespace="run7::tracks")
    impaqmd.export(odd, tmp_path / "b.hpp")
    source = """
        #include "a.h"
        #include "b.hpp"
        #include <cstdio>
        int main() {
            std::printf("%.17g %d %s", run7::tracks::classes::n_part_mean_low[1],
                impaqmd::centrality_class(NAN, 1), impaqmd::arguments[0]);
        }"""
    low, label, name = subprocess.check_output([compiled(tmp_path, source)]).decode().split(" ", 2)
    assert (float(low), label, name) == (cuts.classes[1].n_part_mean_band[0], "-1", ODD[0])


@pytest.mark.parametrize("name", ["cuts", "odd"])
def test_the_root_file(name, tmp_path):
    result = case(name)[0]
    with uproot.open(impaqmd.export(result, tmp_path / "classes.root")) as file:
        tree, table = file["classes/table"].arrays(library="np"), result.table()
        assert file["classes/table"].classname == "TTree"
        for column in table.columns[4:]:
            if not column.startswith(("centroid_", "b_unit")):
                np.testing.assert_array_equal(tree[column], table[column])
        for k, item in enumerate(result.classes):
            density, edges = file[f"b/class_{k}"].to_numpy()
            moments = (density * np.diff(edges)) @ np.vander((edges[1:] + edges[:-1]) / 2, 2)
            assert moments == pytest.approx([item.b_mean, 1], abs=5e-3)
        data, shown = file["spectrum/counts"], result.diagnostics
        np.testing.assert_allclose(data.values(), shown.contents[::-1])
        np.testing.assert_allclose(data.errors(), shown.errors[::-1])
        ratio = file["spectrum/data"].values() / file["spectrum/fit"].values().clip(1e-9)
        assert np.median(ratio) == pytest.approx(1, abs=0.05)
        assert result.provenance.values_sha256 in file["about"]
        half_band = (table.b_mean_high - table.b_mean_low) / 2
        np.testing.assert_allclose(file["classes/b_mean"].errors(), half_band / 1.96)
        for exact in "classes/b_mean_low", "classes/fraction", "spectrum/fit":
            assert not file[exact].errors().any()
        if name == "odd":
            np.testing.assert_array_equal(file["spectrum/data_2d"].values(), shown.plane_contents)
            assert ODD[0] in file["about"] and not {*"#\\{"} & {*data.axis().member("fTitle")}
        else:
            assert 1007 not in file["gains_0/table"]["run"].array(library="np")
            assert file["trigger_weights/table"]["weight"].array(library="np").max() > 2


@pytest.mark.parametrize("name", ["cuts", "rising", "odd"])
def test_hepdata_accepts_the_submission(name, tmp_path):
    result = case(name)[0]
    path, validator = impaqmd.export(result, tmp_path / "x.tar.gz"), FullSubmissionValidator()
    assert validator.validate(archive=str(path)), validator.get_messages()
    with tarfile.open(path) as archive:
        about = next(yaml.safe_load_all(archive.extractfile("submission.yaml")))["comment"]
        table = yaml.safe_load(archive.extractfile("classes.yaml"))
    assert result.provenance.values_sha256 in about and "<b>" not in about and "$" not in about
    columns = {x["header"]["name"]: x["values"] for x in table["dependent_variables"]}
    for item, entry in zip(result.classes, columns[r"$\langle b\rangle$"], strict=True):
        ends = entry["value"] + np.array(list(entry["errors"][0]["asymerror"].values()))
        assert [entry["value"], *ends] == pytest.approx([item.b_mean, *item.b_mean_band], abs=1e-3)


def test_the_latex_table(tmp_path):
    result = case("cuts")[0]
    text, first = impaqmd.export(result, tmp_path / "cuts.tex").read_text(), result.classes[0]
    row = next(
        line for line in text.splitlines() if f"--${round(first.percentiles[1], 1):g}$ &" in line
    )
    cut, b, _, n_part = (float(re.search(r"[\d.]+", x)[0]) for x in row.split("&")[1:5])
    assert (cut, b, n_part) == pytest.approx((first.cut, first.b_mean, first.n_part_mean), rel=0.01)
    assert re.search(r"caption.*standard error.*in the table is a 95\\% band", text)
    odd = impaqmd.export(case("odd")[0], tmp_path / "odd.tex").read_text()
    assert r"\$x\_\{\%\&\textbackslash{}input\{y\}\} $<$b$>$\'{e} $\eta$ (U+591A)" in odd
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed, so the tables were not typeset")
    paper = r"\documentclass{article}\begin{document}\input{cuts}\input{odd}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, check=True, input=b"")


def test_a_histogram_with_an_overflow_and_no_scale(tmp_path):
    counts, edges = np.histogram(known.events(40_000).n, np.r_[0:240:4, np.inf])
    result = impaqmd.reconstruct((counts, edges), complete=True, classes=1)
    with uproot.open(impaqmd.export(result, tmp_path / "a:b.root").open("rb")) as file:
        assert file["spectrum/counts"].values(flow=True).sum() == 40_000
        assert file["b/class_0"].axis().member("fTitle") == "b [b_max]"
    archive = impaqmd.export(result, tmp_path / "x.tgz")
    assert FullSubmissionValidator().validate(archive=str(archive))


def test_refusals(tmp_path, refusal):
    folder, header = STORED / "result-format-2.json", tmp_path / "x.h"
    assert ".h (C++), .root, .tex" in refusal("export", folder, "-o", tmp_path / "x.pdf")
    assert "holds no result" in refusal("export", tmp_path, "-o", header)
    assert "C++ name" in refusal("export", folder, "-o", header, "--namespace", "a{}int b")
    assert "'new' is none" in refusal("export", folder, "-o", header, "--namespace", "run7::new")
    with pytest.raises(impaqmd.FitError, match="failed"):
        impaqmd.export(dataclasses.replace(impaqmd.load(folder), status="no knee"), header)
    assert not list(tmp_path.iterdir())
    header.write_text("mine")
    assert "--overwrite" in refusal("export", folder, "-o", header)
    assert header.read_text() == "mine"


@needs_compiler
def test_the_guide_runs_and_the_data_cannot_be_replaced(tmp_path, monkeypatch, refusal):
    monkeypatch.chdir(tmp_path)
    run_page("docs/guides/export.md")
    page = (ROOT / "docs/guides/export.md").read_text()
    program = compiled(tmp_path, page.partition("```cpp\n")[2].partition("```")[0])
    assert subprocess.check_output([program], text=True).startswith("class 1, ")
    assert "is also an input" in refusal("export", "centrality", "-o", "run.root", "--overwrite")
