"""Tables of measured particles: a row for each particle, or for each event with lists in it.

An experiment marks what it could not measure by NaN, or by a number such as -1. A particle with no
mass number gets the usual one for its charge. One with no charge or energy gets NaN in their
place, and the screen leaves it out.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from impaqmd.constants import AMU, MASS
from impaqmd.errors import InputError
from impaqmd.files.batches import to_numbers
from impaqmd.files.names import listed, listing, matches
from impaqmd.files.roles import columns_for
from impaqmd.files.table import Table
from impaqmd.progress import note
from impaqmd.sim.base.event_batch import Columns, EventBatch
from impaqmd.sim.base.particles import Particles
from impaqmd.sim.detector.arrays import USUAL_A
from impaqmd.sim.particle_files import units
from impaqmd.sim.particle_files.collision import Stated
from impaqmd.sim.particle_files.lines import (
    MOST_PARTICLES,
    TRACK,
    FileBatches,
    momentum_of,
    track_of,
)
from impaqmd.sim.particle_files.species import identify, tabulated_masses
from impaqmd.sim.settings import ParticleInput

_EVENT_TYPES: dict[str, type] = {"run": np.int64, "event": np.int64, "reacted": bool}
_EVENT_TYPES |= dict.fromkeys(("b", "weight", "reaction_plane"), float)
"""What a column can say of a whole event, and the type in which that is passed on."""
_NAMES = {
    "b": ("b", "b_fm", "impact_parameter"),
    "z": ("charge", "Z"),
    "a": ("A", "mass_number"),
    "pdg": ("pdg", "pdgid"),
    "mass": ("mass",),
    "px": ("px",),
    "py": ("py",),
    "pz": ("pz",),
    "ekin": ("ekin", "kinetic_energy"),
    "theta": ("theta",),
    "phi": ("phi",),
    "t": ("t", "time"),
    "rx": ("rx", "x"),
    "ry": ("ry", "y"),
    "rz": ("rz", "z"),
    "ncoll": ("ncoll", "collisions"),
    "t_last": ("t_last", "time_last_coll"),
}
"""The names that each role is known by, beside those of `files.roles`."""
_ENERGIES = ("mass", "px", "py", "pz", "ekin")
_ALTERNATIVES = {
    "identity": (("z", "a"), ("pdg",), ("z",)),
    "momentum": (("px", "py", "pz"), ("ekin", "theta", "phi")),
}
"""The sets of roles that can give each, in the order in which we prefer them."""


def read_measured(
    table: Table, options: ParticleInput, keep: Sequence[str], tracked: bool
) -> FileBatches:
    """Those of the columns `keep` that the table has belong to the events, as b does."""
    names = _find_columns(table, _pairs(options.columns), tracked)
    of_event = [role for role in names if role in _EVENT_TYPES]
    for name in keep:
        if matches(name, table.names) and not matches(name, names):
            names[table.find(name)] = table.find(name)
            of_event.append(table.find(name))
    energy_columns = {role: names[role] for role in _ENERGIES if role in names}
    column_units = units.energy_units(energy_columns, table.label, options.unit)
    if "theta" in names:
        column_units |= units.angle_units(table, names)
    count = 0
    for offsets, values in _whole_events(table, names, of_event):
        columns: Columns = {
            role: values.pop(role).astype(_EVENT_TYPES.get(role, float)) for role in of_event
        }
        if "reaction_plane" in columns:
            columns["reaction_plane"] *= units.written_angle_unit(names["reaction_plane"]) or 1
        particles = _particles(offsets, values, column_units, table.label)
        units.check_scale(particles, table.label)
        numbers = columns.get("event", np.arange(count, count + particles.events))
        yield Stated(is_aligned=False), EventBatch.of(particles, numbers, columns)
        count += particles.events
    for text in table.notes:
        note(text)


@np.errstate(over="ignore", invalid="ignore")  # The screen deals with what is not finite.
def _particles(
    offsets: NDArray[np.int64], values: Columns, column_units: Mapping[str, units.Unit], label: str
) -> Particles:
    """From the columns by their roles, in the units that they were written in."""
    values = {role: x.astype(float) for role, x in values.items()}
    for role, unit in column_units.items():
        values[role] *= unit.size
    per_nucleon = [role for role, unit in column_units.items() if unit.per_nucleon]
    mass = values.get("mass", np.zeros(offsets[-1]))
    if "pdg" in values:
        (a, z, pdg), resolved = identify(values["pdg"]), None
    else:
        whole_mass = 0 * mass if "mass" in per_nucleon else mass
        (a, z, resolved), pdg = _mass_numbers(values["z"], values.get("a"), whole_mass), None
    for role in per_nucleon:
        values[role] *= a.clip(1)
    if not (mass > 0).all():
        mass = np.where(mass > 0, mass, tabulated_masses(a, z, pdg))

    if "px" in values:
        px, py, pz = values["px"], values["py"], values["pz"]
        momentum = momentum_of(values)
        momentum[(px < 0) & (px == py) & (px == pz)] = np.nan  # A mark such as -999, thrice.
    else:
        kinetic = np.where(values["ekin"] >= 0, values["ekin"], np.nan)
        units.check_azimuths(values["phi"][kinetic >= 0], label)
        momentum = _momentum_from_angles(kinetic, values["theta"], values["phi"], mass)
    return Particles(offsets, a, z, mass, momentum, pdg, track_of(values), resolved)


def _mass_numbers(
    charge: NDArray[Any], given: NDArray[Any] | None, mass: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.bool_]]:
    """Each particle's A and Z, and whether that A was measured.

    Identification gives real numbers, which are rounded. A `mass` [MeV] can stand in for A.
    """
    z, a = np.rint(charge), np.zeros(len(charge)) if given is None else np.rint(given)
    z[(z < -2) | ((z < 0) & ~(a >= 0))] = np.nan  # A mark, and no pion.
    lacks_a = ~(a > 0)
    is_nucleus = (z > 0) & (mass > 0.9 * MASS)
    a[lacks_a] = np.where(is_nucleus, np.rint(mass / AMU), 0)[lacks_a]
    assumed = lacks_a & (z > 0) & ~(mass > 0)
    a[assumed] = np.take(USUAL_A, z[assumed].clip(0, len(USUAL_A) - 1).astype(int))
    return a, z, ~assumed


def _momentum_from_angles(
    kinetic: NDArray[Any], theta: NDArray[Any], phi: NDArray[Any], mass: NDArray[Any]
) -> NDArray[np.float64]:
    """It is infinite where an angle [rad] is beyond its range, as in a wrong unit."""
    size = np.sqrt(kinetic * (kinetic + 2 * mass))
    is_beyond = (theta < 0) | (theta > units.LARGEST_THETA) | (np.abs(phi) > 2 * units.LARGEST_PHI)
    pt = size * np.sin(theta)
    momentum = np.column_stack([pt * np.cos(phi), pt * np.sin(phi), size * np.cos(theta)])
    momentum[is_beyond & (kinetic >= 0)] = np.inf
    return momentum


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


def _find_columns(table: Table, given: Mapping[str, str], tracked: bool) -> dict[str, str]:
    """The column of each role that is to be read: the one `given`, or else by its usual names."""
    names: dict[str, str] = {}
    for role in _EVENT_TYPES | _NAMES:
        if role not in TRACK or tracked:
            name = table.find(given[role]) if role in given else _usual_column(table, role)
            if name:
                names[role] = name
    chosen = [*_EVENT_TYPES, *TRACK, "mass"]
    for what, alternatives in _ALTERNATIVES.items():
        complete = [roles for roles in alternatives if set(roles) <= set(names)]
        if not complete:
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
    suffixed = [name for name in table.names if matches(units.stem(name), _NAMES[role])]
    return suffixed[0] if len(suffixed) == 1 and role in (*_ENERGIES, "theta", "phi") else None


def _can_have_role(table: Table, name: str, role: str) -> bool:
    """A list, or a period in words, only shares the name of an event's column."""
    rows = next(table.batches([name]), None)
    kind = pa.null() if rows is None else rows[name].type
    is_words = pa.types.is_string(kind) or pa.types.is_large_string(kind)
    return not (pa.types.is_nested(kind) or (role == "run" and is_words))


