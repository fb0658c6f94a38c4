"""The mean of measured columns against the true impact parameter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from impaqmd.files.output import PathLike
from impaqmd.recon.analysis import unfolding
from impaqmd.recon.analysis.measurement import Measurement, check_output, usable_result
from impaqmd.recon.analysis.simulation import Simulation, column_names, each_simulation
from impaqmd.recon.analysis.tally import Tally
from impaqmd.recon.analysis.unfolded import Profile, Unfolded
from impaqmd.recon.base.options import Contents

_BIN = 0.5
"""A simulation is averaged over bins of b of this width [fm]."""


def unfold(
    result: Any,
    data: Any,
    *,
    columns: str | Sequence[str],
    simulations: Any = (),
    response: Any = None,
    truth: str = "b",
    select: str | None = None,
    weights: str | None = None,
    contents: Contents | None = None,
    unchecked: bool = False,
    output: PathLike | None = None,
    overwrite: bool = False,
) -> Unfolded:
    """Find the mean of measured columns against the true b [fm], with a 95% band.

    A curve is the mean over the events that pass the result's threshold, and simulations get the
    same threshold. It ends where half of the collisions do not pass.

    Args:
        result: The result of `reconstruct`, or its folder.
        data: Events with the result's observables and the `columns`, as a path, ``FILE:TREE``, a
            list of them or a DataFrame; or a histogram with those axes.
        columns: What to unfold. ``NAME=OTHER`` says that simulations call the column ``OTHER``.
        simulations: Tables of events with known b, to be drawn over the curves: one, a list, or
            a dict by their labels.
        response: A simulation through the same detector. It gives the correlation of each column
            with b at fixed observables, which data cannot show, and so narrows the band.
        truth: The simulations' column of b [fm].
        select: A condition that events of the data must meet. Default: that of the result.
        weights: The data's column of weights, or "none". Default: that of the result.
        contents: What the data's rows or bins hold, where the file does not settle it.
        unchecked: Go on although the data are unlike those of the result.
        output: A folder for the tables, the figure and the report.
        overwrite: Replace an existing output.

    >>> random = np.random.default_rng(0)
    >>> b = 12 * np.sqrt(random.random(20_000))
    >>> events = {"n": random.poisson(200 * np.exp(-b**2 / 48)), "z": random.normal(5 * b, 4)}
    >>> result = impaqmd.reconstruct(events, observables="n", complete=True, b_max=12)
    >>> curve = impaqmd.unfold(result, events, columns="z").curves["z"]
    >>> round(np.interp(6, curve.b, curve.mean))
    30
    """
    found, names = usable_result(result), column_names(columns)
    measured = Measurement(found, data, select, weights, contents, unchecked)
    tables = each_simulation(simulations, truth)
    models = [Simulation(found, table, label, truth, names) for label, table in tables.items()]
    guides = [] if response is None else [Simulation(found, response, "The response", truth, names)]
    check_output(
        output, "unfolded.csv", overwrite, result, [measured.data, *tables.values(), response]
    )
    measured.choose(list(names))
    profiles = {model.label: _profiles(model, measured.columns, found.b[-1]) for model in models}
    slices = unfolding.sliced(found, measured)
    rho = unfolding.response(found, slices, guides[0], measured.columns) if guides else None
    unfolded = Unfolded(
        curves=dict(zip(measured.columns, unfolding.curves(found, slices, rho), strict=True)),
        simulations=profiles,
        units=dict(zip(measured.columns, measured.units, strict=True)),
        response=guides[0].source.label if guides else None,
        result=found,
        notes=[*measured.notes, *(note for x in (*models, *guides) for note in x.notes)],
    )
    if output is not None:
        unfolded.save(output, overwrite=overwrite)
    return unfolded


def _profiles(simulation: Simulation, columns: list[str], end: float) -> dict[str, Profile]:
    """Each column's mean in those bins of b, up to `end`, whose events can give an error."""
    size = int(end / _BIN) + 1
    tally = Tally(1 + len(columns), size)
    for _, b, values in simulation.batches(columns):
        group = (b.clip(max=end) / _BIN).astype(int)
        tally.add(group, np.vstack([b, values]), 1.0 * (b <= end))
    rows = zip(columns, tally.events[1:] >= 10, tally.mean[1:], tally.error[1:], strict=True)
    return {name: Profile(tally.mean[0, at], mean[at], error[at]) for name, at, mean, error in rows}
