"""Records on disk: dataclasses as JSON with a format number, and rows as CSV.

Reading a record never runs code. Keys that we do not know are passed over, so that a later release
may add some, and values that a field cannot hold are refused.
"""

import csv
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from impaqmd.errors import refuse_newer, refusing

if TYPE_CHECKING:
    from cattrs import Converter

Record = TypeVar("Record")

_DIGITS = "%.7g"  # Of numbers that are only drawn or read by eye: those of single precision.
_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")  # A spreadsheet runs a cell that starts so.


def to_plain(value: Any, *, compact: bool = False) -> Any:
    """Dataclasses and arrays as the dictionaries and lists of JSON. NaN in an array becomes null.

    A dataclass with the class variable `stored_compactly` keeps seven digits in its arrays, and
    leaves out the optional fields that are None.
    """
    if type(value) in (float, int, str):
        return value
    if is_dataclass(value):
        compact = getattr(value, "stored_compactly", False)
        return {
            field.name: to_plain(getattr(value, field.name), compact=compact)
            for field in fields(value)
            if not (compact and field.default is None and getattr(value, field.name) is None)
        }
    if isinstance(value, np.ndarray):
        if compact:
            value = np.char.mod(_DIGITS, value).astype(float)
        return np.ma.masked_invalid(value).tolist()
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def from_plain(stored: Any, kind: type[Record]) -> Record:
    """The dataclass `kind` that `to_plain` stored. It raises a ValueError if that cannot be."""
    from cattrs.errors import CattrsError

    try:
        return _converter().structure(stored, kind)
    except CattrsError as error:
        raise ValueError(error) from None


def write_json(file: Path, stored: Mapping[str, Any]) -> None:
    """Indented JSON, with each list of numbers or words on one line."""
    file.write_text(_indented(to_plain(stored), "\n") + "\n", encoding="utf-8")


def _indented(value: Any, new_line: str) -> str:
    inner = new_line + " "
    if value and isinstance(value, dict):
        items = (f"{json.dumps(str(key))}: {_indented(x, inner)}" for key, x in value.items())
        return "{" + inner + f",{inner}".join(items) + new_line + "}"
    if value and isinstance(value, list) and isinstance(value[0], dict | list):
        return "[" + inner + f",{inner}".join(_indented(x, inner) for x in value) + new_line + "]"
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def read_record(
    file: Path, build: Callable[[dict[str, Any]], Record], *, newest: int, what: str
) -> Record:
    """What `build` makes of a JSON file, whose format number may be up to `newest`.

    If `build` fails, the user is told that the file is damaged, or not `what` it should be.
    """
    with refusing(f"{file} is damaged, or not {what}", with_cause=False):
        stored = json.loads(file.read_bytes())
        refuse_newer(file, stored["format"], newest)
        return build(stored)


def write_rows(file: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A CSV table. A user's text that a spreadsheet would run as a formula gets an apostrophe."""
    with file.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(map(_to_cell, rows[0]))
        writer.writerows(map(_to_cell, row.values()) for row in rows)


def _to_cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(_FORMULA_MARKS):
        return f"'{value}"
    return _DIGITS % value if isinstance(value, float) else value


@cache
def _converter() -> "Converter":
    """It builds lists for sequences and real arrays for arrays, and takes only finite floats."""
    from cattrs import Converter, cols

    converter = Converter(detailed_validation=False)
    converter.register_structure_hook_factory(cols.is_sequence, cols.list_structure_factory)
    converter.register_structure_hook_func(
        lambda kind: kind == NDArray[Any], lambda values, _: np.array([*values], float)
    )
    converter.register_structure_hook(float, lambda value, _: float(np.asarray_chkfinite(value)))
    return converter
