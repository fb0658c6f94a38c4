"""Which way each observable goes with b. A spectrum fits equally well mirrored."""

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.metadata import detector_arrays
from impaqmd.recon.base.options import Options
from impaqmd.recon.read.data import Events, Histogram
from impaqmd.recon.spectrum.window import Window

_CROWDED = 0.7
"""The central half of the events spans less than this share of what the peripheral half does. In
generated spectra from 30 to 500 MeV/u it spans 1.4 times as much, or more. By hand."""


def directions(data: Events | Histogram, options: Options) -> list[bool]:
    """Which observables rise with b: as the user says, or as our own table does."""
    known = data.metadata or {}
    rises, falls = (
        {data.index(name) for name in names or ()} for names in (options.rising, options.falling)
    )
    for k in rises:
        if k in falls or data.names[k] in known.get("falling", ()):
            raise InputError(f"{data.names[k]} falls with b: leave it out of --rising")
    rises |= {k for k, name in enumerate(data.names) if name in known.get("rising", ())} - falls
    first = data.names[0]
    if first in known.get("units", ()) and not _is_settled(data, options):
        if 0 not in rises:
            raise InputError(f"{first} neither only rises nor only falls with b: put another first")
        if detector_arrays(known) != []:
            raise InputError(
                f"a detector that misses the spectators turns {first} back with b: put "
                f"multiplicity first, or add --rising {first} or --falling {first} if you know"
            )
    return [k in rises for k in range(len(data.names))]


def looks_mirrored(window: Window) -> bool:
    """Peripheral collisions are many and alike, so a spectrum crowds on their side."""
    central, middle, far = window.value_at(np.array([0.02, 0.5, 0.98]) * window.anchor)
    return window.anchor > 0.5 and abs(middle - central) < _CROWDED * abs(far - middle)


def check_crowding(window: Window, data: Events | Histogram, options: Options) -> None:
    """Refuse a spectrum that looks mirrored, unless its direction is settled."""
    if looks_mirrored(window) and not _is_settled(data, options):
        name = data.names[0]
        raise InputError(
            f"events crowd at {'low' if window.sample.axes[0].rising else 'high'} {name}, as "
            f"peripheral ones do: add --rising {name} if it rises with b, or else --falling {name}"
        )


def _is_settled(data: Events | Histogram, options: Options) -> bool:
    """Whether the first observable's direction was given, or is one that no detector changes."""
    named = [*(options.rising or ()), *(options.falling or ())]
    return 0 in map(data.index, named) or data.names[0] in (data.metadata or {}).get("falling", ())
