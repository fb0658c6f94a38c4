"""The part of a spectrum that a Glauber fit describes, and the model's fluctuations on its bins.

A collision's signal has the mean m and the variance F m, where F is the Fano factor. A pedestal
adds to both. The model's spectrum is the distribution of m on a grid, folded once with that kernel.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from impaqmd.errors import FitError
from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Family
from impaqmd.recon.kernel.families import cumulative
from impaqmd.recon.spectrum.cells import spaced_bounds
from impaqmd.recon.spectrum.measured import MeasuredSpectrum
from impaqmd.recon.spectrum.window import Window

_BINS = 70
"""Fitted bins: several to the width of any knee."""
_FEWEST_BINS = 10
"""Twice the parameters of the freest form. By hand."""
_FEWEST_IN_BIN = 10
"""Events in a fitted bin, so that its deviance follows a chi-square."""
_CONTENT_ERROR = 0.01
"""The model is trusted with a bin's content to this share at best. By hand."""
_PLACE_ERROR = 0.005
"""Likewise with a bin's place, which matters in the steep tail. By hand."""
GRID = 240
"""Values of m. They are evenly spaced in sqrt(m), as the kernel's width is."""
_MOST_COUNT = 2000
"""Counts whose grid reaches further get the gamma distribution, which is as good there."""
_KNEE_RANKS = np.array([0.003, 0.01, 0.03, 0.1, 0.2, 0.4])
"""The shares of the fitted events that may lie beyond the knee, whatever the anchor and pile-up."""


class Pedestal(NamedTuple):
    """What the detector records without a collision: an offset, or noise."""

    mean: float = 0.0
    variance: float = 0.0


class FittedBins:
    """Bins from the central end of a window to its narrow bin `stop`.

    With a `most_pedestal`, a fit of them has a pedestal of up to that size.
    """

    def __init__(self, window: Window, stop: int, most_pedestal: Pedestal | None = None) -> None:
        sample, self.window, self.most_pedestal = window.sample, window, most_pedestal
        self.bounds = spaced_bounds(sample, window.start, stop, _BINS, _FEWEST_IN_BIN)
        """The narrow bins at which the fitted ones start, and `stop`."""
        if len(self.bounds) <= _FEWEST_BINS:
            raise FitError(
                f"too few bins: {sample.names[0]} has {len(self.bounds) - 1} well-filled ones, and "
                f"a Glauber fit needs {_FEWEST_BINS}. Use finer bins or a lower threshold"
            )
        variances = np.add.reduceat(sample.spectrum_variances[:stop], self.bounds[:-1])
        contents = np.add.reduceat(sample.spectrum[:stop], self.bounds[:-1])
        self.contents = np.maximum(contents, 1e-3 * np.sqrt(variances))  # Weights may be negative.
        edges = sample.edges[self.bounds]
        log_density = np.log(self.contents / -np.diff(edges))
        slope = np.gradient(log_density, np.log(edges[1:] + edges[:-1]))
        model_variances = self.contents**2 * (_CONTENT_ERROR**2 + (_PLACE_ERROR * slope) ** 2)
        self.counting_precision = self.contents / variances
        self.precision = self.contents / (variances + model_variances)
        """Content over variance, with the model's own error."""
        peak = max(spectrum_start(sample)[0] + 1, stop)
        self.outer_bounds = np.unique(np.linspace(stop, peak, 5, dtype=int))
        """Those of a few bins between the fitted ones and the spectrum's peak."""
        first_edge = edges[0] if window.start else np.inf
        self._edges = np.r_[first_edge, edges[1:], sample.edges[self.outer_bounds[1:]]]

        self.knees = replace(window, stop=stop, anchor=1.0).value_at(_KNEE_RANKS)
        """Start values for a fit."""
        offset = most_pedestal.mean if most_pedestal else 0.0
        self.top = 2.4 * (float(self.knees[0]) - offset)
        """The grid's end, which leaves room for two head-on collisions in one event."""
        self.grid = self.top * (np.arange(1, GRID + 1) / GRID) ** 2
        is_small_count = sample.axes[0].integer and offset + self.top < _MOST_COUNT
        self.family: Family = "discrete" if is_small_count else "gamma"
        self.below = lru_cache(4)(self._below)
        self._pair_places = self._places(np.add.outer(self.grid, self.grid).ravel())

    def on_grid(self, means: Array, shares: Array) -> Array:
        """The distribution of m, where these `shares` of the collisions have these `means`."""
        return _linear_histogram(*self._places(means), shares)

    def doubled(self, single: Array) -> Array:
        """The distribution of m for two collisions in one event, from that for a single one."""
        return _linear_histogram(*self._pair_places, np.outer(single, single).ravel())

    def _below(self, fano: float, pedestal: Pedestal) -> Array:
        """P(x < edge | m) on the grid, for the edges of the fitted bins and then the outer ones."""
        mean, variance = pedestal
        return cumulative(self.family, self._edges, mean + self.grid, variance + fano * self.grid)

    def _places(self, means: Array) -> tuple[Array, Array]:
        """The point of the grid below each mean, and how far that lies towards the next."""
        place = np.clip(np.sqrt(means.clip(0) / self.top) * GRID - 1, 0, GRID - 1.000001)
        return place.astype(int), place % 1


def spectrum_start(sample: MeasuredSpectrum) -> tuple[int, Pedestal]:
    """The narrow bin at which events crowd most, and the largest pedestal that this allows.

    Grazing collisions crowd just above the pedestal, and noise rounds that peak's lower flank. A
    trigger can only move the peak up.
    """
    edges, density = sample.edges, sample.spectrum / -np.diff(sample.edges)
    peak = int(density.argmax())
    top = (edges[peak] + edges[peak + 1]) / 2
    half_way = edges[np.flatnonzero(density >= density[peak] / 2)[-1] + 1]
    # The upper half of a rounded step takes about 1.5 standard deviations.
    return peak, Pedestal(float(top), float((top - half_way) / 1.5) ** 2)


def _linear_histogram(point: Array, towards_next: Array, weights: Array) -> Array:
    """Each weight is shared between two points, so that the fit's cost is smooth."""
    upper = weights * towards_next
    return np.bincount(point, weights - upper, GRID) + np.bincount(point + 1, upper, GRID)
