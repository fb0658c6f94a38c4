"""Tables of particles: a row for each particle, or for each event with lists in it.

A particle that lacks its charge or its energy gets NaN in their place, and the screen drops it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from impaqmd.constants import AMU, MASS
from impaqmd.errors import InputError
from impaqmd.files.names import columns_for, listed, listing, matches
from impaqmd.files.read import open_table
from impaqmd.files.table import Table, join_tables, to_numbers
from impaqmd.progress import note
from impaqmd.sim.base.particles import TRACK, Columns, EventBatch, Particles
from impaqmd.sim.detector.acceptance import USUAL_A
from impaqmd.sim.detector.analysis import Analysis
from impaqmd.sim.detector.quantities import ParticleTable, numbers_or_words
from impaqmd.sim.detector.species import identify, tabulated_masses
from impaqmd.sim.particle_files.collision import Stated
from impaqmd.sim.particle_files.lines import (
    BATCH_EVENTS,
    BATCH_PARTICLES,
    MOST_PARTICLES,
    FileBatches,
)
from impaqmd.sim.particle_files.screening import check_scale
from impaqmd.sim.settings import ParticleInput

_EVENT_TYPES: dict[str, type] = {"run": np.int64, "event": np.int64, "reacted": bool}
_EVENT_TYPES |= dict.fromkeys(("b", "weight", "reaction_plane"), float)  # Of a whole event.
_NAMES = {role: (role,) for role in ("mass", "px", "py", "pz", "theta", "phi")} | {
    "b": ("b", "b_fm", "impact_parameter"),
    "z": ("charge", "Z"),
    "a": ("A", "mass_number"),
    "pdg": ("pdg", "pdgid"),
    "resolved": ("resolved", "A_measured", "is_A_measured"),
    "ekin": ("ekin", "kinetic_energy"),
    "t": ("t", "time"),
    "rx": ("rx", "x"),
    "ry": ("ry", "y"),
    "rz": ("rz", "z"),
    "ncoll": ("ncoll", "collisions"),
    "t_last": ("t_last", "time_last_coll"),
}
"""The names that each role is known by, beside those of `files.names`."""
_ENERGIES = ("mass", "px", "py", "pz", "ekin")
_ALTERNATIVES = {  # The sets of roles that can give each, in the order in which we prefer them.
    "identity": (("z", "a"), ("pdg",), ("z",)),
    "momentum": (("px", "py", "pz"), ("ekin", "theta", "phi")),
}

_PREFIXES = {"": 1e-6, "k": 1e-3, "m": 1.0, "g": 1e3, "t": 1e6}  # MeV
_ANGLES = {"mrad": 1e-3, "rad": 1.0, "deg": np.pi / 180, "\u00b0": np.pi / 180}
_NUCLEON = r"(?:nucl\w*|nuc|amu|[uan])(?![a-z])"
_ENERGY = re.compile(r"(?i)(?:[kmgt]|(?<![a-z]))ev(?![bd-mo-tv-z])")
_PER_NUCLEON = re.compile(
    rf"(?i)(?:/|per)[\s_(]*(?:c(?:\^?2|\u00b2)?[\s*\u00b7]+)?{_NUCLEON}"  # MeV/u, E per nucleon
    rf"|ev(?:[\s_/]*c(?:\^?2|\u00b2)?)?[\s_.*\u00b7-]?{_NUCLEON}"  # MeV_u, MeV.A, MeV u^-1
    r"|(?<![a-z])a[\s.*\u00b7]?[kmgt]ev"  # AMeV, A GeV/c
)
_ANGLE = re.compile(r"(?i)(?<![a-z])m?rad|deg|\u00b0|m?rad$")
_FOREIGN = re.compile(  # A unit such as MeV/q or 10 keV.
    rf"(?i)ev(?:/c)?\s*/\s*(?!\(?c(?![a-z])|{_NUCLEON})\w|[(\[]\s*x?[\d.][\d.^e-]*\s*a?[kmgt]?ev"
)
_SUFFIX = re.compile(
    rf"(?i)(?:[\s_/]+(?:per[\s_]*)?(?:a?[kmgt]ev|c\^?2?|{_NUCLEON}|m?rad|deg|in))+$"
)
_ENOUGH = 20  # The fewest angles whose range says anything.
_LARGEST = {"theta": np.pi + 0.01, "phi": 2 * np.pi + 0.01}  # rad, with room for rounding
_STRAY = 0.01  # The share of angles that may be too large for radians, as a few odd particles are.
Names = Mapping[str, str]  # A table's own name for each role.
OWN = "own "  # It makes a role of a name that expressions use for a column of the particles.


class EventRows(NamedTuple):
    offsets: NDArray[np.int64]  # As those of `Particles`.
    values: Columns  # Of the particles, by role.
    columns: dict[str, Any]  # Of the events. Unless the table has it, `event` is the row.


class _Unit(NamedTuple):
    size: float  # MeV or rad
    per_nucleon: bool = False


@dataclass
class MeasuredTables:
    """How the `files` are read, where they are tables."""

    files: Sequence[Any]
    options: ParticleInput
    keep: Sequence[str]  # Those of these columns that a table has belong to its events, as b does.
    analysis: Analysis
    tracked: bool
    _kept_types: list[pa.DataType] = field(default_factory=list)

    def read(self, table: Table) -> FileBatches:
        names = _find_columns(table, _pairs(self.options.columns), self.tracked)
        energies = [role for role in _ENERGIES if role in names]
        units = {x: _energy_unit(x, names[x], table.label, self.options.unit) for x in energies}
        numbers = {role: name for role, name in names.items() if role in _EVENT_TYPES}
        lists = {role: name for role, name in names.items() if role not in numbers}
        outer, inner = self.analysis.needed_names()
        asked = [x for x in (*self.keep, *outer) if matches(x, table.names)]
        kept = list(dict.fromkeys(table.find(name) for name in asked if not matches(name, names)))
        own = [x for x in inner if matches(x, table.names) and x not in (*numbers, *kept)]
        lists |= {OWN + name: table.find(name) for name in own}

        stream = partial(rows_as_events, table, lists, numbers, self._types_of(kept))
        parts = stream()
        if "theta" in names:  # The first part nearly always settles the units, and is read once.
            first = list(islice(parts, 1))
            units |= _angle_units(names, chain(first, islice(stream(), 1, None)), table.label)
            parts = chain(first, parts)
        if not pa.types.is_nested(*_types(table, [names.get("px") or names["ekin"]])):
            if "event" not in names:
                raise InputError(f"{table.label} has no column event: add --columns event=NAME")
            parts = joined_rows(parts, table.label)
        given = Stated().completed_by(self.options)
        cuts = self.analysis.cuts_on(list({"event", *numbers, *kept}), own, given.beam)
        for offsets, values, columns in parts:
            columns |= {role: columns[role].astype(_EVENT_TYPES[role]) for role in numbers}
            if "reaction_plane" in columns:
                columns["reaction_plane"] *= _written_angle_unit(names["reaction_plane"]) or 1
            record = {name: values.pop(OWN + name) for name in own}
            values = _converted(values, units, table.label)
            if own:
                kind = np.dtype([(name, x.dtype) for name, x in record.items()])
                values["own"] = np.rec.fromarrays([*record.values()], kind)
            particles = Particles.of_columns(offsets, values)
            if cuts:  # What fails a condition on the table's own columns may hold any numbers.
                with np.errstate(all="ignore"):
                    in_cm = ParticleTable(particles.boosted(given.to_cm), given.beam, columns)
                particles = particles.where(in_cm.holds(*cuts))
            check_scale(particles, table.label)
            events = columns["event"] if "event" in names else columns.pop("event")
            yield Stated(is_aligned=False), EventBatch.of(particles, events, columns)
        for text in table.notes:
            note(text)

    def _types_of(self, kept: Sequence[str]) -> dict[str, pa.DataType]:
        """One type for each column, which holds its values in all files."""
        if kept and not self._kept_types:
            self._kept_types = _types(join_tables(list(map(open_table, self.files))), [], kept)
        return dict(zip(kept, self._kept_types, strict=False))


@np.errstate(over="ignore", invalid="ignore")  # The screen deals with what is not finite.
def _converted(written: Columns, units: Mapping[str, _Unit], label: str) -> dict[str, Any]:
    """The columns that `Particles` are made of, from those that were written in these units."""
    values: dict[str, Any] = {role: x.astype(float) for role, x in written.items()}
    for role, unit in units.items():
        values[role] *= unit.size
    per_nucleon = [role for role, unit in units.items() if unit.per_nucleon]
    mass = values.setdefault("mass", np.zeros(len(values["px" if "px" in values else "ekin"])))
    if "pdg" in values:
        values |= identify(values["pdg"])
    else:
        values |= _mass_numbers(values, 0 * mass if "mass" in per_nucleon else mass)
    if "resolved" in written:  # It may call an A that is given a mere estimate.
        values["resolved"] = (written["resolved"] > 0) & ("pdg" in written or values["resolved"])
    for role in per_nucleon:
        values[role] *= values["a"].clip(1)
    if not (mass > 0).all():
        tabulated = tabulated_masses(values["a"], values["z"], values.get("pdg"))
        values["mass"] = np.where(mass > 0, mass, tabulated)
    if "px" not in values:
        return values | _momentum_from_angles(values, label)
    px = values["px"]
    px[(px < 0) & (px == values["py"]) & (px == values["pz"])] = np.nan  # A mark such as -999.
    return values


def _mass_numbers(values: Columns, mass: NDArray[Any]) -> Columns:
    """Identification gives real numbers, which are rounded. A `mass` [MeV] can stand in for A."""
    z, a = np.rint(values["z"]), np.rint(values.get("a", np.zeros(len(mass))))
    z[(z < -2) | ((z < 0) & ~(a >= 0))] = np.nan  # A mark, and no pion.
    lacks_a = ~(a > 0)
    is_nucleus = (z > 0) & (mass > 0.9 * MASS)
    a[lacks_a] = np.where(is_nucleus, np.rint(mass / AMU), 0)[lacks_a]
    assumed = lacks_a & (z > 0) & ~(mass > 0)
    a[assumed] = np.take(USUAL_A, z[assumed].clip(0, len(USUAL_A) - 1).astype(int))
    return {"a": a, "z": z, "resolved": ~assumed}


def _momentum_from_angles(values: Columns, label: str) -> Columns:
    """It is infinite where an angle [rad] is beyond its range, as in a wrong unit."""
    kinetic = np.where(values["ekin"] >= 0, values["ekin"], np.nan)
    theta, phi = values["theta"], values["phi"]
    degrees = np.degrees(phi[kinetic >= 0])
    is_narrow = len(degrees) >= 5 * _ENOUGH and np.abs(degrees).max() <= _LARGEST["phi"]
    if is_narrow and np.ptp(degrees) > 5.5:
        raise InputError(f"{label} has phi in degrees, but it spans just 2 pi: write 'phi (rad)'")
    size = np.sqrt(kinetic * (kinetic + 2 * values["mass"]))
    is_beyond = (theta < 0) | (theta > _LARGEST["theta"]) | (np.abs(phi) > 2 * _LARGEST["phi"])
    # NumPy finds the tangent of a half angle five times as fast as the angle's sine and cosine.
    u, v = np.tan(theta / 2), np.tan(phi / 2)
    pt, pz = size * 2 * u / (1 + u * u), size * (1 - u * u) / (1 + u * u)
    momentum = {"px": pt * (1 - v * v) / (1 + v * v), "py": pt * 2 * v / (1 + v * v), "pz": pz}
    return {name: np.where(is_beyond & (kinetic >= 0), np.inf, x) for name, x in momentum.items()}


def _pairs(columns: Mapping[str, str] | Sequence[str] | None) -> dict[str, str]:
    """The option `--columns`, as the table's name for each role."""
    if not isinstance(columns, Mapping):
        words = listed(columns or ())
        if not all("=" in word for word in words):
            raise InputError("write --columns as OURS=THEIRS, such as z=Zpart")
        columns = dict(word.split("=", 1) for word in words)
    pairs = {role.lower(): name for role, name in columns.items()}
    if unknown := [role for role in pairs if role not in _EVENT_TYPES | _NAMES]:
        raise InputError(f"--columns takes {listing(_EVENT_TYPES | _NAMES)}, not {unknown[0]!r}")
    return pairs


