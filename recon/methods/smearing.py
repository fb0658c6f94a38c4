"""Which blur and which edge a reconstruction gets.

Both belong to the nuclei, and not to the disc that the events fill. The two differ if a simulation
was cut at some b, or if only the cross-section above a threshold is known. Whether it was cut is
never guessed: our own tables say so, and for other data `--b-max` does.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from impaqmd.errors import InputError
from impaqmd.files.run import Run
from impaqmd.nuclide import Nuclide, sharp_radius
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Options
from impaqmd.recon.glauber.model.nuclei import beam_energy
from impaqmd.recon.kernel.blur import SHARP, Blur, Kind, Traits, Width, measured_blur, measured_edge
from impaqmd.recon.kernel.kernel import Kernel
from impaqmd.recon.spectrum.normalisation import Normalisation
from impaqmd.recon.spectrum.window import Window

_GRAZING_SHARE = 0.1  # Of the knee. In minimum bias, 2% lie below. Set on the blur's runs.
_GRAZING_COUNT = 5  # Particles that a count may have beyond that. Set on the same runs.
_USUAL_COUNT = 7  # And 10% of the events of a count lie below this. Set on the same runs.
_REACTION_RADIUS = 1.1  # Over the sum of the nuclei's sharp radii. Set on the same runs.
_SAME_RADIUS = 1.01  # Derived: a radius typed with three digits is off by less than this.
_FALL = 3.0  # A falling observable goes about as exp(-3 c_b). By hand.
RESOLVED_AT = 0.2  # The centrality at which the laws take the kernel's resolution.


@dataclass(frozen=True)
class Smearing:
    """What decides the blur and the edge, before there is a kernel."""

    window: Window
    run: Run
    options: Options
    normalisation: Normalisation

    def blur(self, kernel: Kernel) -> Blur:
        """As given, or else as measured with our generator. The paper has none."""
        if self.options.blur is not None or self.options.method == "paper":
            given = self.options.blur or 0.0
            return Blur(value=given, low=given, high=given, origin="as given")
        return measured_blur(self._traits(kernel))

    def edge(self, kernel: Kernel, modelled: Width | None) -> Width:
        """As given; else as `modelled` by Glauber or as measured, unless the events end before."""
        options, geometry = self.options, self.run.geometry
        if options.edge is not None:
            return Width(value=options.edge, low=options.edge, high=options.edge, origin="as given")
        if self._is_sharp_by_choice:
            return SHARP
        if self.normalisation.hundred_percent < 1:
            return replace(SHARP, origin="where it lies is not known without --sigma")
        if self._ends_inside_nuclei:
            return replace(SHARP, origin="the events were cut at b_max")
        fading = modelled if modelled and not geometry else measured_edge(self._traits(kernel))
        if options.b_max and not self._fills_own_disc:
            origin = (
                "sharp, since --b-max says that the events were cut there; if they are all "
                "reactions, give --sigma in its place. The bands allow for that, unless --edge is 0"
            )
            return replace(SHARP, high=fading.high, origin=origin)
        if geometry and geometry.sigma is None:
            # A run that ends this far beyond the reactions' b_max holds only a part of their edge.
            room = (geometry.b_max or 0) - (self.normalisation.b_max or 0)
            ends = np.array([fading.value, fading.low, fading.high])
            value, low, high = np.minimum(ends, np.sqrt(room * ends)).tolist()
            return replace(fading, value=value, low=low, high=high)
        return fading

    def check_edge_is_stated(self, true_b: Array | None) -> None:
        """Refuse data that are given as all reactions, and look like a simulation that was cut.

        The `true_b` is that of the scores. It can raise the question, and moves no number.
        """
        stated = self.options.edge is not None or self.options.b_max or self._is_sharp_by_choice
        if stated or self._fills_own_disc:
            return
        b_max, is_complete = self.normalisation.b_max, self.window.anchor == 1
        if true_b is not None and b_max and is_complete and true_b.max() < _SAME_RADIUS * b_max:
            raise InputError(
                f"the true b ends at {true_b.max():.3g} fm, where all reactions would fade out "
                "slowly: for a simulation that was cut there, give --b-max in place of --sigma"
            )
        if self._lacks_grazing:
            raise InputError(
                f"{self.window.sample.names[0]} shows no grazing collisions, which all reactions "
                "would hold: for a simulation that was cut at some b, give that as --b-max or add "
                "--edge 0; for measured data, subtract the pedestal or add --edge 1.1"
            )

    @property
    def _is_sharp_by_choice(self) -> bool:
        return self.options.blur == 0 or self.options.method == "paper"

    @property
    def _fills_own_disc(self) -> bool:
        """Whether the 100% is the disc that our own table states."""
        geometry, b_max = self.run.geometry, self.normalisation.b_max
        return bool(
            geometry
            and b_max
            and math.isclose(geometry.b_max or 0, b_max, rel_tol=_SAME_RADIUS - 1)
        )

    @property
    def _lacks_grazing(self) -> bool:
        """Whether a complete spectrum ends well before the lowest values."""
        axis = self.window.sample.axes[0]
        if self.window.anchor < 1 or axis.rising:
            return False
        knee, usual, lowest = self.window.value_at(np.array([0.01, 0.9, 0.98]))
        # Noise may lift a measured count, so this test is only for a simulation.
        if self.options.b_max and axis.integer and usual > _USUAL_COUNT:
            return True
        return bool(lowest > _GRAZING_SHARE * knee + (_GRAZING_COUNT if axis.integer else 0))

    @property
    def _ends_inside_nuclei(self) -> bool:
        """Whether the events surely fill a smaller disc than all reactions would."""
        if self._fills_own_disc:
            return self.run.trials == 0
        return self._lacks_grazing and not self.options.edge

    def _traits(self, kernel: Kernel) -> Traits:
        """What the laws need, for the whole nuclei."""
        options, run, axis = self.options, self.run, self.window.sample.axes[0]
        nuclei = options.projectile or run.projectile, options.target or run.target
        masses = [Nuclide.named(name).a for name in nuclei if name and all(nuclei)]
        radius = disc = self.normalisation.b_max
        if disc and (self._ends_inside_nuclei or self.normalisation.hundred_percent < 1):
            radius = _REACTION_RADIUS * sum(map(sharp_radius, masses))
            radius = radius or disc * _whole_radius(self.window)
        share = (disc / radius) ** 2 if disc and radius else 1.0
        # If the data end before the laws' centrality, r is carried there along the usual fall.
        at = min(RESOLVED_AT, 0.7 * self.window.anchor * share)
        resolution = kernel.resolution(at / share) * math.sqrt(share * at / RESOLVED_AT)
        resolution *= math.exp(_FALL / 2 * (RESOLVED_AT - at))
        kind: Kind = "rising" if axis.rising else "count" if axis.integer else "sum"
        energy = beam_energy(None, options.sqrt_s) if options.sqrt_s else options.energy
        shape = flatness(kernel, at / share), symmetry(*masses) if masses else None
        return Traits(energy or run.energy, radius, resolution, kind, *shape)


def flatness(kernel: Kernel, centrality: float) -> float:
    """How much worse the kernel resolves half this b than a mean linear in c_b does, as a log."""
    return math.log(kernel.resolution(centrality / 4) / kernel.resolution(centrality) / 2)


def symmetry(a_projectile: int, a_target: int) -> float:
    """The energy for each nucleon in the centre of mass, over that of equal nuclei."""
    return 4 * a_projectile * a_target / (a_projectile + a_target) ** 2


def _whole_radius(window: Window) -> float:
    """That of all reactions, in units of the disc's, from how fast the first observable falls."""
    ranks = np.array([0.2, 0.8]) * window.anchor
    near, far = window.value_at(ranks)
    if not near > far > 0:
        return 1.0
    return math.sqrt(max(_FALL * np.ptp(ranks) / math.log(near / far), window.anchor))
