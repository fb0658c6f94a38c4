"""How well a fit describes a spectrum, for the Bayesian fit and the Glauber fit alike.

A reduced chi-square grows with the number of events for any model that is not exact, so it is
reported but does not decide. What counts is the size of the misfit, beyond what statistics explain.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from impaqmd.recon.base.arrays import Array

CONVERGED = "converged"
"""The status of a result that can be used. Any other status is the reason why it cannot."""
MOST_RESIDUAL = 0.10
"""The share by which a bin may be off, as a root mean square over the events. By hand."""
MOST_SHIFT = 0.015
"""The share of all collisions by which the events beyond any cut may be off. By hand."""


def deviance(contents: Array, expected: Array) -> Array:
    """The Poisson chi-square of each bin."""
    return 2 * (expected - contents + xlogy(contents, contents / expected))


@dataclass(frozen=True, kw_only=True)
class Goodness:
    """The bins of a spectrum beside a fit of them, from the central side."""

    contents: Array
    expected: Array
    """A bin that is not fitted has 0 here and as its content."""
    precision: Array
    """Content over variance, in each bin: 1 for plain counts."""
    total: float
    """The content that all collisions would have."""
    parameters: int
    """Of the fit, besides its normalisation."""
    pooled: bool = False
    """Whether the last bin holds the whole periphery, whose spectrum is not fitted."""

    @property
    def chi2_reduced(self) -> float:
        """The Poisson chi-square for each degree of freedom."""
        fitted = self.expected != 0
        deviances = deviance(np.maximum(self.contents[fitted], 0), self.expected[fitted])
        return float(
            self.precision[fitted] @ deviances / max(fitted.sum() - 1 - self.parameters, 1)
        )

    @property
    def residual(self) -> float:
        """The root mean square of data / fit - 1 over the events, beyond statistics.

        The square root of a count scatters by 1/2 whatever its size, so a few stray events in an
        empty tail add little. Statistics are allowed their mean and one standard deviation.
        """
        events, expected = self.precision * self.contents, self.precision * self.expected
        chi2 = 4 * np.sum((np.sqrt(np.maximum(events, 0)) - np.sqrt(expected)) ** 2)
        excess = max(chi2 - len(events) - np.sqrt(2 * len(events)), 0)
        return float(np.sqrt(excess / (events[:-1] if self.pooled else events).sum()))

    @property
    def shift(self) -> float:
        """The largest share of all collisions by which a cut is off, beyond statistics."""
        distance = np.abs(np.cumsum(self.contents - self.expected)).max() / self.total
        return float(max(distance - (self.precision @ self.contents) ** -0.5, 0))

    @property
    def misfit(self) -> str:
        """How far the fit is off, in words; empty if it describes the spectrum."""
        if self.residual <= MOST_RESIDUAL and self.shift <= MOST_SHIFT:
            return ""
        return f"off by {self.residual:.0%} a bin and by up to {self.shift:.1%} of all events"
