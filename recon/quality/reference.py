"""The events that a result or a model was made from, as far as later data are checked on them."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from impaqmd.files.run import Metadata, detector_arrays, event_count
from impaqmd.recon.base.arrays import Array

_PHYSICS = ("force", "cross_section", "mode", "time", "clusters", "cluster_radius", "decay")
"""The settings of our generator that move the observables at a given b."""


@dataclass(frozen=True, kw_only=True, eq=False)
class ReferenceSample:
    """A weighted sample of some events, the range of them all, and where they came from."""

    columns: Array
    """Shape (observables, events)."""
    weight: Array
    low: Array
    high: Array
    origin: dict[str, Any]
    """As `origin_of` gives it."""

    def limits(self) -> tuple[Array, Array]:
        """Beyond these, a value is no measurement of such events, but a mark such as -999.

        They lie the further beyond the range, the longer an observable's tails are. A ratio such as
        ERAT has hardly any end, and a count that was rarely above 0 can still reach 10.
        """
        span, bulk = self.high - self.low, np.ptp(np.quantile(self.columns, [0.01, 0.99], 1), 0)
        reach = np.divide(span**3, bulk**2, out=np.full(len(span), np.inf), where=bulk > 0)
        counts = (self.low > -1) & (self.columns == np.rint(self.columns)).all(axis=1)
        body = np.quantile(self.columns, 0.9, axis=1)
        tail = np.divide(self.high, body, out=np.zeros(len(span)), where=~counts & (body > 0))
        high = self.high + np.maximum(reach * (tail - 1).clip(1, 1e4) ** 8, 10 * counts)
        return np.maximum(self.low - reach / 3, np.where(counts, 0, -np.inf)), high


def origin_of(metadata: Metadata | None, events: int, offered: int | None = None) -> dict[str, Any]:
    """What `events` of a table's `offered` rows say about themselves. Unknown items are None."""
    metadata = deepcopy(metadata or {})
    return {
        "events": events,
        "unselected": events == (event_count(metadata.get("ranges") or ()) or offered or events),
        "settings": metadata.get("settings") or None,
        "geometry": metadata.get("geometry"),
        "units": metadata.get("units") or {},
    }


def other_origin(
    origin: dict[str, Any], metadata: Metadata | None, physics: bool = True
) -> str | None:
    """How a table's own beam, detector or `physics` differs from that of an `origin`, in words."""
    ours, theirs = origin["settings"] or {}, (metadata or {}).get("settings") or {}
    for name in ("projectile", "target", "energy", *_PHYSICS * physics):
        if ours.get(name) and theirs.get(name) and ours[name] != theirs[name]:
            text = f"its {name} is {theirs[name]}, not {ours[name]}"
            return text if len(text) < 80 else f"its {name} is another"
    arrays = detector_arrays(origin), detector_arrays(metadata or {})
    if None not in arrays and arrays[0] != arrays[1]:
        return "it was seen through another detector"
    return None
