"""Eq. 18 for every class, averaged over the acceptable fits, and what makes it uncertain."""

from dataclasses import replace

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Family
from impaqmd.recon.base.statistics import group_means, midranks
from impaqmd.recon.classes.sorting import Singles, Sorting
from impaqmd.recon.fit.ensemble import Ensemble
from impaqmd.recon.fit.likelihood import KernelFit
from impaqmd.recon.kernel.families import cumulative
from impaqmd.recon.kernel.geometry import Distribution, Geometry, node_weights, nodes
from impaqmd.recon.kernel.kernel import Kernel, from_regressions

_ERROR_PER_PILE_UP = 10
"""The pairs are made of the same data, so the fit's errors are too small, by this factor on the
share of pile-up. By hand, on known kernels with a weak knee."""
_RANK_STEP = 0.1  # Of all collisions, between the measured means in the periphery. By hand.
_CORRECTED_STEPS = 60  # Even steps of b in the kernel's correction: far narrower than a class.
_RARE = 1e-5  # A probability below which the kernel is left as it is. By hand.
_BALANCED = 1e-7  # The share by which balanced classes may be off: far below any statistics.


def class_acceptance(
    sorting: Sorting, preferred: KernelFit, fit: KernelFit, *, balanced: bool, widening: float = 1.0
) -> Array:
    """P(class | c_b), of shape (classes, nodes): a fit's kernel, integrated over the classes.

    If `balanced`, each class is scaled to hold its measured share of the events. The kernel is
    wider by the `widening` in the periphery that the `preferred` fit has pooled.
    """
    singles, members, cells = sorting.singles, sorting.members, sorting.singles.cells
    family, size = fit.likelihood.family, fit.likelihood.curves.size
    by_cell = cells.probabilities(family, fit.regressions)
    if not balanced:
        return members[:-1] @ by_cell
    pooled = _bin_ranks(singles)[cells.bin] > preferred.likelihood.curves.reach
    if pooled.sum() > 1:
        continued = _continue_into_periphery(singles, fit)
        continued[size : 2 * size] += 2 * np.log(widening)
        by_cell = _share_out_periphery(by_cell, cells.probabilities(family, continued), pooled)
    return balance(members @ by_cell, members @ singles.share)[:-1]


def statistical_shifts(sorting: Sorting, fit: KernelFit) -> Array:
    """The change of P(class | c_b) for one standard error of each independent parameter."""
    by_cell, scores = sorting.singles.cells.with_scores(fit.likelihood.family, fit.regressions)
    scores *= by_cell[:, None]
    by_regression = np.tensordot(sorting.members[:-1], scores, 1)
    slopes = fit.likelihood.curves.derivatives(fit.likelihood.split(fit.parameters)[0])
    variances, combinations = np.linalg.eigh(fit.covariance[: len(slopes), : len(slopes)])
    slopes = np.tensordot((combinations * np.sqrt(np.abs(variances))).T, slopes, 1)
    shifts = np.einsum("pqn,kqn->pkn", slopes, by_regression)
    return shifts * (1 + _ERROR_PER_PILE_UP * fit.pile_up)


def balance(table: Array, shares: Array) -> Array:
    """Scale the rows of P(row | c_b) until each holds its share.

    Each column still sums to 1, so the rows' b distributions still sum to the prior. Where the
    spectrum is fitted this changes next to nothing. Where it is pooled, it moves the borders of the
    continued kernel to where the data have them. The factors are found by Newton's method.
    """
    weights = node_weights(table.shape[1])
    table, log_factors = (table + 1e-7) * shares[:, None].astype(bool), np.zeros(len(shares))
    longest_step, last_misfit = 2.0, np.inf
    for _ in range(100):
        scaled = table * np.exp(log_factors - log_factors.max())[:, None]
        scaled /= scaled.sum(axis=0)
        held = scaled @ weights
        misfit = np.abs(held - shares).sum()
        if misfit < _BALANCED:
            break
        if misfit > last_misfit:
            longest_step /= 2
        last_misfit = misfit
        curvature = np.diag(held * (1 + 1e-8) + 1e-14) - scaled * weights @ scaled.T
        step = np.linalg.solve(curvature, shares - held)
        log_factors += step * min(1, longest_step / np.abs(step).max())
    return scaled


def combined_kernel(singles: Singles, ensemble: Ensemble, *, balanced: bool) -> Kernel:
    """The mean of the acceptable kernels, in the preferred family: what single events are given."""
    sample, fits = singles.window.sample, ensemble.members
    continued = {fit: _continue_into_periphery(singles, fit) for fit in dict.fromkeys(fits)}
    regressions = np.mean([continued[fit] for fit in fits], axis=0)
    mean, covariance = from_regressions(regressions, len(sample.names))
    covariance *= 1 + 1e-10 * np.eye(len(sample.names))  # So that rounding leaves it definite.
    kernel = Kernel(
        names=sample.names,
        family=ensemble.preferred.likelihood.family,
        mean=mean,
        covariance=covariance,
        integer=tuple(axis.integer for axis in sample.axes),
    )
    return _with_correction(kernel, singles, ensemble, continued) if balanced else kernel


