"""What every report gets by declaring its tables: digits, labels, figures, exports and `load`."""

import dataclasses
import json
import re
import shutil
import subprocess
import tarfile
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import uproot
import yaml
from hepdata_validator.full_submission_validator import FullSubmissionValidator
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.typing import NDArray

import impaqmd
from impaqmd.cli import main
from impaqmd.files.store import from_plain, read_record, to_plain
from impaqmd.labels import Labels
from impaqmd.quantities import DataTable, Quantity, class_name, with_errors
from impaqmd.report import StoredTables

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((0.827, 0.119), "0.83 ± 0.12"),  # This and the next are the PDG's own examples.
        ((0.827, 0.367), "0.8 ± 0.4"),
        ((1083.2, 98), "1080 ± 100"),
        ((-0.001, 0.4), "0.0 ± 0.4"),
        ((5.04, [0.101, 0.099]), "5.04 ± 0.10"),
        ((5.04, [0, 0.2]), "5.04 +0.20 -0.00"),
        ((5.04, 1e-5, 0.2), "5.04 ± 0.01 ± 0.20"),
        ((4.63e-9, 9e-10), "(4.6 ± 0.9)e-9"),
        ((10.0003,), "10.00"),
        ((2.5,), "2.5"),
        ((1234567.0, 0), "1234567"),
        ((2.34567, np.nan), "2.346"),
        ((2.34567, 0.02, np.nan), "2.346 ± 0.020 ± ?"),
        ((np.nan, 1), "-"),
    ],
)
def test_digits(numbers, text):
    assert with_errors(*numbers) == text


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.floats(-1e4, 1e4), st.floats(2e-3, 1e4))
def test_rounding_loses_nothing_and_shows_no_noise(value, error):
    shown, shown_error = with_errors(value, error).split(" ± ")
    assert abs(float(shown) - value) <= 0.15 * error
    assert float(shown_error) == pytest.approx(error, rel=0.15)
    assert len(shown_error.replace(".", "").strip("0")) <= 2


def test_classes_are_named_by_the_percentiles_that_they_reach():
    ends = [(0, 4.93), (10.2, 19.8), (2.5, 5), (4.4, 10), (0, 0.1), (0.1, 0.25)]
    names = ["0-5%", "10-20%", "2.5-5%", "4.4-10%", "0-0.1%", "0.1-0.25%"]
    assert [class_name(*x) for x in ends] == names


def test_a_label_keeps_or_replaces_the_unit():
    label = Labels.of(["et_light=$E_T$", "pt=$p_T$ [GeV/$c$]", "x=[cm]", "N=big", "n=a=b"])
    assert label("ET Light (GeV)", "GeV") == "$E_T$ [GeV]"
    assert (label("pt", "GeV/c"), label("x"), label("n")) == ("$p_T$ [GeV/$c$]", "x [cm]", "a=b")
    assert label("$y$", "$") == r"\$y\$ [\$]"
    with pytest.raises(impaqmd.InputError, match="converts nothing"):
        label("pt", "MeV/c")


@pytest.mark.parametrize(
    "label",
    ["n", "n=$x", r"n=$\input{y}$", r"n=$\text{\input y}$", "n=$^^5cinput$", "n=${$", {"n": 1}, 5],
)
def test_a_bad_label_is_refused_before_the_work(label):
    with pytest.raises(impaqmd.InputError, match="--label"):
        impaqmd.reconstruct("absent.root", label=label)


class Key(NamedTuple):
    name: str
    number: int


@dataclasses.dataclass
class Everything:
    arrays: list[NDArray]
    frames: dict[Key, pd.DataFrame]
    number: float
    inner: Quantity | None


