"""A detector in the laboratory: which particles it sees, and which events it records."""

import math
import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.nuclide import Nuclide, mass_number
from impaqmd.options import Range, check_spelling, checked, real, whole, within
from impaqmd.report import Printable, Section
from impaqmd.sim.detector.observables import COLUMNS

Span = tuple[float, float]
BySpecies = Mapping[Any, float] | float  # Such as {1: 2.0, "2H": 1.5}, or one number for all.

_MOST_CELLS = 10**6  # In one detector, since each takes memory in every thread.
LARGEST_Z = 200  # No array registers a higher charge.
_GEOMETRY = ("name", "theta", "phi", "horizontal", "vertical", "cells", "cell_width", "absent")
TABLES = {  # The keys that go by species, each with its greatest value.
    "thresholds": math.inf,
    "charge_thresholds": math.inf,
    "mass_thresholds": math.inf,
    "punch_through": math.inf,
    "energy_resolution": 0.3,
    "charge_resolution": 10,
}
USUAL_A = (1, 1, 4, 7, 9, 11, *(int(2.072 * z + 2.32e-3 * z * z) for z in range(6, 512)))
"""By Z, the mass number given to a fragment whose isotope is not resolved. From carbon on it is the
evaporation attractor line of Charity, Phys. Rev. C 58, 1073 (1998)."""

_ALWAYS_STORED = ("theta", "phi", "charge", "thresholds", "efficiency")  # Even at their defaults.
_NICKNAMES = {"p": "1H", "d": "2H", "t": "3H", "alpha": "4He"}
_ROUNDING = 1e-6  # deg: what rounding may add to an angle in a file.
PRESETS = dict(sorted((x.stem, x) for x in Path(__file__).with_name("presets").glob("*.toml")))


@dataclass(frozen=True, kw_only=True)
class Array:
    """A ring or a wall. Angles are in degrees and energies in MeV/u, both in the laboratory.

    docs/guides/detectors.md explains each key. A resolution is a standard deviation.
    """

    name: Any = ""
    theta: Annotated[Span, Range(0, 180)] = (0.0, 180.0)
    phi: Annotated[Span, Range(-360, 720)] = (0.0, 360.0)
    horizontal: Annotated[Span | None, Range(-180, 180)] = None
    vertical: Annotated[Span | None, Range(-90, 90)] = None
    cells: Any = None  # It becomes a pair, along each of the `bounds`,
    cell_width: Any = None  # and so does this.
    absent: Annotated[Sequence[int], Range(1, _MOST_CELLS)] = ()
    charge: Annotated[Span, Range(1, LARGEST_Z)] = (1, LARGEST_Z)
    thresholds: BySpecies = field(default_factory=dict)
    efficiency: Annotated[float, Range(0, 1)] = 1.0
    charge_thresholds: BySpecies = field(default_factory=dict)
    charge_limit: Annotated[int | None, Range(0, LARGEST_Z)] = None
    mass_thresholds: BySpecies = field(default_factory=dict)
    mass_limit: Annotated[int | None, Range(0, LARGEST_Z)] = None
    punch_through: BySpecies = field(default_factory=dict)
    energy_resolution: BySpecies = field(default_factory=dict)
    charge_resolution: BySpecies = field(default_factory=dict)
    angular_resolution: Annotated[float | None, Range(0, 30, "degrees")] = None
    in_trigger: bool = True

    def __post_init__(self) -> None:
        keys = vars(self)
        keys |= {x.name: checked(x.name, keys[x.name], x.type) for x in fields(self)}
        keys |= {name: _by_species(name, keys[name]) for name in TABLES} | {"name": str(self.name)}
        for name in ("theta", "phi", "horizontal", "vertical", "charge"):
            if (span := keys[name]) is not None and not (span and span[0] <= span[1]):
                raise InputError(f"{name} must be a range, its lower end first, not {list(span)}")
        if (self.horizontal is None) != (self.vertical is None):
            raise InputError("a wall needs both horizontal and vertical")
        if self.is_wall and (self.theta, self.phi) != (Array.theta, Array.phi):
            raise InputError("give either theta and phi, or horizontal and vertical")
        if self.cells is not None:
            self._check_cells(keys)
        elif self.cell_width is not None or self.absent:
            raise InputError("cell_width and absent need cells: add them, as in cells = 12")

    def _check_cells(self, keys: dict[str, Any]) -> None:
        (top, bottom), (left, right) = self.bounds
        if top == bottom or not 0 < right - left <= 360 + _ROUNDING:
            raise InputError("cells must divide a range that is not empty, and at most one turn")
        keys["cells"] = tuple(whole("cells", n, 1, _MOST_CELLS) for n in self._pair("cells", 1))
        absent = {whole("each absent cell", k, 1, math.prod(self.cells)) for k in self.absent}
        keys["absent"] = tuple(sorted(absent))
        if self.cell_width is not None:
            widths = zip(self._pair("cell_width", self.pitches[0]), self.pitches, strict=True)
            keys["cell_width"] = tuple(
                within("cell_width", x, _ROUNDING, most + _ROUNDING, " degrees")
                for x, most in widths
            )

    def _pair(self, name: str, along_theta: float) -> Sequence[Any]:
        value = getattr(self, name)
        if isinstance(value, list | tuple) and len(value) == 2:
            return value
        if self.is_wall:
            raise InputError(f"a wall's {name} must be a pair, vertical first, not {value!r}")
        return along_theta, value

    @property
    def is_wall(self) -> bool:
        return self.horizontal is not None

    @property
    def bounds(self) -> tuple[Span, Span]:
        """Its polar angles and azimuths: about the beam, or for a wall about the vertical."""
        if self.horizontal and self.vertical:
            return (90 - self.vertical[1], 90 - self.vertical[0]), self.horizontal
        return self.theta, self.phi

    @property
    def pitches(self) -> Span:
        """The size of a cell with its gaps along each of the `bounds`, or of all if it has none."""
        ((top, bottom), (left, right)), (rows, columns) = self.bounds, self.cells or (1, 1)
        return (bottom - top) / rows, (right - left) / columns

    @property
    def widths(self) -> Span:
        """Likewise, without the gaps."""
        return self.cell_width or self.pitches

    @cached_property
    def live(self) -> np.ndarray:
        """Whether each cell works, by row and column."""
        live = np.ones(self.cells or (1, 1), bool)
        live.flat[[cell - 1 for cell in self.absent]] = False
        return live

    @property
    def live_cells(self) -> int:
        return math.prod(self.cells or [0]) - len(self.absent)

    @property
    def solid_angle(self) -> float:
        """What its working cells cover [sr]."""
        centres = self.bounds[0][0] + (np.arange(len(self.live)) + 0.5) * self.pitches[0]
        height, width = np.radians(np.minimum(self.widths, 360))
        return 2 * np.sin(height / 2) * width * (np.sin(np.radians(centres)) @ self.live).sum()

    def as_dict(self) -> dict[str, Any]:
        """Its description as plain JSON values, without the optional keys that it does not use."""
        values = {key.name: getattr(self, key.name) for key in fields(self)}
        return {
            name: list(x) if isinstance(x, tuple) else dict(x) if isinstance(x, dict) else x
            for name, x in values.items()
            if name in _ALWAYS_STORED or (x not in (None, "", (), {}) and x is not True)
        }


