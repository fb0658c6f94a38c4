"""Held-out events made to fluctuate as some data do, without knowing the data's b.

Fluctuations show in two ways. Those of each feature alone make the features agree less with each
other, which `resolution` measures. Those that all features share, such as a gain that changes from
event to event, leave them in agreement, but soften the ends of their spectra.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.base.statistics import Ranks
from impaqmd.recon.classes.classifier import GOLDEN_RATIO
from impaqmd.recon.learn.inputs.held_out import HeldOut, effective_events
from impaqmd.recon.learn.inputs.ridge import Ridge
from impaqmd.recon.learn.models.estimator import Regressor

_SIZES = 0.6 * np.linspace(0, 1, 16) ** 1.5
"""The relative sizes of noise that are tried: up to 60%, and in finer steps where it is small."""
_OWN_SHARES = (0, 0.1, 0.3, 0.6, 1)
"""Those that are tried of the share of its variance that is each feature's own."""
_TAIL_RANKS = np.linspace(0.97, 0.997, 10)
"""Where a spectrum is beyond its knee. By hand, as the next two."""
_KNEE_RANK = 0.88
_BODY_RANKS = np.linspace(0.5, 0.7, 10)
_USUAL_SOFTENING = 0.15
"""Other physics alone changes the knee's softness by up to this share. By hand."""


def with_shared_noise(
    model: Regressor, reference: HeldOut, falling: Array, parts: Array, weight: Array
) -> HeldOut:
    """The `reference`, with noise on its `falling` features, to match the data's `parts`.

    A random gain makes its knee as soft as the data's. Where the data go below zero, a random
    pedestal does the same for the other end. The share of the noise that is each feature's own
    makes its features agree as little. Unless an end clearly differs, it is returned itself.
    """
    if not len(falling) or parts.shape[1] != model.n_features_in_:
        return reference
    data, clean = parts[:, falling], reference.parts[:, falling]
    normal = np.random.default_rng(0).normal(size=clean.shape)
    shared = _even_normal(len(clean))[:, None]
    knees = np.quantile(clean, 0.97, axis=0)

    def with_noise(gain: float, pedestal: float, own: float = 0) -> Array:
        size = np.hypot(gain * clean, pedestal * knees)
        moved = clean + size * (np.sqrt(own) * normal + np.sqrt(1 - own) * shared)
        return moved if pedestal else np.maximum(moved, 0.1 * clean)

    def matching_size(side: int, variant: Callable[[float], Array]) -> float:
        """The size of noise at which one end is as soft as the data's."""
        wanted = _softness(side * data, weight)
        ratios = (
            np.median(_softness(side * variant(x), reference.weight) / wanted) for x in _SIZES
        )
        by_chance = 6 / np.sqrt(min(effective_events(weight), len(clean)))
        first = next(ratios)
        if first * (1 + np.hypot(_USUAL_SOFTENING, by_chance)) > 1:
            return 0.0
        return float(np.interp(1, np.maximum.accumulate([first, *ratios]), _SIZES))

    negative = np.median((data < 0).mean(axis=0)) > 0.005
    pedestal = matching_size(-1, lambda x: with_noise(0, x)) if negative else 0.0
    gain = matching_size(1, lambda x: with_noise(x, pedestal))
    if not (gain or pedestal):
        return reference
    theirs, x = Ridge.among(data, weight), reference.parts.copy()
    ridges = (Ridge.among(with_noise(gain, pedestal, own), reference.weight) for own in _OWN_SHARES)
    changes = np.maximum.accumulate([ours.noise_change(theirs)[0] for ours in ridges])
    x[:, falling] = with_noise(gain, pedestal, np.interp(0, changes, _OWN_SHARES))
    return HeldOut.of(model.estimate(x), reference.b, reference.weight, x)


def _softness(columns: Array, weight: Array) -> Array:
    """How far each spectrum goes on beyond its knee, over the width of its body.

    No gain, pedestal or unit changes it.
    """
    softness = []
    for column in columns.T:
        ranks = Ranks.of(column, weight)
        tail, knee, body = (
            ranks.value(np.array(x)).mean() for x in (_TAIL_RANKS, _KNEE_RANK, _BODY_RANKS)
        )
        softness.append((tail - knee + 1e-12) / (knee - body + 1e-12))
    return np.array(softness)


def with_resolution(reference: HeldOut, factor: Array | float) -> HeldOut:
    """The `reference`, with estimates that scatter by `factor` times as much at fixed b.

    They are given further noise, or else drawn as a quieter measurement would be, given theirs.
    """
    groups = np.array_split(np.argsort(reference.b), np.clip(len(reference.b) // 100, 2, 20))
    off = reference.estimate - reference.b
    b = [reference.b[k].mean() for k in groups]
    bias = np.interp(reference.b, b, [off[k].mean() for k in groups])
    width = np.interp(reference.b, b, [off[k].std() for k in groups])
    kept = np.minimum(np.square(factor), 1)
    noise = width * np.sqrt(np.square(factor) - kept**2) * _even_normal(len(off))
    estimate = reference.estimate - (1 - kept) * (off - bias) + noise
    return HeldOut.of(estimate, reference.b, reference.weight, reference.parts)


def _even_normal(count: int) -> Array:
    """Gaussian numbers of which any run has nearly the exact distribution."""
    return ndtri((np.arange(count) + 0.5) * GOLDEN_RATIO % 1)
