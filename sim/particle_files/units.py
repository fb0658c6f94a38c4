"""What the names of a table's columns say of their units, and whether the numbers agree."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from impaqmd.constants import AMU
from impaqmd.errors import InputError
from impaqmd.files.columns import EventSource
from impaqmd.files.text import to_numbers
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
_SLOWEST, _HARDEST, _ENOUGH = 0.5, 1e4, 10
"""Over 10 or more light particles, the least median kinetic energy [MeV] and the largest median
pt [MeV/c]. Collisions lie well inside both, and a factor of 1,000 takes them outside."""
_PLENTY = 2000
_FULL_TURN = 2 * np.pi + 0.01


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


def energy_unit(name: str, label: object, default: str | None) -> Unit:
    """That of a mass, momentum or energy. `default` is `--unit`, for a name that has none.

    >>> energy_unit("pz (A GeV/c)", "the table", None)
    Unit(size=1000.0, per_nucleon=True)
    """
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


def whole(unit: str) -> str:
    """`MeV` from `MeV/u`."""
    return _ENERGY.findall(unit)[0]


def check_option(unit: str | None) -> None:
    """Refuse a `--unit` that is none of energy or momentum."""
    if unit is not None and (not _ENERGY.search(unit) or _SUFFIX.sub("", f" {unit}")):
        raise InputError(f"--unit is MeV or GeV, or either per nucleon as in MeV/u, not {unit!r}")


def angle_units(table: EventSource, names: Mapping[str, str]) -> dict[str, Unit]:
    """Each angle has its own unit.

    With none written, values beyond the range of radians prove degrees. Many values within it
    stand for radians, but not beside an angle in degrees, since a forward detector has such too.
    """
    limits = {"theta": np.pi + 0.01, "phi": _FULL_TURN}
    written = {role: _ANGLE.search(names[role]) for role in limits}
    sizes = {role: _ANGLES[match[0].lower()] for role, match in written.items() if match}
    count = 0
    for batch in table.batches([names[role] for role in limits]) if len(sizes) < 2 else ():
        for role, limit in limits.items():
            cells = batch[names[role]]
            cells = cells.flatten() if pa.types.is_nested(cells.type) else cells
            values = to_numbers(cells, names[role], table.label, finite=False)
            if np.any(np.abs(values) > limit):
                sizes.setdefault(role, _ANGLES["deg"])
        if len(sizes) == 2:
            break
        if (count := count + int(np.count_nonzero(values))) >= 20 and set(sizes.values()) <= {1.0}:
            sizes = dict.fromkeys(limits, 1.0)
            break
    for role in limits.keys() - sizes.keys():
        raise InputError(
            f"{table.label}: write the angles' units in the header, as in '{role} (deg)' or "
            f"'{role} (rad)'"
        )
    return {role: Unit(size) for role, size in sizes.items()}


def check_angles(theta: NDArray[Any], phi: NDArray[Any], label: object) -> None:
    """Refuse angles [rad] that cannot be in the unit that they were read in."""
    if np.any((theta < 0) | (theta > np.pi + 1e-3)) or np.any(np.abs(phi) > 2 * _FULL_TURN):
        raise InputError(
            f"{label} has theta outside 0 to 180 degrees, or phi beyond two turns: "
            "are the angles' units right?"
        )
    degrees = np.degrees(phi)
    if len(phi) >= 100 and np.abs(degrees).max() <= _FULL_TURN and np.ptp(degrees) > 5.5:
        raise InputError(f"{label} has phi in degrees, but it spans just 2 pi: write 'phi (rad)'")


def check_scale(particles: Particles, label: object) -> None:
    """Refuse momenta that are MeV for GeV, or the reverse. It needs no beam."""
    light = np.flatnonzero((particles.z != 0) & (np.abs(particles.z) <= 2))[:_PLENTY]
    if len(light) < _ENOUGH:
        return
    mass, (px, py, pz) = particles.mass[light], particles.momentum[light].T
    kinetic = np.median(np.sqrt(mass**2 + px**2 + py**2 + pz**2) - mass)
    if kinetic < _SLOWEST or np.median(np.hypot(px, py)) > _HARDEST:
        raise InputError(
            f"{label} gives its light particles a typical kinetic energy of {kinetic:.3g} MeV, "
            "which no nuclear collision does: are MeV and GeV mixed up?"
        )
