"""One way to open the particles of any file that `observe` reads."""

import re
from collections.abc import Sequence
from typing import Any

from impaqmd.errors import InputError
from impaqmd.files.names import Place, places_of
from impaqmd.files.read import is_ours, open_table
from impaqmd.files.text import open_text
from impaqmd.sim.particle_files.codes import ampt, hepmc, jam, mcini, oscar, urqmd
from impaqmd.sim.particle_files.external import External
from impaqmd.sim.particle_files.lines import FileBatches, Lines
from impaqmd.sim.particle_files.measured import read_measured
from impaqmd.sim.particle_files.own import Listed, Stored, has_stored_particles
from impaqmd.sim.particle_files.source import Source
from impaqmd.sim.settings import ParticleInput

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


def open_particles(
    data: Any,
    options: ParticleInput | None = None,
    *,
    keep: Sequence[str] = (),
    tracked: bool = False,
    seen: bool = False,
) -> Source:
    """The events in files or a DataFrame.

    Those of the columns `keep` that a measured table has join the source's `names`.
    `tracked` asks for the particles' positions too, and `seen` for those that a detector saw.

    Example:
        >>> run = {"projectile": "12C", "target": "12C", "energy": 120, "events": 20, "seed": 1}
        >>> source = open_particles(impaqmd.simulate(**run, fragments=True))
        >>> sum(int(batch.particles.a.sum()) for batch in source.batches())
        480
    """
    options, places = options or ParticleInput(), places_of(data)
    if not places and not hasattr(data, "attrs"):
        raise InputError("give one or more files of particles, or a DataFrame")
    is_text = bool(places) and places[0].kind == "text"
    ours = any(map(is_ours, places))
    if not (ours or is_text):
        first = open_table(places[0] if places else data)
        is_copy = has_stored_particles(first, "fragment") or has_stored_particles(first, "seen")
        ours = first.run.is_ours or (is_copy and not options.columns)

    source: Source
    if ours and is_text:
        source = Listed([place.path for place in places], options)
    elif ours:
        source = Stored(open_table(places or data), options, seen)
    else:
        files = [(str(place.path), place) for place in places] or [("the DataFrame", data)]
        parts = ((name, *x) for name, file in files for x in _read(file, options, keep, tracked))
        source = External(parts, files[0][0], options)
    if seen and not source.detected:
        raise InputError(f"{source.label} does not hold what a detector saw: make it with --seen")
    return source


def _read(file: Any, options: ParticleInput, keep: Sequence[str], tracked: bool) -> FileBatches:
    """The events of one `Place` or DataFrame, by the reader of its format."""
    kind = file.kind if isinstance(file, Place) else None
    if kind == "text":
        with open_text(file.path) as text:
            lines = Lines(text, file.path, tracked)
            for pattern, reader in _READERS.items():
                if re.match(pattern, lines.first[:200], re.IGNORECASE):
                    yield from reader(lines)
                    return
    table = open_table(file)
    if kind == "root" and not options.columns and mcini.branches(table):
        yield from mcini.read_mcini(table, tracked)
    else:
        yield from read_measured(table, options, keep, tracked)
