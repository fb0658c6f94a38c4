"""Outputs that appear whole or not at all, and never at the cost of a file that is not ours.

Work on `NAME` goes on in the folder `NAME.partial` beside it, under a lock that dies with the
process. The finished output is flushed to disk and renamed into place.
"""

import errno
import json
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from impaqmd.errors import InputError, refusing
from impaqmd.files.names import expanded
from impaqmd.options import PathLike

MANIFEST = ".impaqmd-files.json"  # What we wrote in a folder: all that `overwrite` may remove.
_LOCK = "impaqmd.lock"
_DRAFT = "impaqmd-draft-"
_new_drafts = partial(tempfile.TemporaryDirectory, prefix=_DRAFT, ignore_cleanup_errors=True)
_KINDS = {
    "demo.toml": "a demo",
    "result.json": "a reconstruction",
    "model.json": "a model",
    "study.json": "a study of fluctuations",
    "unfolded.csv": "an unfolding",
    "compared.csv": "a comparison",
    "tuned.csv": "a tuning",
    "flow.csv": "a flow analysis",
    "importance.csv": "an explanation",
    "classes.csv": "a model's classes",
}
"""What a folder holds, by the first of these files that it has."""
_NEVER_SINGLE = (".json", ".npz", ".toml")
"""Files that commands read, and that none writes by itself."""


@contextmanager
def new_file(
    path: PathLike, *, overwrite: bool = False, inputs: Iterable[PathLike] = ()
) -> Iterator[Path]:
    """Give a path to write to, which becomes `path` if the block ends without an error."""
    with claim(path) as work:
        check_replaceable(path, overwrite=overwrite, inputs=inputs)
        with drafted(work, path) as draft:
            yield draft
            check_replaceable(path, overwrite=overwrite)


@contextmanager
def new_folder(
    path: PathLike, *, overwrite: bool = False, inputs: Iterable[PathLike] = ()
) -> Iterator[Path]:
    """Give an empty folder to fill, which becomes `path` if the block ends without an error."""
    target = Path(path).resolve()
    with claim(path) as work, _new_drafts(dir=work) as name:
        _check_folder(Path(path), overwrite, inputs)
        (draft := Path(name, "new")).mkdir()
        yield draft
        names = _files_in(draft) - {MANIFEST}
        (draft / MANIFEST).write_text(json.dumps({"format": 1, "files": sorted(names)}, indent=1))
        for written in [*draft.rglob("*"), draft]:
            _sync(written)
        _check_folder(Path(path), overwrite, names=names)
        moves = _moves_into(target, Path(name), names)
        try:
            for source, place in moves:
                place.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(source, place)
        except BaseException:  # Put back whatever has moved.
            for source, place in reversed(moves):
                if not os.path.lexists(source):
                    shutil.move(place, source)
            raise
        _sync(target)
        _sync(target.parent)


def check_folder(
    path: PathLike, *, overwrite: bool = False, inputs: Iterable[PathLike] = (), mark: str = ""
) -> None:
    """Raise now what `new_folder` would raise, for a folder whose kind the file `mark` shows."""
    with claim(path):
        _check_folder(Path(path), overwrite, inputs, [mark] if mark else ())


