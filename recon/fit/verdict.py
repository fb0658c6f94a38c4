"""Whether a fit fixes the result: it must describe the spectrum, which must have a knee."""

from dataclasses import replace

import numpy as np

from impaqmd.recon.base.options import Options
from impaqmd.recon.fit.ensemble import PAPER_CHI2, Ensemble
from impaqmd.recon.fit.goodness import CONVERGED
from impaqmd.recon.fit.likelihood import KernelFit
from impaqmd.recon.fit.pile_up import mismeasured_gain
from impaqmd.recon.quality.shape import odd_shape, second_knee
from impaqmd.recon.spectrum.normalisation import Normalisation
from impaqmd.recon.spectrum.window import Window

_UPPER_ROOM = 0.8  # Widths of the kernel from the knee to an upper limit. By hand.
_WIDEST_BIN = 3  # At the knee, in widths of the kernel. By hand.
_LONGEST_TAIL = 0.8  # The length of a tenfold fall in the tail, over one on the plateau. By hand.
_MOST_PILE_UP = 0.2  # The share of pairs beyond which they hide the knee. By hand.
_FAINT_TAIL = 0.01  # This share of false pairs moves a class by 0.04 fm. Set on UrQMD's tracks.
_MISMEASURED_GAIN = 8.0  # In chi-square. Set on four spectra with true pile-up, which gave up to 2.
_LEAST_FALL = 1.1  # Of log(observable) with c_b. Set on PHENIX's central selection and our spectra.
_SMALL_DISC = 8.0  # [fm]. A simulation that is cut inside this b falls less. By hand.
_HIGH_ANCHOR = 0.95  # That of a threshold which cuts off only grazing collisions. By hand.
_SHORTEST_END = 0.7  # Its peripheral tail over its plateau. A cut on the observable gives 0.48.


def judge(ensemble: Ensemble, normalisation: Normalisation, options: Options) -> str:
    """`CONVERGED`, or the first reason why the result cannot be used."""
    fit, window, generated = ensemble.preferred, ensemble.window, normalisation.generated
    name, axis = window.sample.names[0], window.sample.axes[0]
    # Which shapes are odd depends on the ranks. If the anchor is a guess, a high one must agree.
    has_anchor = normalisation.hundred_percent == 1
    windows = [window] if has_anchor else [window, replace(window, anchor=_HIGH_ANCHOR)]
    if all(reasons := [odd_shape(x, generated=generated) for x in windows]):
        return reasons[0]
    if not np.isfinite(fit.cost):
        return "the fit did not converge from any start"

    # Over most of the cross-section, whatever counts participants falls to a small part.
    falls = fit.likelihood.curves.exponential[0] and not axis.rising
    on_trust = not generated and has_anchor and window.anchor >= 0.4
    if on_trust and falls and not _is_cut_in_b(window, options):
        reach = min(window.anchor, 0.95)
        if (left := window.value_at(reach) / window.value_at(0.01)) >= np.exp(-_LEAST_FALL * reach):
            return (
                f"{name} falls by only {1 - left:.0%} over {reach:.0%} of the cross-section, as in "
                "a central selection and not in minimum bias: give --threshold with its true "
                "--anchor, and subtract any pedestal; for a simulation cut in b, give --b-max"
            )

    # The knee is the mean at b = 0. Only the tail past it shows the kernel's width.
    knee, width = axis.sign * fit.knee, fit.first_widths[0]
    edges = axis.sign * window.sample.edges[window.start : window.stop + 1]
    if fit.likelihood.spectrum.limited and knee - edges[0] < _UPPER_ROOM * width:
        return f"the upper limit cuts off the knee of {name}: move --upper into the tail"
    if np.diff(edges)[np.searchsorted(edges[1:-1], knee)] > _WIDEST_BIN * width:
        return (
            f"the spectrum of {name} ends abruptly, or its bins are too coarse to show the knee: "
            "give its whole central tail, in finer bins"
        )
    if _tail_length(fit, axis.sign) > _LONGEST_TAIL or fit.is_flat:
        return (
            f"the spectrum of {name} has no knee, where a plateau gives way to a steep tail, so it "
            "cannot tell fluctuations from b: use a wider range of centrality or another observable"
        )

    # What lies past the knee may be heavy pile-up that hides it, or not be pile-up at all.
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
    reasons = [second_knee(x, fit.pile_up) for x in windows]
    if not generated and not axis.rising and all(reasons):
        return reasons[0]

    # The fit must describe the spectrum: by its chi-square in the paper, and else by its residual.
    if options.method == "paper" and not ensemble.accepted:
        degrees, chi2 = fit.likelihood.curves.degrees, fit.goodness.chi2_reduced
        return (
            f"no fit has a reduced chi-square under {PAPER_CHI2:g}: the best, at degrees "
            f"{degrees}, has {chi2:.2f}. Try --method best"
        )
    if options.method != "paper" and (misfit := fit.first_goodness.misfit):
        return (
            f"no fit describes the spectrum of {name}: the best is {misfit}. Check its direction "
            "(--rising), and leave out trigger losses (--threshold) and false tails (--upper)"
        )
    if not ensemble.accepted:
        return (
            f"no fit converged to a mean of {name} that keeps its direction with b: put another "
            "observable first, or check --rising"
        )
    return CONVERGED


def _is_cut_in_b(window: Window, options: Options) -> bool:
    """Whether the data are said to fill a small disc, and end in a tail as such data do."""
    plateau, tail = np.abs(np.diff(window.value_at(np.array([0.7, 0.9, 0.995]))))
    is_small = (options.b_max or np.inf) < _SMALL_DISC
    return is_small and window.anchor == 1 and tail > _SHORTEST_END * plateau


def _tail_length(fit: KernelFit, sign: int) -> float:
    """That of a tenfold fall in the tail, over that of one on the plateau: 1 for an exponential."""
    ranks, edges = np.cumsum(fit.singles)[:-1], sign * fit.likelihood.spectrum.cells.edges[1:-1]
    plateau_end = min(fit.likelihood.curves.reach, 0.3)
    log_marks = np.log(plateau_end * np.array([1 / 300, 1 / 30, 1 / 10, 1]))
    if ranks[0] >= np.exp(log_marks[1]):  # The first bin holds the whole tail.
        return 0.0
    x = np.interp(log_marks, np.log(ranks), edges)
    slope = np.diff(np.log(ranks[:2])) / np.diff(edges[:2])
    x += np.minimum(log_marks - np.log(ranks[0]), 0) / slope
    return float((x[1] - x[0]) / (x[3] - x[2]))