def _whole_events(
    table: Table, names: Mapping[str, str], of_event: Collection[str]
) -> Iterator[tuple[NDArray[np.int64], Columns]]:
    """Offsets, and columns by role. An event may straddle two batches of rows."""
    held: Columns = {}
    identifiers, row = [], 0
    keys = [role for role in ("run", "event") if role in names]

    def take_events(offsets: NDArray[np.int64]) -> tuple[NDArray[np.int64], Columns]:
        values = {role: column[: offsets[-1]] for role, column in held.items()}
        for role in of_event:
            first = values[role][offsets[:-1]]
            if (varies := np.repeat(first, np.diff(offsets)) != values[role]).any():
                event = f"event {held['event'][varies.argmax()]:.0f} of {table.label}"
                raise InputError(f"{role} belongs to an event, but varies within one: {event}")
            values[role] = first
        identifiers.append(np.column_stack([values[key] for key in keys]))
        return offsets, values

    for rows in filter(len, table.batches(list(names.values()))):
        if any(pa.types.is_nested(column.type) for column in rows.columns):
            yield unpack_lists(table, names, rows, row, of_event)
        elif "event" not in names:
            raise InputError(f"{table.label} has no column event: name it by --columns event=NAME")
        else:
            for role, name in names.items():
                new = table.numbers(rows, name, finite=role in of_event)
                held[role] = np.r_[held[role], new] if role in held else new
            changes = np.any([held[key][1:] != held[key][:-1] for key in keys], axis=0)
            offsets = np.r_[0, np.flatnonzero(changes) + 1]
            if len(held["event"]) - offsets[-1] > MOST_PARTICLES:
                event = f"event {held['event'][-1]:.0f} of {table.label}"
                raise InputError(f"{event} has over {MOST_PARTICLES:,} particles")
            yield take_events(offsets)
            held = {role: column[offsets[-1] :] for role, column in held.items()}
        row += len(rows)
    if held:
        last = take_events(np.array([0, len(held["event"])]))
        _check_once(np.concatenate(identifiers), table.label)
        yield last


