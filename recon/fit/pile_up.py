"""Events that are two collisions: the spectrum of single ones, folded with itself.

The measured spectrum stands in for the single collisions at first. Where pile-up may be heavy, it
holds too many pairs for that. They are then taken out for further starts, and the fit and the
folding are repeated in turn.
"""

from dataclasses import replace

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import running_total
from impaqmd.recon.fit.likelihood import KernelFit, Likelihood, descend, refit
from impaqmd.recon.kernel.geometry import nodes
from impaqmd.recon.spectrum.window import Window, pile_up_shares

_LIGHT_PILE_UP = 0.015  # With fewer pairs, the measured spectrum serves for single collisions.
HEAVY_PILE_UP = 0.15  # Overlooked, this share moves b by 1 fm. Set on known kernels.
_LEAST_GAIN = 20.0  # In chi-square, for pile-up to be modelled. By hand.
_LEAST_HEAVY_GAIN = 8.0  # The same for heavy pile-up, if the fit without it is poor. Set likewise.
_FALSE_SIGNALS = np.array([0.1, 0.25, 0.6])  # Mean sizes of a false signal, over the knee.
_POINTS = 256  # Values of the observable, up to its tail, at which the spectrum is unfolded.
_TAIL_RANK = 1e-3  # Where that tail is taken to end.


def fit_with_pile_up(window: Window, plain: KernelFit, start: Array) -> KernelFit | None:
    """The best fit with pile-up, if it surely beats the `plain` one, which began at `start`."""
    likelihood = plain.likelihood
    fits = [_fit_with_pairs(window, likelihood, start, share=1e-3, purity=None)]
    # The later observables join once the first has found its knee.
    later_scale = likelihood.later_scale / (1 if likelihood.curves.size == 1 else 100)
    first_alone = replace(likelihood, later_scale=later_scale)
    for share, purity in _heavy_shares(window):
        if not purity[: window.stop].any():  # No single collision would be left to fit.
            continue
        singles, purity = _fit_without_pairs(window, first_alone, start, share, purity)
        rival = _fit_with_pairs(window, first_alone, singles, share, purity)
        if rival.pile_up > _LIGHT_PILE_UP:
            fits.append(refit(rival, later_scale=likelihood.later_scale))
    best = min(fits, key=lambda fit: fit.cost)
    poor = plain.cost > plain.freedom + 2.3 * np.sqrt(2 * plain.freedom)  # A chance of 1%.
    gain = _LEAST_HEAVY_GAIN if best.pile_up > HEAVY_PILE_UP and poor else _LEAST_GAIN
    return best if best.pile_up > 0 and plain.cost - best.cost > gain * best.excess else None


def mismeasured_gain(window: Window, fit: KernelFit) -> float:
    """How far the chi-square falls if a fit's tail is of mismeasured events, and not of pairs.

    Each particle then has a small chance to add a false signal, of an exponential distribution.
    """
    spectrum, values = fit.likelihood.spectrum, window.sample.axes[0].centres[::-1]
    cells, pairs = spectrum.cells, np.asarray(spectrum.pile_up) + 1e-12
    within_bin = pairs / cells.by_bin(pairs)[cells.bin]
    particles = np.maximum(values * window.sample.spectrum, 0) * (values < fit.knee)
    costs = []
    for size in _FALSE_SIGNALS * fit.knee:
        above = np.exp(-np.maximum(cells.edges[:, None] - values, 0) / size) @ particles
        shares = np.diff(above)[cells.bin] * within_bin / particles.sum()
        costs.append(refit(fit, spectrum=replace(spectrum, pile_up=shares)).cost)
    return fit.cost - min(costs)


def singles_and_pairs(fit: KernelFit) -> tuple[Array, Array]:
    """The shares of all events that are one collision, and two, in each bin of the fit."""
    spectrum = fit.likelihood.spectrum
    pairs = spectrum.cells.by_bin(np.asarray(spectrum.pile_up))
    return (1 - fit.pile_up) * fit.singles, fit.pile_up * pairs