def test_any_record_is_read_back_as_it_was(tmp_path):
    arrays = [
        np.array([np.inf, np.nan, 0.1]),
        np.zeros((0, 3), "i2"),
        np.array(["a"]),
        np.eye(2) > 0,
    ]
    frame = pd.DataFrame({"x": [np.nan] * 2, "k": [1, 2], "s": ["a", "b"]}).set_index("s")
    record = Everything(arrays, {Key("a", 1): frame}, np.nan, Quantity("q", [1.0]))
    (tmp_path / "r").write_text(json.dumps({"format": 1} | to_plain(record, tagged=True)))
    again = from_plain(
        read_record(tmp_path / "r", dict, newest=1, what=""), Everything, tagged=True
    )
    for array, right in zip(again.arrays, arrays, strict=True):
        np.testing.assert_array_equal(array, right, strict=True)
    pd.testing.assert_frame_equal(again.frames[Key("a", 1)], frame)
    assert np.isnan(again.number) and next(iter(again.frames)).name == "a"


def random_report(seed):
    """Tables of all widths and lengths, with every kind of axis, number and error."""
    random, tables = np.random.default_rng(seed), []
    for k in range(12):
        rows, columns = random.choice([1, 5, 70]) if k < 3 else 3, []
        axes = np.arange(rows + 1) * 2.5 - 5, np.arange(rows) / 3, ["[UrQMD] *W%"] * rows
        for j in range(random.integers(1, 14)):
            scale = 10.0 ** random.integers(-7, 7)
            values, error = scale * random.normal(size=rows), scale * random.random((2, rows)) / 30
            values[random.random(rows) < 0.1] = np.nan
            errors = [{}, {"stat": error[0]}, {"stat": error[0], "syst": error}][j % 3]
            band = values + error * [[-2], [2]] if random.random() < 0.3 else None
            words = random.choice(["", "data", "SMASH with a MOMENTUM term"])
            named = {"column": "nz"} if j % 2 else {"symbol": r"\langle N_\mathrm{part}\rangle"}
            columns.append(Quantity(f"c{j}", values, words, errors=errors, band=band, **named))
        columns.append(Quantity("verdict", ["differs & more"] * rows))
        axis = Quantity("x", axes[k % 3], unit="MeV/c")
        tables.append(DataTable("table", "Means in 58Ni+64Ni.", axis, columns))
    return StoredTables("Title", ["A note."], tables).set_style(label=r"nz=$\langle N/Z\rangle$ η")


@needs_latex
@pytest.mark.parametrize("errors", ["band", "apart"])
def test_any_table_fits_a_page_of_two_columns(errors, tmp_path):
    text = impaqmd.export(random_report(1), tmp_path / "x.tex", errors=errors).read_text()
    assert r"\begin{table}" in text and r"\begin{table*}" in text and "$^{58}$Ni+$^{64}$Ni" in text
    pages = text.replace("\n\n", "\n\\clearpage\n")
    paper = rf"\documentclass[twocolumn]{{article}}\begin{{document}}{pages}\end{{document}}"
    (tmp_path / "paper.tex").write_text(paper.replace("{document}", "{document}\n"))
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, input=b"")
    assert not re.findall(rb"Overfull.*|Float too large.*", log)


def test_any_table_goes_to_hepdata_and_root(tmp_path):
    report, validator = random_report(2), FullSubmissionValidator()
    archive = impaqmd.export(report, tmp_path / "x.tar.gz", errors="apart")
    assert validator.validate(archive=str(archive)), validator.get_messages()
    with uproot.open(impaqmd.export(report, tmp_path / "x.root")) as file:
        trees = [file[name] for name in file.keys(filter_classname="TTree")]
        for tree, table in zip(trees, report.parts, strict=True):
            np.testing.assert_array_equal(tree["c0"].array(library="np"), table.columns[0].values)
            assert tree["verdict"].array(library="np")[0] == "differs & more"


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """The folder of a reconstruction with labels and PDF figures."""
    folder, random = tmp_path_factory.mktemp("labelled"), np.random.default_rng(1)
    events = pd.DataFrame({"tracks": random.poisson(200 * np.exp(-4 * random.random(20_000)))})
    events.to_parquet(folder / "events.parquet")
    words = "--complete --sigma 6800 --sigma-error 300 --percentiles 5 10 40 --figures pdf --config"
    (config := folder / "c.toml").write_text("[label]\ntracks = '$N_\\mathrm{ch}$ [hits]'")
    main(
        ["reconstruct", folder / "events.parquet", *words.split(), config, "-o", folder / "result"]
    )
    return folder / "result"


