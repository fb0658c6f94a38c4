"""Event tables to a file, in the format that its name asks for."""

import gzip
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.names import output_format
from impaqmd.files.table import Table
from impaqmd.files.write import copy_table
from impaqmd.progress import note, progress
from impaqmd.sim.base.event_batch import EventBatch
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.particle_files.codes.hepmc import write_hepmc3
from impaqmd.sim.particle_files.codes.oscar import write_2013
from impaqmd.sim.particle_files.own import Stored
from impaqmd.sim.particle_files.source import Source
from impaqmd.sim.particle_files.species import pdg_codes
from impaqmd.sim.particle_files.words import Preamble, rounded
from impaqmd.sim.settings import ParticleInput

_WRITERS = {"hepmc3": write_hepmc3, "oscar": write_2013}


def check_listable(source: Source, output: Path) -> None:
    """Refuse events that a file of particles with this name would not hold whole."""
    if source.detected:
        raise InputError(f"{source.label} lacks the true particles: make it with --fragments")
    if "weight" in source.names and output_format(output) == "oscar":
        raise InputError("OSCAR2013 has no place for the events' weights: name the output .hepmc3")


def write_events(table: Table, path: Path, label: str, *, lab: bool = False) -> None:
    """Stream an event table into the draft `path`, showing progress under `label`.

    With `lab`, particles are written in the laboratory, with each event at a random azimuth.
    """
    writer = _WRITERS.get(output_format(path))
    if writer is None:
        copy_table(table, path, label)
        return
    source = Stored(table, ParticleInput())
    check_listable(source, path)
    nuclei, rapidity = source.incoming_nuclei()
    if lab:
        nuclei = nuclei.boosted(rapidity)
        nuclei.momentum[1] = 0  # The target is at rest to the last bit.
    columns = [name for name in ("event", "b", "weight", "reacted") if name in source.names]
    preamble = Preamble(source.run, columns, "lab" if lab else "cm", nuclei)
    batches = _batches_to_write(source, columns, rapidity if lab else None, label)
    # At its fastest level, gzip already leaves a third of the text.
    with gzip.open(path, "wb", 1) if path.suffix.lower() == ".gz" else path.open("wb") as file:
        file.writelines(writer(preamble, batches))


def _batches_to_write(
    source: Source, names: Sequence[str], to_lab: float | None, label: str
) -> Iterator[EventBatch]:
    """With true masses and rounded numbers. `to_lab` is the rapidity to add, if any."""
    clusters = 0
    with progress(label, source.rows) as advance:
        for batch in source.batches(names):
            _check_codes(batch)
            is_cluster = (batch.particles.z == 0) & (batch.particles.a > 1)
            if is_cluster.any():
                clusters += int(is_cluster.sum())
                batch = batch._replace(particles=_with_free_neutrons(batch.particles, is_cluster))
            batch = batch._replace(particles=source.with_true_masses(batch.particles))
            if to_lab is not None:
                from impaqmd.sim.detector.signals import azimuths  # Numba is slow to import.

                seed = source.run.settings.get("seed") or 0
                batch = batch.rotated(rounded(azimuths(seed, batch.numbers)))
                batch = batch._replace(particles=batch.particles.boosted(to_lab))
            if "b" in names:
                batch.columns["b"] = rounded(batch.columns["b"].astype(float))
            yield batch
            advance(batch.size)
    if clusters:
        note(f"{clusters:,} cluster(s) of neutrons alone are written as free neutrons")


def _check_codes(batch: EventBatch) -> None:
    particles = batch.particles
    if particles.pdg is not None and not (codes := pdg_codes(particles)).all():
        k = np.argmax(codes == 0)
        raise InputError(
            f"event {batch.numbers[particles.event[k]]} has a particle of charge {particles.z[k]} "
            f"and mass {particles.mass[k]:.0f} MeV with no PDG code, which this format needs: "
            "name the output .parquet or .root"
        )


def _with_free_neutrons(particles: Particles, is_cluster: np.ndarray) -> Particles:
    """Geant4 has no ion with Z = 0, so the neutrons of such a cluster share its momentum.

    One takes the cluster's place and the others end the event. Every charged particle thus keeps
    its place, which decides its random numbers in our detectors.
    """
    shares = np.where(is_cluster, particles.a, 1)
    single = particles._replace(
        a=particles.a // shares,
        mass=particles.mass / shares,
        momentum=particles.momentum / shares[:, None],
        pdg=np.where(is_cluster, 2112, pdg_codes(particles)),
    )
    if particles.excitation is not None:
        single = single._replace(excitation=np.where(is_cluster, 0, particles.excitation))
    return single.followed_by(single.take(np.repeat(np.arange(len(shares)), shares - 1)))
