"""How well a fit describes a spectrum, for the Bayesian fit and the Glauber fit alike.

A reduced chi-square grows with the number of events for any model that is not exact, so it is
reported but does not decide. What counts is the size of the misfit, beyond what statistics explain.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from impaqmd.recon.base.arrays import Array

CONVERGED = "converged"  # Any other status of a result is the reason why it cannot be used.
_MOST_RESIDUAL = 0.04
"""The share by which a fit may surely be off, as a root mean square over the events. Set on UrQMD's
forward energy, at 2.8% the worst of 140 sound spectra."""
_SURE = 4.0  # Standard deviations of a chi-square. Chance gives more in one fit in 2,000.


def deviance(contents: Array, expected: Array) -> Array:
    """The Poisson chi-square of each bin."""
    return 2 * (expected - contents + xlogy(contents, contents / expected))


@dataclass(frozen=True, kw_only=True)
class Goodness:
    """The bins of a spectrum beside a fit of them, from the central side."""

    contents: Array
    expected: Array  # A bin that is not fitted has 0 here and as its content.
    precision: Array  # Content over variance, in each bin: 1 for plain counts.
    parameters: int  # Of the fit, besides its normalisation.
    pooled: bool = False  # Whether the last bin holds the whole periphery.
    slack: Array | float = 0.0
    """The content that rounding may have moved across the far edge of each bin. Structure so fine,
    as when even charges are commoner than odd ones, moves no class."""

    @property
    def ndf(self) -> int:
        return int(np.count_nonzero(self.expected)) - 1 - self.parameters

    @property
    def chi2_reduced(self) -> float:
        """The Poisson chi-square for each degree of freedom."""
        fitted = self.expected != 0
        deviances = deviance(np.maximum(self.contents[fitted], 0), self.expected[fitted])
        return float(self.precision[fitted] @ deviances / max(self.ndf, 1))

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
    def misfit(self) -> str:
        """How far the fit is off, in words; empty if it describes the spectrum.

        Only the part of the residual that chance cannot explain decides. The `slack` is forgiven,
        and a bin counts as off by 100% at most.
        """
        surplus = np.cumsum(self.contents - self.expected)
        smooth = np.convolve(surplus, [1, 2, 3, 2, 1], "same") / 9  # A comb rides on any misfit.
        forgiven = np.clip([smooth, surplus - smooth], -self.slack, self.slack).sum(axis=0)
        moved = np.diff(forgiven, prepend=0)
        events = self.precision * np.maximum(self.contents - moved, 0)
        expected = self.precision * self.expected
        pulls = (events - expected) / np.sqrt(np.maximum(events, expected) + 1e-9)
        excess = pulls @ pulls - len(pulls) - _SURE * np.sqrt(2 * len(pulls))
        sure = np.sqrt(max(excess, 0) / (events[:-1] if self.pooled else events).sum())
        return f"off by {self.residual:.0%} a bin" if sure > _MOST_RESIDUAL else ""
