"""Eq. 18 for every class, averaged over the acceptable fits, and what makes it uncertain."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Family
from impaqmd.recon.classes.ridge import doubts
from impaqmd.recon.classes.sorting import Singles
from impaqmd.recon.fit.likelihood import KernelFit
from impaqmd.recon.kernel.families import cumulative
from impaqmd.recon.kernel.geometry import Distribution, Geometry, node_weights, nodes
from impaqmd.recon.kernel.kernel import Kernel, from_local

_PERIPHERY_FACTOR = 3.0
"""Within the pooled periphery, the kernel may be this many times wider than extrapolated. By
hand."""
_PER_PILE_UP = 10
"""The pairs are made of the same data, so the fit's errors are too small, by this factor on the
share of pile-up. By hand, on known kernels with a weak knee."""
_RANK_STEP = 0.1  # Between the measured means that the periphery follows. By hand.
_GROUPS, _RARE = 60, 1e-5
"""The kernel is corrected in so many even steps of b, where a chance is above this. By hand."""


@dataclass(frozen=True)
class Acceptances:
    """P(class | c_b), of shape (classes, nodes), under every assumption that the band covers."""

    fits: list[Array]
    """One for each acceptable fit."""
    shifts: Array
    """Shape (parameters, classes, nodes): its change for one standard deviation of each
    independent combination of the preferred fit's parameters."""
    periphery: Array
    """Its change if the pooled periphery resolves b much less well than its border does."""

    doubt: Array
    """Of each class's mean b, from its place across the ridge, in units of its smearing."""

    @property
    def mean(self) -> Array:
        return np.mean(self.fits, axis=0)


def acceptances(
    found: Singles, members: Array, fits: list[KernelFit], preferred: KernelFit, *, balanced: bool
) -> Acceptances:
    """Integrate each kernel over the classes, given each cell's shares `members` in them.

    If `balanced`, each class is scaled to hold its measured share of the events.
    """
    cells, shares = found.cells, members @ found.share

    pooled = _ranks(found)[cells.bin] > preferred.likelihood.curves.reach

    def integrate(fit: KernelFit, widening: float = 1.0) -> Array:
        family, size = fit.likelihood.family, fit.likelihood.curves.size
        p = cells.probabilities(family, fit.local)
        if not balanced:
            return members[:-1] @ p
        if pooled.sum() > 1:
            local = _continued(found, fit)
            local[size : 2 * size] += 2 * np.log(widening)
            p = _shared_out(p, cells.probabilities(family, local), pooled)
        return balance(members @ p, shares)[:-1]

    curves = preferred.likelihood.curves
    p, score = cells.with_scores(preferred.likelihood.family, preferred.local)
    score *= p[:, None]
    slopes = curves.derivatives(preferred.likelihood.split(preferred.parameters)[0])
    values, vectors = np.linalg.eigh(preferred.covariance[: len(slopes), : len(slopes)])
    slopes = np.tensordot((vectors * np.sqrt(np.abs(values))).T, slopes, 1)
    shifts = np.einsum("pqn,kqn->pkn", slopes, np.tensordot(members[:-1], score, 1))
    shifts *= 1 + _PER_PILE_UP * preferred.pile_up

    tables = list(map(cache(integrate), fits))
    periphery = integrate(preferred, _PERIPHERY_FACTOR) - tables[fits.index(preferred)]
    doubt = np.linalg.norm(doubts(found, members, preferred), axis=1)
    return Acceptances(tables, shifts, periphery, doubt)


def balance(table: Array, shares: Array) -> Array:
    """Scale the rows of P(row | c_b) until each holds its share.

    Each column still sums to 1, so the rows' b distributions still sum to the prior. Where the
    spectrum is fitted this changes next to nothing. Where it is pooled, it moves the borders of the
    continued kernel to where the data have them. The factors are found by Newton's method.
    """
    weights = node_weights(table.shape[1])
    table, log_factors = (table + 1e-7) * shares[:, None].astype(bool), np.zeros(len(shares))
    reach, last = 2.0, np.inf
    for _ in range(100):
        scaled = table * np.exp(log_factors - log_factors.max())[:, None]
        scaled /= scaled.sum(axis=0)
        held = scaled @ weights
        if (off := np.abs(held - shares).sum()) < 1e-7:
            break
        reach, last = reach / 2 if off > last else reach, off
        curvature = np.diag(held * (1 + 1e-8) + 1e-14) - scaled * weights @ scaled.T
        step = np.linalg.solve(curvature, shares - held)
        log_factors += step * min(1, reach / np.abs(step).max())
    return scaled


