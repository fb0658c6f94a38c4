"""Simulated events with known b, which take the same steps as the data that they are set beside."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from impaqmd.errors import InputError
from impaqmd.expressions import Expression, all_of
from impaqmd.files.names import listing, matches
from impaqmd.files.roles import columns_for
from impaqmd.files.run import Run
from impaqmd.files.table import Table
from impaqmd.progress import progress
from impaqmd.recon.analysis.measurement import missing_value_notes
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.path.gather import survey, true_b
from impaqmd.recon.path.steps import NONE, Batch, EventStream, Steps, column_of, conditions_of
from impaqmd.recon.read.reader import open_events
from impaqmd.recon.result.result import Result

_NEGLIGIBLE = 0.02
"""The share of the events at one b that may be lost to a trigger, or be no reactions. By hand."""


class SimulatedPart(NamedTuple):
    """Some events of a simulation."""

    at: slice
    """Their place among all that are used."""
    b: Array
    weights: Array
    values: Array
    """Shape (columns, events). A missing value is NaN."""


def other_names(columns: Sequence[str]) -> dict[str, str]:
    """The data's name of each column, with its name in simulations, from `NAME` or `NAME=OTHER`."""
    pairs = [word.partition("=") for word in columns]
    return {name.strip(): (other or name).strip() for name, _, other in pairs}


def open_simulations(simulations: Any, truth: str) -> dict[str, Table]:
    """By their labels, from one table, a list of them or a mapping from their labels."""
    if isinstance(simulations, Mapping) and not matches(truth, list(map(str, simulations))):
        return {str(label): open_events(table) for label, table in simulations.items()}
    tables = simulations if isinstance(simulations, list | tuple) else [simulations]
    whole = [
        str(table) if isinstance(table, str | os.PathLike) else f"simulation {k + 1}"
        for k, table in enumerate(tables)
    ]
    short = [Path(label).name.removesuffix(".parquet") for label in whole]
    labels = short if len(set(short)) == len(short) else whole
    if len(set(labels)) < len(labels):
        raise InputError("a simulation is given twice")
    return dict(zip(labels, map(open_events, tables), strict=True))