def _with_correction(
    kernel: Kernel, singles: Singles, ensemble: Ensemble, continued: dict[KernelFit, Array]
) -> Kernel:
    """The kernel with factors that give it the fits' mean P(x1 | c_b), as the classes have it."""
    cells, ranks, size = singles.cells, _bin_ranks(singles), len(kernel.names)
    reach = ensemble.preferred.likelihood.curves.reach
    # A step of the correction also ends where the periphery starts, and at the window's ends.
    inside = cells.by_bin(singles.inside * 1.0) > 0
    changes = np.diff([np.floor(_CORRECTED_STEPS * np.sqrt(ranks)), ranks > reach, inside])
    starts = np.append(0, np.flatnonzero(changes.any(axis=0)) + 1)
    if len(starts) < 2:
        return kernel
    edges, pooled = np.append(cells.edges[starts], cells.edges[-1]), ranks[starts] > reach

    def by_step(family: Family, regressions: Array) -> Array:
        below = cumulative(family, edges, regressions[0], np.exp(regressions[size]))
        return np.abs(np.diff(below, axis=0))

    tables = {}
    for fit, regressions in continued.items():
        fitted, onward = (by_step(fit.likelihood.family, x) for x in (fit.regressions, regressions))
        tables[fit] = _share_out_periphery(fitted, onward, pooled)
    shares = np.add.reduceat(cells.by_bin(singles.share), starts)
    wanted = balance(np.mean([tables[fit] for fit in ensemble.members], axis=0), shares)
    log_factors = np.log((wanted + _RARE) / (by_step(kernel.family, kernel.regressions) + _RARE))
    # The outer two steps are open, so their factors are placed just outside the inner edges.
    inner, tiny = edges[1:-1], 1e-9 * np.ptp(singles.window.sample.edges) * np.sign(edges[-1])
    points = np.concatenate([inner[:1] - tiny, (inner[1:] + inner[:-1]) / 2, inner[-1:] + tiny])
    return replace(
        kernel,
        correction=np.vstack([points, log_factors.T.round(4)])[:, np.argsort(points)],
        border=float(inner[max((~pooled).sum(), 1) - 1]) if pooled.any() else None,
    )


def _share_out_periphery(fitted: Array, continued: Array, pooled: Array) -> Array:
    """The fit says which collisions are pooled; the continued kernel, how they share out."""
    within = continued[pooled]
    fitted[pooled] = within * (fitted[pooled].sum(axis=0) / np.maximum(within.sum(axis=0), 1e-300))
    return fitted


def _continue_into_periphery(singles: Singles, fit: KernelFit) -> Array:
    """A fit's regressions, with means that follow the ranks of the events where they are pooled."""
    cells, curves, ranks = singles.cells, fit.likelihood.curves, _bin_ranks(singles)
    shares = cells.by_bin(singles.share * singles.inside)
    step = np.floor((ranks - curves.reach) / _RANK_STEP).astype(int)
    step -= step.min()
    filled = np.bincount(step, shares) > _RANK_STEP / 10
    if not filled.any():
        return fit.regressions.copy()
    columns = [ranks, *cells.bin_centre.T]
    falling_count = singles.window.sample.axes[0].integer and curves.exponential[0]
    if falling_count:
        columns[1] = np.maximum(columns[1], 1)  # A reaction counts 0 by chance, and not by its b.
    mean_ranks, *means = (group_means(step, column, shares)[filled] for column in columns)
    parameters = fit.likelihood.split(fit.parameters)[0]
    regressions = curves.continued(parameters, mean_ranks, np.array(means))
    if falling_count:
        # A count narrows below Poisson only where it nears its limit, which grazing nuclei do not.
        beyond = np.clip((nodes(curves.count) ** 2 - curves.reach) / _RANK_STEP, 0, 1)
        below_poisson = np.maximum(np.log(regressions[0]) - regressions[curves.size], 0)
        regressions[curves.size] += beyond * below_poisson
    return regressions


def _bin_ranks(singles: Singles) -> Array:
    """The share of all collisions on the central side of each bin's middle."""
    return midranks(singles.cells.by_bin(singles.share))


def moments(geometry: Geometry, tables: Array) -> Array:
    """The mean and the width of b, on a new first axis, for acceptances with nodes on the last."""
    b, transfer = geometry.b, geometry.transfer(tables.shape[-1])
    powers = np.array([b**0, b, b**2])[:, :, None] * geometry.prior[:, None]
    total, first, second = np.moveaxis(tables @ np.trapezoid(powers * transfer, b, axis=1).T, -1, 0)
    return np.array([first / total, np.sqrt(np.maximum(second / total - (first / total) ** 2, 0))])


def sharp_cut(b_max: float, start: float, end: float) -> Distribution:
    """Cavata's estimate: the events from rank `start` to `end` fill a ring of b, and no more."""
    b = b_max * np.linspace(np.sqrt(start), np.sqrt(end), 201)
    return Distribution(b, 2 * b / (b[-1] ** 2 - b[0] ** 2), end - start)
