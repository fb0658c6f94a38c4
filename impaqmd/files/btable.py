"""The b table: a distribution of b as points of a density that is linear between them."""

from collections.abc import Sequence
from pathlib import Path
from statistics import mode
from typing import Any

from impaqmd.errors import InputError
from impaqmd.files.names import find_column, matches
from impaqmd.options import real, within

B_LIMIT = 50.0  # fm: three times the reach of the heaviest nuclei
TABLE_LIMIT = 10_000  # Rows. A run stores its whole b table in its metadata.


def write_b_table(file: Path, b: Any, density: Any, name: str = "b_fm") -> None:
    """A table that `--b-table` and `--calibrate` read. Its first column is called `name`."""
    rows = (f"{x:.7g},{y:.7g}\n" for x, y in zip(b, density, strict=True))
    file.write_text(f"{name},density\n{''.join(rows)}")


def read_b_table(source: Any) -> dict[str, list[float]]:
    """The points of a b table, from a file or from anything with named columns."""
    if hasattr(source, "keys"):
        where = "b_table"
        b, density = (source[name] for name in _find_columns(list(source.keys()), where))
    else:
        from impaqmd.files.read import open_table

        where, table = str(source), open_table(str(source))
        b, density = table.whole(_find_columns(table.names, where)).values()
    if not all(hasattr(column, "__len__") for column in (b, density)) or len(b) != len(density):
        raise InputError(f"{where} needs a list of b_fm, and a density for each")
    if not 2 <= len(b) <= TABLE_LIMIT:
        raise InputError(f"{where} must have from 2 to {TABLE_LIMIT:,} rows, not {len(b):,}")
    rows = sorted(
        (within(f"b in {where}", x, 0, B_LIMIT, " fm"), real(f"a density in {where}", y))
        for x, y in zip(b, density, strict=True)
    )
    b, density = map(list, zip(*rows, strict=True))
    if len(set(b)) < len(b):
        raise InputError(f"{where} has b = {mode(b):g} twice: give one density for each b")
    if min(density) < 0 or max(density) == 0:
        raise InputError(f"the densities in {where} must not be negative, nor all zero")
    return {"b_fm": b, "density": density}


def _find_columns(names: Sequence[str], where: str) -> list[str]:
    """The columns of b and of its density. A file with no header has them in that order."""
    if list(names) == ["1", "2"]:
        return list(names)
    b = matches("b", names) or [find_column("b_fm", names, where)]
    return [b[0], find_column("density", names, where)]