def check_replaceable(path: PathLike, *, overwrite: bool, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse to put a file at `path` if that would destroy something."""
    path = Path(path)
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path} is a folder or a device: give the name of a file to write")
    if any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is also an input: give the output another name")
    target = path.resolve()
    if target.suffix.lower() in _NEVER_SINGLE or target.name in _our_files(target.parent):
        raise InputError(f"{path} is part of a result or its settings: give another name")
    if not overwrite:
        raise InputError(f"{path} exists: add --overwrite to replace it")


@contextmanager
def claim(path: PathLike) -> Iterator[Path]:
    """Lock the output `path`, and give its work folder, which is removed at the end if empty."""
    target = Path(path).resolve()
    work = target.parent / f"{target.name}.partial"
    lock = FileLock(work / _LOCK, timeout=0)
    try:
        work.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"another process is writing {path}: wait for it, or stop it") from None
    except OSError as error:
        # Some cluster file systems have no locks. Drafts have unique names, so none is mixed up.
        if error.errno not in (errno.ENOLCK, errno.ENOTSUP):
            cause = os.strerror(errno.ENOTDIR) if error.errno == errno.EEXIST else error.strerror
            raise InputError(f"cannot write {path}: {cause} ({error.filename})") from None
    try:
        for abandoned in work.glob(f"{_DRAFT}*"):
            shutil.rmtree(abandoned)
        yield work
    finally:
        with suppress(OSError):
            (work / _LOCK).unlink()
        lock.release()
        with suppress(OSError):
            work.rmdir()


@contextmanager
def drafted(work: Path, path: PathLike) -> Iterator[Path]:
    """Give a path inside the claimed folder `work`, and rename it to `path` once it is whole."""
    target = Path(path).resolve()
    with _new_drafts(dir=work) as drafts:
        draft = Path(drafts, Path(path).name)
        yield draft
        _sync(draft)
        draft.replace(target)
        _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # not every file system can flush a folder
            raise
    finally:
        os.close(descriptor)


def _check_folder(
    path: Path, overwrite: bool, inputs: Iterable[PathLike] = (), names: Collection[str] = ()
) -> None:
    """`names` are those of the new files, if they are known."""
    target = path.resolve()
    doomed = {target, *(target / name for name in _our_files(target))}
    named = [os.path.expanduser(source) for source in inputs]  # noqa: PTH111
    for source in [*named, *(str(file) for name in named for file in expanded(name))]:
        files = filter(None, [source, source.rpartition(":")[0]])  # It may be FILE:OBJECT.
        if any(Path(os.path.realpath(file)) in doomed for file in files):
            raise InputError(f"{source} is an input, and would be lost: give a new folder")
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file: give the name of a folder to write")
    if not path.exists() or not any(path.iterdir()):
        return
    if not (path / MANIFEST).is_file():
        raise InputError(f"{path} holds files that impaqmd did not write: give a new folder")
    old, new = (
        next((_KINDS[mark] for mark in _KINDS if mark in files), "other output" if files else "")
        for files in (_our_files(target), names)
    )
    if old and new and old != new:
        raise InputError(f"{path} holds {old}, which {new} may not replace: give a new folder")
    if not overwrite:
        raise InputError(f"{path} exists: add --overwrite to replace the result in it")
    if not os.access(path, os.W_OK):
        raise InputError(f"cannot write {path}: {os.strerror(errno.EACCES)}")


def _files_in(folder: Path) -> set[str]:
    files = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.relative_to(folder).as_posix() for path in files}


def _our_files(folder: Path) -> set[str]:
    """The files in `folder` that its manifest lists."""
    if not (folder / MANIFEST).exists():
        return set()
    with refusing(f"{folder / MANIFEST} is damaged: give a new folder", with_cause=False):
        return _files_in(folder) & set(json.loads((folder / MANIFEST).read_bytes())["files"])


def _moves_into(folder: Path, drafts: Path, names: set[str]) -> list[tuple[Path, Path]]:
    """The moves that replace our files, and leave the user's own where they are.

    The JSON files, without which a result does not load, go first and come back last. Between the
    old files and the new the manifest changes, so that it lists ours at every moment.
    """
    if not folder.exists():
        return [(drafts / "new", folder)]
    old = _our_files(folder)
    if taken := [name for name in sorted(names - old) if os.path.lexists(folder / name)]:
        raise InputError(f"{folder / taken[0]} is not ours to replace: move it, and run again")
    leaving = sorted(old, key=lambda name: not name.endswith(".json"))
    if (folder / MANIFEST).exists():
        leaving.append(MANIFEST)
    coming = [MANIFEST, *sorted(names, key=lambda name: name.endswith(".json"))]
    moves = [(folder / name, drafts / "old" / name) for name in leaving]
    return moves + [(drafts / "new" / name, folder / name) for name in coming]
