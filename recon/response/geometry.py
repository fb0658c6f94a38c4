"""From centrality to impact parameter: the prior P(b) = 2 b / b_max^2, the blur, and Eq. 18.

The observables follow an effective impact parameter, since the nucleons lie differently in every
event. Its vector differs from the true one by a Gaussian of width s in each transverse direction:

    P(b_eff | b) = b_eff / s^2  exp(-(b_eff^2 + b^2) / (2 s^2))  I0(b_eff b / s^2).

The kernel is a function of c_b, the cumulative probability of b_eff. That is uniform for any s, so
the fit does not depend on s, and classes that share out all events still sum to P(b).
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.special import i0e

from impaqmd.recon.base.arrays import Array

POINTS = 401
"""The size of a table of P(b)."""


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
    fraction: float
    """The share of all events that it describes."""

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
        return (
            f"Distribution(fraction={self.fraction:.4f}, mean={self.mean:.3f}, std={self.std:.3f})"
        )


@dataclass(frozen=True)
class Geometry:
    """Events spread evenly over a disc of radius `b_max` [fm], and seen through a `blur` [fm]."""

    b_max: float
    blur: float = 0.0

    @cached_property
    def b(self) -> Array:
        return np.linspace(0, self.b_max, POINTS)

    @property
    def prior(self) -> Array:
        return 2 * self.b / self.b_max**2

    def transfer(self, count: int) -> Array:
        """The matrix that takes a function of c_b, at `count` nodes, to its mean at each true b."""
        return _transfer(self.blur / self.b_max, count)

    def distribution(self, acceptance: Array) -> Distribution:
        """Eq. 18, from P(selection | c_b) at the nodes."""
        joint = self.prior * np.maximum(self.transfer(len(acceptance)) @ acceptance, 0)
        fraction = float(np.trapezoid(joint, self.b))
        return Distribution(self.b, joint / fraction, fraction)

    def node_cumulatives(self, count: int) -> Array:
        """P(b' < b | node), of shape (nodes, points)."""
        joint = cumulative_trapezoid(self.transfer(count).T * self.prior, self.b, initial=0)
        return joint / joint[:, -1:]


@lru_cache(maxsize=16)
def _transfer(blur: float, count: int) -> Array:
    """As `Geometry.transfer`, with lengths in units of b_max."""
    b = np.linspace(0, 1, POINTS)
    interpolate = CubicSpline(nodes(count), np.eye(count))
    if blur < b[1]:
        return interpolate(b)
    step = min(blur / 2, 1 / (3 * count))
    b_eff = np.arange(step / 2, 1 + 5 * blur, step)
    distance = (b_eff - b[:, None]) / blur
    rice = np.zeros_like(distance)
    near = np.abs(distance) < 6
    argument = np.outer(b, b_eff)[near] / blur**2
    rice[near] = np.exp(-(distance[near] ** 2) / 2) * i0e(argument)
    rice *= b_eff / (rice @ b_eff)[:, None]
    share = np.trapezoid(2 * b[:, None] * rice, b, axis=0)
    return rice @ interpolate(np.sqrt(np.cumsum(share) - share / 2))
