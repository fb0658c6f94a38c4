"""Which reader takes a file of particles that we did not write."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from impaqmd.errors import InputError
from impaqmd.files.columns import open_table
from impaqmd.files.names import Place
from impaqmd.files.text import open_text
from impaqmd.sim.particle_files.block import Block, Lines
from impaqmd.sim.particle_files.codes import ampt, hepmc, jam, mcini, oscar, urqmd
from impaqmd.sim.particle_files.measured import read_measured

_READERS = {
    r"#!(OSCAR2013|ASCII)": oscar.read_2013,
    r"OSC1997A": oscar.read_1997,
    r"#?\s*OSC1999A": oscar.read_1999,
    r"UR?QMD\s+version": urqmd.read_urqmd,
    r"HepMC::": hepmc.read_hepmc,
    ampt.EVENT_LINE: ampt.read_ampt,
    jam.RUN_LINE: jam.read_jam,
}
"""By the pattern of a file's first line."""


def read_blocks(
    sources: Sequence[Place | Any],
    columns: Mapping[str, str] | Sequence[str] | None,
    unit: str | None,
    tracked: bool = False,
    keep: Sequence[str] = (),
) -> Iterator[Block]:
    """The events of each file or DataFrame in turn. `columns`, `unit` and `keep` are for tables.

    If they are `tracked`, the particles have their `track` wherever the file gives one.
    """
    for source in sources:
        kind = source.kind if isinstance(source, Place) else None
        if kind == "text":
            with open_text(source.path) as file:
                lines = Lines(file, source.path, tracked)
                first = next(iter(lines), "").strip()
                known = (_READERS[k] for k in _READERS if re.match(k, first[:200], re.IGNORECASE))
                if reader := next(known, None):
                    yield from reader(first, lines)
                    continue
        table = open_table(source)
        if kind == "root" and not columns and mcini.branches(table):
            yield from mcini.read_mcini(table, tracked)
        else:
            yield from read_measured(table, _pairs(columns), unit, tracked, keep)


def _pairs(columns: Mapping[str, str] | Sequence[str] | None) -> dict[str, str]:
    if isinstance(columns, Mapping):
        return {role.lower(): name for role, name in columns.items()}
    words = [columns] if isinstance(columns, str) else columns or ()
    if not all("=" in word for word in words):
        raise InputError("write --columns as OURS=THEIRS, such as z=Zpart")
    return {role.lower(): name for role, _, name in (word.partition("=") for word in words)}
