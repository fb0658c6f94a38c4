"""Options are declared once, as the fields of a dataclass, with their types, ranges and meanings.

A command, its Python function and a config file all take the fields of one such class. Files that
declare options load no heavy library, so that `--help` is instant.
"""

import math
import os
import secrets
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, dataclass, fields
from difflib import get_close_matches
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin

from impaqmd.errors import InputError

PathLike = str | os.PathLike[str]
UNIONS = Union, UnionType
SEED_LIMIT = 2**63 - 1  # The largest seed, which a signed 64-bit integer holds.


@dataclass(frozen=True)
class Range:
    """The values that a number may have, as in `Annotated[float, Range(0, 200, "mb")]`."""

    low: float
    high: float
    unit: str = ""
    positive: bool = False  # Whether zero itself is refused.


@dataclass(frozen=True)
class CommandLine:
    """What the command takes for an option that may also be an object in Python."""

    kind: Any  # The type that its words are read as, or None if only Python has the option.
    alias: str | None = None
    is_input: bool = False  # Whether it names files that are read, which no output may replace.


Tables = Annotated[Any, CommandLine(list[str], is_input=True)]
"""Files on the command line. In Python, also DataFrames, arrays and histograms."""
OneTable = Annotated[Any, CommandLine(str, is_input=True)]
"""Likewise, but one word on the command line."""
Stored = Annotated[Any, CommandLine(Path, is_input=True)]
"""A file or folder on the command line. In Python, also the object that it holds."""
Output = Annotated[PathLike | None, CommandLine(Path, alias="-o")]
"""What to write. A command needs it, and a Python function may only return what it made."""
Definitions = Annotated[Any, CommandLine(list[str])]
"""Texts NAME=EXPRESSION. In Python, also a mapping from names to expressions."""
Seed = Annotated[int | None, Range(0, SEED_LIMIT)]


@dataclass(frozen=True, kw_only=True)
class Checked:
    """Options that are checked against their types and ranges as they are made.

    One with several types, such as a name or an object, is left to the code that uses it.
    """

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None and field.default == ():
                value = ()
            object.__setattr__(self, field.name, checked(flag(field.name), value, field.type))

    def inputs(self) -> list[PathLike]:
        """The files and folders that these options read."""
        paths: list[Any] = []
        for field in fields(self):
            if (use := marker(field.type, CommandLine)) and use.is_input:
                value = getattr(self, field.name)
                value = list(value.values()) if isinstance(value, Mapping) else value
                paths += value if isinstance(value, list | tuple) else [value]
        return [path for path in paths if isinstance(path, str | os.PathLike)]

    def message(self, returned: Any, seconds: float) -> str:
        """What the command prints, given what the function returned and how long it took."""
        return str(returned)


@dataclass(frozen=True, kw_only=True)
class FileOutput(Checked):
    output: Output = None
    """The file to write."""
    overwrite: bool = False
    """Replace the output if it exists."""


@dataclass(frozen=True, kw_only=True)
class Labelled(Checked):
    """The options of a command that writes the names of columns for a reader."""

    label: Annotated[Mapping[str, str] | Sequence[str] | None, CommandLine(list[str])] = None
    """What figures and exports call a column, as COLUMN=TEXT, such as 'et=$E_T$ [MeV]'. In Python,
    also a dictionary."""


@dataclass(frozen=True, kw_only=True)
class Drawing(Labelled):
    figures: Literal["png", "pdf", "svg"] = "png"
    """The format of the figures. PDF and SVG hold their fonts."""


@dataclass(frozen=True, kw_only=True)
class FolderOutput(Drawing):
    """The options of a command whose report is saved as a folder."""

    main_file: ClassVar[str]
    """The file that tells this kind of folder from the others."""
    output: Output = None
    """The folder to write: tables, figures and report.html."""
    overwrite: bool = False
    """Replace an earlier output of this command in that folder."""

    def message(self, returned: Any, seconds: float) -> str:
        return f"{returned}\n\nReport: {Path(self.output or '', 'report.html')}"


@dataclass(frozen=True, kw_only=True)
class Threaded(Checked):
    workers: Annotated[int | None, Range(1, 1024)] = None
    """Number of threads. Default: the cores that this process is allowed."""

    @property
    def threads(self) -> int:
        if self.workers:
            return self.workers
        from joblib import cpu_count  # It heeds the affinity mask and a container's quota.

        return int(cpu_count())


