"""`impaqmd.observe`: an event table from particles that already exist."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from impaqmd.checks import switch
from impaqmd.errors import InputError
from impaqmd.files.batches import to_arrow, to_batch
from impaqmd.files.names import find_column, listed, places_of
from impaqmd.files.output import PathLike, new_file
from impaqmd.files.run import Metadata
from impaqmd.files.table import open_tables, to_frame, write_table
from impaqmd.fingerprint import fingerprint
from impaqmd.progress import note, progress
from impaqmd.sim.detector import observables
from impaqmd.sim.detector.acceptance import SEEN_UNITS, Detector, detect
from impaqmd.sim.particle_files.block import FrameName
from impaqmd.sim.particle_files.source import open_particles
from impaqmd.sim.particle_files.stored import stored_lists
from impaqmd.sim.particle_files.stream import BEAM_OPTIONS, Source, detector_for, seed_for
from impaqmd.sim.setup.forces import Force
from impaqmd.sim.writers.events import check_listable, lists_particles, write_events

if TYPE_CHECKING:
    import pandas as pd

_TRUE, _SEEN = ("fragment_", "photon_energy"), ("seen_", "reaction_plane")
"""How the names begin of the columns that `--fragments` and `--seen` add."""


def observe(
    data: Any,
    *,
    output: PathLike | None = None,
    lab: bool = False,
    overwrite: bool = False,
    acceptance: PathLike | Mapping[str, Any] | Detector | None = None,
    clusters: Literal["coalescence", "mst", "iso-mst"] | None = None,
    cluster_radius: float | None = None,
    decay: Literal["statistical", "none"] | None = None,
    force: str | Force | None = None,
    excitation_offset: float | None = None,
    fragments: bool = False,
    seen: bool = False,
    spectrum: bool = False,
    projectile: str | None = None,
    target: str | None = None,
    energy: float | None = None,
    frame: FrameName | None = None,
    seed: int | None = None,
    columns: Mapping[str, str] | Sequence[str] | None = None,
    unit: str | None = None,
    keep: Sequence[str] | str | None = None,
) -> "pd.DataFrame | Path":
    """Compute our observables from lists of particles. docs/guides/other-codes.md has the formats.

    Args:
        data: One or many files of our stored fragments, of UrQMD, OSCAR, HepMC, MCini, UniGen,
            AMPT or JAM, or a table of measured particles; or a DataFrame of the first or last kind.
        output: The file to write. Its suffix chooses the format: `.parquet` or `.root` for the
            event table, and `.hepmc3` or `.oscar` for each event's particles.
        lab: Write HepMC3 or OSCAR2013 in the laboratory, with each event at a random azimuth.
        overwrite: Replace an existing output.
        acceptance: A detector, its TOML file, or a preset: microball, indra or indra-fazia.
            Default: that of our own run, or else none.
        clusters: Join another code's nucleons into fragments, with this finder of simulate:
            coalescence, mst or iso-mst. Default: they stay single.
        cluster_radius: Its linking radius [fm], as for simulate.
        decay: Whether the hot fragments then decay: statistical (the default) or none.
        force: The force that gives the fragments their excitation. Default: that of simulate.
        excitation_offset: What that force gives the code's cold nuclei, to be taken from every
            fragment [MeV/u]. Default: measured on the nuclei that stay whole.
        fragments: Also give each event's particles, as they are before any detector.
        seen: Also give the particles that the detector identified, as it measured them.
        spectrum: Also give each event's 30 x 30 spectrum in pt and rapidity.
        projectile: The beam nucleus, where the file does not state it.
        target: The target nucleus, likewise.
        energy: The beam's kinetic energy [MeV/u], likewise.
        frame: The frame of the momenta, likewise: lab, cm (of the nuclei), nn or projectile.
        seed: Of the detector and the decay. Default: our own run's, or else drawn afresh.
        columns: A table's own names for our columns, as `{"z": "Zpart"}` or `["z=Zpart"]`.
        unit: MeV, GeV or MeV/u, for a table's momenta and energies whose names have no unit.
        keep: A table's columns with one number for each event, such as its vertex, to pass on.

    Returns:
        The path of `output`; without one, a DataFrame with a row for each recorded event.

    Example:
        >>> run = {"projectile": "12C", "target": "12C", "energy": 120, "events": 20, "seed": 1}
        >>> events = impaqmd.simulate(**run, fragments=True)
        >>> seen = observe(events, acceptance={"arrays": [{"theta": [7, 176]}]})
        >>> bool(seen.multiplicity.sum() < events.multiplicity.sum())
        True
    """
    data = list(data) if isinstance(data, Iterator) else data
    inputs: list[PathLike] = [place.path for place in places_of(data)]
    inputs += [acceptance] if isinstance(acceptance, str | os.PathLike) else []
    given: dict[str, Any] = {"projectile": projectile, "target": target, "energy": energy}
    given |= {"frame": frame, "columns": columns, "unit": unit}
    keep = listed(keep or ())
    physics: dict[str, Any] = {"clusters": clusters, "decay": decay, "force": force}
    physics |= {"cluster_radius": cluster_radius, "excitation_offset": excitation_offset}
    for name in (name for name, x in physics.items() if x is not None and not clusters):
        raise InputError(f"--{name.replace('_', '-')} needs fragments: add --clusters coalescence")
    as_text = lists_particles(output, lab, spectrum=spectrum, seen=seen)
    stored = {"fragments": fragments or as_text, "seen": seen, "spectrum": spectrum}
    with ExitStack() as stack:
        if output is not None:
            draft = stack.enter_context(new_file(output, overwrite=overwrite, inputs=inputs))
        source = open_particles(data, **given, keep=keep, tracked=bool(clusters))
        for name in keep:
            if find_column(name, source.names, source.label) in observables.COLUMNS:
                raise InputError(f"--keep {name} would clash with the column that observe makes")
        if as_text:
            check_listable(source, draft)
        detector, seed = detector_for(source, acceptance, seed)
        if clusters:
            from impaqmd.sim.afterburner.clustered import Clustered  # Numba is slow to import.

            seed = seed_for(source, seed, needed=decay != "none")
            source = Clustered(source, physics, seed or 0)
        settings = {"seed": seed} | {name: switch(name, x) for name, x in stored.items()}
        _check(source, detector, settings)
        metadata = _described(source, detector, settings)
        batches = _observed(source, detector, metadata["settings"])
        first = next(batches, None)
        if first is None:
            raise InputError(f"{source.label} holds no events")
        if output is None:
            table = pa.Table.from_batches([first, *batches])
            return to_frame(table, metadata | {"rows": len(table)})
        # A text file begins with the number of its events, so they are first kept in a table.
        place = draft.with_suffix(".parquet") if as_text else draft
        write_table(place, first.schema, chain([first], batches), metadata)
        if as_text:
            write_events(open_tables(place), draft, "Writing", lab=lab)
    return Path(output)


def _check(source: Source, detector: Detector | None, settings: Mapping[str, Any]) -> None:
    """Refuse what the source cannot give."""
    label = source.label
    if source.rows != source.metadata.get("rows"):
        raise InputError(f"{label} has lost rows: observe the whole run, and select after")
    if source.detected and (settings["fragments"] or settings["seen"]):
        raise InputError(f"{label} lacks the true particles: make it with --fragments")
    if settings["seen"] and not detector:
        raise InputError("--seen needs a detector: add --acceptance, or use --fragments")
    if source.beam is None:
        if settings["spectrum"] or settings["fragments"]:
            raise InputError(f"storing a spectrum or particles needs the beam: add {BEAM_OPTIONS}")
        note(f"Without the beam, the columns that need rapidities are left out: add {BEAM_OPTIONS}")


def _described(source: Source, detector: Detector | None, changes: dict[str, Any]) -> Metadata:
    """The metadata of the new table."""
    before, settings = source.metadata, source.settings | changes
    if detector:
        settings["acceptance"] = detector.as_dict()
    dropped = _SEEN if settings["fragments"] else _SEEN + _TRUE
    units = {k: x for k, x in before.get("units", {}).items() if not k.startswith(dropped)}
    units |= observables.UNITS | (SEEN_UNITS if settings["seen"] else {})
    if settings["fragments"] and "fragment_px" not in units:
        units |= {f"fragment_p{axis}": "MeV/c" for axis in "xyz"} | {"fragment_mass": "MeV"}
    return before | {
        "code": before.get("code") or fingerprint(__name__),
        "settings": settings,
        "units": units,
        "rising": list(observables.RISING),
        "falling": list(observables.FALLING),
    }


def _observed(
    source: Source, detector: Detector | None, settings: Mapping[str, Any]
) -> Iterator[pa.RecordBatch]:
    """For a run of ours, the same columns as `simulate` gives with these settings."""
    made = {*observables.COLUMNS, "spectrum"} - ({"hits"} if source.detected else set())
    kept = [x for x in source.names if x not in made and not x.startswith(_SEEN + _TRUE)]
    lists = [x for x in source.names if x.startswith(_TRUE) and settings["fragments"]]
    options = {"seed": settings["seed"] or 0, "spectrum": settings["spectrum"]}
    reactions = recorded = 0
    with progress("Observing", source.rows) as advance:
        for particles, numbers, own in source.events([*kept, *lists]):
            seen = detect(
                particles, source.beam, detector, events=numbers, dtype=source.dtype, **options
            )
            parts = [own.select(kept), to_batch(seen.columns), own.select(lists)]
            if settings["fragments"] and "fragment_a" not in lists:
                parts.insert(2, to_batch(stored_lists(source, particles)))
            if settings["seen"]:
                parts.append(to_batch(seen.stored()))
            schema = pa.schema(field for part in parts for field in part.schema)
            batch = pa.record_batch([x for part in parts for x in part.columns], schema=schema)
            yield batch.filter(to_arrow(seen.fired))
            reactions, recorded = reactions + len(batch), recorded + int(seen.fired.sum())
            advance(len(batch))
    if recorded < reactions:
        note(f"The trigger recorded {recorded:,} of {reactions:,} events")