def species(key: str) -> tuple[int, int]:
    """The Z and A of a table's key. A is 0 where the key is a charge, and Z if it is no key."""
    key = _NICKNAMES.get(key.lower(), key)
    if key.isdecimal():
        return int(key), 0
    from periodictable import elements

    symbol, a = re.sub(r"[\d-]", "", key).capitalize(), mass_number(key)
    return (getattr(getattr(elements, symbol, None), "number", 0), a) if a else (0, 0)


def _checked_table(given: Any, keys: Collection[str]) -> dict[Any, Any]:
    """`given` as a table of a detector's file, with none but these `keys`."""
    if not isinstance(given, Mapping):
        raise InputError(f"expected a table of key = value, not {given!r}")
    check_spelling(given, keys, "key")
    return dict(given)


def _by_species(name: str, given: Any) -> dict[str, float]:
    """In the order of Z and A, under the keys that `species` reads."""
    values = {}
    for key, value in (given if isinstance(given, Mapping) else {1: given}).items():
        z, a = species(str(key))
        if not 0 < z <= LARGEST_Z or 0 < a < z:
            raise InputError(f"{name} go by charge or isotope, such as 1 or 2H, not by {key!r}")
        if (z, a) in values:
            raise InputError(f"{name} names {key} twice")
        values[z, a] = within(f"{name} of {key}", real(name, value), 0, TABLES[name])
    return {str(Nuclide(z, a) if a else z): values[z, a] for z, a in sorted(values)}


