"""What an event table says about itself, and whether two tables are of one run."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from impaqmd.errors import InputError

FORMAT = 1
KEY = "impaqmd"
Metadata = dict[str, Any]

_PANDAS_KEY = "PANDAS_ATTRS"
"""Where pandas stores `DataFrame.attrs`."""
_EXTENT = ("events", "first_event")
"""The settings in which the files of one run differ."""


def to_footer(metadata: Metadata, rows: int) -> dict[str, str]:
    """The Parquet keys of a table with so many rows."""
    stored = {**metadata, "format": FORMAT, "rows": rows}
    return {KEY: json.dumps(stored), _PANDAS_KEY: json.dumps({KEY: stored})}


def from_footer(stored: Mapping[bytes, bytes], path: Path) -> Metadata | None:
    """Our metadata among a Parquet file's keys, or None if it is not ours."""
    try:
        if KEY.encode() in stored:
            metadata = json.loads(stored[KEY.encode()])
        else:
            metadata = json.loads(stored.get(_PANDAS_KEY.encode(), "{}")).get(KEY)
        if metadata is None:
            return None
        newer = metadata["format"] > FORMAT
        if not newer:
            metadata["rows"] = int(metadata["rows"])
            metadata["ranges"] = [[int(a), int(b)] for a, b in metadata.get("ranges") or []]
            metadata["settings"] = dict(metadata.get("settings") or {})
            _check_types(metadata)
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise InputError(f"{path} has damaged impaqmd metadata") from None
    if newer:
        raise InputError(
            f"{path} has format {metadata['format']}, and this impaqmd reads up to {FORMAT}: "
            "upgrade impaqmd"
        )
    return metadata


def _check_types(metadata: Metadata) -> None:
    """Raise unless every item that the commands read has the type that we write."""
    settings, geometry = metadata["settings"], metadata.get("geometry")
    words = [*metadata.get("units", {}).values(), *metadata.get("rising", ())]
    words += [
        *metadata.get("falling", ()),
        settings.get("projectile") or "",
        settings.get("target") or "",
    ]
    numbers = [settings.get("energy") or 0]
    if geometry is not None:
        words += [geometry["weight"], settings["projectile"], settings["target"]]
        numbers += [geometry["b_min"], geometry["b_max"], settings["energy"], settings["seed"]]
        if event_count(metadata["ranges"]) <= 0:
            raise ValueError("a run has events")
    if detector := settings.get("acceptance"):
        words.append(detector["name"])
        numbers += [array["efficiency"] for array in detector["arrays"]]
    if not all(isinstance(x, str) for x in words) or not np.isfinite(numbers).all():
        raise TypeError("a word or a number is none")


def event_count(ranges: Iterable[Sequence[int]]) -> int:
    """How many events were generated in these ranges, before any trigger."""
    return sum(stop - first for first, stop in ranges)


def detector_arrays(metadata: Metadata) -> list[dict[str, Any]] | None:
    """The detector, empty if it sees everything. That of measured events is not known."""
    detector = (metadata.get("settings") or {}).get("acceptance")
    if not detector:
        return [] if metadata.get("geometry") else None
    ideal = {"theta": [0, 180], "phi": [0, 360], "charge": [1, 200], "thresholds": {}}
    return [] if ideal | {"efficiency": 1} in detector["arrays"] else detector["arrays"]


def with_ranges(metadata: Metadata, ranges: Sequence[Sequence[int]], rows: int) -> Metadata:
    """The metadata of other events of the same run."""
    settings = metadata.get("settings") or {}
    if ranges and "events" in settings:
        count = event_count(ranges)
        metadata = metadata | {
            "settings": settings | {"first_event": ranges[0][0], "events": count}
        }
    return metadata | {"ranges": [list(span) for span in ranges], "rows": rows}


def joined(spans: Iterable[tuple[int, int, Path]]) -> list[list[int]]:
    """Ranges of events in rising order, with those that touch made one."""
    ordered = sorted(spans)
    for (_, stop, path), (first, end, other) in pairwise(ordered):
        if first < stop:
            raise InputError(
                f"{path} and {other} both hold events {first} to {min(stop, end) - 1}: "
                "give each job its own --first-event"
            )
    ranges: list[list[int]] = []
    for first, stop, _ in ordered:
        if ranges and ranges[-1][1] == first:
            ranges[-1][1] = stop
        else:
            ranges.append([first, stop])
    return ranges


def differences(one: Metadata, other: Metadata, *, extent: bool = True) -> str:
    """The settings and code in which two tables differ, in words; empty if there are none.

    Without `extent`, the range of events is not compared.
    """
    ours, theirs = (_flat(metadata.get("settings") or {}) for metadata in (one, other))
    found = [
        _difference(name, ours.get(name), theirs.get(name))
        for name in ours | theirs
        if (extent or name not in _EXTENT) and ours.get(name) != theirs.get(name)
    ]
    if _code(one) != _code(other):
        codes = (f"{metadata.get('code')} ({metadata.get('version')})" for metadata in (one, other))
        found.append("the code is {} against {}".format(*codes))
    elif not found:
        rest = sorted(
            (one.keys() | other.keys()) - {"format", "version", "settings", "ranges", "rows"}
        )
        found = [
            _difference(key, one.get(key), other.get(key))
            for key in rest
            if one.get(key) != other.get(key)
        ]
    return "; ".join(found[:4])


def _code(metadata: Metadata) -> object:
    """What made the rows. The version counts only where no fingerprint was stored."""
    return metadata.get("code") or metadata.get("version")


def _flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        is_table = isinstance(value, dict)
        flat |= _flat(value, f"{prefix}{name}.") if is_table else {prefix + name: value}
    return flat


def _difference(name: str, one: object, other: object) -> str:
    values = " against ".join("unset" if value is None else str(value) for value in (one, other))
    return f"{name} is {values}" if len(values) < 80 else f"{name} differs"