def _check_once(identifiers: NDArray[Any], label: str) -> None:
    """Refuse an event that comes twice. A row of `identifiers` is its run, if any, and number."""
    ordered = identifiers[np.lexsort(identifiers.T)]
    if (twice := (ordered[1:] == ordered[:-1]).all(axis=1)).any():
        raise InputError(
            f"{label} has event {ordered[1:][twice][0, -1]:.0f} in two places: sort the rows by "
            "event, or add a column run if the numbers start again"
        )


def unpack_lists(
    table: Table,
    names: Mapping[str, str],
    rows: pa.RecordBatch,
    first: int,
    of_event: Collection[str],
) -> tuple[NDArray[np.int64], Columns]:
    """Offsets and columns by role, from a row for each event. They begin at the row `first`."""
    values, counts = {}, []
    for role, name in names.items():
        column = rows[name]
        if role in of_event:
            values[role] = table.numbers(rows, name)
        elif hasattr(column, "value_lengths"):
            counts.append(column.value_lengths().fill_null(0).to_numpy())
            places = first + np.repeat(np.arange(len(column)), counts[-1])
            values[role] = to_numbers(column.flatten(), name, table.label, places, finite=False)
        else:
            raise InputError(f"{table.label}: {name} needs a list for every event")
    if (uneven := np.ptp(counts, axis=0) > 0).any():
        numbers = values.get("event", first + np.arange(len(rows)))
        event = f"event {numbers[uneven.argmax()]:.0f} of {table.label}"
        raise InputError(f"{event} has lists of different lengths")
    return np.r_[0, np.cumsum(counts[0])], values
