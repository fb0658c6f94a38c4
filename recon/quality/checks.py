"""The refusals that need no fit, as one step of a reconstruction."""

from impaqmd.recon.base.options import Options
from impaqmd.recon.quality.direction import check_crowding, check_turning
from impaqmd.recon.quality.stability import check_steady
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.spectrum.window import Window


def check_window(
    window: Window, data: Events | Histogram, options: Options, *, generated: bool
) -> None:
    """Refuse data that change from run to run, or whose first observable goes the wrong way.

    The `window` has its anchor. Events that we `generated` cannot drift.
    """
    if isinstance(data, Events) and not generated:
        check_steady(window, data, options.correct_for or ())
    check_crowding(window, data, options)
    check_turning(window)
