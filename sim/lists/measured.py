"""Tables of measured particles: a row for each particle, or for each event with lists in it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.files.columns import EventSource
from impaqmd.files.names import listing, matches
from impaqmd.files.text import to_numbers
from impaqmd.sim.lists.block import GEV, MOST_PARTICLES, Block, checked, identified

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
}
"""What a column can stand for, and the names that it is known by."""
_OF_EVENT = ("run", "event", "b", "weight")
_ENERGIES = ("mass", "px", "py", "pz", "ekin")
Arrays = dict[str, NDArray[Any]]


def read_measured(
    table: EventSource, columns: Mapping[str, str], unit: str | None
) -> Iterator[Block]:
    """`columns` names those whose names are not in `ROLES`; `unit` is that of any with none."""
    if unit is not None and unit.lower().removesuffix("/c") not in ("mev", "gev"):
        raise InputError(f"--unit is MeV or GeV, not {unit!r}")
    names = _roles(table, columns)
    scales = {role: _scale(table, names[role], unit) for role in _ENERGIES if role in names}
    if "theta" in names:
        scales["theta"] = scales["phi"] = _angle_unit(table, names)
    for offsets, values in _events(table, names):
        of_event = {role: values.pop(role) for role in _OF_EVENT if role in values}
        values |= {role: values[role].astype(float) * scale for role, scale in scales.items()}
        if "pdg" in values:
            values["a"], values["z"] = identified(table.label, values["pdg"])
        a, z = values["a"], values["z"]
        mass = values.get("mass", a * MASS)
        if "pdg" in values and "mass" not in values:
            mass = np.where(a > 0, mass, _hadron_masses(values["pdg"] * (a == 0) * (z != 0)))
        if "px" in values:
            momentum = np.column_stack([values[role] for role in ("px", "py", "pz")])
        else:
            momentum = _from_angles(table.label, names["ekin"], values, mass)
        yield Block(checked(table.label, offsets, a, z, mass, momentum), of_event)


def _roles(table: EventSource, columns: Mapping[str, str]) -> dict[str, str]:
    if unknown := [role for role in columns if role not in ROLES]:
        raise InputError(f"--columns takes {listing(ROLES)}, not {unknown[0]!r}")
    names = {}
    for role, known in ROLES.items():
        name = columns.get(role) or next((n for n in known if matches(n, table.names)), None)
        if name:
            names[role] = table.find(name)
    chosen = [*_OF_EVENT, "mass"]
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
    return {role: names[role] for role in chosen if role in names}


def _events(
    table: EventSource, names: Mapping[str, str]
) -> Iterator[tuple[NDArray[np.int64], Arrays]]:
    """Offsets and columns of whole events. An event may straddle two batches of rows."""
    held: Arrays = {}
    seen, row = [], 0
    keys = [role for role in ("run", "event") if role in names]
    for batch in table.batches(list(names.values())):
        cells = {role: batch[name] for role, name in names.items()}
        if any(pa.types.is_nested(column.type) for column in cells.values()):
            yield _from_lists(table, names, cells, row)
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
    for role in set(_OF_EVENT) & set(values):
        first = result[role][offsets[:-1]]
        if np.any(np.repeat(first, np.diff(offsets)) != result[role]):
            raise InputError(f"{table.label}: {role} belongs to an event, but varies within one")
        result[role] = first
    return result


def _from_lists(
    table: EventSource, names: Mapping[str, str], cells: Mapping[str, pa.Array], row: int
) -> tuple[NDArray[np.int64], Arrays]:
    values, counts = {}, []
    for role, column in cells.items():
        rows: Any = row
        if role not in _OF_EVENT:
            if not hasattr(column, "value_lengths") or column.null_count:
                raise InputError(f"{table.label}: {names[role]} needs a list for every event")
            counts.append(column.value_lengths().to_numpy())
            rows, column = row + np.repeat(np.arange(len(column)), counts[-1]), column.flatten()
        values[role] = to_numbers(column, names[role], table.label, rows)
    if any(np.any(count != counts[0]) for count in counts):
        raise InputError(f"{table.label} has an event whose lists are of different lengths")
    return np.r_[0, np.cumsum(counts[0])], values


def _scale(table: EventSource, name: str, unit: str | None) -> float:
    """From a column's unit to MeV."""
    written = re.search(r"(?i)[kMG]eV", name)
    if not (written or unit):
        raise InputError(f"{table.label} does not give the unit of {name}: add --unit MeV or GeV")
    return {"k": 1 / GEV, "m": 1.0, "g": GEV}[(written[0] if written else str(unit))[0].lower()]


def _angle_unit(table: EventSource, names: Mapping[str, str]) -> float:
    """In radians. Azimuths go all around the beam, so many of them show their own unit."""
    pair = [names["theta"], names["phi"]]
    if written := re.search(r"(?i)rad|deg|\u00b0", " ".join(pair)):
        return 1.0 if written[0].lower() == "rad" else np.pi / 180
    count = 0
    for batch in table.batches(pair):
        cells = (c.flatten() if pa.types.is_nested(c.type) else c for c in batch.columns)
        theta, phi = (to_numbers(c, n, table.label) for c, n in zip(cells, pair, strict=True))
        if np.any(np.abs(phi) > 2 * np.pi + 0.01) or np.any(theta > np.pi + 0.01):
            return np.pi / 180
        if (count := count + int(np.count_nonzero(phi))) >= 20:
            return 1.0
    raise InputError(f"{table.label}: write the angles' unit in the header, as in 'theta (deg)'")


def _from_angles(label: str, name: str, values: Arrays, mass: NDArray[Any]) -> NDArray[Any]:
    kinetic, theta, phi = values["ekin"], values["theta"], values["phi"]
    if re.search(r"(?i)eV\W?(u|A|n|nucleon)\b|\bA[. ]?[kMG]eV", name):
        kinetic = kinetic * np.maximum(values["a"], 1)
    if np.any(kinetic < 0) or np.any((theta < 0) | (theta > np.pi + 1e-3)):
        raise InputError(f"{label} has a negative energy, or theta outside 0 to 180 degrees")
    p = np.sqrt(kinetic * (kinetic + 2 * np.abs(mass)))
    pt = p * np.sin(theta)
    return np.column_stack([pt * np.cos(phi), pt * np.sin(phi), p * np.cos(theta)])


def _hadron_masses(codes: NDArray[Any]) -> NDArray[np.float64]:
    from particle import Particle

    distinct, inverse = np.unique(codes.astype(int), return_inverse=True)
    found = [Particle.findall(pdgid=int(code)) if code else [] for code in distinct]
    return np.array([(match[0].mass or 0) if match else 0 for match in found], float)[inverse]
