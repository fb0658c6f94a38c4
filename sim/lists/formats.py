"""Which reader takes a file of particles that we did not write."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from impaqmd.errors import InputError
from impaqmd.files.columns import open_table
from impaqmd.files.names import Place
from impaqmd.files.text import open_text
from impaqmd.sim.lists.block import Block, Lines
from impaqmd.sim.lists.measured import read_measured
from impaqmd.sim.lists.oscar import read_1997, read_2013
from impaqmd.sim.lists.urqmd import read_urqmd

_READERS = {
    "#!OSCAR2013": read_2013,
    "#!ASCII": read_2013,
    "OSC1997A": read_1997,
    "UQMD": read_urqmd,
    "URQMD": read_urqmd,
}
"""By how a file begins."""


def read_blocks(
    sources: Sequence[Place | Any],
    columns: Mapping[str, str] | Sequence[str] | None,
    unit: str | None,
) -> Iterator[Block]:
    """The events of each file or DataFrame in turn. `columns` and `unit` are for tables."""
    for source in sources:
        if isinstance(source, Place) and source.kind not in ("parquet", "root"):
            with open_text(source.path) as file:
                lines = Lines(file, source.path)
                first = next(iter(lines), "").strip()
                reader = next((_READERS[k] for k in _READERS if first.upper().startswith(k)), None)
                if reader:
                    yield from reader(first, lines)
                    continue
                if "OSC1999A" in first[:20]:
                    raise lines.error("this is a collision history: give final particle lists")
        yield from read_measured(open_table(source), _pairs(columns), unit)


def _pairs(columns: Mapping[str, str] | Sequence[str] | None) -> dict[str, str]:
    if isinstance(columns, Mapping):
        return {role.lower(): name for role, name in columns.items()}
    words = [columns] if isinstance(columns, str) else columns or ()
    if not all("=" in word for word in words):
        raise InputError("write --columns as OURS=THEIRS, such as z=Zpart")
    return {role.lower(): name for role, _, name in (word.partition("=") for word in words)}
