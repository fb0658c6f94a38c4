"""What all methods share: the checks before their fit, and the making of their result."""

from dataclasses import replace
from typing import Any

from impaqmd.errors import InputError
from impaqmd.recon.base.options import Options
from impaqmd.recon.classes.sorting import Sorting
from impaqmd.recon.fit.goodness import Goodness
from impaqmd.recon.quality.direction import check_crowding, check_turning
from impaqmd.recon.quality.stability import check_steady
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.result.result import Result
from impaqmd.recon.spectrum.normalisation import Normalisation
from impaqmd.recon.spectrum.window import Window

_NOT_COUNTED = (
    "The data give neither an event count nor errors: there is no chi-square and no statistical "
    "error. Add --events N for both."
)


def anchored(
    window: Window, normalisation: Normalisation, data: Events | Histogram, options: Options
) -> Window:
    """The window with its anchor, once the checks that need an anchor have passed."""
    for name in ("truth", "blur", "edge"):
        value, b_max = getattr(options, name), normalisation.b_max
        if value and b_max is None:
            raise InputError(f"--{name} is in fm, which needs a scale: add --sigma MB")
        if value and b_max and name != "truth" and value > b_max / 2:
            raise InputError(f"--{name} is over half of b_max = {b_max:.3g} fm: give it in fm")
    window = replace(window, anchor=normalisation.anchor)
    if isinstance(data, Events) and not normalisation.generated:  # Our own events cannot drift.
        check_steady(window, data, options.correct_for or ())
    check_crowding(window, data, options)
    check_turning(window)
    return window


def result_of(
    data: Events | Histogram,
    window: Window,
    options: Options,
    goodness: Goodness,
    sorting: Sorting | None,
    notes: list[str],
    **fitted: Any,
) -> Result:
    """The result with these `fitted` fields, and with those that every method fills alike."""
    sample, classes = window.sample, fitted["classes"]
    notes = [*notes] if sample.counted else [_NOT_COUNTED, *notes]
    if share := fitted["pile_up"]:
        note = f"Pile-up of {share:.2%} is fitted to the tail past the knee"
        if sorting and (upper := sorting.classifier.upper) is not None:
            note += f", and events with {sample.names[0]} above {upper:g} are in no class"
        notes.append(
            f"{note}. If your rate cannot give so much, that tail holds mismeasured events, which "
            "smear the central classes beyond their bands."
        )
    included = list(classes[0].band_terms["b_mean"]) if classes else []
    not_given = _not_given(fitted["normalisation"], options, sample.counted)
    return Result(
        **fitted,
        method=options.method,
        observables=sample.names,
        units=list(data.units) or [""] * len(sample.names),
        rising=[name for name, axis in zip(sample.names, sample.axes, strict=True) if axis.rising],
        chi2_reduced=goodness.chi2_reduced if sample.counted else None,
        residual=goodness.residual,
        band={"included": included, "not_given": not_given},
        notes=[*data.notes, *notes],
        options=replace(options, marks=data.marks).given(),
        classifier=sorting.classifier if sorting else None,
    )


def _not_given(normalisation: Normalisation, options: Options, counted: bool) -> list[str]:
    """What the bands lack, because the user or the data did not give it."""
    missing = []
    if not counted:
        missing.append("statistics: the data have neither an event count nor errors (--events)")
    if normalisation.b_max and normalisation.sigma_error is None and not normalisation.generated:
        option = "--sigma-above-error" if options.sigma_above else "--sigma-error"
        missing.append(f"the error of the cross-section ({option})")
    if options.anchor and normalisation.anchor_error is None:
        missing.append("the error of the anchor (--anchor-error)")
    if options.recorded and normalisation.anchor_error is None:
        missing.append("the error of the recorded share (--recorded-error)")
    return missing