def _find_columns(table: Table, given: Names, tracked: bool) -> dict[str, str]:
    """The column of each role that is to be read: the one `given`, or else by its usual names."""
    roles = [role for role in _EVENT_TYPES | _NAMES if tracked or role not in TRACK]
    every = {x: table.find(given[x]) if x in given else _usual_column(table, x) for x in roles}
    names = {role: name for role, name in every.items() if name}
    chosen = [*_EVENT_TYPES, *TRACK, "mass", "resolved"]
    for what, alternatives in _ALTERNATIVES.items():
        if not (complete := [roles for roles in alternatives if set(roles) <= set(names)]):
            needs = ", or ".join(" ".join(roles) for roles in alternatives[:2])
            raise InputError(
                f"{table.label} does not give each particle's {what} ({needs}): it has "
                f"{listing(table.names)}; say which is which, as in --columns "
                f"{alternatives[0][0]}=NAME"
            )
        chosen += max(complete, key=lambda roles: bool(set(roles) & set(given)))
    if {"x", "y"} <= set(table.names) and "z" in set(chosen) - set(given) and names["z"] == "z":
        raise InputError(f"{table.label}: z may be a position; name the charge by --columns z=NAME")
    if "z" in chosen and names["z"] == names.get("rz"):
        del names["rz"]
    return {role: names[role] for role in chosen if role in names}


