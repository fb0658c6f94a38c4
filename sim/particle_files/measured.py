"""Tables of measured particles: a row for each particle, or for each event with lists in it.

An experiment marks what it could not measure by NaN, or by a number such as -1. A particle with no
mass number gets the usual one for its charge. One with no charge or energy gets NaN in their
place, and the screen leaves it out.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from impaqmd.constants import AMU, MASS
from impaqmd.errors import InputError
from impaqmd.files.batches import to_numbers
from impaqmd.files.names import listed, listing, matches
from impaqmd.files.read import open_table
from impaqmd.files.roles import columns_for
from impaqmd.files.table import Table, join_tables
from impaqmd.progress import note
from impaqmd.sim.base.particles import TRACK, Columns, EventBatch, Particles
from impaqmd.sim.detector.acceptance import USUAL_A
from impaqmd.sim.detector.analysis import Analysis
from impaqmd.sim.detector.quantities import ParticleTable, numbers_or_words
from impaqmd.sim.detector.species import identify, tabulated_masses
from impaqmd.sim.particle_files.collision import Stated
from impaqmd.sim.particle_files.lines import MOST_PARTICLES, FileBatches, event_ranges
from impaqmd.sim.particle_files.screening import check_scale
from impaqmd.sim.settings import ParticleInput

_Names = Mapping[str, str]  # A table's own name for each role.
_Events = tuple[NDArray[np.int64], dict[str, Any]]  # Their offsets, and their columns by role.
_OWN = "own "  # It makes a role of a name that expressions use for a column of the particles.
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
"""The names that each role is known by, beside those of `files.roles`."""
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
        """The events of one of them."""
        names = _find_columns(table, _pairs(self.options.columns), self.tracked)
        units = _energy_units(names, table.label, self.options.unit)
        if "theta" in names:
            units |= _angle_units(table, names)
        outer, inner = self.analysis.needed_names()
        asked = [x for x in (*self.keep, *outer) if matches(x, table.names)]
        kept = list(dict.fromkeys(table.find(name) for name in asked if not matches(name, names)))
        of_event = [role for role in names if role in _EVENT_TYPES] + kept
        own = [x for x in inner if matches(x, table.names) and not matches(x, of_event)]
        names |= {name: name for name in kept} | {_OWN + name: table.find(name) for name in own}

        count, types = 0, self._types_of(kept)
        for offsets, values in _in_batches(_whole_events(table, names, of_event, types), of_event):
            columns = {name: values.pop(name) for name in of_event}
            if "reaction_plane" in columns:
                columns["reaction_plane"] *= _written_angle_unit(names["reaction_plane"]) or 1
            lists = [values.pop(_OWN + name) for name in own]
            values = _converted(values, units, table.label)
            values["own"] = np.rec.fromarrays(lists, names=own) if own else None
            particles = self._of_good_quality(Particles.of_columns(offsets, values), columns, own)
            check_scale(particles, table.label)
            numbers = columns.get("event", np.arange(count, count + particles.events))
            yield Stated(is_aligned=False), EventBatch.of(particles, numbers, columns)
            count += particles.events
        for text in table.notes:
            note(text)

    def _types_of(self, kept: Sequence[str]) -> dict[str, pa.DataType]:
        """One type for each column, which holds its values in all files."""
        if kept and not self._kept_types:
            rows = next(join_tables(list(map(open_table, self.files))).batches([], kept), None)
            self._kept_types = [rows[name].type for name in kept] if rows else []
        return dict(zip(kept, self._kept_types, strict=False))

    @np.errstate(all="ignore")
    def _of_good_quality(self, particles: Particles, columns: Columns, own: list[str]) -> Particles:
        """The particles that meet the conditions on the table's own columns.

        The others may hold any numbers, so they go before anything is checked. So do all particles
        of an event that `--select` is going to leave out for its own columns.
        """
        collision = Stated().completed_by(self.options)
        cuts = self.analysis.cuts_on(list(columns), own, collision.beam)
        if not cuts:
            return particles
        table = ParticleTable(particles.boosted(collision.to_cm), collision.beam, columns)
        return particles.where(table.holds(*cuts))


@np.errstate(over="ignore", invalid="ignore")  # The screen deals with what is not finite.
def _converted(written: Columns, units: Mapping[str, _Unit], label: str) -> Columns:
    """The columns that `Particles` are made of, from those that were written in these units."""
    values = {role: x.astype(float) for role, x in written.items()}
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
    pt = size * np.sin(theta)
    momentum = {"px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": size * np.cos(theta)}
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


def _find_columns(table: Table, given: _Names, tracked: bool) -> dict[str, str]:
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
    if role not in _NAMES:
        candidates = matches(role, table.names) or columns_for(role, table.names)
        candidates = [name for name in candidates if _can_have_role(table, name, role)]
        if role == "weight" and len(candidates) > 1:
            raise InputError(f"{table.label} has {listing(candidates)}: add --columns weight=NAME")
        return candidates[0] if candidates else None
    if name := next((name for name in _NAMES[role] if matches(name, table.names)), None):
        return table.find(name)
    suffixed = [name for name in table.names if matches(_stem(name), _NAMES[role])]
    return suffixed[0] if len(suffixed) == 1 and role in (*_ENERGIES, "theta", "phi") else None


def _can_have_role(table: Table, name: str, role: str) -> bool:
    """A list, or a period in words, only shares the name of an event's column."""
    rows = next(table.batches([name]), None)
    kind = pa.null() if rows is None else rows[name].type
    is_words = pa.types.is_string(kind) or pa.types.is_large_string(kind)
    return not (pa.types.is_nested(kind) or (role == "run" and is_words))