@dataclass(frozen=True, kw_only=True, repr=False)
class Detector(Printable):
    """Arrays around a fixed target, and a trigger. docs/guides/detectors.md explains their keys.

    Args:
        name: What reports call it.
        arrays: Its rings and walls, each a mapping with the keys of an ``[[arrays]]`` table.
            Where several cover a particle, the first of the most efficient ones counts.
        trigger: An event is recorded if each of these columns, as seen, is at least its value.

    Example:
        >>> ring = {"theta": [14, 28], "cells": 10, "thresholds": {"p": 4.0, "d": 2.6}}
        >>> own = Detector(arrays=[ring], trigger={"hits": 2})
        >>> Detector.load(own.as_dict()) == own
        True
        >>> Detector.load("indra").cells
        336
    """

    name: str = ""
    arrays: Sequence[Any] = (Array(),)
    trigger: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (self.arrays and isinstance(self.arrays, list | tuple)):
            raise InputError("a detector needs at least one table [[arrays]], with two brackets")
        arrays: list[Array] = []
        for number, given in enumerate(self.arrays, 1):
            try:
                arrays.append(given if isinstance(given, Array) else _read_array(given, arrays))
            except InputError as error:
                raise InputError(f"array {number}: {error}") from None
        least = sorted(_checked_table(self.trigger, COLUMNS).items())
        trigger = {name: within(f"the trigger on {name}", x, 0, math.inf) for name, x in least}
        vars(self).update(name=str(self.name), arrays=tuple(arrays), trigger=trigger)
        if sum(math.prod(array.cells or [0]) for array in arrays) > _MOST_CELLS:
            raise InputError(f"a detector may have at most {_MOST_CELLS:,} cells")
        triggering = [array for array in arrays if array.in_trigger]
        if trigger and not triggering:
            raise InputError("no array takes part in the trigger: remove an in_trigger = false")
        if "hits" in trigger and not any(array.live_cells for array in triggering):
            raise InputError("a trigger on hits needs an array with cells: add cells = N to it")

    @classmethod
    def load(cls, source: "Detector | Mapping[str, Any] | str | PathLike[str]") -> "Detector":
        """Read a preset (microball, indra or indra-fazia), a TOML file, or a mapping like one."""
        if isinstance(source, Detector):
            return source
        if isinstance(source, str | PathLike):
            path = preset(source) or Path(source)
            try:
                return cls.load(tomllib.loads(path.read_text(encoding="utf-8-sig")))
            except OSError as error:
                cure = f"give a TOML file or one of {', '.join(PRESETS)}"
                raise InputError(f"no detector {source}: {error.strerror}; {cure}") from None
            except ValueError as error:
                raise InputError(f"detector {source}: {error}") from None
        content = _checked_table(source, [x.name for x in fields(cls)])
        return cls(arrays=content.pop("arrays", ()), **content)

    def as_dict(self) -> dict[str, Any]:
        """The whole description as plain JSON values, which `load` reads back."""
        arrays = [array.as_dict() for array in self.arrays]
        return {"name": self.name, "arrays": arrays, "trigger": dict(self.trigger)}

    @property
    def cells(self) -> int:
        """How many working cells it has. If it has any, its events have the column `hits`."""
        return sum(array.live_cells for array in self.arrays)

    def summary(self) -> list[Section]:
        rows = [(x.name or str(k), *_summary_row(x)) for k, x in enumerate(self.arrays, 1)]
        head = ("array", "angles [deg]", "cells", "of 4 pi", "efficiency", "resolves A", "triggers")
        covered = sum(array.solid_angle for array in self.arrays) / (4 * math.pi)
        trigger = " and ".join(f"{name} >= {least:g}" for name, least in self.trigger.items())
        text = (
            f"{len(self.arrays)} array(s) with {self.cells or 'no'} cells, whose solid angles add "
            f"up to {covered:.0%} of 4 pi. Trigger: {trigger or 'none'}."
        )
        return [Section(f"Detector {self.name}".strip(), [text], [head, *rows])]


def preset(name: str | PathLike[str]) -> Path | None:
    """The file of the preset with this name. A user's own file of that name comes first."""
    return None if Path(name).is_file() else PRESETS.get(str(name).lower())


def _read_array(given: Any, earlier: Sequence[Array]) -> Array:
    """`like` names an earlier array, whose response this one has unless it says otherwise."""
    keys = _checked_table(given, [*(x.name for x in fields(Array)), "like"])
    if "like" in keys:
        like = keys.pop("like")
        model = next((array for array in earlier if like and array.name == like), None)
        if model is None:
            raise InputError(f"like must be the name of an earlier array, not {like!r}")
        keys = {k: x for k, x in model.as_dict().items() if k not in _GEOMETRY} | keys
    return Array(**keys)


def _summary_row(array: Array) -> tuple[str, ...]:
    names = ("horizontal", "vertical") if array.is_wall else ("theta", "phi")
    spans = {name: getattr(array, name) for name in names}
    return (
        ", ".join(f"{name} {a:g} to {b:g}" for name, (a, b) in spans.items() if b - a < 359.9),
        str(array.live_cells) if array.cells else "none",
        f"{array.solid_angle / (4 * math.pi):.2%}",
        f"{array.efficiency:g}",
        {None: "any Z", 0: "no Z"}.get(array.mass_limit, f"Z <= {array.mass_limit}"),
        "yes" if array.in_trigger else "no",
    )
