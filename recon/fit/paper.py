"""The fits of `--method paper`, and its test of them."""

from collections.abc import Callable
from itertools import product

import numpy as np

from impaqmd.errors import InputError
from impaqmd.recon.base.options import Options
from impaqmd.recon.fit.ensemble import Ensemble
from impaqmd.recon.fit.first_fit import first_guess
from impaqmd.recon.fit.likelihood import KernelFit, Likelihood, descend, polish
from impaqmd.recon.kernel.parametrisation import PaperCurves
from impaqmd.recon.spectrum.window import Window, spectrum_between

_MOST_CHI2 = 2.0  # The paper's.
_NODES, _BINS, _SLICES, _LEAST = 64, 60, 14, 10
"""Even bins of the first observable, slices of the second, and events in the first bin. By hand."""


def check_options(options: Options) -> None:
    if options.blur or options.kernel not in (None, "gaussian"):
        raise InputError("--method paper has a Gaussian kernel and no blur: use --method best")


def paper_ensemble(window: Window, options: Options, advance: Callable[[int], object]) -> Ensemble:
    """The paper's method: Eqs. 9 to 12 at all degrees, under a reduced chi-square of 2."""
    sample = window.sample
    if len(sample.axes) > 2:
        raise InputError("--method paper takes one or two observables")
    step = max((window.stop - window.start) // _BINS, 1)
    even = np.append(np.arange(window.start, window.stop, step), window.stop)
    filled = window.ranks[even - window.start] * window.total
    keep = np.append(True, (filled[1:] > _LEAST * sample.spectrum.sum() / sample.effective_events))
    spectrum = spectrum_between(window, even[keep], _SLICES)
    guess, shape = first_guess(window, spectrum)
    sign = 1.0 if len({axis.rising for axis in sample.axes}) == 1 else -1.0
    shape |= {"exponential": (True,) * len(sample.axes), "count": _NODES}
    found: dict[tuple[int, int], KernelFit] = {}
    n_max, m_max = options.degrees or (5, 5)
    for n, m in product(range(1, n_max + 1), range(min(m_max, 1), m_max + 1)):
        likelihood = Likelihood(spectrum, "gaussian", PaperCurves((n, m), **shape, sign=sign))
        below = [found[key] for key in ((n - 1, m), (n, m - 1)) if key in found]
        starts = [min(below, key=lambda fit: fit.cost).regressions] if below else []
        starts += [guess] * (n <= 3 and m <= 2)
        found[n, m] = polish(min((descend(likelihood, s) for s in starts), key=lambda f: f.cost))
        advance(1)
    fits = [found[n_max, m_max]] if options.degrees else list(found.values())
    accepted = [fit for fit in fits if fit.converged and fit.goodness.chi2_reduced < _MOST_CHI2]
    preferred = min(accepted or fits, key=lambda fit: len(fit.parameters) if accepted else fit.cost)
    return Ensemble(window, fits, accepted, preferred)


def paper_misfit(ensemble: Ensemble) -> str:
    """Why no fit is accepted, if none is."""
    if ensemble.accepted:
        return ""
    fit = ensemble.preferred
    return (
        f"no fit has a reduced chi-square under {_MOST_CHI2:g}: the best, at degrees "
        f"{fit.likelihood.curves.degrees}, has {fit.goodness.chi2_reduced:.2f}. Try --method best"
    )
