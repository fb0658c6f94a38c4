"""`impaqmd.merge`: event tables to a file, in the format that its name asks for.

HepMC3 and OSCAR2013 have a line for each particle. Arrow formats the numbers, a column at a time.
"""

import gzip
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from impaqmd.command import command
from impaqmd.constants import MB
from impaqmd.errors import InputError
from impaqmd.files.names import output_format, places_of
from impaqmd.files.output import new_file
from impaqmd.files.read import open_table
from impaqmd.files.run import KEY, Run, counting_error
from impaqmd.files.table import Table, distinct_values, join_tables, to_arrow
from impaqmd.files.write import copy_table
from impaqmd.progress import note, progress
from impaqmd.sim.base.particles import GEV, EventBatch, Particles
from impaqmd.sim.detector.species import pdg_codes
from impaqmd.sim.options import MergeOptions
from impaqmd.sim.particle_files.source import Source, Stored
from impaqmd.sim.settings import ParticleInput
from impaqmd.version import __version__

_DIGITS = 9  # The fewest significant digits that give back every single-precision number.
_POWERS = 10.0 ** np.arange(23)  # The powers of ten that are exact in double precision.
_LAST_EVENT = 2**31 - 1  # HepMC counts events in 32 bits.
_LONGEST_VALUE = 100_000  # HepMC3 reads lines of 262,144 characters, and doubles each backslash.
_PICOBARN = 1e9  # In a millibarn.


class _Preamble(NamedTuple):
    run: Run
    is_weighted: bool
    pairs: dict[str, str]  # What `files.read.text_header` reads back. No value has a space in it.
    nuclei: Particles  # The projectile and the target, in the frame of the file.


@command(MergeOptions)
def merge(options: MergeOptions) -> Path:
    """Join the event tables of one run in the order of their events, or convert a single one.

    It streams, and refuses different settings or code, and the same event twice.

    Returns:
        The path of `output`.

    Example:
        >>> run = {"projectile": "12C", "target": "12C", "energy": 120, "events": 3, "seed": 1}
        >>> parts = [impaqmd.simulate(**run, first_event=k, output=f"{k}.parquet") for k in (3, 0)]
        >>> impaqmd.read_events(merge(parts, "all.root")).event.tolist()
        [0, 1, 2, 3, 4, 5]
    """
    if options.output is None:
        raise InputError("merge needs an output")
    for part in (parts := list(map(open_table, places_of(options.files) or [options.files]))):
        if not (part.run.is_ours and part.paths):
            raise InputError(f"{part.label} is not an event table of impaqmd: it has no settings")
        if part.rows != (written := part.run.rows):
            raise InputError(f"{part.label} was edited: it has {part.rows} rows, and had {written}")
    table = join_tables(sorted(parts, key=lambda part: min(map(min, part.run.ranges), default=0)))
    with new_file(options.output, overwrite=options.overwrite, inputs=table.paths) as draft:
        write_events(table, draft, "Merging", lab=options.lab)
    return Path(options.output)


def check_listable(source: Source, output: Path) -> None:
    """Refuse events that a file of particles with this name would not hold whole."""
    if source.detected:
        raise InputError(f"{source.label} lacks the true particles: make it with --fragments")
    if "weight" in source.names and output_format(output) == "oscar":
        raise InputError("OSCAR2013 has no place for the events' weights: name the output .hepmc3")


