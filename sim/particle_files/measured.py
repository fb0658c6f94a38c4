"""Tables of measured particles: a row for each particle, or for each event with lists in it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.files.columns import EventSource
from impaqmd.files.names import listing, matches
from impaqmd.files.text import to_numbers
from impaqmd.progress import note
from impaqmd.sim.particle_files import units
from impaqmd.sim.particle_files.block import (
    MOST_PARTICLES,
    Block,
    checked,
    identified,
    masses,
    track_of,
)

ROLES = {
    "run": ("run",),
    "event": ("event", "event_id", "evt"),
    "b": ("b", "b_fm", "impact_parameter"),
    "weight": ("weight",),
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
"""What a column can stand for, and the names that it is known by."""
TRACK = ("t", "rx", "ry", "rz", "ncoll", "t_last")
"""Those of `Particles.track`, which are read only for finding clusters."""
_OF_EVENT = ("run", "event", "b", "weight")
_ENERGIES = ("mass", "px", "py", "pz", "ekin")
Arrays = dict[str, NDArray[Any]]


def read_measured(
    table: EventSource,
    columns: Mapping[str, str],
    unit: str | None,
    tracked: bool,
    keep: Sequence[str],
) -> Iterator[Block]:
    """`columns` names those whose names are not in `ROLES`; `unit` is that of any with none.

    Those of the columns `keep` that the table has belong to the events, as b does.
    """
    units.check_option(unit)
    names, label = _roles(table, columns, tracked), table.label
    kept = [table.find(name) for name in keep if matches(name, table.names)]
    names |= {name: name for name in kept if name not in (*ROLES, *names.values())}
    known = {r: units.energy_unit(names[r], label, unit) for r in _ENERGIES if r in names}
    if "mass" in known:  # The option's "per nucleon" is not meant for masses.
        known["mass"] = units.energy_unit(names["mass"], label, unit and units.whole(unit))
    if "theta" in names:
        known |= units.angle_units(table, names)
    for offsets, values in _events(table, names):
        of_event = {role: values.pop(role) for role in names if _is_of_event(role)}
        if "pdg" in values:
            a, z, pdg = identified(label, values["pdg"])
        else:
            a, z, pdg = values["a"], values["z"], None
        for role, (size, per_nucleon) in known.items():
            values[role] = values[role].astype(float) * size * (a.clip(1) if per_nucleon else 1)
        if "mass" not in values:
            values["mass"] = masses(a, z, values.get("pdg"))
        if "px" in values:
            momentum = np.column_stack([values[role] for role in ("px", "py", "pz")])
        else:
            momentum = _from_angles(label, values)
        particles = checked(label, offsets, a, z, values["mass"], momentum)
        if "pdg" not in values and np.any((a == 0) & (z > 0) & (particles.mass > 0.9 * MASS)):
            raise InputError(f"{label} has a nucleus with A = 0: give each its mass number")
        units.check_scale(particles, label)
        yield Block(particles._replace(pdg=pdg, track=track_of(values, TRACK)), of_event)
    for text in table.notes:
        note(text)


def _is_of_event(role: str) -> bool:
    """Whether it has one value for each event, and not one for each particle."""
    return role in _OF_EVENT or role not in ROLES


def _roles(table: EventSource, columns: Mapping[str, str], tracked: bool) -> dict[str, str]:
    if unknown := [role for role in columns if role not in ROLES]:
        raise InputError(f"--columns takes {listing(ROLES)}, not {unknown[0]!r}")
    names = {}
    for role, known in ROLES.items():
        if role in TRACK and not tracked:
            continue
        name = columns.get(role) or next((n for n in known if matches(n, table.names)), None)
        if name is None and role in (*_ENERGIES, "theta", "phi"):
            suffixed = [n for n in table.names if any(matches(k, [units.stem(n)]) for k in known)]
            name = suffixed[0] if len(suffixed) == 1 else None
        if name:
            names[role] = table.find(name)
    for role in {"run", "event"} & names.keys() - columns.keys():
        if table.of_events and table.widths([names[role]]) != [1]:  # It only shares the name.
            del names[role]
    chosen = [*_OF_EVENT, *TRACK, "mass"]
    for what, options in (
        ("identity", (("z", "a"), ("pdg",))),
        ("momentum", (("px", "py", "pz"), ("ekin", "theta", "phi"))),
    ):
        complete = [roles for roles in options if set(roles) <= set(names)]
        if not complete:
            needs = ", or ".join(" ".join(roles) for roles in options)
            raise InputError(
                f"{table.label} does not give each particle's {what} ({needs}): it has "
                f"{listing(table.names)}; say which is which, as in --columns {options[0][0]}=NAME"
            )
        chosen += max(complete, key=lambda roles: bool(set(roles) & set(columns)))
    if {"x", "y"} <= set(table.names) and "z" in set(chosen) - set(columns) and names["z"] == "z":
        raise InputError(f"{table.label}: z may be a position; name the charge by --columns z=NAME")
    if "z" in chosen and names["z"] == names.get("rz"):
        del names["rz"]
    return {role: names[role] for role in chosen if role in names}


def _events(
    table: EventSource, names: Mapping[str, str]
) -> Iterator[tuple[NDArray[np.int64], Arrays]]:
    """Offsets and columns of whole events. An event may straddle two batches of rows."""
    held: Arrays = {}
    seen, row = [], 0
    keys = [role for role in ("run", "event") if role in names]
    for batch in table.batches(list(names.values())):
        if any(pa.types.is_nested(column.type) for column in batch.columns):
            yield from_lists(table, names, batch, row)
        elif "event" not in names:
            raise InputError(f"{table.label} has no column event: name it by --columns event=NAME")
        elif len(batch):
            new = {role: table.numbers(batch, name) for role, name in names.items()}
            held = {role: np.r_[held[role], new[role]] if held else new[role] for role in new}
            changes = np.any([held[key][1:] != held[key][:-1] for key in keys], axis=0)
            offsets = np.r_[0, np.flatnonzero(changes) + 1]
            if len(held["event"]) - offsets[-1] > MOST_PARTICLES:
                raise InputError(f"{table.label} has an event of over {MOST_PARTICLES:,} particles")
            seen.append(np.column_stack([held[key][offsets[:-1]] for key in keys]))
            yield offsets, _first_rows(table, held, offsets)
            held = {role: column[offsets[-1] :] for role, column in held.items()}
        row += len(batch)
    if held:
        seen.append(np.column_stack([held[key][:1] for key in keys]))
        ids = np.concatenate(seen)
        ids = ids[np.lexsort(ids.T)]
        if (twice := (ids[1:] == ids[:-1]).all(axis=1)).any():
            raise InputError(
                f"{table.label} has event {ids[1:][twice][0, -1]:g} in two places: sort the rows "
                "by event, or add a column run if the numbers start again"
            )
        offsets = np.array([0, len(held["event"])])
        yield offsets, _first_rows(table, held, offsets)


def _first_rows(table: EventSource, values: Arrays, offsets: NDArray[np.int64]) -> Arrays:
    """The particles of whole events, and one value an event of what belongs to the event."""
    result = {role: column[: offsets[-1]] for role, column in values.items()}
    for role in filter(_is_of_event, values):
        first = result[role][offsets[:-1]]
        if np.any(np.repeat(first, np.diff(offsets)) != result[role]):
            raise InputError(f"{table.label}: {role} belongs to an event, but varies within one")
        result[role] = first
    return result


def from_lists(
    table: EventSource,
    names: Mapping[str, str],
    batch: pa.RecordBatch,
    row: int,
    lists: Sequence[str] = (),
) -> tuple[NDArray[np.int64], Arrays]:
    """Offsets and columns, from a batch with a row for each event that starts at `row`.

    `lists` are those of the particles' columns that are not among the `ROLES`.
    """
    values, counts = {}, []
    for role, name in names.items():
        column = batch[name]
        rows: Any = row
        if role in lists or not _is_of_event(role):
            if not hasattr(column, "value_lengths") or column.null_count:
                raise InputError(f"{table.label}: {names[role]} needs a list for every event")
            counts.append(column.value_lengths().to_numpy())
            rows, column = row + np.repeat(np.arange(len(column)), counts[-1]), column.flatten()
        values[role] = to_numbers(column, names[role], table.label, rows)
    if any(np.any(count != counts[0]) for count in counts):
        raise InputError(f"{table.label} has an event whose lists are of different lengths")
    return np.r_[0, np.cumsum(counts[0])], values


def _from_angles(label: str, values: Arrays) -> NDArray[np.float64]:
    kinetic, theta, phi = values["ekin"], values["theta"], values["phi"]
    if np.any(kinetic < 0):
        raise InputError(f"{label} has a negative kinetic energy")
    units.check_angles(theta, phi, label)
    p = np.sqrt(kinetic * (kinetic + 2 * np.abs(values["mass"])))
    pt = p * np.sin(theta)
    return np.column_stack([pt * np.cos(phi), pt * np.sin(phi), p * np.cos(theta)])
