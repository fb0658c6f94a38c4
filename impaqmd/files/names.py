"""What names mean: of files, of the objects inside them, and of columns.

No other file reads a meaning, such as a weight or a run, into a column's name.
"""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any, Literal, NamedTuple

from impaqmd.errors import InputError, refusing

_STARTS = {b"root\0": "root", b"PAR1\x15": "parquet", b"\x93NUMPY": "arrays", b"ARROW1": "arrays"}
_SUFFIXES = {".npz": "arrays", ".root": "root", ".parquet": "parquet", ".yoda": "yoda"}
_SUFFIXES |= dict.fromkeys([".yaml", ".yml", ".json"], "hepdata")
_PACKED = re.compile(r"\.(gz|bz2|xz|zst|lz4|zip)$")
_WRITTEN = {
    "parquet": (".parquet", ".pq", ".parq", ""),
    "root": (".root",),
    "hepmc3": (".hepmc3", ".hepmc", ".hepmc3.gz", ".hepmc.gz"),
    "oscar": (".oscar", ".oscar.gz"),
}
"""The formats in which events are written, and how an output's name may end for each."""
TABLE_FORMATS = ("parquet", "root")
Role = Literal["weight", "run", "event", "reaction_plane", "reacted", "row"]

_NUMBER = "(id|no|nr|num|number)"
_ROLES: dict[Role, str] = {
    "weight": "f?(event|evt|ev|mc|gen)?(weights?|wgt)",
    "run": f"[fi]?(run|period){_NUMBER}?",
    "event": f"[fi]?((event|evt){_NUMBER}?|ev{_NUMBER})",
    "reaction_plane": "f?(reactionplane(angle)?|psirp|phirp)",
    "reacted": "reacted",
    "row": rf"[fi]?(entry|index){_NUMBER}?|\d+",
}
"""Each role's names, with no capitals and no marks between words. ROOT's style puts f or i first.
A "row" only counts the rows, as does the unnamed index that pandas writes."""


class Place(NamedTuple):
    path: Path
    inside: str | None  # The object or column that is named after a colon.
    kind: str  # root, parquet, arrays, yoda, hepdata or text


def plain(name: str) -> str:
    """A name without its letter case and the marks between its words."""
    return re.sub(r"[\s_$\\{}-]", "", name).casefold()


def without_unit(name: str) -> str:
    """`b (fm)`, `b [fm]` and `b, fm` become `b`."""
    return re.sub(r"(\[[^\[]*\]|\([^(]*\)|, [^,]*)$", "", name.strip()).strip() or name


def word_of(name: str) -> str:
    """`Pt Total (GeV/c)` becomes `pttotal`."""
    return plain(without_unit(name))


def matches(name: str, names: Collection[str]) -> list[str]:
    """Those of `names` that `name` means: as written, or else in any case. Each may add a unit."""
    return (
        [other for other in names if other == name]
        or [other for other in names if other.startswith(name) and without_unit(other) == name]
        or [other for other in names if plain(other) == plain(name)]
        or [other for other in names if word_of(other) == plain(name)]
    )


def listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


def listing(names: Collection[str]) -> str:
    """Names for a one-line message."""
    shown = ", ".join(" ".join(name.split())[:60] for name in islice(names, 40))
    return shown + (f" and {len(names) - 40} more" if len(names) > 40 else "")


def find_column(name: str, names: Collection[str], where: object = "the table") -> str:
    """The one column that `name` means: `pt_total` finds `Pt Total (GeV/c)`."""
    meant = matches(name, names)
    if len(meant) == 1:
        return meant[0]
    if meant:
        raise InputError(f"{where} has several columns that {name!r} could mean: {listing(meant)}")
    raise InputError(f"{where} has no column {name!r}: it has {listing(names)}")