class Simulation:
    """The events of a table that are like the data: selected, and within the range of the classes.

    Args:
        steps: Those that the data have taken. One that the table cannot take gets a note.
        columns: Those that will be asked for, by the data's names.
        truth: The column of b.
        subset: Those of the steps' conditions that are to hold only within the classes. An event
            that fails them keeps its place among the others, and has no value in any column.
        weights: Its column of weights, or "none". Default: the data's, or any that is named so.
    """

    def __init__(
        self,
        result: Result,
        table: Table,
        label: str,
        *,
        steps: Steps,
        truth: str,
        columns: Sequence[str] = (),
        subset: Sequence[Expression] = (),
        weights: str | None = None,
    ) -> None:
        self.label, self.table, self.columns = label, table, columns
        assert result.seen is not None
        self._result, self._run_of_data = result, Run.from_metadata(result.seen.origin)
        self._truth, self._notes = table.find(truth), self._differences()
        self._require(columns, steps)
        self._observables = [name for name in result.observables if column_of(table, name, steps)]
        self._subset = [x for x in subset if all(column_of(table, y, steps) for y in x.names)]
        steps = self._own_steps(steps, weights or self._own_weights(steps))
        self._has_first = result.observables[0] in self._observables
        if not self._has_first and result.normalisation.threshold is not None:
            first = result.observables[0]
            self._notes.append(f"{label} has no {first}, so the threshold is not applied to it.")

        self._stream = EventStream(table, steps, self._observables, columns)
        self.is_weighted = self._stream.weights is not None
        if self.is_weighted:
            self._notes.append(f"{label} is weighted by its column {self._stream.weights}.")
        if self._observables or columns:
            self._stream, samples = survey(self._stream)
            self._notes += missing_value_notes(self._stream.steps, samples, label)
        self._cuts: list[str] = []
        self.reach = min(self._reach_of_reactions(), self._reach_of_trigger())
        """The b [fm] up to which it holds the same kind of events as the data."""

    @property
    def notes(self) -> list[str]:
        """What the user should know, once it has been read."""
        of_steps = (f"{self.label}: {note}" for note in self._stream.notes)
        return [*self._notes, *self._cuts, *of_steps]

    def batches(self, columns: Sequence[str] = (), **more: Any) -> Iterator[tuple[Batch, Array]]:
        """Every batch, with the b of the rows that it keeps. `more` goes to the `EventStream`."""
        also = [self._truth, *(name for condition in self._subset for name in condition.names)]
        self._stream = self._stream.reading(columns, also=also, **more)
        with progress(f"Reading {self.label}", self.table.rows) as advance:
            for batch in self._stream:
                yield batch, true_b(self.table, batch, self._truth)
                advance(len(batch.rows))

    def parts(self) -> Iterator[SimulatedPart]:
        """The events that are used, with its `columns`, and always in the same order."""
        return self._parts(self.columns, self._subset)

    def _parts(self, columns: Sequence[str], subset: list[Expression]) -> Iterator[SimulatedPart]:
        stop = 0
        for batch, b in self.batches(columns):
            rows = np.flatnonzero(batch.kept)
            used = self._inside(batch)[rows] & (b < self.reach) & (batch.weight[rows] > 0)
            rows = rows[used]
            start, stop = stop, stop + len(rows)
            values = np.array([column.take(rows) for column in batch.columns.values()], float)
            for condition in subset:
                values[:, ~self._stream.meets(condition, batch.rows)[rows]] = np.nan
            yield SimulatedPart(slice(start, stop), b[used], batch.weight[rows], values)
        if not stop:
            first = self._result.observables[0]
            self._stream.require_events()
            raise self.refusal(f"it has no events within the classes' range of {first}")

    def scored(self, score: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
        """Each event's b, its weight, and the `score` of its observables (events, observables)."""
        self._require(self._result.observables, self._stream.steps)
        parts = [
            np.array([part.b, part.weights, score(part.values.T)], np.float32)
            for part in self._parts(self._result.observables, [])
            if len(part.b)
        ]
        b, weights, scores = np.hstack(parts)
        return b, weights, scores

    def refusal(self, cause: object) -> InputError:
        """An error that also says why the simulation's range of b was cut short, if it was."""
        return InputError(". ".join([f"{self.label}: {cause}", *self._cuts]).rstrip("."))

    def _require(self, names: Sequence[str], steps: Steps) -> None:
        for name in names:
            if not column_of(self.table, name, steps):
                raise InputError(
                    f"{self.table.label} has no column {steps.names.get(name, name)!r}: it has "
                    f"{listing(self.table.names)}; name it with --columns {name}=ITS_NAME"
                )

    def _inside(self, batch: Batch) -> Array:
        """Which rows lie between the result's threshold and its upper limit."""
        if not self._has_first:
            return np.ones(len(batch.kept), bool)
        return self._result.usable_classifier().inside(batch.observables[:, 0])

    def _differences(self) -> list[str]:
        of_data, run = self._run_of_data, self.table.run
        if difference := of_data.other_conditions(run, physics=False):
            return [f"{self.label} is not like the data: {difference}."]
        if run.detector == [] and of_data.detector is None:
            return [f"{self.label} went through no detector, and measured data did."]
        return []

    def _own_weights(self, steps: Steps) -> str:
        if self.table.run.reweighted:
            return NONE  # They only change its distribution of b, which is set anew.
        if steps.weights and (same := column_of(self.table, steps.weights, steps)):
            return same
        weights = columns_for("weight", self.table.names)
        if len(weights) > 1:
            raise InputError(f"{self.label} has weights in {listing(weights)}: keep only one")
        return weights[0] if weights else NONE

    def _own_steps(self, steps: Steps, weights: str) -> Steps:
        """The data's steps, as far as this table can take them."""
        if correction := steps.correction:
            needed = [*correction.columns, *self._result.observables]
            if lacking := [name for name in needed if not column_of(self.table, name, steps)]:
                self._notes.append(
                    f"{self.label} has no {listing(lacking)}, so it is not corrected."
                )
                steps = replace(steps, correction=None)
        conditions = [*conditions_of(steps.select), *conditions_of(steps.select_if_present)]
        later = {condition.text for condition in self._subset}
        optional = all_of(condition for condition in conditions if condition.text not in later)
        return replace(steps, select=None, select_if_present=optional, weights=weights)

    def _reach_of_reactions(self) -> float:
        """Our tables before 0.5.0 do not say which events missed, where b was given."""
        geometry = self.table.run.geometry
        if not geometry or geometry.b_limit or columns_for("reacted", self.table.names):
            return np.inf
        b, prior = self._result.b[1:], self._result.geometry.prior[1:]
        reach = float(b[prior / b >= (1 - _NEGLIGIBLE) * prior[0] / b[0]][-1])
        if (geometry.b_max or np.inf) <= reach:
            return np.inf
        return self._cut_at(reach, "it has no column reacted to tell the misses: simulate it again")

    def _reach_of_trigger(self) -> float:
        """Where events that barely fired the trigger enter the classes, others were lost."""
        run, rule = self.table.run, self._result.usable_classifier()
        trigger = _trigger_of(run)
        # The result's threshold lies beyond the reach of the data's own trigger.
        if run.rows == run.generated or trigger == _trigger_of(self._run_of_data):
            return np.inf
        steps, reach = self._stream.steps, np.inf
        first = column_of(self.table, self._result.observables[0], steps)
        for name, least in trigger.items():
            covered = name == first and not rule.rising and (rule.threshold or 0) > least - 1
            if not least or covered or name not in self.table.names:
                continue
            columns = [
                np.array([b, batch.columns[name][batch.kept], self._inside(batch)[batch.kept]])
                for batch, b in self.batches([name])
            ]
            self._stream.require_events()
            b, values, inside = np.hstack(columns, dtype=np.float32)
            barely = values <= np.quantile(values, _NEGLIGIBLE, method="lower")
            if inside[barely].mean() > _NEGLIGIBLE:
                start = float(np.quantile(b[barely & (inside > 0)], _NEGLIGIBLE))
                why = f"its trigger {name} >= {least:g} loses events that the classes hold"
                reach = min(reach, self._cut_at(start, why))
        return reach

    def _cut_at(self, b: float, reason: str) -> float:
        self._cuts.append(f"{self.label} is used only up to b = {b:.1f} fm, since {reason}.")
        return b


def _trigger_of(run: Run) -> dict[str, float]:
    """The least value of each column with which an event was recorded."""
    return dict((run.settings.get("acceptance") or {}).get("trigger") or {})


def shuffled_order(*keys: Array) -> Array:
    """As `np.lexsort`, with ties in an order that is random, and always the same."""
    order = np.random.default_rng(0).permutation(len(keys[0]))
    for key in keys:
        order = order[np.argsort(key[order], kind="stable")]
    return order
