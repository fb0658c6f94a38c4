"""Simulated events with known b, which are to be set beside data."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.names import listed, matches
from impaqmd.files.run import detector_arrays
from impaqmd.progress import progress
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.path.events import check_not_negative
from impaqmd.recon.quality.reference import other_origin
from impaqmd.recon.read.reader import open_events
from impaqmd.recon.result.findings import Findings

_MOST = 20


def column_names(columns: str | Sequence[str]) -> dict[str, str]:
    """The data's name of each column, with its name in simulations, from `NAME` or `NAME=OTHER`."""
    pairs = [word.partition("=") for word in listed(columns)]
    return {name.strip(): (other or name).strip() for name, _, other in pairs}


def each_simulation(simulations: Any, truth: str) -> dict[str, Any]:
    """One table, a list of them or a mapping from their labels, as such a mapping."""
    if isinstance(simulations, Mapping) and not matches(truth, list(map(str, simulations))):
        found = {str(label): table for label, table in simulations.items()}
    else:
        tables = (
            [*simulations] if isinstance(simulations, list | tuple | Iterator) else [simulations]
        )
        whole = [
            str(table) if isinstance(table, str | os.PathLike) else f"simulation {k + 1}"
            for k, table in enumerate(tables)
        ]
        short = [Path(label).name.removesuffix(".parquet") for label in whole]
        found = dict(zip(short if len(set(short)) == len(short) else whole, tables, strict=True))
    if len(found) > _MOST:
        raise InputError(
            f"at most {_MOST} simulations fit in a figure, not {len(found)}: put a pattern in "
            "quotes, as in 'model/*.parquet', if its files are parts of one"
        )
    return found


class Simulation:
    """The events of a table that pass the result's threshold and upper limit, as the data do.

    `names` gives its own name for a column of the data, where that differs.
    """

    def __init__(
        self, result: Findings, table: Any, label: str, truth: str, names: Mapping[str, str]
    ) -> None:
        self.label, self._result, self._names = label, result, names
        self.source = open_events(table)
        self._truth = self.source.find(truth)
        metadata = self.source.metadata or {}
        self._weights = [] if "reweighted" in metadata else matches("weight", self.source.names)
        first = result.observables[0]
        self._cut = [self.find(first)] if matches(self._name(first), self.source.names) else []
        self.notes = []
        assert result.seen is not None
        if difference := other_origin(result.seen.origin, metadata, physics=False):
            self.notes.append(f"{label} is not like the data: {difference}.")
        elif detector_arrays(metadata) == [] and detector_arrays(result.seen.origin) is None:
            self.notes.append(f"{label} went through no detector, and measured data did.")
        if not self._cut and result.normalisation.threshold is not None:
            self.notes.append(f"{label} has no {first}, so the threshold is not applied to it.")

    def _name(self, column: str) -> str:
        known = matches(column, self._names) or [x for x in self._names if matches(x, [column])]
        return self._names[known[0]] if known else column

    def find(self, column: str) -> str:
        """Its own name for a column of the data."""
        try:
            return self.source.find(self._name(column))
        except InputError as error:
            raise InputError(f"{error}; name it with --columns {column}=ITS_NAME") from None

    def batches(self, columns: Sequence[str]) -> Iterator[tuple[slice, Array, Array]]:
        """Each batch's place among the events, its b, and its values of shape (columns, events)."""
        source, names, stop = self.source, list(map(self.find, columns)), 0
        inside, weights = self._result.usable_classifier().inside, set()
        with progress(f"Reading {self.label}", source.rows) as advance:
            for batch in source.batches([self._truth, *self._cut, *self._weights, *names]):
                b = source.numbers(batch, self._truth)
                check_not_negative(source, self._truth, b)
                for name in self._weights:
                    weights |= set(np.unique(source.numbers(batch, name))[:2])
                if len(weights) > 1:
                    raise InputError(f"{source.label} has weights: give unweighted events")
                kept = inside(source.numbers(batch, self._cut[0])) if self._cut else slice(None)
                values = np.array([source.numbers(batch, x, finite=False)[kept] for x in names])
                start, stop = stop, stop + values.shape[1]
                yield slice(start, stop), b[kept], values.astype(float)
                advance(len(batch))
        if not stop:
            first = self._result.observables[0]
            raise InputError(f"{source.label} has no events within the classes' range of {first}")

    def scored(self, score: Callable[[Array], Array]) -> tuple[Array, Array]:
        """Each event's b, and the `score` of its observables, given as (events, observables)."""
        parts = []
        for _, b, values in self.batches(self._result.observables):
            if not np.isfinite(values).all():
                names = " or ".join(self._result.observables)
                raise InputError(f"{self.source.label}: {names} is missing in some events")
            if len(b):
                parts.append(np.array([b, score(values.T)], np.float32))
        b, scores = np.hstack(parts)
        return b, scores


def shuffled_order(*keys: Array) -> Array:
    """As `np.lexsort`, with ties in an order that is random, and always the same."""
    mixed = np.random.default_rng(0).permutation(len(keys[0]))
    return mixed[np.lexsort([key[mixed] for key in keys])]
