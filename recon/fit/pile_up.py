"""Events that are two collisions: the spectrum of single ones, folded with itself.

The measured spectrum stands in for the single collisions at first. Where pile-up is heavy, it holds
too many pairs for that, so the fit and the folding are repeated in turn.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.fit.likelihood import Fit, descend, refit
from impaqmd.recon.response.geometry import node_weights, nodes
from impaqmd.recon.spectrum.window import Window, pile_up_shares

_LIGHT, _SETTLED = 0.015, 0.005
"""Above the first share the folding is repeated, until the share changes by less than the second.
By hand."""
_HEAVY, _WIDE, _MISFIT = 0.25, 0.15, 0.02
"""A second start has this share of pile-up. It is tried where the knee is wider than the second
number times its value, as a tail of pairs makes it seem, or the residual is over the third. By
hand."""


def may_hide_pile_up(plain: Fit) -> bool:
    """Whether a fit without pile-up may have taken a tail of pairs for fluctuations."""
    size = plain.likelihood.curves.size
    wide = np.exp(plain.local[size, 0] / 2) > _WIDE * plain.local[0, 0]
    improvable = size == 1 and plain.cost > plain.freedom + np.sqrt(2 * plain.freedom)
    return bool(wide and improvable) or plain.residual(first_only=True) > _MISFIT


def with_pile_up(window: Window, plain: Fit, guess: Array) -> Fit:
    """The best fit that has pile-up, given the `plain` one and the local table it started from."""
    spectrum, size = plain.likelihood.spectrum, plain.likelihood.curves.size

    def start(local: Array, share: float, purity: Array | None = None, **changes: Any) -> Fit:
        piled = replace(spectrum, pile_up=pile_up_shares(window, spectrum.cells, purity))
        likelihood = replace(plain.likelihood, spectrum=piled, **changes)
        return _settled(window, descend(likelihood, local, share))

    fits = [start(guess, 1e-3)]
    if may_hide_pile_up(plain):
        seen = np.maximum(spectrum.cells.by_bin(spectrum.contents) / window.total, 1e-12)
        purity = (np.cumsum(seen) > _HEAVY / 3).astype(float)
        for _ in range(2):
            pairs = spectrum.cells.by_bin(pile_up_shares(window, spectrum.cells, purity))
            purity = np.clip(1 - _HEAVY * pairs / seen, 0, 1) * (np.cumsum(seen) > _HEAVY / 5)
        # The start is read off the ranks of the single collisions, with a sharper knee.
        at, singles = nodes(guess.shape[1]) ** 2, np.cumsum(seen * purity) / (seen @ purity)
        ranks = np.interp(np.maximum(at, 0.02), singles, np.cumsum(seen))
        local = np.array([np.interp(ranks, at, row) for row in guess])
        local[size] -= np.log(6)
        # The later observables join once the first has found its knee.
        trust = plain.likelihood.later_trust
        rival = start(local, _HEAVY, purity, later_trust=trust / (1 if size == 1 else 100))
        fits += [refit(rival, later_trust=trust)] if rival.pile_up > _LIGHT else []
    return min(fits, key=lambda fit: fit.cost)


def parts(fit: Fit) -> tuple[Array, Array]:
    """The shares of all events that are one collision, and two, in each bin of the fit."""
    spectrum = fit.likelihood.spectrum
    single = spectrum.cells.probabilities(fit.likelihood.family, fit.local)
    alone = (1 - fit.pile_up) * spectrum.cells.by_bin(single @ node_weights(single.shape[1]))
    return alone, fit.pile_up * spectrum.cells.by_bin(np.asarray(spectrum.pile_up))


def _settled(window: Window, fit: Fit) -> Fit:
    """The fit whose pairs are made of its own single collisions."""
    last, spectrum = 0.0, fit.likelihood.spectrum
    for _ in range(5):
        if not np.isfinite(fit.cost) or fit.pile_up < _LIGHT or abs(fit.pile_up - last) < _SETTLED:
            break
        last, (alone, pairs) = fit.pile_up, parts(fit)
        shares = pile_up_shares(window, spectrum.cells, alone / (alone + pairs))
        fit = refit(fit, spectrum=replace(spectrum, pile_up=shares))
    return fit
