"""Data and simulations, class by class."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.columns import EventSource
from impaqmd.files.names import matches, plain
from impaqmd.files.output import PathLike
from impaqmd.recon.analysis.compared import Compared
from impaqmd.recon.analysis.folding import fold_simulation
from impaqmd.recon.analysis.measurement import Measurement, check_output, usable_result
from impaqmd.recon.analysis.simulation import Simulation, column_names, each_simulation
from impaqmd.recon.analysis.tally import Tally
from impaqmd.recon.base.options import Contents
from impaqmd.recon.result.findings import Findings

_NO_OBSERVABLE = r"[fi]?(event|evt|run|entry|index)(id|no|nr|num|number)?|(event|evt)?weights?|\d+"
_OTHER_SHARE = 0.2
"""A class whose share of the data is off by more than this does not have its b. By hand."""


def compare(
    result: Any,
    data: Any,
    simulations: Any,
    *,
    columns: str | Sequence[str] | None = None,
    truth: str = "b",
    select: str | None = None,
    weights: str | None = None,
    contents: Contents | None = None,
    unchecked: bool = False,
    output: PathLike | None = None,
    overwrite: bool = False,
) -> Compared:
    """Compare data with simulations in each centrality class, and say whether they agree.

    A simulation is given each class's distribution of b. It also gets the bias of the class's
    selection: at each b, its events are shared among the classes by the rank of their observables.

    Args:
        result: The result of `reconstruct`, or its folder.
        data: Events with the result's observables, as a path, ``FILE:TREE``, a list of them or a
            DataFrame; or a histogram.
        simulations: Tables of events with known b and the result's observables, seen through the
            same detector: one, a list, or a dict by their labels. Any distribution of b will do.
        columns: What to compare. ``NAME=OTHER`` says that simulations call the column ``OTHER``.
            Default: every column of numbers that all have, or a histogram's observables.
        truth: The simulations' column of b [fm].
        select: A condition that events of the data must meet. Default: that of the result.
        weights: The data's column of weights, or "none". Default: that of the result.
        contents: What the data's rows or bins hold, where the file does not settle it.
        unchecked: Go on although the data are unlike those of the result.
        output: A folder for the tables, the figures and the report.
        overwrite: Replace an existing output.

    >>> random = np.random.default_rng(0)
    >>> def events(knee):
    ...     b = 12 * np.sqrt(random.random(20_000))
    ...     return {"b": b, "n": random.poisson(knee * np.exp(-b**2 / 48))}
    >>> data = events(200)
    >>> result = impaqmd.reconstruct(data, observables="n", complete=True, b_max=12, blur=0)
    >>> found = impaqmd.compare(result, data, {"right": events(200), "wrong": events(220)})
    >>> found.agrees
    {'right': True, 'wrong': False}
    """
    found, names = usable_result(result), column_names(columns or ())
    measured = Measurement(found, data, select, weights, contents, unchecked)
    tables = each_simulation(simulations, truth)
    models = [Simulation(found, table, label, truth, names) for label, table in tables.items()]
    if not models:
        raise InputError("give at least one simulation")
    check_output(output, "compared.csv", overwrite, result, [measured.data, *tables.values()])
    source = measured.source
    measured.choose(list(names or (source and _shared(source, models, truth)) or found.observables))
    chosen, edges = measured.columns, measured.edges
    matched = {
        x.label: fold_simulation(found, x, chosen, edges, binned=source is None) for x in models
    }
    tally, counts = Tally(len(chosen), len(found.classes), edges), Tally(1, len(found.classes))
    for part in measured.parts():
        tally.add(part.labels, part.values, part.weights, part.variances)
        counts.add(part.labels, part.weights[None], part.weights, part.variances)
    notes = [note for x in models for note in (*x.notes, *matched[x.label].notes)]
    compared = Compared(
        units=dict(zip(chosen, measured.units, strict=True)),
        data=tally,
        simulations=matched,
        result=found,
        notes=[*measured.notes, *notes, *_other_shares(found, counts)],
    )
    if output is not None:
        compared.save(output, overwrite=overwrite)
    return compared


def _shared(source: EventSource, models: Sequence[Simulation], truth: str) -> list[str]:
    """The columns of numbers that all tables have, less b and those that only label events."""
    found = []
    for name in source.names:
        labels = matches(truth, [name]) or re.fullmatch(_NO_OBSERVABLE, plain(name))
        with suppress(InputError, StopIteration):
            if not labels and all(model.find(name) for model in models):
                source.numbers(next(source.batches([name])), name, finite=False)
                found.append(name)
    return found


def _other_shares(result: Findings, counts: Tally) -> list[str]:
    """A warning, if the data fill the classes otherwise than those of the fit did."""
    ours, theirs = (
        counts.weight[0],
        np.array([x.fraction / (1 - x.pile_up) for x in result.classes]),
    )
    ours, theirs = ours / ours.sum(), theirs / theirs.sum()
    off = np.abs(ours / theirs - 1) - 4 / np.sqrt(theirs * counts.events.sum())
    if off[k := off.argmax()] < _OTHER_SHARE:
        return []
    return [
        f"Class {k} holds {ours[k]:.1%} of these data, and {theirs[k]:.1%} of those of the result. "
        "If they were selected within the classes too, they do not have the classes' b."
    ]
