"""The reconstruction from end to end: spectrum > kernel fit > classes > P(b | class)."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from impaqmd.checks import build
from impaqmd.errors import FitError, InputError
from impaqmd.progress import progress
from impaqmd.recon.base.options import Options
from impaqmd.recon.base.provenance import provenance_of
from impaqmd.recon.classes.bands import not_given
from impaqmd.recon.correct.drift import correct_drift
from impaqmd.recon.fit.paper import check_options
from impaqmd.recon.fit.verdict import CONVERGED
from impaqmd.recon.glauber.fit.anchor import anchoring
from impaqmd.recon.glauber.model.record import system_of
from impaqmd.recon.glauber.model.samples import Samples, samples_of
from impaqmd.recon.methods.bayesian import bayesian_outcome
from impaqmd.recon.methods.outcome import Outcome
from impaqmd.recon.methods.prepare import FEWEST_EVENTS, anchored, window_of
from impaqmd.recon.path.markers import without_markers
from impaqmd.recon.quality.direction import directions
from impaqmd.recon.quality.stability import each_once
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.read.reader import read
from impaqmd.recon.result.conventional import conventional
from impaqmd.recon.result.fitted import of_sample, ranking_of
from impaqmd.recon.result.result import RejectedFit, Result
from impaqmd.recon.spectrum.normalisation import (
    check_fittable,
    check_minimum_bias,
    check_scale,
    fitted_normalisation,
)
from impaqmd.recon.spectrum.window import Window
from impaqmd.signature import with_fields


@with_fields(Options)
def reconstruct(data: Any, **options: Any) -> Result:
    """Centrality classes and their distributions of b, from measured observables alone.

    Args:
        data: A path, `FILE:OBJECT` or a list of them; a DataFrame or arrays; a histogram.

    Raises:
        InputError: The data or the options cannot be used.
        FitError: The spectrum does not fix the result. If a fit was made, the error is a
            `RejectedFit`, whose `result` can be plotted and saved.

    >>> n = np.random.default_rng(0).poisson(200 * np.exp(-3 * np.linspace(0, 1, 20_000)))
    >>> result = impaqmd.reconstruct({"n": n}, threshold=45, anchor=0.5, sigma=4500, cuts=[100])
    >>> [round(item.b_mean) for item in result.classes]
    [4, 7]
    """
    settings = build(Options, options, "option")
    {"best": check_scale, "paper": check_options, "glauber": check_fittable}[settings.method](
        settings
    )
    data = list(data) if isinstance(data, Iterator) else data
    measured = read(
        data,
        observables=settings.observables,
        truth=settings.truth,
        weights=settings.weights,
        select=settings.select,
        contents=settings.contents,
        events=settings.events,
        correct_for=settings.correct_for,
    )
    values = measured.values if isinstance(measured, Events) else measured.contents
    provenance = provenance_of(data, values, _given(settings))
    del values  # They would hold memory if rows are left out.
    measured = _sound(measured, settings)
    # The matrices are small: threads would cost more than they gain.
    with threadpool_limits(1):
        try:
            result = replace(_reconstruct(measured, settings), provenance=provenance)
        except np.linalg.LinAlgError:
            raise FitError(
                "the fit found no fluctuations at some b: leave out any observable that has one "
                "value in most events"
            ) from None
    if result.status != CONVERGED:
        raise RejectedFit(result)
    return result


def _given(options: Options) -> dict[str, Any]:
    return {k: v for k, v in asdict(options).items() if v is not None and v is not False}


def _sound(data: Events | Histogram, options: Options) -> Events | Histogram:
    """The data less their repeated rows and marked values."""
    own = data.metadata if (data.metadata or {}).get("geometry") else None
    if isinstance(data, Events) and len(data.values) >= FEWEST_EVENTS:
        if data.truth is not None and np.ptp(data.truth) == 0 and not own:
            raise InputError(f"--truth {options.truth} is the same in every event: leave it out")
        if not own or own["rows"] != len(data.values):
            data = each_once(data)
        data = replace(data, numbers=None)  # They would hold memory to the end.
    return data if own else without_markers(data, options, directions(data, options)[0])


def _reconstruct(measured: Events | Histogram, options: Options) -> Result:
    system, notes = system_of(options, measured.metadata)
    if options.method == "glauber" and len(measured.names) > 1:
        notes.append(
            f"A Glauber fit takes one observable, and so only {measured.names[0]} is used."
        )
        while len(measured.names) > 1:
            measured = measured.without(1)
    data, steady = measured, None
    if options.correct_for and isinstance(data, Events) and len(data.values) >= FEWEST_EVENTS:
        rising = directions(data, options)[0]
        steady = correct_drift(data, options.correct_for, options.threshold, rising)
        data = steady.events
    window = window_of(data, options)
    samples = samples_of(system) if system else None
    with progress("Fitting", None, unit="fits") as advance:
        method = conventional_outcome if options.method == "glauber" else bayesian_outcome
        outcome = method(data, window, options, samples, advance)
    if outcome.misleading:
        return _reconstruct(*_without(outcome.misleading, measured, options))
    found = {name: x for name, x in vars(outcome).items() if name != "misleading"}
    found["notes"] = [*data.notes, *notes, *found["notes"]]
    sample, classes = window.sample, found["classes"]
    result = Result(
        method=options.method,
        observables=sample.names,
        units=[(data.metadata or {}).get("units", {}).get(name, "") for name in sample.names],
        rising=[name for name, axis in zip(sample.names, sample.axes, strict=True) if axis.rising],
        band={
            "included": list(classes[0].band_terms["b_mean"]) if classes else [],
            "not_given": not_given(found["normalisation"], options, sample.counted),
        },
        options=_given(options),
        seen=of_sample(sample, getattr(data, "metadata", None)),
        correction=steady.correction if steady else None,
        **found,
    )
    usable = result.status == CONVERGED
    return replace(result, ranking=ranking_of(result, sample, steady)) if usable else result


def conventional_outcome(  # OLD
    data: Events | Histogram,
    window: Window,
    options: Options,
    samples: Samples | None,
    advance: Callable[[int], object],
) -> Outcome:
    """The same from a Glauber fit."""
    assert samples is not None and options.threshold is not None
    check_minimum_bias(options, data)
    if window.sample.binned and not window.sample.axes[0].integer:
        # The anchor is to be that of the threshold itself, and not of the nearest edge.
        sample, old = window.sample.split([options.threshold])
        start = int(np.searchsorted(old, window.start))
        window = Window(sample, start, sample.bins_within(options.threshold), 1.0)
    found = anchoring(window, samples, advance)
    known = samples.modelled, found.preferred.anchor, found.error
    normalisation = fitted_normalisation(options, data.names[0], *known)
    window = anchored(window, normalisation, data, options)
    return Outcome(
        **conventional(data, window, normalisation, options, found, samples, _reconstruct)
    )


def _without(
    k: int, data: Events | Histogram, options: Options
) -> tuple[Events | Histogram, Options]:
    """The data and the options with observable k left out, and a note that says so."""
    note = (
        f"{data.names[k]} is left out: at fixed {data.names[0]} it is far from Gaussian, so the "
        "spectrum cannot tell how it goes with b."
    )
    rising, falling = (
        [name for name in names or () if data.index(name) != k]
        for names in (options.rising, options.falling)
    )
    rest = replace(data.without(k), notes=[*data.notes, note])
    return rest, replace(options, rising=rising, falling=falling)
