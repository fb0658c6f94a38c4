"""The options of a flow analysis: its plane, species, windows and bins."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from impaqmd.checks import choice, positive, real
from impaqmd.constants import MASS
from impaqmd.errors import InputError
from impaqmd.files.names import listed
from impaqmd.sim.base.particles import Frame, Particles
from impaqmd.sim.detector import arrays

Selector = Callable[[Particles, NDArray[np.bool_]], NDArray[np.bool_]]
"""Which particles are of a species, given which of them had their mass measured."""

_USUAL = ("p", "d", "t", "3He", "4He", "Z3-20", "pi+", "pi-")
_LIGHT = {"n": (0, 1), "p": (1, 1), "d": (1, 2), "t": (1, 3), "alpha": (2, 4)}
_MESONS = {"pi": 139.6, "k": 493.7}
_MOST_SPECIES, _MOST_BINS = 24, 100


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """What is measured. y0 is rapidity in the centre-of-mass frame, over the projectile's."""

    plane: Literal["event", "true"] | None = None
    """Measure about the plane that each event's particles give, or about the true reaction plane.
    Default: the true plane where it is known."""
    species: Sequence[str] | None = None
    """Any of p, n, d, t, an isotope such as 6Li, elements such as Z2 or Z3-20, pi+, pi-, K+, K- and
    charged. Default: those of p, d, t, 3He, 4He, Z3-20, pi+ and pi- that occur."""
    y_bins: Sequence[float] | None = None
    """Edges of the bins in y0. Default: about 15 bins, from beyond the target to beyond the
    projectile."""
    pt_bins: Sequence[float] | None = None
    """Edges of the bins in transverse momentum per nucleon [MeV/c]. Default: 12 bins from 0."""
    v1_window: float = 0.8
    """The largest absolute y0 in the fit of the protons' v1."""
    v2_window: float = 0.5
    """The largest absolute y0 that counts as midrapidity, for the protons' v2 and against pt."""
    px_window: float = 0.38
    """The largest absolute y0 in the fit of px/A."""

    def resolved(self, beam: Frame) -> Self:
        """A checked copy, with the default species and bins filled in."""
        for name in ("v1_window", "v2_window", "px_window"):
            positive(f"--{name.replace('_', '-')}", getattr(self, name))
        species = list(dict.fromkeys(listed(_USUAL if self.species is None else self.species)))
        if not 0 < len(species) <= _MOST_SPECIES:
            raise InputError(f"--species takes from 1 to {_MOST_SPECIES} names")
        target = beam.cm_rapidity / beam.projectile_rapidity
        step = _rounded((1 + target) / 10)
        y_bins = step * (np.arange(-round(target / step) - 3, round(1 / step) + 3) + 0.5)
        # Fermi motion, and a share of the beam's momentum that stops growing near 1 GeV/u.
        reach = 300 + 1.5 * MASS * math.tanh((beam.projectile_rapidity + beam.cm_rapidity) / 2)
        pt_bins = _rounded(reach / 12) * np.arange(13)
        return replace(
            self,
            plane=None if self.plane is None else choice("--plane", self.plane, ("event", "true")),
            species=species,
            y_bins=_edges("--y-bins", y_bins.round(9) if self.y_bins is None else self.y_bins),
            pt_bins=_edges("--pt-bins", pt_bins if self.pt_bins is None else self.pt_bins),
        )


def selector(species: str) -> Selector:
    """An isotope holds only particles whose mass was measured, and an element holds all."""
    name = species.lower()
    if name == "charged":
        return lambda particles, _: particles.z != 0
    if name[:-1] in _MESONS and name[-1] in "+-":
        mass, charge = _MESONS[name[:-1]], int(f"{name[-1]}1")
        return lambda x, _: (x.z == charge) & (x.a == 0) & (np.abs(x.mass - mass) < 20)
    if found := re.fullmatch(r"z=?([1-9]\d{0,2})(?:-(\d{1,3}))?", name):
        low, high = int(found[1]), int(found[2] or found[1])
        return lambda x, _: (x.a > 0) & (x.z >= low) & (x.z <= high)
    z, a = _LIGHT.get(name) or arrays.species(name)
    if not (0 < z <= a or name == "n"):
        raise InputError(
            f"unknown species {species!r}: write it like p, d, t, n, 6Li, Z2, Z3-20, pi+ or charged"
        )
    return lambda x, resolved: (x.z == z) & (x.a == a) & resolved


def _rounded(step: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten."""
    steps = 10.0 ** math.floor(math.log10(step)) * np.array([1, 2, 5, 10])
    return float(steps[np.abs(np.log(steps / step)).argmin()])


def _edges(option: str, given: Sequence[float] | NDArray[np.floating]) -> list[float]:
    edges = [real(option, edge) for edge in np.ravel(given)]
    if not 2 <= len(edges) <= _MOST_BINS + 1 or np.any(np.diff(edges) <= 0):
        raise InputError(f"{option} takes from 2 to {_MOST_BINS + 1} rising edges of bins")
    return edges
