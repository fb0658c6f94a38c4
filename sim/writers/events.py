"""Event tables to a file, in the format that its name asks for."""

import gzip
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.names import TABLE_FORMATS, output_format
from impaqmd.files.output import PathLike
from impaqmd.files.table import Tables, open_tables, text_header
from impaqmd.progress import progress
from impaqmd.sim.particle_files.listed import incoming, with_true_masses
from impaqmd.sim.particle_files.stored import Stored
from impaqmd.sim.particle_files.stream import Source
from impaqmd.sim.writers.hepmc import hepmc3
from impaqmd.sim.writers.oscar import oscar2013
from impaqmd.sim.writers.text import Batch, Run, rounded

_WRITERS = {"hepmc3": hepmc3, "oscar": oscar2013}


def lists_particles(output: PathLike | None, lab: bool, **of_tables: object) -> bool:
    """Whether the output holds particles in place of columns. It refuses what that cannot hold.

    `of_tables` are the options that only add columns.
    """
    listed = output is not None and output_format(output) not in TABLE_FORMATS
    if lab and not listed:
        raise InputError(
            "--lab is for HepMC3 and OSCAR2013: tables hold centre-of-mass momenta, so leave it "
            "out, or name the output .hepmc3"
        )
    for name in filter(of_tables.get, of_tables) if listed else ():
        raise InputError(
            f"{output} holds only the true particles: leave out --{name}, or name the output "
            ".parquet or .root"
        )
    return listed


def check_listable(source: Source, output: PathLike) -> None:
    """Refuse events that a file of particles with this name would not hold whole."""
    if source.detected:
        raise InputError(f"{source.label} lacks the true particles: make it with --fragments")
    if "weight" in source.names and output_format(output) == "oscar":
        raise InputError("OSCAR2013 has no place for the events' weights: name the output .hepmc3")


def write_events(tables: Tables, path: Path, label: str, *, lab: bool = False) -> None:
    """Stream `tables` into the draft `path`, showing progress under `label`.

    With `lab`, particles are written in the laboratory, with each event at a random azimuth.
    """
    writer = _WRITERS.get(output_format(path))
    if writer is None:
        return tables.write(path, label)
    source = Stored(tables.paths)
    check_listable(source, path)
    nuclei, rapidity = incoming(source)
    columns = [name for name in ("event", "b", "weight") if name in source.names]
    nuclei = nuclei.boosted(rapidity * lab)
    nuclei.momentum[1, 2] *= not lab  # Exactly at rest.
    run = Run(source.metadata, columns, "lab" if lab else "cm", nuclei)
    # At its fastest level, gzip already leaves a third of the text.
    with gzip.open(path, "wb", 1) if path.suffix.lower() == ".gz" else path.open("wb") as file:
        file.writelines(writer(run, _batches(source, columns, rapidity * lab, label)))
    return None


def summary(output: PathLike) -> str:
    """One line about a file that was just written."""
    frames = {b"cm": " in the centre-of-mass frame", b"lab": " in the laboratory"}
    frame = frames.get(text_header(Path(output)).get(b"impaqmd_frame", b""), "")
    return f"{output}: {open_tables(Path(output)).rows:,} events{frame}"


def _batches(source: Stored, names: list[str], rapidity: float, label: str) -> Iterator[Batch]:
    """A rapidity above 0 is that of the centre of mass, for events in the laboratory."""
    first = 0
    with progress(label, source.rows) as advance:
        for particles, numbers, own in with_true_masses(source, names):
            plane = np.zeros(len(numbers))
            if rapidity:
                from impaqmd.sim.detector.signals import azimuths  # Numba is slow to import.

                plane = rounded(azimuths(source.settings.get("seed") or 0, numbers))
                particles = particles.rotated(plane).boosted(rapidity)
            columns = {name: own[name].to_numpy() for name in names} | {"plane": plane}
            if "b" in columns:
                columns["b"] = rounded(columns["b"].astype(float))
            yield Batch(particles, first, {name: x.tolist() for name, x in columns.items()})
            first += len(numbers)
            advance(len(numbers))
