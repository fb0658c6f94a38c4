"""Many Glauber collisions of one system, for averages, and the same with its parameters moved.

They need not be independent, so nuclei are used many times, and b is spread evenly. They always
come from the same seed.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from impaqmd.constants import MB
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.glauber.model.nuclei import System
from impaqmd.recon.glauber.model.record import Glauber
from impaqmd.recon.kernel.blur import Width
from impaqmd.recon.spectrum.normalisation import Modelled

_TRIALS, _FEWER_TRIALS, _USES = 600_000, 120_000, 50
"""For the system itself and for a variant, and how often each nucleus is used."""
_EDGE_RANGE = 0.25
"""The model's parameters move the edge by 7%. This also holds a tail that is not Gaussian, and
other ways to decide whether two nucleons collide. By hand."""
_NCOLL_STEP = 0.03
"""Collisions whose Ncoll differs by less than this share are alike to the fit."""


@dataclass(frozen=True, eq=False)
class Collisions:
    """Equally likely collisions, in the order of their b."""

    system: System
    sigma: float
    """Their cross-section [mb]."""
    b: Array
    n_part: Array
    n_coll: Array
    eccentricity_2: Array
    eccentricity_3: Array

    @property
    def overlap(self) -> Array:
        """The nuclear overlap function T_AA [1/mb]."""
        return self.n_coll / self.system.sigma_nn

    @property
    def b_max(self) -> float:
        return float(np.sqrt(self.sigma * MB / np.pi))

    @property
    def edge(self) -> float:
        """The width [fm] over which collisions fade out, from how far they reach beyond a disc."""
        return float(np.sqrt(np.mean(self.b**2) / 2 - self.b_max**2 / 4))

    @cached_property
    def groups(self) -> tuple[Array, Array, Array]:
        """The Npart, the mean Ncoll and the share of each group of like collisions."""
        key = 1000 * self.n_part.astype(int) + (np.log(self.n_coll) / _NCOLL_STEP).astype(int)
        counts, sums = np.bincount(key), np.bincount(key, self.n_coll)
        used = np.flatnonzero(counts)
        return (used // 1000).astype(float), sums[used] / counts[used], counts[used] / len(key)


@dataclass(frozen=True, eq=False)
class Samples:
    """The collisions of a system, and what is needed to tell how its parameters matter."""

    usual: Collisions
    variants: dict[str, Collisions]
    """With one parameter moved by its standard error."""
    base: Collisions
    """With none moved, from the variants' random numbers, so that noise cancels in a difference."""

    @property
    def modelled(self) -> Modelled:
        ratios = [x.sigma / self.base.sigma - 1 for x in self.variants.values()]
        return Modelled(self.usual.sigma, float(np.linalg.norm([*ratios, self.usual.system.doubt])))

    @property
    def edge(self) -> Width:
        """The width over which collisions fade out, with its 95% range."""
        value = self.usual.edge
        low, high = value * (1 - _EDGE_RANGE), value * (1 + _EDGE_RANGE)
        return Width(value=value, low=low, high=high, origin="from the Glauber model")

    @property
    def record(self) -> Glauber:
        sigma, error = self.modelled
        return Glauber(system=self.usual.system, sigma=sigma, sigma_error=sigma * error)


@lru_cache(maxsize=2)
def samples_of(system: System) -> Samples:
    """About a second of work."""
    variants = {name: _collisions(x, _FEWER_TRIALS) for name, x in system.variants().items()}
    return Samples(_collisions(system, _TRIALS), variants, _collisions(system, _FEWER_TRIALS))


def _collisions(system: System, trials: int) -> Collisions:
    from impaqmd.recon.glauber.model.collide import collide, nuclei  # Numba takes a while to load.

    random, shapes = np.random.default_rng(0), (system.projectile, system.target)
    pair = [nuclei(shape, system.hard_core, trials // _USES, random) for shape in shapes]
    b = system.b_limit * np.sqrt((np.arange(trials) + 0.5) / trials)
    found = collide(system, pair[0], pair[1], b, random)
    hit = found[0] > 0
    sigma = float(np.pi * system.b_limit**2 / MB * hit.mean())
    return Collisions(system, sigma, b[hit], *found[:, hit].astype(float))