def _usual_column(table: Table, role: Any) -> str | None:
    """The column that has one of this role's names, perhaps with a unit after it."""
    if role not in _NAMES:  # A list, or a period in words, only shares such a name.
        named = matches(role, table.names) or columns_for(role, table.names)
        kinds = dict(zip(named, _types(table, named) if named else (), strict=True))
        words = (pa.string(), pa.large_string()) if role == "run" else ()
        named = [x for x in named if not pa.types.is_nested(kinds[x]) and kinds[x] not in words]
        if role == "weight" and len(named) > 1:
            raise InputError(f"{table.label} has {listing(named)}: add --columns weight=NAME")
        return named[0] if named else None
    if name := next((name for name in _NAMES[role] if matches(name, table.names)), None):
        return table.find(name)
    suffixed = [name for name in table.names if matches(_stem(name), _NAMES[role])]
    return suffixed[0] if len(suffixed) == 1 and role in (*_ENERGIES, "theta", "phi") else None


def _types(table: Table, names: list[str], kept: Sequence[str] = ()) -> list[pa.DataType]:
    """Those of the first rows. A `kept` column has one that holds all its values."""
    rows = next(table.batches(names, kept), None)
    return [pa.null() if rows is None else rows[name].type for name in (*names, *kept)]


def _stem(name: str) -> str:
    """A column's name without its unit: px of `px_MeV`, and ekin of `ekin/A (MeV)`."""
    return _SUFFIX.sub("", re.split(r"[(\[,]", name)[0].strip())