def write_events(table: Table, path: Path, label: str, *, lab: bool = False) -> None:
    """Stream an event table into the draft `path`, showing progress under `label`."""
    if (writer := _WRITERS.get(output_format(path))) is None:
        copy_table(table, path, label)
        return
    source = Stored(table, ParticleInput())
    check_listable(source, path)
    nuclei, rapidity = source.incoming_nuclei()
    if lab:
        nuclei = nuclei.boosted(rapidity)
        nuclei.momentum[1] = 0  # The target is at rest to the last bit.
    columns = [name for name in ("event", "b", "weight", "reacted") if name in source.names]
    run = json.dumps(source.run.to_metadata(), separators=(",", ":")).replace(" ", "\\u0020")
    pairs = {f"{KEY}_frame": "lab" if lab else "cm", f"{KEY}_columns": ",".join(columns), KEY: run}
    preamble = _Preamble(source.run, "weight" in columns, pairs, nuclei)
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
            particles = batch.particles
            if particles.pdg is not None and not (codes := pdg_codes(particles)).all():
                k = np.argmax(codes == 0)
                raise InputError(
                    f"event {batch.numbers[particles.event[k]]} has a particle of charge "
                    f"{particles.z[k]} and mass {particles.mass[k]:.0f} MeV with no PDG code, "
                    "which this format needs: name the output .parquet or .root"
                )
            if (is_cluster := (particles.z == 0) & (particles.a > 1)).any():
                clusters += int(is_cluster.sum())
                particles = _with_free_neutrons(particles, is_cluster)
            batch = batch._replace(particles=source.with_true_masses(particles))
            if to_lab is not None:
                from impaqmd.sim.detector.response import azimuths  # Numba is slow to import.

                seed = source.run.settings.get("seed") or 0
                batch = batch.rotated(_rounded(azimuths(seed, batch.numbers)))
                batch = batch._replace(particles=batch.particles.boosted(to_lab))
            if "b" in names:
                batch.columns["b"] = _rounded(batch.columns["b"].astype(float))
            yield batch
            advance(batch.size)
    if clusters:
        note(f"{clusters:,} cluster(s) of neutrons alone are written as free neutrons")


def _with_free_neutrons(particles: Particles, is_cluster: NDArray[np.bool_]) -> Particles:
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


def check_event_number(event: int) -> None:
    """Refuse an event whose number HepMC's own readers would garble."""
    if event > _LAST_EVENT:
        cure = "give a lower --first-event with another seed, or name the output .oscar"
        raise InputError(f"HepMC3 numbers events up to {_LAST_EVENT:,}, not {event:,}: {cure}")


def _hepmc3(preamble: _Preamble, batches: Iterable[EventBatch]) -> Iterator[Any]:
    """The bytes of the file. The two nuclei meet in one vertex, and every particle leaves it."""
    header = ["HepMC::Version 3.02.05\nHepMC::Asciiv3-START_EVENT_LISTING\n"]
    if preamble.is_weighted:
        header.append("W weight\n")
    header.append(f"T impaqmd\\|{__version__}\\|Nuclear fragments\n")
    for name, value in preamble.pairs.items():
        for k, start in enumerate(range(0, len(value), _LONGEST_VALUE)):
            piece = value[start : start + _LONGEST_VALUE].replace("\\", "\\\\")
            header.append(f"A {name}{k or ''} {piece}\n")
    yield "".join(header).encode()
    nuclei = zip(*(x.to_pylist() for x in _kinematics(preamble.nuclei)), strict=True)
    beams = "".join(f"P {k} 0 {x[5]} {' '.join(x[:5])} 4\n" for k, x in enumerate(nuclei, 1))
    sigma = "" if preamble.is_weighted else _cross_section(preamble.run)
    for batch in batches:
        check_event_number(batch.numbers.max())
        heads = []
        for number, count, plane, b, weight, reacted in _event_rows(batch):
            weights = "" if weight is None else f"W {weight!r}\n"
            missed = "" if reacted else "A 0 reacted 0\n"
            # In GenHeavyIon, b and the plane are the 10th and 11th numbers. -1 means unknown.
            heads.append(
                f"E {number} 1 {count + 2}\nU GEV MM\n{weights}{missed}A 0 GenHeavyIon v0 "
                f"-1 -1 -1 -1 -1 -1 -1 -1 -1 {-1 if b is None else b} {plane} "
                f"-1 -1 -1 -1 -1 -1 -1 0 0\n{sigma}{beams}V -1 0 [1,2]\n"
            )
        *reals, codes = _kinematics(batch.particles)
        fields = ["P", _places_in_event(batch.particles, 3), "-1", codes, *reals, "1\n"]
        yield _join_events(heads, fields, [""] * batch.size, batch.particles)
    yield b"HepMC::Asciiv3-END_EVENT_LISTING\n"


