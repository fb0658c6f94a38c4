"""Whether a fit fixes the result: it must describe the spectrum, and the spectrum must have a knee.

Each test gives its reason for a refusal, or an empty string if it has none.
"""

from collections.abc import Callable

import numpy as np

from impaqmd.recon.fit.ensemble import Ensemble
from impaqmd.recon.fit.goodness import CONVERGED
from impaqmd.recon.fit.likelihood import KernelFit
from impaqmd.recon.fit.pile_up import mismeasured_gain
from impaqmd.recon.kernel.geometry import node_weights
from impaqmd.recon.quality.shape import odd_shape, second_knee
from impaqmd.recon.spectrum.normalisation import Normalisation
from impaqmd.recon.spectrum.window import Window

_UPPER_ROOM = 0.8  # Widths of the kernel from the knee to an upper limit. By hand.
_WIDEST_BIN = 3  # At the knee, in widths of the kernel. By hand.
_LONGEST_TAIL = 0.8  # The length of a tenfold fall in the tail, over one on the plateau. By hand.
_MOST_PILE_UP = 0.2  # The share of pairs beyond which they hide the knee. By hand.
_FAINT_TAIL = 0.01  # This share of false pairs moves a class by 0.04 fm. Set on UrQMD's tracks.
_MISMEASURED_GAIN = 8.0
"""In chi-square, for a tail to be one of mismeasured events. Set on four spectra with true pile-up,
which gave 2 at most."""
_LEAST_FALL = 1.1  # Of log(observable) with c_b. Set on PHENIX's central selection and our spectra.
_SMALL_DISC = 8.0  # [fm]. A simulation that is cut inside this b falls less. By hand.
_SHORTEST_END = 0.7  # Its peripheral tail over its plateau. A cut on the observable gives 0.48.


def judge(
    ensemble: Ensemble,
    misfit: Callable[[Ensemble], str],
    normalisation: Normalisation,
    cut_at: float | None,
) -> str:
    """`CONVERGED`, or the reason why the result cannot be used.

    `misfit` is the method's own test. `cut_at` is the b [fm] up to which a simulation was drawn.
    """
    fit, window, generated = ensemble.preferred, ensemble.window, normalisation.generated
    if reason := odd_shape(window, generated=generated):
        return reason
    if not np.isfinite(fit.cost):
        return "the fit did not converge from any start"
    on_trust = not generated and normalisation.hundred_percent == 1
    if on_trust and (reason := _central_selection(fit, window, cut_at)):
        return reason
    if reason := _hidden_knee(fit, window) or _false_pile_up(fit, window):
        return reason
    may_mix_gains = not generated and not window.sample.axes[0].rising
    if may_mix_gains and (reason := second_knee(window, fit.pile_up)):
        return reason
    return misfit(ensemble) or CONVERGED


def residual_misfit(ensemble: Ensemble) -> str:
    """Why the fits do not describe the spectrum, if they do not."""
    name = ensemble.window.sample.names[0]
    if misfit := ensemble.preferred.first_goodness.misfit:
        return (
            f"no fit describes the spectrum of {name}: the best is {misfit}. Check its direction "
            "(--rising), and leave out trigger losses (--threshold) and false tails (--upper)"
        )
    if not ensemble.accepted:
        return (
            f"no fit converged to a mean of {name} that keeps its direction with b: put another "
            "observable first, or check --rising"
        )
    return ""


def _hidden_knee(fit: KernelFit, window: Window) -> str:
    """The knee is the mean at b = 0. Only the tail past it shows the kernel's width."""
    name, sign = window.sample.names[0], window.sample.axes[0].sign
    knee, width = sign * fit.knee, fit.first_widths[0]
    edges = sign * window.sample.edges[window.start : window.stop + 1]
    if fit.likelihood.spectrum.limited and knee - edges[0] < _UPPER_ROOM * width:
        return f"the upper limit cuts off the knee of {name}: move --upper into the tail"
    bin_width = np.diff(edges)[np.clip(np.searchsorted(edges, knee) - 1, 0, len(edges) - 2)]
    if bin_width > _WIDEST_BIN * width:
        return (
            f"the spectrum of {name} ends abruptly, or its bins are too coarse to show the knee: "
            "give its whole central tail, in finer bins"
        )
    if _tail_length(fit, sign) > _LONGEST_TAIL or fit.is_flat:
        return (
            f"the spectrum of {name} has no knee, where a plateau gives way to a steep tail, so it "
            "cannot tell fluctuations from b: use a wider range of centrality or another observable"
        )
    return ""


def _tail_length(fit: KernelFit, sign: int) -> float:
    """That of a tenfold fall in the tail, over that of one on the plateau: 1 for an exponential."""
    cells, curves = fit.likelihood.spectrum.cells, fit.likelihood.curves
    singles = cells.by_bin(cells.probabilities(fit.likelihood.family, fit.regressions))
    ranks, edges = np.cumsum(singles @ node_weights(curves.count))[:-1], sign * cells.edges[1:-1]
    plateau_end = min(curves.reach, 0.3)
    log_marks = np.log(plateau_end * np.array([1 / 300, 1 / 30, 1 / 10, 1]))
    if ranks[0] >= np.exp(log_marks[1]):  # The first bin holds the whole tail.
        return 0.0
    x = np.interp(log_marks, np.log(ranks), edges)
    slope = np.diff(np.log(ranks[:2])) / np.diff(edges[:2])
    x += np.minimum(log_marks - np.log(ranks[0]), 0) / slope
    return float((x[1] - x[0]) / (x[3] - x[2]))


def _false_pile_up(fit: KernelFit, window: Window) -> str:
    """A tail past the knee may be heavy pile-up that hides it, or not be pile-up at all."""
    name = window.sample.names[0]
    if fit.pile_up > _MOST_PILE_UP:
        return (
            f"the spectrum of {name} has no knee, or a tail like that of {fit.pile_up:.0%} pile-up "
            "hides it: reject pile-up first, take runs at a lower rate, or use another observable"
        )
    if fit.pile_up > _FAINT_TAIL and mismeasured_gain(window, fit) > _MISMEASURED_GAIN:
        return (
            f"the spectrum of {name} has a tail past its knee that is not that of pile-up, as "
            "if some events were measured too high: mend or leave out those events (--select), or "
            "use another observable"
        )
    return ""


def _central_selection(fit: KernelFit, window: Window, cut_at: float | None) -> str:
    """Over most of the cross-section, whatever counts participants falls to a small part."""
    reach = min(window.anchor, 0.95)
    falls = fit.likelihood.curves.exponential[0] and not window.sample.axes[0].rising
    if not falls or reach < 0.4:
        return ""
    if cut_at and cut_at < _SMALL_DISC and window.anchor == 1:
        plateau, tail = np.abs(np.diff(window.value_at(np.array([0.7, 0.9, 0.995]))))
        if tail > _SHORTEST_END * plateau:
            return ""
    left = window.value_at(reach) / window.value_at(0.01)
    if left < np.exp(-_LEAST_FALL * reach):
        return ""
    return (
        f"{window.sample.names[0]} falls by only {1 - left:.0%} over {reach:.0%} of the "
        "cross-section, as in a central selection and not in minimum bias: give --threshold with "
        "its true --anchor, and subtract any pedestal; for a simulation cut in b, give --b-max"
    )
