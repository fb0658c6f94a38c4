"""Events that are two collisions: the spectrum of single ones, folded with itself.

The measured spectrum stands in for the single collisions at first. Where pile-up may be heavy, it
holds too many pairs for that. They are then taken out for further starts, and the fit and the
folding are repeated in turn.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.fit.likelihood import KernelFit, Likelihood, descend, refit
from impaqmd.recon.kernel.geometry import node_weights, nodes
from impaqmd.recon.spectrum.window import Window, pile_up_shares

_LIGHT, _SETTLED = 0.015, 0.005
"""Above the first share the folding is repeated, until the share changes by less than the second.
By hand."""
_SHARES, _POINTS, _TAIL = np.arange(0, 0.4, 0.01), 256, 1e-3
"""The spectrum is unfolded for these shares of pile-up, on so many values up to this rank."""
_HEAVY, _TRIED = 0.075, np.array([0.4, 0.55, 0.7, 0.85])
"""If the spectrum allows more than this, which ordinary ones do not, fits start from these parts of
the most that it allows. By hand."""
_KNEE, _KNEE_WIDTH = np.array([0.01, 0.08]), 0.6
"""Two ranks, and the share of their distance that is taken as the knee's width. By hand."""


def heavy_shares(window: Window) -> list[tuple[float, Array]]:
    """Large shares p of pairs, if the spectrum allows any, each with its narrow bins' purities.

    The spectrum is (1 - p) S + p S * S, whose Fourier transform is a quadratic equation for the
    single collisions S. Too large a p leaves S negative in the tail.
    """
    sample = window.sample
    edges, contents = sample.edges[window.stop :: -1], sample.spectrum[: window.stop][::-1]
    step = window.value_at(window.beyond + _TAIL) / _POINTS
    step = np.ceil(step) if sample.axes[0].integer else step
    grid = step * (np.arange(4 * _POINTS + 1) - 0.5)
    below = np.append(0, np.cumsum(contents)) / contents.sum() * window.anchor
    seen = np.diff(np.append(0, np.interp(grid[1:], edges, below)))
    seen[int(max(edges[0], 0) / 3 / step)] += 1 - window.anchor
    p = _SHARES[1:, None]
    root = np.sqrt((1 - p) ** 2 + 4 * p * np.fft.rfft(seen))
    alone = np.vstack([seen, (1 - p) * np.fft.irfft((root - (1 - p)) / (2 * p))])
    above, measured = (np.cumsum(x[..., ::-1], axis=-1)[..., ::-1] for x in (alone, seen))
    noise = 2 * np.sqrt(np.abs(measured) / sample.effective_events) + measured / 10
    # Beyond the measured tail, every share but the right one leaves ripples.
    most = np.flatnonzero(np.all((above > -noise)[:, measured > _TAIL], axis=1))[-1]
    purities = np.clip(alone / np.maximum(seen, 1e-12), 0, 1)
    purities *= np.logical_and.accumulate(above > noise / 2, axis=1)
    tried = np.unique(np.rint(most * _TRIED).astype(int)) if _SHARES[most] > _HEAVY else ()
    centres, points = sample.axes[0].centres[::-1], grid[1:] - step / 2
    return [(float(_SHARES[k]), np.interp(centres, points, purities[k])) for k in tried]


def with_pile_up(window: Window, plain: KernelFit, guess: Array) -> KernelFit:
    """The best fit that has pile-up, given the `plain` one and the regressions it started from."""
    spectrum, size = plain.likelihood.spectrum, plain.likelihood.curves.size

    def start(
        regressions: Array, share: float, purity: Array | None = None, **changes: Any
    ) -> KernelFit:
        piled = replace(spectrum, pile_up=pile_up_shares(window, spectrum.cells, purity))
        likelihood = replace(plain.likelihood, spectrum=piled, **changes)
        return _settled(window, descend(likelihood, regressions, share))

    fits = [start(guess, 1e-3)]
    # The later observables join once the first has found its knee.
    chi2_scale = plain.likelihood.later_scale
    wary = replace(plain.likelihood, later_scale=chi2_scale / (1 if size == 1 else 100))
    for share, purity in heavy_shares(window):
        regressions, purity = _single_collisions(window, wary, guess, share, purity)
        rival = start(regressions, share, purity, later_scale=wary.later_scale)
        fits += [refit(rival, later_scale=chi2_scale)] if rival.pile_up > _LIGHT else []
    return min(fits, key=lambda fit: fit.cost)


def _single_collisions(
    window: Window, likelihood: Likelihood, guess: Array, share: float, purity: Array
) -> tuple[Array, Array]:
    """The regressions that fit the spectrum less its pairs, and the purity of the fit's bins."""
    spectrum, seen = likelihood.spectrum, window.sample.spectrum / window.total
    at, singles = nodes(guess.shape[1]) ** 2, np.cumsum(seen * purity) / (1 - share)
    ranks = np.interp(np.maximum(at, 2 * _KNEE[0]), singles, np.cumsum(seen))
    regressions = np.array([np.interp(ranks, at, row) for row in guess])
    width = _KNEE_WIDTH * np.ptp(np.interp(_KNEE, singles, window.sample.edges[1:]))
    width = max(width, regressions[0, 0] / 100)
    regressions[likelihood.curves.size] = np.log(width**2 * regressions[0] / regressions[0, 0])
    bounds = np.minimum(spectrum.cells.bounds[:-1], len(seen) - 1)
    purity = np.add.reduceat(seen * purity, bounds) / (np.add.reduceat(seen, bounds) + 1e-12)
    pure = purity[spectrum.cells.bin]
    precision = spectrum.precision * np.maximum(pure, 0.1)
    alone = replace(spectrum, contents=spectrum.contents * pure, precision=precision)
    return descend(replace(likelihood, spectrum=alone), regressions).regressions, purity


def parts(fit: KernelFit) -> tuple[Array, Array]:
    """The shares of all events that are one collision, and two, in each bin of the fit."""
    spectrum = fit.likelihood.spectrum
    single = spectrum.cells.probabilities(fit.likelihood.family, fit.regressions)
    alone = (1 - fit.pile_up) * spectrum.cells.by_bin(single @ node_weights(single.shape[1]))
    return alone, fit.pile_up * spectrum.cells.by_bin(np.asarray(spectrum.pile_up))


def _settled(window: Window, fit: KernelFit) -> KernelFit:
    """The fit whose pairs are made of its own single collisions."""
    last, spectrum = 0.0, fit.likelihood.spectrum
    for _ in range(5):
        if not np.isfinite(fit.cost) or fit.pile_up < _LIGHT or abs(fit.pile_up - last) < _SETTLED:
            break
        last, (alone, pairs) = fit.pile_up, parts(fit)
        shares = pile_up_shares(window, spectrum.cells, alone / (alone + pairs))
        fit = refit(fit, spectrum=replace(spectrum, pile_up=shares))
    return fit