def _cross_section(run: Run) -> str:
    """That of the events in the file, after any trigger. Only a geometric b has one."""
    geometry = run.geometry
    if not (geometry and geometry.weight == "geometric" and geometry.b_max and run.rows):
        return ""
    area = math.pi * (geometry.b_max**2 - geometry.b_min**2)
    sigma, trials = _PICOBARN * area / MB * run.rows / run.generated, run.trials or run.generated
    error = sigma * counting_error(run.rows, trials)
    return f"A 0 GenCrossSection {sigma:.8e} {error:.2e} {run.rows} {trials}\n"


def _oscar_2013(preamble: _Preamble, batches: Iterable[EventBatch]) -> Iterator[Any]:
    """Readers such as SPARKX expect three lines of header, and events numbered without a gap."""
    ours = " ".join(f"{name} {value}" for name, value in preamble.pairs.items())
    yield (
        "#!OSCAR2013 particle_lists t x y z mass p0 px py pz pdg ID charge\n"
        "# Units: fm fm fm fm GeV GeV GeV GeV GeV none none e\n"
        f"# impaqmd-{__version__} {ours}\n"
    ).encode()
    first = 0
    for batch in batches:
        particles, heads, tails = batch.particles, [], []
        events = _event_rows(batch)
        for k, (number, count, plane, b, _, reacted) in enumerate(events, first):
            impact = "" if b is None else f" impact {b}"
            scattering = "yes" if reacted else "no"
            heads.append(f"# event {k} out {count} number {number} plane {plane}\n")
            tails.append(f"# event {k} end 0{impact} scattering_projectile_target {scattering}\n")
        first += batch.size
        px, py, pz, energy, mass, codes = _kinematics(particles)
        places = _places_in_event(particles, 0)
        charges = pc.binary_join_element_wise(_to_words(particles.z), "", "\n")
        fields = ["0 0 0 0", mass, energy, px, py, pz, codes, places, charges]
        yield _join_events(heads, fields, tails, particles)


def _event_rows(batch: EventBatch) -> Iterator[tuple[Any, ...]]:
    """Each event's number, count of particles, plane, b, weight, and whether it reacted."""
    absent = {"b": None, "weight": None, "reacted": True}
    optional = [batch.columns.get(name, np.full(batch.size, x)) for name, x in absent.items()]
    columns = batch.numbers, batch.particles.counts, batch.plane, *optional
    return zip(*(column.tolist() for column in columns), strict=True)


def _kinematics(particles: Particles) -> list[pa.Array]:
    """Each particle's px, py, pz, energy and mass in GeV, and its PDG code, as text."""
    words = [_to_words(_rounded(x / GEV)) for x in (*particles.momentum.T, particles.energy)]
    for values in (_rounded(particles.mass / GEV), pdg_codes(particles)):
        distinct, places = distinct_values(values)  # The few distinct ones are formatted once.
        words.append(_to_words(distinct).take(to_arrow(places)))
    return words


def _rounded(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """To `_DIGITS` significant digits, so that Arrow's shortest exact form has no more."""
    exponent = np.floor(np.log10(np.abs(values) + 1e-30)).astype(int)
    scale = _POWERS[(_DIGITS - 1 - exponent).clip(0, len(_POWERS) - 1)]
    return np.rint(values * scale) / scale + 0.0  # The sum turns -0 into 0.


def _to_words(values: NDArray[Any]) -> pa.Array:
    return to_arrow(values).cast(pa.string())


def _places_in_event(particles: Particles, first: int) -> pa.Array:
    """Each particle's place in its event, counted from `first`, as text."""
    place = np.arange(len(particles.a)) - particles.offsets[particles.event]
    return _to_words(np.arange(place.max(initial=0) + 1) + first).take(to_arrow(place))


def _join_events(
    heads: list[str], fields: list[Any], tails: list[str], particles: Particles
) -> pa.Buffer:
    """Each event's head, a line of `fields` for each particle, and tail. All end in line feeds."""
    lines = pc.binary_join_element_wise(*fields, " ")
    events = pa.ListArray.from_arrays(to_arrow(particles.offsets.astype(np.int32)), lines)
    text = pc.binary_join_element_wise(
        pa.array(heads), pc.binary_join(events, ""), pa.array(tails), ""
    )
    _, offsets, characters = text.buffers()
    return characters[: np.frombuffer(offsets, np.int32)[len(text)]]


_WRITERS = {"hepmc3": _hepmc3, "oscar": _oscar_2013}
