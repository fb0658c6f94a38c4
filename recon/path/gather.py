"""The steps that need to see a whole table: finding its repeated events, and its unstated marks."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from statistics import mode
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.names import listed, listing
from impaqmd.files.table import Table
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Contents
from impaqmd.recon.path.marks import MOST_MARKED, as_statements, extremes, plain_marks, stated_marks
from impaqmd.recon.path.repeats import RepeatFinder
from impaqmd.recon.path.steps import LEFT_OUT, Batch, EventStream, Steps, column_of
from impaqmd.recon.path.units import twins_among
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.read.reader import open_data

OWN_OBSERVABLES = ("multiplicity", "pt_total")  # The default for our own tables.
_SAMPLED = 50_000  # At least this many events show a column's range and its marks.


def read(
    data: Any,
    *,
    observables: str | Sequence[str] | None = None,
    truth: str | None = None,
    contents: Contents | None = None,
    events: float | None = None,
    correct_for: str | Sequence[str] | None = None,
    **step_options: Any,
) -> Events | Histogram:
    """A list of events, or a histogram. The options are those of `reconstruct`."""
    names, conditions = listed(observables or ()), listed(correct_for or ())
    steps = Steps(**step_options)
    table = open_data(data, names, truth, weights=steps.weights, contents=contents, events=events)
    if isinstance(table, Table):
        return gather(table, steps, names, truth=truth, conditions=conditions)
    if conditions:
        raise InputError("the data are a histogram, and --correct-for needs a list of events")
    steps.refuse_for_histogram()
    return replace(table, marks=steps.marks or (), twins=twins_among(table.names))


def gather(
    table: Table,
    steps: Steps,
    observables: Sequence[str],
    *,
    truth: str | None = None,
    conditions: Sequence[str] = (),
    widths: Sequence[int] | None = None,
) -> Events:
    """The events that the steps keep, each once and in memory, for a fit."""
    others = [steps.find(table, name) for name in (*conditions, truth) if name]
    weights = steps.weights and column_of(table, steps.weights, steps)
    observables = observables or _default_observables(table, besides=[*others, weights])
    stream = EventStream(table, steps, observables, also=others, widths=widths)
    columns, inputs = [stream.sources[x] for x in observables], stream.inputs(observables)
    if table.run.is_ours and "b" in inputs:
        raise InputError("b is the true impact parameter, not an observable: give it as --truth")
    if len(set(named := [*columns, *others, weights])) < len(named):
        raise InputError(f"column {mode(named)!r} is named twice: give each column one role")
    if truth and others[-1] in inputs:
        raise InputError(f"{truth} is the true impact parameter: define no observable by it")

    unstated = _find_marks_of_inputs(stream)
    repeats, held, stop = RepeatFinder(stream), dict[str, Any](), 0
    reserved = 0 if stream.selection else table.rows or 0  # Rows. A selection may keep few.
    for batch in stream.whole_pass():
        repeats.add(batch)
        pieces = {"values": batch.observables[batch.at]}
        if stream.weights:
            pieces["weights"] = batch.weight[batch.at]
        if truth:
            pieces["truth"] = true_b(table, batch, others[-1])
        if conditions:
            by_column = [table.numbers(batch.rows, x, batch.at) for x in others[: len(conditions)]]
            pieces["conditions"] = np.array(by_column, float).T
        start, stop = stop, stop + len(pieces["values"])
        for name, piece in pieces.items():  # Growing in place never holds the table twice.
            if name not in held:
                held[name] = np.empty((reserved, *piece.shape[1:]), piece.dtype)
            if stop > reserved:
                held[name].resize((stop, *piece.shape[1:]), refcheck=False)
            held[name][start:stop] = piece
    share = stream.count["marked"] / (stop + stream.count["marked"])
    if unstated and share > MOST_MARKED:
        raise InputError(
            f"{unstated[0]} lies far from all other values, and {share:.1%} of the events have no "
            f"{listing(observables)}: add --marks {unstated[0]} if it marks values lost at random"
        )
    events = Events(
        names=tuple(columns if table.run.is_ours else observables),
        units=tuple(stream.units[name] for name in observables),
        run=table.run,
        notes=stream.notes,
        marks=stream.steps.marks or (),
        twins=stream.steps.twins,
        defined=list(stream.defined),
        missed=stream.count["missed"],
        runs=repeats.numbers("run"),
        run_column=repeats.identifiers.get("run"),
        **{name: array[:stop] for name, array in held.items()},
    )
    if (rows := repeats.distinct()) is None:
        return events
    return events.only(rows, LEFT_OUT["repeated"].format(stop - len(rows)))


def _default_observables(table: Table, besides: Collection[str | None]) -> Sequence[str]:
    if table.run.is_ours and set(OWN_OBSERVABLES) <= set(table.names):
        return OWN_OBSERVABLES
    if len(names := [x for x in table.names if x not in besides]) == 1 or table.all_observables:
        return names
    raise InputError(f"{table.label} has the columns {listing(names)}: choose with --observables")


def survey(stream: EventStream) -> dict[str, Array]:
    """Read a stream once, so that its later passes leave out all marks and repeated events.

    It returns an even sample of each of the stream's `columns`, with NaN for no value.
    """
    _find_marks_of_inputs(stream)
    return _survey(stream)


def _survey(stream: EventStream) -> dict[str, Array]:
    table, steps, names = stream.table, stream.steps, [*stream.observables, *stream.columns]
    repeats, columns = RepeatFinder(stream), [stream.sources[name] for name in names]
    if not (repeats.is_needed or stream.columns or set(columns) - set(table.run.units)):
        return {}  # There is nothing to find in our own events.
    sample, stride, ends = np.empty((len(names), 0)), 1, [np.empty(0)] * len(names)
    for batch in stream.whole_pass():
        repeats.add(batch)
        stored = [table.numbers(batch.rows, name, batch.at, finite=False) for name in columns]
        ends = [np.union1d(old, extremes(x)) for old, x in zip(ends, stored, strict=True)]
        sample = np.hstack([sample, [values[::stride] for values in stored]])
        while sample.shape[1] > 2 * _SAMPLED:
            sample, stride = sample[:, ::2], 2 * stride

    computed = [x for x, y in stream.defined.items() if not isinstance(y.expression.term, str)]
    stream.repeated, statements = repeats.repeated(), list(steps.marks or ())
    for name, column, values, outliers in zip(names, columns, sample, ends, strict=True):
        marks = stated_marks(steps.marks, name, steps.twins)
        is_ours = set(stream.inputs([name])) <= set(table.run.units)  # Those have no marks.
        if not is_ours and marks != [] and column not in computed:
            looked_at = np.append(values, outliers)
            new = plain_marks(looked_at[~np.isin(looked_at, marks or ())], name)
            statements, marks = statements + as_statements(name, new), (marks or []) + new
        values[np.isin(values, marks or ())] = np.nan
        values *= stream.factors[name]
    stream.steps = replace(steps, marks=list(dict.fromkeys(statements)))
    return dict(zip(stream.columns, sample[len(stream.observables) :], strict=True))


def _find_marks_of_inputs(stream: EventStream) -> list[str]:
    """Arithmetic would hide a mark, so definitions' inputs are searched. It gives the new marks."""
    table, steps, names = stream.table, stream.steps, dict[str, None]()
    for _, _, expression in stream.defined.values():
        if not isinstance(expression.term, str):
            names |= dict.fromkeys(x for x in expression.names if x not in expression.word_names)
    foreign = [x for x in names if not set(stream.inputs([x])) <= set(table.run.units)]
    if not foreign:
        return []
    _survey(inputs := EventStream(table, replace(steps, repeats="keep"), columns=foreign))
    stream.steps = replace(steps, marks=inputs.steps.marks)
    return [mark for mark in inputs.steps.marks or () if mark not in (steps.marks or ())]


def true_b(table: Table, batch: Batch, column: str) -> Array:
    b = table.numbers(batch.rows, column, batch.at).astype(float)
    if b.min(initial=0) < 0:
        raise InputError(f"{table.label}: column {column!r} is negative, and no b can be")
    return b