def _whole_events(
    table: Table, names: _Names, of_event: Collection[str], kept: Mapping[str, pa.DataType]
) -> Iterator[_Events]:
    """From a table of either shape. An event may straddle two batches of rows."""
    held: dict[str, Any] = {}
    identifiers, row = [], 0  # The runs and numbers of the events so far, and the rows.
    keys = [role for role in ("run", "event") if role in names]
    lists = {role: name for role, name in names.items() if role not in of_event}

    def event_column(rows: pa.RecordBatch, role: str) -> Any:
        """One that is kept stays with Arrow, which can have text, and gaps among integers."""
        if role in kept and not pa.types.is_nested(kept[role]):
            return rows[role].cast(kept[role], safe=False)
        return table.numbers(rows, names[role]).astype(_EVENT_TYPES[role])

    def take_events(offsets: NDArray[np.int64]) -> _Events:
        values = {role: column[: offsets[-1]] for role, column in held.items()}
        for role in of_event:
            cells = np.asarray(values[role])
            first = np.repeat(cells[offsets[:-1]], np.diff(offsets))
            if (varies := (first != cells) & ((first == first) | (cells == cells))).any():
                event = f"event {held['event'][varies.argmax()]} of {table.label}"
                raise InputError(f"{role} belongs to an event, but varies within one: {event}")
            values[role] = values[role].take(offsets[:-1])
        identifiers.append(np.column_stack([values[key] for key in keys]))
        return offsets, values

    for rows in filter(len, table.batches(list(names.values()))):
        new = {role: event_column(rows, role) for role in of_event}
        if any(pa.types.is_nested(column.type) for column in rows.columns):
            numbers = new.get("event", row + np.arange(len(rows)))
            offsets, values = unpack_lists(table, lists, rows, row, numbers)
            yield offsets, values | new
        elif "event" not in names:
            raise InputError(f"{table.label} has no column event: name it by --columns event=NAME")
        else:
            new |= {role: _cells(rows[x], role, x, table.label, row) for role, x in lists.items()}
            for role, old in held.items():
                join = pa.concat_arrays if role in kept else np.concatenate
                new[role] = join([old, new[role]])
            held = new
            changes = np.any([held[key][1:] != held[key][:-1] for key in keys], axis=0)
            offsets = np.r_[0, np.flatnonzero(changes) + 1]
            if len(held["event"]) - offsets[-1] > MOST_PARTICLES:
                event = f"event {held['event'][-1]} of {table.label}"
                raise InputError(f"{event} has over {MOST_PARTICLES:,} particles")
            yield take_events(offsets)
            held = {role: column[offsets[-1] :] for role, column in held.items()}
        row += len(rows)
    if held:
        last = take_events(np.array([0, len(held["event"])]))
        ordered = np.concatenate(identifiers)
        ordered = ordered[np.lexsort(ordered.T)]
        if (twice := (ordered[1:] == ordered[:-1]).all(axis=1)).any():
            raise InputError(
                f"{table.label} has event {ordered[1:][twice][0, -1]} in two places: sort the "
                "rows by event, or add a column run if the numbers start again"
            )
        yield last


def unpack_lists(
    table: Table, names: _Names, rows: pa.RecordBatch, first: int, numbers: NDArray[np.int64]
) -> _Events:
    """From a row for each event. They begin at the row `first`, and have these `numbers`."""
    values, counts = {}, []
    for role, name in names.items():
        if hasattr(column := rows[name], "value_lengths"):
            counts.append(column.value_lengths().fill_null(0).to_numpy())
            places = np.repeat(first + np.arange(len(column)), counts[-1])
            values[role] = _cells(column.flatten(), role, name, table.label, places)
        elif role.startswith(_OWN):  # An event's value holds for each of its particles.
            values[role] = np.repeat(_cells(column, role, name, table.label, first), counts[0])
        else:
            raise InputError(f"{table.label}: {name} needs a list for every event")
    if (uneven := np.ptp(counts, axis=0) > 0).any():
        event = f"event {numbers[uneven.argmax()]} of {table.label}"
        raise InputError(f"{event} has lists of different lengths")
    return np.r_[0, np.cumsum(counts[0])], values


