"""A simulation with known b that takes the steps of the data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from impaqmd.errors import InputError
from impaqmd.expressions import NONE, Expression, all_of, conditions_of
from impaqmd.files.names import columns_for, listing
from impaqmd.files.run import FOREIGN, Run
from impaqmd.files.table import Table
from impaqmd.recon.analysis.means import Column, Part
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.path.gather import survey, true_b
from impaqmd.recon.path.steps import Batch, EventStream, Steps, column_of
from impaqmd.recon.result.result import Result

_NEGLIGIBLE = 0.02  # The share of the events at one b that may be lost, or be misses. By hand.


@dataclass(eq=False)
class Simulation:
    """The events of a table that are like the data: selected, and within the range of the classes.

    An event that fails a condition of the `subset` keeps its place among the others, and has no
    value in any column.
    """

    result: Result | None  # A trained model may be calibrated to none.
    table: Table
    label: str
    steps: Steps  # Those that the data have taken. One that the table cannot take gets a note.
    truth: str
    columns: Sequence[Column] = ()  # Those that will be asked for, by the data's names.
    subset: Sequence[Expression] = ()  # The conditions that are to hold only within the classes.
    weights: str | None = None  # A column, or "none". Default: the data's, or any that is named so.

    def __post_init__(self) -> None:
        result, table, steps = self.result, self.table, self.steps
        self.truth = column_of(table, self.truth, steps) or table.find(self.truth)
        self.remarks = notes = list[str]()
        self.require([column.name for column in self.columns])
        for name, _, edges, _ in (x for x in self.columns if x.is_histogram):
            if not np.array_equal(edges, table.run.edges.get(steps.find(table, name), ())):
                raise InputError(f"{self.label} has other bins for {name} than the data have")
        of_data = Run.from_metadata(result.seen.origin) if result and result.seen else FOREIGN
        if difference := of_data.other_conditions(table.run, physics=False):
            notes.append(f"It is not like the data: {difference}.")
        elif result and table.run.detector == [] and of_data.detector is None:
            notes.append("It went through no detector, and measured data did.")

        wanted = result.observables if result else ()
        absent = steps.lacking(table, wanted)
        if result and wanted[0] in absent and result.normalisation.threshold is not None:
            notes.append(f"The threshold is not applied: there is no {absent[0]}.")
        observables = [name for name in wanted if name not in absent]
        absent = steps.lacking(table, steps.correction.columns) + absent if steps.correction else []
        if absent:
            notes.append(f"It is not corrected: there is no {listing(absent)}.")
            steps = replace(steps, correction=None)
        self.subset = [x for x in self.subset if not steps.lacking(table, x.names)]
        conditions = conditions_of(steps.select) + conditions_of(steps.select_if_present)
        select = all_of(x for x in conditions if x.text not in {y.text for y in self.subset})
        weights = self.weights or self._own_weights()
        steps = replace(steps, select=None, select_if_present=select, weights=weights)

        numbers = [column.name for column in self.columns if not column.is_histogram]
        self.stream = stream = EventStream(table, steps, observables, numbers)
        if stream.weights:
            notes.append(f"It is weighted by its column {weights}.")
        if observables or numbers:
            marked = {name: x for name, x in survey(stream).items() if stream.steps.marks_of(name)}
            notes += missing_value_notes(stream.steps, marked, "its events")
        # Up to this b [fm], it holds the same kind of events as the data.
        self.reach, why = min([(np.inf, ""), *self._limits_of_b(of_data)])
        self._why_short = f"It is used only up to b = {self.reach:.1f} fm: {why}." if why else ""

    @property
    def notes(self) -> list[str]:
        """What the user should know, once it has been read."""
        notes = [*self.remarks, self._why_short, *self.stream.notes]
        return [f"{self.label}: {note}" for note in notes if note]

    def refusal(self, cause: object) -> InputError:
        """An error that also says why its range of b was cut short, if it was."""
        return InputError(f"{self.label}: {cause}. {self._why_short}".rstrip(". "))

    def require(self, names: Sequence[str]) -> None:
        if absent := self.steps.lacking(self.table, names):
            raise InputError(
                f"{self.table.label} has no column for {absent[0]!r}: it has "
                f"{listing(self.table.names)}; define it with observe, or name it with "
                f"--columns {absent[0]}=ITS_NAME"
            )

    def batches(
        self, numbers: Sequence[str] = (), also: Sequence[str] = (), keep: Sequence[str] = ()
    ) -> Iterator[tuple[Batch, Array]]:
        """Every batch, with the b of the rows that it keeps."""
        self.stream = replace(self.stream, columns=numbers, also=[self.truth, *also], keep=keep)
        for batch in self.stream.whole_pass(f"Reading {self.label}"):
            yield batch, true_b(self.table, batch, self.truth)

    def parts(self, columns: Sequence[Column] = ()) -> Iterator[tuple[slice, Part]]:
        """The events that are used, in these `columns`. Each part comes with its place in all."""
        stop, numbers = 0, [column.name for column in columns if not column.is_histogram]
        also = [x.name for x in columns] + [name for x in self.subset for name in x.names]
        for batch, b in self.batches(numbers, also):
            used = self._inside(batch) & (b < self.reach) & (batch.weight[batch.at] > 0)
            rows = np.flatnonzero(batch.kept)[used]
            part = part_of(columns, self.stream, batch, rows, b[used])
            for condition in self.subset if columns else ():
                fails = ~self.stream.meets(condition, batch.rows)[rows]
                for column in part.columns:
                    column[fails] = np.nan
            if len(rows):
                yield slice(stop, stop := stop + len(rows)), part
        if not stop:
            raise self.refusal("it has no events within the range of the classes")

    def scored(self, score: Callable[[Part], Array]) -> Array:
        """The b, the weight and the `score` of every event that is used."""
        return np.hstack([np.array([x.b, x.weights, score(x)], "f4") for _, x in self.parts()])

    def _inside(self, batch: Batch) -> Array:
        """Which of the kept rows lie between the result's threshold and its upper limit."""
        if not self.result or self.result.observables[0] not in self.stream.observables:
            return batch.kept[batch.at]
        return self.result.usable_classifier().inside(batch.observables[batch.at, 0])

    def _own_weights(self) -> str:
        if self.table.run.reweighted:
            return NONE  # They only change its distribution of b, which is set anew.
        same = column_of(self.table, self.steps.weights or NONE, self.steps)
        weights = [same] if same else columns_for("weight", self.table.names) or [NONE]
        if len(weights) > 1:
            raise InputError(f"{self.label} has weights in {listing(weights)}: keep only one")
        return weights[0]

    def _limits_of_b(self, of_data: Run) -> Iterator[tuple[float, str]]:
        """Each b beyond which it has other events than the data have, with the reason."""
        if (result := self.result) is None:
            return
        run, rule = self.table.run, result.usable_classifier()
        if run.geometry and not run.trials and not columns_for("reacted", self.table.names):
            reacting = result.geometry.prior[1:] / result.b[1:]
            fading = float(result.b[1:][reacting >= (1 - _NEGLIGIBLE) * reacting[0]][-1])
            if fading < (run.geometry.b_max or np.inf):
                yield fading, "it has no column reacted to tell the misses, so simulate it again"

        trigger, own = ((x.settings.get("acceptance") or {}).get("trigger") for x in (run, of_data))
        if not trigger or trigger == own or run.rows == run.generated:
            return
        first = column_of(self.table, result.observables[0], self.steps)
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


def part_of(
    columns: Sequence[Column], stream: EventStream, batch: Batch, rows: Array, b: Array
) -> Part:
    """These `rows` of a batch. A column has a number for each, or a histogram's counts."""
    values = [
        stream.table.matrix(batch.rows, {stream.sources[x.name]: x.rows}, rows)
        if x.is_histogram
        else batch.columns[x.name][rows].astype(float)
        for x in columns
    ]
    return Part(batch.start + rows, values, batch.weight[rows], batch.observables[rows], b)


def shuffled_order(*keys: Array) -> Array:
    """As `np.lexsort`, with ties in an order that is random, and always the same."""
    order = np.random.default_rng(0).permutation(len(keys[0]))
    return order[np.lexsort([key[order] for key in keys])]


def missing_value_notes(steps: Steps, samples: dict[str, Array], events: str) -> list[str]:
    """How often each column of a survey's `samples` has no value, among these `events`."""
    notes = []
    for name, column in samples.items():
        marks = "".join(f" or is {mark:.10g}" for mark in steps.marks_of(name))
        if (share := np.mean(~np.isfinite(column))) or marks:
            notes.append(f"{name} is missing{marks} in {share:.2%} of {events}: no mean has those.")
    return notes
