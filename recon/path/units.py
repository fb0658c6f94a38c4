"""The units that tables state for their columns, and how to convert between them."""

import math
import re
from collections import Counter
from collections.abc import Collection, Set

from impaqmd.errors import InputError
from impaqmd.files.names import matches, without_unit, word_of

_ENERGIES = {"ev": 1e-6, "kev": 1e-3, "mev": 1.0, "gev": 1e3, "tev": 1e6}
_SIZES = {  # Of the units of each kind of quantity. With c = 1, a momentum is an energy.
    "energy": _ENERGIES,
    "energy per nucleon": {f"{unit}/u": size for unit, size in _ENERGIES.items()},
    "length": {"fm": 1e-15, "um": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0},
    "angle": {"mrad": 1e-3, "rad": 1.0, "deg": math.pi / 180, "degrees": math.pi / 180},
}


def unit_in_name(name: str) -> str:
    unit = name.strip().removeprefix(without_unit(name)).strip(" ,()[]")
    return unit if _measure(unit) else ""


def bare_name(name: str) -> str:
    """A name less its unit. Other words in brackets stay, as in `pt (protons)`."""
    return without_unit(name) if unit_in_name(name) else name


def twins_among(names: Collection[str]) -> set[str]:
    """The columns that only their spelling tells apart, such as `Z` and `z`, less their units."""
    uses = Counter(map(word_of, names))
    return {without_unit(name) for name in names if uses[word_of(name)] > 1}


def same_name(one: str, other: str, twins: Set[str]) -> bool:
    """Whether names differ only in letter case, marks between words or a unit, and are no twins."""
    are_alike = matches(bare_name(one), [other]) or matches(bare_name(other), [one])
    return bool(are_alike) and len({without_unit(one), without_unit(other)} & twins) < 2


def conversion(name: str, stated: str, wanted: str, label: str) -> float:
    """The factor from a column's `stated` unit to the `wanted` one. It is 1 if one is not known."""
    ours, theirs = _measure(wanted), _measure(stated)
    if ours is None or theirs is None:
        return 1.0
    if ours[0] != theirs[0]:
        raise InputError(f"{label} has {name} in {stated}, which is no unit of {ours[0]}")
    return theirs[1] / ours[1]


def _measure(unit: str) -> tuple[str, float] | None:
    """The kind of quantity that a unit measures, and its size."""
    word = re.sub(r"/c(\^?2|²)?$|\s", "", unit.lower())
    word = re.sub(r"^a([kmgt]ev)$|^([kmgt]ev)/(a|nucleon)$", r"\1\2/u", word)
    return next(((kind, sizes[word]) for kind, sizes in _SIZES.items() if word in sizes), None)
