"""The part of a spectrum that is fitted, and the checks that every method makes before its fit."""

from dataclasses import replace

from impaqmd.errors import InputError
from impaqmd.recon.base.options import MOST_OBSERVABLES, Options
from impaqmd.recon.quality.direction import check_crowding, check_turning, directions
from impaqmd.recon.quality.stability import check_steady
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.spectrum.measured import as_sample
from impaqmd.recon.spectrum.normalisation import Normalisation
from impaqmd.recon.spectrum.window import Window

FEWEST_EVENTS = 1000
"""Fewer leave only a dozen events beyond the knee, which must show the kernel's width. By hand."""


def window_of(data: Events | Histogram, options: Options) -> Window:
    """The spectrum between the upper limit and the threshold. Its anchor comes later."""
    if len(data.names) > MOST_OBSERVABLES:
        raise InputError(f"choose at most {MOST_OBSERVABLES} of the columns with --observables")
    if isinstance(data, Events) and len(data.values) < FEWEST_EVENTS:
        raise InputError(f"too few events: {len(data.values)}, and {FEWEST_EVENTS} are needed")
    limits = [x for x in (options.threshold, options.upper) if x is not None]
    sample = as_sample(data, directions(data, options), limits)
    name, size = sample.names[0], sample.axes[0].size
    start = 0 if options.upper is None else sample.bins_within(options.upper, inclusive=False)
    stop = size if options.threshold is None else sample.bins_within(options.threshold)
    window = Window(sample, start, stop, anchor=1.0)
    events = round(sample.effective_events * window.contents.sum() / sample.spectrum.sum())
    if events < FEWEST_EVENTS:
        where = f" in the range of {name} that the limits leave" if limits else ""
        raise InputError(f"too few events: {events}{where}, and {FEWEST_EVENTS} are needed")
    return window


def anchored(
    window: Window, normalisation: Normalisation, data: Events | Histogram, options: Options
) -> Window:
    """The window with its anchor, once the checks that need an anchor have passed."""
    _check_lengths(options, normalisation.b_max)
    window = replace(window, anchor=normalisation.anchor)
    if isinstance(data, Events) and not normalisation.generated:
        check_steady(window, data, options.correct_for or ())
    check_crowding(window, data, options)
    check_turning(window)
    return window


def _check_lengths(options: Options, b_max: float | None) -> None:
    """Refuse the options in fm if b has no scale, or if they cannot be in fm."""
    for name in ("truth", "blur", "edge"):
        value = getattr(options, name)
        if value and b_max is None:
            raise InputError(
                f"--{name} is in fm, which needs a scale: add --sigma MB or --b-max FM"
            )
        if value and b_max and name != "truth" and value > b_max / 2:
            raise InputError(f"--{name} is over half of b_max = {b_max:.3g} fm: give it in fm")