def flag(name: str) -> str:
    return "--" + name.strip("_").replace("_", "-")


def marker(annotation: Any, kind: type) -> Any:
    """The `Range` or `CommandLine` of an option, or None."""
    return next((x for x in getattr(annotation, "__metadata__", ()) if isinstance(x, kind)), None)


def bare_type(annotation: Any) -> Any:
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def checked(name: str, value: Any, annotation: Any) -> Any:
    """`value` in the form that its annotation asks for."""
    kind, limits = bare_type(annotation), marker(annotation, Range)
    kinds = set(get_args(kind)) if get_origin(kind) in UNIONS else {kind}
    optional = NoneType in kinds
    kinds -= {NoneType}
    if value is None and optional:
        return None
    if isinstance(value, Iterator):  # Such as Path.glob gives: it could be read only once.
        value = list(value)
    if kinds == set(get_args(PathLike)) and not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be a path, not {value!r}")
    if len(kinds) > 1:
        return value
    (kind,) = kinds
    if get_origin(kind) not in (Sequence, tuple):
        return _checked_value(name, value, kind, limits)

    try:
        items = [value] if isinstance(value, str) else list(value)
    except TypeError:
        items = [value]
    item_kinds = get_args(kind)
    if get_origin(kind) is tuple and items and len(items) != len(item_kinds):
        raise InputError(f"{name} takes {len(item_kinds)} values, not {value!r}")
    if optional and not items:
        return None
    return tuple(_checked_value(name, item, item_kinds[0], limits) for item in items)


def _checked_value(name: str, value: Any, kind: Any, limits: Range | None) -> Any:
    if kind is bool:
        if getattr(value, "ndim", 0) or value not in (True, False):
            raise InputError(f"{name} must be true or false, not {value!r}")
        return bool(value)
    if get_origin(kind) is Literal:
        return choice(name, value, get_args(kind))
    if kind is str and not isinstance(value, str):
        raise InputError(f"{name} must be text, such as a name, and not {type(value).__name__}")
    if kind is int:
        low, high = (limits.low, limits.high) if limits else (0, sys.maxsize)
        return whole(name, value, int(low), int(high))
    if kind is not float:
        return value
    if limits and limits.positive and real(name, value) <= 0:
        raise InputError(f"{name} must be above zero, not {value!r}")
    if limits:
        return within(name, value, limits.low, limits.high, f" {limits.unit}".rstrip())
    return real(name, value)


def check_spelling(
    names: Iterable[Any], allowed: Collection[str], what: str, error: type[InputError] = InputError
) -> None:
    """Refuse a name that is not `allowed`, and suggest the nearest that is."""
    for name in names:
        if name not in allowed:
            nearest = get_close_matches(str(name).lower(), allowed, 1, 0)[0]
            raise error(f"unknown {what} {name!r}; did you mean {nearest!r}?")


def build(kind: Any, options: Mapping[str, Any], what: str) -> Any:
    """The dataclass `kind` from `options`, with a misspelt or missing name refused in a line."""
    check_spelling(options, [field.name for field in fields(kind)], what)
    for field in fields(kind):
        if field.default is MISSING and field.name not in options:
            raise InputError(f"the {what} {field.name!r} is missing")
    return kind(**options)


def real(name: str, value: Any) -> float:
    with suppress(OverflowError):  # An integer may lie beyond the range of floats.
        if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
            return float(value)
    raise InputError(f"{name} must be a finite number, not {value!r}")


def whole(name: str, value: Any, low: int, high: int) -> int:
    """`value` as an integer from `low` to `high`. A million may be written 1e6."""
    exact = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not exact or not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
    return int(value)


def seed_or_new(name: str, value: Any) -> int:
    return secrets.randbits(48) if value is None else whole(name, value, 0, SEED_LIMIT)


def within(name: str, value: Any, low: float, high: float, unit: str = "") -> float:
    if not low <= real(name, value) <= high:
        raise InputError(f"{name} must be from {low:g} to {high:g}{unit}, not {value!r}")
    return float(value)


def choice(name: str, value: Any, allowed: Collection[str]) -> Any:
    """`value`, in any letter case, as one of the `allowed` words."""
    if str(value).lower() not in allowed:
        raise InputError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
    return str(value).lower()
