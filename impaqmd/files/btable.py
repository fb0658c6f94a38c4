"""The b table: a distribution of b as points of a density that is linear between them."""

from pathlib import Path
from statistics import mode
from typing import Any

from impaqmd.errors import InputError
from impaqmd.files.names import find_column, matches
from impaqmd.options import within

B_LIMIT = 50.0  # fm: three times the reach of the heaviest nuclei
TABLE_LIMIT = 10_000  # Rows. A run stores its whole b table in its metadata.


def write_b_table(file: Path, b: Any, density: Any, name: str = "b_fm") -> None:
    """A table that `--b-table` and `--calibrate` read. Its first column is called `name`."""
    rows = (f"{x:.7g},{y:.7g}\n" for x, y in zip(b, density, strict=True))
    file.write_text(f"{name},density\n{''.join(rows)}")


def read_b_table(source: Any) -> dict[str, list[float]]:
    """The points of a b table, from a file or from anything with named columns."""
    from impaqmd.files.read import memory_table, open_table  # These are slow to load.

    table = memory_table("b_table", source) if hasattr(source, "keys") else open_table(str(source))
    where, names = table.label, table.names
    if names not in (("1", "2"), ("x", "y")):  # Columns that have no names are in this order.
        column = matches("b", names) or [find_column("b_fm", names, where)]
        names = column[0], find_column("density", names, where)
    rows = sorted(zip(*table.whole(names).values(), strict=True))
    if not 2 <= len(rows) <= TABLE_LIMIT:
        raise InputError(f"{where} must have from 2 to {TABLE_LIMIT:,} rows, not {len(rows):,}")
    b = [within(f"b in {where}", x, 0, B_LIMIT, " fm") for x, _ in rows]
    density = [float(y) for _, y in rows]
    if len(set(b)) < len(b):
        raise InputError(f"{where} has b = {mode(b):g} twice: give one density for each b")
    if min(density) < 0 or max(density) == 0:
        raise InputError(f"the densities in {where} must not be negative, nor all zero")
    return {"b_fm": b, "density": density}
