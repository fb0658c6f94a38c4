"""Records on disk: dataclasses as JSON with a format number, and rows as CSV.

Reading a record never runs code. Keys that we do not know are passed over, so that a later release
may add some, and values that a field cannot hold are refused.
"""

import csv
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, get_origin

import numpy as np
from numpy.typing import NDArray

from impaqmd.errors import refuse_newer, refusing

_DIGITS = "%.7g"  # Of numbers that are only drawn or read by eye: those of single precision.
_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")  # A spreadsheet runs a cell that starts so.
Record = TypeVar("Record")


def to_plain(value: Any, *, tagged: bool = False, compact: bool = False) -> Any:
    """Dataclasses and arrays as the dictionaries and lists of JSON. NaN in an array becomes null.

    A dataclass that is `stored_compactly` keeps seven digits in its arrays, and no unset fields.
    If `tagged`, nothing is lost: arrays, DataFrames and odd keys become objects with a tag.
    """
    if type(value) in (float, int, str):
        return value
    plain = partial(to_plain, tagged=tagged)
    if is_dataclass(value):
        compact = getattr(value, "stored_compactly", False) and not tagged
        return {
            field.name: plain(getattr(value, field.name), compact=compact)
            for field in fields(value)
            if not (compact and field.default is None and getattr(value, field.name) is None)
        }
    if isinstance(value, np.ndarray) and tagged:
        return {"__array__": value.ravel().tolist(), "dtype": value.dtype.str, "shape": value.shape}
    if isinstance(value, np.ndarray):
        value = np.char.mod(_DIGITS, value).astype(float) if compact else value
        return np.ma.masked_invalid(value).tolist()
    if hasattr(value, "iloc"):
        columns = {name: plain(column.to_numpy()) for name, column in value.items()}
        index = value.index
        return {"__frame__": columns, "index": plain(index.to_numpy()), "index_name": index.name}
    if isinstance(value, Mapping) and tagged and not all(isinstance(key, str) for key in value):
        return {"__pairs__": plain(list(value.items()))}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value.item() if isinstance(value, np.generic) else value


def _untagged(stored: dict[str, Any]) -> Any:
    match stored:
        case {"__array__": values, "dtype": dtype, "shape": shape}:
            return np.array(values, dtype).reshape(shape)
        case {"__frame__": columns, "index": index, "index_name": name}:
            import pandas as pd

            return pd.DataFrame(columns, pd.Index(index, name=name))
        case {"__pairs__": pairs}:
            return {tuple(key) if isinstance(key, list) else key: item for key, item in pairs}
    return stored


def from_plain(stored: Any, kind: type[Record], *, tagged: bool = False) -> Record:
    """The dataclass `kind` that `to_plain` stored. It raises a ValueError if that cannot be."""
    from cattrs import Converter, cols
    from cattrs.errors import CattrsError

    def is_array(hint: Any) -> bool:
        return (get_origin(hint) or hint) in (np.ndarray, NDArray)

    converter = Converter(detailed_validation=False)
    converter.register_structure_hook_factory(cols.is_sequence, cols.list_structure_factory)
    if tagged:
        import pandas as pd

        converter.register_structure_hook_func(is_array, lambda array, _: np.asarray(array))
        converter.register_structure_hook(pd.DataFrame, lambda frame, _: pd.DataFrame(frame))
    else:
        converter.register_structure_hook_func(is_array, lambda x, _: np.array([*x], float))
        converter.register_structure_hook(float, lambda x, _: float(np.asarray_chkfinite(x)))
    try:
        return converter.structure(stored, kind)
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
    """What `build` makes of a JSON file, whose format number may be up to `newest`."""
    with refusing(f"{file} is damaged, or not {what}", with_cause=False):
        stored = json.loads(file.read_bytes(), object_hook=_untagged)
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
