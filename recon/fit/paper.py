"""The fits of `--method paper`, and its test of them."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.base.options import Options
from impaqmd.recon.fit.ensemble import Ensemble
from impaqmd.recon.fit.first_fit import starting_kernel
from impaqmd.recon.fit.likelihood import KernelFit, Likelihood, descend, polish
from impaqmd.recon.kernel.parametrisation import PaperCurves
from impaqmd.recon.spectrum.window import Window, spectrum_between

_MOST_CHI2 = 2.0  # The paper's limit on the reduced chi-square.
_NODES = 64
_BINS = 60  # Even bins of the first observable. The paper does not give its own.
_SLICES = 14  # Of the second observable in each bin.
_FEWEST_EVENTS = 10  # In the first bin, which takes in the far tail.


def paper_ensemble(window: Window, options: Options, advance: Callable[[int], object]) -> Ensemble:
    """The paper's method: Eqs. 9 to 12 at all degrees, under a reduced chi-square of 2."""
    sample = window.sample
    if len(sample.axes) > 2:
        raise InputError("--method paper takes one or two observables")
    step = max((window.stop - window.start) // _BINS, 1)
    even = np.append(np.arange(window.start, window.stop, step), window.stop)
    filled = window.ranks[even - window.start] * window.total
    keep = np.append(
        True, (filled[1:] > _FEWEST_EVENTS * sample.spectrum.sum() / sample.effective_events)
    )
    spectrum = spectrum_between(window, even[keep], _SLICES)
    guess, ours = starting_kernel(window, spectrum, degrees=(1, 1))
    sign = sample.axes[0].sign * sample.axes[-1].sign
    curves = PaperCurves((1, 1), _NODES, ours.reach, ours.scale, (True,) * ours.size, sign)

    by_degrees: dict[tuple[int, int], KernelFit] = {}
    n_max, m_max = options.degrees or (5, 5)
    for n, m in product(range(1, n_max + 1), range(min(m_max, 1), m_max + 1)):
        likelihood = Likelihood(spectrum, "gaussian", replace(curves, degrees=(n, m)))
        simpler = [by_degrees[key] for key in ((n - 1, m), (n, m - 1)) if key in by_degrees]
        starts = [min(simpler, key=_cost).regressions] if simpler else []
        if n <= 3 and m <= 2:
            starts.append(guess)
        by_degrees[n, m] = polish(min((descend(likelihood, start) for start in starts), key=_cost))
        advance(1)
    fits = [by_degrees[n_max, m_max]] if options.degrees else list(by_degrees.values())
    accepted = [fit for fit in fits if fit.converged and fit.goodness.chi2_reduced < _MOST_CHI2]
    if not accepted:
        return Ensemble(window, fits, accepted, min(fits, key=_cost))
    return Ensemble(window, fits, accepted, min(accepted, key=lambda fit: len(fit.parameters)))


def _cost(fit: KernelFit) -> float:
    return fit.cost


def paper_misfit(ensemble: Ensemble) -> str:
    """Why no fit is accepted, if none is."""
    if ensemble.accepted:
        return ""
    fit = ensemble.preferred
    return (
        f"no fit has a reduced chi-square under {_MOST_CHI2:g}: the best, at degrees "
        f"{fit.likelihood.curves.degrees}, has {fit.goodness.chi2_reduced:.2f}. Try --method best"
    )
