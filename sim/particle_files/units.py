"""What the names of a table's columns say of their units, and whether the numbers agree."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from impaqmd.constants import AMU
from impaqmd.errors import InputError
from impaqmd.files.batches import to_numbers
from impaqmd.files.table import Table
from impaqmd.sim.base.particles import Particles

_PREFIXES = {"": 1e-6, "k": 1e-3, "m": 1.0, "g": 1e3, "t": 1e6}
_ANGLES = {"mrad": 1e-3, "rad": 1.0, "deg": np.pi / 180, "\u00b0": np.pi / 180}
_NUCLEON = r"(?:nucl\w*|nuc|amu|[uan])(?![a-z])"
_ENERGY = re.compile(r"(?i)(?:[kmgt]|(?<![a-z]))ev(?![bd-mo-tv-z])")
_PER_NUCLEON = re.compile(
    rf"(?i)(?:/|per)[\s_(]*(?:c(?:\^?2|\u00b2)?[\s*\u00b7]+)?{_NUCLEON}"  # MeV/u, E per nucleon
    rf"|ev(?:[\s_/]*c(?:\^?2|\u00b2)?)?[\s_.*\u00b7-]?{_NUCLEON}"  # MeV_u, MeV.A, MeV u^-1
    r"|(?<![a-z])a[\s.*\u00b7]?[kmgt]ev"  # AMeV, A GeV/c
)
_ANGLE = re.compile(r"(?i)(?<![a-z])m?rad|deg|\u00b0|m?rad$")
_FOREIGN = re.compile(
    rf"(?i)ev(?:/c)?\s*/\s*(?!\(?c(?![a-z])|{_NUCLEON})\w|[(\[]\s*x?[\d.][\d.^e-]*\s*a?[kmgt]?ev"
)
"""A unit such as MeV/q or 10 keV."""
_SUFFIX = re.compile(
    rf"(?i)(?:[\s_/]+(?:per[\s_]*)?(?:a?[kmgt]ev|c\^?2?|{_NUCLEON}|m?rad|deg|in))+$"
)
_SLOWEST = 0.5
"""The least median kinetic energy [MeV] of light particles. Collisions lie well above it, and GeV
read as MeV below."""
_HARDEST = 1e4
"""Their largest median pt [MeV/c]. Collisions lie well below it, and MeV read as GeV above."""
_ENOUGH = 10
"""The fewest particles whose median says anything."""
_PLENTY = 2000
"""More particles would not improve it."""
LARGEST_THETA = np.pi + 0.01
"""In radians, with room for rounding."""
LARGEST_PHI = 2 * np.pi + 0.01
_STRAY = 0.01
"""The share of angles that may be too large for radians, and yet be only a few odd particles."""


class Unit(NamedTuple):
    """A column's unit: its size in MeV or radians, and whether it is per nucleon."""

    size: float
    per_nucleon: bool = False


def stem(name: str) -> str:
    """A column's name without its unit.

    >>> stem("px_MeV"), stem("ekin/A (MeV)"), stem("theta [rad]")
    ('px', 'ekin', 'theta')
    """
    return _SUFFIX.sub("", re.split(r"[(\[,]", name)[0].strip())


def energy_units(names: Mapping[str, str], label: str, default: str | None) -> dict[str, Unit]:
    """Those of masses, momenta and energies, by role. `default` is `--unit`, for names with none.

    >>> energy_units({"pz": "pz (A GeV/c)", "mass": "m"}, "the table", "MeV/u")
    {'pz': Unit(size=1000.0, per_nucleon=True), 'mass': Unit(size=1.0, per_nucleon=False)}
    """
    if default is not None and (not _ENERGY.search(default) or _SUFFIX.sub("", f" {default}")):
        raise InputError(
            f"--unit is MeV or GeV, or either per nucleon as in MeV/u, not {default!r}"
        )
    of_mass = default and _ENERGY.findall(default)[0]  # Its "per nucleon" is not meant for masses.
    return {
        role: _energy_unit(name, label, of_mass if role == "mass" else default)
        for role, name in names.items()
    }


