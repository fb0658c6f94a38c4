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

_NEGLIGIBLE = 0.02  # The share of the events at one b that may be lost, or be misses. By hand.


class SimulatedPart(NamedTuple):
    at: slice  # The place of these events among all that are used.
    b: Array
    weights: Array
    values: Array  # Shape (columns, events). A missing value is NaN.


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
    return dict(zip(labels, map(open_events, tables), strict=True))


class Simulation:
    """The events of a table that are like the data: selected, and within the range of the classes.

    Args:
        steps: Those that the data have taken. One that the table cannot take gets a note.
        columns: Those that will be asked for, by the data's names.
        subset: Those of the steps' conditions that are to hold only within the classes. An event
            that fails them keeps its place among the others, and has no value in any column.
        weights: Its column of weights, or "none". Default: the data's, or any that is named so.
    """

    def __init__(
        self,
        result: Result,
        table: Table,
        label: str,
        steps: Steps,
        truth: str,
        columns: Sequence[str] = (),
        subset: Sequence[Expression] = (),
        weights: str | None = None,
    ) -> None:
        assert result.seen is not None
        self.label, self.table, self.columns = label, table, columns
        self._result, self._truth, self._steps = result, table.find(truth), steps
        self._require(columns)
        of_data, self._notes = Run.from_metadata(result.seen.origin), []
        if difference := of_data.other_conditions(table.run, physics=False):
            self._notes.append(f"It is not like the data: {difference}.")
        elif table.run.detector == [] and of_data.detector is None:
            self._notes.append("It went through no detector, and measured data did.")

        observables = [name for name in result.observables if not self._lacking([name])]
        self._has_first = result.observables[0] in observables
        if not self._has_first and result.normalisation.threshold is not None:
            self._notes.append(
                f"The threshold is not applied: there is no {result.observables[0]}."
            )
        correction = steps.correction
        if correction and (lacking := self._lacking([*correction.columns, *result.observables])):
            self._notes.append(f"It is not corrected: there is no {listing(lacking)}.")
            steps = replace(steps, correction=None)
        self._subset = [condition for condition in subset if not self._lacking(condition.names)]
        conditions = conditions_of(steps.select) + conditions_of(steps.select_if_present)
        select = all_of(x for x in conditions if x.text not in {y.text for y in self._subset})
        weights = weights or self._own_weights()
        steps = replace(steps, select=None, select_if_present=select, weights=weights)

        self._stream = stream = EventStream(table, steps, observables, columns)
        if stream.weights:
            self._notes.append(f"It is weighted by its column {weights}.")
        if observables or columns:
            samples = survey(stream)
            self._notes += missing_value_notes(stream.steps, samples, "its events")
        # Up to this b [fm], it holds the same kind of events as the data.
        self.reach, self._why_short = min([(np.inf, ""), *self._limits_of_b(of_data)])
        if self._why_short:
            self._why_short = f"It is used only up to b = {self.reach:.1f} fm: {self._why_short}."

    @property
    def notes(self) -> list[str]:
        """What the user should know, once it has been read."""
        notes = [*self._notes, self._why_short, *self._stream.notes]
        return [f"{self.label}: {note}" for note in notes if note]

    def refusal(self, cause: object) -> InputError:
        """An error that also says why its range of b was cut short, if it was."""
        return InputError(f"{self.label}: {cause}. {self._why_short}".rstrip(". "))

    def batches(self, columns: Sequence[str] = (), **more: Any) -> Iterator[tuple[Batch, Array]]:
        """Every batch, with the b of the rows that it keeps. `more` goes to the `EventStream`."""
        old = self._stream
        more["also"] = [self._truth, *(name for x in self._subset for name in x.names)]
        more["repeated"] = old.repeated
        self._stream = EventStream(self.table, old.steps, old.observables, columns, **more)
        with progress(f"Reading {self.label}", self.table.rows) as advance:
            for batch in self._stream:
                yield batch, true_b(self.table, batch, self._truth)
                advance(len(batch.rows))
        self._stream.require_events()

    def parts(self, columns: Sequence[str] | None = None) -> Iterator[SimulatedPart]:
        """The events that are used, always in one order: with its own columns, or with others."""
        stop = 0
        for batch, b in self.batches(columns or self.columns):
            used = self._inside(batch) & (b < self.reach) & (batch.weight[batch.at] > 0)
            rows = np.flatnonzero(batch.kept)[used]
            values = np.array([column.take(rows) for column in batch.columns.values()], float)
            for condition in () if columns else self._subset:
                values[:, ~self._stream.meets(condition, batch.rows)[rows]] = np.nan
            start, stop = stop, stop + len(rows)
            yield SimulatedPart(slice(start, stop), b[used], batch.weight[rows], values)
        if not stop:
            raise self.refusal("it has no events within the range of the classes")

    def scored(self, score: Callable[[Array], Array]) -> Array:
        """Each event's b, its weight, and the `score` of its observables (events, observables)."""
        self._require(self._result.observables)
        parts = (part for part in self.parts(self._result.observables) if len(part.b))
        return np.hstack([np.array([x.b, x.weights, score(x.values.T)], np.float32) for x in parts])

    def _lacking(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if not column_of(self.table, name, self._steps)]

    def _require(self, names: Sequence[str]) -> None:
        if lacking := self._lacking(names):
            raise InputError(
                f"{self.table.label} has no column for {lacking[0]!r}: it has "
                f"{listing(self.table.names)}; name it with --columns {lacking[0]}=ITS_NAME"
            )

    def _inside(self, batch: Batch) -> Array:
        """Which of the kept rows lie between the result's threshold and its upper limit."""
        if not self._has_first:
            return batch.kept[batch.at]
        return self._result.usable_classifier().inside(batch.observables[batch.at, 0])

    def _own_weights(self) -> str:
        if self.table.run.reweighted:
            return NONE  # They only change its distribution of b, which is set anew.
        same = column_of(self.table, self._steps.weights or NONE, self._steps)
        weights = [same] if same else columns_for("weight", self.table.names) or [NONE]
        if len(weights) > 1:
            raise InputError(f"{self.label} has weights in {listing(weights)}: keep only one")
        return weights[0]

    def _limits_of_b(self, of_data: Run) -> Iterator[tuple[float, str]]:
        """Each b beyond which it has other events than the data have, with the reason."""
        run, result, rule = self.table.run, self._result, self._result.usable_classifier()
        if run.geometry and not run.trials and not columns_for("reacted", self.table.names):
            reacting = result.geometry.prior[1:] / result.b[1:]
            fading = float(result.b[1:][reacting >= (1 - _NEGLIGIBLE) * reacting[0]][-1])
            if fading < (run.geometry.b_max or np.inf):
                yield fading, "it has no column reacted to tell the misses, so simulate it again"

        trigger, own = ((x.settings.get("acceptance") or {}).get("trigger") for x in (run, of_data))
        if not trigger or trigger == own or run.rows == run.generated:
            return
        first = column_of(self.table, result.observables[0], self._steps)
        for name, least in trigger.items():
            covered = name == first and not rule.rising and (rule.threshold or 0) > least - 1
            if covered or name not in self.table.names:
                continue
            # Where events that barely fired the trigger enter the classes, others were lost.
            pieces = [[b, x.columns[name][x.at], self._inside(x)] for x, b in self.batches([name])]
            b, values, inside = np.hstack(pieces)
            barely = values <= np.quantile(values, _NEGLIGIBLE, method="lower")
            if inside[barely].mean() > _NEGLIGIBLE:
                start = float(np.quantile(b[barely & (inside > 0)], _NEGLIGIBLE))
                yield start, f"its trigger {name} >= {least:g} loses events that the classes hold"


def shuffled_order(*keys: Array) -> Array:
    """As `np.lexsort`, with ties in an order that is random, and always the same."""
    order = np.random.default_rng(0).permutation(len(keys[0]))
    for key in keys:
        order = order[np.argsort(key[order], kind="stable")]
    return order
