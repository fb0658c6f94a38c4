"""Which blur and which edge a reconstruction gets.

Both belong to the nuclei, and not to the disc that the events fill. The two differ if a simulation
was cut at some b, or if only the cross-section above a threshold is known.
"""

import math
from dataclasses import replace

import numpy as np

from impaqmd.files.run import Metadata
from impaqmd.nuclide import mass_number, sharp_radius
from impaqmd.recon.base.options import Options
from impaqmd.recon.kernel import blur as laws
from impaqmd.recon.kernel.blur import SHARP, Blur, Kind, Traits, Width
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.spectrum.normalisation import Normalisation
from impaqmd.recon.spectrum.window import Window

_GRAZING_SHARE, _GRAZING_COUNT, _USUAL_COUNT = 0.1, 5, 7
"""In minimum bias, 2% of the events lie below this share of the knee, plus the second number for a
count, and 10% of a count below the third. By hand, on the runs that set the blur."""
_REACTION_RADIUS = 1.1  # Over the sum of the sharp radii. By hand, on the same runs.
_FALL = 3.0
"""A falling observable goes about as exp(-3 c_b) over the whole cross-section. By hand."""
_RESOLVED_AT = 0.2  # The centrality at which the laws take the kernel's resolution.


def smearing(
    kernel: Kernel,
    window: Window,
    metadata: Metadata | None,
    options: Options,
    normalisation: Normalisation,
    *,
    measured: bool,
) -> tuple[Blur, Width]:
    """The blur and the edge: as given, else as `measured` with our generator, else none."""
    given = options.blur or 0.0
    blur, edge = Blur(value=given, low=given, high=given, origin="as given"), SHARP
    cut = _is_cut(window, metadata or {}, options, normalisation.b_max)
    found = traits(kernel, window, metadata or {}, options, normalisation, cut=bool(cut))
    if measured and options.blur is None:
        blur, settings = laws.measured_blur(found), (metadata or {}).get("settings") or {}
        # Our events had no core with the papers' physics, in which nothing decays.
        if "force" in settings and settings.get("decay", "none") == "none":
            blur = replace(blur, cores=[0.0, 0.0, blur.cores[2]])
    if options.edge is not None:
        edge = Width(value=options.edge, low=options.edge, high=options.edge, origin="as given")
    elif measured and options.blur != 0:
        edge = laws.measured_edge(found)
        if normalisation.hundred_percent < 1:
            edge = replace(SHARP, origin="where it lies is not known without --sigma")
        elif cut:
            edge = replace(SHARP, origin="the events were cut at b_max, or hold no grazing ones")
        elif cut is None and options.b_max:
            origin = f"{edge.origin}; if a simulation was cut at b_max, give --edge 0"
            edge = replace(edge, low=0.0, origin=origin)
    return blur, edge


def traits(
    kernel: Kernel,
    window: Window,
    metadata: Metadata,
    options: Options,
    normalisation: Normalisation,
    *,
    cut: bool,
) -> Traits:
    """What the laws need, for the whole nuclei."""
    settings, axis, radius = metadata.get("settings") or {}, window.sample.axes[0], None
    disc, share = normalisation.b_max, 1.0
    nuclei = [getattr(options, name) or settings.get(name) for name in ("projectile", "target")]
    if disc:
        masses = [mass_number(name) or 0 for name in nuclei]
        if not cut and normalisation.hundred_percent == 1:
            radius = disc
        elif all(masses):
            radius = _REACTION_RADIUS * sum(map(sharp_radius, masses))
        else:
            radius = disc * _whole_radius(window)
        share = (disc / radius) ** 2
    # If the data end before that centrality, r is carried there along the usual fall.
    at = min(_RESOLVED_AT, 0.7 * window.anchor * share)
    resolution = kernel.resolution(at / share) * math.sqrt(share * at / _RESOLVED_AT)
    resolution *= math.exp(_FALL / 2 * (_RESOLVED_AT - at))
    kind: Kind = "rising" if axis.rising else "count" if axis.integer else "sum"
    energy = options.energy or settings.get("energy")
    return Traits(energy, radius, resolution, kind, flatness(kernel, at / share), symmetry(*nuclei))


def flatness(kernel: Kernel, centrality: float) -> float:
    """How much worse the kernel resolves half this b than a mean linear in c_b does, as a log."""
    return math.log(kernel.resolution(centrality / 4) / kernel.resolution(centrality) / 2)


def symmetry(projectile: str | None, target: str | None) -> float | None:
    """The energy for each nucleon in the centre of mass, over that of equal nuclei."""
    one, other = mass_number(projectile), mass_number(target)
    return 4 * one * other / (one + other) ** 2 if one and other else None


def _whole_radius(window: Window) -> float:
    """That of all reactions, in units of the disc's, from how fast the first observable falls."""
    ranks = np.array([0.2, 0.8]) * window.anchor
    near, far = window.value_at(ranks)
    if not near > far > 0:
        return 1.0
    return math.sqrt(max(_FALL * np.ptp(ranks) / math.log(near / far), window.anchor))


def _is_cut(
    window: Window, metadata: Metadata, options: Options, b_max: float | None
) -> bool | None:
    """Whether b was drawn only up to b_max. None if neither the table nor its spectrum tells."""
    geometry = metadata.get("geometry")
    if geometry and math.isclose(geometry["b_max"], b_max or 0, rel_tol=0.01):
        return "sigma" not in geometry
    axis = window.sample.axes[0]
    if window.anchor < 1 or axis.rising:
        return None
    knee, usual, lowest = window.value_at(np.array([0.01, 0.9, 0.98]))
    if lowest > _GRAZING_SHARE * knee + _GRAZING_COUNT * axis.integer:
        return True
    # A measured cross-section is no cut, and noise may lift a count: so this asks for a radius.
    return True if options.b_max and axis.integer and usual > _USUAL_COUNT else None
