"""What the folders of results and of models share."""

import csv
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.base.arrays import Array

Record = TypeVar("Record")


def read_record(
    file: Path, newest: int, what: str, build: Callable[[dict[str, Any]], Record]
) -> Record:
    """What `build` makes of a JSON file, whose format number may be up to `newest`."""
    try:
        stored = json.loads(file.read_bytes())
        if stored["format"] <= newest:
            return build(stored)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, ArithmeticError):
        raise InputError(f"{file} is damaged, or not {what}") from None
    raise InputError(
        f"{file} has format {stored['format']}, and this impaqmd reads up to {newest}: "
        "upgrade impaqmd"
    )


def write_b_table(file: Path, b: Array, density: Array, name: str = "b_fm") -> None:
    """A table that `--b-table` and `--calibrate` read."""
    table = np.column_stack([b, density])
    np.savetxt(file, table, "%.7g", ",", header=f"{name},density", comments="")


def write_rows(file: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A CSV table. A user's text that a spreadsheet would run as a formula gets an apostrophe."""

    def cell(value: Any) -> Any:
        if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
            return f"'{value}"
        return f"{value:.7g}" if isinstance(value, float) else value

    with file.open("w", newline="", encoding="utf-8") as stream:
        lines = [list(rows[0]), *(list(row.values()) for row in rows)]
        csv.writer(stream, lineterminator="\n").writerows(map(cell, line) for line in lines)
