"""Many Glauber collisions of one system, for averages, and the same with its parameters moved.

They need not be independent, so nuclei are used many times, and b is spread evenly. They always
come from the same seed, and are kept in the cache folder, beside the compiled code. A result keeps
only the record `Glauber`.
"""

import hashlib
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from impaqmd.constants import MB
from impaqmd.fingerprint import fingerprint, recall, remember
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.glauber.model.nuclei import System
from impaqmd.recon.kernel.blur import Width

_TRIALS = 600_000  # For the system itself: its means are then good to about 0.2%.
_VARIANT_TRIALS = 120_000  # For a variant, of which only a difference is needed.
_USES = 50  # The trials that each nucleus serves, since it costs more than a trial.
_KEPT = 8  # The most systems in the cache folder. Each takes 10 MB, at half precision.
_EDGE_RANGE = 0.25
"""The model's parameters move the edge by 7%. This also holds a tail that is not Gaussian, and
other ways to decide whether two nucleons collide. By hand."""
_NCOLL_STEP = 0.03  # Collisions whose Ncoll differs by less than this share are alike to the fit.


@dataclass(frozen=True, kw_only=True)
class SourcesFit:
    """One form of the sources, fitted to the spectrum."""

    sources: str
    parameters: dict[str, Sequence[float]]
    """Each with its standard error. A source has the mean `mu`, and `fano` times that as variance.
    Where `fano` is above 1, `k` is that of the negative binomial."""
    anchor: float
    chi2_reduced: float | None
    accepted: bool
    preferred: bool


@dataclass(frozen=True, kw_only=True)
class GlauberFit:
    """The conventional fit."""

    forms: Sequence[SourcesFit]
    fitted_from: float  # The lowest value of the observable in the fit.
    anchor_errors: dict[str, float]  # Relative standard errors, by their source.
    efficiency: float  # The recorded events, over those that a perfect trigger would have recorded.
    empty: float  # For a count: the share of all collisions in which it is 0.


@dataclass(frozen=True, kw_only=True)
class Glauber:
    """The model behind a result's Npart and Ncoll."""

    system: System
    sigma: float  # mb
    sigma_error: float  # mb, one standard error.
    fit: GlauberFit | None = None


class Collisions:
    """Those `trials` of `_collide` in which the nuclei met: equally likely, in the order of b."""

    def __init__(self, system: System, trials: Array) -> None:
        hit = np.flatnonzero(trials[0])
        self.system, self.b = system, _even_b(system, trials.shape[1])[hit]
        self.sigma = np.pi * system.b_limit**2 / MB * len(hit) / trials.shape[1]  # mb
        columns = trials.take(hit, axis=1).astype(float)
        self.n_part, self.n_coll, self.eccentricity_2, self.eccentricity_3 = columns

    @property
    def overlap(self) -> Array:
        """The nuclear overlap function T_AA [1/mb]."""
        return self.n_coll / self.system.sigma_nn

    @cached_property
    def groups(self) -> tuple[Array, Array, Array]:
        """The Npart, mean Ncoll and share of groups of like collisions, the most central last."""
        key = 1000 * self.n_part.astype(int) + (np.log(self.n_coll) / _NCOLL_STEP).astype(int)
        counts, sums = np.bincount(key), np.bincount(key, self.n_coll)
        used = np.flatnonzero(counts)
        return (used // 1000).astype(float), sums[used] / counts[used], counts[used] / len(key)


@dataclass(frozen=True, eq=False)
class Samples:
    """The collisions of a system, and what is needed to tell how its parameters matter."""

    usual: Collisions
    variants: list[Collisions]  # Each has one parameter moved by its standard error.
    base: Collisions  # None is moved. With the variants' random numbers, a difference has no noise.

    @property
    def edge(self) -> Width:
        """The width over which collisions fade out, from how far they reach beyond a disc."""
        value = float(np.sqrt(np.mean(self.usual.b**2) / 2 - self.usual.sigma * MB / np.pi / 4))
        low, high = value * (1 - _EDGE_RANGE), value * (1 + _EDGE_RANGE)
        return Width(value=value, low=low, high=high, origin="from the Glauber model")

    @property
    def record(self) -> Glauber:
        system, sigma = self.usual.system, self.usual.sigma
        errors = [variant.sigma / self.base.sigma - 1 for variant in self.variants]
        error = math.hypot(*errors, system.slow_beam_error)
        return Glauber(system=system, sigma=sigma, sigma_error=sigma * error)


@lru_cache(maxsize=2)
def samples_of(system: System) -> Samples:
    """They take two seconds to make, and a twentieth of that to read back."""
    cases = [(system, _TRIALS)]
    cases += [(x, _VARIANT_TRIALS) for x in (system, *system.variants().values())]
    key = hashlib.sha256(repr((cases, fingerprint(__name__), np.__version__)).encode()).digest()
    name = f"glauber-{key[0] % _KEPT}.collisions"
    if not (stored := recall(name) or b"").startswith(key):
        stored = key + np.hstack([_collide(*case) for case in cases], dtype=np.float16).tobytes()
        with suppress(OSError):
            remember(name, stored)
    columns = np.frombuffer(stored, np.float16, offset=len(key)).reshape(4, -1)
    parts = np.hsplit(columns, np.cumsum([trials for _, trials in cases[:-1]]))
    usual, base, *variants = map(Collisions, [x for x, _ in cases], parts)
    return Samples(usual, variants, base)


def _collide(system: System, trials: int) -> Array:
    from impaqmd.recon.glauber.model.collide import collide, draw_nuclei  # Numba loads slowly.

    random, count = np.random.default_rng(0), trials // _USES
    pair = [draw_nuclei(shape, system.hard_core, count, random) for shape in system.shapes]
    return collide(system, pair[0], pair[1], _even_b(system, trials), random)


def _even_b(system: System, trials: int) -> Array:
    return system.b_limit * np.sqrt((np.arange(trials) + 0.5) / trials)