def test_figures_hold_their_fonts_and_the_labels_are_kept(labelled, tmp_path, capsys):
    assert {x.suffix for x in labelled.glob("[sk]*")} == {".pdf"}
    content = (labelled / "classes.pdf").read_bytes()
    assert b"/FontFile2" in content and b"/Type3" not in content
    result = impaqmd.load(labelled)
    spectrum, classes = result.plot().axes
    assert spectrum.get_xlabel() == r"$N_\mathrm{ch}$ [hits]"
    names = [text.get_text() for text in classes.get_legend().get_texts()]
    assert names == [item.name for item in result.classes] and names[0] == "0-5%"
    drawing = (result.set_style(figures="svg").save(tmp_path / "svg") / "classes.svg").read_text()
    assert "<text" not in drawing and "DejaVuSans-" in drawing
    table = impaqmd.export(result, tmp_path / "x.tex", label=["b_std=width", "trcks=x"]).read_text()
    assert r"Centrality & $N_\mathrm{ch}$ & $\langle b\rangle$ & width" in table
    assert re.findall(r"--label (\w+)", capsys.readouterr().err) == ["trcks"]
    assert "b_std" not in result.label


def test_errors_apart_add_up_to_the_band(labelled, tmp_path):
    main(["export", labelled, "-o", tmp_path / "x.tar.gz", "--errors", "apart"])
    with tarfile.open(tmp_path / "x.tar.gz") as archive:
        table = yaml.safe_load(archive.extractfile("classes.yaml"))
    edges = [x["high"] for x in table["independent_variables"][0]["values"]]
    assert edges == [round(x, 3) for x in edges]
    columns = {x["header"]["name"]: x["values"] for x in table["dependent_variables"]}
    classes = impaqmd.load(labelled).classes
    for item, entry in zip(classes, columns[r"$\langle b\rangle$"], strict=True):
        up = {x["label"]: x.get("symerror") or x["asymerror"]["plus"] for x in entry["errors"]}
        statistics, band = item.band_terms["b_mean"]["statistics"], item.b_mean_band
        assert 1.96 * up["stat"] == pytest.approx(statistics[1], rel=0.01)
        assert 1.96 * np.hypot(up["stat"], up["sys"]) == pytest.approx(band[1] - item.b_mean, 0.01)
    text = impaqmd.export(labelled, tmp_path / "x.tex", errors="apart").read_text()
    assert "Standard errors are statistical, and then systematic." in text


def test_a_folder_is_read_back_or_refused_in_a_line(tmp_path, refusal):
    report = random_report(3)
    folder = report.save(tmp_path / "saved")
    assert str(impaqmd.load(folder)) == str(report) and impaqmd.load(folder).label == report.label
    assert "only a reconstruction" in refusal("export", folder, "-o", tmp_path / "x.h")
    stored = json.loads((folder / "report.json").read_text())
    changes = {"kind": "os.system"}, {"fields": {"title": 1}}, {"style": {"label": r"a=$\def$"}}
    for change, cause in [
        *zip(changes, ("damaged", "damaged", "--label"), strict=True),
        ({"format": 2}, "upgrade"),
    ]:
        (folder / "report.json").write_text(json.dumps(stored | change))
        assert cause in refusal("export", folder, "-o", tmp_path / "x.tex")
    (folder / "report.json").unlink()
    assert "make it again" in refusal("export", folder, "-o", tmp_path / "x.tex")
