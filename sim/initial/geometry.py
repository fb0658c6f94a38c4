"""The impact parameter of each event.

Minimum bias draws b on a disc that no reaction reaches beyond, until a nucleus changes: see
`events/event.py`. Apart from that and a fixed b, every choice is a density that is linear between
points: geometric is P(b) ~ b over a range, flat is constant, and a table lists the points itself.
Event k inverts the cumulative distribution exactly, at the first number of its own stream.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from impaqmd.sim.base.streams import Purpose, first_uniforms


def _distribution(settings: Mapping[str, Any]) -> tuple[str, Any, Any]:
    """Its kind, its points [fm] and its density at each. Minimum bias has None for the points."""
    if settings["b"] is not None:
        return "fixed", [settings["b"]], [1.0]
    if table := settings["b_table"]:
        return "table", table["b_fm"], table["density"]
    weight, points = settings["b_weight"], settings["b_range"]
    return weight, points, points if weight == "geometric" else [1.0, 1.0]


def impact_parameters(
    settings: Mapping[str, Any], events: NDArray[np.int64]
) -> NDArray[np.float64] | None:
    """b [fm] of these events, for resolved settings; None for minimum bias."""
    weight, points, density = _distribution(settings)
    if points is None:
        return None
    if weight == "fixed":
        return np.full(len(events), points[0])
    shares = first_uniforms(settings["seed"], events, int(Purpose.GEOMETRY))
    return quantile(points, density, shares)


def quantile(
    points: ArrayLike, density: ArrayLike, shares: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The b below which lie `shares`, each in [0, 1), of a density linear between `points`."""
    b, f = np.asarray(points, float), np.asarray(density, float)
    f, width = f / f.max(), np.diff(b)
    areas = np.r_[0, np.cumsum(width * (f[:-1] + f[1:]) / 2)]
    k = np.searchsorted(areas / areas[-1], shares, side="right") - 1
    # In units of its interval, t solves f_k t + (f_k+1 - f_k) t^2 / 2 = rest.
    rest = np.maximum(shares * areas[-1] - areas[k], 0) / width[k]
    root = f[k] + np.sqrt(np.maximum(f[k] ** 2 + 2 * (f[k + 1] - f[k]) * rest, 0))
    t = np.divide(2 * rest, root, out=np.zeros_like(rest), where=root > 0)
    return np.minimum(b[k] + t * width[k], b[k + 1])


def summary(settings: Mapping[str, Any], b_limit: float) -> dict[str, Any]:
    """The `geometry` of an event table's metadata. Minimum bias draws b up to `b_limit`."""
    weight, points, _ = _distribution(settings)
    if points is None:
        return {"weight": "geometric", "b_min": 0.0, "b_limit": b_limit}
    return {"weight": weight, "b_min": points[0], "b_max": points[-1]}
