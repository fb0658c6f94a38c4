"""Whether a fit fixes the result: it must describe the spectrum, and the spectrum must have a knee.

A reduced chi-square grows with the number of events for any model that is not exact, so it is no
test of our method. What counts is how large the misfit is, beyond what the statistics explain.
"""

from collections.abc import Callable

import numpy as np

from impaqmd.recon.fit.ensemble import Ensemble
from impaqmd.recon.fit.goodness import CONVERGED, MOST_RESIDUAL, MOST_SHIFT  # noqa: F401  # OLD
from impaqmd.recon.fit.likelihood import KernelFit
from impaqmd.recon.fit.pile_up import heavy_shares
from impaqmd.recon.kernel.geometry import node_weights
from impaqmd.recon.quality.shape import odd_shape, second_knee
from impaqmd.recon.spectrum.normalisation import Normalisation
from impaqmd.recon.spectrum.window import Window

_KNEE_SHARPNESS, _PLATEAU_END = 0.8, 0.3
"""The length of a tenfold fall in the tail, over that of one on the plateau, may be this much. The
plateau ends at the second number's rank. By hand."""
_MOST_PILE_UP = 0.2  # By hand.
_UNSETTLED, _UNSETTLED_SHARE = 0.025, 0.3
"""A fit with this residual cannot rule out pile-up, if the spectrum allows that share. By hand."""
_LEAST_FALL = 1.1
"""The logarithm of a falling observable drops at least this fast with c_b. By hand, between
PHENIX's central selection and our generated spectra."""
_CHECKED_ANCHORS = 0.4, 0.95  # Where that is asked: from the first, up to the second. By hand.
_SMALL_DISC, _SOFT_END = 8.0, 0.7
"""A disc below this radius [fm] may be a simulation that was cut in b. Its spectrum then ends in a
tail, at least so long against its plateau: a cut on the observable gives 0.48 at most. By hand."""
_UPPER_ROOM = 0.8
"""The knee must lie so many widths inside an upper limit. By hand."""
_BINS_A_WIDTH, _LEAST_WIDTH = 1 / 3, 0.002
"""The knee's width must be this many bins, and this share of the mean's whole range. By hand."""


def judge(
    ensemble: Ensemble,
    misfit: Callable[[Ensemble], str],
    normalisation: Normalisation,
    b_max: float | None,
) -> str:
    """`CONVERGED`, or the reason why the result cannot be used.

    `misfit` is the method's test. `b_max` is the option, by which a simulation states its cut in b.
    """
    fit, window = ensemble.preferred, ensemble.window
    if odd := odd_shape(window, generated=normalisation.generated):
        return odd
    if not np.isfinite(fit.cost):
        return "the fit did not converge from any start"
    claimed = not normalisation.generated and normalisation.hundred_percent == 1
    cause = claimed and _not_minimum_bias(fit, window, b_max)
    cause = cause or _no_knee(fit, window) or _piled_up(fit, window, normalisation.generated)
    cause = cause or misfit(ensemble)
    if not (cause or normalisation.generated or window.sample.axes[0].rising):
        cause = second_knee(window, fit.pile_up)
    return cause or CONVERGED


def residual_misfit(ensemble: Ensemble) -> str:
    """Why the fits do not describe the spectrum, if they do not."""
    fit, window = ensemble.preferred, ensemble.window
    if misfit := fit.first_goodness.misfit:
        return (
            f"no fit describes the spectrum of {window.sample.names[0]}: the best is {misfit}. "
            "Check its direction "
            "(--rising), and leave out trigger losses (--threshold) and false tails (--upper)"
        )
    if not ensemble.accepted:
        return (
            f"no fit converged to a mean of {window.sample.names[0]} that keeps its direction "
            "with b: put another observable first, or check --rising"
        )
    return ""


