"""Outputs appear whole or not at all, and only our own files are ever removed."""

import json
from pathlib import Path

import pytest

from impaqmd.errors import InputError
from impaqmd.files.output import MANIFEST, check_folder, new_file, new_folder


def write(folder, files, **options):
    with new_folder(folder, **options) as draft:
        for name, text in files.items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(text)


def content(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_a_failure_leaves_the_old_outputs_and_nothing_else(tmp_path):
    (tmp_path / "a").write_text("old")
    write(tmp_path / "r", {"x": "old"})
    with pytest.raises(ZeroDivisionError), new_file(tmp_path / "a", overwrite=True) as draft:
        draft.write_text("half")
        raise ZeroDivisionError
    for name in ("r", "fresh"):
        with pytest.raises(KeyboardInterrupt), new_folder(tmp_path / name, overwrite=True) as draft:
            (draft / "x").write_text("half")
            raise KeyboardInterrupt
    assert content(tmp_path) == {"a": "old", "r/x": "old"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "r"]


def test_a_killed_writer_leaves_no_result_and_no_lock(tmp_path, launch):
    script = f"""
import os
from impaqmd.files.output import new_folder
with new_folder({str(tmp_path / "r")!r}) as draft:
    (draft / "half").write_text("x")
    os.kill(os.getpid(), 9)
"""
    assert launch("-c", script).wait() == -9
    assert not (tmp_path / "r").exists()
    write(tmp_path / "r", {"x": "whole"})
    assert content(tmp_path) == {"r/x": "whole"}


@pytest.mark.parametrize("theirs", [{}, {"notes.txt": "mine", "figures/mine.png": "mine"}])
def test_overwrite_removes_all_that_we_wrote_and_only_that(theirs, tmp_path):
    write(tmp_path / "r", {"result.json": "1", "class_9.csv": "1", "figures/a.png": "1"})
    for name, text in theirs.items():
        (tmp_path / "r" / name).write_text(text)
    with pytest.raises(InputError, match="--overwrite"):
        check_folder(tmp_path / "r")
    for new in ({"result.json": "2", "figures/b.png": "2"}, {"result.json": "3"}):
        write(tmp_path / "r", new, overwrite=True)
        assert content(tmp_path / "r") == new | theirs


def test_the_users_files_are_not_replaced_by_new_names(tmp_path):
    write(tmp_path / "r", {"a": "ours"})
    (tmp_path / "r" / "b").write_text("mine")
    with pytest.raises(InputError, match="not ours"):
        write(tmp_path / "r", {"a": "new", "b": "new"}, overwrite=True)
    assert content(tmp_path / "r") == {"a": "ours", "b": "mine"}


def test_a_manifest_cannot_reach_outside_its_folder(tmp_path):
    write(tmp_path / "r", {"a": "ours"})
    (tmp_path / "thesis").write_text("mine")
    (tmp_path / "r" / "up").symlink_to(tmp_path)
    listed = ["a", "../thesis", "up/thesis", str(tmp_path / "thesis")]
    (tmp_path / "r" / MANIFEST).write_text(json.dumps({"files": listed}))
    write(tmp_path / "r", {"a": "new"}, overwrite=True)
    assert (tmp_path / "thesis").read_text() == "mine"


def test_the_current_folder_stays_where_it_is(tmp_path, monkeypatch):
    (tmp_path / "r").mkdir()
    monkeypatch.chdir(tmp_path / "r")
    write(Path(), {"a": "1"})
    assert Path("a").read_text() == "1"


@pytest.mark.parametrize(
    ("new", "name", "cause"),
    [
        (new_file, "theirs", "is a folder"),
        (new_file, "theirs/file/a", "cannot write"),
        (new_file, "n" * 300, "cannot write"),
        (new_folder, "theirs", "did not write"),
        (new_folder, "theirs/file", "is a file"),
    ],
)
def test_mistakes_are_reported_on_entry(new, name, cause, tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "file").write_text("mine")
    with pytest.raises(InputError, match=cause), new(tmp_path / name, overwrite=True):
        pytest.fail("the work began")
    assert content(tmp_path) == {"theirs/file": "mine"}


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(InputError, match="exists"), new_file(tmp_path / "a") as draft:
        draft.write_text("ours")
        (tmp_path / "a").write_text("mine")
    assert content(tmp_path) == {"a": "mine"}


def test_a_file_appears_only_when_it_is_whole(tmp_path):
    with new_file(tmp_path / "a") as draft:
        draft.write_text("whole")
        assert not (tmp_path / "a").exists()
    assert content(tmp_path) == {"a": "whole"}
