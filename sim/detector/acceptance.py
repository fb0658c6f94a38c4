"""A detector in the laboratory: which particles it sees, and which events it records."""

import math
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from impaqmd.checks import real, within
from impaqmd.errors import InputError
from impaqmd.report import Printable, Section
from impaqmd.sim.detector.arrays import GEOMETRY, MOST_CELLS, Array, checked_table
from impaqmd.sim.detector.observables import COLUMNS

if TYPE_CHECKING:
    from impaqmd.sim.detector.response import Response

PRESETS = dict(sorted((x.stem, x) for x in Path(__file__).with_name("presets").glob("*.toml")))
_SHOWN_ARRAYS = 24  # More would not fit a screen.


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
        if not isinstance(self.arrays, list | tuple):
            raise InputError("write [[arrays]], with two brackets, above each array")
        if not self.arrays:
            raise InputError("a detector needs at least one [[arrays]] table")
        arrays: list[Array] = []
        for number, given in enumerate(self.arrays, 1):
            try:
                arrays.append(given if isinstance(given, Array) else _read_array(given, arrays))
            except InputError as error:
                raise InputError(f"array {number}: {error}") from None
        trigger = {
            name: within(f"the trigger on {name}", real(f"the trigger on {name}", x), 0, math.inf)
            for name, x in sorted(checked_table(self.trigger, COLUMNS).items())
        }
        vars(self).update(name=str(self.name), arrays=tuple(arrays), trigger=trigger)
        if sum(math.prod(array.grid) for array in arrays) > MOST_CELLS:
            raise InputError(f"a detector may have at most {MOST_CELLS:,} cells")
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
        content = checked_table(source, [x.name for x in fields(cls)])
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
        """A row for each array, and the trigger."""
        shown = enumerate(self.arrays[:_SHOWN_ARRAYS], 1)
        rows = [(array.name or str(number), *_summary_row(array)) for number, array in shown]
        head = ("array", "angles [deg]", "cells", "of 4 pi", "efficiency", "resolves A", "triggers")
        covered = sum(array.solid_angle for array in self.arrays) / (4 * math.pi)
        trigger = " and ".join(f"{name} >= {least:g}" for name, least in self.trigger.items())
        text = (
            f"{len(self.arrays)} array(s) with {self.cells or 'no'} cells, whose solid angles add "
            f"up to {covered:.0%} of 4 pi. Trigger: {trigger or 'none'}."
        )
        more = [f"and {len(self.arrays) - len(rows)} more"] if len(self.arrays) > len(rows) else []
        return [Section(f"Detector {self.name}".strip(), [text], [head, *rows], notes=more)]

    @cached_property
    def response(self) -> "Response":
        """Its arrays, laid out for the compiled code."""
        from impaqmd.sim.detector.response import Response  # Numba is slow to import.

        return Response.of(self.arrays)


def preset(name: str | PathLike[str]) -> Path | None:
    """The file of the preset with this name. A user's own file of that name comes first."""
    return None if Path(name).is_file() else PRESETS.get(str(name).lower())


def _read_array(given: Any, earlier: Sequence[Array]) -> Array:
    """`like` names an earlier array, whose response this one has unless it says otherwise."""
    keys = checked_table(given, [*(x.name for x in fields(Array)), "like"])
    if "like" in keys:
        like = keys.pop("like")
        model = next((array for array in earlier if like and array.name == like), None)
        if model is None:
            raise InputError(f"like must be the name of an earlier array, not {like!r}")
        keys = {k: x for k, x in model.as_dict().items() if k not in GEOMETRY} | keys
    return Array(**keys)


def _summary_row(array: Array) -> tuple[str, ...]:
    names = ("horizontal", "vertical") if array.horizontal else ("theta", "phi")
    spans = {name: getattr(array, name) for name in names}
    return (
        ", ".join(f"{name} {a:g} to {b:g}" for name, (a, b) in spans.items() if b - a < 359.9),
        str(array.live_cells) if array.cells else "none",
        f"{array.solid_angle / (4 * math.pi):.2%}",
        f"{array.efficiency:g}",
        {None: "any Z", 0: "no Z"}.get(array.mass_limit, f"Z <= {array.mass_limit}"),
        "yes" if array.in_trigger else "no",
    )
