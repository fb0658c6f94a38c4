"""The reconstruction from end to end: events > spectrum > fit > classes > P(b | class).

docs/methods/reconstruction.md explains the method, and `methods/bayesian.py` has its middle steps.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from impaqmd.command import command
from impaqmd.errors import FitError, InputError
from impaqmd.progress import progress
from impaqmd.recon.base.options import MOST_OBSERVABLES, Options, ReconstructOptions
from impaqmd.recon.base.provenance import Provenance, provenance_of
from impaqmd.recon.classes.bands import not_given
from impaqmd.recon.correct.drift import CorrectedEvents, correct_drift
from impaqmd.recon.fit.goodness import CONVERGED
from impaqmd.recon.glauber.model.record import system_of
from impaqmd.recon.glauber.model.samples import Samples, samples_of
from impaqmd.recon.methods.bayesian import bayesian_outcome
from impaqmd.recon.methods.common import Outcome
from impaqmd.recon.methods.conventional import check_options as check_glauber_options
from impaqmd.recon.methods.conventional import conventional_outcome
from impaqmd.recon.path.gather import read
from impaqmd.recon.path.marks import without_marks
from impaqmd.recon.path.steps import Steps
from impaqmd.recon.quality.direction import directions
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.result.percentiles import PercentileScale
from impaqmd.recon.result.result import RejectedFit, Result
from impaqmd.recon.result.sampling import reference_sample
from impaqmd.recon.spectrum.measured import MeasuredSpectrum
from impaqmd.recon.spectrum.window import FEWEST_EVENTS, Window, choose_window

Data = Events | Histogram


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
    measured, provenance = _read_data(options)

    # 2. If the nuclei are named, collide them in the Glauber model.
    system, notes = system_of(options, measured.run)
    measured = replace(measured, notes=[*measured.notes, *notes])
    if system and system.is_small and options.method == "best":
        note = "With so light a nucleus, fluctuations hide the knee: the Glauber fit is used."
        measured = replace(measured, notes=[*measured.notes, note])
        options = replace(options, method="glauber")
    if options.method == "glauber":
        check_glauber_options(options)
        measured = _first_observable(measured)
    samples = samples_of(system) if system else None

    with threadpool_limits(1):  # The matrices are small: threads would cost more than they gain.
        while True:
            # 3. Correct the observables for drifts of the detector.
            corrected = _correct_for_drifts(measured, options)
            data = corrected.events if corrected else measured

            # 4. Take their spectrum between the upper limit and the threshold.
            rising = directions(data, options)
            window = choose_window(data, rising, threshold=options.threshold, upper=options.upper)

            # 5. Fit it, sort the events into classes, and find each class's distribution of b.
            outcome = _fit_spectrum(data, window, options, samples)
            if outcome.misleading is None:
                break
            measured, options = _leave_out(outcome.misleading, measured, options)

        # 6. Add what is needed to give other events their class and their b.
        result = _assemble(outcome, data, window.sample, corrected, options, provenance)

    if result.status != CONVERGED:
        raise _report_rejection(result, options)
    return result


def _read_data(options: ReconstructOptions) -> tuple[Data, Provenance]:
    """The data as every command reads them, and a record of where they came from."""
    data = read(
        options.data,
        observables=options.observables,
        truth=options.truth,
        contents=options.contents,
        events=options.events,
        correct_for=options.correct_for,
        **Steps.of(options).stored(),
    )
    values = data.values if isinstance(data, Events) else data.contents
    provenance = provenance_of(options.data, values, options.given())
    if data.run.geometry is None:  # Our generator writes no marks, and may be run at one b.
        if isinstance(data, Events) and data.truth is not None and np.ptp(data.truth) == 0:
            raise InputError(f"--truth {options.truth} is the same in every event: leave it out")
        rising = directions(data, options)[0]
        data = without_marks(data, threshold=options.threshold, upper=options.upper, rising=rising)
    if len(data.names) > MOST_OBSERVABLES:
        raise InputError(f"choose at most {MOST_OBSERVABLES} of the columns with --observables")
    return data, provenance


def _first_observable(data: Data) -> Data:
    """The data with no other, and with a note if they had any."""
    if len(data.names) == 1:
        return data
    note = f"A Glauber fit takes one observable, and so only {data.names[0]} is used."
    while len(data.names) > 1:
        data = data.without(1)
    return replace(data, notes=[*data.notes, note])


def _correct_for_drifts(data: Data, options: Options) -> CorrectedEvents | None:
    """The events with one gain throughout, if the options ask for that."""
    if not options.correct_for or not isinstance(data, Events) or len(data.values) < FEWEST_EVENTS:
        return None
    return correct_drift(data, options.correct_for, options.threshold, directions(data, options)[0])


def _fit_spectrum(data: Data, window: Window, options: Options, samples: Samples | None) -> Outcome:
    """What the chosen method makes of the spectrum."""
    method = conventional_outcome if options.method == "glauber" else bayesian_outcome
    try:
        with progress("Fitting", None, unit="fits") as advance:
            return method(data, window, options, samples, advance)
    except np.linalg.LinAlgError:
        raise FitError(
            "the fit found no fluctuations at some b: leave out any observable that has one value "
            "in most events"
        ) from None


def _leave_out(k: int, data: Data, options: ReconstructOptions) -> tuple[Data, ReconstructOptions]:
    """The data and the options without observable k, and with a note that says so."""
    note = (
        f"{data.names[k]} is left out: at fixed {data.names[0]} it is far from Gaussian, so the "
        "spectrum cannot tell how it goes with b."
    )
    rising = [name for name in options.rising or () if data.index(name) != k]
    falling = [name for name in options.falling or () if data.index(name) != k]
    rest = replace(data.without(k), notes=[*data.notes, note])
    return rest, replace(options, rising=rising, falling=falling)


def _assemble(
    outcome: Outcome,
    data: Data,
    sample: MeasuredSpectrum,
    corrected: CorrectedEvents | None,
    options: Options,
    provenance: Provenance,
) -> Result:
    """The result of any method. Its options hold the steps that later commands repeat."""
    ranking = None
    if outcome.status == CONVERGED and outcome.classifier is not None:
        ranking = PercentileScale(
            classifier=outcome.classifier,
            classes=outcome.classes,
            kernel=outcome.kernel,
            normalisation=outcome.normalisation,
        ).ranking(sample, corrected)
    outcome = replace(outcome, notes=[*data.notes, *outcome.notes])
    return Result(
        **{name: value for name, value in vars(outcome).items() if name != "misleading"},
        method=options.method,
        observables=sample.names,
        units=list(data.units) or [""] * len(sample.names),
        rising=[name for name, axis in zip(sample.names, sample.axes, strict=True) if axis.rising],
        band={
            "included": list(outcome.classes[0].band_terms["b_mean"]) if outcome.classes else [],
            "not_given": not_given(outcome.normalisation, options, sample.counted),
        },
        options=replace(options, marks=data.marks).given(),
        seen=reference_sample(sample, data.run),
        correction=corrected.correction if corrected else None,
        ranking=ranking,
        provenance=provenance,
    )


def _report_rejection(result: Result, options: ReconstructOptions) -> RejectedFit:
    """The error for a fit that cannot be used. Its report is saved, since it shows why."""
    error = RejectedFit(result)
    if options.output is not None:
        with suppress(InputError):  # The fit's own refusal is the one to report.
            folder = result.save(options.output, overwrite=options.overwrite)
            error.add_note(f"see {folder / 'report.html'}")
    return error