def combined_kernel(
    found: Singles, fits: list[KernelFit], preferred: KernelFit, *, balanced: bool
) -> Kernel:
    """The mean of the acceptable kernels, in the preferred family: what single events are given."""
    sample, family = found.window.sample, preferred.likelihood.family
    continued = {fit: _continued(found, fit) for fit in dict.fromkeys(fits)}
    local = np.mean([continued[fit] for fit in fits], axis=0)
    mean, covariance = from_local(local, len(sample.names))
    covariance *= 1 + 1e-10 * np.eye(len(sample.names))  # So that rounding leaves it definite.
    integer = tuple(axis.integer for axis in sample.axes)
    kernel = Kernel(
        names=sample.names, family=family, mean=mean, covariance=covariance, integer=integer
    )
    if not balanced:
        return kernel
    return _corrected(kernel, found, fits, continued, preferred.likelihood.curves.reach)


def _corrected(
    kernel: Kernel,
    found: Singles,
    fits: list[KernelFit],
    continued: dict[KernelFit, Array],
    reach: float,
) -> Kernel:
    """The kernel with factors that give it the fits' mean P(x1 | c_b), as the classes have it."""
    cells, ranks, size = found.cells, _ranks(found), len(kernel.names)
    inside = cells.by_bin(found.inside * 1.0) > 0
    changes = np.diff([np.floor(_GROUPS * np.sqrt(ranks)), ranks > reach, inside]).any(axis=0)
    starts = np.append(0, np.flatnonzero(changes) + 1)
    if len(starts) < 2:
        return kernel
    edges, pooled = np.append(cells.edges[starts], cells.edges[-1]), ranks[starts] > reach

    def first(family: Family, local: Array) -> Array:
        return np.abs(np.diff(cumulative(family, edges, local[0], np.exp(local[size])), axis=0))

    @cache
    def table(fit: KernelFit) -> Array:
        of = partial(first, fit.likelihood.family)
        return _shared_out(of(fit.local), of(continued[fit]), pooled)

    shares = np.add.reduceat(cells.by_bin(found.share), starts)
    wanted = balance(np.mean(list(map(table, fits)), axis=0), shares)
    factors = np.log((wanted + _RARE) / (first(kernel.family, kernel.local) + _RARE))
    inner, tiny = edges[1:-1], 1e-9 * np.ptp(found.window.sample.edges) * np.sign(edges[-1])
    points = np.concatenate([inner[:1] - tiny, (inner[1:] + inner[:-1]) / 2, inner[-1:] + tiny])
    correction = np.vstack([points, factors.T.round(4)])[:, np.argsort(points)]
    return replace(
        kernel,
        correction=correction,
        border=float(inner[max((~pooled).sum(), 1) - 1]) if pooled.any() else None,
    )


def _shared_out(fitted: Array, continued: Array, pooled: Array) -> Array:
    """The fit says which collisions are pooled; the continued kernel, how they share out."""
    within = continued[pooled]
    fitted[pooled] = within * (fitted[pooled].sum(axis=0) / np.maximum(within.sum(axis=0), 1e-300))
    return fitted


def _continued(found: Singles, fit: KernelFit) -> Array:
    """The kernel, with its means following the ranks of the events through the pooled periphery."""
    cells, curves = found.cells, fit.likelihood.curves
    shares = cells.by_bin(found.share * found.inside)
    group = np.floor((_ranks(found) - curves.reach) / _RANK_STEP).astype(int)
    group -= group.min()
    totals = np.bincount(group, shares)
    columns = [_ranks(found), *cells.bin_centre.T]
    if counts := found.window.sample.axes[0].integer and curves.exponential[0]:
        columns[1] = np.maximum(columns[1], 1)  # A reaction counts 0 by chance, and not by its b.
    sums = np.array([np.bincount(group, shares * column) for column in columns])
    ranks, *means = sums[:, totals > _RANK_STEP / 10] / totals[totals > _RANK_STEP / 10]
    if len(ranks) == 0:
        return fit.local.copy()
    local = curves.continued(fit.likelihood.split(fit.parameters)[0], ranks, np.array(means))
    if counts:
        # A count narrows below Poisson only where it nears its limit, which grazing nuclei do not.
        beyond = np.clip((nodes(curves.count) ** 2 - curves.reach) / _RANK_STEP, 0, 1)
        local[curves.size] += beyond * np.maximum(np.log(local[0]) - local[curves.size], 0)
    return local


def _ranks(found: Singles) -> Array:
    """The share of all collisions on the central side of each bin's middle."""
    shares = found.cells.by_bin(found.share)
    return np.cumsum(shares) - shares / 2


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
