"""With --overwrite, an output gives way only to a finished and usable one of its own kind."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import impaqmd
from impaqmd.files.output import MANIFEST, new_folder

WHOLE = {"complete": True, "b_max": 10}


def content(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    n = np.random.default_rng(0).poisson(200 * np.exp(-3 * np.linspace(0, 1, 10_000)))
    result = impaqmd.reconstruct({"n": n}, **WHOLE, classes=2)
    return result.save(tmp_path_factory.mktemp("stored") / "result"), pd.DataFrame({"n": n})


@pytest.fixture
def events(stored, folder, tmp_path, monkeypatch):
    """The fitted events, in a current folder that holds `result` and `model`."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(stored[0], "result"), shutil.copytree(folder, "model")
    return stored[1]


def test_a_refused_fit_goes_beside_a_usable_one(events, refusal):
    before = content("result")
    pd.DataFrame({"et": np.random.default_rng(1).exponential(9, 5000)}).to_parquet("bad.parquet")
    line = refusal("reconstruct", "bad.parquet", "--complete", "-o", "result", "--overwrite")
    assert "result-refused/report.html" in line
    refused = impaqmd.load("result-refused")
    assert refused.status != "converged"
    assert refused.save("result", overwrite=True) == Path("result-refused")
    assert content("result") == before


@pytest.mark.parametrize("name", ["result.json", "report.html", MANIFEST])
def test_a_table_never_replaces_a_part_of_a_result(events, name):
    before, result = content("result"), impaqmd.load("result")
    Path("link").symlink_to(f"result/{name}")
    for output, cause in (f"result/{name}", "does not write"), ("link", "part of a result"):
        with pytest.raises(impaqmd.InputError, match=cause):
            impaqmd.predict(result, events, output=output, overwrite=True)
        with pytest.raises(impaqmd.InputError, match=cause):
            impaqmd.reweight(
                {"b": np.linspace(0, 10, 5000)}, result, 0, output=output, overwrite=True
            )
    assert content("result") == before


def test_a_table_of_its_own_name_may_be_rewritten_in_a_result(events):
    for count in (5, 7):
        impaqmd.predict("result", events[:count], output="result/b.parquet", overwrite=True)
    assert len(pd.read_parquet("result/b.parquet")) == 7


def test_what_is_made_from_a_model_cannot_replace_it(events, fresh):
    before, model = [content("model"), content("result")], impaqmd.load("model")
    with pytest.raises(impaqmd.InputError, match="holds a model, which an explanation may not"):
        impaqmd.explain(model, fresh, events=5).save("model", overwrite=True)
    with pytest.raises(impaqmd.InputError, match="holds a reconstruction"):
        impaqmd.predict(
            model, fresh, calibrate="training", classes=2, tables="result", overwrite=True
        )
    assert [content("model"), content("result")] == before


@pytest.mark.parametrize("theirs", [False, True])
def test_an_interrupted_exchange_puts_the_old_files_back(tmp_path, monkeypatch, theirs):
    def write(text):
        with new_folder(tmp_path / "r", overwrite=True) as draft:
            for name in ("result.json", f"{text}.csv"):
                (draft / name).write_text(text)

    write("old")
    if theirs:
        (tmp_path / "r" / "notes.txt").write_text("mine")
    before, move = content(tmp_path / "r"), shutil.move
    for last in range(6 if theirs else 2):
        steps = iter(range(99))

        def failing(source, place, steps=steps, last=last):
            move(source, place)
            if next(steps) == last:
                raise KeyboardInterrupt

        monkeypatch.setattr(shutil, "move", failing)
        with pytest.raises(KeyboardInterrupt):
            write("new")
        assert content(tmp_path / "r") == before
