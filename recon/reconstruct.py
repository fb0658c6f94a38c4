"""The reconstruction from end to end: events > spectrum > fit > classes > P(b | class).

docs/methods/reconstruction.md explains the method, and `methods/bayesian.py` has step 6.
"""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from impaqmd.command import command
from impaqmd.errors import FitError, InputError
from impaqmd.recon.base.options import MOST_OBSERVABLES, ReconstructOptions
from impaqmd.recon.classes.bands import MisleadingObservable
from impaqmd.recon.correct.drift import correct_drift
from impaqmd.recon.glauber.model.nuclei import system_of
from impaqmd.recon.glauber.model.samples import Samples, samples_of
from impaqmd.recon.methods.bayesian import bayesian_result
from impaqmd.recon.methods.conventional import conventional_result
from impaqmd.recon.path.gather import read
from impaqmd.recon.path.marks import without_marks
from impaqmd.recon.path.steps import Steps
from impaqmd.recon.quality.direction import directions
from impaqmd.recon.quality.reference import reference_sample
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.result.percentiles import PercentileScale
from impaqmd.recon.result.record import Provenance, provenance_of
from impaqmd.recon.result.result import Result
from impaqmd.recon.spectrum.window import FEWEST_EVENTS, choose_window

_READING_OPTIONS = ("observables", "truth", "contents", "events", "correct_for")


@command(ReconstructOptions)
def reconstruct(options: ReconstructOptions) -> Result:
    """Centrality classes and their distributions of b, from measured observables alone.

    Raises:
        InputError: The data or the options cannot be used.
        FitError: The spectrum does not fix the result. If a fit was made, the error is a
            `RejectedFit`, whose `result` can be plotted, and is saved in any `output`.

    >>> n = np.random.default_rng(0).poisson(200 * np.exp(-3 * np.linspace(0, 1, 20_000)))
    >>> result = impaqmd.reconstruct({"n": n}, threshold=45, anchor=0.5, sigma=4500, cuts=[100])
    >>> [round(item.b_mean) for item in result.classes]
    [4, 7]
    """
    # 1. Read the events or the histogram, selected and weighted.
    reading = {name: getattr(options, name) for name in _READING_OPTIONS}
    data = read(options.data, **reading, **Steps.of(options).stored())
    values = data.values if isinstance(data, Events) else data.contents
    provenance = provenance_of(options.data, values, options.given())
    if len(data.names) > MOST_OBSERVABLES:
        raise InputError(f"choose at most {MOST_OBSERVABLES} of the columns with --observables")

    # 2. Leave out values that stand for no measurement. Our generator writes none.
    if data.run.geometry is None:
        if isinstance(data, Events) and data.truth is not None and np.ptp(data.truth) == 0:
            raise InputError(f"--truth {options.truth} is the same in every event: leave it out")
        rising = directions(data, options)[0]
        data = without_marks(data, threshold=options.threshold, upper=options.upper, rising=rising)

    # 3. If the nuclei are named, collide them in the Glauber model.
    system, notes = system_of(options, data.run)
    if system and system.is_small and options.method == "best":
        notes += ["With so light a nucleus, fluctuations hide the knee: the Glauber fit is used."]
        options = replace(options, method="glauber")
    if options.method == "glauber" and len(data.names) > 1:
        notes += [f"A Glauber fit takes one observable, and so only {data.names[0]} is used."]
        while len(data.names) > 1:
            data = data.without(1)
    samples = samples_of(system) if system else None
    data = replace(data, notes=[*data.notes, *notes])

    with threadpool_limits(1):  # The matrices are small: threads would cost more than they gain.
        return _fit_and_classify(data, options, samples, provenance)


def _fit_and_classify(
    measured: Events | Histogram,
    options: ReconstructOptions,
    samples: Samples | None,
    provenance: Provenance,
) -> Result:
    # 4. Correct the observables for drifts of the detector.
    rising, corrected = directions(measured, options), None
    conditions = options.correct_for
    if conditions and isinstance(measured, Events) and len(measured.values) >= FEWEST_EVENTS:
        corrected = correct_drift(measured, conditions, options.threshold, rising[0])
    data = corrected.events if corrected else measured

    # 5. Take their spectrum between the upper limit and the threshold.
    window = choose_window(data, rising, threshold=options.threshold, upper=options.upper)

    # 6. Fit it, sort the events into classes, and find each class's distribution of b.
    method = conventional_result if options.method == "glauber" else bayesian_result
    try:
        result = method(data, window, options, samples)
    except np.linalg.LinAlgError:
        raise FitError(
            "the fit found no fluctuations at some b: leave out any observable that has one value "
            "in most events"
        ) from None
    except MisleadingObservable as misleading:  # Start again without it.
        (k,) = misleading.args
        note = (
            f"{data.names[k]} is left out: at fixed {data.names[0]} it is far from Gaussian, so "
            "the spectrum cannot tell how it goes with b."
        )
        rest = replace(measured.without(k), notes=[*measured.notes, note])
        rises = [name for name in options.rising or () if data.index(name) != k]
        falls = [name for name in options.falling or () if data.index(name) != k]
        options = replace(options, rising=rises, falling=falls)
        return _fit_and_classify(rest, options, samples, provenance)

    # 7. Add what is needed to give other events their class and their b.
    correction = corrected.correction if corrected else None
    seen = reference_sample(window.sample, data.run)
    if isinstance(data, Events) and data.defined:
        seen.origin["defined"] = data.defined
    seen.origin["twins"] = sorted(data.twins)
    result = replace(result, seen=seen, correction=correction, provenance=provenance)
    if not result.is_usable():
        return result  # `command` saves its report, which shows why, and raises a `RejectedFit`.
    return replace(result, ranking=PercentileScale(result).ranking(window.sample, corrected))
