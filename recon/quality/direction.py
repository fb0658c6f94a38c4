"""Which way each observable goes with b. A spectrum fits equally well mirrored."""

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.base.options import Options
from impaqmd.recon.base.statistics import Ranks, weighted_quantile
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.spectrum.window import KNEE_RANK, Window

# These limits were set on generated events from 30 to 500 MeV/u.
_CROWDED = 0.7  # The central half's span over the peripheral half's. It is 1.4 or more in those.
_FUSING = 150  # [MeV/u]. Up to here, fusion put z_max's central class 0.3 to 1.5 fm too low.
_MOST_ASYMMETRY = 0.06  # Between the mean ranks that two observables give each other's knee.
_CLEAR_KNEE = 0.6  # The tail over the plateau, in an observable that tells against the first.
_AGREEING = 0.7  # The correlation of its ranks with the first's.


def directions(data: Events | Histogram, options: Options) -> list[bool]:
    """Which observables rise with b: as the user says, or as our own table does."""
    run = data.run
    rises, falls = (
        {data.index(name) for name in names or ()} for names in (options.rising, options.falling)
    )
    for k in rises:
        if k in falls or data.names[k] in run.falling:
            raise InputError(f"{data.names[k]} falls with b: leave it out of --rising")
    rises |= {k for k, name in enumerate(data.names) if name in run.rising} - falls
    first = data.names[0]
    if first in run.units and not _is_settled(data, options):
        if 0 not in rises:
            raise InputError(f"{first} neither only rises nor only falls with b: put another first")
        if run.detector != []:
            raise InputError(
                f"a detector that misses the spectators turns {first} back with b: put "
                f"multiplicity first, or add --rising {first} or --falling {first} if you know"
            )
        if first == "z_max" and (run.energy or np.inf) <= _FUSING:
            raise InputError(
                "z_max turns back with b where the nuclei fuse: put multiplicity first, or add "
                "--rising z_max if you know that they do not"
            )
    return [k in rises for k in range(len(data.names))]


def looks_mirrored(window: Window) -> bool:
    """Peripheral collisions are many and alike, so a spectrum crowds on their side."""
    central, middle, far = window.value_at(np.array([0.02, 0.5, 0.98]) * window.anchor)
    # Without its periphery, the spectrum of an observable that saturates crowds at the centre too.
    return window.anchor > 0.8 and abs(middle - central) < _CROWDED * abs(far - middle)


def check_crowding(window: Window, data: Events | Histogram, options: Options) -> None:
    """Refuse a spectrum that looks mirrored, unless its direction is settled."""
    if looks_mirrored(window) and not _is_settled(data, options):
        name = data.names[0]
        raise InputError(
            f"events crowd at {'low' if window.sample.axes[0].rising else 'high'} {name}, as "
            f"peripheral ones do: add --rising {name} if it rises with b, or else --falling "
            f"{name}. If peripheral events were prescaled, undo that with --weights"
        )


def check_turning(window: Window) -> None:
    """Refuse a first observable that takes another's most central events for mid-central ones."""
    sample, rows = window.sample, window.some_rows(30_000)
    weights = np.ones(len(rows)) if sample.weights is None else np.maximum(sample.weights[rows], 0)
    away = sample.values[rows] * [axis.sign for axis in sample.axes]
    around_knee = np.minimum(KNEE_RANK * np.array([0.1, 1, 10]) / window.anchor, 1)
    for name, later in zip(sample.names[1:], away.T[1:], strict=True):
        tip, knee, plateau = weighted_quantile(later, around_knee, weights)
        central, middle, far = weighted_quantile(later, [0.02, 0.5, 0.98], weights)
        crowds_outward = _CROWDED * (middle - central) > far - middle
        if not (crowds_outward and knee - tip < _CLEAR_KNEE * (plateau - knee)):
            continue
        first, other = (Ranks.of(x, weights).rank(x) * window.anchor for x in (away[:, 0], later))
        tops = weights * (other < KNEE_RANK), weights * (first < KNEE_RANK)
        if not all(map(np.any, tops)) or np.corrcoef(first, other)[0, 1] < _AGREEING:
            continue
        by_first, by_other = np.average([first, other], axis=1, weights=tops)
        error = 0.5 / np.sqrt(KNEE_RANK * min(sample.effective_events, len(rows)))
        if by_first - by_other > _MOST_ASYMMETRY + error:
            raise InputError(
                f"{sample.names[0]} turns back with b: it puts the most central {KNEE_RANK:.0%} by "
                f"{name} at a centrality of {by_first:.0%}. Put {name} first"
            )


def _is_settled(data: Events | Histogram, options: Options) -> bool:
    """Whether the first observable's direction was given, or is one that no detector changes."""
    named = [*(options.rising or ()), *(options.falling or ())]
    return 0 in map(data.index, named) or data.names[0] in data.run.falling