def _energy_unit(role: str, name: str, label: str, default: str | None) -> _Unit:
    """That of a mass, a momentum or an energy. The `default` is `--unit`, for a bare name."""
    if default is not None and (not _ENERGY.search(default) or _SUFFIX.sub("", f" {default}")):
        raise InputError(f"--unit is MeV, GeV, or such as MeV/u for each nucleon, not {default!r}")
    if re.search(r"(?i)[(\[_]\s*(u|amu|da)\s*[)\]]?$", name) and _stem(name).lower() == "mass":
        return _Unit(AMU)
    written = _ENERGY.search(name)
    if _FOREIGN.search(name) or (not written and re.search(r"[(\[].*(/|fm)", name)):
        raise InputError(f"{label}: give {name} in MeV or GeV, whole or per nucleon, and say so")
    if not written:
        if default is None:
            raise InputError(f"{label} does not give the unit of {name}: add --unit MeV or GeV")
        # Its "per nucleon" is not meant for masses.
        name += f" ({_ENERGY.findall(default)[0] if role == 'mass' else default})"
    return _Unit(_PREFIXES[_ENERGY.findall(name)[0][:-2].lower()], bool(_PER_NUCLEON.search(name)))


def _written_angle_unit(name: str) -> float | None:
    """The size [rad] of the unit in an angle's name, if it has one."""
    match = _ANGLE.search(name)
    return _ANGLES[match[0].lower()] if match else None


def _angle_units(names: Names, parts: Iterator[EventRows], label: str) -> dict[str, _Unit]:
    """Where an angle's unit is not written, values beyond the range of radians prove degrees.

    Many within it stand for radians, but not beside degrees, since a forward detector has such too.
    """
    sizes = {role: size for role in _LARGEST if (size := _written_angle_unit(names[role]))}
    count = 0
    while len(sizes) < 2 and (part := next(parts, None)):
        for role, limit in _LARGEST.items():
            angles = part.values[role][part.values["ekin"] >= 0]  # The others may be marks.
            if np.sum(np.abs(angles) > limit) > _STRAY * len(angles):
                sizes.setdefault(role, _ANGLES["deg"])
        count += int(np.count_nonzero(angles))
        if count >= _ENOUGH and set(sizes.values()) <= {_ANGLES["rad"]}:
            sizes = dict.fromkeys(_LARGEST, _ANGLES["rad"])
    if unknown := [role for role in _LARGEST if role not in sizes]:
        example = f"'{unknown[0]} (deg)' or '{unknown[0]} (rad)'"
        raise InputError(f"{label}: write the angles' units in the header, as in {example}")
    return {role: _Unit(size) for role, size in sizes.items()}