def choose_object(path: object, inside: str | None, names: Sequence[str]) -> str:
    """The object that `inside` names by its whole path or by its end, or else the only one."""
    if not names:
        raise InputError(f"{path} holds no object of a kind that can be read here")
    meant = list(names)
    if inside is not None:
        ends = [name for name in names if matches(inside, [name.rpartition("/")[2]])]
        inside = inside.lstrip("/")
        whole = [name for name in names if name.lstrip("/") == inside]
        meant = whole or matches(inside, names) or ends
    if len(meant) == 1:
        return meant[0]
    if not meant:
        raise InputError(f"{path} has no object {inside!r}: it has {listing(names)}")
    raise InputError(f"{path} holds {listing(meant)}: name one, as in {path}:{meant[0]}")


def expanded(path: str | os.PathLike[str]) -> list[Path]:
    """The files that a pattern matches, in order. A file that has this very name is no pattern."""
    name = os.path.expanduser(path)  # noqa: PTH111 (Path's raises for ~nobody)
    exact = os.path.isfile(name) or "\0" in name  # noqa: PTH113 (Path's raises for a long name)
    names = [name] if exact else glob.glob(name, recursive=True)  # noqa: PTH207
    return [Path(file) for file in sorted(filter(os.path.isfile, names))]


def _files_and_object(data: str | os.PathLike[str]) -> list[tuple[Path, str | None]]:
    """`FILE:OBJECT` as its two parts, for each file. Either may have colons of its own."""
    text = os.fspath(data)
    for end in [len(text), *(k for k in reversed(range(len(text))) if text[k] == ":")]:
        if files := expanded(text[:end]):
            return [(file, text[end + 1 :] or None) for file in files]
    if os.path.isdir(text):  # noqa: PTH112
        raise InputError(f"{text} is a folder: name the files in it")
    raise InputError(f"{text} does not exist")


def places_of(data: Any) -> list[Place]:
    """Each `FILE` or `FILE:OBJECT`, or none for data in memory. A lone object holds for all."""
    is_collection = isinstance(data, list | tuple | Set | Iterator) and not isinstance(data, Place)
    if not (items := list(data) if is_collection and not hasattr(data, "read") else [data]):
        raise InputError("no data were given")
    if all(isinstance(item, Place) for item in items):
        return items
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return []
    places = [place for item in items for place in _files_and_object(item)]
    named = {inside for _, inside in places if inside}
    common = named.pop() if len(named) == 1 else None
    places = [(path, inside or common) for path, inside in places]
    whole = [f"{path.resolve()}:{inside or ''}".removesuffix(":") for path, inside in places]
    if len(set(whole)) < len(whole):
        raise InputError(f"{mode(whole)} is given twice: its events would count twice")
    return [Place(path, inside, _kind_of(path)) for path, inside in places]


def output_format(output: str | os.PathLike[str], allowed: Iterable[str] = _WRITTEN) -> str:
    """The format that an output's name asks for. A name with no suffix stands for Parquet."""
    suffixes = Path(Path(output).name.lower()).suffixes
    suffix = "".join(suffixes[-2:] if suffixes[-1:] == [".gz"] else suffixes[-1:])
    for kind in allowed:
        if suffix in _WRITTEN[kind]:
            return kind
    *others, last = (_WRITTEN[kind][0] for kind in allowed)
    raise InputError(
        f"{output} ends in {suffix}, a format that this command does not write: "
        f"end its name in {', '.join(others)} or {last}"
    )


def _kind_of(path: Path) -> str:
    """What a file's first bytes show, or else its name."""
    with refusing(f"cannot read {path}", (OSError,)), path.open("rb") as file:
        start = file.read(6)
    if not start:
        raise InputError(f"{path} is empty")
    if start.startswith(b"\x89HDF"):
        raise InputError(f"{path} is an HDF5 file: save the table as CSV or Parquet")
    by_name = _SUFFIXES.get(Path(_PACKED.sub("", path.name.lower())).suffix, "text")
    return next((kind for magic, kind in _STARTS.items() if start.startswith(magic)), by_name)


def role_of(name: str) -> Role | None:
    """What a column of this name says about an event, or None if it may be a measurement."""
    word = word_of(name)
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, word)), None)


def columns_for(role: Role, names: Iterable[str]) -> list[str]:
    return [name for name in names if role_of(name) == role]
