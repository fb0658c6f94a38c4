"""From centrality to impact parameter: the prior with its edge, the blur, and Eq. 18.

The prior is P(b) = 2 b F(b) / b_max^2. The chance F of a reaction falls from 1 to 0 as a Gaussian
step, whose standard deviation is the edge, and which lies where the area stays pi b_max^2.

The observables follow an effective impact parameter, since the nucleons lie differently in every
event. Its vector differs from the true one by a Gaussian of width s in each transverse direction:

    P(b_eff | b) = b_eff / s^2  exp(-(b_eff^2 + b^2) / (2 s^2))  I0(b_eff b / s^2).

The kernel is a function of c_b, the cumulative probability of b_eff. That is uniform for any s, so
the fit does not depend on s, and classes that share out all events still sum to P(b).

With a soft edge, nuclei beyond b_max react only where their nucleons happen to lie toward each
other. So b_eff ends at b_max, and s grows toward the rim.

Slow or light nuclei fuse in all central collisions, whose observables then barely change with b. So
b_eff scatters about (b^4 + core^4)^(1/4), which levels off within the core.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.special import i0e, ndtr

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import midranks

POINTS = 401  # The size of a table of P(b).
REACH = 4.5  # A table goes on for this many widths of the edge beyond b_max.
_RIM = 0.7  # The blur at b_max, as a share of the edge. Set on the blur's runs.


def nodes(count: int) -> Array:
    """The values of sqrt(c_b) at which the integral of Eq. 9 is taken: evenly spaced in b."""
    return (np.arange(count) + 0.5) / count


def node_weights(count: int) -> Array:
    """The share of all events that each node stands for."""
    return 2 * nodes(count) / count


@dataclass(frozen=True, eq=False)
class Distribution:
    """A distribution of b [fm], whose `density` is joined by straight lines."""

    b: Array
    density: Array
    fraction: float  # The share of all events that it describes.

    @property
    def mean(self) -> float:
        return float(np.trapezoid(self.b * self.density, self.b))

    @property
    def std(self) -> float:
        return float(np.sqrt(np.trapezoid((self.b - self.mean) ** 2 * self.density, self.b)))

    @property
    def cumulative(self) -> Array:
        """P(b' < b) at each b."""
        return cumulative_trapezoid(self.density, self.b, initial=0)

    def __repr__(self) -> str:
        moments = f"mean={self.mean:.3f}, std={self.std:.3f}"
        return f"Distribution(fraction={self.fraction:.4f}, {moments})"


@dataclass(frozen=True)
class Geometry:
    """Events spread over a disc of radius `b_max`, and seen through a `blur`. Lengths are in fm."""

    b_max: float
    blur: float = 0.0
    edge: float = 0.0  # The width over which reactions fade out. 0 is a sharp disc.
    core: float = 0.0  # The radius within which the observables barely change with b.
    end: float | None = None  # Of the table of b. Default: where reactions have died out.

    @cached_property
    def b(self) -> Array:
        return np.linspace(0, self.end or self.b_max + REACH * self.edge, POINTS)

    @cached_property
    def prior(self) -> Array:
        if self.edge == 0 and self.end in (None, self.b_max):
            return 2 * self.b / self.b_max**2
        edge = max(self.edge, self.b[1] / 2)  # A table cannot show a sharper one.
        density = self.b * ndtr((np.sqrt(self.b_max**2 - edge**2) - self.b) / edge)
        return density / np.trapezoid(density, self.b)

    @lru_cache(maxsize=16)  # noqa: B019 (equal geometries share it, and it is small)
    def transfer(self, count: int) -> Array:
        """The matrix that takes a function of c_b, at `count` nodes, to its mean at each true b."""
        b = self.b[:, None] / self.b_max  # All lengths here are in units of b_max.
        blur, edge, core = (x / self.b_max for x in (self.blur, self.edge, self.core))
        interpolate, least = CubicSpline(nodes(count), np.eye(count)), b[1, 0]
        if blur < least and edge == core == 0:
            return interpolate(np.minimum(b[:, 0], 1))
        blur = max(blur, least)
        near_rim = np.exp(-((np.maximum(1 - b, 0) / max(edge, least)) ** 2) / 2)
        s = np.sqrt(blur**2 + max((_RIM * edge) ** 2 - blur**2, 0) * near_rim)
        step = min(blur / 2, 1 / (3 * count))
        b_eff = np.arange(step / 2, 1 if edge > 0 else max(b[-1, 0], 1) + 5 * blur, step)
        centre = np.minimum(((b**4 + core**4) / (1 + core**4)) ** 0.25, 1 + 4 * s)
        distance = (b_eff - centre) / s
        rice = np.zeros_like(distance)
        near = np.abs(distance) < 6
        rice[near] = np.exp(-(distance[near] ** 2) / 2) * i0e((centre / s**2 * b_eff)[near])
        rice *= b_eff / (rice @ b_eff)[:, None]
        share = np.trapezoid(self.prior[:, None] * rice, self.b, axis=0)
        return rice @ interpolate(np.sqrt(midranks(share)))

    def distribution(self, acceptance: Array) -> Distribution:
        """Eq. 18, from P(selection | c_b) at the nodes."""
        joint = self.prior * np.maximum(self.transfer(len(acceptance)) @ acceptance, 0)
        fraction = float(np.trapezoid(joint, self.b))
        return Distribution(self.b, joint / fraction, fraction)

    def node_cumulatives(self, count: int) -> Array:
        """P(b' < b | node), of shape (nodes, points)."""
        joint = cumulative_trapezoid(self.transfer(count).T * self.prior, self.b, initial=0)
        return joint / joint[:, -1:]