def _cells(cells: pa.Array, role: str, name: str, label: str, rows: Any) -> NDArray[Any]:
    """A column of the particles. Only a table's own may hold words."""
    if not role.startswith(_OWN):
        return to_numbers(cells, name, label, rows, finite=False)
    values = numbers_or_words(cells, name, label)
    return values if values.dtype.kind == "U" else values.astype(float)  # One type in every batch.


def _in_batches(parts: Iterator[_Events], of_event: Collection[str]) -> Iterator[_Events]:
    """The same events, few enough at a time to stay in the processor's cache."""
    for offsets, values in parts:
        for events in event_ranges(len(offsets) - 1, offsets[-1]):
            ends = offsets[events.start : events.stop + 1]
            particles = slice(ends[0], ends[-1])
            part = {k: x[events if k in of_event else particles] for k, x in values.items()}
            yield ends - ends[0], part


def _stem(name: str) -> str:
    """A column's name without its unit: px of `px_MeV`, and ekin of `ekin/A (MeV)`."""
    return _SUFFIX.sub("", re.split(r"[(\[,]", name)[0].strip())


def _energy_units(names: _Names, label: str, default: str | None) -> dict[str, _Unit]:
    """Those of masses, momenta and energies, by role. `default` is `--unit`, for bare names."""
    if default is not None and (not _ENERGY.search(default) or _SUFFIX.sub("", f" {default}")):
        raise InputError(f"--unit is MeV, GeV, or such as MeV/u for each nucleon, not {default!r}")
    of_mass = default and _ENERGY.findall(default)[0]  # Its "per nucleon" is not meant for masses.
    defaults = dict.fromkeys(_ENERGIES, default) | {"mass": of_mass}
    return {x: _energy_unit(names[x], label, defaults[x]) for x in _ENERGIES if x in names}


def _energy_unit(name: str, label: str, default: str | None) -> _Unit:
    if re.search(r"(?i)[(\[_]\s*(u|amu|da)\s*[)\]]?$", name) and _stem(name).lower() == "mass":
        return _Unit(AMU)
    written = _ENERGY.search(name)
    if _FOREIGN.search(name) or (not written and re.search(r"[(\[].*(/|fm)", name)):
        raise InputError(f"{label}: give {name} in MeV or GeV, whole or per nucleon, and say so")
    if not written and default is None:
        raise InputError(f"{label} does not give the unit of {name}: add --unit MeV or GeV")
    text = name if written else f"{name} ({default})"
    size = _PREFIXES[_ENERGY.findall(text)[0][:-2].lower()]
    return _Unit(size, bool(_PER_NUCLEON.search(text)))


def _written_angle_unit(name: str) -> float | None:
    """The size [rad] of the unit in an angle's name, if it has one."""
    match = _ANGLE.search(name)
    return _ANGLES[match[0].lower()] if match else None


def _angle_units(table: Table, names: _Names) -> dict[str, _Unit]:
    """Where an angle's unit is not written, values beyond the range of radians prove degrees.

    Many within it stand for radians, but not beside degrees, since a forward detector has such too.
    """
    sizes = {role: size for role in _LARGEST if (size := _written_angle_unit(names[role]))}
    count, batches = 0, table.batches([names[role] for role in ("ekin", *_LARGEST)])
    while len(sizes) < 2 and (rows := next(batches, None)) is not None:
        kinetic = _all_values(rows, names["ekin"], table.label)
        for role, limit in _LARGEST.items():
            angles = _all_values(rows, names[role], table.label)
            if len(angles) == len(kinetic):  # A particle with no energy may have marks for angles.
                angles = angles[kinetic >= 0]
            if np.sum(np.abs(angles) > limit) > _STRAY * len(angles):
                sizes.setdefault(role, _ANGLES["deg"])
        count += int(np.count_nonzero(angles))
        if count >= _ENOUGH and set(sizes.values()) <= {_ANGLES["rad"]}:
            sizes = dict.fromkeys(_LARGEST, _ANGLES["rad"])
    if unknown := [role for role in _LARGEST if role not in sizes]:
        example = f"'{unknown[0]} (deg)' or '{unknown[0]} (rad)'"
        raise InputError(f"{table.label}: write the angles' units in the header, as in {example}")
    return {role: _Unit(size) for role, size in sizes.items()}


def _all_values(rows: pa.RecordBatch, name: str, label: str) -> NDArray[Any]:
    cells = rows[name].flatten() if pa.types.is_nested(rows[name].type) else rows[name]
    return to_numbers(cells, name, label, finite=False)
