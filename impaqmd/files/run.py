"""What an event table says about itself, and whether two tables are of one run."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from impaqmd.constants import MB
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
        if "b_limit" in geometry:
            numbers += [geometry["b_limit"], geometry["sigma"], geometry["trials"]]
            if geometry["trials"] < 1:
                raise ValueError("each reaction took a trial")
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
    arrays = [{k: x for k, x in array.items() if k != "name"} for array in detector["arrays"]]
    return [] if ideal | {"efficiency": 1} in arrays else arrays


def counting_error(events: int, trials: int) -> float:
    """The relative standard error of a cross-section that counts `events` among `trials`."""
    return max(1 / events - 1 / trials, 0) ** 0.5


def trial_count(metadata: Metadata) -> int:
    """How many impact parameters were drawn for a table of minimum bias; 0 for any other."""
    return int((metadata.get("geometry") or {}).get("trials", 0))


def with_ranges(
    metadata: Metadata, ranges: Sequence[Sequence[int]], rows: int, trials: int
) -> Metadata:
    """The metadata of other events of the same run.

    Minimum bias draws b on a disc until a reaction comes, so its `trials` give the cross-section.
    """
    settings, geometry = metadata.get("settings") or {}, metadata.get("geometry") or {}
    count = event_count(ranges)
    if ranges and "events" in settings:
        settings = settings | {"first_event": ranges[0][0], "events": count}
        metadata = metadata | {"settings": settings}
    if "b_limit" in geometry:
        b_max = geometry["b_limit"] * math.sqrt(count / trials)
        tally = {"trials": trials, "sigma": math.pi * b_max**2 / MB, "b_max": b_max}
        metadata = metadata | {"geometry": geometry | tally}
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
        one, other = _untallied(one), _untallied(other)
        rest = sorted(
            (one.keys() | other.keys()) - {"format", "version", "settings", "ranges", "rows"}
        )
        found = [
            _difference(key, one.get(key), other.get(key))
            for key in rest
            if one.get(key) != other.get(key)
        ]
    return "; ".join(found[:4])


def _untallied(metadata: Metadata) -> Metadata:
    """Without the cross-section, which each part of a run of minimum bias measures anew."""
    limit = (metadata.get("geometry") or {}).get("b_limit")
    return metadata if limit is None else metadata | {"geometry": {"b_limit": limit}}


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
