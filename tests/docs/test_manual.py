"""The manual's links lead somewhere, its examples run, and its reference is whole."""

import ast
import inspect
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import uproot

import impaqmd
from impaqmd.cli import COMMANDS, main
from samples import ROOT
from support.manual import run_page

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_site_builds_without_a_warning(tmp_path):
    words = ["--quiet", "--fail-on-warning", "--keep-going", ROOT / "docs", tmp_path]
    built = subprocess.run([sys.executable, "-m", "sphinx", *words], capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    python = (tmp_path / "reference" / "python.html").read_text(encoding="utf-8")
    assert not [name for name in impaqmd.__all__ if f'id="impaqmd.{name}"' not in python]
    assert 'class="math' in (tmp_path / "methods" / "transport.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("page", "name"),
    [
        ("docs/methods/transport.md", "history"),
        ("docs/reference/architecture.md", "events"),
    ],
)
def test_the_examples_run(page, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert name in run_page(page, most_events=20)


def test_the_guide_to_centrality_prints_and_corrects_as_it_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert "per_event" in run_page("docs/guides/centrality.md")
    page = (ROOT / "docs/guides/centrality.md").read_text(encoding="utf-8")
    shown = re.findall(r"(?s)```text\n(.*?)```", page)[0]
    printed = "\n".join(capsys.readouterr().out.splitlines()[: shown.count("\n")])
    numbers = ([float(x) for x in re.findall(r"[\d.]+", text)] for text in (printed, shown))
    np.testing.assert_allclose(*numbers, atol=0.025)
    steady, corrected = impaqmd.load("centrality"), impaqmd.load("corrected")
    np.testing.assert_allclose(corrected.table().b_mean, steady.table().b_mean, atol=0.02)
    assert [run.value for run in corrected.correction.factors[0].bad] == [107]


def test_the_refusals_that_the_manual_quotes_are_in_the_source():
    files = (ROOT / "recon").rglob("*.py")
    nodes = (x for file in files for x in ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
    texts = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    page = (ROOT / "docs/guides/refused.md").read_text(encoding="utf-8")
    quoted = re.findall(r'"(.*?)"', "".join(re.findall(r"(?m)^\|[^|]*", page)))
    assert len(quoted) > 20 and not [words for words in quoted if words not in texts]


def test_the_examples_in_the_readme_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(1)
    tracks = random.poisson(380 * np.exp(-4.12 * random.random(50_000)))
    with uproot.recreate("run.root") as file:
        file["hMult"] = np.histogram(tracks, np.arange(-0.5, 500))
    assert len(run_page("README.md", most_events=2500)["result"].classes) == 5
    truth = pd.read_parquet("sn.parquet").b
    errors = [
        (pd.read_parquet(f"{x}.parquet").b_mean - truth).abs().mean() for x in ("b", "learned")
    ]
    assert errors[1] < errors[0] < 0.8
    assert len(impaqmd.load("centrality").classes) == 5


def test_the_tutorial_runs_and_finds_the_truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    variables = run_page("docs/tutorial.md", most_events=9000)
    assert variables["above"] == pytest.approx(1904, rel=0.03)
    true = variables["found"].groupby("class").b.mean()
    np.testing.assert_allclose(impaqmd.load("centrality").table().b_mean, true, atol=0.4)
    # No estimate from the multiplicity does better than the true median b at each multiplicity.
    found = variables["found"].join(variables["nature"].multiplicity)
    least = (found.b - found.groupby("multiplicity").b.transform("median")).abs().mean()
    assert least < variables["error"] < 1.05 * least
    curve, truth = variables["unfolded"].curves["et_light"], variables["truth"].loc[2:7]
    np.testing.assert_allclose(np.interp(truth.b, curve.b, curve.mean), truth.et_light, rtol=0.12)
    assert "differs" in set(pd.read_csv("comparison/agreement.csv").verdict)


def test_every_public_function_names_its_options():
    for name in impaqmd.__all__:
        if inspect.isfunction(function := getattr(impaqmd, name)):
            kinds = [x.kind for x in inspect.signature(function).parameters.values()]
            assert inspect.Parameter.VAR_KEYWORD not in kinds, name


def test_every_command_has_a_python_twin():
    assert {*COMMANDS} - {*impaqmd.__all__} == {"info"}  # That of info is describe.


def test_the_reference_has_every_option(capsys):
    page = (ROOT / "docs/reference/commands.md").read_text()
    for name in COMMANDS:
        main([name, "--help"])
        section = page.partition(f"## {name}\n")[2].partition("\n## ")[0]
        listed = re.findall(r"(?m)(?:^  |[:,] `)(--[\w-]+)", section)
        offered = re.findall(r"(?m)^  (--[\w-]+)", capsys.readouterr().out)
        assert sorted(listed) == sorted(offered), name


def test_the_files_that_the_architecture_names_exist():
    page = (ROOT / "docs/reference/architecture.md").read_text()
    paths = re.findall(r"`(\w+/[\w/.]*)`", page)
    assert len(paths) > 40 and not [x for x in paths if not (ROOT / x).exists()]
