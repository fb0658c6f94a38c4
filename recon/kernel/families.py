"""The shapes that an observable's fluctuations at fixed b may take, integrated over bins.

Each is fixed by its mean and variance.

gaussian   Eq. 10 of "Bayesian reconstruction of impact parameter distributions from two
           observables for intermediate energy heavy ion collisions".
gamma      Shape mean^2 / variance, scale variance / mean. It is positive, and skewed upward.
discrete   p(n + 1) / p(n) = (mean + (F - 1) n) / (F (n + 1)), with F = variance / mean: binomial
           below F = 1, Poisson at it, negative binomial above it.
"""

import numpy as np
from scipy.special import gammainc, gammaln, ndtr, xlogy

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.options import Family

_STEP = 1e-6  # Relative step for the derivatives that have no closed form.


def cumulative(family: Family, edges: Array, mean: Array, variance: Array) -> Array:
    """P(x < edge), of shape (edges, nodes), for the means and variances of shape (nodes,)."""
    x = edges[:, None]
    if family == "gaussian":
        return ndtr((x - mean) / np.sqrt(variance))
    if family == "gamma":
        mean = np.maximum(mean, 1e-6 * np.sqrt(variance))  # A plain polynomial may pass through 0.
        return _gamma(mean**2 / variance, np.maximum(x, 0) * (mean / variance))
    return _discrete(edges, mean, variance / mean)


def cumulative_slopes(
    family: Family, edges: Array, mean: Array, variance: Array, value: Array
) -> tuple[Array, Array]:
    """The derivatives of `value = cumulative(...)` by the mean and by log(variance)."""
    finite = np.isfinite(edges)[:, None]
    x = np.where(finite, edges[:, None], 0.0)
    if family == "gaussian":
        z = (x - mean) / np.sqrt(variance)
        density = finite * normal_density(z)
        return -density / np.sqrt(variance), -0.5 * z * density
    if family == "gamma":
        shape, y = mean**2 / variance, np.maximum(x, 0) * (mean / variance)
        by_log_y = np.exp(xlogy(shape, y) - y - gammaln(shape))
        by_log_shape = finite * (_gamma(shape * (1 + _STEP), y) - value) / _STEP
        return (2 * by_log_shape + by_log_y) / mean, -by_log_shape - by_log_y
    by_mean = cumulative(family, edges, mean * (1 + _STEP), variance) - value
    by_variance = cumulative(family, edges, mean, variance * (1 + _STEP)) - value
    return by_mean / (_STEP * mean), by_variance / _STEP


def normal_density(z: Array) -> Array:
    """The standard normal density. Far tails are held above the slow subnormal numbers."""
    return np.exp(-0.5 * np.minimum(z * z, 200.0)) / np.sqrt(2 * np.pi)


def _gamma(shape: Array, y: Array) -> Array:
    """The regularised incomplete gamma function, computed only where it is neither 0 nor 1."""
    value = (y > shape).astype(float)
    value[:, ~(shape > 0)] = np.nan
    near = np.abs(np.sqrt(y) - np.sqrt(shape)) < 5
    value[near] = gammainc(np.broadcast_to(shape, y.shape)[near], y[near])
    return value


def _discrete(edges: Array, mean: Array, fano: Array) -> Array:
    reach = np.max(mean + 9 * np.sqrt(np.abs(mean * fano)) + 9 * fano)
    if not (reach < 1e4 and np.all(mean > 0)):
        return np.full((len(edges), len(mean)), np.nan)
    n = np.arange(int(reach) + 1.0)[:, None]
    ratio = np.maximum((mean + (fano - 1) * n) / (fano * (n + 1)), 1e-30)
    log_p = np.vstack([np.zeros_like(mean), np.cumsum(np.log(ratio), axis=0)])
    total = np.cumsum(np.exp(np.maximum(log_p - log_p.max(axis=0), -100.0)), axis=0)
    below = np.vstack([np.zeros_like(mean), total / total[-1]])
    return below[np.clip(np.ceil(edges), 0, len(below) - 1).astype(int)]