def _energy_unit(name: str, label: str, default: str | None) -> Unit:
    if re.search(r"(?i)[(\[_]\s*(u|amu|da)\s*[)\]]?$", name) and stem(name).lower() == "mass":
        return Unit(AMU)
    written = _ENERGY.search(name)
    if _FOREIGN.search(name) or (not written and re.search(r"[(\[].*(/|fm)", name)):
        raise InputError(f"{label}: give {name} in MeV or GeV, whole or per nucleon, and say so")
    if not written and default is None:
        raise InputError(f"{label} does not give the unit of {name}: add --unit MeV or GeV")
    text = name if written else f"{name} ({default})"
    size = _PREFIXES[_ENERGY.findall(text)[0][:-2].lower()]
    return Unit(size, bool(_PER_NUCLEON.search(text)))


def written_angle_unit(name: str) -> float | None:
    """The size [rad] of the unit in an angle's name, if it has one."""
    match = _ANGLE.search(name)
    return _ANGLES[match[0].lower()] if match else None


def angle_units(table: Table, names: Mapping[str, str]) -> dict[str, Unit]:
    """Each angle has its own unit.

    With none written, values beyond the range of radians prove degrees. Many values within it
    stand for radians, but not beside an angle in degrees, since a forward detector has such too.
    """
    limits = {"theta": LARGEST_THETA, "phi": LARGEST_PHI}
    sizes = {role: size for role in limits if (size := written_angle_unit(names[role]))}
    count, batches = 0, table.batches([names[role] for role in ("ekin", *limits)])
    while len(sizes) < 2 and (rows := next(batches, None)) is not None:
        kinetic = _all_values(rows, names["ekin"], table.label)
        for role, limit in limits.items():
            angles = _all_values(rows, names[role], table.label)
            if len(angles) == len(kinetic):  # A particle with no energy may have marks for angles.
                angles = angles[kinetic >= 0]
            if np.sum(np.abs(angles) > limit) > _STRAY * len(angles):
                sizes.setdefault(role, _ANGLES["deg"])
        count += int(np.count_nonzero(angles))
        if count >= 2 * _ENOUGH and set(sizes.values()) <= {_ANGLES["rad"]}:
            sizes = dict.fromkeys(limits, _ANGLES["rad"])
    if unknown := [role for role in limits if role not in sizes]:
        raise InputError(
            f"{table.label}: write the angles' units in the header, as in '{unknown[0]} (deg)' or "
            f"'{unknown[0]} (rad)'"
        )
    return {role: Unit(size) for role, size in sizes.items()}


def _all_values(rows: pa.RecordBatch, name: str, label: str) -> NDArray[Any]:
    cells = rows[name].flatten() if pa.types.is_nested(rows[name].type) else rows[name]
    return to_numbers(cells, name, label, finite=False)


def check_azimuths(phi: NDArray[Any], label: str) -> None:
    """Refuse many azimuths [rad] that were read as degrees, and yet span just a turn of radians."""
    degrees = np.degrees(phi)
    if len(phi) >= 10 * _ENOUGH and np.abs(degrees).max() <= LARGEST_PHI and np.ptp(degrees) > 5.5:
        raise InputError(f"{label} has phi in degrees, but it spans just 2 pi: write 'phi (rad)'")


def check_scale(particles: Particles, label: str) -> None:
    """Refuse momenta that are MeV for GeV, or the reverse. It needs no beam."""
    light = np.flatnonzero((particles.z != 0) & (np.abs(particles.z) <= 2))[:_PLENTY]
    light = light[(np.abs(particles.momentum[light]) < 1e100).all(axis=1)]  # It can be squared.
    if len(light) < _ENOUGH:
        return
    mass, (px, py, pz) = particles.mass[light], particles.momentum[light].T
    kinetic = np.median(np.sqrt(mass**2 + px**2 + py**2 + pz**2) - mass)
    if kinetic < _SLOWEST or np.median(np.hypot(px, py)) > _HARDEST:
        raise InputError(
            f"{label} gives its light particles a typical kinetic energy of {kinetic:.3g} MeV, "
            "which no nuclear collision does: are MeV and GeV mixed up?"
        )
