"""The step between the normalisation and the fit, which every method takes."""

from dataclasses import replace

from impaqmd.errors import InputError
from impaqmd.recon.base.options import Options
from impaqmd.recon.quality.checks import check_window
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.spectrum.normalisation import Normalisation
from impaqmd.recon.spectrum.window import Window


def anchored(
    window: Window, normalisation: Normalisation, data: Events | Histogram, options: Options
) -> Window:
    """The window with its anchor, once the checks that need an anchor have passed."""
    _check_lengths(options, normalisation.b_max)
    window = replace(window, anchor=normalisation.anchor)
    check_window(window, data, options, generated=normalisation.generated)
    return window


def _check_lengths(options: Options, b_max: float | None) -> None:
    """Refuse the options in fm if b has no scale, or if they cannot be in fm."""
    for name in ("truth", "blur", "edge"):
        value = getattr(options, name)
        if value and b_max is None:
            raise InputError(f"--{name} is in fm, which needs a scale: add --sigma MB")
        if value and b_max and name != "truth" and value > b_max / 2:
            raise InputError(f"--{name} is over half of b_max = {b_max:.3g} fm: give it in fm")


def window_of(data, options):  # OLD
    from impaqmd.recon.spectrum.window import choose_window

    return choose_window(data, [False], threshold=options.threshold, upper=options.upper)
