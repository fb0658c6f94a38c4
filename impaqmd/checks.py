"""Checks on the settings that users give, each refusing in one line."""

import math
import secrets
from collections.abc import Collection, Iterable, Mapping
from dataclasses import MISSING, fields
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

from impaqmd.errors import InputError

SEED_LIMIT = 2**63 - 1  # The largest seed, which a signed 64-bit integer holds.


def check_spelling(names: Iterable[Any], allowed: Collection[str], what: str) -> None:
    """Refuse a name that is not `allowed`, and suggest the nearest that is."""
    for name in names:
        if name not in allowed:
            nearest = get_close_matches(str(name).lower(), allowed, 1, 0)[0]
            raise InputError(f"unknown {what} {name!r}; did you mean {nearest!r}?")


def build(kind: Any, options: Mapping[str, Any], what: str) -> Any:
    """The dataclass `kind` from `options`, with a misspelt or missing name refused in a line."""
    check_spelling(options, [field.name for field in fields(kind)], what)
    for field in fields(kind):
        if field.default is MISSING and field.name not in options:
            raise InputError(f"the {what} {field.name!r} is missing")
    return kind(**options)


def real(name: str, value: Any) -> float:
    """`value` as a finite number."""
    if not _is_finite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def whole(name: str, value: Any, low: int, high: int) -> int:
    """`value` as an integer from `low` to `high`. A million may be written 1e6."""
    exact = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not exact or not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
    return int(value)


def seed_or_new(name: str, value: Any) -> int:
    """`value` as a seed, or a fresh one if it is None."""
    return secrets.randbits(48) if value is None else whole(name, value, 0, SEED_LIMIT)


def within(name: str, value: Any, low: float, high: float, unit: str = "") -> float:
    """`value` as a number from `low` to `high`."""
    if not _is_finite(value) or not low <= value <= high:
        raise InputError(f"{name} must be from {low:g} to {high:g}{unit}, not {value!r}")
    return float(value)


def choice(name: str, value: Any, allowed: Collection[str]) -> Any:
    """`value`, in any letter case, as one of the `allowed` words."""
    if str(value).lower() not in allowed:
        raise InputError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
    return str(value).lower()


def switch(name: str, value: Any) -> bool:
    """`value` as true or false."""
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return bool(value)


def _is_finite(value: Any) -> bool:
    try:
        return not isinstance(value, bool) and isinstance(value, Real) and math.isfinite(value)
    except OverflowError:  # An integer beyond the range of floats.
        return False