def _no_knee(fit: KernelFit, window: Window) -> str:
    """The knee is the mean at b = 0. Only the tail past it shows the kernel's width."""
    spectrum, curves, name = fit.likelihood.spectrum, fit.likelihood.curves, window.sample.names[0]
    cells, sign = spectrum.cells, np.sign(spectrum.cells.edges[-1])
    away, width = sign * fit.regressions[0], np.exp(fit.regressions[curves.size] / 2)
    edges = sign * window.sample.edges[window.start : window.stop + 1]
    if spectrum.limited and away[0] - edges[0] < _UPPER_ROOM * width[0]:
        return f"the upper limit cuts off the knee of {name}: move --upper into the tail"
    at_knee = np.diff(edges)[np.clip(np.searchsorted(edges, away[0]) - 1, 0, len(edges) - 2)]
    if width[0] < max(_BINS_A_WIDTH * at_knee, _LEAST_WIDTH * np.ptp(away)):
        return (
            f"the spectrum of {name} ends abruptly, or its bins are too coarse to show the knee: "
            "give its whole central tail, in finer bins"
        )
    singles = cells.by_bin(cells.probabilities(fit.likelihood.family, fit.regressions))
    ranks = np.cumsum(singles @ node_weights(curves.count))[:-1]
    # An exponential falls tenfold over the same distance everywhere; past a knee it is faster.
    reach = min(curves.reach, _PLATEAU_END)
    shares = np.log(reach * np.array([1 / 300, 1 / 30, 1 / 10, 1]))
    sharpness = 0.0
    if ranks[0] < np.exp(shares[1]):
        slope = np.diff(np.log(ranks[:2])) / np.diff(sign * cells.edges[1:3])
        x = np.interp(shares, np.log(ranks), sign * cells.edges[1:-1])
        x += np.minimum(shares - np.log(ranks[0]), 0) / slope
        sharpness = (x[1] - x[0]) / (x[3] - x[2])
    if sharpness > _KNEE_SHARPNESS or fit.is_flat:
        return (
            f"the spectrum of {name} has no knee, where a plateau gives way to a steep tail, so it "
            "cannot tell fluctuations from b: use a wider range of centrality or another observable"
        )
    return ""


def _piled_up(fit: KernelFit, window: Window, generated: bool) -> str:
    """Heavy pile-up fills the tail past the knee, where it passes for fluctuations."""
    share = f"{fit.pile_up:.0%} of"
    if fit.pile_up <= _MOST_PILE_UP:
        doubtful = fit.likelihood.curves.exponential[0] and not generated
        doubtful = doubtful and fit.first_goodness.residual > _UNSETTLED
        if not (doubtful and any(p > _UNSETTLED_SHARE for p, _ in heavy_shares(window))):
            return ""
        share = "heavy"
    return (
        f"the spectrum of {window.sample.names[0]} has no knee, or {share} pile-up that hides it: "
        "reject pile-up first, take runs at a lower rate, or use another observable"
    )


def _not_minimum_bias(fit: KernelFit, window: Window, b_max: float | None) -> str:
    """Over most of the cross-section, whatever counts participants falls to a small part."""
    reach = min(window.anchor, _CHECKED_ANCHORS[1])
    falls = fit.likelihood.curves.exponential[0] and not window.sample.axes[0].rising
    if not falls or reach < _CHECKED_ANCHORS[0]:
        return ""
    if b_max and b_max < _SMALL_DISC and window.anchor == 1:
        plateau, tail = np.abs(np.diff(window.value_at(np.array([0.7, 0.9, 0.995]))))
        if tail > _SOFT_END * plateau:
            return ""
    left = window.value_at(reach) / window.value_at(0.01)
    if left < np.exp(-_LEAST_FALL * reach):
        return ""
    return (
        f"{window.sample.names[0]} falls by only {1 - left:.0%} over {reach:.0%} of the "
        "cross-section, as in a central selection and not in minimum bias: give --threshold with "
        "its true --anchor, and subtract any pedestal; for a simulation cut in b, give --b-max"
    )
