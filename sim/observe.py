"""Particles that already exist, as an event table (`observe`) or as four-momenta (`particles`)."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from impaqmd.command import command
from impaqmd.errors import InputError
from impaqmd.files.names import find_column, places_of
from impaqmd.files.output import new_file
from impaqmd.files.read import open_run
from impaqmd.files.run import Run
from impaqmd.files.write import to_frame, write_table
from impaqmd.fingerprint import fingerprint
from impaqmd.progress import note, progress
from impaqmd.sim.detector.analysis import Analysis
from impaqmd.sim.detector.apparatus import Apparatus, table_rows, with_units
from impaqmd.sim.detector.observables import COLUMNS
from impaqmd.sim.detector.species import pdg_codes
from impaqmd.sim.options import ObserveOptions
from impaqmd.sim.particle_files.collision import BEAM_OPTIONS
from impaqmd.sim.particle_files.read import open_particles
from impaqmd.sim.particle_files.source import Source
from impaqmd.sim.particle_files.write import check_listable, write_events
from impaqmd.sim.settings import ParticleInput

if TYPE_CHECKING:
    import awkward as ak
    import pandas as pd


@command(ObserveOptions)
def observe(options: ObserveOptions) -> "pd.DataFrame | Path":
    """Compute our observables from lists of particles. docs/guides/other-codes.md has the formats.

    Returns:
        The path of `output`; without one, a DataFrame with a row for each recorded event.

    Example:
        >>> run = {"projectile": "12C", "target": "12C", "energy": 120, "events": 20, "seed": 1}
        >>> events = impaqmd.simulate(**run, fragments=True)
        >>> seen = observe(events, acceptance={"arrays": [{"theta": [7, 176]}]})
        >>> bool(seen.multiplicity.sum() < events.multiplicity.sum())
        True
    """
    if options.output is None:
        run, batches = _event_table(options)
        rows = pa.Table.from_batches(batches)
        return to_frame(rows, replace(run, rows=len(rows)))

    inputs = [*options.inputs(), *(place.path for place in places_of(options.data))]
    with new_file(options.output, overwrite=options.overwrite, inputs=inputs) as draft:
        run, batches = _event_table(options)
        first = next(batches)
        # A text file begins with the number of its events, so they are first kept in a table.
        table = draft.with_suffix(".parquet") if options.lists_particles else draft
        write_table(table, first.schema, chain([first], batches), run)
        if options.lists_particles:
            write_events(open_run(table), draft, "Writing", lab=options.lab)
    return Path(options.output)


def _event_table(options: ObserveOptions) -> tuple[Run, Iterator[pa.RecordBatch]]:
    """The run of the new table, and its rows."""
    analysis, tracked = Analysis.of(vars(options)), bool(options.clusters)
    source = open_particles(
        options.data, options, keep=options.keep, analysis=analysis, tracked=tracked
    )
    if options.output and options.lists_particles:
        check_listable(source, Path(options.output))
        options = replace(options, fragments=True)
    seed = options.seed
    if options.clusters:
        from impaqmd.sim.afterburner.clustered import Clustered  # Numba is slow to import.

        seed = source.seed(seed, needed=options.decay != "none" or bool(options.acceptance))
        source = Clustered(source, options, seed or 0)
    apparatus = source.apparatus(options.acceptance, seed, analysis)
    _check(source, apparatus, options)

    stored = {name: getattr(options, name) for name in ("fragments", "seen", "spectrum")}
    settings = {**source.run.settings, "seed": apparatus.seed, **stored}
    settings |= Analysis.of(settings).then(analysis).settings()
    if apparatus.detector:
        settings["acceptance"] = apparatus.detector.as_dict()
    run = replace(source.run, settings=settings, code=source.run.code or fingerprint(__name__))
    return with_units(run), _rows(source, replace(apparatus, **stored))


def _check(source: Source, apparatus: Apparatus, options: ObserveOptions) -> None:
    """Refuse what the source cannot give."""
    for name in options.keep:
        if find_column(name, source.names, source.label) in COLUMNS:
            raise InputError(f"--keep {name} would clash with the column that observe makes")
    if source.rows not in (None, source.run.rows):
        raise InputError(f"{source.label} has lost rows: observe the whole run, and select after")
    if source.detected and (options.fragments or options.seen):
        raise InputError(f"{source.label} lacks the true particles: make it with --fragments")
    if options.seen and not apparatus.detector:
        raise InputError("--seen needs a detector: add --acceptance, or use --fragments")
    if source.beam is None:
        if options.spectrum or options.fragments:
            raise InputError(f"storing a spectrum or particles needs the beam: add {BEAM_OPTIONS}")
        note(f"Without the beam, the columns that need rapidities are left out: add {BEAM_OPTIONS}")


def _rows(source: Source, apparatus: Apparatus) -> Iterator[pa.RecordBatch]:
    events = recorded = 0
    with progress("Observing", source.rows) as advance:
        for batch in source.batches(apparatus.passed(source.names)):
            rows = table_rows(batch, apparatus)
            yield rows
            events, recorded = events + batch.size, recorded + len(rows)
            advance(batch.size)
    if not events:
        raise InputError(f"{source.label} holds no events")
    if recorded < events:
        kept = "selection kept" if apparatus.analysis.select else "trigger recorded"
        note(f"The {kept} {recorded:,} of {events:,} events")


@dataclass(frozen=True)
class ParticlesOptions(ParticleInput):
    """The options of `particles`."""

    data: Any
    """Events with stored fragments, as a DataFrame or in files; or what else `observe` reads."""
    _: KW_ONLY
    lab: bool = False
    """Give momenta in the laboratory, and not in the centre-of-mass frame."""
    seen: bool = False
    """Give the particles that the detector saw, which `seen=True` has stored."""


@command(ParticlesOptions)
def particles(options: ParticlesOptions) -> "ak.Array":
    """The particles of each event, with the momenta of the `vector` package.

    Returns:
        A list for each event, in the order of the table's rows. A particle has `A`, `Z` and `pdg`,
        and `px`, `py`, `pz` and `mass` in MeV, from which `vector` gives `pt`, `rapidity`, `theta`,
        `energy` and the rest. Our fragments have their measured masses.

    Example:
        >>> run = {"projectile": "12C", "target": "12C", "energy": 120, "events": 20, "seed": 1}
        >>> fragments = particles(impaqmd.simulate(**run, fragments=True))
        >>> alphas = fragments[(fragments.Z == 2) & (fragments.A == 4)]
        >>> str(alphas.pt.type)
        '20 * var * float64'
    """
    import awkward as ak

    try:
        from vector.backends.awkward import behavior
    except ImportError:
        raise InputError("particles needs vector: pip install 'impaqmd[vector]'") from None
    source = open_particles(options.data, options, seen=options.seen)
    rapidity = source.incoming_nuclei()[1] if options.lab else 0.0
    if rapidity and source.detected and source.beam:  # The laboratory in which they were seen.
        rapidity = source.beam.cm_rapidity
    if source.beam is None:
        note(f"Without the beam, the momenta stay in the frame of {source.label}")
    counts, parts = [], []
    for batch in source.batches():
        listed = source.with_true_masses(batch.particles).boosted(rapidity)
        px, py, pz = listed.momentum.T
        # To vector, a field named z would be a coordinate.
        fields = {"A": listed.a, "Z": listed.z, "pdg": pdg_codes(listed), "mass": listed.mass}
        parts.append(fields | {"px": px, "py": py, "pz": pz})
        counts.append(listed.counts)
    if not parts:
        raise InputError(f"{source.label} holds no events")
    whole = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
    records = ak.zip(whole, with_name="Momentum4D", behavior=behavior)
    return ak.unflatten(records, np.concatenate(counts))
