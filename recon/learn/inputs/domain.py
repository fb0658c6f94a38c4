"""What a model has seen, and whether other events plainly differ from it.

A different distribution of b is no such difference. So events are compared with the held-out ones
of the same estimate: another detector, beam or unit moves them off that ridge, or out of range.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.columns import EventSource
from impaqmd.files.metadata import detector_arrays, event_count
from impaqmd.files.names import listing
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.inputs.features import Features
from impaqmd.recon.learn.inputs.held_out import HeldOut

CURE = "train through the data's detector, or add --calibrate"
_MOST_OUTSIDE = 0.1  # The share of events beyond the training range. By hand.
PLAIN, NOTABLE = 1.1, 0.4
"""Shifts from the ridge, in standard deviations of one event. Other forces and cross-sections
mostly lie between the two, and bias b by 0.2 fm. So does a loss of 10% of the particles, which
biases it by 0.6 fm: only our own runs can be known to have no such loss. By hand."""
_COMPARED, _SLICES = 4096, 20


def origin_of(source: EventSource | None, events: int) -> dict[str, Any]:
    """What `events` rows of a table say about themselves. Unknown items are None."""
    metadata = (source and source.metadata) or {}
    settings = metadata.get("settings") or {}
    generated = event_count(metadata.get("ranges") or ())
    offered = generated or (source and source.rows) or events
    return {
        "events": events,
        "unselected": events == offered,
        "settings": settings or None,
        "geometry": metadata.get("geometry"),
        "units": metadata.get("units") or {},
    }


@dataclass(frozen=True, eq=False)
class Domain:
    """The ranges of the training events, and where they came from."""

    b_range: tuple[float, float]
    low: Array
    """Of each part of the features."""
    high: Array
    origin: dict[str, Any]

    def other_origin(self, source: EventSource) -> str | None:
        """How a table's own settings differ from those of the training, in words."""
        other = origin_of(source, 0)
        ours, theirs = self.origin["settings"] or {}, other["settings"] or {}
        for name in ("projectile", "target", "energy"):
            if ours.get(name) and theirs.get(name) and ours[name] != theirs[name]:
                return f"its {name} is {theirs[name]}, and the training's {ours[name]}"
        arrays = detector_arrays(self.origin), detector_arrays(other)
        if None not in arrays and arrays[0] != arrays[1]:
            return "it was seen through another detector"
        return None

    def check_origin(self, source: EventSource) -> None:
        if difference := self.other_origin(source):
            raise InputError(f"the model does not fit {source.label}: {difference}; {CURE}")


class Comparison:
    """Events set against a model's domain, a batch at a time."""

    def __init__(self, features: Features, domain: Domain, held_out: HeldOut) -> None:
        self._names, self._domain = np.array(list(features.parts)), domain
        groups = np.array_split(np.arange(n := len(held_out.b)), np.clip(n // 25, 1, _SLICES))
        parts = held_out.parts.clip(*np.quantile(held_out.parts, [0.001, 0.999], axis=0))
        self._borders = [held_out.estimate[group[0]] for group in groups[1:]]
        self._mean = np.array([parts[group].mean(axis=0) for group in groups])
        # Nothing counts as a shift that is small beside a feature's whole range.
        least = 0.2 * parts.std(axis=0) + 1e-3 * np.abs(parts).mean(axis=0)
        self._spread = np.maximum([parts[group].std(axis=0) for group in groups], least)
        # What a weak model leaves unused still follows b, so another P(b) alone can shift it.
        k = np.searchsorted(self._borders, held_out.estimate)
        missed = held_out.b - np.array([held_out.b[group].mean() for group in groups])[k]
        follows = missed @ self._pulls(parts, k) / len(k) / (missed.std() or 1)
        self._leeway = 3 * np.abs(follows)
        self.events = self.outside = self._compared = 0
        self._outside_by_part, self._shift = np.zeros((2, len(self._names)))

    def add(self, parts: Array, estimate: Array) -> None:
        """Count events, given their features' totals."""
        beyond = (parts < self._domain.low) | (parts > self._domain.high)
        beyond = beyond[beyond.any(axis=1)]
        self.events, self.outside = self.events + len(parts), self.outside + len(beyond)
        self._outside_by_part += beyond.sum(axis=0)
        some = slice(None, None, len(parts) // _COMPARED + 1)
        k = np.searchsorted(self._borders, estimate[some])
        self._shift += self._pulls(parts[some], k).sum(axis=0)
        self._compared += len(k)

    def _pulls(self, parts: Array, k: Array) -> Array:
        """Distances from the ridge in its slices `k`, in standard deviations."""
        spread = np.where(self._spread > 0, self._spread, 1)[k]
        return ((parts - self._mean[k]) / spread).clip(-6, 6)

    def outside_statement(self) -> str:
        worst = np.argsort(-self._outside_by_part, kind="stable")[:3]
        names = listing(self._names[worst[self._outside_by_part[worst] > 0]].tolist())
        return (
            f"{self.outside:,} of {self.events:,} events lie outside the training range, "
            f"most of them in {names}"
        )

    def difference(self, limit: float = PLAIN) -> str | None:
        """How the events differ, beyond a `limit` on their shift and beyond chance, in words."""
        by_chance = 2 * len(self._names) / self._domain.origin["events"]
        allowed = (_MOST_OUTSIDE + by_chance) * self.events
        if self.outside > allowed + 3 * np.sqrt(allowed):
            return self.outside_statement()
        shift = self._shift / max(self._compared, 1)
        k = int((np.abs(shift) - self._leeway).argmax())
        if abs(shift[k]) - self._leeway[k] > limit + 4 / np.sqrt(max(self._compared, 1)):
            return (
                f"{self._names[k]} is {abs(shift[k]):.1f} standard deviations "
                f"{'above' if shift[k] > 0 else 'below'} that of training events with the same b"
            )
        return None