def _heavy_shares(window: Window) -> list[tuple[float, Array]]:
    """Large shares p of pairs, if the spectrum allows any, each with its narrow bins' purities.

    The spectrum is (1 - p) S + p S * S, whose Fourier transform is a quadratic equation for the
    single collisions S. Too large a p leaves S negative in the tail.
    """
    sample = window.sample
    edges, contents = sample.edges[window.stop :: -1], sample.spectrum[: window.stop][::-1]
    step = window.value_at(window.beyond + _TAIL_RANK) / _POINTS
    step = np.ceil(step) if sample.axes[0].integer else step
    grid = step * (np.arange(4 * _POINTS + 1) - 0.5)
    below = running_total(contents) / contents.sum() * window.anchor
    measured = np.diff(np.append(0, np.interp(grid[1:], edges, below)))
    measured[int(max(edges[0], 0) / 3 / step)] += 1 - window.anchor  # What the trigger lost.

    shares = np.arange(0, 0.4, 0.01)
    p = shares[1:, None]
    root = np.sqrt((1 - p) ** 2 + 4 * p * np.fft.rfft(measured))
    singles = np.vstack([measured, (1 - p) * np.fft.irfft((root - (1 - p)) / (2 * p))])
    above = np.cumsum(singles[:, ::-1], axis=1)[:, ::-1]
    noise = 2 * np.sqrt(np.abs(above[0]) / sample.effective_events) + above[0] / 10
    # Beyond the measured tail, every share but the right one leaves ripples.
    most = np.flatnonzero(np.all((above > -noise)[:, above[0] > _TAIL_RANK], axis=1))[-1]
    if shares[most] <= HEAVY_PILE_UP / 2:  # Ordinary spectra allow no more.
        return []
    purities = np.clip(singles / np.maximum(measured, 1e-12), 0, 1)
    purities *= np.logical_and.accumulate(above > noise / 2, axis=1)
    tried = np.unique(np.rint(most * np.array([0.4, 0.55, 0.7, 0.85])).astype(int))
    centres, points = sample.axes[0].centres[::-1], grid[1:] - step / 2
    return [(float(shares[k]), np.interp(centres, points, purities[k])) for k in tried]


def _fit_without_pairs(
    window: Window, likelihood: Likelihood, start: Array, share: float, purity: Array
) -> tuple[Array, Array]:
    """The regressions that fit the spectrum less its pairs, and the purity of the fit's bins."""
    spectrum, measured = likelihood.spectrum, window.sample.spectrum / window.total
    # The start is moved to the ranks among single collisions, and gets the width of their tail.
    centrality, singles = nodes(start.shape[1]) ** 2, np.cumsum(measured * purity) / (1 - share)
    ranks = np.interp(np.maximum(centrality, 0.02), singles, np.cumsum(measured))
    start = np.array([np.interp(ranks, centrality, row) for row in start])
    width = 0.6 * np.ptp(np.interp([0.01, 0.08], singles, window.sample.edges[1:]))
    width = max(width, start[0, 0] / 100)
    start[likelihood.curves.size] = np.log(width**2 * start[0] / start[0, 0])

    bounds = np.minimum(spectrum.cells.bounds[:-1], len(measured) - 1)
    in_bins = np.add.reduceat([measured * purity, measured], bounds, axis=1)
    purity = in_bins[0] / (in_bins[1] + 1e-12)
    in_cells = purity[spectrum.cells.bin]
    precision = spectrum.precision * np.maximum(in_cells, 0.1)
    alone = replace(spectrum, contents=spectrum.contents * in_cells, precision=precision)
    return descend(replace(likelihood, spectrum=alone), start).regressions, purity


def _fit_with_pairs(
    window: Window, likelihood: Likelihood, start: Array, share: float, purity: Array | None
) -> KernelFit:
    """Fit, and remake the pairs of the fit's own single collisions, until their share settles."""
    previous, spectrum = 0.0, likelihood.spectrum
    piled = replace(spectrum, pile_up=pile_up_shares(window, spectrum.cells, purity))
    fit = descend(replace(likelihood, spectrum=piled), start, share)
    for _ in range(5):
        settled = fit.pile_up < _LIGHT_PILE_UP or abs(fit.pile_up - previous) < _LIGHT_PILE_UP / 3
        if settled or not np.isfinite(fit.cost):
            break
        previous, (alone, pairs) = fit.pile_up, singles_and_pairs(fit)
        shares = pile_up_shares(window, spectrum.cells, alone / (alone + pairs))
        fit = refit(fit, spectrum=replace(spectrum, pile_up=shares))
    return fit