def rows_as_events(
    table: Table, lists: Names, numbers: Names, kept: Mapping[str, pa.DataType | None]
) -> Iterator[EventRows]:
    """Each row as an event. Its `kept` columns stay with Arrow, which can have text and gaps."""
    first = 0
    for whole in table.batches([*lists.values(), *numbers.values(), *kept]):
        listed = [name for name in lists.values() if hasattr(whole[name], "value_lengths")]
        step = BATCH_PARTICLES  # Even batches, whose arrays stay in the processor's cache.
        if listed:
            parts = max(len(whole[listed[0]].flatten()) // step, len(whole) // BATCH_EVENTS) + 1
            step = len(whole) // parts + 1
        for rows in (whole[start : start + step] for start in range(0, len(whole), step)):
            places = np.arange(first, first + len(rows))
            columns = {k: to_numbers(rows[x], x, table.label, first) for k, x in numbers.items()}
            columns = {"event": columns.pop("event", places).astype(np.int64), **columns}
            columns |= {x: rows[x].cast(t, safe=False) if t else rows[x] for x, t in kept.items()}
            lengths = [to_numbers(rows[x].value_lengths(), x, "", finite=False) for x in listed]
            counts = np.nan_to_num(lengths or [np.ones(len(rows))]).astype(np.int64)
            if (uneven := np.ptp(counts, axis=0) > 0).any():
                event = f"event {columns['event'][uneven.argmax()]} of {table.label}"
                raise InputError(f"{event} has lists of different lengths")
            values, owner = {}, np.repeat(places, counts[0])
            for role, name in lists.items():
                cells = rows[name].flatten() if name in listed else rows[name]
                if role.startswith(OWN):  # It may hold words, or one value for a whole event.
                    own = numbers_or_words(cells, name, table.label)
                    own = own if own.dtype.kind == "U" else own.astype(float)
                    values[role] = own if name in listed else own[owner - first]
                elif listed and name not in listed:
                    raise InputError(f"{table.label}: {name} needs a list for every event")
                else:
                    values[role] = to_numbers(cells, name, table.label, owner, finite=False)
            yield EventRows(np.r_[0, np.cumsum(counts[0])], values, columns)
            first += len(rows)


def joined_rows(parts: Iterator[EventRows], label: str) -> Iterator[EventRows]:
    """Events of one particle each, joined where they have the same run and number."""
    identifiers = []  # The runs and numbers of the events so far.
    rows: dict[str, Any] = {}
    for part in chain(parts, [None]):
        if part:
            of_event, new = list(part.columns), part.values | part.columns
            rows = {role: _followed(rows[role], x) if rows else x for role, x in new.items()}
        elif not rows:
            return
        keys = np.column_stack([rows[key] for key in ("run", "event") if key in rows])
        starts = np.r_[0, np.flatnonzero((keys[1:] != keys[:-1]).any(axis=1)) + 1]
        offsets = starts if part else np.r_[starts, len(keys)]  # The last may go on in the next.
        if len(keys) - (end := offsets[-1]) > MOST_PARTICLES:
            event = f"event {keys[-1, -1]} of {label}"
            raise InputError(f"{event} has over {MOST_PARTICLES:,} particles")
        values = {role: x[:end] for role, x in rows.items()}
        rows = {role: x[end:] for role, x in rows.items()}
        for role in of_event:
            cells = np.asarray(values[role])
            first = np.repeat(cells[offsets[:-1]], np.diff(offsets))
            if (varies := (first != cells) & ((first == first) | (cells == cells))).any():
                event = f"event {keys[varies.argmax(), -1]} of {label}"
                raise InputError(f"{role} belongs to an event, but varies within one: {event}")
        identifiers.append(keys[offsets[:-1]])
        if end:
            yield EventRows(
                offsets, values, {x: values.pop(x).take(offsets[:-1]) for x in of_event}
            )
    keys = np.concatenate(identifiers)
    keys = keys[np.lexsort(keys.T)]
    if (twice := (keys[1:] == keys[:-1]).all(axis=1)).any():
        raise InputError(
            f"{label} has event {keys[twice.argmax(), -1]} in two places: sort the rows by event, "
            "or add a column run if the numbers start again"
        )


def _followed(old: Any, new: Any) -> Any:
    return (np.concatenate if isinstance(new, np.ndarray) else pa.concat_arrays)([old, new])
